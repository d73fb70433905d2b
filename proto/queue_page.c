/* What the library and the daemon both do to a queue's pages. Whatever the pages hold, every loop
 * ends and every access stays inside them. */
#include "proto/queue_page.h"

#include "util/clock.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The first x86-64 processors lacked the 16-byte swap, so the compiler must be told to use it. */
#ifdef __x86_64__
#define USES_WIDE_SWAP __attribute__((target("cx16")))
#else
#define USES_WIDE_SWAP
#endif

enum {
    HEAD_SEARCHES = 8,
    MAX_LOST_RACES = 1 << 16,
};

/* A whole queue of waiting messages, as many again that are being freed, and the seats' spares. */
static uint32_t cell_count_for(uint32_t capacity)
{
    return UINT32_C(2) << log2_floor(2 * capacity + QUEUE_SEATS - 1);
}

uint64_t queue_page_size(uint32_t capacity)
{
    return sizeof(struct queue_page) + cell_count_for(capacity) * sizeof(struct queue_cell);
}

void ring_init(struct ring *ring, void *page, uint32_t capacity, bool drops)
{
    *ring = (struct ring){
        .page = page, .capacity = capacity, .cell_count = cell_count_for(capacity), .drops = drops};
}

void count_raise(_Atomic uint64_t *count, uint64_t value)
{
    uint64_t seen = atomic_load(count);

    for (int tries = 0; seen < value && tries < MAX_LOST_RACES; tries++)
        if (atomic_compare_exchange_strong(count, &seen, value))
            return;
}

/* ---- Sending ---- */

static uint64_t head_search(const struct ring *ring, uint64_t position)
{
    for (uint32_t step = ring->cell_count / 2; step > 0; step /= 2)
        if (ring_has(ring, position + step - 1))
            position += step;
    return position;
}

/* A cell that is used again during the search looks unsent, but by then `first` has passed it. */
uint64_t ring_head(const struct ring *ring)
{
    uint64_t first = atomic_load(&ring->page->first);

    for (int tries = 0; tries < HEAD_SEARCHES; tries++) {
        uint64_t head = head_search(ring, first);

        first = atomic_load(&ring->page->first);
        if (head >= first)
            return head;
    }
    return first;
}

struct ring_moment ring_moment_at(const struct ring *ring, uint64_t head)
{
    return (struct ring_moment){head, ring->drops ? atomic_load(&ring->page->floor) : 0};
}

struct ring_need ring_full_at(const struct ring *ring, struct ring_moment moment)
{
    struct ring_need need = ring_need(ring, moment, moment.floor);

    need.position += ring->capacity;
    return need;
}

uint64_t ring_cells_end(const struct ring *ring)
{
    return atomic_load(&ring->page->first) + ring->cell_count - QUEUE_SEATS;
}

/* ThreadSanitizer would stand a lock of its own in for the swap, which no other process takes. */
USES_WIDE_SWAP __attribute__((no_sanitize("thread"))) static bool
cell_swap(struct queue_cell *cell, const uint64_t from[2], const uint64_t to[2])
{
    __extension__ union {
        uint64_t halves[2];
        unsigned __int128 whole;
    } before = {{from[0], from[1]}}, after = {{to[0], to[1]}}, *place = (void *)cell;

    return __sync_bool_compare_and_swap(&place->whole, before.whole, after.whole);
}

USES_WIDE_SWAP bool ring_append(const struct ring *ring, const struct queue_message *message,
                                uint64_t *position)
{
    struct queue_seat *seat = &ring->page->seats[message->seat];
    uint64_t facts =
        (uint64_t)message->size << 32 | (message->is_read_only ? TAG_READ_ONLY : 0) | message->seat;

    for (uint32_t tries = 0; tries < ring->cell_count + MAX_LOST_RACES; tries++) {
        struct queue_cell *cell = ring_cell(ring, *position);
        uint64_t old[2] = {atomic_load(&cell->ref), atomic_load(&cell->tag)};
        uint64_t first = atomic_load(&ring->page->first);

        if (*position < first || tag_is_for(old[1], *position)) {
            *position = max_u64(first, *position + 1);
            continue;
        }
        /* The swap orders this, so whoever sees the message sees the seat's claim to it. */
        atomic_store_explicit(&seat->to, *position + 1, memory_order_relaxed);
        if (cell_swap(cell, old, (uint64_t[]){message->ref, facts | stamp_of(*position)}))
            return true;
    }
    return false;
}

