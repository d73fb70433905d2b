/* Splits lines into words, in place. */
#include "tools/cli/lines.h"

#include <ctype.h>
#include <string.h>

static const char byte_order_mark[] = "\xef\xbb\xbf";

/* Takes the quotes and backslashes out of the word at `word`, in place, as a shell would. Returns
 * what follows the word, or NULL if a quote is left open. */
static char *word_unquote(char *word)
{
    char *from = word;
    char quote = 0;

    for (; *from && (quote || !isspace((unsigned char)*from)); from++) {
        if (*from == quote)
            quote = 0;
        else if (!quote && (*from == '"' || *from == '\''))
            quote = *from;
        else if (*from == '\\' && from[1] && (!quote || (quote == '"' && strchr("\"\\", from[1]))))
            *word++ = *++from;
        else
            *word++ = *from;
    }
    if (*from)
        from++;
    *word = '\0';
    return quote ? NULL : from;
}

/* Returns the mistake, if any. */
static const char *line_split(struct lines *lines, char *line)
{
    if (!strncmp(line, byte_order_mark, strlen(byte_order_mark)))
        line += strlen(byte_order_mark);
    for (;;) {
        while (isspace((unsigned char)*line))
            line++;
        if (!*line || *line == '#')
            return NULL;
        if (lines->count == LINES_MAX_WORDS)
            return "the line has more than 256 words";
        lines->words[lines->count++] = line;
        line = word_unquote(line);
        if (!line)
            return "a quote is not closed";
    }
}

bool lines_next(struct lines *lines)
{
    lines->count = 0;
    lines->mistake = NULL;
    while (!lines->count && !lines->mistake) {
        lines->number++;
        if (!lines->rest) {
            ssize_t length = getline(&lines->buffer, &lines->capacity, lines->file);

            if (length < 0)
                return false;
            if (strlen(lines->buffer) != (size_t)length) {
                lines->mistake = "the line has a NUL byte: use UTF-8";
                break;
            }
            lines->rest = lines->buffer;
        }
        lines->mistake = line_split(lines, strsep(&lines->rest, "\r"));
        if (lines->rest && !strcmp(lines->rest, "\n"))
            lines->rest = NULL;
    }
    return true;
}
