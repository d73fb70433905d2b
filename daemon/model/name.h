/* Names. Each owns one published block of a heap, which its creator goes on paying for. */
#pragma once

#include "daemon/model/attachment.h"

struct name {
    struct kept_name *kept;
    struct hosted_heap *hosted;
    LIST_ENTRY(name) link;
    struct {
        struct charge record, published;
    } charges;
};

/* Needs the heaps. */
bool names_restore(void);

/* NULL after a refusal. */
struct name *name_find(struct hosted_heap *hosted, ProtobufCBinaryData text);
struct block *name_block(const struct name *name);
/* The name that owns the block, or NULL. */
const struct name *name_of_block(const struct hosted_heap *hosted, const struct block *block);
/* Refuses unless the name has the block with this ref, or has none and the ref is 0. */
bool name_has(struct hosted_heap *hosted, ProtobufCBinaryData text, uint64_t ref);
/* Gives the block to the name, which is made if need be, and frees the block that it had. */
bool name_publish(const struct attachment *attachment, ProtobufCBinaryData text,
                  struct block *block);
/* Removes the name and frees its block. */
void name_unpublish(struct name *name);
/* Removes the name and leaves its block alone, for a heap that is ending. */
void name_remove(struct name *name);
