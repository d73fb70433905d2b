/* What a restart does to a journal that covers one file. */
#pragma once

#include "util/journal.h"

static inline void entry_undo(void *base, const struct journal_entry *entry,
                              const unsigned char *old_bytes)
{
    memcpy((unsigned char *)base + entry->offset, old_bytes, entry->size);
}

static inline void journal_undo(const struct journal_file *file)
{
    journal_walk_back(file->journal, entry_undo, file->base);
    journal_commit(file->journal);
}
