/* Loads an ARM program into a new guest space, and runs it frame by frame. It answers memory calls
 * only, so it does not run homebrew. */
#include "emulator.h"

#include "tools/loader/space.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define TICKS_PER_FRAME (TICKS_PER_SECOND / 60)
#define NS_PER_SECOND 1000000000
#define NEW3DS_QUOTA (124 << 20)

static const char usage[] =
    "usage: emulator [OPTION...] PROGRAM\n"
    "Runs an ARM ELF file or an NCCH.\n"
    "  --space NAME     the space's name; by default guest, guest-2 and so on\n"
    "  --profile NAME   hle (the default), old3ds or new3ds\n"
    "  --keep           leave the space behind, for a post-mortem\n"
    "  --slice COUNT    run so many instructions at a time\n"
    "  --fast           do not wait while the guest sleeps\n"
    "  --trace          print each system call, with the registers that it returns";

struct settings {
    const char *program, *name;
    heapd_space_options space;
    uint64_t slice;
    bool fast, trace;
};

static uint32_t profile_by_name(const char *name)
{
    for (uint32_t profile = 0; profile < HEAPD_PROFILE_CUSTOM; profile++)
        if (strcasecmp(name, heapd_profile_name(profile)) == 0)
            return profile;
    errx(2, "the profile must be hle, old3ds or new3ds");
}

static struct settings read_settings(int argc, char **argv)
{
    static const struct option options[] = {
        {"space", required_argument, NULL, 'n'},
        {"profile", required_argument, NULL, 'p'},
        {"keep", no_argument, NULL, 'k'},
        {"slice", required_argument, NULL, 's'},
        {"fast", no_argument, NULL, 'f'},
        {"trace", no_argument, NULL, 't'},
        {0},
    };
    struct settings settings = {.space.struct_size = sizeof settings.space, .slice = 100000};

    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'n')
            settings.name = optarg;
        else if (option == 'p')
            settings.space.profile = profile_by_name(optarg);
        else if (option == 'k')
            settings.space.flags |= HEAPD_SPACE_KEEP;
        else if (option == 's')
            settings.slice = strtoul(optarg, NULL, 0);
        else if (option == 'f')
            settings.fast = true;
        else if (option == 't')
            settings.trace = true;
        else
            errx(2, "%s", usage);
    }
    if (optind != argc - 1 || settings.slice == 0 || settings.slice > UINT32_MAX)
        errx(2, "%s", usage);
    settings.program = argv[optind];
    if (!settings.name) {
        settings.name = "guest";
        settings.space.flags |= HEAPD_SPACE_UNIQUE;
    }
    return settings;
}

static void load(struct emulator *emulator, heapd_client *client, const struct settings *settings)
{
    struct image image;
    heapd_space_info info;

    if (!image_read(&image, settings->program))
        errx(1, "%s: %s", settings->program, image.error);
    require(image_create_space(&image, client, settings->name, &settings->space, &emulator->space));
    cpu_init(emulator);
    hooks_install(emulator);
    kernel_init(emulator, image.entry);
    image_deinit(&image);

    require(heapd_space_get_info(emulator->space, &info));
    warnx("running in the space %s", info.name);
}

/* A frame ends when the guest sleeps, or after a sixtieth of a second of its time. */
static void run_frame(struct emulator *emulator, const struct settings *settings)
{
    uint64_t start = emulator->state.ticks;

    emulator->sleep_ns = 0;
    while (!emulator->exited && !emulator->sleep_ns &&
           emulator->state.ticks - start < TICKS_PER_FRAME) {
        cpu_run(emulator, settings->slice);
        if (emulator->wants_kernel)
            kernel_call(emulator);
    }

    uint64_t seconds = emulator->sleep_ns / NS_PER_SECOND;
    uint64_t ns = emulator->sleep_ns % NS_PER_SECOND;
    emulator->state.ticks += seconds * TICKS_PER_SECOND + ns * TICKS_PER_SECOND / NS_PER_SECOND;
    if (!settings->fast)
        nanosleep(&(struct timespec){(time_t)seconds, (long)ns}, NULL);

    /* Both fail if the daemon has gone, and the guest runs on without tools. */
    heapd_set_ticks(emulator->space, emulator->state.ticks);
    heapd_frame(emulator->space);
}

int main(int argc, char **argv)
{
    struct settings settings = read_settings(argc, argv);
    struct emulator emulator = {.trace = settings.trace};
    heapd_client_options options = {
        .struct_size = sizeof options,
        .quota = settings.space.profile == HEAPD_PROFILE_NEW3DS ? NEW3DS_QUOTA : 0,
    };
    heapd_client *client;

    require(heapd_connect(NULL, &options, &client));
    load(&emulator, client, &settings);
    while (!emulator.exited)
        run_frame(&emulator, &settings);
    heapd_disconnect(client);
    uc_close(emulator.cpu);
    return 0;
}
