/* A script is a short series of library calls on one subject, which the sweep runs with a fault at
 * every point. Each file in scripts/ is one, and ends with its registration:
 *
 *     SCRIPT(.begin = open_heap, STEPS(STEP(hold), STEP(hold_again), STEP(release)))
 *
 * Every request that changes anything must be sent by a step of some script.
 */
#pragma once

#include "tests/fault/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

struct script_step {
    const char *name;
    /* Makes one call that could change something, and returns its result. After a failure it is
     * called again. */
    int (*take)(void);
};

struct script {
    const char *file;
    /* Prepares for the steps, with no faults. May be NULL. */
    void (*begin)(void);
    const struct script_step *steps; /* the last has no name */
    /* Adds to the digest what only the script's own clients can see. May be NULL. */
    uint64_t (*digest)(void);
    /* Frees what the script has in this process, but for its clients. May be NULL. */
    void (*end)(void);
};

/* New each time that a script starts. The sweep ends them, and destroys the heaps that are left. */
extern heapd_client *client, *peer;

// clang-format off
#define STEP(function) {#function, function}
#define STEPS(...) .steps = (const struct script_step[]){__VA_ARGS__, {0}}
// clang-format on

#define SCRIPT(...)                                                                                \
    static const struct script script = {.file = __FILE__, __VA_ARGS__};                           \
    __attribute__((constructor)) static void script_announce(void)                                 \
    {                                                                                              \
        script_register(&script);                                                                  \
    }                                                                                              \
    TEST(a_failure_of_any_call_changes_nothing)                                                    \
    {                                                                                              \
        sweep_failures(&script);                                                                   \
    }                                                                                              \
    TEST(a_kill_at_any_call_goes_unnoticed)                                                        \
    {                                                                                              \
        sweep_kills(&script);                                                                      \
    }                                                                                              \
    TEST(a_failure_or_a_kill_at_any_call_of_recovery_loses_nothing)                                \
    {                                                                                              \
        sweep_recovery(&script);                                                                   \
    }

void script_register(const struct script *new_script);
void sweep_failures(const struct script *chosen);
void sweep_kills(const struct script *chosen);
void sweep_recovery(const struct script *chosen);

/* Has the library send a request for which it has no call of its own, with a body as in wire.h.
 * The reply's body is valid until the client's next call. */
int script_request(heapd_client *sender, Heapd__Request__BodyCase kind, void *body,
                   Heapd__Reply__BodyCase expected, void *answer);
