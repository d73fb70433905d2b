/* consumer [NAME]
 *
 * Checks every pixel of every frame, in place, and prints its number. Run as many as you like.
 *
 * With a name, such as "recorder", it misses no frame: if it is killed the producer waits, and the
 * next consumer of that name goes on from the frame that it had not finished. Without one, it is a
 * viewer that the producer forgets when it ends. */
#include "frame.h"

#include <inttypes.h>
#include <stdio.h>

static void check(const struct frame *frame, size_t size)
{
    size_t count = (size - sizeof *frame) / sizeof *frame->pixels;
    bool torn = count != (size_t)frame->width * frame->height;

    for (size_t i = 0; i < count; i++)
        torn |= frame->pixels[i] != frame_pixel(frame->number, i);
    if (torn)
        errx(1, "frame %" PRIu64 " is torn", frame->number);
    printf("checked frame %" PRIu64 "\n", frame->number);
}

int main(int argc, char **argv)
{
    heapd_heap *heap;
    heapd_subscriber *subscriber;

    setlinebuf(stdout);
    require(heapd_subscribe(video_open(&heap), argc > 1 ? argv[1] : NULL, &subscriber) == 0);
    for (;;) {
        const void *frame;
        size_t size;

        require(heapd_receive(subscriber, -1, &frame, &size) == 0);
        check(frame, size);
        require(heapd_ack(subscriber) == 0);
    }
}
