/* Publishing, looking up and watching names. */
#include "daemon/name.h"

#include "daemon/blocks.h"
#include "daemon/hold.h"
#include "daemon/request.h"
#include "daemon/text.h"
#include "daemon/watch.h"

#include <search.h>
#include <stdlib.h>

struct kept_name {
    uint32_t serial;
    uint32_t region;
    uint32_t uid; /* whose limit it counts toward */
    block_id block;
    char text[NAME_SIZE];
};

struct name {
    struct kept_name *kept;
    struct region *region;
    struct user *user;
    LIST_ENTRY(name) link;
};

static struct table names = TABLE_INIT(TABLE_NAMES, struct kept_name, struct name);

static int name_compare(const void *a, const void *b)
{
    return strcmp(((const struct name *)a)->kept->text, ((const struct name *)b)->kept->text);
}

static struct block *name_block(const struct name *name)
{
    return heap_block(&name->region->heap, name->kept->block);
}

/* Leaves the checked text in `key`. NULL after a refusal. */
static struct name *name_find(struct region *region, ProtobufCBinaryData text,
                              struct kept_name *key)
{
    if (!text_accept(key->text, text, "a name"))
        return NULL;

    struct name **found = tfind(&(struct name){.kept = key}, &region->names_by_text, name_compare);
    if (!found)
        refuse(HEAPD__ERROR__NOT_FOUND, "nothing is published as \"%s\" in heap \"%s\"", key->text,
               region->kept->name);
    return found ? *found : NULL;
}

static bool name_link(struct name *name)
{
    name->region = table_find(&regions, name->kept->region);
    name->user = user_get(name->kept->uid);
    if (!name->user || !tsearch(name, &name->region->names_by_text, name_compare))
        return refuse_errno("remember a name");
    LIST_INSERT_HEAD(&name->region->names, name, link);
    name->user->names++;
    user_spend(name->user, COST_RECORD);
    return true;
}

static void name_remove(struct name *name)
{
    tdelete(name, &name->region->names_by_text, name_compare);
    LIST_REMOVE(name, link);
    name->user->names--;
    user_unspend(name->user, COST_RECORD);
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
        attachment_of(name_block(name))->published += block_size(name_block(name));
    }
    return true;
}

void names_forget_all(struct region *region)
{
    while (!LIST_EMPTY(&region->names))
        name_remove(LIST_FIRST(&region->names));
}

static struct name *name_new(const struct attachment *attachment, const char text[NAME_SIZE])
{
    struct user *user = attachment->client->user;
    struct name *name = user_may_add(user, user->names, state.header->config.limits.names, "names")
                            ? table_add(&names)
                            : NULL;

    if (!name)
        return NULL;
    name->kept->region = attachment->kept->region;
    name->kept->uid = user->uid;
    memcpy(name->kept->text, text, NAME_SIZE);
    if (name_link(name))
        return name;
    table_remove(&names, name);
    return NULL;
}

static void name_free_block(const struct name *name)
{
    struct block *block = name_block(name);

    if (!block)
        return;
    attachment_of(block)->published -= block_size(block);
    block_free(name->region, block);
}

bool handle_publish(struct request *request, const Heapd__Publish *publish)
{
    struct attachment *attachment = attachment_find(request, publish->heap, ACCESS_WRITE);
    struct block *block = attachment ? target_find_to_change(attachment, TARGET_OF(publish)) : NULL;
    struct kept_name key;

    if (!block)
        return false;

    struct region *region = attachment->region;
    struct name *name = name_find(region, publish->name, &key);
    if (!name && refusal.error == HEAPD__ERROR__NOT_FOUND)
        name = name_new(attachment, key.text);
    if (!name)
        return false;

    name_free_block(name);
    heap_set_flags(&region->heap, block, BLOCK_SHARED | BLOCK_PUBLISHED);
    attachment_of(block)->published += block_size(block);
    STATE_SET(name->kept->block, heap_block_id(&region->heap, block));
    block_answer(request, block);
    watches_notify(&region->watches, key.text);
    return true;
}

bool handle_unpublish(struct request *request, const Heapd__Name *message)
{
    const struct attachment *attachment = attachment_find(request, message->heap, ACCESS_WRITE);
    struct kept_name key;
    struct name *name = attachment ? name_find(attachment->region, message->name, &key) : NULL;

    if (!name)
        return false;
    name_free_block(name);
    name_remove(name);
    watches_notify(&attachment->region->watches, key.text);
    return true;
}

bool handle_lookup(struct request *request, const Heapd__Name *message)
{
    struct attachment *attachment = attachment_find(request, message->heap, ACCESS_READ);
    struct kept_name key;
    const struct name *name =
        attachment ? name_find(attachment->region, message->name, &key) : NULL;

    return name && hold_answer(request, attachment, name_block(name));
}

bool handle_watch_names(struct request *request, const Heapd__Name *message)
{
    struct attachment *attachment = attachment_find(request, message->heap, ACCESS_READ);
    char text[NAME_SIZE] = "";

    return attachment && (!message->name.len || text_accept(text, message->name, "a name")) &&
           watch_answer(request, &attachment->region->watches, attachment, text);
}

bool handle_list_names(struct request *request, const Heapd__Handle *handle)
{
    const struct attachment *attachment = attachment_find(request, handle->heap, ACCESS_READ);
    Heapd__Names answer = HEAPD__NAMES__INIT;
    const struct name *name;
    size_t count = 0;

    if (!attachment)
        return false;
    LIST_FOREACH (name, &attachment->region->names, link)
        count++;
    answer.names = calloc(count + 1, sizeof(*answer.names));
    answer.refs = calloc(count + 1, sizeof(*answer.refs));

    bool answered = false;
    if (!answer.names || !answer.refs) {
        refuse_errno("list the names");
    } else {
        LIST_FOREACH (name, &attachment->region->names, link) {
            answer.names[answer.n_names++] = name->kept->text;
            answer.refs[answer.n_refs++] = block_ref(name_block(name));
        }
        answered = request_answer(request, HEAPD__REPLY__BODY_NAMES, &answer.base);
    }
    free(answer.names);
    free(answer.refs);
    return answered;
}
