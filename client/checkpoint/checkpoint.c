/* Builds, reads and frees checkpoints in memory. */
#include "client/checkpoint/checkpoint.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/core/error.h"

int checkpoint_new(const heapd_checkpoint *base, size_t state_size, size_t blob_size,
                   heapd_checkpoint **checkpoint)
{
    /* The emulator may keep a struct in the blob. */
    size_t tail_offset = round_up(state_size, _Alignof(max_align_t));
    heapd_checkpoint *made = malloc(sizeof *made + tail_offset + blob_size % HEAPD_PAGE_SIZE);

    if (!made)
        return fail_errno("make a checkpoint");
    *made = (heapd_checkpoint){.store = base ? page_store_ref(base->store) : page_store_new(),
                               .state_size = state_size,
                               .blob_size = blob_size,
                               .blob_tail = made->state + tail_offset};
    if (!made->store) {
        free(made);
        return fail_errno("make a checkpoint");
    }
    made->memory.store = made->blob.store = made->store;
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

void checkpoint_finish(heapd_checkpoint *checkpoint)
{
    page_list_finish(&checkpoint->memory);
    page_list_finish(&checkpoint->blob);
}

void checkpoint_copy_blob(const heapd_checkpoint *checkpoint, unsigned char *out)
{
    struct page_cursor cursor = page_cursor_start(&checkpoint->blob);

    for (uint32_t page = 0; page < checkpoint_blob_pages(checkpoint);
         page++, out += HEAPD_PAGE_SIZE)
        memcpy(out, page_cursor_find(&cursor, page), HEAPD_PAGE_SIZE);
    memcpy(out, checkpoint->blob_tail, checkpoint_tail_size(checkpoint));
}

uint64_t checkpoint_guest_pages(const heapd_checkpoint *checkpoint)
{
    uint64_t count = 0;

    for (size_t i = 0; i < checkpoint->description.stretch_count; i++)
        count += checkpoint->description.stretches[i].count;
    return count;
}

uint64_t checkpoint_overhead(const heapd_checkpoint *checkpoint)
{
    return sizeof *checkpoint + checkpoint->state_size + checkpoint_tail_size(checkpoint) +
           (checkpoint->memory.span_capacity + checkpoint->blob.span_capacity) *
               sizeof(struct page_span) +
           checkpoint->description.mapping_count * sizeof(heapd_mapping) +
           checkpoint->description.stretch_count * sizeof(struct guest_stretch);
}

void heapd_checkpoint_free(heapd_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    page_store_lock(checkpoint->store);
    page_list_release(&checkpoint->blob);
    page_list_release(&checkpoint->memory);
    page_store_unlock(checkpoint->store);
    page_store_unref(checkpoint->store);
    free(checkpoint->whole_blob);
    free(checkpoint->description.mappings);
    free(checkpoint->description.stretches);
    free(checkpoint);
}

/* The blob in one piece, or NULL if there is no memory for that. */
static const void *blob_put_together(heapd_checkpoint *checkpoint)
{
    unsigned char *whole = checkpoint->whole_blob;

    if (checkpoint_blob_pages(checkpoint) == 0)
        return checkpoint->blob_tail;
    if (whole)
        return whole;

    unsigned char *made = malloc(checkpoint->blob_size);
    if (!made)
        return NULL;
    checkpoint_copy_blob(checkpoint, made);
    if (atomic_compare_exchange_strong(&checkpoint->whole_blob, &whole, made))
        return made;
    free(made);
    return whole;
}

const heapd_identity *heapd_checkpoint_identity(const heapd_checkpoint *checkpoint)
{
    if (!checkpoint)
        fail_missing("the checkpoint");
    return checkpoint ? &checkpoint->identity : NULL;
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
    *info = (heapd_checkpoint_info){.profile = description->profile,
                                    .budget = description->budget,
                                    .frame = checkpoint->frame,
                                    .bytes = guest_bytes(checkpoint_guest_pages(checkpoint)),
                                    .stored = guest_bytes(checkpoint->memory.own_page_count),
                                    .blob = blob_put_together((heapd_checkpoint *)checkpoint),
                                    .blob_size = checkpoint->blob_size};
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
        const heapd_mapping *mapping = mapping_find(checkpoint, next);
        uint64_t offset = mapping->offset + (next - mapping->address);
        size_t piece = min_u64(min_u64(HEAPD_PAGE_SIZE - offset % HEAPD_PAGE_SIZE, size - done),
                               mapping->address + mapping->size - next);

        memcpy((unsigned char *)out + done,
               page_list_find(&checkpoint->memory, offset / HEAPD_PAGE_SIZE) +
                   offset % HEAPD_PAGE_SIZE,
               piece);
        done += piece;
    }
    return 0;
}
