/* Fuzzes the contents of a saved heap, which a private daemon then loads or refuses. An input gives
 * the bits to flip in an honest file, and whatever goes on after that file's end. */
#include "tests/client/forgery.h"
#include "tests/support/fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static heapd_client *client;
    static char *path;
    size_t length = max_u64(size, sizeof(honest));
    unsigned char *bytes = memcpy(calloc(1, length), &honest, sizeof(honest));
    heapd_heap *heap = NULL;

    if (!client) {
        server_start((struct test_daemon_options){0});
        atexit(server_stop);
        client = client_new();
        path = text_format("%s/saved.heap", server->folder);
    }
    for (size_t i = 0; i < size; i++)
        bytes[i] ^= data[i];
    OK(forgery_write(path, bytes, length));
    free(bytes);

    int error = heapd_load_heap(client, "loaded", path, NULL, &heap);
    if (!error) {
        OK(heapd_validate(heap));
        heapd_close(heap);
        OK(heapd_destroy(client, "loaded"));
    }
    REQUIRE(!error || error == HEAPD_E_FORMAT || error == HEAPD_E_QUOTA ||
            error == HEAPD_E_HEAP_FULL);
    WAIT_UNTIL(status_of(client).charged == 0 && listing_of(client)->heap_count == 0);
    return 0;
}
