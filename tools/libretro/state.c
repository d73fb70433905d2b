#include "tools/libretro/state.h"

#include "tools/libretro/core.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

struct seal {
    char format[8];
    uint64_t checksum; /* little-endian */
};

static struct seal seal_of(const heapd_identity *identity, const void *state, size_t size)
{
    uint64_t seed = XXH3_64bits(identity->emulator, strlen(identity->emulator)) ^
                    XXH3_64bits(identity->content, strlen(identity->content));

    return (struct seal){"RETRO 1", htole64(XXH3_64bits_withSeed(state, size, seed))};
}

size_t state_save(const heapd_identity *identity, void *blob, size_t capacity)
{
    size_t size = core.serialize_size();

    if (size == 0)
        return SIZE_MAX;
    if (size + sizeof(struct seal) > capacity)
        return size + sizeof(struct seal);
    /* Some cores leave gaps, in which an earlier state would show. */
    memset(blob, 0, size);
    if (!core.serialize(blob, size))
        return SIZE_MAX;

    struct seal seal = seal_of(identity, blob, size);
    memcpy((char *)blob + size, &seal, sizeof(seal));
    return size + sizeof(seal);
}

static bool is_sealed(const heapd_identity *identity, const char *blob, size_t size)
{
    if (size <= sizeof(struct seal))
        return false;

    struct seal seal = seal_of(identity, blob, size - sizeof(seal));
    return memcmp(blob + size - sizeof(seal), &seal, sizeof(seal)) == 0;
}

/* A core's state need not hold its save RAM, which is therefore put back separately. */
static const char *load_and_undo(const void *state, size_t size)
{
    size_t present_size = core.serialize_size();
    const void *save = core.get_memory_data(RETRO_MEMORY_SAVE_RAM);
    size_t save_size = save ? core.get_memory_size(RETRO_MEMORY_SAVE_RAM) : 0;
    char *present = calloc(1, present_size + save_size);

    if (!present || !core.serialize(present, present_size)) {
        free(present);
        return "the core cannot save its present state, so a failed restore could not be undone";
    }
    if (save_size)
        memcpy(present + present_size, save, save_size);

    bool taken = core.unserialize(state, size);
    core.unserialize(present, present_size);
    if (save_size && core.get_memory_size(RETRO_MEMORY_SAVE_RAM) >= save_size)
        memcpy(core.get_memory_data(RETRO_MEMORY_SAVE_RAM), present + present_size, save_size);
    free(present);
    return taken ? NULL : "the core refuses the state; another version of it may have made it";
}

const char *state_try(const heapd_identity *identity, const void *blob, size_t size)
{
    if (!is_sealed(identity, blob, size))
        return "the checkpoint holds no intact state of this core and this game";
    return load_and_undo(blob, size - sizeof(struct seal));
}

void state_load(const void *blob, size_t size)
{
    core.unserialize(blob, size - sizeof(struct seal));
}
