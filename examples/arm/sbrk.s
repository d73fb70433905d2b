@ Grows a heap as programs do that make one ALLOC for each sbrk, then shrinks it in pieces that
@ ignore the ALLOCs' bounds. For the console profiles.
        .include "kernel.inc"

        .equ    TOP, HEAP + 2000*PAGE
        .equ    PIECE, 16*PAGE

_start: commit  r11, GET_CURRENT_VALUES
        mov     r6, #HEAP                               @ the break
        ldr     r7, =TOP
grow:   control ALLOC, r6, PAGE, READ_WRITE
        ldr     r0, [r6]
        expect  r0, 0
        str     r6, [r6]                                @ each page holds its own address
        add     r6, r6, #PAGE
        cmp     r6, r7
        blo     grow
        query   HEAP
        expect  r2, 2000*PAGE

shrink: sub     r6, r6, #PIECE
        ldr     r0, [r6]
        expect  r0, r6
        control FREE, r6, PIECE, READ_WRITE
        commit  r10, GET_CURRENT_VALUES                 @ each piece is refunded at once
        sub     r10, r10, r11
        add     r10, r10, #HEAP
        expect  r10, r6
        cmp     r6, #HEAP
        bhi     shrink
        svc     EXIT_PROCESS
