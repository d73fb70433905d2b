/* All the mappings of the process are in one list, which any thread may walk without a lock. So an
 * entry is never freed, only used again, and it has its whole range in one word: the low bits of
 * the address, which its alignment leaves zero, count the chunks. */
#include "client/heap/mapping.h"

#include "client/core/aligned.h"
#include "util/size.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#endif

static_assert(HEAP_MAX_RESERVE / HEAP_CHUNK < HEAP_MAX_ALIGNMENT, "the count fits the low bits");

struct mapping {
    _Atomic(heapd_heap *) heap; /* NULL while the entry is spare */
    _Atomic uintptr_t range;
    unsigned char *base;
    struct mapping *next;
};

/* The first entry is static, so that a plug-in with one heap leaks nothing when it is unloaded. */
static struct mapping first_mapping;
static _Atomic(struct mapping *) mappings = &first_mapping;

static struct mapping *mapping_claim(heapd_heap *heap)
{
    struct mapping *mapping;

    for (mapping = mappings; mapping; mapping = mapping->next)
        if (!mapping->heap &&
            atomic_compare_exchange_strong(&mapping->heap, &(heapd_heap *){NULL}, heap))
            return mapping;

    mapping = calloc(1, sizeof(*mapping));
    if (!mapping)
        return NULL;
    mapping->heap = heap;
    while (!atomic_compare_exchange_weak(&mappings, &mapping->next, mapping))
        continue;
    return mapping;
}

struct mapping *mapping_new(heapd_heap *heap, int protection, unsigned char **base)
{
    struct mapping *mapping = mapping_claim(heap);

    if (!mapping) {
        fail_errno("note a mapping");
        return NULL;
    }
    /* Blocks may be aligned to more than a page, so the mapping must be too. */
    mapping->base =
        map_aligned(heap->reserved, HEAP_MAX_ALIGNMENT, protection, heap->descriptor.fd);
    if (!mapping->base) {
        fail(HEAPD_E_SYSTEM,
             "could not map the heap, which needs %s of address space: %m; raise `ulimit -v`, or "
             "make the heap with a smaller reserve",
             size_format(heap->reserved).text);
        mapping->heap = NULL;
        return NULL;
    }
    madvise(mapping->base, heap->reserved, MADV_DONTDUMP);
    mapping->range = (uintptr_t)mapping->base + heap->reserved / HEAP_CHUNK;
    *base = mapping->base;
    return mapping;
}

void mapping_free(struct mapping *mapping)
{
    if (!mapping)
        return;
    mapping->range = 0;
    munmap(mapping->base, mapping->heap->reserved);
    mapping->heap = NULL;
}

unsigned char *heap_read_only_payloads(heapd_heap *heap)
{
    unsigned char *base = NULL;

    if (heap->read_only)
        return heap->payloads;
    if (heap->read_only_payloads)
        return heap->read_only_payloads;
    if (heap_check_descriptor(heap))
        return NULL;

    struct mapping *mapping = mapping_new(heap, PROT_READ, &base);
    if (!mapping)
        return NULL;
    if (atomic_compare_exchange_strong(&heap->read_only_payloads, &(unsigned char *){NULL},
                                       base + heap_payload_position(heap, 0)))
        heap->read_only_mapping = mapping;
    else
        mapping_free(mapping); /* another thread was quicker */
    return heap->read_only_payloads;
}

heapd_heap *heapd_heap_at(const void *address)
{
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next) {
        uintptr_t range = mapping->range;
        uintptr_t chunks = range % HEAP_MAX_ALIGNMENT;

        if ((uintptr_t)address - (range - chunks) < chunks * HEAP_CHUNK)
            return mapping->heap;
    }
    fail(address ? HEAPD_E_FOREIGN : HEAPD_E_INVALID, "%p is in no heap that is open", address);
    return NULL;
}

#ifdef RUNNING_ON_VALGRIND
/* Valgrind's leak check reads every mapping at exit. Past the end of a heap's file it would take a
 * fault for each page, a million of them in a default heap. The priority runs this last. */
__attribute__((destructor(101))) static void mappings_spare_leak_check(void)
{
    for (struct mapping *mapping = mappings; RUNNING_ON_VALGRIND && mapping;
         mapping = mapping->next) {
        const heapd_heap *heap = mapping->heap;
        struct stat file;

        if (mapping->range && fstat(heap->descriptor.fd, &file) == 0)
            VALGRIND_MAKE_MEM_NOACCESS(mapping->base + file.st_size,
                                       room_under(heap->reserved, (uint64_t)file.st_size));
    }
}
#endif
