/* Senders, subscribers and the daemon, killed and stopped at random while messages flow.
 *
 * Each player writes what it has done to memory that outlives it: a sender which of its sends have
 * returned, and a subscriber what it has acknowledged. A killed player's next life checks that it
 * goes on from exactly there. */
#include "tests/queue/fixture.h"
#include "tests/support/suite.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
#ifdef __SANITIZE_ADDRESS__
    BLOWS = 150,
#else
    BLOWS = 1000,
#endif
    SENDERS = 3,
    SUBSCRIBERS = 3,
    PLAYERS = SENDERS + SUBSCRIBERS,
    DAEMON = PLAYERS,
    CAPACITY = 32,
    /* A message's number is:  sender | its life, from 1 | its count of sends in that life */
    LIFE_SHIFT = 32,
    SENDER_SHIFT = 56,
    MAX_LIVES = BLOWS + 2,
};

/* How far a subscriber has got: the latest number from each sender, and a hash of their order. */
struct progress {
    uint64_t latest[SENDERS];
    uint64_t count, order;
};

static struct ledger {
    _Atomic bool is_ending;
    _Atomic uint64_t sent[SENDERS][MAX_LIVES]; /* sends that returned */
    struct reader {
        /* The first was certainly acknowledged. The second is the same, or may have been. */
        struct progress saved[2][2];
        _Atomic unsigned current;
        _Atomic uint64_t count;
    } readers[SUBSCRIBERS];
} * ledger;

static pid_t players[PLAYERS];
static uint64_t lives[PLAYERS];
static const char *const names[SUBSCRIBERS] = {"first", "second", "reader"};

/* ---- The players ---- */

/* Now and then a block is too aligned to be leased, and so is sent by request. */
static void *message_new(heapd_heap *in, uint64_t count, size_t size)
{
    void *block = count % 50 ? heapd_malloc(in, size) : heapd_aligned_alloc(in, MIB(1), size);

    OK(RESULT_OF(block));
    return block;
}

static _Noreturn void sender_play(uint64_t sender, uint64_t life)
{
    heapd_heap *in = peer_open(HEAP, 0).heap;
    heapd_queue *queue = queue_with(in, 0, 0);

    for (uint64_t count = 1; !ledger->is_ending; count++) {
        size_t size = count % 64 ? MESSAGE_SIZE : KIB(40);
        void *block = message_new(in, count, size);

        pattern_write(block, size, sender << SENDER_SHIFT | life << LIFE_SHIFT | count);
        OK(heapd_send(queue, block, -1));
        ledger->sent[sender][life] = count;
    }
    _exit(0);
}

static uint64_t number_life(uint64_t number)
{
    return (number >> LIFE_SHIFT) % (1 << (SENDER_SHIFT - LIFE_SHIFT));
}

/* Whether no send that returned lies after `latest` and before the start of life `end`. */
static bool nothing_is_missing(uint64_t sender, uint64_t latest, uint64_t end)
{
    for (uint64_t life = number_life(latest); life < end; life++)
        if (ledger->sent[sender][life] > (life == number_life(latest) ? (uint32_t)latest : 0))
            return false;
    return true;
}

static bool progress_add(struct progress *progress, uint64_t number)
{
    uint64_t sender = number >> SENDER_SHIFT;
    uint64_t latest = progress->latest[sender];
    bool begins_a_life = (uint32_t)number == 1 && number_life(number) > number_life(latest);

    if (begins_a_life ? !nothing_is_missing(sender, latest, number_life(number))
                      : number != latest + 1)
        return false;
    progress->latest[sender] = number;
    progress->count++;
    progress->order = progress->order * 1000003 + number;
    return true;
}

static void reader_save(struct reader *reader, const struct progress *acked,
                        const struct progress *perhaps_acked)
{
    unsigned next = !reader->current;

    reader->saved[next][0] = *acked;
    reader->saved[next][1] = *perhaps_acked;
    reader->current = next;
}

/* A kill may have come just before an acknowledgement or just after it. The listing tells which. */
static struct progress reader_resume(const struct reader *reader, const char *name)
{
    const struct progress *saved = reader->saved[reader->current];
    const heapd_queue_info *info = queue_info();
    const heapd_subscriber_info *own = info->subscribers;

    while (strcmp(own->name, name) != 0)
        own++;

    uint64_t acked = info->sent - own->behind;
    REQUIRE(acked == saved[0].count || acked == saved[1].count);
    return saved[acked != saved[0].count];
}

