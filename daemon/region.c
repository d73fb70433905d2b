/* Making, restoring and ending regions. */
#include "daemon/region.h"

#include "daemon/attachment.h"
#include "daemon/name.h"
#include "daemon/quota.h"
#include "daemon/region_access.h"
#include "daemon/space.h"
#include "util/size.h"

#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#define DEFAULT_RESERVE (UINT64_C(4) << 30)

enum {
    DEFAULT_MODE = 0600,
    DISCARD_STEP = 32 << 20
};

struct table regions = TABLE_INIT(TABLE_REGIONS, struct kept_region, struct region);

/* Records that the journal needed before their regions were restored. */
static struct early_file {
    struct kept_file file;
    uint32_t id;
    struct early_file *next;
} * early_files;

static bool region_discard(void *context, uint64_t offset, uint64_t size)
{
    kept_file_discard(&((struct region *)context)->contents, offset, size);
    return !slice_is_over();
}

static struct heap_host region_host(struct region *region)
{
    return (struct heap_host){
        .storage = {state.journal.journal, region->records.base, table_key(&regions, region)},
        .contents = region->contents.base,
        .owners = attachment_owners,
        .discard = region_discard,
        .context = region,
        .page_size = (uint64_t)getpagesize(),
    };
}

static uint64_t chunk_table_size(uint64_t reserved)
{
    return reserved / HEAP_CHUNK * sizeof(uint32_t);
}

static void region_join_user(struct region *region, struct user *user)
{
    region->user = user;
    user->heaps++;
    user->reserved += region->contents.size;
    user_spend(user, COST_HEAP);
}

static void region_release_memory(struct region *region, uint64_t reserved)
{
    sparse_free(region->runs_by_chunk, chunk_table_size(reserved));
    kept_file_destroy(&region->records);
    kept_file_destroy(&region->contents);
}

static bool region_admissible(struct user *user, const Heapd__Open *open, uint64_t reserved)
{
    const struct config_limits *limits = &state.header->config.limits;

    if (open->reserve > HEAP_MAX_RESERVE)
        return refuse(HEAPD__ERROR__LIMIT, "a reservation of %s is above the limit of %s",
                      size_format(open->reserve).text, size_format(HEAP_MAX_RESERVE).text);
    if (open->temporary && open->persistent)
        return refuse(HEAPD__ERROR__INVALID, "a heap cannot be both temporary and persistent");
    if (reserved > room_under(limits->reserved, user->reserved))
        return refuse(HEAPD__ERROR__LIMIT,
                      "user %u's heaps reserve %s, and %s more would pass the limit of %s",
                      user->uid, size_format(user->reserved).text, size_format(reserved).text,
                      size_format(limits->reserved).text);
    return mode_is_valid(open->mode) && user_may_add(user, user->heaps, limits->heaps, "heaps") &&
           quota_admit_user(user, COST_HEAP);
}

static bool region_acquire_memory(struct region *region, uint64_t reserved, uint32_t *seed)
{
    uint32_t key = table_key(&regions, region);

    region->runs_by_chunk = sparse_new(chunk_table_size(reserved));
    return region->runs_by_chunk &&
           (getrandom(seed, sizeof(*seed), 0) > 0 || refuse_errno("seed a heap")) &&
           kept_file_create(&region->contents, "heap", key, reserved) &&
           kept_file_create(&region->records, "records", key, heap_storage_size(reserved));
}

struct region *region_new(const struct client *client, uid_t uid, const char name[NAME_SIZE],
                          const Heapd__Open *open)
{
    uint64_t reserved = heap_round_reserve(open->reserve ? open->reserve : DEFAULT_RESERVE);
    struct user *user = user_get(uid);
    struct region *region =
        user && region_admissible(user, open, reserved) ? table_add(&regions) : NULL;
    uint32_t seed = 0;

    if (!region)
        return NULL;
    if (!region_acquire_memory(region, reserved, &seed)) {
        region_release_memory(region, reserved);
        table_remove(&regions, region);
        return NULL;
    }

    struct kept_region *kept = region->kept;
    kept->uid = uid;
    kept->gid = client->credentials.groups[0];
    kept->mode = open->mode ? open->mode : DEFAULT_MODE;
    kept->lifetime = open->temporary    ? REGION_TEMPORARY
                     : open->persistent ? REGION_PERSISTENT
                                        : REGION_WHILE_USED;
    memcpy(kept->name, name, NAME_SIZE);

    struct heap_host host = region_host(region);
    heap_create(&region->heap, &host, reserved, open->debug, seed);
    region_join_user(region, user);
    return region;
}

