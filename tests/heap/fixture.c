/* The heap that the allocator's tests work on. */
#include "tests/heap/fixture.h"

#include "tests/heap/undo.h"

#include <stdlib.h>
#include <sys/mman.h>

#define JOURNAL_SIZE MIB(64)

struct heap heap;
struct heap_owner owners[OWNERS];
uint64_t discarded_bytes;

static bool is_damaged;

static unsigned char *map(uint64_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static bool discard(void *contents, uint64_t offset, uint64_t size)
{
    REQUIRE(offset % PAGE == 0 && size % PAGE == 0);
    REQUIRE(madvise((char *)contents + offset, size, MADV_DONTNEED) == 0);
    discarded_bytes += size;
    return true;
}

void fixture_create(uint64_t reserve, bool debug)
{
    uint64_t reserved = heap_round_reserve(reserve);
    unsigned char *contents = map(reserved);
    struct heap_host host = {
        .storage = {journal_init(map(JOURNAL_SIZE), JOURNAL_SIZE), map(heap_storage_size(reserved)),
                    1},
        .contents = contents,
        .owners = owners,
        .discard = discard,
        .context = contents,
        .page_size = PAGE,
    };

    memset(owners, 0, sizeof(owners));
    heap_create(&heap, &host, reserved, debug, 12345);
    fixture_commit();
}

void fixture_expect_damage(void)
{
    is_damaged = true;
}

void fixture_destroy(void)
{
    struct heap_fault fault;

    if (heap.header && !is_damaged && heap_validate(&heap, &fault) != HEAP_OK)
        test_fail("invalid at %llu: %s", (unsigned long long)fault.offset, fault.what);
}

void fixture_commit(void)
{
    journal_commit(heap.host.storage.journal);
}

void fixture_recover(void)
{
    struct heap_host host = heap.host;

    journal_undo(&host.storage);
    memset(owners, 0, sizeof(owners));
    heap_restore(&heap, &host);
}

heap_status try_alloc(struct heap_request request, struct block **block)
{
    request.owner = request.owner ? request.owner : OWNER;
    request.max_size = request.max_size ? request.max_size : UINT64_MAX;
    return heap_allocate(&heap, &request, block);
}

struct block *alloc(uint64_t size)
{
    struct block *block = NULL;

    REQUIRE(try_alloc((struct heap_request){.size = size}, &block) == HEAP_OK);
    fixture_commit();
    return block;
}

void release(struct block *block)
{
    heap_free(&heap, block);
    fixture_commit();
}

unsigned char *payload(const struct block *block)
{
    return heap.host.contents + heap_payload_offset(&heap, block);
}

const struct picture *picture_take(void)
{
    static struct picture pictures[2];
    static unsigned turn;
    struct picture *picture = &pictures[turn++ % 2];
    uint64_t count = heap_block_count(&heap);

    free(picture->blocks);
    picture->blocks = calloc(count, sizeof(*picture->blocks));
    REQUIRE(heap_snapshot(&heap, NULL, &picture->summary, picture->blocks, count, NULL) == HEAP_OK);
    return picture;
}

bool pictures_equal(const struct picture *a, const struct picture *b)
{
    return a->summary.block_count == b->summary.block_count &&
           a->summary.committed == b->summary.committed &&
           a->summary.total_allocs == b->summary.total_allocs &&
           memcmp(a->blocks, b->blocks, a->summary.block_count * sizeof(*a->blocks)) == 0;
}
