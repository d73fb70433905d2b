/* Queues against iceoryx, and a sleeping subscriber against a bare futex. Each player is a process,
 * and checks the number in every message. */
#include "tests/bench/bench.h"
#include "tests/bench/carrier.h"
#include "util/size.h"

#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_SUBSCRIBERS = 3,
    STREAM_SIZE = 64,
    WARM_UP = 2000,
    ROUND_TRIPS = 20000,
    STREAMED = 200000,
    WAKINGS = 300,
    /* Far longer than the library polls before it sleeps. */
    NAP_US = 300,
};

struct match {
    const struct carrier *carrier;
    size_t size;
    unsigned subscribers;
    char topics[2][32];
    _Atomic unsigned subscribed, finished;
    _Atomic uint32_t futex;
    _Atomic double start, result;
};

typedef void player_fn(struct match *match, unsigned number);

static double match_play(struct match rules, player_fn *player, unsigned players)
{
    static unsigned matches;
    struct match *match = process_shared_memory(sizeof(*match));
    pid_t pids[1 + MAX_SUBSCRIBERS];

    *match = rules;
    for (size_t i = 0; i < COUNT_OF(match->topics); i++)
        snprintf(match->topics[i], sizeof(match->topics[i]), "topic%u", matches++);
    fflush(stdout);
    for (unsigned i = 0; i < players; i++) {
        pids[i] = process_fork();
        if (pids[i] == 0) {
            match->carrier->join();
            player(match, i);
            /* A sender's end may take its messages with it. */
            match->finished++;
            WAIT_UNTIL(match->finished == players);
            exit(0);
        }
    }
    for (unsigned i = 0; i < players; i++)
        MUST(process_wait(pids[i]) == 0);

    double result = match->result;
    munmap(match, sizeof(*match));
    return result;
}

