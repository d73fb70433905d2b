/* The digests of things in no fixed order are added up. */
#include "tests/sweep/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "tests/support/fixture.h"

enum {
    TIME_PAGE = 0x1ff81000
};

uint64_t digest_of_bytes(const void *bytes, size_t size)
{
    return XXH64(bytes, size, 0);
}

static uint64_t text_digest(const char *text)
{
    return digest_of_bytes(text, strlen(text));
}

/* A client is known by its label. */
static uint64_t owner_digest(const heapd_listing *listing, uint32_t id)
{
    for (size_t i = 0; i < listing->client_count; i++)
        if (listing->clients[i].id == id)
            return DIGEST_OF(text_digest(listing->clients[i].label), listing->clients[i].ended);
    return id != 0;
}

static uint64_t blocks_digest(const heapd_listing *listing, heapd_heap *heap)
{
    struct layout layout = layout_of(heap);
    uint64_t digest = 0;

    for (uint64_t i = 0; i < layout.summary.block_count; i++) {
        const heapd_snapshot_block *block = &layout.blocks[i];

        if (block->state == HEAPD_BLOCK_LIVE || block->state == HEAPD_BLOCK_GUEST)
            digest += DIGEST_OF(block->requested, block->flags, block->holders,
                                owner_digest(listing, block->owner));
    }
    free(layout.blocks);
    return digest;
}

static uint64_t names_digest(heapd_heap *heap)
{
    heapd_name_info *names;
    uint64_t digest = 0;
    size_t count;

    OK(heapd_list_names(heap, &names, &count));
    for (size_t i = 0; i < count; i++) {
        heapd_block block;

        OK(heapd_ref_query(heap, names[i].ref, &block));
        digest += DIGEST_OF(text_digest(names[i].name), block.requested);
    }
    free(names);
    return digest;
}

static uint64_t heap_digest(heapd_client *viewer, const heapd_listing *listing,
                            const heapd_heap_info *info)
{
    uint64_t digest = DIGEST_OF(text_digest(info->name), info->uid, info->gid, info->mode,
                                info->flags, info->clients, info->usage.held > 0);
    heapd_heap *heap;

    /* It may have been destroyed, or have ended since the listing. */
    if (heapd_open(viewer, info->name, HEAPD_READ_ONLY, NULL, &heap) != 0)
        return digest;
    digest = DIGEST_OF(digest, blocks_digest(listing, heap), names_digest(heap));
    heapd_close(heap);
    return digest;
}

static uint64_t memory_digest(heapd_space *space)
{
    heapd_mapping *mappings;
    uint64_t digest = 0;
    size_t count;

    OK(heapd_space_maps(space, &mappings, &count));
    for (const heapd_mapping *mapping = mappings; mapping < mappings + count; mapping++) {
        /* Setting the same time again moves the page's counter, which does no harm. */
        size_t size = mapping->address == TIME_PAGE ? 0 : mapping->size;

        digest += DIGEST_OF(mapping->address, mapping->size, mapping->permissions, mapping->state,
                            text_digest(mapping->label), digest_of_bytes(mapping->host, size));
    }
    free(mappings);
    return digest;
}

static uint64_t space_digest(heapd_client *viewer, const heapd_listing *listing,
                             const heapd_space_info *info)
{
    uint64_t digest =
        DIGEST_OF(text_digest(info->name), owner_digest(listing, info->owner), info->paused,
                  info->used, info->generation, info->requests, info->failures, info->restores);
    heapd_space *space;

    if (heapd_space_attach(viewer, info->name, HEAPD_READ_ONLY, &space) != 0)
        return digest;
    digest = DIGEST_OF(digest, memory_digest(space));
    heapd_space_close(space);
    return digest;
}

uint64_t digest_take(heapd_client *viewer)
{
    const heapd_listing *listing = listing_of(viewer);
    uint64_t digest = DIGEST_OF(listing->client_count, listing->attachment_count);
    heapd_space_info *spaces;
    size_t count;

    for (size_t i = 0; i < listing->heap_count; i++)
        digest += heap_digest(viewer, listing, &listing->heaps[i]);
    OK(heapd_list_spaces(viewer, &spaces, &count));
    for (size_t i = 0; i < count; i++)
        digest += space_digest(viewer, listing, &spaces[i]);
    free(spaces);
    return digest;
}
