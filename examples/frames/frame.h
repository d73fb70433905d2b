/* What the producer and its consumers agree on: the name "latest" of the heap "frames" has a
 * `struct frame`, which links to its pixels by a ref. */
#pragma once

#include <heapd.h>

#include <err.h>

struct frame {
    uint64_t number;
    uint32_t width, height;
    heapd_ref pixels;
};

/* Every pixel depends on its frame, so that a consumer can tell a torn frame from a whole one. */
static inline uint32_t frame_pixel(uint64_t number, size_t index)
{
    return (uint32_t)(number + index);
}

static inline void require(bool succeeded)
{
    if (!succeeded)
        errx(1, "%s", heapd_last_message());
}

static inline heapd_heap *frames_open(void)
{
    heapd_client *client;
    heapd_heap *heap;

    require(heapd_connect(NULL, NULL, &client) == 0);
    require(heapd_open(client, "frames", HEAPD_CREATE, NULL, &heap) == 0);
    return heap;
}
