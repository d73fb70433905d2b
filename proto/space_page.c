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
    if (page->format == SPACE_COMPACT_FORMAT)
        return (void *)(memory + page->exchange_offset);
    return (void *)(memory + guest_bytes(backing_pages(page->profile, page->budget)));
}

static uint64_t numbers_size(uint32_t page_count)
{
    return round_up((uint64_t)page_count * sizeof(uint32_t), GUEST_PAGE_SIZE);
}

uint64_t space_staging_size(uint32_t blob_size, uint32_t page_count)
{
    return SPACE_MAX_STATE_SIZE + round_up(blob_size, GUEST_PAGE_SIZE) + numbers_size(page_count) +
           guest_bytes(page_count);
}

struct space_staging space_staging(const struct space_file *page, unsigned char *heap,
                                   uint32_t area, uint32_t blob_size, uint32_t page_count)
{
    if (!area) {
        struct space_exchange *exchange = space_exchange(page, heap + page->extent_offset);

        return (struct space_staging){exchange->staged_state, exchange->staged_blob,
                                      exchange->staged_numbers, (void *)exchange->staged_pages};
    }

    unsigned char *state = heap + space_area_offset(area);
    unsigned char *blob = state + SPACE_MAX_STATE_SIZE;
    unsigned char *numbers = blob + round_up(blob_size, GUEST_PAGE_SIZE);
    return (struct space_staging){state, blob, (void *)numbers, numbers + numbers_size(page_count)};
}

void space_copy_staged(const struct space_staging *staging, uint32_t index,
                       const struct guest *guest, unsigned char *memory)
{
    int32_t page = (int32_t)atomic_load_explicit(&staging->numbers[index], memory_order_relaxed);

    if (guest_uses(guest, page))
        memcpy(memory + guest_offset(page), staging->pages + guest_bytes(index), GUEST_PAGE_SIZE);
}

struct space_mirror space_mirror(const struct guest_block *bank, unsigned char *memory)
{
    unsigned char *copy = memory + guest_offset(bank->backing);
    uint64_t size = round_up(bank->length, GUEST_PAGE_SIZE);

    return (struct space_mirror){copy, copy + size, (void *)(copy + 2 * size)};
}

bool space_is_idle(const struct space_file *page, const struct space_exchange *exchange)
{
    uint64_t seen_ms = exchange->seen_ms;

    return page->tenure.owner && seen_ms && room_under(space_now_ms(), seen_ms) >= SPACE_IDLE_MS;
}

static bool text_is_valid(const char *text, size_t room)
{
    size_t length = strnlen(text, room);

    return length < room && guest_text_is_printable(text, length);
}

bool space_identity_is_valid(const struct space_identity *identity)
{
    return text_is_valid(identity->system, sizeof(identity->system)) &&
           text_is_valid(identity->emulator, sizeof(identity->emulator)) &&
           text_is_valid(identity->content, sizeof(identity->content)) &&
           text_is_valid(identity->cpu, sizeof(identity->cpu)) && identity->byte_order <= 1;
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
    struct guest_access byte = {fault, 1, 0, access.bank};
    struct guest_block bank = {0};
    uint32_t same;
    bool is_there = guest_access(&page->guest, byte, NULL, NULL, &same);
    const char *why = fault < access.address ? "is past the end of the address space"
                      : !is_there            ? (access.bank ? "is past its end" : "is not mapped")
                      : access.permissions & (GUEST_WRITE | GUEST_CHANGE) ? "is not writable"
                                                                          : "is not readable";

    if (!access.bank)
        (void)snprintf(text, SPACE_FAULT_TEXT_SIZE, "address 0x%08x of space \"%s\" %s", fault,
                       page->name, why);
    else if (guest_read_block(&page->guest, access.bank, &bank))
        (void)snprintf(text, SPACE_FAULT_TEXT_SIZE, "offset 0x%x in bank \"%s\" of space \"%s\" %s",
                       fault, bank.name, page->name, why);
    else
        (void)snprintf(text, SPACE_FAULT_TEXT_SIZE, "space \"%s\" has no such bank", page->name);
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
    info->idle = space_is_idle(page, exchange);
    info->loads = exchange->loads;
    info->resets = exchange->resets;
    info->last_operation = counters->last_operation;
    info->last_address = counters->last_address;
    info->last_result = counters->last_result;
}
