/* Opening, closing and administering heaps. */
#include "client/heap.h"

#include "client/aligned.h"
#include "client/cache.h"
#include "util/identity.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    OPEN_FLAGS = HEAPD_CREATE | HEAPD_EXCLUSIVE | HEAPD_READ_ONLY | HEAPD_TEMPORARY |
                 HEAPD_PERSISTENT | HEAPD_DEBUG,
};

int heap_refuse(const heapd_heap *heap)
{
    int error = client_check(heap->client);

    return error ? error : fail(HEAPD_E_READ_ONLY, "the heap was opened for reading only");
}

int path_parse(const char *path, ProtobufCBinaryData *name, protobuf_c_boolean *has_uid,
               uint32_t *uid)
{
    if (!path)
        return fail_missing("the name");

    const char *slash = strchr(path, '/');
    *name = bytes_of(slash ? slash + 1 : path);
    *has_uid = slash != NULL;
    if (!slash)
        return 0;

    char *user = strndup(path, (size_t)(slash - path));
    if (!user)
        return fail_errno("copy a name");

    bool known = uid_parse(user, uid);
    free(user);
    if (!known)
        return fail(HEAPD_E_NOT_FOUND, "what comes before the slash in the name is not a user");
    return 0;
}

int heap_call(heapd_heap *heap, Heapd__Request__BodyCase kind, Heapd__Reply__BodyCase expected,
              void *answer)
{
    if (!heap)
        return fail_missing("the heap");

    Heapd__Handle handle = handle_of(heap->handle);
    return client_call(heap->client, kind, &handle.base, expected, answer);
}

int heap_ask(heapd_heap *heap, Heapd__Request__BodyCase kind)
{
    int error = heap_call(heap, kind, HEAPD__REPLY__BODY__NOT_SET, NULL);

    if (!error)
        client_finish(heap->client);
    return error;
}

static void heap_free(heapd_heap *heap)
{
    caches_discard(heap);
    lease_unmap(heap);
    if (heap->base)
        munmap(heap->base, heap->reserved);
    if (heap->descriptor >= 0)
        close(heap->descriptor);
    key_free(heap->key);
    free(heap);
}

void heap_discard(heapd_heap *heap)
{
    LIST_REMOVE(heap, link);
    heap_free(heap);
}

static int heap_map(heapd_heap *heap, uint32_t header_size)
{
    Heapd__Handle handle = handle_of(heap->handle);
    int error = client_ask_descriptor(heap->client, HEAPD__REQUEST__BODY_MAP_HEAP, &handle.base,
                                      &heap->descriptor);

    if (error)
        return error;
    /* Blocks may be aligned to more than a page, so the mapping must be too. */
    heap->base = map_aligned(heap->reserved, HEAP_MAX_ALIGNMENT,
                             PROT_READ | (heap->read_only ? 0 : PROT_WRITE), heap->descriptor);
    if (!heap->base)
        return fail_errno("map the heap");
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
                         .descriptor = -1,
                         .handle = opened->heap,
                         .opens = 1,
                         .read_only = read_only,
                         .debug = opened->debug,
                         .setup_lock = PTHREAD_MUTEX_INITIALIZER,
                         .lock = PTHREAD_MUTEX_INITIALIZER};

    int error = heap_map(heap, opened->header_size);
    if (error) {
        heap_free(heap);
        return error;
    }
    pthread_mutex_lock(&client->lock);
    LIST_INSERT_HEAD(&client->heaps, heap, link);
    pthread_mutex_unlock(&client->lock);
    *made = heap;
    return 0;
}

/* A persistent heap would stay, and refuse the next exclusive try. Any other ends by itself. */
static void open_undo(heapd_client *client, const Heapd__Open *open, uint32_t number)
{
    Heapd__Handle handle = handle_of(number);
    Heapd__Path path = HEAPD__PATH__INIT;

    path.name = open->name;
    path.has_uid = open->has_uid;
    path.uid = open->uid;
    if (open->create && open->exclusive && open->persistent)
        client_ask(client, HEAPD__REQUEST__BODY_DESTROY, &path.base);
    client_ask(client, HEAPD__REQUEST__BODY_CLOSE, &handle.base);
}

