/* `serve-citra`: the scripting protocol of Citra and Azahar, in which the space is the one process.
 *
 * Each UDP datagram is one little-endian message. The protocol has no status: what is invalid or
 * refused gets a bare header. */
#include "tools/guest/guest.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/interrupt.h"

enum {
    DEFAULT_PORT = 45987,
    MAX_PAYLOAD_1 = 1024, /* in version 1 */
    MAX_PAYLOAD_2 = 32768,
    PROCESS_ID = 1,
};

enum {
    CITRA_READ = 1,
    CITRA_WRITE,
    CITRA_LIST_PROCESSES,
    CITRA_GET_OR_SET_PROCESS,
};

struct header {
    uint32_t version, id, type, length;
};

/* Every request's payload starts with two words. */
struct request {
    struct header header;
    uint32_t first, second;
    uint8_t bytes[MAX_PAYLOAD_2];
};

struct __attribute__((packed)) process_list {
    uint32_t count, pid;
    uint64_t title_id;
    char name[8];
};

struct server {
    heapd_space *space;
    heapd_space_info info;
    bool allows_writes, serves_any_user;
    int socket;
    struct request request;
    struct {
        struct header header;
        uint8_t payload[MAX_PAYLOAD_2];
    } reply;
};

/* These return the length of the reply's payload. */

static size_t read_memory(struct server *server, uint32_t address, size_t size)
{
    uint8_t *payload = memset(server->reply.payload, 0, size);
    heapd_mapping *mappings;
    size_t count;

    /* Holes read as zeros. */
    if (heapd_peek(server->space, address, payload, size) == 0 ||
        heapd_space_maps(server->space, &mappings, &count) != 0)
        return size;
    for (size_t i = 0; i < count; i++) {
        uint64_t start = max_u64(mappings[i].address, address);
        uint64_t end = min_u64(mappings[i].address + mappings[i].size, (uint64_t)address + size);

        if (start < end)
            heapd_peek(server->space, (uint32_t)start, payload + (start - address), end - start);
    }
    free(mappings);
    return size;
}

static size_t list_processes(struct server *server, uint32_t first, uint32_t most)
{
    struct process_list list = {.count = first == 0 && most > 0, .pid = PROCESS_ID};
    const uint8_t *name = (const uint8_t *)server->info.name;
    size_t size = list.count ? sizeof list : sizeof list.count;

    for (size_t i = 0; i < sizeof list.name && name[i]; i++)
        list.name[i] = (char)(name[i] <= '~' ? name[i] : '?'); /* scripts decode it as ASCII */
    memcpy(server->reply.payload, &list, size);
    return size;
}

static size_t get_process(struct server *server)
{
    uint32_t pid = PROCESS_ID;

    memcpy(server->reply.payload, &pid, sizeof pid);
    return sizeof pid;
}

static size_t serve_request(struct server *server)
{
    const struct request *request = &server->request;
    const struct header *header = &request->header;
    uint32_t most = header->version == 1 ? MAX_PAYLOAD_1 : MAX_PAYLOAD_2;
    uint32_t words = sizeof request->first + sizeof request->second;

    if (header->version < 1 || header->version > 2 || header->length < words ||
        header->length > most)
        return 0;
    if (header->type == CITRA_READ && request->second <= most)
        return read_memory(server, request->first, request->second);
    if (header->type == CITRA_LIST_PROCESSES)
        return list_processes(server, request->first, request->second);
    if (header->type == CITRA_GET_OR_SET_PROCESS && request->first == 0)
        return get_process(server);
    if (header->type == CITRA_WRITE && server->allows_writes &&
        request->second == header->length - words)
        heapd_patch(server->space, request->first, request->bytes, request->second);
    return 0;
}

/* Counts the sockets in one of the kernel's tables that could have sent from `peer`, by whether
 * they belong to this user. The tables show each 32 bits of an address as a number in hex. */
