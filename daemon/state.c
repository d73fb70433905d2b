/* The state file and its tables.
 *
 *     header | journal | one area for each table | one kept reply for each client
 */
#include "daemon/state.h"

#include "daemon/log.h"

#define STATE_MAGIC "heapd\0\0"
#define JOURNAL_OFFSET (UINT64_C(64) << 10)
#define TABLES_OFFSET (UINT64_C(1) << 30)
#define TABLE_AREA ((uint64_t)TABLE_ROWS * TABLE_MAX_ROW)
#define REPLIES_OFFSET (TABLES_OFFSET + TABLE_NUMBERS * TABLE_AREA)
#define STATE_SIZE (REPLIES_OFFSET + (uint64_t)TABLE_ROWS * KEPT_REPLY_SIZE)

static_assert(sizeof(struct state_header) <= JOURNAL_OFFSET, "the header fits before the journal");

__attribute__((weak)) void __lsan_register_root_region(const void *start, size_t size);

struct state state;

static bool state_is_readable(void)
{
    const struct state_header *header = (const struct state_header *)state.file.base;

    if (state.file.size < sizeof(*header) || memcmp(header->magic, STATE_MAGIC, 8) != 0)
        return refuse(HEAPD__ERROR__VERSION, "the kept state is not heapd's, and was left alone; "
                                             "stop the service to discard it");
    if (header->version != STATE_VERSION || state.file.size != STATE_SIZE)
        return refuse(HEAPD__ERROR__VERSION,
                      "the kept state has format %u, and this daemon reads format %d; it was left "
                      "alone: run the daemon that wrote it, or stop the service to discard it",
                      header->version, STATE_VERSION);
    return true;
}

static bool state_is_blank(void)
{
    return state.file.size == STATE_SIZE && state.file.base[0] == 0;
}

static void state_format(const struct config *config)
{
    struct state_header *header = (struct state_header *)state.file.base;

    header->version = STATE_VERSION;
    header->config = *config;
    journal_init(state.file.base + JOURNAL_OFFSET, TABLES_OFFSET - JOURNAL_OFFSET);
    memcpy(header->magic + 1, &STATE_MAGIC[1], sizeof(header->magic) - 1);
    atomic_signal_fence(memory_order_seq_cst); /* the file is blank until its first byte is set */
    header->magic[0] = STATE_MAGIC[0];
}

bool state_open(const struct config *config, bool *restored)
{
    if (!kept_file_claim(&state.file, "state", 0) &&
        (refusal.error != HEAPD__ERROR__NOT_FOUND ||
         !kept_file_create(&state.file, "state", 0, STATE_SIZE)))
        return false;

    *restored = !state_is_blank();
    if (!*restored && !config)
        return refuse(HEAPD__ERROR__FORMAT, "there are no earlier settings to fall back on");
    if (!*restored)
        state_format(config);
    if (!state_is_readable())
        return false;
    state.header = (struct state_header *)state.file.base;
    state.journal = (struct journal_file){(struct journal *)(state.file.base + JOURNAL_OFFSET),
                                          state.file.base, 0};
    return true;
}

void state_commit_large(void)
{
    uint64_t length = state.journal.journal->length;

    journal_commit(state.journal.journal);
    kept_file_discard(&state.file, 2 * JOURNAL_OFFSET, length - JOURNAL_OFFSET / 2);
}

bool state_journal_is_filling(void)
{
    return state.journal.journal->length > state.journal.journal->capacity / 2;
}

unsigned char *state_reply(uint32_t client_index)
{
    return state.file.base + REPLIES_OFFSET + (uint64_t)client_index * KEPT_REPLY_SIZE;
}

void state_discard_reply(uint32_t client_index)
{
    kept_file_discard(&state.file, (uint64_t)(state_reply(client_index) - state.file.base),
                      KEPT_REPLY_SIZE);
}

static uint32_t *kept_serial(const struct table *table, uint32_t index)
{
    return (uint32_t *)(table->kept + index * table->kept_size);
}

/* Live rows point to allocated memory, and LeakSanitizer looks only where it is told to. */
static void table_reach(struct table *table, uint32_t index)
{
    if (!__lsan_register_root_region || index < table->reached)
        return;
    table->reached = index < TABLE_ROWS / 2 ? 2 * index : TABLE_ROWS;
    __lsan_register_root_region(table->live, table->reached * table->live_size);
}

static void *row_bind(struct table *table, uint32_t index)
{
    unsigned char *row = table->live + index * table->live_size;
    void *kept = kept_serial(table, index);

    table_reach(table, index);
    memset(row, 0, table->live_size);
    memcpy(row, &kept, sizeof(kept));
    return row;
}

bool table_open(struct table *table)
{
    assert(table->kept_size <= TABLE_MAX_ROW);
    table->kept = state.file.base + TABLES_OFFSET + table->number * TABLE_AREA;
    table->live = sparse_new(TABLE_ROWS * table->live_size);
    table->spares = sparse_new(TABLE_ROWS * sizeof(uint32_t));
    if (!table->live || !table->spares)
        return false;

    for (uint32_t index = state.header->used_rows[table->number]; index > 0; index--) {
        if (*kept_serial(table, index))
            row_bind(table, index);
        else
            table->spares[table->spare_count++] = index;
    }
    return true;
}

void *table_add(struct table *table)
{
    uint32_t *used = &state.header->used_rows[table->number];
    uint32_t *serial = &state.header->serials[table->number];

    if (!table->spare_count && *used == TABLE_ROWS - 1) {
        refuse(HEAPD__ERROR__LIMIT, "the daemon has %u records of this kind, which is its limit",
               *used);
        return NULL;
    }

    /* A row that an undo empties is found as a spare, so `used` needs no journal. */
    uint32_t index = table->spare_count ? table->spares[--table->spare_count] : ++*used;
    uint32_t *kept = kept_serial(table, index);
    journal_save(&state.journal, kept, table->kept_size);
    memset(kept, 0, table->kept_size);
    *serial += *serial == UINT32_MAX ? 2 : 1;
    *kept = *serial;
    return row_bind(table, index);
}

void table_remove(struct table *table, void *row)
{
    uint32_t index = table_index(table, row);

    STATE_SET(*kept_serial(table, index), 0);
    table->spares[table->spare_count++] = index;
}

void *table_find(const struct table *table, uint32_t index)
{
    if (index > state.header->used_rows[table->number] || !*kept_serial(table, index))
        return NULL;
    return table->live + index * table->live_size;
}

static uint32_t index_key(const struct table *table, uint32_t index)
{
    return (*kept_serial(table, index) * TABLE_ROWS + index) % (1U << STORE_KEY_BITS);
}

uint32_t table_key(const struct table *table, const void *row)
{
    return index_key(table, table_index(table, row));
}

void *table_find_key(const struct table *table, uint32_t key)
{
    void *row = table_find(table, key % TABLE_ROWS);

    return row && index_key(table, key % TABLE_ROWS) == key ? row : NULL;
}

void *table_next(const struct table *table, const void *row)
{
    uint32_t index = row ? table_index(table, row) : 0;
    void *next = NULL;

    while (!next && index < state.header->used_rows[table->number])
        next = table_find(table, ++index);
    return next;
}
