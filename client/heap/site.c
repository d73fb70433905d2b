/* The daemon numbers each site once, and the library then writes that number into the header of
 * each block from there, with no request. */
#include "client/heap/site.h"

#include "client/core/guard.h"
#include "heap/debug_header.h"
#include "util/clock.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct known_site {
    const void *caller;
    uint16_t number; /* 0 if it could not get one */
    struct known_site *next;
};

static uint16_t site_add(heapd_heap *heap, const void *caller)
{
    const Heapd__Sites *answer = NULL;
    struct link_map *module = NULL;
    char path[PATH_MAX];
    struct stat file;
    Dl_info symbol;

    if (!dladdr1(caller, &symbol, (void **)&module, RTLD_DL_LINKMAP) ||
        !realpath(module->l_name[0] ? module->l_name : "/proc/self/exe", path) ||
        stat(path, &file) != 0)
        return 0;

    /* The call itself is just before the address that it returns to. */
    Heapd__AddSite request = {.heap = heap->handle,
                              .file = bytes_of(path),
                              .modified_ns = timespec_ns(file.st_mtim),
                              .address = (uintptr_t)caller - 1 - module->l_addr};
    if (client_call(heap->client, REQUEST(ADD_SITE), &request, REPLY(SITES), &answer))
        return 0;

    uint16_t number = answer->n_sites ? (uint16_t)answer->sites[0]->number : 0;
    client_finish(heap->client);
    return number;
}

/* Threads that race may both add a site, which is harmless: the daemon gives both one number. */
static uint16_t site_number(heapd_heap *heap, const void *caller)
{
    for (const struct known_site *site = heap->sites; site; site = site->next)
        if (site->caller == caller)
            return site->number;

    struct known_site *site = malloc(sizeof(*site));
    if (!site)
        return 0;
    *site = (struct known_site){.caller = caller, .number = site_add(heap, caller)};
    while (!atomic_compare_exchange_weak(&heap->sites, &site->next, site))
        continue;
    return site->number;
}

void site_record(heapd_heap *heap, void *block, const void *caller)
{
    KEEP_ERRNO;
    struct debug_header *header = (struct debug_header *)block - 1;

    /* In one store, since the daemon may check the header at any moment. */
    __atomic_store_n(&header->site, site_encode(site_number(heap, caller)), __ATOMIC_RELAXED);
}

void sites_forget(heapd_heap *heap)
{
    for (struct known_site *site = heap->sites, *next; site; site = next) {
        next = site->next;
        free(site);
    }
}

uint32_t heapd_site_of(heapd_heap *heap, const heapd_snapshot_block *block)
{
    struct debug_header header;

    if (!heap || !block || !heap->debug || block->state != HEAPD_BLOCK_LIVE ||
        block->offset >= heap->reserved || !heap_reaches(heap, block->offset + sizeof(header)))
        return 0;
    memcpy(&header, heap->base + block->offset, sizeof(header));
    return header.alloc_id == block->alloc_id && header.site == site_encode((uint16_t)header.site)
               ? (uint16_t)header.site
               : 0;
}

int heapd_list_sites(heapd_heap *heap, heapd_site **sites, size_t *count)
{
    const Heapd__Sites *answer = NULL;

    if (!heap || !sites || !count)
        return fail_missing(heap ? "the place for the sites" : "the heap");

    int error = client_call(heap->client, REQUEST(LIST_SITES),
                            &(Heapd__Handle){.heap = heap->handle}, REPLY(SITES), &answer);
    if (error)
        return error;

    size_t length = answer->n_sites + 1;
    heapd_site *list = calloc(length, sizeof(*list));
    for (size_t i = 0; list && i < answer->n_sites; i++) {
        const Heapd__Site *site = answer->sites[i];

        if (site->number >= length || !site->file.len)
            continue;
        list[site->number].modified_ns = site->modified_ns;
        list[site->number].address = site->address;
        memcpy(list[site->number].file, site->file.data,
               min_u64(site->file.len, sizeof(list->file) - 1));
    }
    client_finish(heap->client);
    if (!list)
        return fail_errno("list the sites");
    *sites = list;
    *count = length;
    return 0;
}
