/* Writes a draft in the target's folder, and renames it over the target. */
#include "util/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESCRIPTORS "/proc/self/fd"
#define DRAFT_PREFIX ".heapd-draft-"

enum {
    MAX_LINKS = 40
};

/* Replaces the last name in `path`, or all of it if `name` is absolute. */
static bool path_set_name(char path[PATH_MAX], const char *name)
{
    char *slash = strrchr(path, '/');
    size_t kept = slash && *name != '/' ? (size_t)(slash + 1 - path) : 0;

    if (snprintf(path + kept, PATH_MAX - kept, "%s", name) < (int)(PATH_MAX - kept))
        return true;
    errno = ENAMETOOLONG;
    return false;
}

/* Unlike realpath, this also follows a link to a file that does not exist yet. */
static bool links_follow(char path[PATH_MAX])
{
    char link[PATH_MAX];

    for (int count = 0; count < MAX_LINKS; count++) {
        ssize_t length = readlink(path, link, sizeof link - 1);

        if (length < 0)
            return true;
        link[length] = '\0';
        if (!path_set_name(path, link))
            return false;
    }
    errno = ELOOP;
    return false;
}

static int folder_open(const char target[PATH_MAX], int flags)
{
    char path[PATH_MAX];

    return open(dirname(memcpy(path, target, PATH_MAX)), flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

/* NFS and FAT have no unnamed files, and only /proc can give one a name later. */
static int draft_open(struct atomic_file *file)
{
    int fd = access(DESCRIPTORS, F_OK) ? -1 : folder_open(file->target, O_TMPFILE | O_WRONLY);

    if (fd >= 0)
        return fd;
    memcpy(file->draft, file->target, PATH_MAX);
    fd = path_set_name(file->draft, DRAFT_PREFIX "XXXXXX") ? mkostemp(file->draft, O_CLOEXEC) : -1;
    if (fd < 0)
        file->draft[0] = '\0';
    return fd;
}

bool atomic_file_open(struct atomic_file *file, const char *path)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    int fd = -1;

    *file = (struct atomic_file){0};
    if (!exists && (errno != ENOENT || !*path))
        return false;
    if (exists && (!S_ISREG(status.st_mode) || !status.st_nlink))
        fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    else if (path_set_name(file->target, path) && links_follow(file->target))
        fd = draft_open(file);
    if (fd < 0)
        return false;
    file->stream = fdopen(fd, "w");
    if (!file->stream) {
        close(fd);
        atomic_file_abandon(file);
    }
    return file->stream != NULL;
}

/* A link cannot replace a file, so an unnamed draft needs a name of its own for the rename. */
static bool draft_name(struct atomic_file *file)
{
    char source[64];
    char name[64];

    snprintf(source, sizeof source, DESCRIPTORS "/%d", fileno(file->stream));
    snprintf(name, sizeof name, DRAFT_PREFIX "%08x%08x", arc4random(), arc4random());
    memcpy(file->draft, file->target, PATH_MAX);
    if (path_set_name(file->draft, name) &&
        linkat(AT_FDCWD, source, AT_FDCWD, file->draft, AT_SYMLINK_FOLLOW) == 0)
        return true;
    file->draft[0] = '\0';
    return false;
}

/* Signals wait meanwhile, so that Ctrl-C cannot leave the draft behind under its name. */
static bool draft_install(struct atomic_file *file)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool installed = (file->draft[0] || draft_name(file)) && !rename(file->draft, file->target);
    if (installed)
        file->draft[0] = '\0';
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return installed;
}

bool atomic_file_commit(struct atomic_file *file, bool durable)
{
    int fd = fileno(file->stream);
    bool done = fflush(file->stream) == 0 && !ferror(file->stream);

    /* Closing a descriptor is what makes NFS report a write that failed. */
    if (done && file->target[0])
        done = (durable ? fsync(fd) : close(fcntl(fd, F_DUPFD_CLOEXEC, 0))) == 0 &&
               draft_install(file);
    /* Either file would be whole after a power cut, so failing to sync the folder is no error. */
    int folder = done && durable && file->target[0] ? folder_open(file->target, O_RDONLY) : -1;
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    atomic_file_abandon(file);
    return done;
}

void atomic_file_abandon(struct atomic_file *file)
{
    int cause = errno;

    if (file->stream)
        fclose(file->stream);
    if (file->draft[0])
        unlink(file->draft);
    errno = cause;
}
