/* Commands that look into one heap. */
#include <stdlib.h>

#include "tools/commands/overview.h"
#include "tools/commands/sites.h"
#include "tools/commands/snapshot.h"

static void validate_command(struct call *call)
{
    heapd_heap *heap = call_heap(call, HEAPD_READ_ONLY);

    if (heap && call_check(call, heapd_validate(heap)))
        answer_bool(call->answer, "valid", true);
}

static int oldest_first(const void *left, const void *right)
{
    const heapd_snapshot_block *first = left;
    const heapd_snapshot_block *second = right;

    if (first->alloc_id != second->alloc_id)
        return first->alloc_id > second->alloc_id ? 1 : -1;
    return first->offset > second->offset ? 1 : -1;
}

static void leak_answer(struct answer *answer, const struct overview *overview,
                        const heapd_snapshot_block *block)
{
    const heapd_client_info *owner = overview_client(overview, block->owner);

    if (block->alloc_id)
        answer_number(answer, "alloc_id", block->alloc_id);
    answer_number(answer, "offset", block->offset);
    answer_number(answer, "requested", block->requested);
    answer_number(answer, "owner", block->owner);
    if (owner) {
        answer_text(answer, "label", owner->label);
        answer_number(answer, "pid", owner->pid);
    }
}

static void leaks_command(struct call *call)
{
    uint64_t after = arg_number(call, "--after", 0);
    bool by_site = arg_given(call, "--by-site");
    struct snapshot snapshot;
    struct overview overview;
    uint64_t count = 0;
    uint64_t bytes = 0;

    if (!snapshot_take(call, &snapshot) || !overview_take(call, &overview))
        return;
    if ((after || by_site) && !snapshot.summary.guard_size) {
        call_refuse(call, HEAPD_E_UNSUPPORTED, "%s needs a heap made with --debug or HEAPD_DEBUG=1",
                    after ? "--after" : "--by-site");
        return;
    }
    if (by_site) {
        sites_answer(call, &snapshot, after);
        return;
    }
    qsort(snapshot.blocks, snapshot.summary.block_count, sizeof(*snapshot.blocks), oldest_first);
    answer_table(call->answer, "blocks");
    for (size_t i = 0; i < snapshot.summary.block_count; i++) {
        const heapd_snapshot_block *block = &snapshot.blocks[i];

        if (block->state != HEAPD_BLOCK_LIVE || (after && block->alloc_id <= after))
            continue;
        answer_row(call->answer);
        leak_answer(call->answer, &overview, block);
        snapshot_answer_sharing(call->answer, &snapshot, block);
        count++;
        bytes += block->requested;
    }
    answer_table_end(call->answer);
    answer_number(call->answer, "live_blocks", count);
    answer_size(call->answer, "requested_bytes", bytes);
}

static const struct command commands[] = {
    {.name = "validate",
     .arguments = "HEAP",
     .summary = "Check a heap's structure, and a debug heap's guards",
     .details = "The first fault is named in the refusal.",
     .example = "validate frames",
     .perform = validate_command},
    {.name = "leaks",
     .arguments = "HEAP [--after ID] [--by-site]",
     .summary = "List the live blocks, with who allocated them",
     .details = "In a debug heap each block has an allocation id, and the oldest comes first.\n\n"
                "  --after ID  only the blocks that were allocated after this one\n"
                "  --by-site   rank the places in programs that allocated them; with addr2line\n"
                "              installed and symbols in the program, by function and line",
     .example = "leaks frames",
     .perform = leaks_command},
};
COMMANDS_REGISTER(TOPIC_INSPECTION, commands)
