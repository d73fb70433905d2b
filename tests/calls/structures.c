/* The calls for shared structures: properties, protection, queries, and saved heaps. */
#include "tests/calls/sweep.h"

enum {
    SEVERAL_PAGES = 5 << 12
};

ROW(heapd_get_properties)
{
    heapd_heap *heap = the_heap();

    TRY_LOCAL(RESULT_OF(heapd_get_properties(NEEDED(heap))));
}

ROW(heapd_heap_at)
{
    void *block = must_malloc(the_heap(), 1);

    TRY_LOCAL(RESULT_OF(heapd_heap_at(NEEDED(block))));
}

ROW(heapd_protect)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, SEVERAL_PAGES);

    TRY(heapd_protect(NEEDED(heap), block, HEAPD_PERM_READ));
}

ROW(heapd_query)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, 1);
    heapd_block found;

    TRY(heapd_query(NEEDED(heap), block, NEEDED(&found)));
}

ROW(heapd_publish_if)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, 1);

    TRY(RESULT_OF(heapd_publish_if(NEEDED(heap), NEEDED("name"), block, 0)));
}

ROW(heapd_save_heap)
{
    heapd_heap *heap = the_heap();
    char *path = text_format("%s/saved", server->folder);

    REQUIRE(heapd_publish(heap, "name", must_malloc(heap, 1)));
    TRY(heapd_save_heap(NEEDED(heap), NEEDED(path)));
    free(path);
}

ROW(heapd_load_heap)
{
    heapd_client *client = the_client();
    char *path = text_format("%s/saved", server->folder);
    heapd_heap *loaded;

    OK(heapd_save_heap(the_heap(), path));
    TRY(heapd_load_heap(NEEDED(client), NEEDED("loaded"), NEEDED(path), NULL, NEEDED(&loaded)));
    free(path);
}

ROW(heapd_list_sites)
{
    heapd_heap *heap = the_heap();
    heapd_site *sites = NULL;
    size_t count = 0;

    TRY(heapd_list_sites(NEEDED(heap), NEEDED(&sites), NEEDED(&count)));
    free(sites);
}

ROW(heapd_site_of)
{
    heapd_heap *heap = the_heap();
    heapd_snapshot_block block = {.state = HEAPD_BLOCK_LIVE};

    TRY_LENIENT((int)heapd_site_of(NEEDED(heap), NEEDED(&block)));
}
