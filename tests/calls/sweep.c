/* Puts each row through its trials, and checks that no exported call lacks a row. */
#include "tests/calls/sweep.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    MAX_ROWS = 1024,
    STREAMS = 3,
    STORM_INTERVAL_US = 100,
};

static const char *rows[MAX_ROWS];
static size_t row_count;

static heapd_client *client, *emulator;
static heapd_heap *heap;
static heapd_space *tool;
static pthread_t emulator_thread;
static atomic_bool emulator_stops;

static struct {
    enum {
        WITH_NULL,
        IN_CHILD,
        HARASSED,
        FINISHED
    } stage;
    int with_null, in_child;
    unsigned needed, withheld, seen; /* count NEEDED arguments */
    int streams[STREAMS];
} trial;

/* ---- What rows start from ---- */

heapd_client *the_client(void)
{
    return client ? client : (client = client_new());
}

void the_client_forget(void)
{
    client = NULL;
}

heapd_heap *the_heap(void)
{
    return heap ? heap : (heap = must_open(the_client(), "sweep", 0));
}

static void registers_give(void *context, uint32_t *registers)
{
    (void)context;
    registers[0] = 1;
}

static void *emulate(void *space)
{
    OK(heapd_set_hooks(space, &(heapd_hooks){.registers = registers_give}));
    while (!emulator_stops) {
        OK(heapd_frame(space));
        sleep_us(500);
    }
    return NULL;
}

static void storm_mask(int how)
{
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(how, &alarm, NULL);
}

heapd_space *the_tool(void)
{
    if (!tool) {
        emulator = client_new();
        REQUIRE(pthread_create(&emulator_thread, NULL, emulate,
                               space_create(emulator, "running", HEAPD_PROFILE_HLE, 0)) == 0);
        OK(heapd_space_attach(the_client(), "running", 0, &tool));
    }
    return tool;
}

/* ---- The trials ---- */

static void on_signal(int number)
{
    (void)number;
}

static void storm_set(suseconds_t interval_us)
{
    REQUIRE(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, NULL) == 0);
    REQUIRE(!setitimer(ITIMER_REAL, &(struct itimerval){{0, interval_us}, {0, interval_us}}, NULL));
}

static void harassment_begin(void)
{
    for (int i = 0; i < STREAMS; i++)
        trial.streams[i] = fcntl(i, F_DUPFD_CLOEXEC, STREAMS);
    for (int i = 0; i < STREAMS; i++)
        close(i);
    storm_set(STORM_INTERVAL_US);
    storm_mask(SIG_UNBLOCK);
    pthread_cancel(pthread_self());
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
}

static void harassment_end(void)
{
    int state;
    int taken = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    storm_mask(SIG_BLOCK);
    storm_set(0);
    for (int i = 0; i < STREAMS; i++) {
        taken += fcntl(i, F_GETFD) >= 0;
        dup2(trial.streams[i], i);
        close(trial.streams[i]);
    }
    REQUIRE(taken == 0 && state == PTHREAD_CANCEL_ENABLE);
}

bool argument_is_withheld(void)
{
    return trial.stage == WITH_NULL && trial.seen++ == trial.withheld;
}

/* Evaluating the call would carry it out, so its NEEDED arguments are counted in its text. */
void trials_begin(const char *call, int with_null, int in_child)
{
    trial.needed = 0;
    for (const char *at = call; (at = strstr(at, "NEEDED(")); at++)
        trial.needed++;
    trial.stage = trial.needed ? WITH_NULL : IN_CHILD;
    trial.with_null = with_null;
    trial.in_child = in_child;
    trial.withheld = 0;
}

bool trial_begin(void)
{
    trial.seen = 0;
    if (trial.stage == IN_CHILD) {
        pid_t child = process_fork();

        if (child == 0)
            return true;
        REQUIRE(process_wait(child) == 0);
        trial.stage = HARASSED;
    }
    if (trial.stage == HARASSED)
        harassment_begin();
    return trial.stage != FINISHED;
}

void trial_end(int result)
{
    if (trial.stage == WITH_NULL) {
        expect_result(result, trial.with_null, "the call with a NULL", __FILE__, __LINE__);
        trial.stage = ++trial.withheld < trial.needed ? WITH_NULL : IN_CHILD;
    } else if (trial.stage == IN_CHILD) {
        expect_result(result, trial.in_child, "the call in a child", __FILE__, __LINE__);
        _exit(0);
    } else {
        harassment_end();
        expect_result(result, 0, "the harassed call", __FILE__, __LINE__);
        trial.stage = FINISHED;
    }
}

/* A cancellation cannot be taken back, so each row has a thread of its own. */
static void *row_thread(void *row)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    (*(void (**)(void))row)();
    return NULL;
}

void row_perform(void (*row)(void))
{
    pthread_t thread;
    void *outcome = NULL;

    /* Without polling every request sleeps, where a signal finds it. */
    setenv("HEAPD_POLL_US", "0", 1);
    server_start((struct test_daemon_options){0});
    storm_mask(SIG_BLOCK);
    REQUIRE(pthread_create(&thread, NULL, row_thread, &row) == 0);
    REQUIRE(pthread_join(thread, &outcome) == 0);
    ck_assert_msg(outcome != PTHREAD_CANCELED, "the call is a cancellation point");
    ck_assert_msg(trial.stage == FINISHED, "the row has no TRY");
    if (client)
        OK(heapd_sync(client));
    heapd_disconnect(client);
    emulator_stops = true;
    if (emulator)
        pthread_join(emulator_thread, NULL);
    heapd_disconnect(emulator);
    server_stop();
}

/* ---- No call is left out ---- */

void row_enrol(const char *call)
{
    REQUIRE(row_count < MAX_ROWS);
    rows[row_count++] = call;
}

TEST(every_exported_call_has_a_row)
{
    char *exports = file_read(TEST_SOURCE_DIR "/client/exports.txt", NULL);
    size_t count = 0;

    for (const char *call = strtok(exports, "\n"); call; call = strtok(NULL, "\n"), count++) {
        size_t i = 0;

        while (i < row_count && strcmp(rows[i], call) != 0)
            i++;
        ck_assert_msg(i < row_count, "%s has no ROW in tests/calls", call);
    }
    ck_assert_uint_eq(count, row_count);
    free(exports);
}
