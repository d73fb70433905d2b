/* A private daemon for each test, which the programs that it starts find by $HEAPD_SOCKET. */
#pragma once

#include <heapd.h>

#include "tests/support/daemon.h"
#include "tests/support/process.h"
#include "tests/support/suite.h"

extern struct test_daemon *fixture_daemon;
extern heapd_client *client;

void fixture_setup(void);
void fixture_teardown(void);

#define assert_ok(call) ck_assert_msg((call) == 0, "%s: %s", #call, heapd_last_message())

/* The caller frees the blocks. */
heapd_snapshot_block *take_snapshot(heapd_heap *heap, heapd_snapshot_summary *summary);
