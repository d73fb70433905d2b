#include "daemon/model/queue/subscriber.h"

#include "daemon/base/text.h"
#include "daemon/model/pool.h"

static struct table subscribers =
    TABLE_INIT(TABLE_SUBSCRIBERS, struct kept_subscriber, struct subscriber);

uint32_t subscriber_id(const struct subscriber *subscriber)
{
    return table_key(&subscribers, subscriber);
}

/* ---- Places ---- */

static struct queue_place *place_here(const struct subscriber *subscriber)
{
    return &subscriber->queue->ring.page->places[subscriber->kept->place];
}

struct queue_place *subscriber_place(const struct subscriber *subscriber)
{
    return subscriber->kept->is_apart ? (struct queue_place *)subscriber->file.base
                                      : place_here(subscriber);
}

/* What was received and not acknowledged will be received again. */
static void place_start(struct queue_place *place, uint64_t acked, uint64_t dropped)
{
    atomic_store(&place->acked, acked);
    atomic_store(&place->received, acked);
    atomic_store(&place->dropped, dropped);
    atomic_store(&place->mail.wanted, 0);
    atomic_store(&place->room.wanted, acked + 1);
}

static void place_copy(struct queue_place *to, const struct queue_place *from)
{
    place_start(to, atomic_load(&from->acked), atomic_load(&from->dropped));
}

static void roster_set(struct queue_page *page, uint32_t place, uint32_t entry)
{
    if (entry == ROSTER_APART)
        entry += atomic_load(&page->roster_version) % INT32_MAX;
    atomic_store(&page->roster[place], entry);
    atomic_fetch_add(&page->roster_version, 1);
}

static void ring_gather_places(struct queue *queue)
{
    const struct subscriber *subscriber;
    struct ring *ring = &queue->ring;

    ring->place_count = 0;
    LIST_FOREACH (subscriber, &queue->subscribers, of_queue)
        if (!subscriber->kept->is_removed)
            ring->places[ring->place_count++] = subscriber_place(subscriber);
}

static void place_wake_all(struct queue_place *place)
{
    bell_ring(&place->mail);
    bell_ring(&place->room);
}

/* Senders may be asleep on a place that has moved or gone, so they are woken to read the roster.
 * The subscriber's row may have been removed just now, which leaves the rest of it readable. */
static void subscriber_publish(void *subject)
{
    struct subscriber *subscriber = subject;
    const struct kept_subscriber *kept = subscriber->kept;
    bool is_listed = !kept->is_removed;
    bool is_in_use = is_listed && subscriber->attachment;
    struct queue_place *apart = (struct queue_place *)subscriber->file.base;
    uint32_t entry = kept->is_apart ? ROSTER_APART : ROSTER_HERE;

    if (apart && !kept->is_apart)
        atomic_store(&apart->tenant, 0);
    atomic_store(&subscriber_place(subscriber)->tenant,
                 is_in_use ? table_key(&attachments, subscriber->attachment) : 0);
    roster_set(subscriber->queue->ring.page, kept->place, is_listed ? entry : ROSTER_UNUSED);
    place_wake_all(place_here(subscriber));
    if (apart)
        place_wake_all(apart);
    if (!kept->is_apart)
        kept_file_destroy(&subscriber->file);
}

static void subscriber_note_change(struct subscriber *subscriber)
{
    ring_gather_places(subscriber->queue);
    after_commit(subscriber_publish, subscriber);
    queue_review_soon(subscriber->queue, true);
}

static void places_mark_taken(const struct queue *queue, bool is_taken[QUEUE_PLACES])
{
    const struct subscriber *subscriber;

    LIST_FOREACH (subscriber, &queue->subscribers, of_queue)
        is_taken[subscriber->kept->place] = true;
}

void subscribers_publish(struct queue *queue)
{
    bool is_taken[QUEUE_PLACES] = {false};
    struct subscriber *subscriber;

    places_mark_taken(queue, is_taken);
    for (uint32_t place = 0; place < QUEUE_PLACES; place++) {
        if (is_taken[place] || !atomic_load(&queue->ring.page->roster[place]))
            continue;
        roster_set(queue->ring.page, place, ROSTER_UNUSED);
        place_wake_all(&queue->ring.page->places[place]);
    }
    LIST_FOREACH (subscriber, &queue->subscribers, of_queue)
        subscriber_publish(subscriber);
}

/* ---- Coming and going ---- */

void subscriber_bill(struct subscriber *subscriber, struct user *user)
{
    user_add(user, USER_SUBSCRIBERS, &subscriber->charges.record, COST_RECORD);
}

