/* Reads and writes a scan's state. A scan's time goes mostly into this file, so each record takes
 * the smallest of a few simple forms:
 *
 *     head | the words of the bitmap that are not 0, unless all are candidates | values | checksum
 */
#include "tools/guest/scan_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC_PREFIX "heapd scan "
#define MAGIC MAGIC_PREFIX "2\n"
#define LARGE_FILE (1 << 20)

enum values {
    VALUES_ZERO,   /* none are stored */
    VALUES_LISTED, /* each candidate's, in order */
    VALUES_PAGE,   /* the whole page */
};

struct head {
    uint64_t groups; /* a bit for each word of the bitmap that is stored */
    struct place place;
    uint32_t size; /* of what follows, without the checksum */
    uint16_t values;
    uint16_t has_candidates; /* 0 in the last record */
};

/* The checksum that follows a part, and that covers the one before it too. */
static uint64_t checksum_next(struct scan_file *file, const void *part, size_t size)
{
    const uint64_t both[] = {file->checksum, XXH3_64bits(part, size)};

    return file->checksum = XXH3_64bits(both, sizeof both);
}

static void header_take(struct scan_file *file, const struct scan_header *header)
{
    struct page page;

    file->header = *header;
    page_take_all(&page, header->alignment);
    memcpy(file->all, page.candidates, sizeof file->all);
}

static size_t reach_of(const struct scan_file *file)
{
    return page_reach(file->header.size, file->header.alignment);
}

/* Copies a value. Giving the compiler the common sizes saves a call for each candidate. */
static inline void value_copy(uint8_t *to, const uint8_t *from, size_t size)
{
    if (size == 1)
        *to = *from;
    else if (size == 2)
        memcpy(to, from, 2);
    else if (size == 4)
        memcpy(to, from, 4);
    else
        memcpy(to, from, size);
}

/* ---- Writing ---- */

static void part_write(struct scan_file *file, const void *part, size_t size)
{
    uint64_t checksum = checksum_next(file, part, size);

    fwrite_unlocked(part, size, 1, file->stream);
    fwrite_unlocked(&checksum, sizeof checksum, 1, file->stream);
}

void scan_file_begin(struct scan_file *file, FILE *stream, const struct scan_header *header)
{
    file->stream = stream;
    setvbuf(stream, file->buffer, _IOFBF, sizeof file->buffer);
    header_take(file, header);
    fputs(MAGIC, stream);
    part_write(file, header, sizeof *header);
}

void scan_file_write(struct scan_file *file, const struct page *page, uint32_t count, bool zeros)
{
    const size_t size = file->header.size;
    const size_t reach = reach_of(file);
    struct {
        struct head head;
        uint8_t body[sizeof(struct page)];
    } record;
    uint16_t offsets[HEAPD_PAGE_SIZE];
    uint8_t *end = record.body;
    uint64_t groups = 0;

    for (size_t group = 0; count < HEAPD_PAGE_SIZE / file->header.alignment && group < MATCH_GROUPS;
         group++) {
        uint64_t word = page->candidates[group];

        memcpy(end, &word, sizeof word);
        end += word ? sizeof word : 0;
        groups |= (uint64_t)(word != 0) << group;
    }
    record.head = (struct head){.groups = groups, .place = page->place, .has_candidates = true};
    if (zeros || (!page->bytes[0] && !memcmp(page->bytes, page->bytes + 1, reach - 1))) {
        record.head.values = VALUES_ZERO;
    } else if (count * size < reach / 4) {
        record.head.values = VALUES_LISTED;
        for (size_t i = 0, listed = page_list(page, offsets); i < listed; i++, end += size)
            value_copy(end, page->bytes + offsets[i], size);
    } else {
        record.head.values = VALUES_PAGE;
        end = mempcpy(end, page->bytes, reach);
    }
    record.head.size = (uint32_t)(end - record.body);
    part_write(file, &record, sizeof record.head + record.head.size);
}

void scan_file_end(struct scan_file *file)
{
    part_write(file, &(struct head){0}, sizeof(struct head));
}

/* ---- Reading: a checksum proves nothing about a file that was made to pass it ---- */

static bool header_is_sound(const struct scan_header *header)
{
    return header->size >= 1 && header->size <= MATCH_MAX_SIZE &&
           header->alignment <= HEAPD_PAGE_SIZE && __builtin_popcount(header->alignment) == 1 &&
           !header->space[sizeof header->space - 1] && !header->type[sizeof header->type - 1] &&
           !header->within[sizeof header->within - 1];
}

