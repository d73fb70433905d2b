#include "daemon/model/queue/queue.h"

#include "daemon/base/text.h"
#include "daemon/model/hooks.h"
#include "daemon/model/pool.h"

struct table queues = TABLE_INIT(TABLE_QUEUES, struct kept_queue, struct queue);

void queue_bill(struct queue *queue, struct user *user)
{
    user_add(user, USER_QUEUES, &queue->charges, COST_CONNECTION + queue->file.size);
}

static void queue_link(struct queue *queue, struct user *user)
{
    const struct kept_queue *kept = queue->kept;

    queue->hosted = table_find(&hosted_heaps, kept->heap);
    ring_init(&queue->ring, queue->file.base, kept->capacity,
              kept->when_full == HEAPD__WHEN_FULL__FULL_DROP);
    LIST_INSERT_HEAD(&queue->hosted->queues, queue, link);
    queue_bill(queue, user);
}

bool queue_rows_restore(void)
{
    struct queue *queue;

    if (!table_open(&queues))
        return false;
    table_for_each (queue, &queues) {
        struct user *user = user_get(queue->kept->uid);

        if (!user || !kept_file_claim(&queue->file, "queue", table_key(&queues, queue)))
            return false;
        queue_link(queue, user);
        queue->aside_end = queue->ring.drops ? QUEUE_ASIDE : 0;
    }
    return true;
}

struct queue *queue_find(const struct hosted_heap *hosted, ProtobufCBinaryData name)
{
    char text[NAME_SIZE];
    struct queue *queue;

    if (!text_accept(text, name, "a queue's name"))
        return NULL;
    LIST_FOREACH (queue, &hosted->queues, link)
        if (strcmp(queue->kept->name, text) == 0)
            return queue;
    refuse(HEAPD__ERROR__NOT_FOUND, "heap \"%s\" has no queue \"%s\"", hosted->kept->name, text);
    return NULL;
}

struct queue *queue_by_id(const struct hosted_heap *hosted, uint32_t id)
{
    struct queue *queue = table_find_key(&queues, id);

    if (queue && queue->hosted == hosted && !queue_is_unlinked(queue))
        return queue;
    refuse(HEAPD__ERROR__ENDED, "queue %u has been removed, or was never in heap \"%s\"", id,
           hosted->kept->name);
    return NULL;
}

static struct queue *queue_new(const struct attachment *attachment, const Heapd__OpenQueue *open)
{
    struct user *user = attachment->client->user;
    uint32_t capacity = open->capacity ? open->capacity : QUEUE_DEFAULT_CAPACITY;
    uint64_t size = queue_page_size(capacity);
    bool admitted = user_may_add(user, USER_QUEUES) && user_may_spend(user, size);
    struct queue *queue = admitted ? table_add(&queues) : NULL;

    if (!queue)
        return NULL;
    if (!kept_file_create(&queue->file, "queue", table_key(&queues, queue), size)) {
        table_remove(&queues, queue);
        return NULL;
    }

    struct kept_queue *kept = queue->kept;
    kept->heap = attachment->kept->heap;
    kept->uid = user->uid;
    kept->capacity = capacity;
    kept->when_full = open->when_full ? open->when_full : HEAPD__WHEN_FULL__FULL_WAIT;
    text_clean(kept->name, open->name);
    queue_link(queue, user);
    atomic_store(&queue->ring.page->seat_count, QUEUE_DAEMON_SEAT + 1);
    return queue;
}

static bool options_are_valid(const Heapd__OpenQueue *open)
{
    if (open->capacity > QUEUE_MAX_CAPACITY)
        return refuse(HEAPD__ERROR__LIMIT, "a capacity of %u messages is above the limit of %d",
                      open->capacity, QUEUE_MAX_CAPACITY);
    return (uint32_t)open->when_full <= HEAPD__WHEN_FULL__FULL_DROP ||
           refuse(HEAPD__ERROR__INVALID, "%u is not a thing that a full queue can do",
                  (uint32_t)open->when_full);
}

static bool options_agree(const struct kept_queue *kept, const Heapd__OpenQueue *open)
{
    static const char *const verbs[] = {[HEAPD__WHEN_FULL__FULL_WAIT] = "waits",
                                        [HEAPD__WHEN_FULL__FULL_FAIL] = "fails",
                                        [HEAPD__WHEN_FULL__FULL_DROP] = "drops"};

    return ((!open->capacity || open->capacity == kept->capacity) &&
            (!open->when_full || (uint32_t)open->when_full == kept->when_full)) ||
           refuse(HEAPD__ERROR__EXISTS,
                  "queue \"%s\" exists with other options: it holds %u messages, and %s when full",
                  kept->name, kept->capacity, verbs[kept->when_full]);
}

struct queue *queue_open(const struct attachment *attachment, const Heapd__OpenQueue *open)
{
    if (!options_are_valid(open))
        return NULL;

    struct queue *queue = queue_find(attachment->hosted, open->name);
    if (queue)
        return options_agree(queue->kept, open) ? queue : NULL;
    if (refusal.error != HEAPD__ERROR__NOT_FOUND || attachment->kept->read_only)
        return NULL;
    return queue_new(attachment, open);
}

static void queue_release_file(void *subject)
{
    kept_file_destroy(&((struct queue *)subject)->file);
}

void queue_remove(struct queue *queue)
{
    chore_cancel(&queue->review);
    watches_close_list(&queue->watches);
    LIST_REMOVE(queue, link);
    table_remove(&queues, queue);
    after_commit(queue_release_file, queue);
}

bool queue_includes(const struct queue *queue, uint64_t ref)
{
    const struct queue_page *page = queue->ring.page;

    for (uint32_t i = 0; i < queue->ring.cell_count; i++)
        if (atomic_load_explicit(&page->cells[i].ref, memory_order_relaxed) == ref)
            return true;
    for (uint32_t i = 0; i < queue->aside_end; i++)
        if (atomic_load_explicit(&page->aside[i].ref, memory_order_relaxed) == ref)
            return true;
    return false;
}

void queue_review_soon(struct queue *queue, bool collect)
{
    queue->needs_collection |= collect;
    chore_queue(&queue->review, hooks.review_queue);
}
