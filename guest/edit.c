/* The custom profile's edits. Whole pages are mapped by fragments. What is left at either end of a
 * range of a mirrored bank, or does not line up with the bank's pages, is mapped by slivers. */
#include "guest/guest.h"

#include <string.h>

#define TOO_MANY_SLIVERS "a space has at most 256 mappings that are not whole pages"

static uint64_t sliver_end(const struct guest_sliver *sliver)
{
    return (uint64_t)sliver->address + sliver->size;
}

/* The index of the first sliver that ends after the address. */
static uint32_t sliver_search(const struct guest *guest, uint64_t address)
{
    uint32_t index = 0;

    while (index < guest->sliver_count && sliver_end(&guest->slivers[index]) <= address)
        index++;
    return index;
}

/* Adds a sliver where nothing is mapped. An empty one is left out. */
static const char *sliver_add(struct guest *guest, struct guest_sliver sliver)
{
    uint32_t index = sliver_search(guest, sliver.address);

    if (sliver.size == 0)
        return NULL;
    if (guest->sliver_count == GUEST_MAX_SLIVERS)
        return TOO_MANY_SLIVERS;
    memmove(&guest->slivers[index + 1], &guest->slivers[index],
            (guest->sliver_count++ - index) * sizeof(sliver));
    guest->slivers[index] = sliver;
    return NULL;
}

/* The part of a sliver from one address up to another. */
static struct guest_sliver sliver_part(struct guest_sliver sliver, uint64_t address, uint64_t end)
{
    sliver.offset += (uint32_t)address - sliver.address;
    sliver.address = (uint32_t)address;
    sliver.size = (uint32_t)(end - address);
    return sliver;
}

/* Turns a page of a fragment into a sliver. */
static const char *page_to_sliver(struct guest *guest, uint32_t page)
{
    const struct guest_fragment *fragment = guest_map_find(&guest->map, page);

    if (!fragment)
        return NULL;

    const struct guest_block *bank = &guest->blocks[fragment->tag - 1];
    struct guest_sliver sliver = {
        .address = page * GUEST_PAGE_SIZE,
        .size = GUEST_PAGE_SIZE,
        .offset = (uint32_t)guest_offset(guest_fragment_shift(fragment) + page - bank->backing),
        .permissions = fragment->permissions,
        .tag = fragment->tag};
    if (!bank->mirror)
        return "the range is not whole pages, and cuts a bank that is not mirrored";
    guest_map_remove(&guest->map, page, 1);
    return sliver_add(guest, sliver);
}

/* Makes sure that no sliver crosses the address, and that no page of a fragment does. */
static const char *split_at(struct guest *guest, uint64_t address)
{
    const char *fault = guest_is_aligned(address)
                            ? NULL
                            : page_to_sliver(guest, (uint32_t)(address / GUEST_PAGE_SIZE));
    uint32_t index = sliver_search(guest, address);

    if (fault || index == guest->sliver_count || guest->slivers[index].address >= address)
        return fault;

    struct guest_sliver whole = guest->slivers[index];
    guest->slivers[index] = sliver_part(whole, whole.address, address);
    return sliver_add(guest, sliver_part(whole, address, sliver_end(&whole)));
}

/* What an edit's range holds, once it has been split at both ends. */
struct range {
    uint32_t first, count; /* its whole pages */
    uint32_t first_sliver, end_sliver;
};

static struct range range_of(const struct guest *guest, const struct guest_edit *edit)
{
    uint64_t end = edit->address + edit->size;
    uint32_t first = (uint32_t)guest_pages_for(edit->address);

    return (struct range){first, MAX((uint32_t)(end / GUEST_PAGE_SIZE), first) - first,
                          sliver_search(guest, edit->address), sliver_search(guest, end)};
}

