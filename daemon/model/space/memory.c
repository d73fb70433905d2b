#include "daemon/model/space/memory.h"

struct sighting {
    bool shown, executable;
};

static void sighting_add(void *context, const struct guest_fragment *fragment, uint32_t address,
                         uint64_t size)
{
    struct sighting *sighting = context;

    (void)address;
    (void)size;
    sighting->shown = true;
    sighting->executable |= (fragment->permissions & GUEST_EXECUTE) != 0;
}

static void write_note(struct space *space, const unsigned char *bytes, size_t size)
{
    struct space_file *page = space->page;
    struct space_write write = {bytes - space->memory, size};
    struct sighting sighting = {0};
    uint64_t count = atomic_load_explicit(&page->write_count, memory_order_relaxed);

    guest_map_aliases(&space_guest(space)->map, write.offset, size, sighting_add, &sighting);
    if (!sighting.shown)
        return;
    if (sighting.executable)
        SPACE_SET(space, page->guest.counters.exec_generation,
                  page->guest.counters.exec_generation + 1);
    /* The fence and the store both pair with writes_report in the library. */
    atomic_thread_fence(memory_order_release);
    page->writes[count % SPACE_WRITE_HISTORY] = write;
    atomic_store_explicit(&page->write_count, count + 1, memory_order_release);
    /* A running owner sees the signal at once; one call for all the pieces wakes a paused one. */
    atomic_fetch_add_explicit(&page->signal, 1, memory_order_release);
    space->has_news = true;
    space_settle(space);
}

struct transfer {
    struct space *space;
    const unsigned char *data;
    uint64_t equal; /* for a comparison: how many bytes agree before one does not */
};

static void piece_write(void *context, int64_t offset, uint64_t done, size_t size)
{
    const struct transfer *transfer = context;
    struct space *space = transfer->space;
    struct space *other;

    memcpy(space->memory + offset, transfer->data + done, size);
    if (!space->shares) {
        write_note(space, space->memory + offset, size);
        return;
    }
    LIST_FOREACH (other, &space->hosted->spaces, of_heap)
        if (other->shares)
            write_note(other, space->memory + offset, size);
}

static void piece_compare(void *context, int64_t offset, uint64_t done, size_t size)
{
    struct transfer *transfer = context;
    const unsigned char *bytes = transfer->space->memory + offset;

    for (size_t i = 0; i < size && transfer->equal == done + i; i++)
        transfer->equal += bytes[i] == transfer->data[done + i];
}

static struct guest_access guest_access_of(const struct space_access *access)
{
    static const uint32_t needs[] = {[HEAPD__ACCESS_KIND__ACCESS_READ] = GUEST_READ,
                                     [HEAPD__ACCESS_KIND__ACCESS_EXPECT] = GUEST_READ,
                                     [HEAPD__ACCESS_KIND__ACCESS_WRITE] = GUEST_WRITE,
                                     [HEAPD__ACCESS_KIND__ACCESS_PATCH] = 0};

    return (struct guest_access){access->address, access->size, needs[access->kind]};
}

Heapd__Error access_list_read(struct space *space, struct space_access_list *list, uint32_t count,
                              uint32_t *address)
{
    const struct guest_record *record = &space->page->guest;
    unsigned char *bytes = list->bytes;

    for (const struct space_access *access = list->accesses; count--; bytes += access++->size) {
        bool expects = access->kind == HEAPD__ACCESS_KIND__ACCESS_EXPECT;
        struct transfer transfer = {space, bytes, 0};
        guest_piece_fn *visit = expects ? piece_compare : NULL;
        bool reached =
            access->kind == HEAPD__ACCESS_KIND__ACCESS_READ
                ? guest_read(record, space->memory, guest_access_of(access), bytes, address)
                : guest_access(record, guest_access_of(access), visit, &transfer, address);

        if (!reached)
            return HEAPD__ERROR__FAULT;
        if (expects && transfer.equal < access->size) {
            *address = access->address + (uint32_t)transfer.equal;
            return HEAPD__ERROR__MISMATCH;
        }
    }
    return HEAPD__ERROR__OK;
}

void access_list_write(struct space *space, const struct space_access_list *list, uint32_t count)
{
    const unsigned char *bytes = list->bytes;
    uint32_t fault;

    for (const struct space_access *access = list->accesses; count--; bytes += access++->size)
        if (access->kind >= HEAPD__ACCESS_KIND__ACCESS_WRITE)
            guest_access(&space->page->guest, guest_access_of(access), piece_write,
                         &(struct transfer){space, bytes, 0}, &fault);
}

static bool fault_refuse(const struct space *space, struct guest_access access, uint32_t fault)
{
    char text[SPACE_FAULT_TEXT_SIZE];

    space_explain_fault(space->page, access, fault, text);
    return refuse(HEAPD__ERROR__FAULT, "%s", text);
}

bool space_read(const struct space *space, struct guest_access access, void *out)
{
    uint32_t fault;

    return guest_read(&space->page->guest, space->memory, access, out, &fault) ||
           fault_refuse(space, access, fault);
}

bool space_write(struct space *space, struct guest_access access, const void *data)
{
    uint32_t fault;

    return guest_access(&space->page->guest, access, piece_write,
                        &(struct transfer){space, data, 0}, &fault) ||
           fault_refuse(space, access, fault);
}