static int heap_open_locked(heapd_client *client, Heapd__Open *open, heapd_heap **found)
{
    const Heapd__Opened *answer = NULL;
    heapd_heap *heap;
    int error = client_call(client, HEAPD__REQUEST__BODY_OPEN, &open->base,
                            HEAPD__REPLY__BODY_OPENED, &answer);

    if (error)
        return error;

    Heapd__Opened opened = *answer;
    client_finish(client);
    LIST_FOREACH (heap, &client->heaps, link) {
        if (heap->handle == opened.heap) {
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
    Heapd__Open open = HEAPD__OPEN__INIT;
    heapd_heap_options ours;
    int error = client_check(client);

    if (error || (error = path_parse(name, &open.name, &open.has_uid, &open.uid)))
        return error;
    if (!heap)
        return fail_missing("the place for the heap");
    if (flags & ~(unsigned)OPEN_FLAGS)
        return fail(HEAPD_E_INVALID, "flags %#x are unknown", flags & ~(unsigned)OPEN_FLAGS);

    options_copy(&ours, sizeof(ours), options);
    open.create = (flags & HEAPD_CREATE) != 0;
    open.exclusive = (flags & HEAPD_EXCLUSIVE) != 0;
    open.read_only = (flags & HEAPD_READ_ONLY) != 0;
    open.temporary = (flags & HEAPD_TEMPORARY) != 0;
    open.persistent = (flags & HEAPD_PERSISTENT) != 0;
    open.debug = (flags & HEAPD_DEBUG) != 0;
    open.reserve = ours.reserve;
    open.mode = ours.mode;

    pthread_mutex_lock(&client->handles_lock);
    error = heap_open_locked(client, &open, heap);
    pthread_mutex_unlock(&client->handles_lock);
    return error;
}

void heapd_close(heapd_heap *heap)
{
    if (!heap)
        return;

    heapd_client *client = heap->client;
    /* In a forked child, another of the parent's threads may seem to hold the locks. */
    if (!*client->key) {
        if (--heap->opens == 0)
            heap_discard(heap);
        return;
    }
    pthread_mutex_lock(&client->handles_lock);
    if (--heap->opens == 0) {
        if (!client->gone)
            heap_ask(heap, HEAPD__REQUEST__BODY_CLOSE);
        pthread_mutex_lock(&client->lock);
        LIST_REMOVE(heap, link);
        pthread_mutex_unlock(&client->lock);
        heap_free(heap);
    }
    pthread_mutex_unlock(&client->handles_lock);
}

void heaps_stop_leasing(heapd_client *client)
{
    const heapd_heap *heap;

    LIST_FOREACH (heap, &client->heaps, link)
        key_renew(heap->key);
}

int heapd_destroy(heapd_client *client, const char *name)
{
    Heapd__Path path = HEAPD__PATH__INIT;
    int error = path_parse(name, &path.name, &path.has_uid, &path.uid);

    return error ? error : client_ask(client, HEAPD__REQUEST__BODY_DESTROY, &path.base);
}

static int heap_set_access(heapd_client *client, const char *name,
                           Heapd__SetAccess__ChangeCase what, uint32_t value)
{
    Heapd__SetAccess change = HEAPD__SET_ACCESS__INIT;
    int error = path_parse(name, &change.name, &change.has_uid, &change.uid);

    change.change_case = what;
    change.mode = value; /* or the gid: they are a union */
    return error ? error : client_ask(client, HEAPD__REQUEST__BODY_SET_ACCESS, &change.base);
}

int heapd_chmod(heapd_client *client, const char *name, uint32_t mode)
{
    return heap_set_access(client, name, HEAPD__SET_ACCESS__CHANGE_MODE, mode);
}

int heapd_chgrp(heapd_client *client, const char *name, uint32_t gid)
{
    return heap_set_access(client, name, HEAPD__SET_ACCESS__CHANGE_GID, gid);
}