static void range_unmap(struct guest *guest, struct range range)
{
    guest_map_remove(&guest->map, range.first, range.count);
    memmove(&guest->slivers[range.first_sliver], &guest->slivers[range.end_sliver],
            (guest->sliver_count - range.end_sliver) * sizeof(*guest->slivers));
    guest->sliver_count -= (uint16_t)(range.end_sliver - range.first_sliver);
}

static const char *range_protect(struct guest *guest, struct range range,
                                 const struct guest_edit *edit)
{
    struct guest_slice slice = {0};
    uint64_t mapped = 0;

    if (range.count)
        slice = guest_map_cut(&guest->map, range.first, range.count);
    for (struct guest_fragment *fragment = slice.begin; fragment != slice.end; fragment++) {
        fragment->permissions = (uint8_t)edit->permissions;
        mapped += guest_bytes(fragment->count);
    }
    for (uint32_t i = range.first_sliver; i < range.end_sliver; i++) {
        guest->slivers[i].permissions = (uint8_t)edit->permissions;
        mapped += guest->slivers[i].size;
    }
    return mapped == edit->size ? NULL : "a page to protect is not mapped";
}

static const char *range_map(struct guest *guest, struct range range, const struct guest_edit *edit)
{
    const struct guest_block *bank = guest_block_find(guest, edit->bank);

    if (!bank)
        return "no open bank has this handle";
    if (!bank->mirror && !guest_is_aligned(edit->address | edit->size | edit->bank_offset))
        return "the range, or its offset in the bank, is not whole pages";
    if (edit->bank_offset > guest_block_size(bank) ||
        edit->size > guest_block_size(bank) - edit->bank_offset)
        return "the range runs past the end of the bank";

    struct guest_fragment fragment = guest_block_fragment(bank, range.first, edit->permissions);
    struct guest_sliver whole = {.address = edit->address,
                                 .size = (uint32_t)edit->size,
                                 .offset = (uint32_t)edit->bank_offset,
                                 .permissions = fragment.permissions,
                                 .tag = fragment.tag};
    range_unmap(guest, range);
    if (!range.count || !guest_is_aligned(edit->address - edit->bank_offset))
        return sliver_add(guest, whole);

    fragment.count = range.count;
    fragment.backing += (int32_t)guest_pages_for(edit->bank_offset);
    fragment.state = bank->place == GUEST_BLOCK_FOREIGN ? GUEST_SHARED : GUEST_PRIVATE;
    if (edit->label[0])
        strncpy(fragment.label, edit->label, sizeof(fragment.label) - 1);
    guest_map_put(&guest->map, &fragment);

    const char *fault =
        sliver_add(guest, sliver_part(whole, edit->address, guest_bytes(range.first)));
    return fault ? fault
                 : sliver_add(guest, sliver_part(whole, guest_bytes(range.first + range.count),
                                                 edit->address + edit->size));
}

const char *guest_edit(struct guest *guest, const struct guest_edit *edit)
{
    if (edit->size == 0)
        return "the range is empty";
    if (edit->size > guest_bytes(GUEST_PAGES) - edit->address)
        return "the range ends above 4 GiB";
    if (edit->permissions > GUEST_ANY_PERMISSION)
        return "permissions are read, write and execute";
    if (edit->kind > GUEST_EDIT_UNMAP)
        return "there is no such kind of edit";
    /* Cutting two pages out and then mapping between them adds the most. */
    if (guest->map.count + 4 > GUEST_MAP_ROOM)
        return "the edits before it leave far more than the 8192 mappings that a space may have";

    const char *fault = split_at(guest, edit->address);
    if (fault || (fault = split_at(guest, edit->address + edit->size)))
        return fault;

    struct range range = range_of(guest, edit);
    if (edit->kind == GUEST_EDIT_UNMAP) {
        range_unmap(guest, range);
        return NULL;
    }
    return edit->kind == GUEST_EDIT_MAP ? range_map(guest, range, edit)
                                        : range_protect(guest, range, edit);
}
