/* libheapd: shared-memory heaps and guest address spaces, served by the heapd daemon.
 *
 * Functions that return int give 0 or a negative HEAPD_E_*. Those that return a pointer or a ref
 * give NULL or 0, and heapd_last_error() says why. A refusal changes nothing.
 *
 * Every call is thread-safe, except that a handle must not be in use while it is closed. The
 * library starts no threads, installs no signal handlers, prints nothing and never aborts. A forked
 * child does not inherit a connection: its calls fail with HEAPD_E_FORKED.
 *
 * Options may be NULL, and a zero field means its default. Set `struct_size` to the size of the
 * struct, so that it can grow without breaking old binaries.
 */
#ifndef HEAPD_H
#define HEAPD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct heapd_client heapd_client;
typedef struct heapd_heap heapd_heap;
typedef struct heapd_space heapd_space;
typedef struct heapd_watch heapd_watch;

/* Names a block in every process. Never 0. */
typedef uint64_t heapd_ref;

/* Room for the name of a heap, a space or a published block, or for a label, with its NUL. */
#define HEAPD_NAME_SIZE 64

/* ---- Errors ---- */

enum {
    HEAPD_E_INVALID = -1,      /* an argument makes no sense */
    HEAPD_E_UNSUPPORTED = -2,  /* the daemon, the profile or the host cannot do this */
    HEAPD_E_NOT_FOUND = -3,    /* no such heap, space or name that the caller may see */
    HEAPD_E_EXISTS = -4,       /* the name is in use */
    HEAPD_E_DENIED = -5,       /* the mode or the ownership forbids it */
    HEAPD_E_READ_ONLY = -6,    /* the handle was opened for reading */
    HEAPD_E_QUOTA = -7,        /* over the client's quota, the user's cap or the daemon's */
    HEAPD_E_HEAP_FULL = -8,    /* no gap in the heap's reservation is large enough */
    HEAPD_E_LIMIT = -9,        /* past a stated limit on a count or a size */
    HEAPD_E_OVERFLOW = -10,    /* no block can have this size */
    HEAPD_E_STALE = -11,       /* the ref's block has been freed */
    HEAPD_E_DOUBLE_FREE = -12, /* the pointer's block has been freed */
    HEAPD_E_INTERIOR = -13,    /* the pointer is inside a block, not at its start */
    HEAPD_E_FOREIGN = -14,     /* the pointer is not in this heap's blocks */
    HEAPD_E_PARKED = -15,      /* the pointer's block waits in a cache, and is nobody's */
    HEAPD_E_NOT_OWNER = -16,   /* another client's block or space */
    HEAPD_E_GUARD = -17,       /* a debug heap's magic or guard bytes were overwritten */
    HEAPD_E_HELD = -18,        /* a held block cannot be reallocated */
    HEAPD_E_NOT_HELD = -19,    /* a release without a hold */
    HEAPD_E_PUBLISHED = -20,   /* a name owns the block */
    HEAPD_E_BUSY = -21,        /* in use by others */
    HEAPD_E_RANGE = -22,       /* the bytes lie outside the block */
    HEAPD_E_CORRUPT = -23,     /* validation failed */
    HEAPD_E_BUFFER = -24,      /* the caller's buffer is too small */
    HEAPD_E_SYSTEM = -25,      /* out of memory or descriptors, or a system call failed */
    HEAPD_E_NO_DAEMON = -26,   /* nobody answers on the socket */
    HEAPD_E_GONE = -27,        /* the daemon's state is gone; mappings stay readable */
    HEAPD_E_FORKED = -28,      /* the connection belongs to the parent process */
    HEAPD_E_PROTOCOL = -29,    /* a malformed message */
    HEAPD_E_VERSION = -30,     /* a protocol, kept state or file of another version */
    HEAPD_E_ENDED = -31,       /* the heap or the space has ended */
    HEAPD_E_FAULT = -32,       /* guest memory is unmapped, or forbids the access */
    HEAPD_E_TIMEOUT = -33,     /* the wait ran out */
    HEAPD_E_MISMATCH = -34,    /* guest memory did not hold the expected value */
    HEAPD_E_FORMAT = -35,      /* a damaged or inconsistent file */
};

