/* A private daemon with a store, an emulator's client, and a tool's. */
#pragma once

#include <heapd.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/daemon.h"
#include "tests/support/process.h"
#include "tests/support/suite.h"

enum {
    TEXT = 0x00100000,
    DATA = 0x08000000,
    PAGE = 4096,
    FOR_EVER = -1
};

extern struct test_daemon *daemon_;
extern heapd_client *emulator, *tool;

void fixture_setup(void);
void fixture_teardown(void);

#define OK(call)                                                                                   \
    ((call) == 0 ? (void)0                                                                         \
                 : test_fail("%s:%d: %s: %s", __FILE__, __LINE__, #call, heapd_last_message()))

#define assert_refused(call, error, words)                                                         \
    do {                                                                                           \
        ck_assert_int_eq(call, error);                                                             \
        ck_assert_msg(strstr(heapd_last_message(), words), "%s", heapd_last_message());            \
    } while (0)

heapd_client *client_new(void);
/* One text page and one data page, but for a custom profile. */
heapd_space_options options_for(uint32_t profile, uint32_t flags);
heapd_space *space_create(heapd_client *client, const char *name, uint32_t profile, uint32_t flags);
heapd_space *space_attach(const char *name, unsigned flags);
heapd_space_info info_of(heapd_space *space);
uint64_t charged(heapd_client *client);
size_t heap_count(void);

heapd_answer control(heapd_space *space, uint32_t operation, uint32_t address, uint32_t source,
                     uint32_t size, uint32_t permissions);
/* These must succeed. */
uint32_t succeed(heapd_answer answer);
uint32_t alloc(heapd_space *space, uint32_t address, uint32_t size);
uint32_t load(heapd_space *space, uint32_t address);

/* Whether the host can read, or write, a byte. A write leaves it as it was. */
bool host_can(void *byte, bool write);

/* A child that does `work` with a client of its own, and then waits to be killed. Returns once the
 * work is done. */
pid_t child_start(void (*work)(heapd_client *client));

/* An emulator on a thread. Each frame adds one to the words at DATA and DATA + 8, in turn. Its
 * blob and its r0 are how many frames it has run. */
struct game {
    heapd_space *space;
    _Atomic uint32_t frames;
    _Atomic uint64_t written_bytes;
    _Atomic uint32_t written_address;
};

extern struct game game;

void game_start(uint32_t flags);
/* Leaves the space open. */
void game_stop(void);
void game_wait_for_progress(void);
