/* Guest memory as an emulator and a tool use it, against what each would do without heapd. */
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/bench/bench.h"

enum {
    ADDRESSES = 1 << 16,
    FRAGMENTS = 4096,
    LARGE_READ = MIB(32)
};

static uint32_t addresses[ADDRESSES];

static void addresses_draw(uint32_t start, uint32_t size)
{
    uint64_t random = 1;

    for (size_t i = 0; i < ADDRESSES; i++)
        addresses[i] = start + 4 * random_below(&random, size / 4);
}

static __attribute__((noinline)) void loads_checked(heapd_space *space)
{
    for (size_t i = 0; i < ADDRESSES; i++) {
        uint32_t value;

        MUST(heapd_load32(space, addresses[i], &value) == 0);
        KEEP(value);
    }
}

static __attribute__((noinline)) void loads_plain(const unsigned char *host, uint32_t start)
{
    for (size_t i = 0; i < ADDRESSES; i++) {
        uint32_t value;

        memcpy(&value, host + (addresses[i] - start), sizeof value);
        KEEP(value);
    }
}

static void report_loads(const struct full_guest *guest, const char *where, uint32_t size)
{
    addresses_draw(guest->address, size);
    report_duel(label("a checked 32-bit load, at random in %s", where), "a load through a pointer",
                DUEL(TIME_EACH(loads_checked(guest->space)) / ADDRESSES,
                     TIME_EACH(loads_plain(guest->host, guest->address)) / ADDRESSES),
                AT_MOST(3));
}

/* Another process, whose private memory at `remote_memory` stands for an emulator's. */
static pid_t remote;
static unsigned char *remote_memory;

static void remote_start(void)
{
    remote_memory = malloc(LARGE_READ);
    MUST(remote_memory);
    memset(remote_memory, 1, LARGE_READ);
    remote = process_fork();
    if (remote == 0)
        for (;;)
            pause();
}

static void remote_read_word(size_t offset)
{
    uint32_t value;
    struct iovec local = {&value, sizeof value};
    struct iovec far = {remote_memory + offset, sizeof value};

    MUST(process_vm_readv(remote, &local, 1, &far, 1, 0) == sizeof value);
}

static void report_tool_reads(const struct full_guest *guest)
{
    heapd_client *client = client_new();
    unsigned char *out = malloc(LARGE_READ);
    heapd_space *tool = NULL;
    uint32_t value;

    MUST(out && heapd_space_attach(client, "full", HEAPD_READ_ONLY, &tool) == 0);
    addresses_draw(guest->address, KIB(256));
    report_duel(
        "a tool's 4-byte heapd_read", "process_vm_readv",
        DUEL(TIME_EACH(MUST(heapd_read(tool, addresses[repeat % ADDRESSES], &value, 4) == 0)),
             TIME_EACH(remote_read_word(addresses[repeat % ADDRESSES] - guest->address))),
        AT_LEAST(100));
    report_duel("a tool's 32 MiB heapd_read", "memcpy",
                DUEL(TIME_EACH(MUST(heapd_read(tool, guest->address, out, LARGE_READ) == 0)),
                     TIME_EACH(memcpy(out, remote_memory, LARGE_READ); KEEP(out))),
                AT_LEAST(0.9));
    free(out);
    heapd_disconnect(client);
}

enum {
    FEW_FRAGMENTS = 16,
    PIECE_PAGES = 3,
    PIECES = 0x08000000
};

/* Its heap is so many fragments of three pages, which are writable and read-only in turn. */
static heapd_space *pieces_create(heapd_client *client, const char *name, uint32_t count)
{
    heapd_space *space = bench_space_create(client, name, HEAPD_PROFILE_OLD3DS, 0);
    uint32_t size = PIECE_PAGES * HEAPD_PAGE_SIZE;

    bench_control(space, HEAPD_OP_ALLOC, PIECES, count * size, 3);
    for (uint32_t piece = 0; piece < count; piece += 2)
        bench_control(space, HEAPD_OP_PROTECT, PIECES + piece * size, size, 1);
    return space;
}

/* The time of a change that splits a random fragment in three, or joins it again. */
static double change_time(heapd_space *space, uint32_t count)
{
    static uint64_t random = 1;

    return TIME_EACH(uint32_t piece = random_below(&random, count / 2) * 2;
                     uint32_t page = PIECES + (piece * PIECE_PAGES + 1) * HEAPD_PAGE_SIZE;
                     bench_control(space, HEAPD_OP_PROTECT, page, HEAPD_PAGE_SIZE, 3);
                     bench_control(space, HEAPD_OP_PROTECT, page, HEAPD_PAGE_SIZE, 1)) /
           2;
}

static void report_fragments(heapd_client *client)
{
    heapd_space *space = pieces_create(client, "pieces", FRAGMENTS);
    heapd_space *few = pieces_create(client, "few", FEW_FRAGMENTS);
    heapd_region region;

    addresses_draw(PIECES, FRAGMENTS * PIECE_PAGES * HEAPD_PAGE_SIZE);
    report_duel("QueryMemory at random among 4,096 fragments", "process_vm_readv",
                DUEL(TIME_EACH(MUST(
                         heapd_query_memory(space, addresses[repeat % ADDRESSES], &region) == 0)),
                     TIME_EACH(remote_read_word(0))),
                AT_LEAST(20));
    MUST(region.size == PIECE_PAGES * HEAPD_PAGE_SIZE);
    report_duel("a change to the map, at random among them", "the same among 16",
                DUEL(change_time(space, FRAGMENTS), change_time(few, FEW_FRAGMENTS)), AT_MOST(2));
    heapd_space_close(few);
    heapd_space_close(space);
}

static void allocate_and_free(heapd_space *space, uint32_t size)
{
    bench_control(space, HEAPD_OP_FREE, bench_control(space, HEAPD_OP_ALLOC, 0x08000000, size, 3),
                  size, 0);
}

BENCH_GROUP(60, guest, JUDGED, "Guest memory")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    heapd_client *client = client_new();
    struct full_guest guest = bench_full_guest(client, "full", 0);

    remote_start();
    report_loads(&guest, "256 KiB", KIB(256));
    report_loads(&guest, "64 MiB", guest.size);
    report_tool_reads(&guest);
    heapd_space_close(guest.space);
    report_fragments(client);

    heapd_space *space = bench_space_create(client, "empty", HEAPD_PROFILE_OLD3DS, 0);

    report_duel("ALLOC and FREE of 32 MiB, untouched", "the same of one page",
                DUEL(TIME_EACH(allocate_and_free(space, MIB(32))),
                     TIME_EACH(allocate_and_free(space, HEAPD_PAGE_SIZE))),
                AT_MOST(2));
    process_kill(remote);
    free(remote_memory);
    heapd_disconnect(client);
    test_daemon_free(daemon);
}
