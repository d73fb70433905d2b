/* Greed for what is counted: descriptors, places in the store, rows of tables, and buffers. */
#include <sys/socket.h>

#include "tests/greed/contest/greedy.h"
#include "tests/support/guest.h"

enum {
    SMALL_RESERVE = 1 << 20,
    HEAPS_EACH = 8,
};

/* The handle of a heap that is made if need be, or 0. */
static uint32_t heap_take(struct wire *wire, const char *name, uint64_t reserve, bool read_only)
{
    Heapd__Open open = {
        .name = bytes_of(name), .create = !read_only, .read_only = read_only, .reserve = reserve};

    return greedy_ask(wire, BODY(OPEN), &open) ? wire->reply.opened->heap : 0;
}

void greed_for_connections(struct greedy *greedy)
{
    while (greedy_wire())
        continue;
    /* These never say hello. */
    for (uint64_t i = 0; i < greedy->limits.max_connections; i++)
        REQUIRE(test_daemon_connect(server) >= 0);
}

void greed_for_leases(struct greedy *greedy)
{
    (void)greedy;
    for (struct wire *wire; (wire = greedy_wire());) {
        for (uint64_t i = 0; i < HEAPS_EACH; i++) {
            uint32_t heap = heap_take(wire, greedy_name("leased", i), 0, false);

            if (heap)
                greedy_ask(wire, BODY(MAP_LEASE), &(Heapd__Handle){.heap = heap});
        }
    }
}

/* Returns how many it made. */
static uint64_t heaps_take(uint64_t reserve)
{
    struct wire *wire = greedy_wire();
    uint64_t count = 0;

    while (wire && heap_take(wire, greedy_name("heap", count), reserve, false))
        count++;
    return count;
}

void greed_for_heaps(struct greedy *greedy)
{
    (void)greedy;
    heaps_take(SMALL_RESERVE);
}

void greed_for_address_space(struct greedy *greedy)
{
    (void)greedy;
    heaps_take(MIB(64 << 10));
}

/* Half of the user's heaps, so that there is room for clients, each of which opens them twice. */
void greed_for_attachments(struct greedy *greedy)
{
    bool is_granted = true;

    for (struct wire *wire; is_granted && (wire = greedy_wire());)
        for (uint64_t i = 0; is_granted && i < greedy->limits.max_heaps; i++)
            is_granted = heap_take(wire, greedy_name("heap", i / 2), SMALL_RESERVE, i % 2);
}

void greed_for_names(struct greedy *greedy)
{
    void *block;

    for (uint64_t i = 0;
         GRANTED(RESULT_OF(block = heapd_malloc(greedy->heap, 1))) &&
         GRANTED(RESULT_OF(heapd_publish(greedy->heap, greedy_name("name", i), block)));
         i++)
        continue;
}

void greed_for_holds(struct greedy *greedy)
{
    heapd_block block;

    while (GRANTED(heapd_ref_alloc(greedy->heap, 1, 0, false, &block)) &&
           GRANTED(heapd_hold(greedy->heap, block.ref, NULL, NULL)))
        continue;
}

void greed_for_watches(struct greedy *greedy)
{
    heapd_watch *watch;

    while (GRANTED(heapd_watch_names(greedy->heap, NULL, &watch)))
        continue;
}

void greed_for_spaces(struct greedy *greedy)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_CUSTOM, HEAPD_SPACE_OWNERLESS);
    heapd_space *space;

    options.budget = PAGE;
    for (uint64_t i = 0;
         GRANTED(heapd_space_create(greedy->client, greedy_name("space", i), &options, &space));
         i++)
        heapd_space_close(space);
}

/* The first queue gets all the subscribers that it may have. */
void greed_for_queues(struct greedy *greedy)
{
    heapd_queue *queue;
    heapd_subscriber *subscriber;

    for (uint64_t i = 0;
         GRANTED(heapd_queue_open(greedy->heap, greedy_name("queue", i), NULL, &queue)); i++)
        while (GRANTED(heapd_subscribe(queue, NULL, &subscriber)) && i == 0)
            continue;
}

/* Sends what the socket takes, since the daemon may have stopped reading. */
static void wire_push(struct wire *wire)
{
    buffer_send(&wire->output, wire->socket, -1, MSG_DONTWAIT);
    buffer_deinit(&wire->output);
    wire->output = (struct buffer){0};
}

/* Each client asks for a large reply that it never reads, or sends half of a large request. */
void greed_for_unread_replies(struct greedy *greedy)
{
    static unsigned char bytes[MAX_TRANSFER];
    heapd_block block;

    OK(heapd_ref_alloc(greedy->heap, MAX_TRANSFER, 0, false, &block));
    for (struct wire *wire; (wire = greedy_wire());) {
        uint32_t heap = heap_take(wire, "first", 0, false);

        if (rng_below(&greedy->rng, 2)) {
            wire_put(wire, BODY(READ),
                     &(Heapd__Read){.heap = heap, .ref = block.ref, .length = MAX_TRANSFER});
        } else {
            wire_put(
                wire, BODY(WRITE),
                &(Heapd__Write){.heap = heap, .ref = block.ref, .data = {sizeof(bytes), bytes}});
            wire->output.end--;
        }
        wire_push(wire);
    }
}

/* A descriptor in flight counts against the daemon until its receiver reads it or closes. These
 * clients only shut down, so each ends and makes room for the next. */
void greed_for_unread_descriptors(struct greedy *greedy)
{
    struct wire *wire;

    for (uint64_t i = 0; i < 2 * greedy->limits.max_connections && (wire = greedy_wire()); i++) {
        wire_put(wire, BODY(MAP_HEAP), &(Heapd__Handle){.heap = heap_take(wire, "first", 0, true)});
        wire_push(wire);
        REQUIRE(recv(wire->socket, &(char){0}, 1, MSG_PEEK) == 1);
        REQUIRE(shutdown(wire->socket, SHUT_RDWR) == 0);
    }
}
