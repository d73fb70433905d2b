#include "daemon/model/site.h"

enum {
    MAX_SITES = 4096 /* in one heap */
};

static struct table sites = TABLE_INIT(TABLE_SITES, struct kept_site, struct site);

static void site_link(struct site *site, struct user *user)
{
    struct hosted_heap *hosted = table_find(&hosted_heaps, site->kept->heap);

    LIST_INSERT_HEAD(&hosted->sites, site, link);
    hosted->site_count++;
    user_add(user, USER_SITES, &site->charges, COST_RECORD);
}

bool sites_restore(void)
{
    struct site *site;

    if (!table_open(&sites))
        return false;
    table_for_each (site, &sites) {
        struct user *user = user_get(site->kept->uid);

        if (!user)
            return false;
        site_link(site, user);
    }
    return true;
}

static bool site_admissible(const struct hosted_heap *hosted, const struct user *user)
{
    if (!hosted->heap.header->debug)
        return refuse(HEAPD__ERROR__UNSUPPORTED, "only a debug heap has sites");
    if (hosted->site_count == MAX_SITES)
        return refuse(HEAPD__ERROR__LIMIT, "heap \"%s\" has %d sites, which is the limit",
                      hosted->kept->name, MAX_SITES);
    return user_may_add(user, USER_SITES);
}

const struct site *site_get(const struct attachment *attachment, const Heapd__AddSite *wanted)
{
    struct hosted_heap *hosted = attachment->hosted;
    struct user *user = attachment->client->user;
    struct site *site;
    char file[sizeof(site->kept->file)] = "";

    /* A path that is too long keeps its end, which says the most. */
    size_t length = min_u64(wanted->file.len, sizeof(file) - 1);
    if (length)
        memcpy(file, wanted->file.data + wanted->file.len - length, length);
    LIST_FOREACH (site, &hosted->sites, link)
        if (site->kept->address == wanted->address &&
            site->kept->modified_ns == wanted->modified_ns && strcmp(site->kept->file, file) == 0)
            return site;

    site = site_admissible(hosted, user) ? table_add(&sites) : NULL;
    if (!site)
        return NULL;
    site->kept->heap = attachment->kept->heap;
    site->kept->uid = user->uid;
    site->kept->number = hosted->site_count + 1;
    site->kept->modified_ns = wanted->modified_ns;
    site->kept->address = wanted->address;
    memcpy(site->kept->file, file, sizeof(file));
    site_link(site, user);
    return site;
}

void site_remove(struct site *site)
{
    LIST_REMOVE(site, link);
    table_remove(&sites, site);
}
