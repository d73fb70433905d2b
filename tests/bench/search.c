/* Draws situations at random, and reports those in which heapd does worst beside mimalloc.
 * $HEAPD_SEED chooses other ones. */
#include "tests/bench/situation.h"

enum {
    SITUATIONS = 80,
    WORST = 3,
    ROUNDS_FOR_THE_WORST = 3,
    MAX_BLOCKS = 100000,
    HEADER = 16,
};

/* Below this, a difference in memory is the noise of threads' stacks and libraries' pages. */
static const double least_bytes = 2 << 20;

struct finding {
    struct situation situation;
    struct entrant entrants[2];
    double ratios[2]; /* of time, and of memory */
};

/* One time in `odds`. */
static bool chance(uint64_t *random, uint32_t odds)
{
    return random_below(random, odds) == 0;
}

/* The blocks take at most half of the room that the quota and the heap leave, even if all have the
 * greatest size, since a realloc needs room for two copies. */
static struct situation situation_draw(uint64_t *random)
{
    struct situation drawn = {.habit = random_below(random, HABITS)};
    bool reallocates = drawn.habit == RESIZING || drawn.habit == GROWING;

    drawn.guests = chance(random, 5) ? 1 + random_below(random, 2) : 0;
    drawn.reserve = !drawn.guests && chance(random, 3) ? MIB(4) << random_below(random, 6) : 0;

    uint64_t room = drawn.reserve ? min_u64(drawn.reserve, MIB(64)) : MIB(64);
    drawn.ballast = chance(random, 3) ? room / 8 * (1 + random_below(random, 6)) : 0;
    room = (room - drawn.ballast) / 2;
    drawn.threads = chance(random, 2) ? 1 : random_log_uniform(random, 2, 65);
    drawn.threads += drawn.habit == PASSING && drawn.threads % 2;

    uint32_t largest = (uint32_t)(room / drawn.threads / 2);
    drawn.max_size = random_log_uniform(random, 16, largest);
    drawn.min_size = random_log_uniform(random, 8, drawn.max_size + 1);
    if (!reallocates && chance(random, 4))
        drawn.alignment =
            1U << log2_floor(random_log_uniform(random, 32, (uint32_t)min_u64(largest, MIB(2))));

    uint64_t most = room / (drawn.max_size + drawn.alignment + 2 * HEADER);
    drawn.blocks = random_log_uniform(
        random, drawn.threads, (uint32_t)max_u64(min_u64(most, MAX_BLOCKS), drawn.threads) + 1);
    return drawn;
}

static void finding_measure(struct finding *finding, const struct test_daemon *daemon,
                            size_t rounds)
{
    struct entrant *ours = &finding->entrants[0];
    struct entrant *theirs = &finding->entrants[1];

    *ours = (struct entrant){&heapd_calls, situation_try, &finding->situation, {0, 0}};
    *theirs = (struct entrant){mimalloc_calls(), situation_try, &finding->situation, {0, 0}};
    trials_hold(daemon, finding->entrants, COUNT_OF(finding->entrants), rounds);
    finding->ratios[0] = ours->outcome.seconds / theirs->outcome.seconds;
    finding->ratios[1] =
        ours->outcome.bytes < least_bytes ? 0 : ours->outcome.bytes / theirs->outcome.bytes;
}

static int finding_compare(const void *a, const void *b, void *which)
{
    double first = ((const struct finding *)a)->ratios[*(size_t *)which];
    double second = ((const struct finding *)b)->ratios[*(size_t *)which];

    return (first < second) - (first > second);
}

static void finding_report(const struct finding *finding, bool is_about_memory)
{
    const struct entrant *ours = &finding->entrants[0];
    const struct entrant *theirs = &finding->entrants[1];
    const char *work = situation_describe(&finding->situation);

    if (is_about_memory)
        report_ratio(work, FIGURE(ours->outcome.bytes, BYTES), theirs->calls->name,
                     FIGURE(theirs->outcome.bytes, BYTES), AT_MOST(3));
    else
        report_outcomes(work, ours, theirs->calls->name, theirs, AT_MOST(10));
}

BENCH_GROUP(16, search, JUDGED, "The worst of 80 random situations, for time and then for memory")
{
    static struct finding findings[SITUATIONS];
    struct test_daemon *daemon = bench_daemon_start(NULL);
    struct rng seed = rng_seed(0);
    uint64_t random = rng_next(&seed);

    for (size_t i = 0; i < SITUATIONS; i++) {
        findings[i].situation = situation_draw(&random);
        finding_measure(&findings[i], daemon, 1);
    }
    /* One round is noisy, so the worst are measured again. */
    for (size_t which = 0; which < COUNT_OF(findings->ratios); which++) {
        qsort_r(findings, SITUATIONS, sizeof(*findings), finding_compare, &which);
        for (size_t i = 0; i < WORST; i++) {
            finding_measure(&findings[i], daemon, ROUNDS_FOR_THE_WORST);
            finding_report(&findings[i], which == 1);
        }
    }
    test_daemon_free(daemon);
}
