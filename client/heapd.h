/* libheapd: shared-memory heaps and guest address spaces, served by the heapd daemon.
 *
 * Functions that return int give 0 or a negative HEAPD_E_*. Those that return a pointer or a ref
 * give NULL or 0, and heapd_last_error() says why. A refusal changes nothing.
 *
 * Every call is thread-safe, except that a handle must not be in use while it is closed. The
 * library starts no threads, installs no signal handlers, prints nothing and never aborts. Signals
 * do not interrupt it, and its only cancellation point is the sleep in heapd_watch_wait. A forked
 * child does not inherit a connection: its calls fail with HEAPD_E_FORKED, but it may close and
 * disconnect. A NULL where something is needed gives HEAPD_E_INVALID.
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
typedef struct heapd_queue heapd_queue;
typedef struct heapd_subscriber heapd_subscriber;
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
    HEAPD_E_READ_ONLY = -6,    /* the handle was opened for reading, or the block is protected */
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
    HEAPD_E_GONE = -27,        /* the client or its daemon has ended; mappings stay readable */
    HEAPD_E_FORKED = -28,      /* the connection belongs to the parent process */
    HEAPD_E_PROTOCOL = -29,    /* a malformed message */
    HEAPD_E_VERSION = -30,     /* a protocol, kept state or file of another version */
    HEAPD_E_ENDED = -31,       /* the heap, space, queue or subscriber has ended */
    HEAPD_E_FAULT = -32,       /* guest memory is unmapped, or forbids the access */
    HEAPD_E_TIMEOUT = -33,     /* the wait ran out */
    HEAPD_E_MISMATCH = -34,    /* guest memory or a name did not hold what was expected */
    HEAPD_E_FORMAT = -35,      /* a damaged or inconsistent file */
    HEAPD_E_QUEUE_FULL = -36,  /* the queue has no room, and its sends do not wait */
    HEAPD_E_QUEUED = -37,      /* a queue owns the block */
    HEAPD_E_IDLE = -38,        /* the emulator reaches no frame point */
};

/* This thread's latest failure. As with errno, it means something only right after one. */
int heapd_last_error(void);
/* What was refused, the figures, and what to do. Valid until this thread's next failure. */
const char *heapd_last_message(void);
/* A stable lower-case word for an error, such as "quota". */
const char *heapd_error_name(int error);

/* ---- Clients ---- */

typedef struct heapd_client_options {
    size_t struct_size;
    const char *label; /* shown in listings and logs; the program's name by default */
    uint64_t quota;    /* bytes; by default $HEAPD_QUOTA, else the daemon's default */
    /* Optional. While a call waits for a daemon that does not answer, this is asked several times a
     * second, and decides in place of the call's timeout. It must not use the client. True ends the
     * call with HEAPD_E_TIMEOUT; its request may still take effect later. */
    bool (*gives_up)(void *context);
    void *context;
} heapd_client_options;

/* Connects to `socket_path`, else $HEAPD_SOCKET, else $XDG_RUNTIME_DIR/heapd.sock if it exists,
 * else /run/heapd/heapd.sock. If the daemon restarts, calls wait and then take effect once. */
int heapd_connect(const char *socket_path, const heapd_client_options *options,
                  heapd_client **client);
/* Closes the client's heaps, spaces and watches, and frees its unshared blocks once no forked child
 * has the connection either. NULL is fine. */
void heapd_disconnect(heapd_client *client);
/* Waits for every heapd_free_ref so far. Returns their first refusal since the last sync. */
int heapd_sync(heapd_client *client);

/* ---- Heaps ---- */

enum {
    HEAPD_CREATE = 1 << 0,     /* make the heap if it does not exist */
    HEAPD_EXCLUSIVE = 1 << 1,  /* with HEAPD_CREATE: refuse a heap that exists */
    HEAPD_READ_ONLY = 1 << 2,  /* the kernel enforces it */
    HEAPD_TEMPORARY = 1 << 3,  /* a new heap ends with its last client, whatever it holds */
    HEAPD_PERSISTENT = 1 << 4, /* a new heap lasts until heapd_destroy */
    HEAPD_DEBUG = 1 << 5,  /* a new heap has guards, allocation ids and sites; or $HEAPD_DEBUG */
    HEAPD_COMMON = 1 << 6, /* a new heap owns its blocks: see docs/structures.md */
};

typedef struct heapd_heap_options {
    size_t struct_size;
    uint64_t reserve; /* bytes of address space: 4 GiB by default, 64 GiB at most */
    uint32_t mode;    /* 0600 by default */
    uint32_t padding; /* ignored */
} heapd_heap_options;

/* Opens and maps a heap. "frames" is the caller's own; "alice/frames" or "1000/frames" is that
 * user's. By default a heap ends when it has neither clients nor blocks. Opening it again with the
 * same access gives the same handle, which then needs one more heapd_close. */
int heapd_open(heapd_client *client, const char *name, unsigned flags,
               const heapd_heap_options *options, heapd_heap **heap);
/* Unmaps the heap, frees the client's unshared blocks in it and ends its holds. NULL is fine. */
void heapd_close(heapd_heap *heap);
/* As unlink does for a file: the name goes at once, and the heap with all its blocks when its last
 * client has closed it. HEAPD_E_BUSY while another client owns a space in it. */
int heapd_destroy(heapd_client *client, const char *name);
/* For the heap's owner and root. As with files, handles that are open keep their access. */
int heapd_chmod(heapd_client *client, const char *name, uint32_t mode);
int heapd_chgrp(heapd_client *client, const char *name, uint32_t gid);

