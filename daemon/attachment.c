/* Opening and closing heaps. */
#include "daemon/attachment.h"

#include "daemon/reclaim.h"
#include "daemon/request.h"
#include "daemon/space.h"
#include "daemon/watch.h"

struct table attachments = TABLE_INIT(TABLE_ATTACHMENTS, struct kept_attachment, struct attachment);
struct heap_owner *attachment_owners;

static void attachment_link(struct attachment *attachment)
{
    struct client *client = table_find(&clients, attachment->kept->client);
    struct region *region = table_find(&regions, attachment->kept->region);

    attachment->client = client;
    attachment->region = region;
    attachment->debts.parent = &client->account;
    attachment->guests.parent = &client->account;
    *attachment_owner(attachment) = (struct heap_owner){.account.parent = &client->account};
    LIST_INSERT_HEAD(&client->attachments, attachment, of_client);
    LIST_INSERT_HEAD(&region->attachments, attachment, of_region);
    region->clients += attachment->kept->phase != ATTACHMENT_CLOSED;
    user_spend(client->user, COST_RECORD);
}

bool attachments_restore(void)
{
    struct attachment *attachment;

    attachment_owners = sparse_new(TABLE_ROWS * sizeof(*attachment_owners));
    if (!attachment_owners || !table_open(&attachments))
        return false;
    table_for_each (attachment, &attachments)
        attachment_link(attachment);
    return true;
}

/* The client's open attachment with this access, or a new one. NULL after a refusal. */
static struct attachment *attachment_open(struct client *client, struct region *region,
                                          bool read_only)
{
    struct attachment *attachment;

    LIST_FOREACH (attachment, &client->attachments, of_client)
        if (attachment->region == region && attachment->kept->phase == ATTACHMENT_OPEN &&
            attachment->kept->read_only == read_only)
            return attachment;

    attachment = user_may_spend(client->user, COST_RECORD) ? table_add(&attachments) : NULL;
    if (!attachment)
        return NULL;
    attachment->kept->client = table_index(&clients, client);
    attachment->kept->region = table_index(&regions, region);
    attachment->kept->read_only = read_only;
    attachment_link(attachment);
    return attachment;
}

struct attachment *attachment_find(const struct request *request, uint32_t handle,
                                   enum access access)
{
    struct attachment *attachment = table_find_key(&attachments, handle);

    if (!attachment || attachment->client != request->client ||
        attachment->kept->phase != ATTACHMENT_OPEN)
        refuse(HEAPD__ERROR__INVALID, "%u is not the handle of a heap that this client has open",
               handle);
    else if (access == ACCESS_WRITE && attachment->kept->read_only)
        refuse(HEAPD__ERROR__READ_ONLY, "heap \"%s\" was opened for reading only",
               attachment->region->kept->name);
    else
        return attachment;
    return NULL;
}

void attachment_remove(struct attachment *attachment)
{
    struct account *account = &attachment_owner(attachment)->account;

    assert(attachment->kept->phase == ATTACHMENT_CLOSED && attachment->debts.bytes == 0);
    account_refund(account, account->bytes, account->blocks);
    user_unspend(attachment->client->user, COST_RECORD);
    chore_cancel(&attachment->chore);
    LIST_REMOVE(attachment, of_client);
    LIST_REMOVE(attachment, of_region);
    table_remove(&attachments, attachment);
    client_settle(attachment->client);
}

static bool attachment_step(struct chore *chore)
{
    struct attachment *attachment = CONTAINER_OF(chore, struct attachment, chore);

    if (attachment->kept->phase == ATTACHMENT_CLOSING) {
        spaces_release(attachment);
        if (!reclaim_attachment(attachment))
            return false;
        STATE_SET(attachment->kept->phase, ATTACHMENT_CLOSED);
        attachment->region->clients--;
    }
    region_settle(attachment->region);
    if (!attachment_owner(attachment)->first)
        attachment_remove(attachment);
    return true;
}

void attachment_settle(struct attachment *attachment)
{
    uint32_t phase = attachment->kept->phase;

    if (phase == ATTACHMENT_CLOSING ||
        (phase == ATTACHMENT_CLOSED && !attachment_owner(attachment)->first))
        chore_queue(&attachment->chore, attachment_step);
}

void attachment_close(struct attachment *attachment)
{
    if (attachment->kept->phase != ATTACHMENT_OPEN)
        return;
    STATE_SET(attachment->kept->phase, ATTACHMENT_CLOSING);
    watches_close_of(attachment->client, attachment);
    attachment_settle(attachment);
}

bool handle_open(struct request *request, const Heapd__Open *open)
{
    /* Checked first, so that no heap is made for an attachment that cannot be. */
    struct region *region = user_may_spend(request->client->user, COST_HEAP + COST_RECORD)
                                ? region_open(request->client, open)
                                : NULL;

    if (!region)
        return false;

    struct attachment *attachment = attachment_open(request->client, region, open->read_only);
    if (!attachment) {
        region_settle(region);
        return false;
    }

    Heapd__Opened opened = HEAPD__OPENED__INIT;
    opened.heap = table_key(&attachments, attachment);
    opened.reserved = region->contents.size;
    opened.header_size = region->heap.header_size;
    opened.debug = region->heap.header->debug != 0;
    return request_answer(request, HEAPD__REPLY__BODY_OPENED, &opened.base);
}

bool handle_close(struct request *request, const Heapd__Handle *handle)
{
    struct attachment *attachment = attachment_find(request, handle->heap, ACCESS_READ);

    if (attachment)
        attachment_close(attachment);
    return attachment;
}

bool handle_map_heap(struct request *request, const Heapd__Handle *handle)
{
    const struct attachment *attachment = attachment_find(request, handle->heap, ACCESS_READ);

    return attachment && request_attach(request, kept_file_share(&attachment->region->contents,
                                                                 attachment->kept->read_only));
}
