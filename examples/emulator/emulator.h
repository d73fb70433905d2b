/* A small emulator of a 3DS-like process, with its memory in a heapd guest space.
 *
 *     main.c    options, loading and the frame loop
 *     cpu.c     the ARM core, which is Unicorn
 *     hooks.c   all that it takes to let tools in
 *     kernel.c  the guest's system calls
 */
#pragma once

#include <heapd.h>

#include <err.h>
#include <unicorn/unicorn.h>

#define TICKS_PER_SECOND 268111856

enum {
    SP = 13,
    PC = 15,
    CPSR = 16,
    CPSR_USER = 0x10,
    CPSR_THUMB = 0x20,
};

struct thread {
    uint32_t r[HEAPD_REGISTERS];
    uint32_t tls; /* 0 if there is no such thread */
};

/* All that a checkpoint needs besides memory. */
struct state {
    struct thread running, waiting;
    uint64_t ticks; /* one for each instruction, and the time spent asleep */
};

struct emulator {
    heapd_space *space;
    uc_engine *cpu;
    struct state state;
    bool trace, exited;
    uint64_t sleep_ns;  /* that the guest has asked for */
    uint64_t slice_end; /* the tick at which the CPU stops */
    bool wants_kernel;
};

void cpu_init(struct emulator *emulator);
/* Runs so many instructions, or up to a system call. A fault ends the emulator. */
void cpu_run(struct emulator *emulator, uint64_t instructions);

void hooks_install(struct emulator *emulator);

/* Starts the main thread. */
void kernel_init(struct emulator *emulator, uint32_t entry);
/* Answers the SVC that the running thread has just executed. */
void kernel_call(struct emulator *emulator);

static inline void require(int heapd_result)
{
    if (heapd_result < 0)
        errx(1, "%s", heapd_last_message());
}

static inline void require_cpu(uc_err error)
{
    if (error)
        errx(1, "%s", uc_strerror(error));
}
