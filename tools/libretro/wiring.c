#include "tools/libretro/wiring.h"

#include "util/arithmetic.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define ADDRESS_END (UINT64_C(1) << 32)
/* The bank of a mapping that only keeps later descriptors out. */
#define NO_BANK SIZE_MAX

/* A descriptor that would need more mappings than this loses its mirrors. */
enum {
    MOST_WHOLE_WINDOWS = 1024,
    MOST_PARTIAL_WINDOWS = 16,
};

/* A descriptor, with all that it leaves implied worked out. Its addresses are a set of windows of
 * one size, in each of which consecutive addresses show consecutive bytes. */
struct piece {
    unsigned char *bytes; /* NULL for a hole */
    uint64_t length, start, disconnect;
    uint64_t free_bits; /* of an address: those that the descriptor does not fix */
    bool constant, mapped;
    bool misplaced; /* its start is not a multiple of its length, and it has no `select` */
};

/* ---- Address bits ---- */

static uint64_t mask_covering(uint64_t value)
{
    return value ? UINT64_MAX >> (63 - log2_floor(value)) : 0;
}

static uint64_t lowest_bit(uint64_t value)
{
    return value & -value;
}

/* Takes the bits of `gaps` out of a value, and closes up the rest. */
static uint64_t bits_close_up(uint64_t value, uint64_t gaps)
{
    while (gaps) {
        uint64_t below = mask_covering(gaps) >> 1;

        value = (value & below) | (value >> 1 & ~below);
        gaps &= below;
    }
    return value;
}

/* The bits of an address that choose a byte of the piece. */
static uint64_t piece_connected_bits(const struct piece *piece)
{
    uint64_t bits = 0;

    for (uint64_t bit = 1; bit < ADDRESS_END; bit <<= 1)
        if (!(bit & piece->disconnect) && bits_close_up(bit, piece->disconnect) < piece->length)
            bits |= bit;
    return bits;
}

/* ---- Descriptors ---- */

static bool has_own_addresses(const struct retro_memory_descriptor *descriptor)
{
    return descriptor->addrspace && descriptor->addrspace[0];
}

/* All the bits that the console's addresses have. */
static uint64_t map_address_bits(const struct retro_memory_map *map)
{
    uint64_t bits = 0;

    for (unsigned i = 0; i < map->num_descriptors; i++) {
        const struct retro_memory_descriptor *descriptor = &map->descriptors[i];

        if (!has_own_addresses(descriptor))
            bits |= descriptor->select ? descriptor->select
                                       : descriptor->start + room_under(descriptor->len, 1);
    }
    return mask_covering(bits & (ADDRESS_END - 1));
}

static struct piece piece_of(const struct retro_memory_descriptor *descriptor,
                             uint64_t address_bits)
{
    struct piece piece = {
        .bytes = descriptor->ptr ? (unsigned char *)descriptor->ptr + descriptor->offset : NULL,
        .length = descriptor->len,
        .start = descriptor->start,
        .disconnect = descriptor->disconnect & (ADDRESS_END - 1),
        .free_bits = address_bits & ~descriptor->select,
        .constant = descriptor->flags & RETRO_MEMDESC_CONST,
        .mapped = !has_own_addresses(descriptor) && descriptor->start < ADDRESS_END};
    /* mGBA negates a length to get `select`, also one that is no power of two. */
    bool only_gives_length = (uint32_t)(descriptor->select + descriptor->len) == 0;

    if (!descriptor->select || only_gives_length) {
        piece.free_bits = piece_connected_bits(&piece);
        piece.misplaced = piece.start & piece.free_bits;
    } else if (!piece.bytes) {
        piece.length = ADDRESS_END;
        piece.disconnect = 0;
    } else if (!piece.length) {
        piece.length = mask_covering(bits_close_up(piece.free_bits, piece.disconnect)) + 1;
    }
    return piece;
}

/* ---- Banks ---- */

static bool bank_takes(const struct wiring_bank *bank, const struct wiring_bank *other)
{
    uintptr_t start = max_u64((uintptr_t)bank->source, (uintptr_t)other->source);
    uintptr_t end =
        min_u64((uintptr_t)bank->source + bank->size, (uintptr_t)other->source + other->size);

    /* Memories of different names may be neighbours by mere chance. */
    return start < end || (start == end && strcmp(bank->name, other->name) == 0);
}

static void bank_grow(struct wiring_bank *bank, const struct wiring_bank *other)
{
    unsigned char *end = bank->source + bank->size;

    if (other->source + other->size > end)
        end = other->source + other->size;
    if (other->source < bank->source)
        bank->source = other->source;
    bank->size = (size_t)(end - bank->source);
    bank->constant &= other->constant;
}

/* Memories that share bytes become one bank, which has the name of the earliest. */
static void bank_add(struct wiring *wiring, const struct wiring_bank *added)
{
    struct wiring_bank *home = NULL;
    size_t kept = 0;

    if (!added->source || !added->size || added->size >= ADDRESS_END)
        return;
    for (size_t i = 0; i < wiring->bank_count; i++) {
        struct wiring_bank bank = wiring->banks[i];
        bool takes = bank_takes(&bank, added);

        if (takes && home) {
            bank_grow(home, &bank);
            continue;
        }
        wiring->banks[kept++] = bank;
        if (takes) {
            home = &wiring->banks[kept - 1];
            bank_grow(home, added);
        }
    }
    if (!home && kept < WIRING_MAX_BANKS)
        wiring->banks[kept++] = *added;
    wiring->bank_count = kept;
}

static const char *descriptor_name(const struct retro_memory_descriptor *descriptor,
                                   const struct core_memory *memory, const struct console *console)
{
    bool is_rom = descriptor->flags & RETRO_MEMDESC_CONST;

    if (has_own_addresses(descriptor))
        return descriptor->addrspace;
    if (descriptor->flags & RETRO_MEMDESC_SAVE_RAM ||
        descriptor->ptr == memory->spans[RETRO_MEMORY_SAVE_RAM].bytes)
        return "save";
    for (const struct console_area *area = console->areas; area->name; area++)
        if (area->start == descriptor->start && !(is_rom && area->length))
            return area->name;
    if (descriptor->flags & RETRO_MEMDESC_VIDEO_RAM)
        return "vram";
    return is_rom ? "rom" : "ram";
}

static void bank_name(struct wiring_bank *bank, const char *name)
{
    /* This leaves room for a number. */
    snprintf(bank->name, sizeof(bank->name), "%.16s", name);
    for (char *letter = bank->name; *letter; letter++)
        if (!isascii(*letter) || !isalnum(*letter))
            *letter = '_';
}

/* The second "ram" becomes "ram_2", and so on. */
static void banks_number(struct wiring *wiring)
{
    for (size_t i = wiring->bank_count; i-- > 0;) {
        char *name = wiring->banks[i].name;
        unsigned number = 1;

        for (size_t earlier = 0; earlier < i; earlier++)
            number += strcmp(wiring->banks[earlier].name, name) == 0;
        if (number > 1)
            snprintf(name + strlen(name), HEAPD_LABEL_SIZE - strlen(name), "_%u", number);
    }
}

static void banks_gather(struct wiring *wiring, const struct retro_memory_map *map,
                         const struct core_memory *memory, const struct console *console)
{
    static const char *const span_names[MEMORY_KINDS] = {"save", "clock", "ram", "vram"};
    uint64_t address_bits = map_address_bits(map);

    for (unsigned i = 0; i < map->num_descriptors; i++) {
        struct piece piece = piece_of(&map->descriptors[i], address_bits);
        struct wiring_bank bank = {"", piece.bytes, piece.length, piece.constant};

        bank_name(&bank, descriptor_name(&map->descriptors[i], memory, console));
        bank_add(wiring, &bank);
    }
    for (size_t kind = 0; kind < MEMORY_KINDS; kind++) {
        struct wiring_bank bank = {"", memory->spans[kind].bytes, memory->spans[kind].size, false};

        bank_name(&bank, span_names[kind]);
        bank_add(wiring, &bank);
    }
    banks_number(wiring);
}

static size_t bank_holding(const struct wiring *wiring, const struct piece *piece)
{
    for (size_t i = 0; piece->bytes && i < wiring->bank_count; i++) {
        uintptr_t offset = (uintptr_t)piece->bytes - (uintptr_t)wiring->banks[i].source;

        if (piece->length <= room_under(wiring->banks[i].size, offset))
            return i;
    }
    return NO_BANK;
}

/* ---- Mappings ---- */

static uint64_t mapping_end(const struct wiring_mapping *mapping)
{
    return mapping->address + mapping->size;
}

/* The index of the first mapping that ends above the address. */
static size_t mapping_search(const struct wiring *wiring, uint64_t address)
{
    size_t low = 0;

    for (size_t high = wiring->mapping_count; low < high;) {
        size_t middle = (low + high) / 2;

        if (mapping_end(&wiring->mappings[middle]) > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Maps what is still unclaimed of a window or, with `until_claimed`, the first stretch of that. */
static void window_claim(struct wiring *wiring, struct wiring_mapping window, bool until_claimed)
{
    uint64_t end = min_u64(mapping_end(&window), ADDRESS_END);
    uint64_t address = window.address;

    for (size_t i = mapping_search(wiring, address);
         address < end && wiring->mapping_count < WIRING_MAX_MAPPINGS; i++) {
        struct wiring_mapping *next = &wiring->mappings[i];
        uint64_t gap_end = i < wiring->mapping_count ? min_u64(next->address, end) : end;

        if (gap_end > address) {
            memmove(next + 1, next, (wiring->mapping_count++ - i) * sizeof(*next));
            *next = (struct wiring_mapping){address, gap_end - address,
                                            window.offset + address - window.address, window.bank};
            if (until_claimed)
                return;
        }
        address = mapping_end(next);
    }
}

static void piece_map(struct wiring *wiring, const struct piece *piece)
{
    size_t bank = bank_holding(wiring, piece);
    uint64_t base = bank == NO_BANK ? 0 : (uint64_t)(piece->bytes - wiring->banks[bank].source);
    uint64_t connected = piece_connected_bits(piece);
    uint64_t window = lowest_bit(~(piece->free_bits & connected));
    bool whole = (piece->start | window | piece->length | base) % HEAPD_PAGE_SIZE == 0;
    int most_bits =
        (int)log2_floor(whole || !piece->bytes ? MOST_WHOLE_WINDOWS : MOST_PARTIAL_WINDOWS);
    uint64_t window_bits = piece->free_bits & ~(window - 1);
    uint64_t bits = 0;

    if (__builtin_popcountll(window_bits) > most_bits)
        window_bits &= connected;
    if (__builtin_popcountll(window_bits) > most_bits)
        return;
    do {
        uint64_t offset = bits_close_up(bits & connected, piece->disconnect);
        uint64_t size = min_u64(window, room_under(piece->length, offset));

        /* mGBA gives all the banks of a Game Boy's save RAM at the address of one. */
        window_claim(wiring,
                     (struct wiring_mapping){piece->start + bits, size, base + offset, bank},
                     piece->misplaced);
        bits = (bits - window_bits) & window_bits;
    } while (bits);
}

static bool mapping_continues(const struct wiring_mapping *first, const struct wiring_mapping *next)
{
    return first->bank == next->bank && mapping_end(first) == next->address &&
           first->offset + first->size == next->offset;
}

/* Drops the holes, and joins the mappings that continue each other. */
static void mappings_join(struct wiring *wiring)
{
    size_t kept = 0;

    for (size_t i = 0; i < wiring->mapping_count; i++) {
        struct wiring_mapping mapping = wiring->mappings[i];

        if (kept > 0 && mapping_continues(&wiring->mappings[kept - 1], &mapping))
            wiring->mappings[kept - 1].size += mapping.size;
        else if (mapping.bank != NO_BANK)
            wiring->mappings[kept++] = mapping;
    }
    wiring->mapping_count = kept;
}

static void mappings_limit_partial(struct wiring *wiring)
{
    size_t kept = 0;
    size_t partial = 0;

    for (size_t i = 0; i < wiring->mapping_count; i++) {
        struct wiring_mapping mapping = wiring->mappings[i];
        bool whole = (mapping.address | mapping.size | mapping.offset) % HEAPD_PAGE_SIZE == 0;

        if (whole || partial++ < WIRING_MAX_PARTIAL_MAPPINGS)
            wiring->mappings[kept++] = mapping;
    }
    wiring->mapping_count = kept;
}

/* ---- Wirings ---- */

/* The map that the core would have given. */
static struct retro_memory_map map_imply(struct retro_memory_descriptor *descriptors,
                                         const struct core_memory *memory,
                                         const struct console *console)
{
    unsigned count = 0;

    for (const struct console_area *area = console->areas; area->name; area++) {
        struct memory_span span = memory->spans[area->memory];

        if (area->length && span.size)
            descriptors[count++] =
                (struct retro_memory_descriptor){.ptr = span.bytes,
                                                 .start = area->start,
                                                 .select = area->select,
                                                 .len = min_u64(span.size, area->length)};
    }
    return (struct retro_memory_map){descriptors, count};
}

void wiring_build(struct wiring *wiring, const struct core_memory *memory,
                  const struct console *console)
{
    struct retro_memory_descriptor implied[CONSOLE_MAX_AREAS] = {0};
    struct retro_memory_map map =
        memory->map.num_descriptors ? memory->map : map_imply(implied, memory, console);
    uint64_t address_bits = map_address_bits(&map);

    wiring->bank_count = wiring->mapping_count = 0;
    banks_gather(wiring, &map, memory, console);
    for (unsigned i = 0; i < map.num_descriptors; i++) {
        struct piece piece = piece_of(&map.descriptors[i], address_bits);

        if (piece.mapped)
            piece_map(wiring, &piece);
    }
    mappings_join(wiring);
    mappings_limit_partial(wiring);
}

static bool banks_match(const struct wiring_bank *a, const struct wiring_bank *b)
{
    return a->size == b->size && a->constant == b->constant && strcmp(a->name, b->name) == 0;
}

const struct wiring_bank *wiring_find_bank(const struct wiring *wiring,
                                           const struct wiring_bank *like)
{
    for (size_t i = 0; i < wiring->bank_count; i++)
        if (banks_match(&wiring->banks[i], like))
            return &wiring->banks[i];
    return NULL;
}

bool wiring_same_shape(const struct wiring *a, const struct wiring *b)
{
    if (a->bank_count != b->bank_count || a->mapping_count != b->mapping_count)
        return false;
    for (size_t i = 0; i < a->bank_count; i++)
        if (!banks_match(&a->banks[i], &b->banks[i]))
            return false;
    return memcmp(a->mappings, b->mappings, a->mapping_count * sizeof(a->mappings[0])) == 0;
}
