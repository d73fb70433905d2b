/* Records: their address order, splitting and joining, and who owns them. */
#include "heap/block.h"

static struct block *record_new(struct heap *heap)
{
    struct heap_header *header = heap->header;
    struct block *block = heap_block(heap, heap->spares);

    if (block) {
        spares_remove(heap, block);
        block_save(heap, block);
        return block;
    }
    JOURNAL_SET(&heap->host.storage, header->records, header->records + 1);
    return &heap->blocks[header->records - 1];
}

static block_id *chunk_first(const struct heap *heap, const struct block *block)
{
    return &heap->chunk_firsts[chunk_of(block_offset(block))];
}

static void block_note_start(struct heap *heap, const struct block *block)
{
    block_id *first = chunk_first(heap, block);

    if (!block->before || first != chunk_first(heap, &heap->blocks[block->before]))
        *first = heap_block_id(heap, block);
}

static void block_link_after(struct heap *heap, const struct block *block)
{
    if (block->after)
        heap->blocks[block->after].before = heap_block_id(heap, block);
    else
        heap->last = heap_block_id(heap, block);
}

struct block *block_append(struct heap *heap, uint64_t offset, uint64_t size)
{
    struct block *last = heap_block(heap, heap->last);
    struct block *block = record_new(heap);

    *block =
        (struct block){.start = units_of(offset), .units = units_of(size), .before = heap->last};
    if (last) {
        block_save(heap, last);
        last->after = heap_block_id(heap, block);
    }
    block_link_after(heap, block);
    /* A growth that was undone may have left entries here. */
    memset(chunk_first(heap, block), 0, size / HEAP_CHUNK * sizeof(block_id));
    block_note_start(heap, block);
    return block;
}

struct block *block_split(struct heap *heap, struct block *block, uint64_t size)
{
    struct block *rest = record_new(heap);

    *rest = *block;
    rest->start += units_of(size);
    rest->units -= units_of(size);
    rest->before = heap_block_id(heap, block);
    block->units = units_of(size);
    block->after = heap_block_id(heap, rest);
    block_link_after(heap, rest);
    block_note_start(heap, rest);
    return rest;
}

void block_absorb_next(struct heap *heap, struct block *block)
{
    block_id id = block->after;
    struct block *next = &heap->blocks[id];

    block->units += next->units;
    block->after = next->after;
    block->dirty |= next->dirty;
    block_link_after(heap, block);
    if (*chunk_first(heap, next) == id) {
        *chunk_first(heap, next) = 0;
        if (block->after)
            block_note_start(heap, &heap->blocks[block->after]);
    }

    block_save(heap, next);
    next->state = BLOCK_SPARE;
    spares_push(heap, next);
}

static struct account *queued_account(const struct heap *heap, const struct block *block)
{
    return block->owner && block->flags & BLOCK_QUEUED ? &heap->host.owners[block->owner].queued
                                                       : NULL;
}

void block_own(struct heap *heap, struct block *block)
{
    struct heap_owner *owner = &heap->host.owners[block->owner];

    if (!block->owner)
        return;
    list_push(heap, &owner->first, block);
    account_charge(&owner->account, block_size(block), block_count(block));
    account_charge(heap->host.usage, block_size(block), 0);
    account_charge(queued_account(heap, block), block_size(block), 1);
}

void block_disown(struct heap *heap, struct block *block)
{
    struct heap_owner *owner = &heap->host.owners[block->owner];

    if (!block->owner)
        return;
    list_remove(heap, &owner->first, block);
    account_refund(&owner->account, block_size(block), block_count(block));
    account_refund(heap->host.usage, block_size(block), 0);
    account_refund(queued_account(heap, block), block_size(block), 1);
}

void heap_set_flags(struct heap *heap, struct block *block, unsigned flags)
{
    block_save(heap, block);
    account_refund(queued_account(heap, block), block_size(block), 1);
    block->flags = (uint8_t)flags;
    account_charge(queued_account(heap, block), block_size(block), 1);
}

void heap_set_owner(struct heap *heap, struct block *block, owner_id owner)
{
    block_disown(heap, block);
    block_save(heap, block);
    block->owner = owner;
    block_own(heap, block);
}

struct block *heap_covering(const struct heap *heap, uint64_t offset)
{
    uint64_t chunk = min_u64(chunk_of(offset), heap->header->committed / HEAP_CHUNK - 1);

    while (!heap->chunk_firsts[chunk])
        chunk--;

    struct block *block = &heap->blocks[heap->chunk_firsts[chunk]];
    if (block_offset(block) > offset)
        return &heap->blocks[block->before];
    while (block_end(block) <= offset)
        block = &heap->blocks[block->after];
    return block;
}
