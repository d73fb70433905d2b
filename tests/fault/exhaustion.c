/* The descriptor store fills up, and the daemon or a client runs out of descriptors. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/fault/fixture.h"
#include "tests/support/suite.h"

enum {
    MAX_TENANTS = 64,
    SMALL_STORE = 12,
    BLOCK = 100
};

static struct tenant {
    heapd_client *client;
    heapd_heap *heap;
    void *block;
} tenants[MAX_TENANTS];

TEST_FIXTURE(NULL, service_close)

/* Adds clients, each with a heap and a block, until one is refused. Returns the refusal. */
static int tenants_add(void)
{
    for (unsigned i = 0; i < MAX_TENANTS; i++) {
        struct tenant *tenant = &tenants[i];
        char name[16];

        snprintf(name, sizeof(name), "heap-%u", i);
        int error = heapd_connect(server->socket, NULL, &tenant->client);
        if (error || (error = heapd_open(tenant->client, name, HEAPD_CREATE, NULL, &tenant->heap)))
            return error;
        /* With no descriptor for a lease, a request serves. */
        tenant->block = pattern_new(tenant->heap, BLOCK, i);
    }
    return 0;
}

static void tenants_check_and_remove(void)
{
    ck_assert_ptr_nonnull(tenants[0].block);
    for (unsigned i = 0; i < MAX_TENANTS; i++) {
        if (tenants[i].block) {
            pattern_expect(tenants[i].block, BLOCK, i);
            ck_assert_uint_eq(live_blocks_in(tenants[i].heap), 1);
        }
    }
    for (unsigned i = 0; i < MAX_TENANTS; i++) {
        heapd_disconnect(tenants[i].client);
        tenants[i] = (struct tenant){0};
    }
    service_expect_empty();
}

/* The loops move the limit, so that each kind of descriptor is the one that is refused. */
TEST_LOOP(a_full_store_refuses_and_all_that_it_admitted_survives, 4)
{
    service_open((struct test_daemon_options){.store_size = SMALL_STORE + (unsigned)_i});
    for (int round = 0; round < 2; round++) {
        EXPECT(tenants_add(), HEAPD_E_LIMIT);
        ck_assert_ptr_nonnull(strstr(heapd_last_message(), "descriptor store is full"));
        server_crash();
        tenants_check_and_remove();
    }
}
END_TEST

static void descriptors_limit(pid_t pid, size_t more)
{
    struct rlimit limit;

    REQUIRE(prlimit(pid, RLIMIT_NOFILE, NULL, &limit) == 0);
    limit.rlim_cur = more ? process_descriptors(pid) + more : limit.rlim_max;
    REQUIRE(prlimit(pid, RLIMIT_NOFILE, &limit, NULL) == 0);
}

TEST_LOOP(a_daemon_out_of_descriptors_refuses_and_harms_nobody, 6)
{
    service_open((struct test_daemon_options){0});
    size_t before = process_descriptors(server->pid);
    descriptors_limit(server->pid, 40 + (size_t)_i);

    EXPECT(tenants_add(), HEAPD_E_LIMIT);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "the daemon's descriptors"));
    tenants_check_and_remove();
    WAIT_UNTIL(process_descriptors(server->pid) == before);
}
END_TEST

TEST_LOOP(a_client_out_of_descriptors_is_told_so_and_leaves_nothing_behind, 2)
{
    service_open((struct test_daemon_options){0});
    descriptors_limit(getpid(), 6 + (size_t)_i);
    EXPECT(tenants_add(), HEAPD_E_SYSTEM);
    descriptors_limit(getpid(), 0);
    tenants_check_and_remove();
}
END_TEST
