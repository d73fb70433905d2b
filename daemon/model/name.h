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
/* Gives the block to the name, which is made if need be, and frees the block that it had. */
bool name_publish(const struct attachment *attachment, ProtobufCBinaryData text,
                  struct block *block);
/* Removes the name and frees its block. */
void name_unpublish(struct name *name);
/* Removes the name and leaves its block alone, for a heap that is ending. */
void name_remove(struct name *name);
