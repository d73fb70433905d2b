/* Guest spaces as the service sees them: a guest with a name, an extent of a region, perhaps an
 * owner, and the jobs of its tools. Nearly all that is kept is in its page (proto/space_page.h).
 *
 * A change of the guest goes: space_draft, space_admit, space_accept, the commit, space_publish.
 * A space that has ended stays, without its name, while another space maps one of its blocks or a
 * tool may still be writing to its extent. */
#pragma once

#include "daemon/attachment.h"
#include "proto/space_page.h"

struct kept_space {
    uint32_t serial;
    uint32_t region; /* an index */
    uint32_t owner;  /* an attachment's index, or 0 */
};

struct space {
    struct kept_space *kept;
    struct region *region;
    struct user *user;
    struct kept_file file;
    struct journal_file journal;
    struct space_file *page;
    unsigned char *memory; /* its extent */
    struct space_charges {
        struct account *payer;
        uint64_t used, exempt, overhead;
    } charges;
    bool shares; /* it has a block of another space, or another has one of its own */
    /* Yet to be announced: for the owner and waiting tools, and for watches too. */
    bool has_news, has_event;
    uint64_t frozen_ms; /* the latest time that no freeze alone held the owner up, or 0 */
    LIST_ENTRY(space) of_region;
    struct watch_list watches;
    struct chore chore;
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

/* ---- space.c: lifetime ---- */

/* Recovery: before the regions are restored, after them, and last. */
bool spaces_claim(void);
bool spaces_restore(void);
void spaces_recover(void);

/* Ends a closing attachment's ownerships and jobs. Commits. */
void spaces_release(struct attachment *attachment);
/* For a region that is ending. Commits. */
void spaces_forget_all(struct region *region);

/* Gives up the ownership: the space ends unless it is kept. space_publish follows the commit. */
void space_disown(struct space *space);
void space_end(struct space *space);
/* Does, by a chore, whatever the space's state calls for: jobs, signals, its removal. */
void space_settle(struct space *space);

bool handle_create_space(struct request *request, const Heapd__CreateSpace *create);

/* ---- space_access.c: names, and who may do what ---- */

enum space_right {
    SPACE_MAY_ASK, /* also after it has ended */
    SPACE_MAY_READ,
    SPACE_MAY_WRITE,
    SPACE_MAY_DRIVE, /* the owner, or any writer if there is none */
    SPACE_MAY_OWN,
};

/* A space, and the attachment through which the caller reaches it. */
struct space_use {
    struct space *space;
    struct attachment *attachment;
};

struct space *space_named(uid_t uid, const char *name);
/* Both NULL after a refusal. */
struct space_use space_use(const struct request *request, uint32_t id, enum space_right right);
bool space_refuse_owned(const struct space *space, Heapd__Error error, const char *advice);
bool space_refuse_frozen(const struct space *space);
void space_set_owner(struct space *space, const struct attachment *owner);
/* Both publish after the commit. */
bool space_answer_empty(struct request *request, struct space *space);
bool space_answer_info(struct request *request, struct space *space);

bool handle_find_space(struct request *request, const Heapd__Path *path);
bool handle_destroy_space(struct request *request, const Heapd__Path *path);
bool handle_list_spaces(struct request *request);
bool handle_map_space(struct request *request, const Heapd__Space *message);
bool handle_adopt_space(struct request *request, const Heapd__Space *message);
bool handle_disown_space(struct request *request, const Heapd__Space *message);
bool handle_watch_space(struct request *request, const Heapd__Space *message);

/* ---- space_change.c: what a change costs, and making it ---- */

/* Whether `payer`, or the user if that is NULL, can afford to go from one guest to another. A NULL
 * `from` is nothing. */
bool guest_admit(struct user *user, struct client *payer, const struct guest *from,
                 const struct guest *to);
/* The same for a space and its draft. */
bool space_admit(struct space *space);
void space_accept(struct space *space);
/* After any commit that changed the guest or the owner. Safe to repeat. */
void space_publish(struct space *space);
/* Brings the accounts into line with the space, or takes it out of them. */
void space_charge(struct space *space);
void space_refund(struct space *space);
/* Returns backing pages of the space that `context` is to the kernel. */
void space_discard(void *context, uint32_t first, uint32_t count);
/* Ends the exports that no other space uses any more. Commits. Returns whether there were any. */
bool space_collect_exports(struct space *space);

bool handle_get_commit(struct request *request, const Heapd__Space *message);

/* ---- space_kernel.c: the guest's calls ---- */

bool handle_control_memory(struct request *request, const Heapd__ControlMemory *call);
bool handle_query_memory(struct request *request, const Heapd__QueryMemory *call);
bool handle_kernel_call(struct request *request, const Heapd__KernelCall *call);
bool handle_bank_call(struct request *request, const Heapd__BankCall *call);
bool handle_remap(struct request *request, const Heapd__Remap *remap);

/* ---- space_memory.c: tools' reads and writes ---- */

/* Checks a batch and does its reads. On failure `*address` says where. */
Heapd__Error space_batch_read(struct space *space, struct space_batch *batch, uint32_t count,
                              uint32_t *address);
/* Safe to repeat. */
void space_batch_write(struct space *space, const struct space_batch *batch, uint32_t count);

bool handle_guest_read(struct request *request, const Heapd__GuestAccess *access);
bool handle_guest_write(struct request *request, const Heapd__GuestAccess *access);

/* ---- space_frame.c: running jobs ---- */

enum job_stage {
    JOB_WAITING, /* for a frame point */
    JOB_DUE,     /* a batch that need not wait */
    JOB_WRITING, /* a batch that has passed its checks; recovery finishes it */
    JOB_STEPPING,
    JOB_STAGED,  /* a freeze whose restore the owner has yet to finish */
    JOB_HOLDING, /* a pause or a freeze, in force */
    JOB_DONE,
};

/* The first job from this slot on, or NULL. */
static inline struct space_job *job_from(const struct space *space, struct space_job *slot)
{
    for (; slot < space->page->jobs + space->page->most_jobs; slot++)
        if (slot->ticket)
            return slot;
    return NULL;
}

#define jobs_for_each(job, space)                                                                  \
    for (struct space_job * (job) = job_from((space), (space)->page->jobs); (job);                 \
         (job) = job_from((space), (job) + 1))

static inline bool job_is_freeze(const struct space_job *job)
{
    return job->kind == HEAPD__JOB_KIND__JOB_FREEZE ||
           job->kind == HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB;
}

void job_finish(struct space *space, struct space_job *job, enum job_stage stage,
                Heapd__Error error);
/* Whether someone has the use of the staging area. */
bool space_is_frozen(const struct space *space);
/* Runs the jobs that need no frame point, and tells everyone how things stand. Commits. */
void space_run_jobs(struct space *space);
/* Makes the owner and the waiting tools look again. */
void space_signal(struct space *space);

bool handle_frame(struct request *request, const Heapd__Frame *frame);

/* ---- space_job.c: tools' jobs and restores ---- */

/* Restores the staged map. `copier` will copy the staged pages. */
bool space_restore_map(struct space *space, struct space_staged staged,
                       const struct attachment *copier);
/* Once the pages are in place. */
void space_restore_done(struct space *space);
/* Drops a closing attachment's jobs, and finishes a restore that it left half copied. */
void space_drop_jobs(struct space *space, const struct attachment *attachment);

bool handle_submit_job(struct request *request, const Heapd__SubmitJob *submit);
bool handle_job(struct request *request, const Heapd__Job *message);
bool handle_restore(struct request *request, const Heapd__Restore *restore);