bool journalled_file_claim(struct kept_file *file, uint32_t id)
{
    for (struct early_file *early = early_files; early; early = early->next) {
        if (early->id == id) {
            *file = early->file;
            early->file = (struct kept_file){0};
            return true;
        }
    }
    return kept_file_claim(file, id & JOURNAL_SPACE ? "guest" : "records", id % JOURNAL_SPACE);
}

unsigned char *regions_locate(void *context, uint32_t id)
{
    struct early_file *early = early_files;

    (void)context;
    if (id == 0)
        return state.file.base;
    while (early && early->id != id)
        early = early->next;
    if (early)
        return early->file.base;

    early = malloc(sizeof(*early));
    if (!early || !journalled_file_claim(&early->file, id)) {
        /* Going on would leave the records half changed. The next start will try again. */
        log_line(LOG_CRIT, "cannot map kept file %u to finish recovery", id);
        exit(EXIT_FAILURE);
    }
    early->id = id;
    early->next = early_files;
    early_files = early;
    return early->file.base;
}

static bool region_restore(struct region *region)
{
    struct user *user = user_get(region->kept->uid);

    if (!user || !journalled_file_claim(&region->records, table_key(&regions, region)) ||
        !kept_file_claim(&region->contents, "heap", table_key(&regions, region)))
        return false;

    struct heap_host host = region_host(region);
    heap_restore(&region->heap, &host);
    region_join_user(region, user);
    region->runs_by_chunk = sparse_new(chunk_table_size(region->contents.size));
    return region->runs_by_chunk;
}

bool regions_restore(void)
{
    struct region *region;

    table_for_each (region, &regions)
        if (!region_restore(region))
            return false;
    /* What is left belonged to a region or a space whose creation was undone. */
    while (early_files) {
        struct early_file *early = early_files;

        early_files = early->next;
        kept_file_destroy(&early->file);
        free(early);
    }
    return true;
}

static bool region_is_due(const struct region *region)
{
    if (region->clients > 0 || region->kept->lifetime == REGION_PERSISTENT)
        return false;
    return region->kept->lifetime == REGION_TEMPORARY ||
           (!region->heap.live_blocks && !region->pins);
}

void region_unlink(struct region *region)
{
    STATE_SET(region->kept->name[0], '\0');
    STATE_SET(region->kept->lifetime, REGION_TEMPORARY);
    region_settle(region);
}

/* Closing a file with gigabytes in it would stall the loop, so it is emptied in slices first. */
static bool region_empty_contents(struct region *region)
{
    for (uint64_t offset = 0; offset < region->heap.header->committed; offset += DISCARD_STEP)
        if (kept_file_resident(&region->contents) > DISCARD_STEP &&
            !region_discard(region, offset, DISCARD_STEP))
            return false;
    return true;
}

static bool region_end(struct chore *chore)
{
    struct region *region = CONTAINER_OF(chore, struct region, ending);
    uint64_t reserved = region->contents.size;

    if (!region_is_due(region))
        return true;
    region_unlink(region);
    state_commit();
    if (!region_empty_contents(region))
        return false;

    spaces_forget_all(region);
    names_forget_all(region);
    while (!LIST_EMPTY(&region->attachments))
        attachment_remove(LIST_FIRST(&region->attachments));
    table_remove(&regions, region);
    state_commit();

    chore_cancel(&region->ending);
    chore_cancel(&region->decay);
    region->user->heaps--;
    region->user->reserved -= reserved;
    user_unspend(region->user, COST_HEAP + region->spare_cost);
    region_release_memory(region, reserved);
    return true;
}

void region_settle(struct region *region)
{
    if (region_is_due(region))
        chore_queue(&region->ending, region_end);
}
