/* The daemon puts a tool's write in the bank at once, and also keeps it for the owner
 * (proto/space_page.h). The owner's copy can overwrite bytes that were written just then. So after
 * each copy it takes the new writes, which puts them back, and a tool's call does not return while
 * a copy is under way. */
#include "client/space/mirror.h"

#include "client/core/guard.h"

enum {
    MAX_ROUNDS = 16, /* so that busy tools cannot hold the owner */
    MAX_COPY_WAIT_MS = 100,
    COPY_NAP_NS = 20000,
};

#define mirrors_for_each(mirror, space)                                                            \
    for (struct mirror * (mirror) = (space)->mirrors.slots;                                        \
         (mirror) < (space)->mirrors.slots + log2_floor((space)->mirrors.sourced | 1) + 1;         \
         (mirror)++)                                                                               \
        if ((mirror)->source && !((mirror)->bank.mirror & GUEST_CONSTANT))

static void bytes_take(heapd_space *space, const struct mirror *mirror, uint64_t offset,
                       uint64_t size)
{
    DEFER_CANCELLATION;
    const heapd_hooks *hooks = &space->view.hooks;
    struct space_mirror parts = space_mirror(&mirror->bank, space->view.memory);

    if (size == 0)
        return;
    if (!hooks->check_write || hooks->check_write(hooks->context, mirror->bank.handle,
                                                  (uint32_t)offset, parts.written + offset, size))
        memcpy(mirror->source + offset, parts.written + offset, size);
    memcpy(parts.copy + offset, mirror->source + offset, size);
}

/* Takes the marked bytes from `offset` up to `end`, neighbours together. */
static void marked_take(heapd_space *space, const struct mirror *mirror, uint64_t offset,
                        uint64_t end)
{
    _Atomic uint64_t *marks = space_mirror(&mirror->bank, space->view.memory).marks;
    uint64_t start = 0;
    uint64_t size = 0;

    for (uint64_t word = offset / 64; word * 64 < end; word++) {
        uint64_t bits = marks[word] & space_marks_between(word, offset, end);

        if (bits)
            atomic_fetch_and(&marks[word], ~bits);
        for (; bits; bits &= bits - 1, size++) {
            uint64_t byte = word * 64 + (uint64_t)__builtin_ctzll(bits);

            if (byte != start + size) {
                bytes_take(space, mirror, start, size);
                start = byte;
                size = 0;
            }
        }
    }
    bytes_take(space, mirror, start, size);
}

static void write_take(heapd_space *space, int64_t offset, uint64_t size)
{
    mirrors_for_each(mirror, space)
    {
        int64_t start = guest_offset(mirror->bank.backing);
        int64_t from = MAX(offset - start, 0);
        int64_t to = MIN(offset + (int64_t)size - start, (int64_t)mirror->bank.length);

        if (from < to)
            marked_take(space, mirror, (uint64_t)from, (uint64_t)to);
    }
}

static bool has_new_writes(const heapd_space *space)
{
    return space->mirrors.taken_writes != space->page->write_count;
}

static void exchange_begin(heapd_space *space)
{
    space->exchange->copies = ++space->mirrors.copies;
    space_visit_writes(space, &space->mirrors.taken_writes, write_take);
}

static void exchange_end(heapd_space *space)
{
    for (int round = 0; round < MAX_ROUNDS; round++) {
        atomic_thread_fence(memory_order_seq_cst); /* the fence in the daemon's piece_write */
        if (!has_new_writes(space))
            break;
        space_visit_writes(space, &space->mirrors.taken_writes, write_take);
    }
    space->exchange->copies = ++space->mirrors.copies;
}

static unsigned char *mirror_copy(const heapd_space *space, const struct mirror *mirror)
{
    return space->view.memory + guest_offset(mirror->bank.backing);
}

void mirrors_copy(heapd_space *space)
{
    if (!space->mirrors.sourced)
        return;
    exchange_begin(space);
    mirrors_for_each(mirror, space)
        memcpy(mirror_copy(space, mirror), mirror->source, mirror->bank.length);
    exchange_end(space);
}

void mirrors_take_writes(heapd_space *space)
{
    if (space->mirrors.sourced && has_new_writes(space)) {
        exchange_begin(space);
        exchange_end(space);
    }
}

void mirrors_store(heapd_space *space)
{
    mirrors_for_each(mirror, space)
        memcpy(mirror->source, mirror_copy(space, mirror), mirror->bank.length);
}

void mirror_set_source(heapd_space *space, const struct guest_block *bank, void *source)
{
    uint32_t slot = guest_block_slot(bank->handle);
    struct mirror *mirror = &space->mirrors.slots[slot];

    *mirror = (struct mirror){*bank, source};
    space->mirrors.sourced &= ~(UINT64_C(1) << slot);
    if (!source)
        return;
    space->mirrors.sourced |= UINT64_C(1) << slot;
    exchange_begin(space);
    if (!(bank->mirror & GUEST_CONSTANT))
        marked_take(space, mirror, 0, bank->length);
    memcpy(mirror_copy(space, mirror), source, bank->length);
    exchange_end(space);
}

void mirror_forget(heapd_space *space, uint32_t handle)
{
    mirror_set_source(space, &(struct guest_block){.handle = handle}, NULL);
}

void mirrors_await_copy(const heapd_space *space)
{
    DEFER_CANCELLATION;
    uint32_t copies = space->exchange->copies;
    uint64_t deadline = deadline_after(MAX_COPY_WAIT_MS);

    while (copies % 2 && space->exchange->copies == copies && clock_now() < deadline &&
           !space_is_idle(space->page, space->exchange))
        nanosleep(&(struct timespec){.tv_nsec = COPY_NAP_NS}, NULL);
}
