/* Failing, waiting, random numbers, text and files for tests. */
#include "tests/support/support.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    DEADLINE_SECONDS = 60,
    DEFAULT_SEED = 1,
    TAIL_SIZE = 8192
};

void test_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

uint64_t clock_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void sleep_us(uint64_t microseconds)
{
    struct timespec time = {(time_t)(microseconds / 1000000),
                            (long)(microseconds % 1000000 * 1000)};

    nanosleep(&time, NULL);
}

void wait_pause(uint64_t start_ns, const char *file, int line, const char *condition)
{
    uint64_t waited_us = (clock_now_ns() - start_ns) / 1000;
    const char *chosen = getenv("HEAPD_WAIT_SECONDS");
    uint64_t seconds = chosen ? strtoull(chosen, NULL, 10) : DEADLINE_SECONDS;

    if (waited_us / 1000000 >= seconds)
        test_fail("%s:%d: waited %" PRIu64 " s in vain for %s", file, line, seconds, condition);
    /* Short waits end promptly, and long ones cost little. */
    sleep_us(waited_us < 400000 ? 100 + waited_us / 8 : 50000);
}

struct rng rng_seed(uint64_t stream)
{
    const char *chosen = getenv("HEAPD_SEED");
    struct rng rng = {chosen ? strtoull(chosen, NULL, 0) : DEFAULT_SEED};

    fprintf(stderr, "HEAPD_SEED=%" PRIu64 ", stream %" PRIu64 "\n", rng.state, stream);
    rng.state = rng_next(&rng) + stream;
    rng.state = rng_next(&rng);
    return rng;
}

/* SplitMix64. */
uint64_t rng_next(struct rng *rng)
{
    uint64_t value = rng->state += 0x9e3779b97f4a7c15;

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t rng_below(struct rng *rng, uint64_t limit)
{
    return rng_next(rng) % limit;
}

uint64_t rng_between(struct rng *rng, uint64_t low, uint64_t high)
{
    return low + rng_below(rng, high - low + 1);
}

void rng_fill(struct rng *rng, void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = rng_next(rng);

        memcpy((char *)bytes + done, &word, size - done < sizeof word ? size - done : sizeof word);
    }
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    REQUIRE(length >= 0);
    return text;
}

const char *text_tail(const char *text)
{
    size_t length = strlen(text);

    return length > TAIL_SIZE ? text + length - TAIL_SIZE : text;
}

char *file_read(const char *path, size_t *size)
{
    FILE *file = fopen(path, "re");
    char *bytes;
    size_t length;
    FILE *copy = open_memstream(&bytes, &length);
    char piece[BUFSIZ];

    if (!file || !copy)
        test_fail("cannot read %s: %m", path);
    for (size_t count; (count = fread(piece, 1, sizeof piece, file)) > 0;)
        fwrite(piece, 1, count, copy);
    REQUIRE(!ferror(file) && fclose(file) == 0 && fclose(copy) == 0);
    if (size)
        *size = length;
    return bytes;
}

void file_write(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "we");

    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        test_fail("cannot write %s: %m", path);
}

char *folder_create(void)
{
    const char *parent = getenv("TMPDIR");
    char *path = text_format("%s/heapd.XXXXXX", parent ? parent : P_tmpdir);

    REQUIRE(mkdtemp(path) && chmod(path, 0755) == 0);
    return path;
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void folder_remove(char *path)
{
    REQUIRE(nftw(path, entry_remove, 16, FTW_DEPTH | FTW_PHYS) == 0);
    free(path);
}
