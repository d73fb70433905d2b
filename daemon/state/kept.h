/* Everything that one daemon leaves for the next: the rows of the tables, and the pinned layout of
 * every kept struct and shared page. CONTRIBUTING.md says how to change one.
 *
 * A row has no pointers, starts with a serial that is 0 while the row is unused, and refers to
 * other rows by index. It changes only through the journal, unless a comment says otherwise. */
#pragma once

#include "daemon/base/config.h"
#include "heap/heap.h"
#include "proto/lease_page.h"
#include "proto/queue_page.h"
#include "proto/space_page.h"

enum {
    STATE_VERSION = 2,
    KEPT_REPLY_SIZE = 16 << 10,
};

/* A table's place in the state file follows from its number. */
enum table_number {
    TABLE_CLIENTS,
    TABLE_HEAPS,
    TABLE_ATTACHMENTS,
    TABLE_RUNS,
    TABLE_HOLDS,
    TABLE_NAMES,
    TABLE_SPACES,
    TABLE_QUEUES,
    TABLE_SENDERS,
    TABLE_SUBSCRIBERS,
    TABLE_SITES,
    TABLE_NUMBERS = 16,
};

/* The start of the state file, in every version. */
struct state_stamp {
    char magic[8];
    uint32_t version;
    uint32_t body_mib; /* where the rest starts, with a state_header */
};

struct state_header {
    uint32_t serials[TABLE_NUMBERS];   /* not journalled, so that none is used twice */
    uint32_t used_rows[TABLE_NUMBERS]; /* the highest index ever used; not journalled */
    uint32_t rows[TABLE_NUMBERS];      /* that each table has room for */
    uint64_t replies_offset;           /* in the file */
    struct config config;
};

/* The value of `ended` in a row that stands for no client, but for its user; see estate.h. */
enum {
    ENDED_AS_ESTATE = 2
};

struct kept_client {
    uint32_t serial; /* the id that others see */
    uint32_t uid, pid;
    uint32_t ended, resumable;
    uint32_t deferred_error; /* the first refusal of a queued free since the last sync */
    uint64_t deferred_ref;
    uint64_t since_ms; /* when it connected, or ended */
    uint64_t asked_quota;
    struct kept_reply {
        uint64_t id, size;
    } reply;
    uint64_t requests, refusals; /* not journalled */
    unsigned char secret[TOKEN_SIZE - sizeof(uint32_t)];
    char label[NAME_SIZE];
    uint64_t granted_quota; /* by root, whom max-client-quota does not bind; or 0 */
};

enum heap_lifetime {
    LIFETIME_WHILE_USED,
    LIFETIME_TEMPORARY,
    LIFETIME_PERSISTENT,
    LIFETIME_LOADING /* temporary and nameless, until it becomes persistent */
};

struct kept_heap {
    uint32_t serial; /* the id that clients see */
    uint32_t uid, gid, mode;
    uint32_t lifetime;
    uint32_t common;
    uint64_t leased_allocs;      /* by leases that have ended */
    char name[NAME_SIZE];        /* empty once it is destroyed */
    char former_name[NAME_SIZE]; /* for listings, once it is destroyed */
};

enum attachment_phase {
    ATTACHMENT_OPEN,
    ATTACHMENT_CLOSING,
    ATTACHMENT_CLOSED
};

struct kept_attachment {
    uint32_t serial;
    uint32_t client, heap;
    uint32_t read_only;
    uint16_t phase;
    uint16_t leaves_offers; /* they stay once it has closed */
    uint32_t has_lease;
};

/* A row outlasts its run: it keeps its words, for the next run of its kind. */
struct kept_run {
    uint32_t serial;
    uint32_t attachment;
    uint32_t number; /* in its lease */
    uint32_t first_word;
    uint32_t slot_size;
    uint32_t chunk;
    uint32_t active;
};

struct kept_hold {
    uint32_t serial;
    uint32_t attachment;
    block_id block;
    uint32_t offers; /* holds that are set aside for others to claim, and not part of `count` */
    uint64_t count;
};

