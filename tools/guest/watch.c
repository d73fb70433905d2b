/* `watch` and `freeze`: an access list at the end of each frame, until the command is stopped.
 *
 * Pointer chains are followed beforehand, and the list expects each pointer to be unchanged. So no
 * value is read from, or written to, an object that the guest has moved in between. */
#include "tools/guest/guest.h"

#include <ctype.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/interrupt.h"
#include "tools/cli/lines.h"
#include "tools/guest/chain.h"
#include "tools/guest/value.h"

enum {
    MAX_ACCESSES = 1024, /* in one list: a value takes one, and so does each pointer to it */
    IDLE_MS = 5,
    RESTING_TURNS = 60,
};

struct target {
    char name[HEAPD_NAME_SIZE]; /* empty unless it is from a file */
    struct chain chain;
    struct value_type type;
    union value bytes, shown; /* in the guest's byte order */
    bool reachable, was_reachable;
    uint32_t resting; /* turns for which it is left out, because it made the whole list fail */
};

struct loop {
    struct call *call;
    heapd_space *space;
    bool freezes;
    bool big_endian;
    struct target *targets, *end;
    size_t access_count;
    uint64_t frame;
};

/* Returns as heapd_read does. */
static int target_find(struct target *target, heapd_space *space)
{
    union value ignored;
    int error = chain_follow(&target->chain, space);

    return error ? error
                 : place_read(space, chain_target(&target->chain), &ignored, target->type.size,
                              false);
}

/* ---- Which values ---- */

/* `type` and `value` may be NULL. */
static void target_add(struct loop *loop, const char *name, const char *address, const char *type,
                       const char *value)
{
    struct call *call = loop->call;
    struct target target = {.chain = chain_parse(call, loop->space, address)};

    target.type = type ? value_type_parse(call, type, loop->big_endian)
                       : arg_value_type(call, loop->big_endian);
    if (value)
        target.bytes = value_to_guest(target.type, value_parse(call, value, target.type));
    if (snprintf(target.name, sizeof target.name, "%s", name) >= (int)sizeof target.name)
        call_misuse(call, "a name has at most %zu bytes", sizeof target.name - 1);
    if (loop->freezes && !value)
        return;
    loop->access_count += target.chain.depth + 1;
    if (loop->access_count > MAX_ACCESSES)
        call_misuse(call, "there is room for %d values and pointers in all", MAX_ACCESSES);
    /* A wrong address is refused now, but in a file a chain may lead nowhere as yet. */
    if (call_ok(call) && loop->freezes && !(*name && target.chain.depth))
        call_check(call, target_find(&target, loop->space));
    if (call_ok(call))
        *loop->end++ = target;
}

/* NAME ADDR [TYPE] [VALUE]. A type starts with a letter, and a value does not. */
static void line_add(struct loop *loop, const struct lines *lines)
{
    char *const *words = lines->words;
    const bool typed = lines->count > 2 && isalpha((unsigned char)*words[2]);
    const size_t value_at = 2 + typed;

    if (lines->mistake)
        call_misuse(loop->call, "%s", lines->mistake);
    else if (lines->count < 2 || lines->count > value_at + 1 || !*words[0])
        call_misuse(loop->call, "a line is NAME ADDR [TYPE] [VALUE], with quotes around a name or "
                                "a chain that has spaces");
    else
        target_add(loop, words[0], words[1], typed ? words[2] : NULL,
                   lines->count > value_at ? words[value_at] : NULL);
}

static void file_add(struct loop *loop, const char *path)
{
    struct call *call = loop->call;
    struct lines lines = {.file = fopen(path, "re")};

    while (lines.file && call_ok(call) && lines_next(&lines)) {
        line_add(loop, &lines);
        call_blame_line(call, path, lines.number);
    }
    if (!lines.file || ferror(lines.file))
        call_refuse_errno(call, "cannot read %s", path);
    if (lines.file)
        fclose(lines.file);
    free(lines.buffer);
}

static bool loop_init(struct loop *loop, struct call *call, bool freezes)
{
    const char *path = arg_text(call, "--file");
    const char *address;

    if (!path && !arg_given(call, "ADDR"))
        call_misuse(call, "ADDR or --file is missing");
    if (freezes && arg_given(call, "ADDR") && !arg_given(call, "VALUE"))
        call_misuse(call, "VALUE is missing");
    *loop = (struct loop){.call = call, .freezes = freezes, .frame = UINT64_MAX};
    loop->space = call_space(call, freezes ? 0 : HEAPD_READ_ONLY);
    loop->big_endian = guest_machine(loop->space).big_endian;
    loop->targets = loop->end = call_alloc(call, MAX_ACCESSES, sizeof *loop->targets);
    for (size_t i = 0; call_ok(call) && (address = arg_nth(call, "ADDR", i)); i++)
        target_add(loop, "", address, NULL, arg_text(call, "VALUE"));
    if (path && call_ok(call))
        file_add(loop, path);
    if (loop->end == loop->targets)
        call_misuse(call, "%s has no line NAME ADDR [TYPE]%s", path, freezes ? " VALUE" : "");
    interrupt_catch();
    return call_ok(call);
}

/* ---- Each frame ---- */

