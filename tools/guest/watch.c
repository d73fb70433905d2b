/* `watch` and `freeze`: an access list at the end of each frame, until the command is stopped.
 *
 * Pointer chains are followed beforehand, and the list expects each pointer to be unchanged. So no
 * value is read from, or written to, an object that the guest has moved in between. */
#include "tools/guest/guest.h"

#include <inttypes.h>
#include <poll.h>

#include "tools/cli/interrupt.h"
#include "tools/guest/chain.h"
#include "tools/guest/value.h"

enum {
    MAX_TARGETS = 64,
    IDLE_MS = 5,
};

struct target {
    struct chain chain;
    union value value, shown;
    bool reachable, was_reachable;
};

struct loop {
    heapd_space *space;
    uint32_t kind; /* of the access to each target */
    struct value_type type;
    struct target targets[MAX_TARGETS];
    size_t count;
    uint64_t frame;
};

static void loop_init(struct loop *loop, struct call *call, uint32_t kind)
{
    *loop = (struct loop){.kind = kind, .type = arg_value_type(call, false), .frame = UINT64_MAX};
    for (const char *text; (text = arg_nth(call, "ADDR", loop->count)); loop->count++) {
        if (loop->count == MAX_TARGETS) {
            call_misuse(call, "there is room for %d addresses", MAX_TARGETS);
            break;
        }
        loop->targets[loop->count].chain = chain_parse(call, text);
    }
    interrupt_catch();
}

/* Returns as heapd_read does. */
static int target_find(struct target *target, const struct loop *loop)
{
    union value ignored;
    int error = chain_follow(&target->chain, loop->space);

    return error ? error
                 : heapd_read(loop->space, chain_target(&target->chain), &ignored, loop->type.size);
}

static int loop_try(struct loop *loop)
{
    heapd_access accesses[MAX_TARGETS * (CHAIN_MAX_DEPTH + 1)];
    heapd_access *next = accesses;

    for (struct target *target = loop->targets; target < loop->targets + loop->count; target++) {
        target->reachable = target_find(target, loop) == 0;
        if (!target->reachable)
            continue;
        next = chain_expect(&target->chain, next);
        *next++ = (heapd_access){loop->kind, chain_target(&target->chain), loop->type.size,
                                 &target->value};
    }
    return heapd_batch(loop->space, accesses, (size_t)(next - accesses), GUEST_POLL_MS,
                       &loop->frame);
}

/* Submits the access list once. False when the command should end. */
static bool loop_turn(struct loop *loop, struct call *call)
{
    while (call_ok(call) && !interrupt_seen()) {
        uint64_t previous = loop->frame;
        int error = loop_try(loop);

        /* While the guest is paused or has no owner, an access list does not wait. */
        if (loop->frame == previous)
            poll(NULL, 0, IDLE_MS);
        if (error != HEAPD_E_TIMEOUT && error != HEAPD_E_MISMATCH && error != HEAPD_E_FAULT)
            return call_check(call, error);
    }
    return false;
}

/* Compares the values with those of the last call. */
static bool loop_changed(struct loop *loop)
{
    bool changed = false;

    for (struct target *target = loop->targets; target < loop->targets + loop->count; target++) {
        changed |= target->reachable != target->was_reachable;
        changed |= target->value.bits != target->shown.bits;
        target->was_reachable = target->reachable;
        target->shown = target->value;
    }
    return changed;
}

static void answer_values(struct answer *answer, const struct loop *loop)
{
    answer_table(answer, "values");
    for (const struct target *at = loop->targets; at < loop->targets + loop->count; at++) {
        answer_row(answer);
        if (at->reachable) {
            answer_address(answer, "address", chain_target(&at->chain));
            answer_value(answer, "value", loop->type, value_load(loop->type, &at->value));
        }
    }
    answer_table_end(answer);
}

static void print_values(FILE *out, const struct loop *loop)
{
    fprintf(out, "frame %" PRIu64 ":", loop->frame);
    for (const struct target *at = loop->targets; at < loop->targets + loop->count; at++)
        fprintf(out, " %s",
                at->reachable ? value_format(loop->type, value_load(loop->type, &at->value)).text
                              : "unreadable");
    fputc('\n', out);
}

static void watch_command(struct call *call)
{
    uint64_t count = arg_between(call, "--count", 1, UINT64_MAX, UINT64_MAX);
    struct loop loop;

    loop_init(&loop, call, HEAPD_ACCESS_READ);
    loop.space = call_space(call, HEAPD_READ_ONLY);
    for (uint64_t shown = 0; shown < count && loop_turn(&loop, call);) {
        if (!loop_changed(&loop) && shown > 0)
            continue;
        if (answer_is_json(call->answer)) {
            answer_number(call->answer, "frame", loop.frame);
            answer_values(call->answer, &loop);
        } else {
            print_values(answer_prose(call->answer), &loop);
        }
        if (++shown < count && !answer_send(call->answer))
            return;
    }
}

static void freeze_command(struct call *call)
{
    struct loop loop;
    struct target *target = &loop.targets[0];

    loop_init(&loop, call, HEAPD_ACCESS_WRITE);
    target->value =
        value_to_guest(loop.type, value_parse(call, arg_text(call, "VALUE"), loop.type));
    loop.space = call_space(call, 0);

    /* A wrong address is refused now. Later, an object may well be missing for a while. */
    if (!loop.space || !call_check(call, target_find(target, &loop)) ||
        !call_check(call, heapd_write(loop.space, chain_target(&target->chain), &target->value,
                                      loop.type.size)))
        return;
    answer_address(call->answer, "address", chain_target(&target->chain));
    answer_value(call->answer, "frozen_at", loop.type, value_load(loop.type, &target->value));
    if (!answer_send(call->answer))
        return;
    while (loop_turn(&loop, call))
        ;
}

static const struct command commands[] = {
    {.name = "guest watch",
     .arguments = "SPACE ADDR... [--type TYPE] [--count COUNT]",
     .summary = "Print values, all from one frame, whenever they change",
     .details = "It runs until it is stopped, or has printed COUNT times.\n" ADDRESS_HELP TYPE_HELP
                "\nIt is u32 by default.",
     .example = "guest watch game '[0x08000000]+0x44' 0x08000004",
     .perform = watch_command,
     .standalone = true},
    {.name = "guest freeze",
     .arguments = "SPACE ADDR VALUE [--type TYPE]",
     .summary = "Write a value at the end of each frame, until stopped",
     .details = ADDRESS_HELP "It is followed anew each time.\n" TYPE_HELP "\nIt is u32 by default.",
     .example = "guest freeze game '[0x08000000]+0x44' 9999",
     .perform = freeze_command,
     .standalone = true},
};
COMMANDS_REGISTER(TOPIC_GUEST_MEMORY, commands)
