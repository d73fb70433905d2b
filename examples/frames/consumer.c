/* Checks every pixel of the latest frame, in place, and prints its number.
 *
 * A hold keeps a frame whole for as long as this takes. A slow consumer skips frames, and the
 * producer never waits for it. */
#include "frame.h"

#include <inttypes.h>
#include <stdio.h>

static void check(const struct frame *frame, const uint32_t *pixels, size_t size)
{
    size_t count = size / sizeof *pixels;
    bool torn = count != (size_t)frame->width * frame->height;

    for (size_t i = 0; i < count; i++)
        torn |= pixels[i] != frame_pixel(frame->number, i);
    if (torn)
        errx(1, "frame %" PRIu64 " is torn", frame->number);
    printf("checked frame %" PRIu64 "\n", frame->number);
}

static void consume_latest(heapd_heap *heap)
{
    heapd_ref ref;
    void *block;
    size_t size;

    if (heapd_lookup(heap, "latest", &ref, &block, NULL) < 0) {
        require(heapd_last_error() == HEAPD_E_NOT_FOUND); /* no frame yet */
        return;
    }
    struct frame frame = *(const struct frame *)block;
    heapd_release(heap, ref);

    if (heapd_hold(heap, frame.pixels, &block, &size) < 0) {
        require(heapd_last_error() == HEAPD_E_STALE); /* newer frames have replaced it */
        return;
    }
    check(&frame, block, size);
    heapd_release(heap, frame.pixels);
}

int main(void)
{
    heapd_heap *heap = frames_open();
    heapd_watch *watch;

    setlinebuf(stdout);
    require(heapd_watch_names(heap, "latest", &watch) == 0);
    for (;;) {
        consume_latest(heap);
        require(heapd_watch_wait(watch, -1) == 0);
    }
}
