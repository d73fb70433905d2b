/* Reserves more than is needed, maps over the aligned part, and gives back both ends. */
#include "client/core/aligned.h"

#include "heap/size_class.h"

#include <sys/mman.h>

void *map_aligned(size_t size, size_t alignment, int protection, int descriptor)
{
    int sharing = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    unsigned char *area =
        mmap(NULL, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (area == MAP_FAILED)
        return NULL;

    size_t before = round_up((uintptr_t)area, alignment) - (uintptr_t)area;
    if (mmap(area + before, size, protection, sharing | MAP_FIXED, descriptor, 0) == MAP_FAILED) {
        munmap(area, size + alignment);
        return NULL;
    }
    if (before)
        munmap(area, before);
    munmap(area + before + size, alignment - before);
    return area + before;
}
