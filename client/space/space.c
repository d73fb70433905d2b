/* Creating, opening and closing guest spaces. */
#include "client/space/space.h"

#include "client/core/argument.h"
#include "client/heap/protection.h"
#include "client/space/info.h"
#include "client/space/job.h"
#include "client/space/tracker.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    SPACE_FLAGS =
        HEAPD_SPACE_OWNERLESS | HEAPD_SPACE_KEEP | HEAPD_SPACE_UNIQUE | HEAPD_SPACE_NEW_LINEAR,
    HEAP_PATH_SIZE = NAME_SIZE + 16,
    MAX_NAME_TRIES = 10000,
};

#define LEAST_RESERVE (UINT64_C(4) << 30)

/* The page cache of every tool. It stays empty, since the map may change at any time. */
static unsigned char *no_pages[GUEST_PAGES];

int space_check(const heapd_space *space, enum space_need need)
{
    if (!space)
        return fail_missing("the space");
    if (!*space->key)
        return client_check(space->client);

    const struct space_file *page = space->page;
    if (page->tenure.ended)
        return fail(HEAPD_E_ENDED, "space \"%s\" has ended", page->name);
    if (need >= SPACE_TO_WRITE && space->heap->read_only)
        return fail(HEAPD_E_READ_ONLY, "space \"%s\" was attached for reading only", page->name);
    if (need < SPACE_TO_DRIVE || space->is_owner)
        return 0;
    if (page->tenure.owner)
        return fail(HEAPD_E_NOT_OWNER, "only the owner of space \"%s\" (pid %u) may do this",
                    page->name, page->tenure.owner_pid);
    return need == SPACE_TO_OWN
               ? fail(HEAPD_E_NOT_OWNER, "space \"%s\" has no owner; adopt it first", page->name)
               : 0;
}

int space_drive(heapd_space *space, Heapd__Request__BodyCase kind, void *body, uint32_t *id,
                heapd_answer *answer)
{
    Heapd__Answer reply;
    int error =
        answer ? space_check(space, SPACE_TO_DRIVE) : fail_missing("the place for the answer");

    if (error)
        return error;
    *id = space->id;
    error = client_fetch(space->client, kind, body, REPLY(ANSWER), &reply);
    if (error)
        return error;
    *answer = (heapd_answer){reply.result, reply.value, reply.unsupported};
    if (space->is_owner)
        view_refresh(&space->view);
    return 0;
}

int space_check_daemon(const heapd_space *space)
{
    return space_has_old_daemon(space)
               ? fail(HEAPD_E_VERSION,
                      "this needs a newer daemon than the one that runs; restart it")
               : 0;
}

void space_unprotect(heapd_space *space)
{
    if (protections_exist(space->heap))
        protections_review_all(space->heap);
}

void space_visit_writes(heapd_space *space, uint64_t *next, space_write_fn *visit)
{
    const struct space_file *page = space->page;
    /* This load and the fence both pair with write_list in the daemon. */
    uint64_t end = atomic_load_explicit(&page->write_count, memory_order_acquire);

    while (*next < end) {
        struct space_write write = page->writes[*next % SPACE_WRITE_HISTORY];

        atomic_thread_fence(memory_order_acquire);
        if (page->write_count - (*next)++ >= SPACE_WRITE_HISTORY) {
            write = (struct space_write){-(int64_t)HEAP_MAX_RESERVE, 2 * HEAP_MAX_RESERVE};
            *next = end;
        }
        visit(space, write.offset, write.size);
    }
}

static void space_free(struct handle *listed)
{
    heapd_space *space = CONTAINER_OF(listed, heapd_space, listed);

    tracker_free(space->tracker);
    view_deinit(&space->view, !*space->key);
    touched_deinit(&space->touched);
    free(space->own_blob);
    if (space->page)
        munmap((void *)space->page, sizeof(*space->page));
    free(space);
}

static const struct handle_kind space_kind = {.discard = space_free};

