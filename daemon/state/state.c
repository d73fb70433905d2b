/* The state file, and commits.
 *
 *     stamp | header | journal | the tables | one kept reply for each client
 *             `-------- the body ---------'
 */
#include "daemon/state/state.h"

#include "daemon/base/log.h"
#include "daemon/state/migration.h"

#include <unistd.h>

#define STATE_MAGIC "heapd\0\0"

enum {
    MIB = 1 << 20,
    JOURNAL_OFFSET = 64 << 10,
    TABLES_OFFSET = 128 * MIB,
    WARM_JOURNAL = MIB, /* the pages of a longer one go back after the commit */
    MAX_FOLLOW_UPS = 64
};

static_assert(sizeof(struct state_header) <= JOURNAL_OFFSET, "the header fits before the journal");

struct state state;
const struct config *settings;

static struct follow_up {
    void (*work)(void *subject);
    void *subject;
} follow_ups[MAX_FOLLOW_UPS];
static size_t follow_up_count;

static struct kept_file replies;
static uint64_t body_offset;

/* Also gives the size of the body, for TABLE_NUMBERS. */
static uint64_t table_offset(const struct state_header *header, enum table_number number)
{
    uint64_t offset = TABLES_OFFSET;

    for (enum table_number before = 0; before < number; before++)
        offset += round_up((uint64_t)header->rows[before] * table_shapes[before].row_size, MIB);
    return offset;
}

static bool body_map(const struct state_stamp *stamp, const struct state_header *header)
{
    sparse_free(state.file.base, state.file.size);
    body_offset = (uint64_t)stamp->body_mib * MIB;
    if (!kept_file_map(&state.file, body_offset, table_offset(header, TABLE_NUMBERS)))
        return false;
    state.header = (struct state_header *)state.file.base;
    state.journal = (struct journal_file){(struct journal *)(state.file.base + JOURNAL_OFFSET),
                                          state.file.base, 0};
    return true;
}

bool state_format(const struct state_stamp *stamp, struct state_header header)
{
    for (enum table_number number = 0; number < TABLE_NUMBERS; number++)
        header.rows[number] =
            (uint32_t)max_u64(table_shapes[number].rows, header.used_rows[number] + 1);
    if (!body_map(stamp, &header) || !kept_file_grow(&state.file, body_offset + state.file.size))
        return false;
    if (!header.replies_offset)
        header.replies_offset = body_offset + state.file.size;
    kept_file_discard(&state.file, body_offset, state.file.size);
    *state.header = header;
    journal_init(state.journal.journal, TABLES_OFFSET - JOURNAL_OFFSET);
    return true;
}

struct undo {
    unsigned char *state;
    struct kept_file borrowed; /* for the entry before, which is usually in the same file */
    bool has_failed;
};

static void entry_undo(void *context, const struct journal_entry *entry, const unsigned char *old)
{
    struct undo *undo = context;
    struct kept_file *file = &undo->borrowed;
    const char *kind = entry->file & JOURNAL_SPACE ? "guest" : "records";
    uint32_t key = entry->file % JOURNAL_SPACE;

    if (entry->file && (file->kind != kind || file->key != key)) {
        sparse_free(file->base, file->size);
        /* What a missing file held is given up by state_salvage. */
        if (!kept_file_borrow(file, kind, key) && refusal.error != HEAPD__ERROR__NOT_FOUND)
            undo->has_failed = true;
    }

    unsigned char *base = entry->file ? file->base : undo->state;
    if (base)
        memcpy(base + entry->offset, old, entry->size);
}

bool state_undo(struct journal *journal, unsigned char *base)
{
    struct undo undo = {.state = base};

    journal_walk_back(journal, entry_undo, &undo);
    sparse_free(undo.borrowed.base, undo.borrowed.size);
    if (!undo.has_failed)
        journal_commit(journal);
    return !undo.has_failed;
}

static bool state_read(void *bytes, size_t size, uint64_t offset)
{
    return pread(state.file.descriptor, bytes, size, (off_t)offset) >= 0 ||
           refuse_errno("read the kept state");
}

/* Until this one write, the body that the stamp names does not count. */
static bool stamp_write(const struct state_stamp *stamp)
{
    return pwrite(state.file.descriptor, stamp, sizeof(*stamp), 0) == sizeof(*stamp) ||
           refuse_errno("write the kept state");
}

