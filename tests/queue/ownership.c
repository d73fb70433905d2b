/* A queue owns each message from the send until the last acknowledgement. */
#include "client/heap/pointer.h"
#include "client/queue/queue.h"
#include "tests/queue/fixture.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <fcntl.h>

TEST_FIXTURE(queue_fixture_setup, fixture_teardown)

static uint64_t count_flagged(heapd_heap *in, unsigned flag)
{
    const struct view *view = view_of(in);
    uint64_t count = 0;

    for (uint64_t i = 0; i < view->summary.block_count; i++)
        count += (view->blocks[i].flags & flag) != 0;
    return count;
}

TEST_LOOP(a_message_cannot_be_freed_resized_published_or_sent_again, 2)
{
    heapd_heap *in = heap_for(_i);
    heapd_queue *queue = queue_with(in, 0, 0);
    heapd_subscriber *subscriber = must_subscribe(queue, NULL);
    void *block = pattern_new(in, MESSAGE_SIZE, 1);
    heapd_ref ref = heapd_share(in, block);

    OK(heapd_send(queue, block, 0));
    EXPECT(heapd_free(in, block), HEAPD_E_QUEUED);
    EXPECT(heapd_ref_free(in, ref), HEAPD_E_QUEUED);
    EXPECT(heapd_send(queue, block, 0), HEAPD_E_QUEUED);
    assert_refused(heapd_realloc(in, block, 1000), HEAPD_E_QUEUED);
    assert_refused(heapd_publish(in, "name", block), HEAPD_E_QUEUED);
    expect_numbers(subscriber, 1, 1);
    OK(heapd_ack(subscriber));
    ck_assert_uint_eq(summary_of(in).live_blocks, 0);
}

TEST(a_message_goes_with_the_last_acknowledgement_unless_it_is_held)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    heapd_subscriber *subscribers[] = {must_subscribe(queue, NULL), must_subscribe(queue, NULL)};
    heapd_heap *holder = peer_open(HEAP, HEAPD_READ_ONLY).heap;
    void *block = pattern_new(heap, MESSAGE_SIZE, 1);
    heapd_ref ref = heapd_share(heap, block);

    OK(heapd_send(queue, block, 0));
    send_numbers(heap, queue, 2, 10);
    OK(heapd_hold(holder, ref, &block, NULL));
    for (size_t i = 0; i < COUNT_OF(subscribers); i++) {
        ck_assert_uint_eq(count_flagged(heap, HEAPD_BLOCK_QUEUED), 10);
        expect_numbers(subscribers[i], 1, 10);
        OK(heapd_ack(subscribers[i]));
    }
    ck_assert_uint_eq(summary_of(heap).live_blocks, 1);
    pattern_expect(block, MESSAGE_SIZE, 1);
    OK(heapd_release(holder, ref));
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
}

TEST(a_protected_message_is_received_read_only)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    heapd_subscriber *subscriber = peer_subscribe(0, NULL, NULL);
    void *block = pattern_new(heap, MESSAGE_SIZE, 1);
    const void *message = NULL;

    OK(heapd_protect(heap, block, HEAPD_PERM_READ));
    OK(heapd_send(queue, block, 0));
    OK(heapd_receive(subscriber, 0, &message, NULL));
    pattern_expect(message, MESSAGE_SIZE, 1);

    int zeros = open("/dev/zero", O_RDONLY);
    ck_assert(read(zeros, (void *)message, 1) < 0 && errno == EFAULT);
    close(zeros);
}

TEST(a_common_heap_has_queues_too)
{
    heapd_heap *common = must_open(client, "common", HEAPD_COMMON);
    heapd_queue *queue = queue_with(common, 0, 0);
    heapd_subscriber *subscriber = must_subscribe(queue, NULL);
    struct peer peer = peer_open("common", 0);

    send_numbers(common, queue, 1, 100);
    send_numbers(peer.heap, queue_with(peer.heap, 0, 0), 101, 200);
    peer_end(peer);
    expect_numbers(subscriber, 1, 200);
    ck_assert_uint_eq(count_flagged(common, HEAPD_BLOCK_QUEUED), 200);
    OK(heapd_ack(subscriber));
    ck_assert_uint_eq(summary_of(common).live_blocks, 0);
}

