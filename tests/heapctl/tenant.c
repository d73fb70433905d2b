/* A client for heapctl to look at: heapctl_tenant HEAP LABEL BLOCKS [NAME]
 *
 * It allocates BLOCKS blocks of 100 bytes, and publishes and holds one more under NAME. It prints
 * "ready", and stays until its input ends. Each line of input makes it overrun its last block.
 */
#include <err.h>
#include <heapd.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BLOCK_SIZE = 100
};

static void require(bool done)
{
    if (!done)
        errx(EXIT_FAILURE, "%s", heapd_last_message());
}

int main(int argc, char **argv)
{
    heapd_client *client;
    heapd_heap *heap;
    heapd_ref ref;
    char *block = NULL;

    if (argc < 4)
        errx(EXIT_FAILURE, "usage: heapctl_tenant HEAP LABEL BLOCKS [NAME]");
    heapd_client_options options = {.struct_size = sizeof(options), .label = argv[2], .quota = 0};
    require(!heapd_connect(NULL, &options, &client));
    require(!heapd_open(client, argv[1], HEAPD_CREATE, NULL, &heap));
    for (long left = strtol(argv[3], NULL, 10); left > 0; left--)
        require((block = heapd_malloc(heap, BLOCK_SIZE)));
    if (argc > 4) {
        require(heapd_publish(heap, argv[4], heapd_malloc(heap, 50000)));
        require(!heapd_lookup(heap, argv[4], &ref, NULL, NULL));
    }
    while (puts("ready") >= 0 && !fflush(stdout) && getchar() != EOF && block)
        block[BLOCK_SIZE] = 0;
    heapd_disconnect(client);
    return EXIT_SUCCESS;
}
