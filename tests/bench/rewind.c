/* Rewind rings as emulators use them: with tracking of written pages, and with a large blob. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

enum {
    WARM_UP = 30,
    FRAMES = 10,
    DS_STATE_SIZE = 12600000,
    DS_CHANGED_PAGES = 6,
    MINUTE = 3600,
};

static struct full_guest guest;
static uint64_t random_state = 1;

/* The guest's writes, whose page faults are part of the cost, and then a push. */
static double frame_time(heapd_rewind *ring, uint32_t pages, bool wanders)
{
    uint32_t stride = guest.size / HEAPD_PAGE_SIZE / pages * HEAPD_PAGE_SIZE;

    return TIME_ONCE(for (int frame = 0; frame < FRAMES; frame++) {
               for (uint32_t i = 0; i < pages; i++)
                   guest.host[i * stride +
                              random_below(&random_state, wanders ? stride : HEAPD_PAGE_SIZE)]++;
               MUST(heapd_rewind_push(ring, -1) == 0);
           }) /
           FRAMES;
}

static void report_tracked(unsigned char *copy, uint32_t pages, bool wanders, struct target target)
{
    heapd_rewind *ring = NULL;

    MUST(heapd_rewind_create(guest.space, MIB(96), &ring) == 0);
    for (int i = 0; i < WARM_UP; i += FRAMES)
        frame_time(ring, pages, wanders);
    while (heapd_rewind_bytes(ring) < MIB(88))
        frame_time(ring, pages, wanders);
    for (int i = 0; i < WARM_UP; i += FRAMES)
        frame_time(ring, pages, wanders);
    report_duel(label("a tracked checkpoint of 64 MiB, with the guest's faults; %s %u pages change",
                      wanders ? "other" : "the same", pages),
                "memcpy of the guest",
                DUEL(frame_time(ring, pages, wanders),
                     TIME_ONCE(memcpy(copy, guest.host, guest.size); KEEP(copy))),
                target);
    heapd_rewind_free(ring);
}

static void report_tracking(heapd_client *client)
{
    guest = bench_full_guest(client, "full", 0);

    unsigned char *copy = malloc(guest.size);
    MUST(copy);
    memcpy(copy, guest.host, guest.size);
    if (heapd_track_writes(guest.space) == 0) {
        report_tracked(copy, 1500, false, AT_LEAST(3));
        report_tracked(copy, 200, false, AT_LEAST(8));
        report_tracked(copy, 1500, true, FOR_SCALE);
        report_tracked(copy, 200, true, FOR_SCALE);
    } else {
        fprintf(stderr, "not measured: %s\n", heapd_last_message());
    }
    free(copy);
    heapd_space_close(guest.space);
}

static size_t state_save(void *state, void *blob, size_t capacity)
{
    MUST(capacity >= DS_STATE_SIZE);
    memcpy(blob, state, DS_STATE_SIZE);
    return DS_STATE_SIZE;
}

/* Half of each frame's changes are to the same pages, and half are anywhere. */
static void report_minute(heapd_client *client)
{
    heapd_space_options options = {sizeof options, .profile = HEAPD_PROFILE_CUSTOM};
    unsigned char *state = malloc(DS_STATE_SIZE);
    heapd_rewind *ring = NULL;
    heapd_space *space = NULL;

    MUST(state && heapd_space_create(client, "ds", &options, &space) == 0);
    rng_fill(&(struct rng){1}, state, DS_STATE_SIZE);
    MUST(heapd_set_hooks(space, &(heapd_hooks){sizeof(heapd_hooks), state, .save = state_save}) ==
         0);
    MUST(heapd_rewind_create(space, MIB(512), &ring) == 0);

    double time = TIME_ONCE(for (int frame = 0; frame < MINUTE; frame++) {
        for (size_t i = 0; i < DS_CHANGED_PAGES; i++)
            state[i % 2 ? i * MIB(1) : random_below(&random_state, DS_STATE_SIZE)]++;
        MUST(heapd_rewind_push(ring, -1) == 0);
    });
    MUST(heapd_rewind_count(ring) == MINUTE);
    report_limit("a ring with a minute of a 12.6 MB state, of which 6 pages change in a frame",
                 FIGURE((double)heapd_rewind_bytes(ring), BYTES), MIB(256));
    report_figure("each push, with the emulator's copy of its state", TIME(time / MINUTE));
    heapd_rewind_free(ring);
    free(state);
}

BENCH_GROUP(72, rewind, JUDGED, "Rewind rings")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    heapd_client *client = client_new();

    if (bench_wants("tracking"))
        report_tracking(client);
    if (bench_wants("minute"))
        report_minute(client);
    heapd_disconnect(client);
    test_daemon_free(daemon);
}
