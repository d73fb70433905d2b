/* Opening, closing and removing queues, and mapping their pages. */
#include "client/queue/queue.h"

#include "client/core/argument.h"

#include <stdlib.h>
#include <sys/mman.h>

static_assert((int)HEAPD_QUEUE_WAIT == HEAPD__WHEN_FULL__FULL_WAIT &&
                  (int)HEAPD_QUEUE_FAIL == HEAPD__WHEN_FULL__FULL_FAIL &&
                  (int)HEAPD_QUEUE_DROP == HEAPD__WHEN_FULL__FULL_DROP,
              "the library's options are the protocol's");

int fail_removed(const char *what)
{
    return fail(HEAPD_E_ENDED, "%s has been removed", what);
}

int fail_damaged(void)
{
    return fail(HEAPD_E_CORRUPT, "something has overwritten the queue's pages; remove the queue");
}

/* Maps the file that a request is answered with. */
static int file_map(heapd_client *client, struct call call, size_t size, int protection,
                    void **base)
{
    int descriptor = -1;

    call.descriptor = &descriptor;

    int error = client_complete(client, &call, NULL);
    if (error)
        return error;

    void *mapped = mmap(NULL, size, protection, MAP_SHARED, descriptor, 0);
    close_quietly(descriptor);
    if (mapped == MAP_FAILED)
        return fail_errno("map a queue's pages");
    *base = mapped;
    return 0;
}

int place_map(const heapd_queue *queue, uint32_t number, uint64_t deadline,
              struct queue_place **place)
{
    Heapd__MapPlace map = {.heap = queue->heap->handle, .queue = queue->id, .place = number};
    struct call call = {
        .kind = REQUEST(MAP_PLACE), .body = &map, .deadline = call_deadline(deadline)};
    void *base = NULL;
    int error = file_map(queue->heap->client, call, sizeof(**place), PROT_READ | PROT_WRITE, &base);

    if (!error)
        *place = base;
    return error;
}

void place_unmap(struct queue_place *place)
{
    if (place)
        munmap(place, sizeof(*place));
}

static void queue_free(struct handle *listed)
{
    heapd_queue *queue = CONTAINER_OF(listed, heapd_queue, listed);

    for (size_t i = 0; i < QUEUE_PLACES; i++)
        place_unmap(queue->apart[i].place);
    munmap(queue->ring.page, queue_page_size(queue->ring.capacity));
    free(queue);
}

static const struct handle_kind queue_kind = {.discard = queue_free};

static void sender_close(heapd_heap *heap, uint32_t sender)
{
    if (sender && *heap->key)
        client_ask(heap->client, REQUEST(CLOSE_SENDER),
                   &(Heapd__Sender){.heap = heap->handle, .sender = sender});
}

static int queue_map(heapd_queue *queue, heapd_heap *heap, const Heapd__OpenedQueue *opened)
{
    Heapd__Queue map = {.heap = heap->handle, .queue = opened->queue};
    void *page = NULL;
    int error = file_map(heap->client, (struct call){.kind = REQUEST(MAP_QUEUE), .body = &map},
                         queue_page_size(opened->capacity),
                         PROT_READ | (heap->read_only ? 0 : PROT_WRITE), &page);

    if (error)
        return error;
    queue->heap = heap;
    queue->id = opened->queue;
    queue->when_full = opened->when_full;
    queue->sender = opened->sender;
    queue->seat_number = (uint8_t)opened->seat;
    ring_init(&queue->ring, page, opened->capacity, queue->when_full == HEAPD_QUEUE_DROP);
    turn_init(&queue->turn, heap->client);
    return 0;
}

static void open_undo(heapd_heap *heap, const Heapd__OpenedQueue *opened)
{
    sender_close(heap, opened->sender);
    if (opened->created)
        client_ask(heap->client, REQUEST(ABANDON_QUEUE),
                   &(Heapd__Queue){.heap = heap->handle, .queue = opened->queue});
}

int heapd_queue_open(heapd_heap *heap, const char *name, const heapd_queue_options *options,
                     heapd_queue **queue)
{
    heapd_queue_options ours;
    Heapd__OpenedQueue opened;
    int error = queue ? heap_check(heap, false) : fail_missing("the place for the queue");

    if (error)
        return error;
    OPTIONS_COPY(ours, options, when_full);

    Heapd__OpenQueue open = {.heap = heap->handle,
                             .name = bytes_of(name),
                             .capacity = ours.capacity,
                             .when_full = (Heapd__WhenFull)ours.when_full,
                             .maps = true};
    heapd_queue *made = calloc(1, sizeof(*made));
    if (!made)
        return fail_errno("make a queue's handle");
    error = client_fetch(heap->client, REQUEST(OPEN_QUEUE), &open, REPLY(OPENED_QUEUE), &opened);
    if (!error && (error = queue_map(made, heap, &opened)))
        open_undo(heap, &opened);
    if (error) {
        free(made);
        return error;
    }
    handle_add(heap->client, &made->listed, &queue_kind);
    handle_set_parent(heap->client, &made->listed, &heap->listed);
    *queue = made;
    return 0;
}

void heapd_queue_close(heapd_queue *queue)
{
    if (!queue)
        return;

    heapd_client *client = queue->heap->client;
    struct handle *child;
    while ((child = handle_find_child(client, &queue->listed)))
        heapd_subscriber_close(subscriber_of_handle(child));
    sender_close(queue->heap, queue->sender);
    handle_discard(client, &queue->listed);
}

int heapd_queue_remove(heapd_heap *heap, const char *name)
{
    Heapd__Name request = {.heap = handle_or_none(heap), .name = bytes_of(name)};

    return heap ? client_ask(heap->client, REQUEST(REMOVE_QUEUE), &request)
                : fail_missing("the heap");
}

int heapd_subscriber_remove(heapd_heap *heap, const char *queue, const char *name, uint32_t id)
{
    Heapd__RemoveSubscriber request = {.heap = handle_or_none(heap),
                                       .queue = bytes_of(queue),
                                       .name = bytes_of(name),
                                       .subscriber = id};

    return heap ? client_ask(heap->client, REQUEST(REMOVE_SUBSCRIBER), &request)
                : fail_missing("the heap");
}
