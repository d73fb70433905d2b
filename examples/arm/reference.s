@ The life of a small heap in 14 memory requests: allocate, protect, free a page out of the
@ middle, allocate it again, use linear memory, and give everything back. For the `hle` profile.
        .include "kernel.inc"

_start: control ALLOC, 0, 3*PAGE, READ_WRITE            @ 1
        mov     r6, r1                                  @ the three pages
        add     r7, r6, #PAGE
        add     r8, r7, #PAGE
        ldr     r9, =0x11223344
        str     r9, [r6]
        str     r9, [r7]
        str     r9, [r8]
        query   r7                                      @ 2

        control PROT, r7, PAGE, READ                    @ 3
        query   r7                                      @ 4
        ldr     r0, [r7]
        expect  r0, r9
        ldrb    r0, [r7]                                @ little-endian
        expect  r0, 0x44

        control PROT, r7, PAGE, READ_WRITE              @ 5
        control FREE, r7, PAGE, 0                       @ 6
        query   r7                                      @ 7
        control ALLOC, 0, PAGE, READ_WRITE              @ 8: the hole, with new zeroed memory
        ldr     r0, [r1]
        expect  r0, 0

        control ALLOC_LINEAR, 0, 2*PAGE, READ_WRITE     @ 9
        mov     r10, r1
        add     r11, r10, #PAGE
        query   r11                                     @ 10

        ldr     r0, =kept                               @ the neighbours kept their words
        ldr     r1, [r6]
        ldr     r2, [r8]
        stm     r0, {r1, r2}
        ldr     r0, =zeros                              @ BSS holds nothing from the file
        ldm     r0, {r1-r4}
        orr     r1, r1, r2
        orr     r3, r3, r4
        orr     r1, r1, r3
        expect  r1, 0

        control FREE, r6, PAGE, 0                       @ 11
        control FREE, r7, PAGE, 0                       @ 12
        control FREE, r8, PAGE, 0                       @ 13
        control FREE, r10, 2*PAGE, 0                    @ 14
        svc     EXIT_PROCESS

        .data
kept:   .word   -1, -1

        .bss
zeros:  .space  16
