/* The defaults, the configuration file, and the quotas that apply to a user. heapd.conf(5)
 * describes the file. */
#include "daemon/base/config.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <syslog.h>

#include "daemon/base/config_value.h"
#include "proto/spin.h"
#include "util/arithmetic.h"

/* inih cuts a section's heading short at this length, without telling. */
enum {
    HEADING_LIMIT = 49,
    MAX_LINE = 4096
};

struct setting {
    const char *section;
    const char *name;
    const struct value_kind *kind;
    size_t offset;
};

#define FIELD(name) offsetof(struct config, name)

/* A [user] or [group] section takes the settings of [quotas]. */
static const struct setting known_settings[] = {
    {"daemon", "total-quota", &value_memory, FIELD(total_cap)},
    {"daemon", "stored-descriptors", &value_count, FIELD(shared_store)},
    {"daemon", "decay", &value_milliseconds, FIELD(decay_ms)},
    {"daemon", "poll", &value_microseconds, FIELD(poll_us)},
    {"daemon", "log-level", &value_log_level, FIELD(log_level)},
    {"daemon", "monitor-group", &value_group_or_none, FIELD(monitor_gid)},
    {"quotas", "client-quota", &value_memory, FIELD(quotas.client)},
    {"quotas", "max-client-quota", &value_memory, FIELD(quotas.max_client)},
    {"quotas", "user-quota", &value_memory, FIELD(quotas.user)},
    {"limits", "connections", &value_count, FIELD(limits.connections)},
    {"limits", "heaps", &value_count, FIELD(limits.heaps)},
    {"limits", "spaces", &value_count, FIELD(limits.spaces)},
    {"limits", "names", &value_count, FIELD(limits.names)},
    {"limits", "holds", &value_count, FIELD(limits.holds)},
    {"limits", "reserved", &value_size, FIELD(limits.reserved)},
};

struct parser {
    struct config config;
    FILE *file;
    int line, heading_line;
    int error_line; /* 0 until something is wrong */
    char error[512];
};

void config_init(struct config *config)
{
    uint64_t monitor_gid = CONFIG_NO_GROUP;

    value_group.parse("heapd-monitor", &monitor_gid);
    *config = (struct config){
        .quotas = {.client = 64 << 20, .max_client = 1 << 30, .user = memory_share(25)},
        .limits = {.connections = 4096,
                   .heaps = 1024,
                   .spaces = 1024,
                   .names = 65536,
                   .holds = 1 << 20,
                   .reserved = UINT64_C(4) << 40},
        .total_cap = memory_share(75),
        .shared_store = 1800,
        .decay_ms = 2000,
        .poll_us = SPIN_DEFAULT_US,
        .log_level = LOG_INFO,
        .monitor_gid = (uint32_t)monitor_gid,
    };
}

__attribute__((format(printf, 3, 4))) static void parser_fail(struct parser *parser, int line,
                                                              const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(parser->error, sizeof parser->error, format, arguments);
    va_end(arguments);
    parser->error_line = line;
    /* The message quotes the file, and goes to a terminal or a log. */
    for (char *letter = parser->error; *letter; letter++)
        if (!isprint((unsigned char)*letter))
            *letter = '?';
}

/* Letter case makes no difference, nor does _ or a space for -. */
static bool name_matches(const char *typed, const char *name)
{
    for (; *name; typed++, name++)
        if (tolower((unsigned char)*typed) != *name &&
            !(*name == '-' && *typed && strchr("_ ", *typed)))
            return false;
    return !*typed;
}

static const struct setting *setting_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(known_settings); i++)
        if (name_matches(name, known_settings[i].name))
            return &known_settings[i];
    return NULL;
}

/* The quotas of [user WHO] or [group WHO], which may have appeared before. */
static struct config_quotas *rule_open(struct parser *parser, bool is_group, const char *who)
{
    const struct value_kind *kind = is_group ? &value_group : &value_user;
    struct config *config = &parser->config;
    uint64_t id;

    if (!kind->parse(who, &id)) {
        parser_fail(parser, parser->heading_line, "\"%s\" is not %s", who, kind->expected);
        return NULL;
    }
    for (size_t i = 0; i < config->rule_count; i++)
        if (config->rules[i].is_group == is_group && config->rules[i].id == id)
            return &config->rules[i].quotas;
    if (config->rule_count == CONFIG_MAX_RULES) {
        parser_fail(parser, parser->heading_line, "more than %d users and groups",
                    CONFIG_MAX_RULES);
        return NULL;
    }
    config->rules[config->rule_count] = (struct config_rule){is_group, (uint32_t)id, {0}};
    return &config->rules[config->rule_count++].quotas;
}

/* Where a setting's value goes under this heading. */
static void *field_find(struct parser *parser, const char *heading, const struct setting *setting)
{
    char section[HEADING_LIMIT + 1] = "";
    char who[HEADING_LIMIT + 1] = "";
    char rest;
    int words = sscanf(heading, "%49s %49s %c", section, who, &rest);
    bool is_group = name_matches(section, "group");
    bool is_rule = words == 2 && (is_group || name_matches(section, "user"));

    if (strlen(heading) >= HEADING_LIMIT) {
        parser_fail(parser, parser->heading_line, "this heading is too long; use a numeric id");
    } else if (is_rule && strcmp(setting->section, "quotas") == 0) {
        char *quotas = (char *)rule_open(parser, is_group, who);

        return quotas ? quotas + (setting->offset - FIELD(quotas)) : NULL;
    } else if (words == 1 && name_matches(section, setting->section)) {
        return (char *)&parser->config + setting->offset;
    } else if (words < 1) {
        parser_fail(parser, parser->line, "%s needs a [%s] line above it", setting->name,
                    setting->section);
    } else {
        parser_fail(parser, parser->line, "%s belongs in [%s], not in [%s] (line %d)",
                    setting->name, setting->section, heading, parser->heading_line);
    }
    return NULL;
}

