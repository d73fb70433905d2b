#include "client/heap/protection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct protection {
    heapd_ref ref;
    uint64_t end; /* of the block */
    unsigned char *pages;
    size_t length;
};

/* The first entry that ends after the offset, or the count. */
static size_t protections_seek(const struct protections *protections, uint64_t offset)
{
    size_t low = 0;

    for (size_t high = protections->count; low < high;) {
        size_t middle = (low + high) / 2;

        if (protections->entries[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Copies the first entry that overlaps the range. With `lift`, it also ends that entry. */
static bool protections_find(heapd_heap *heap, uint64_t offset, uint64_t end, bool lift,
                             struct protection *found)
{
    struct protections *protections = &heap->protections;

    pthread_mutex_lock(&protections->lock);

    size_t index = protections_seek(protections, offset);
    bool exists = index < protections->count && ref_offset(protections->entries[index].ref) < end;
    if (exists)
        *found = protections->entries[index];
    if (exists && lift) {
        mprotect(found->pages, found->length, PROT_READ | PROT_WRITE);
        memmove(&protections->entries[index], &protections->entries[index + 1],
                (--protections->count - index) * sizeof(*found));
    }
    pthread_mutex_unlock(&protections->lock);
    return exists;
}

static int pin_change(heapd_heap *heap, heapd_ref ref, bool held)
{
    Heapd__Target target = {.heap = heap->handle, .ref = ref};
    Heapd__Block answer;

    if (!(heap->properties.flags & HEAPD_COMMON))
        return 0;
    return held ? client_fetch(heap->client, REQUEST(HOLD), &target, REPLY(BLOCK), &answer)
                : client_ask(heap->client, REQUEST(RELEASE), &target);
}

void protections_lift_slowly(heapd_heap *heap, uint64_t offset, uint64_t size)
{
    struct protection lifted;

    while (protections_find(heap, offset, offset + size, true, &lifted))
        pin_change(heap, lifted.ref, false);
}

/* Lifts the protection unless the daemon says that it still stands. Returns whether it does. */
static bool protection_review(heapd_heap *heap, const struct protection *protection)
{
    Heapd__Target target = {.heap = heap->handle, .ref = protection->ref};
    Heapd__Block answer;

    if (!client_fetch(heap->client, REQUEST(QUERY), &target, REPLY(BLOCK), &answer) &&
        answer.read_only && !answer.freed)
        return true;
    protections_lift(heap, ref_offset(protection->ref), 1);
    return false;
}

void protections_review_slowly(heapd_heap *heap, uint64_t offset, uint64_t size)
{
    struct protection next;

    while (protections_find(heap, offset, offset + size, false, &next))
        if (protection_review(heap, &next))
            return;
}

bool protections_review_all(heapd_heap *heap)
{
    struct protection next = {0};
    bool lifted_any = false;

    while (protections_find(heap, next.end, heap->reserved, false, &next))
        lifted_any |= !protection_review(heap, &next);
    heap->protections.count_at_review = heap->protections.count;
    return lifted_any;
}

static int protections_insert(struct protections *protections, struct protection entry)
{
    if (protections->count == protections->capacity) {
        size_t capacity = 2 * protections->capacity + 1;
        struct protection *entries = reallocarray(protections->entries, capacity, sizeof(entry));

        if (!entries)
            return fail_errno("note a protected block");
        protections->entries = entries;
        protections->capacity = capacity;
    }
    if (mprotect(entry.pages, entry.length, PROT_READ) != 0)
        return fail_errno("protect the block's pages");

    size_t index = protections_seek(protections, ref_offset(entry.ref));
    memmove(&protections->entries[index + 1], &protections->entries[index],
            (protections->count++ - index) * sizeof(entry));
    protections->entries[index] = entry;
    return 0;
}

int protection_add(heapd_heap *heap, const heapd_block *block)
{
    struct protections *protections = &heap->protections;
    uint64_t page_size = (uint64_t)getpagesize();
    uint64_t start = heap_payload_position(heap, block->offset);
    uint64_t first = round_up(start, page_size);
    uint64_t end = (start + block->requested) / page_size * page_size;

    protections_lift(heap, block->offset, block->size);
    if (first >= end)
        return 0;
    /* Reviewing at each doubling keeps freed blocks from piling up, at a constant cost for each. */
    if (protections->count >= 2 * protections->count_at_review)
        protections_review_all(heap);

    int error = pin_change(heap, block->ref, true);
    if (error)
        return error;
    pthread_mutex_lock(&protections->lock);
    error =
        protections_insert(protections, (struct protection){block->ref, block->offset + block->size,
                                                            heap->base + first, end - first});
    pthread_mutex_unlock(&protections->lock);
    if (error)
        pin_change(heap, block->ref, false);
    return error;
}
