#include "daemon/model/block.h"

#include "daemon/model/hold.h"
#include "daemon/model/lease/slot.h"
#include "util/size.h"

#include <inttypes.h>

bool refuse_heap_status(const struct hosted_heap *hosted, heap_status status, uint64_t value)
{
    const struct heap *heap = &hosted->heap;
    const char *name = hosted->kept->name;

    switch (status) {
    case HEAP_ZERO_SIZE:
        return refuse(HEAPD__ERROR__INVALID, "a block must have at least one byte");
    case HEAP_OVERFLOW:
        return refuse(HEAPD__ERROR__OVERFLOW, "a size of %" PRIu64 " is above the most, %" PRIu64,
                      value, HEAP_MAX_REQUEST);
    case HEAP_BAD_ALIGNMENT:
        return refuse(HEAPD__ERROR__INVALID, "an alignment must be a power of two up to 2 MiB");
    case HEAP_FULL:
        return refuse(
            HEAPD__ERROR__HEAP_FULL,
            "heap \"%s\" has no gap for %" PRIu64 " bytes: %s of the %s that it reserves "
            "are free, and the largest gap is %s; free something, or create it with a "
            "larger reservation",
            name, value,
            size_format(heap->header->reserved - heap->header->committed + heap->free_bytes).text,
            size_format(heap->header->reserved).text, size_format(heap_largest_gap(heap)).text);
    case HEAP_ALREADY_FREE:
        return refuse(HEAPD__ERROR__DOUBLE_FREE,
                      "the block at offset %" PRIu64
                      " of heap \"%s\" is free: it was freed already, or never allocated",
                      value, name);
    case HEAP_INTERIOR:
        return refuse(HEAPD__ERROR__INTERIOR,
                      "offset %" PRIu64 " of heap \"%s\" is inside a block, not at its start",
                      value, name);
    case HEAP_PARKED:
        return refuse(HEAPD__ERROR__PARKED,
                      "the block at offset %" PRIu64
                      " of heap \"%s\" is parked for reuse, not live",
                      value, name);
    case HEAP_BAD_GUARD:
        return refuse(HEAPD__ERROR__GUARD,
                      "the magic or guard bytes of the block at offset %" PRIu64 " of heap \"%s\" "
                      "were overwritten: something wrote outside it",
                      value, name);
    default:
        return refuse(HEAPD__ERROR__FOREIGN, "offset %" PRIu64 " is in no block of heap \"%s\"",
                      value, name);
    }
}

static bool owner_admits(const struct attachment *attachment, const struct block *block,
                         unsigned flags, uint64_t offset)
{
    const struct attachment *owner = attachment_of(block);

    return flags & BLOCK_SHARED || owner->client == attachment->client ||
           refuse(HEAPD__ERROR__NOT_OWNER,
                  "the block at offset %" PRIu64 " is client %u's, and has not been shared", offset,
                  owner->client->kept->serial);
}

static struct block *block_by_offset(const struct attachment *attachment, uint64_t offset)
{
    struct hosted_heap *hosted = attachment->hosted;
    struct block *block = NULL;
    heap_status status = heap_find_at(&hosted->heap, offset, &block);

    if (status == HEAP_OK && block->state == BLOCK_RUN) {
        struct slot slot = slot_read(hosted, offset);

        if (slot.live && !owner_admits(attachment, block, slot.flags, offset))
            return NULL;
        if (slot.live && slot.offset != offset)
            status = HEAP_INTERIOR;
        else if (!slot.live || !(block = slot_adopt(&slot, block)))
            status = slot.live || slot.was_used ? HEAP_ALREADY_FREE : HEAP_PARKED;
    } else if (status == HEAP_OK && block->flags & BLOCK_FREED) {
        status = HEAP_ALREADY_FREE;
    }
    if (status == HEAP_OK)
        return block;
    refuse_heap_status(hosted, status, offset);
    return NULL;
}

static struct block *block_by_ref(struct hosted_heap *hosted, uint64_t ref)
{
    struct block *block = heap_find(&hosted->heap, ref);

    if (!block)
        block = slot_adopt_shared(hosted, ref);
    if (block && !(block->flags & BLOCK_FREED))
        return block;
    refuse(HEAPD__ERROR__STALE,
           "ref 0x%016" PRIx64 " is stale: its block has been freed, or was never in heap \"%s\"",
           ref, hosted->kept->name);
    return NULL;
}

