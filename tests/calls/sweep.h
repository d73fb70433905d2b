/* The sweep of every public call. Each name in client/exports.txt must have a row:
 *
 *     ROW(heapd_release)
 *     {
 *         heapd_heap *heap = the_heap();
 *         heapd_ref ref = ...;
 *
 *         TRY(heapd_release(NEEDED(heap), ref));
 *     }
 *
 * A row prepares a call that should succeed. TRY evaluates it several times:
 *
 *   - once for each NEEDED argument, which is then NULL: it must give HEAPD_E_INVALID;
 *   - in a forked child: it must give HEAPD_E_FORKED;
 *   - under a storm of signals, with a cancellation pending and the standard streams closed: it
 *     must succeed, return, and leave the streams closed.
 */
#pragma once

#include "tests/support/guest.h"
#include "tests/support/suite.h"

#define ROW(call)                                                                                  \
    static void call##_row(void);                                                                  \
    __attribute__((constructor)) static void call##_enrol(void)                                    \
    {                                                                                              \
        row_enrol(#call);                                                                          \
    }                                                                                              \
    TEST(call##_is_safe_in_any_process)                                                            \
    {                                                                                              \
        row_perform(call##_row);                                                                   \
    }                                                                                              \
    static void call##_row(void)

/* `result` is 0 or an error: see RESULT_OF for pointers and refs, and VOID. */
#define TRY(result) TRIALS(#result, result, HEAPD_E_INVALID, HEAPD_E_FORKED)
/* For a call that uses no connection, and so works in a child. */
#define TRY_LOCAL(result) TRIALS(#result, result, HEAPD_E_INVALID, 0)
/* For a call that also accepts NULL, as those that close do. */
#define TRY_LENIENT(result) TRIALS(#result, result, 0, 0)

#define NEEDED(pointer) (argument_is_withheld() ? NULL : (pointer))
#define VOID(call) ((call), 0)

#define TRIALS(text, result, with_null, in_child)                                                  \
    for (trials_begin(text, with_null, in_child); trial_begin();)                                  \
    trial_end(result)

/* Each is made at its first use in a row, which must come before TRY. All end with the row. */
heapd_client *the_client(void);
heapd_heap *the_heap(void); /* called "sweep" */
/* A tool's handle on a space called "running", whose owner keeps reaching frame points. */
heapd_space *the_tool(void);
/* For a row that disconnects the client itself. */
void the_client_forget(void);

void row_enrol(const char *call);
void row_perform(void (*row)(void));
void trials_begin(const char *call, int with_null, int in_child);
bool trial_begin(void);
void trial_end(int result);
bool argument_is_withheld(void);
