/* How long greedy users can keep a modest one waiting. */
#include <stdio.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/greed/contest/contest.h"

#define LONGEST_WAIT_SECONDS 0.1

static const struct contest {
    const char *name;
    greed_fn *greed;
    bool grows_with_quota;
} contests[] = {
    {"connections", greed_for_connections, false},
    {"leases", greed_for_leases, false},
    {"heaps", greed_for_heaps, false},
    {"address space", greed_for_address_space, false},
    {"attachments", greed_for_attachments, false},
    {"names", greed_for_names, false},
    {"holds", greed_for_holds, false},
    {"watches", greed_for_watches, false},
    {"queues", greed_for_queues, false},
    {"spaces", greed_for_spaces, false},
    {"unread replies", greed_for_unread_replies, false},
    {"unread descriptors", greed_for_unread_descriptors, false},
    {"blocks", greed_for_blocks, true},
    {"orphans", greed_for_orphans, true},
    {"common blocks", greed_for_common_blocks, false},
    {"destroyed heaps", greed_for_destroyed_heaps, false},
    {"messages", greed_for_messages, false},
    {"held blocks", greed_for_held_blocks, false},
    {"sparse blocks", greed_for_sparse_blocks, false},
    {"stray pages", greed_for_stray_pages, true},
    {"staged pages", greed_for_staged_pages, false},
    {"turns", greed_for_turns, false},
    {"access lists", greed_for_access_lists, false},
    {"recalls", greed_for_recalls, true},
    {"zeroing", greed_for_zeroing, true},
    {"snapshots", greed_for_snapshots, true},
    {"abandoned restores", greed_for_abandoned_restores, true},
};

/* Only the caps differ from the defaults, so that the greedy users fit in a small machine. */
static const char default_quotas[] = "[quotas]\nuser-quota = 512M\n";
static const char large_quotas[] = "[quotas]\nclient-quota = 2G\nuser-quota = 2.5G\n";

static void contest_report(const struct contest *contest, const char *settings, const char *suffix)
{
    bench_daemon_start(settings);

    struct contest_result result = contest_hold(contest->greed);
    const char *call = strstr(result.slowest_call, "heapd_");
    char *note = text_format("%.*s%s", (int)strcspn(call, "("), call,
                             result.was_at_end ? ", at their end" : "");

    report_limit(label("%s%s", contest->name, suffix),
                 (struct figure){(double)result.longest_wait_ns * 1e-9, SECONDS, note},
                 LONGEST_WAIT_SECONDS);
    free(note);
    server_stop();
}

BENCH_GROUP(45, greed, JUDGED, "A modest user's longest wait, beside two who are greedy for")
{
    if (geteuid() != 0) {
        puts("Skipped, since it needs root.");
        return;
    }
    for (const struct contest *contest = contests; contest < contests + COUNT_OF(contests);
         contest++) {
        if (!bench_wants(contest->name))
            continue;
        contest_report(contest, default_quotas, "");
        if (contest->grows_with_quota)
            contest_report(contest, large_quotas, ", with quotas of 2 GiB");
    }
}