static bool stamp_is_readable(const struct state_stamp *stamp)
{
    if (memcmp(stamp->magic, STATE_MAGIC, sizeof(stamp->magic)) != 0)
        return refuse(HEAPD__ERROR__VERSION, "the kept state is not heapd's, and was left alone; "
                                             "stop the service to discard it");
    if (stamp->version == 0 || stamp->version > STATE_VERSION)
        return refuse(HEAPD__ERROR__VERSION,
                      "the kept state has format %u, and this daemon reads up to format %d; it was "
                      "left alone: run the daemon that wrote it, or stop the service to discard it",
                      stamp->version, STATE_VERSION);
    return true;
}

static bool state_create(struct state_stamp *stamp, const struct config *config)
{
    if (!config)
        return refuse(HEAPD__ERROR__FORMAT, "there are no earlier settings to fall back on");
    *stamp = (struct state_stamp){STATE_MAGIC, STATE_VERSION, 1};
    return state_format(stamp, (struct state_header){.config = *config}) && stamp_write(stamp);
}

bool state_open(const struct config *config, bool *restored)
{
    struct state_stamp stamp = {0};
    struct state_header header;

    if (!(kept_file_claim_growing(&state.file, "state", 0) ||
          kept_file_create_growing(&state.file, "state", 0)) ||
        !state_read(&stamp, sizeof(stamp), 0))
        return false;
    *restored = stamp.magic[0] != 0;
    if (*restored ? !stamp_is_readable(&stamp) : !state_create(&stamp, config))
        return false;
    while (stamp.version < STATE_VERSION)
        if (!state_migrate(&stamp) || !stamp_write(&stamp))
            return false;
    if (!state_read(&header, sizeof(header), (uint64_t)stamp.body_mib * MIB) ||
        !body_map(&stamp, &header) || !state_undo(state.journal.journal, state.file.base))
        return false;

    /* Whatever lies before the body is that of an earlier version. */
    kept_file_discard(&state.file, sizeof(stamp), body_offset - sizeof(stamp));
    settings = &state.header->config;
    if (audit_map)
        audit_map(&state.file);
    return state_ready_reply(header.used_rows[TABLE_CLIENTS]);
}

void after_commit(void (*work)(void *subject), void *subject)
{
    for (size_t i = 0; i < follow_up_count; i++)
        if (follow_ups[i].work == work && follow_ups[i].subject == subject)
            return;
    assert(follow_up_count < MAX_FOLLOW_UPS);
    follow_ups[follow_up_count++] = (struct follow_up){work, subject};
}

void state_commit(void)
{
    uint64_t length = state.journal.journal->length;

    if (audit_commit)
        audit_commit();
    journal_commit(state.journal.journal);
    if (length > WARM_JOURNAL)
        kept_file_discard(&state.file, body_offset + 2 * JOURNAL_OFFSET,
                          length - JOURNAL_OFFSET / 2);
    for (size_t i = 0; i < follow_up_count; i++)
        follow_ups[i].work(follow_ups[i].subject);
    follow_up_count = 0;
    assert(state_is_clean());
}

bool state_journal_is_filling(void)
{
    return state.journal.journal->length > state.journal.journal->capacity / 2;
}

void *state_row(enum table_number number, uint32_t index)
{
    return state.file.base + table_offset(state.header, number) +
           (uint64_t)index * table_shapes[number].row_size;
}

bool state_ready_reply(uint32_t client_index)
{
    uint64_t size = (client_index + UINT64_C(1)) * KEPT_REPLY_SIZE;
    struct kept_file larger = state.file;

    if (size <= replies.size)
        return true;
    size = round_up(size, 16 * MIB);
    if (!kept_file_grow(&larger, state.header->replies_offset + size) ||
        !kept_file_map(&larger, state.header->replies_offset, size))
        return false;
    sparse_free(replies.base, replies.size);
    replies = larger;
    return true;
}

unsigned char *state_reply(uint32_t client_index)
{
    return replies.base + (uint64_t)client_index * KEPT_REPLY_SIZE;
}

void state_discard_reply(uint32_t client_index)
{
    kept_file_discard(&replies,
                      state.header->replies_offset + (uint64_t)client_index * KEPT_REPLY_SIZE,
                      KEPT_REPLY_SIZE);
}
