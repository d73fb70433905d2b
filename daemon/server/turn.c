#include "daemon/server/turn.h"

#include "daemon/model/hooks.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/requests/request.h"
#include "proto/spin.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 << 10,
    OUTPUT_HIGH = 64 << 10,
    TURN_MS = 2,
    SLOW_TURN_MS = 8,
    USER_PASS_MS = 4,
    COMPANY_MS = 100,
};

static struct buffer shared_input, shared_output;
static TAILQ_HEAD(, connection) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static uv_timer_t wait_timer;
static uv_idle_t wait_idle, spin_idle;
static uv_check_t after_poll;
static struct spin spin;
static struct connection *serving;
static bool has_served;
static uint64_t pass = 1;

/* The latest turn, and the latest of any other connection. */
static const struct connection *latest;
static uint64_t latest_ms, other_ms, rest_until_ms;

static void turn_take(struct connection *connection, bool readable);
static void waiting_schedule(void);

bool turn_is_serving(const struct connection *connection)
{
    return connection == serving;
}

void turn_forget(struct connection *connection)
{
    if (connection->waiting)
        TAILQ_REMOVE(&waiting, connection, link);
    connection->waiting = false;
}

static struct connection *waiting_first_due(void)
{
    struct connection *connection;
    uint64_t now = now_ms();

    TAILQ_FOREACH (connection, &waiting, link)
        if (connection->not_before_ms <= now)
            break;
    return connection;
}

static void on_wait_idle(uv_idle_t *idle)
{
    struct connection *connection = waiting_first_due();

    (void)idle;
    if (connection) {
        turn_forget(connection);
        turn_take(connection, false);
    }
    waiting_schedule();
}

static void on_wait_timer(uv_timer_t *timer)
{
    (void)timer;
    waiting_schedule();
}

static void waiting_schedule(void)
{
    if (waiting_first_due()) {
        uv_idle_start(&wait_idle, on_wait_idle);
        return;
    }
    uv_idle_stop(&wait_idle);
    if (!TAILQ_EMPTY(&waiting))
        uv_timer_start(&wait_timer, on_wait_timer, 1, 0);
}

static void turn_wait(struct connection *connection)
{
    connection_poll(connection, 0);
    connection->waiting = true;
    TAILQ_INSERT_TAIL(&waiting, connection, link);
    uv_idle_start(&wait_idle, on_wait_idle);
}

static bool connection_is_asleep(const struct connection *connection)
{
    return connection->postponed && !connection->muted && connection->client &&
           connection->client->sleeper;
}

static void client_wake(struct client *client)
{
    struct connection *connection = client->resumed ? client->resumed : client->lifeline;

    if (connection && connection != serving && connection->events == UV_DISCONNECT)
        turn_wait(connection);
}

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR || errno == ENOMEM || errno == ENOBUFS;
}

/* Each of these returns false if the connection is lost. */

/* The kernel takes no more descriptors from the daemon's user, so the reply becomes a refusal. */
static void descriptor_withdraw(struct connection *connection, struct buffer *output)
{
    refuse_errno("send a descriptor");
    output->end -= connection->descriptor_reply_size;
    refusal_put(output, connection->descriptor_id);
}

static bool turn_write(struct connection *connection, struct buffer *output)
{
    if (buffer_length(output) == 0)
        return true;
    if (buffer_send(output, connection->socket, connection->descriptor, MSG_DONTWAIT) < 0) {
        if (errno != ETOOMANYREFS)
            return would_block();
        descriptor_withdraw(connection, output);
    }
    if (connection->descriptor >= 0)
        close(connection->descriptor);
    connection->descriptor = -1;
    return true;
}

static bool turn_read(struct connection *connection, struct buffer *input)
{
    if (!buffer_reserve(input, READ_SIZE))
        return true;

    ssize_t received = buffer_receive(input, connection->socket, NULL, MSG_DONTWAIT);
    size_t skipped = min_u64(connection->to_skip, buffer_length(input));

    input->start += skipped;
    connection->to_skip -= skipped;
    return received > 0 || (received < 0 && would_block());
}

/* Refuses a long request that has begun to arrive, if too many of the user's bytes are waiting. */
static void turn_admit_partial(struct connection *connection, struct buffer *input)
{
    size_t size = envelope_size(input);
    struct request request;

    if (size <= SHORT_ENVELOPE || buffer_length(input) < READ_SIZE / 2 ||
        user_may_buffer(connection->user))
        return;

    /* Decoding fails, but only after it has read the id. */
    struct refusal reason = refusal;
    request_decode(&request, NULL,
                   (ProtobufCBinaryData){buffer_length(input) - ENVELOPE_PREFIX,
                                         input->data + input->start + ENVELOPE_PREFIX});
    refusal = reason;
    refusal_put(&shared_output, request.message.id);
    connection->to_skip = size - buffer_length(input);
    input->start = input->end;
}

static bool turn_serve(struct connection *connection, struct buffer *input, uint64_t start_ms)
{
    ProtobufCBinaryData envelope;
    enum envelope_status status;

    while ((status = envelope_take(input, MAX_REQUEST, &envelope)) == ENVELOPE_READY) {
        connection_serve(connection, envelope, &shared_output);
        if (connection->postponed) {
            input->start -= ENVELOPE_PREFIX + envelope.len;
            connection->not_before_ms = connection_is_asleep(connection) ? 0 : now_ms() + 1;
        }
        if (connection->postponed || connection->closing || connection->descriptor >= 0 ||
            shared_output.end > OUTPUT_HIGH || now_ms() - start_ms >= TURN_MS)
            break;
    }
    if (status == ENVELOPE_PARTIAL)
        turn_admit_partial(connection, input);
    if (status != ENVELOPE_TOO_LARGE)
        return !connection->closing;
    refuse(HEAPD__ERROR__LIMIT, "a frame is larger than the limit of %d bytes", MAX_REQUEST);
    connection_log_refusal(connection, LOG_WARNING);
    refusal_put(&shared_output, 0);
    return false;
}

