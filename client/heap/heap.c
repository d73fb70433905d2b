/* Opening, closing and administering heaps. */
#include "client/heap/heap.h"

#include "client/core/aligned.h"
#include "client/core/argument.h"
#include "client/heap/cache.h"
#include "util/size.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    OPEN_FLAGS = HEAPD_CREATE | HEAPD_EXCLUSIVE | HEAPD_READ_ONLY | HEAPD_TEMPORARY |
                 HEAPD_PERSISTENT | HEAPD_DEBUG,
};

int heap_refuse(const heapd_heap *heap)
{
    int error = client_check(heap->client);

    return error ? error : fail(HEAPD_E_READ_ONLY, "the heap was opened for reading only");
}

static void heap_free(struct handle *listed)
{
    heapd_heap *heap = CONTAINER_OF(listed, heapd_heap, listed);

    caches_discard(heap);
    lease_unmap(heap);
    if (heap->base)
        munmap(heap->base, heap->reserved);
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
    Heapd__Handle handle = {.heap = heap->handle};
    int fd = -1;
    int error = client_ask_descriptor(heap->client, REQUEST(MAP_HEAP), &handle, &fd);

    if (error)
        return error;
    heap->descriptor = descriptor_of(fd);
    /* Blocks may be aligned to more than a page, so the mapping must be too. */
    heap->base = map_aligned(heap->reserved, HEAP_MAX_ALIGNMENT,
                             PROT_READ | (heap->read_only ? 0 : PROT_WRITE), fd);
    if (!heap->base)
        return fail(HEAPD_E_SYSTEM,
                    "could not map the heap, which needs %s of address space: %m; raise `ulimit "
                    "-v`, or make the heap with a smaller reserve",
                    size_format(heap->reserved).text);
    madvise(heap->base, heap->reserved, MADV_DONTDUMP);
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
                         .setup_lock = PTHREAD_MUTEX_INITIALIZER,
                         .lock = PTHREAD_MUTEX_INITIALIZER};

    int error = heap_map(heap, opened->header_size);
    if (error) {
        heap_free(&heap->listed);
        return error;
    }
    handle_add(client, &heap->listed, &heap_kind);
    *made = heap;
    return 0;
}

/* Closes a heap that could not be mapped. A new persistent one is destroyed too, or it would stay
 * and make the next exclusive open fail. */
static void open_undo(heapd_client *client, const Heapd__Open *open, uint32_t number)
{
    Heapd__Handle handle = {.heap = number};
    Heapd__Path path = {.name = open->name, .has_uid = open->has_uid, .uid = open->uid};

    if (open->create && open->exclusive && open->persistent)
        client_ask(client, REQUEST(DESTROY), &path);
    client_ask(client, REQUEST(CLOSE), &handle);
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
        open_undo(client, open, opened.heap);
    return error;
}

int heapd_open(heapd_client *client, const char *name, unsigned flags,
               const heapd_heap_options *options, heapd_heap **heap)
{
    Heapd__Open open = {0};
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
    open.reserve = ours.reserve;
    open.mode = ours.mode;

    handles_lock(client);
    error = heap_open_locked(client, &open, heap);
    handles_unlock(client);
    return error;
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
