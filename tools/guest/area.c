/* Lists a space's memory, chooses among its aliases, and reads it. */
#include "tools/guest/area.h"

#include <string.h>

#include "tools/guest/match.h"
#include "util/size.h"

static bool areas_overlap(const struct area *area, const struct area *other)
{
    return area->offset < other->offset + other->size && other->offset < area->offset + area->size;
}

struct areas areas_take(struct call *call, heapd_space *space)
{
    size_t mapping_count;
    size_t bank_count;
    const heapd_mapping *mappings = guest_mappings(call, space, &mapping_count);
    const heapd_bank_info *banks = guest_banks(call, space, &bank_count);
    struct areas areas = {space, call_alloc(call, mapping_count + bank_count, sizeof(struct area)),
                          .count = 0};

    for (const heapd_mapping *at = mappings; areas.items && at < mappings + mapping_count; at++)
        areas.items[areas.count++] =
            (struct area){{0, at->address}, at->size,  at->offset,
                          at->host,         at->label, at->permissions & HEAPD_PERM_WRITE};
    for (const heapd_bank_info *at = banks; areas.items && at < banks + bank_count; at++) {
        struct area bank = {{at->handle, 0}, at->size, at->offset,
                            at->host,        at->name, !(at->flags & HEAPD_BANK_CONSTANT)};

        /* A bank has no permissions, but one that is mapped read-only is most likely a ROM. */
        for (size_t i = 0; i < mapping_count; i++)
            bank.writable &= areas.items[i].writable || !areas_overlap(&areas.items[i], &bank);
        areas.items[areas.count++] = bank;
    }
    return areas;
}

/* ---- Reading ---- */

const struct area *areas_find(struct areas *areas, struct place place)
{
    for (size_t tried = 0; tried < areas->count; tried++) {
        const struct area *area = &areas->items[areas->recent];

        if (area->start.bank == place.bank && place.address >= area->start.address &&
            place.address - area->start.address < area->size)
            return area;
        areas->recent = (areas->recent + 1) % areas->count;
    }
    return NULL;
}

/* Copies as many bytes as are all touched or all untouched. `left` bytes remain in the area. */
static size_t host_read(struct areas *areas, const uint8_t *host, uint64_t left, uint8_t *out,
                        size_t size)
{
    if (host < areas->known || host >= areas->known_end) {
        uint64_t skipped = 0;
        uint64_t length = left;

        if (heapd_find_touched(areas->space, host, left, &skipped, &length))
            return 0;
        areas->known = host;
        areas->touched = host + (length ? skipped : left);
        areas->known_end = areas->touched + length;
    }
    if (host < areas->touched) {
        size = min_u64(size, (size_t)(areas->touched - host));
        memset(out, 0, size);
        return size;
    }
    size = min_u64(size, (size_t)(areas->known_end - host));
    memcpy(out, host, size);
    page_prefetch(host + HEAPD_PAGE_SIZE, size);
    return size;
}

size_t areas_read(struct areas *areas, struct place place, uint8_t *out, size_t size)
{
    size_t done = 0;

    size = min_u64(size, GUEST_END - place.address);
    for (const struct area *area; done < size && (area = areas_find(areas, place));) {
        uint64_t into = place.address - area->start.address;
        uint64_t left = area->size - into;
        size_t piece =
            host_read(areas, area->host + into, left, out + done, min_u64(size - done, left));

        if (!piece)
            break;
        done += piece;
        place.address += (uint32_t)piece;
    }
    return done;
}

/* ---- Choosing ---- */

/* Takes LOW..HIGH, with both ends included. False if the text is a name. */
static bool range_parse(struct call *call, const char *text, uint64_t *start, uint64_t *end)
{
    char *low = call_copy_unspaced(call, text);
    char *dots = low ? strstr(low, "..") : NULL;

    if (!dots)
        return false;
    *dots = '\0';
    if (!number_parse(low, start) || !number_parse(dots + 2, end) || *start > *end ||
        (*end)++ >= GUEST_END)
        call_misuse(call, "--in must be a name, or 32-bit addresses LOW..HIGH, not '%s'", text);
    return true;
}

static size_t areas_choose(struct call *call, const struct areas *areas, const char *within,
                           bool all, struct area *chosen)
{
    uint64_t start = 0;
    uint64_t end = GUEST_END;
    const bool by_range = range_parse(call, within, &start, &end);
    size_t count = 0;

    for (size_t i = 0; i < areas->count; i++) {
        struct area area = areas->items[i];
        uint64_t cut = room_under(start, area.start.address);

        if (by_range  ? area.start.bank != 0
            : *within ? strcasecmp(area.name, within) != 0
                      : !(all || area.writable))
            continue;
        /* A bank's mappings have its name by default. Whoever names it is shown its offsets. */
        if (*within && area.start.bank && count && !chosen[0].start.bank)
            count = 0;
        area.size = room_under(min_u64(area.size, room_under(end, area.start.address)), cut);
        area.start.address += (uint32_t)cut;
        area.offset += cut;
        if (area.size)
            chosen[count++] = area;
    }
    if (!count && *within)
        call_refuse(call, HEAPD_E_NOT_FOUND, "the space has no memory in '%s'", within);
    return count;
}

/* Of two aliases, a mapping goes before a bank. Next comes the larger, which on a console is the
 * memory itself rather than a mirror, and then the lower. */
static bool area_outranks(const struct area *area, const struct area *other)
{
    if (!area->start.bank != !other->start.bank)
        return !area->start.bank;
    return area->size != other->size ? area->size > other->size : area < other;
}

void areas_visit(struct call *call, const struct areas *areas, const char *within, bool all,
                 area_visit *visit, void *context)
{
    struct area *chosen = call_alloc(call, areas->count, sizeof *chosen);
    size_t count = chosen ? areas_choose(call, areas, within, all, chosen) : 0;

    for (const struct area *area = chosen; area < chosen + count && call_ok(call); area++) {
        for (uint64_t at = area->offset; at < area->offset + area->size;) {
            uint64_t free_until = area->offset + area->size;
            uint64_t taken_until = at;

            for (const struct area *other = chosen; other < chosen + count; other++) {
                if (!areas_overlap(area, other) || !area_outranks(other, area))
                    continue;
                if (other->offset <= at)
                    taken_until = max_u64(taken_until, other->offset + other->size);
                else
                    free_until = min_u64(free_until, other->offset);
            }
            if (taken_until == at)
                visit(context,
                      (struct place){area->start.bank,
                                     area->start.address + (uint32_t)(at - area->offset)},
                      free_until - at);
            at = taken_until == at ? free_until : taken_until;
        }
    }
}
