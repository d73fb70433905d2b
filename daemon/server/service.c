/* A first start, a restart and an upgrade all take the same path, from the kept state. A kill at
 * any point of it leaves state that the next daemon can start from. */
#include "daemon/server/service.h"

#include "daemon/model/decay.h"
#include "daemon/model/footprint.h"
#include "daemon/model/hold.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/large_runs.h"
#include "daemon/model/name.h"
#include "daemon/model/queue/upkeep.h"
#include "daemon/model/site.h"
#include "daemon/model/space/space.h"
#include "daemon/model/teardown.h"
#include "daemon/requests/request.h"
#include "daemon/server/turn.h"
#include "daemon/state/salvage.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

static bool is_stranded;

void service_configure(const struct config *config)
{
    if (is_stranded)
        return;
    if (config) {
        STATE_SET(state.header->config, *config);
        state_commit();
    }
    log_set_level(settings->log_level);
    clients_configure();
    decay_configure();
}

/* Connections still need settings, which must not come from the state. */
static void service_strand(void)
{
    static struct config stand_in;

    log_line(LOG_CRIT, "%s", refusal.message);
    sd_notifyf(false, "STATUS=%s", refusal.message);
    config_init(&stand_in);
    settings = &stand_in;
    connections_refuse_all();
    is_stranded = true;
}

static bool model_restore(void)
{
    state_salvage();
    return clients_restore() && connections_restore() && table_open(&hosted_heaps) &&
           attachments_restore() && hosted_heaps_restore() && spaces_restore() &&
           leases_restore() && holds_restore() && names_restore() && queues_restore() &&
           sites_restore();
}

bool service_init(const struct config *config)
{
    bool restored = false;

    /* Surveys and large releases take turns on one thread, so that they cannot take every core. */
    setenv("UV_THREADPOOL_SIZE", "1", true);
    chores_init();
    decay_init();
    teardown_init();
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        return refuse_errno("load the C.UTF-8 locale");
    if (!store_init() || !requests_init() || !turns_init())
        return false;
    if (!state_open(config, &restored)) {
        if (refusal.error == HEAPD__ERROR__VERSION)
            service_strand();
        return is_stranded;
    }
    if (!model_restore())
        return false;
    large_runs_migrate();
    service_configure(config);
    leases_are_off = syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0;
    if (leases_are_off)
        log_line(LOG_WARNING, "leases are off, so every block comes by request: membarrier: %s",
                 strerror(errno));
    if (restored)
        log_line(LOG_INFO, "took over the kept state");
    return true;
}

/* A client that only uses its lease would not notice that the daemon has gone. So its next free is
 * made to call the daemon, and if no daemon can follow this one, so is its next allocation. */
void service_stop(void)
{
    struct lease *lease;

    LIST_FOREACH (lease, &leases, link) {
        atomic_store(&lease->page->awake, false);
        if (!store_is_present())
            lease_stop(lease);
    }
}

static void client_recover(struct client *client)
{
    if (client->kept->ended) {
        client_settle(client);
    } else if (!client->lifeline) {
        client_end(client);
        state_commit();
    } else {
        connection_mute(client->lifeline);
        leases_wake(client);
        if (client->lifeline->process_has_ended)
            client_depart(client);
    }
}

/* Ends the clients that died in the gap, calls the others back, and takes up the chores that were
 * left. */
static void recovery_finish(void)
{
    struct attachment *attachment;
    struct client *client;
    struct hosted_heap *hosted;

    store_forget_unclaimed();
    spaces_recover();
    queues_recover();
    table_for_each (attachment, &attachments)
        attachment_settle(attachment);
    table_for_each (client, &clients)
        client_recover(client);
    table_for_each (hosted, &hosted_heaps) {
        hosted_heap_settle(hosted);
        hosted_heap_note_use(hosted);
        hosted_heap_weigh(hosted, hosted->user);
    }
}

void service_start(void)
{
    if (is_stranded)
        store_wake_unclaimed();
    else
        recovery_finish();
}
