/* What the greeds share. */
#include "tests/greed/contest/greedy.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    OWN_BLOCK_SIZE = 100000
};

void greedy_init(struct greedy *greedy, unsigned number)
{
    greedy->rng = rng_seed(number);
    greedy->client = client_new();
    greedy->limits = status_of(greedy->client);
    greedy->heap = must_open(greedy->client, "first", 0);
    greedy->block = pattern_new(greedy->heap, OWN_BLOCK_SIZE, 1);
    wire_init(&greedy->noisy, test_daemon_connect(server), NULL);
    wire_hello(&greedy->noisy, 0);
    wire_open(&greedy->noisy, "noise", 0);
}

void greedy_check(struct greedy *greedy)
{
    OK(heapd_sync(greedy->client));
    REQUIRE(listing_of(greedy->client)->heap_count > 0);
    if (greedy->block) {
        pattern_expect(greedy->block, OWN_BLOCK_SIZE, 1);
        OK(heapd_ref_free(greedy->heap, heapd_share(greedy->heap, greedy->block)));
        greedy->block = NULL;
    }
}

static bool error_is_shortage(int error)
{
    return error == HEAPD_E_LIMIT || error == HEAPD_E_QUOTA || error == HEAPD_E_HEAP_FULL ||
           error == HEAPD_E_SYSTEM;
}

bool greedy_granted(int result, const char *call)
{
    if (result && !error_is_shortage(result))
        test_fail("%s gave %s: %s", call, heapd_error_name(result), heapd_last_message());
    return !result;
}

bool greedy_ask(struct wire *wire, Heapd__Request__BodyCase kind, void *body)
{
    int error = -(int)wire_call(wire, kind, body);

    if (error && !error_is_shortage(error))
        test_fail("%s: %s", wire_request_field(kind)->name, wire->reply.refusal->message);
    return !error;
}

struct wire *greedy_wire(void)
{
    struct wire *wire = malloc(sizeof(*wire));

    wire_init(wire, test_daemon_connect(server), NULL);
    if (wire_try_hello(wire, 0))
        return wire;
    wire_deinit(wire);
    free(wire);
    return NULL;
}

heapd_heap *greedy_heap(const char *name)
{
    heapd_client *client;
    heapd_heap *heap;

    return GRANTED(heapd_connect(NULL, NULL, &client)) &&
                   GRANTED(heapd_open(client, name, HEAPD_CREATE, NULL, &heap))
               ? heap
               : NULL;
}

const char *greedy_name(const char *prefix, uint64_t number)
{
    static char name[HEAPD_NAME_SIZE];

    snprintf(name, sizeof(name), "%s-%" PRIu64, prefix, number);
    return name;
}
