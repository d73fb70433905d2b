/* The order of recovery. A kill at any point of it leaves state that it can start from again. */
#include "daemon/recovery.h"

#include "daemon/connection.h"
#include "daemon/hold.h"
#include "daemon/lease.h"
#include "daemon/name.h"
#include "daemon/reclaim.h"
#include "daemon/space.h"

bool recovery_rebuild(void)
{
    journal_roll_back(state.journal.journal, regions_locate, NULL);
    return clients_restore() && table_open(&regions) && attachments_restore() && spaces_claim() &&
           regions_restore() && spaces_restore() && leases_restore() && holds_restore() &&
           names_restore();
}

static void client_recover(struct client *client)
{
    if (client->kept->ended) {
        client_settle(client);
    } else if (!client->lifeline || client->lifeline->closing) {
        client_end(client);
    } else {
        connection_mute(client->lifeline);
        leases_wake(client);
    }
}

void recovery_finish(void)
{
    struct attachment *attachment;
    struct client *client;
    struct region *region;

    store_forget_unclaimed();
    spaces_recover();
    table_for_each (attachment, &attachments)
        attachment_settle(attachment);
    table_for_each (client, &clients)
        client_recover(client);
    table_for_each (region, &regions) {
        region_settle(region);
        decay_schedule(region);
    }
}