struct kept_name {
    uint32_t serial;
    uint32_t heap;
    uint32_t uid; /* whose limit it counts toward */
    block_id block;
    char text[NAME_SIZE];
};

struct kept_site {
    uint32_t serial;
    uint32_t heap;
    uint32_t uid; /* who pays for the row */
    uint32_t number;
    uint64_t modified_ns, address;
    char file[224];
};

struct kept_space {
    uint32_t serial;
    uint32_t heap;
    uint32_t owner; /* an attachment, or 0 */
};

struct kept_queue {
    uint32_t serial;
    uint32_t heap;
    uint32_t uid; /* whose limit it counts toward */
    uint32_t capacity, when_full;
    /* The latest message that was sent by request. It goes into the ring after the commit. */
    uint32_t sending_size;
    uint64_t sending_ref;
    uint64_t sending_is_read_only;
    uint64_t dropped;     /* by subscribers that have ended */
    char name[NAME_SIZE]; /* empty once it is removed */
};

struct kept_sender {
    uint32_t serial;
    uint32_t queue, attachment;
    uint32_t seat;
};

struct kept_subscriber {
    uint32_t serial;
    uint32_t queue;
    uint32_t attachment; /* that is using it, or 0 */
    uint32_t uid;        /* that made it */
    uint32_t place;
    uint16_t is_apart, is_removed;
    char name[NAME_SIZE]; /* empty if it has none */
};

/* The size of each table's rows, and how many a new state has room for. An ended client stays only
 * while it has an attachment, so there is always a row for a client that wants to connect. */
static const struct table_shape {
    uint32_t row_size, rows;
} table_shapes[TABLE_NUMBERS] = {
    [TABLE_CLIENTS] = {sizeof(struct kept_client), (1 << 20) + (1 << 17)},
    [TABLE_HEAPS] = {sizeof(struct kept_heap), 1 << 15},
    [TABLE_ATTACHMENTS] = {sizeof(struct kept_attachment), 1 << 20},
    [TABLE_RUNS] = {sizeof(struct kept_run), 1 << 22},
    [TABLE_HOLDS] = {sizeof(struct kept_hold), 1 << 22},
    [TABLE_NAMES] = {sizeof(struct kept_name), 1 << 20},
    [TABLE_SITES] = {sizeof(struct kept_site), 1 << 15},
    [TABLE_SPACES] = {sizeof(struct kept_space), 1 << 15},
    [TABLE_QUEUES] = {sizeof(struct kept_queue), 1 << 14},
    [TABLE_SENDERS] = {sizeof(struct kept_sender), 1 << 16},
    [TABLE_SUBSCRIBERS] = {sizeof(struct kept_subscriber), 1 << 16},
};

/* PIN fixes a struct's size, and AT the offset of one of its fields. If one of these fails, older
 * state no longer fits: raise STATE_VERSION, and add a migration. Running programs keep their old
 * library, so the lease's page and the space's can only be added to. */
