/* A heap's storage: its layout, its first contents, and rebuilding what is derived from it.
 *
 *     header | first block of each chunk | age of each chunk | index | records
 */
#include "heap/block.h"

#include "heap/inspect.h"

static uint64_t max_records(uint64_t reserved)
{
    return reserved / HEAP_MIN_BLOCK + 4;
}

static uint64_t index_offset(uint64_t reserved)
{
    return sizeof(struct heap_header) + reserved / HEAP_CHUNK * sizeof(block_id) +
           round_up(reserved / HEAP_CHUNK, sizeof(block_id));
}

uint64_t heap_records_offset(uint64_t reserved)
{
    return round_up(index_offset(reserved) + 2 * max_records(reserved) * sizeof(block_id), 4096);
}

uint64_t heap_round_reserve(uint64_t reserve)
{
    return max_u64(round_up(reserve, HEAP_CHUNK), HEAP_CHUNK);
}

uint64_t heap_storage_size(uint64_t reserved)
{
    return heap_records_offset(reserved) + max_records(reserved) * sizeof(struct block);
}

void heap_unused_storage(const struct heap *heap, struct heap_range ranges[2])
{
    uint64_t reserved = heap->header->reserved;

    ranges[0] = (struct heap_range){index_offset(reserved) + heap->index_slots * sizeof(block_id),
                                    heap_records_offset(reserved)};
    ranges[1] = (struct heap_range){heap_records_offset(reserved) +
                                        heap->header->records * sizeof(struct block),
                                    heap_storage_size(reserved)};
}

static void heap_bind(struct heap *heap, const struct heap_host *host)
{
    unsigned char *base = host->storage.base;
    struct heap_header *header = (struct heap_header *)base;

    *heap = (struct heap){
        .host = *host,
        .header = header,
        .chunk_firsts = (block_id *)(header + 1),
        .chunk_ages = base + sizeof(*header) + header->reserved / HEAP_CHUNK * sizeof(block_id),
        .age = 1,
        .index = (block_id *)(base + index_offset(header->reserved)),
        .blocks = (struct block *)(base + heap_records_offset(header->reserved)),
        .header_size = header->debug ? HEAP_DEBUG_HEADER : HEAP_HEADER,
        .min_block = header->debug ? HEAP_DEBUG_MIN_BLOCK : HEAP_MIN_BLOCK,
    };
}

void heap_create(struct heap *heap, const struct heap_host *host, uint64_t reserved, bool debug,
                 uint32_t seed)
{
    *(struct heap_header *)host->storage.base = (struct heap_header){
        .reserved = reserved,
        .committed = HEAP_CHUNK,
        .records = 1,
        .debug = debug,
        .seed = seed,
        .generation = seed,
    };
    heap_bind(heap, host);
    bin_insert(heap, block_append(heap, 0, HEAP_CHUNK));
    index_reset(heap, 0);
}

static void bucket_restore(struct heap *heap, struct block *block)
{
    struct bucket *bucket = &heap->header->buckets[size_class_of(block_size(block))];

    list_push(heap, &bucket->first, block);
    bucket->length++;
    heap->cached_bytes += block_size(block);
    bucket->active = true;
}

static void block_restore(struct heap *heap, struct block *block)
{
    block_id id = heap_block_id(heap, block);

    /* In a clone, the caller has put its own data there. */
    if (heap->host.contents)
        block->first_hold = 0;
    if (block->state == BLOCK_SPARE) {
        spares_push(heap, block);
        return;
    }

    block_id *first = &heap->chunk_firsts[chunk_of(block_offset(block))];
    if (!*first || heap->blocks[*first].start > block->start)
        *first = id;
    if (block->start == 0)
        block->before = 0;
    if (block->after)
        heap->blocks[block->after].before = id;
    else
        heap->last = id;

    block->dirty = true;
    heap->live_blocks += block->state == BLOCK_LIVE;
    if (block->state == BLOCK_FREE)
        bin_insert(heap, block);
    else if (block->state == BLOCK_CACHED)
        bucket_restore(heap, block);
    else
        block_own(heap, block);
}

void heap_rebuild(struct heap *heap)
{
    struct heap_header *header = heap->header;

    memset(heap->chunk_firsts, 0, header->committed / HEAP_CHUNK * sizeof(block_id));
    for (unsigned i = 0; i < SIZE_CLASSES; i++)
        header->buckets[i].first = header->buckets[i].length = 0;
    for (block_id id = header->records - 1; id > 0; id--)
        block_restore(heap, &heap->blocks[id]);
    index_reset(heap, heap->live_blocks);
}

void heap_restore(struct heap *heap, const struct heap_host *host)
{
    heap_bind(heap, host);
    heap_rebuild(heap);
}