static int space_map(heapd_space *space)
{
    Heapd__Space message = {.space = space->id};
    int descriptor = -1;
    int error = client_ask_descriptor(space->client, REQUEST(MAP_SPACE), &message, &descriptor);

    if (error)
        return error;

    struct space_file *page = mmap(NULL, sizeof(*page), PROT_READ, MAP_SHARED, descriptor, 0);
    error = page == MAP_FAILED ? fail_errno("map the space") : 0;
    close_quietly(descriptor);
    if (error)
        return error;
    madvise(page, sizeof(*page), MADV_DONTDUMP);
    space->page = page;
    if (page->format != SPACE_FORMAT && page->format != SPACE_COMPACT_FORMAT)
        return fail(HEAPD_E_VERSION, "the daemon's spaces have format %#x, and this library's %#x",
                    page->format, SPACE_FORMAT);

    space_unprotect(space);
    space->view = (struct space_view){.cache = {no_pages, no_pages},
                                      .record = &page->guest,
                                      .memory = space->heap->base + page->extent_offset,
                                      .fd = space->heap->descriptor.fd,
                                      .fd_offset = page->extent_offset};
    space->exchange = space_exchange(page, space->view.memory);
    space->told = space_history(space);
    error = touched_init(&space->touched, space->view.fd, space->heap->base, space->heap->reserved);
    if (error || !space->is_owner)
        return error;
    space->point.frame = space->exchange->frame;
    space->point.seen_signal = page->signal;
    space->point.reported_writes = space->mirrors.taken_writes = page->write_count;
    space->exchange->seen_ms = space_now_ms();
    return view_init(&space->view);
}

static void space_disown(heapd_client *client, uint32_t id)
{
    client_ask(client, REQUEST(DISOWN_SPACE), &(Heapd__Space){.space = id});
}

/* What the daemon has said of a space. */
struct found {
    uint32_t id;
    char heap_path[HEAP_PATH_SIZE];
    heapd_identity identity;
};

/* Takes over the caller's use of the heap, if it succeeds. */
static int space_new(heapd_heap *heap, const struct found *found, bool is_owner, heapd_space **made)
{
    heapd_client *client = heap->client;
    heapd_space *space = malloc(sizeof(*space));

    if (!space)
        return fail_errno("make a space's handle");
    *space = (heapd_space){.is_owner = is_owner,
                           .key = client->key,
                           .identity = found->identity,
                           .client = client,
                           .heap = heap,
                           .id = found->id,
                           .events_lock = PTHREAD_MUTEX_INITIALIZER,
                           .halt_lock = PTHREAD_MUTEX_INITIALIZER};

    int error = space_map(space);
    if (error) {
        space_free(&space->listed);
        return error;
    }
    handle_add(client, &space->listed, &space_kind);
    *made = space;
    return 0;
}

/* A whole call that is answered with a SpaceInfo. */
static int space_call(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                      struct found *found)
{
    const Heapd__SpaceInfo *info = NULL;
    int error = client_call(client, kind, body, REPLY(SPACE), &info);

    if (error)
        return error;
    found->id = info->space;
    snprintf(found->heap_path, HEAP_PATH_SIZE, "%u/%s", info->heap_uid, info->heap_name);
    identity_copy(&found->identity, info);
    client_finish(client);
    return 0;
}

static int space_look_up(heapd_client *client, const char *name, struct found *found)
{
    Heapd__Path path = {0};
    int error = path_parse(name, &path.name, &path.has_uid, &path.uid);

    return error ? error : space_call(client, REQUEST(FIND_SPACE), &path, found);
}

int space_find(heapd_client *client, const char *name, uint32_t *id)
{
    struct found found = {0};
    int error = space_look_up(client, name, &found);

    *id = found.id;
    return error;
}

static int space_open(heapd_client *client, const char *name, unsigned flags, bool adopt,
                      heapd_space **space)
{
    struct found found = {0};
    heapd_heap *heap = NULL;
    int error =
        space ? space_look_up(client, name, &found) : fail_missing("the place for the space");

    if (error || (error = heapd_open(client, found.heap_path, flags, NULL, &heap)))
        return error;
    if (adopt)
        error =
            space_call(client, REQUEST(ADOPT_SPACE), &(Heapd__Space){.space = found.id}, &found);
    if (!error && (error = space_new(heap, &found, adopt, space)) && adopt)
        space_disown(client, found.id);
    if (error)
        heapd_close(heap);
    return error;
}

int heapd_space_attach(heapd_client *client, const char *name, unsigned flags, heapd_space **space)
{
    if (flags & ~(unsigned)HEAPD_READ_ONLY)
        return fail(HEAPD_E_INVALID, "the only flag for attaching is HEAPD_READ_ONLY");
    return space_open(client, name, flags, false, space);
}

int heapd_space_adopt(heapd_client *client, const char *name, heapd_space **space)
{
    return space_open(client, name, 0, true, space);
}

static int own_heap_open(heapd_client *client, const char *name, const heapd_space_options *options,
                         heapd_heap **heap)
{
    /* A budget that is too large is for the daemon to refuse, with the limit. */
    uint32_t budget = (uint32_t)MIN(options->budget / GUEST_PAGE_SIZE, GUEST_PAGES);
    uint64_t needed = space_extent_size(options->profile % GUEST_PROFILES, budget);
    heapd_heap_options heap_options = {.reserve = MAX(needed, LEAST_RESERVE),
                                       .mode = options->mode};

    return heapd_open(client, name, HEAPD_CREATE, &heap_options, heap);
}

