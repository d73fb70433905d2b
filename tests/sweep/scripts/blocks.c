/* Blocks by request: one at a time, in batches, and as orphans. */
#include "client/heap/heap.h"
#include "tests/sweep/script.h"

enum {
    TRANSFER = 200000, /* more than the daemon reads in one turn */
    BATCH = 4
};

static heapd_heap *heap;
static heapd_block transferred;
static uint64_t refs[BATCH];
static unsigned char bytes[TRANSFER];

static void begin(void)
{
    heapd_heap *theirs = must_open(peer, "script", 0);

    heap = must_open(client, "script", 0);
    for (int i = 0; i < 2; i++)
        OK(RESULT_OF(heapd_share(theirs, must_malloc(theirs, 1))));
    heapd_disconnect(peer);
    peer = NULL;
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
    int error = heapd_ref_read(heap, transferred.ref, 0, bytes, TRANSFER);
    if (!error)
        pattern_expect(bytes, TRANSFER, 2);
    return error;
}

static int allocate_batch(void)
{
    uint64_t sizes[BATCH] = {10, 200, 3000, 40000};
    Heapd__AllocateBatch request = {.heap = heap->handle, .n_sizes = BATCH, .sizes = sizes};
    const Heapd__Batch *batch;
    int error =
        script_request(client, BODY(ALLOCATE_BATCH), &request, HEAPD__REPLY__BODY_BATCH, &batch);

    if (!error)
        memcpy(refs, batch->refs, sizeof(refs));
    return error;
}

static int share_first(void)
{
    const Heapd__Block *block;

    return script_request(client, BODY(SHARE),
                          &(Heapd__Target){.heap = heap->handle, .ref = refs[0]},
                          HEAPD__REPLY__BODY_BLOCK, &block);
}

static int free_first(void)
{
    return heapd_ref_free(heap, refs[0]);
}

static int free_the_rest(void)
{
    Heapd__FreeBatch request = {.heap = heap->handle, .n_refs = BATCH - 1, .refs = refs + 1};
    const Heapd__Batch *batch;
    int error =
        script_request(client, BODY(FREE_BATCH), &request, HEAPD__REPLY__BODY_BATCH, &batch);

    for (size_t i = 0; !error && i < request.n_refs; i++)
        REQUIRE(batch->errors.data[i] == HEAPD__ERROR__OK);
    return error;
}

static int queue_free(void)
{
    return heapd_free_ref(heap, transferred.ref);
}

static int sync_frees(void)
{
    return heapd_sync(client);
}

static int sweep_orphans(void)
{
    return heapd_sweep(heap, 0, NULL, NULL);
}

SCRIPT(.begin = begin,
       STEPS(STEP(allocate_by_ref), STEP(write_by_ref), STEP(move_by_ref), STEP(read_by_ref),
             STEP(allocate_batch), STEP(share_first), STEP(free_first), STEP(free_the_rest),
             STEP(queue_free), STEP(sync_frees), STEP(sweep_orphans)))
