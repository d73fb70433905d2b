#include "tools/libretro/instance.h"

#include "tools/libretro/frontend.h"

#include <dlfcn.h>
#include <stdlib.h>

struct instance heapd_libretro_instance;

const struct instance *instance_find_first(void)
{
    const char *path = NULL;

    if (!frontend_ask(RETRO_ENVIRONMENT_GET_LIBRETRO_PATH, &path) || !path)
        return NULL;

    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return NULL;

    const struct instance *found = dlsym(library, INSTANCE_SYMBOL);
    dlclose(library);
    return found && found != &heapd_libretro_instance && found->core ? found : NULL;
}

static void state_take(const struct core *from)
{
    size_t size = from->serialize_size();
    void *state = malloc(size);

    if (state && from->serialize(state, size))
        core.unserialize(state, size);
    free(state);
}

void instance_follow(const struct instance *first)
{
    if (first->held) {
        frontend_repeat_picture();
        return;
    }
    if (heapd_libretro_instance.changes != first->changes)
        state_take(first->core);
    heapd_libretro_instance.changes = first->changes;
    core.run();
}
