@ Starts in Thumb state, where an SVC has two bytes.
        .include "kernel.inc"
        .thumb
        .thumb_func
_start: movs    r2, #0
        svc     QUERY_MEMORY
        svc     EXIT_PROCESS
