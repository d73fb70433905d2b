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
    GROWTH_STEP = 1 << 20,
    DISCARD_STEP = 32 << 20
};

struct table hosted_heaps = TABLE_INIT(TABLE_HEAPS, struct kept_heap, struct hosted_heap);

static bool hosted_heap_discard(void *context, uint64_t offset, uint64_t size)
{
    kept_file_discard(&((struct hosted_heap *)context)->contents, offset, size);
    return !slice_is_over();
}

/* The file is only as long as what is committed, and a little more so that it seldom has to grow.
 * So nothing that runs over the whole mapping, such as a leak checker, can make the rest resident.
 */
static bool hosted_heap_grow(void *context, uint64_t size)
{
    struct hosted_heap *hosted = context;
    uint64_t length = min_u64(round_up(size, GROWTH_STEP), hosted->contents.size);

    if (size > hosted->length && !kept_file_grow(&hosted->contents, length))
        return false;
    hosted->length = max_u64(hosted->length, length);
    return true;
}

static struct heap_host hosted_heap_host(struct hosted_heap *hosted)
{
    return (struct heap_host){
        .storage = {state.journal.journal, hosted->records.base, table_key(&hosted_heaps, hosted)},
        .contents = hosted->contents.base,
        .owners = attachment_owners,
        .usage = &hosted->usage,
        .discard = hosted_heap_discard,
        .grow = hosted_heap_grow,
        .context = hosted,
        .page_size = (uint64_t)getpagesize(),
    };
}

static uint64_t chunk_table_size(uint64_t reserved)
{
    return reserved / HEAP_CHUNK * sizeof(uint32_t);
}

void hosted_heap_bill(struct hosted_heap *hosted, struct user *payer)
{
    hosted->payer = payer;
    user_add(payer, USER_HEAPS, &hosted->charges.record, COST_HEAP);
    charge_set(&hosted->charges.reservation, &payer->reserved, hosted->contents.size, 0);
    user_spend(payer, &hosted->charges.spare_records, hosted->charges.spare_records.bytes);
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

    return kept_file_create_growing(&hosted->contents, "heap", key) &&
           kept_file_map(&hosted->contents, 0, reserved) && hosted_heap_grow(hosted, HEAP_CHUNK) &&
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
    chore_cancel(&hosted->shedding);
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
    kept->lifetime = open->loading      ? LIFETIME_LOADING
                     : open->temporary  ? LIFETIME_TEMPORARY
                     : open->persistent ? LIFETIME_PERSISTENT
                                        : LIFETIME_WHILE_USED;
    kept->common = open->common != 0;
    if (!open->loading)
        memcpy(kept->name, name, NAME_SIZE);

    struct heap_host host = hosted_heap_host(hosted);
    heap_create(&hosted->heap, &host, reserved, open->debug, seed);
    hosted->user = user;
    hosted_heap_bill(hosted, user);
    return hosted;
}

static bool hosted_heap_restore(struct hosted_heap *hosted)
{
    struct user *user = user_get(hosted->kept->uid);

    if (!user || !kept_file_claim(&hosted->records, "records", table_key(&hosted_heaps, hosted)) ||
        !kept_file_claim_growing(&hosted->contents, "heap", table_key(&hosted_heaps, hosted)) ||
        !kept_file_map(&hosted->contents, 0,
                       ((struct heap_header *)hosted->records.base)->reserved))
        return false;

    struct heap_host host = hosted_heap_host(hosted);
    heap_restore(&hosted->heap, &host);
    hosted->user = user;
    hosted_heap_bill(hosted, user);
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
    return hosted_heap_is_ruled_by(hosted, client) || client->user == hosted->payer ||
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
    return hosted->kept->lifetime != LIFETIME_WHILE_USED ||
           (!hosted->heap.live_blocks && LIST_EMPTY(&hosted->spaces) &&
            !hosted->subscribers.blocks);
}

void hosted_heap_settle(struct hosted_heap *hosted)
{
    if (hosted_heap_is_due(hosted) || hosted_heap_is_destroyed(hosted))
        chore_queue(&hosted->ending, hooks.end_heap);
}

void hosted_heap_unlink(struct hosted_heap *hosted)
{
    struct kept_heap *kept = hosted->kept;

    journal_save(&state.journal, kept, sizeof(*kept));
    if (kept->name[0])
        memcpy(kept->former_name, kept->name, NAME_SIZE);
    kept->name[0] = '\0';
    kept->lifetime = LIFETIME_TEMPORARY;
    hosted_heap_settle(hosted);
}

/* A writer can make the file longer than the reservation, so this goes by the file's own data. */
bool hosted_heap_discard_from(struct hosted_heap *hosted, uint64_t offset)
{
    while ((offset = kept_file_next_data(&hosted->contents, offset)) != UINT64_MAX)
        if (!hosted_heap_discard(hosted, offset, min_u64(DISCARD_STEP, INT64_MAX - offset)))
            return false;
    return true;
}