/* This thread's latest failure. A call that succeeds leaves it alone. */
int heapd_last_error(void);
/* What was refused, the figures, and what to do. Valid until this thread's next failure. */
const char *heapd_last_message(void);
/* A stable lower-case word for an error, such as "quota". */
const char *heapd_error_name(int error);

/* ---- Clients ---- */

typedef struct heapd_client_options {
    size_t struct_size;
    const char *label; /* shown in listings and logs; the program's name by default */
    uint64_t quota;    /* bytes; a higher one than the default must be allowed */
} heapd_client_options;

/* Connects to `socket_path`, else $HEAPD_SOCKET, else $XDG_RUNTIME_DIR/heapd.sock if it exists,
 * else /run/heapd/heapd.sock. If the daemon restarts, calls wait and then take effect once. */
int heapd_connect(const char *socket_path, const heapd_client_options *options,
                  heapd_client **client);
/* Closes the client's heaps, spaces and watches, and frees its unshared blocks. NULL is fine. */
void heapd_disconnect(heapd_client *client);
/* Waits for every heapd_free_ref so far. Returns the first refusal among them since the last sync. */
int heapd_sync(heapd_client *client);

/* ---- Heaps ---- */

enum {
    HEAPD_CREATE = 1 << 0,     /* make the heap if it does not exist */
    HEAPD_EXCLUSIVE = 1 << 1,  /* with HEAPD_CREATE: refuse a heap that exists */
    HEAPD_READ_ONLY = 1 << 2,  /* the kernel enforces it */
    HEAPD_TEMPORARY = 1 << 3,  /* a new heap ends with its last client, whatever it holds */
    HEAPD_PERSISTENT = 1 << 4, /* a new heap lasts until heapd_destroy */
    HEAPD_DEBUG = 1 << 5,      /* a new heap has magic, allocation ids and guard bytes */
};

typedef struct heapd_heap_options {
    size_t struct_size;
    uint64_t reserve; /* bytes of address space: 4 GiB by default, 64 GiB at most */
    uint32_t mode;    /* 0600 by default */
} heapd_heap_options;

/* Opens and maps a heap. "frames" is the caller's own; "alice/frames" or "1000/frames" is that
 * user's. By default a heap ends when it has neither clients nor blocks. Opening it again with the
 * same access gives the same handle, which then needs one more heapd_close. */
int heapd_open(heapd_client *client, const char *name, unsigned flags,
               const heapd_heap_options *options, heapd_heap **heap);
/* Unmaps the heap, frees the client's unshared blocks in it and ends its holds. NULL is fine. */
void heapd_close(heapd_heap *heap);
/* Ends a heap with all its blocks. HEAPD_E_BUSY while another client has it open. */
int heapd_destroy(heapd_client *client, const char *name);
/* For the heap's owner and root. As with files, handles that are open keep their access. */
int heapd_chmod(heapd_client *client, const char *name, uint32_t mode);
int heapd_chgrp(heapd_client *client, const char *name, uint32_t gid);

/* ---- Blocks ---- */

/* As their namesakes in libc, with blocks aligned to 16 bytes. Most calls make no request. A size
 * of 0 is HEAPD_E_INVALID, except that heapd_realloc then frees the block and returns NULL. */
void *heapd_malloc(heapd_heap *heap, size_t size);
void *heapd_calloc(heapd_heap *heap, size_t count, size_t size);
void *heapd_realloc(heapd_heap *heap, void *block, size_t size);
/* `alignment` is a power of two, up to 2 MiB. */
void *heapd_aligned_alloc(heapd_heap *heap, size_t alignment, size_t size);
/* A bad pointer is refused at once. NULL is fine. */
int heapd_free(heapd_heap *heap, void *block);
/* The size that was asked for a live block, or 0. */
size_t heapd_block_size(heapd_heap *heap, const void *block);

/* Gives the block's ref, and lets the block outlive this client. Any writer may then free it. */
heapd_ref heapd_share(heapd_heap *heap, void *block);
/* Checks a ref and pins its block: the safe way to read another's. Either output may be NULL. */
int heapd_hold(heapd_heap *heap, heapd_ref ref, void **block, size_t *size);
int heapd_release(heapd_heap *heap, heapd_ref ref);
/* No request and no pin: for a block that was handed to the caller. */
void *heapd_resolve(heapd_heap *heap, heapd_ref ref);
/* Need not wait. The daemon logs a refusal, and heapd_sync returns it. */
int heapd_free_ref(heapd_heap *heap, heapd_ref ref);

