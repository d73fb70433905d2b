/* Parses durations. */
#include "util/duration.h"

#include "util/arithmetic.h"
#include "util/clock.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LONGEST_NS 1e18

bool duration_parse(const char *text, uint64_t bare_unit_ns, uint64_t *ns)
{
    const struct {
        const char *name;
        uint64_t ns;
    } units[] = {
        {"", bare_unit_ns},          {"us", NS_PER_US},           {"\u00b5s", NS_PER_US},
        {"ms", NS_PER_MS},           {"s", NS_PER_SECOND},        {"m", 60 * NS_PER_SECOND},
        {"min", 60 * NS_PER_SECOND}, {"h", 3600 * NS_PER_SECOND}, {"d", 86400 * NS_PER_SECOND}};
    char *unit;
    double number = strtod(text, &unit);

    if (!strspn(text, "0123456789.") || unit == text)
        return false;
    unit += strspn(unit, " \t");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double length = number * (double)units[i].ns + 0.5;

        if (strcasecmp(unit, units[i].name) == 0 && (units[i].ns || number == 0) &&
            length <= LONGEST_NS) {
            *ns = (uint64_t)length;
            return true;
        }
    }
    return false;
}
