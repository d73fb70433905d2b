/* Published names. */
#include "client/core/watch.h"
#include "client/heap/block.h"

#include <stdio.h>
#include <stdlib.h>

static Heapd__Name name_of(const heapd_heap *heap, const char *text)
{
    return (Heapd__Name){.heap = handle_or_none(heap), .name = bytes_of(text)};
}

static heapd_ref publish(heapd_heap *heap, const char *name, void *block, bool has_expected,
                         heapd_ref expected)
{
    Heapd__Publish request = {.heap = handle_or_none(heap),
                              .by_offset = true,
                              .name = bytes_of(name),
                              .has_expected = has_expected,
                              .expected = expected};
    heapd_block published;

    if (heap_check(heap, true) || block_offset_of(heap, block, &request.offset))
        return 0;
    return block_call(heap, REQUEST(PUBLISH), &request, &published) ? 0 : published.ref;
}

heapd_ref heapd_publish(heapd_heap *heap, const char *name, void *block)
{
    return publish(heap, name, block, false, 0);
}

heapd_ref heapd_publish_if(heapd_heap *heap, const char *name, void *block, heapd_ref expected)
{
    return publish(heap, name, block, true, expected);
}

int heapd_unpublish(heapd_heap *heap, const char *name)
{
    Heapd__Name request = name_of(heap, name);

    return heap ? client_ask(heap->client, REQUEST(UNPUBLISH), &request) : fail_missing("the heap");
}

int heapd_lookup(heapd_heap *heap, const char *name, heapd_ref *ref, void **block, size_t *size)
{
    Heapd__Name request = name_of(heap, name);

    return ref ? block_hold(heap, REQUEST(LOOKUP), &request, ref, block, size)
               : fail_missing("the place for the ref");
}

int heapd_watch_names(heapd_heap *heap, const char *name, heapd_watch **watch)
{
    Heapd__Name request = name_of(heap, name);

    return heap ? watch_new(heap->client, REQUEST(WATCH_NAMES), &request, watch)
                : fail_missing("the heap");
}

int heapd_list_names(heapd_heap *heap, heapd_name_info **names, size_t *count)
{
    const Heapd__Names *answer = NULL;

    if (!heap || !names || !count)
        return fail_missing(heap ? "the place for the names" : "the heap");

    Heapd__Handle handle = {.heap = heap->handle};
    int error = client_call(heap->client, REQUEST(LIST_NAMES), &handle, REPLY(NAMES), &answer);
    if (error)
        return error;

    size_t length = min_u64(answer->n_names, answer->n_refs);
    heapd_name_info *list = calloc(length + 1, sizeof(*list));
    for (size_t i = 0; list && i < length; i++) {
        snprintf(list[i].name, sizeof(list[i].name), "%s", answer->names[i]);
        list[i].ref = answer->refs[i];
    }
    client_finish(heap->client);
    if (!list)
        return fail_errno("list the names");
    *names = list;
    *count = length;
    return 0;
}
