/* Closing only what is ours, and staying clear of the standard streams. */
#include "client/core/descriptor.h"

#include "client/core/guard.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    STANDARD_STREAMS = 3
};

/* The placeholders stay until the last thread that needs them has finished. */
static pthread_mutex_t streams_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned reserving_threads;
static bool has_placeholder[STANDARD_STREAMS];

struct descriptor descriptor_of(int fd)
{
    struct stat file = {0};

    if (fd >= 0 && fstat(fd, &file) < 0 && errno == EBADF)
        return NO_DESCRIPTOR;
    return (struct descriptor){fd, file.st_dev, file.st_ino};
}

bool descriptor_is_intact(const struct descriptor *descriptor)
{
    KEEP_ERRNO;
    struct descriptor now = descriptor_of(descriptor->fd);

    /* If fstat failed for some other reason, nothing suggests that the descriptor was replaced. */
    return now.fd >= 0 && (!now.inode || !descriptor->inode ||
                           (now.device == descriptor->device && now.inode == descriptor->inode));
}

void descriptor_close(struct descriptor *descriptor)
{
    if (descriptor_is_intact(descriptor))
        close_quietly(descriptor->fd);
    *descriptor = NO_DESCRIPTOR;
}

void close_quietly(int fd)
{
    DEFER_CANCELLATION;
    KEEP_ERRNO;

    if (fd >= 0)
        close(fd);
}

bool streams_reserve(void)
{
    DEFER_CANCELLATION;
    KEEP_ERRNO;

    pthread_mutex_lock(&streams_lock);
    reserving_threads++;
    for (int stream = 0; stream < STANDARD_STREAMS; stream++) {
        int fd = fcntl(stream, F_GETFD) < 0 ? open("/", O_PATH | O_CLOEXEC) : -1;

        if (fd >= 0 && fd < STANDARD_STREAMS)
            has_placeholder[fd] = true;
        else
            close_quietly(fd);
    }
    pthread_mutex_unlock(&streams_lock);
    return true;
}

static void placeholders_close(void)
{
    for (int stream = 0; stream < STANDARD_STREAMS; stream++) {
        /* The program may have put a file of its own there meanwhile, with dup2. */
        if (has_placeholder[stream] && (fcntl(stream, F_GETFL) & O_PATH))
            close_quietly(stream);
        has_placeholder[stream] = false;
    }
}

void streams_release(const bool *reserved)
{
    pthread_mutex_lock(&streams_lock);
    if (*reserved && --reserving_threads == 0)
        placeholders_close();
    pthread_mutex_unlock(&streams_lock);
}

static void streams_reset_in_child(void)
{
    streams_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    reserving_threads = 0;
    placeholders_close();
}

__attribute__((constructor)) static void streams_watch_forks(void)
{
    pthread_atfork(NULL, NULL, streams_reset_in_child);
}
