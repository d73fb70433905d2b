/* Text on its way out. Characters are read as UTF-8: main sets the locale for that. */
#include "tools/cli/text.h"

#include <ctype.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

struct figure text_duration(uint64_t duration_ns)
{
    static const struct {
        const char *name;
        double length_ns;
    } units[] = {{"d", 86400e9}, {"h", 3600e9}, {"min", 60e9}, {"s", 1e9},
                 {"ms", 1e6},    {"us", 1e3},   {"ns", 1}};
    struct figure figure;
    size_t unit = 0;

    if (!duration_ns)
        return (struct figure){"0 s"};
    while (units[unit].length_ns > 1 && (double)duration_ns < units[unit].length_ns)
        unit++;
    snprintf(figure.text, sizeof(figure.text), "%.*f %s", duration_ns >= 1000,
             (double)duration_ns / units[unit].length_ns, units[unit].name);
    return figure;
}

/* The bytes in the character that `text` starts with, or 0 if it is not UTF-8. */
static size_t character_decode(const char *text, wchar_t *character)
{
    mbstate_t state = {0};
    size_t length = mbrtowc(character, text, strnlen(text, 4), &state);

    return length <= 4 && *character <= 0x10ffff ? length : 0;
}

/* Characters of no width are left out too: some of them reverse the direction of a line. */
static bool character_is_visible(wchar_t character)
{
    return iswprint((wint_t)character) && wcwidth(character) > 0;
}

/* Most bytes stand for themselves everywhere, and need no decoding. */
static bool byte_is_plain(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '<';
}

size_t text_print(FILE *out, const char *text)
{
    size_t columns = 0;

    while (*text) {
        if (byte_is_plain(*text)) {
            putc_unlocked(*text++, out);
            columns++;
            continue;
        }
        wchar_t character;
        size_t length = character_decode(text, &character);

        if (length && character_is_visible(character)) {
            fwrite_unlocked(text, 1, length, out);
            columns += (size_t)wcwidth(character);
            text += length;
        } else {
            columns += (size_t)fprintf(out, "\\x%02x", (unsigned char)*text++);
        }
    }
    return columns;
}

const char *text_printable(const char *text, char *buffer, size_t size)
{
    FILE *stream = fmemopen(buffer, size - 1, "w");

    buffer[0] = buffer[size - 1] = '\0';
    if (stream) {
        text_print(stream, text);
        fclose(stream);
    }
    return buffer;
}

/* Returns the bytes of `text` that it took. */
static size_t character_print_json(FILE *out, const char *text)
{
    wchar_t character;
    size_t length = character_decode(text, &character);

    if (!length) {
        fputs("\\ufffd", out);
        return 1;
    }
    if (character > 0xffff)
        fprintf(out, "\\u%04x\\u%04x", 0xd800 + ((character - 0x10000) >> 10),
                0xdc00 + (character & 0x3ff));
    else if (character == '"' || character == '\\')
        fprintf(out, "\\%c", character);
    else
        fprintf(out, "\\u%04x", character);
    return length;
}

void text_print_json(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    while (*text) {
        if (byte_is_plain(*text))
            putc_unlocked(*text++, out);
        else
            text += character_print_json(out, text);
    }
    putc_unlocked('"', out);
}

void text_print_number(FILE *out, uint64_t value)
{
    char digits[20];
    size_t count = 0;

    do
        digits[count++] = (char)('0' + value % 10);
    while (value /= 10);
    while (count)
        putc_unlocked(digits[--count], out);
}

void text_hex(char *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *byte = bytes;

    for (size_t i = 0; i < size; i++) {
        *out++ = digits[byte[i] >> 4];
        *out++ = digits[byte[i] & 15];
    }
    *out = '\0';
}

static uint8_t digit_value(char digit)
{
    return (uint8_t)(digit <= '9' ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10);
}

bool text_parse_hex(const char *text, uint8_t *bytes, size_t *size)
{
    size_t count = 0;

    for (text += strncasecmp(text, "0x", 2) ? 0 : 2; *text; text++) {
        if (*text == ' ')
            continue;
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
            return false;
        bytes[count++] = (uint8_t)(digit_value(text[0]) << 4 | digit_value(text[1]));
        text++;
    }
    *size = count;
    return true;
}
