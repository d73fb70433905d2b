/* Every call here must succeed, and is timed. */
#include "tests/greed/contest/modest.h"

#include "tests/support/guest.h"

enum {
    KEPT_SIZE = 100000,
    PAUSE_US = 2000
};

#define TIMED(call)                                                                                \
    do {                                                                                           \
        uint64_t start_ns = clock_now_ns();                                                        \
        OK(call);                                                                                  \
        wait_note(start_ns, #call);                                                                \
    } while (0)

static struct modest_tally *tally;

static void wait_note(uint64_t start_ns, const char *call)
{
    uint64_t waited = clock_now_ns() - start_ns;

    if (waited > tally->longest_wait_ns) {
        tally->slowest_call = call;
        tally->longest_wait_ns = waited;
    }
}

static void queue_use(heapd_heap *heap)
{
    heapd_queue *queue;
    heapd_subscriber *subscriber;
    const void *message;

    TIMED(heapd_queue_open(heap, "queue", NULL, &queue));
    TIMED(heapd_subscribe(queue, NULL, &subscriber));
    TIMED(heapd_send(queue, must_malloc(heap, 1), 0));
    TIMED(heapd_receive(subscriber, 0, &message, NULL));
    TIMED(heapd_ack(subscriber));
}

static void heap_use(heapd_client *client)
{
    heapd_heap *heap;
    heapd_watch *watch;
    heapd_block block;
    heapd_ref ref;
    void *bytes;

    TIMED(heapd_open(client, "round", HEAPD_CREATE | HEAPD_TEMPORARY, NULL, &heap));
    TIMED(heapd_watch_names(heap, NULL, &watch));
    TIMED(RESULT_OF(bytes = heapd_calloc(heap, 1, KEPT_SIZE)));
    TIMED(RESULT_OF(heapd_publish(heap, "name", bytes)));
    TIMED(heapd_lookup(heap, "name", &ref, NULL, NULL));
    TIMED(heapd_ref_alloc(heap, MIB(1), 0, true, &block));
    TIMED(heapd_ref_write(heap, block.ref, 0, bytes, KEPT_SIZE));
    TIMED(heapd_ref_read(heap, block.ref, 0, bytes, KEPT_SIZE));
    TIMED(heapd_ref_free(heap, block.ref));
    queue_use(heap);
    TIMED(heapd_validate(heap));
}

static void space_use(heapd_client *client)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_HLE, HEAPD_SPACE_UNIQUE);
    heapd_access access = {HEAPD_ACCESS_WRITE, DATA, sizeof(uint32_t), &(uint32_t){1}};
    heapd_checkpoint *checkpoint;
    heapd_space *space;
    heapd_answer answer;

    TIMED(heapd_space_create(client, "game", &options, &space));
    TIMED(heapd_control_memory(space, HEAPD_OP_ALLOC, 0, 0, 16 * PAGE, 3, &answer));
    succeed(answer);
    TIMED(heapd_checkpoint_save(space, NULL, FOR_EVER, &checkpoint));
    TIMED(heapd_batch(space, &access, 1, FOR_EVER, NULL));
    TIMED(heapd_checkpoint_restore(space, checkpoint, FOR_EVER));
    heapd_checkpoint_free(checkpoint);
}

void modest_work(struct modest_tally *shared_tally)
{
    heapd_client *steady = client_new();
    heapd_heap *heap = must_open(steady, "steady", 0);
    void *kept = pattern_new(heap, KEPT_SIZE, 1);

    for (tally = shared_tally;; tally->rounds++) {
        heapd_client *client;

        TIMED(heapd_connect(NULL, NULL, &client));
        heap_use(client);
        space_use(client);
        heapd_disconnect(client);
        /* The pause is spent on requests too, or a stall could go unseen. */
        for (int i = 0; i < 4; i++) {
            sleep_us(PAUSE_US / 4);
            TIMED(heapd_sync(steady));
        }
        pattern_expect(kept, KEPT_SIZE, 1);
    }
}
