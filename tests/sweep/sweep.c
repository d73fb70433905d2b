/* Plays a script again and again, with a fault at the first call that can have one, then at the
 * second, and so on until none is left. A step that fails must leave things as they were before it,
 * and one that succeeds must leave them as it does when there is no fault. */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "client/core/call.h"
#include "tests/fault/inject.h"
#include "tests/sweep/digest.h"
#include "tests/sweep/script.h"

enum {
    MAX_SCRIPTS = 64,
    MAX_STEPS = 64,
    /* Under sanitizers a start is slow, so a sweep that needs one each time skips most calls. */
    RESTART_STRIDE = FAULT_SANITIZED ? 7 : 1,
};

heapd_client *client, *peer;

static const struct script *scripts[MAX_SCRIPTS];
static size_t script_count;

/* The script that is being swept. */
static const struct script *script;
static size_t step_count;
static uint64_t digests[MAX_STEPS + 1]; /* before each step, when there is no fault */
static _Atomic bool script_has_ended;
static struct fault *fault;

void script_register(const struct script *new_script)
{
    REQUIRE(script_count < MAX_SCRIPTS);
    scripts[script_count++] = new_script;
}

int script_request(heapd_client *sender, Heapd__Request__BodyCase kind, void *body,
                   Heapd__Reply__BodyCase expected, void *answer)
{
    ((ProtobufCMessage *)body)->descriptor = wire_request_field(kind)->descriptor;

    int error = client_call(sender, kind, body, expected, answer);
    if (!error)
        client_finish(sender);
    return error;
}

static heapd_client *labelled_client(const char *label)
{
    heapd_client_options options = {.struct_size = sizeof(options), .label = label};
    heapd_client *labelled;

    OK(heapd_connect(NULL, &options, &labelled));
    return labelled;
}

static void script_begin(void)
{
    client = labelled_client("client");
    peer = labelled_client("peer");
    if (script->begin)
        script->begin();
    OK(heapd_sync(observer)); /* by which the daemon has done all that followed from that */
}

static void script_end(void)
{
    if (script->end)
        script->end();
    heapd_disconnect(client);
    heapd_disconnect(peer);

    const heapd_listing *listing = listing_of(observer);
    for (size_t i = 0; i < listing->heap_count; i++)
        heapd_destroy(observer, listing->heaps[i].name);
    service_expect_empty();
}

static uint64_t script_digest(void)
{
    return digest_take(observer) + (script->digest ? script->digest() : 0);
}

/* A client that failed to connect, or has disconnected, may take a moment to end. */
static void digest_expect(size_t index, const char *after)
{
    char *what = text_format("the state after %s, with a fault in %s", after, fault->call);

    for (uint64_t start = clock_now_ns(); script_digest() != digests[index];)
        wait_pause(start, __FILE__, __LINE__, what);
    free(what);
}

static void steps_take(size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        expect_result(script->steps[i].take(), 0, script->steps[i].name, script->file, 0);
}

static void script_choose(const struct script *chosen)
{
    script = chosen;
    for (step_count = 0; script->steps[step_count].name; step_count++)
        REQUIRE(step_count < MAX_STEPS);
}

static void daemon_open(void)
{
    /* Polling would make the number of calls depend on time. */
    REQUIRE(setenv("HEAPD_POLL_US", "0", 1) == 0);
    fault = fault_new();
    service_open(
        (struct test_daemon_options){.binary = FAULTY_DAEMON, .config = "[daemon]\npoll = 0\n"});
}

/* Starts the daemon, and learns how things stand after each step. */
static void sweep_open(const struct script *chosen)
{
    daemon_open();
    script_choose(chosen);
    script_begin();
    digests[0] = script_digest();
    for (size_t i = 0; i < step_count; i++) {
        steps_take(i, i + 1);
        OK(heapd_sync(observer));
        digests[i + 1] = script_digest();
    }
    script_end();
}

/* The last is for a daemon that cannot tell whether its earlier replies have been read. */
static bool error_may_come_of_fault(int error)
{
    return error == HEAPD_E_SYSTEM || error == HEAPD_E_NO_DAEMON || error == HEAPD_E_BUSY;
}

/* Returns whether the step failed at first. */
static bool step_take_with_fault(size_t index, enum fault_kind kind)
{
    const struct script_step *step = &script->steps[index];
    bool is_armed = !fault_has_struck(fault);

    fault->kind = kind;
    int error = step->take();
    fault->kind = FAULT_NONE;

    if (error) {
        if (!is_armed || !fault_has_struck(fault) || kind == FAULT_DAEMON_DIES ||
            !error_may_come_of_fault(error))
            test_fail("%s gave %s, with a fault in %s: %s", step->name, heapd_error_name(error),
                      fault->call, heapd_last_message());
        digest_expect(index, step->name);
        steps_take(index, index + 1);
    }
    if (is_armed && fault_has_struck(fault))
        digest_expect(index + 1, step->name);
    return error;
}