/* ---- Names ---- */

/* Shares a block and gives it to a name in one step, and frees the block that the name had. */
heapd_ref heapd_publish(heapd_heap *heap, const char *name, void *block);
/* Removes a name and frees its block. */
int heapd_unpublish(heapd_heap *heap, const char *name);
/* Holds the block that the name has now; heapd_release it. `block` and `size` may be NULL. */
int heapd_lookup(heapd_heap *heap, const char *name, heapd_ref *ref, void **block, size_t *size);

/* Watches one name of the heap, or all of them if `name` is NULL. Watch first, then look up. */
int heapd_watch_names(heapd_heap *heap, const char *name, heapd_watch **watch);
/* A descriptor for poll or epoll, readable when something may have changed. */
int heapd_watch_fd(const heapd_watch *watch);
/* Takes the pending changes, or waits for one: not at all if `timeout_ms` is 0, for ever if it is
 * negative. HEAPD_E_TIMEOUT if there was none. */
int heapd_watch_wait(heapd_watch *watch, int timeout_ms);
void heapd_watch_close(heapd_watch *watch);

/* ---- Blocks by ref: each call is one request, and never uses a lease ---- */

typedef struct heapd_block {
    heapd_ref ref;
    uint64_t offset; /* of its header in the heap */
    uint64_t size;   /* in total */
    uint64_t requested;
} heapd_block;

/* Allocates a shared block. `alignment` may be 0. */
int heapd_ref_alloc(heapd_heap *heap, size_t size, size_t alignment, bool zero, heapd_block *block);
/* A size of 0 frees the block, and gives a ref of 0. */
int heapd_ref_realloc(heapd_heap *heap, heapd_ref ref, size_t size, heapd_block *block);
int heapd_ref_query(heapd_heap *heap, heapd_ref ref, heapd_block *block);
/* As heapd_free_ref, but waits for the answer. */
int heapd_ref_free(heapd_heap *heap, heapd_ref ref);
/* `offset` counts from the start of the block's payload. */
int heapd_ref_read(heapd_heap *heap, heapd_ref ref, uint64_t offset, void *out, size_t size);
int heapd_ref_write(heapd_heap *heap, heapd_ref ref, uint64_t offset, const void *data,
                    size_t size);

/* ---- Looking at a heap ---- */

#define HEAPD_BUCKETS 51

enum {
    HEAPD_BLOCK_FREE,
    HEAPD_BLOCK_LIVE,
    HEAPD_BLOCK_CACHED, /* in one of the daemon's buckets */
    HEAPD_BLOCK_LEASED, /* parked with a client */
    HEAPD_BLOCK_GUEST,  /* backing of a guest space */
};

enum {
    HEAPD_BLOCK_SHARED = 1 << 0,
    HEAPD_BLOCK_PUBLISHED = 1 << 1, /* heapd_list_names tells under which name */
    HEAPD_BLOCK_FREED = 1 << 2,     /* freed, and kept only by its holders */
    HEAPD_BLOCK_ORPHAN = 1 << 3,    /* its creator has ended, and no name owns it */
    HEAPD_BLOCK_DAMAGED = 1 << 4,   /* its magic or guard bytes were overwritten */
};

typedef struct heapd_snapshot_block {
    uint64_t offset;
    uint64_t size;
    heapd_ref ref; /* 0 unless it is shared */
    uint32_t requested;
    uint32_t owner;    /* a client's id, or 0 */
    uint32_t alloc_id; /* in debug heaps, else 0 */
    uint16_t holders;
    uint8_t state; /* HEAPD_BLOCK_FREE and so on */
    uint8_t flags; /* HEAPD_BLOCK_SHARED and so on */
} heapd_snapshot_block;

typedef struct heapd_snapshot_summary {
    uint64_t reserved, committed, resident;
    uint64_t metadata_size, alignment, header_size, guard_size, min_block;
    uint64_t live_blocks, live_bytes, requested_bytes;
    uint64_t total_allocs, total_frees;
    uint64_t block_count;
    /* A cached block is in the bucket of exactly its size. */
    struct heapd_bucket {
        uint32_t size, length, cap;
        bool active;
    } buckets[HEAPD_BUCKETS];
} heapd_snapshot_summary;

