/* Requests on blocks, and the rules for who may name, change and free one. */
#pragma once

#include "daemon/attachment.h"

/* How a request names a block. */
struct target {
    uint64_t ref, offset;
    bool by_offset;
};

#define TARGET_OF(message)                                                                         \
    ((struct target){(message)->ref, (message)->offset, (message)->by_offset && !(message)->ref})

/* target.c */

/* The live block that a client names, adopted first if it was leased. Another client's block must
 * have been shared. NULL after a refusal. */
struct block *target_find(struct attachment *attachment, struct target target);
/* As target_find, but a block that was freed is still there for a client that holds it. */
struct block *target_find_to_read(struct attachment *attachment, struct target target);
/* As target_find, for a block that may be freed or resized: unpublished, with its guards whole. */
struct block *target_find_to_change(struct attachment *attachment, struct target target);
/* Turns the allocator's verdict on a size or an offset into a refusal. */
bool refuse_heap_status(const struct region *region, heap_status status, uint64_t value);

/* blocks.c */

/* Frees a block now, or when its last hold ends. */
void block_free(struct region *region, struct block *block);
bool target_free(struct attachment *attachment, struct target target);
/* NULL passes on its refusal. */
bool block_answer(struct request *request, const struct block *block);
/* A range for guest memory; see heap_allocate_extent. NULL after a refusal. */
struct block *block_new_extent(struct region *region, uint64_t size);

bool handle_allocate(struct request *request, const Heapd__Allocate *allocate);
bool handle_allocate_batch(struct request *request, const Heapd__AllocateBatch *batch);
bool handle_free(struct request *request, const Heapd__Target *target);
bool handle_free_batch(struct request *request, const Heapd__FreeBatch *batch);
bool handle_reallocate(struct request *request, const Heapd__Reallocate *reallocate);
bool handle_share(struct request *request, const Heapd__Target *target);
bool handle_query(struct request *request, const Heapd__Target *target);

/* transfer.c */

bool handle_read(struct request *request, const Heapd__Read *read);
bool handle_write(struct request *request, const Heapd__Write *write);
