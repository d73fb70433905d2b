/* A request that is sent again after a restart takes effect once. */
#include "tests/support/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

TEST(a_write_that_is_sent_again_does_not_undo_a_later_one)
{
    struct wire wire;
    heapd_block block;

    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});
    heapd_client *other = client_new();
    heapd_heap *heap = must_open(other, "shared", 0);
    OK(heapd_ref_alloc(heap, 16, 0, true, &block));
    char *text = heapd_resolve(heap, block.ref);

    wire_init(&wire, test_daemon_connect(server), NULL);
    wire_hello(&wire, 0);
    Heapd__Write write = {
        .heap = wire_open(&wire, "shared", 0), .ref = block.ref, .data = bytes_of("early")};
    wire_must(&wire, BODY(WRITE), &write);
    ck_assert_str_eq(text, "early");
    OK(heapd_ref_write(heap, block.ref, 0, "later", strlen("later")));

    server_crash();
    wire_resume(&wire, test_daemon_connect(server));
    wire_must(&wire, BODY(WRITE), &write);
    ck_assert_str_eq(text, "later");

    /* Under a new id it is a new request. */
    wire_must(&wire, BODY(WRITE), &write);
    ck_assert_str_eq(text, "early");
    wire_deinit(&wire);
    heapd_disconnect(other);
    server_stop();
}
