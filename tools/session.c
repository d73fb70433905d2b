/* One connection, and the heaps and spaces that are open on it. */
#include "tools/session.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

/* Of a heap or of a space. */
struct handle {
    struct handle *next;
    heapd_heap *heap;
    heapd_space *space;
    unsigned flags;
    char name[];
};

void session_deinit(struct session *session)
{
    heapd_disconnect(session->client);
    while (session->handles) {
        struct handle *handle = session->handles;

        session->handles = handle->next;
        free(handle);
    }
}

int session_client(struct session *session, heapd_client **client)
{
    heapd_client_options options = {sizeof(options), "heapctl", session->quota};
    int result = 0;

    if (!session->client)
        result = heapd_connect(session->socket_path, &options, &session->client);
    if (!result)
        *client = session->client;
    return result;
}

static struct handle *handle_find(struct session *session, const char *name, unsigned flags,
                                  bool of_space)
{
    struct handle *handle = session->handles;

    while (handle && (of_space != (handle->space != NULL) || handle->flags & ~flags ||
                      strcmp(handle->name, name) != 0))
        handle = handle->next;
    return handle;
}

static int handle_get(struct session *session, const char *name, unsigned flags, bool of_space,
                      struct handle **handle)
{
    struct handle opened = {.next = session->handles, .flags = flags};
    heapd_client *client = NULL;

    *handle = handle_find(session, name, flags, of_space);
    if (*handle)
        return 0;
    int result = session_client(session, &client);
    if (!result)
        result = of_space ? heapd_space_attach(client, name, flags, &opened.space)
                          : heapd_open(client, name, flags, NULL, &opened.heap);
    if (result)
        return result;

    *handle = malloc(sizeof(opened) + strlen(name) + 1);
    if (!*handle)
        err(EXIT_FAILURE, "cannot keep a handle");
    **handle = opened;
    memcpy((*handle)->name, name, strlen(name) + 1);
    session->handles = *handle;
    return 0;
}

int session_heap(struct session *session, const char *name, unsigned flags, heapd_heap **heap)
{
    struct handle *handle;
    int result = handle_get(session, name, flags, false, &handle);

    if (!result)
        *heap = handle->heap;
    return result;
}

int session_space(struct session *session, const char *name, unsigned flags, heapd_space **space)
{
    struct handle *handle;
    int result = handle_get(session, name, flags, true, &handle);

    if (!result)
        *space = handle->space;
    return result;
}

void session_forget(struct session *session, const char *name)
{
    for (struct handle **link = &session->handles; *link;) {
        struct handle *handle = *link;

        if (strcmp(handle->name, name) != 0) {
            link = &handle->next;
            continue;
        }
        *link = handle->next;
        heapd_space_close(handle->space);
        heapd_close(handle->heap);
        free(handle);
    }
}
