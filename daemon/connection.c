/* The life of a connection. Its process is watched too: a child may keep the socket open. */
#include "daemon/connection.h"

#include "daemon/request.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

static void on_handle_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;

    if (--connection->open_handles == 0)
        free(connection);
}

static void handle_close_with(uv_poll_t *poll, int descriptor)
{
    uv_close((uv_handle_t *)poll, on_handle_closed);
    close(descriptor);
}

static void connection_close(struct connection *connection)
{
    turn_forget(connection);
    connection->user->strangers -= connection->stranger;
    user_unspend(connection->user, COST_CONNECTION + connection->spent);
    credentials_deinit(&connection->credentials);
    buffer_deinit(&connection->input);
    buffer_deinit(&connection->output);
    if (connection->descriptor >= 0)
        close(connection->descriptor);
    /* The store may hold the socket for a moment longer. */
    shutdown(connection->socket, SHUT_RDWR);
    handle_close_with(&connection->socket_poll, connection->socket);
    if (connection->process >= 0)
        handle_close_with(&connection->process_poll, connection->process);
}

void connection_release(struct connection *connection)
{
    if (!connection)
        return;
    connection->client = NULL;
    connection->closing = true;
    if (!turn_is_serving(connection))
        connection_close(connection);
}

void connection_lose(struct connection *connection)
{
    struct client *client = connection->client;

    if (client && connection == client->lifeline) {
        client_end(client);
    } else {
        if (client)
            client->resumed = NULL;
        connection_release(connection);
    }
    chores_run_new();
}

static void on_process_end(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    connection_lose(poll->data);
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
    if (pid == 0)
        return true;

    int process = pidfd_open(pid, 0);
    if (process < 0)
        return errno == ESRCH || errno == EINVAL || errno == ENOENT
                   ? refuse(HEAPD__ERROR__GONE, "the process that connected has ended")
                   : refuse_errno("watch the client's process");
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
    user_spend(user, COST_CONNECTION);
    connection_poll(connection, UV_READABLE);
    return connection;
}

static void socket_send_refusal(int socket)
{
    unsigned char bytes[2 * sizeof(refusal)];
    struct buffer output = {.data = bytes, .capacity = sizeof(bytes)};

    request_put_refusal(&output, 0);
    buffer_send(&output, socket, -1, MSG_DONTWAIT);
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

void connection_accept(int socket)
{
    struct credentials peer = {0};
    struct user *user = credentials_init(&peer, socket) ? user_get(peer.uid) : NULL;
    bool admitted =
        user && user_may_add(user, user->strangers, state.header->config.limits.connections,
                             "connections that have not said hello");
    struct connection *connection = admitted ? connection_new(socket, user) : NULL;

    if (!connection) {
        connection_turn_away(socket, user, peer.pid);
        credentials_deinit(&peer);
        return;
    }
    connection->credentials = peer;
    connection->stranger = true;
    user->strangers++;
    if (!connection_watch_process(connection, peer.pid)) {
        connection_log_refusal(connection,
                               refusal.error == HEAPD__ERROR__GONE ? LOG_DEBUG : LOG_ERR);
        socket_send_refusal(socket);
        connection_release(connection);
    }
}

bool connection_restore(struct client *client, int socket)
{
    struct connection *connection = connection_new(socket, client->user);

    if (!connection)
        return false;
    connection->client = client;
    client->lifeline = connection;
    if (connection_watch_process(connection, client->credentials.pid))
        return true;
    /* The process died in the gap. Recovery ends its client once all is in place. */
    connection->closing = true;
    return refusal.error == HEAPD__ERROR__GONE;
}

void connection_introduce(struct connection *connection, struct client *client)
{
    connection->user->strangers--;
    connection->stranger = false;
    connection->client = client;
}

void connection_mute(struct connection *connection)
{
    connection->muted = true;
    turn_forget(connection);
    buffer_deinit(&connection->input);
    buffer_deinit(&connection->output);
    shutdown(connection->socket, SHUT_WR);
    connection_poll(connection, UV_READABLE);
}

/* Descriptors in flight count against the daemon's limit, so a peer may not let them pile up. */
bool connection_attach(struct connection *connection, int descriptor)
{
    int unread = 0;

    if (connection->sent_descriptor &&
        (ioctl(connection->socket, SIOCOUTQ, &unread) < 0 || unread > 1)) {
        close(descriptor);
        return refuse(HEAPD__ERROR__BUSY,
                      "read every earlier reply before asking for a descriptor");
    }
    connection->descriptor = descriptor;
    connection->sent_descriptor = true;
    return true;
}
