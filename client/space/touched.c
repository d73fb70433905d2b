#include "client/space/touched.h"

#include "client/core/error.h"
#include "client/core/guard.h"
#include "util/arithmetic.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int touched_init(struct touched_pages *touched, int fd, const unsigned char *heap,
                 uint64_t reserved)
{
    size_t size = reserved / GUEST_PAGE_SIZE / 8 + 1;
    void *bits = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (bits == MAP_FAILED)
        return fail_errno("make a space's handle");
    *touched = (struct touched_pages){.bits = bits, .size = size, .heap = heap, .fd = fd};
    return 0;
}

void touched_deinit(struct touched_pages *touched)
{
    if (touched->bits)
        munmap((void *)touched->bits, touched->size);
}

void touched_follow(struct touched_pages *touched, uint64_t sequence)
{
    if (touched->sequence != sequence) {
        madvise((void *)touched->bits, touched->size, MADV_DONTNEED);
        touched->sequence = sequence;
    }
}

uint64_t touched_find(const struct touched_pages *touched, const unsigned char *from, uint64_t size,
                      uint64_t *length)
{
    KEEP_ERRNO;
    off_t offset = from - touched->heap;
    off_t data = lseek(touched->fd, offset, SEEK_DATA);
    uint64_t skipped = data >= 0        ? min_u64((uint64_t)(data - offset), size)
                       : errno == ENXIO ? size
                                        : 0;

    /* Finding a hole takes time for every page before it, so it is not sought for a single page. */
    *length = size - skipped;
    if (data >= 0 && (uint64_t)data % GUEST_PAGE_SIZE + *length > GUEST_PAGE_SIZE) {
        off_t hole = lseek(touched->fd, data, SEEK_HOLE);

        if (hole > data)
            *length = min_u64(*length, (uint64_t)(hole - data));
    }
    return skipped;
}

/* How many of these bytes are known to be touched, counting from the first. */
static size_t known_length(const struct touched_pages *touched, const unsigned char *from,
                           size_t size)
{
    size_t length = 0;

    while (length < size && touched_is_known(touched, from + length))
        length += GUEST_PAGE_SIZE - (size_t)(from + length - touched->heap) % GUEST_PAGE_SIZE;
    return min_u64(length, size);
}

static void touched_note(struct touched_pages *touched, const unsigned char *from, size_t size)
{
    size_t offset = (size_t)(from - touched->heap);

    for (size_t page = offset / GUEST_PAGE_SIZE; size && guest_bytes(page) < offset + size; page++)
        atomic_fetch_or_explicit(&touched->bits[page / 8], 1U << page % 8, memory_order_relaxed);
}

void touched_read(struct touched_pages *touched, unsigned char *out, const unsigned char *from,
                  size_t size)
{
    for (size_t done = 0; done < size;) {
        uint64_t length = known_length(touched, from + done, size - done);

        if (length == 0) {
            uint64_t skipped = touched_find(touched, from + done, size - done, &length);

            memset(out + done, 0, skipped);
            done += skipped;
            touched_note(touched, from + done, length);
        }
        memmove(out + done, from + done, length);
        done += length;
    }
}
