/* Brings the parts of the daemon up in order. */
#include "daemon/service.h"

#include "daemon/connection.h"
#include "daemon/lease.h"
#include "daemon/reclaim.h"
#include "daemon/recovery.h"
#include "daemon/request.h"

#include <locale.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

static bool is_stranded;

void service_configure(const struct config *config)
{
    if (is_stranded)
        return;
    if (config) {
        journal_save(&state.journal, &state.header->config, sizeof(*config));
        state.header->config = *config;
        state_commit();
    }
    log_set_level(state.header->config.log_level);
    clients_configure();
    decay_configure();
}

/* Connections still need settings, which must not come from the state. */
static void service_strand(void)
{
    static struct state_header stand_in;

    log_line(LOG_CRIT, "%s", refusal.message);
    sd_notifyf(false, "STATUS=%s", refusal.message);
    config_init(&stand_in.config);
    state.header = &stand_in;
    requests_refuse_all();
    is_stranded = true;
}

bool service_init(const struct config *config)
{
    bool restored = false;

    /* Surveys take turns on one thread, so that they cannot take every core. */
    setenv("UV_THREADPOOL_SIZE", "1", true);
    chores_init();
    decay_init();
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        return refuse_errno("load the C.UTF-8 locale");
    if (!store_init() || !requests_init() || !turns_init())
        return false;
    if (!state_open(config, &restored)) {
        if (refusal.error == HEAPD__ERROR__VERSION)
            service_strand();
        return is_stranded;
    }
    if (!recovery_rebuild())
        return false;
    service_configure(config);
    if (restored)
        log_line(LOG_INFO, "took over the kept state");
    return true;
}

/* A client that only uses its lease would not notice. So its next free is made to call, and if no
 * daemon can follow this one, its next allocation too. */
void service_stop(void)
{
    struct lease *lease;

    LIST_FOREACH (lease, &leases, link) {
        atomic_store(&lease->page->awake, false);
        if (!store_is_present())
            lease_recall(lease, UINT64_MAX);
    }
}

void service_start(void)
{
    if (is_stranded)
        store_wake_unclaimed();
    else
        recovery_finish();
}