static void *daemon_revive(void *unused)
{
    WAIT_UNTIL(script_has_ended || fault_has_struck(fault));
    if (fault_has_struck(fault)) {
        REQUIRE(test_daemon_wait_exit(server) == 128 + SIGKILL);
        test_daemon_restart(server);
    }
    return unused;
}

/* Returns how many steps failed. */
static unsigned script_play(enum fault_kind kind)
{
    unsigned failures = 0;
    pthread_t reviver = 0;

    script_begin();
    script_has_ended = false;
    REQUIRE(kind != FAULT_DAEMON_DIES || pthread_create(&reviver, NULL, daemon_revive, NULL) == 0);
    for (size_t i = 0; i < step_count; i++)
        failures += step_take_with_fault(i, kind);
    OK(heapd_sync(observer)); /* after which no call that was counted is still under way */
    script_has_ended = true;
    REQUIRE(kind != FAULT_DAEMON_DIES || pthread_join(reviver, NULL) == 0);
    digest_expect(step_count, "the last step");
    script_end();
    return failures;
}

static void sweep(enum fault_kind kind, const char *what)
{
    size_t ours = process_descriptors(getpid());
    size_t theirs = process_descriptors(server->pid);
    size_t resumed = kind == FAULT_DAEMON_DIES;
    unsigned failures = 0;
    int64_t calls = 0;

    do {
        fault->countdown = calls += kind == FAULT_DAEMON_DIES ? RESTART_STRIDE : 1;
        failures += script_play(kind);
        /* A client that has resumed has a second socket, which the daemon watches with a pidfd. */
        ck_assert_uint_le(process_descriptors(getpid()), ours + resumed);
        WAIT_UNTIL(process_descriptors(server->pid) <= theirs + 2 * resumed);
    } while (fault_has_struck(fault));
    printf("%s: %s, up to call %" PRId64 ": %u steps failed\n", basename(script->file), what,
           calls - 1, failures);
    /* Fewer would mean that the wrappers have fallen out of the build. */
    ck_assert_int_gt(calls, (int64_t)step_count);
}

void sweep_failures(const struct script *chosen)
{
    sweep_open(chosen);
    sweep(FAULT_DAEMON_FAILS, "the daemon failed");
    sweep(FAULT_LIBRARY_FAILS, "the library failed");
    service_close();
}

void sweep_kills(const struct script *chosen)
{
    sweep_open(chosen);
    sweep(FAULT_DAEMON_DIES, "the daemon died");
    service_close();
}

/* Each start gets further than the one before, with whatever that one left. */
static void recovery_sweep(enum fault_kind kind, size_t steps_taken)
{
    int64_t calls = 0;

    do {
        if (server->pid)
            test_daemon_kill(server);
        fault->countdown = calls += RESTART_STRIDE;
        if (fault_launch(fault, kind, server))
            digest_expect(steps_taken, "recovery");
    } while (fault_has_struck(fault));
    ck_assert_int_gt(calls, RESTART_STRIDE);
}

void sweep_recovery(const struct script *chosen)
{
    sweep_open(chosen);

    size_t middle = step_count * 2 / 3;
    script_begin();
    steps_take(0, middle);
    recovery_sweep(FAULT_DAEMON_FAILS, middle);
    recovery_sweep(FAULT_DAEMON_DIES, middle);
    steps_take(middle, step_count);
    digest_expect(step_count, "the last step");
    script_end();
    service_close();
}

TEST(the_scripts_send_every_request_that_changes_anything)
{
    const ProtobufCMessageDescriptor *request = &heapd__request__descriptor;
    unsigned missing = 0;

    daemon_open();
    fault->countdown = INT64_MAX;
    for (size_t i = 0; i < script_count; i++) {
        script_choose(scripts[i]);
        script_begin();
        fault->kind = FAULT_DAEMON_DIES;
        steps_take(0, step_count);
        fault->kind = FAULT_NONE;
        script_end();
    }
    ck_assert(fault->requests[BODY(ALLOCATE)].changes);
    for (const ProtobufCFieldDescriptor *field = request->fields;
         field < request->fields + request->n_fields; field++) {
        if (fault->requests[field->id].changes && !fault->requests[field->id].was_sent) {
            printf("no step in tests/sweep/scripts sends %s\n", field->name);
            missing++;
        }
    }
    ck_assert_uint_eq(missing, 0);
    service_close();
}
