/* The table of guest commands. */
#include "tools/guest/guest.h"

#define ADDRESS_HELP                                                                               \
    "ADDR is a number or a pointer chain, such as '[[0x08001000]+0x44]-8': brackets\n"             \
    "follow the 32-bit pointer at that address.\n"
#define TYPE_HELP "TYPE is u8, u16, u32, u64, i8, i16, i32, i64, f32 or f64, little-endian."

static const struct command space_commands[] = {
    {
        .name = "guest create",
        .arguments = "SPACE [--profile NAME] [--text ADDR:SIZE] [--rodata ADDR:SIZE] "
                     "[--data ADDR:SIZE] [--bss SIZE] [--stack SIZE] [--budget SIZE]",
        .summary = "Make a space with a zero-filled image",
        .details =
            "The space has no owner: it is charged to you, lasts until it is destroyed, and\n"
            "any writer may drive it. Its heap has the same name, and goes with it.\n"
            "The profiles are hle (the default), old3ds, new3ds and custom.",
        .example = "guest create demo --text 0x100000:4K --data 0x08000000:4K",
        .run = guest_create_run,
    },
    {
        .name = "guest load",
        .arguments = "SPACE FILE [--profile NAME] [--budget SIZE]",
        .summary = "Make a space from an ARM ELF file or an unencrypted NCCH",
        .details = "As with 'guest create', the space has no owner.",
        .example = "guest load demo game.cxi --profile old3ds",
        .run = guest_load_run,
    },
    {
        .name = "guest destroy",
        .arguments = "SPACE",
        .summary = "End a space that has no owner",
        .example = "guest destroy demo",
        .run = guest_destroy_run,
    },
    {
        .name = "guest info",
        .arguments = "SPACE",
        .summary = "Show a space's owner, budget and counters",
        .example = "guest info demo",
        .run = guest_info_run,
    },
    {
        .name = "guest maps",
        .arguments = "SPACE",
        .summary = "List the mappings, as /proc/PID/maps does",
        .details = "The third column is the offset in the heap, which aliases have in common.",
        .example = "guest maps demo",
        .run = guest_maps_run,
    },
    {
        .name = "guest control",
        .arguments = "SPACE OP ADDR SOURCE SIZE PERM",
        .summary = "Call ControlMemory as the guest would",
        .details = "OP is 1 (free), 3 (allocate), 4 (map), 5 (unmap), 6 (protect) or 0x10003\n"
                   "(allocate linear memory). PERM is the sum of 1 (read) and 2 (write).\n"
                   "The command succeeds whenever the guest gets an answer, whatever its result.",
        .example = "guest control demo 3 0 0 12K 3",
        .run = guest_control_run,
    },
    {
        .name = "guest query",
        .arguments = "SPACE ADDR",
        .summary = "Call QueryMemory as the guest would",
        .example = "guest query demo 0x08000000",
        .run = guest_query_run,
    },
    {0},
};

