/* ControlMemory. The order of the checks is the order in which errors take precedence. */
#include "guest/guest.h"

/* A call whose arguments are whole pages. */
struct change {
    uint32_t first, source, count;
    uint8_t permissions;
};

static bool allocation_is_pinned(const struct guest *guest, uint8_t tag)
{
    for (uint32_t i = 0; i < GUEST_MAX_THREADS; i++) {
        if (guest->threads[i].pin == tag)
            return true;
    }
    for (uint32_t i = 0; i < GUEST_MAX_BLOCKS; i++) {
        if (guest->blocks[i].pin == tag)
            return true;
    }
    return false;
}

static bool may_free(const struct guest_fragment *fragment, const void *context)
{
    const struct guest *guest = context;

    return guest_fragment_is_allocated(fragment) &&
           (fragment->state == GUEST_PRIVATE || fragment->state == GUEST_CONTINUOUS) &&
           !(fragment->tag && allocation_is_pinned(guest, fragment->tag));
}

static bool may_protect(const struct guest_fragment *fragment, const void *context)
{
    if (fragment->state == GUEST_ALIASED || fragment->state == GUEST_ALIAS)
        return true;
    return may_free(fragment, context) &&
           (fragment->state == GUEST_PRIVATE || guest_profile(context)->protect_linear);
}

static bool may_alias(const struct guest_fragment *fragment, const void *context)
{
    (void)context;
    return fragment->state == GUEST_PRIVATE && fragment->permissions == GUEST_READ_WRITE;
}

static bool is_alias_of_source(const struct guest_fragment *fragment, const void *context)
{
    const struct change *change = context;

    return fragment->kind == GUEST_KIND_ALIAS &&
           guest_fragment_shift(fragment) == (int64_t)change->source - change->first;
}

/* Gives the tag of a new allocation, which is 0 if the profile does not tell them apart. */
static bool allocation_start(struct guest *guest, uint32_t count, uint8_t *tag)
{
    uint32_t slots = guest_profile(guest)->allocations;

    for (uint32_t slot = 0; slot < slots; slot++) {
        if (guest->allocations[slot] == 0) {
            guest->allocations[slot] = count;
            *tag = (uint8_t)(slot + 1);
            return true;
        }
    }
    return slots == 0;
}

static guest_result control_alloc(struct guest *guest, struct change *change, bool linear)
{
    static const struct guest_fragment kinds[] = {
        {.state = GUEST_PRIVATE, .kind = GUEST_KIND_HEAP, .label = "heap"},
        {.state = GUEST_CONTINUOUS, .kind = GUEST_KIND_LINEAR, .label = "linear"},
    };
    struct guest_fragment fragment = kinds[linear];
    struct guest_window window = linear ? guest_linear_window(guest->new_linear)
                                        : (struct guest_window){GUEST_HEAP_FIRST, GUEST_HEAP_END};

    if (change->first == 0 && (linear || guest_profile(guest)->places_heap)) {
        if (!guest_map_find_gap(&guest->map, window, change->count, &change->first))
            return GUEST_EXHAUSTED;
    }
    if (!guest_window_holds(window, change->first, change->count))
        return GUEST_OUT_OF_RANGE;
    if (!guest_map_is_free(&guest->map, change->first, change->count))
        return GUEST_WRONG_STATE;
    if (!allocation_start(guest, change->count, &fragment.tag))
        return GUEST_EXHAUSTED;

    fragment.first = change->first;
    fragment.count = change->count;
    fragment.backing = (int32_t)change->first;
    fragment.permissions = change->permissions;
    guest_map_put(&guest->map, &fragment);
    return GUEST_OK;
}

static guest_result range_check(const struct guest *guest, const struct change *change,
                                guest_fragment_test *test)
{
    if (change->first + change->count > GUEST_KERNEL_END)
        return GUEST_OUT_OF_RANGE;
    if (!guest_map_covers(&guest->map, change->first, change->count, test, guest))
        return GUEST_WRONG_STATE;
    return GUEST_OK;
}

static guest_result control_free(struct guest *guest, const struct change *change)
{
    guest_result result = range_check(guest, change, may_free);

    if (result != GUEST_OK)
        return result;
    if (change->permissions != 0)
        return GUEST_BAD_COMBINATION;
    guest_map_remove(&guest->map, change->first, change->count);
    return GUEST_OK;
}

