@ Asks for an alias, which the `hle` profile does not have.
        .include "kernel.inc"

_start: control MAP, 0x09000000, PAGE, READ_WRITE, source=HEAP
        svc     EXIT_PROCESS
