/* `diff`: how two checkpoints differ, in their maps and then in their bytes. */
#include "tools/guest/guest.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    DEFAULT_LIMIT = 100,
    SHOWN_BYTES = 16,
};

enum change {
    CHANGE_BYTES,
    CHANGE_MAPPED,
    CHANGE_UNMAPPED,
    CHANGE_ATTRIBUTES,
};

static const char *const change_names[] = {"bytes", "mapped", "unmapped", "attributes"};

struct side {
    heapd_checkpoint *checkpoint;
    heapd_mapping *mappings;
    size_t count, next;
};

struct stretch {
    enum change change;
    uint64_t address, size;
};

struct diff {
    struct answer *answer;
    struct side before, after;
    struct stretch stretch; /* the latest one, which may still grow */
    uint64_t limit, count, changed_bytes;
};

static void side_load(struct call *call, const char *argument, struct side *side)
{
    const char *name = arg_text(call, argument);
    int timeout_ms = arg_timeout(call, GUEST_TIMEOUT_MS);
    struct stat status;
    heapd_space *space;

    if (!call_ok(call))
        return;
    if (stat(name, &status) == 0 && S_ISREG(status.st_mode)) {
        call_check(call, heapd_checkpoint_read_file(name, &side->checkpoint));
    } else {
        int error = guest_attach(call, name, &space);

        if (error)
            call_refuse(call, error, "there is no file '%s', and %s", name, heapd_last_message());
        else
            call_check(call, heapd_checkpoint_save(space, NULL, timeout_ms, &side->checkpoint));
    }
    if (call_ok(call))
        call_check(call, heapd_checkpoint_maps(side->checkpoint, &side->mappings, &side->count));
}

static void side_deinit(struct side *side)
{
    free(side->mappings);
    heapd_checkpoint_free(side->checkpoint);
}

/* The mapping at an address, or NULL. Lowers `*end` to where that answer stops being true. The
 * addresses must not go down from call to call. */
static const heapd_mapping *side_find(struct side *side, uint64_t address, uint64_t *end)
{
    for (; side->next < side->count; side->next++) {
        const heapd_mapping *mapping = &side->mappings[side->next];
        bool inside = address >= mapping->address;

        if (address < mapping->address + mapping->size) {
            *end = min_u64(*end, mapping->address + (inside ? mapping->size : 0));
            return inside ? mapping : NULL;
        }
    }
    return NULL;
}

static void answer_sample(struct answer *answer, const char *key, const struct side *side,
                          const struct stretch *stretch)
{
    uint8_t bytes[SHOWN_BYTES];
    size_t size = MIN(stretch->size, SHOWN_BYTES);

    if (heapd_checkpoint_peek(side->checkpoint, (uint32_t)stretch->address, bytes, size) == 0)
        answer_bytes(answer, key, bytes, size);
}

static void diff_flush(struct diff *diff)
{
    const struct stretch *stretch = &diff->stretch;

    if (stretch->size == 0 || diff->count++ >= diff->limit)
        return;
    answer_row(diff->answer);
    answer_address(diff->answer, "address", stretch->address);
    answer_size(diff->answer, "size", stretch->size);
    answer_text(diff->answer, "change", change_names[stretch->change]);
    if (stretch->change == CHANGE_BYTES) {
        answer_sample(diff->answer, "before", &diff->before, stretch);
        answer_sample(diff->answer, "after", &diff->after, stretch);
    }
}

static void diff_add(struct diff *diff, enum change change, uint64_t address, uint64_t size)
{
    struct stretch *stretch = &diff->stretch;

    if (stretch->size == 0 || change != stretch->change ||
        address != stretch->address + stretch->size) {
        diff_flush(diff);
        *stretch = (struct stretch){change, address, 0};
    }
    stretch->size += size;
}

typedef void range_compare(struct diff *diff, const heapd_mapping *before,
                           const heapd_mapping *after, uint64_t address, uint64_t size);

/* Compares each range of addresses within which neither map changes. */
static void diff_ranges(struct diff *diff, range_compare *compare)
{
    diff->before.next = diff->after.next = 0;
    for (uint64_t address = 0; address < GUEST_END;) {
        uint64_t end = GUEST_END;
        const heapd_mapping *before = side_find(&diff->before, address, &end);
        const heapd_mapping *after = side_find(&diff->after, address, &end);

        compare(diff, before, after, address, end - address);
        address = end;
    }
}

static void maps_compare(struct diff *diff, const heapd_mapping *before, const heapd_mapping *after,
                         uint64_t address, uint64_t size)
{
    if (!before != !after)
        diff_add(diff, after ? CHANGE_MAPPED : CHANGE_UNMAPPED, address, size);
    else if (before && (before->permissions != after->permissions || before->state != after->state))
        diff_add(diff, CHANGE_ATTRIBUTES, address, size);
}

static void piece_compare(struct diff *diff, uint32_t address, uint32_t size)
{
    uint8_t before[HEAPD_PAGE_SIZE];
    uint8_t after[HEAPD_PAGE_SIZE];

    if (heapd_checkpoint_peek(diff->before.checkpoint, address, before, size) < 0 ||
        heapd_checkpoint_peek(diff->after.checkpoint, address, after, size) < 0 ||
        memcmp(before, after, size) == 0)
        return;
    for (uint32_t i = 0; i < size; i++) {
        uint32_t start = i;

        while (i < size && before[i] != after[i])
            i++;
        if (i > start)
            diff_add(diff, CHANGE_BYTES, address + start, i - start);
        diff->changed_bytes += i - start;
    }
}

static void bytes_compare(struct diff *diff, const heapd_mapping *before,
                          const heapd_mapping *after, uint64_t address, uint64_t size)
{
    for (uint64_t done = 0; before && after && done < size; done += HEAPD_PAGE_SIZE)
        piece_compare(diff, (uint32_t)(address + done),
                      (uint32_t)MIN(size - done, HEAPD_PAGE_SIZE));
}

static bool blobs_differ(const struct diff *diff)
{
    heapd_checkpoint_info before;
    heapd_checkpoint_info after;

    heapd_checkpoint_get_info(diff->before.checkpoint, &before);
    heapd_checkpoint_get_info(diff->after.checkpoint, &after);
    return before.blob_size != after.blob_size ||
           (before.blob_size > 0 && memcmp(before.blob, after.blob, before.blob_size) != 0);
}

static void diff_command(struct call *call)
{
    struct diff diff = {.answer = call->answer,
                        .limit = arg_number(call, "--limit", DEFAULT_LIMIT)};

    side_load(call, "BEFORE", &diff.before);
    side_load(call, "AFTER", &diff.after);
    if (call_ok(call)) {
        answer_table(call->answer, "changes");
        diff_ranges(&diff, maps_compare);
        diff_ranges(&diff, bytes_compare);
        diff_flush(&diff);
        answer_table_end(call->answer);
        answer_number(call->answer, "count", diff.count);
        answer_number(call->answer, "changed_bytes", diff.changed_bytes);
        answer_bool(call->answer, "emulator_state_changed", blobs_differ(&diff));
    }
    side_deinit(&diff.before);
    side_deinit(&diff.after);
}

static const struct command commands[] = {
    {.name = "guest diff",
     .arguments = "BEFORE AFTER [--limit COUNT] [--timeout TIME]",
     .summary = "Compare two checkpoints or spaces",
     .details = "Each is a checkpoint if a file has that name, and else a space. The first COUNT\n"
                "(100) differences are shown, each with up to 16 of its bytes.",
     .example = "guest diff before.save game",
     .perform = diff_command},
};
COMMANDS_REGISTER(TOPIC_EMULATORS, commands)
