/* Tables of kept objects. A row has two halves. The kept half (kept.h) is in the state file. The
 * live half is private and is rebuilt at start: it begins with a pointer to the kept half, and has
 * a member `charges`, which are refunded when the row is removed. There is no row 0. */
#pragma once

#include "daemon/state/state.h"

/* No table has more rows. */
enum {
    TABLE_ROWS = 1 << 22
};

struct table {
    enum table_number number;
    size_t kept_size, live_size;
    size_t charges_offset, charges_size;
    unsigned char *kept, *live;
    uint32_t *spares;
    uint32_t spare_count;
    uint32_t open_rows; /* whose live halves have memory */
};

extern uint32_t rows_in_use[TABLE_NUMBERS];

#define TABLE_INIT(table_number, kept_type, live_type)                                             \
    {                                                                                              \
        .number = (table_number), .kept_size = sizeof(kept_type), .live_size = sizeof(live_type),  \
        .charges_offset = offsetof(live_type, charges),                                            \
        .charges_size = sizeof(((live_type *)NULL)->charges)                                       \
    }

#define table_for_each(row, table)                                                                 \
    for ((row) = table_next((table), NULL); (row); (row) = table_next((table), (row)))

/* Binds the table to the state. */
bool table_open(struct table *table);
/* A live row that is zero but for its pointer and its serial; NULL after a refusal. The kept half
 * is saved, so the caller may fill it freely until the next commit. */
void *table_add(struct table *table);
/* But for its charges, the live half stays as it is until the next table_add. */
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

static inline uint32_t row_key(uint32_t serial, uint32_t index)
{
    return (serial * TABLE_ROWS + index) % (1U << STORE_KEY_BITS);
}