static _Noreturn void subscriber_play(uint64_t number, uint64_t life)
{
    struct reader *reader = &ledger->readers[number];
    struct peer peer;
    heapd_subscriber *subscriber =
        peer_subscribe(number == SUBSCRIBERS - 1 ? HEAPD_READ_ONLY : 0, names[number], &peer);

    client = peer.client;
    for (struct progress acked = reader_resume(reader, names[number]), now = acked;; acked = now) {
        const void *block = NULL;
        size_t size = 0;

        reader_save(reader, &acked, &acked);
        reader->count = acked.count;
        for (uint64_t i = 0; i <= life % 4 && !heapd_receive(subscriber, i ? 0 : -1, &block, &size);
             i++) {
            pattern_expect(block, size, pattern_tag(block));
            REQUIRE(progress_add(&now, pattern_tag(block)));
        }
        REQUIRE(now.count > acked.count);
        reader_save(reader, &acked, &now);
        OK(heapd_ack(subscriber));
    }
}

/* ---- The blows ---- */

static void player_start(size_t player)
{
    uint64_t life = ++lives[player];

    players[player] = process_fork();
    if (players[player] == 0 && player < SENDERS)
        sender_play(player, life);
    if (players[player] == 0)
        subscriber_play(player - SENDERS, life);
}

static void player_kill(size_t player)
{
    ck_assert_int_eq(process_kill(players[player]), 128 + SIGKILL);
}

static void blow_deal(size_t victim, bool kills, struct rng *rng)
{
    if (kills && victim == DAEMON) {
        server_crash();
    } else if (kills) {
        player_kill(victim);
        player_start(victim);
    } else {
        pid_t pid = victim == DAEMON ? server->pid : players[victim];

        kill(pid, SIGSTOP);
        sleep_us(rng_below(rng, 2000));
        if (victim < SENDERS) {
            /* Wherever a sender stops, the others go on. */
            uint64_t before = ledger->readers[0].count;

            WAIT_UNTIL(ledger->readers[0].count > before + 2UL * CAPACITY);
        }
        kill(pid, SIGCONT);
    }
}

/* Lets the senders finish, and the subscribers catch up. */
static void players_finish(void)
{
    ledger->is_ending = true;
    for (size_t sender = 0; sender < SENDERS; sender++)
        ck_assert_int_eq(process_wait(players[sender]), 0);
    for (size_t i = 0; i < SUBSCRIBERS; i++) {
        WAIT_UNTIL(ledger->readers[i].count == queue_info()->sent ||
                   process_has_ended(players[SENDERS + i]));
        player_kill(SENDERS + i);
    }
}

TEST_FIXTURE(queue_fixture_setup, fixture_teardown)

TEST(every_message_reaches_every_named_subscriber_in_order_and_nothing_leaks)
{
    struct rng rng = rng_seed(0);
    heapd_queue *queue = queue_with(heap, CAPACITY, 0);

    ledger = process_shared_memory(sizeof(*ledger));
    for (size_t i = 0; i < SUBSCRIBERS; i++)
        heapd_subscriber_close(must_subscribe(queue, names[i]));

    size_t stored = test_daemon_stored(server);
    for (size_t player = 0; player < PLAYERS; player++)
        player_start(player);
    for (int blow = 0; blow < BLOWS; blow++) {
        uint64_t before = ledger->readers[blow % SUBSCRIBERS].count;

        blow_deal(rng_below(&rng, PLAYERS + 1), rng_below(&rng, 4) > 0, &rng);
        sleep_us(rng_below(&rng, 3000));
        WAIT_UNTIL(ledger->readers[blow % SUBSCRIBERS].count > before);
    }
    players_finish();

    const struct progress *first = ledger->readers[0].saved[ledger->readers[0].current];
    for (size_t i = 1; i < SUBSCRIBERS; i++)
        ck_assert_mem_eq(ledger->readers[i].saved[ledger->readers[i].current], first,
                         sizeof(*first));
    for (uint64_t sender = 0; sender < SENDERS; sender++)
        ck_assert(nothing_is_missing(sender, first->latest[sender], MAX_LIVES));
    printf("%d blows, %lu messages\n", BLOWS, (unsigned long)first->count);

    WAIT_UNTIL(summary_of(heap).live_blocks == 0);
    WAIT_UNTIL(listing_of(client)->client_count == 1 && test_daemon_stored(server) == stored);
    ck_assert_uint_eq(listing_of(client)->users[0].usage.charged, 0);
}
