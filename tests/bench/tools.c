/* Frames, checkpoints and scans of a full 64 MiB guest, against one memcpy of it and scanmem. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/bench/bench.h"

enum {
    CHANGED_PAGES = 1500,
    NEEDLE = 123456789,
    NEEDLES = 100
};

#define NEEDLE_TEXT "123456789"

static struct full_guest guest;
static unsigned char *copy;

static double memcpy_time(void)
{
    return TIME_ONCE(memcpy(copy, guest.host, guest.size); KEEP(copy));
}

/* Whether other pages change each time, which scatters a checkpoint's pages in memory. */
static bool changes_wander;

/* One byte at a random place in each of so many different pages. */
static void guest_change(void)
{
    static uint64_t random = 1;
    uint32_t stride = guest.size / HEAPD_PAGE_SIZE / CHANGED_PAGES * HEAPD_PAGE_SIZE;

    for (uint32_t i = 0; i < CHANGED_PAGES; i++)
        guest.host[i * stride + random_below(&random, changes_wander ? stride : HEAPD_PAGE_SIZE)]++;
}

static double push_time(heapd_rewind *ring)
{
    guest_change();
    return TIME_ONCE(MUST(heapd_rewind_push(ring, -1) == 0));
}

static double rewind_time(heapd_rewind *ring)
{
    guest_change();
    return TIME_ONCE(MUST(heapd_rewind_restore(ring, 0, -1) == 0));
}

static void report_full_ring(heapd_rewind *ring, const char *who, bool wander)
{
    const char *which = wander ? "other" : "the same";

    changes_wander = wander;
    for (int i = 0; i < 30; i++)
        push_time(ring);
    report_duel(label("%s checkpoint, ring full; %s 1,500 pages change each time", who, which),
                "memcpy of the guest", DUEL(push_time(ring), memcpy_time()), AT_MOST(1.2));
    report_duel(label("%s rewind of them", who), "memcpy of the guest",
                DUEL(rewind_time(ring), memcpy_time()), AT_MOST(1.2));
}

static void report_ring(heapd_space *space, const char *who)
{
    heapd_rewind *ring = NULL;

    changes_wander = false;
    MUST(heapd_rewind_create(space, MIB(128), &ring) == 0);
    report_figure(label("%s first checkpoint", who), TIME(push_time(ring)));
    report_duel(label("%s checkpoint of 1,500 changed pages, into new memory", who),
                "memcpy of the guest", DUEL(push_time(ring), memcpy_time()), AT_MOST(1.2));
    report_full_ring(ring, who, false);
    report_full_ring(ring, who, true);
    heapd_rewind_free(ring);
}

static void report_files(const struct test_daemon *daemon)
{
    char *path = text_format("%s/guest.checkpoint", daemon->folder);
    heapd_checkpoint *checkpoint = NULL;

    MUST(heapd_checkpoint_save(guest.space, NULL, -1, &checkpoint) == 0);
    report_figure("writing a checkpoint file, incompressible",
                  TIME(TIME_ONCE(MUST(heapd_checkpoint_write_file(checkpoint, path) == 0))));
    heapd_checkpoint_free(checkpoint);
    report_figure("reading it",
                  TIME(TIME_ONCE(MUST(heapd_checkpoint_read_file(path, &checkpoint) == 0))));
    heapd_checkpoint_free(checkpoint);
    free(path);
}

static atomic_bool emulator_stops;

static void *emulator_run(void *unused)
{
    /* Frames come often, but leave the tool and the daemon their cores. */
    for (; !emulator_stops; measure_sleep(50e-6))
        MUST(heapd_frame(guest.space) == 0);
    return unused;
}

static void report_tool_on_running_guest(void)
{
    heapd_client *client = client_new();
    heapd_space *tool = NULL;
    uint32_t value = 0;
    heapd_access read = {HEAPD_ACCESS_READ, guest.address, sizeof value, &value};
    pthread_t emulator;

    emulator_stops = false;
    MUST(pthread_create(&emulator, NULL, emulator_run, NULL) == 0);
    MUST(heapd_space_attach(client, "full", 0, &tool) == 0);
    report_figure("a tool's batch of one read",
                  TIME(MEDIAN_OF(TIME_EACH(MUST(heapd_batch(tool, &read, 1, -1, NULL) == 0)))));
    report_figure("a tool's pause and resume",
                  TIME(MEDIAN_OF(TIME_EACH(
                      MUST(heapd_pause(tool, -1) == 0 && heapd_resume(tool, false) == 0)))));
    report_ring(tool, "a tool's");
    emulator_stops = true;
    MUST(pthread_join(emulator, NULL) == 0);
    heapd_disconnect(client);
}

