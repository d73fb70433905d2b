/* What another user may do with a space. */
#include <unistd.h>

#include "tests/client/fixture.h"
#include "tests/support/guest.h"
#include "tests/support/suite.h"

TEST_FIXTURE(fixture_setup, fixture_teardown)

/* Returns what attaching gives another user, whose listing must agree. */
static int stranger_attach(unsigned flags)
{
    pid_t pid = process_fork();

    if (pid == 0) {
        heapd_space_info *spaces;
        heapd_space *space;
        size_t count;

        process_become(54321, 0);
        client = client_new();
        OK(heapd_list_spaces(client, &spaces, &count));
        int error = heapd_space_attach(client, "0/game", flags, &space);
        REQUIRE(count == (error != HEAPD_E_NOT_FOUND));
        REQUIRE(heapd_space_destroy(client, "0/game") ==
                (count ? HEAPD_E_DENIED : HEAPD_E_NOT_FOUND));
        _exit(-error);
    }
    return -process_wait(pid);
}

TEST_AS_ROOT(the_heaps_mode_governs_its_spaces)
{
    space_create(client, "game", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS);
    ck_assert_int_eq(stranger_attach(HEAPD_READ_ONLY), HEAPD_E_NOT_FOUND);
    OK(heapd_chmod(client, "game", 0644));
    ck_assert_int_eq(stranger_attach(HEAPD_READ_ONLY), 0);
    ck_assert_int_eq(stranger_attach(0), HEAPD_E_DENIED);
    OK(heapd_chmod(client, "game", 0666));
    ck_assert_int_eq(stranger_attach(0), 0);
}
