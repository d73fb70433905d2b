/* The daemon takes leased slots back while threads are taking them. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "client/heap/heap.h"
#include "tests/fault/fixture.h"
#include "tests/support/suite.h"

enum {
    THREADS = 4,
    RECALLS = 600,
    FREEZE_MS = 100,
    BURST = 8,
    RESERVE = 32 << 20,
    LARGE = 100000,
};

static heapd_client *client;
static heapd_heap *heap;
static _Atomic bool done;

/* Threads stop wherever a signal finds them, and wait there for a recall and a new grant. */
static _Atomic int frozen;
static _Atomic uint64_t thaws;

/* Whether someone has the block at each offset. Every block here has the same size. */
static _Atomic bool taken[RESERVE / HEAP_ALIGNMENT];

static void setup(void)
{
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = RESERVE};

    service_open((struct test_daemon_options){.config = "[daemon]\ndecay = 1ms\npoll = 0\n"});
    client = client_new();
    OK(heapd_open(client, "raced", HEAPD_CREATE, &options, &heap));
    /* With no lease there would be nothing to race. */
    OK(heapd_free(heap, heapd_malloc(heap, 1)));
    REQUIRE(heap->lease.room > 0);
}

static void teardown(void)
{
    OK(heapd_validate(heap));
    heapd_disconnect(client);
    service_expect_empty();
    service_close();
}

TEST_FIXTURE(setup, teardown)

static _Atomic bool *claim_of(const heapd_heap *handle, const unsigned char *block)
{
    return &taken[(block - handle->payloads) / HEAP_ALIGNMENT];
}

static void *block_take(heapd_heap *handle)
{
    void *block = heapd_malloc(handle, 1);

    OK(RESULT_OF(block));
    if (atomic_exchange(claim_of(handle, block), true))
        test_fail("a block was handed out twice");
    return block;
}

static void burst(heapd_heap *handle)
{
    void *blocks[BURST];

    for (int i = 0; i < BURST; i++)
        blocks[i] = block_take(handle);
    for (int i = 0; i < BURST; i++) {
        atomic_store_explicit(claim_of(handle, blocks[i]), false, memory_order_release);
        OK(heapd_free(handle, blocks[i]));
    }
}

static void *thread_churn(void *unused)
{
    while (!done)
        burst(heap);
    return unused;
}

static void on_freeze(int signal)
{
    uint64_t before = thaws;

    (void)signal;
    frozen++;
    /* Not for ever: it may have a lock of the library's, or of malloc's. */
    for (int i = 0; i < FREEZE_MS && thaws == before; i++)
        poll(NULL, 0, 1);
}

TEST(no_slot_is_handed_out_twice_whenever_a_recall_comes)
{
    heapd_heap *rival = must_open(observer, "raced", 0);
    pthread_t threads[THREADS];

    REQUIRE(signal(SIGUSR1, on_freeze) != SIG_ERR);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, thread_churn, NULL) == 0);
    for (int i = 0; i < ROUNDS(RECALLS); i++) {
        REQUIRE(pthread_kill(threads[i % THREADS], SIGUSR1) == 0);
        WAIT_UNTIL(frozen == i + 1);
        OK(heapd_trim(rival));
        burst(rival);
        thaws++;
    }
    done = true;
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    ck_assert_uint_eq(live_blocks_in(rival), 0);
    heapd_close(rival);
}
END_TEST

/* One thread has been granted a run, and has yet to enter it in the directory. The run has the
 * words of an earlier one, whose block another thread now frees. */
TEST(a_block_that_left_its_run_can_be_freed_while_a_grant_is_on_its_way)
{
    Heapd__Lease lease = HEAPD__LEASE__INIT;
    void *block = pattern_new(heap, LARGE, 1);
    heapd_ref ref = heapd_share(heap, block);

    OK(heapd_hold(heap, ref, NULL, NULL));
    OK(heapd_release(heap, ref));
    lease.heap = heap->handle;
    lease.block_size = size_for_request(LARGE, false);
    lease.count = 1;
    OK(client_call(client, HEAPD__REQUEST__BODY_LEASE, &lease.base, HEAPD__REPLY__BODY_GRANT,
                   NULL));
    client_finish(client);

    OK(heapd_free(heap, block));
    ck_assert_uint_eq(live_blocks_in(heap), 0);
}
END_TEST
