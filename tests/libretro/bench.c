/* The bridge on Debian's cores, and a tool's read against RetroArch's own command for it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/libretro/player.h"

enum {
    FRAMES = 600,
    READS = 20,
    GBA_PLAYER_POINTER = 0x03000000,
    GBA_PLAYER = 0x02000100,
};

#define CORE_PATH(name) CORES_DIR "/" name "_libretro.so"

static heapd_space *space_await(heapd_client *client)
{
    heapd_space *space = NULL;

    WAIT_UNTIL(heapd_space_attach(client, "game", HEAPD_READ_ONLY, &space) == 0);
    return space;
}

static uint64_t frames_of(heapd_space *space)
{
    heapd_space_info info;

    MUST(heapd_space_get_info(space, &info) == 0);
    return info.frame;
}

/* Gambatte prints while it loads a game, which would break the table. */
static void load_silently(struct player *player, const char *game)
{
    int out = dup(STDOUT_FILENO);
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

    fflush(stdout);
    dup2(nowhere, STDOUT_FILENO);

    bool loaded = player_load(player, game);
    fflush(stdout);
    dup2(out, STDOUT_FILENO);
    close(out);
    close(nowhere);
    MUST(loaded);
}

/* One instance of the core plays frames through the bridge and without it, in turn. The median of
 * the differences holds still on a machine whose speed drifts by more than the bridge costs. */
static void report_overhead(heapd_client *client, const char *name, const char *core_path,
                            const char *game)
{
    double added[FRAMES];

    setenv("HEAPD_CORE", core_path, true);

    struct player bridge = player_open(BRIDGE_PATH);
    void *library = dlopen(core_path, RTLD_LAZY | RTLD_NOLOAD);
    MUST(library);

    void (*bare_frame)(void) = (void (*)(void))dlsym(library, "retro_run");
    load_silently(&bridge, game);

    heapd_space *space = space_await(client);
    WAIT_UNTIL((bridge.core.run(), frames_of(space) > 0));

    uint64_t first = frames_of(space);
    for (int i = 0; i < FRAMES; i++)
        added[i] = TIME_ONCE(bridge.core.run()) - TIME_ONCE(bare_frame());
    MUST(frames_of(space) == first + FRAMES);
    report_limit(label("what the bridge adds to a frame of %s", name),
                 TIME(measure_median(added, FRAMES)), 0.01 / 60);
    heapd_space_close(space);
    dlclose(library);
    player_close(&bridge);
}

static double retroarch_read_time(int commands, FILE *answers)
{
    char line[256];

    return TIME_ONCE(for (int i = 0; i < READS; i++) {
               dprintf(commands, "READ_CORE_MEMORY %x 4\n", GBA_PLAYER_POINTER);
               do
                   MUST(fgets(line, sizeof(line), answers));
               while (!strstr(line, "READ_CORE_MEMORY"));
               MUST(strstr(line, " 00 01 00 02"));
           }) /
           READS;
}

static uint32_t pointer_read(heapd_space *space)
{
    uint32_t pointer = 0;

    heapd_read(space, GBA_PLAYER_POINTER, &pointer, sizeof(pointer));
    return pointer;
}

static void report_reads(heapd_client *client, const struct test_daemon *daemon)
{
    char *home = text_format("HOME=%s", daemon->folder);
    char *socket = text_format("HEAPD_SOCKET=%s", daemon->socket);
    char *save = text_format("%s/tiny.srm", daemon->folder);
    int commands[2];
    int answers[2];

    MUST(pipe2(commands, O_CLOEXEC) == 0 && pipe2(answers, O_CLOEXEC) == 0);

    pid_t retroarch = process_spawn(
        STRINGS("env", "-i", home, socket, ("HEAPD_CORE=" CORE_PATH("mgba")), "stdbuf", "-oL",
                "retroarch", "--config", (GAMES_DIR "/no-screen.cfg"), "--save", save, "--libretro",
                (BRIDGE_PATH), (GAMES_DIR "/tiny.gba")),
        commands[0], answers[1], answers[1]);
    close(commands[0]);
    close(answers[1]);

    FILE *stream = fdopen(answers[0], "r");
    heapd_space *space = space_await(client);
    WAIT_UNTIL(pointer_read(space) == GBA_PLAYER);
    report_duel("a tool's read of 4 bytes", "RetroArch's READ_CORE_MEMORY on its standard input",
                DUEL(TIME_EACH(MUST(pointer_read(space) == GBA_PLAYER)),
                     retroarch_read_time(commands[1], stream)),
                AT_LEAST(1000));
    process_kill(retroarch);
    fclose(stream);
    close(commands[1]);
    free(save);
    free(socket);
    free(home);
}

BENCH_GROUP(75, bridge, JUDGED, "The libretro bridge, on real cores")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    heapd_client *client = client_new();

    unsetenv("HEAPD_SPACE");
    report_overhead(client, "mGBA, GBA", CORE_PATH("mgba"), GAMES_DIR "/tiny.gba");
    report_overhead(client, "mGBA, GBC", CORE_PATH("mgba"), GAMES_DIR "/tiny.gbc");
    report_overhead(client, "Gambatte", CORE_PATH("gambatte"), GAMES_DIR "/tiny.gb");
    report_overhead(client, "Nestopia", CORE_PATH("nestopia"), GAMES_DIR "/tiny.nes");
    report_overhead(client, "bsnes", CORE_PATH("bsnes_mercury_performance"), GAMES_DIR "/tiny.sfc");
    report_reads(client, daemon);
    heapd_disconnect(client);
    test_daemon_free(daemon);
}