#define PIN(type, size, fields)                                                                    \
    static inline void pin_##type(void)                                                            \
    {                                                                                              \
        typedef struct type pinned;                                                                \
        static_assert(sizeof(pinned) == (size), "the size of " #type " is kept");                  \
        fields                                                                                     \
    }
#define AT(field, offset) static_assert(offsetof(pinned, field) == (offset), #field " has moved");

// clang-format off
static_assert(STATE_VERSION == 2, "the layouts below are those of this version");
PIN(state_stamp, 16, AT(version, 8) AT(body_mib, 12))
PIN(state_header, 8512, AT(used_rows, 64) AT(rows, 128) AT(replies_offset, 192) AT(config, 200))
PIN(config, 8312, AT(limits, 24) AT(total_cap, 72) AT(decay_ms, 80) AT(poll_us, 88)
    AT(log_level, 96) AT(monitor_gid, 100) AT(rule_count, 104) AT(rules, 112)
    AT(shared_store, 8304))
PIN(config_quotas, 24, AT(max_client, 8) AT(user, 16))
PIN(config_limits, 48, AT(heaps, 8) AT(spaces, 16) AT(names, 24) AT(holds, 32) AT(reserved, 40))
PIN(config_rule, 32, AT(id, 4) AT(quotas, 8))
PIN(journal, 16, AT(capacity, 8) AT(log, 16))
PIN(journal_entry, 16, AT(file, 8) AT(size, 12))
PIN(kept_client, 168, AT(uid, 4) AT(pid, 8) AT(ended, 12) AT(resumable, 16) AT(deferred_error, 20)
    AT(deferred_ref, 24) AT(since_ms, 32) AT(asked_quota, 40) AT(reply, 48) AT(requests, 64)
    AT(refusals, 72) AT(secret, 80) AT(label, 96) AT(granted_quota, 160))
PIN(kept_heap, 160, AT(uid, 4) AT(gid, 8) AT(mode, 12) AT(lifetime, 16) AT(common, 20)
    AT(leased_allocs, 24) AT(name, 32) AT(former_name, 96))
PIN(kept_attachment, 24, AT(client, 4) AT(heap, 8) AT(read_only, 12) AT(phase, 16)
    AT(leaves_offers, 18) AT(has_lease, 20))
PIN(kept_run, 28, AT(attachment, 4) AT(number, 8) AT(first_word, 12) AT(slot_size, 16) AT(chunk, 20)
    AT(active, 24))
PIN(kept_hold, 24, AT(attachment, 4) AT(block, 8) AT(offers, 12) AT(count, 16))
PIN(kept_name, 80, AT(heap, 4) AT(uid, 8) AT(block, 12) AT(text, 16))
PIN(kept_site, 256, AT(heap, 4) AT(uid, 8) AT(number, 12) AT(modified_ns, 16) AT(address, 24)
    AT(file, 32))
PIN(kept_space, 12, AT(heap, 4) AT(owner, 8))
PIN(kept_queue, 112, AT(heap, 4) AT(uid, 8) AT(capacity, 12) AT(when_full, 16) AT(sending_size, 20)
    AT(sending_ref, 24) AT(sending_is_read_only, 32) AT(dropped, 40) AT(name, 48))
PIN(kept_sender, 16, AT(queue, 4) AT(attachment, 8) AT(seat, 12))
PIN(kept_subscriber, 88, AT(queue, 4) AT(attachment, 8) AT(uid, 12) AT(place, 16) AT(is_apart, 20)
    AT(is_removed, 22) AT(name, 24))
PIN(block, 48, AT(units, 4) AT(requested, 8) AT(generation, 12) AT(owner, 16) AT(after, 20)
    AT(state, 24) AT(flags, 25) AT(dirty, 26) AT(before, 28) AT(previous, 32) AT(next, 36)
    AT(chain, 40) AT(first_hold, 44))
PIN(bucket, 24, AT(first, 8) AT(length, 12) AT(demand, 14) AT(requests, 16) AT(active, 17)
    AT(idle, 18))
PIN(heap_header, 1280, AT(reserved, 24) AT(committed, 32) AT(records, 40) AT(debug, 44) AT(seed, 48)
    AT(generation, 52) AT(buckets, 56))
PIN(heap_totals, 24, AT(frees, 8) AT(adopted, 16))
PIN(lease_page, 131264, AT(thread_count, 4) AT(queue_tail, 64) AT(queue_head, 128) AT(threads, 192)
    AT(queue, 65728) AT(words, 131264))
PIN(lease_thread, 64, AT(allocs, 8))
PIN(queue_page, 66752, AT(wants_collection, 4) AT(seat_count, 8) AT(first, 64) AT(floor, 128)
    AT(roster, 192) AT(places, 1216) AT(seats, 33984) AT(aside, 50368) AT(cells, 66752))
PIN(queue_place, 128, AT(received, 8) AT(dropped, 16) AT(mail, 64) AT(room, 80) AT(tenant, 96))
PIN(queue_bell, 16, AT(wanted, 8))
PIN(queue_seat, 64, AT(to, 8) AT(sending, 16) AT(tenant, 24))
PIN(queue_aside, 16, AT(ref, 8))
PIN(queue_cell, 16, AT(tag, 8))
PIN(space_file, 6080344, AT(id, 4) AT(signal, 8) AT(wants_frame, 12) AT(wants_blob, 16)
    AT(paused, 20) AT(pauses, 24) AT(write_count, 32) AT(extent_offset, 40) AT(profile, 48)
    AT(budget, 52) AT(uid, 56) AT(heap, 60) AT(tenure, 64) AT(restores, 80) AT(name, 88)
    AT(heap_name, 152) AT(writes, 216) AT(guest, 16600) AT(served_frame, 1096792)
    AT(tickets, 1096800) AT(most_jobs, 1096804) AT(most_fragments, 1096808) AT(staged, 1096816)
    AT(jobs, 1096840) AT(access_lists, 1099400) AT(exchange_offset, 6080136) AT(identity, 6080144))
PIN(space_identity, 196, AT(emulator, 24) AT(content, 88) AT(cpu, 168) AT(byte_order, 192))
PIN(space_tenure, 16, AT(owner_pid, 4) AT(changes, 8) AT(keep, 12) AT(ended, 13))
PIN(space_job, 40, AT(attachment, 4) AT(kind, 8) AT(stage, 12) AT(error, 16) AT(fault, 20)
    AT(count, 24) AT(size, 28) AT(frame, 32))
PIN(space_staged, 24, AT(state_size, 8) AT(blob_size, 12) AT(page_count, 16) AT(copier, 20))
PIN(space_access_list, 77824, AT(bytes, 12288))
PIN(space_exchange, 38277120, AT(queries, 8) AT(failed_queries, 16) AT(has_registers, 24)
    AT(blob_size, 28) AT(registers, 32) AT(runs_on, 100) AT(seen_ms, 104) AT(loads, 112)
    AT(resets, 120) AT(copies, 128) AT(blob, 4096) AT(staged_state, 16781312)
    AT(staged_blob, 17305600) AT(staged_numbers, 34082816) AT(staged_pages, 38277120))
PIN(guest_record, 1080192, AT(accepted, 8) AT(counters, 16) AT(history, 64) AT(copies, 8256))
PIN(guest_counters, 48, AT(failures, 8) AT(generation, 16) AT(exec_generation, 24)
    AT(last_operation, 32) AT(last_address, 36) AT(last_result, 40))
PIN(guest, 535968, AT(profile, 4) AT(budget, 8) AT(new_linear, 12) AT(blocks_made, 16) AT(used, 20)
    AT(exempt, 24) AT(allocations, 28) AT(threads, 92) AT(blocks, 156) AT(map, 3484)
    AT(has_pool_apart, 13) AT(sliver_count, 14) AT(slivers, 531852) AT(pool_apart, 535948))
PIN(guest_sliver, 16, AT(size, 4) AT(offset, 8) AT(permissions, 12) AT(tag, 13))
PIN(guest_block, 52, AT(count, 4) AT(backing, 8) AT(origin, 12) AT(origin_handle, 16) AT(place, 20)
    AT(permissions, 21) AT(other_permissions, 22) AT(pin, 23) AT(open, 24) AT(exported, 25)
    AT(service, 26) AT(mirror, 27) AT(name, 28))
PIN(guest_map, 528368, AT(fragments, 4) AT(ends, 491524) AT(unchanged, 528356))
PIN(guest_fragment, 48, AT(count, 4) AT(backing, 8) AT(region_first, 12) AT(region_count, 16)
    AT(permissions, 20) AT(state, 21) AT(kind, 22) AT(tag, 23) AT(label, 24))
// clang-format on

#undef AT
#undef PIN
