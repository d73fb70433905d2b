/* The rows of heaps, blocks, names and watches. */
#include "tests/calls/sweep.h"

#include <pwd.h>
#include <unistd.h>

static heapd_ref a_ref(void)
{
    return heapd_share(the_heap(), must_malloc(the_heap(), 64));
}

static void name_publish(void)
{
    REQUIRE(heapd_publish(the_heap(), "name", must_malloc(the_heap(), 64)));
}

static heapd_watch *a_watch(void)
{
    heapd_watch *watch = NULL;

    OK(heapd_watch_names(the_heap(), NULL, &watch));
    return watch;
}

ROW(heapd_open)
{
    heapd_client *client = the_client();
    char *path = text_format("%s/new", getpwuid(geteuid())->pw_name);
    heapd_heap *heap;

    TRY(heapd_open(NEEDED(client), NEEDED(path), HEAPD_CREATE, NULL, NEEDED(&heap)));
    free(path);
}

ROW(heapd_close)
{
    heapd_heap *heap = the_heap();

    must_malloc(heap, 64);
    TRY_LENIENT(VOID(heapd_close(NEEDED(heap))));
}

ROW(heapd_destroy)
{
    heapd_client *client = the_client();

    the_heap();
    TRY(heapd_destroy(NEEDED(client), NEEDED("sweep")));
}

ROW(heapd_chmod)
{
    heapd_client *client = the_client();

    the_heap();
    TRY(heapd_chmod(NEEDED(client), NEEDED("sweep"), 0640));
}

ROW(heapd_chgrp)
{
    heapd_client *client = the_client();

    the_heap();
    TRY(heapd_chgrp(NEEDED(client), NEEDED("sweep"), getegid()));
}

ROW(heapd_malloc)
{
    heapd_heap *heap = the_heap();

    TRY(RESULT_OF(heapd_malloc(NEEDED(heap), 64)));
    TRY(RESULT_OF(heapd_malloc(NEEDED(heap), 64)));
}

ROW(heapd_calloc)
{
    heapd_heap *heap = the_heap();

    TRY(RESULT_OF(heapd_calloc(NEEDED(heap), 2, MIB(1))));
}

ROW(heapd_realloc)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, 64);

    TRY(RESULT_OF(heapd_realloc(NEEDED(heap), block, MIB(20))));
}

ROW(heapd_aligned_alloc)
{
    heapd_heap *heap = the_heap();

    TRY(RESULT_OF(heapd_aligned_alloc(NEEDED(heap), 4096, 64)));
}

ROW(heapd_free)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, 64);
    void *large = must_malloc(heap, MIB(20));

    TRY(heapd_free(NEEDED(heap), block));
    TRY(heapd_free(NEEDED(heap), large));
}

ROW(heapd_block_size)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, 64);

    TRY(RESULT_OF(heapd_block_size(NEEDED(heap), block)));
}

ROW(heapd_share)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, 64);

    TRY(RESULT_OF(heapd_share(NEEDED(heap), block)));
}

ROW(heapd_hold)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = a_ref();

    TRY(heapd_hold(NEEDED(heap), ref, NULL, NULL));
}

ROW(heapd_release)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = a_ref();

    OK(heapd_hold(heap, ref, NULL, NULL));
    TRY(heapd_release(NEEDED(heap), ref));
}

ROW(heapd_resolve)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = a_ref();

    TRY(RESULT_OF(heapd_resolve(NEEDED(heap), ref)));
}

ROW(heapd_free_ref)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = a_ref();

    TRY(heapd_free_ref(NEEDED(heap), ref));
}

ROW(heapd_publish)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, 64);

    TRY(RESULT_OF(heapd_publish(NEEDED(heap), "name", block)));
}

ROW(heapd_unpublish)
{
    heapd_heap *heap = the_heap();

    name_publish();
    TRY(heapd_unpublish(NEEDED(heap), "name"));
}

ROW(heapd_lookup)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref;

    name_publish();
    TRY(heapd_lookup(NEEDED(heap), "name", NEEDED(&ref), NULL, NULL));
}

ROW(heapd_list_names)
{
    heapd_heap *heap = the_heap();
    heapd_name_info *names = NULL;
    size_t count;

    TRY(heapd_list_names(NEEDED(heap), NEEDED(&names), NEEDED(&count)));
    free(names);
}

ROW(heapd_watch_names)
{
    heapd_heap *heap = the_heap();
    heapd_watch *watch;

    TRY(heapd_watch_names(NEEDED(heap), NULL, NEEDED(&watch)));
}

ROW(heapd_watch_fd)
{
    heapd_watch *watch = a_watch();

    TRY(RESULT_OF(heapd_watch_fd(NEEDED(watch)) >= 0));
}

ROW(heapd_watch_wait)
{
    heapd_watch *watch = a_watch();

    name_publish();
    OK(heapd_sync(the_client()));
    TRY(heapd_watch_wait(NEEDED(watch), FOR_EVER));
}

ROW(heapd_watch_close)
{
    heapd_watch *watch = a_watch();

    TRY_LENIENT(VOID(heapd_watch_close(NEEDED(watch))));
}

ROW(heapd_ref_alloc)
{
    heapd_heap *heap = the_heap();
    heapd_block block;

    TRY(heapd_ref_alloc(NEEDED(heap), 64, 0, true, NEEDED(&block)));
}

ROW(heapd_ref_realloc)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = a_ref();
    heapd_block block;

    TRY(heapd_ref_realloc(NEEDED(heap), ref, 5000, NEEDED(&block)));
}

ROW(heapd_ref_query)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = a_ref();

    TRY(heapd_ref_query(NEEDED(heap), ref, NULL));
}

ROW(heapd_ref_free)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = a_ref();

    TRY(heapd_ref_free(NEEDED(heap), ref));
}

ROW(heapd_ref_read)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = a_ref();
    char bytes[8];

    TRY(heapd_ref_read(NEEDED(heap), ref, 0, NEEDED(bytes), sizeof(bytes)));
}

ROW(heapd_ref_write)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = heapd_share(heap, must_malloc(heap, MIB(2)));
    void *bytes = calloc(1, MIB(2));

    TRY(heapd_ref_write(NEEDED(heap), ref, 0, NEEDED(bytes), MIB(2)));
    free(bytes);
}

ROW(heapd_snapshot)
{
    heapd_heap *heap = the_heap();
    heapd_snapshot_summary summary;
    heapd_snapshot_block blocks[16];

    TRY(heapd_snapshot(NEEDED(heap), NEEDED(&summary), NEEDED(blocks), COUNT_OF(blocks)));
}

ROW(heapd_validate)
{
    heapd_heap *heap = the_heap();

    TRY(heapd_validate(NEEDED(heap)));
}

ROW(heapd_trim)
{
    heapd_heap *heap = the_heap();

    TRY(heapd_trim(NEEDED(heap)));
}

ROW(heapd_sweep)
{
    heapd_heap *heap = the_heap();

    TRY(heapd_sweep(NEEDED(heap), 0, NULL, NULL));
}

ROW(heapd_sweep_with)
{
    heapd_heap *heap = the_heap();

    TRY(heapd_sweep_with(NEEDED(heap), 0, HEAPD_SWEEP_DRY_RUN, NULL, NULL));
}
