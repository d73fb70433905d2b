/* hoard: takes every place in the descriptor store that its user may have, by each way that there
 * is. Then it prints one line, and keeps them until it is killed. */
#include <stdio.h>
#include <unistd.h>

#include "tests/support/guest.h"

enum {
    SMALL_RESERVE = 16 << 20
};

static const char *numbered(unsigned number)
{
    static char name[HEAPD_NAME_SIZE];

    snprintf(name, sizeof(name), "hoard-%u", number);
    return name;
}

static bool leaseholder_add(void)
{
    heapd_client *client;
    heapd_heap *heap;

    return heapd_connect(NULL, NULL, &client) == 0 &&
           heapd_open(client, "hoard", HEAPD_CREATE, NULL, &heap) == 0 && heapd_malloc(heap, 1);
}

static bool heap_add(heapd_client *client, unsigned number)
{
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = SMALL_RESERVE};
    heapd_heap *heap;

    return heapd_open(client, numbered(number), HEAPD_CREATE, &options, &heap) == 0;
}

static bool space_add(heapd_client *client, unsigned number)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_CUSTOM, 0);
    heapd_space *space;

    options.heap = "hoard";
    options.budget = PAGE;
    return heapd_space_create(client, numbered(number), &options, &space) == 0;
}

int main(void)
{
    heapd_client *first;
    unsigned clients = 0;
    unsigned heaps = 0;
    unsigned spaces = 0;

    if (heapd_connect(NULL, NULL, &first) == 0) {
        while (leaseholder_add())
            clients++;
        while (heap_add(first, heaps))
            heaps++;
        while (space_add(first, spaces))
            spaces++;
    }
    printf("%u more clients, %u heaps and %u spaces: %s\n", clients, heaps, spaces,
           heapd_last_message());
    fflush(stdout);
    pause();
}
