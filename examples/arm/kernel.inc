@ The guest kernel's interface, for the ARM programs in this folder.
        .syntax unified
        .arch   armv6k
        .arm

        .equ    CONTROL_MEMORY, 0x01
        .equ    QUERY_MEMORY, 0x02
        .equ    EXIT_PROCESS, 0x03
        .equ    CREATE_THREAD, 0x08
        .equ    EXIT_THREAD, 0x09
        .equ    SLEEP_THREAD, 0x0a
        .equ    MAP_MEMORY_BLOCK, 0x1f
        .equ    UNMAP_MEMORY_BLOCK, 0x20
        .equ    CLOSE_HANDLE, 0x23
        .equ    GET_SYSTEM_TICK, 0x28
        .equ    SEND_SYNC_REQUEST, 0x32
        .equ    GET_RESOURCE_LIMIT, 0x38
        .equ    GET_LIMIT_VALUES, 0x39
        .equ    GET_CURRENT_VALUES, 0x3a
        .equ    BREAK, 0x3c
        .equ    OUTPUT_DEBUG_STRING, 0x3d

        .equ    FREE, 1
        .equ    ALLOC, 3
        .equ    MAP, 4
        .equ    UNMAP, 5
        .equ    PROT, 6
        .equ    ALLOC_LINEAR, 0x10003

        .equ    READ, 1
        .equ    READ_WRITE, 3
        .equ    DONT_CARE, 0x10000000

        .equ    PAGE, 0x1000
        .equ    HEAP, 0x08000000

@ Sets a register from one of r5 to r11, or to a constant.
        .macro  load register, value
        .set    is_register, 0
        .irp    name, r5, r6, r7, r8, r9, r10, r11
        .ifc    \value, \name
        .set    is_register, 1
        .endif
        .endr
        .if     is_register
        mov     \register, \value
        .else
        ldr     \register, =\value
        .endif
        .endm

@ Stops the program with Break unless the register has this value. Uses r12.
        .macro  expect register, value
        load    r12, \value
        cmp     \register, r12
        svcne   BREAK
        .endm

@ ControlMemory, which must give `result`. Leaves the address in r1.
        .macro  control operation, address, size, permissions, source=0, result=0
        load    r0, \operation
        load    r1, \address
        load    r2, \source
        load    r3, \size
        load    r4, \permissions
        svc     CONTROL_MEMORY
        expect  r0, \result
        .endm

@ QueryMemory. Leaves base, size, permissions, state and flags in r1 to r5.
        .macro  query address
        load    r2, \address
        svc     QUERY_MEMORY
        expect  r0, 0
        .endm

@ The commit limit (GET_LIMIT_VALUES) or the usage (GET_CURRENT_VALUES), in bytes.
        .macro  commit register, call
        ldr     r1, =0xffff8001                 @ this process
        svc     GET_RESOURCE_LIMIT
        mov     r0, #1                          @ the name of the commit limit
        push    {r0-r3}                         @ that name, the handle, and room for the value
        add     r0, sp, #8
        mov     r2, sp
        mov     r3, #1
        svc     \call
        expect  r0, 0
        pop     {r0-r3}
        mov     \register, r2
        mov     r0, r1
        svc     CLOSE_HANDLE
        .endm

        .text
        .global _start
