/* The lease path of a load test: clients that call the library, as programs do. */
#include <stdlib.h>

#include "tools/bench/exchange.h"
#include "tools/bench/worker.h"
#include "util/clock.h"

/* Reading the clock takes longer than a call that makes no request, so each timed call is followed
 * by some that are not: an even number, so that allocates and frees take turns at being timed. */
enum {
    UNTIMED_CALLS = 64
};

struct client {
    struct actor actor;
    heapd_client *connection;
    heapd_heap *heap;
    heapd_space *space;
    struct exchange exchange;
    heapd_snapshot_block *snapshot;
    size_t snapshot_capacity;
};

static int block_allocate(struct client *client)
{
    struct kept_block block = {.size = actor_next_size(&client->actor)};

    block.payload = heapd_malloc(client->heap, block.size);
    client->actor.crowded = !block.payload;
    if (!block.payload)
        return heapd_last_error();
    actor_keep(&client->actor, block, block.payload);
    return 0;
}

static int block_free(struct client *client)
{
    struct kept_block block = actor_drop(&client->actor);

    actor_check(&client->actor, &block, block.payload);
    return heapd_free(client->heap, block.payload);
}

static int block_share(struct client *client)
{
    struct kept_block *shared = &client->actor.shared;

    shared->size = actor_next_size(&client->actor);
    void *payload = heapd_malloc(client->heap, shared->size);
    shared->ref = payload ? heapd_share(client->heap, payload) : 0;
    if (!shared->ref)
        return heapd_last_error();
    actor_stamp(&client->actor, shared, payload);
    return 0;
}

static int block_hold(struct client *client)
{
    void *payload;
    int error = heapd_hold(client->heap, client->actor.shared.ref, &payload, NULL);

    if (!error)
        actor_check(&client->actor, &client->actor.shared, payload);
    return error;
}

/* A new page must read zero, although the one before it was written to. */
static int guest_control(struct client *client, bool allocate)
{
    uint32_t permissions = allocate ? HEAPD_PERM_READ | HEAPD_PERM_WRITE : 0;
    heapd_answer answer;
    uint32_t word;
    int error = heapd_control_memory(client->space, allocate ? HEAPD_OP_ALLOC : HEAPD_OP_FREE,
                                     ACTOR_GUEST_PAGE, 0, HEAPD_PAGE_SIZE, permissions, &answer);

    if (error || answer.result)
        return error ? error : HEAPD_E_FAULT;
    if (allocate && client->actor.plan->check_all)
        client->actor.tally->damaged += heapd_load32(client->space, ACTOR_GUEST_PAGE, &word) ||
                                        word ||
                                        heapd_store32(client->space, ACTOR_GUEST_PAGE, UINT32_MAX);
    return 0;
}

/* Its blocks must cover the committed extent exactly. */
static int snapshot_check(struct client *client)
{
    heapd_snapshot_summary summary;
    int error;

    while ((error = heapd_snapshot(client->heap, &summary, client->snapshot,
                                   client->snapshot_capacity)) == HEAPD_E_BUFFER) {
        free(client->snapshot);
        client->snapshot = calloc(2 * summary.block_count, sizeof(*client->snapshot));
        client->snapshot_capacity = client->snapshot ? 2 * summary.block_count : 0;
        if (!client->snapshot)
            return HEAPD_E_SYSTEM;
    }
    if (error)
        return error;
    uint64_t covered = summary.metadata_size;
    for (size_t i = 0; i < summary.block_count && client->snapshot[i].offset == covered; i++)
        covered += client->snapshot[i].size;
    client->actor.tally->damaged += covered != summary.committed;
    return 0;
}

static int action_do(struct client *client, enum action action)
{
    switch (action) {
    case ACTION_ALLOCATE:
        return block_allocate(client);
    case ACTION_FREE:
        return block_free(client);
    case ACTION_HOLD:
        return block_hold(client);
    case ACTION_RELEASE:
        return heapd_release(client->heap, client->actor.shared.ref);
    case ACTION_SNAPSHOT:
        return snapshot_check(client);
    case ACTION_EXCHANGE:
        return exchange_act(&client->exchange);
    default:
        return guest_control(client, action == ACTION_GUEST_ALLOCATE);
    }
}

/* False if there was nothing to do. */
static bool client_act(struct worker *worker, struct client *client)
{
    int error = action_do(client, actor_next(&client->actor));

    if (error == HEAPD_E_TIMEOUT && actor_exchanges(&client->actor))
        return false;
    tally_outcome(&worker->tally, error);
    if (error == HEAPD_E_GONE || error == HEAPD_E_NO_DAEMON)
        worker_fail(worker, error, "%s", heapd_last_message());
    return true;
}

static int client_prepare(struct client *client)
{
    const struct plan *plan = client->actor.plan;
    heapd_client_options options = {
        .struct_size = sizeof(options), .label = PLAN_LABEL, .quota = plan->quota};
    char space[HEAPD_NAME_SIZE];
    int error = heapd_connect(plan->socket_path, &options, &client->connection);

    if (!error)
        error = heapd_open(client->connection, plan->heap, 0, NULL, &client->heap);
    if (!error && actor_needs_shared_block(&client->actor))
        error = block_share(client);
    if (!error && actor_exchanges(&client->actor))
        error = exchange_init(&client->exchange, &client->actor, client->heap);
    actor_name_space(&client->actor, space);
    if (!error && actor_needs_space(&client->actor))
        error = heapd_space_create(client->connection, space, NULL, &client->space);
    while (!error && plan->workload == WORKLOAD_SNAPSHOT && client->actor.block_count < plan->live)
        error = block_allocate(client);
    return error;
}

static bool client_open(struct worker *worker, void *memory, uint32_t index)
{
    struct client *client = memory;

    if (!actor_init(&client->actor, worker->plan, &worker->tally, index))
        return worker_fail(worker, HEAPD_E_SYSTEM, "out of memory");
    int error = client_prepare(client);
    return !error || worker_fail(worker, error, "%s", heapd_last_message());
}

static void client_close(void *memory)
{
    struct client *client = memory;

    heapd_disconnect(client->connection);
    actor_deinit(&client->actor);
    free(client->snapshot);
}

static void clients_drive(struct worker *worker)
{
    const struct plan *plan = worker->plan;
    const unsigned untimed = plan->workload == WORKLOAD_HEAP && !plan->rate ? UNTIMED_CALLS : 0;
    struct client *clients = worker->clients;

    for (uint64_t now_ns; worker_goes_on(worker, now_ns = clock_now());) {
        struct client *client = &clients[worker->issued % worker->client_count];
        uint64_t due_ns = plan->rate ? worker_due(worker) : now_ns;

        if (due_ns > now_ns) {
            worker_doze(worker, -1, due_ns);
            continue;
        }
        worker->issued++;
        if (client_act(worker, client))
            tally_latency(&worker->tally, clock_now() - due_ns);
        for (unsigned i = 0; i < untimed; i++)
            client_act(worker, client);
    }
}

const struct driver lease_driver = {sizeof(struct client), client_open, clients_drive,
                                    client_close};
