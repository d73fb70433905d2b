/* The guest's system calls, with the 3DS's numbers and registers. heapd answers all that concern
 * memory. The rest is as simple as can be: a new thread runs to its end before its creator goes on.
 */
#include "emulator.h"

#include <stdio.h>

enum {
    MAIN_STACK_TOP = 0x10000000,
    OWN_HANDLE = 0x7fff0000, /* stands for every object that is not a memory block */
};

static void reply(uint32_t *r, heapd_answer answer)
{
    r[0] = answer.result;
    r[1] = answer.value;
}

static void control_memory(struct emulator *emulator, uint32_t *r)
{
    heapd_answer answer;

    require(heapd_control_memory(emulator->space, r[0], r[1], r[2], r[3], r[4], &answer));
    if (answer.unsupported)
        errx(1, "ControlMemory 0x%x at pc 0x%08x is outside this profile", r[0], r[PC]);
    reply(r, answer);
}

static void query_memory(struct emulator *emulator, uint32_t *r)
{
    heapd_region region;

    require(heapd_query_memory(emulator->space, r[2], &region));
    r[0] = region.result;
    r[1] = region.base;
    r[2] = region.size;
    r[3] = region.permissions;
    r[4] = region.state;
    r[5] = region.flags;
}

static void exit_process(struct emulator *emulator, uint32_t *r)
{
    (void)r;
    emulator->exited = true;
}

/* Returns the guest's result. */
static uint32_t thread_init(struct emulator *emulator, struct thread *thread, uint32_t entry,
                            uint32_t stack_top)
{
    heapd_answer answer;

    require(heapd_thread_start(emulator->space, stack_top, &answer));
    *thread = (struct thread){.tls = answer.value};
    thread->r[SP] = stack_top;
    thread->r[PC] = entry & ~1U;
    thread->r[CPSR] = CPSR_USER | (entry & 1 ? CPSR_THUMB : 0);
    return answer.result;
}

static void create_thread(struct emulator *emulator, uint32_t *r)
{
    struct state *state = &emulator->state;
    struct thread thread;

    if (state->waiting.tls)
        errx(1, "only the main thread can create threads");
    reply(r, (heapd_answer){thread_init(emulator, &thread, r[1], r[3]), OWN_HANDLE, false});
    thread.r[0] = r[2];
    if (thread.tls) {
        state->waiting = state->running;
        state->running = thread;
    }
}

static void exit_thread(struct emulator *emulator, uint32_t *r)
{
    struct state *state = &emulator->state;
    heapd_answer answer;

    (void)r;
    require(heapd_thread_exit(emulator->space, state->running.tls, &answer));
    state->running = state->waiting;
    state->waiting.tls = 0;
    emulator->exited = !state->running.tls;
}

static void sleep_thread(struct emulator *emulator, uint32_t *r)
{
    emulator->sleep_ns = (uint64_t)r[1] << 32 | r[0];
}

static void create_memory_block(struct emulator *emulator, uint32_t *r)
{
    heapd_answer answer;

    require(heapd_memblock_create(emulator->space, r[1], r[2], r[3], r[0], false, &answer));
    reply(r, answer);
}

static void map_memory_block(struct emulator *emulator, uint32_t *r)
{
    heapd_answer answer;

    require(heapd_memblock_map(emulator->space, r[0], r[1], r[2], &answer));
    r[0] = answer.result;
}

static void unmap_memory_block(struct emulator *emulator, uint32_t *r)
{
    heapd_answer answer;

    require(heapd_memblock_unmap(emulator->space, r[0], r[1], &answer));
    r[0] = answer.result;
}

static void close_handle(struct emulator *emulator, uint32_t *r)
{
    heapd_answer answer = {0};

    if (r[0] != OWN_HANDLE)
        require(heapd_memblock_close(emulator->space, r[0], &answer));
    r[0] = answer.result;
}

static void get_system_tick(struct emulator *emulator, uint32_t *r)
{
    r[0] = (uint32_t)emulator->state.ticks;
    r[1] = (uint32_t)(emulator->state.ticks >> 32);
}

