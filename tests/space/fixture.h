/* A private daemon with a store, an emulator's client, and a tool's. */
#pragma once

#include <stdatomic.h>

#include "tests/support/guest.h"
#include "tests/support/suite.h"

extern heapd_client *emulator, *tool;

void fixture_setup(void);
void fixture_teardown(void);

#define assert_refused(call, error, words)                                                         \
    do {                                                                                           \
        ck_assert_int_eq(call, error);                                                             \
        ck_assert_msg(strstr(heapd_last_message(), words), "%s", heapd_last_message());            \
    } while (0)

heapd_space *space_attach(const char *name, unsigned flags);
uint64_t charged(heapd_client *client);
size_t heap_count(void);

/* Whether the host can read, or write, a byte. A write leaves it as it was. */
bool host_can(void *byte, bool write);

/* A child that does `work` with a client of its own, and then waits to be killed. Returns once the
 * work is done. */
pid_t child_start(void (*work)(heapd_client *client));

/* An emulator on a thread. Each frame adds one to the words at DATA and DATA + 8, in turn. Its
 * blob and its r0 are how many frames it has run. */
struct game {
    heapd_space *space;
    heapd_hooks hooks;
    _Atomic uint32_t frames;
    _Atomic uint64_t written_bytes;
    _Atomic uint32_t written_address;
};

extern struct game game;

void game_start(uint32_t flags);
/* Leaves the space open. */
void game_stop(void);
void game_wait_for_progress(void);
