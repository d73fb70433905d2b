/* Connecting and disconnecting. */
#include "client/core/client.h"

#include "client/core/argument.h"
#include "client/core/call.h"
#include "client/core/handle.h"
#include "util/size.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    GOODBYE_MS = 1000,
    MAX_POLL_US = 1000000
};

static_assert(HEAPD_NAME_SIZE == NAME_SIZE, "the library and the protocol agree on names");

void key_renew(_Atomic uint64_t *key)
{
    static _Atomic uint64_t keys = NO_KEY;

    atomic_store_explicit(key, ++keys, memory_order_relaxed);
}

_Atomic uint64_t *key_new(void)
{
    void *page =
        mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (page == MAP_FAILED) {
        fail_errno("map a page");
        return NULL;
    }
    if (madvise(page, sizeof(uint64_t), MADV_WIPEONFORK) < 0) {
        fail_errno("guard against fork");
        key_free(page);
        return NULL;
    }
    key_renew(page);
    return page;
}

void key_free(_Atomic uint64_t *key)
{
    if (key)
        munmap(key, sizeof(*key));
}

int client_check(const heapd_client *client)
{
    if (!client)
        return fail_missing("the client");
    if (!*client->key)
        return fail(HEAPD_E_FORKED,
                    "the connection is the parent process's; connect again in the child");
    if (client->gone)
        return fail(HEAPD_E_GONE,
                    "the daemon has stopped and its heaps are gone; what is mapped can "
                    "still be read, but carry on with a new connection");
    return 0;
}

static int address_choose(struct sockaddr_un *address, const char *path)
{
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
    char own[sizeof(address->sun_path)];

    if (!path || !path[0])
        path = secure_getenv("HEAPD_SOCKET");
    if (!path || !path[0]) {
        bool has_own = runtime &&
                       snprintf(own, sizeof(own), "%s/heapd.sock", runtime) < (int)sizeof(own) &&
                       access(own, F_OK) == 0;

        path = has_own ? own : "/run/heapd/heapd.sock";
    }
    if (strlen(path) >= sizeof(address->sun_path))
        return fail(HEAPD_E_INVALID, "a socket's path may have %zu bytes, and this one has %zu",
                    sizeof(address->sun_path) - 1, strlen(path));

    /* The client may have to connect again after the program has changed directory. */
    char *whole = path[0] == '/' ? NULL : realpath(path, NULL);
    address->sun_family = AF_UNIX;
    snprintf(address->sun_path, sizeof(address->sun_path), "%s",
             whole && strlen(whole) < sizeof(address->sun_path) ? whole : path);
    free(whole);
    return 0;
}

static uint64_t poll_window_ns(void)
{
    const char *text = secure_getenv("HEAPD_POLL_US");
    uint64_t microseconds = 0;

    if (!text || !number_parse(text, &microseconds) || microseconds > MAX_POLL_US)
        microseconds = SPIN_DEFAULT_US;
    return 1000 * microseconds;
}

static void client_free(heapd_client *client)
{
    if (client->socket >= 0 && client->socket != client->lifeline)
        close(client->socket);
    if (client->lifeline >= 0)
        close(client->lifeline);
    key_free(client->key);
    buffer_deinit(&client->input);
    buffer_deinit(&client->output);
    free(client->arena.data);
    free(client);
}

int heapd_connect(const char *socket_path, const heapd_client_options *options,
                  heapd_client **client)
{
    Heapd__Hello hello = HEAPD__HELLO__INIT;
    heapd_client_options ours;

    if (!client)
        return fail_missing("the place for the client");
    OPTIONS_COPY(ours, options, quota);
    hello.label = bytes_of(ours.label ? ours.label : program_invocation_short_name);
    hello.quota = ours.quota;

    heapd_client *made = malloc(sizeof(*made));
    if (!made)
        return fail_errno("make a client");
    *made = (heapd_client){.key = key_new(),
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .handles_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                           .lifeline = -1,
                           .socket = -1,
                           .spin.window_ns = poll_window_ns()};
    arena_init(&made->arena, NULL, 0);

    int error = made->key ? address_choose(&made->address, socket_path) : heapd_last_error();
    if (error || (error = client_introduce(made, &hello))) {
        client_free(made);
        return error;
    }
    *client = made;
    return 0;
}

/* The daemon hangs up once it has ended the client, so others then see its blocks free. A forked
 * child may have the sockets too, so closing them would not be enough. */
static void client_hang_up(const heapd_client *client)
{
    struct pollfd current = {.fd = client->socket, .events = POLLRDHUP};

    shutdown(client->lifeline, SHUT_WR);
    if (client->socket >= 0)
        poll(&current, 1, GOODBYE_MS);
}

void heapd_disconnect(heapd_client *client)
{
    if (!client)
        return;
    while (!LIST_EMPTY(&client->handles))
        handle_discard(client, LIST_FIRST(&client->handles));
    if (*client->key)
        client_hang_up(client);
    client_free(client);
}

int heapd_sync(heapd_client *client)
{
    return client_ask(client, REQUEST(SYNC), NULL);
}
