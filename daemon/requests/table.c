#include "daemon/requests/table.h"

#define ON(name) HEAPD__REQUEST__BODY_##name
#define GIVES(name, message) HEAPD__REPLY__BODY_##name, &heapd__##message##__descriptor
#define EMPTY HEAPD__REPLY__BODY__NOT_SET, NULL
#define CHANGES true
#define LOOKS false

static const struct request_type request_types[] = {
    /* The server has made the client by now. A hello is never sent twice, and its reply must not
     * take the place of the one that is kept. */
    [ON(HELLO)] = {handle_status, ON_NOTHING, LOOKS, GIVES(STATUS, status)},
    [ON(STATUS)] = {handle_status, ON_NOTHING, LOOKS, GIVES(STATUS, status)},
    [ON(SYNC)] = {handle_sync, ON_NOTHING, CHANGES, EMPTY},
    [ON(LEAVE)] = {handle_leave, ON_NOTHING, CHANGES, EMPTY},
    [ON(SET_QUOTA)] = {handle_set_quota, ON_NOTHING, CHANGES, EMPTY},
    [ON(DISCONNECT)] = {handle_disconnect, ON_NOTHING, CHANGES, EMPTY},
    [ON(LIST)] = {handle_list, ON_NOTHING, LOOKS, GIVES(LISTING, listing)},

    [ON(OPEN)] = {handle_open, ON_NOTHING, CHANGES, GIVES(OPENED, opened)},
    [ON(CLOSE)] = {handle_close, READS_HEAP, CHANGES, EMPTY},
    [ON(ABANDON)] = {handle_abandon, READS_HEAP, CHANGES, EMPTY},
    [ON(DESTROY)] = {handle_destroy, ON_NOTHING, CHANGES, EMPTY},
    [ON(SET_ACCESS)] = {handle_set_access, ON_NOTHING, CHANGES, EMPTY},
    [ON(MAP_HEAP)] = {handle_map_heap, READS_HEAP, LOOKS, EMPTY},
    [ON(TRIM)] = {handle_trim, WRITES_HEAP, CHANGES, GIVES(SWEPT, swept)},
    [ON(SWEEP)] = {handle_sweep, WRITES_HEAP, CHANGES, GIVES(SWEPT, swept)},
    [ON(SNAPSHOT)] = {handle_snapshot, READS_HEAP, LOOKS, GIVES(SNAPSHOT, snapshot)},
    [ON(SNAPSHOT_PAGE)] = {handle_snapshot_page, ON_NOTHING, LOOKS, GIVES(DATA, data)},
    [ON(ADD_SITE)] = {handle_add_site, WRITES_HEAP, CHANGES, GIVES(SITES, sites)},
    [ON(LIST_SITES)] = {handle_list_sites, READS_HEAP, LOOKS, GIVES(SITES, sites)},
    [ON(VALIDATE)] = {handle_validate, READS_HEAP, LOOKS, EMPTY},

    [ON(ALLOCATE)] = {handle_allocate, WRITES_HEAP, CHANGES, GIVES(BLOCK, block)},
    [ON(ALLOCATE_BATCH)] = {handle_allocate_batch, WRITES_HEAP, CHANGES, GIVES(BATCH, batch)},
    [ON(FREE)] = {handle_free, WRITES_HEAP, CHANGES, EMPTY},
    [ON(FREE_BATCH)] = {handle_free_batch, WRITES_HEAP, CHANGES, GIVES(BATCH, batch)},
    [ON(REALLOCATE)] = {handle_reallocate, WRITES_HEAP, CHANGES, GIVES(BLOCK, block)},
    [ON(SHARE)] = {handle_share, WRITES_HEAP, CHANGES, GIVES(BLOCK, block)},
    [ON(QUERY)] = {handle_query, READS_HEAP, LOOKS, GIVES(BLOCK, block)},
    [ON(LOCATE)] = {handle_locate, READS_HEAP, LOOKS, GIVES(BLOCK, block)},
    [ON(PROTECT)] = {handle_protect, WRITES_HEAP, CHANGES, GIVES(BLOCK, block)},
    [ON(HOLD)] = {handle_hold, READS_HEAP, CHANGES, GIVES(BLOCK, block)},
    [ON(RELEASE)] = {handle_release, READS_HEAP, CHANGES, EMPTY},
    [ON(OFFER)] = {handle_offer, READS_HEAP, CHANGES, GIVES(BLOCK, block)},
    [ON(CLAIM)] = {handle_claim, READS_HEAP, CHANGES, GIVES(BLOCK, block)},
    [ON(LEAVE_OFFERS)] = {handle_leave_offers, READS_HEAP, CHANGES, EMPTY},
    [ON(READ)] = {handle_read, READS_HEAP, LOOKS, GIVES(DATA, data)},
    [ON(WRITE)] = {handle_write, WRITES_HEAP, CHANGES, EMPTY},
    [ON(MAP_LEASE)] = {handle_map_lease, WRITES_HEAP, CHANGES, EMPTY},
    [ON(LEASE)] = {handle_lease, WRITES_HEAP, CHANGES, GIVES(GRANT, grant)},

    [ON(LOAD_BLOCKS)] = {handle_load_blocks, WRITES_HEAP, CHANGES, EMPTY},
    [ON(FINISH_LOAD)] = {handle_finish_load, WRITES_HEAP, CHANGES, EMPTY},

    [ON(PUBLISH)] = {handle_publish, WRITES_HEAP, CHANGES, GIVES(BLOCK, block)},
    [ON(UNPUBLISH)] = {handle_unpublish, WRITES_HEAP, CHANGES, EMPTY},
    [ON(LOOKUP)] = {handle_lookup, READS_HEAP, CHANGES, GIVES(BLOCK, block)},
    [ON(WATCH_NAMES)] = {handle_watch_names, READS_HEAP, LOOKS, EMPTY},
    [ON(LIST_NAMES)] = {handle_list_names, READS_HEAP, LOOKS, GIVES(NAMES, names)},
    [ON(AWAIT_NAME)] = {handle_await_name, READS_HEAP, CHANGES, GIVES(BLOCK, block)},

    [ON(OPEN_QUEUE)] = {handle_open_queue, READS_HEAP, CHANGES, GIVES(OPENED_QUEUE, opened_queue)},
    [ON(ABANDON_QUEUE)] = {handle_abandon_queue, WRITES_HEAP, CHANGES, EMPTY},
    [ON(REMOVE_QUEUE)] = {handle_remove_queue, WRITES_HEAP, CHANGES, EMPTY},
    [ON(LIST_QUEUES)] = {handle_list_queues, ON_NOTHING, LOOKS, GIVES(QUEUES, queues)},
    [ON(SEND)] = {handle_send, WRITES_HEAP, CHANGES, EMPTY},
    [ON(SUBSCRIBE)] = {handle_subscribe, READS_HEAP, CHANGES, GIVES(SUBSCRIBED, subscribed)},
    [ON(RECEIVE)] = {handle_receive, READS_HEAP, LOOKS, GIVES(MESSAGE, message)},
    [ON(ACK)] = {handle_ack, READS_HEAP, LOOKS, EMPTY},
    [ON(CLOSE_SUBSCRIBER)] = {handle_close_subscriber, READS_HEAP, CHANGES, EMPTY},
    [ON(REMOVE_SUBSCRIBER)] = {handle_remove_subscriber, READS_HEAP, CHANGES, EMPTY},
    [ON(WATCH_SUBSCRIBER)] = {handle_watch_subscriber, READS_HEAP, LOOKS, EMPTY},
    [ON(MAP_QUEUE)] = {handle_map_queue, READS_HEAP, LOOKS, EMPTY},
    [ON(MAP_PLACE)] = {handle_map_place, READS_HEAP, LOOKS, EMPTY},
    [ON(COLLECT)] = {handle_collect, WRITES_HEAP, LOOKS, EMPTY},
    [ON(CLOSE_SENDER)] = {handle_close_sender, WRITES_HEAP, CHANGES, EMPTY},

    [ON(CREATE_SPACE)] = {handle_create_space, WRITES_HEAP, CHANGES, GIVES(SPACE, space_info)},
    [ON(FIND_SPACE)] = {handle_find_space, ON_NOTHING, LOOKS, GIVES(SPACE, space_info)},
    [ON(DESTROY_SPACE)] = {handle_destroy_space, ON_NOTHING, CHANGES, EMPTY},
    [ON(LIST_SPACES)] = {handle_list_spaces, ON_NOTHING, LOOKS, GIVES(SPACES, spaces)},
    [ON(MAP_SPACE)] = {handle_map_space, READS_SPACE, LOOKS, EMPTY},
    [ON(ADOPT_SPACE)] = {handle_adopt_space, WRITES_SPACE, CHANGES, GIVES(SPACE, space_info)},
    [ON(DISOWN_SPACE)] = {handle_disown_space, OWNS_SPACE, CHANGES, EMPTY},
    [ON(WATCH_SPACE)] = {handle_watch_space, READS_SPACE, LOOKS, EMPTY},
    [ON(GET_COMMIT)] = {handle_get_commit, READS_SPACE, LOOKS, GIVES(COMMIT, commit)},
    [ON(RESERVE_POOL)] = {handle_reserve_pool, WRITES_SPACE, LOOKS, EMPTY},
    [ON(ANNOUNCE)] = {handle_announce, OWNS_SPACE, LOOKS, EMPTY},

    [ON(CONTROL_MEMORY)] = {handle_control_memory, DRIVES_SPACE, CHANGES, GIVES(ANSWER, answer)},
    [ON(QUERY_MEMORY)] = {handle_query_memory, READS_SPACE, CHANGES, GIVES(REGION, region)},
    [ON(KERNEL_CALL)] = {handle_kernel_call, DRIVES_SPACE, CHANGES, GIVES(ANSWER, answer)},
    [ON(BANK_CALL)] = {handle_bank_call, DRIVES_SPACE, CHANGES, GIVES(ANSWER, answer)},
    [ON(REMAP)] = {handle_remap, DRIVES_SPACE, CHANGES, GIVES(ANSWER, answer)},
    [ON(GUEST_READ)] = {handle_guest_read, READS_SPACE, LOOKS, GIVES(DATA, data)},
    [ON(GUEST_WRITE)] = {handle_guest_write, WRITES_SPACE, CHANGES, EMPTY},

    [ON(FRAME)] = {handle_frame, OWNS_SPACE, CHANGES, GIVES(ORDERS, orders)},
    [ON(SUBMIT_JOB)] = {handle_submit_job, READS_SPACE, CHANGES, GIVES(JOB, job_status)},
    [ON(JOB)] = {handle_job, ON_SPACE, CHANGES, GIVES(JOB, job_status)},
    [ON(RESERVE_AREA)] = {handle_reserve_area, WRITES_SPACE, CHANGES, GIVES(AREA, area)},
    [ON(RESTORE)] = {handle_restore, WRITES_SPACE, CHANGES, EMPTY},
};

const struct request_type *request_type_of(Heapd__Request__BodyCase kind)
{
    return kind < COUNT_OF(request_types) && request_types[kind].handle ? &request_types[kind]
                                                                        : NULL;
}
