#include "daemon/server/connection.h"

#include "daemon/model/hooks.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/model/teardown.h"
#include "daemon/requests/request.h"
#include "daemon/server/turn.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* Most peers close within a moment, so the checks start soon, and then slow down. */
enum {
    FIRST_UNREAD_CHECK_MS = 2,
    MOST_UNREAD_CHECK_MS = 1000
};

/* A descriptor counts against the daemon's limit until the peer reads it or closes its socket. So
 * the socket of a closed connection is kept until then, and its user goes on paying. */
struct unread {
    int socket;
    struct charge charges;
    LIST_ENTRY(unread) link;
};

static LIST_HEAD(, unread) unreads;
static uv_timer_t unread_timer;
static struct refusal standing_refusal;

static bool socket_has_unread(int socket)
{
    int unread = 0;

    /* An empty queue can still show one byte of the kernel's own accounting. */
    return ioctl(socket, SIOCOUTQ, &unread) < 0 || unread > 1;
}

static void on_unread_check(uv_timer_t *timer)
{
    for (struct unread *unread = LIST_FIRST(&unreads), *next; unread; unread = next) {
        next = LIST_NEXT(unread, link);
        if (socket_has_unread(unread->socket))
            continue;
        LIST_REMOVE(unread, link);
        CHARGES_END(unread->charges);
        close(unread->socket);
        free(unread);
    }
    uv_timer_set_repeat(timer, min_u64(2 * uv_timer_get_repeat(timer), MOST_UNREAD_CHECK_MS));
    if (LIST_EMPTY(&unreads))
        uv_timer_stop(timer);
}

static void socket_close_when_read(const struct connection *connection)
{
    struct unread *unread = connection->sent_descriptor && socket_has_unread(connection->socket)
                                ? calloc(1, sizeof(*unread))
                                : NULL;

    if (!unread) {
        close(connection->socket);
        return;
    }
    unread->socket = connection->socket;
    user_add(connection->user, USER_UNREAD, &unread->charges, COST_CONNECTION);
    if (LIST_EMPTY(&unreads))
        uv_timer_start(&unread_timer, on_unread_check, FIRST_UNREAD_CHECK_MS,
                       FIRST_UNREAD_CHECK_MS);
    LIST_INSERT_HEAD(&unreads, unread, link);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;

    if (--connection->open_handles == 0)
        free(connection);
}

static void connection_forget_process(struct connection *connection)
{
    if (connection->process < 0)
        return;
    uv_close((uv_handle_t *)&connection->process_poll, on_handle_closed);
    close(connection->process);
    connection->process = -1;
}

static void connection_close(struct connection *connection)
{
    turn_forget(connection);
    CHARGES_END(connection->charges);
    credentials_deinit(&connection->credentials);
    buffer_deinit(&connection->input);
    buffer_deinit(&connection->output);
    if (connection->descriptor >= 0)
        close(connection->descriptor);
    /* The store may hold the socket for a moment longer. */
    shutdown(connection->socket, SHUT_RDWR);
    uv_close((uv_handle_t *)&connection->socket_poll, on_handle_closed);
    socket_close_when_read(connection);
    connection_forget_process(connection);
}

/* Closes a connection whose client has no more use for it. NULL is fine. */
static void connection_release(struct connection *connection)
{
    if (!connection)
        return;
    connection->client = NULL;
    connection->closing = true;
    if (!turn_is_serving(connection))
        connection_close(connection);
}

static void socket_send_refusal(int socket)
{
    unsigned char bytes[2 * sizeof(refusal)];
    struct buffer output = {.data = bytes, .capacity = sizeof(bytes)};

    refusal_put(&output, 0);
    buffer_send(&output, socket, -1, MSG_DONTWAIT);
}

static void client_hang_up(struct client *client)
{
    const struct connection *current = client->resumed ? client->resumed : client->lifeline;

    /* After part of a reply, the reason would only garble the stream. */
    if (client->is_dismissed && current && buffer_length(&current->output) == 0)
        socket_send_refusal(current->socket);
    connection_release(client->lifeline);
    connection_release(client->resumed);
    client->lifeline = client->resumed = NULL;
}

