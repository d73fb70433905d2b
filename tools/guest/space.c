/* Commands that make, end and describe a space, and the guest's two kernel calls. */
#include "tools/guest/guest.h"

#include <inttypes.h>
#include <string.h>

#include "tools/cli/text.h"
#include "tools/commands/overview.h"
#include "tools/guest/chain.h"
#include "tools/loader/space.h"
#include "util/size.h"

enum {
    MAX_PROFILES = 15
};

static heapd_space_options arg_space_options(struct call *call)
{
    const char *profiles[MAX_PROFILES + 1] = {0};

    for (uint32_t profile = 0; profile < MAX_PROFILES; profile++)
        profiles[profile] = heapd_profile_name(profile);
    return (heapd_space_options){
        .struct_size = sizeof(heapd_space_options),
        .flags = HEAPD_SPACE_OWNERLESS,
        .profile = (uint32_t)arg_choice(call, "--profile", profiles, HEAPD_PROFILE_HLE),
        .budget = arg_size(call, "--budget", 0),
    };
}

static heapd_segment arg_segment(struct call *call, const char *name)
{
    const char *text = arg_text(call, name);
    char *size_text = text ? call_copy_unspaced(call, text) : NULL;
    uint64_t address = 0;
    uint64_t size = 0;

    if (!size_text)
        return (heapd_segment){0};
    const char *address_text = strsep(&size_text, ":");
    if (!size_text || !number_parse(address_text, &address) || !size_parse(size_text, &size) ||
        address >= GUEST_END || size >= GUEST_END)
        call_misuse(call,
                    "%s must be a 32-bit address and a size, such as 0x100000:4K, not '%.64s'",
                    name, text);
    return (heapd_segment){(uint32_t)address, (uint32_t)size};
}

static void answer_created(struct call *call, heapd_space *space)
{
    heapd_space_info info;

    if (call_check(call, heapd_space_get_info(space, &info))) {
        answer_size(call->answer, "limit", info.limit);
        answer_size(call->answer, "used", info.used);
    }
    heapd_space_close(space);
}

static void create_command(struct call *call)
{
    heapd_space_options options = arg_space_options(call);
    heapd_space *space;

    options.text = arg_segment(call, "--text");
    options.rodata = arg_segment(call, "--rodata");
    options.data = arg_segment(call, "--data");
    options.bss_size = (uint32_t)arg_guest_size(call, "--bss", UINT32_MAX, 0);
    options.stack_size = (uint32_t)arg_guest_size(call, "--stack", UINT32_MAX, 0);

    heapd_client *client = call_client(call);
    if (client &&
        call_check(call, heapd_space_create(client, arg_text(call, "SPACE"), &options, &space)))
        answer_created(call, space);
}

static void load_command(struct call *call)
{
    heapd_space_options options = arg_space_options(call);
    const char *path = arg_text(call, "FILE");
    struct image image;
    heapd_space *space;

    if (!image_read(&image, path))
        call_refuse(call, HEAPD_E_FORMAT, "%s: %s", path, image.error);

    heapd_client *client = call_client(call);
    if (client && call_check(call, image_create_space(&image, client, arg_text(call, "SPACE"),
                                                      &options, &space))) {
        answer_address(call->answer, "entry", image.entry);
        answer_created(call, space);
    }
    image_deinit(&image);
}

static void destroy_command(struct call *call)
{
    const char *name = arg_text(call, "SPACE");
    heapd_client *client = call_client(call);

    session_forget(call->session, name);
    if (client)
        call_check(call, heapd_space_destroy(client, name));
}

