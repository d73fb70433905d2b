/* Small helpers for tests and benchmarks. None needs Check, and none returns an error: they end the
 * process with a message, which fails the test. */
#pragma once

#include "util/arithmetic.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A NULL-terminated list, for arguments and environments. */
#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* ---- Failing, also in a forked child, where Check's assertions do not belong ---- */

_Noreturn void test_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : test_fail("%s:%d: not %s (errno: %m)", __FILE__, __LINE__, #condition))

/* ---- Waiting ---- */

uint64_t clock_now_ns(void);
void sleep_us(uint64_t microseconds);

/* Evaluates the condition until it holds. The deadline is long enough for a loaded machine;
 * $HEAPD_WAIT_SECONDS sets another, so that a test that is known to fail does so sooner. */
#define WAIT_UNTIL(condition)                                                                      \
    for (uint64_t wait_start = clock_now_ns(); !(condition);)                                      \
    wait_pause(wait_start, __FILE__, __LINE__, #condition)

void wait_pause(uint64_t start_ns, const char *file, int line, const char *condition);

/* ---- Random numbers ---- */

struct rng {
    uint64_t state;
};

/* Seeds from $HEAPD_SEED, else with a fixed number, and prints the seed. Each `stream`, such as a
 * loop's index or a worker's number, gives another sequence. */
struct rng rng_seed(uint64_t stream);
uint64_t rng_next(struct rng *rng);
/* From 0 to `limit` - 1. */
uint64_t rng_below(struct rng *rng, uint64_t limit);
/* From `low` to `high`, both included. */
uint64_t rng_between(struct rng *rng, uint64_t low, uint64_t high);
void rng_fill(struct rng *rng, void *bytes, size_t size);

/* ---- Text and files. The caller frees what is returned as `char *`. ---- */

char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The last few kilobytes. */
const char *text_tail(const char *text);

/* All the bytes, and then a NUL. `size` may be NULL. */
char *file_read(const char *path, size_t *size);
void file_write(const char *path, const void *bytes, size_t size);

/* A new temporary folder, which other users may enter. */
char *folder_create(void);
/* Removes it with its contents, and frees `path`. */
void folder_remove(char *path);
