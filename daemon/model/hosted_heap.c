#include "daemon/model/hosted_heap.h"

#include "daemon/model/attachment.h"
#include "daemon/model/hooks.h"
#include "util/size.h"

#include <sys/random.h>
#include <unistd.h>

#define DEFAULT_RESERVE (UINT64_C(4) << 30)

enum {
    DEFAULT_MODE = 0600,
    MODE_BITS = 0777,
    DISCARD_STEP = 32 << 20
};

struct table hosted_heaps = TABLE_INIT(TABLE_HEAPS, struct kept_heap, struct hosted_heap);

static bool hosted_heap_discard(void *context, uint64_t offset, uint64_t size)
{
    kept_file_discard(&((struct hosted_heap *)context)->contents, offset, size);
    return !slice_is_over();
}

static struct heap_host hosted_heap_host(struct hosted_heap *hosted)
{
    return (struct heap_host){
        .storage = {state.journal.journal, hosted->records.base, table_key(&hosted_heaps, hosted)},
        .contents = hosted->contents.base,
        .owners = attachment_owners,
        .discard = hosted_heap_discard,
        .context = hosted,
        .page_size = (uint64_t)getpagesize(),
    };
}

static uint64_t chunk_table_size(uint64_t reserved)
{
    return reserved / HEAP_CHUNK * sizeof(uint32_t);
}

static void hosted_heap_join_user(struct hosted_heap *hosted, struct user *user)
{
    hosted->user = user;
    user_add(user, USER_HEAPS, &hosted->charges.record, COST_HEAP);
    charge_set(&hosted->charges.reservation, &user->reserved, hosted->contents.size, 0);
}

static uint64_t reservation_of(const Heapd__Open *open)
{
    return heap_round_reserve(open->reserve ? open->reserve : DEFAULT_RESERVE);
}

bool hosted_heap_admissible(const struct user *user, const Heapd__Open *open)
{
    const struct config_limits *limits = &settings->limits;
    uint64_t reserved = reservation_of(open);

    if (open->reserve > HEAP_MAX_RESERVE)
        return refuse(HEAPD__ERROR__LIMIT, "a reservation of %s is above the limit of %s",
                      size_format(open->reserve).text, size_format(HEAP_MAX_RESERVE).text);
    if (open->temporary && open->persistent)
        return refuse(HEAPD__ERROR__INVALID, "a heap cannot be both temporary and persistent");
    if (reserved > room_under(limits->reserved, user->reserved.bytes))
        return refuse(HEAPD__ERROR__LIMIT,
                      "user %u's heaps reserve %s, and %s more would pass the limit of %s",
                      user->uid, size_format(user->reserved.bytes).text, size_format(reserved).text,
                      size_format(limits->reserved).text);
    return mode_is_valid(open->mode) && user_may_add(user, USER_HEAPS);
}

static bool hosted_heap_acquire_memory(struct hosted_heap *hosted, uint64_t reserved)
{
    uint32_t key = table_key(&hosted_heaps, hosted);

    return kept_file_create(&hosted->contents, "heap", key, reserved) &&
           kept_file_create(&hosted->records, "records", key, heap_storage_size(reserved)) &&
           (hosted->runs_by_chunk = sparse_new(chunk_table_size(reserved)));
}

static void hosted_heap_release_memory(void *subject)
{
    struct hosted_heap *hosted = subject;

    sparse_free(hosted->runs_by_chunk, chunk_table_size(hosted->contents.size));
    kept_file_destroy(&hosted->records);
    kept_file_destroy(&hosted->contents);
}

void hosted_heap_remove(struct hosted_heap *hosted)
{
    chore_cancel(&hosted->ending);
    chore_cancel(&hosted->decay);
    table_remove(&hosted_heaps, hosted);
    after_commit(hosted_heap_release_memory, hosted);
}

struct hosted_heap *hosted_heap_new(struct user *user, gid_t gid, const char name[NAME_SIZE],
                                    const Heapd__Open *open)
{
    uint64_t reserved = reservation_of(open);
    struct hosted_heap *hosted = table_add(&hosted_heaps);
    uint32_t seed = 0;

    if (!hosted)
        return NULL;
    if ((getrandom(&seed, sizeof(seed), 0) < 0 && !refuse_errno("seed a heap")) ||
        !hosted_heap_acquire_memory(hosted, reserved)) {
        hosted_heap_remove(hosted);
        return NULL;
    }

    struct kept_heap *kept = hosted->kept;
    kept->uid = user->uid;
    kept->gid = gid;
    kept->mode = open->mode ? open->mode : DEFAULT_MODE;
    kept->lifetime = open->temporary    ? LIFETIME_TEMPORARY
                     : open->persistent ? LIFETIME_PERSISTENT
                                        : LIFETIME_WHILE_USED;
    memcpy(kept->name, name, NAME_SIZE);

    struct heap_host host = hosted_heap_host(hosted);
    heap_create(&hosted->heap, &host, reserved, open->debug, seed);
    hosted_heap_join_user(hosted, user);
    return hosted;
}

