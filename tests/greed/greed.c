/* Nobody is harmed by greedy users. The limits and the pools are small here, in the proportions of
 * the defaults, so that each is soon reached. The benchmarks hold these contests at full size. */
#include "tests/greed/contest/contest.h"
#include "tests/support/suite.h"

enum {
    STORE_SIZE = 512
};

static const char settings[] = "[daemon]\ndecay = 10ms\ntotal-quota = 96M\npoll = 0\n"
                               "[quotas]\nclient-quota = 8M\nuser-quota = 32M\n"
                               "[limits]\nconnections = 256\nheaps = 64\nspaces = 32\n"
                               "names = 1024\nholds = 2048\nreserved = 1T\n";

static void setup(void)
{
    /* With root's capabilities, the daemon would have no limit on descriptors in flight. */
    static const char *const wrapper[] = {"prlimit", "--nofile=1024", "setpriv",
                                          "--bounding-set=-all", NULL};

    server_start((struct test_daemon_options){
        .wrapper = wrapper, .config = settings, .store_size = STORE_SIZE});
}

TEST_FIXTURE(setup, server_stop)

#define CONTEST(greed)                                                                             \
    TEST_AS_ROOT(nobody_is_harmed_by_##greed)                                                      \
    {                                                                                              \
        contest_hold(greed);                                                                       \
    }

CONTEST(greed_for_heaps)
CONTEST(greed_for_address_space)
CONTEST(greed_for_names)
CONTEST(greed_for_holds)
CONTEST(greed_for_watches)
CONTEST(greed_for_spaces)
CONTEST(greed_for_blocks)
CONTEST(greed_for_queues)
CONTEST(greed_for_messages)
CONTEST(greed_for_orphans)
CONTEST(greed_for_common_blocks)
CONTEST(greed_for_destroyed_heaps)
CONTEST(greed_for_turns)
CONTEST(greed_for_staged_pages)
CONTEST(greed_for_access_lists)
CONTEST(greed_for_recalls)
CONTEST(greed_for_zeroing)
CONTEST(greed_for_snapshots)
CONTEST(greed_for_abandoned_restores)
CONTEST(greed_for_connections)
CONTEST(greed_for_leases)
CONTEST(greed_for_attachments)
CONTEST(greed_for_unread_descriptors)
CONTEST(greed_for_unread_replies)
CONTEST(greed_for_held_blocks)
CONTEST(greed_for_stray_pages)
CONTEST(greed_for_sparse_blocks)