typedef struct heapd_properties {
    void *base; /* of the heap in this process */
    uint64_t reserved;
    uint32_t flags;    /* HEAPD_READ_ONLY, HEAPD_DEBUG, HEAPD_COMMON */
    uint32_t instance; /* random; the same in every process, and new when a saved heap is loaded */
} heapd_properties;

/* Makes no request. Valid while the heap is open. */
const heapd_properties *heapd_get_properties(heapd_heap *heap);
/* The open heap that this process has mapped at an address, for code that has no handle, such as
 * an allocator that lives in the heap. Makes no request and takes no lock. */
heapd_heap *heapd_heap_at(const void *address);

/* Replaces a file, in one step, with the heap's live blocks and names. Each published block is
 * saved as it was at one moment. The rest is consistent if nobody changes it during the call.
 * HEAPD_E_UNSUPPORTED for a heap with guest spaces, which are saved as checkpoints. */
int heapd_save_heap(heapd_heap *heap, const char *path);
/* Makes and opens a persistent heap from such a file, with the same offsets, refs, names and
 * protection. Its blocks are shared, and charged to this client. Nobody sees the heap until it is
 * whole. It reserves at least as much as the saved one did, and has mode 0600 by default. */
int heapd_load_heap(heapd_client *client, const char *name, const char *path,
                    const heapd_heap_options *options, heapd_heap **heap);

/* ---- Blocks ---- */

/* As their namesakes in libc, with blocks aligned to 16 bytes. Most calls make no request. A size
 * of 0 is HEAPD_E_INVALID, except that heapd_realloc then frees the block and returns NULL. A
 * failure sets errno to ENOMEM, or to EINVAL with HEAPD_E_INVALID. heapd_free keeps errno. */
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
/* As heapd_hold, for a block that is known by its start, such as a message. */
int heapd_hold_at(heapd_heap *heap, const void *block, heapd_ref *ref, size_t *size);
int heapd_release(heapd_heap *heap, heapd_ref ref);
/* Need not wait, so a refusal may go unreported. The client's next request comes after it. */
int heapd_release_soon(heapd_heap *heap, heapd_ref ref);
/* No check and no pin: for a block that was handed to the caller. It makes no request, unless the
 * caller has protected whole pages of this heap. */
void *heapd_resolve(heapd_heap *heap, heapd_ref ref);
/* Need not wait. The daemon logs a refusal, and heapd_sync returns it. */
int heapd_free_ref(heapd_heap *heap, heapd_ref ref);

/* `permissions` is HEAPD_PERM_READ, alone or with HEAPD_PERM_WRITE. The daemon refuses to write or
 * reallocate a read-only block, and holds and lookups give pointers that fault at a write. So do
 * the caller's own pointers, in the whole pages that the block covers. It can still be freed. */
int heapd_protect(heapd_heap *heap, void *block, unsigned permissions);

/* ---- Blocks that last as long as someone holds them ---- */

/* Sets one hold aside for another client to claim, and gives the ref to send to it. The first offer
 * turns the caller's block into a freed block that the caller holds, and must heapd_release.
 * Whoever holds it may offer it again. Offers that are not claimed end with the caller's use of the
 * heap. */
heapd_ref heapd_offer(heapd_heap *heap, void *block);
/* As heapd_hold, and uses up one offer. HEAPD_E_STALE if the block has none. */
int heapd_claim(heapd_heap *heap, heapd_ref ref, void **block, size_t *size);
/* From now on the caller's offers outlast its use of the heap, until they are claimed or swept. */
int heapd_leave_offers(heapd_heap *heap);

/* ---- Names ---- */

/* Shares a block and gives it to a name in one step, and frees the block that the name had. */
heapd_ref heapd_publish(heapd_heap *heap, const char *name, void *block);
/* The same, but only if the name has the block `expected`, or has none and that is 0. Otherwise
 * HEAPD_E_MISMATCH, and the block is still the caller's. */
heapd_ref heapd_publish_if(heapd_heap *heap, const char *name, void *block, heapd_ref expected);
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

/* ---- Queues; docs/queues.md has the rules ---- */

/* What a send does when the slowest subscriber is a whole queue behind. */
enum {
    HEAPD_QUEUE_WAIT = 1, /* it waits for room, up to its timeout */
    HEAPD_QUEUE_FAIL = 2, /* HEAPD_E_QUEUE_FULL at once */
    HEAPD_QUEUE_DROP = 3, /* those who have not yet received the oldest message miss it */
};

typedef struct heapd_queue_options {
    size_t struct_size;
    uint32_t capacity;  /* messages: 256 by default, 65,536 at most */
    uint32_t when_full; /* HEAPD_QUEUE_WAIT by default */
} heapd_queue_options;

/* Opens a queue of the heap, and makes it if need be, unless the heap is read-only. HEAPD_E_EXISTS
 * if an option that is not zero differs from the queue's. Closing a heap closes its queues. */
int heapd_queue_open(heapd_heap *heap, const char *name, const heapd_queue_options *options,
                     heapd_queue **queue);
/* Closes the handle, and the subscribers that were made from it. NULL is fine. */
void heapd_queue_close(heapd_queue *queue);
/* Removes a queue with its subscribers and messages. Calls on it then give HEAPD_E_ENDED. */
int heapd_queue_remove(heapd_heap *heap, const char *name);
/* Gives a block of the queue's heap to the queue, which frees it when every subscriber has
 * acknowledged it. After a failure the block is still the caller's. Timeouts are as for
 * heapd_watch_wait. */
int heapd_send(heapd_queue *queue, void *block, int timeout_ms);

