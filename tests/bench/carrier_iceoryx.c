/* iceoryx 2 has fixed paths in /tmp and /dev/shm. So its daemon gets empty ones, in a mount
 * namespace that its clients enter, and neither meets an iceoryx that the machine runs. */
#include "tests/bench/bench.h"
#include "tests/bench/carrier.h"

#include <iceoryx_binding_c/api.h>

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

static pid_t roudi;

static const char roudi_config[] = "[general]\nversion = 1\n[[segment]]\n"
                                   "[[segment.mempool]]\nsize = 128\ncount = 4096\n"
                                   "[[segment.mempool]]\nsize = 65536\ncount = 16\n"
                                   "[[segment.mempool]]\nsize = 8388608\ncount = 8\n";

static void text_write(const char *path, char *text)
{
    file_write(path, text, strlen(text));
    free(text);
}

/* Without root, mounting needs a user namespace too. */
static void namespace_make(void)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();

    REQUIRE(unshare(CLONE_NEWNS | (uid ? CLONE_NEWUSER : 0)) == 0);
    if (uid) {
        text_write("/proc/self/setgroups", text_format("deny"));
        text_write("/proc/self/uid_map", text_format("%u %u 1", uid, uid));
        text_write("/proc/self/gid_map", text_format("%u %u 1", gid, gid));
    }
    REQUIRE(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    REQUIRE(mount("none", "/tmp", "tmpfs", 0, NULL) == 0);
    REQUIRE(mount("none", "/dev/shm", "tmpfs", 0, NULL) == 0);
}

static void namespace_enter(const char *kind)
{
    char *path = text_format("/proc/%d/ns/%s", roudi, kind);
    int namespace = open(path, O_RDONLY | O_CLOEXEC);

    REQUIRE(setns(namespace, 0) == 0);
    close(namespace);
    free(path);
}

void roudi_start(void)
{
    int ready[2];
    char byte = 0;

    REQUIRE(pipe2(ready, O_CLOEXEC) == 0);
    roudi = process_fork();
    if (roudi == 0) {
        namespace_make();
        file_write("/tmp/roudi.toml", roudi_config, strlen(roudi_config));
        REQUIRE(freopen("/tmp/roudi.log", "w", stdout) && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0);
        REQUIRE(write(ready[1], &byte, 1) == 1);
        execl(ROUDI_PATH, "iox-roudi", "-l", "off", "-c", "/tmp/roudi.toml", NULL);
        _exit(1);
    }
    close(ready[1]);
    REQUIRE(read(ready[0], &byte, 1) == 1);
    close(ready[0]);
}

void roudi_stop(void)
{
    process_kill(roudi);
}

static void join(void)
{
    char *name = text_format("bench%d", getpid());

    if (geteuid())
        namespace_enter("user");
    namespace_enter("mnt");
    WAIT_UNTIL(access("/tmp/roudi", F_OK) == 0);
    iox_set_loglevel(Iceoryx_LogLevel_Off);
    iox_runtime_init(name);
    free(name);
}

static void *open_sender(const char *topic)
{
    iox_pub_options_t options;

    iox_pub_options_init(&options);
    options.subscriberTooSlowPolicy = ConsumerTooSlowPolicy_WAIT_FOR_CONSUMER;

    iox_pub_t sender =
        iox_pub_init(malloc(sizeof(iox_pub_storage_t)), "bench", topic, "", &options);
    WAIT_UNTIL(iox_pub_has_subscribers(sender));
    return sender;
}

static void *open_subscriber(const char *topic)
{
    iox_sub_options_t options;

    iox_sub_options_init(&options);
    options.queueCapacity = CARRIER_CAPACITY;
    options.queueFullPolicy = QueueFullPolicy_BLOCK_PRODUCER;
    return iox_sub_init(malloc(sizeof(iox_sub_storage_t)), "bench", topic, "", &options);
}

static void *allocate(void *sender, size_t size)
{
    void *message = NULL;

    return iox_pub_loan_chunk(sender, &message, (uint32_t)size) == AllocationResult_SUCCESS
               ? message
               : NULL;
}

static void send(void *sender, void *message)
{
    iox_pub_publish_chunk(sender, message);
}

static const void *receive(void *subscriber)
{
    const void *message = NULL;

    return iox_sub_take_chunk(subscriber, &message) == ChunkReceiveResult_SUCCESS ? message : NULL;
}

static void release(void *subscriber, const void *message)
{
    iox_sub_release_chunk(subscriber, message);
}

const struct carrier iceoryx_carrier = {join, open_sender, open_subscriber, allocate,
                                        send, receive,     release};
