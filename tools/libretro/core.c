#include "tools/libretro/core.h"

#include "client/core/descriptor.h"
#include "tools/libretro/instance.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define PREFIX "heapd_"

struct core core;

static void *library;
/* The private copy that `library` came from, if it is one. */
static int copy = -1;
static char copy_path[32];

__attribute__((format(printf, 1, 2))) static bool core_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(core.failure, sizeof(core.failure), format, arguments);
    va_end(arguments);
    return false;
}

static const char *bridge_path(void)
{
    Dl_info info;

    return dladdr(&core, &info) ? info.dli_fname : "";
}

void core_pin_bridge(void)
{
    dlopen(bridge_path(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

static bool path_choose(const char *given)
{
    const char *own = bridge_path();
    const char *name = basename(own);

    if (!given && strncmp(name, PREFIX, strlen(PREFIX)) == 0 &&
        strcmp(name, PREFIX "libretro.so") != 0) {
        snprintf(core.path, sizeof(core.path), "%.*s%s", (int)(name - own), own,
                 name + strlen(PREFIX));
        return true;
    }
    if (!given)
        given = getenv("HEAPD_CORE");
    if (!given || !given[0])
        return core_fail("set HEAPD_CORE to the path of the core to wrap, or run "
                         "`heapctl retroarch install` and choose one of the cores that it adds");
    return realpath(given, core.path) || core_fail("cannot find the core %s: %m", given);
}

static bool is_loaded(const char *path)
{
    void *loaded = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);

    if (loaded)
        dlclose(loaded);
    return loaded;
}

static bool copy_make(void)
{
    RESERVE_STANDARD_STREAMS;
    int original = open(core.path, O_RDONLY | O_CLOEXEC);
    ssize_t sent = -1;

    if (original >= 0) {
        copy = memfd_create("libretro core", MFD_CLOEXEC);
        while (copy >= 0 && (sent = sendfile(copy, original, NULL, INT_MAX)) > 0)
            continue;
        close(original);
    }
    snprintf(copy_path, sizeof(copy_path), "/proc/self/fd/%d", copy);
    return sent == 0 || core_fail("cannot copy the core %s: %m", core.path);
}

/* A core keeps its state in globals, so one that this process has loaded already is copied. */
static bool library_open(void)
{
    if (is_loaded(core.path) && !copy_make())
        return false;
    library = dlopen(copy < 0 ? core.path : copy_path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return core_fail("cannot load the core: %s", dlerror());
    return !dlsym(library, INSTANCE_SYMBOL) ||
           core_fail("%s is the bridge itself; name a real core", core.path);
}

static bool functions_find(void)
{
#define CORE_CHECK(name)                                                                           \
    if (!dlsym(library, "retro_" #name))                                                           \
        return core_fail("%s is not a libretro core: it lacks retro_" #name, core.path);
#define CORE_FIND(name) core.name = (__typeof__(core.name))dlsym(library, "retro_" #name);
    CORE_FUNCTIONS(CORE_CHECK)
    CORE_FUNCTIONS(CORE_FIND)
    return true;
}

bool core_load(const char *path)
{
    if (core.run || core.failure[0])
        return core.run;
    return path_choose(path) && library_open() && functions_find();
}

__attribute__((destructor)) static void core_unload(void)
{
    if (library)
        dlclose(library);
    /* Some cores cannot be unloaded, and their path must then never come to mean another core. */
    if (copy >= 0 && !is_loaded(copy_path))
        close(copy);
}