/* Validates the heap and copies one consistent view of it, in address order. If `capacity` is too
 * small: HEAPD_E_BUFFER, with the summary filled in and `blocks` untouched. */
int heapd_snapshot(heapd_heap *heap, heapd_snapshot_summary *summary, heapd_snapshot_block *blocks,
                   size_t capacity);
/* HEAPD_E_CORRUPT or HEAPD_E_GUARD, with the first fault in the message. */
int heapd_validate(heapd_heap *heap);
/* Takes back all parked blocks, and returns free pages to the kernel now. */
int heapd_trim(heapd_heap *heap);
/* Frees the orphans whose creators ended at least `age_ms` ago. Either output may be NULL. */
int heapd_sweep(heapd_heap *heap, uint64_t age_ms, uint64_t *blocks, uint64_t *bytes);

typedef struct heapd_name_info {
    char name[HEAPD_NAME_SIZE];
    heapd_ref ref;
} heapd_name_info;

/* The caller frees `*names` with free(). */
int heapd_list_names(heapd_heap *heap, heapd_name_info **names, size_t *count);

/* ---- Looking at the daemon ---- */

/* Bytes. `charged` includes `orphaned`, and held blocks that have been freed. */
typedef struct heapd_usage {
    uint64_t charged, held, orphaned;
    uint64_t blocks; /* that are charged, parked ones included */
} heapd_usage;

typedef struct heapd_user_info {
    uint32_t uid;
    uint32_t clients;
    uint64_t cap;
    uint64_t overhead; /* what the daemon spends on the user; it counts toward the cap */
    uint64_t resident; /* of the heaps that the user owns */
    heapd_usage usage;
} heapd_user_info;

typedef struct heapd_client_info {
    uint32_t id, uid, pid;
    bool ended; /* and listed for the blocks that it left */
    char label[HEAPD_NAME_SIZE];
    uint64_t age_ms; /* since it connected, or since it ended */
    uint64_t quota, requests, refusals;
    heapd_usage usage;
} heapd_client_info;

typedef struct heapd_heap_info {
    uint32_t id, uid, gid, mode;
    uint32_t flags; /* HEAPD_TEMPORARY, HEAPD_PERSISTENT, HEAPD_DEBUG */
    uint32_t clients;
    char name[HEAPD_NAME_SIZE];
    uint64_t reserved, committed, resident;
    heapd_usage usage;
} heapd_heap_info;

/* What one client uses of one heap. */
typedef struct heapd_attachment_info {
    uint32_t client, heap;
    heapd_usage usage;
} heapd_attachment_info;

/* All that the caller may see: the heaps it may read and its own user's clients. Root, the
 * daemon's own user and the monitoring group see everything. */
typedef struct heapd_listing {
    heapd_user_info *users;
    heapd_client_info *clients;
    heapd_heap_info *heaps;
    heapd_attachment_info *attachments;
    size_t user_count, client_count, heap_count, attachment_count;
} heapd_listing;

/* The caller frees `*listing` with free(). */
int heapd_list(heapd_client *client, heapd_listing **listing);

typedef struct heapd_status {
    size_t struct_size;
    const char *socket_path; /* valid as long as the client */
    char version[HEAPD_NAME_SIZE];
    uint32_t protocol, daemon_pid, client_id;
    bool keeps_state; /* a descriptor store lets the daemon survive a restart */
    uint64_t uptime_ms, cpu_us, requests, refusals;
    /* Bytes: this client's, its user's with overhead, and the daemon's. */
    uint64_t quota, max_quota, charged, user_cap, user_charged, total_cap;
    /* For each user. */
    uint64_t max_connections, max_heaps, max_spaces, max_names, max_holds, max_reserved;
    /* For each connection. */
    uint64_t max_frame, max_batch, max_transfer, max_pipeline;
    uint64_t decay_ms;
} heapd_status;

/* Set `status->struct_size` first. */
int heapd_get_status(heapd_client *client, heapd_status *status);

/* ---- Guest spaces ---- */

/* flags: HEAPD_READ_ONLY */
int heapd_space_attach(heapd_client *client, const char *name, unsigned flags, heapd_space **space);
int heapd_read(heapd_space *space, uint32_t address, void *out, size_t size);
int heapd_write(heapd_space *space, uint32_t address, const void *data, size_t size);

#ifdef __cplusplus
}
#endif

#endif
