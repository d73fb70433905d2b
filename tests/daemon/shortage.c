/* The daemon under limits of its own, with files missing, and with memory that no block uses. */
#include "tests/support/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

TEST_FIXTURE(NULL, server_stop)

static uint64_t resident_of(heapd_client *client)
{
    const heapd_listing *listing = listing_of(client);
    uint64_t resident = 0;

    for (size_t i = 0; i < listing->heap_count; i++)
        resident += listing->heaps[i].resident;
    return resident;
}

#ifndef __SANITIZE_ADDRESS__ /* ASan reserves terabytes. */
TEST(the_daemon_runs_in_4_gib_of_address_space_and_says_which_limit_stops_a_heap)
{
    heapd_heap_options small = {.struct_size = sizeof(small), .reserve = MIB(64)};
    heapd_heap *heap = NULL;

    server_start(
        (struct test_daemon_options){.wrapper = STRINGS("prlimit", "--as=4294967296",
                                                        "--data=536870912", "--fsize=2147483648")});

    heapd_client *client = client_new();
    OK(heapd_open(client, "small", HEAPD_CREATE, &small, &heap));
    must_malloc(heap, 100);
    EXPECT(heapd_open(client, "large", HEAPD_CREATE, NULL, &heap), HEAPD_E_SYSTEM);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "ulimit"));
    heapd_disconnect(client);
}
#endif

TEST(every_client_that_was_admitted_can_resume)
{
    heapd_client *clients[100];
    size_t count = 0;

    server_start((struct test_daemon_options){.wrapper = STRINGS("prlimit", "--nofile=150"),
                                              .store_size = TEST_STORE_SIZE});
    while (heapd_connect(NULL, NULL, &clients[count]) == 0)
        count++;
    EXPECT(heapd_last_error(), HEAPD_E_LIMIT);
    ck_assert_uint_gt(count, 20);
    for (int round = 0; round < 2; round++) {
        server_crash();
        for (size_t i = 0; i < count; i++)
            OK(heapd_sync(clients[i]));
    }
    while (count > 0)
        heapd_disconnect(clients[--count]);
}

/* The wrapper renames the first stored file of one kind, so the daemon cannot find it. */
TEST_LOOP(a_missing_stored_file_costs_only_what_it_held, 3)
{
    static const char *const kinds[] = {"KIND=h", "KIND=r", "KIND=g"};
    heapd_space_options options = {.struct_size = sizeof(options), .heap = "first"};
    heapd_space *space = NULL;
    void *found = NULL;

    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});

    heapd_client *client = client_new();
    heapd_heap *first = must_open(client, "first", HEAPD_PERSISTENT);
    heapd_heap *second = must_open(client, "second", HEAPD_PERSISTENT);
    OK(heapd_hold(first, heapd_publish(first, "value", pattern_new(first, 100, 1)), NULL, NULL));
    OK(RESULT_OF(heapd_publish(second, "value", pattern_new(second, 100, 2))));
    OK(heapd_space_create(client, "guest", &options, &space));
    server->options.env = STRINGS(kinds[_i]);
    server->options.wrapper = STRINGS(
        "sh", "-c",
        "LISTEN_FDNAMES=$(echo $LISTEN_FDNAMES | sed -E s/:${KIND}1/:x1/) exec \"$0\" \"$@\"");
    server_crash();
    server->options.wrapper = NULL;

    ck_assert_ptr_nonnull(strstr(test_daemon_log(server), "is lost"));
    for (int round = 0; round < 2; round++) {
        ck_assert_uint_eq(listing_of(client)->heap_count, _i == 2 ? 2 : 1);
        OK(heapd_lookup(second, "value", &(heapd_ref){0}, &found, NULL));
        pattern_expect(found, 100, 2);
        server_crash();
    }
    heapd_disconnect(client);
}
END_TEST