static void subscriber_link(struct subscriber *subscriber, struct user *user)
{
    struct queue *queue = table_find(&queues, subscriber->kept->queue);

    subscriber->queue = queue;
    LIST_INSERT_HEAD(&queue->subscribers, subscriber, of_queue);
    subscriber_bill(subscriber, user);
    charge_set(&subscriber->charges.keeping, &queue->hosted->subscribers, 0, 1);
}

static void subscriber_attach(struct subscriber *subscriber)
{
    subscriber->attachment = table_find(&attachments, subscriber->kept->attachment);
    if (!subscriber->attachment)
        return;
    LIST_INSERT_HEAD(&subscriber->attachment->subscribers, subscriber, of_attachment);
    if (subscriber->kept->is_apart)
        user_add(subscriber->attachment->client->user, USER_PLACES, &subscriber->charges.file,
                 COST_CONNECTION);
}

bool subscribers_restore(void)
{
    struct subscriber *subscriber;
    struct queue *queue;

    if (!table_open(&subscribers))
        return false;
    table_for_each (subscriber, &subscribers) {
        struct user *user = user_get(subscriber->kept->uid);

        if (!user || (subscriber->kept->is_apart &&
                      !kept_file_claim(&subscriber->file, "place", subscriber_id(subscriber))))
            return false;
        subscriber_link(subscriber, user);
        subscriber_attach(subscriber);
    }
    table_for_each (queue, &queues)
        ring_gather_places(queue);
    return true;
}

/* The place is in the roster before the commit, so that the reply cannot promise a start that
 * senders have not been told of. If the commit never comes, the next daemon takes it out. */
static struct subscriber *subscriber_new(struct queue *queue, struct user *user,
                                         const char name[NAME_SIZE])
{
    bool is_taken[QUEUE_PLACES + 1] = {false};
    uint32_t place = 0;

    places_mark_taken(queue, is_taken);
    while (is_taken[place])
        place++;
    if (place == QUEUE_PLACES) {
        refuse(HEAPD__ERROR__LIMIT, "queue \"%s\" has %d subscribers, which is the limit",
               queue->kept->name, QUEUE_PLACES);
        return NULL;
    }

    struct subscriber *subscriber =
        user_may_add(user, USER_SUBSCRIBERS) ? table_add(&subscribers) : NULL;
    if (!subscriber)
        return NULL;
    subscriber->kept->queue = table_index(&queues, queue);
    subscriber->kept->uid = user->uid;
    subscriber->kept->place = place;
    memcpy(subscriber->kept->name, name, NAME_SIZE);
    subscriber_link(subscriber, user);

    place_start(place_here(subscriber), ring_head(&queue->ring), 0);
    roster_set(queue->ring.page, place, ROSTER_HERE);
    place_start(place_here(subscriber), ring_head(&queue->ring), 0);
    return subscriber;
}

static bool subscriber_move_apart(struct subscriber *subscriber, const struct user *user)
{
    if (!user_may_add(user, USER_PLACES) ||
        !kept_file_create(&subscriber->file, "place", subscriber_id(subscriber),
                          sizeof(struct queue_place)))
        return false;
    STATE_SET(subscriber->kept->is_apart, true);
    place_copy(subscriber_place(subscriber), place_here(subscriber));
    return true;
}

static struct subscriber *subscriber_named(const struct queue *queue, const char *name, uint32_t id)
{
    struct subscriber *subscriber;

    LIST_FOREACH (subscriber, &queue->subscribers, of_queue)
        if (!subscriber->kept->is_removed &&
            (name[0] ? strcmp(subscriber->kept->name, name) == 0 : subscriber_id(subscriber) == id))
            break;
    return subscriber;
}

/* A reader must not be able to make another user miss messages. */
static bool subscriber_yields_to(const struct subscriber *subscriber,
                                 const struct attachment *attachment)
{
    return !attachment->kept->read_only || attachment->client->user->uid == subscriber->kept->uid ||
           hosted_heap_allows(attachment->hosted, attachment->client, ACCESS_WRITE) ||
           refuse(HEAPD__ERROR__DENIED,
                  "that subscriber is user %u's, and this client may only read the heap",
                  subscriber->kept->uid);
}

/* A client that has ended may still be waiting its turn to be reclaimed. */
static bool subscriber_make_available(struct subscriber *subscriber)
{
    if (!subscriber->attachment)
        return true;
    if (subscriber->attachment->kept->phase == ATTACHMENT_OPEN &&
        !subscriber->attachment->leaving_queues.step)
        return refuse(HEAPD__ERROR__BUSY,
                      "subscriber \"%s\" of queue \"%s\" is in use by client %u",
                      subscriber->kept->name, subscriber->queue->kept->name,
                      subscriber->attachment->client->kept->serial);
    subscriber_leave(subscriber);
    state_commit();
    return true;
}

