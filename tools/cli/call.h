/* One call of a command: its arguments, its handles, its answer and its outcome.
 *
 * The first failure sticks. After it the arg_* functions give their fallback, and call_client,
 * call_heap and call_space give NULL. So a command reads all its arguments, takes its handle, and
 * checks once:
 *
 *     uint64_t size = arg_size(call, "SIZE", 0);
 *     heapd_heap *heap = call_heap(call, 0);
 *
 *     if (heap && call_check(call, heapd_ref_alloc(heap, size, 0, false, &block)))
 *         answer_ref(call->answer, "ref", block.ref);
 */
#pragma once

#include <heapd.h>

#include "tools/cli/answer.h"
#include "tools/cli/command.h"
#include "tools/cli/session.h"
#include "util/atomic_file.h"

enum {
    EXIT_REFUSED = 1,
    EXIT_USAGE = 2
};

struct call {
    const struct command *command;
    struct session *session;
    struct answer *answer;
    int status; /* to exit with */
    /* The rest is private. */
    struct argument *arguments;
    size_t argument_count;
    struct owned *owned;
    int error;
    char message[1024];
};

/* Runs the command that `words` spell and prints its answer. Returns the status to exit with. */
int call_words(struct session *session, char *const *words, size_t count);
/* Prints the answer to something that could not even be split into words. Returns EXIT_USAGE. */
int call_nonsense(struct session *session, const char *message);

/* ---- Outcome ---- */

bool call_ok(const struct call *call);
/* True if a library call's result is 0. Otherwise the call fails with the library's message. */
bool call_check(struct call *call, int result);
/* Fails with a HEAPD_E_* of the command's own. */
void call_refuse(struct call *call, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Fails with HEAPD_E_SYSTEM, and adds what errno means to the message. */
void call_refuse_errno(struct call *call, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Fails as bad usage. */
void call_misuse(struct call *call, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* If the call has failed, says in its message that the cause is on this line of a file. */
void call_blame_line(struct call *call, const char *path, size_t line);

/* Zeroed memory that lasts until the call ends. NULL if the call has failed, or fails now. */
void *call_alloc(struct call *call, size_t count, size_t size);
/* A copy of `text` without its spaces, in memory from call_alloc. */
char *call_copy_unspaced(struct call *call, const char *text);
/* Has memory from malloc freed when the call ends. */
void call_adopt(struct call *call, void *memory);

/* Begins a file that will replace the one at `path`. False if the call has failed, or fails now. */
bool call_open_file(struct call *call, struct atomic_file *file, const char *path);
/* Puts the file in place, unless the call has failed or a write to it has. Returns call_ok. */
bool call_close_file(struct call *call, struct atomic_file *file, const char *path);

/* ---- Handles, which the session keeps. `flags` is 0 or HEAPD_READ_ONLY. ---- */

heapd_client *call_client(struct call *call);
/* The heap that the argument HEAP names. */
heapd_heap *call_heap(struct call *call, unsigned flags);
/* The space that the argument SPACE names. */
heapd_space *call_space(struct call *call, unsigned flags);

/* ---- Arguments, by their names in the synopsis: "SIZE", "--align" ---- */

bool arg_given(const struct call *call, const char *name);
/* NULL if it is absent. Of an option that was repeated, the last value. */
const char *arg_text(const struct call *call, const char *name);
/* Each word of a NAME..., or each value of a repeated option; NULL past the last. */
const char *arg_nth(const struct call *call, const char *name, size_t index);
/* Decimal or 0x hex. These give `fallback` for an argument that is absent. */
uint64_t arg_number(struct call *call, const char *name, uint64_t fallback);
uint64_t arg_between(struct call *call, const char *name, uint64_t least, uint64_t most,
                     uint64_t fallback);
uint32_t arg_u32(struct call *call, const char *name, uint32_t fallback);
/* A number, or one with a unit: 64K, 64MiB, 4g. */
uint64_t arg_size(struct call *call, const char *name, uint64_t fallback);
/* In milliseconds, from seconds (2, 0.5) or a number with a unit: 250ms, 10s, 5m, 2h, 1d. */
uint64_t arg_duration(struct call *call, const char *name, uint64_t fallback_ms);
uint64_t arg_duration_ns(struct call *call, const char *name, uint64_t fallback_ns);
/* The index of the argument among `choices`, which ends with NULL. Letter case does not matter. */
size_t arg_choice(struct call *call, const char *name, const char *const *choices, size_t fallback);
/* Pairs of hex digits, as bytes that last until the call ends. */
const uint8_t *arg_bytes(struct call *call, const char *name, size_t *size);
