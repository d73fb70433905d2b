@ A toy game to try the tools on. In each frame the player is hurt and finds some gold.
@ The books must balance: `gold` and `ledger` are equal at the end of every frame, but not during it.
        .include "kernel.inc"

        .equ    FRAME_NS, 16666667
        .equ    FULL_HEALTH, 9999

        .equ    HEALTH, 0x44                            @ the player's fields
        .equ    GOLD, 0x48
        .equ    LEDGER, 0x4c

_start: control ALLOC, 0, 16*PAGE, READ_WRITE
        ldr     r0, =player
        str     r1, [r0]
        b       frame

        .org    0x40
hurt:   sub     r0, r0, #1                              @ at 0x00100040, for those who would cheat
        bx      lr

frame:  ldr     r7, =player
        ldr     r6, [r7]
        ldr     r0, [r6, #HEALTH]
        bl      hurt
        cmp     r0, #0
        ldrle   r0, =FULL_HEALTH
        str     r0, [r6, #HEALTH]

        ldr     r0, [r7, #dice - player]
        ldr     r1, =69069
        mla     r0, r1, r0, r1
        str     r0, [r7, #dice - player]
        ldr     r8, [r6, #GOLD]
        add     r8, r8, r0, lsr #30
        str     r8, [r6, #GOLD]

        ldr     r0, [r6, #HEALTH]
        ldr     r1, =health_digits
        bl      format
        mov     r0, r8
        ldr     r1, =gold_digits
        bl      format
        ldr     r0, =display
        mov     r1, #display_end - display
        svc     OUTPUT_DEBUG_STRING

        str     r8, [r6, #LEDGER]
        ldr     r0, =FRAME_NS
        mov     r1, #0
        svc     SLEEP_THREAD
        b       frame

@ Writes the last six decimal digits of r0 at r1.
format: mov     r2, #5
        ldr     r3, =0xcccccccd                         @ 2^35 / 10
1:      umull   r4, r5, r0, r3
        lsr     r5, r5, #3
        add     r4, r5, r5, lsl #2
        sub     r4, r0, r4, lsl #1
        add     r4, r4, #'0'
        strb    r4, [r1, r2]
        mov     r0, r5
        subs    r2, r2, #1
        bpl     1b
        bx      lr

        .data
player: .word   0
dice:   .word   1
display:
        .ascii  "\rhealth "
health_digits:
        .ascii  "000000  gold "
gold_digits:
        .ascii  "000000"
display_end:
