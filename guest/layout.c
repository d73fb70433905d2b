/* What a guest starts with, and the system's own pages: configuration, time, and threads' TLS. */
#include <endian.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "guest/guest.h"

enum {
    DEFAULT_STACK_SIZE = 0x4000,
    SLOTS_PER_PAGE = GUEST_PAGE_SIZE / GUEST_TLS_SIZE,
    KERNEL_VERSION = 0x023a0000,
    TICKS_PER_SECOND = 268111856,
};

#define UNIX_EPOCH_MS UINT64_C(2208988800000) /* since 1900 */
#define TLS_ADDRESS (GUEST_TLS_PAGE * GUEST_PAGE_SIZE)

struct part {
    const char *name;
    uint64_t address, size;
    uint8_t permissions, state, kind;
};

__attribute__((format(printf, 2, 3))) static bool refuse(char *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(error, GUEST_ERROR_SIZE, format, arguments);
    va_end(arguments);
    return false;
}

static struct part tls_part(uint32_t pages)
{
    return (struct part){"tls",        TLS_ADDRESS,      guest_bytes(pages), GUEST_READ_WRITE,
                         GUEST_LOCKED, GUEST_KIND_SYSTEM};
}

static void part_put(struct guest *guest, struct part part)
{
    struct guest_fragment fragment = {
        .first = (uint32_t)(part.address / GUEST_PAGE_SIZE),
        .count = (uint32_t)guest_pages_for(part.size),
        .backing = (int32_t)(part.address / GUEST_PAGE_SIZE),
        .permissions = part.permissions,
        .state = part.state,
        .kind = part.kind,
    };

    strncpy(fragment.label, part.name, sizeof(fragment.label) - 1);
    guest_map_put(&guest->map, &fragment);
}

static bool part_place(struct guest *guest, struct part part, char *error)
{
    if (part.size == 0)
        return true;
    if (!guest_is_aligned(part.address))
        return refuse(error, "%s at 0x%08" PRIx64 " is not aligned to a page", part.name,
                      part.address);
    if (part.address + part.size > guest_bytes(GUEST_KERNEL_END))
        return refuse(error, "%s at 0x%08" PRIx64 " ends above 0x40000000", part.name,
                      part.address);

    const struct guest_map *map = &guest->map;
    uint32_t first = (uint32_t)(part.address / GUEST_PAGE_SIZE);
    if (!guest_map_is_free(map, first, (uint32_t)guest_pages_for(part.size)))
        return refuse(error, "%s at 0x%08" PRIx64 " overlaps %s", part.name, part.address,
                      map->fragments[guest_map_search(map, map->count, first)].label);
    part_put(guest, part);
    return true;
}

static bool parts_place(struct guest *guest, const struct guest_layout *layout, char *error)
{
    uint32_t tls_pages = guest_profile(guest)->threads / SLOTS_PER_PAGE;
    uint64_t stack_size =
        guest_bytes(guest_pages_for(layout->stack_size ? layout->stack_size : DEFAULT_STACK_SIZE));
    uint64_t stack_end = guest_bytes(GUEST_HEAP_END);

    if (stack_size > stack_end)
        return refuse(error, "a stack of %" PRIu64 " bytes does not fit", stack_size);

    const struct part parts[] = {
        {"config", guest_bytes(GUEST_CONFIG_PAGE), GUEST_PAGE_SIZE, GUEST_READ, GUEST_LOCKED,
         GUEST_KIND_SYSTEM},
        {"time", guest_bytes(GUEST_TIME_PAGE), GUEST_PAGE_SIZE, GUEST_READ, GUEST_LOCKED,
         GUEST_KIND_SYSTEM},
        tls_part(tls_pages),
        {"stack", stack_end - stack_size, stack_size, GUEST_READ_WRITE, GUEST_LOCKED,
         GUEST_KIND_LOADER},
        {"text", layout->text.address, layout->text.size, GUEST_READ | GUEST_EXECUTE, GUEST_CODE,
         GUEST_KIND_LOADER},
        {"rodata", layout->rodata.address, layout->rodata.size, GUEST_READ, GUEST_CODE,
         GUEST_KIND_LOADER},
        {"data", layout->data.address, (uint64_t)layout->data.size + layout->bss_size,
         GUEST_READ_WRITE, GUEST_PRIVATE, GUEST_KIND_LOADER},
    };
    for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
        if (!part_place(guest, parts[i], error))
            return false;
    }
    /* The later TLS pages were there only to keep the image away; threads bring them back. */
    guest_map_remove(&guest->map, GUEST_TLS_PAGE + 1, tls_pages - 1);
    return true;
}

bool guest_init(struct guest *guest, const struct guest_layout *layout,
                char error[GUEST_ERROR_SIZE])
{
    if (layout->profile >= GUEST_PROFILES)
        return refuse(error, "there is no profile %" PRIu32, layout->profile);

    const struct guest_profile *profile = &guest_profiles[layout->profile];
    if (!guest_is_aligned(layout->budget_size) ||
        layout->budget_size > guest_bytes(profile->max_budget))
        return refuse(error, "a budget on %s is whole pages, and at most %" PRIu32 " MiB",
                      profile->name, profile->max_budget / GUEST_MIB);
    if (layout->new_linear && !profile->aliases)
        return refuse(error, "%s has no higher linear window", profile->name);
    if (!profile->kernel && (layout->text.size || layout->rodata.size || layout->data.size ||
                             layout->bss_size || layout->stack_size))
        return refuse(error, "%s has no image or stack: map banks instead", profile->name);

    memset(guest, 0, offsetof(struct guest, map.fragments));
    guest_map_touch_all(&guest->map);
    guest->format = GUEST_FORMAT;
    guest->has_pool_apart = layout->has_pool_apart && !profile->kernel;
    guest->pool_apart = (struct guest_window){0};
    guest->profile = layout->profile;
    guest->budget = layout->budget_size ? (uint32_t)(layout->budget_size / GUEST_PAGE_SIZE)
                                        : profile->default_budget;
    guest->new_linear = profile->new_linear || layout->new_linear;
    if (profile->kernel && !parts_place(guest, layout, error))
        return false;
    if (guest_finish(guest) != GUEST_OK)
        return refuse(error, "the image and stack need %" PRIu64 " bytes of a budget of %" PRIu64,
                      guest_bytes(guest->used), guest_bytes(guest->budget));
    return true;
}

static void store32(unsigned char *place, uint32_t value)
{
    value = htole32(value);
    memcpy(place, &value, sizeof(value));
}

void guest_fill_system_pages(const struct guest *guest, unsigned char *memory)
{
    if (!guest_profile(guest)->kernel)
        return;

    unsigned char *config = memory + guest_bytes(GUEST_CONFIG_PAGE);
    store32(config + 0x00, KERNEL_VERSION);
    store32(config + 0x60, KERNEL_VERSION);
    store32(config + 0x10, 2);
    store32(config + 0x64, 2);
    store32(config + 0x40, guest->budget * GUEST_PAGE_SIZE);

    const uint64_t start[] = {htole64(UNIX_EPOCH_MS), 0, htole64(TICKS_PER_SECOND), 0};
    memcpy(memory + guest_bytes(GUEST_TIME_PAGE) + 0x20, start, sizeof(start));
}

void guest_set_ticks(unsigned char *memory, uint64_t ticks)
{
    unsigned char *page = memory + guest_bytes(GUEST_TIME_PAGE);
    _Atomic uint32_t *counter = (_Atomic uint32_t *)page;
    uint32_t next = le32toh(atomic_load_explicit(counter, memory_order_relaxed)) + 1;
    uint64_t ms =
        ticks / TICKS_PER_SECOND * 1000 + ticks % TICKS_PER_SECOND * 1000 / TICKS_PER_SECOND;
    const uint64_t bank[] = {htole64(UNIX_EPOCH_MS + ms), htole64(ticks), htole64(TICKS_PER_SECOND),
                             0};

    memcpy(page + (next & 1 ? 0x40 : 0x20), bank, sizeof(bank));
    /* Pairs with the guest, which reads the counter on both sides of a bank. */
    atomic_store_explicit(counter, htole32(next), memory_order_release);
}

struct guest_answer guest_thread_start(struct guest *guest, uint32_t stack_top)
{
    const struct guest_profile *profile = guest_profile(guest);
    const struct guest_fragment *stack =
        guest_map_find(&guest->map, (stack_top - 1) / GUEST_PAGE_SIZE);
    uint32_t slot = 0;

    if (!stack || (stack->permissions & GUEST_READ_WRITE) != GUEST_READ_WRITE)
        return guest_answer(guest, GUEST_WRONG_STATE, 0);
    while (slot < profile->threads && guest->threads[slot].live)
        slot++;
    if (slot == profile->threads)
        return guest_answer(guest, GUEST_EXHAUSTED, 0);

    bool pins = profile->allocations && guest_fragment_is_allocated(stack);
    guest->threads[slot] = (struct guest_thread){.live = true, .pin = pins ? stack->tag : 0};
    part_put(guest, tls_part(slot / SLOTS_PER_PAGE + 1));
    return guest_answer(guest, GUEST_OK, TLS_ADDRESS + slot * GUEST_TLS_SIZE);
}

struct guest_answer guest_thread_exit(struct guest *guest, uint32_t tls)
{
    uint32_t slot = (tls - TLS_ADDRESS) / GUEST_TLS_SIZE;

    if (tls % GUEST_TLS_SIZE || slot >= GUEST_MAX_THREADS || !guest->threads[slot].live)
        return guest_answer(guest, GUEST_BAD_HANDLE, 0);
    guest->threads[slot] = (struct guest_thread){0};
    return guest_answer(guest, GUEST_OK, 0);
}
