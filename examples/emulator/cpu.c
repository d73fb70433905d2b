/* The ARM core. Between slices the registers live in `emulator->state`, not in Unicorn. */
#include "emulator.h"

enum {
    EXCEPTION_SVC = 2,
};

static const int register_ids[HEAPD_REGISTERS] = {
    UC_ARM_REG_R0,  UC_ARM_REG_R1, UC_ARM_REG_R2, UC_ARM_REG_R3, UC_ARM_REG_R4,   UC_ARM_REG_R5,
    UC_ARM_REG_R6,  UC_ARM_REG_R7, UC_ARM_REG_R8, UC_ARM_REG_R9, UC_ARM_REG_R10,  UC_ARM_REG_R11,
    UC_ARM_REG_R12, UC_ARM_REG_SP, UC_ARM_REG_LR, UC_ARM_REG_PC, UC_ARM_REG_CPSR,
};

static uint32_t read_register(uc_engine *cpu, int index)
{
    uint32_t value;

    require_cpu(uc_reg_read(cpu, register_ids[index], &value));
    return value;
}

static void before_instruction(uc_engine *cpu, uint64_t address, uint32_t size, void *context)
{
    struct emulator *emulator = context;

    (void)address, (void)size;
    if (emulator->state.ticks >= emulator->slice_end)
        uc_emu_stop(cpu);
    else
        emulator->state.ticks++;
}

static void on_exception(uc_engine *cpu, uint32_t exception, void *context)
{
    struct emulator *emulator = context;

    if (exception != EXCEPTION_SVC)
        errx(1, "exception %u at pc 0x%08x", exception, read_register(cpu, PC));
    emulator->wants_kernel = true;
    uc_emu_stop(cpu);
}

static bool on_fault(uc_engine *cpu, uc_mem_type type, uint64_t address, int size, int64_t value,
                     void *context)
{
    bool store = type == UC_MEM_WRITE_UNMAPPED || type == UC_MEM_WRITE_PROT;

    (void)size, (void)value, (void)context;
    errx(1, "fault at pc 0x%08x: cannot %s 0x%08x", read_register(cpu, PC),
         store ? "write" : "read", (uint32_t)address);
}

void cpu_init(struct emulator *emulator)
{
    uc_engine *cpu;
    uc_hook hook;

    require_cpu(uc_open(UC_ARCH_ARM, UC_MODE_ARM, &cpu));
    require_cpu(uc_ctl_set_cpu_model(cpu, UC_CPU_ARM_11MPCORE));
    /* A range from 1 to 0 means everywhere. */
    require_cpu(uc_hook_add(cpu, &hook, UC_HOOK_CODE, before_instruction, emulator, 1, 0));
    require_cpu(uc_hook_add(cpu, &hook, UC_HOOK_INTR, on_exception, emulator, 1, 0));
    require_cpu(uc_hook_add(cpu, &hook, UC_HOOK_MEM_INVALID, on_fault, emulator, 1, 0));
    emulator->cpu = cpu;
}

void cpu_run(struct emulator *emulator, uint64_t instructions)
{
    struct thread *thread = &emulator->state.running;
    uc_engine *cpu = emulator->cpu;

    /* From CPSR down, because its mode chooses which SP and LR are meant. */
    for (int i = CPSR; i >= 0; i--)
        require_cpu(uc_reg_write(cpu, register_ids[i], &thread->r[i]));
    require_cpu(uc_reg_write(cpu, UC_ARM_REG_C13_C0_3, &thread->tls));

    emulator->slice_end = emulator->state.ticks + instructions;
    emulator->wants_kernel = false;
    uint32_t start = thread->r[PC] | (thread->r[CPSR] & CPSR_THUMB ? 1 : 0);
    uc_err error = uc_emu_start(cpu, start, UINT32_MAX, 0, 0);
    if (error)
        errx(1, "fault at pc 0x%08x: %s", read_register(cpu, PC), uc_strerror(error));

    for (int i = 0; i < HEAPD_REGISTERS; i++)
        thread->r[i] = read_register(cpu, i);
}
