/* The inner loop of a scan: compares the values in one page, and keeps the candidates that pass. */
#pragma once

#include "tools/guest/value.h"

enum {
    MATCH_GROUP = 64 /* values, which have one word of a bitmap */
};

enum match_test {
    MATCH_SAME, /* bit for bit */
    MATCH_DIFFERENT,
    MATCH_MORE,
    MATCH_LESS,
};

/* One bit for each aligned value in a page. */
struct candidates {
    uint64_t words[HEAPD_PAGE_SIZE / MATCH_GROUP];
};

/* The words of the bitmap that a type uses. */
size_t match_words(enum value_type type);
/* Clears the candidates whose value in the page `now` fails the test against that in `before`. */
void match_page(enum value_type type, enum match_test test, const void *now, const void *before,
                struct candidates *candidates);
