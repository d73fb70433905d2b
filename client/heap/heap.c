/* Opening, closing and administering heaps. */
#include "client/heap/heap.h"

#include "client/core/argument.h"
#include "client/heap/cache.h"
#include "client/heap/mapping.h"
#include "client/heap/site.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    OPEN_FLAGS = HEAPD_CREATE | HEAPD_EXCLUSIVE | HEAPD_READ_ONLY | HEAPD_TEMPORARY |
                 HEAPD_PERSISTENT | HEAPD_DEBUG | HEAPD_COMMON,
};

int heap_refuse(const heapd_heap *heap)
{
    int error = client_check(heap->client);

    return error ? error : fail(HEAPD_E_READ_ONLY, "the heap was opened for reading only");
}

int heap_check_descriptor(const heapd_heap *heap)
{
    return descriptor_is_intact(&heap->descriptor)
               ? 0
               : fail(HEAPD_E_SYSTEM, "the program has closed the heap's descriptor");
}

bool heap_reaches_now(heapd_heap *heap, uint64_t end)
{
    struct stat file;

    if (!descriptor_is_intact(&heap->descriptor) || fstat(heap->descriptor.fd, &file) != 0)
        return false;

    uint64_t length = min_u64((uint64_t)file.st_size, heap->reserved);
    atomic_store_explicit(&heap->length, length, memory_order_relaxed);
    return end <= length;
}

static void heap_free(struct handle *listed)
{
    heapd_heap *heap = CONTAINER_OF(listed, heapd_heap, listed);

    caches_discard(heap);
    lease_unmap(heap);
    mapping_free(heap->mapping);
    mapping_free(heap->read_only_mapping);
    free(heap->protections.entries);
    sites_forget(heap);
    client_close_descriptor(heap->client, &heap->descriptor);
    key_free(heap->key);
    free(heap);
}

static void heap_stop_leasing(struct handle *listed)
{
    key_renew(CONTAINER_OF(listed, heapd_heap, listed)->key);
}

static const struct handle_kind heap_kind = {.discard = heap_free, .stop = heap_stop_leasing};

static int heap_map(heapd_heap *heap, uint32_t header_size)
{
    Heapd__MapHeap request = {.heap = heap->handle, .may_be_short = true};
    int fd = -1;
    int error = client_ask_descriptor(heap->client, REQUEST(MAP_HEAP), &request, &fd);

    if (error)
        return error;
    heap->descriptor = descriptor_of(fd);
    heap->mapping = mapping_new(heap, PROT_READ | (heap->read_only ? 0 : PROT_WRITE), &heap->base);
    if (!heap->mapping)
        return heapd_last_error();
    heap->payloads = heap->base + header_size;
    heap->key = key_new();
    if (!heap->key)
        return heapd_last_error();
    heap->recent = *heap->key % RECENT_CACHES * sizeof(struct recent_cache);
    return 0;
}

static int heap_new(heapd_client *client, const Heapd__Opened *opened, bool read_only,
                    heapd_heap **made)
{
    heapd_heap *heap = malloc(sizeof(*heap));

    if (!heap)
        return fail_errno("make a heap's handle");
    *heap = (heapd_heap){.reserved = opened->reserved,
                         .client = client,
                         .descriptor = NO_DESCRIPTOR,
                         .handle = opened->heap,
                         .opens = 1,
                         .read_only = read_only,
                         .debug = opened->debug,
                         .protections.lock = PTHREAD_MUTEX_INITIALIZER};

    int error = heap_map(heap, opened->header_size);
    if (error) {
        heap_free(&heap->listed);
        return error;
    }
    heap->properties = (heapd_properties){
        .base = heap->base,
        .reserved = heap->reserved,
        .flags = (read_only ? HEAPD_READ_ONLY : 0U) | (opened->debug ? HEAPD_DEBUG : 0U) |
                 (opened->common ? HEAPD_COMMON : 0U),
        .instance = opened->instance,
    };
    handle_add(client, &heap->listed, &heap_kind);
    *made = heap;
    return 0;
}

