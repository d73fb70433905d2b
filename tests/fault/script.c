/* The steps of the sweeps' script. Each can be tried again after a failure. */
#include "tests/fault/script.h"

#include <stdlib.h>
#include <string.h>

#include "tests/fault/fixture.h"

enum {
    QUOTA = 2 << 20,
    SMALL = 100,
    /* So much that the next large block fits only if the daemon trims this one. */
    MOST = QUOTA - (100 << 10),
    SHRUNK = 20000,
    LARGE = 300000,
    TRANSFER = 200000, /* more than the daemon reads in one turn */
    LONG_WAIT_MS = 60000,
};

static heapd_client *client;
static heapd_heap *heap, *view;
static heapd_watch *watch;
static heapd_space *space, *tool;
static void *small, *shrunk, *large;
static heapd_block transferred;
static heapd_ref published;
static unsigned char bytes[TRANSFER];

static int block_keep(void **place, void *block, size_t old_size, size_t size)
{
    if (!block)
        return heapd_last_error();
    if (old_size)
        pattern_expect(block, old_size, 1);
    pattern_write(block, size, 1);
    *place = block;
    return 0;
}

static int connect_client(void)
{
    heapd_client_options options = {.struct_size = sizeof(options), .quota = QUOTA};

    return heapd_connect(server->socket, &options, &client);
}

static int create_heap(void)
{
    return heapd_open(client, "script", HEAPD_CREATE | HEAPD_EXCLUSIVE | HEAPD_PERSISTENT, NULL,
                      &heap);
}

static int open_for_reading(void)
{
    return heapd_open(client, "script", HEAPD_READ_ONLY, NULL, &view);
}

static int allocate_most(void)
{
    return block_keep(&shrunk, heapd_malloc(heap, MOST), 0, SHRUNK);
}

static int shrink(void)
{
    void *block = heapd_realloc(heap, shrunk, SHRUNK);

    return block_keep(&shrunk, block, SHRUNK, SHRUNK);
}

static int allocate_large(void)
{
    void *block = heapd_malloc(heap, LARGE);

    /* Only a leased block is trimmed, and after a fault the library may have had no lease. */
    if (!block && heapd_last_error() == HEAPD_E_QUOTA) {
        pattern_expect(shrunk, SHRUNK, 1);
        OK(heapd_free(heap, shrunk));
        shrunk = pattern_new(heap, SHRUNK, 1);
        block = heapd_malloc(heap, LARGE);
    }
    return block_keep(&large, block, 0, LARGE);
}

static int allocate_small(void)
{
    return block_keep(&small, heapd_malloc(heap, SMALL), 0, SMALL);
}

static int grow(void)
{
    return block_keep(&small, heapd_realloc(heap, small, 2 * SMALL), SMALL, 2 * SMALL);
}

static int allocate_by_ref(void)
{
    return heapd_ref_alloc(heap, TRANSFER, 0, true, &transferred);
}

static int write_by_ref(void)
{
    pattern_write(bytes, TRANSFER, 2);
    return heapd_ref_write(heap, transferred.ref, 0, bytes, TRANSFER);
}

static int move_by_ref(void)
{
    return heapd_ref_realloc(heap, transferred.ref, 2 * TRANSFER, &transferred);
}

static int read_by_ref(void)
{
    memset(bytes, 0, TRANSFER);
    int error = heapd_ref_read(view, transferred.ref, 0, bytes, TRANSFER);
    if (!error)
        pattern_expect(bytes, TRANSFER, 2);
    return error;
}

static int watch_name(void)
{
    return heapd_watch_names(view, "frame", &watch);
}

static int publish(void)
{
    return RESULT_OF(published = heapd_publish(heap, "frame", small));
}

static int wait_for_change(void)
{
    return heapd_watch_wait(watch, LONG_WAIT_MS);
}

static int look_up(void)
{
    return heapd_lookup(view, "frame", &published, NULL, NULL);
}

static int replace(void)
{
    return RESULT_OF(heapd_publish(heap, "frame", large));
}