/* Takes the next part, or returns NULL if the file is cut or the checksum is wrong. */
static const uint8_t *part_read(struct scan_file *file, size_t size)
{
    const uint8_t *part = file->bytes + file->position;
    uint64_t checksum;

    if (size + sizeof checksum > file->size - file->position)
        return NULL;
    memcpy(&checksum, part + size, sizeof checksum);
    file->position += size + sizeof checksum;
    return checksum == checksum_next(file, part, size) ? part : NULL;
}

static enum scan_file_status file_map(struct scan_file *file, int fd)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return SCAN_FILE_UNREADABLE;
    if (status.st_size == 0)
        return SCAN_FILE_END;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return S_ISREG(status.st_mode) ? SCAN_FILE_UNREADABLE : SCAN_FILE_FOREIGN;
    file->bytes = bytes;
    file->size = (size_t)status.st_size;
    return SCAN_FILE_READ;
}

enum scan_file_status scan_file_open(struct scan_file *file, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct scan_header header;

    if (fd < 0)
        return errno == ENOENT ? SCAN_FILE_END : SCAN_FILE_UNREADABLE;
    enum scan_file_status status = file_map(file, fd);
    close(fd);
    if (status != SCAN_FILE_READ)
        return status;
    file->position = strlen(MAGIC);
    if (file->size < file->position || memcmp(file->bytes, MAGIC_PREFIX, strlen(MAGIC_PREFIX)) != 0)
        return SCAN_FILE_FOREIGN;
    const uint8_t *part = part_read(file, sizeof header);
    if (!part || memcmp(file->bytes, MAGIC, strlen(MAGIC)) != 0 ||
        !header_is_sound(memcpy(&header, part, sizeof header)))
        return SCAN_FILE_DAMAGED;
    header_take(file, &header);
    return SCAN_FILE_READ;
}

static bool record_unpack(const struct scan_file *file, const struct head *head,
                          const uint8_t *body, struct page *page)
{
    const size_t size = file->header.size;
    const size_t bitmap_size = (size_t)__builtin_popcountll(head->groups) * sizeof(uint64_t);

    if (bitmap_size > head->size || head->place.address % HEAPD_PAGE_SIZE)
        return false;
    page->place = head->place;
    if (head->groups)
        memset(page->candidates, 0, sizeof page->candidates);
    else
        memcpy(page->candidates, file->all, sizeof page->candidates);
    for (uint64_t left = head->groups; left; left &= left - 1, body += sizeof(uint64_t))
        memcpy(&page->candidates[__builtin_ctzll(left)], body, sizeof(uint64_t));

    if (head->values == VALUES_LISTED) {
        uint16_t offsets[HEAPD_PAGE_SIZE];
        size_t count = page_list(page, offsets);

        if (bitmap_size + count * size != head->size)
            return false;
        for (size_t i = 0; i < count; i++)
            value_copy(page->bytes + offsets[i], body + i * size, size);
    } else if (head->values == VALUES_PAGE) {
        if (bitmap_size + reach_of(file) != head->size)
            return false;
        memcpy(page->bytes, body, reach_of(file));
    } else {
        memset(page->bytes, 0, reach_of(file));
    }
    return true;
}

enum scan_file_status scan_file_read(struct scan_file *file, struct page *page)
{
    struct head head;

    if (sizeof head > file->size - file->position)
        return SCAN_FILE_DAMAGED;
    memcpy(&head, file->bytes + file->position, sizeof head);
    const uint8_t *part = part_read(file, sizeof head + head.size);
    if (!part)
        return SCAN_FILE_DAMAGED;
    if (!head.has_candidates)
        return file->position == file->size ? SCAN_FILE_END : SCAN_FILE_DAMAGED;
    page_prefetch(file->bytes + file->position, head.size);
    return record_unpack(file, &head, part + sizeof head, page) ? SCAN_FILE_READ
                                                                : SCAN_FILE_DAMAGED;
}

static void *mapping_end(void *argument)
{
    struct iovec *mapping = argument;

    munmap(mapping->iov_base, mapping->iov_len);
    free(mapping);
    return NULL;
}

/* Unmapping a file that has been replaced frees its pages, which for a large state takes longer
 * than the scan did. Another thread does that, so that a script's next command need not wait. */
void scan_file_close(struct scan_file *file)
{
    struct iovec *mapping = file->size > LARGE_FILE ? malloc(sizeof *mapping) : NULL;
    pthread_t thread;

    if (mapping)
        *mapping = (struct iovec){(void *)file->bytes, file->size};
    if (mapping && pthread_create(&thread, NULL, mapping_end, mapping) == 0) {
        pthread_detach(thread);
        return;
    }
    free(mapping);
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
}