void ring_drop_excess(const struct ring *ring, uint64_t head)
{
    if (ring->drops)
        count_raise(&ring->page->floor, room_under(head, ring->capacity));
}

/* ---- Freeing ---- */

static uint64_t place_need(const struct queue_place *place, uint64_t floor, uint64_t from)
{
    uint64_t oldest = max_u64(atomic_load(&place->acked), from);

    return oldest >= floor || atomic_load(&place->received) > oldest ? oldest : floor;
}

struct ring_need ring_need(const struct ring *ring, struct ring_moment moment, uint64_t from)
{
    struct ring_need need = {moment.head, NULL};

    for (uint32_t i = 0; i < ring->place_count; i++) {
        uint64_t position = place_need(ring->places[i], moment.floor, from);

        if (position < need.position)
            need = (struct ring_need){position, ring->places[i]};
    }
    return need;
}

uint64_t ring_visit_spent(const struct ring *ring, struct ring_moment moment, uint64_t from,
                          ring_visit_fn *visit, void *context)
{
    uint64_t end = from + min_u64(room_under(moment.head, from), ring->cell_count);
    uint64_t needed = ring_need(ring, moment, from).position;
    uint64_t position = from;

    for (; position < end; position++) {
        struct queue_message message;

        if (position > needed)
            needed = ring_need(ring, moment, position).position;
        if (position == needed && position >= moment.floor)
            break;
        if (ring_read(ring, position, &message) &&
            !visit(context, position, &message, position == needed))
            break;
    }
    return position;
}

void ring_pass_unclaimed(const struct ring *ring, uint64_t limit)
{
    struct queue_page *page = ring->page;
    uint64_t first = atomic_load(&page->first);
    uint64_t seat_count = min_u64(atomic_load(&page->seat_count), QUEUE_SEATS);

    for (uint64_t i = 0; i < seat_count && limit > first; i++) {
        uint64_t to = atomic_load(&page->seats[i].to);
        uint64_t from = max_u64(atomic_load(&page->seats[i].from), first);

        if (from < to)
            limit = min_u64(limit, from);
    }
    count_raise(&page->first, limit);
}

/* ---- Receiving ---- */

static void place_skip(struct queue_place *place, uint64_t position, uint64_t floor)
{
    if (atomic_load(&place->acked) == position)
        atomic_store(&place->acked, floor);
    atomic_store(&place->received, floor);
    atomic_fetch_add(&place->dropped, floor - position);
}

bool place_take_or_skip(const struct ring *ring, struct queue_place *place,
                        struct queue_message *message)
{
    uint64_t position = atomic_load_explicit(&place->received, memory_order_relaxed);

    for (int tries = 0; tries < MAX_LOST_RACES; tries++) {
        bool found = ring_read(ring, position, message);

        if (found)
            atomic_store(&place->received, position + 1);

        uint64_t floor = atomic_load(&ring->page->floor);
        if (floor <= position)
            return found;
        place_skip(place, position, floor);
        position = floor;
    }
    return false;
}

uint64_t place_dropped(const struct ring *ring, const struct queue_place *place)
{
    uint64_t dropped = atomic_load(&place->dropped);

    return dropped + room_under(ring_moment_at(ring, 0).floor, atomic_load(&place->received));
}

/* ---- Waiting ---- */

bool bell_sleep(struct queue_bell *bell, uint32_t ticket, uint64_t deadline)
{
    struct timespec until = timespec_of(deadline);

    return syscall(SYS_futex, &bell->sleepers, FUTEX_WAIT_BITSET, ticket, &until, NULL,
                   FUTEX_BITSET_MATCH_ANY) == 0 ||
           errno != ETIMEDOUT;
}

void bell_wake(struct queue_bell *bell)
{
    syscall(SYS_futex, &bell->sleepers, FUTEX_WAKE_OP, INT_MAX, NULL, &bell->sleepers,
            FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 0));
}
