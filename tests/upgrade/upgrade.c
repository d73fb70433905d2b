/* This build takes over from the released daemon, under a program from the time of the release. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/fault/inject.h"
#include "tests/support/guest.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"
#include "tests/upgrade/veteran/veteran.h"

#define RELEASED_DAEMON RELEASE_DIR "/bin/heapd"
#define RELEASED_LIBRARY_DIR RELEASE_DIR "/lib"

enum {
    /* So many of the calls of a start each get a fault in an upgrade of their own. */
    SAMPLED_CALLS = 12
};

static const char settings[] = "[daemon]\ndecay = 1min\n"
                               "[quotas]\nclient-quota = 96M\n"
                               "[limits]\nnames = 1234\n";

static pid_t veteran;
static int veterans_socket;
static char *checkpoint_path;

/* A client whose reply was lost with the old daemon. */
static struct wire unanswered;
static Heapd__Allocate unanswered_request;
static uint64_t unanswered_ref;

static void veteran_do(enum phase phase)
{
    char byte = (char)phase;

    if (send(veterans_socket, &byte, 1, MSG_NOSIGNAL) != 1 || read(veterans_socket, &byte, 1) != 1)
        test_fail("the veteran failed in phase '%c'", phase);
}

static void veteran_start(const char *library_folder)
{
    static const char program[] = TEST_BIN_DIR "/veteran";
    char *variable = text_format("LD_LIBRARY_PATH=%s", library_folder);
    int pair[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0);
    veteran = process_spawn(STRINGS("env", variable, program, library_folder, checkpoint_path),
                            pair[1], pair[1], -1);
    veterans_socket = pair[0];
    close(pair[1]);
    free(variable);
}

/* Fills a daemon and ends it. The settings' file is spoilt, so the next must use the kept ones. */
static void before_upgrade(const char *daemon, const char *library_folder,
                           void (*end)(struct test_daemon *))
{
    server_start((struct test_daemon_options){
        .binary = daemon, .config = settings, .store_size = TEST_STORE_SIZE});
    checkpoint_path = text_format("%s/checkpoint", server->folder);
    veteran_start(library_folder);
    veteran_do(PHASE_FILL);

    wire_init(&unanswered, test_daemon_connect(server), NULL);
    wire_hello(&unanswered, 0);
    unanswered_request = (Heapd__Allocate){.heap = wire_open(&unanswered, "wire", 0), .size = 1};
    unanswered_ref = wire_must(&unanswered, BODY(ALLOCATE), &unanswered_request)->block->ref;

    end(server);
    veteran_do(PHASE_GAP);
    test_daemon_reload(server, "spoilt\n");
    server->options.binary = NULL;
}

static void kept_reply_check(void)
{
    wire_resume(&unanswered, test_daemon_connect(server));
    ck_assert_uint_eq(wire_must(&unanswered, BODY(ALLOCATE), &unanswered_request)->block->ref,
                      unanswered_ref);
    wire_deinit(&unanswered);
}

static void name_check(heapd_client *newcomer)
{
    heapd_heap *heap = must_open(newcomer, VETERAN_HEAP, 0);
    heapd_ref ref;
    void *block;

    OK(heapd_lookup(heap, VETERAN_NAME, &ref, &block, NULL));
    pattern_expect(block, VETERAN_NAME_SIZE, VETERAN_NAME_TAG);
    OK(heapd_validate(heap));
    heapd_close(heap);
}

static void checkpoint_check(heapd_client *newcomer)
{
    heapd_checkpoint *checkpoint;
    heapd_space *old;
    heapd_space *fresh = space_create(newcomer, "fresh", HEAPD_PROFILE_OLD3DS, 0);

    OK(heapd_space_attach(newcomer, VETERAN_SPACE, 0, &old));
    ck_assert_uint_eq(load(old, VETERAN_GUEST_ADDRESS), VETERAN_LIVE_WORD);
    OK(heapd_checkpoint_read_file(checkpoint_path, &checkpoint));
    OK(heapd_checkpoint_restore(old, checkpoint, FOR_EVER));
    OK(heapd_checkpoint_restore(fresh, checkpoint, FOR_EVER));
    ck_assert_uint_eq(load(old, VETERAN_GUEST_ADDRESS), VETERAN_SAVED_WORD);
    ck_assert_uint_eq(load(fresh, VETERAN_GUEST_ADDRESS), VETERAN_SAVED_WORD);
    ck_assert_uint_eq(info_of(fresh).used, info_of(old).used);
    heapd_checkpoint_free(checkpoint);
    heapd_space_close(fresh);
    heapd_space_close(old);
}

static bool only_one_client_is_left(heapd_client *newcomer)
{
    const heapd_listing *listing = listing_of(newcomer);

    return listing->client_count == 1 && listing->heap_count == 0 &&
           listing->users[0].usage.charged == 0;
}

