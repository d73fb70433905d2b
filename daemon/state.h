/* The daemon's kept state: one sparse memfd with the journal, the settings and the tables.
 *
 * A table's row has two halves. The kept half is in the memfd, has no pointers, and changes through
 * the journal. The live half is private, starts with a pointer to the kept one, and is rebuilt at
 * start. Any change to a kept layout, here or in heap/ or guest/, needs a new STATE_VERSION and a
 * migration. */
#pragma once

#include "daemon/config.h"
#include "daemon/kept_file.h"
#include "daemon/store.h"
#include "util/journal.h"

enum {
    STATE_VERSION = 1,
    KEPT_REPLY_SIZE = 16 << 10,
    TABLE_ROWS = 1 << 22,
    TABLE_MAX_ROW = 256
};

/* A table's place in the state file follows from its number. */
enum table_number {
    TABLE_CLIENTS,
    TABLE_REGIONS,
    TABLE_ATTACHMENTS,
    TABLE_RUNS,
    TABLE_HOLDS,
    TABLE_NAMES,
    TABLE_SPACES,
    TABLE_NUMBERS = 16,
};

struct state_header {
    char magic[8];
    uint32_t version;
    uint32_t serials[TABLE_NUMBERS];   /* never undone, so never used twice */
    uint32_t used_rows[TABLE_NUMBERS]; /* the highest index ever used */
    struct config config;
};

extern struct state {
    struct kept_file file;
    struct journal_file journal;
    struct state_header *header;
} state;

/* Saves an lvalue in the state file and assigns to it. */
#define STATE_SET(place, value) JOURNAL_SET(&state.journal, place, value)

/* Claims the state that an earlier daemon kept, or makes it with `config`, which may be NULL only
 * in the first case. Refuses state that it cannot read. */
bool state_open(const struct config *config, bool *restored);
void state_commit_large(void);

static inline void state_commit(void)
{
    if (state.journal.journal->length > KEPT_REPLY_SIZE * 64)
        state_commit_large();
    journal_commit(state.journal.journal);
}

static inline bool state_is_clean(void)
{
    return state.journal.journal->length == 0;
}

/* Whether work that cannot commit as it goes should stop. */
bool state_journal_is_filling(void);

/* Room for the latest reply to the client in a row. */
unsigned char *state_reply(uint32_t client_index);
void state_discard_reply(uint32_t client_index);

/* A kept row starts with a uint32_t serial, which is 0 while it is unused. There is no row 0. */
struct table {
    enum table_number number;
    size_t kept_size, live_size;
    unsigned char *kept, *live;
    uint32_t *spares;
    uint32_t spare_count, reached;
};

#define TABLE_INIT(table_number, kept_type, live_type)                                             \
    {                                                                                              \
        .number = (table_number), .kept_size = sizeof(kept_type), .live_size = sizeof(live_type)   \
    }

#define table_for_each(row, table)                                                                 \
    for ((row) = table_next((table), NULL); (row); (row) = table_next((table), (row)))

/* Binds the table to the state, after the journal has been rolled back. */
bool table_open(struct table *table);
/* A live row that is zero but for its pointer and its serial; NULL after a refusal. The kept half
 * is saved, so the caller may fill it freely until the next commit. */
void *table_add(struct table *table);
/* The live half stays as it is until the next table_add. */
void table_remove(struct table *table, void *row);
/* NULL unless the index is in use. Any index is safe to pass. */
void *table_find(const struct table *table, uint32_t index);
/* Names a row, to clients and in the store: its index, below its serial's low bits. Never 0. */
uint32_t table_key(const struct table *table, const void *row);
/* NULL unless the key names a row that is in use. */
void *table_find_key(const struct table *table, uint32_t key);
void *table_next(const struct table *table, const void *row);

static inline uint32_t table_index(const struct table *table, const void *row)
{
    return (uint32_t)((size_t)((const unsigned char *)row - table->live) / table->live_size);
}
