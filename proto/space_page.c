/* What the daemon and the library both do with a space's shared pages. */
#include "proto/space_page.h"

#include "heap/size_class.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static uint32_t backing_pages(uint32_t profile, uint32_t budget)
{
    return guest_pool(&guest_profiles[profile], budget).end;
}

uint64_t space_extent_size(uint32_t profile, uint32_t budget)
{
    uint64_t size = guest_bytes(backing_pages(profile, budget)) + sizeof(struct space_exchange) +
                    guest_bytes(guest_most_pages(&guest_profiles[profile], budget));

    return round_up(size, HEAP_CHUNK);
}

struct space_exchange *space_exchange(const struct space_file *page, unsigned char *memory)
{
    return (void *)(memory + guest_bytes(backing_pages(page->profile, page->budget)));
}

void space_copy_staged(const struct space_file *page, unsigned char *memory, uint32_t page_count)
{
    const struct space_exchange *exchange = space_exchange(page, memory);
    uint32_t end = backing_pages(page->profile, page->budget);

    for (uint32_t i = 0; i < page_count; i++) {
        uint32_t number = atomic_load_explicit(&exchange->staged_numbers[i], memory_order_relaxed);

        if (number < end)
            memcpy(memory + guest_bytes(number), exchange->staged_pages[i], GUEST_PAGE_SIZE);
    }
}

void space_wait(const struct space_file *page, uint32_t seen, int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};

    syscall(SYS_futex, &page->signal, FUTEX_WAIT, seen, &timeout);
}

void space_wake(const struct space_file *page)
{
    syscall(SYS_futex, &page->signal, FUTEX_WAKE, INT_MAX);
}

void space_explain_fault(const struct space_file *page, struct guest_access access, uint32_t fault,
                         char text[SPACE_FAULT_TEXT_SIZE])
{
    struct guest_fragment fragment;

    guest_lookup(&page->guest, fault / GUEST_PAGE_SIZE, &fragment);

    const char *why = fault < access.address             ? "is past the end of the address space"
                      : fragment.state == GUEST_FREE     ? "is not mapped"
                      : access.permissions & GUEST_WRITE ? "is not writable"
                                                         : "is not readable";
    (void)snprintf(text, SPACE_FAULT_TEXT_SIZE, "address 0x%08x of space \"%s\" %s", fault,
                   page->name, why);
}

void space_fill_info(const struct space_file *page, const struct space_exchange *exchange,
                     Heapd__SpaceInfo *info)
{
    const struct guest_counters *counters = &page->guest.counters;
    uint64_t sequence;

    heapd__space_info__init(info);
    do {
        sequence = guest_read_begin(&page->guest);
        info->used = guest_bytes(page->guest.copies[sequence & 1].used);
    } while (!guest_read_holds(&page->guest, sequence));

    info->space = page->id;
    info->name = (char *)page->name;
    info->uid = page->uid;
    info->heap = page->heap;
    info->heap_name = (char *)page->heap_name;
    info->owner = page->tenure.owner;
    info->owner_pid = page->tenure.owner_pid;
    info->profile = (Heapd__Profile)page->profile;
    info->paused = page->paused != 0;
    info->limit = guest_bytes(page->budget);
    info->requests = counters->requests + exchange->queries;
    info->failures = counters->failures + exchange->failed_queries;
    info->generation = counters->generation;
    info->exec_generation = counters->exec_generation;
    info->frame = exchange->frame;
    info->restores = page->restores;
    info->last_operation = counters->last_operation;
    info->last_address = counters->last_address;
    info->last_result = counters->last_result;
}