static const struct command memory_commands[] = {
    {
        .name = "guest read",
        .arguments = "SPACE ADDR [LENGTH] [--type TYPE] [--force]",
        .summary = "Read LENGTH bytes, or one value of a type",
        .details =
            "All or nothing. The guest's permissions apply, unless --force is given.\n" ADDRESS_HELP
                TYPE_HELP,
        .example = "guest read game '[0x08000000]+0x44' --type u32",
        .run = guest_read_run,
    },
    {
        .name = "guest write",
        .arguments = "SPACE ADDR VALUE [--type TYPE] [--force]",
        .summary = "Write hex bytes, or one value of a type",
        .details =
            "All or nothing. The guest's permissions apply, unless --force is given, which\n"
            "can patch code. The emulator hears of the write at its next frame.\n" ADDRESS_HELP
                TYPE_HELP,
        .example = "guest write game 0x08000010 78563412",
        .run = guest_write_run,
    },
    {
        .name = "guest hexdump",
        .arguments = "SPACE ADDR [LENGTH]",
        .summary = "Show memory in hex and as text",
        .details = ADDRESS_HELP "LENGTH is 256 by default. Any mapped page can be shown.",
        .example = "guest hexdump game 0x08000000 64",
        .run = guest_hexdump_run,
    },
    {
        .name = "guest dump",
        .arguments = "SPACE FILE [ADDR] [LENGTH]",
        .summary = "Copy a range, or all memory, to a file",
        .details = "Without a range, the file is sparse and each byte's offset is its address.\n"
                   "The guest runs on meanwhile: pause it for a copy of one frame.",
        .example = "guest dump game code.bin 0x100000 4K",
        .run = guest_dump_run,
    },
    {
        .name = "guest scan",
        .arguments = "SPACE WHAT [--narrow] [--type TYPE] [--all] [--state FILE] [--limit COUNT]",
        .summary = "Find a value's address, narrowing the candidates down",
        .details =
            "To begin, WHAT is a value or 'any'. To narrow, it is 'changed', 'unchanged',\n"
            "'more' or 'less' than at the last scan, or a value with --narrow. Candidates are\n"
            "aligned values in writable memory, or in all memory with --all. They are kept in\n"
            "FILE, by default SPACE.scan, and the first COUNT (20) are shown.\n" TYPE_HELP
            "\nIt is u32 by default.",
        .example = "guest scan game 9999",
        .run = guest_scan_run,
    },
    {
        .name = "guest watch",
        .arguments = "SPACE ADDR... [--type TYPE] [--count COUNT]",
        .summary = "Print values, all from one frame, whenever they change",
        .details =
            "It runs until it is stopped, or has printed COUNT times.\n" ADDRESS_HELP TYPE_HELP
            "\nIt is u32 by default.",
        .example = "guest watch game '[0x08000000]+0x44' 0x08000004",
        .run = guest_watch_run,
        .standalone = true,
    },
    {
        .name = "guest freeze",
        .arguments = "SPACE ADDR VALUE [--type TYPE]",
        .summary = "Write a value at the end of each frame, until stopped",
        .details =
            ADDRESS_HELP "It is followed anew each time.\n" TYPE_HELP "\nIt is u32 by default.",
        .example = "guest freeze game '[0x08000000]+0x44' 9999",
        .run = guest_freeze_run,
        .standalone = true,
    },
    {0},
};

static const struct command running_commands[] = {
    {
        .name = "guest pause",
        .arguments = "SPACE [--timeout TIME]",
        .summary = "Hold the emulator between two frames",
        .details = "A pause ends with its tool, so this runs until it is stopped or until 'guest\n"
                   "resume'. In a batch it answers at once, and the pause ends with the batch.",
        .example = "guest pause game",
        .run = guest_pause_run,
    },
    {
        .name = "guest step",
        .arguments = "SPACE [FRAMES] [--timeout TIME]",
        .summary = "Let a paused emulator run one frame, or several",
        .example = "guest step game 10",
        .run = guest_step_run,
    },
    {
        .name = "guest resume",
        .arguments = "SPACE",
        .summary = "End every tool's pause",
        .example = "guest resume game",
        .run = guest_resume_run,
    },
    {
        .name = "guest save",
        .arguments = "SPACE FILE [--timeout TIME]",
        .summary = "Write a checkpoint: the map, the memory and the emulator's state",
        .example = "guest save game before.save",
        .run = guest_save_run,
    },
    {
        .name = "guest restore",
        .arguments = "SPACE FILE [--timeout TIME]",
        .summary = "Go back to a checkpoint, between two frames",
        .example = "guest restore game before.save",
        .run = guest_restore_run,
    },
    {
        .name = "guest diff",
        .arguments = "BEFORE AFTER [--limit COUNT] [--timeout TIME]",
        .summary = "Compare two checkpoints or spaces",
        .details =
            "Each is a checkpoint if a file has that name, and else a space. The first COUNT\n"
            "(100) differences are shown, each with up to 16 of its bytes.",
        .example = "guest diff before.save game",
        .run = guest_diff_run,
    },
    {
        .name = "guest gdb",
        .arguments = "SPACE",
        .summary = "Speak GDB's remote protocol on standard input and output",
        .details = "In gdb-multiarch: target remote | heapctl guest gdb SPACE\n"
                   "The emulator is paused while gdb is at its prompt. Memory can be read and\n"
                   "patched, and registers read. There are no breakpoints or single steps.",
        .example = "guest gdb game",
        .run = guest_gdb_run,
        .standalone = true,
    },
    {
        .name = "guest serve-citra",
        .arguments = "SPACE [--port PORT] [--allow-writes]",
        .summary = "Serve citra.py scripts on 127.0.0.1, until stopped",
        .details = "The protocol has no authentication: every local user can read the space, and\n"
                   "with --allow-writes patch it. PORT is 45987 by default; 0 takes a free one.",
        .example = "guest serve-citra game",
        .run = guest_serve_citra_run,
        .standalone = true,
    },
    {0},
};

const struct command_group guest_groups[] = {
    {"Guest spaces", space_commands},
    {"Guest memory", memory_commands},
    {"Running guests", running_commands},
    {0},
};