struct subscriber *subscriber_join(struct queue *queue, struct attachment *attachment,
                                   const Heapd__Subscribe *subscribe)
{
    char name[NAME_SIZE] = "";

    if (subscribe->name.len && !text_accept(name, subscribe->name, "a subscriber's name"))
        return NULL;

    struct subscriber *known = name[0] ? subscriber_named(queue, name, 0) : NULL;
    if (known && !(subscriber_yields_to(known, attachment) && subscriber_make_available(known)))
        return NULL;

    struct subscriber *subscriber =
        known ? known : subscriber_new(queue, attachment->client->user, name);
    if (!subscriber)
        return NULL;
    if (subscribe->maps && attachment->kept->read_only &&
        !subscriber_move_apart(subscriber, attachment->client->user)) {
        if (!known)
            subscriber_remove(subscriber);
        return NULL;
    }
    STATE_SET(subscriber->kept->attachment, attachment_id(attachment));
    subscriber_attach(subscriber);
    subscriber_note_change(subscriber);
    return subscriber;
}

void subscriber_leave(struct subscriber *subscriber)
{
    struct kept_subscriber *kept = subscriber->kept;

    place_copy(place_here(subscriber), subscriber_place(subscriber));
    STATE_SET(kept->is_apart, false);
    STATE_SET(kept->attachment, 0);
    LIST_REMOVE(subscriber, of_attachment);
    subscriber->attachment = NULL;
    CHARGES_END(subscriber->charges.file);
    watches_close_list(&subscriber->watches);
    if (!kept->name[0] || kept->is_removed)
        subscriber_remove(subscriber);
    else
        subscriber_note_change(subscriber);
}

void subscriber_remove(struct subscriber *subscriber)
{
    struct queue *queue = subscriber->queue;
    uint64_t dropped = place_dropped(&queue->ring, subscriber_place(subscriber));

    if (!subscriber->kept->is_removed)
        STATE_SET(queue->kept->dropped, queue->kept->dropped + dropped);
    STATE_SET(subscriber->kept->is_removed, true);
    watches_close_list(&subscriber->watches);
    if (!subscriber->attachment) {
        LIST_REMOVE(subscriber, of_queue);
        table_remove(&subscribers, subscriber);
    }
    subscriber_note_change(subscriber);
}

struct subscriber *subscriber_in_use(const struct attachment *attachment, uint32_t id)
{
    struct subscriber *subscriber = table_find_key(&subscribers, id);

    if (subscriber && subscriber->attachment == attachment)
        return subscriber;
    refuse(HEAPD__ERROR__INVALID, "%u is not a subscriber that this client is using", id);
    return NULL;
}

struct subscriber *subscriber_find(const struct queue *queue, const struct attachment *attachment,
                                   ProtobufCBinaryData name, uint32_t id)
{
    char text[NAME_SIZE] = "";

    if (name.len && !text_accept(text, name, "a subscriber's name"))
        return NULL;

    struct subscriber *subscriber = subscriber_named(queue, text, id);
    if (subscriber)
        return subscriber_yields_to(subscriber, attachment) ? subscriber : NULL;
    if (name.len)
        refuse(HEAPD__ERROR__NOT_FOUND, "queue \"%s\" has no subscriber \"%s\"", queue->kept->name,
               text);
    else
        refuse(HEAPD__ERROR__NOT_FOUND, "queue \"%s\" has no subscriber %u", queue->kept->name, id);
    return NULL;
}

/* ---- Messages ---- */

bool subscriber_receive(struct subscriber *subscriber, uint64_t from, struct queue_message *message)
{
    const struct ring *ring = &subscriber->queue->ring;
    struct queue_place *place = subscriber_place(subscriber);

    from = max_u64(from, atomic_load(&place->acked));
    if (from < atomic_load(&place->received))
        atomic_store(&place->received, from);
    if (place_take(ring, place, message))
        return true;
    return place_ask_for_mail(ring, place) && place_take(ring, place, message);
}

void subscriber_ack(struct subscriber *subscriber, uint64_t end)
{
    struct queue_place *place = subscriber_place(subscriber);

    count_raise(&place->acked, min_u64(end, atomic_load(&place->received)));
    bell_ring(&place->room);
    queue_review_soon(subscriber->queue, true);
}

void subscribers_announce_mail(struct queue *queue)
{
    const struct subscriber *subscriber;

    LIST_FOREACH (subscriber, &queue->subscribers, of_queue) {
        struct queue_place *place = subscriber_place(subscriber);

        if (!place_has_mail(&queue->ring, place))
            continue;
        bell_ring(&place->mail);
        watches_notify(&subscriber->watches, "");
    }
}

void subscribers_watch_acks(struct queue *queue)
{
    for (uint32_t i = 0; i < queue->ring.place_count; i++) {
        struct queue_place *place = queue->ring.places[i];

        atomic_store(&place->room.wanted, atomic_load(&place->acked) + 1);
    }
}