static guest_result control_protect(struct guest *guest, const struct change *change)
{
    guest_result result = range_check(guest, change, may_protect);

    if (result != GUEST_OK)
        return result;

    struct guest_slice slice = guest_map_cut(&guest->map, change->first, change->count);
    for (struct guest_fragment *fragment = slice.begin; fragment < slice.end; fragment++)
        fragment->permissions = change->permissions;
    return GUEST_OK;
}

static void source_set(struct guest *guest, const struct change *change, uint8_t state,
                       uint8_t permissions)
{
    struct guest_slice slice = guest_map_cut(&guest->map, change->source, change->count);

    for (struct guest_fragment *fragment = slice.begin; fragment < slice.end; fragment++) {
        fragment->state = state;
        fragment->permissions = permissions;
    }
}

static guest_result control_map(struct guest *guest, const struct change *change)
{
    struct guest_window window = {GUEST_HEAP_FIRST, GUEST_SHARED_END};

    if (!guest_window_holds(window, change->first, change->count) ||
        !guest_map_is_free(&guest->map, change->first, change->count) ||
        !guest_map_covers(&guest->map, change->source, change->count, may_alias, NULL))
        return GUEST_WRONG_STATE;

    source_set(guest, change, GUEST_ALIASED, GUEST_READ_WRITE);
    guest_map_put(&guest->map, &(struct guest_fragment){.first = change->first,
                                                        .count = change->count,
                                                        .backing = (int32_t)change->source,
                                                        .permissions = change->permissions,
                                                        .state = GUEST_ALIAS,
                                                        .kind = GUEST_KIND_ALIAS,
                                                        .label = "alias"});
    return GUEST_OK;
}

static guest_result control_unmap(struct guest *guest, const struct change *change)
{
    if (!guest_map_covers(&guest->map, change->first, change->count, is_alias_of_source, change))
        return GUEST_WRONG_STATE;

    guest_map_remove(&guest->map, change->first, change->count);
    source_set(guest, change, GUEST_PRIVATE, change->permissions);
    return GUEST_OK;
}

static guest_result arguments_check(const struct guest_control *call, bool may_be_empty)
{
    if (!guest_is_aligned(call->address) || !guest_is_aligned(call->source))
        return GUEST_MISALIGNED_ADDRESS;
    if (!guest_is_aligned(call->size) || (call->size == 0 && !may_be_empty))
        return GUEST_MISALIGNED_SIZE;
    return call->permissions > GUEST_READ_WRITE ? GUEST_BAD_COMBINATION : GUEST_OK;
}

static guest_result control_apply(struct guest *guest, uint32_t operation, struct change *change)
{
    if (operation == GUEST_OP_MAP)
        return control_map(guest, change);
    if (operation == GUEST_OP_UNMAP)
        return control_unmap(guest, change);
    if (change->source != 0)
        return GUEST_BAD_COMBINATION;
    if (operation == GUEST_OP_FREE)
        return change->count ? control_free(guest, change) : GUEST_OK;
    if (operation == GUEST_OP_PROTECT)
        return control_protect(guest, change);
    return control_alloc(guest, change, operation == GUEST_OP_ALLOC_LINEAR);
}

static bool operation_is_supported(const struct guest_profile *profile, uint32_t operation)
{
    if (operation == GUEST_OP_MAP || operation == GUEST_OP_UNMAP)
        return profile->aliases;
    return operation == GUEST_OP_FREE || operation == GUEST_OP_ALLOC ||
           operation == GUEST_OP_PROTECT || operation == GUEST_OP_ALLOC_LINEAR;
}

struct guest_answer guest_control_memory(struct guest *guest, struct guest_control call)
{
    const struct guest_profile *profile = guest_profile(guest);
    uint32_t operation = call.operation & ~profile->region_flags;
    bool lenient = operation == GUEST_OP_FREE && profile->lenient_free;

    if (lenient)
        call.source = call.permissions = 0;

    guest_result result = arguments_check(&call, lenient);
    if (result != GUEST_OK)
        return guest_answer(guest, result, 0);
    if (!operation_is_supported(profile, operation))
        return (struct guest_answer){.result = GUEST_BAD_COMBINATION, .unsupported = true};

    struct change change = {call.address / GUEST_PAGE_SIZE, call.source / GUEST_PAGE_SIZE,
                            call.size / GUEST_PAGE_SIZE, (uint8_t)call.permissions};
    result = control_apply(guest, operation, &change);
    return guest_answer(guest, result, change.first * GUEST_PAGE_SIZE);
}
