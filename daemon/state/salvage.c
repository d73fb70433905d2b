#include "daemon/state/salvage.h"

#include "daemon/base/log.h"
#include "daemon/state/table.h"

/* A row of `table` has the index of a row of `parent` at `offset`. Parents come first. */
static const struct dependence {
    enum table_number table, parent;
    size_t offset;
} dependences[] = {
    {TABLE_ATTACHMENTS, TABLE_HEAPS, offsetof(struct kept_attachment, heap)},
    {TABLE_NAMES, TABLE_HEAPS, offsetof(struct kept_name, heap)},
    {TABLE_SITES, TABLE_HEAPS, offsetof(struct kept_site, heap)},
    {TABLE_SPACES, TABLE_HEAPS, offsetof(struct kept_space, heap)},
    {TABLE_QUEUES, TABLE_HEAPS, offsetof(struct kept_queue, heap)},
    {TABLE_SENDERS, TABLE_QUEUES, offsetof(struct kept_sender, queue)},
    {TABLE_SUBSCRIBERS, TABLE_QUEUES, offsetof(struct kept_subscriber, queue)},
    {TABLE_RUNS, TABLE_ATTACHMENTS, offsetof(struct kept_run, attachment)},
    {TABLE_HOLDS, TABLE_ATTACHMENTS, offsetof(struct kept_hold, attachment)},
};

static bool file_is_lost(const char *kind, const uint32_t *serial, uint32_t index)
{
    return *serial && store_find(kind, row_key(*serial, index)) < 0;
}

static void rows_drop_dependants(const struct dependence *dependence)
{
    for (uint32_t index = 1; index <= state.header->used_rows[dependence->table]; index++) {
        uint32_t *row = state_row(dependence->table, index);

        if (*row &&
            !*(uint32_t *)state_row(dependence->parent, row[dependence->offset / sizeof(*row)]))
            *row = 0;
    }
}

static void queues_salvage(void)
{
    for (uint32_t index = 1; index <= state.header->used_rows[TABLE_QUEUES]; index++) {
        struct kept_queue *queue = state_row(TABLE_QUEUES, index);

        if (file_is_lost("queue", &queue->serial, index)) {
            log_line(LOG_CRIT,
                     "queue \"%s\" of user %u is lost: the descriptor store lacks its file",
                     queue->name, queue->uid);
            queue->serial = 0;
        }
    }
    for (uint32_t index = 1; index <= state.header->used_rows[TABLE_SUBSCRIBERS]; index++) {
        struct kept_subscriber *subscriber = state_row(TABLE_SUBSCRIBERS, index);

        if (subscriber->is_apart && file_is_lost("place", &subscriber->serial, index)) {
            log_line(LOG_CRIT,
                     "subscriber \"%s\" of user %u is lost: the descriptor store lacks its file",
                     subscriber->name, subscriber->uid);
            subscriber->is_removed = true;
            atomic_signal_fence(memory_order_seq_cst); /* so that a kill here repeats the rest */
            subscriber->is_apart = false;
        }
    }
}

void state_salvage(void)
{
    for (uint32_t index = 1; index <= state.header->used_rows[TABLE_HEAPS]; index++) {
        struct kept_heap *heap = state_row(TABLE_HEAPS, index);

        if (file_is_lost("heap", &heap->serial, index) ||
            file_is_lost("records", &heap->serial, index)) {
            log_line(LOG_CRIT,
                     "heap \"%s\" of user %u is lost: the descriptor store lacks its file",
                     heap->name, heap->uid);
            heap->serial = 0;
        }
    }
    for (uint32_t index = 1; index <= state.header->used_rows[TABLE_SPACES]; index++) {
        struct kept_space *space = state_row(TABLE_SPACES, index);
        const struct kept_heap *heap = state_row(TABLE_HEAPS, space->heap);

        if (file_is_lost("guest", &space->serial, index)) {
            log_line(
                LOG_CRIT,
                "a space in heap \"%s\" of user %u is lost: the descriptor store lacks its file",
                heap->name, heap->uid);
            space->serial = 0;
        }
    }
    queues_salvage();
    for (size_t i = 0; i < COUNT_OF(dependences); i++)
        rows_drop_dependants(&dependences[i]);
}
