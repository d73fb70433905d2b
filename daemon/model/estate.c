#include "daemon/model/estate.h"

/* NULL after a refusal. */
static struct attachment *estate_new(struct user *user, struct hosted_heap *hosted)
{
    struct client *client = client_new_estate(user);
    struct attachment *estate = client ? attachment_open(client, hosted, false) : NULL;

    if (estate)
        attachment_close(estate);
    else if (client)
        client_settle(client);
    return estate;
}

static struct attachment *estate_get(struct user *user, struct hosted_heap *hosted)
{
    struct attachment *attachment;

    attachments_for_each (attachment, hosted, of_heap)
        if (attachment->client->user == user && client_is_estate(attachment->client))
            return attachment;
    return estate_new(user, hosted);
}

bool estate_inherit(struct attachment *attachment)
{
    struct hosted_heap *hosted = attachment->hosted;
    const struct heap_owner *owner = attachment_owner(attachment);

    if (!attachment_has_bequest(attachment) || hosted_heap_is_due(hosted))
        return true;

    /* With no room for an estate, the blocks stay with the ended client until one is freed. */
    const struct attachment *estate = estate_get(attachment->client->user, hosted);
    while (estate && owner->first) {
        heap_set_owner(&hosted->heap, heap_block(&hosted->heap, owner->first),
                       attachment_id(estate));
        state_commit();
        if (slice_is_over())
            return false;
    }
    return true;
}