void connection_lose(struct connection *connection)
{
    struct client *client = connection->client;

    if (client && connection == client->lifeline) {
        client_end(client);
        state_commit();
    } else {
        if (client)
            client->resumed = NULL;
        connection_release(connection);
    }
    chores_begin_new();
}

/* Usually the socket has closed too, which ends the client. If not, a child has it. */
static void on_process_end(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;

    (void)status;
    (void)events;
    connection_forget_process(connection);
    if (connection->client)
        client_depart(connection->client);
}

void connection_poll(struct connection *connection, int events)
{
    if (events == connection->events)
        return;
    connection->events = events;
    uv_poll_start(&connection->socket_poll, events, turn_on_ready);
}

static bool poll_init(struct connection *connection, uv_poll_t *poll, int descriptor)
{
    int result = uv_poll_init(uv_default_loop(), poll, descriptor);

    if (result < 0) {
        errno = -result;
        return refuse_errno("watch a descriptor");
    }
    poll->data = connection;
    connection->open_handles++;
    return true;
}

/* A peer in another pid namespace has no pid here, and then its socket alone must tell. */
static bool connection_watch_process(struct connection *connection, pid_t pid)
{
    if (pid == 0 || connection->process >= 0)
        return true;

    int process = pidfd_open(pid, 0);
    if (process < 0) {
        connection->process_has_ended = errno == ESRCH || errno == EINVAL || errno == ENOENT;
        return connection->process_has_ended || refuse_errno("watch the client's process");
    }
    if (!poll_init(connection, &connection->process_poll, process)) {
        close(process);
        return false;
    }
    connection->process = process;
    uv_poll_start(&connection->process_poll, UV_READABLE, on_process_end);
    return true;
}

static struct connection *connection_new(int socket, struct user *user)
{
    struct connection *connection = malloc(sizeof(*connection));

    if (!connection) {
        refuse_errno("take a connection");
        return NULL;
    }
    *connection =
        (struct connection){.socket = socket, .process = -1, .descriptor = -1, .user = user};
    if (!poll_init(connection, &connection->socket_poll, socket)) {
        free(connection);
        return NULL;
    }
    user_spend(user, &connection->charges.record, COST_CONNECTION);
    connection_poll(connection, UV_READABLE);
    return connection;
}

static void user_log_refusal(struct user *user, pid_t pid, int priority)
{
    static struct log_limit unknown_users;

    if (log_admit(user ? &user->log_limit : &unknown_users, priority))
        log_line(priority, "a connection (pid %d, user %d) was refused: %s", pid,
                 user ? (int)user->uid : -1, refusal.message);
}

void connection_log_refusal(struct connection *connection, int priority)
{
    user_log_refusal(connection->user, connection->credentials.pid, priority);
}

void connection_turn_away(int socket, struct user *user, pid_t pid)
{
    user_log_refusal(user, pid, LOG_WARNING);
    socket_send_refusal(socket);
    close(socket);
}

/* Each client's share of the descriptors includes one for resuming, so that it always can. */
static bool user_may_connect(const struct user *user)
{
    const struct account *has = user->possessions;

    return has[USER_STRANGERS].blocks + has[USER_UNREAD].blocks < has[USER_CLIENTS].blocks ||
           user_may_add(user, USER_STRANGERS);
}

void connection_accept(int socket)
{
    struct credentials peer = {0};
    struct user *user = credentials_init(&peer, socket) ? user_get(peer.uid) : NULL;
    struct connection *connection =
        user && user_may_connect(user) ? connection_new(socket, user) : NULL;

    if (!connection) {
        connection_turn_away(socket, user, peer.pid);
        credentials_deinit(&peer);
        return;
    }
    connection->credentials = peer;
    user_add(user, USER_STRANGERS, &connection->charges.anonymity, 0);
}

