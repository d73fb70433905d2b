/* Builds, reads and frees checkpoints in memory. */
#include "client/checkpoint/checkpoint.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/core/error.h"

_Alignas(max_align_t) const unsigned char checkpoint_zero_page[HEAPD_PAGE_SIZE];

int checkpoint_new(const heapd_checkpoint *base, size_t state_size, size_t blob_size,
                   heapd_checkpoint **checkpoint)
{
    /* The emulator may keep a struct in the blob. */
    size_t blob_offset = state_size + -state_size % _Alignof(max_align_t);
    heapd_checkpoint *made = malloc(sizeof *made + blob_offset + blob_size);

    if (!made)
        return fail_errno("make a checkpoint");
    *made = (heapd_checkpoint){.store = base ? page_store_ref(base->store) : page_store_new(),
                               .state_size = state_size,
                               .blob_size = blob_size,
                               .blob = made->state + blob_offset};
    if (!made->store) {
        free(made);
        return fail_errno("make a checkpoint");
    }
    *checkpoint = made;
    return 0;
}

int checkpoint_describe(heapd_checkpoint *checkpoint)
{
    struct space_description description;
    int error = space_describe(checkpoint->state, checkpoint->state_size, &description);

    if (!error)
        checkpoint->description = description;
    return error;
}

static bool spans_resize(heapd_checkpoint *checkpoint, size_t capacity)
{
    struct page_span *spans = reallocarray(checkpoint->spans, capacity, sizeof *spans);

    if (!spans)
        return false;
    checkpoint->spans = spans;
    checkpoint->span_capacity = capacity;
    return true;
}

static bool span_continues(const struct page_span *span, uint32_t page, const unsigned char *stored)
{
    return page == span->first + span->count &&
           stored == span->bytes + (size_t)span->count * HEAPD_PAGE_SIZE;
}

/* Takes over one count of `stored`, also if it fails. */
static int page_append(heapd_checkpoint *checkpoint, uint32_t page, const unsigned char *stored)
{
    size_t count = checkpoint->span_count;

    if (count > 0 && span_continues(&checkpoint->spans[count - 1], page, stored)) {
        checkpoint->spans[count - 1].count++;
    } else if (count < checkpoint->span_capacity || spans_resize(checkpoint, 2 * count + 64)) {
        checkpoint->spans[checkpoint->span_count++] = (struct page_span){page, 1, stored};
    } else {
        page_store_release(checkpoint->store, stored, 1);
        return fail_errno("make a checkpoint");
    }
    checkpoint->page_count++;
    return 0;
}

int checkpoint_copy_page(heapd_checkpoint *checkpoint, uint32_t page, const unsigned char *bytes)
{
    unsigned char *stored = page_store_take(checkpoint->store);

    if (!stored)
        return fail_errno("make a checkpoint");
    memcpy(stored, bytes, HEAPD_PAGE_SIZE);
    checkpoint->own_page_count++;
    return page_append(checkpoint, page, stored);
}

int checkpoint_share_page(heapd_checkpoint *checkpoint, uint32_t page, const unsigned char *stored)
{
    page_store_retain(stored);
    return page_append(checkpoint, page, stored);
}

void checkpoint_finish(heapd_checkpoint *checkpoint)
{
    if (checkpoint->span_count > 0)
        spans_resize(checkpoint, checkpoint->span_count);
}

uint64_t checkpoint_overhead(const heapd_checkpoint *checkpoint)
{
    return sizeof *checkpoint + checkpoint->state_size + checkpoint->blob_size +
           checkpoint->span_capacity * sizeof(struct page_span) +
           checkpoint->description.mapping_count * sizeof(heapd_mapping) +
           checkpoint->description.range_count * sizeof(struct guest_range);
}

void heapd_checkpoint_free(heapd_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    page_store_lock(checkpoint->store);
    for (size_t i = checkpoint->span_count; i-- > 0;)
        page_store_release(checkpoint->store, checkpoint->spans[i].bytes,
                           checkpoint->spans[i].count);
    page_store_unlock(checkpoint->store);
    page_store_unref(checkpoint->store);
    free(checkpoint->spans);
    free(checkpoint->description.mappings);
    free(checkpoint->description.ranges);
    free(checkpoint);
}