static void after_upgrade(void)
{
    heapd_client *newcomer = client_new();
    heapd_status status = status_of(newcomer);

    ck_assert(status.quota == MIB(96) && status.max_names == 1234 && status.decay_ms == 60000);
    kept_reply_check();
    name_check(newcomer);
    veteran_do(PHASE_CHECK);
    checkpoint_check(newcomer);

    veteran_do(PHASE_CLEAR);
    ck_assert_int_eq(process_wait(veteran), EXIT_SUCCESS);
    WAIT_UNTIL(only_one_client_is_left(newcomer));
    WAIT_UNTIL(test_daemon_stored(server) == STORED_FOR_ONE_CLIENT);
    heapd_disconnect(newcomer);
    close(veterans_socket);
    free(checkpoint_path);
    server_stop();
}

TEST(an_upgrade_keeps_everything)
{
    before_upgrade(RELEASED_DAEMON, RELEASED_LIBRARY_DIR, test_daemon_terminate);
    test_daemon_restart(server);
    after_upgrade();
}

TEST(an_upgrade_between_two_crashes_keeps_everything)
{
    before_upgrade(RELEASED_DAEMON, RELEASED_LIBRARY_DIR, test_daemon_kill);
    test_daemon_restart(server);
    server_crash();
    after_upgrade();
}

TEST(the_released_library_works_with_a_new_daemon)
{
    before_upgrade(NULL, RELEASED_LIBRARY_DIR, test_daemon_kill);
    test_daemon_restart(server);
    after_upgrade();
}

/* A package's upgrade replaces the library, but leaves a user's own daemon running. */
TEST(the_new_library_works_with_the_released_daemon_and_through_its_upgrade)
{
    before_upgrade(RELEASED_DAEMON, LIBRARY_DIR, test_daemon_terminate);
    test_daemon_restart(server);
    after_upgrade();
}

TEST_LOOP(the_new_library_restores_with_the_released_daemon, 2)
{
    heapd_checkpoint *checkpoint;

    server_start((struct test_daemon_options){.binary = RELEASED_DAEMON});

    heapd_client *client = client_new();
    heapd_space *space = space_create(client, "game", HEAPD_PROFILE_HLE,
                                      _i ? HEAPD_SPACE_OWNERLESS : HEAPD_SPACE_KEEP);
    OK(heapd_store32(space, DATA, 1));
    OK(heapd_checkpoint_save(space, NULL, FOR_EVER, &checkpoint));
    OK(heapd_store32(space, DATA, 2));
    OK(heapd_checkpoint_restore(space, checkpoint, FOR_EVER));
    ck_assert_uint_eq(load(space, DATA), 1);
    EXPECT(heapd_bank_write(space, 1, DATA, "x", 1), HEAPD_E_VERSION);
    heapd_checkpoint_free(checkpoint);
    heapd_disconnect(client);
}

TEST(a_program_built_against_the_released_header_runs_on_the_new_library)
{
    before_upgrade(NULL, LIBRARY_DIR, test_daemon_kill);
    test_daemon_restart(server);
    after_upgrade();
}

/* Each start gets one call further than the one before, with whatever that one left. */
TEST_LOOP(an_upgrade_survives_a_fault_at_each_call_in_turn, 2)
{
    enum fault_kind kind = _i ? FAULT_DAEMON_FAILS : FAULT_DAEMON_DIES;
    struct fault *fault = fault_new();
    int64_t calls = 0;

    before_upgrade(RELEASED_DAEMON, RELEASED_LIBRARY_DIR, test_daemon_kill);
    server->options.binary = FAULTY_DAEMON;
    do
        fault->countdown = ++calls;
    while (!fault_launch(fault, kind, server));
    printf("the daemon served with a fault at call %" PRId64 "\n", calls);
    ck_assert_int_gt(calls, 1);
    after_upgrade();
}

/* Returns the number of calls that the first start made. */
static int64_t upgrade_with_kill(struct fault *fault, int64_t at_call)
{
    before_upgrade(RELEASED_DAEMON, RELEASED_LIBRARY_DIR, test_daemon_kill);
    server->options.binary = FAULTY_DAEMON;
    fault->countdown = at_call;
    if (!fault_launch(fault, FAULT_DAEMON_DIES, server))
        test_daemon_restart(server);
    after_upgrade();
    return at_call - fault->countdown;
}

TEST(an_upgrade_survives_one_kill_anywhere_in_its_start)
{
    struct fault *fault = fault_new();
    struct rng rng = rng_seed(0);
    uint64_t stride = (uint64_t)upgrade_with_kill(fault, INT64_MAX) / SAMPLED_CALLS;

    ck_assert_uint_gt(stride, 0);
    for (uint64_t i = 0; i < SAMPLED_CALLS; i++)
        upgrade_with_kill(fault, (int64_t)(i * stride + rng_between(&rng, 1, stride)));
}