/* Subscribes from the next message on. A NULL name makes a subscriber that ends when it is closed,
 * or with its client. A named one stays, and whoever subscribes under its name later goes on from
 * its first unacknowledged message. HEAPD_E_BUSY while the name is in use. */
int heapd_subscribe(heapd_queue *queue, const char *name, heapd_subscriber **subscriber);
/* Gives the next message, which stays valid until heapd_ack. HEAPD_E_TIMEOUT if there is none; with
 * a timeout of 0 that is cheap enough to spin on. `size` may be NULL. */
int heapd_receive(heapd_subscriber *subscriber, int timeout_ms, const void **block, size_t *size);
/* Acknowledges all that the subscriber has received. */
int heapd_ack(heapd_subscriber *subscriber);
/* A descriptor for poll or epoll, which is readable while heapd_receive may have a message or an
 * error to give. It is the subscriber's: do not read or close it. */
int heapd_subscriber_fd(heapd_subscriber *subscriber);
/* How many messages the subscriber has missed because the queue dropped them. */
uint64_t heapd_subscriber_dropped(heapd_subscriber *subscriber);
/* NULL is fine. */
void heapd_subscriber_close(heapd_subscriber *subscriber);
/* Removes a subscriber of a queue, by its name or, if that is NULL, by its id in the listing. If it
 * is in use, its calls give HEAPD_E_ENDED and the messages that it has received are not kept. */
int heapd_subscriber_remove(heapd_heap *heap, const char *queue, const char *name, uint32_t id);

typedef struct heapd_subscriber_info {
    char name[HEAPD_NAME_SIZE]; /* empty if it has none */
    uint32_t id;
    uint32_t client, pid; /* that uses it now, or 0; only of clients that the caller may see */
    bool is_present;      /* some client uses it now */
    uint64_t behind;      /* messages in the queue that it has not acknowledged */
    uint64_t dropped;
} heapd_subscriber_info;

typedef struct heapd_queue_info {
    char heap[HEAPD_NAME_SIZE], name[HEAPD_NAME_SIZE];
    uint32_t uid; /* the heap's owner */
    uint32_t capacity, when_full;
    uint64_t sent;
    uint64_t depth;   /* messages that the slowest subscriber has not acknowledged */
    uint64_t dropped; /* a message counts once for each subscriber that missed it */
    heapd_subscriber_info *subscribers; /* the slowest first */
    size_t subscriber_count;
} heapd_queue_info;

/* The queues of every heap that the caller may see. The caller frees `*queues` with free(). */
int heapd_list_queues(heapd_client *client, heapd_queue_info **queues, size_t *count);

/* ---- Blocks by ref: each call is one request, and never uses a lease ---- */

typedef struct heapd_block {
    heapd_ref ref;
    uint64_t offset; /* of its header in the heap */
    uint64_t size;   /* in total */
    uint64_t requested;
    /* Only heapd_query sets the rest. */
    void *start;                /* of its payload, in the mapping that the pointer was in */
    uint32_t owner;             /* the id of the client that pays for it, or 0 */
    uint32_t permissions;       /* HEAPD_PERM_* */
    char name[HEAPD_NAME_SIZE]; /* that owns it, or "" */
} heapd_block;

/* Describes the live block that has a byte at `pointer`, whoever's it is. The ref is 0 if it is
 * another client's, and has not been shared. */
int heapd_query(heapd_heap *heap, const void *pointer, heapd_block *block);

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
    HEAPD_BLOCK_READ_ONLY = 1 << 5, /* by heapd_protect */
    HEAPD_BLOCK_QUEUED = 1 << 6,    /* a queue owns it */
};

