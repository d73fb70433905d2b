/* The private daemon of a test that uses the library, and calls that must succeed. When one does
 * not, the process ends with the library's message, so they serve in children and threads too. */
#pragma once

#include <heapd.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/daemon.h"
#include "tests/support/process.h"
#include "tests/support/support.h"

#define KIB(count) ((uint64_t)(count) << 10)
#define MIB(count) ((uint64_t)(count) << 20)

#define EXPECT(call, error) expect_result((call), (error), #call, __FILE__, __LINE__)
#define OK(call) expect_result((call), 0, #call, __FILE__, __LINE__)
/* The result of a call that gives a pointer or a ref. */
#define RESULT_OF(call) ((call) ? 0 : heapd_last_error())

void expect_result(int result, int expected, const char *call, const char *file, int line);

/* ---- The daemon ---- */

extern struct test_daemon *server;

/* Starts it, and points $HEAPD_SOCKET at it. It keeps its state only if given a `store_size`. */
void server_start(struct test_daemon_options options);
void server_stop(void);
/* `kill -9`, and waits until the next daemon serves. */
void server_crash(void);

/* ---- Clients and heaps ---- */

heapd_client *client_new(void);
heapd_client *client_with_quota(uint64_t quota);
heapd_status status_of(heapd_client *client);
/* Valid until this thread's next call. */
const heapd_listing *listing_of(heapd_client *client);

/* Makes the heap if need be. */
heapd_heap *must_open(heapd_client *client, const char *name, unsigned flags);
void *must_malloc(heapd_heap *heap, size_t size);

struct layout {
    heapd_snapshot_summary summary;
    heapd_snapshot_block *blocks; /* the caller frees them */
};

/* These take a snapshot, which validates the heap. */
struct layout layout_of(heapd_heap *heap);
heapd_snapshot_summary summary_of(heapd_heap *heap);

/* ---- Blocks whose contents can be checked ----
 *
 * A pattern follows from its tag: the tag itself, a dense start, and samples of the rest. It has at
 * least PATTERN_MIN bytes, and any longer pattern starts with a shorter one. */

enum {
    PATTERN_MIN = sizeof(uint64_t)
};

void pattern_write(void *block, size_t size, uint64_t tag);
void pattern_expect(const void *block, size_t size, uint64_t tag);
uint64_t pattern_tag(const void *block);
/* A new block with a pattern. */
void *pattern_new(heapd_heap *heap, size_t size, uint64_t tag);
