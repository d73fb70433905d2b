/* Guest spaces as the service sees them: a guest with a name, an extent of a heap, perhaps an
 * owner, and the jobs of its tools. Nearly all that is kept is in its page (proto/space_page.h).
 *
 * To change the guest, edit space_draft, and call backing_clear_gained and space_accept. A space
 * that has ended stays, without its name, while another space maps one of its blocks or a tool may
 * still be writing to its extent. */
#pragma once

#include "daemon/model/attachment.h"

enum {
    SPACE_CODE_RANGES = 16
};

/* Bytes of backing, by their distance from backing page 0. */
struct backing_range {
    int64_t offset, end;
};

struct space {
    struct kept_space *kept;
    struct hosted_heap *hosted;
    struct user *user;
    struct kept_file file;
    struct journal_file journal;
    struct space_file *page;
    unsigned char *memory; /* backing page 0 */
    struct space_exchange *exchange;
    bool shares; /* it has a block of another space, or another has one of its own */
    bool may_have_lost_importer;
    /* Yet to be announced: for the owner and waiting tools, and for watches too. */
    bool has_news, has_event;
    uint64_t halted_ms; /* when the present halt last made progress, or 0 after a restart */
    uint32_t copied;    /* staged pages that the daemon has put in their places */
    /* What its executable mappings show. If that needs more ranges, the last one covers too much.
     */
    struct {
        struct backing_range ranges[SPACE_CODE_RANGES];
        uint32_t count;
        bool is_stale;
    } code;
    /* How far backing.c has come with work that takes several turns. */
    struct {
        bool is_due;
        uint64_t reached;
    } litter;
    struct {
        uint64_t draft, reached;
    } clearing;
    /* What small restores have left resident in the exchange, so that the next one is quick. */
    struct {
        uint32_t blob_size, page_count;
        bool is_unwanted;
    } warm;
    LIST_ENTRY(space) of_heap;
    struct watch_list watches;
    struct chore chore;
    struct {
        struct charge record, used, exempt, unowned, in_heap, areas;
    } charges;
};

enum space_right {
    SPACE_MAY_ASK, /* also after it has ended */
    SPACE_MAY_READ,
    SPACE_MAY_WRITE,
    SPACE_MAY_DRIVE, /* the owner, or any writer if there is none */
    SPACE_MAY_OWN,
};

extern struct table spaces;

/* Saves an lvalue in the space's page and assigns to it. */
#define SPACE_SET(space, place, value) JOURNAL_SET(&(space)->journal, place, value)

static inline const struct guest *space_guest(const struct space *space)
{
    return guest_current(&space->page->guest);
}

static inline struct guest *space_draft(struct space *space)
{
    return guest_draft(&space->page->guest);
}

static inline bool space_is_compact(const struct space *space)
{
    return space->page->format == SPACE_COMPACT_FORMAT;
}

/* NULL if there is none. Any id is safe to pass. */
static inline struct space *space_by_id(uint32_t id)
{
    return table_find_key(&spaces, id);
}

/* NULL if it has none. */
static inline struct attachment *space_owner(const struct space *space)
{
    return table_find(&attachments, space->kept->owner);
}

/* Whether its owner runs the library of the first release. */
static inline bool space_has_old_owner(const struct space *space)
{
    return space->kept->owner && !space->exchange->seen_ms;
}

/* Needs the heaps. */
bool spaces_restore(void);
/* The last step of recovery: finishes what an earlier daemon left. */
void spaces_recover(void);

/* Makes a space with no owner, which is compact if the guest has its pool apart, if `payer` or else
 * the user can afford it. NULL after a refusal. */
struct space *space_new(const struct attachment *attachment, const char name[NAME_SIZE],
                        const struct guest *guest, const struct space_identity *identity,
                        struct client *payer);
const struct space_identity *space_identity(const struct space *space);
/* Makes sure that the guest has a pool. Commits. */
bool space_reserve_pool(struct space *space);
bool space_adopt(struct space *space, const struct attachment *owner);
void space_set_owner(struct space *space, const struct attachment *owner);
/* Gives up the ownership: the space ends unless it is kept. */
void space_disown(struct space *space);
void space_end(struct space *space);
/* Does, by a chore, whatever the space's state calls for: jobs, signals, its removal. */
void space_settle(struct space *space);
/* Ends a closing attachment's ownerships and jobs. Commits. */
void spaces_release(struct attachment *attachment);
/* Gives back the pages of its extents that nothing uses. Commits. False if there is more to do,
 * which a chore does too. */
bool space_discard_unused(struct space *space);
/* Frees its extents, which must have been emptied. Commits. */
void space_remove(struct space *space);

bool space_has_name(const struct space *space);
struct space *space_named(uid_t uid, const char *name);
/* The mode of a heap governs its spaces, so a client reaches a space through its attachment to the
 * heap. Gives the one with the most access, or NULL. */
struct attachment *space_attachment(const struct space *space, const struct client *client);
bool space_allows(const struct space *space, const struct attachment *attachment,
                  enum space_right right);
bool space_refuse_owned(const struct space *space, Heapd__Error error, const char *advice);
bool space_refuse_halted(const struct space *space);

/* Makes the draft the guest, if it can be paid for. Clients see it after the commit. The pages that
 * it gains must have been cleared (backing.h). */
bool space_accept(struct space *space);
/* Empties a slice of one of the space's extents, and frees it once it is empty. Returns whether it
 * is. */
bool space_free_extent(struct space *space, uint64_t offset);
/* Ends the guest of a space that has ended. */
void space_end_guest(struct space *space);
/* Brings the accounts into line with the space. */
void space_charge(struct space *space);
