/* Loading a saved heap. The client opens a heap that has no name yet, lays its blocks out in
 * batches, fills and publishes them, and then names the heap. Nobody else can find the heap before
 * that, and it ends with the client, so a load that fails or is killed leaves nothing. */
#include "daemon/requests/table.h"

#include "daemon/base/text.h"
#include "daemon/model/allocation.h"
#include "daemon/model/quota.h"
#include "heap/place.h"

#include <inttypes.h>

static bool heap_is_loading(const struct hosted_heap *hosted)
{
    return hosted->kept->lifetime == LIFETIME_LOADING ||
           refuse(HEAPD__ERROR__INVALID, "heap \"%s\" is not being loaded", hosted->kept->name);
}

static struct heap_place place_of(const Heapd__LoadedBlock *block)
{
    return (struct heap_place){block->ref, block->size, block->requested,
                               BLOCK_SHARED | (block->read_only ? BLOCK_READ_ONLY : 0)};
}

bool handle_load_blocks(struct request *request)
{
    const Heapd__LoadBlocks *load = request->message.load_blocks;
    struct hosted_heap *hosted = request->attachment->hosted;
    uint64_t end = heap_tail_offset(&hosted->heap);
    uint64_t bytes = 0;

    if (!heap_is_loading(hosted) || !batch_is_admissible(load->n_blocks))
        return false;
    for (size_t i = 0; i < load->n_blocks; i++) {
        struct heap_place place = place_of(load->blocks[i]);
        const char *fault = heap_place_fault(&hosted->heap, &place, end);

        if (fault)
            return refuse(HEAPD__ERROR__FORMAT, "the saved block at offset %" PRIu64 " %s",
                          ref_offset(place.ref), fault);
        end = ref_offset(place.ref) + place.size;
        bytes += place.size;
    }
    if (!quota_admit(request->client, bytes) ||
        !quota_admit_user(request->client->user, bytes + load->n_blocks * COST_BLOCK))
        return false;
    if (!heap_prepare_places(&hosted->heap, end))
        return refuse_heap_status(hosted, HEAP_FULL, bytes);
    for (size_t i = 0; i < load->n_blocks; i++) {
        struct heap_place place = place_of(load->blocks[i]);
        const struct block *block =
            heap_place(&hosted->heap, &place, attachment_id(request->attachment));

        if (block->flags & BLOCK_READ_ONLY)
            block_mark_guarded(hosted, block);
    }
    return true;
}

bool handle_finish_load(struct request *request)
{
    struct hosted_heap *hosted = request->attachment->hosted;
    char name[NAME_SIZE];

    if (!heap_is_loading(hosted) ||
        !text_accept_path(name, request->message.finish_load->name, "a heap's name"))
        return false;
    if (hosted_heap_find(request->client, hosted->kept->uid, name))
        return refuse(HEAPD__ERROR__EXISTS, "heap \"%s\" was made while this one was loading",
                      name);
    journal_save(&state.journal, hosted->kept, sizeof(*hosted->kept));
    memcpy(hosted->kept->name, name, NAME_SIZE);
    hosted->kept->lifetime = LIFETIME_PERSISTENT;
    return true;
}
