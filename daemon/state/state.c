/* The state file, and commits.
 *
 *     header | journal | one area for each table | one kept reply for each client
 */
#include "daemon/state/state.h"

#include "daemon/base/log.h"

#include <stdlib.h>

#define STATE_MAGIC "heapd\0\0"
#define JOURNAL_OFFSET (UINT64_C(64) << 10)
#define TABLES_OFFSET (UINT64_C(1) << 30)
#define TABLE_AREA ((uint64_t)TABLE_ROWS * TABLE_MAX_ROW)
#define REPLIES_OFFSET (TABLES_OFFSET + TABLE_NUMBERS * TABLE_AREA)
#define STATE_SIZE (REPLIES_OFFSET + (uint64_t)TABLE_ROWS * KEPT_REPLY_SIZE)

enum {
    WARM_JOURNAL = 1 << 20, /* the pages of a longer one go back after the commit */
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

/* `context` is the file that was borrowed for the entry before, which is usually the same. */
static void entry_undo(void *context, const struct journal_entry *entry, const unsigned char *old)
{
    struct kept_file *file = entry->file ? context : &state.file;
    const char *kind = entry->file & JOURNAL_SPACE ? "guest" : "records";
    uint32_t key = entry->file % JOURNAL_SPACE;

    if (entry->file && (file->kind != kind || file->key != key)) {
        sparse_free(file->base, file->size);
        if (!kept_file_borrow(file, kind, key)) {
            /* Going on would leave the records half changed. The next start will try again. */
            log_line(LOG_CRIT, "cannot finish recovery: %s", refusal.message);
            exit(EXIT_FAILURE);
        }
    }
    memcpy(file->base + entry->offset, old, entry->size);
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
    settings = &state.header->config;

    struct kept_file borrowed = {0};
    journal_walk_back(state.journal.journal, entry_undo, &borrowed);
    journal_commit(state.journal.journal);
    sparse_free(borrowed.base, borrowed.size);
    return true;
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
        kept_file_discard(&state.file, 2 * JOURNAL_OFFSET, length - JOURNAL_OFFSET / 2);
    for (size_t i = 0; i < follow_up_count; i++)
        follow_ups[i].work(follow_ups[i].subject);
    follow_up_count = 0;
    assert(state_is_clean());
}

bool state_journal_is_filling(void)
{
    return state.journal.journal->length > state.journal.journal->capacity / 2;
}

unsigned char *state_table_area(enum table_number number)
{
    return state.file.base + TABLES_OFFSET + number * TABLE_AREA;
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
