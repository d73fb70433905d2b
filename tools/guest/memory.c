/* Commands that read and write guest memory at once, without waiting for a frame. */
#include "tools/guest/guest.h"

#include <inttypes.h>
#include <sys/param.h>

#include "tools/guest/chain.h"
#include "tools/guest/value.h"

enum {
    HEXDUMP_LENGTH = 256,
    HEXDUMP_WIDTH = 16,
    DUMP_PIECE = 1 << 16,
};

/* The bytes last until the call ends. */
static void *bytes_read(struct call *call, heapd_space *space, struct place place, size_t size,
                        bool force)
{
    void *bytes = call_alloc(call, size, 1);

    return bytes && call_check(call, place_read(space, place, bytes, size, force)) ? bytes : NULL;
}

static void bytes_answer(struct call *call, const struct chain *chain, const void *bytes,
                         size_t size)
{
    place_answer(call->answer, chain_target(chain), chain->bank_name);
    answer_bytes(call->answer, "hex", bytes, size);
}

static void read_command(struct call *call)
{
    bool typed = arg_given(call, "--type");
    struct chain chain;

    if (typed == arg_given(call, "LENGTH"))
        call_misuse(call, "give either LENGTH or --type");
    heapd_space *space = chain_take(call, HEAPD_READ_ONLY, &chain);
    struct value_type type = arg_value_type(call, chain.machine.big_endian);
    size_t size = arg_guest_size(call, "LENGTH", GUEST_END, type.size);
    const void *bytes =
        bytes_read(call, space, chain_target(&chain), size, arg_given(call, "--force"));
    if (!bytes)
        return;
    bytes_answer(call, &chain, bytes, size);
    if (typed)
        answer_value(call->answer, "value", type, value_load(type, bytes));
}

static void write_command(struct call *call)
{
    struct chain chain;
    heapd_space *space = chain_take(call, 0, &chain);
    struct value_type type = arg_value_type(call, chain.machine.big_endian);
    union value value;
    const void *bytes = &value;
    size_t size = type.size;

    if (arg_given(call, "--type"))
        value = value_to_guest(type, value_parse(call, arg_text(call, "VALUE"), type));
    else
        bytes = arg_bytes(call, "VALUE", &size);
    if (call_ok(call) && call_check(call, place_write(space, chain_target(&chain), bytes, size,
                                                      arg_given(call, "--force"))))
        bytes_answer(call, &chain, bytes, size);
}

static void print_line(FILE *out, uint64_t address, const uint8_t *bytes, size_t size)
{
    char hex[HEXDUMP_WIDTH * 3 + 1] = "";
    char text[HEXDUMP_WIDTH + 1] = "";

    for (size_t i = 0; i < size; i++) {
        text_hex(&hex[3 * i], &bytes[i], 1);
        hex[3 * i + 2] = ' ';
        text[i] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '.');
    }
    fprintf(out, "%08" PRIx64 "  %-*s |%s|\n", address, HEXDUMP_WIDTH * 3, hex, text);
}

static void hexdump_command(struct call *call)
{
    size_t size = arg_guest_size(call, "LENGTH", GUEST_END, HEXDUMP_LENGTH);
    struct chain chain;
    heapd_space *space = chain_take(call, HEAPD_READ_ONLY, &chain);
    const uint8_t *bytes = bytes_read(call, space, chain_target(&chain), size, true);

    if (!bytes)
        return;
    if (answer_is_json(call->answer)) {
        bytes_answer(call, &chain, bytes, size);
        return;
    }
    FILE *out = answer_prose(call->answer);
    for (size_t done = 0; done < size; done += HEXDUMP_WIDTH)
        print_line(out, chain_target(&chain).address + done, bytes + done,
                   MIN(size - done, HEXDUMP_WIDTH));
}

static void dump_range(struct call *call, heapd_space *space, struct place place, uint64_t size,
                       FILE *file)
{
    static uint8_t bytes[DUMP_PIECE];

    for (uint64_t done = 0; done < size && call_ok(call);
         done += DUMP_PIECE, place.address += DUMP_PIECE) {
        size_t piece = MIN(size - done, DUMP_PIECE);

        if (call_check(call, place_read(space, place, bytes, piece, true)))
            fwrite(bytes, 1, piece, file);
    }
}

static uint64_t dump_all(struct call *call, heapd_space *space, FILE *file)
{
    size_t count;
    const heapd_mapping *mappings = guest_mappings(call, space, &count);
    uint64_t total = 0;

    for (size_t i = 0; i < count; i++) {
        if (fseeko(file, mappings[i].address, SEEK_SET) < 0)
            call_refuse_errno(call, "cannot seek in %s", arg_text(call, "FILE"));
        dump_range(call, space, (struct place){0, mappings[i].address}, mappings[i].size, file);
        total += mappings[i].size;
    }
    return total;
}

static void dump_command(struct call *call)
{
    bool whole = !arg_given(call, "ADDR");
    uint64_t size = arg_guest_size(call, "LENGTH", GUEST_END, 0);
    struct chain chain = {0};
    struct atomic_file output;

    if (!whole && !arg_given(call, "LENGTH"))
        call_misuse(call, "LENGTH is missing");
    heapd_space *space =
        whole ? call_space(call, HEAPD_READ_ONLY) : chain_take(call, HEAPD_READ_ONLY, &chain);
    if (chain_target(&chain).address + size > GUEST_END)
        call_refuse(call, HEAPD_E_FAULT, "the range ends above 4 GiB");
    if (!call_open_file(call, &output, arg_text(call, "FILE")))
        return;
    if (whole)
        size = dump_all(call, space, output.stream);
    else
        dump_range(call, space, chain_target(&chain), size, output.stream);
    if (call_close_file(call, &output, arg_text(call, "FILE")))
        answer_size(call->answer, "bytes", size);
}

static const struct command commands[] = {
    {.name = "guest read",
     .arguments = "SPACE ADDR [LENGTH] [--type TYPE] [--force]",
     .summary = "Read LENGTH bytes, or one value of a type",
     .details =
         "All or nothing. The guest's permissions apply, unless --force is given.\n" ADDRESS_HELP
             TYPE_HELP,
     .example = "guest read game '[0x08000000]+0x44' --type u32",
     .perform = read_command},
    {.name = "guest write",
     .arguments = "SPACE ADDR VALUE [--type TYPE] [--force]",
     .summary = "Write hex bytes, or one value of a type",
     .details = "All or nothing. The guest's permissions apply, unless --force is given, which\n"
                "can patch code. The emulator hears of the write at its next frame.\n" ADDRESS_HELP
                    TYPE_HELP,
     .example = "guest write game 0x08000010 78563412",
     .perform = write_command},
    {.name = "guest hexdump",
     .arguments = "SPACE ADDR [LENGTH]",
     .summary = "Show memory in hex and as text",
     .details = ADDRESS_HELP "LENGTH is 256 by default. Any mapped page can be shown.",
     .example = "guest hexdump game 0x08000000 64",
     .perform = hexdump_command},
    {.name = "guest dump",
     .arguments = "SPACE FILE [ADDR] [LENGTH]",
     .summary = "Copy a range, or all memory, to a file",
     .details =
         "Without a range, the file is sparse and each byte's offset is its address.\n" ADDRESS_HELP
         "The guest runs on meanwhile: pause it for a copy of one frame.",
     .example = "guest dump game code.bin 0x100000 4K",
     .perform = dump_command},
};
COMMANDS_REGISTER(TOPIC_GUEST_MEMORY, commands)
