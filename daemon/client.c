/* Clients: hello, resuming, status, and their end. */
#include "daemon/client.h"

#include "daemon/attachment.h"
#include "daemon/connection.h"
#include "daemon/inspect.h"
#include "daemon/request.h"
#include "daemon/text.h"
#include "daemon/watch.h"
#include "proto/spin.h"
#include "util/size.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

struct token {
    uint32_t index;
    unsigned char secret[TOKEN_SIZE - sizeof(uint32_t)];
};

struct table clients = TABLE_INIT(TABLE_CLIENTS, struct kept_client, struct client);

static uint64_t started_ms;

bool client_is_root(const struct client *client)
{
    return client->user->uid == 0;
}

void client_log(struct client *client, int priority, const char *format, ...)
{
    const struct kept_client *kept = client->kept;
    char text[512];
    va_list arguments;

    if (!log_admit(&client->user->log_limit, priority))
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_line(priority, "client %u \"%s\" (pid %u, user %u): %s", kept->serial, kept->label,
             kept->pid, kept->uid, text);
}

static struct config_quotas quotas_of(const struct credentials *peer)
{
    struct config_quotas quotas =
        config_quotas_for(&state.header->config, peer->uid, peer->groups, peer->group_count);

    if (peer->uid == geteuid())
        quotas.max_client = max_u64(quotas.max_client, INT64_MAX);
    return quotas;
}

static void client_configure(struct client *client)
{
    struct config_quotas quotas = quotas_of(&client->credentials);
    uint64_t asked = client->kept->asked_quota;

    client->max_quota = quotas.max_client;
    client->quota = asked ? min_u64(asked, quotas.max_client) : quotas.client;
    client->user->cap = quotas.user;
}

void clients_configure(void)
{
    struct client *client;
    struct user *user;

    SLIST_FOREACH (user, &everyone.users, link)
        user->cap = config_quotas_for(&state.header->config, user->uid, NULL, 0).user;
    table_for_each (client, &clients)
        if (!client->kept->ended)
            client_configure(client);
}

static void client_join_user(struct client *client, struct user *user)
{
    client->user = user;
    client->account.parent = &user->account;
    user_spend(user, COST_RECORD);
    user->clients += !client->kept->ended;
}

static bool client_remove(struct chore *chore)
{
    struct client *client = CONTAINER_OF(chore, struct client, chore);

    assert(client->account.bytes == 0 && client->pledged == 0);
    user_unspend(client->user, COST_RECORD);
    table_remove(&clients, client);
    return true;
}

void client_settle(struct client *client)
{
    if (client->kept->ended && LIST_EMPTY(&client->attachments))
        chore_queue(&client->chore, client_remove);
}

void client_end(struct client *client)
{
    struct kept_client *kept = client->kept;
    struct attachment *attachment;

    client_log(client, LOG_DEBUG, "ended with %s charged", size_format(client->account.bytes).text);
    STATE_SET(kept->ended, true);
    STATE_SET(kept->since_ms, now_ms());
    LIST_FOREACH (attachment, &client->attachments, of_client)
        attachment_close(attachment);
    state_commit();

    client->user->clients--;
    watches_close_all(client);
    snapshot_drop(client);
    credentials_deinit(&client->credentials);
    if (kept->reply.size)
        state_discard_reply(table_index(&clients, client));
    if (client->lifeline)
        store_forget("client", table_key(&clients, client));
    connection_release(client->lifeline);
    connection_release(client->resumed);
    client->lifeline = client->resumed = NULL;
    client_settle(client);
}

/* Ends nobody yet: the attachments must be restored first. */
bool clients_restore(void)
{
    struct client *client;

    started_ms = now_ms();
    if (!table_open(&clients))
        return false;
    table_for_each (client, &clients) {
        struct user *user = user_get(client->kept->uid);

        if (!user)
            return false;
        client_join_user(client, user);

        int socket = client->kept->ended ? -1 : store_claim("client", table_key(&clients, client));
        if (socket >= 0 &&
            !(credentials_init(&client->credentials, socket) && connection_restore(client, socket)))
            return false;
    }
    return true;
}