TEST(blocks_that_each_keep_a_page_resident_count_as_pages)
{
    heapd_block block;

    server_start((struct test_daemon_options){.config = "[quotas]\nuser-quota = 16M\n"});

    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "sparse", HEAPD_DEBUG);
    while (heapd_ref_alloc(heap, 8, 8192, 0, &block) == 0)
        ck_assert_uint_lt(block.offset, MIB(32));
    EXPECT(heapd_last_error(), HEAPD_E_QUOTA);
    ck_assert_uint_gt(resident_of(client), MIB(12));
    ck_assert_uint_lt(resident_of(client), MIB(20));
    heapd_disconnect(client);
}

TEST(freed_pages_do_not_wait_for_decay_far_past_the_cap)
{
    server_start((struct test_daemon_options){
        .config = "[daemon]\ndecay = 1h\n[quotas]\nuser-quota = 40M\n"});

    heapd_client *client = client_new();
    for (char name[] = "a"; name[0] < 'i'; name[0]++) {
        heapd_heap *heap = must_open(client, name, 0);
        heapd_block block;

        OK(heapd_ref_alloc(heap, MIB(20), 0, 0, &block));
        memset(heapd_resolve(heap, block.ref), 1, MIB(20));
        OK(heapd_ref_free(heap, block.ref));
        if (name[0] == 'a')
            ck_assert_uint_ge(resident_of(client), MIB(20));
    }
    WAIT_UNTIL(resident_of(client) < MIB(50));
    heapd_disconnect(client);
}

TEST_LOOP(pages_outside_any_block_go_back_at_a_trim_or_after_the_clients_end, 2)
{
    struct wire stray;
    size_t size = 0;

    server_start((struct test_daemon_options){.config = "[daemon]\ndecay = 10ms\n"});

    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "strays", 0);
    heapd_free(heap, must_malloc(heap, MIB(20)));
    OK(heapd_trim(heap));
    wire_init(&stray, test_daemon_connect(server), NULL);
    wire_hello(&stray, 0);
    memset(wire_map(&stray, BODY(MAP_HEAP), wire_open(&stray, "strays", 0), &size), 1, MIB(40));
    if (_i) {
        OK(heapd_trim(heap));
        ck_assert_uint_lt(resident_of(client), MIB(1));
    }
    wire_deinit(&stray);
    WAIT_UNTIL(resident_of(client) < MIB(1));
    heapd_disconnect(client);
}
END_TEST

TEST(long_requests_that_never_finish_arriving_get_the_next_one_refused_and_end_nobody)
{
    static uint8_t bytes[MAX_TRANSFER];
    struct wire wires[4];
    Heapd__Write write = {.data = {sizeof(bytes), bytes}};
    struct wire *last = &wires[COUNT_OF(wires) - 1];

    server_start((struct test_daemon_options){.config = "[quotas]\nuser-quota = 4M\n"});
    for (struct wire *wire = wires; wire <= last; wire++) {
        wire_init(wire, test_daemon_connect(server), NULL);
        wire_hello(wire, 0);
        wire_put(wire, BODY(WRITE), &write);
        wire->output.end -= wire != last;
        wire_flush(wire);
    }
    ck_assert_int_eq(wire_await(last), HEAPD__ERROR__BUSY);
    ck_assert_uint_eq(last->reply.id, last->last_id);
    wire_must(last, BODY(STATUS), NULL);
    for (struct wire *wire = wires; wire <= last; wire++)
        wire_deinit(wire);
}

TEST(a_client_that_is_disconnected_is_told_why_and_the_peaks_remember_it)
{
    server_start((struct test_daemon_options){0});

    heapd_client *admin = client_new();
    heapd_client *client = client_new();
    must_open(admin, "work", 0);
    must_malloc(must_open(client, "work", 0), MIB(30));
    ck_assert_uint_eq(listing_of(admin)->client_peaks[1] / MIB(1), 30);
    OK(heapd_end_client(admin, status_of(client).client_id));
    EXPECT(heapd_sync(client), HEAPD_E_GONE);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "disconnected it"));
    WAIT_UNTIL(listing_of(admin)->heaps[0].usage.charged == 0);
    ck_assert_uint_eq(listing_of(admin)->heap_peaks[0] / MIB(1), 30);
    ck_assert_uint_eq(listing_of(admin)->user_peaks[0] / MIB(1), 30);
    heapd_disconnect(client);
    heapd_disconnect(admin);
}