static bool connection_restore(struct client *client)
{
    struct connection *connection = connection_new(client->socket, client->user);

    if (!connection)
        return false;
    connection->client = client;
    client->lifeline = connection;
    return connection_watch_process(connection, client->credentials.pid);
}

bool connections_restore(void)
{
    struct client *client;

    uv_timer_init(uv_default_loop(), &unread_timer);
    hooks.hang_up = client_hang_up;
    table_for_each (client, &clients)
        if (client->socket >= 0 && !connection_restore(client))
            return false;
    return true;
}

void connections_refuse_all(void)
{
    standing_refusal = refusal;
}

void connection_mute(struct connection *connection)
{
    connection->muted = true;
    CHARGES_END(connection->charges.buffers);
    if (connection->descriptor >= 0)
        close(connection->descriptor);
    connection->descriptor = -1;
    turn_forget(connection);
    buffer_deinit(&connection->input);
    buffer_deinit(&connection->output);
    shutdown(connection->socket, SHUT_WR);
    connection_poll(connection, UV_READABLE);
}

/* Descriptors in flight count against the daemon's limit, so a peer may not let them pile up. */
static bool connection_attach(struct connection *connection, const struct request *request)
{
    if (connection->sent_descriptor && socket_has_unread(connection->socket)) {
        close(request->descriptor);
        return refuse(HEAPD__ERROR__BUSY,
                      "read every earlier reply before asking for a descriptor");
    }
    connection->descriptor = request->descriptor;
    connection->descriptor_id = request->message.id;
    connection->sent_descriptor = true;
    return true;
}

/* Gives the connection a client: a new one, or the one that the hello's token names. */
static bool connection_greet(struct connection *connection, const Heapd__Hello *hello)
{
    if (hello->protocol != PROTOCOL_VERSION)
        return refuse(HEAPD__ERROR__VERSION, "the client speaks protocol %u, and the daemon %d",
                      hello->protocol, PROTOCOL_VERSION);
    if (!hello->token.len && !connection_watch_process(connection, connection->credentials.pid))
        return false;

    struct client *client =
        hello->token.len
            ? client_by_token(&connection->credentials, hello->token)
            : client_new(connection->user, &connection->credentials, connection->socket, hello);
    if (!client)
        return false;
    if (hello->token.len) {
        connection_release(client->resumed);
        connection_mute(client->lifeline);
        client->resumed = connection;
    } else {
        client->lifeline = connection;
    }
    connection->client = client;
    CHARGES_END(connection->charges.anonymity);
    state_commit();
    return true;
}

static bool connection_dispatch(struct connection *connection, struct request *request)
{
    bool is_hello = request->message.body_case == HEAPD__REQUEST__BODY_HELLO;

    if (is_hello != !connection->client)
        return refuse(HEAPD__ERROR__PROTOCOL, is_hello ? "this connection has said hello already"
                                                       : "the first request must be a hello");
    if (is_hello && !connection_greet(connection, request->message.hello))
        return false;
    request->client = connection->client;
    request->is_resumed = !is_hello && connection == connection->client->resumed;
    return request_dispatch(request) &&
           (request->descriptor < 0 || connection_attach(connection, request));
}

void connection_serve(struct connection *connection, ProtobufCBinaryData envelope,
                      struct buffer *output)
{
    struct request request;

    if (standing_refusal.error != HEAPD__ERROR__OK) {
        refusal = standing_refusal;
        refusal_put(output, 0);
    } else if (envelope.len > 0) {
        request.was_postponed = connection->postponed;

        bool succeeded = request_decode(&request, connection->client, envelope) &&
                         connection_dispatch(connection, &request);
        if (!request.client)
            connection_log_refusal(connection, refusal_priority());
        size_t before = buffer_length(output);
        request_finish(&request, succeeded, output);
        connection->descriptor_reply_size = buffer_length(output) - before;
        connection->postponed = request.is_postponed;
    } else if (connection->client) {
        leases_wake(connection->client);
    }
    chores_begin_new();
}
