/* One request, from its bytes to its reply.
 *
 * The table (table.h) says what each request works on and what it answers. The dispatcher finds
 * that heap or space, calls the handler, keeps the reply and commits. A handler checks, calls the
 * model, and fills in `answer`. It returns false after refuse(), and must by then have changed
 * nothing that a client could notice. It may also return false because its effort has paused
 * (daemon/state/effort.h), and is then called again. */
#pragma once

#include "daemon/model/space/space.h"

/* Requests and replies up to this size are served however many bytes of the user's are waiting. */
enum {
    SHORT_ENVELOPE = 80 << 10
};

struct request {
    struct client *client; /* NULL before the hello */
    Heapd__Request message;
    bool is_resumed;    /* it came on a second socket, so it may have been served before */
    bool was_postponed; /* it has been handled before, and was not ready */

    /* The dispatcher sets these. */
    const struct request_type *type;
    struct attachment *attachment;
    struct space *space;
    bool is_repeat;

    /* The handler sets these. */
    int descriptor;    /* to send with the reply and close, or -1 */
    bool is_postponed; /* leave it unanswered, and handle it again shortly */
    bool is_empty;     /* leave the answer out of the reply */
    union {
        ProtobufCMessage base;
        Heapd__Answer guest;
        Heapd__Area area;
        Heapd__Batch batch;
        Heapd__Block block;
        Heapd__Commit commit;
        Heapd__Data data;
        Heapd__Grant grant;
        Heapd__JobStatus job;
        Heapd__Listing listing;
        Heapd__Message message;
        Heapd__Names names;
        Heapd__Opened opened;
        Heapd__OpenedQueue opened_queue;
        Heapd__Orders orders;
        Heapd__Queues queues;
        Heapd__Region region;
        Heapd__Sites sites;
        Heapd__Snapshot snapshot;
        Heapd__SpaceInfo space;
        Heapd__Spaces spaces;
        Heapd__Status status;
        Heapd__Subscribed subscribed;
        Heapd__Swept swept;
    } answer;
};

extern struct request_totals {
    uint64_t started_ms, requests, refusals;
} request_totals;

bool requests_init(void);

/* ---- For the server, in this order ---- */

/* Starts a request of the client, which may be NULL. */
bool request_decode(struct request *request, struct client *client, ProtobufCBinaryData bytes);
bool request_dispatch(struct request *request);
/* Appends the answer or else the current refusal to `output`, which must have room for
 * KEPT_REPLY_SIZE more bytes, and commits. */
void request_finish(struct request *request, bool succeeded, struct buffer *output);

/* Appends the current refusal. An id of 0 answers no request, and comes before a hang-up. */
void refusal_put(struct buffer *output, uint64_t id);

/* ---- For the dispatcher ---- */

bool answers_init(void);
/* The reply has been built. */
void answer_release_memory(void);

/* ---- For handlers ---- */

/* Memory for the answer, which lasts until the reply is built. NULL after a refusal, which the
 * first MAX_TRANSFER bytes cannot meet. */
void *answer_memory(size_t size);
/* Answers with the block. If it is NULL, returns false and leaves the pending refusal as it is. */
bool answer_block(struct request *request, const struct block *block);
/* Sends the descriptor. If it is negative, returns false and leaves the pending refusal. */
bool answer_descriptor(struct request *request, int descriptor);
/* Leaves the request unanswered, at no cost, and handles it again when the list's watches hear of
 * the topic. Once `timeout_ms` have passed since it first came, it refuses with TIMEOUT instead,
 * and with `lack` in the message. A negative timeout means for ever. */
bool request_wait(struct request *request, struct watch_list *list, const char *topic,
                  int32_t timeout_ms, const char *lack);
/* Refuses a read or a write of more than MAX_TRANSFER bytes. */
bool transfer_is_admissible(uint64_t length);
/* Refuses more than MAX_BATCH items. */
bool batch_is_admissible(size_t count);
