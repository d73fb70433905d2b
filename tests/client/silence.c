/* A daemon that is stopped, restarted, or has ended the client. */
#include "client/space/space.h"
#include "tests/support/guest.h"
#include "tests/support/suite.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static heapd_client *client;

static void setup(void)
{
    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});
    client = client_new();
}

static void teardown(void)
{
    heapd_disconnect(client);
    server_stop();
}

TEST_FIXTURE(setup, teardown)

TEST(a_client_with_no_descriptor_to_spare_resumes_again_and_again)
{
    int ready[2];
    int restarted[2];
    char byte;

    REQUIRE(pipe(ready) == 0 && pipe(restarted) == 0);

    pid_t child = process_fork();
    if (child == 0) {
        heapd_client *own = client_new();
        heapd_watch *watch;

        OK(heapd_watch_names(must_open(own, "heap", 0), NULL, &watch));
        REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
        for (int i = 0; i < 2; i++) {
            while (dup(ready[1]) >= 0)
                continue;
            REQUIRE(write(ready[1], "", 1) == 1 && read(restarted[0], &byte, 1) == 1);
            OK(heapd_sync(own));
            OK(heapd_watch_wait(watch, FOR_EVER));
        }
        _exit(0);
    }
    close(ready[1]);
    while (read(ready[0], &byte, 1) == 1) {
        server_crash();
        REQUIRE(write(restarted[1], "", 1) == 1);
    }
    ck_assert_int_eq(process_wait(child), 0);
}

static bool always(void *questions)
{
    return ++*(int *)questions;
}

TEST(a_program_can_give_up_on_a_stopped_daemon_and_carry_on_afterwards)
{
    int questions = 0;
    heapd_client_options options = {.gives_up = always, .context = &questions};
    heapd_client *impatient = NULL;
    heapd_client *late = NULL;
    heapd_block block;

    OK(heapd_connect(NULL, &options, &impatient));

    heapd_heap *heap = must_open(impatient, "heap", 0);
    OK(heapd_ref_alloc(heap, 100, 0, true, &block));
    kill(server->pid, SIGSTOP);
    EXPECT(heapd_connect(NULL, &options, &late), HEAPD_E_TIMEOUT);
    EXPECT(heapd_ref_write(heap, block.ref, 0, "data", 4), HEAPD_E_TIMEOUT);
    EXPECT(heapd_ref_free(heap, block.ref), HEAPD_E_TIMEOUT);
    ck_assert_int_eq(questions, 3);
    kill(server->pid, SIGCONT);
    /* The free waited behind the write, and so was never sent. */
    WAIT_UNTIL(heapd_ref_query(heap, block.ref, NULL) == 0);
    heapd_disconnect(impatient);
}

static void *stop_the_daemon_during_a_pause(void *space)
{
    /* The owner's frame point is wanted once the daemon has accepted the pause. */
    WAIT_UNTIL(((heapd_space *)space)->page->wants_frame);
    OK(heapd_sync(client));
    kill(server->pid, SIGSTOP);
    return NULL;
}

TEST(a_timeout_holds_while_the_daemon_is_stopped_and_the_pause_is_withdrawn)
{
    heapd_space *space = space_create(client, "game", HEAPD_PROFILE_HLE, 0);
    heapd_client *other = client_new();
    heapd_space *tool = NULL;
    pthread_t stopper;

    OK(heapd_space_attach(other, "game", 0, &tool));
    REQUIRE(pthread_create(&stopper, NULL, stop_the_daemon_during_a_pause, space) == 0);
    EXPECT(heapd_pause(tool, 500), HEAPD_E_TIMEOUT);
    pthread_join(stopper, NULL);
    kill(server->pid, SIGCONT);
    WAIT_UNTIL(!space->page->wants_frame);
    OK(heapd_frame(space));
    OK(heapd_sync(other));
    heapd_disconnect(other);
}

static void reply_send(int socket, const Heapd__Reply *reply)
{
    struct buffer output = {0};

    REQUIRE(envelope_put(&output, &reply->base) && buffer_send(&output, socket, -1, 0) > 0);
    buffer_deinit(&output);
}

/* A stand-in for the daemon, which greets one client and then ends it. */
static void greet_and_end(int listener)
{
    unsigned char bytes[256] = {0};
    Heapd__Status status = HEAPD__STATUS__INIT;
    Heapd__Refusal refusal = HEAPD__REFUSAL__INIT;
    Heapd__Reply reply = HEAPD__REPLY__INIT;
    int peer = accept(listener, NULL, NULL);

    REQUIRE(recv(peer, bytes, sizeof(bytes), 0) > 0);
    status.token = (ProtobufCBinaryData){TOKEN_SIZE, bytes};
    reply.id = UINT64_MAX;
    reply.body_case = HEAPD__REPLY__BODY_STATUS;
    reply.status = &status;
    reply_send(peer, &reply);
    refusal.error = HEAPD__ERROR__DENIED;
    refusal.message = "root disconnected it";
    reply.id = 0;
    reply.body_case = HEAPD__REPLY__BODY_REFUSAL;
    reply.refusal = &refusal;
    reply_send(peer, &reply);
}

TEST_LOOP(a_client_that_was_ended_is_told_why_from_then_on, 2)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    heapd_client *ended = NULL;

    snprintf(address.sun_path, sizeof(address.sun_path), "%s/stand-in", server->folder);
    REQUIRE(!bind(listener, (struct sockaddr *)&address, sizeof(address)) && !listen(listener, 1));

    pid_t stand_in = process_fork();
    if (stand_in == 0) {
        greet_and_end(listener);
        _exit(0);
    }
    close(listener);
    OK(heapd_connect(address.sun_path, NULL, &ended));
    ck_assert_int_eq(process_wait(stand_in), 0);
    if (_i == 1)
        client_nudge(ended); /* as a free does, which waits for no reply */
    for (int i = 0; i < 2; i++) {
        EXPECT(heapd_sync(ended), HEAPD_E_GONE);
        ck_assert_str_eq(heapd_last_message(),
                         "the daemon ended this client: root disconnected it");
    }
    heapd_disconnect(ended);
}
