/* The pages that a queue's senders and subscribers share with the daemon. Every writer of the heap
 * can write them, so the daemon takes a queue's shape and its subscribers from its own records, and
 * frees only blocks that are marked as messages. Garbage here can break only this queue.
 *
 * Each message has a position, counted from 0, and lies in a ring of cells.
 *
 *          first            floor       acked      received       head
 *     -------|----------------|-----------|------------|------------|--------> position
 *      freed | being freed    | unwanted  | being read | waiting    | not sent
 *                                         '-- each subscriber's place --'
 *
 * Sending. One 16-byte swap on the cell at the head publishes a message whole. So a sender that is
 * killed or stopped has either sent or not, and nobody waits for it. No variable holds the head: it
 * is the first cell that lacks its position's stamp. A sender that has seen room goes ahead even if
 * others take that room, for the ring has a spare cell for each seat.
 *
 * Freeing. A sender frees its own messages, into its own lease, once every place has passed them.
 * Its seat says which it may still have to free, and `first` passes only those that no seat claims.
 * If that holds the ring up, the daemon frees them. It does no harm if both do, since the second
 * finds the ref stale.
 *
 * Dropping. A sender raises `floor` and then reads the places. A subscriber raises `received` and
 * then reads `floor`. So either the subscriber skips the message, or the sender sees that it is
 * being read. The daemon sets such a message aside until it is acknowledged, and the ring goes on.
 *
 * Joining. The daemon puts a place in the roster, and then starts it at the head. A sender finds
 * the head, and then reads the roster. So whoever misses a new place frees nothing that it needs.
 *
 * A client that may only read the heap cannot write these pages. Its place is in a file apart,
 * which senders map too, so it can hold back or skip only its own messages.
 */
#pragma once

#include "util/arithmetic.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    QUEUE_DEFAULT_CAPACITY = 256,
    QUEUE_MAX_CAPACITY = 1 << 16,
    QUEUE_PLACES = 256,
    QUEUE_SEATS = 256,
    QUEUE_DAEMON_SEAT = 0, /* for messages that were sent by request */
    QUEUE_ASIDE = 1024,
};

/* What the roster says of a place. */
enum {
    ROSTER_UNUSED,
    ROSTER_HERE,
    ROSTER_APART /* or any higher number, which changes when the file does */
};

/* Tells those who wait for a count that it has risen. */
struct queue_bell {
    /* Odd while someone may sleep on it. A ring makes it even and wakes them in one system call, so
     * a ringer that is stopped halfway cannot make the next think that the work is done. */
    _Atomic uint32_t sleepers;
    /* If not 0, whoever takes the count this far sends the daemon an empty envelope. */
    _Atomic uint64_t wanted;
};

struct queue_place {
    alignas(64) _Atomic uint64_t acked;
    _Atomic uint64_t received;
    _Atomic uint64_t dropped;           /* of the messages before `received` */
    alignas(64) struct queue_bell mail; /* for the head */
    struct queue_bell room;             /* for `acked` */
    _Atomic uint32_t tenant;            /* the heap handle of the client that may use it */
};

struct queue_seat {
    /* The sender's unfreed messages are among these positions. */
    alignas(64) _Atomic uint64_t from;
    _Atomic uint64_t to;
    _Atomic uint64_t sending; /* a ref that may be marked as a message, and not yet in the ring */
    _Atomic uint32_t tenant;  /* the heap handle of the client that may use it */
};

/* The tag is:  size (32 bits) | stamp (23) | read-only (1) | seat (8) */
struct queue_cell {
    alignas(16) _Atomic uint64_t ref;
    _Atomic uint64_t tag;
};

struct queue_page {
    alignas(64) _Atomic uint32_t roster_version;
    _Atomic uint32_t wants_collection; /* a sender has left many bytes to the daemon */
    _Atomic uint64_t seat_count;       /* no later seat has ever been used */
    alignas(64) _Atomic uint64_t first;
    alignas(64) _Atomic uint64_t floor;
    alignas(64) _Atomic uint32_t roster[QUEUE_PLACES];
    struct queue_place places[QUEUE_PLACES];
    struct queue_seat seats[QUEUE_SEATS];
    struct queue_aside {
        _Atomic uint64_t position;
        _Atomic uint64_t ref; /* 0 if the entry is unused */
    } aside[QUEUE_ASIDE];
    struct queue_cell cells[];
};

struct queue_message {
    uint64_t ref;
    uint32_t size;
    uint8_t seat;
    bool is_read_only;
};

/* One process's view of a queue. */
struct ring {
    struct queue_page *page;
    uint32_t capacity, cell_count;
    bool drops;
    uint32_t place_count;
    struct queue_place *places[QUEUE_PLACES]; /* of the subscribers, in any order */
};

/* Both are read before the roster is. */
struct ring_moment {
    uint64_t head, floor;
};

/* The oldest message that is still wanted, and a place that wants it; or the head and NULL. */
struct ring_need {
    uint64_t position;
    struct queue_place *place;
};

/* ---- Shape ---- */

uint64_t queue_page_size(uint32_t capacity);
void ring_init(struct ring *ring, void *page, uint32_t capacity, bool drops);

/* ---- Cells ---- */

enum {
    TAG_READ_ONLY = 1 << 8,
    TAG_STAMP_SHIFT = 9
};

