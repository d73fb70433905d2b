/* heapctl usage: bytes by user, heap, client and process, so that one command names a leak. */
#include <stdlib.h>

#include "tools/commands.h"
#include "tools/overview.h"

/* One row of a table of usage. The heaviest is shown first. */
struct share {
    heapd_usage usage;
    const void *subject;
};

static int heaviest_first(const void *left, const void *right)
{
    const struct share *first = left;
    const struct share *second = right;

    if (first->usage.charged != second->usage.charged)
        return first->usage.charged < second->usage.charged ? 1 : -1;
    return first->subject > second->subject ? 1 : -1;
}

typedef void subject_answer(struct answer *answer, const struct overview *overview,
                            const void *subject);

static void shares_answer(struct answer *answer, const struct overview *overview, const char *key,
                          struct share *shares, size_t count, subject_answer *identify)
{
    qsort(shares, count, sizeof(*shares), heaviest_first);
    answer_table(answer, key);
    for (const struct share *share = shares; share < shares + count; share++) {
        answer_row(answer);
        identify(answer, overview, share->subject);
        answer_size(answer, "charged", share->usage.charged);
        answer_size(answer, "held", share->usage.held);
        answer_size(answer, "orphaned", share->usage.orphaned);
        answer_number(answer, "blocks", share->usage.blocks);
    }
    answer_table_end(answer);
}

static void user_identify(struct answer *answer, const struct overview *overview,
                          const void *subject)
{
    const heapd_user_info *user = subject;

    (void)overview;
    user_answer(answer, user->uid);
    answer_number(answer, "clients", user->clients);
    answer_size(answer, "cap", user->cap);
    answer_size(answer, "overhead", user->overhead);
    answer_size(answer, "resident", user->resident);
}

static void heap_identify(struct answer *answer, const struct overview *overview,
                          const void *subject)
{
    const heapd_heap_info *heap = subject;

    (void)overview;
    answer_text(answer, "name", heap->name);
    user_answer(answer, heap->uid);
    answer_size(answer, "resident", heap->resident);
}

static void process_identify(struct answer *answer, const struct overview *overview,
                             const void *subject)
{
    const heapd_client_info *client = subject;

    (void)overview;
    answer_number(answer, "pid", client->pid);
    answer_text(answer, "label", client->label);
    user_answer(answer, client->uid);
}

static void client_identify(struct answer *answer, const struct overview *overview,
                            const void *subject)
{
    const heapd_client_info *client = subject;

    (void)overview;
    client_answer_identity(answer, client);
    answer_bool(answer, "ended", client->ended);
    answer_milliseconds(answer, "age_ms", client->age_ms);
    answer_size(answer, "quota", client->quota);
}

static void attachment_identify(struct answer *answer, const struct overview *overview,
                                const void *subject)
{
    const heapd_attachment_info *attachment = subject;
    const heapd_client_info *client = overview_client(overview, attachment->client);
    const heapd_heap_info *heap = overview_heap(overview, attachment->heap);

    answer_number(answer, "client", attachment->client);
    answer_text(answer, "label", client ? client->label : "");
    answer_text(answer, "heap", heap ? heap->name : "");
    answer_text(answer, "heap_user", heap ? user_name(heap->uid) : "");
}

static int by_process(const void *left, const void *right)
{
    const heapd_client_info *first = ((const struct share *)left)->subject;
    const heapd_client_info *second = ((const struct share *)right)->subject;

    if (first->pid != second->pid)
        return first->pid > second->pid ? 1 : -1;
    return (first->uid > second->uid) - (first->uid < second->uid);
}

/* Adds up the clients of each process, in place. Returns how many processes there are. */
static size_t processes_sum(struct share *shares, size_t client_count)
{
    size_t count = 0;

    qsort(shares, client_count, sizeof(*shares), by_process);
    for (size_t i = 0; i < client_count; i++) {
        if (!count || by_process(&shares[count - 1], &shares[i])) {
            shares[count++] = shares[i];
            continue;
        }
        heapd_usage *sum = &shares[count - 1].usage;
        sum->charged += shares[i].usage.charged;
        sum->held += shares[i].usage.held;
        sum->orphaned += shares[i].usage.orphaned;
        sum->blocks += shares[i].usage.blocks;
    }
    return count;
}

static void usage_run(struct call *call)
{
    struct answer *answer = call->answer;
    struct overview view;

    if (!overview_take(call, &view))
        return;
    const heapd_listing *all = view.listing;
    size_t most = all->user_count + all->heap_count + all->client_count + all->attachment_count;
    struct share *shares = call_alloc(call, most, sizeof(*shares));
    if (!shares)
        return;

    for (size_t i = 0; i < all->user_count; i++)
        shares[i] = (struct share){all->users[i].usage, &all->users[i]};
    shares_answer(answer, &view, "users", shares, all->user_count, user_identify);

    for (size_t i = 0; i < all->heap_count; i++)
        shares[i] = (struct share){all->heaps[i].usage, &all->heaps[i]};
    shares_answer(answer, &view, "heaps", shares, all->heap_count, heap_identify);

    for (size_t i = 0; i < all->client_count; i++)
        shares[i] = (struct share){all->clients[i].usage, &all->clients[i]};
    shares_answer(answer, &view, "clients", shares, all->client_count, client_identify);
    shares_answer(answer, &view, "processes", shares, processes_sum(shares, all->client_count),
                  process_identify);

    for (size_t i = 0; i < all->attachment_count; i++)
        shares[i] = (struct share){all->attachments[i].usage, &all->attachments[i]};
    shares_answer(answer, &view, "clients_by_heap", shares, all->attachment_count,
                  attachment_identify);
}

const struct command usage_commands[] = {
    {"usage", "", "Show who uses how much, the heaviest first",
     "Charged bytes count toward a quota; resident ones take up memory. Held bytes are\n"
     "pinned by readers. Orphaned ones were left by clients that have ended, which are\n"
     "listed until their last block is freed.",
     "usage", usage_run, false},
    {0},
};
