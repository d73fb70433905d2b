/* Allocating, resizing and holding blocks by request, under the quotas. Each function returns NULL
 * after a refusal, or if the effort had to pause. */
#pragma once

#include "daemon/model/block.h"

/* Fills in the owner and the largest size of `wanted`. */
struct block *block_new(struct attachment *attachment, struct heap_request *wanted);
/* A range for guest memory, which reads as zero; see heap_allocate_extent. */
struct block *block_new_extent(struct hosted_heap *hosted, uint64_t size);
/* As target_find_to_change, for a block that nobody holds. */
struct block *target_find_to_resize(struct attachment *attachment, struct target target);
/* Gives a block a size above 0, and returns it or its copy. With `in_place`, a block that must or
 * should move is returned unchanged if nobody else can know of it or the heap is common, for the
 * client to copy. */
struct block *block_reallocate(struct attachment *attachment, struct block *block, uint64_t size,
                               bool in_place);
/* Call it when a block is protected or published, so that no library moves it unasked. */
void block_mark_guarded(const struct hosted_heap *hosted, const struct block *block);
/* Holds the block once more, and returns it. */
struct block *block_hold(struct attachment *attachment, struct block *block);