void heapd_checkpoint_get_info(const heapd_checkpoint *checkpoint, heapd_checkpoint_info *info)
{
    if (!checkpoint || !info) {
        fail_missing(info ? "the checkpoint" : "the place for the info");
        if (info)
            *info = (heapd_checkpoint_info){0};
        return;
    }

    const struct space_description *description = &checkpoint->description;
    *info =
        (heapd_checkpoint_info){.profile = description->profile,
                                .budget = description->budget,
                                .frame = checkpoint->frame,
                                .stored = (uint64_t)checkpoint->own_page_count * HEAPD_PAGE_SIZE,
                                .blob = checkpoint->blob,
                                .blob_size = checkpoint->blob_size};
    for (size_t i = 0; i < description->range_count; i++)
        info->bytes += (uint64_t)description->ranges[i].count * HEAPD_PAGE_SIZE;
}

int heapd_checkpoint_maps(const heapd_checkpoint *checkpoint, heapd_mapping **mappings,
                          size_t *count)
{
    if (!checkpoint || !mappings || !count)
        return fail_missing(checkpoint ? "the place for the map" : "the checkpoint");

    size_t found = checkpoint->description.mapping_count;
    heapd_mapping *copy = calloc(found + 1, sizeof *copy);

    if (!copy)
        return fail_errno("make a checkpoint");
    for (size_t i = 0; i < found; i++)
        copy[i] = checkpoint->description.mappings[i];
    *mappings = copy;
    *count = found;
    return 0;
}

static int mapping_compare(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const heapd_mapping *mapping = element;

    return address < mapping->address ? -1 : address - mapping->address >= mapping->size;
}

static const heapd_mapping *mapping_find(const heapd_checkpoint *checkpoint, uint64_t address)
{
    const struct space_description *description = &checkpoint->description;

    if (description->mapping_count == 0)
        return NULL;
    return bsearch(&address, description->mappings, description->mapping_count,
                   sizeof(heapd_mapping), mapping_compare);
}

static int span_compare(const void *key, const void *element)
{
    uint64_t page = *(const uint64_t *)key;
    const struct page_span *span = element;

    return page < span->first ? -1 : page - span->first >= span->count;
}

/* The address must be mapped. The result is good to the end of its page. */
static const unsigned char *bytes_at(const heapd_checkpoint *checkpoint, uint64_t address)
{
    const heapd_mapping *mapping = mapping_find(checkpoint, address);
    uint64_t offset = mapping->offset + (address - mapping->address);
    uint64_t page = offset / HEAPD_PAGE_SIZE;
    const struct page_span *span =
        checkpoint->span_count == 0
            ? NULL
            : bsearch(&page, checkpoint->spans, checkpoint->span_count, sizeof *span, span_compare);

    if (!span)
        return checkpoint_zero_page + offset % HEAPD_PAGE_SIZE;
    return span->bytes + (offset - (uint64_t)span->first * HEAPD_PAGE_SIZE);
}

int heapd_checkpoint_peek(const heapd_checkpoint *checkpoint, uint32_t address, void *out,
                          size_t size)
{
    if (!checkpoint || (size && !out))
        return fail_missing(checkpoint ? "the buffer" : "the checkpoint");
    for (uint64_t next = address; next - address < size;) {
        const heapd_mapping *mapping = mapping_find(checkpoint, next);

        if (!mapping) {
            fault_address_set((uint32_t)next);
            return fail(HEAPD_E_FAULT, "guest address 0x%08x is not mapped in the checkpoint",
                        (uint32_t)next);
        }
        next = mapping->address + mapping->size;
    }
    for (size_t done = 0; done < size;) {
        uint64_t next = address + (uint64_t)done;
        size_t piece = MIN(HEAPD_PAGE_SIZE - next % HEAPD_PAGE_SIZE, size - done);

        memcpy((unsigned char *)out + done, bytes_at(checkpoint, next), piece);
        done += piece;
    }
    return 0;
}
