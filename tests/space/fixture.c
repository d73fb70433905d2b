/* What the tests of spaces share. */
#include "tests/space/fixture.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

heapd_client *emulator, *tool;
struct game game;

static pthread_t game_thread;
static atomic_bool game_runs;

void fixture_setup(void)
{
    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});
    emulator = client_new();
    tool = client_new();
}

void fixture_teardown(void)
{
    heapd_disconnect(tool);
    game_stop();
    heapd_disconnect(emulator);
    server_stop();
}

heapd_space *space_attach(const char *name, unsigned flags)
{
    heapd_space *space = NULL;

    OK(heapd_space_attach(tool, name, flags, &space));
    return space;
}

uint64_t charged(heapd_client *client)
{
    return status_of(client).charged;
}

size_t heap_count(void)
{
    return listing_of(tool)->heap_count;
}

/* The kernel reports a fault as an error. Raw calls keep sanitizers off the byte. */
bool host_can(void *byte, bool write)
{
    static int ends[2];
    char copy;

    if (!ends[0])
        REQUIRE(pipe(ends) == 0);
    if (syscall(SYS_write, ends[1], byte, 1) != 1)
        return false;
    if (write && syscall(SYS_read, ends[0], byte, 1) == 1)
        return true;
    REQUIRE(read(ends[0], &copy, 1) == 1);
    return !write;
}

pid_t child_start(void (*work)(heapd_client *client))
{
    int ends[2];
    char done;

    REQUIRE(pipe(ends) == 0);

    pid_t pid = process_fork();
    if (pid == 0) {
        work(client_new());
        REQUIRE(write(ends[1], "", 1) == 1);
        for (;;)
            pause();
    }
    close(ends[1]);
    REQUIRE(read(ends[0], &done, 1) == 1);
    close(ends[0]);
    return pid;
}

static void game_written(void *context, uint32_t address, uint64_t size)
{
    (void)context;
    game.written_address = address;
    game.written_bytes += size;
}

static void game_registers(void *context, uint32_t *registers)
{
    (void)context;
    registers[0] = game.frames;
}

static size_t game_save(void *context, void *blob, size_t capacity)
{
    uint32_t frames = game.frames;

    (void)context;
    REQUIRE(capacity >= sizeof(frames));
    memcpy(blob, &frames, sizeof(frames));
    return sizeof(frames);
}

static void game_restore(void *context, const void *blob, size_t size)
{
    uint32_t frames;

    (void)context;
    REQUIRE(size == sizeof(frames));
    memcpy(&frames, blob, size);
    game.frames = frames;
}

static void *game_run(void *unused)
{
    while (game_runs) {
        OK(heapd_store32(game.space, DATA, load(game.space, DATA) + 1));
        sleep_us(50);
        OK(heapd_store32(game.space, DATA + 8, load(game.space, DATA + 8) + 1));
        game.frames++;
        heapd_frame(game.space);
    }
    return unused;
}

void game_start(uint32_t flags)
{
    game.hooks = (heapd_hooks){.struct_size = sizeof(heapd_hooks),
                               .written = game_written,
                               .registers = game_registers,
                               .save = game_save,
                               .restore = game_restore};

    game.space = space_create(emulator, "game", HEAPD_PROFILE_OLD3DS, flags);
    OK(heapd_set_hooks(game.space, &game.hooks));
    game_runs = true;
    REQUIRE(pthread_create(&game_thread, NULL, game_run, NULL) == 0);
}

void game_stop(void)
{
    if (atomic_exchange(&game_runs, false))
        pthread_join(game_thread, NULL);
}

void game_wait_for_progress(void)
{
    uint32_t frames = game.frames;

    WAIT_UNTIL(game.frames > frames + 2);
}
