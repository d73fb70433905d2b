/* A region is a heap as the service sees it: the allocator's heap with its files, its name, who may
 * open it, and when it ends. */
#pragma once

#include "daemon/client.h"
#include "daemon/watch.h"
#include "heap/heap.h"

enum region_lifetime {
    REGION_WHILE_USED,
    REGION_TEMPORARY,
    REGION_PERSISTENT
};

struct kept_region {
    uint32_t serial; /* the id that clients see */
    uint32_t uid, gid, mode;
    uint32_t lifetime;
    uint64_t leased_allocs; /* by leases that have ended */
    char name[NAME_SIZE];   /* empty once it is destroyed */
};

struct region {
    struct kept_region *kept;
    struct user *user;
    struct heap heap;
    struct kept_file contents, records;
    uint32_t clients; /* attachments that are open, or being closed */
    uint32_t pins;    /* whatever else counts as using it */
    LIST_HEAD(, attachment) attachments;
    LIST_HEAD(, name) names;
    LIST_HEAD(, space) spaces;
    uint64_t unowned_guest_bytes; /* charged to users, and to no attachment */
    struct watch_list watches;
    void *names_by_text;
    uint32_t *runs_by_chunk;
    uint32_t trims; /* that have finished */
    uint32_t decays_due;
    uint64_t spare_cost; /* of records that describe nothing, as its user is charged */
    struct chore ending, decay;
};

enum access {
    ACCESS_READ = 4,
    ACCESS_WRITE = 2
};

/* The journal's id for a region's records is its key. For a space's page, it has this bit too. */
#define JOURNAL_SPACE (1U << STORE_KEY_BITS)

extern struct table regions;

/* Where a region's records are mapped, for the journal to roll back before anything is restored. */
unsigned char *regions_locate(void *context, uint32_t id);
/* Claims the file that has this id in the journal, which may have mapped it already. */
bool journalled_file_claim(struct kept_file *file, uint32_t id);
/* Needs the attachments' accounts, which it charges. */
bool regions_restore(void);

/* Whether the client may know of it. */
bool region_is_visible(const struct region *region, const struct client *client);
/* Finds or makes the region that an Open asks for, and checks the access. NULL after a refusal. A
 * new region must get an attachment or a pin, or be settled. */
struct region *region_open(struct client *client, const Heapd__Open *open);
/* Takes its name away at once. It ends with its last client. */
void region_unlink(struct region *region);
/* Ends the region by a chore, if its time has come. */
void region_settle(struct region *region);

bool handle_destroy(struct request *request, const Heapd__Path *path);
bool handle_set_access(struct request *request, const Heapd__SetAccess *change);
