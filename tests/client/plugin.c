/* A plugin that contains the static library, for plugin.py. */
#include <heapd.h>
#include <stddef.h>

int plugin_work(void)
{
    heapd_client *client = NULL;
    heapd_heap *heap = NULL;
    int error = heapd_connect(NULL, NULL, &client);

    if (!error && !(error = heapd_open(client, "plugin", HEAPD_CREATE, NULL, &heap)))
        error = heapd_free(heap, heapd_malloc(heap, 64));
    heapd_disconnect(client);
    /* A refusal leaves a message with the thread. */
    return error || heapd_sync(NULL) != HEAPD_E_INVALID;
}
