/* The shared pages of a guest space. docs/guests.md describes them for other languages.
 *
 * The space's page, a memfd of its own, holds a space_file. Only the daemon writes it, and keeps
 * the space's state there. The space's extent of the heap holds the guest's backing, and then a
 * space_exchange, which clients write and the daemon does not believe.
 *
 * A compact space is for those that mostly show another's banks. Its extent is only the exchange,
 * up to the end of the blob. Its backing pages are numbered from the start of the heap, and it gets
 * a pool in another extent once it has a bank of its own.
 */
#pragma once

#include "guest/record.h"
#include "proto/envelope.h"
#include "util/arithmetic.h"
#include "util/clock.h"

enum {
    SPACE_FORMAT = 0x48530001,
    SPACE_COMPACT_FORMAT = 0x48530002,
    SPACE_IDLE_MS = 1000,
    SPACE_JOBS = 64,
    SPACE_MAX_ACCESSES = 1024,
    SPACE_MAX_BATCH_SIZE = 64 << 10,
    SPACE_WRITE_HISTORY = 1024,
    SPACE_REGISTERS = 17,
    SPACE_EXCHANGE_BLOB_SIZE = 16 << 20, /* a larger blob needs an area */
    SPACE_MAX_BLOB_SIZE = 512 << 20,
    SPACE_ACCESS_BANK_SHIFT = 8,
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
    uint32_t error;
    union {
        uint32_t fault; /* of an access list */
        uint32_t area;  /* of a halt, as in the protocol */
    };
    /* Of an access list's accesses, of the frames left to step, or of the pages of a halt's area.
     */
    uint32_t count;
    uint32_t size; /* of an access list's bytes */
    union {
        uint64_t submitted_ms; /* while it waits */
        uint64_t frame;        /* once it is done */
    };
};

struct space_access_list {
    struct space_access {
        uint32_t kind, address, size;
    } accesses[SPACE_MAX_ACCESSES];
    unsigned char bytes[SPACE_MAX_BATCH_SIZE]; /* of each access in turn */
};

/* The AccessKind in an access's `kind`, without the bank. */
static inline uint32_t space_access_kind(uint32_t kind)
{
    return kind % (1U << SPACE_ACCESS_BANK_SHIFT);
}

/* What is staged for a restore. */
struct space_staged {
    uint64_t sequence; /* of the map that it was compared with */
    uint32_t state_size, blob_size, page_count;
    /* Once the map is restored: the attachment that is copying the pages, or SPACE_DAEMON_COPIES.
     */
    uint32_t copier;
};

#define SPACE_DAEMON_COPIES UINT32_MAX
#define SPACE_OBJECTION_FORMAT "the emulator of space \"%s\" refuses the checkpoint: %s"

/* As heapd_identity. */
struct space_identity {
    char system[24], emulator[64], content[80], cpu[24];
    uint32_t byte_order;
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
        uint8_t keep, ended;
        uint8_t has_areas; /* false while the daemon is of the first release */
        uint8_t unused;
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

    /* A page that the first release made ends here. */
    uint64_t exchange_offset; /* in the heap; clients need it for a compact space */
    struct space_identity identity;
};

/* What an owner gives as its blob's size when it has none. */
#define SPACE_UNSAVED_BLOB UINT32_MAX
#define SPACE_NO_ROOM_FOR_BLOB (UINT32_MAX - 1)

struct space_exchange {
    /* The owner's. */
    _Atomic uint64_t frame;
    _Atomic uint64_t queries, failed_queries;
    _Atomic uint32_t has_registers;
    _Atomic uint32_t blob_size;
    _Atomic uint32_t registers[SPACE_REGISTERS];
    /* It gave up waiting for its orders, so it may be running although the daemon has halted it. */
    _Atomic uint32_t runs_on;
    /* When it was last at a frame point, by space_now_ms. It is 0 if there is no owner, or if the
     * owner's library is of the first release, which knows no areas either. */
    _Atomic uint64_t seen_ms;
    _Atomic uint64_t loads, resets;
    _Atomic uint32_t copies; /* odd while it is copying to its mirrored banks */
    _Alignas(GUEST_PAGE_SIZE) unsigned char blob[SPACE_EXCHANGE_BLOB_SIZE];

    /* For whoever has halted the space. */
    unsigned char staged_state[SPACE_MAX_STATE_SIZE];
    unsigned char staged_blob[SPACE_EXCHANGE_BLOB_SIZE];
    _Atomic uint32_t staged_numbers[GUEST_PAGES]; /* the backing page of each staged page */
    unsigned char staged_pages[][GUEST_PAGE_SIZE];
};

_Static_assert(offsetof(struct guest, map.spare) + sizeof(struct guest_sliver[GUEST_MAX_SLIVERS]) <=
                   SPACE_MAX_STATE_SIZE,
               "any state can be staged");

/* The size of the extent that a space needs, unless it is compact. */
uint64_t space_extent_size(uint32_t profile, uint32_t budget);

/* `memory` is backing page 0, here and below. */
struct space_exchange *space_exchange(const struct space_file *page, unsigned char *memory);

/* Where a restore is staged. An area that is not the exchange has the same four parts, in the same
 * order, each as many whole pages as it needs. */
struct space_staging {
    unsigned char *state, *blob;
    _Atomic uint32_t *numbers;
    unsigned char *pages;
};

static inline uint64_t space_area_offset(uint32_t area)
{
    return guest_bytes(area - 1);
}

uint64_t space_staging_size(uint32_t blob_size, uint32_t page_count);
/* `heap` is the start of the heap's contents. */
struct space_staging space_staging(const struct space_file *page, unsigned char *heap,
                                   uint32_t area, uint32_t blob_size, uint32_t page_count);
/* Copies staged page `index` to its place, if the guest has such a place. Safe to repeat. */
void space_copy_staged(const struct space_staging *staging, uint32_t index,
                       const struct guest *guest, unsigned char *memory);

/* The parts of a mirrored bank that is not constant. A tool's write goes to `written` and gets its
 * bits in `marks`, is announced in the page's `writes`, and then goes to `copy`. */
struct space_mirror {
    unsigned char *copy, *written;
    _Atomic uint64_t *marks;
};

struct space_mirror space_mirror(const struct guest_block *bank, unsigned char *memory);

/* The bits of word `index` of the marks that stand for the bytes from `offset` up to `end`. */
static inline uint64_t space_marks_between(uint64_t index, uint64_t offset, uint64_t end)
{
    return (UINT64_MAX << room_under(offset, index * 64)) &
           (UINT64_MAX >> room_under(index * 64 + 64, end));
}

static inline uint64_t space_now_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE) / NS_PER_MS;
}

bool space_is_idle(const struct space_file *page, const struct space_exchange *exchange);
/* Whether each text is printable ASCII that ends in its field, and the byte order is known. */
bool space_identity_is_valid(const struct space_identity *identity);

/* Sleeps while the signal is `seen`, but no longer than the timeout. */
void space_wait(const struct space_file *page, uint32_t seen, int timeout_ms);
void space_wake(const struct space_file *page);

void space_explain_fault(const struct space_file *page, struct guest_access access, uint32_t fault,
                         char text[SPACE_FAULT_TEXT_SIZE]);

/* The strings point into `page`. It leaves out the identity. */
void space_fill_info(const struct space_file *page, const struct space_exchange *exchange,
                     Heapd__SpaceInfo *info);
