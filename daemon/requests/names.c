/* Publishing, looking up and watching names. */
#include "daemon/requests/table.h"

#include "daemon/base/text.h"
#include "daemon/model/allocation.h"
#include "daemon/model/name.h"

bool handle_publish(struct request *request)
{
    const Heapd__Publish *publish = request->message.publish;

    if (publish->has_expected &&
        !name_has(request->attachment->hosted, publish->name, publish->expected))
        return false;

    struct block *block = target_find_to_change(request->attachment, TARGET_OF(publish));
    if (!block || !name_publish(request->attachment, publish->name, block))
        return false;
    block_mark_guarded(request->attachment->hosted, block);
    return answer_block(request, block);
}

bool handle_unpublish(struct request *request)
{
    struct name *name = name_find(request->attachment->hosted, request->message.unpublish->name);

    if (name)
        name_unpublish(name);
    return name;
}

bool handle_lookup(struct request *request)
{
    struct name *name = name_find(request->attachment->hosted, request->message.lookup->name);

    return name && answer_block(request, block_hold(request->attachment, name_block(name)));
}

bool handle_watch_names(struct request *request)
{
    ProtobufCBinaryData name = request->message.watch_names->name;
    char text[NAME_SIZE] = "";

    return (!name.len || text_accept(text, name, "a name")) &&
           answer_descriptor(request, watch_new(&request->attachment->hosted->watches,
                                                request->client, request->attachment, text));
}

bool handle_list_names(struct request *request)
{
    const struct hosted_heap *hosted = request->attachment->hosted;
    Heapd__Names *answer = &request->answer.names;
    const struct name *name;
    size_t count = 0;

    LIST_FOREACH (name, &hosted->names, link)
        count++;
    answer->names = answer_memory(count * sizeof(*answer->names));
    answer->refs = answer_memory(count * sizeof(*answer->refs));
    if (!answer->names || !answer->refs)
        return false;
    LIST_FOREACH (name, &hosted->names, link) {
        answer->names[answer->n_names++] = name->kept->text;
        answer->refs[answer->n_refs++] = block_ref(name_block(name));
    }
    return true;
}
