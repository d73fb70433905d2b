/* Damages a saved guest. Whatever guest_load accepts must stay inside its extent, and stay valid
 * through further calls. The input is a profile, then records of six bytes: where, and what. */
#include <assert.h>
#include <string.h>

#include "guest/saved.h"

static struct guest saved;
static struct guest loaded;

static void sample_make(uint32_t profile)
{
    char error[GUEST_ERROR_SIZE];
    struct guest_block_request block = {.size = 0x2000, .permissions = 3, .name = "ram"};

    assert(guest_init(&saved, &(struct guest_layout){.profile = profile}, error));
    uint32_t handle = guest_block_create(&saved, block).value;
    if (profile == GUEST_CUSTOM) {
        guest_edit(&saved, &(struct guest_edit){GUEST_EDIT_MAP, 0, 0x2000, 3, handle, 0, ""});
        return;
    }
    guest_block_map(&saved, handle, 0x10000000, 3);
    guest_control_memory(&saved, (struct guest_control){3, 0x08000000, 0, 0x8000, 3});
    guest_control_memory(&saved, (struct guest_control){4, 0x09000000, 0x08001000, 0x1000, 3});
    block.address = 0x08004000;
    guest_block_create(&saved, block);
}

static void assert_inside_extent(const struct guest *guest)
{
    struct guest_window extent = {0, guest_pool(guest_profile(guest), guest->budget).end};

    for (uint32_t i = 0; i < guest->map.count; i++) {
        const struct guest_fragment *fragment = &guest->map.fragments[i];

        assert(guest_window_holds(extent, (uint32_t)fragment->backing, fragment->count));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct guest present;

    if (size == 0)
        return 0;
    sample_make(data[0] % GUEST_PROFILES);
    guest_copy(&present, &saved);

    size_t length = guest_saved_size(&saved);
    for (size_t i = 1; i + 6 <= size; i += 6) {
        size_t word = ((size_t)data[i] << 8 | data[i + 1]) % (length / 4);

        memcpy((uint8_t *)&saved + word * 4, data + i + 2, 4);
    }
    if (guest_load(&loaded, &saved, length) ||
        guest_succeed(&loaded, &present, &(struct guest_succession){0}))
        return 0;

    assert_inside_extent(&loaded);
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++)
        guest_block_close(&loaded, loaded.blocks[slot].handle);
    assert(!guest_load(&saved, &loaded, guest_saved_size(&loaded)));
    return 0;
}
