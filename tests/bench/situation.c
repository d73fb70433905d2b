#include "tests/bench/situation.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "util/size.h"

enum {
    PAGE = 4096,
    STEPS_IN_A_ROW = 64,
    STEPS_IN_A_LIFE = 20000,
    THREAD_STACK = 128 << 10,
};

static const double warm_seconds = 0.03, timed_seconds = 0.04;

struct player {
    _Alignas(64) const struct situation *situation;
    const struct allocator_calls *calls;
    struct player *partner; /* whose blocks it frees, if it receives them */
    pthread_t thread;
    uint64_t random;
    uint32_t count, next; /* of its blocks */
    uint32_t grown_size;
    void **blocks;
    _Alignas(64) _Atomic uint64_t steps;
};

static pthread_barrier_t filled;
static atomic_bool stop;

static void block_write(const struct player *player, char *block, size_t from, size_t size)
{
    MUST(block);
    for (size_t at = from; at < size && !player->situation->writes_one_byte; at += PAGE)
        ((volatile char *)block)[at] = 1;
    ((volatile char *)block)[size - 1] = 1;
}

static uint32_t size_draw(struct player *player)
{
    const struct situation *situation = player->situation;

    return situation->min_size +
           random_below(&player->random, situation->max_size - situation->min_size + 1);
}

static void *block_new(struct player *player)
{
    uint32_t alignment = player->situation->alignment;
    uint32_t size = size_draw(player);
    void *block = alignment ? player->calls->allocate_aligned(alignment, size)
                            : player->calls->allocate(size);

    block_write(player, block, 0, size);
    return block;
}

static void step_replace(struct player *player)
{
    void **block = &player->blocks[random_below(&player->random, player->count)];

    player->calls->release(*block);
    *block = block_new(player);
}

static void step_burst(struct player *player)
{
    for (uint32_t i = 0; i < player->count && player->next == 0; i++)
        player->calls->release(player->blocks[i]);
    player->blocks[player->next] = block_new(player);
    player->next = player->next + 1 < player->count ? player->next + 1 : 0;
}

static void step_resize(struct player *player)
{
    void **block = &player->blocks[random_below(&player->random, player->count)];
    uint32_t size = size_draw(player);

    *block = player->calls->reallocate(*block, size);
    block_write(player, *block, 0, size);
}

static void step_grow(struct player *player)
{
    const struct situation *situation = player->situation;
    void **block = &player->blocks[player->next];

    if (player->next == 0)
        player->grown_size = player->grown_size + situation->min_size > situation->max_size
                                 ? situation->min_size
                                 : player->grown_size + situation->min_size;
    if (player->grown_size == situation->min_size) {
        player->calls->release(*block);
        *block = NULL;
    }
    *block = player->calls->reallocate(*block, player->grown_size);
    block_write(player, *block, player->grown_size - situation->min_size, player->grown_size);
    player->next = player->next + 1 < player->count ? player->next + 1 : 0;
}

/* The sender's blocks are a ring. Each side takes as many steps as the other's count allows. */
static uint64_t steps_pass(struct player *player, bool sends)
{
    const struct player *sender = sends ? player : player->partner;
    uint64_t own = atomic_load_explicit(&player->steps, memory_order_relaxed);
    uint64_t other = player->partner->steps;
    uint64_t steps = sends ? other - own : other + sender->count - own;

    steps = min_u64(steps, max_u64(sender->count / 4, 1));
    for (uint64_t i = 0, at = own % sender->count; i < steps; i++) {
        if (sends)
            sender->blocks[at] = block_new(player);
        else
            player->calls->release(sender->blocks[at]);
        at = at + 1 < sender->count ? at + 1 : 0;
    }
    return steps;
}

static void player_take_turn(struct player *player)
{
    static void (*const steps[HABITS])(struct player *) = {[REPLACING] = step_replace,
                                                           [BURSTING] = step_burst,
                                                           [RESIZING] = step_resize,
                                                           [GROWING] = step_grow,
                                                           [INHERITING] = step_replace};
    uint64_t taken =
        player->partner ? steps_pass(player, player < player->partner) : STEPS_IN_A_ROW;

    for (unsigned i = 0; i < STEPS_IN_A_ROW && !player->partner; i++)
        steps[player->situation->habit](player);
    if (!taken)
        sched_yield();
    player->steps += taken;
}

