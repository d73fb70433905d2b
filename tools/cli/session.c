/* One connection, and the heaps and spaces that are open on it. */
#include "tools/cli/session.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

/* The heap and the space of one name, opened with the same flags. */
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
    heapd_client_options options = {
        .struct_size = sizeof(options), .label = "heapctl", .quota = session->quota};
    int result = 0;

    if (!session->client)
        result = heapd_connect(session->socket_path, &options, &session->client);
    if (!result)
        *client = session->client;
    return result;
}

/* A new one has neither a heap nor a space. */
static struct handle *handle_get(struct session *session, const char *name, unsigned flags)
{
    struct handle *handle = session->handles;

    while (handle && (handle->flags != flags || strcmp(handle->name, name) != 0))
        handle = handle->next;
    if (handle)
        return handle;

    handle = malloc(sizeof(*handle) + strlen(name) + 1);
    if (!handle)
        err(EXIT_FAILURE, "cannot keep a handle");
    *handle = (struct handle){.next = session->handles, .flags = flags};
    memcpy(handle->name, name, strlen(name) + 1);
    session->handles = handle;
    return handle;
}

/* The name is looked up every time, since someone may have destroyed the heap meanwhile. */
int session_heap(struct session *session, const char *name, unsigned flags, heapd_heap **heap)
{
    heapd_client *client = NULL;
    int result = session_client(session, &client);

    if (result || (result = heapd_open(client, name, flags, NULL, heap)))
        return result;

    struct handle *handle = handle_get(session, name, flags);
    heapd_close(handle->heap);
    handle->heap = *heap;
    return 0;
}

int session_space(struct session *session, const char *name, unsigned flags, heapd_space **space)
{
    struct handle *handle = handle_get(session, name, flags);
    heapd_client *client = NULL;
    heapd_space_info info;
    int result = session_client(session, &client);

    if (handle->space && heapd_space_get_info(handle->space, &info) == HEAPD_E_ENDED) {
        heapd_space_close(handle->space);
        handle->space = NULL;
    }
    if (!result && !handle->space)
        result = heapd_space_attach(client, name, flags, &handle->space);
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
