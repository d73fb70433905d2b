/* A test's daemon, its clients, and ways to look at their heaps. */
#include "tests/support/fixture.h"

#include <inttypes.h>

enum {
    PATTERN_DENSE = 128,
    PATTERN_STRIDE = 47, /* below the smallest block, so that none fits between two samples */
};

struct test_daemon *server;

void expect_result(int result, int expected, const char *call, const char *file, int line)
{
    if (result != expected)
        test_fail("%s:%d: %s gave %s, not %s: %s", file, line, call, heapd_error_name(result),
                  heapd_error_name(expected), result ? heapd_last_message() : "");
}

void server_start(struct test_daemon_options options)
{
    server = test_daemon_start(&options);
    REQUIRE(setenv("HEAPD_SOCKET", server->socket, true) == 0);
}

void server_stop(void)
{
    test_daemon_free(server);
}

void server_crash(void)
{
    test_daemon_kill(server);
    test_daemon_restart(server);
}

heapd_client *client_new(void)
{
    return client_with_quota(0);
}

heapd_client *client_with_quota(uint64_t quota)
{
    heapd_client_options options = {.struct_size = sizeof(options), .quota = quota};
    heapd_client *client;

    OK(heapd_connect(NULL, &options, &client));
    return client;
}

heapd_status status_of(heapd_client *client)
{
    heapd_status status = {.struct_size = sizeof(status)};

    OK(heapd_get_status(client, &status));
    return status;
}

const heapd_listing *listing_of(heapd_client *client)
{
    static _Thread_local heapd_listing *listing;

    free(listing);
    OK(heapd_list(client, &listing));
    return listing;
}

heapd_heap *must_open(heapd_client *client, const char *name, unsigned flags)
{
    heapd_heap *heap;

    OK(heapd_open(client, name, HEAPD_CREATE | flags, NULL, &heap));
    return heap;
}

void *must_malloc(heapd_heap *heap, size_t size)
{
    void *block = heapd_malloc(heap, size);

    OK(RESULT_OF(block));
    return block;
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
    OK(error);
    return layout;
}

heapd_snapshot_summary summary_of(heapd_heap *heap)
{
    heapd_snapshot_summary summary;

    EXPECT(heapd_snapshot(heap, &summary, NULL, 0), HEAPD_E_BUFFER);
    return summary;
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
    void *block = must_malloc(heap, size);

    pattern_write(block, size, tag);
    return block;
}
