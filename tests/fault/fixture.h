/* What the fault tests share: a daemon that keeps its state, and ways to look at it. Like the rest
 * of the support code, these end the process when something is wrong. */
#pragma once

#include <heapd.h>

#include "tests/support/daemon.h"
#include "tests/support/support.h"

/* Sanitizers make each round several times slower, so they get fewer. */
#define ROUNDS(count) ((count) / (FAULT_SANITIZED ? 10 : 1))

#define EXPECT(call, error) expect_result((call), (error), #call, __FILE__, __LINE__)
#define MUST(call) EXPECT(call, 0)

/* The result of a call that gives a pointer or a ref. */
#define RESULT_OF(call) ((call) ? 0 : heapd_last_error())

enum {
    GUEST_TEXT = 0x100000,
    GUEST_HEAP = 0x8000000
};

extern struct test_daemon *service;
/* A client that stays through the test, to look at the others. */
extern heapd_client *observer;

void expect_result(int result, int expected, const char *call, const char *file, int line);

/* The store has its usual size unless the options give another. */
void service_open(struct test_daemon_options options);
void service_close(void);
/* `kill -9`, and waits until the next daemon serves. */
void service_crash(void);
/* Waits until the daemon has nothing but the observer: no heap, no charge, and nothing stored. */
void service_expect_empty(void);
size_t descriptors_open_in(pid_t pid);

/* A quota of 0 is the default. */
heapd_client *client_open(uint64_t quota);
heapd_status status_of(heapd_client *client);
/* Makes the heap if need be. */
heapd_heap *heap_open(heapd_client *client, const char *name, unsigned flags);

struct layout {
    heapd_snapshot_summary summary;
    heapd_snapshot_block *blocks; /* the caller frees them */
};

/* A snapshot, which validates the heap. */
struct layout layout_of(heapd_heap *heap);
uint64_t live_blocks_in(heapd_heap *heap);
/* The total size of the heap's blocks that a client pays for. */
uint64_t bytes_owned_in(heapd_heap *heap, uint32_t client_id);

/* Writes a pattern that follows from the tag: the tag itself, a dense start, and samples of the
 * rest. A block has at least PATTERN_MIN bytes, and any longer pattern starts with a shorter one.
 */
enum {
    PATTERN_MIN = sizeof(uint64_t)
};
void pattern_write(void *block, size_t size, uint64_t tag);
void pattern_expect(const void *block, size_t size, uint64_t tag);
uint64_t pattern_tag(const void *block);
/* A block with a pattern. */
void *pattern_new(heapd_heap *heap, size_t size, uint64_t tag);
