#include "daemon/model/attachment.h"

#include "daemon/model/hooks.h"

struct table attachments = TABLE_INIT(TABLE_ATTACHMENTS, struct kept_attachment, struct attachment);
struct heap_owner *attachment_owners;

static void attachment_enlist(struct attachment *attachment)
{
    struct client *client = attachment->client;
    struct hosted_heap *hosted = attachment->hosted;
    bool closed = attachment->kept->phase == ATTACHMENT_CLOSED;

    LIST_INSERT_HEAD(closed ? &client->closed_attachments : &client->attachments, attachment,
                     of_client);
    LIST_INSERT_HEAD(closed ? &hosted->closed_attachments : &hosted->attachments, attachment,
                     of_heap);
    charge_set(&attachment->charges.opening, &hosted->openers, 0, !closed);
}

static void attachment_link(struct attachment *attachment)
{
    struct client *client = table_find(&clients, attachment->kept->client);
    struct hosted_heap *hosted = table_find(&hosted_heaps, attachment->kept->heap);

    attachment->client = client;
    attachment->hosted = hosted;
    attachment->debts.parent = &client->debts;
    attachment->guests.parent = &client->account;
    *attachment_owner(attachment) = (struct heap_owner){.account.parent = &client->account};
    user_add(client->user, USER_ATTACHMENTS, &attachment->charges.record, COST_RECORD);
    attachment_enlist(attachment);
}

bool attachments_restore(void)
{
    struct attachment *attachment;

    attachment_owners =
        sparse_new(state.header->rows[TABLE_ATTACHMENTS] * sizeof(*attachment_owners));
    if (!attachment_owners || !table_open(&attachments))
        return false;
    table_for_each (attachment, &attachments)
        attachment_link(attachment);
    return true;
}

struct attachment *attachment_open(struct client *client, struct hosted_heap *hosted,
                                   bool read_only)
{
    struct attachment *attachment;

    LIST_FOREACH (attachment, &client->attachments, of_client)
        if (attachment->hosted == hosted && attachment->kept->phase == ATTACHMENT_OPEN &&
            attachment->kept->read_only == read_only)
            return attachment;

    attachment = user_may_add(client->user, USER_ATTACHMENTS) ? table_add(&attachments) : NULL;
    if (!attachment)
        return NULL;
    attachment->kept->client = table_index(&clients, client);
    attachment->kept->heap = table_index(&hosted_heaps, hosted);
    attachment->kept->read_only = read_only;
    attachment_link(attachment);
    return attachment;
}

struct attachment *attachment_find(const struct client *client, uint32_t handle, enum access access)
{
    struct attachment *attachment = table_find_key(&attachments, handle);

    if (!attachment || attachment->client != client || attachment->kept->phase != ATTACHMENT_OPEN)
        refuse(HEAPD__ERROR__INVALID, "%u is not the handle of a heap that this client has open",
               handle);
    else if (access == ACCESS_WRITE && attachment->kept->read_only)
        refuse(HEAPD__ERROR__READ_ONLY, "heap \"%s\" was opened for reading only",
               attachment->hosted->kept->name);
    else
        return attachment;
    return NULL;
}

void attachment_finish_closing(struct attachment *attachment)
{
    STATE_SET(attachment->kept->phase, ATTACHMENT_CLOSED);
    LIST_REMOVE(attachment, of_client);
    LIST_REMOVE(attachment, of_heap);
    attachment_enlist(attachment);
}

void attachment_remove(struct attachment *attachment)
{
    struct account *account = &attachment_owner(attachment)->account;

    assert(attachment->kept->phase == ATTACHMENT_CLOSED && attachment->debts.bytes == 0);
    account_refund(account, account->bytes, account->blocks);
    chore_cancel(&attachment->chore);
    LIST_REMOVE(attachment, of_client);
    LIST_REMOVE(attachment, of_heap);
    table_remove(&attachments, attachment);
    client_settle(attachment->client);
}

bool attachment_is_empty(const struct attachment *attachment)
{
    return !attachment_owner(attachment)->first && LIST_EMPTY(&attachment->offers);
}

void attachment_settle(struct attachment *attachment)
{
    uint32_t phase = attachment->kept->phase;

    if (phase == ATTACHMENT_CLOSING ||
        (phase == ATTACHMENT_CLOSED &&
         (attachment_is_empty(attachment) || attachment_has_bequest(attachment))))
        chore_queue(&attachment->chore, hooks.end_attachment);
}

void attachment_close(struct attachment *attachment)
{
    if (attachment->kept->phase == ATTACHMENT_OPEN) {
        STATE_SET(attachment->kept->phase, ATTACHMENT_CLOSING);
        watches_close_of(attachment->client, attachment);
    }
    attachment_settle(attachment);
}
