/* Publishes 8 MB frames, about 60 a second or with --fast as many as it can.
 *
 * Kill it anywhere and nothing leaks: until a block is published it dies with this process, and
 * from then on a name owns it. The pixels take turns between two names, so that those of the
 * latest frame stay while the next are drawn. */
#include "frame.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    WIDTH = 1920,
    HEIGHT = 1080,
    FRAME_US = 16667,
};

static void publish(heapd_heap *heap, uint64_t number)
{
    size_t count = (size_t)WIDTH * HEIGHT;
    uint32_t *pixels = heapd_malloc(heap, count * sizeof *pixels);
    struct frame *frame = heapd_malloc(heap, sizeof *frame);

    require(pixels && frame);
    for (size_t i = 0; i < count; i++)
        pixels[i] = frame_pixel(number, i);

    heapd_ref ref = heapd_publish(heap, number % 2 ? "odd" : "even", pixels);
    require(ref);
    *frame = (struct frame){.number = number, .width = WIDTH, .height = HEIGHT, .pixels = ref};
    require(heapd_publish(heap, "latest", frame));
}

/* Carries on where an earlier producer stopped. */
static uint64_t first_number(heapd_heap *heap)
{
    heapd_ref ref;
    void *latest;

    if (heapd_lookup(heap, "latest", &ref, &latest, NULL) < 0)
        return 1;
    uint64_t number = ((const struct frame *)latest)->number + 1;
    heapd_release(heap, ref);
    return number;
}

int main(int argc, char **argv)
{
    bool fast = argc > 1 && strcmp(argv[1], "--fast") == 0;
    heapd_heap *heap = frames_open();

    setlinebuf(stdout);
    for (uint64_t number = first_number(heap);; number++) {
        publish(heap, number);
        printf("published frame %" PRIu64 "\n", number);
        if (!fast)
            usleep(FRAME_US);
    }
}
