/* The places in programs that allocated a debug heap's live blocks. */
#pragma once

#include "tools/commands/snapshot.h"

/* Ranks them by the bytes of their blocks that were allocated after the id `after`. */
void sites_answer(struct call *call, const struct snapshot *snapshot, uint64_t after);