static void info_command(struct call *call)
{
    heapd_space *space = call_space(call, HEAPD_READ_ONLY);
    struct answer *answer = call->answer;
    heapd_space_info info;

    if (!space || !call_check(call, heapd_space_get_info(space, &info)))
        return;
    answer_text(answer, "name", info.name);
    answer_text(answer, "heap", info.heap_name);
    answer_text(answer, "profile", heapd_profile_name(info.profile));
    identity_answer(answer, info.identity, true);
    if (info.owner)
        answer_number(answer, "owner_pid", info.owner_pid);
    answer_size(answer, "limit", info.limit);
    answer_size(answer, "used", info.used);
    answer_number(answer, "requests", info.requests);
    answer_number(answer, "failures", info.failures);
    answer_address(answer, "last_operation", info.last_operation);
    answer_address(answer, "last_address", info.last_address);
    answer_address(answer, "last_result", info.last_result);
    answer_number(answer, "generation", info.generation);
    answer_number(answer, "exec_generation", info.exec_generation);
    answer_number(answer, "frame", info.frame);
    answer_bool(answer, "paused", info.paused);
    answer_bool(answer, "idle", info.idle);
    answer_number(answer, "restores", info.restores);
    answer_number(answer, "loads", info.loads);
    answer_number(answer, "resets", info.resets);
}

static void print_mapping(FILE *out, const heapd_mapping *mapping)
{
    fprintf(out, "%08" PRIx32 "-%08" PRIx64 " %c%c%c %09" PRIx64 " %-10s ", mapping->address,
            mapping->address + mapping->size, mapping->permissions & HEAPD_PERM_READ ? 'r' : '-',
            mapping->permissions & HEAPD_PERM_WRITE ? 'w' : '-',
            mapping->permissions & HEAPD_PERM_EXECUTE ? 'x' : '-', mapping->offset,
            heapd_state_name(mapping->state));
    text_print(out, mapping->label);
    fputc('\n', out);
}

static void answer_mapping(struct answer *answer, const heapd_mapping *mapping)
{
    answer_row(answer);
    answer_address(answer, "address", mapping->address);
    answer_size(answer, "size", mapping->size);
    answer_number(answer, "permissions", mapping->permissions);
    answer_number(answer, "state", mapping->state);
    answer_address(answer, "offset", mapping->offset);
    answer_text(answer, "label", mapping->label);
}

static void maps_command(struct call *call)
{
    size_t count;
    const heapd_mapping *mappings = guest_mappings(call, call_space(call, HEAPD_READ_ONLY), &count);

    if (!answer_is_json(call->answer)) {
        for (size_t i = 0; i < count; i++)
            print_mapping(answer_prose(call->answer), &mappings[i]);
    } else if (call_ok(call)) {
        answer_table(call->answer, "mappings");
        for (size_t i = 0; i < count; i++)
            answer_mapping(call->answer, &mappings[i]);
        answer_table_end(call->answer);
    }
}

static void banks_command(struct call *call)
{
    size_t count;
    const heapd_bank_info *banks = guest_banks(call, call_space(call, HEAPD_READ_ONLY), &count);

    if (!call_ok(call))
        return;
    answer_table(call->answer, "banks");
    for (size_t i = 0; i < count; i++) {
        answer_row(call->answer);
        answer_text(call->answer, "name", banks[i].name);
        answer_size(call->answer, "size", banks[i].size);
        answer_bool(call->answer, "mirrored", banks[i].flags & HEAPD_BANK_MIRRORED);
        answer_bool(call->answer, "constant", banks[i].flags & HEAPD_BANK_CONSTANT);
    }
    answer_table_end(call->answer);
}

static void control_command(struct call *call)
{
    uint32_t operation = arg_u32(call, "OP", 0);
    uint32_t address = arg_u32(call, "ADDR", 0);
    uint32_t source = arg_u32(call, "SOURCE", 0);
    uint32_t size = (uint32_t)arg_guest_size(call, "SIZE", UINT32_MAX, 0);
    uint32_t permissions = arg_u32(call, "PERM", 0);
    heapd_space *space = call_space(call, 0);
    heapd_answer reply;

    if (!space || !call_check(call, heapd_control_memory(space, operation, address, source, size,
                                                         permissions, &reply)))
        return;
    answer_address(call->answer, "result", reply.result);
    answer_address(call->answer, "address", reply.value);
    answer_bool(call->answer, "unsupported", reply.unsupported);
}

