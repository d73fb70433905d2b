/* Connecting and disconnecting. */
#include "client/core/client.h"

#include "client/core/argument.h"
#include "client/core/call.h"
#include "client/core/deadline.h"
#include "client/core/handle.h"
#include "util/size.h"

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

static _Atomic uint64_t forks;

static void fork_count(void)
{
    forks++;
}

__attribute__((constructor)) static void forks_watch(void)
{
    pthread_atfork(fork_count, NULL, NULL);
}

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
    if (client->gone && client->end_reason[0])
        return fail(HEAPD_E_GONE, "the daemon ended this client: %s", client->end_reason);
    if (client->gone)
        return fail(HEAPD_E_GONE,
                    "the daemon has stopped and its heaps are gone; what is mapped can "
                    "still be read, but carry on with a new connection");
    return 0;
}

/* A child that closed everything and connected again may have the same heap at the same number.
 * Only the lifeline's file is this client's alone. */
void client_close_descriptor(const heapd_client *client, struct descriptor *descriptor)
{
    if (descriptor_is_intact(&client->lifeline))
        descriptor_close(descriptor);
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

static int quota_from_environment(uint64_t *quota)
{
    const char *text = secure_getenv("HEAPD_QUOTA");

    if (!text || !text[0] || size_parse(text, quota))
        return 0;
    return fail(HEAPD_E_INVALID, "HEAPD_QUOTA is not a size, such as 512M or 1G");
}

static void client_free(heapd_client *client)
{
    client_drop_posted(client);
    descriptor_close(&client->successor);
    descriptor_close(&client->lifeline);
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
    OPTIONS_COPY(ours, options, context);
    hello.label = bytes_of(ours.label ? ours.label : program_invocation_short_name);
    hello.quota = ours.quota;
    if (!hello.quota && quota_from_environment(&hello.quota))
        return heapd_last_error();

    heapd_client *made = malloc(sizeof(*made));
    if (!made)
        return fail_errno("make a client");
    *made = (heapd_client){.key = key_new(),
                           .forks_before = forks,
                           .gives_up = ours.gives_up,
                           .context = ours.context,
                           .lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP,
                           .handles_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                           .lifeline = NO_DESCRIPTOR,
                           .successor = NO_DESCRIPTOR,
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

/* Whether the daemon will keep the blocks until the last copy of the lifeline is closed. */
static bool client_leave(heapd_client *client)
{
    struct call leave = {.kind = REQUEST(LEAVE), .deadline = deadline_after(GOODBYE_MS)};

    return client_complete(client, &leave, NULL) != HEAPD_E_UNSUPPORTED;
}

/* A forked child can still reach the blocks. If there can be none, the client ends now, and waiting
 * for the daemon to hang up means that others see its blocks free once this returns. */
static void client_hang_up(heapd_client *client)
{
    struct pollfd current = {.fd = client->socket, .events = POLLRDHUP};

    if (!descriptor_is_intact(&client->lifeline) ||
        (client->forks_before != forks && client_leave(client)))
        return;
    shutdown(client->lifeline.fd, SHUT_WR);
    if (client->socket >= 0 && (!client->unanswered || client->begun))
        poll_until(&current, deadline_after(GOODBYE_MS));
}

void heapd_disconnect(heapd_client *client)
{
    DEFER_CANCELLATION;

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