static int list_names(void)
{
    heapd_name_info *names = NULL;
    size_t count = 0;
    int error = heapd_list_names(view, &names, &count);

    REQUIRE(error || (count == 1 && strcmp(names[0].name, "frame") == 0));
    free(names);
    return error;
}

static int list_all(void)
{
    heapd_listing *listing = NULL;
    int error = heapd_list(client, &listing);

    REQUIRE(error || listing->heap_count == 1);
    free(listing);
    return error;
}

static int snapshot(void)
{
    static heapd_snapshot_block blocks[4096];
    heapd_snapshot_summary summary;
    int error = heapd_snapshot(view, &summary, blocks, COUNT_OF(blocks));

    REQUIRE(error || summary.live_blocks == 4);
    return error;
}

static int create_space(void)
{
    heapd_space_options options = {.struct_size = sizeof(options),
                                   .text = {GUEST_TEXT, HEAPD_PAGE_SIZE}};

    return heapd_space_create(client, "game", &options, &space);
}

/* It comes after the changes of the map, since one that it cannot follow fails and yet stands. */
static int make_arena(void)
{
    uint8_t *arena;

    return heapd_arena(space, &arena);
}

static int control(uint32_t operation, uint32_t permissions)
{
    heapd_answer answer = {0};
    int error = heapd_control_memory(space, operation, GUEST_HEAP, 0, HEAPD_PAGE_SIZE, permissions,
                                     &answer);

    REQUIRE(answer.result == 0);
    return error;
}

static int allocate_page(void)
{
    return control(HEAPD_OP_ALLOC, HEAPD_PERM_READ | HEAPD_PERM_WRITE);
}

static int attach_tool(void)
{
    return heapd_space_attach(client, "game", 0, &tool);
}

static int write_as_tool(void)
{
    return heapd_store32(tool, GUEST_HEAP, SMALL);
}

static int end_frame(void)
{
    return heapd_frame(space);
}

static int read_as_owner(void)
{
    uint32_t value;
    int error = heapd_load32(space, GUEST_HEAP, &value);

    REQUIRE(error || value == SMALL);
    return error;
}

static int free_page(void)
{
    return control(HEAPD_OP_FREE, 0);
}

static int close_space(void)
{
    heapd_space_close(space);
    return 0;
}

static int release(void)
{
    return heapd_release(view, published);
}

static int queue_free(void)
{
    return heapd_free_ref(heap, transferred.ref);
}

static int trim(void)
{
    return heapd_trim(heap);
}

static int free_shrunk(void)
{
    pattern_expect(shrunk, SHRUNK, 1);
    return heapd_free(heap, shrunk);
}

static int sync_frees(void)
{
    return heapd_sync(client);
}

static int close_heap(void)
{
    heapd_close(heap);
    return 0;
}

static int destroy_heap(void)
{
    return heapd_destroy(client, "script");
}

static int disconnect(void)
{
    heapd_disconnect(client);
    return 0;
}

// clang-format off
#define STEP(name) {#name, name}
const struct script_step script_steps[] = {
    STEP(connect_client), STEP(create_heap), STEP(open_for_reading),
    STEP(allocate_most), STEP(shrink), STEP(allocate_large), STEP(allocate_small), STEP(grow),
    STEP(allocate_by_ref), STEP(write_by_ref), STEP(move_by_ref), STEP(read_by_ref),
    STEP(watch_name), STEP(publish), STEP(wait_for_change), STEP(look_up), STEP(replace),
    STEP(list_names), STEP(list_all), STEP(snapshot),
    STEP(create_space), STEP(allocate_page), STEP(attach_tool),
    STEP(write_as_tool), STEP(end_frame), STEP(read_as_owner), STEP(free_page), STEP(make_arena),
    STEP(close_space),
    STEP(release), STEP(queue_free), STEP(trim), STEP(free_shrunk), STEP(sync_frees),
    STEP(close_heap), STEP(destroy_heap), STEP(disconnect),
};
// clang-format on

const size_t script_length = COUNT_OF(script_steps);
