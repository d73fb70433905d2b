/* Starting a journal, and undoing what it holds. */
#include "util/journal.h"

struct journal *journal_init(void *memory, size_t size)
{
    struct journal *journal = memory;

    journal->length = 0;
    journal->capacity = size - sizeof(*journal);
    return journal;
}

void journal_walk_back(const struct journal *journal, journal_visit_fn *visit, void *context)
{
    for (uint64_t end = journal->length; end > 0;) {
        struct journal_entry entry;

        memcpy(&entry, journal->log + end - sizeof(entry), sizeof(entry));
        end -= sizeof(entry) + journal_padded(entry.size);
        visit(context, &entry, journal->log + end);
    }
}
