/* The rules for who may name, change and free a block. */
#pragma once

#include "daemon/model/attachment.h"

/* How a request names a block. */
struct target {
    uint64_t ref, offset;
    bool by_offset;
};

#define TARGET_OF(message)                                                                         \
    ((struct target){(message)->ref, (message)->offset, (message)->by_offset && !(message)->ref})

/* The live block that a client names, adopted first if it was leased. Another client's block must
 * have been shared. NULL after a refusal. */
struct block *target_find(struct attachment *attachment, struct target target);
/* As target_find, but a block that was freed is still there for a client that holds it. */
struct block *target_find_to_read(struct attachment *attachment, struct target target);
/* As target_find, for a block that may be freed or resized: unpublished, with its guards whole. */
struct block *target_find_to_change(struct attachment *attachment, struct target target);
/* The live block, whoever's it is, with the byte at `offset` in its payload. A leased one may be
 * described in `*stand_in` rather than adopted. NULL after a refusal. */
const struct block *block_locate(struct attachment *attachment, uint64_t offset,
                                 struct block *stand_in);
/* Whether the client may name a live block. */
bool block_is_open_to(const struct block *block, const struct client *client);
/* Refuses a block that has been protected. */
bool block_is_writable(const struct block *block);
/* Turns the allocator's verdict on a size or an offset into a refusal. */
bool refuse_heap_status(const struct hosted_heap *hosted, heap_status status, uint64_t value);

/* Frees a block now, or when its last hold ends. */
void block_free(struct hosted_heap *hosted, struct block *block);
bool target_free(struct attachment *attachment, struct target target);
