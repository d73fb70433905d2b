/* What a scan keeps for the next one: a header, and a record for each page that has candidates.
 *
 * A record is the page's address, its bitmap, and each group of values that has a candidate. After
 * a scan for a value the header has that value instead, so that 16 million zeros take 2 MiB. */
#pragma once

#include "tools/guest/match.h"

struct scan_header {
    char magic[16]; /* with the format's version */
    uint32_t type;
    uint32_t uniform; /* every candidate had `value` */
    union value value;
};

struct scan_page {
    uint32_t address;
    struct candidates candidates;
    _Alignas(union value) uint8_t bytes[HEAPD_PAGE_SIZE]; /* valid where there are candidates */
};

/* Sets every value in the page. */
void scan_page_fill(struct scan_page *page, enum value_type type, union value value);

void scan_file_begin(FILE *file, const struct scan_header *header);
void scan_file_write(FILE *file, const struct scan_header *header, const struct scan_page *page);
void scan_file_end(FILE *file);

/* False if it is not a scan file of this version. */
bool scan_file_read_header(FILE *file, struct scan_header *header);
/* 1 for a page, 0 at the end, and -1 if the file is damaged. If the header is uniform, it leaves
 * the page's bytes alone. */
int scan_file_read(FILE *file, const struct scan_header *header, struct scan_page *page);
