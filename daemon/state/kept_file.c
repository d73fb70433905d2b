/* Making, sealing, mapping and sharing kept files. */
#include "daemon/state/kept_file.h"

#include "daemon/base/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    STAT_BLOCK = 512
};

static void *map(uint64_t size, int flags, int descriptor)
{
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, descriptor, 0);

    if (base == MAP_FAILED) {
        refuse_errno("map memory");
        return NULL;
    }
    madvise(base, size, MADV_DONTDUMP);
    return base;
}

void *sparse_new(uint64_t size)
{
    void *memory = map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1);

    if (memory)
        madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

void sparse_free(void *memory, uint64_t size)
{
    if (memory)
        munmap(memory, size);
}

/* At the default mode, a reader could open its descriptor again for writing. The seals keep anyone
 * from causing a SIGBUS, or from adding a seal that would stop holes being punched. */
static bool memfd_prepare(int descriptor, uint64_t size)
{
    return (ftruncate(descriptor, (off_t)size) == 0 && fchmod(descriptor, S_IRUSR) == 0 &&
            fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) ||
           refuse_errno("size and seal shared memory");
}

bool kept_file_create(struct kept_file *file, const char *kind, uint32_t key, uint64_t size)
{
    char name[32];

    snprintf(name, sizeof(name), "heapd-%s", kind);

    int descriptor = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0)
        return refuse_errno("create shared memory");

    void *base = memfd_prepare(descriptor, size) ? map(size, MAP_SHARED, descriptor) : NULL;
    if (!base || !store_keep(kind, key, descriptor)) {
        sparse_free(base, size);
        close(descriptor);
        return false;
    }
    *file = (struct kept_file){base, size, kind, key, descriptor};
    if (audit_map)
        audit_map(file);
    return true;
}

bool kept_file_borrow(struct kept_file *file, const char *kind, uint32_t key)
{
    int descriptor = store_find(kind, key);
    struct stat status;

    if (descriptor < 0)
        return refuse(HEAPD__ERROR__NOT_FOUND, "the descriptor store has no %s file %u", kind, key);
    if (fstat(descriptor, &status) < 0)
        return refuse_errno("look at a stored file");

    void *base = map((uint64_t)status.st_size, MAP_SHARED, descriptor);
    if (base)
        *file = (struct kept_file){base, (uint64_t)status.st_size, kind, key, descriptor};
    return base;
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

void kept_file_destroy(struct kept_file *file)
{
    if (!file->base)
        return;
    if (audit_unmap)
        audit_unmap(file);
    munmap(file->base, file->size);
    store_forget(file->kind, file->key);
    close(file->descriptor);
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
