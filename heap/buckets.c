/* Size-class buckets. A class that has been asked for often keeps its freed blocks whole, as many
 * as recent demand justifies. Time is counted in ticks: allocations plus frees. */
#include "heap/block.h"

static uint64_t heap_tick(const struct heap *heap)
{
    return heap->header->totals.allocs + heap->header->totals.frees;
}

unsigned bucket_cap(const struct bucket *bucket)
{
    return (unsigned)min_u64(BUCKET_MIN_CAP + bucket->demand, BUCKET_MAX_CAP);
}

static struct block *bucket_pop(struct heap *heap, struct bucket *bucket)
{
    struct block *block = &heap->blocks[bucket->first];

    list_remove(heap, &bucket->first, block);
    bucket->length--;
    heap->cached_bytes -= block_size(block);
    block_save(heap, block);
    return block;
}

static void bucket_touch(const struct heap *heap, struct bucket *bucket)
{
    bucket->last_use = heap_tick(heap);
    bucket->idle = false;
}

/* Counts a request for the class, and gives a saved block if one is parked. */
struct block *bucket_take(struct heap *heap, unsigned size_class)
{
    struct bucket *bucket = &heap->header->buckets[size_class];

    if (bucket->demand < BUCKET_MAX_CAP)
        bucket->demand++;
    if (bucket->requests < BUCKET_ACTIVATION)
        bucket->requests++;
    if (bucket->requests == BUCKET_ACTIVATION)
        bucket->active = true;
    if (!bucket->first)
        return NULL;
    bucket_touch(heap, bucket);
    return bucket_pop(heap, bucket);
}

/* Parks a saved block that is in no list, if its bucket wants it. */
bool bucket_park(struct heap *heap, struct block *block)
{
    if (!size_is_class(block_size(block)))
        return false;

    struct bucket *bucket = &heap->header->buckets[size_class_of(block_size(block))];
    if (!bucket->active || bucket->length >= bucket_cap(bucket))
        return false;

    block->state = BLOCK_CACHED;
    block->requested = block->generation = block->owner = block->flags = 0;
    list_push(heap, &bucket->first, block);
    bucket->length++;
    heap->cached_bytes += block_size(block);
    heap->released_bytes += block_size(block);
    bucket_touch(heap, bucket);
    return true;
}

static bool bucket_drain(struct heap *heap, struct bucket *bucket, unsigned keep)
{
    if (bucket->length <= keep)
        return false;
    while (bucket->length > keep)
        bins_release(heap, bucket_pop(heap, bucket));
    if (!bucket->length)
        bucket->active = false;
    return true;
}

bool buckets_retire_cold(struct heap *heap)
{
    bool drained = false;

    for (unsigned i = 0; i < SIZE_CLASSES; i++) {
        struct bucket *bucket = &heap->header->buckets[i];

        if (heap_tick(heap) - bucket->last_use >= BUCKET_WINDOW)
            drained |= bucket_drain(heap, bucket, 0);
    }
    return drained;
}

bool buckets_drain_warm(struct heap *heap)
{
    bool drained = false;

    for (unsigned i = 0; i < SIZE_CLASSES; i++) {
        struct bucket *bucket = &heap->header->buckets[i];

        drained |= bucket_drain(heap, bucket, bucket_cap(bucket) / BUCKET_WARM_DIVISOR);
    }
    return drained;
}

void heap_drain_buckets(struct heap *heap, bool all)
{
    for (unsigned i = 0; i < SIZE_CLASSES; i++) {
        struct bucket *bucket = &heap->header->buckets[i];

        if (bucket->idle || all)
            bucket_drain(heap, bucket, 0);
        bucket->idle = true;
    }
}

/* Ends the demand window, if an allocation starts on its last tick. */
void buckets_tick(struct heap *heap)
{
    if (heap_tick(heap) % BUCKET_WINDOW)
        return;
    buckets_retire_cold(heap);
    for (unsigned i = 0; i < SIZE_CLASSES; i++)
        heap->header->buckets[i].demand = 0;
}
