/* What the allocator does to the contents: debug stamps, zeroing, and giving pages back. */
#include "heap/block.h"
#include "heap/debug_header.h"

#include "heap/inspect.h"

enum {
    /* Below this, writing zeros costs less than discarding pages and faulting them in again. */
    ZERO_BY_DISCARD = 32 << 10,
    DISCARD_STEP = 16 << 20,
    SKIPS_PER_PAUSE = 4096,
};

#define DEBUG_MAGIC UINT64_C(0x4b42447061656821)
#define DEBUG_GUARD UINT64_C(0xfdfdfdfdfdfdfdfd)

/* A debug heap's generations count up from its seed. */
uint32_t block_alloc_id(const struct heap *heap, const struct block *block)
{
    return heap->header->debug ? block->generation - heap->header->seed : 0;
}

static struct debug_header debug_header_of(const struct heap *heap, const struct block *block)
{
    return (struct debug_header){
        DEBUG_MAGIC, block_alloc_id(heap, block), 0, {DEBUG_GUARD, DEBUG_GUARD}};
}

void contents_stamp(struct heap *heap, const struct block *block)
{
    if (!heap->header->debug)
        return;

    struct debug_header header = debug_header_of(heap, block);
    unsigned char *start = heap->host.contents + block_offset(block);
    memcpy(start, &header, sizeof(header));
    memcpy(start + sizeof(header) + block->requested, header.guard, HEAP_GUARD);
}

bool heap_guards_intact(const struct heap *heap, const struct block *block)
{
    if (!heap->header->debug)
        return true;
    if (!heap->host.contents)
        return !(block->flags & BLOCK_DAMAGED);

    struct debug_header header = debug_header_of(heap, block);
    const unsigned char *start = heap->host.contents + block_offset(block);
    struct debug_header found;

    memcpy(&found, start, sizeof(found));
    header.site = site_encode((uint16_t)found.site);
    return memcmp(&found, &header, sizeof(header)) == 0 &&
           memcmp(start + sizeof(header) + block->requested, header.guard, HEAP_GUARD) == 0;
}

void contents_zero(struct heap *heap, uint64_t offset, uint64_t size)
{
    const struct heap_host *host = &heap->host;
    uint64_t end = offset + size;
    uint64_t first_page = round_up(offset, host->page_size);
    uint64_t last_page = end - end % host->page_size;

    if (size < ZERO_BY_DISCARD || first_page >= last_page) {
        memset(host->contents + offset, 0, size);
        return;
    }
    memset(host->contents + offset, 0, first_page - offset);
    host->discard(host->context, first_page, last_page - first_page);
    memset(host->contents + last_page, 0, end - last_page);
}

void contents_note_use(struct heap *heap, const struct block *block)
{
    for (uint64_t chunk = block_offset(block) / HEAP_CHUNK; chunk * HEAP_CHUNK < block_end(block);
         chunk++)
        heap->chunk_ages[chunk] = heap->age;
}

/* How far from `offset`, up to `limit`, the chunks are old. */
static uint64_t old_chunks_end(const struct heap *heap, uint64_t offset, uint64_t limit)
{
    while (offset < limit && heap->chunk_ages[offset / HEAP_CHUNK] != heap->age)
        offset = round_up(offset + 1, HEAP_CHUNK);
    return min_u64(offset, limit);
}

/* Stopping halfway loses little: discarding a hole again is quick. */
static bool block_discard(struct heap *heap, struct block *block, bool all)
{
    const struct heap_host *host = &heap->host;
    uint64_t end = block_end(block) - block_end(block) % host->page_size;
    uint64_t offset = round_up(block_offset(block), host->page_size);
    bool kept_some = false;
    bool go_on = true;

    while (offset < end && go_on) {
        uint64_t limit = min_u64(end, offset + DISCARD_STEP);
        uint64_t stop = all ? limit : old_chunks_end(heap, offset, limit);

        if (stop > offset)
            go_on = host->discard(host->context, offset, stop - offset);
        else
            kept_some = true;
        offset = stop > offset ? stop : round_up(offset + 1, HEAP_CHUNK);
    }
    block->dirty = kept_some || offset < end;
    return go_on;
}

/* The block at which the last call stopped may have been taken since. Then the walk starts again.
 */
bool heap_discard_free(struct heap *heap, bool all)
{
    block_id id = heap->next_discarded[all];
    bool resumes = id && id < heap->header->records && heap->blocks[id].state == BLOCK_FREE;
    unsigned first = bin_of(resumes ? heap->blocks[id].units : units_of(heap->host.page_size));
    unsigned skips = 0;

    for (unsigned bin = first; bin < BINS; bin++) {
        for (id = resumes && bin == first ? id : heap->bins[bin]; id; id = heap->blocks[id].next) {
            heap->next_discarded[all] = id;
            if (all || heap->blocks[id].dirty ? !block_discard(heap, &heap->blocks[id], all)
                                              : ++skips % SKIPS_PER_PAUSE == 0 &&
                                                    !heap->host.discard(heap->host.context, 0, 0))
                return false;
        }
    }
    heap->next_discarded[all] = 0;
    heap->age++;
    return true;
}

void heap_discard_restart(struct heap *heap)
{
    heap->next_discarded[true] = 0;
}