struct block *target_find(struct attachment *attachment, struct target target)
{
    struct block *block = target.by_offset ? block_by_offset(attachment, target.offset)
                                           : block_by_ref(attachment->hosted, target.ref);

    return block && owner_admits(attachment, block, block->flags, block_offset(block)) ? block
                                                                                       : NULL;
}

struct block *target_find_to_read(struct attachment *attachment, struct target target)
{
    struct block *block = heap_find(&attachment->hosted->heap, target.ref);

    return block && hold_find(attachment, block) ? block : target_find(attachment, target);
}

struct block *target_find_to_change(struct attachment *attachment, struct target target)
{
    struct block *block = target_find(attachment, target);

    if (!block)
        return NULL;
    if (block->flags & BLOCK_PUBLISHED)
        refuse(HEAPD__ERROR__PUBLISHED,
               "a name owns the block at offset %" PRIu64 "; publish another or unpublish it",
               block_offset(block));
    else if (block->flags & BLOCK_QUEUED)
        refuse(HEAPD__ERROR__QUEUED,
               "a queue owns the block at offset %" PRIu64
               ", and frees it when every subscriber has acknowledged it",
               block_offset(block));
    else if (!heap_guards_intact(&attachment->hosted->heap, block))
        refuse_heap_status(attachment->hosted, HEAP_BAD_GUARD, block_offset(block));
    else
        return block;
    return NULL;
}

bool block_is_open_to(const struct block *block, const struct client *client)
{
    return block->flags & BLOCK_SHARED || attachment_of(block)->client == client;
}

/* Looking at a leased block leaves it leased, but for the caller's own unshared one, which has no
 * ref until it is adopted. */
static const struct block *slot_locate(struct attachment *attachment, const struct block *piece,
                                       uint64_t offset, struct block *stand_in)
{
    struct slot slot = slot_read(attachment->hosted, offset);

    if (!slot.live || (!slot.flags && attachment_of(piece)->client == attachment->client))
        return block_by_offset(attachment, slot.offset);
    *stand_in =
        (struct block){.start = (uint32_t)(slot.offset / HEAP_ALIGNMENT),
                       .units = (uint32_t)((slot.size - slot_waste(&slot)) / HEAP_ALIGNMENT),
                       .requested = slot.requested,
                       .generation = word_generation(slot.word),
                       .owner = piece->owner,
                       .flags = (uint8_t)slot.flags};
    return stand_in;
}

const struct block *block_locate(struct attachment *attachment, uint64_t offset,
                                 struct block *stand_in)
{
    const struct heap *heap = &attachment->hosted->heap;

    if (offset >= heap->header->committed) {
        refuse_heap_status(attachment->hosted, HEAP_FOREIGN, offset);
        return NULL;
    }

    const struct block *block = heap_covering(heap, offset);
    if (block->state == BLOCK_RUN)
        block = slot_locate(attachment, block, offset, stand_in);
    else if (block->state != BLOCK_LIVE ||
             (block->flags & BLOCK_FREED && !hold_find(attachment, block)))
        block = block_by_offset(attachment, block_offset(block)); /* says why it is no block */
    if (!block || offset - heap_payload_offset(heap, block) < block->requested)
        return block;
    refuse_heap_status(attachment->hosted, HEAP_FOREIGN, offset);
    return NULL;
}

bool block_is_writable(const struct block *block)
{
    return !(block->flags & BLOCK_READ_ONLY) ||
           refuse(HEAPD__ERROR__READ_ONLY,
                  "the block at offset %" PRIu64 " is protected; make it writable first",
                  block_offset(block));
}

void block_free(struct hosted_heap *hosted, struct block *block)
{
    struct attachment *owner = attachment_of(block);

    if (block->first_hold) {
        holds_take_over(hosted, block);
    } else {
        run_note_room(hosted, block_offset(block));
        heap_free(&hosted->heap, block);
        hosted_heap_note_use(hosted);
    }
    if (owner)
        attachment_settle(owner);
}

bool target_free(struct attachment *attachment, struct target target)
{
    struct block *block = target_find_to_change(attachment, target);

    if (block)
        block_free(attachment->hosted, block);
    return block;
}
