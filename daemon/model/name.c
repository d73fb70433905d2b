#include "daemon/model/name.h"

#include "daemon/base/text.h"
#include "daemon/model/block.h"

#include <inttypes.h>
#include <search.h>

static struct table names = TABLE_INIT(TABLE_NAMES, struct kept_name, struct name);

static int name_compare(const void *a, const void *b)
{
    return strcmp(((const struct name *)a)->kept->text, ((const struct name *)b)->kept->text);
}

struct block *name_block(const struct name *name)
{
    return heap_block(&name->hosted->heap, name->kept->block);
}

struct name *name_find(struct hosted_heap *hosted, ProtobufCBinaryData text)
{
    struct kept_name key;

    if (!text_accept(key.text, text, "a name"))
        return NULL;

    struct name **found = tfind(&(struct name){.kept = &key}, &hosted->names_by_text, name_compare);
    if (!found)
        refuse(HEAPD__ERROR__NOT_FOUND, "nothing is published as \"%s\" in heap \"%s\"", key.text,
               hosted->kept->name);
    return found ? *found : NULL;
}

const struct name *name_of_block(const struct hosted_heap *hosted, const struct block *block)
{
    const struct name *name;

    if (block->flags & BLOCK_PUBLISHED)
        LIST_FOREACH (name, &hosted->names, link)
            if (name_block(name) == block)
                return name;
    return NULL;
}

bool name_has(struct hosted_heap *hosted, ProtobufCBinaryData text, uint64_t ref)
{
    const struct name *name = name_find(hosted, text);

    if (name)
        return block_ref(name_block(name)) == ref ||
               refuse(HEAPD__ERROR__MISMATCH,
                      "name \"%s\" has ref 0x%016" PRIx64 ", which is not what was expected",
                      name->kept->text, block_ref(name_block(name)));
    if (refusal.error != HEAPD__ERROR__NOT_FOUND)
        return false;
    return !ref || refuse(HEAPD__ERROR__MISMATCH,
                          "the name has no block, and ref 0x%016" PRIx64 " was expected", ref);
}

static bool name_link(struct name *name)
{
    struct user *user = user_get(name->kept->uid);

    name->hosted = table_find(&hosted_heaps, name->kept->heap);
    if (!user || !tsearch(name, &name->hosted->names_by_text, name_compare))
        return refuse_errno("remember a name");
    LIST_INSERT_HEAD(&name->hosted->names, name, link);
    user_add(user, USER_NAMES, &name->charges.record, COST_RECORD);
    return true;
}

/* The count tells published blocks from orphans. A common heap has no orphans, and its blocks
 * change owners while they are published. */
static void name_count_block(struct name *name)
{
    const struct block *block = name_block(name);

    if (!name->hosted->kept->common)
        charge_set(&name->charges.published, &attachment_of(block)->published, block_size(block),
                   1);
}

void name_remove(struct name *name)
{
    tdelete(name, &name->hosted->names_by_text, name_compare);
    LIST_REMOVE(name, link);
    table_remove(&names, name);
}

bool names_restore(void)
{
    struct name *name;

    if (!table_open(&names))
        return false;
    table_for_each (name, &names) {
        if (!name_link(name))
            return false;
        name_count_block(name);
    }
    return true;
}

static struct name *name_new(const struct attachment *attachment, ProtobufCBinaryData text)
{
    const struct user *user = attachment->client->user;
    struct name *name = user_may_add(user, USER_NAMES) ? table_add(&names) : NULL;

    if (!name)
        return NULL;
    name->kept->heap = attachment->kept->heap;
    name->kept->uid = user->uid;
    text_clean(name->kept->text, text);
    if (name_link(name))
        return name;
    table_remove(&names, name);
    return NULL;
}

bool name_publish(const struct attachment *attachment, ProtobufCBinaryData text,
                  struct block *block)
{
    struct hosted_heap *hosted = attachment->hosted;
    struct name *name = name_find(hosted, text);

    if (name)
        block_free(hosted, name_block(name));
    else if (refusal.error != HEAPD__ERROR__NOT_FOUND || !(name = name_new(attachment, text)))
        return false;
    heap_set_flags(&hosted->heap, block, block->flags | BLOCK_SHARED | BLOCK_PUBLISHED);
    STATE_SET(name->kept->block, heap_block_id(&hosted->heap, block));
    name_count_block(name);
    watches_notify(&hosted->watches, name->kept->text);
    return true;
}

void name_unpublish(struct name *name)
{
    watches_notify(&name->hosted->watches, name->kept->text);
    block_free(name->hosted, name_block(name));
    name_remove(name);
}
