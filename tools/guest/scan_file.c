/* Reads and writes a scan's state. A scan's time goes mostly into this file, so each record takes
 * the smallest of a few simple forms:
 *
 *     head | the words of the bitmap that are not 0, unless all are candidates | values */
#include "tools/guest/scan_file.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC_PREFIX "heapd scan "
#define MAGIC MAGIC_PREFIX "2\n"

enum values {
    VALUES_ZERO,   /* none are stored */
    VALUES_LISTED, /* each candidate's, in order */
    VALUES_PAGE,   /* the whole page */
};

struct record {
    struct head {
        uint64_t checksum;
        uint64_t groups; /* a bit for each word of the bitmap that is stored */
        uint32_t address;
        uint16_t size; /* of the body */
        uint8_t values;
        uint8_t has_candidates; /* 0 in the last record */
    } head;
    uint8_t body[sizeof(struct page)];
};

/* Both kinds of part start with their checksum. */
struct preamble {
    uint64_t checksum;
    struct scan_header header;
};

/* Chains the part's checksum onto the file's. Returns whether the part had that checksum already.
 */
static bool part_seal(struct scan_file *file, uint64_t *part, size_t size)
{
    uint64_t found = *part;

    *part = file->checksum;
    *part = file->checksum = XXH3_64bits(part, size);
    return found == *part;
}

static void stream_take(struct scan_file *file, FILE *stream)
{
    file->stream = stream;
    file->checksum = 0;
    setvbuf(stream, file->buffer, _IOFBF, sizeof file->buffer);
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

void scan_file_begin(struct scan_file *file, FILE *stream, const struct scan_header *header)
{
    struct preamble preamble = {.header = *header};

    stream_take(file, stream);
    header_take(file, header);
    part_seal(file, &preamble.checksum, sizeof preamble);
    fputs(MAGIC, stream);
    fwrite(&preamble, sizeof preamble, 1, stream);
}

static void record_write(struct scan_file *file, struct record *record)
{
    size_t size = sizeof record->head + record->head.size;

    part_seal(file, (uint64_t *)record, size);
    fwrite_unlocked(record, size, 1, file->stream);
}

void scan_file_write(struct scan_file *file, const struct page *page, uint32_t count, bool zeros)
{
    const size_t size = file->header.size;
    const size_t reach = reach_of(file);
    struct record record;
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
    record.head = (struct head){.groups = groups, .address = page->address, .has_candidates = true};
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
    record.head.size = (uint16_t)(end - record.body);
    record_write(file, &record);
}

void scan_file_end(struct scan_file *file)
{
    record_write(file, &(struct record){0});
}

/* ---- Reading: a checksum proves nothing about a file that was made to pass it ---- */

static bool header_is_sound(const struct scan_header *header)
{
    return header->size >= 1 && header->size <= MATCH_MAX_SIZE &&
           header->alignment <= HEAPD_PAGE_SIZE && __builtin_popcount(header->alignment) == 1 &&
           !header->space[sizeof header->space - 1] && !header->type[sizeof header->type - 1] &&
           !header->within[sizeof header->within - 1];
}

enum scan_file_status scan_file_open(struct scan_file *file, FILE *stream)
{
    char magic[sizeof MAGIC] = "";
    struct preamble preamble;

    stream_take(file, stream);
    if (!fread(magic, 1, strlen(MAGIC), stream))
        return SCAN_FILE_END;
    if (strncmp(magic, MAGIC_PREFIX, strlen(MAGIC_PREFIX)) != 0)
        return SCAN_FILE_FOREIGN;
    if (strcmp(magic, MAGIC) != 0 || fread(&preamble, sizeof preamble, 1, stream) != 1 ||
        !part_seal(file, &preamble.checksum, sizeof preamble) || !header_is_sound(&preamble.header))
        return SCAN_FILE_DAMAGED;
    header_take(file, &preamble.header);
    return SCAN_FILE_READ;
}

static bool record_unpack(const struct scan_file *file, const struct record *record,
                          struct page *page)
{
    const size_t size = file->header.size;
    const uint8_t *next = record->body;
    const uint8_t *end = next + record->head.size;

    page->address = record->head.address;
    if (record->head.groups)
        memset(page->candidates, 0, sizeof page->candidates);
    else
        memcpy(page->candidates, file->all, sizeof page->candidates);
    for (uint64_t left = record->head.groups; left; left &= left - 1, next += sizeof(uint64_t))
        memcpy(&page->candidates[__builtin_ctzll(left)], next, sizeof(uint64_t));

    if (record->head.values == VALUES_LISTED) {
        uint16_t offsets[HEAPD_PAGE_SIZE];
        size_t count = page_list(page, offsets);

        if (next + count * size != end)
            return false;
        for (size_t i = 0; i < count; i++, next += size)
            value_copy(page->bytes + offsets[i], next, size);
    } else if (record->head.values == VALUES_PAGE) {
        memcpy(page->bytes, next, reach_of(file));
        next += reach_of(file);
    } else {
        memset(page->bytes, 0, reach_of(file));
    }
    return next == end && page->address % HEAPD_PAGE_SIZE == 0;
}

enum scan_file_status scan_file_read(struct scan_file *file, struct page *page)
{
    struct record record;

    if (fread(&record.head, sizeof record.head, 1, file->stream) != 1 ||
        record.head.size > sizeof record.body ||
        fread(record.body, 1, record.head.size, file->stream) != record.head.size ||
        !part_seal(file, (uint64_t *)&record, sizeof record.head + record.head.size))
        return SCAN_FILE_DAMAGED;
    if (!record.head.has_candidates)
        return getc(file->stream) == EOF ? SCAN_FILE_END : SCAN_FILE_DAMAGED;
    return record_unpack(file, &record, page) ? SCAN_FILE_READ : SCAN_FILE_DAMAGED;
}
