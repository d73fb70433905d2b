#include "daemon/model/queue/collect.h"

#include "daemon/model/block.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/slot.h"
#include "daemon/state/effort.h"

enum {
    STEPS_BETWEEN_PAUSES = 64
};

struct collection {
    struct queue *queue;
    struct ring_moment moment;
    bool may_commit, is_paused;
    uint32_t steps;
    uint32_t next_aside; /* the entries before it are in use */
};

void message_free(struct hosted_heap *hosted, uint64_t ref)
{
    if (slot_free_queued(hosted, ref))
        return;

    struct block *block = heap_find(&hosted->heap, ref);
    if (!block)
        block = slot_adopt_shared(hosted, ref);
    if (block && block->flags & BLOCK_QUEUED)
        block_free(hosted, block);
}

static bool collection_goes_on(struct collection *collection)
{
    if (++collection->steps % STEPS_BETWEEN_PAUSES == 0)
        collection->is_paused = effort_must_pause();
    return !collection->is_paused;
}

static void collection_free(struct collection *collection, uint64_t ref)
{
    message_free(collection->queue->hosted, ref);
    if (collection->may_commit)
        state_commit();
}

/* False if there is no room. */
static bool collection_set_aside(struct collection *collection, uint64_t position, uint64_t ref)
{
    struct queue *queue = collection->queue;

    while (collection->next_aside < QUEUE_ASIDE) {
        struct queue_aside *entry = &queue->ring.page->aside[collection->next_aside++];

        if (atomic_load(&entry->ref))
            continue;
        atomic_store(&entry->position, position);
        atomic_store(&entry->ref, ref);
        queue->aside_end = (uint32_t)max_u64(queue->aside_end, collection->next_aside);
        return true;
    }
    return false;
}

static bool collection_visit(void *context, uint64_t position, const struct queue_message *message,
                             bool is_being_read)
{
    struct collection *collection = context;

    if (!collection_goes_on(collection))
        return false;
    if (!is_being_read) {
        collection_free(collection, message->ref);
        return true;
    }
    return !collection->may_commit || collection_set_aside(collection, position, message->ref);
}

static void collection_check_aside(struct collection *collection)
{
    struct queue *queue = collection->queue;
    uint32_t end = 0;

    for (uint32_t i = 0; i < queue->aside_end; i++) {
        struct queue_aside *entry = &queue->ring.page->aside[i];
        uint64_t position = atomic_load(&entry->position);
        uint64_t ref = atomic_load(&entry->ref);

        if (!ref)
            continue;

        struct ring_need need = ring_need(&queue->ring, collection->moment, position);
        bool is_spent = (!need.place || need.position > position) && !state_journal_is_filling();
        if (is_spent)
            collection_free(collection, ref);
        if (is_spent && collection->may_commit)
            atomic_store(&entry->ref, 0);
        else
            end = i + 1;
    }
    queue->aside_end = end;
}

/* The ring forgets a message only once its free has been committed. */
bool queue_collect(struct queue *queue)
{
    const struct ring *ring = &queue->ring;
    struct collection collection = {.queue = queue,
                                    .moment = ring_moment_at(ring, ring_head(ring)),
                                    .may_commit = state_is_clean()};

    collection_check_aside(&collection);

    uint64_t end = ring_visit_spent(ring, collection.moment, atomic_load(&ring->page->first),
                                    collection_visit, &collection);
    if (collection.may_commit)
        count_raise(&ring->page->first, end);
    if (collection.is_paused)
        queue_review_soon(queue, true);
    return !collection.is_paused;
}

/* A queue gets one try in an effort, so that busy senders cannot keep the effort from ending. */
static bool queue_collect_once(struct queue *queue)
{
    if (effort_has_covered(queue->collected_at))
        return true;
    if (effort_must_pause())
        return false;
    queue->collected_at = effort_stamp();
    return queue_collect(queue);
}

bool queues_collect_heap(struct hosted_heap *hosted)
{
    struct queue *queue;

    LIST_FOREACH (queue, &hosted->queues, link)
        if (!queue_collect_once(queue))
            return false;
    return true;
}

bool queues_collect_all(void)
{
    struct queue *queue;

    table_for_each (queue, &queues)
        if (!queue_collect_once(queue))
            return false;
    return true;
}
