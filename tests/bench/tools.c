/* Frames, checkpoints and scans of a full 64 MiB guest, against one memcpy of it and scanmem. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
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

static void *emulator_main(void *unused)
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
    MUST(pthread_create(&emulator, NULL, emulator_main, NULL) == 0);
    MUST(heapd_space_attach(client, "full", 0, &tool) == 0);
    report_figure("a tool's access list of one read",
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
    atomic_bool *ready = process_shared_memory(sizeof *ready);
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

/* A scan to time, and the untimed one that it narrows, if any. */
static const struct scan_kind {
    const char *scan, *after;
} scan_kinds[] = {
    {NEEDLE_TEXT " --align 1", NULL},
    {NEEDLE_TEXT " --type u64be --align 1", NULL},
    {"7 --type u8", NULL},
    {"1000..2000 --type u16be", NULL},
    {"1000..9999", NULL},
    {"1000..9999 --type i32be --align 1", NULL},
    {"99.5..100.5 --type f32", NULL},
    {"99.5..100.5 --type f64be --align 1", NULL},
    {">0xffff0000", NULL},
    {"<1000 --type u64", NULL},
    {"'Hyrule Field' --type text", NULL},
    {"'Hyrule Field' --type utf16", NULL},
    {"'15 ?? 5b 07' --type bytes", NULL},
    {NEEDLE_TEXT " --in 0x08000000..0x0fffffff", NULL},
    {"less --by 1", "7 --type u8"},
    {"less --by 1", "any"},
    {"changed --by 0.5", "any --type f32"},
    {"more --by 1", "any --type u16be --align 1"},
};

/* Scans that keep most of a random guest must write all of it to their state file. */
static const struct scan_kind dense_scan_kinds[] = {
    {"any", NULL}, {">1000", NULL}, {"unchanged", "any"}};

struct script {
    FILE *commands, *answers;
    pid_t pid;
};

static struct script script_start(void)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    pid_t pid = process_fork();
    if (pid == 0) {
        dup2(ends[1], STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        MUST(execl(TEST_BIN_DIR "/heapctl", "heapctl", "batch", NULL) == 0);
    }
    close(ends[1]);
    return (struct script){fdopen(dup(ends[0]), "w"), fdopen(ends[0], "r"), pid};
}

static void script_scan(const struct script *script, const char *scan)
{
    char answer[4096];

    fprintf(script->commands, "guest scan full %s --state %s\n", scan, scan_state);
    fflush(script->commands);
    MUST(fgets(answer, sizeof answer, script->answers) && strstr(answer, "\"ok\":true"));
}

static double scan_kind_time(const struct script *script, const struct scan_kind *kind)
{
    if (kind->after)
        script_scan(script, kind->after);
    return TIME_ONCE(script_scan(script, kind->scan));
}

static void report_scan_kinds(const struct script *script, const struct scan_kind *kinds,
                              size_t count, double most)
{
    for (const struct scan_kind *kind = kinds; kind < kinds + count; kind++)
        report_duel(label("scan %s%s%s, in a script", kind->scan, kind->after ? " after " : "",
                          kind->after ? kind->after : ""),
                    "memcpy of the guest", DUEL(scan_kind_time(script, kind), memcpy_time()),
                    AT_MOST(most));
}

static void report_scans_in_a_script(void)
{
    struct script script = script_start();

    script_scan(&script, NEEDLE_TEXT);
    report_scan_kinds(&script, &(struct scan_kind){NEEDLE_TEXT, NULL}, 1, 2);
    report_scan_kinds(&script, scan_kinds, COUNT_OF(scan_kinds), 3);
    report_scan_kinds(&script, dense_scan_kinds, COUNT_OF(dense_scan_kinds), 3);
    fclose(script.commands);
    fclose(script.answers);
    process_kill(script.pid);
    unlink(scan_state);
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

    report_scans_in_a_script();
    report_duel("a scan for a 32-bit value as a command, from start to exit", "memcpy of the guest",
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
