#include "tests/audit/exempt.h"

/* Whether `offset` is in a struct's fields from `first` to `last`. */
#define WITHIN(offset, type, first, last)                                                          \
    ((offset) >= offsetof(struct type, first) &&                                                   \
     (offset) < offsetof(struct type, last) + sizeof(((struct type *)NULL)->last))

void exempt_refresh(struct audited_file *file)
{
    if (file->id & JOURNAL_SPACE)
        file->current_copy = ((const struct space_file *)file->base)->guest.accepted & 1;
    else if (file->id)
        file->record_count = ((const struct heap_header *)file->base)->records;
}

static bool state_byte_is_exempt(uint64_t offset)
{
    const unsigned char *byte = state.file.base + offset;
    const unsigned char *clients = state_row(TABLE_CLIENTS, 0);

    /* These only grow, and any larger value is safe. */
    if (offset < sizeof(struct state_header))
        return offset < offsetof(struct state_header, rows);
    /* The journal itself. The replies, which count only once a row says so, are not watched. */
    if (byte < clients)
        return true;
    /* Statistics. */
    return byte < (unsigned char *)state_row(TABLE_CLIENTS + 1, 0) &&
           WITHIN((size_t)(byte - clients) % sizeof(struct kept_client), kept_client, requests,
                  refusals);
}

static bool records_byte_is_exempt(const struct audited_file *file, uint64_t offset)
{
    uint64_t start = heap_records_offset(((const struct heap_header *)file->base)->reserved);

    /* Any generation is safe. The buckets, the tables of chunks and the index are rebuilt. */
    if (offset < start)
        return offset >= offsetof(struct heap_header, generation);
    /* Records past the count do not exist after an undo, and a record's links are rebuilt. */
    return (offset - start) / sizeof(struct block) >= file->record_count ||
           WITHIN((offset - start) % sizeof(struct block), block, dirty, first_hold);
}

static bool space_byte_is_exempt(const struct audited_file *file, uint64_t offset)
{
    bool is_draft = file->current_copy
                        ? WITHIN(offset, space_file, guest.copies[0], guest.copies[0])
                        : WITHIN(offset, space_file, guest.copies[1], guest.copies[1]);

    /* A draft and an access list count only once a journalled store says so. */
    return is_draft || WITHIN(offset, space_file, guest.history, guest.history) ||
           WITHIN(offset, space_file, access_lists, access_lists) ||
           /* Announcements, which recovery makes again, and of which too many do no harm. */
           WITHIN(offset, space_file, signal, write_count) ||
           WITHIN(offset, space_file, writes, guest.published);
}

bool byte_is_exempt(const struct audited_file *file, uint64_t offset)
{
    if (file->id & JOURNAL_SPACE)
        return space_byte_is_exempt(file, offset);
    return file->id ? records_byte_is_exempt(file, offset) : state_byte_is_exempt(offset);
}