static bool buffer_keep_rest(struct buffer *own, struct buffer *shared)
{
    bool kept = buffer_append(own, shared->data + shared->start, buffer_length(shared));

    shared->start = shared->end = 0;
    if (own->data && buffer_length(own) == 0)
        buffer_deinit(own);
    return kept;
}

static bool turn_keep_rest(struct connection *connection)
{
    bool kept_input = buffer_keep_rest(&connection->input, &shared_input);
    bool kept_output = buffer_keep_rest(&connection->output, &shared_output);

    charge_set(&connection->charges.buffers, &connection->user->buffers,
               connection->input.capacity + connection->output.capacity, 0);
    if (kept_input && kept_output)
        return true;
    /* The stream has lost bytes. A client that can resume sends its request again. */
    if (!connection->client || !connection->client->kept->resumable)
        return false;
    connection_mute(connection);
    return true;
}

static bool turn_listen_to_muted(struct connection *connection)
{
    bool alive = turn_read(connection, &shared_input);

    shared_input.start = shared_input.end = 0;
    leases_wake(connection->client);
    return alive;
}

static bool has_whole_envelope(const struct connection *connection)
{
    struct buffer input = connection->input;
    ProtobufCBinaryData envelope;

    return envelope_take(&input, MAX_REQUEST, &envelope) != ENVELOPE_PARTIAL;
}

static bool turn_exchange(struct connection *connection, bool readable, uint64_t start_ms)
{
    struct buffer *input = connection->input.data ? &connection->input : &shared_input;

    if (connection->muted)
        return turn_listen_to_muted(connection);
    if (buffer_length(&connection->output) > 0)
        return turn_write(connection, &connection->output) && turn_keep_rest(connection);

    bool alive =
        (!readable || turn_read(connection, input)) && turn_serve(connection, input, start_ms);
    alive &= turn_write(connection, &shared_output);
    return turn_keep_rest(connection) && alive;
}

/* Slow turns line up one behind the other, so that together they get half of the loop. The coarse
 * clock may move 10 ms in the shortest turn, so their length is taken from the exact one. */
static void turn_account(struct connection *connection, uint64_t start_ms, uint64_t length_ms)
{
    uint64_t now = now_ms();

    if (connection != latest)
        other_ms = latest_ms;
    latest = connection;
    latest_ms = now;
    if (length_ms >= SLOW_TURN_MS && start_ms - other_ms < COMPANY_MS) {
        rest_until_ms = max_u64(rest_until_ms + length_ms, now) + length_ms;
        connection->not_before_ms = rest_until_ms;
    }
}

static void turn_take(struct connection *connection, bool readable)
{
    uint64_t start_ms = now_ms();
    uint64_t start_ns = clock_now();

    serving = connection;
    bool alive = turn_exchange(connection, readable, start_ms);
    serving = NULL;
    has_served = true;

    struct user *user = connection->user;
    if (!alive)
        connection_lose(connection);

    uint64_t length_ns = clock_now() - start_ns;
    user->turns.spent_ns += length_ns;
    if (!alive)
        return;
    turn_account(connection, start_ms, length_ns / NS_PER_MS);
    if (buffer_length(&connection->output) > 0)
        connection_poll(connection, UV_WRITABLE);
    else if (connection_is_asleep(connection))
        connection_poll(connection, UV_DISCONNECT);
    else if (has_whole_envelope(connection) || connection->not_before_ms > latest_ms)
        turn_wait(connection);
    else
        connection_poll(connection, UV_READABLE);
}

/* A connection that is passed over stays ready, so the next pass brings it up again. */
static bool turn_is_due(struct connection *connection)
{
    struct user_turns *turns = &connection->user->turns;

    if (turns->pass != pass)
        *turns = (struct user_turns){.pass = pass, .round = turns->round + !turns->has_deferred};
    if (connection->round == turns->round)
        return false;
    turns->has_deferred = turns->spent_ns >= USER_PASS_MS * NS_PER_MS;
    if (!turns->has_deferred)
        connection->round = turns->round;
    return !turns->has_deferred;
}

void turn_on_ready(uv_poll_t *poll, int status, int events)
{
    if (status < 0 || events & UV_DISCONNECT)
        connection_lose(poll->data);
    else if (turn_is_due(poll->data))
        turn_take(poll->data, events & UV_READABLE);
}

static void on_spin_idle(uv_idle_t *idle)
{
    (void)idle;
}

/* While an idle handle is active, libuv polls without sleeping. */
static void on_after_poll(uv_check_t *check)
{
    bool spinning = uv_is_active((uv_handle_t *)&spin_idle);

    (void)check;
    spin.window_ns = settings->poll_us * 1000;
    if (has_served ? spin_begin(&spin) : spinning && spin_continue(&spin))
        uv_idle_start(&spin_idle, on_spin_idle);
    else
        uv_idle_stop(&spin_idle);
    has_served = false;
    pass++;
}

bool turns_init(void)
{
    hooks.wake = client_wake;
    uv_timer_init(uv_default_loop(), &wait_timer);
    uv_idle_init(uv_default_loop(), &wait_idle);
    uv_idle_init(uv_default_loop(), &spin_idle);
    uv_check_init(uv_default_loop(), &after_poll);
    uv_check_start(&after_poll, on_after_poll);
    return (buffer_reserve(&shared_input, READ_SIZE) &&
            buffer_reserve(&shared_output, OUTPUT_HIGH + MAX_REQUEST)) ||
           refuse_errno("make its buffers");
}
