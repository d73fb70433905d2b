@ Uses the budget to its last page, and then maps a second view of some of it, which costs nothing.
@ For the console profiles.
        .include "kernel.inc"

        .equ    ALIAS, 0x13000000
        .equ    OVER_THE_LIMIT, 0xc860180a

_start: commit  r6, GET_LIMIT_VALUES
        commit  r7, GET_CURRENT_VALUES
        sub     r6, r6, r7
        control ALLOC, HEAP, r6, READ_WRITE
        control ALLOC_LINEAR, 0, PAGE, READ_WRITE, result=OVER_THE_LIMIT

        control MAP, ALIAS, 2*PAGE, READ_WRITE, source=HEAP
        query   HEAP
        query   ALIAS
        mov     r7, #HEAP
        mov     r8, #ALIAS
        ldr     r9, =0x600dcafe
        str     r9, [r8, #4]
        ldr     r0, [r7, #4]
        expect  r0, r9

        control UNMAP, ALIAS, 2*PAGE, READ_WRITE, source=HEAP
        ldr     r0, [r7, #4]
        expect  r0, r9
        control FREE, HEAP, r6, 0
        svc     EXIT_PROCESS