/* A process whose only large mapping is a private copy of the guest, as an emulator's would be. */
static pid_t scanmem_target_start(void)
{
    atomic_bool *ready = measure_shared(sizeof *ready);
    pid_t child = process_fork();

    if (child == 0) {
        /* Where Yama restricts ptrace, this lets the benchmark's other children in. */
        prctl(PR_SET_PTRACER, getppid());
        copy = malloc(guest.size);
        MUST(copy);
        KEEP(memcpy(copy, guest.host, guest.size));
        *ready = true;
        for (;;)
            pause();
    }
    WAIT_UNTIL(*ready);
    munmap(ready, sizeof *ready);
    return child;
}

static double scanmem_time(pid_t target)
{
    char *pid = text_format("%d", target);
    struct program program;
    double elapsed =
        TIME_ONCE(program = program_run(STRINGS("scanmem", "--pid", pid),
                                        "option scan_data_type int32\n" NEEDLE_TEXT "\nexit\n"));

    const char *count = strstr(program.err, "we currently have ");

    /* It may also find the number in this program's own code and stack. */
    if (!count || strtol(count + strcspn(count, "0123456789"), NULL, 10) / NEEDLES != 1)
        test_fail("scanmem did not scan exactly one guest:\n%s", text_tail(program.err));
    program_free(&program);
    free(pid);
    return elapsed;
}

static char *scan_state;

/* What one more scan adds to a session that has the guest mapped already. */
static double scan_in_session_time(void)
{
    char *line = text_format("guest scan full " NEEDLE_TEXT " --state %s\n", scan_state);
    char *lines = text_format("%s%s%s%s%s", line, line, line, line, line);
    double one = TIME_ONCE(bench_run(HEAPCTL("batch"), line));
    double five = TIME_ONCE(bench_run(HEAPCTL("batch"), lines));

    free(line);
    free(lines);
    return (five - one) / 4;
}

static double scan_command_time(void)
{
    struct program program;
    double elapsed = TIME_ONCE(
        program = program_run(
            HEAPCTL("--json", "guest", "scan", "full", NEEDLE_TEXT, "--state", scan_state), NULL));
    const char *count = strstr(program.out, "\"count\":");

    MUST(count && strtol(strchr(count, ':') + 1, NULL, 10) == NEEDLES);
    program_free(&program);
    return elapsed;
}

static void report_scans(const struct test_daemon *daemon)
{
    scan_state = text_format("%s/full.scan", daemon->folder);
    for (uint32_t i = 0; i < NEEDLES; i++)
        MUST(heapd_store32(guest.space, guest.address + i * (guest.size / NEEDLES & ~3U), NEEDLE) ==
             0);

    report_duel("a first scan for a 32-bit value, in a session", "memcpy of the guest",
                DUEL(scan_in_session_time(), memcpy_time()), AT_MOST(2));
    report_duel("the same as a command, from start to exit", "memcpy of the guest",
                DUEL(scan_command_time(), memcpy_time()), AT_MOST(2));

    pid_t target = scanmem_target_start();

    report_duel("the same", "scanmem, from start to exit",
                DUEL(scan_command_time(), scanmem_time(target)), AT_LEAST(10));
    process_kill(target);
    free(scan_state);
}

BENCH_GROUP(70, tools, JUDGED, "Frames, checkpoints and scans of a full 64 MiB guest")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    heapd_client *client = client_new();

    guest = bench_full_guest(client, "full", 0);
    /* A fork would make it copy-on-write, and the next memcpy ten times too slow. */
    copy = mmap(NULL, guest.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(copy != MAP_FAILED && madvise(copy, guest.size, MADV_DONTFORK) == 0);
    memcpy_time();
    report_limit("heapd_frame with nobody waiting",
                 TIME(MEDIAN_OF(TIME_EACH(MUST(heapd_frame(guest.space) == 0)))), 20e-9);
    if (bench_wants("checkpoints")) {
        report_ring(guest.space, "the owner's");
        report_tool_on_running_guest();
        report_files(daemon);
    }
    if (bench_wants("scans"))
        report_scans(daemon);
    munmap(copy, guest.size);
    heapd_disconnect(client);
    test_daemon_free(daemon);
}
