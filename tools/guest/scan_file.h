/* What a scan keeps for the next one: a header, then a record for each page that has candidates,
 * then an empty record. Each part has a checksum that also covers the checksum before it, so no
 * damaged part is ever used and none can go missing. */
#pragma once

#include "tools/guest/match.h"

/* What makes a scan the same search as the last one. Unused bytes are zero. */
struct scan_header {
    char space[HEAPD_NAME_SIZE];
    char origin[160]; /* tells apart the spaces that have had this name */
    char type[16];
    char within[HEAPD_NAME_SIZE]; /* the option --in */
    uint32_t size, alignment;
};

struct scan_file {
    FILE *stream;         /* to write */
    const uint8_t *bytes; /* to read: all of the file, mapped */
    size_t size, position;
    uint64_t checksum; /* of the latest part */
    struct scan_header header;
    uint64_t all[MATCH_GROUPS]; /* the candidates of a page where nothing is ruled out */
    char buffer[1 << 17];
};

enum scan_file_status {
    SCAN_FILE_READ,
    SCAN_FILE_END,
    SCAN_FILE_DAMAGED,    /* or of another version */
    SCAN_FILE_FOREIGN,    /* not a scan's state at all */
    SCAN_FILE_UNREADABLE, /* errno says why */
};

/* Write errors are left for whoever closes the stream to find. */
void scan_file_begin(struct scan_file *file, FILE *stream, const struct scan_header *header);
/* `count` is that of the page's candidates. If `zeros`, their values are known to be all zero. */
void scan_file_write(struct scan_file *file, const struct page *page, uint32_t count, bool zeros);
void scan_file_end(struct scan_file *file);

/* Reads the header. SCAN_FILE_END if the file is empty or missing. */
enum scan_file_status scan_file_open(struct scan_file *file, const char *path);
/* The page's bytes are valid only where it has candidates. */
enum scan_file_status scan_file_read(struct scan_file *file, struct page *page);
/* Also for a file that is all zero, or that could not be opened. */
void scan_file_close(struct scan_file *file);
