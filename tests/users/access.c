/* What a heap's mode and the settings allow to clients of other users. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALICE = 61001,
    BOB = 61002,
    TEAM = 61100,
    MONITORS = 61200
};

#define ALICES "61001/notes"

static heapd_ref secret;

/* Runs a function in a process of that user, with `client` connected. */
static int run_as(uid_t uid, gid_t extra_group, void (*act)(void))
{
    pid_t pid = process_fork();

    if (pid == 0) {
        signal(SIGSEGV, SIG_DFL);
        process_become(uid, extra_group);
        client = client_new();
        act();
        heapd_disconnect(client);
        _exit(0);
    }
    return process_wait(pid);
}

static int open_alices(unsigned flags)
{
    return heapd_open(client, ALICES, flags, NULL, &heap);
}

static void publish_secret(void)
{
    REQUIRE(heapd_open(client, "notes", HEAPD_CREATE, NULL, &heap) == 0);
    REQUIRE(heapd_publish(heap, "secret", memcpy(must_malloc(heap, 6), "hello", 6)));
    REQUIRE(heapd_chgrp(client, "notes", MONITORS) == HEAPD_E_DENIED);
    REQUIRE(heapd_chgrp(client, "notes", TEAM) == 0);
}

static void setup(void)
{
    fixture_setup();
    fixture_configure("[daemon]\nmonitor-group = 61200\n[user 61002]\nmax-client-quota = 100M\n");
    REQUIRE(run_as(ALICE, TEAM, publish_secret) == 0);
}

TEST_FIXTURE(setup, fixture_teardown)

static size_t heaps_listed(size_t clients)
{
    heapd_listing *listing = NULL;

    REQUIRE(heapd_list(client, &listing) == 0 && listing->client_count == clients);

    size_t count = listing->heap_count;
    free(listing);
    return count;
}

static void see_nothing(void)
{
    REQUIRE(open_alices(HEAPD_READ_ONLY) == HEAPD_E_NOT_FOUND);

    char *hidden = strdup(heapd_last_message());
    REQUIRE(heapd_open(client, "61001/nones", HEAPD_READ_ONLY, NULL, &heap) == HEAPD_E_NOT_FOUND);
    strstr(hidden, "notes")[2] = 'n';
    REQUIRE(strcmp(hidden, heapd_last_message()) == 0);
    free(hidden);

    REQUIRE(open_alices(HEAPD_CREATE | HEAPD_EXCLUSIVE) == HEAPD_E_DENIED);
    REQUIRE(heapd_destroy(client, ALICES) == HEAPD_E_NOT_FOUND);
    REQUIRE(heapd_chmod(client, ALICES, 0666) == HEAPD_E_NOT_FOUND);
    REQUIRE(heaps_listed(1) == 0);
}

TEST_AS_ROOT(by_default_another_user_cannot_tell_that_a_heap_exists)
{
    ck_assert_int_eq(run_as(BOB, TEAM, see_nothing), 0);
}

static void use_own_name(void)
{
    REQUIRE(heapd_open(client, "notes", HEAPD_CREATE | HEAPD_EXCLUSIVE, NULL, &heap) == 0);
    REQUIRE(heapd_lookup(heap, "secret", &secret, NULL, NULL) == HEAPD_E_NOT_FOUND);
}

TEST_AS_ROOT(each_user_has_names_of_their_own)
{
    ck_assert_int_eq(run_as(BOB, 0, use_own_name), 0);
}

static char *look_up_secret(void)
{
    void *text = NULL;

    REQUIRE(open_alices(HEAPD_READ_ONLY) == 0 &&
            heapd_lookup(heap, "secret", &secret, &text, NULL) == 0);
    REQUIRE(strcmp(text, "hello") == 0);
    return text;
}

static void fail_to_reopen_for_writing(void)
{
    unsigned heaps = 0;

    for (int descriptor = 0; descriptor < 100; descriptor++) {
        char *path = text_format("/proc/self/fd/%d", descriptor);
        bool is_read_only_memfd = fcntl(descriptor, F_GET_SEALS) > 1 &&
                                  (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;

        REQUIRE(!is_read_only_memfd || open(path, O_RDWR) < 0);
        heaps += is_read_only_memfd;
        free(path);
    }
    REQUIRE(heaps == 1);
}

static void only_read(void)
{
    REQUIRE(open_alices(0) == HEAPD_E_DENIED);

    char *text = look_up_secret();
    REQUIRE(!heapd_malloc(heap, 1) && heapd_last_error() == HEAPD_E_READ_ONLY);
    REQUIRE(heapd_ref_write(heap, secret, 0, "x", 1) == HEAPD_E_READ_ONLY);
    REQUIRE(heapd_ref_free(heap, secret) == HEAPD_E_READ_ONLY);
    REQUIRE(heapd_unpublish(heap, "secret") == HEAPD_E_READ_ONLY);
    REQUIRE(heapd_sweep(heap, 0, NULL, NULL) == HEAPD_E_READ_ONLY);
    REQUIRE(heapd_chmod(client, ALICES, 0666) == HEAPD_E_DENIED &&
            heapd_destroy(client, ALICES) == HEAPD_E_DENIED);
    REQUIRE(mprotect(text - (uintptr_t)text % KIB(64), KIB(64), PROT_READ | PROT_WRITE) < 0);
    fail_to_reopen_for_writing();
    REQUIRE(heaps_listed(1) == 1);
    *(volatile char *)text = 'x';
}

TEST_AS_ROOT(a_supplementary_group_is_held_to_reading_by_the_kernel)
{
    ck_assert_int_eq(heapd_chmod(client, ALICES, 0640), 0);
    ck_assert_int_eq(run_as(BOB, 0, see_nothing), 0);
    ck_assert_int_eq(run_as(BOB, TEAM, only_read), 128 + SIGSEGV);
}

static void write_too(void)
{
    REQUIRE(open_alices(0) == 0 && heapd_publish(heap, "secret", must_malloc(heap, 1)));
}

TEST_AS_ROOT(the_mode_can_let_others_write)
{
    ck_assert_int_eq(heapd_chmod(client, ALICES, 0606), 0);
    ck_assert_int_eq(run_as(BOB, TEAM, see_nothing), 0);
    ck_assert_int_eq(run_as(BOB, 0, write_too), 0);
}

static void monitor(void)
{
    REQUIRE(heaps_listed(3) == 2);
    REQUIRE(open_alices(HEAPD_READ_ONLY) == HEAPD_E_NOT_FOUND);
}

TEST_AS_ROOT(the_monitoring_group_sees_all_accounting_and_no_contents)
{
    ck_assert_int_eq(run_as(BOB, MONITORS, monitor), 0);
}

TEST_AS_ROOT(root_administers_everything)
{
    look_up_secret();
    ck_assert_int_eq(heapd_destroy(client, ALICES), 0);
}

static void ask_for_quotas(void)
{
    heapd_client_options options = {.struct_size = sizeof(options),
                                    .quota = getuid() == BOB ? MIB(100) : MIB(1024)};

    REQUIRE(heapd_connect(server->socket, &options, &client) == 0);
    options.quota++;
    REQUIRE(heapd_connect(server->socket, &options, &client) == HEAPD_E_QUOTA);
}

TEST_AS_ROOT(a_higher_quota_is_granted_only_as_the_administrator_allows)
{
    ck_assert_int_eq(run_as(ALICE, 0, ask_for_quotas), 0);
    ck_assert_int_eq(run_as(BOB, 0, ask_for_quotas), 0);
}