static inline uint32_t stamp_of(uint64_t position)
{
    return (uint32_t)(position + 1) << TAG_STAMP_SHIFT;
}

static inline bool tag_is_for(uint64_t tag, uint64_t position)
{
    return ((uint32_t)tag ^ stamp_of(position)) >> TAG_STAMP_SHIFT == 0;
}

static inline struct queue_cell *ring_cell(const struct ring *ring, uint64_t position)
{
    return &ring->page->cells[position & (ring->cell_count - 1)];
}

static inline bool ring_has(const struct ring *ring, uint64_t position)
{
    return tag_is_for(atomic_load(&ring_cell(ring, position)->tag), position);
}

/* False if the message has not been sent, or its cell has been used again. */
static inline bool ring_read(const struct ring *ring, uint64_t position,
                             struct queue_message *message)
{
    const struct queue_cell *cell = ring_cell(ring, position);
    uint64_t tag = atomic_load(&cell->tag);

    *message = (struct queue_message){atomic_load(&cell->ref), (uint32_t)(tag >> 32), (uint8_t)tag,
                                      (tag & TAG_READ_ONLY) != 0};
    return tag_is_for(tag, position) && atomic_load(&cell->tag) == tag;
}

/* ---- Sending ---- */

/* A position that was the head at some time during the call. */
uint64_t ring_head(const struct ring *ring);

static inline bool ring_head_is(const struct ring *ring, uint64_t position)
{
    return !ring_has(ring, position) && position >= atomic_load(&ring->page->first);
}

struct ring_moment ring_moment_at(const struct ring *ring, uint64_t head);
/* The queue is full when the head reaches this position, because of this place. */
struct ring_need ring_full_at(const struct ring *ring, struct ring_moment moment);
/* The ring has cells for a send while the head is below this position. */
uint64_t ring_cells_end(const struct ring *ring);
/* Publishes a message at `*position`, which was the head, or after it. Gives up only if someone
 * writes garbage as fast as it reads. */
bool ring_append(const struct ring *ring, const struct queue_message *message, uint64_t *position);
/* After a send to a queue that drops: gives up the messages that no longer fit. */
void ring_drop_excess(const struct ring *ring, uint64_t head);

/* ---- Freeing ---- */

struct ring_need ring_need(const struct ring *ring, struct ring_moment moment, uint64_t from);

/* Returns false to stop before this message. */
typedef bool ring_visit_fn(void *context, uint64_t position, const struct queue_message *message,
                           bool is_being_read);

/* Visits the messages that have been acknowledged or dropped, starting at `from`, and at most one
 * lap of them. Returns where it stopped. */
uint64_t ring_visit_spent(const struct ring *ring, struct ring_moment moment, uint64_t from,
                          ring_visit_fn *visit, void *context);
/* Moves `first` up to `limit`, or to the oldest message that a seat claims. */
void ring_pass_unclaimed(const struct ring *ring, uint64_t limit);
/* Raises a count that others raise too. */
void count_raise(_Atomic uint64_t *count, uint64_t value);

/* ---- Receiving ---- */

bool place_take_or_skip(const struct ring *ring, struct queue_place *place,
                        struct queue_message *message);

/* Receives the place's next message, if there is one. One thread at a time may use a place. */
static inline bool place_take(const struct ring *ring, struct queue_place *place,
                              struct queue_message *message)
{
    if (ring->drops)
        return place_take_or_skip(ring, place, message);

    uint64_t position = atomic_load_explicit(&place->received, memory_order_relaxed);
    if (!ring_read(ring, position, message))
        return false;
    atomic_store_explicit(&place->received, position + 1, memory_order_relaxed);
    return true;
}

static inline bool place_has_mail(const struct ring *ring, const struct queue_place *place)
{
    uint64_t position = atomic_load(&place->received);

    return ring_has(ring, position) || (ring->drops && atomic_load(&ring->page->floor) > position);
}

/* Has senders tell the daemon of the next message. Returns whether that has come already. */
static inline bool place_ask_for_mail(const struct ring *ring, struct queue_place *place)
{
    atomic_store(&place->mail.wanted, atomic_load(&place->received) + 1);
    return place_has_mail(ring, place);
}

/* With those that it has yet to find missing. */
uint64_t place_dropped(const struct ring *ring, const struct queue_place *place);

/* ---- Waiting. A sleeper arms the bell, looks once more, and sleeps with the ticket. ---- */

static inline uint32_t bell_arm(struct queue_bell *bell)
{
    return atomic_fetch_or(&bell->sleepers, 1) | 1;
}

/* May return early. The deadline is on the monotonic clock. False if it has passed. */
bool bell_sleep(struct queue_bell *bell, uint32_t ticket, uint64_t deadline);
void bell_wake(struct queue_bell *bell);

/* Call it after a sequentially consistent change to the count, which pairs with bell_arm. */
static inline void bell_ring(struct queue_bell *bell)
{
    if (atomic_load(&bell->sleepers) & 1)
        bell_wake(bell);
}

/* Whether the daemon must hear that the count has reached `count`. The ringer keeps `*told`, so
 * that it tells once. */
static inline bool bell_concerns_daemon(const struct queue_bell *bell, uint64_t count,
                                        uint64_t *told)
{
    uint64_t wanted = atomic_load(&bell->wanted);

    if (wanted == *told || wanted > count)
        return false;
    *told = wanted;
    return wanted != 0;
}
