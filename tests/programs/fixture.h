/* A private daemon and a client of it for each test. */
#pragma once

#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#define fixture_daemon server
#define assert_ok OK

extern heapd_client *client;

void fixture_setup(void);
void fixture_teardown(void);

/* The caller frees the blocks. */
heapd_snapshot_block *take_snapshot(heapd_heap *heap, heapd_snapshot_summary *summary);
