/* Text on its way out. Names come from other users, so none may steer a terminal or a page. */
#ifndef TOOLS_TEXT_H
#define TOOLS_TEXT_H

#include <stdint.h>
#include <stdio.h>

/* A formatted figure, returned by value: printf("%s", text_size(bytes).text). */
struct figure {
    char text[32];
};

struct figure text_size(uint64_t bytes);
struct figure text_duration(uint64_t duration_ns);

/* Prints `text` with \xNN for each byte that is not part of a printable UTF-8 character. Returns
 * the columns that it took on a terminal. */
size_t text_print(FILE *out, const char *text);
/* Prints `text` as a JSON string that is also safe inside an HTML script element. */
void text_print_json(FILE *out, const char *text);

#endif
