/* Fetches the daemon's listings, and names what is in them. */
#include "tools/commands/overview.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>

_Static_assert(offsetof(heapd_client_info, id) == 0 && offsetof(heapd_heap_info, id) == 0,
               "id_compare serves both");

static int id_compare(const void *left, const void *right)
{
    uint32_t first = *(const uint32_t *)left;
    uint32_t second = *(const uint32_t *)right;

    return (first > second) - (first < second);
}

/* Sorts clients or heaps by id, and their peaks with them. */
static bool items_sort(struct call *call, void *items, size_t count, size_t size, uint64_t *peaks)
{
    struct keyed_peak {
        uint32_t id;
        uint64_t peak;
    } *keyed = calloc(count + 1, sizeof(*keyed));

    if (!keyed) {
        call_refuse_errno(call, "cannot sort the listing");
        return false;
    }
    for (size_t i = 0; i < count; i++)
        keyed[i] = (struct keyed_peak){*(const uint32_t *)((char *)items + i * size), peaks[i]};
    qsort(items, count, size, id_compare);
    qsort(keyed, count, sizeof(*keyed), id_compare);
    for (size_t i = 0; i < count; i++)
        peaks[i] = keyed[i].peak;
    free(keyed);
    return true;
}

bool overview_init(struct call *call, struct overview *overview)
{
    heapd_client *client = call_client(call);

    *overview = (struct overview){.status.struct_size = sizeof(overview->status)};
    if (!client || !call_check(call, heapd_get_status(client, &overview->status)) ||
        !call_check(call, heapd_list(client, &overview->listing)) ||
        !call_check(call, heapd_list_spaces(client, &overview->spaces, &overview->space_count)))
        return false;

    heapd_listing *listing = overview->listing;
    return items_sort(call, listing->clients, listing->client_count, sizeof(*listing->clients),
                      listing->client_peaks) &&
           items_sort(call, listing->heaps, listing->heap_count, sizeof(*listing->heaps),
                      listing->heap_peaks);
}

void overview_deinit(struct overview *overview)
{
    free(overview->listing);
    free(overview->spaces);
}

bool overview_take(struct call *call, struct overview *overview)
{
    bool taken = overview_init(call, overview);

    call_adopt(call, overview->listing);
    call_adopt(call, overview->spaces);
    return taken;
}

size_t overview_connected(const struct overview *overview)
{
    size_t count = 0;

    for (size_t i = 0; i < overview->listing->client_count; i++)
        count += !overview->listing->clients[i].ended;
    return count;
}

const heapd_client_info *overview_client(const struct overview *overview, uint32_t id)
{
    const heapd_listing *listing = overview->listing;

    return bsearch(&id, listing->clients, listing->client_count, sizeof(*listing->clients),
                   id_compare);
}

const heapd_heap_info *overview_heap(const struct overview *overview, uint32_t id)
{
    const heapd_listing *listing = overview->listing;

    return bsearch(&id, listing->heaps, listing->heap_count, sizeof(*listing->heaps), id_compare);
}

void usage_add(heapd_usage *sum, const heapd_usage *usage)
{
    sum->charged += usage->charged;
    sum->held += usage->held;
    sum->orphaned += usage->orphaned;
    sum->blocks += usage->blocks;
}

/* The latest name is cached, since a look-up may be slow and many rows have the same user. */
struct account {
    uint32_t id;
    char name[HEAPD_NAME_SIZE];
};

static void account_set(struct account *account, uint32_t id, const char *name)
{
    account->id = id;
    if (name)
        snprintf(account->name, sizeof(account->name), "%s", name);
    else
        snprintf(account->name, sizeof(account->name), "%u", id);
}

const char *user_name(uint32_t uid)
{
    static struct account latest;

    if (!latest.name[0] || latest.id != uid) {
        const struct passwd *user = getpwuid(uid);

        account_set(&latest, uid, user ? user->pw_name : NULL);
    }
    return latest.name;
}

const char *group_name(uint32_t gid)
{
    static struct account latest;

    if (!latest.name[0] || latest.id != gid) {
        const struct group *group = getgrgid(gid);

        account_set(&latest, gid, group ? group->gr_name : NULL);
    }
    return latest.name;
}

void user_answer(struct answer *answer, uint32_t uid)
{
    answer_text(answer, "user", user_name(uid));
    if (answer_is_json(answer))
        answer_number(answer, "uid", uid);
}

void client_answer_identity(struct answer *answer, const heapd_client_info *client)
{
    answer_number(answer, "id", client->id);
    answer_text(answer, "label", client->label);
    user_answer(answer, client->uid);
    answer_number(answer, "pid", client->pid);
}

static void known_text_answer(struct answer *answer, const char *key, const char *text)
{
    if (*text)
        answer_text(answer, key, text);
}

void identity_answer(struct answer *answer, const heapd_identity *identity, bool in_full)
{
    known_text_answer(answer, "system", identity->system);
    known_text_answer(answer, "emulator", identity->emulator);
    known_text_answer(answer, "content", identity->content);
    if (!in_full)
        return;
    known_text_answer(answer, "cpu", identity->cpu);
    answer_text(answer, "byte_order", identity->byte_order == HEAPD_BIG_ENDIAN ? "big" : "little");
}

void space_answer(struct answer *answer, const heapd_space_info *space)
{
    const char *profile = heapd_profile_name(space->profile);

    answer_text(answer, "name", space->name);
    user_answer(answer, space->uid);
    answer_text(answer, "heap", space->heap_name);
    answer_text(answer, "profile", profile ? profile : "unknown");
    answer_size(answer, "used", space->used);
    answer_size(answer, "limit", space->limit);
    answer_number(answer, "frame", space->frame);
    answer_bool(answer, "paused", space->paused);
    answer_bool(answer, "idle", space->idle);
    identity_answer(answer, space->identity, answer_is_json(answer));
    if (space->owner) {
        answer_number(answer, "owner", space->owner);
        answer_number(answer, "owner_pid", space->owner_pid);
    }
}
