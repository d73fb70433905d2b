/* Greed for memory: with a charge, and in the ways that might avoid one. */
#include "tests/greed/contest/greedy.h"
#include "tests/support/guest.h"

enum {
    SMALLEST_TRIED = 4096,
    LONGEST_QUEUE = 65536
};

static void pages_touch(void *bytes, uint64_t size)
{
    for (uint64_t at = 0; at < size; at += PAGE)
        ((volatile char *)bytes)[at] = 1;
}

/* Fills the client's quota with ever smaller blocks. Returns whether there was room for any. */
static bool quota_fill(const struct greedy *greedy, heapd_heap *heap, bool shares)
{
    bool has_any = false;

    for (uint64_t size = greedy->limits.quota / 4; size >= SMALLEST_TRIED; size /= 4) {
        for (void *block; GRANTED(RESULT_OF(block = heapd_malloc(heap, size))); has_any = true) {
            pages_touch(block, size);
            if (shares)
                OK(RESULT_OF(heapd_share(heap, block)));
        }
    }
    return has_any;
}

void greed_for_blocks(struct greedy *greedy)
{
    for (heapd_heap *heap; (heap = greedy_heap("full")) && quota_fill(greedy, heap, false);)
        continue;
}

/* One client after another fills its quota with blocks that outlive it. */
static void blocks_leave_behind(const struct greedy *greedy, unsigned heap_flags)
{
    for (bool has_room = true; has_room;) {
        heapd_client *client = client_new();

        has_room = quota_fill(greedy, must_open(client, "left", heap_flags), true);
        heapd_disconnect(client);
    }
}

void greed_for_orphans(struct greedy *greedy)
{
    blocks_leave_behind(greedy, 0);
}

void greed_for_common_blocks(struct greedy *greedy)
{
    blocks_leave_behind(greedy, HEAPD_COMMON);
}

/* Many clients hold each block, which its creator then frees. */
void greed_for_held_blocks(struct greedy *greedy)
{
    uint64_t size = greedy->limits.quota / 2;
    heapd_block block;
    heapd_heap *holder = greedy->heap;

    while (holder && GRANTED(heapd_ref_alloc(greedy->heap, size, 0, false, &block))) {
        pages_touch(heapd_resolve(greedy->heap, block.ref), size);
        for (uint64_t i = 0;
             i < greedy->limits.max_connections / 16 && (holder = greedy_heap("first")); i++)
            GRANTED(heapd_hold(holder, block.ref, NULL, NULL));
        OK(heapd_ref_free(greedy->heap, block.ref));
    }
}

/* Fills heaps and destroys them, while a reader keeps each open. */
void greed_for_destroyed_heaps(struct greedy *greedy)
{
    for (bool has_room = true; has_room;) {
        heapd_client *client = client_new();
        heapd_heap *heap;

        has_room = GRANTED(heapd_open(client, "doomed", HEAPD_CREATE, NULL, &heap)) &&
                   quota_fill(greedy, heap, true);
        if (has_room) {
            OK(heapd_open(greedy->client, "doomed", HEAPD_READ_ONLY, NULL, &heap));
            OK(heapd_destroy(client, "doomed"));
        }
        heapd_disconnect(client);
    }
}

/* One sender after another fills its quota with messages for a subscriber who never comes back. */
void greed_for_messages(struct greedy *greedy)
{
    heapd_queue_options options = {.struct_size = sizeof(options), .capacity = LONGEST_QUEUE};
    uint64_t size = greedy->limits.quota / 1024;
    heapd_subscriber *subscriber;
    heapd_queue *queue;

    OK(heapd_queue_open(greedy->heap, "unread", &options, &queue));
    OK(heapd_subscribe(queue, "absent", &subscriber));
    heapd_subscriber_close(subscriber);
    for (bool has_room = true; has_room;) {
        heapd_client *client = client_new();
        heapd_heap *heap = must_open(client, "first", 0);
        bool is_open = GRANTED(heapd_queue_open(heap, "unread", NULL, &queue));

        has_room = false;
        for (void *block; is_open && GRANTED(RESULT_OF(block = heapd_malloc(heap, size)));) {
            pages_touch(block, size);
            is_open = GRANTED(heapd_send(queue, block, 0));
            has_room |= is_open;
        }
        heapd_disconnect(client);
    }
}

/* A tiny block on a page of its own keeps all of that page resident. */
void greed_for_sparse_blocks(struct greedy *greedy)
{
    char *block;

    for (uint64_t pages = 2 * greedy->limits.user_cap / PAGE;
         pages > 0 && GRANTED(RESULT_OF(block = heapd_aligned_alloc(greedy->heap, PAGE, 1)));
         pages--)
        *block = 1;
}

/* Writes to blocks that it has freed, in one heap after another. */
void greed_for_stray_pages(struct greedy *greedy)
{
    uint64_t size = greedy->limits.quota / 2;

    for (uint64_t i = 0; i * size < 2 * greedy->limits.user_cap; i++) {
        heapd_heap *heap = must_open(greedy->client, greedy_name("stray", i), 0);
        void *block = heapd_malloc(heap, size);

        if (!GRANTED(RESULT_OF(block)))
            return;
        OK(heapd_free(heap, block));
        OK(heapd_trim(heap));
        pages_touch(block, size);
        OK(heapd_trim(heap));
    }
}

/* Restores a large checkpoint into one space after another, although the cap refuses most. */
void greed_for_staged_pages(struct greedy *greedy)
{
    uint32_t size = (uint32_t)min_u64(greedy->limits.quota / 2, MIB(32));
    heapd_space_options options = options_for(HEAPD_PROFILE_OLD3DS, HEAPD_SPACE_OWNERLESS);
    heapd_space *space = space_create(greedy->client, "model", HEAPD_PROFILE_OLD3DS, 0);
    uint32_t address = alloc(space, DATA + PAGE, size);
    heapd_checkpoint *checkpoint;

    for (uint32_t at = 0; at < size; at += PAGE)
        OK(heapd_store32(space, address + at, at + 1));
    OK(heapd_checkpoint_save(space, NULL, FOR_EVER, &checkpoint));
    for (uint64_t i = 0;
         i * size < 2 * greedy->limits.user_cap &&
         GRANTED(heapd_space_create(greedy->client, greedy_name("copy", i), &options, &space));
         i++)
        GRANTED(heapd_checkpoint_restore(space, checkpoint, FOR_EVER));
}