typedef struct heapd_snapshot_block {
    uint64_t offset;
    uint64_t size;
    heapd_ref ref; /* 0 unless it is shared */
    uint32_t requested;
    uint32_t owner;    /* a client's id, or 0; if the block is freed, one of its holders */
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
/* Frees the orphans whose creators ended at least `age_ms` ago. Either output may be NULL.
 * HEAPD_E_PUBLISHED if the heap has names, since what is published may link to the orphans. */
int heapd_sweep(heapd_heap *heap, uint64_t age_ms, uint64_t *blocks, uint64_t *bytes);

enum {
    HEAPD_SWEEP_FORCE = 1 << 0,   /* even if the heap has names */
    HEAPD_SWEEP_DRY_RUN = 1 << 1, /* only count */
};

int heapd_sweep_with(heapd_heap *heap, uint64_t age_ms, unsigned flags, uint64_t *blocks,
                     uint64_t *bytes);

/* A place in a program that has allocated in a debug heap. */
typedef struct heapd_site {
    char file[256];       /* the program or library; only the end of a very long path */
    uint64_t modified_ns; /* the file's time, when it ran */
    uint64_t address;     /* of the call, as addr2line takes it */
} heapd_site;

/* Sites are numbered from 1: the first, which is empty, stands for all that are unknown. The caller
 * frees `*sites` with free(). */
int heapd_list_sites(heapd_heap *heap, heapd_site **sites, size_t *count);
/* The number of the site that allocated, or last reallocated, a live block of a snapshot; or 0. Any
 * writer can change it, so check it against the count. */
uint32_t heapd_site_of(heapd_heap *heap, const heapd_snapshot_block *block);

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

/* In a listing: the heap has lost its name, and stays only while someone has it open. */
#define HEAPD_DESTROYED (1U << 16)

typedef struct heapd_heap_info {
    uint32_t id, uid, gid, mode;
    uint32_t flags; /* HEAPD_TEMPORARY, HEAPD_PERSISTENT, HEAPD_DEBUG, HEAPD_COMMON */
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

/* All that the caller may see: the heaps it may read and its own user's clients. Root and the
 * monitoring group see everything. */
typedef struct heapd_listing {
    heapd_user_info *users;
    heapd_client_info *clients;
    heapd_heap_info *heaps;
    heapd_attachment_info *attachments;
    size_t user_count, client_count, heap_count, attachment_count;
    /* For each user, client and heap above: the most bytes charged since the daemon started. */
    uint64_t *user_peaks, *client_peaks, *heap_peaks;
} heapd_listing;

/* The caller frees `*listing` with free(). */
int heapd_list(heapd_client *client, heapd_listing **listing);
/* Both act on the live client with that id, which must be of the caller's user unless the caller is
 * root. A quota of 0 is the default, and a lower one takes no memory away. Only root can give more
 * than the client could have asked for. */
int heapd_set_quota(heapd_client *client, uint32_t id, uint64_t quota);
/* Ends it as its exit would. Its later calls fail with HEAPD_E_GONE, and say who did this. */
int heapd_end_client(heapd_client *client, uint32_t id);

typedef struct heapd_status {
    size_t struct_size;
    const char *socket_path; /* valid as long as the client */
    char version[HEAPD_NAME_SIZE];
    uint32_t protocol, daemon_pid, client_id;
    bool keeps_state; /* a descriptor store lets the daemon survive a restart */
    bool leases_off;  /* the daemon or this process may not use membarrier, so all is by request */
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

/* ---- Guest spaces; docs/guests.md has the rules ---- */

#define HEAPD_PAGE_SIZE 4096U
/* Room for the name of a bank or the label of a mapping, with its NUL. */
#define HEAPD_LABEL_SIZE 24

enum {
    HEAPD_PROFILE_HLE,
    HEAPD_PROFILE_OLD3DS,
    HEAPD_PROFILE_NEW3DS,
    HEAPD_PROFILE_CUSTOM, /* any 32-bit machine: banks and heapd_remap, and no guest kernel */
};

/* "hle" and so on, or NULL past the last profile. */
const char *heapd_profile_name(uint32_t profile);

enum {
    HEAPD_PERM_READ = 1,
    HEAPD_PERM_WRITE = 2,
    HEAPD_PERM_EXECUTE = 4,
    HEAPD_PERM_DONT_CARE = 0x10000000,
};

enum {
    HEAPD_STATE_FREE = 0,
    HEAPD_STATE_CODE = 4,
    HEAPD_STATE_PRIVATE = 5,
    HEAPD_STATE_SHARED = 6,
    HEAPD_STATE_CONTINUOUS = 7,
    HEAPD_STATE_ALIASED = 8,
    HEAPD_STATE_ALIAS = 9,
    HEAPD_STATE_LOCKED = 11,
};

/* "free", "code" and so on. */
const char *heapd_state_name(uint32_t state);

enum {
    /* Charged to the user, lasts until it is destroyed, and any writer may drive it. */
    HEAPD_SPACE_OWNERLESS = 1 << 0,
    /* Becomes ownerless, instead of ending, when its owner dies or closes it. */
    HEAPD_SPACE_KEEP = 1 << 1,
    /* If the name is in use, takes NAME-2, NAME-3 and so on; heapd_space_get_info tells which. */
    HEAPD_SPACE_UNIQUE = 1 << 2,
    /* old3ds: linear memory at 0x30000000, as on new3ds. */
    HEAPD_SPACE_NEW_LINEAR = 1 << 3,
};

typedef struct heapd_segment {
    uint32_t address, size;
} heapd_segment;

enum {
    HEAPD_LITTLE_ENDIAN,
    HEAPD_BIG_ENDIAN,
};

/* What a space emulates. It is fixed when the space is made, and checkpoints store it. Each text is
 * printable ASCII, and empty if it is unknown. */
typedef struct heapd_identity {
    char system[24];   /* such as "gba" */
    char emulator[64]; /* its name, without a version */
    char content[80];  /* a hash of the game, such as "crc32:1f2e3d4c" */
    char cpu[24];      /* such as "arm", "sm83", "6502", "65816" or "mips" */
    uint32_t byte_order;
} heapd_identity;

typedef struct heapd_space_options {
    size_t struct_size;
    uint32_t profile, flags;
    uint64_t budget;  /* bytes: by default 64 MiB, 124 MiB on new3ds and 256 MiB on custom */
    const char *heap; /* a heap that exists; by default that of its own name, made if need be */
    uint32_t mode;    /* of that heap, if it is new */
    /* The image, which starts out zero; heapd_patch fills it. Not for custom. */
    heapd_segment text, rodata, data;
    uint32_t bss_size, stack_size;
    uint32_t padding; /* ignored */
    const heapd_identity *identity;
} heapd_space_options;

/* Makes a space, which the caller owns. Spaces are named as heaps are. HEAPD_E_EXISTS gives the
 * pid of the owner that has the name. */
int heapd_space_create(heapd_client *client, const char *name, const heapd_space_options *options,
                       heapd_space **space);
/* Becomes the owner of an ownerless space. It is kept, as by HEAPD_SPACE_KEEP. */
int heapd_space_adopt(heapd_client *client, const char *name, heapd_space **space);
/* Attaches as a tool. flags: HEAPD_READ_ONLY */
int heapd_space_attach(heapd_client *client, const char *name, unsigned flags, heapd_space **space);
/* Ends the handle's pause, and the ownership if it has it. NULL is fine. */
void heapd_space_close(heapd_space *space);
/* HEAPD_E_BUSY while another client owns it. Handles that are left give HEAPD_E_ENDED. */
int heapd_space_destroy(heapd_client *client, const char *name);

typedef struct heapd_space_info {
    char name[HEAPD_NAME_SIZE], heap_name[HEAPD_NAME_SIZE];
    uint32_t uid, heap;        /* the user whose name it has; the id of its heap */
    uint32_t owner, owner_pid; /* a client's id and its process, or 0 */
    uint32_t profile;
    bool paused;
    uint64_t limit, used;                 /* bytes of the budget */
    uint64_t requests, failures;          /* of the guest's ControlMemory and QueryMemory */
    uint64_t generation, exec_generation; /* move when the map, or executable memory, changes */
    uint64_t frame, restores;
    uint32_t last_operation, last_address, last_result; /* of ControlMemory */
    bool idle;              /* the owner lives, but has reached no frame point for a second */
    uint64_t loads, resets; /* that the emulator made by itself; see heapd_announce */
    /* Never NULL. It lasts as long as the handle or the list that it came from. */
    const heapd_identity *identity;
    uint32_t reserved[2];
} heapd_space_info;

/* Makes no request. */
int heapd_space_get_info(heapd_space *space, heapd_space_info *info);
/* The spaces of the heaps that heapd_list shows. The caller frees `*spaces` with free(). */
int heapd_list_spaces(heapd_client *client, heapd_space_info **spaces, size_t *count);

typedef struct heapd_mapping {
    uint32_t address;
    uint32_t permissions, state;
    uint64_t size;
    uint64_t offset; /* of its bytes in the heap: equal for aliases */
    /* Its bytes in this process, whatever the permissions. Always safe to read while the handle is
     * open. Tools must write with heapd_write instead, or the emulator will not hear of it. */
    void *host;
    char label[HEAPD_LABEL_SIZE]; /* "text", "heap", "stack" and so on, or the owner's own */
} heapd_mapping;

/* One consistent copy of the map, in address order. The caller frees `*mappings` with free().
 * A mapping of a mirrored bank can start and end at any byte. */
int heapd_space_maps(heapd_space *space, heapd_mapping **mappings, size_t *count);

/* Finds the first stretch of touched pages among `size` bytes at a mapping's or a bank's `host`,
 * cut to that range. `*length` is 0 if there is none. All other pages hold zeros, and reading them
 * through `host` would make them resident, which the calls below never do for a tool. */
int heapd_find_touched(heapd_space *space, const void *host, uint64_t size, uint64_t *skipped,
                       uint64_t *length);

/* ---- Guest memory ---- */

/* All or nothing, under the guest's permissions: HEAPD_E_FAULT otherwise. A read makes no request,
 * and sees one map. A tool's write is made by the daemon at once, and reported to the owner. */
int heapd_read(heapd_space *space, uint32_t address, void *out, size_t size);
int heapd_write(heapd_space *space, uint32_t address, const void *data, size_t size);
/* The same for debuggers and loaders: any mapped page will do, read-only code included. */
int heapd_peek(heapd_space *space, uint32_t address, void *out, size_t size);
int heapd_patch(heapd_space *space, uint32_t address, const void *data, size_t size);
/* The first address that this thread's latest HEAPD_E_FAULT could not reach. */
uint32_t heapd_fault_address(void);

/* A handle starts with this, for the accessors below: host pages that are known to allow a load or
 * a store, by guest page. It is filled on demand, and only for the owner. */
struct heapd_page_cache {
    unsigned char **load, **store;
};

/* Checked little-endian loads and stores at any alignment, with the results of heapd_read and
 * heapd_write:
 *     int heapd_load32(heapd_space *space, uint32_t address, uint32_t *value);
 *     int heapd_store32(heapd_space *space, uint32_t address, uint32_t value);
 * and likewise for 8, 16 and 64 bits. */
#define HEAPD_ACCESSORS(bits)                                                                      \
    static inline int heapd_load##bits(heapd_space *space, uint32_t address,                       \
                                       uint##bits##_t *value)                                      \
    {                                                                                              \
        unsigned char **pages = ((const struct heapd_page_cache *)(void *)space)->load;            \
        unsigned char *page = __atomic_load_n(&pages[address >> 12], __ATOMIC_RELAXED);            \
        if (__builtin_expect(!page || (address & 4095) > 4096 - sizeof(*value), 0)) {              \
            uint##bits##_t slow;                                                                   \
            int error = heapd_read(space, address, &slow, sizeof(slow));                           \
            *value = error ? 0 : slow;                                                             \
            return error;                                                                          \
        }                                                                                          \
        __builtin_memcpy(value, page + (address & 4095), sizeof(*value));                          \
        return 0;                                                                                  \
    }                                                                                              \
    static inline int heapd_store##bits(heapd_space *space, uint32_t address,                      \
                                        uint##bits##_t value)                                      \
    {                                                                                              \
        unsigned char **pages = ((const struct heapd_page_cache *)(void *)space)->store;           \
        unsigned char *page = __atomic_load_n(&pages[address >> 12], __ATOMIC_RELAXED);            \
        if (__builtin_expect(!page || (address & 4095) > 4096 - sizeof(value), 0)) {               \
            uint##bits##_t slow = value;                                                           \
            return heapd_write(space, address, &slow, sizeof(slow));                               \
        }                                                                                          \
        __builtin_memcpy(page + (address & 4095), &value, sizeof(value));                          \
        return 0;                                                                                  \
    }
HEAPD_ACCESSORS(8)
HEAPD_ACCESSORS(16)
HEAPD_ACCESSORS(32)
HEAPD_ACCESSORS(64)
#undef HEAPD_ACCESSORS

/* ---- The guest's kernel calls: for the owner, or any writer of an ownerless space ----
 *
 * These return 0 whenever the guest got an answer, whatever its `result`. */

enum {
    HEAPD_OP_FREE = 1,
    HEAPD_OP_ALLOC = 3,
    HEAPD_OP_MAP = 4,
    HEAPD_OP_UNMAP = 5,
    HEAPD_OP_PROTECT = 6,
    HEAPD_OP_ALLOC_LINEAR = 0x10003,
};

typedef struct heapd_answer {
    uint32_t result;  /* r0: 0, or the guest's error code */
    uint32_t value;   /* r1: an address or a handle; 0 after an error */
    bool unsupported; /* the call is outside the profile */
} heapd_answer;

/* r0 to r5. */
typedef struct heapd_region {
    uint32_t result, base, size, permissions, state, flags;
} heapd_region;

/* SVC 1, with r0 to r4. */
int heapd_control_memory(heapd_space *space, uint32_t operation, uint32_t address, uint32_t source,
                         uint32_t size, uint32_t permissions, heapd_answer *answer);
/* SVC 2. Any handle may ask. It makes no request, unless it drives an ownerless space. */
int heapd_query_memory(heapd_space *space, uint32_t address, heapd_region *region);
/* The commit limit and usage, in bytes. The limit is the budget, or what the quota leaves of it. */
int heapd_get_commit(heapd_space *space, uint64_t *limit, uint64_t *used);
/* Updates the time page. The owner makes no request. */
int heapd_set_ticks(heapd_space *space, uint64_t ticks);

/* Answers with the address of a zeroed TLS slot, which names the thread. Call it for the main
 * thread too, whose stack ends at 0x10000000. */
int heapd_thread_start(heapd_space *space, uint32_t stack_top, heapd_answer *answer);
int heapd_thread_exit(heapd_space *space, uint32_t tls, heapd_answer *answer);

/* Answers with a handle. Address 0 makes new zeroed backing. A `service` block is the emulator's
 * own: it has address 0, and grants the guest `other_permissions`. */
int heapd_memblock_create(heapd_space *space, uint32_t address, uint32_t size, uint32_t permissions,
                          uint32_t other_permissions, bool service, heapd_answer *answer);
/* Answers with a handle to a block of another space in the same heap. It grants the block's
 * `other_permissions`, and keeps the block alive, also after that space has ended. */
int heapd_memblock_open(heapd_space *space, const char *other_space, uint32_t other_handle,
                        heapd_answer *answer);
/* HEAPD_PERM_DONT_CARE takes all that the block grants. */
int heapd_memblock_map(heapd_space *space, uint32_t handle, uint32_t address, uint32_t permissions,
                       heapd_answer *answer);
int heapd_memblock_unmap(heapd_space *space, uint32_t handle, uint32_t address,
                         heapd_answer *answer);
int heapd_memblock_close(heapd_space *space, uint32_t handle, heapd_answer *answer);

/* ---- The custom profile ---- */

typedef struct heapd_bank {
    uint32_t handle;
    uint64_t size;
    void *host;
} heapd_bank;

/* Makes a bank of zeroed pages; the size is rounded up. */
int heapd_bank_create(heapd_space *space, const char *name, uint64_t size, heapd_bank *bank);
/* Finds a bank of another space in the same heap or, if `other_space` is NULL, of this one. */
int heapd_bank_open(heapd_space *space, const char *other_space, const char *name,
                    heapd_bank *bank);
/* The bank ends once no space maps it or has it open. */
int heapd_bank_close(heapd_space *space, uint32_t handle);

enum {
    HEAPD_BANK_MIRRORED = 1 << 0,
    /* A mirrored ROM. It is copied once, tools cannot write it, and checkpoints leave it out. */
    HEAPD_BANK_CONSTANT = 1 << 1,
};

/* For the owner. Makes a bank that is a copy of `size` bytes of the emulator's own memory. Each
 * frame point first stores the tools' writes in `source`, and then copies it. A restore writes
 * `source` too, before it calls the `restore` hook. flags: HEAPD_BANK_CONSTANT */
int heapd_bank_mirror(heapd_space *space, const char *name, void *source, uint64_t size,
                      unsigned flags, heapd_bank *bank);
/* Says where a mirrored bank's memory is now, and copies it. It makes no request, and hooks may
 * call it. While the source is NULL, as it is after heapd_space_adopt, the bank keeps its contents
 * and the tools' writes. */
int heapd_bank_move(heapd_space *space, uint32_t handle, void *source);

typedef struct heapd_bank_info {
    char name[HEAPD_LABEL_SIZE];
    uint32_t handle, flags;
    uint64_t size;   /* in bytes */
    uint64_t offset; /* with `host`, as in heapd_mapping */
    void *host;
} heapd_bank_info;

/* Every bank that the space has open or mapped. The caller frees `*banks` with free(). */
int heapd_space_banks(heapd_space *space, heapd_bank_info **banks, size_t *count);
/* As heapd_peek and heapd_patch, whether the bank is mapped or not. After HEAPD_E_FAULT,
 * heapd_fault_address gives an offset. HEAPD_E_NOT_FOUND if the bank has ended. */
int heapd_bank_read(heapd_space *space, uint32_t handle, uint32_t offset, void *out, size_t size);
int heapd_bank_write(heapd_space *space, uint32_t handle, uint32_t offset, const void *data,
                     size_t size);

enum {
    HEAPD_EDIT_MAP, /* replaces whatever was there */
    HEAPD_EDIT_PROTECT,
    HEAPD_EDIT_UNMAP,
};

typedef struct heapd_edit {
    uint32_t kind, address;
    uint64_t size;
    uint32_t permissions;
    /* For HEAPD_EDIT_MAP. The label is the bank's name by default. */
    uint32_t bank;
    uint64_t bank_offset;
    const char *label;
} heapd_edit;

/* Makes up to 1,024 edits of whole pages, in order, in one request: all of them or none.
 * A mirrored bank can be mapped from any byte to any byte. A space has up to 256 such mappings that
 * are not whole pages; only tools and the checked accessors see them. */
int heapd_remap(heapd_space *space, const heapd_edit *edits, size_t count);

/* ---- The owner's views and frame point. They all outlive the daemon. ---- */

/* As many pages as have equal permissions and follow each other in the host too. */
typedef struct heapd_run {
    uint32_t address, permissions;
    uint64_t size;
    void *host; /* writable, whatever the permissions */
} heapd_run;

#define HEAPD_REGISTERS 17                 /* r0 to r12, sp, lr, pc, cpsr */
#define HEAPD_MAX_BLOB ((size_t)512 << 20) /* of an emulator's own state in a checkpoint */

/* Any may be NULL. They run inside the owner's own calls, on the calling thread. They may read and
 * write guest memory, but must not change the map or call heapd_frame. */
typedef struct heapd_hooks {
    size_t struct_size;
    void *context;
    /* After a map change: first each run that is gone, as it was once mapped; then each new one. */
    void (*unmapped)(void *context, const heapd_run *run);
    void (*mapped)(void *context, const heapd_run *run);
    /* A tool or a restore wrote here: drop translated code. Called for each alias too. */
    void (*written)(void *context, uint32_t address, uint64_t size);
    /* Gives the registers that debuggers see. */
    void (*registers)(void *context, uint32_t *registers);
    /* Returns the size of the emulator's own state, and copies it if it fits in `capacity`.
     * SIZE_MAX means that it cannot be saved. */
    size_t (*save)(void *context, void *blob, size_t capacity);
    /* Takes that state back, once the map and the memory are restored. It may come from a file. */
    void (*restore)(void *context, const void *blob, size_t size);
    /* Asked before a restore changes anything. Returns NULL to allow it, or else the reason why
     * not, which the caller gets with HEAPD_E_MISMATCH. */
    const char *(*check_restore)(void *context, const void *blob, size_t size);
    /* Asked before a tool's write reaches a mirrored bank's source. False drops the write. */
    bool (*check_write)(void *context, uint32_t bank, uint32_t offset, const void *data,
                        size_t size);
} heapd_hooks;

/* Calls `mapped` for the present map before it returns. */
int heapd_set_hooks(heapd_space *space, const heapd_hooks *hooks);

/* 2^20 host pointers, by guest page, as dynarmic wants them. An entry is NULL unless its page is
 * readable, writable and unmarked. */
int heapd_pointer_table(heapd_space *space, uint8_t ***table);
/* A second table, which has read-only pages too. Loads from those are then as fast as any, but
 * nothing stops a store to one through this table. */
int heapd_readable_table(heapd_space *space, uint8_t ***table);
/* 4 GiB laid out like the guest, in which the host faults on what the guest may not do, and on
 * marked and write-only pages. HEAPD_E_UNSUPPORTED unless the host's pages are 4 KiB. If the host
 * later cannot map a change into it, all of it faults until a frame point can mend it. Until then
 * heapd_frame gives HEAPD_E_SYSTEM. */
int heapd_arena(heapd_space *space, uint8_t **arena);

enum {
    HEAPD_MARK_GPU = 1 << 0,
    HEAPD_MARK_WATCHED = 1 << 1, /* the bits up to 1 << 7 are the emulator's own */
};

/* Sets or clears marks on the pages that the range touches. Marks stay through map changes. */
int heapd_mark(heapd_space *space, uint32_t address, uint64_t size, unsigned marks, bool set);

/* The emulator's safe point, while no guest code runs. Counts a frame, runs the tools' batches,
 * saves and restores, calls the hooks, and stays here while a tool has paused the space. With
 * nobody waiting it makes no system call. After an error the emulator can simply carry on. */
int heapd_frame(heapd_space *space);
/* The same, but it stays for no pause, and at most `wait_ms` for a tool's save or restore. While
 * `*hold` is true, run no guest code and call it again soon; such a call counts no frame. */
int heapd_frame_poll(heapd_space *space, int wait_ms, bool *hold);
/* Stores the tools' writes in the mirrored banks' sources, outside a frame point: before the first
 * frame after an idle time, for instance. It costs a few nanoseconds if there are none. */
int heapd_take_writes(heapd_space *space);
/* Tells tools that the emulator has loaded a state or reset by itself, and copies the mirrored
 * banks. `event` is HEAPD_EVENT_LOAD or HEAPD_EVENT_RESET. */
int heapd_announce(heapd_space *space, unsigned event);

/* ---- Tools on a running guest ----
 *
 * These wait for the owner's frame point: for ever if `timeout_ms` is negative, else until
 * HEAPD_E_TIMEOUT, after which nothing has happened. If the daemon itself does not answer, they
 * give up a second after the timeout. What it had accepted before is withdrawn when it wakes.
 * If the owner is idle, heapd_batch runs at once. The others then give HEAPD_E_IDLE within two
 * seconds, as saves and restores do. */

enum {
    HEAPD_ACCESS_READ,
    HEAPD_ACCESS_EXPECT, /* HEAPD_E_MISMATCH unless memory holds `data` */
    HEAPD_ACCESS_WRITE,
    HEAPD_ACCESS_PATCH,
};

/* Add this to a kind, and `address` is an offset in that bank. */
#define HEAPD_IN_BANK(handle) ((uint32_t)(handle) << 8)

typedef struct heapd_access {
    uint32_t kind, address, size;
    void *data;
} heapd_access;

/* Runs up to 1,024 accesses of 64 KiB in all, between two frames, all or nothing. Reads and
 * expectations see memory as it was before any of the writes. It runs at once for the owner, and
 * if there is none. `frame`, which may be NULL, tells how many frames had ended. */
int heapd_batch(heapd_space *space, const heapd_access *accesses, size_t count, int timeout_ms,
                uint64_t *frame);
/* Waits for the end of the next frame. HEAPD_E_NOT_FOUND, here and below, if there is no owner. */
int heapd_wait_frame(heapd_space *space, int timeout_ms, uint64_t *frame);
/* Holds the owner in heapd_frame until a resume, or until this handle or its process ends. */
int heapd_pause(heapd_space *space, int timeout_ms);
/* Lets a paused owner run so many frames, whoever paused it. Pauses it first if nobody has. After
 * a timeout some frames may have run, and it is paused only if it was before. */
int heapd_step(heapd_space *space, uint32_t frames, int timeout_ms);
/* Ends this handle's pause or, with `all`, those of every tool. */
int heapd_resume(heapd_space *space, bool all);
/* HEAPD_REGISTERS values, from the latest frame point that served a tool. HEAPD_E_NOT_FOUND if the
 * emulator gave none. */
int heapd_get_registers(heapd_space *space, uint32_t *registers);

enum {
    HEAPD_EVENT_MAP = 1 << 0,
    HEAPD_EVENT_RESTORE = 1 << 1,
    HEAPD_EVENT_OWNER = 1 << 2, /* the owner left, or a new one adopted the space */
    HEAPD_EVENT_PAUSE = 1 << 3, /* it was paused or resumed */
    HEAPD_EVENT_END = 1 << 4,
    HEAPD_EVENT_LOAD = 1 << 5, /* the emulator loaded a state of its own */
    HEAPD_EVENT_RESET = 1 << 6,
};

/* A watch that wakes at each event. */
int heapd_watch_space(heapd_space *space, heapd_watch **watch);
/* What has happened since this handle last asked, or was opened. Makes no request. */
unsigned heapd_space_events(heapd_space *space);

/* ---- Checkpoints ----
 *
 * The owner calls these where it could call heapd_frame. A tool's call pauses the owner at its next
 * frame point for as long as the copy takes, and so needs write access if there is an owner. */

typedef struct heapd_checkpoint heapd_checkpoint;
typedef struct heapd_rewind heapd_rewind;

/* Saves the map, the contents and the emulator's blob. Pages that equal those of `base`, which may
 * be NULL, are shared with it; either may be freed first. */
int heapd_checkpoint_save(heapd_space *space, const heapd_checkpoint *base, int timeout_ms,
                          heapd_checkpoint **checkpoint);
/* All or nothing, into any space of the same profile and budget. HEAPD_E_MISMATCH if the identities
 * differ, if the checkpoint lacks a bank that the owner has open, or if the owner refuses. */
int heapd_checkpoint_restore(heapd_space *space, const heapd_checkpoint *checkpoint,
                             int timeout_ms);
void heapd_checkpoint_free(heapd_checkpoint *checkpoint);

/* For the owner: has the kernel note which pages this process writes, so that its own saves need
 * compare only those. HEAPD_E_UNSUPPORTED before Linux 6.7, and then all pages are compared. */
int heapd_track_writes(heapd_space *space);

/* Replaces the file atomically. */
int heapd_checkpoint_write_file(const heapd_checkpoint *checkpoint, const char *path);
/* HEAPD_E_FORMAT for a damaged file, HEAPD_E_VERSION for one of another version. */
int heapd_checkpoint_read_file(const char *path, heapd_checkpoint **checkpoint);

typedef struct heapd_checkpoint_info {
    uint32_t profile;
    uint64_t budget, frame;
    uint64_t bytes;   /* of guest memory */
    uint64_t stored;  /* bytes of pages that it did not share with its base */
    const void *blob; /* put together by the first call; NULL if there is no memory for that */
    size_t blob_size;
} heapd_checkpoint_info;

void heapd_checkpoint_get_info(const heapd_checkpoint *checkpoint, heapd_checkpoint_info *info);
/* It lasts as long as the checkpoint. */
const heapd_identity *heapd_checkpoint_identity(const heapd_checkpoint *checkpoint);
/* As heapd_space_maps and heapd_peek. `host` is NULL. Constant banks, and the memory blocks of
 * other spaces, are left out. */
int heapd_checkpoint_maps(const heapd_checkpoint *checkpoint, heapd_mapping **mappings,
                          size_t *count);
int heapd_checkpoint_peek(const heapd_checkpoint *checkpoint, uint32_t address, void *out,
                          size_t size);

/* A ring of checkpoints that drops the oldest to stay within `budget` bytes. */
int heapd_rewind_create(heapd_space *space, uint64_t budget, heapd_rewind **ring);
int heapd_rewind_push(heapd_rewind *ring, int timeout_ms);
/* Restores the checkpoint `back` before the newest, and drops those after it. */
int heapd_rewind_restore(heapd_rewind *ring, size_t back, int timeout_ms);
size_t heapd_rewind_count(const heapd_rewind *ring);
uint64_t heapd_rewind_bytes(const heapd_rewind *ring);
void heapd_rewind_free(heapd_rewind *ring);

#ifdef __cplusplus
}
#endif

#endif