/* There is one service, which answers anything with a handle to a read-only page of its own. */
static void send_sync_request(struct emulator *emulator, uint32_t *r)
{
    heapd_answer answer;

    require(heapd_memblock_create(emulator->space, 0, HEAPD_PAGE_SIZE,
                                  HEAPD_PERM_READ | HEAPD_PERM_WRITE, HEAPD_PERM_READ, true,
                                  &answer));
    reply(r, answer);
}

static void get_resource_limit(struct emulator *emulator, uint32_t *r)
{
    (void)emulator;
    reply(r, (heapd_answer){.value = OWN_HANDLE});
}

/* There is one resource, which is memory. */
static void get_resource_value(struct emulator *emulator, uint32_t *r, bool wants_limit)
{
    uint64_t limit;
    uint64_t used;

    require(heapd_get_commit(emulator->space, &limit, &used));
    require(heapd_store64(emulator->space, r[0], wants_limit ? limit : used));
    r[0] = 0;
}

static void get_limit_values(struct emulator *emulator, uint32_t *r)
{
    get_resource_value(emulator, r, true);
}

static void get_current_values(struct emulator *emulator, uint32_t *r)
{
    get_resource_value(emulator, r, false);
}

static void break_process(struct emulator *emulator, uint32_t *r)
{
    (void)emulator;
    errx(1, "the program gave up at pc 0x%08x, with r0 0x%08x", r[PC], r[0]);
}

static void output_debug_string(struct emulator *emulator, uint32_t *r)
{
    for (uint32_t i = 0; i < r[1]; i++) {
        uint8_t byte;

        require(heapd_load8(emulator->space, r[0] + i, &byte));
        putchar((byte >= ' ' && byte <= '~') || byte == '\n' || byte == '\r' ? byte : '?');
    }
    (void)fflush(stdout);
    r[0] = 0;
}

static const struct call {
    const char *name;
    void (*run)(struct emulator *emulator, uint32_t *r);
    int traced_registers;
} calls[UINT8_MAX + 1] = {
    [0x01] = {"ControlMemory", control_memory, 2},
    [0x02] = {"QueryMemory", query_memory, 6},
    [0x03] = {"ExitProcess", exit_process, HEAPD_REGISTERS},
    [0x08] = {"CreateThread", create_thread, 0},
    [0x09] = {"ExitThread", exit_thread, 0},
    [0x0a] = {"SleepThread", sleep_thread, 0},
    [0x1e] = {"CreateMemoryBlock", create_memory_block, 2},
    [0x1f] = {"MapMemoryBlock", map_memory_block, 1},
    [0x20] = {"UnmapMemoryBlock", unmap_memory_block, 1},
    [0x23] = {"CloseHandle", close_handle, 1},
    [0x28] = {"GetSystemTick", get_system_tick, 2},
    [0x32] = {"SendSyncRequest", send_sync_request, 1},
    [0x38] = {"GetResourceLimit", get_resource_limit, 1},
    [0x39] = {"GetLimitValues", get_limit_values, 1},
    [0x3a] = {"GetCurrentValues", get_current_values, 1},
    [0x3c] = {"Break", break_process, 0},
    [0x3d] = {"OutputDebugString", output_debug_string, 0},
};

void kernel_init(struct emulator *emulator, uint32_t entry)
{
    uint32_t result = thread_init(emulator, &emulator->state.running, entry, MAIN_STACK_TOP);

    if (result)
        errx(1, "the main thread cannot start: 0x%08x", result);
}

void kernel_call(struct emulator *emulator)
{
    uint32_t *r = emulator->state.running.r;
    uint8_t number; /* the low byte of the SVC instruction */

    require(heapd_load8(emulator->space, r[PC] - (r[CPSR] & CPSR_THUMB ? 2 : 4), &number));
    const struct call *call = &calls[number];
    if (!call->run)
        errx(1, "SVC 0x%02x at pc 0x%08x is not supported", number, r[PC]);
    call->run(emulator, r);

    if (emulator->trace) {
        printf("%s", call->name);
        for (int i = 0; i < call->traced_registers; i++)
            printf(" %x", r[i]);
        putchar('\n');
    }
}
