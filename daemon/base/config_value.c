/* Parses the configuration's values, each within a range that keeps sums from overflowing. */
#include "daemon/base/config_value.h"

#include <stdio.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#include "daemon/base/config.h"
#include "util/clock.h"
#include "util/duration.h"
#include "util/identity.h"
#include "util/size.h"

#define MAX_SIZE (UINT64_C(1024) << 40)
#define MAX_COUNT UINT64_C(1000000000)

struct word {
    const char *text;
    uint64_t value;
};

static bool word_parse(const struct word *words, const char *text, uint64_t *value)
{
    while (words->text && strcasecmp(words->text, text) != 0)
        words++;
    if (words->text)
        *value = words->value;
    return words->text;
}

static bool range_accept(uint64_t number, uint64_t least, uint64_t most, uint64_t *value)
{
    if (number < least || number > most)
        return false;
    *value = number;
    return true;
}

uint64_t memory_share(uint64_t percent)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * percent / 100 * (uint64_t)sysconf(_SC_PAGESIZE);
}

static bool count_parse(const char *text, uint64_t *value)
{
    uint64_t count;

    return number_parse(text, &count) && range_accept(count, 1, MAX_COUNT, value);
}

static bool bytes_parse(const char *text, uint64_t *value)
{
    uint64_t size;

    /* Whoever writes a small number with no unit has not meant bytes. */
    return size_parse(text, &size) &&
           range_accept(size, number_parse(text, &size) ? 1 << 20 : 1, MAX_SIZE, value);
}

static bool memory_parse(const char *text, uint64_t *value)
{
    char digits[4];
    int length = 0;
    uint64_t percent;

    if (sscanf(text, "%3[0-9] %%%n", digits, &length) != 1 || !length || text[length] ||
        !number_parse(digits, &percent))
        return bytes_parse(text, value);
    return percent <= 100 && range_accept(memory_share(percent), 1, MAX_SIZE, value);
}

/* Only 0 may do without a unit: any other bare number would be a guess. */
static bool time_parse(const char *text, uint64_t unit_ns, uint64_t most, uint64_t *value)
{
    uint64_t ns;

    return duration_parse(text, 0, &ns) && ns % unit_ns == 0 &&
           range_accept(ns / unit_ns, 0, most, value);
}

static bool milliseconds_parse(const char *text, uint64_t *value)
{
    return time_parse(text, NS_PER_MS, 24 * 3600 * 1000, value);
}

static bool microseconds_parse(const char *text, uint64_t *value)
{
    return time_parse(text, NS_PER_US, 10000, value);
}

static bool log_level_parse(const char *text, uint64_t *value)
{
    static const struct word levels[] = {{"error", LOG_ERR},     {"warning", LOG_WARNING},
                                         {"notice", LOG_NOTICE}, {"info", LOG_INFO},
                                         {"debug", LOG_DEBUG},   {0}};

    return word_parse(levels, text, value);
}

static bool user_parse(const char *text, uint64_t *value)
{
    uint32_t uid;

    return uid_parse(text, &uid) && range_accept(uid, 0, UINT32_MAX, value);
}

static bool group_parse(const char *text, uint64_t *value)
{
    uint32_t gid;

    return gid_parse(text, &gid) && range_accept(gid, 0, UINT32_MAX, value);
}

static bool group_or_none_parse(const char *text, uint64_t *value)
{
    static const struct word none[] = {{"none", CONFIG_NO_GROUP}, {0}};

    return word_parse(none, text, value) || group_parse(text, value);
}

const struct value_kind value_count = {count_parse, "a count from 1 to 1000000000", false};
const struct value_kind value_size = {bytes_parse, "a size with a unit, up to 1024T, such as 64G",
                                      false};
const struct value_kind value_memory = {
    memory_parse, "a size with a unit, up to 1024T, such as 64M, or a share of RAM, such as 25%",
    false};
const struct value_kind value_milliseconds = {
    milliseconds_parse, "0 or a time from 1ms to 24h, such as 500ms or 2s", false};
const struct value_kind value_microseconds = {microseconds_parse,
                                              "0 or a time up to 10ms, such as 50us", false};
const struct value_kind value_log_level = {log_level_parse, "error, warning, notice, info or debug",
                                           true};
const struct value_kind value_user = {user_parse, "a known user or a user id", true};
const struct value_kind value_group = {group_parse, "a known group or a group id", true};
const struct value_kind value_group_or_none = {group_or_none_parse,
                                               "a known group, a group id or none", true};
