/* The daemon of a fault test, and ways to look at it. */
#include "tests/fault/fixture.h"

#include "daemon/user.h"

#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATTERN_DENSE = 128,
    PATTERN_STRIDE = 47,   /* below the smallest block, so that none fits between two samples */
    STORED_WHEN_EMPTY = 2, /* the state, and the observer's socket */
};

struct test_daemon *service;
heapd_client *observer;
static uint64_t spent_when_empty;

void expect_result(int result, int expected, const char *call, const char *file, int line)
{
    if (result != expected)
        test_fail("%s:%d: %s gave %s, not %s: %s", file, line, call, heapd_error_name(result),
                  heapd_error_name(expected), result ? heapd_last_message() : "");
}

void service_open(struct test_daemon_options options)
{
    if (!options.store_size)
        options.store_size = TEST_STORE_SIZE;
    service = test_daemon_start(&options);
    observer = client_open(0);
    spent_when_empty = status_of(observer).user_charged;
}

void service_close(void)
{
    heapd_disconnect(observer);
    test_daemon_free(service);
}

void service_crash(void)
{
    test_daemon_kill(service);
    test_daemon_restart(service);
}

static bool service_is_empty(void)
{
    heapd_listing *listing;

    MUST(heapd_list(observer, &listing));

    /* After a restart, the observer has a second connection. */
    uint64_t more = listing->users[0].overhead - spent_when_empty;
    bool empty = listing->client_count == 1 && listing->heap_count == 0 &&
                 listing->users[0].usage.charged == 0 && (more == 0 || more == COST_CONNECTION);
    free(listing);
    return empty;
}

void service_expect_empty(void)
{
    WAIT_UNTIL(service_is_empty());
    WAIT_UNTIL(test_daemon_stored(service) == STORED_WHEN_EMPTY);
}

size_t descriptors_open_in(pid_t pid)
{
    char *pattern = text_format("/proc/%d/fd/*", pid);
    glob_t found;

    REQUIRE(glob(pattern, GLOB_NOSORT, NULL, &found) == 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    free(pattern);
    return count;
}

heapd_client *client_open(uint64_t quota)
{
    heapd_client_options options = {.struct_size = sizeof(options), .quota = quota};
    heapd_client *client;

    MUST(heapd_connect(service->socket, &options, &client));
    return client;
}

heapd_status status_of(heapd_client *client)
{
    heapd_status status = {.struct_size = sizeof(status)};

    MUST(heapd_get_status(client, &status));
    return status;
}

heapd_heap *heap_open(heapd_client *client, const char *name, unsigned flags)
{
    heapd_heap *heap;

    MUST(heapd_open(client, name, HEAPD_CREATE | flags, NULL, &heap));
    return heap;
}

struct layout layout_of(heapd_heap *heap)
{
    struct layout layout = {0};
    size_t capacity = 0;
    int error;

    while ((error = heapd_snapshot(heap, &layout.summary, layout.blocks, capacity)) ==
           HEAPD_E_BUFFER) {
        capacity = 2 * layout.summary.block_count;
        free(layout.blocks);
        layout.blocks = malloc(capacity * sizeof(*layout.blocks));
    }
    MUST(error);
    return layout;
}

uint64_t live_blocks_in(heapd_heap *heap)
{
    struct layout layout = layout_of(heap);

    free(layout.blocks);
    return layout.summary.live_blocks;
}

uint64_t bytes_owned_in(heapd_heap *heap, uint32_t client_id)
{
    struct layout layout = layout_of(heap);
    uint64_t bytes = 0;

    for (uint64_t i = 0; i < layout.summary.block_count; i++)
        bytes += layout.blocks[i].owner == client_id ? layout.blocks[i].size : 0;
    free(layout.blocks);
    return bytes;
}

static size_t pattern_next(size_t at)
{
    return at + (at < PATTERN_DENSE ? 1 : PATTERN_STRIDE);
}

/* Never 0, so that a page that was given back shows. */
static unsigned char pattern_byte(uint64_t tag, size_t at)
{
    return (unsigned char)((tag + at) * UINT64_C(0x9e3779b97f4a7c15) >> 56 | 1);
}

void pattern_write(void *block, size_t size, uint64_t tag)
{
    memcpy(block, &tag, sizeof(tag));
    for (size_t at = sizeof(tag); at < size; at = pattern_next(at))
        ((unsigned char *)block)[at] = pattern_byte(tag, at);
}

uint64_t pattern_tag(const void *block)
{
    uint64_t tag;

    memcpy(&tag, block, sizeof(tag));
    return tag;
}

void pattern_expect(const void *block, size_t size, uint64_t tag)
{
    if (pattern_tag(block) != tag)
        test_fail("a block of %zu bytes has tag %" PRIx64 ", not %" PRIx64, size,
                  pattern_tag(block), tag);
    for (size_t at = sizeof(tag); at < size; at = pattern_next(at))
        if (((const unsigned char *)block)[at] != pattern_byte(tag, at))
            test_fail("byte %zu of a block of %zu bytes has changed", at, size);
}

void *pattern_new(heapd_heap *heap, size_t size, uint64_t tag)
{
    void *block = heapd_malloc(heap, size);

    MUST(RESULT_OF(block));
    pattern_write(block, size, tag);
    return block;
}