/* Two players that poll must not share a core, even for a moment. */
static void core_take(unsigned number)
{
    cpu_set_t allowed;
    cpu_set_t own;

    REQUIRE(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    number %= (unsigned)CPU_COUNT(&allowed);
    CPU_ZERO(&own);
    for (size_t core = 0; CPU_COUNT(&own) == 0; core++)
        if (CPU_ISSET(core, &allowed) && number-- == 0)
            CPU_SET(core, &own);
    REQUIRE(sched_setaffinity(0, sizeof(own), &own) == 0);
}

static void number_send(const struct match *match, void *sender, uint64_t number)
{
    uint64_t *message = match->carrier->allocate(sender, match->size);

    MUST(message);
    for (size_t i = 0; i < STREAM_SIZE / sizeof(*message); i++)
        message[i] = number;
    match->carrier->send(sender, message);
}

/* There may be more players than cores, so one that finds nothing may have to give way. */
static void number_expect(const struct match *match, void *subscriber, uint64_t number, bool yields)
{
    const uint64_t *message;

    while (!(message = match->carrier->receive(subscriber)))
        if (yields)
            sched_yield();
    MUST(message[0] == number && message[STREAM_SIZE / sizeof(*message) - 1] == number);
    match->carrier->release(subscriber, message);
}

/* ---- Latency: half of a round trip. Each side has all the subscribers of the other's queue. ----
 */

static void rally_play(struct match *match, unsigned side)
{
    void *subscribers[MAX_SUBSCRIBERS] = {0};
    unsigned count = match->subscribers;

    for (unsigned i = 0; i < count; i++)
        subscribers[i] = match->carrier->open_subscriber(match->topics[!side]);
    match->subscribed++;
    WAIT_UNTIL(match->subscribed == 2);

    void *sender = match->carrier->open_sender(match->topics[side]);
    double start = 0;
    core_take(side);
    for (uint64_t trip = 0; trip < WARM_UP + ROUND_TRIPS; trip++) {
        if (trip == WARM_UP)
            start = measure_now();
        if (side == 0)
            number_send(match, sender, trip);
        for (unsigned i = 0; i < count; i++)
            number_expect(match, subscribers[i], trip, false);
        if (side == 1)
            number_send(match, sender, trip);
    }
    if (side == 0)
        match->result = (measure_now() - start) / ROUND_TRIPS / 2;
}

static double latency(const struct carrier *carrier, size_t size, unsigned subscribers)
{
    return match_play((struct match){.carrier = carrier, .size = size, .subscribers = subscribers},
                      rally_play, 2);
}

/* ---- Streaming: the time for a message, until the last subscriber has had them all ---- */

static void stream_play(struct match *match, unsigned number)
{
    void *subscriber = number ? match->carrier->open_subscriber(match->topics[0]) : NULL;

    match->subscribed++;
    WAIT_UNTIL(match->subscribed == 1 + match->subscribers);

    void *sender = number ? NULL : match->carrier->open_sender(match->topics[0]);
    if (match->subscribers == 1)
        core_take(number);
    for (uint64_t i = 0; i < WARM_UP + STREAMED; i++) {
        if (sender && i == WARM_UP)
            match->start = measure_now();
        if (sender)
            number_send(match, sender, i);
        else
            number_expect(match, subscriber, i, true);
    }
    match->result = (measure_now() - match->start) / STREAMED;
}

static double streaming(const struct carrier *carrier, unsigned subscribers)
{
    return match_play(
        (struct match){.carrier = carrier, .size = STREAM_SIZE, .subscribers = subscribers},
        stream_play, 1 + subscribers);
}

/* ---- Waking: from just before the send until the sleeper runs. With no subscriber, a futex. ----
 */

static void sleeper_await(struct match *match, heapd_subscriber *subscriber, uint32_t number)
{
    const void *message;

    if (subscriber)
        OK(heapd_receive(subscriber, -1, &message, NULL));
    while (!subscriber && match->futex == number)
        syscall(SYS_futex, &match->futex, FUTEX_WAIT, number, NULL);
}

static void sleeper_play(struct match *match)
{
    void *subscriber = match->subscribers ? heapd_carrier.open_subscriber(match->topics[0]) : NULL;
    double samples[WAKINGS];

    for (uint32_t i = 0; i < WAKINGS; i++) {
        match->subscribed = i + 1;
        sleeper_await(match, subscriber, i);
        samples[i] = measure_now() - match->start;
        if (subscriber)
            OK(heapd_ack(subscriber));
    }
    match->result = measure_median(samples, WAKINGS);
}

static void waking_play(struct match *match, unsigned number)
{
    core_take(number);
    if (number == 1) {
        sleeper_play(match);
        return;
    }

    void *sender = heapd_carrier.open_sender(match->topics[0]);
    for (uint32_t i = 0; i < WAKINGS; i++) {
        while (match->subscribed <= i)
            sched_yield();
        sleep_us(NAP_US);
        match->start = measure_now();
        if (match->subscribers) {
            number_send(match, sender, i);
        } else {
            match->futex++;
            syscall(SYS_futex, &match->futex, FUTEX_WAKE, 1);
        }
    }
}

static double waking(unsigned subscribers)
{
    return match_play(
        (struct match){.carrier = &heapd_carrier, .size = STREAM_SIZE, .subscribers = subscribers},
        waking_play, 2);
}

BENCH_GROUP(27, queues, JUDGED, "Queues: one message, from its allocation to its release")
{
    static const size_t sizes[] = {STREAM_SIZE, 64 << 10, CARRIER_MAX_SIZE};
    struct test_daemon *daemon = bench_daemon_start(NULL);

    roudi_start();
    for (unsigned count = 1; count <= MAX_SUBSCRIBERS; count += MAX_SUBSCRIBERS - 1) {
        const char *who = count == 1 ? "one subscriber" : "three subscribers";

        for (size_t i = 0; i < COUNT_OF(sizes) && bench_wants("latency"); i++) {
            struct duel times = DUEL(latency(&heapd_carrier, sizes[i], count),
                                     latency(&iceoryx_carrier, sizes[i], count));

            report_duel(label("latency, %s, %s", size_format(sizes[i]).text, who), "iceoryx", times,
                        AT_LEAST(3));
        }
        if (bench_wants("streaming")) {
            struct duel times =
                DUEL(streaming(&heapd_carrier, count), streaming(&iceoryx_carrier, count));

            report_duel(label("streaming 64 B, %s", who), "iceoryx", times, AT_LEAST(10));
        }
    }
    roudi_stop();
    if (bench_wants("waking"))
        report_duel("waking a subscriber that sleeps", "a bare futex", DUEL(waking(1), waking(0)),
                    AT_MOST(1.5));
    test_daemon_free(daemon);
}
