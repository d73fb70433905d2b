/* What heapd tells the emulator and asks of it. With these hooks and a call of heapd_frame in each
 * frame, tools can patch code, pause, save, restore and debug. */
#include "emulator.h"

#include <string.h>

/* The permission bits of heapd and Unicorn are the same. */
static void mapped(void *context, const heapd_run *run)
{
    const struct emulator *emulator = context;

    require_cpu(
        uc_mem_map_ptr(emulator->cpu, run->address, run->size, run->permissions, run->host));
}

static void unmapped(void *context, const heapd_run *run)
{
    const struct emulator *emulator = context;

    require_cpu(uc_mem_unmap(emulator->cpu, run->address, run->size));
}

static void written(void *context, uint32_t address, uint64_t size)
{
    const struct emulator *emulator = context;

    require_cpu(uc_ctl_remove_cache(emulator->cpu, (uint64_t)address, address + size));
}

static void registers(void *context, uint32_t *out)
{
    const struct emulator *emulator = context;

    memcpy(out, emulator->state.running.r, sizeof emulator->state.running.r);
}

static size_t save(void *context, void *blob, size_t capacity)
{
    const struct emulator *emulator = context;

    if (capacity >= sizeof emulator->state)
        memcpy(blob, &emulator->state, sizeof emulator->state);
    return sizeof emulator->state;
}

static void restore(void *context, const void *blob, size_t size)
{
    struct emulator *emulator = context;

    if (size == sizeof emulator->state)
        memcpy(&emulator->state, blob, size);
}

void hooks_install(struct emulator *emulator)
{
    heapd_hooks hooks = {
        .struct_size = sizeof hooks,
        .context = emulator,
        .mapped = mapped,
        .unmapped = unmapped,
        .written = written,
        .registers = registers,
        .save = save,
        .restore = restore,
    };

    require(heapd_set_hooks(emulator->space, &hooks));
}
