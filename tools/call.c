/* Runs one command, and turns its outcome into an answer and an exit status. */
#include "tools/call.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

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

/* A handle that an earlier line of a batch opened may have ended since, while its name is now
 * another's. A refusal changes nothing, so the command can be tried again. */
static void call_run(struct call *call)
{
    const char *name = arg_text(call, arg_given(call, "SPACE") ? "SPACE" : "HEAP");

    call->command->run(call);
    if (call->error == HEAPD_E_ENDED && call->session->in_batch && name) {
        session_forget(call->session, name);
        call->message[0] = '\0';
        call->error = call->status = 0;
        call->command->run(call);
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
    else if (call.command->standalone && session->in_batch)
        call_misuse(&call, "%s cannot be part of a batch", call.command->name);
    else
        arg_bind(&call, words + used, count - used);
    if (call.command && call_ok(&call))
        call_run(&call);
    return call_end(&call);
}

int call_nonsense(struct session *session, const char *message)
{
    struct call call = call_begin(session);

    call_misuse(&call, "%s", message);
    return call_end(&call);
}
