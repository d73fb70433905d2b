@ Stores to a page, changes the page with one ControlMemory, and stores to it again. The second
@ store is at 0x00100100, in the middle of a run of instructions, and must fault.
        .include "kernel.inc"

        .macro  store_after operation, permissions
_start: control ALLOC, 0, 3*PAGE, READ_WRITE
        add     r6, r1, #PAGE
        str     r6, [r6, #8]
        control \operation, r6, PAGE, \permissions
        .balign 0x100
        str     r6, [r6, #8]
        mov     r6, #0
        svc     EXIT_PROCESS
        .endm
