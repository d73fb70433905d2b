/* What the producer and its consumers agree on: each message of the queue "video", in the heap
 * "frames", is a `struct frame`. */
#pragma once

#include <heapd.h>

#include <err.h>

struct frame {
    uint64_t number;
    uint32_t width, height;
    uint32_t pixels[];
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

/* Whoever comes first makes the heap and the queue. Four frames fit well within a default quota. */
static inline heapd_queue *video_open(heapd_heap **heap)
{
    heapd_queue_options options = {.struct_size = sizeof options, .capacity = 4};
    heapd_client *client;
    heapd_queue *queue;

    require(heapd_connect(NULL, NULL, &client) == 0);
    require(heapd_open(client, "frames", HEAPD_CREATE, NULL, heap) == 0);
    require(heapd_queue_open(*heap, "video", &options, &queue) == 0);
    return queue;
}
