#include "daemon/model/client.h"

#include "daemon/base/text.h"
#include "daemon/model/hooks.h"
#include "util/size.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

struct hooks hooks;
struct table clients = TABLE_INIT(TABLE_CLIENTS, struct kept_client, struct client);

bool client_is_root(const struct client *client)
{
    return client->user->uid == 0;
}

bool client_sees_all(const struct client *client)
{
    return client_is_root(client) ||
           credentials_have_group(&client->credentials, settings->monitor_gid);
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
        config_quotas_for(settings, peer->uid, peer->groups, peer->group_count);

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
    if (client->kept->granted_quota)
        client->quota = client->kept->granted_quota;
    client->user_cap = quotas.user;
}

static void user_choose_cap(struct user *user)
{
    const struct client *client;

    user->cap =
        LIST_EMPTY(&user->clients) ? config_quotas_for(settings, user->uid, NULL, 0).user : 0;
    LIST_FOREACH (client, &user->clients, of_user)
        user->cap = max_u64(user->cap, client->user_cap);
}

void clients_configure(void)
{
    struct client *client;
    struct user *user;

    SLIST_FOREACH (user, &everyone.users, link) {
        LIST_FOREACH (client, &user->clients, of_user)
            client_configure(client);
        user_choose_cap(user);
    }
}

static void client_join_user(struct client *client, struct user *user)
{
    client->user = user;
    client->account.parent = &user->account;
    user_spend(user, &client->charges.record, COST_RECORD);
    if (client->kept->ended)
        return;
    user_add(user, USER_CLIENTS, &client->charges.presence, 0);
    LIST_INSERT_HEAD(&user->clients, client, of_user);
}

void client_leave_user(struct client *client)
{
    CHARGES_END(client->charges.presence);
    LIST_REMOVE(client, of_user);
    user_choose_cap(client->user);
}

static bool client_remove(struct chore *chore)
{
    struct client *client = CONTAINER_OF(chore, struct client, chore);

    assert(client_charged(client) == 0 && client->pledged.bytes == 0);
    table_remove(&clients, client);
    return true;
}

void client_settle(struct client *client)
{
    if (client->kept->ended && LIST_EMPTY(&client->attachments) &&
        LIST_EMPTY(&client->closed_attachments))
        chore_queue(&client->chore, client_remove);
}

bool clients_restore(void)
{
    struct client *client;

    if (!table_open(&clients))
        return false;
    table_for_each (client, &clients) {
        struct user *user = user_get(client->kept->uid);

        if (!user)
            return false;
        client_join_user(client, user);
        client->socket =
            client->kept->ended ? -1 : store_claim("client", table_key(&clients, client));
        if (client->socket >= 0 && !credentials_init(&client->credentials, client->socket))
            return false;
    }
    return true;
}

static bool quota_may_be_asked(const struct credentials *credentials, uint64_t quota)
{
    uint64_t most = quotas_of(credentials).max_client;

    return quota <= most ||
           refuse(HEAPD__ERROR__QUOTA,
                  "a quota of %s was asked for, and user %u may ask for %s at most; the "
                  "administrator can allow more in heapd.conf",
                  size_format(quota).text, credentials->uid, size_format(most).text);
}

struct client *client_new(struct user *user, struct credentials *credentials, int socket,
                          const Heapd__Hello *hello)
{
    struct client *client =
        quota_may_be_asked(credentials, hello->quota) && user_may_add(user, USER_CLIENTS)
            ? table_add(&clients)
            : NULL;

    if (!client)
        return NULL;

    struct kept_client *kept = client->kept;
    if ((getrandom(kept->secret, sizeof(kept->secret), 0) < 0 && !refuse_errno("make a token")) ||
        !state_ready_reply(table_index(&clients, client)) ||
        !store_keep("client", table_key(&clients, client), socket)) {
        table_remove(&clients, client);
        return NULL;
    }
    kept->uid = credentials->uid;
    kept->pid = (uint32_t)credentials->pid;
    kept->resumable = hello->resumable != 0;
    kept->since_ms = now_ms();
    kept->asked_quota = hello->quota;
    text_clean(kept->label, hello->label);

    client->credentials = *credentials;
    *credentials = (struct credentials){0};
    client->socket = socket;
    client_join_user(client, user);
    client_configure(client);
    user_choose_cap(user);
    client_log(client, LOG_DEBUG, "connected with a quota of %s", size_format(client->quota).text);
    return client;
}

struct client *client_new_estate(struct user *user)
{
    struct client *client = table_add(&clients);

    if (!client)
        return NULL;
    client->kept->uid = user->uid;
    client->kept->ended = ENDED_AS_ESTATE;
    client->socket = -1;
    client_join_user(client, user);
    return client;
}

struct token client_token(const struct client *client)
{
    struct token token = {.index = table_index(&clients, client)};

    memcpy(token.secret, client->kept->secret, sizeof(token.secret));
    return token;
}

/* Takes the same time wherever the secrets differ. */
static bool token_matches(const struct token *token, const struct kept_client *kept)
{
    unsigned difference = 0;

    for (size_t i = 0; i < sizeof(token->secret); i++)
        difference |= token->secret[i] ^ kept->secret[i];
    return difference == 0;
}

struct client *client_by_token(const struct credentials *peer, ProtobufCBinaryData bytes)
{
    struct token token = {0};

    if (bytes.len == sizeof(token))
        memcpy(&token, bytes.data, sizeof(token));

    struct client *client = table_find(&clients, token.index);
    if (!client || client->kept->ended ||
        (peer->uid != client->kept->uid && (!peer->pid || peer->pid != client->credentials.pid)) ||
        !token_matches(&token, client->kept)) {
        refuse(HEAPD__ERROR__GONE, "the daemon does not know this client: it has ended, or the "
                                   "service was stopped and its heaps are gone; connect again");
        return NULL;
    }
    return client;
}

struct client *client_by_id(const struct client *asker, uint32_t id)
{
    const struct user *user;
    struct client *client;

    SLIST_FOREACH (user, &everyone.users, link)
        LIST_FOREACH (client, &user->clients, of_user)
            if (client->kept->serial == id && (user == asker->user || client_is_root(asker)))
                return client;
    refuse(HEAPD__ERROR__NOT_FOUND, "%s no live client %u",
           client_is_root(asker) ? "there is" : "your user has", id);
    return NULL;
}

bool client_set_quota(struct client *client, uint64_t quota, const struct client *asker)
{
    bool is_granted = client_is_root(asker);

    if (quota > INT64_MAX)
        return refuse(HEAPD__ERROR__OVERFLOW, "a quota of %s is too large",
                      size_format(quota).text);
    if (!is_granted && !quota_may_be_asked(&client->credentials, quota))
        return false;
    STATE_SET(client->kept->granted_quota, is_granted ? quota : 0);
    STATE_SET(client->kept->asked_quota, quota);
    client_configure(client);
    client_log(client, LOG_NOTICE, "user %u set its quota to %s", asker->user->uid,
               size_format(client->quota).text);
    return true;
}
