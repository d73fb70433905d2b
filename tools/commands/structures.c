/* Commands that protect a block, and that save a heap and load it again. */
#include "tools/commands/ref.h"

static void protect_command(struct call *call)
{
    static const char *const choices[] = {"r", "rw", NULL};
    bool writable = arg_choice(call, "PERMISSIONS", choices, 0) == 1;
    heapd_heap *heap = call_heap(call, 0);
    heapd_ref ref = arg_ref(call, heap);

    /* A pointer has no generation, so a stale ref is refused before it becomes one. */
    if (call_ok(call) && call_check(call, heapd_ref_query(heap, ref, NULL)))
        call_check(call, heapd_protect(heap, heapd_resolve(heap, ref),
                                       HEAPD_PERM_READ | (writable ? HEAPD_PERM_WRITE : 0U)));
}

static void save_command(struct call *call)
{
    heapd_heap *heap = call_heap(call, HEAPD_READ_ONLY);

    if (heap)
        call_check(call, heapd_save_heap(heap, arg_text(call, "FILE")));
}

static void load_command(struct call *call)
{
    heapd_client *client = call_client(call);
    heapd_heap *heap = NULL;

    if (client)
        call_check(call, heapd_load_heap(client, arg_text(call, "HEAP"), arg_text(call, "FILE"),
                                         NULL, &heap));
    heapd_close(heap);
}

static const struct command block_commands[] = {
    {.name = "protect",
     .arguments = "HEAP REF PERMISSIONS",
     .summary = "Make a block read-only, or writable again",
     .details = "PERMISSIONS is r or rw. A read-only block cannot be written or reallocated, and\n"
                "later holds and lookups of it give pointers that fault at a write.\n" REF_HELP,
     .example = "protect frames 0x100000000 r",
     .perform = protect_command},
};
COMMANDS_REGISTER(TOPIC_BLOCKS, block_commands)

static const struct command heap_commands[] = {
    {.name = "save",
     .arguments = "HEAP FILE",
     .summary = "Write a heap's blocks and names to a file",
     .details = "FILE is replaced in one step. Each published block is saved as it was at one\n"
                "moment. The rest is consistent if no program changes it meanwhile.",
     .example = "save frames frames.heap",
     .perform = save_command},
    {.name = "load",
     .arguments = "HEAP FILE",
     .summary = "Make a heap from a file that save wrote",
     .details = "Offsets, refs, names and protection are kept. The heap has mode 0600, and lasts\n"
                "until it is destroyed. Its blocks must fit heapctl's quota, which --quota raises.",
     .example = "load restored frames.heap",
     .perform = load_command},
};
COMMANDS_REGISTER(TOPIC_HEAPS, heap_commands)
