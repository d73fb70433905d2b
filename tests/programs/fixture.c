/* What the tests of the real programs share. */
#include "tests/programs/fixture.h"

#include <stdlib.h>

struct test_daemon *fixture_daemon;
heapd_client *client;

void fixture_setup(void)
{
    fixture_daemon = test_daemon_start(NULL);
    setenv("HEAPD_SOCKET", fixture_daemon->socket, 1);
    assert_ok(heapd_connect(NULL, NULL, &client));
}

void fixture_teardown(void)
{
    heapd_disconnect(client);
    test_daemon_free(fixture_daemon);
}

heapd_snapshot_block *take_snapshot(heapd_heap *heap, heapd_snapshot_summary *summary)
{
    for (size_t capacity = 64;; capacity = 2 * summary->block_count) {
        heapd_snapshot_block *blocks = calloc(capacity, sizeof *blocks);
        int result = heapd_snapshot(heap, summary, blocks, capacity);

        if (result == 0)
            return blocks;
        ck_assert_msg(result == HEAPD_E_BUFFER, "%s", heapd_last_message());
        free(blocks);
    }
}