/* The lowest address at which the guest sees a place. */
static uint32_t address_of(struct call *call, heapd_space *space, struct place place)
{
    size_t bank_count;
    size_t count;

    if (!place.bank)
        return place.address;
    const heapd_bank_info *banks = guest_banks(call, space, &bank_count);
    const heapd_mapping *mappings = guest_mappings(call, space, &count);
    for (const heapd_bank_info *bank = banks; bank < banks + bank_count; bank++) {
        for (size_t i = 0; bank->handle == place.bank && place.address < bank->size && i < count;
             i++) {
            uint64_t into = bank->offset + place.address - mappings[i].offset;

            if (into < mappings[i].size)
                return (uint32_t)(mappings[i].address + into);
        }
    }
    call_refuse(call, HEAPD_E_FAULT, "%s is not mapped at any address", arg_text(call, "ADDR"));
    return 0;
}

static void query_command(struct call *call)
{
    heapd_space *space = guest_space(call);
    struct chain chain = chain_parse(call, space, arg_text(call, "ADDR"));
    heapd_region region;

    if (!call_ok(call) || !call_check(call, chain_follow(&chain, space)))
        return;
    uint32_t address = address_of(call, space, chain_target(&chain));
    if (!call_ok(call) || !call_check(call, heapd_query_memory(space, address, &region)))
        return;
    answer_address(call->answer, "result", region.result);
    answer_address(call->answer, "base", region.base);
    answer_address(call->answer, "size", region.size);
    answer_number(call->answer, "permissions", region.permissions);
    answer_number(call->answer, "state", region.state);
    answer_number(call->answer, "flags", region.flags);
}

static const struct command commands[] = {
    {.name = "guest create",
     .arguments = "SPACE [--profile NAME] [--text ADDR:SIZE] [--rodata ADDR:SIZE] "
                  "[--data ADDR:SIZE] [--bss SIZE] [--stack SIZE] [--budget SIZE]",
     .summary = "Make a space with a zero-filled image",
     .details = "The space has no owner: it is charged to you, lasts until it is destroyed, and\n"
                "any writer may drive it. Its heap has the same name, and goes with it.\n"
                "The profiles are hle (the default), old3ds, new3ds and custom.",
     .example = "guest create demo --text 0x100000:4K --data 0x08000000:4K",
     .perform = create_command},
    {.name = "guest load",
     .arguments = "SPACE FILE [--profile NAME] [--budget SIZE]",
     .summary = "Make a space from a program: ARM ELF, 3DSX, CIA or NCCH",
     .details = "As with 'guest create', the space has no owner. The program is laid out for\n"
                "tools to look at; it is not run. A CIA or an NCCH must not be encrypted.",
     .example = "guest load demo game.cxi --profile old3ds",
     .perform = load_command},
    {.name = "guest destroy",
     .arguments = "SPACE",
     .summary = "End a space that has no owner",
     .example = "guest destroy demo",
     .perform = destroy_command},
    {.name = "guest info",
     .arguments = "SPACE",
     .summary = "Show a space's identity, owner, budget and counters",
     .details = "It is idle if its owner lives but reaches no frame point, as in an emulator's\n"
                "own pause. Loads and resets are those that the emulator made by itself.",
     .example = "guest info demo",
     .perform = info_command},
    {.name = "guest maps",
     .arguments = "SPACE",
     .summary = "List the mappings, as /proc/PID/maps does",
     .details = "The third column is the offset in the heap, which aliases have in common.",
     .example = "guest maps demo",
     .perform = maps_command},
    {.name = "guest banks",
     .arguments = "SPACE",
     .summary = "List the banks of memory, mapped or not",
     .details = "Other commands reach a bank's bytes as BANK:OFFSET.",
     .example = "guest banks game",
     .perform = banks_command},
    {.name = "guest control",
     .arguments = "SPACE OP ADDR SOURCE SIZE PERM",
     .summary = "Call ControlMemory as the guest would",
     .details = "OP is 1 (free), 3 (allocate), 4 (map), 5 (unmap), 6 (protect) or 0x10003\n"
                "(allocate linear memory). PERM is the sum of 1 (read) and 2 (write).\n"
                "The command succeeds whenever the guest gets an answer, whatever its result.",
     .example = "guest control demo 3 0 0 12K 3",
     .perform = control_command},
    {.name = "guest query",
     .arguments = "SPACE ADDR",
     .summary = "Call QueryMemory as the guest would",
     .details = "ADDR is as for 'guest read'.",
     .example = "guest query demo 0x08000000",
     .perform = query_command},
};
COMMANDS_REGISTER(TOPIC_SPACES, commands)
