/* Reads and writes a scan's state. Write errors are found when the file is closed. */
#include "tools/guest/scan_file.h"

#include <string.h>

#define SCAN_MAGIC "heapd scan 1\n"
#define END_MARK UINT32_MAX

void scan_page_fill(struct scan_page *page, enum value_type type, union value value)
{
    for (size_t at = 0; at < HEAPD_PAGE_SIZE; at += value_size(type))
        memcpy(page->bytes + at, &value, value_size(type));
}

void scan_file_begin(FILE *file, const struct scan_header *header)
{
    struct scan_header marked = *header;

    strncpy(marked.magic, SCAN_MAGIC, sizeof marked.magic);
    fwrite(&marked, sizeof marked, 1, file);
}

void scan_file_write(FILE *file, const struct scan_header *header, const struct scan_page *page)
{
    size_t words = match_words(header->type);
    size_t group_size = HEAPD_PAGE_SIZE / words;

    fwrite(&page->address, sizeof page->address, 1, file);
    fwrite(page->candidates.words, sizeof(uint64_t), words, file);
    for (size_t i = 0; i < words && !header->uniform; i++)
        if (page->candidates.words[i])
            fwrite(page->bytes + i * group_size, group_size, 1, file);
}

void scan_file_end(FILE *file)
{
    uint32_t mark = END_MARK;

    fwrite(&mark, sizeof mark, 1, file);
}

bool scan_file_read_header(FILE *file, struct scan_header *header)
{
    return fread(header, sizeof *header, 1, file) == 1 &&
           strncmp(header->magic, SCAN_MAGIC, sizeof header->magic) == 0 &&
           header->type < VALUE_TYPE_COUNT;
}

int scan_file_read(FILE *file, const struct scan_header *header, struct scan_page *page)
{
    size_t words = match_words(header->type);
    size_t group_size = HEAPD_PAGE_SIZE / words;

    if (fread(&page->address, sizeof page->address, 1, file) != 1)
        return -1;
    if (page->address == END_MARK)
        return 0;
    if (page->address % HEAPD_PAGE_SIZE ||
        fread(page->candidates.words, sizeof(uint64_t), words, file) != words)
        return -1;
    for (size_t i = 0; i < words && !header->uniform; i++)
        if (page->candidates.words[i] &&
            fread(page->bytes + i * group_size, group_size, 1, file) != 1)
            return -1;
    return 1;
}
