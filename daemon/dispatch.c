/* The handler of each request: those on blocks, then on clients and heaps, then on spaces. */
#include "daemon/request.h"

#include "daemon/blocks.h"
#include "daemon/hold.h"
#include "daemon/inspect.h"
#include "daemon/lease.h"
#include "daemon/name.h"
#include "daemon/reclaim.h"
#include "daemon/space.h"

static bool dispatch_on_space(struct request *request, const Heapd__Request *message)
{
    switch (message->body_case) {
    case HEAPD__REQUEST__BODY_CREATE_SPACE:
        return handle_create_space(request, message->create_space);
    case HEAPD__REQUEST__BODY_FIND_SPACE:
        return handle_find_space(request, message->find_space);
    case HEAPD__REQUEST__BODY_DESTROY_SPACE:
        return handle_destroy_space(request, message->destroy_space);
    case HEAPD__REQUEST__BODY_LIST_SPACES:
        return handle_list_spaces(request);
    case HEAPD__REQUEST__BODY_MAP_SPACE:
        return handle_map_space(request, message->map_space);
    case HEAPD__REQUEST__BODY_ADOPT_SPACE:
        return handle_adopt_space(request, message->adopt_space);
    case HEAPD__REQUEST__BODY_DISOWN_SPACE:
        return handle_disown_space(request, message->disown_space);
    case HEAPD__REQUEST__BODY_WATCH_SPACE:
        return handle_watch_space(request, message->watch_space);
    case HEAPD__REQUEST__BODY_GET_COMMIT:
        return handle_get_commit(request, message->get_commit);
    case HEAPD__REQUEST__BODY_CONTROL_MEMORY:
        return handle_control_memory(request, message->control_memory);
    case HEAPD__REQUEST__BODY_QUERY_MEMORY:
        return handle_query_memory(request, message->query_memory);
    case HEAPD__REQUEST__BODY_KERNEL_CALL:
        return handle_kernel_call(request, message->kernel_call);
    case HEAPD__REQUEST__BODY_BANK_CALL:
        return handle_bank_call(request, message->bank_call);
    case HEAPD__REQUEST__BODY_REMAP:
        return handle_remap(request, message->remap);
    case HEAPD__REQUEST__BODY_GUEST_READ:
        return handle_guest_read(request, message->guest_read);
    case HEAPD__REQUEST__BODY_GUEST_WRITE:
        return handle_guest_write(request, message->guest_write);
    case HEAPD__REQUEST__BODY_FRAME:
        return handle_frame(request, message->frame);
    case HEAPD__REQUEST__BODY_SUBMIT_JOB:
        return handle_submit_job(request, message->submit_job);
    case HEAPD__REQUEST__BODY_JOB:
        return handle_job(request, message->job);
    case HEAPD__REQUEST__BODY_RESTORE:
        return handle_restore(request, message->restore);
    default:
        return refuse(HEAPD__ERROR__UNSUPPORTED,
                      "unsupported request; this is heapd " HEAPD_VERSION);
    }
}

static bool dispatch_on_heap(struct request *request, const Heapd__Request *message)
{
    switch (message->body_case) {
    case HEAPD__REQUEST__BODY_HELLO:
        return handle_hello(request, message->hello);
    case HEAPD__REQUEST__BODY_SYNC:
        return handle_sync(request);
    case HEAPD__REQUEST__BODY_STATUS:
        return handle_status(request);
    case HEAPD__REQUEST__BODY_LIST:
        return handle_list(request);
    case HEAPD__REQUEST__BODY_OPEN:
        return handle_open(request, message->open);
    case HEAPD__REQUEST__BODY_CLOSE:
        return handle_close(request, message->close);
    case HEAPD__REQUEST__BODY_DESTROY:
        return handle_destroy(request, message->destroy);
    case HEAPD__REQUEST__BODY_SET_ACCESS:
        return handle_set_access(request, message->set_access);
    case HEAPD__REQUEST__BODY_MAP_HEAP:
        return handle_map_heap(request, message->map_heap);
    case HEAPD__REQUEST__BODY_MAP_LEASE:
        return handle_map_lease(request, message->map_lease);
    case HEAPD__REQUEST__BODY_PUBLISH:
        return handle_publish(request, message->publish);
    case HEAPD__REQUEST__BODY_UNPUBLISH:
        return handle_unpublish(request, message->unpublish);
    case HEAPD__REQUEST__BODY_LOOKUP:
        return handle_lookup(request, message->lookup);
    case HEAPD__REQUEST__BODY_WATCH_NAMES:
        return handle_watch_names(request, message->watch_names);
    case HEAPD__REQUEST__BODY_LIST_NAMES:
        return handle_list_names(request, message->list_names);
    case HEAPD__REQUEST__BODY_SNAPSHOT:
        return handle_snapshot(request, message->snapshot);
    case HEAPD__REQUEST__BODY_SNAPSHOT_PAGE:
        return handle_snapshot_page(request);
    case HEAPD__REQUEST__BODY_VALIDATE:
        return handle_validate(request, message->validate);
    case HEAPD__REQUEST__BODY_TRIM:
        return handle_trim(request, message->trim);
    case HEAPD__REQUEST__BODY_SWEEP:
        return handle_sweep(request, message->sweep);
    default:
        return dispatch_on_space(request, message);
    }
}

bool request_dispatch(struct request *request, const Heapd__Request *message)
{
    switch (message->body_case) {
    case HEAPD__REQUEST__BODY_ALLOCATE:
        return handle_allocate(request, message->allocate);
    case HEAPD__REQUEST__BODY_FREE:
        return handle_free(request, message->free);
    case HEAPD__REQUEST__BODY_ALLOCATE_BATCH:
        return handle_allocate_batch(request, message->allocate_batch);
    case HEAPD__REQUEST__BODY_FREE_BATCH:
        return handle_free_batch(request, message->free_batch);
    case HEAPD__REQUEST__BODY_HOLD:
        return handle_hold(request, message->hold);
    case HEAPD__REQUEST__BODY_RELEASE:
        return handle_release(request, message->release);
    case HEAPD__REQUEST__BODY_QUERY:
        return handle_query(request, message->query);
    case HEAPD__REQUEST__BODY_SHARE:
        return handle_share(request, message->share);
    case HEAPD__REQUEST__BODY_REALLOCATE:
        return handle_reallocate(request, message->reallocate);
    case HEAPD__REQUEST__BODY_READ:
        return handle_read(request, message->read);
    case HEAPD__REQUEST__BODY_WRITE:
        return handle_write(request, message->write);
    case HEAPD__REQUEST__BODY_LEASE:
        return handle_lease(request, message->lease);
    default:
        return dispatch_on_heap(request, message);
    }
}
