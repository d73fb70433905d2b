#include "daemon/state/migration.h"

#include "daemon/base/log.h"

#define GIB (UINT64_C(1) << 30)

/* Version 1 had no stamp apart from its header, and 1 GiB each for the journal and 16 tables, of
 * which it used 7. Its rows and its settings have since only gained fields at their ends. */
static bool migrate_from_1(struct state_stamp *stamp)
{
    static const size_t row_sizes[] = {160, 96, 24, 28, 24, 80, 12};
    const uint64_t replies_offset = 17 * GIB;
    const struct {
        char magic[8];
        uint32_t version, serials[16], used_rows[16];
        uint64_t config[1038];
    } * old;
    struct kept_file file = state.file;
    struct state_header header = {.replies_offset = replies_offset};

    if (!kept_file_map(&file, 0, (1 + COUNT_OF(row_sizes)) * GIB) ||
        !state_undo((struct journal *)(file.base + (64 << 10)), file.base))
        return false;
    old = (const void *)file.base;
    memcpy(header.serials, old->serials, sizeof(old->serials));
    memcpy(header.used_rows, old->used_rows, sizeof(old->used_rows));
    config_init(&header.config);
    memcpy(&header.config, old->config, sizeof(old->config));

    stamp->version = 2;
    stamp->body_mib = 9 << 10;
    if (!state_format(stamp, header))
        return false;
    for (enum table_number table = 0; table < COUNT_OF(row_sizes); table++)
        for (uint32_t index = 1; index <= old->used_rows[table]; index++)
            memcpy(state_row(table, index),
                   file.base + (1 + table) * GIB + index * row_sizes[table], row_sizes[table]);
    sparse_free(file.base, file.size);
    return true;
}

bool state_migrate(struct state_stamp *stamp)
{
    static bool (*const migrations[STATE_VERSION])(struct state_stamp *) = {[1] = migrate_from_1};

    log_line(LOG_INFO, "migrating the kept state from format %u", stamp->version);
    return migrations[stamp->version](stamp);
}