static int loop_try(struct loop *loop)
{
    heapd_access accesses[MAX_ACCESSES];
    heapd_access *next = accesses;

    for (struct target *target = loop->targets; target < loop->end; target++) {
        target->resting -= target->resting > 0;
        target->reachable = !target->resting && target_find(target, loop->space) == 0;
        if (!target->reachable)
            continue;
        next = chain_expect(&target->chain, next);
        *next++ = place_access(chain_target(&target->chain),
                               loop->freezes ? HEAPD_ACCESS_WRITE : HEAPD_ACCESS_READ,
                               target->type.size, &target->bytes);
    }
    return heapd_batch(loop->space, accesses, (size_t)(next - accesses), GUEST_POLL_MS,
                       &loop->frame);
}

/* A chain that leads into read-only memory must not keep the other values from being frozen. */
static void loop_rest_faulting(struct loop *loop)
{
    for (struct target *target = loop->targets; target < loop->end; target++)
        if (target->reachable &&
            heapd_fault_address() - chain_target(&target->chain).address < target->type.size)
            target->resting = RESTING_TURNS;
}

/* Submits the access list until it succeeds. False when the command should end. */
static bool loop_turn(struct loop *loop)
{
    while (!interrupt_seen()) {
        uint64_t previous = loop->frame;
        int error = loop_try(loop);

        if (error == HEAPD_E_FAULT && loop->freezes)
            loop_rest_faulting(loop);
        /* While the guest is paused, idle or without an owner, an access list does not wait. */
        if (loop->frame == previous)
            poll(NULL, 0, IDLE_MS);
        if (error != HEAPD_E_TIMEOUT && error != HEAPD_E_MISMATCH && error != HEAPD_E_FAULT)
            return call_check(loop->call, error);
    }
    return false;
}

/* Compares the values with those of the last call. */
static bool loop_changed(struct loop *loop)
{
    bool changed = false;

    for (struct target *target = loop->targets; target < loop->end; target++) {
        changed |= target->reachable != target->was_reachable;
        changed |= target->bytes.bits != target->shown.bits;
        target->was_reachable = target->reachable;
        target->shown = target->bytes;
    }
    return changed;
}

static void target_answer(struct answer *answer, const struct target *target, const char *key)
{
    if (*target->name)
        answer_text(answer, "name", target->name);
    if (target->reachable) {
        place_answer(answer, chain_target(&target->chain), target->chain.bank_name);
        answer_value(answer, key, target->type, value_load(target->type, &target->bytes));
    }
}

static void values_answer(struct answer *answer, const struct loop *loop, const char *key)
{
    answer_table(answer, "values");
    for (const struct target *target = loop->targets; target < loop->end; target++) {
        answer_row(answer);
        target_answer(answer, target, key);
    }
    answer_table_end(answer);
}

static void values_print(FILE *out, const struct loop *loop)
{
    fprintf(out, "frame %" PRIu64 ":", loop->frame);
    for (const struct target *at = loop->targets; at < loop->end; at++) {
        putc(' ', out);
        text_print(out, at->name);
        fprintf(out, "%s%s", *at->name ? "=" : "",
                at->reachable ? value_format(at->type, value_load(at->type, &at->bytes)).text
                              : "unreadable");
    }
    putc('\n', out);
}

static void watch_command(struct call *call)
{
    uint64_t count = arg_between(call, "--count", 1, UINT64_MAX, UINT64_MAX);
    struct loop loop;

    if (!loop_init(&loop, call, false))
        return;
    for (uint64_t shown = 0; shown < count && loop_turn(&loop);) {
        if (!loop_changed(&loop) && shown > 0)
            continue;
        if (answer_is_json(call->answer)) {
            answer_number(call->answer, "frame", loop.frame);
            values_answer(call->answer, &loop, "value");
        } else {
            values_print(answer_prose(call->answer), &loop);
        }
        if (++shown < count && !answer_send(call->answer))
            return;
    }
}

static void freeze_command(struct call *call)
{
    struct loop loop;

    if (!loop_init(&loop, call, true))
        return;
    for (struct target *target = loop.targets; target < loop.end; target++) {
        target->reachable = target_find(target, loop.space) == 0;
        if (target->reachable &&
            !call_check(call, place_write(loop.space, chain_target(&target->chain), &target->bytes,
                                          target->type.size, false)))
            return;
    }
    if (arg_given(call, "--file"))
        values_answer(call->answer, &loop, "frozen_at");
    else
        target_answer(call->answer, loop.targets, "frozen_at");
    if (answer_send(call->answer))
        while (loop_turn(&loop))
            ;
}

#define VALUES_HELP                                                                                \
    ADDRESS_HELP "A chain is followed anew in each frame.\n" TYPE_HELP                             \
                 " It is u32 by default.\n\n"                                                      \
                 "  --file FILE  named values, each a line NAME ADDR [TYPE] [VALUE]; # starts a\n" \
                 "               comment. One file serves both watch and freeze."

static const struct command commands[] = {
    {.name = "guest watch",
     .arguments = "SPACE [ADDR...] [--file FILE] [--type TYPE] [--count COUNT]",
     .summary = "Print values, all from one frame, whenever they change",
     .details = "It runs until it is stopped, or has printed COUNT times.\n" VALUES_HELP,
     .example = "guest watch game '[0x08000000]+0x44' wram:0x10",
     .perform = watch_command,
     .standalone = true},
    {.name = "guest freeze",
     .arguments = "SPACE [ADDR] [VALUE] [--file FILE] [--type TYPE]",
     .summary = "Write values at the end of each frame, until stopped",
     .details = "Of a file, it takes the lines that have a VALUE.\n" VALUES_HELP,
     .example = "guest freeze game '[0x08000000]+0x44' 9999",
     .perform = freeze_command,
     .standalone = true},
};
COMMANDS_REGISTER(TOPIC_GUEST_MEMORY, commands)