/* A text that fills its field is sent whole, for the daemon to refuse. */
static ProtobufCBinaryData field_bytes(const char *text, size_t room)
{
    return (ProtobufCBinaryData){strnlen(text, room), (uint8_t *)text};
}

static void identity_put(Heapd__CreateSpace *create, const heapd_identity *identity)
{
    create->system = field_bytes(identity->system, sizeof(identity->system));
    create->emulator = field_bytes(identity->emulator, sizeof(identity->emulator));
    create->content = field_bytes(identity->content, sizeof(identity->content));
    create->cpu = field_bytes(identity->cpu, sizeof(identity->cpu));
    create->big_endian = identity->byte_order == HEAPD_BIG_ENDIAN;
}

static int space_create_named(heapd_client *client, const char *name,
                              const heapd_space_options *options, heapd_space **space)
{
    heapd_heap *heap = NULL;
    struct found found = {0};
    int error = options->heap ? heapd_open(client, options->heap, 0, NULL, &heap)
                              : own_heap_open(client, name, options, &heap);

    if (error)
        return error;

    Heapd__CreateSpace create = {.heap = heap->handle,
                                 .name = bytes_of(name),
                                 .profile = (Heapd__Profile)options->profile,
                                 .ownerless = (options->flags & HEAPD_SPACE_OWNERLESS) != 0,
                                 .keep = (options->flags & HEAPD_SPACE_KEEP) != 0,
                                 .new_linear = (options->flags & HEAPD_SPACE_NEW_LINEAR) != 0,
                                 .budget = options->budget,
                                 .text_address = options->text.address,
                                 .text_size = options->text.size,
                                 .rodata_address = options->rodata.address,
                                 .rodata_size = options->rodata.size,
                                 .data_address = options->data.address,
                                 .data_size = options->data.size,
                                 .bss_size = options->bss_size,
                                 .stack_size = options->stack_size,
                                 .may_be_compact = true};
    if (options->identity)
        identity_put(&create, options->identity);
    error = space_call(client, REQUEST(CREATE_SPACE), &create, &found);
    if (!error && (error = space_new(heap, &found, !create.ownerless, space)))
        client_ask(client, REQUEST(DESTROY_SPACE), &(Heapd__Path){.name = create.name});
    if (error)
        heapd_close(heap);
    return error;
}

int heapd_space_create(heapd_client *client, const char *name, const heapd_space_options *options,
                       heapd_space **space)
{
    heapd_space_options ours;

    if (!name || !space)
        return fail_missing(name ? "the place for the space" : "the name");
    OPTIONS_COPY(ours, options, identity);
    if (ours.identity && ours.identity->byte_order > HEAPD_BIG_ENDIAN)
        return fail(HEAPD_E_INVALID, "a byte order is HEAPD_LITTLE_ENDIAN or HEAPD_BIG_ENDIAN");
    if (ours.flags & ~(unsigned)SPACE_FLAGS)
        return fail(HEAPD_E_INVALID, "flags %#x are unknown", ours.flags & ~(unsigned)SPACE_FLAGS);

    int error = space_create_named(client, name, &ours, space);
    for (int number = 2;
         error == HEAPD_E_EXISTS && (ours.flags & HEAPD_SPACE_UNIQUE) && number < MAX_NAME_TRIES;
         number++) {
        char numbered[2 * NAME_SIZE];

        snprintf(numbered, sizeof(numbered), "%s-%d", name, number);
        error = space_create_named(client, numbered, &ours, space);
    }
    return error;
}

void heapd_space_close(heapd_space *space)
{
    if (!space)
        return;

    heapd_client *client = space->client;
    heapd_heap *heap = space->heap;
    if (space->pause_ticket && !space->page->tenure.ended)
        job_end(space, space->pause_ticket, -1);
    if (space->is_owner && !space->page->tenure.ended)
        space_disown(client, space->id);
    handle_discard(client, &space->listed);
    heapd_close(heap);
}

int heapd_space_destroy(heapd_client *client, const char *name)
{
    Heapd__Path path = {0};
    struct handle *listed;
    int error = path_parse(name, &path.name, &path.has_uid, &path.uid);

    if (error || (error = client_ask(client, REQUEST(DESTROY_SPACE), &path)))
        return error;
    /* If this client owned it, its views must let go of memory that is now free. */
    handles_lock(client);
    LIST_FOREACH (listed, &client->handles, link) {
        heapd_space *space = CONTAINER_OF(listed, heapd_space, listed);

        if (listed->kind == &space_kind && space->is_owner && space->page->tenure.ended)
            view_refresh(&space->view);
    }
    handles_unlock(client);
    return 0;
}
