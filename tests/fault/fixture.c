/* The observer of a fault test, and what it sees. */
#include "tests/fault/fixture.h"

#include "daemon/model/user.h"

heapd_client *observer;
static uint64_t spent_when_empty;

void service_open(struct test_daemon_options options)
{
    if (!options.store_size)
        options.store_size = TEST_STORE_SIZE;
    server_start(options);
    observer = client_new();
    spent_when_empty = status_of(observer).user_charged;
}

void service_close(void)
{
    heapd_disconnect(observer);
    server_stop();
}

static bool service_is_empty(void)
{
    const heapd_listing *listing = listing_of(observer);

    /* After a restart, the observer has a second connection. */
    uint64_t more = listing->users[0].overhead - spent_when_empty;
    return listing->client_count == 1 && listing->heap_count == 0 &&
           listing->users[0].usage.charged == 0 && (more == 0 || more == COST_CONNECTION);
}

void service_expect_empty(void)
{
    WAIT_UNTIL(service_is_empty());
    WAIT_UNTIL(test_daemon_stored(server) == STORED_FOR_ONE_CLIENT);
}

uint64_t live_blocks_in(heapd_heap *heap)
{
    return summary_of(heap).live_blocks;
}

uint64_t bytes_owned_in(heapd_heap *heap, uint32_t client_id)
{
    struct layout layout = layout_of(heap);
    uint64_t bytes = 0;

    for (uint64_t i = 0; i < layout.summary.block_count; i++)
        bytes += layout.blocks[i].owner == client_id ? layout.blocks[i].size : 0;
    free(layout.blocks);
    return bytes;
}
