/* A heap's snapshot, with the names of its published blocks. */
#pragma once

#include "tools/cli/call.h"

struct snapshot {
    const char *heap;
    uint32_t instance; /* tells the heap from others that have had its name */
    uint64_t time_us;  /* since 1970 */
    heapd_snapshot_summary summary;
    heapd_snapshot_block *blocks;
    heapd_name_info *names; /* by ref */
    size_t name_count;
};

/* Of the call's HEAP. Its arrays last until the call ends. */
bool snapshot_take(struct call *call, struct snapshot *snapshot);

/* The parts of schema 1. People are shown only the buckets that are in use. */
void snapshot_answer_summary(struct answer *answer, const struct snapshot *snapshot);
void snapshot_answer_blocks(struct answer *answer, const struct snapshot *snapshot);
/* Adds what applies of `ref`, `name`, `holders` and the marks to a row. */
void snapshot_answer_sharing(struct answer *answer, const struct snapshot *snapshot,
                             const heapd_snapshot_block *block);
