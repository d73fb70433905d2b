/* The daemon's kept state: one sparse memfd with the journal, the settings and the tables. */
#pragma once

#include "daemon/state/kept.h"
#include "daemon/state/kept_file.h"

extern struct state {
    struct kept_file file; /* mapped from the header to the end of the tables */
    struct journal_file journal;
    struct state_header *header;
} state;

/* The settings in force. */
extern const struct config *settings;

/* Saves an lvalue in the state file and assigns to it. */
#define STATE_SET(place, value) JOURNAL_SET(&state.journal, place, value)

/* The journal's id for a heap's records is the heap's key. For a space's page, it is the space's
 * key with this bit. */
#define JOURNAL_SPACE (1U << STORE_KEY_BITS)

/* Claims the state that an earlier daemon kept and undoes the request that was cut short, or makes
 * new state with `config`, which may be NULL only in the first case. Refuses with VERSION state
 * that it cannot read. */
bool state_open(const struct config *config, bool *restored);

/* Makes the changes since the last commit final, and then does the work that waited for that. */
void state_commit(void);
/* Queues what cannot be undone, such as punching pages, publishing a map or closing a file. The
 * work must not use the journal, and recovery must make up for it if the daemon dies first. */
void after_commit(void (*work)(void *subject), void *subject);

static inline bool state_is_clean(void)
{
    return state.journal.journal->length == 0;
}

/* Whether work that cannot commit as it goes should stop. */
bool state_journal_is_filling(void);

/* The kept half of any row, used or not. */
void *state_row(enum table_number number, uint32_t index);

/* Room for the latest reply to the client in a row. It must be readied before the row is used, and
 * moves when another is. */
bool state_ready_reply(uint32_t client_index);
unsigned char *state_reply(uint32_t client_index);
void state_discard_reply(uint32_t client_index);
