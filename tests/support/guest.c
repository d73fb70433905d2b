/* Spaces, and the guest's calls on them. */
#include "tests/support/guest.h"

heapd_space_options options_for(uint32_t profile, uint32_t flags)
{
    heapd_space_options options = {
        .struct_size = sizeof(options), .profile = profile, .flags = flags};

    if (profile != HEAPD_PROFILE_CUSTOM) {
        options.text = (heapd_segment){TEXT, PAGE};
        options.data = (heapd_segment){DATA, PAGE};
    }
    return options;
}

heapd_space *space_create(heapd_client *client, const char *name, uint32_t profile, uint32_t flags)
{
    heapd_space_options options = options_for(profile, flags);
    heapd_space *space = NULL;

    OK(heapd_space_create(client, name, &options, &space));
    return space;
}

heapd_space_info info_of(heapd_space *space)
{
    heapd_space_info info;

    OK(heapd_space_get_info(space, &info));
    return info;
}

heapd_answer control(heapd_space *space, uint32_t operation, uint32_t address, uint32_t source,
                     uint32_t size, uint32_t permissions)
{
    heapd_answer answer;

    OK(heapd_control_memory(space, operation, address, source, size, permissions, &answer));
    return answer;
}

uint32_t succeed(heapd_answer answer)
{
    if (answer.result)
        test_fail("the guest got %08x", answer.result);
    return answer.value;
}

uint32_t alloc(heapd_space *space, uint32_t address, uint32_t size)
{
    return succeed(control(space, HEAPD_OP_ALLOC, address, 0, size, 3));
}

uint32_t load(heapd_space *space, uint32_t address)
{
    uint32_t value;

    OK(heapd_load32(space, address, &value));
    return value;
}