TEST(a_saved_heap_has_no_messages)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    char *path = text_format("%s/saved", server->folder);
    heapd_heap *loaded = NULL;

    must_subscribe(queue, NULL);
    send_numbers(heap, queue, 1, 10);
    ck_assert(heapd_publish(heap, "root", must_malloc(heap, 1)));
    OK(heapd_save_heap(heap, path));
    OK(heapd_load_heap(client, "loaded", path, NULL, &loaded));
    ck_assert_uint_eq(summary_of(loaded).live_blocks, 1);
    free(path);
}

TEST(messages_outlive_their_sender_and_are_not_orphans)
{
    heapd_subscriber *subscriber = must_subscribe(queue_with(heap, 0, 0), NULL);
    struct peer sender = peer_open(HEAP, 0);
    uint64_t swept = 0;

    send_numbers(sender.heap, queue_with(sender.heap, 0, 0), 1, 100);
    peer_end(sender);
    for (int restarts = 0; restarts < 2; restarts++) {
        OK(heapd_sweep(heap, 0, &swept, NULL));
        ck_assert(swept == 0 && count_flagged(heap, HEAPD_BLOCK_ORPHAN) == 0);
        ck_assert_uint_eq(listing_of(client)->heaps[0].usage.orphaned, 0);
        ck_assert_uint_ge(listing_of(client)->users[0].usage.charged, 100UL * MESSAGE_SIZE);
        server_crash();
    }
    expect_numbers(subscriber, 1, 100);
    OK(heapd_ack(subscriber));
    WAIT_UNTIL(listing_of(client)->client_count == 1);
}

/* A send marks the block, and then publishes it. A kill between the two is too rare to wait for. */
TEST(a_block_that_was_marked_but_never_sent_goes_with_its_sender)
{
    must_subscribe(queue_with(heap, 0, 0), NULL);

    struct peer sender = peer_open(HEAP, 0);
    heapd_queue *queue = queue_with(sender.heap, 0, 0);
    struct queue_seat *seat = &queue->ring.page->seats[queue->seat_number];
    uint32_t size = 0;

    send_numbers(sender.heap, queue, 1, 1);
    ck_assert(slot_enqueue(sender.heap, must_malloc(sender.heap, 1), &seat->sending, &size));
    ck_assert_uint_eq(count_flagged(heap, HEAPD_BLOCK_QUEUED), 2);
    peer_end(sender);
    WAIT_UNTIL(summary_of(heap).live_blocks == 1);
}

TEST(a_subscriber_can_keep_a_message_by_holding_it)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    struct peer reader;
    heapd_subscriber *subscriber = peer_subscribe(HEAPD_READ_ONLY, NULL, &reader);
    const void *kept = NULL;
    heapd_block block;

    send_numbers(heap, queue, 1, 1);
    OK(heapd_receive(subscriber, 0, &kept, NULL));
    OK(heapd_query(reader.heap, kept, &block));
    OK(heapd_hold(reader.heap, block.ref, NULL, NULL));
    for (uint64_t number = 2; number < 2000; number++) {
        OK(heapd_ack(subscriber));
        send_numbers(heap, queue, number, number);
        expect_numbers(subscriber, number, number);
    }
    pattern_expect(kept, MESSAGE_SIZE, 1);
}

TEST(messages_count_against_the_quota_until_they_are_acknowledged)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    heapd_subscriber *subscriber = peer_subscribe(0, NULL, NULL);

    for (int round = 0; round < 3; round++) {
        for (uint64_t number = 1; number <= 6; number++)
            OK(heapd_send(queue, pattern_new(heap, QUOTA / 6 - MIB(1), number), 0));
        assert_refused(heapd_malloc(heap, QUOTA / 6), HEAPD_E_QUOTA);
        expect_numbers(subscriber, 1, 6);
        OK(heapd_ack(subscriber));
    }
}

/* Asking for the status collects nothing. */
TEST(an_idle_senders_messages_go_back_by_themselves)
{
    fixture_configure("[daemon]\ndecay = 10ms\n");

    heapd_queue *queue = queue_with(heap, 0, 0);
    heapd_subscriber *subscriber = peer_subscribe(HEAPD_READ_ONLY, NULL, NULL);
    for (uint64_t number = 1; number <= 2; number++) {
        OK(heapd_send(queue, pattern_new(heap, MIB(4), number), 0));
        sleep_us(100000); /* until decay has stopped */
        expect_numbers(subscriber, number, number);
        OK(heapd_ack(subscriber));
        WAIT_UNTIL(status_of(client).charged < MIB(4));
    }
}