static bool hosted_heap_restore(struct hosted_heap *hosted)
{
    struct user *user = user_get(hosted->kept->uid);

    if (!user || !kept_file_claim(&hosted->records, "records", table_key(&hosted_heaps, hosted)) ||
        !kept_file_claim(&hosted->contents, "heap", table_key(&hosted_heaps, hosted)))
        return false;

    struct heap_host host = hosted_heap_host(hosted);
    heap_restore(&hosted->heap, &host);
    hosted_heap_join_user(hosted, user);
    hosted->runs_by_chunk = sparse_new(chunk_table_size(hosted->contents.size));
    return hosted->runs_by_chunk;
}

bool hosted_heaps_restore(void)
{
    struct hosted_heap *hosted;

    table_for_each (hosted, &hosted_heaps)
        if (!hosted_heap_restore(hosted))
            return false;
    return true;
}

bool mode_is_valid(uint32_t mode)
{
    return mode <= MODE_BITS ||
           refuse(HEAPD__ERROR__INVALID, "mode %#o has bits beyond %#o", mode, MODE_BITS);
}

bool hosted_heap_is_ruled_by(const struct hosted_heap *hosted, const struct client *client)
{
    return client_is_root(client) || client->user == hosted->user;
}

bool hosted_heap_allows(const struct hosted_heap *hosted, const struct client *client,
                        enum access access)
{
    const struct kept_heap *kept = hosted->kept;
    unsigned wanted = access | ACCESS_READ;
    unsigned shift = client->user == hosted->user                              ? 6
                     : credentials_have_group(&client->credentials, kept->gid) ? 3
                                                                               : 0;

    return client_is_root(client) || (kept->mode >> shift & wanted) == wanted;
}

bool hosted_heap_is_visible(const struct hosted_heap *hosted, const struct client *client)
{
    return hosted_heap_is_ruled_by(hosted, client) ||
           hosted_heap_allows(hosted, client, ACCESS_READ);
}

struct hosted_heap *hosted_heap_find(const struct client *client, uid_t uid, const char *name)
{
    struct hosted_heap *hosted;

    table_for_each (hosted, &hosted_heaps)
        if (hosted->kept->uid == uid && strcmp(hosted->kept->name, name) == 0 &&
            hosted_heap_is_visible(hosted, client))
            return hosted;
    if (uid == client->user->uid)
        refuse(HEAPD__ERROR__NOT_FOUND, "there is no heap \"%s\"; create it first", name);
    else
        refuse(HEAPD__ERROR__NOT_FOUND, "user %u has no heap \"%s\" that you may read", uid, name);
    return NULL;
}

void hosted_heap_note_use(struct hosted_heap *hosted)
{
    if (!hosted->decays_due)
        hooks.start_decay();
    hosted->decays_due = DECAY_TICKS;
}

bool hosted_heap_is_due(const struct hosted_heap *hosted)
{
    if (hosted->openers.blocks > 0 || hosted->kept->lifetime == LIFETIME_PERSISTENT)
        return false;
    return hosted->kept->lifetime == LIFETIME_TEMPORARY ||
           (!hosted->heap.live_blocks && LIST_EMPTY(&hosted->spaces));
}

void hosted_heap_settle(struct hosted_heap *hosted)
{
    if (hosted_heap_is_due(hosted))
        chore_queue(&hosted->ending, hooks.end_heap);
}

void hosted_heap_unlink(struct hosted_heap *hosted)
{
    STATE_SET(hosted->kept->name[0], '\0');
    STATE_SET(hosted->kept->lifetime, LIFETIME_TEMPORARY);
    hosted_heap_settle(hosted);
}

/* Closing a file with gigabytes in it would stall the loop, so it is emptied in slices first. */
bool hosted_heap_empty_contents(struct hosted_heap *hosted)
{
    for (uint64_t offset = 0; offset < hosted->heap.header->committed; offset += DISCARD_STEP)
        if (kept_file_resident(&hosted->contents) > DISCARD_STEP &&
            !hosted_heap_discard(hosted, offset, DISCARD_STEP))
            return false;
    return true;
}
