/* A write to guest memory that takes several requests, while the guest changes the range. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <pthread.h>

#define READ_WRITE (HEAPD_PERM_READ | HEAPD_PERM_WRITE)

enum {
    START = 0x08000000,
    SIZE = 16 << 20,
    CHANGED = START + SIZE - 3 * HEAPD_PAGE_SIZE,
};

static heapd_space *guest;

TEST_FIXTURE(fixture_setup, fixture_teardown)

static void control(uint32_t operation, uint32_t address, uint32_t size, uint32_t permissions)
{
    heapd_answer answer;

    OK(heapd_control_memory(guest, operation, address, 0, size, permissions, &answer));
    REQUIRE(answer.result == 0);
}

static void *change_once_written(void *operation)
{
    for (uint32_t first = 0; !first;)
        OK(heapd_read(guest, START, &first, sizeof(first)));
    control(*(uint32_t *)operation, CHANGED, HEAPD_PAGE_SIZE,
            *(uint32_t *)operation == HEAPD_OP_FREE ? 0 : HEAPD_PERM_READ);
    return NULL;
}

TEST_LOOP(a_write_that_has_begun_reaches_every_page_that_is_still_mapped, 2)
{
    static unsigned char data[SIZE];
    uint32_t operation = _i ? HEAPD_OP_FREE : HEAPD_OP_PROTECT;
    heapd_space *tool = NULL;
    pthread_t thread;

    OK(heapd_space_create(client, "guest", NULL, &guest));
    OK(heapd_space_attach(peer_open(HEAP, 0).client, "guest", 0, &tool));
    control(HEAPD_OP_ALLOC, START, SIZE, READ_WRITE);
    REQUIRE(pthread_create(&thread, NULL, change_once_written, &operation) == 0);
    OK(heapd_write(tool, START, memset(data, 1, SIZE), SIZE));
    pthread_join(thread, NULL);
    for (uint32_t address = START; address < START + SIZE; address += HEAPD_PAGE_SIZE) {
        uint8_t byte = 0;

        heapd_load8(tool, address, &byte);
        ck_assert_uint_eq(byte, address != CHANGED || operation == HEAPD_OP_PROTECT);
    }
}
