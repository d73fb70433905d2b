/* producer [--fast] [FIRST_NUMBER]
 *
 * Sends 8 MB frames, about 60 a second or with --fast as many as its consumers can take.
 *
 * Kill it anywhere and nothing leaks: until a frame is sent it dies with this process, and from
 * then on the queue owns it. */
#include "frame.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WIDTH = 1920,
    HEIGHT = 1080,
    FRAME_US = 16667,
};

static struct frame *draw(heapd_heap *heap, uint64_t number)
{
    size_t count = (size_t)WIDTH * HEIGHT;
    struct frame *frame = heapd_malloc(heap, sizeof *frame + count * sizeof *frame->pixels);

    require(frame);
    *frame = (struct frame){.number = number, .width = WIDTH, .height = HEIGHT};
    for (size_t i = 0; i < count; i++)
        frame->pixels[i] = frame_pixel(number, i);
    return frame;
}

int main(int argc, char **argv)
{
    bool fast = argc > 1 && strcmp(argv[1], "--fast") == 0;
    uint64_t number = argc > 1 + fast ? strtoull(argv[1 + fast], NULL, 10) : 1;
    heapd_heap *heap;
    heapd_queue *video = video_open(&heap);

    setlinebuf(stdout);
    for (;; number++) {
        require(heapd_send(video, draw(heap, number), -1) == 0);
        printf("sent frame %" PRIu64 "\n", number);
        if (!fast)
            usleep(FRAME_US);
    }
}
