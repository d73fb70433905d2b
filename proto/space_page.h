/* The shared pages of a guest space. docs/guests.md describes them for other languages.
 *
 * The space's page, a memfd of its own, holds a space_file. Only the daemon writes it, and keeps
 * the space's state there. The space's extent of the heap holds the guest's backing, and then a
 * space_exchange, which clients write and the daemon does not believe.
 */
#pragma once

#include "guest/record.h"
#include "proto/envelope.h"

enum {
    SPACE_FORMAT = 0x48530001,
    SPACE_JOBS = 64,
    SPACE_MAX_ACCESSES = 1024,
    SPACE_MAX_BATCH_SIZE = 64 << 10,
    SPACE_WRITE_HISTORY = 1024,
    SPACE_REGISTERS = 17,
    SPACE_MAX_BLOB_SIZE = 16 << 20,
    SPACE_MAX_STATE_SIZE = 512 << 10,
    SPACE_FAULT_TEXT_SIZE = 200,
};

/* This bit is set in the tickets that clients choose, and clear in the daemon's. */
#define SPACE_CLIENTS_TICKET (UINT32_C(1) << 31)

/* What a tool has asked of the frame point. */
struct space_job {
    uint32_t ticket; /* 0 in an empty slot */
    uint32_t attachment;
    uint32_t kind;  /* a JobKind */
    uint32_t stage; /* the daemon's own */
    uint32_t error, fault;
    uint32_t count; /* of an access list's accesses, or of the frames left to step */
    uint32_t size;  /* of an access list's bytes */
    uint64_t frame;
};

struct space_access_list {
    struct space_access {
        uint32_t kind, address, size;
    } accesses[SPACE_MAX_ACCESSES];
    unsigned char bytes[SPACE_MAX_BATCH_SIZE]; /* of each access in turn */
};

/* What is staged for a restore. */
struct space_staged {
    uint64_t sequence; /* of the map that it was compared with */
    uint32_t state_size, blob_size, page_count;
    uint32_t copier; /* once the map is restored: the attachment that is copying the pages */
};

struct space_file {
    uint32_t format, id;
    /* A futex. It moves whenever the owner or a waiting tool should look again. */
    _Atomic uint32_t signal;
    _Atomic uint32_t wants_frame, wants_blob, paused;
    _Atomic uint64_t pauses; /* how often `paused` has changed */
    _Atomic uint64_t write_count;

    uint64_t extent_offset;
    uint32_t profile, budget;
    uint32_t uid, heap;
    struct space_tenure {
        uint32_t owner, owner_pid;
        uint32_t changes;
        uint8_t keep, ended, unused[2];
    } tenure;
    uint64_t restores;
    char name[NAME_SIZE], heap_name[NAME_SIZE];

    /* Write N of tools is at N % SPACE_WRITE_HISTORY. Offsets count from the extent's. */
    struct space_write {
        int64_t offset;
        uint64_t size;
    } writes[SPACE_WRITE_HISTORY];

    struct guest_record guest;

    /* The rest is of no use to clients. */
    uint64_t served_frame;
    uint32_t tickets, most_jobs, most_fragments;
    struct space_staged staged;
    struct space_job jobs[SPACE_JOBS];
    struct space_access_list access_lists[SPACE_JOBS];
};

struct space_exchange {
    /* The owner's. */
    _Atomic uint64_t frame;
    _Atomic uint64_t queries, failed_queries;
    _Atomic uint32_t has_registers;
    _Atomic uint32_t blob_size;
    _Atomic uint32_t registers[SPACE_REGISTERS];
    _Alignas(GUEST_PAGE_SIZE) unsigned char blob[SPACE_MAX_BLOB_SIZE];

    /* For whoever has halted the space. */
    unsigned char staged_state[SPACE_MAX_STATE_SIZE];
    unsigned char staged_blob[SPACE_MAX_BLOB_SIZE];
    _Atomic uint32_t staged_numbers[GUEST_PAGES]; /* the backing page of each staged page */
    unsigned char staged_pages[][GUEST_PAGE_SIZE];
};

_Static_assert(offsetof(struct guest, map.ends) <= SPACE_MAX_STATE_SIZE, "any state can be staged");

/* The size of the extent that a space needs. */
uint64_t space_extent_size(uint32_t profile, uint32_t budget);

/* `memory` is the start of the space's extent. */
struct space_exchange *space_exchange(const struct space_file *page, unsigned char *memory);

/* Copies staged pages to their places. It writes only to the space's backing, whatever was staged,
 * and is safe to repeat. */
void space_copy_staged(const struct space_file *page, unsigned char *memory, uint32_t page_count);

/* Sleeps while the signal is `seen`, but no longer than the timeout. */
void space_wait(const struct space_file *page, uint32_t seen, int timeout_ms);
void space_wake(const struct space_file *page);

void space_explain_fault(const struct space_file *page, struct guest_access access, uint32_t fault,
                         char text[SPACE_FAULT_TEXT_SIZE]);

/* The strings point into `page`. */
void space_fill_info(const struct space_file *page, const struct space_exchange *exchange,
                     Heapd__SpaceInfo *info);
