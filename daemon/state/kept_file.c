#include "daemon/state/kept_file.h"

#include "daemon/base/log.h"
#include "util/size.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

enum {
    STAT_BLOCK = 512,
    MAX_RELEASE_IN_LOOP = 32 << 20
};

static bool refuse_mapping(uint64_t size)
{
    return refuse(HEAPD__ERROR__SYSTEM,
                  "the daemon could not map %s: %s; check its `ulimit -v` and `ulimit -d`, and "
                  "vm.overcommit_memory",
                  size_format(size).text, strerror(errno));
}

static void *map(uint64_t size, int access, int descriptor, uint64_t offset)
{
    int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *base = mmap(NULL, size, access, flags | MAP_NORESERVE, descriptor, (off_t)offset);

    if (base == MAP_FAILED) {
        refuse_mapping(size);
        return NULL;
    }
    madvise(base, size, MADV_DONTDUMP);
    if (descriptor < 0)
        madvise(base, size, MADV_NOHUGEPAGE);
    return base;
}

void *sparse_new(uint64_t size)
{
    return map(size, PROT_READ | PROT_WRITE, -1, 0);
}

void *sparse_reserve(uint64_t size)
{
    return map(size, PROT_NONE, -1, 0);
}

bool sparse_open(void *memory, uint64_t size)
{
    return mprotect(memory, size, PROT_READ | PROT_WRITE) == 0 || refuse_mapping(size);
}

void sparse_free(void *memory, uint64_t size)
{
    if (memory)
        munmap(memory, size);
}

struct release {
    uv_work_t work;
    void *memory;
    uint64_t size;
    int descriptor;
};

static void release_perform(uv_work_t *work)
{
    const struct release *release = (struct release *)work;

    sparse_free(release->memory, release->size);
    if (release->descriptor >= 0)
        close(release->descriptor);
}

static void release_free(uv_work_t *work, int status)
{
    (void)status;
    free(work);
}

/* The kernel needs a quarter of a second to free a gigabyte, so another thread waits for that. */
static void release_soon(struct release now, uint64_t resident)
{
    struct release *later = resident > MAX_RELEASE_IN_LOOP ? malloc(sizeof(*later)) : NULL;

    if (!later) {
        release_perform(&now.work);
        return;
    }
    *later = now;
    uv_queue_work(uv_default_loop(), &later->work, release_perform, release_free);
}

void sparse_free_soon(void *memory, uint64_t size)
{
    release_soon((struct release){.memory = memory, .size = size, .descriptor = -1},
                 memory ? size : 0);
}

static bool file_length(const struct kept_file *file, uint64_t *length)
{
    struct stat status;

    if (fstat(file->descriptor, &status) < 0)
        return refuse_errno("look at a stored file");
    *length = (uint64_t)status.st_size;
    return true;
}

/* The file may be longer already, and then the seal refuses to cut it. */
bool kept_file_grow(const struct kept_file *file, uint64_t length)
{
    return ftruncate(file->descriptor, (off_t)length) == 0 || errno == EPERM ||
           refuse(HEAPD__ERROR__SYSTEM,
                  "the daemon could not make a sparse file of %s: %s; check its `ulimit -f`",
                  size_format(length).text, strerror(errno));
}

/* At the default mode, a reader could open its descriptor again for writing. F_SEAL_SEAL keeps
 * anyone from adding a seal that would stop holes being punched. */
static bool file_new(struct kept_file *file, const char *kind, uint32_t key, uint64_t fixed_size)
{
    int seals = F_SEAL_SHRINK | F_SEAL_SEAL | (fixed_size ? F_SEAL_GROW : 0);
    char name[32];

    snprintf(name, sizeof(name), "heapd-%s", kind);

    struct kept_file made = {NULL, 0, kind, key,
                             memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (made.descriptor < 0)
        return refuse_errno("create shared memory");
    if (!kept_file_grow(&made, fixed_size) ||
        ((fchmod(made.descriptor, S_IRUSR) < 0 || fcntl(made.descriptor, F_ADD_SEALS, seals) < 0) &&
         !refuse_errno("seal shared memory")) ||
        !store_keep(kind, key, made.descriptor)) {
        close(made.descriptor);
        return false;
    }
    *file = made;
    return true;
}

bool kept_file_map(struct kept_file *file, uint64_t offset, uint64_t size)
{
    file->base = map(size, PROT_READ | PROT_WRITE, file->descriptor, offset);
    file->size = size;
    return file->base;
}

bool kept_file_create_growing(struct kept_file *file, const char *kind, uint32_t key)
{
    return file_new(file, kind, key, 0);
}

bool kept_file_create(struct kept_file *file, const char *kind, uint32_t key, uint64_t size)
{
    if (!file_new(file, kind, key, size))
        return false;
    if (!kept_file_map(file, 0, size)) {
        kept_file_destroy(file);
        return false;
    }
    if (audit_map)
        audit_map(file);
    return true;
}

static bool file_find(struct kept_file *file, const char *kind, uint32_t key)
{
    *file = (struct kept_file){NULL, 0, kind, key, store_find(kind, key)};
    return file->descriptor >= 0 ||
           refuse(HEAPD__ERROR__NOT_FOUND, "the descriptor store has no %s file %u", kind, key);
}

bool kept_file_borrow(struct kept_file *file, const char *kind, uint32_t key)
{
    uint64_t length = 0;

    return file_find(file, kind, key) && file_length(file, &length) &&
           kept_file_map(file, 0, length);
}

bool kept_file_claim(struct kept_file *file, const char *kind, uint32_t key)
{
    if (!kept_file_borrow(file, kind, key))
        return false;
    store_claim(kind, key);
    if (audit_map)
        audit_map(file);
    return true;
}

bool kept_file_claim_growing(struct kept_file *file, const char *kind, uint32_t key)
{
    return file_find(file, kind, key) && store_claim(kind, key) >= 0;
}

void kept_file_destroy(struct kept_file *file)
{
    if (!file->kind)
        return;
    if (audit_unmap)
        audit_unmap(file);
    store_forget(file->kind, file->key);
    release_soon(
        (struct release){.memory = file->base, .size = file->size, .descriptor = file->descriptor},
        kept_file_resident(file));
    *file = (struct kept_file){0};
}

int kept_file_share(const struct kept_file *file, bool read_only)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", file->descriptor);

    /* Without O_NONBLOCK, a client that took a file lease could make this wait. */
    int descriptor = read_only ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                               : fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        refuse_errno("make a descriptor");
    return descriptor;
}

void kept_file_discard(const struct kept_file *file, uint64_t offset, uint64_t size)
{
    /* The seals rule out failure. Going on after one could show old contents as zeros. */
    if (size > 0 && fallocate(file->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                              (off_t)offset, (off_t)size) < 0) {
        perror("heapd: punching a hole");
        abort();
    }
}

uint64_t kept_file_resident(const struct kept_file *file)
{
    struct stat status;

    return fstat(file->descriptor, &status) == 0 ? (uint64_t)status.st_blocks * STAT_BLOCK : 0;
}

uint64_t kept_file_next_data(const struct kept_file *file, uint64_t offset)
{
    return (uint64_t)lseek(file->descriptor, (off_t)offset, SEEK_DATA);
}