bool handle_status(struct request *request)
{
    const struct client *client = request->client;
    const struct config *config = &state.header->config;
    struct token token = {.index = table_index(&clients, client)};
    Heapd__Status status = HEAPD__STATUS__INIT;

    memcpy(token.secret, client->kept->secret, sizeof(token.secret));
    status.protocol = PROTOCOL_VERSION;
    status.version = HEAPD_VERSION;
    status.daemon_pid = (uint32_t)getpid();
    status.client_id = client->kept->serial;
    status.token = (ProtobufCBinaryData){sizeof(token), (uint8_t *)&token};
    status.keeps_state = store_is_present();
    status.uptime_ms = now_ms() - started_ms;
    status.cpu_us = clock_ns(CLOCK_PROCESS_CPUTIME_ID) / 1000;
    status.requests = request_totals.requests;
    status.refusals = request_totals.refusals;
    status.quota = client->quota;
    status.max_quota = client->max_quota;
    status.charged = client->account.bytes;
    status.user_cap = client->user->cap;
    status.user_charged = accounts_spent(&client->user->account, &client->user->overhead);
    status.total_cap = config->total_cap;
    status.max_connections = config->limits.connections;
    status.max_heaps = config->limits.heaps;
    status.max_spaces = config->limits.spaces;
    status.max_names = config->limits.names;
    status.max_holds = config->limits.holds;
    status.max_reserved = config->limits.reserved;
    status.max_frame = MAX_REQUEST;
    status.max_batch = MAX_BATCH;
    status.max_transfer = MAX_TRANSFER;
    status.max_pipeline = MAX_PIPELINE;
    status.decay_ms = config->decay_ms;
    return request_answer(request, HEAPD__REPLY__BODY_STATUS, &status.base);
}

static bool client_admissible(const struct connection *connection, const Heapd__Hello *hello)
{
    const struct user *user = connection->user;
    uint64_t most = quotas_of(&connection->credentials).max_client;

    if (hello->quota > most)
        return refuse(HEAPD__ERROR__QUOTA,
                      "a quota of %s was asked for, and user %u may ask for %s at most; the "
                      "administrator can allow more in heapd.conf",
                      size_format(hello->quota).text, user->uid, size_format(most).text);
    return user_may_add(user, user->clients, state.header->config.limits.connections,
                        "connections");
}

static struct client *client_new(struct connection *connection, const Heapd__Hello *hello)
{
    struct client *client = client_admissible(connection, hello) ? table_add(&clients) : NULL;

    if (!client)
        return NULL;

    struct kept_client *kept = client->kept;
    if ((getrandom(kept->secret, sizeof(kept->secret), 0) < 0 && !refuse_errno("make a token")) ||
        !store_keep("client", table_key(&clients, client), connection->socket)) {
        table_remove(&clients, client);
        return NULL;
    }
    kept->uid = connection->credentials.uid;
    kept->pid = (uint32_t)connection->credentials.pid;
    kept->resumable = hello->resumable != 0;
    kept->since_ms = now_ms();
    kept->asked_quota = hello->quota;
    text_clean(kept->label, hello->label);

    client->credentials = connection->credentials;
    connection->credentials = (struct credentials){0};
    client->lifeline = connection;
    client_join_user(client, connection->user);
    client_configure(client);
    client_log(client, LOG_DEBUG, "connected with a quota of %s", size_format(client->quota).text);
    return client;
}

/* In constant time. */
static bool token_matches(const struct token *token, const struct kept_client *kept)
{
    unsigned difference = 0;

    for (size_t i = 0; i < sizeof(token->secret); i++)
        difference |= token->secret[i] ^ kept->secret[i];
    return difference == 0;
}

static struct client *client_resume(struct connection *connection, ProtobufCBinaryData bytes)
{
    struct token token = {0};

    if (bytes.len == sizeof(token))
        memcpy(&token, bytes.data, sizeof(token));

    struct client *client = table_find(&clients, token.index);
    if (!client || client->kept->ended || client->user != connection->user ||
        !token_matches(&token, client->kept)) {
        refuse(HEAPD__ERROR__GONE, "the daemon does not know this client: it has ended, or the "
                                   "service was stopped and its heaps are gone; connect again");
        return NULL;
    }
    connection_release(client->resumed);
    connection_mute(client->lifeline);
    client->resumed = connection;
    return client;
}

bool handle_hello(struct request *request, const Heapd__Hello *hello)
{
    struct connection *connection = request->connection;

    if (request->client)
        return refuse(HEAPD__ERROR__PROTOCOL, "this connection has said hello already");
    if (hello->protocol != PROTOCOL_VERSION)
        return refuse(HEAPD__ERROR__VERSION, "the client speaks protocol %u, and the daemon %d",
                      hello->protocol, PROTOCOL_VERSION);

    struct client *client =
        hello->token.len ? client_resume(connection, hello->token) : client_new(connection, hello);
    if (!client)
        return false;
    connection_introduce(connection, client);
    /* A hello is never sent again, so it must not take the place of the kept reply. */
    state_commit();
    request->client = client;
    return handle_status(request);
}

bool handle_sync(struct request *request)
{
    struct kept_client *kept = request->client->kept;
    Heapd__Error error = (Heapd__Error)kept->deferred_error;

    if (error == HEAPD__ERROR__OK)
        return true;
    STATE_SET(kept->deferred_error, HEAPD__ERROR__OK);
    return refuse(error, "an earlier heapd_free_ref of 0x%016" PRIx64 " was refused: %s",
                  kept->deferred_ref,
                  error == HEAPD__ERROR__STALE ? "its block had been freed already"
                                               : "the daemon's log has the details");
}
