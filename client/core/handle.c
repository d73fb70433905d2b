/* A client's list of handles. A change takes both of the client's locks, so either is enough to
 * read it. */
#include "client/core/handle.h"

void handles_lock(heapd_client *client)
{
    if (*client->key)
        pthread_mutex_lock(&client->handles_lock);
}

void handles_unlock(heapd_client *client)
{
    if (*client->key)
        pthread_mutex_unlock(&client->handles_lock);
}

void handle_add(heapd_client *client, struct handle *handle, const struct handle_kind *kind)
{
    *handle = (struct handle){.kind = kind};
    handles_lock(client);
    pthread_mutex_lock(&client->lock);
    LIST_INSERT_HEAD(&client->handles, handle, link);
    pthread_mutex_unlock(&client->lock);
    handles_unlock(client);
}

void handle_set_parent(heapd_client *client, struct handle *handle, const struct handle *parent)
{
    handles_lock(client);
    handle->parent = parent;
    handles_unlock(client);
}

struct handle *handle_find_child(heapd_client *client, const struct handle *parent)
{
    struct handle *handle;

    handles_lock(client);
    LIST_FOREACH (handle, &client->handles, link)
        if (handle->parent == parent)
            break;
    handles_unlock(client);
    return handle;
}

void handle_discard(heapd_client *client, struct handle *handle)
{
    handles_lock(client);
    for (struct handle *child; (child = handle_find_child(client, handle));)
        handle_discard(client, child);

    bool locked = *client->key && pthread_mutex_lock(&client->lock) == 0;
    LIST_REMOVE(handle, link);
    if (locked)
        pthread_mutex_unlock(&client->lock);
    handle->kind->discard(handle);
    handles_unlock(client);
}