static void *player_live(void *subject)
{
    for (unsigned steps = 0; steps < STEPS_IN_A_LIFE && !stop; steps += STEPS_IN_A_ROW)
        player_take_turn(subject);
    return NULL;
}

static void *player_play(void *subject)
{
    struct player *player = subject;
    enum habit habit = player->situation->habit;
    pthread_t heir;

    for (uint32_t i = 0; i < player->count && habit != GROWING; i++)
        player->blocks[i] = player->partner && player > player->partner ? NULL : block_new(player);
    pthread_barrier_wait(&filled);
    while (!stop)
        if (habit == INHERITING)
            MUST(pthread_create(&heir, NULL, player_live, player) == 0 &&
                 pthread_join(heir, NULL) == 0);
        else
            player_take_turn(player);
    return NULL;
}

static void heap_prepare(heapd_client *client, const struct situation *situation)
{
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = situation->reserve};
    heapd_space_options guest = {.struct_size = sizeof(guest), .heap = "situation"};
    heapd_space *space = NULL;

    OK(heapd_open(client, guest.heap, HEAPD_CREATE | HEAPD_TEMPORARY, &options, &trial_heap));
    for (uint32_t i = 0; i < situation->guests; i++)
        OK(heapd_space_create(client, label("guest %u", i), &guest, &space));
    if (situation->ballast)
        must_malloc(trial_heap, situation->ballast);
}

static struct player *players_new(const struct trial *trial, const struct situation *situation)
{
    bool passes = situation->habit == PASSING;
    uint32_t count = (uint32_t)max_u64(situation->blocks / (situation->threads >> passes), 1);
    struct player *players = aligned_alloc(64, situation->threads * sizeof(*players));

    MUST(players && !(passes && situation->threads % 2));
    for (uint32_t i = 0; i < situation->threads; i++) {
        players[i] = (struct player){.situation = situation,
                                     .calls = trial->calls,
                                     .partner = passes ? &players[i ^ 1] : NULL,
                                     .random = i + 1,
                                     .count = count,
                                     .blocks = malloc(count * sizeof(void *))};
        MUST(players[i].blocks);
        explicit_bzero(players[i].blocks, count * sizeof(void *));
    }
    return players;
}

/* A block that is passed is counted once. */
static uint64_t players_count_steps(const struct player *players)
{
    const struct situation *situation = players->situation;
    uint64_t steps = 0;

    for (uint32_t i = 0; i < situation->threads; i++)
        steps += players[i].steps;
    return steps >> (situation->habit == PASSING);
}

void situation_try(struct trial *trial, const void *subject)
{
    const struct situation *situation = subject;
    struct player *players = players_new(trial, situation);
    pthread_attr_t attributes;

    if (trial->client)
        heap_prepare(trial->client, situation);
    MUST(pthread_barrier_init(&filled, NULL, situation->threads + 1) == 0);
    MUST(pthread_attr_init(&attributes) == 0 &&
         pthread_attr_setstacksize(&attributes, THREAD_STACK) == 0);
    trial_start_memory(trial);
    for (uint32_t i = 0; i < situation->threads; i++)
        MUST(pthread_create(&players[i].thread, &attributes, player_play, &players[i]) == 0);
    pthread_barrier_wait(&filled);
    measure_sleep(warm_seconds);

    uint64_t before = players_count_steps(players);
    trial_start_time(trial);
    do
        measure_sleep(timed_seconds);
    while (players_count_steps(players) == before);
    trial_stop(trial, players_count_steps(players) - before);
    stop = true;
    for (uint32_t i = 0; i < situation->threads; i++)
        MUST(pthread_join(players[i].thread, NULL) == 0);
}

const char *situation_describe(const struct situation *situation)
{
    static const char *const habits[HABITS] = {"replacing", "bursts of",  "resizing",
                                               "growing",   "passing on", "inheriting"};

    return label("%s %u blocks of %s to %s, aligned to %s; %u threads; heap of %s with %s of "
                 "ballast and %u guests",
                 habits[situation->habit], situation->blocks, size_format(situation->min_size).text,
                 size_format(situation->max_size).text,
                 size_format(max_u64(situation->alignment, 16)).text, situation->threads,
                 size_format(situation->reserve ? situation->reserve : MIB(4096)).text,
                 size_format(situation->ballast).text, situation->guests);
}
