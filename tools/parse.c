/* Times and bytes as people type them. */
#include "tools/parse.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool parse_duration(const char *text, uint64_t *ms)
{
    static const struct {
        const char *name;
        double length_ms;
    } units[] = {{"", 1e3},     {"ms", 1},     {"s", 1e3},    {"m", 60e3},
                 {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
    /* Beyond this, a count of nanoseconds would overflow. */
    const double longest_ms = 1e12;
    char *unit;

    if (!isdigit((unsigned char)*text) && *text != '.')
        return false;
    double number = strtod(text, &unit);
    unit += strspn(unit, " ");
    for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++) {
        if (!strcasecmp(unit, units[i].name) && number * units[i].length_ms <= longest_ms) {
            *ms = (uint64_t)(number * units[i].length_ms + 0.5);
            return true;
        }
    }
    return false;
}

static uint8_t digit_value(char digit)
{
    return (uint8_t)(digit <= '9' ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10);
}

bool parse_bytes(const char *text, uint8_t *bytes, size_t *size)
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
