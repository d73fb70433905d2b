@ Reads the time as libctru does: the time page's reference, plus the ticks since. It reads at the
@ start into r10, and into r11 after a sleep of 1.5 s and about 2 ms of work. Both are
@ milliseconds since 1970.
        .include "kernel.inc"

        .equ    TIME_PAGE, 0x1ff81000
        .equ    TICKS_PER_MS, 268112
        .equ    MS_FROM_1900_TO_1970, 2208988800000

_start: bl      now
        mov     r10, r0
        ldr     r0, =1500000000
        mov     r1, #0
        svc     SLEEP_THREAD
        ldr     r0, =TICKS_PER_MS + 10000               @ two instructions a turn, each a tick
1:      subs    r0, r0, #1
        bne     1b
        bl      now
        mov     r11, r0
        svc     EXIT_PROCESS

now:    ldr     r8, =TIME_PAGE
1:      ldr     r9, [r8]                                @ the counter's low bit selects the bank
        tst     r9, #1
        addeq   r0, r8, #0x20
        addne   r0, r8, #0x40
        ldm     r0, {r2-r7}                             @ milliseconds, their tick, ticks a second
        ldr     r0, [r8]
        cmp     r0, r9
        bne     1b
        expect  r6, 268111856

        ldr     r0, =MS_FROM_1900_TO_1970 & 0xffffffff
        ldr     r1, =MS_FROM_1900_TO_1970 >> 32
        subs    r2, r2, r0
        sbc     r3, r3, r1
        expect  r3, 0

        svc     GET_SYSTEM_TICK
        sub     r1, r0, r4
        ldr     r3, =TICKS_PER_MS
        mov     r0, r2
2:      subs    r1, r1, r3                              @ this CPU cannot divide
        addhs   r0, r0, #1
        bhs     2b
        bx      lr
