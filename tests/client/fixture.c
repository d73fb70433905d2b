/* The client and heap that the library's tests start with. */
#include "tests/client/fixture.h"

#include <pthread.h>

heapd_client *client;
heapd_heap *heap;

static heapd_client *peers[64];

static void fixture_start(const char *config)
{
    server_start((struct test_daemon_options){.config = config});

    struct peer first = peer_open(HEAP, HEAPD_CREATE);
    client = first.client;
    heap = first.heap;
}

void fixture_setup(void)
{
    fixture_start(NULL);
}

void fixture_configure(const char *config)
{
    fixture_teardown();
    fixture_start(config);
}

void fixture_teardown(void)
{
    if (heap && heapd_validate(heap))
        test_fail("%s", heapd_last_message());
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        peer_end((struct peer){peers[i], NULL});
    server_stop();
}

static void peers_replace(const heapd_client *from, heapd_client *to)
{
    size_t i = 0;

    while (peers[i] != from)
        REQUIRE(++i < COUNT_OF(peers));
    peers[i] = to;
}

struct peer peer_open(const char *name, unsigned flags)
{
    struct peer peer = {0};

    if (heapd_connect(server->socket, NULL, &peer.client) ||
        heapd_open(peer.client, name, flags, NULL, &peer.heap))
        test_fail("%s", heapd_last_message());
    peers_replace(NULL, peer.client);
    return peer;
}

void peer_end(struct peer peer)
{
    peers_replace(peer.client, NULL);
    heapd_disconnect(peer.client);
}

void run_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    uint64_t numbers[THREADS];

    for (uint64_t i = 0; i < THREADS; i++) {
        numbers[i] = i;
        REQUIRE(pthread_create(&threads[i], NULL, work, &numbers[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void view_check(const struct view *view)
{
    uint64_t end = 0;
    uint64_t live_bytes = 0;

    for (uint64_t i = 0; i < view->summary.block_count; i++) {
        const heapd_snapshot_block *block = &view->blocks[i];

        REQUIRE(block->offset == end && block->size >= view->summary.min_block);
        end += block->size;
        live_bytes += block->state == HEAPD_BLOCK_LIVE ? block->size : 0;
    }
    REQUIRE(end == view->summary.committed && live_bytes == view->summary.live_bytes);
    REQUIRE(view_count(view, HEAPD_BLOCK_LIVE) == view->summary.live_blocks);
    REQUIRE(view->summary.total_allocs - view->summary.total_frees == view->summary.live_blocks);
}

const struct view *view_of(heapd_heap *of)
{
    static struct view views[2];
    static unsigned turn;
    struct view *view = &views[turn++ % 2];
    struct layout layout = layout_of(of);

    free(view->blocks);
    *view = (struct view){layout.summary, layout.blocks};
    view_check(view);
    return view;
}

bool views_equal(const struct view *a, const struct view *b)
{
    return a->summary.block_count == b->summary.block_count &&
           a->summary.total_allocs == b->summary.total_allocs &&
           memcmp(a->blocks, b->blocks, a->summary.block_count * sizeof(*a->blocks)) == 0;
}

const heapd_snapshot_block *view_find(const struct view *view, heapd_ref ref)
{
    for (uint64_t i = 0; i < view->summary.block_count; i++)
        if (view->blocks[i].ref == ref)
            return &view->blocks[i];
    test_fail("the snapshot has no such ref");
}

uint64_t view_count(const struct view *view, unsigned state)
{
    uint64_t count = 0;

    for (uint64_t i = 0; i < view->summary.block_count; i++)
        count += view->blocks[i].state == state;
    return count;
}