/* inih's handler. After an error, line_read ends the file. */
static int setting_apply(void *context, const char *heading, const char *name, const char *text)
{
    struct parser *parser = context;
    const struct setting *setting = setting_find(name);
    void *field = setting ? field_find(parser, heading, setting) : NULL;
    uint64_t value;

    if (!setting)
        parser_fail(parser, parser->line, "unknown setting \"%s\"; see heapd.conf(5)", name);
    else if (field && !setting->kind->parse(text, &value))
        parser_fail(parser, parser->line, "%s: \"%s\" is not %s", setting->name, text,
                    setting->kind->expected);
    else if (field && setting->kind->is_32_bits)
        *(uint32_t *)field = (uint32_t)value;
    else if (field)
        *(uint64_t *)field = value;
    return true;
}

/* A byte-order mark, a no-break space from a web page and quotes all count as spaces. */
static void marks_blank(char *line)
{
    static const char *const marks[] = {"\ufeff", "\u00a0", "\""};

    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        for (char *mark = line; (mark = strstr(mark, marks[i]));)
            memset(mark, ' ', strlen(marks[i]));
}

/* inih would pass over whatever follows a heading. */
static void heading_check(struct parser *parser, const char *text)
{
    const char *end = strchr(text, ']');

    parser->heading_line = parser->line;
    if (end && end[1 + strspn(end + 1, " \t\r")])
        parser_fail(parser, parser->line, "a heading needs a line of its own");
}

/* inih's reader. It counts lines, and drops comments, which may be long, and indentation, which
 * inih would take for the rest of the line before. */
static char *line_read(char *out, int size, void *context)
{
    struct parser *parser = context;
    char line[MAX_LINE];
    size_t length = 0;
    int letter = 0;

    while (length < MAX_LINE - 1 && (letter = getc(parser->file)) != EOF && letter != '\n')
        line[length++] = (char)letter;
    if (parser->error_line || (letter == EOF && length == 0))
        return NULL;
    line[length] = '\0';
    parser->line++;

    const char *stray = strchr(line, '\r');

    if (strlen(line) < length || (stray && stray[strspn(stray, "\r \t")]))
        parser_fail(parser, parser->line, "this is not UTF-8 text with LF or CRLF line ends");
    line[strcspn(line, "#;")] = '\0';
    marks_blank(line);

    const char *text = line + strspn(line, " \t");

    if (*text == '[')
        heading_check(parser, text);
    if (snprintf(out, (size_t)size, "%s", text) >= size - 1 || length == MAX_LINE - 1)
        parser_fail(parser, parser->line, "this line is too long");
    return parser->error_line ? NULL : out;
}

bool config_load(struct config *config, const char *path, char *error, size_t error_size)
{
    struct parser parser = {.file = fopen(path, "re")};

    if (!parser.file) {
        snprintf(error, error_size, "cannot read %s: %m", path);
        return false;
    }
    config_init(&parser.config);

    int bad_line = ini_parse_stream(line_read, &parser, setting_apply, &parser);
    int read_error = ferror(parser.file) ? errno : 0;

    fclose(parser.file);
    if (bad_line)
        parser_fail(&parser, bad_line, "expected [section] or name = value");

    if (read_error)
        snprintf(error, error_size, "cannot read %s: %s", path, strerror(read_error));
    else if (parser.error_line)
        snprintf(error, error_size, "%s, line %d: %s", path, parser.error_line, parser.error);
    else
        *config = parser.config;
    return !read_error && !parser.error_line;
}

static bool groups_contain(const gid_t *groups, size_t count, gid_t group)
{
    for (size_t i = 0; i < count; i++)
        if (groups[i] == group)
            return true;
    return false;
}

static uint64_t first_given(uint64_t of_user, uint64_t of_groups, uint64_t by_default)
{
    if (of_user)
        return of_user;
    return of_groups ? of_groups : by_default;
}

struct config_quotas config_quotas_for(const struct config *config, uid_t uid, const gid_t *groups,
                                       size_t group_count)
{
    struct config_quotas own = {0};
    struct config_quotas best = {0};

    for (size_t i = 0; i < config->rule_count; i++) {
        const struct config_rule *rule = &config->rules[i];

        if (!rule->is_group && rule->id == uid) {
            own = rule->quotas;
        } else if (rule->is_group && groups_contain(groups, group_count, rule->id)) {
            best.client = MAX(best.client, rule->quotas.client);
            best.max_client = MAX(best.max_client, rule->quotas.max_client);
            best.user = MAX(best.user, rule->quotas.user);
        }
    }

    uint64_t client = first_given(own.client, best.client, config->quotas.client);
    uint64_t most = first_given(own.max_client, best.max_client, config->quotas.max_client);
    uint64_t user = first_given(own.user, best.user, config->quotas.user);

    return (struct config_quotas){client, MAX(client, MIN(most, user)), user};
}
