/* A block that is offered lasts exactly as long as its holds and offers. */
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#include <signal.h>

static heapd_client *sender, *receiver;
static heapd_heap *from, *to;
static void *block;

static void setup(void)
{
    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});
    sender = client_new();
    receiver = client_new();
    from = must_open(sender, "heap", 0);
    to = must_open(receiver, "heap", 0);
    block = pattern_new(from, 1000, 7);
}

static void teardown(void)
{
    heapd_disconnect(sender);
    heapd_disconnect(receiver);
    server_stop();
}

TEST_FIXTURE(setup, teardown)

static void sender_end(void)
{
    heapd_disconnect(sender);
    sender = NULL;
}

TEST(each_offer_is_claimed_once_and_the_last_release_frees_the_block)
{
    heapd_ref ref = heapd_offer(from, block);
    void *claimed = NULL;

    OK(heapd_release(from, ref));
    EXPECT(heapd_release(from, ref), HEAPD_E_NOT_HELD);
    EXPECT(heapd_hold(to, ref, NULL, NULL), HEAPD_E_STALE);
    OK(heapd_claim(to, ref, &claimed, NULL));
    EXPECT(heapd_claim(to, ref, NULL, NULL), HEAPD_E_STALE);
    pattern_expect(claimed, 1000, 7);

    ck_assert_uint_eq(heapd_offer(to, claimed), ref);
    OK(heapd_release(to, ref));
    OK(heapd_claim(from, ref, NULL, NULL));
    ck_assert_uint_eq(summary_of(to).live_blocks, 1);
    OK(heapd_release(from, ref));
    ck_assert_uint_eq(summary_of(to).live_blocks, 0);
}

TEST(a_block_is_held_by_its_start_only_if_it_is_shared)
{
    heapd_ref ref = 0;
    size_t size = 0;
    heapd_ref shared = heapd_share(from, block);
    char *start = heapd_resolve(to, shared);
    char *unshared = start + ((char *)must_malloc(from, 1000) - (char *)block);

    REQUIRE(heapd_hold_at(to, start + 16, &ref, NULL) < 0);
    REQUIRE(heapd_hold_at(to, unshared, &ref, NULL) < 0);
    OK(heapd_hold_at(to, start, &ref, &size));
    ck_assert_uint_eq(ref, shared);
    ck_assert_uint_eq(size, 1000);
    OK(heapd_release(to, ref));
}

TEST(a_release_that_nobody_waits_for_takes_effect_once_through_a_crash)
{
    heapd_ref ref = heapd_share(from, block);

    OK(heapd_hold(to, ref, NULL, NULL));
    /* The first socket outlasts a crash with what is unread in it, and the later ones do not. */
    for (int crash = 0; crash < 3; crash++) {
        bool is_served = crash == 1;

        OK(heapd_hold(to, ref, NULL, NULL));
        OK(kill(server->pid, SIGSTOP));
        OK(heapd_release_soon(to, ref));
        if (is_served) {
            OK(kill(server->pid, SIGCONT));
            OK(heapd_sync(sender));
        }
        server_crash();
        OK(heapd_sync(receiver));
    }
    OK(heapd_release(to, ref));
    EXPECT(heapd_release(to, ref), HEAPD_E_NOT_HELD);
}

TEST(a_release_reaches_a_restarted_daemon_with_no_further_call)
{
    heapd_ref ref = heapd_offer(from, block);

    OK(heapd_claim(to, ref, NULL, NULL));
    server_crash();
    OK(heapd_release_soon(from, ref));
    OK(heapd_release(to, ref));
    WAIT_UNTIL(summary_of(to).live_blocks == 0);
}

TEST(offers_end_with_their_client)
{
    heapd_ref ref = heapd_offer(from, block);

    sender_end();
    WAIT_UNTIL(summary_of(to).live_blocks == 0);
    EXPECT(heapd_claim(to, ref, NULL, NULL), HEAPD_E_STALE);
}

TEST(offers_that_were_left_keep_their_heap_through_a_restart_until_claimed_or_swept)
{
    heapd_ref ref = heapd_offer(from, block);
    uint64_t swept = 0;

    REQUIRE(heapd_offer(from, block) && heapd_offer(from, block));
    OK(heapd_leave_offers(from));
    heapd_close(to);
    sender_end();
    server_crash();
    OK(heapd_open(receiver, "heap", 0, NULL, &to));
    OK(heapd_claim(to, ref, &block, NULL));
    pattern_expect(block, 1000, 7);
    OK(heapd_release(to, ref));
    OK(heapd_sweep(to, 0, &swept, NULL));
    ck_assert_uint_eq(swept, 1);
    ck_assert_uint_eq(summary_of(to).live_blocks, 0);
    WAIT_UNTIL(listing_of(receiver)->client_count == 1);
}

TEST(offers_that_were_left_end_with_their_heap)
{
    REQUIRE(heapd_offer(from, block));
    OK(heapd_leave_offers(from));
    sender_end();
    OK(heapd_destroy(receiver, "heap"));
    heapd_close(to);
    WAIT_UNTIL(listing_of(receiver)->client_count == 1);
    ck_assert_uint_eq(listing_of(receiver)->users[0].usage.charged, 0);
}

TEST(only_a_block_that_the_caller_may_free_can_be_offered)
{
    heapd_heap *view = must_open(receiver, "heap", HEAPD_READ_ONLY);
    heapd_ref ref = heapd_share(from, block);

    EXPECT(RESULT_OF(heapd_offer(view, heapd_resolve(view, ref))), HEAPD_E_READ_ONLY);
    REQUIRE(heapd_publish(from, "name", block));
    EXPECT(RESULT_OF(heapd_offer(from, block)), HEAPD_E_PUBLISHED);
    EXPECT(heapd_claim(to, ref, NULL, NULL), HEAPD_E_STALE);
}
