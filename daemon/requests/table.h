/* The table of requests, and their handlers. */
#pragma once

#include "daemon/requests/request.h"

typedef bool request_fn(struct request *request);

/* What the first field of a request names, and the right to it that the client must have. */
enum subject {
    ON_NOTHING,
    READS_HEAP,
    WRITES_HEAP,
    ON_SPACE,
    READS_SPACE = ON_SPACE + SPACE_MAY_READ,
    WRITES_SPACE = ON_SPACE + SPACE_MAY_WRITE,
    DRIVES_SPACE = ON_SPACE + SPACE_MAY_DRIVE,
    OWNS_SPACE = ON_SPACE + SPACE_MAY_OWN,
};

struct request_type {
    request_fn *handle;
    enum subject subject;
    /* Doing it twice could differ from doing it once. So its reply is kept, for a client that sends
     * it again after a restart. */
    bool changes;
    Heapd__Reply__BodyCase answer_case;
    const ProtobufCMessageDescriptor *answer; /* NULL for an empty reply */
};

/* NULL for a request that this daemon does not know. */
const struct request_type *request_type_of(Heapd__Request__BodyCase kind);

/* clients.c */
request_fn handle_status, handle_sync, handle_leave, handle_set_quota, handle_disconnect;
/* heaps.c */
request_fn handle_open, handle_close, handle_abandon, handle_destroy, handle_set_access,
    handle_map_heap, handle_trim, handle_sweep;
/* blocks.c */
request_fn handle_allocate, handle_allocate_batch, handle_free, handle_free_batch,
    handle_reallocate, handle_share, handle_query, handle_hold, handle_release, handle_read,
    handle_write, handle_locate, handle_protect;
/* loading.c */
request_fn handle_load_blocks, handle_finish_load;
/* offers.c */
request_fn handle_offer, handle_claim, handle_leave_offers;
/* leases.c */
request_fn handle_map_lease, handle_lease;
/* names.c */
request_fn handle_publish, handle_unpublish, handle_lookup, handle_watch_names, handle_list_names;
/* waits.c */
request_fn handle_await_name;
/* queues.c */
request_fn handle_open_queue, handle_remove_queue, handle_list_queues, handle_send,
    handle_subscribe, handle_receive, handle_ack, handle_close_subscriber, handle_remove_subscriber,
    handle_watch_subscriber, handle_map_queue, handle_map_place, handle_collect,
    handle_close_sender, handle_abandon_queue;
/* listing.c */
request_fn handle_list;
/* sites.c */
request_fn handle_add_site, handle_list_sites;
/* snapshots.c */
request_fn handle_snapshot, handle_snapshot_page, handle_validate;
/* spaces.c */
request_fn handle_create_space, handle_find_space, handle_destroy_space, handle_list_spaces,
    handle_map_space, handle_adopt_space, handle_disown_space, handle_watch_space,
    handle_get_commit, handle_reserve_pool, handle_announce;
/* guest.c */
request_fn handle_control_memory, handle_query_memory, handle_kernel_call, handle_bank_call,
    handle_remap, handle_guest_read, handle_guest_write;
/* jobs.c */
request_fn handle_frame, handle_submit_job, handle_job, handle_reserve_area, handle_restore;
