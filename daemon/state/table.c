#include "daemon/state/table.h"

#include "daemon/base/log.h"

__attribute__((weak)) void __lsan_register_root_region(const void *start, size_t size);

uint32_t rows_in_use[TABLE_NUMBERS];

static uint32_t *kept_serial(const struct table *table, uint32_t index)
{
    return (uint32_t *)(table->kept + index * table->kept_size);
}

/* Gives memory to the live rows up to this one. They point to allocated memory, and LeakSanitizer
 * looks only where it is told to. */
static bool table_reach(struct table *table, uint32_t index)
{
    uint32_t rows = (uint32_t)min_u64(2 * index + 64, state.header->rows[table->number]);

    if (index < table->open_rows)
        return true;
    if (!sparse_open(table->live, rows * table->live_size))
        return false;
    if (__lsan_register_root_region)
        __lsan_register_root_region(table->live, rows * table->live_size);
    table->open_rows = rows;
    return true;
}

static void *row_bind(struct table *table, uint32_t index)
{
    unsigned char *row = table->live + index * table->live_size;
    void *kept = kept_serial(table, index);

    rows_in_use[table->number]++;
    memset(row, 0, table->live_size);
    memcpy(row, &kept, sizeof(kept));
    return row;
}

bool table_open(struct table *table)
{
    uint32_t rows = state.header->rows[table->number];

    assert(table->kept_size == table_shapes[table->number].row_size);
    table->kept = state_row(table->number, 0);
    table->live = sparse_reserve(rows * table->live_size);
    table->spares = sparse_new(rows * sizeof(uint32_t));
    if (!table->live || !table->spares ||
        !table_reach(table, state.header->used_rows[table->number]))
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

    if (!table->spare_count && *used == state.header->rows[table->number] - 1) {
        refuse(HEAPD__ERROR__LIMIT, "the daemon has %u records of this kind, which is its limit",
               *used);
        return NULL;
    }
    if (!table->spare_count && !table_reach(table, *used + 1))
        return NULL;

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

    rows_in_use[table->number]--;
    charges_end((unsigned char *)row + table->charges_offset, table->charges_size);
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
    return row_key(*kept_serial(table, index), index);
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