static void senders_count(const char *table, const struct sockaddr_in *peer, unsigned counts[2])
{
    FILE *file = fopen(table, "re");
    char line[512];
    char exact[16];
    char mapped[48];
    char address[40];
    char port[8];
    char user[16];

    if (!file)
        return;
    snprintf(exact, sizeof exact, "%08X", peer->sin_addr.s_addr);
    snprintf(mapped, sizeof mapped, "%024X%s", htonl(0xffff), exact);
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "%*s %39[0-9A-F]:%7s %*s %*s %*s %*s %*s %15s", address, port, user) ==
                3 &&
            strtoul(port, NULL, 16) == ntohs(peer->sin_port) &&
            (!address[strspn(address, "0")] || !strcmp(address, exact) || !strcmp(address, mapped)))
            counts[strtoul(user, NULL, 10) == geteuid()]++;
    fclose(file);
}

/* UDP carries no credentials, but the kernel knows who made each socket. */
static bool sender_is_this_user(const struct sockaddr_in *peer)
{
    unsigned counts[2] = {0};

    senders_count("/proc/net/udp", peer, counts);
    senders_count("/proc/net/udp6", peer, counts);
    return counts[true] && !counts[false];
}

static void serve_datagram(struct server *server)
{
    struct sockaddr_in peer = {0};
    socklen_t peer_size = sizeof peer;
    /* MSG_TRUNC gives the size that the datagram had, also if it did not fit. */
    ssize_t size = recvfrom(server->socket, &server->request, sizeof server->request,
                            MSG_TRUNC | MSG_DONTWAIT, (struct sockaddr *)&peer, &peer_size);

    if (size < (ssize_t)sizeof(struct header) ||
        (size_t)size - sizeof(struct header) != server->request.header.length ||
        !(server->serves_any_user || sender_is_this_user(&peer)))
        return;
    server->reply.header = server->request.header;
    server->reply.header.length = (uint32_t)serve_request(server);
    sendto(server->socket, &server->reply, sizeof(struct header) + server->reply.header.length,
           MSG_DONTWAIT, (struct sockaddr *)&peer, peer_size);
}

static bool server_listen(struct server *server, struct call *call, uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    socklen_t size = sizeof address;

    server->socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (server->socket < 0 || bind(server->socket, (struct sockaddr *)&address, size) < 0 ||
        getsockname(server->socket, (struct sockaddr *)&address, &size) < 0) {
        call_refuse_errno(call, "cannot listen on 127.0.0.1:%u", port);
        return false;
    }
    answer_text(call->answer, "host", "127.0.0.1");
    answer_number(call->answer, "port", ntohs(address.sin_port));
    answer_bool(call->answer, "writes_allowed", server->allows_writes);
    answer_bool(call->answer, "any_user", server->serves_any_user);
    return answer_send(call->answer);
}

static void serve_citra_command(struct call *call)
{
    uint16_t port = (uint16_t)arg_between(call, "--port", 0, UINT16_MAX, DEFAULT_PORT);
    bool allows_writes = arg_given(call, "--allow-writes");
    heapd_space *space = call_space(call, allows_writes ? 0 : HEAPD_READ_ONLY);
    struct server *server = call_alloc(call, 1, sizeof *server);

    if (!server)
        return;
    server->space = space;
    server->allows_writes = allows_writes;
    server->serves_any_user = arg_given(call, "--any-user");
    interrupt_catch();
    if (server_listen(server, call, port)) {
        struct pollfd input = {.fd = server->socket, .events = POLLIN};

        while (!interrupt_seen() && call_check(call, heapd_space_get_info(space, &server->info)))
            if (poll(&input, 1, GUEST_POLL_MS) > 0)
                serve_datagram(server);
    }
    if (server->socket >= 0)
        close(server->socket);
}

static const struct command commands[] = {
    {.name = "guest serve-citra",
     .arguments = "SPACE [--port PORT] [--allow-writes] [--any-user]",
     .summary = "Serve citra.py scripts on 127.0.0.1, until stopped",
     .details = "It answers only programs of the user who started it.\n\n"
                "  --port PORT     45987 by default; 0 takes a free one\n"
                "  --allow-writes  let scripts patch memory\n"
                "  --any-user      answer every local user, whatever the space's mode",
     .example = "guest serve-citra game",
     .perform = serve_citra_command,
     .standalone = true},
};
COMMANDS_REGISTER(TOPIC_EMULATORS, commands)
