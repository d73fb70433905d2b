/* Matches a command's words to its synopsis, and reads them as numbers, sizes and bytes. */
#include "tools/call.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "tools/parse.h"
#include "util/size.h"

enum {
    MAX_PARAMETERS = 24
};

/* One item of a synopsis. `name` points into it. */
struct parameter {
    const char *name;
    size_t length;
    bool optional, repeats, takes_value;
};

struct argument {
    struct parameter parameter;
    const char *value;
};

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] == '-';
}

static bool parameter_is(const struct parameter *parameter, const char *name, size_t length)
{
    return parameter->length == length && !strncmp(parameter->name, name, length);
}

/* Fills `parameters`, and leaves one without a name after the last. */
static void synopsis_read(const char *synopsis, struct parameter parameters[MAX_PARAMETERS])
{
    for (size_t count = 0; synopsis && *synopsis && count < MAX_PARAMETERS - 1;) {
        struct parameter parameter = {.optional = *synopsis == '['};

        parameter.name = synopsis + parameter.optional;
        parameter.length = strcspn(parameter.name, " ].");
        parameter.repeats = parameter.name[parameter.length] == '.';
        parameter.takes_value = parameter.name[parameter.length] == ' ';
        synopsis += strcspn(synopsis, parameter.optional ? "]" : " ");
        synopsis += strspn(synopsis, "] ");
        if (!parameter_is(&parameter, "--", 2))
            parameters[count++] = parameter;
    }
}

static const struct parameter *positional_from(const struct parameter *parameter)
{
    while (parameter->name && is_option(parameter->name))
        parameter++;
    return parameter;
}

static void argument_add(struct call *call, const struct parameter *parameter, const char *value)
{
    call->arguments[call->argument_count++] = (struct argument){*parameter, value};
}

/* Takes --flag, --option=VALUE or --option VALUE. True if it took `next` as well. */
static bool option_bind(struct call *call, const struct parameter *parameter, const char *word,
                        const char *next)
{
    size_t length = strcspn(word, "=");

    while (parameter->name && !parameter_is(parameter, word, length))
        parameter++;
    if (!parameter->name)
        call_misuse(call, "there is no option %.*s", (int)length, word);
    else if (!parameter->takes_value && word[length])
        call_misuse(call, "%.*s takes no value", (int)length, word);
    else if (!parameter->takes_value || word[length])
        argument_add(call, parameter, word[length] ? word + length + 1 : "");
    else if (!next)
        call_misuse(call, "%s needs a value", word);
    else {
        argument_add(call, parameter, next);
        return true;
    }
    return false;
}

void arg_bind(struct call *call, char *const *words, size_t count)
{
    struct parameter parameters[MAX_PARAMETERS] = {0};
    bool options_ended = false;
    bool filled = false; /* `positional` repeats, and has a word already */

    synopsis_read(call->command->arguments, parameters);
    const struct parameter *positional = positional_from(parameters);
    call->arguments = call_alloc(call, count, sizeof(*call->arguments));
    for (size_t i = 0; i < count && call_ok(call); i++) {
        if (!options_ended && !strcmp(words[i], "--")) {
            options_ended = true;
        } else if (!options_ended && is_option(words[i])) {
            i += option_bind(call, parameters, words[i], i + 1 < count ? words[i + 1] : NULL);
        } else if (!positional->name) {
            call_misuse(call, "'%.64s' is one argument too many", words[i]);
        } else {
            argument_add(call, positional, words[i]);
            filled = positional->repeats;
            positional = filled ? positional : positional_from(positional + 1);
        }
    }
    if (positional->name && !positional->optional && !filled)
        call_misuse(call, "%.*s is missing", (int)positional->length, positional->name);
}

const char *arg_nth(const struct call *call, const char *name, size_t index)
{
    for (size_t i = 0; i < call->argument_count; i++)
        if (parameter_is(&call->arguments[i].parameter, name, strlen(name)) && !index--)
            return call->arguments[i].value;
    return NULL;
}

const char *arg_text(const struct call *call, const char *name)
{
    for (size_t i = call->argument_count; i--;)
        if (parameter_is(&call->arguments[i].parameter, name, strlen(name)))
            return call->arguments[i].value;
    return NULL;
}

bool arg_given(const struct call *call, const char *name)
{
    return arg_text(call, name) != NULL;
}

static void arg_reject(struct call *call, const char *name, const char *expected)
{
    call_misuse(call, "%s must be %s, not '%.64s'", name, expected, arg_text(call, name));
}

static uint64_t arg_parse(struct call *call, const char *name, uint64_t value,
                          bool (*parse)(const char *, uint64_t *), const char *expected)
{
    const char *text = arg_text(call, name);

    if (text && call_ok(call) && !parse(text, &value))
        arg_reject(call, name, expected);
    return value;
}

uint64_t arg_number(struct call *call, const char *name, uint64_t fallback)
{
    return arg_parse(call, name, fallback, number_parse, "a decimal or 0x hex number below 2^64");
}

uint64_t arg_size(struct call *call, const char *name, uint64_t fallback)
{
    return arg_parse(call, name, fallback, size_parse,
                     "a size below 2^64, such as 4096, 0x1000, 64K or 64MiB");
}

uint64_t arg_duration(struct call *call, const char *name, uint64_t fallback_ms)
{
    return arg_parse(call, name, fallback_ms, parse_duration,
                     "seconds, or a time such as 250ms, 5m or 2h");
}

uint64_t arg_between(struct call *call, const char *name, uint64_t least, uint64_t most,
                     uint64_t fallback)
{
    uint64_t value = arg_number(call, name, fallback);

    if (value == fallback || (value >= least && value <= most))
        return value;
    call_misuse(call, "%s must be from %" PRIu64 " to %" PRIu64 ", not %s", name, least, most,
                arg_text(call, name));
    return fallback;
}

uint32_t arg_u32(struct call *call, const char *name, uint32_t fallback)
{
    return (uint32_t)arg_between(call, name, 0, UINT32_MAX, fallback);
}

size_t arg_choice(struct call *call, const char *name, const char *const *choices, size_t fallback)
{
    const char *text = arg_text(call, name);
    char expected[256] = "one of";

    if (!text || !call_ok(call))
        return fallback;
    for (size_t i = 0; choices[i]; i++) {
        size_t length = strlen(expected);

        if (!strcasecmp(text, choices[i]))
            return i;
        snprintf(expected + length, sizeof(expected) - length, "%s %s", i ? "," : "", choices[i]);
    }
    arg_reject(call, name, expected);
    return fallback;
}

const uint8_t *arg_bytes(struct call *call, const char *name, size_t *size)
{
    const char *text = arg_text(call, name);
    uint8_t *bytes = text ? call_alloc(call, strlen(text) / 2, 1) : NULL;

    *size = 0;
    if (bytes && !parse_bytes(text, bytes, size))
        arg_reject(call, name, "pairs of hex digits");
    return bytes;
}