static int heap_open_locked(heapd_client *client, Heapd__Open *open, heapd_heap **found)
{
    Heapd__Opened opened;
    struct handle *listed;
    int error = client_fetch(client, REQUEST(OPEN), open, REPLY(OPENED), &opened);

    if (error)
        return error;
    LIST_FOREACH (listed, &client->handles, link) {
        heapd_heap *heap = CONTAINER_OF(listed, heapd_heap, listed);

        if (listed->kind == &heap_kind && heap->handle == opened.heap) {
            heap->opens++;
            *found = heap;
            return 0;
        }
    }
    error = heap_new(client, &opened, open->read_only, found);
    if (error)
        client_ask(client, opened.created ? REQUEST(ABANDON) : REQUEST(CLOSE),
                   &(Heapd__Handle){.heap = opened.heap});
    return error;
}

int heap_open(heapd_client *client, const char *name, unsigned flags,
              const heapd_heap_options *options, bool loading, heapd_heap **heap)
{
    Heapd__Open open = {.loading = loading};
    heapd_heap_options ours;
    int error = client_check(client);

    if (error || (error = path_parse(name, &open.name, &open.has_uid, &open.uid)))
        return error;
    if (!heap)
        return fail_missing("the place for the heap");
    if (flags & ~(unsigned)OPEN_FLAGS)
        return fail(HEAPD_E_INVALID, "flags %#x are unknown", flags & ~(unsigned)OPEN_FLAGS);

    OPTIONS_COPY(ours, options, padding);
    open.create = (flags & HEAPD_CREATE) != 0;
    open.exclusive = (flags & HEAPD_EXCLUSIVE) != 0;
    open.read_only = (flags & HEAPD_READ_ONLY) != 0;
    open.temporary = (flags & HEAPD_TEMPORARY) != 0;
    open.persistent = (flags & HEAPD_PERSISTENT) != 0;
    open.debug = (flags & HEAPD_DEBUG) != 0;
    open.common = (flags & HEAPD_COMMON) != 0;
    open.reserve = ours.reserve;
    open.mode = ours.mode;

    handles_lock(client);
    error = heap_open_locked(client, &open, heap);
    handles_unlock(client);
    return error;
}

int heapd_open(heapd_client *client, const char *name, unsigned flags,
               const heapd_heap_options *options, heapd_heap **heap)
{
    const char *debug = secure_getenv("HEAPD_DEBUG");

    if (debug && *debug && strcmp(debug, "0") != 0)
        flags |= HEAPD_DEBUG;
    return heap_open(client, name, flags, options, false, heap);
}

const heapd_properties *heapd_get_properties(heapd_heap *heap)
{
    if (!heap)
        fail_missing("the heap");
    return heap ? &heap->properties : NULL;
}

void heapd_close(heapd_heap *heap)
{
    if (!heap)
        return;

    heapd_client *client = heap->client;
    handles_lock(client);
    if (--heap->opens == 0) {
        if (*client->key && !client->gone)
            client_ask(client, REQUEST(CLOSE), &(Heapd__Handle){.heap = heap->handle});
        handle_discard(client, &heap->listed);
    }
    handles_unlock(client);
}

int heapd_destroy(heapd_client *client, const char *name)
{
    Heapd__Path path = {0};
    int error = path_parse(name, &path.name, &path.has_uid, &path.uid);

    return error ? error : client_ask(client, REQUEST(DESTROY), &path);
}

static int heap_set_access(heapd_client *client, const char *name,
                           Heapd__SetAccess__ChangeCase what, uint32_t value)
{
    Heapd__SetAccess change = {0};
    int error = path_parse(name, &change.name, &change.has_uid, &change.uid);

    change.change_case = what;
    change.mode = value; /* or the gid: they are a union */
    return error ? error : client_ask(client, REQUEST(SET_ACCESS), &change);
}

int heapd_chmod(heapd_client *client, const char *name, uint32_t mode)
{
    return heap_set_access(client, name, HEAPD__SET_ACCESS__CHANGE_MODE, mode);
}

int heapd_chgrp(heapd_client *client, const char *name, uint32_t gid)
{
    return heap_set_access(client, name, HEAPD__SET_ACCESS__CHANGE_GID, gid);
}
