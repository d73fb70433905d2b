/* Matches words to a command, performs it, and turns its outcome into an answer and a status. */
#include "tools/cli/call.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/text.h"
#include "util/clock.h"
#include "util/duration.h"
#include "util/size.h"

struct owned {
    struct owned *next;
    void *memory;
};

bool call_ok(const struct call *call)
{
    return !call->message[0];
}

/* Bad usage has no `error`. */
__attribute__((format(printf, 4, 0))) static void
call_fail(struct call *call, int error, const char *ending, const char *format, va_list values)
{
    char cause[sizeof(call->message) / 2];

    if (!call_ok(call))
        return;
    vsnprintf(cause, sizeof(cause), format, values);
    snprintf(call->message, sizeof(call->message), "%s%s", *cause ? cause : "refused", ending);
    call->error = error;
    call->status = error ? EXIT_REFUSED : EXIT_USAGE;
}

void call_refuse(struct call *call, int error, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    call_fail(call, error, "", format, values);
    va_end(values);
}

void call_refuse_errno(struct call *call, const char *format, ...)
{
    char ending[128];
    va_list values;

    snprintf(ending, sizeof(ending), ": %s", strerror(errno));
    va_start(values, format);
    call_fail(call, HEAPD_E_SYSTEM, ending, format, values);
    va_end(values);
}

void call_misuse(struct call *call, const char *format, ...)
{
    char ending[128];
    va_list values;

    snprintf(ending, sizeof(ending), "; see 'heapctl %s%s--help'",
             call->command ? call->command->name : "", call->command ? " " : "");
    va_start(values, format);
    call_fail(call, 0, ending, format, values);
    va_end(values);
}

void call_blame_line(struct call *call, const char *path, size_t line)
{
    char cause[sizeof(call->message)];

    if (call_ok(call))
        return;
    memcpy(cause, call->message, sizeof(cause));
    snprintf(call->message, sizeof(call->message), "%.300s:%zu: %.700s", path, line, cause);
}

bool call_check(struct call *call, int result)
{
    if (result)
        call_refuse(call, result, "%s", heapd_last_message());
    return !result;
}

void call_adopt(struct call *call, void *memory)
{
    struct owned *owned = malloc(sizeof(*owned));

    /* The caller goes on using the memory, so on failure it is left to the end of the process. */
    if (!owned) {
        call_refuse_errno(call, "cannot go on");
        return;
    }
    *owned = (struct owned){call->owned, memory};
    call->owned = owned;
}

void *call_alloc(struct call *call, size_t count, size_t size)
{
    if (!call_ok(call))
        return NULL;
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (memory)
        call_adopt(call, memory);
    else
        call_refuse_errno(call, "cannot make room for %zu items of %zu bytes", count, size);
    return memory;
}

char *call_copy_unspaced(struct call *call, const char *text)
{
    char *copy = call_alloc(call, strlen(text) + 1, 1);

    for (char *end = copy; copy && *text; text++)
        if (*text != ' ')
            *end++ = *text;
    return copy;
}

bool call_open_file(struct call *call, struct atomic_file *file, const char *path)
{
    if (!call_ok(call))
        return false;
    if (atomic_file_open(file, path))
        return true;
    call_refuse_errno(call, "cannot write %s", path);
    return false;
}

bool call_close_file(struct call *call, struct atomic_file *file, const char *path)
{
    if (!call_ok(call))
        atomic_file_abandon(file);
    else if (!atomic_file_commit(file, false))
        call_refuse_errno(call, "cannot write %s", path);
    return call_ok(call);
}

heapd_client *call_client(struct call *call)
{
    heapd_client *client = NULL;

    if (call_ok(call))
        call_check(call, session_client(call->session, &client));
    return client;
}

heapd_heap *call_heap(struct call *call, unsigned flags)
{
    heapd_heap *heap = NULL;

    if (call_ok(call))
        call_check(call, session_heap(call->session, arg_text(call, "HEAP"), flags, &heap));
    return heap;
}

heapd_space *call_space(struct call *call, unsigned flags)
{
    heapd_space *space = NULL;

    if (call_ok(call))
        call_check(call, session_space(call->session, arg_text(call, "SPACE"), flags, &space));
    return space;
}

/* ---- Arguments ---- */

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

static void arg_bind(struct call *call, char *const *words, size_t count)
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

static bool nanoseconds_parse(const char *text, uint64_t *ns)
{
    return duration_parse(text, NS_PER_SECOND, ns);
}

uint64_t arg_duration_ns(struct call *call, const char *name, uint64_t fallback_ns)
{
    return arg_parse(call, name, fallback_ns, nanoseconds_parse,
                     "seconds, or a time such as 250ms, 5m or 2h");
}

uint64_t arg_duration(struct call *call, const char *name, uint64_t fallback_ms)
{
    return arg_given(call, name) ? (arg_duration_ns(call, name, 0) + NS_PER_MS / 2) / NS_PER_MS
                                 : fallback_ms;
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
    if (bytes && !text_parse_hex(text, bytes, size))
        arg_reject(call, name, "pairs of hex digits");
    return bytes;
}

/* ---- From words to an answer ---- */

static struct call call_begin(struct session *session)
{
    return (struct call){.session = session, .answer = answer_new(stdout, session->json)};
}

static int call_end(struct call *call)
{
    if (call_ok(call))
        answer_send(call->answer);
    else
        answer_send_failure(call->answer, call->error ? heapd_error_name(call->error) : "usage",
                            call->message);
    answer_free(call->answer);
    while (call->owned) {
        struct owned *owned = call->owned;

        call->owned = owned->next;
        free(owned->memory);
        free(owned);
    }
    return call->status;
}

/* An earlier line of a script may have opened a heap or space that has since been replaced by one
 * of the same name. A refusal changes nothing, so the command can be tried again. */
static void call_perform(struct call *call)
{
    const char *name = arg_text(call, arg_given(call, "SPACE") ? "SPACE" : "HEAP");

    call->command->perform(call);
    if (call->error == HEAPD_E_ENDED && call->session->in_script && name) {
        session_forget(call->session, name);
        call->message[0] = '\0';
        call->error = call->status = 0;
        call->command->perform(call);
    }
}

int call_words(struct session *session, char *const *words, size_t count)
{
    struct call call = call_begin(session);
    size_t used = 0;

    call.command = command_find(words, count, &used);
    if (!call.command && used == 1)
        call_misuse(&call, "there is no command '%s %.64s'", words[0], count > 1 ? words[1] : "");
    else if (!call.command)
        call_misuse(&call, "there is no command '%.64s'", words[0]);
    else if (call.command->standalone && session->in_script)
        call_misuse(&call, "%s cannot be part of a batch", call.command->name);
    else
        arg_bind(&call, words + used, count - used);
    if (call.command && call_ok(&call))
        call_perform(&call);
    return call_end(&call);
}

int call_nonsense(struct session *session, const char *message)
{
    struct call call = call_begin(session);

    call_misuse(&call, "%s", message);
    return call_end(&call);
}
