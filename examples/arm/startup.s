@ What libctru does around main(): it splits all free memory between two heaps, starts a thread,
@ maps a service's page, and undoes it all at exit. For the console profiles.
        .include "kernel.inc"

        .equ    MAX_LINEAR, 32 << 20
        .equ    SHARED, 0x10000000

_start: commit  r6, GET_LIMIT_VALUES
        commit  r11, GET_CURRENT_VALUES
        sub     r6, r6, r11
        mov     r7, #MAX_LINEAR                         @ the linear heap's size
        sub     r6, r6, r7                              @ the ordinary heap gets the rest
        control ALLOC, HEAP, r6, READ_WRITE
        control ALLOC_LINEAR, 0, r7, READ_WRITE
        mov     r8, r1
        commit  r9, GET_LIMIT_VALUES                    @ nothing is left
        commit  r10, GET_CURRENT_VALUES
        expect  r9, r10

        mov     r0, #0x31                               @ priority
        adr     r1, thread
        mov     r2, #HEAP                               @ its argument
        ldr     r3, =HEAP + 4*PAGE                      @ the top of its stack
        mvn     r4, #1                                  @ on the default core
        svc     CREATE_THREAD
        expect  r0, 0
        mov     r0, r1
        svc     CLOSE_HANDLE
        mov     r0, #HEAP                               @ it ran, with the next TLS slot
        ldr     r0, [r0]
        mrc     p15, 0, r1, c13, c0, 3
        sub     r0, r0, r1
        expect  r0, 512

        svc     SEND_SYNC_REQUEST                       @ a service hands over its memory block
        mov     r9, r1
        query   SHARED
        expect  r4, 0
        mov     r0, r9
        mov     r1, #SHARED
        mov     r2, #READ
        mov     r3, #DONT_CARE
        svc     MAP_MEMORY_BLOCK
        expect  r0, 0
        query   SHARED
        ldr     r0, [r1]
        expect  r0, 0

        mov     r0, r9                                  @ exit
        mov     r1, #SHARED
        svc     UNMAP_MEMORY_BLOCK
        expect  r0, 0
        mov     r0, r9
        svc     CLOSE_HANDLE
        control FREE, r8, r7, 0
        control FREE, HEAP, r6, 0
        commit  r10, GET_CURRENT_VALUES
        expect  r10, r11
        svc     EXIT_PROCESS

@ Leaves the address of its TLS where its argument points, by way of its stack.
thread: mrc     p15, 0, r1, c13, c0, 3
        push    {r1}
        pop     {r2}
        str     r2, [r0]
        svc     EXIT_THREAD

@ With one page of text and the stack, the program starts with 1 MiB in use.
        .bss
        .space  (1 << 20) - 5*PAGE
