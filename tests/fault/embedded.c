/* Runs the daemon's loop by hand, and looks inside it. */
#include "tests/fault/embedded.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <syslog.h>

#include "daemon/model/attachment.h"
#include "daemon/server/connection.h"
#include "daemon/server/service.h"
#include "heap/inspect.h"
#include "tests/support/support.h"

/* Low limits, so that short inputs reach them. */
static void embedded_start(void)
{
    static struct config config;

    config_init(&config);
    config.quotas.client = 4 << 20;
    config.quotas.user = config.total_cap = 256 << 20;
    config.limits.heaps = config.limits.spaces = config.limits.names = config.limits.holds = 4;
    config.limits.connections = 6;
    config.decay_ms = 1;
    config.poll_us = 0;
    config.log_level = LOG_CRIT;
    REQUIRE(unsetenv("NOTIFY_SOCKET") == 0 && service_init(&config));
    service_start();
}

void embedded_pump(void)
{
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

void embedded_connect(struct wire *wire)
{
    int pair[2];

    if (!state.header)
        embedded_start();
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) == 0);
    connection_accept(pair[0]);
    wire_init(wire, pair[1], embedded_pump);
}

static void client_check(const struct client *client)
{
    const struct attachment *attachment;
    uint64_t bytes = 0;

    attachments_for_each (attachment, client, of_client)
        if (attachment_payer(attachment) == client->user)
            bytes += attachment_owner(attachment)->account.bytes + attachment->debts.bytes +
                     attachment->guests.bytes;
    assert(bytes == client_charged(client) && client->account.bytes <= client->user->account.bytes);
}

void embedded_check(void)
{
    const struct hosted_heap *hosted;
    const struct client *client;

    assert(state_is_clean());
    table_for_each (hosted, &hosted_heaps)
        assert(heap_validate(&hosted->heap, NULL) != HEAP_CORRUPT);
    table_for_each (client, &clients)
        client_check(client);
}

static bool embedded_is_empty(void)
{
    struct hosted_heap *hosted;

    embedded_pump();
    table_for_each (hosted, &hosted_heaps)
        hosted_heap_unlink(hosted);
    state_commit();
    return !table_next(&hosted_heaps, NULL) && !table_next(&clients, NULL) &&
           everyone.overhead.bytes == 0;
}

void embedded_reset(void)
{
    /* The fuzzer's own time limit ends a wait that is in vain. */
    while (!embedded_is_empty())
        embedded_check();
    assert(everyone.account.bytes == 0 && everyone.account.blocks == 0);
}
