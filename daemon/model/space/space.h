/* Guest spaces as the service sees them: a guest with a name, an extent of a heap, perhaps an
 * owner, and the jobs of its tools. Nearly all that is kept is in its page (proto/space_page.h).
 *
 * To change the guest, edit space_draft and call space_accept. A space that has ended stays,
 * without its name, while another space maps one of its blocks or a tool may still be writing to
 * its extent. */
#pragma once

#include "daemon/model/attachment.h"

struct space {
    struct kept_space *kept;
    struct hosted_heap *hosted;
    struct user *user;
    struct kept_file file;
    struct journal_file journal;
    struct space_file *page;
    unsigned char *memory; /* its extent */
    bool shares;           /* it has a block of another space, or another has one of its own */
    /* Yet to be announced: for the owner and waiting tools, and for watches too. */
    bool has_news, has_event;
    uint64_t halted_ms; /* since when only a halt has been holding the owner up, or 0 */
    LIST_ENTRY(space) of_heap;
    struct watch_list watches;
    struct chore chore;
    struct {
        struct charge record, used, exempt, unowned, in_heap;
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

/* Needs the heaps. */
bool spaces_restore(void);
/* The last step of recovery: finishes what an earlier daemon left. */
void spaces_recover(void);

/* Makes a space with no owner, if `payer` or else the user can afford it. NULL after a refusal. */
struct space *space_new(const struct attachment *attachment, const char name[NAME_SIZE],
                        const struct guest *guest, struct client *payer);
bool space_adopt(struct space *space, const struct attachment *owner);
void space_set_owner(struct space *space, const struct attachment *owner);
/* Gives up the ownership: the space ends unless it is kept. */
void space_disown(struct space *space);
void space_end(struct space *space);
/* Does, by a chore, whatever the space's state calls for: jobs, signals, its removal. */
void space_settle(struct space *space);
/* Ends a closing attachment's ownerships and jobs. Commits. */
void spaces_release(struct attachment *attachment);
/* Frees its extent. Commits. */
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

/* Makes the draft the guest, if it can be paid for. Clients see it after the commit. */
bool space_accept(struct space *space);
/* Brings the accounts into line with the space. */
void space_charge(struct space *space);
/* Returns backing pages of the space that `context` is to the kernel. */
void space_discard(void *context, uint32_t first, uint32_t count);
