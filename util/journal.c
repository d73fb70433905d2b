/* Starting a journal, and undoing what it holds. */
#include "util/journal.h"

struct journal *journal_init(void *memory, size_t size)
{
    struct journal *journal = memory;

    journal->length = 0;
    journal->capacity = size - sizeof(*journal);
    return journal;
}

void journal_roll_back(struct journal *journal, journal_locate_fn *locate, void *context)
{
    uint64_t end = journal->length;

    while (end > 0) {
        struct journal_entry entry;

        memcpy(&entry, journal->log + end - sizeof(entry), sizeof(entry));
        end -= sizeof(entry) + journal_padded(entry.size);

        unsigned char *base = locate(context, entry.file);
        if (base)
            memcpy(base + entry.offset, journal->log + end, entry.size);
    }
    journal_commit(journal);
}
