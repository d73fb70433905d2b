/* Commands on blocks and their names. Each goes straight to the daemon, without a lease. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/commands/ref.h"
#include "util/size.h"

/* If REF is a name, its block is left held, which `*held` tells. */
static heapd_ref ref_find(struct call *call, heapd_heap *heap, bool *held)
{
    const char *text = arg_text(call, "REF");
    heapd_ref ref = 0;
    const bool is_number = number_parse(text, &ref);

    *held = false;
    /* A ref has a generation above its low 32 bits, so a smaller number may well be a name. */
    if (!call_ok(call) || ref > UINT32_MAX)
        return call_ok(call) ? ref : 0;
    int error = heapd_lookup(heap, text, &ref, NULL, NULL);
    *held = !error;
    return (is_number && error == HEAPD_E_NOT_FOUND) || call_check(call, error) ? ref : 0;
}

heapd_ref arg_ref(struct call *call, heapd_heap *heap)
{
    bool held;
    heapd_ref ref = ref_find(call, heap, &held);

    if (held)
        call_check(call, heapd_release(heap, ref));
    return ref;
}

static void block_answer(struct call *call, const heapd_block *block)
{
    answer_ref(call->answer, "ref", block->ref);
    answer_number(call->answer, "offset", block->offset);
    answer_number(call->answer, "size", block->size);
    answer_number(call->answer, "requested", block->requested);
}

static void alloc_command(struct call *call)
{
    uint64_t size = arg_size(call, "SIZE", 0);
    uint64_t alignment = arg_size(call, "--align", 0);
    bool zero = arg_given(call, "--zero");
    heapd_heap *heap = call_heap(call, 0);
    heapd_block block;

    if (heap && call_check(call, heapd_ref_alloc(heap, size, alignment, zero, &block)))
        block_answer(call, &block);
}

static void realloc_command(struct call *call)
{
    uint64_t size = arg_size(call, "SIZE", 0);
    heapd_heap *heap = call_heap(call, 0);
    heapd_ref ref = arg_ref(call, heap);
    heapd_block block;

    if (call_ok(call) && call_check(call, heapd_ref_realloc(heap, ref, size, &block)))
        block_answer(call, &block);
}

static void query_command(struct call *call)
{
    heapd_heap *heap = call_heap(call, HEAPD_READ_ONLY);
    heapd_ref ref = arg_ref(call, heap);
    heapd_block block;

    if (!call_ok(call) || !call_check(call, heapd_ref_query(heap, ref, NULL)) ||
        !call_check(call, heapd_query(heap, heapd_resolve(heap, ref), &block)))
        return;
    block_answer(call, &block);
    answer_number(call->answer, "owner", block.owner);
    answer_text(call->answer, "permissions", block.permissions & HEAPD_PERM_WRITE ? "rw" : "r");
    if (block.name[0])
        answer_text(call->answer, "name", block.name);
}

static void free_command(struct call *call)
{
    heapd_heap *heap = call_heap(call, 0);
    heapd_ref ref = arg_ref(call, heap);

    if (call_ok(call))
        call_check(call, heapd_ref_free(heap, ref));
}

static void bytes_answer(struct call *call, heapd_heap *heap, heapd_ref ref, uint64_t offset,
                         uint64_t length)
{
    heapd_block block;

    /* Ask first, so that a wild length is refused before room is made for it. */
    if (!call_check(call, heapd_ref_query(heap, ref, &block)))
        return;
    if (!arg_given(call, "LENGTH"))
        length = room_under(block.requested, offset);
    if (length > block.requested)
        call_refuse(call, HEAPD_E_RANGE, "cannot read %" PRIu64 " bytes of a block of %" PRIu64,
                    length, block.requested);
    void *bytes = call_alloc(call, length, 1);
    if (bytes && call_check(call, heapd_ref_read(heap, ref, offset, bytes, length)))
        answer_bytes(call->answer, "hex", bytes, length);
}

/* A name's block is held meanwhile, since the name may be given another at any time. */
static void read_command(struct call *call)
{
    uint64_t offset = arg_size(call, "OFFSET", 0);
    uint64_t length = arg_size(call, "LENGTH", 0);
    heapd_heap *heap = call_heap(call, HEAPD_READ_ONLY);
    bool held;
    heapd_ref ref = ref_find(call, heap, &held);

    if (call_ok(call))
        bytes_answer(call, heap, ref, offset, length);
    if (held)
        heapd_release(heap, ref);
}

static void write_command(struct call *call)
{
    uint64_t offset = arg_size(call, "OFFSET", 0);
    size_t size;
    const uint8_t *bytes = arg_bytes(call, "HEX", &size);
    heapd_heap *heap = call_heap(call, 0);
    heapd_ref ref = arg_ref(call, heap);

    if (call_ok(call) && call_check(call, heapd_ref_write(heap, ref, offset, bytes, size)))
        answer_bytes(call->answer, "hex", bytes, size);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const heapd_name_info *)left)->name, ((const heapd_name_info *)right)->name);
}

static void names_command(struct call *call)
{
    heapd_heap *heap = call_heap(call, HEAPD_READ_ONLY);
    heapd_name_info *names;
    size_t count;

    if (!heap || !call_check(call, heapd_list_names(heap, &names, &count)))
        return;
    if (count)
        qsort(names, count, sizeof(*names), by_name);
    answer_table(call->answer, "names");
    for (size_t i = 0; i < count; i++) {
        heapd_block block;

        answer_row(call->answer);
        answer_text(call->answer, "name", names[i].name);
        answer_ref(call->answer, "ref", names[i].ref);
        /* The block is gone if the name has been given another since the listing. */
        if (heapd_ref_query(heap, names[i].ref, &block) == 0)
            answer_size(call->answer, "requested", block.requested);
    }
    answer_table_end(call->answer);
    free(names);
}

static void publish_command(struct call *call)
{
    heapd_heap *heap = call_heap(call, 0);
    heapd_ref ref = arg_ref(call, heap);
    void *block;

    /* The hold keeps another block from taking this one's place before it is published. */
    if (!call_ok(call) || !call_check(call, heapd_hold(heap, ref, &block, NULL)))
        return;
    if (call_check(call,
                   heapd_publish(heap, arg_text(call, "NAME"), block) ? 0 : heapd_last_error()))
        answer_ref(call->answer, "ref", ref);
    heapd_release(heap, ref);
}

static void unpublish_command(struct call *call)
{
    heapd_heap *heap = call_heap(call, 0);

    if (heap)
        call_check(call, heapd_unpublish(heap, arg_text(call, "NAME")));
}

static const struct command commands[] = {
    {.name = "alloc",
     .arguments = "HEAP SIZE [--align N] [--zero]",
     .summary = "Allocate a shared block",
     .details = "The block outlives heapctl, as an orphan. Its offset is that of its header, and\n"
                "its size includes the header and the rounding.\n\n"
                "  --align N  align the payload to a power of two, up to 2M\n"
                "  --zero     clear the payload",
     .example = "alloc frames 64K --zero",
     .perform = alloc_command},
    {.name = "realloc",
     .arguments = "HEAP REF SIZE",
     .summary = "Resize a block, keeping its contents",
     .details = "If the block moves, it gets a new ref. A SIZE of 0 frees it.\n" REF_HELP,
     .example = "realloc frames 0x100000000 128K",
     .perform = realloc_command},
    {.name = "query",
     .arguments = "HEAP REF",
     .summary = "Show where a block is, its size, owner, name and permissions",
     .details = REF_HELP,
     .example = "query frames 0x100000000",
     .perform = query_command},
    {.name = "free",
     .arguments = "HEAP REF",
     .summary = "Free a shared block",
     .details = "If it is held, the free takes effect when the last hold ends.\n" REF_HELP,
     .example = "free frames 0x100000000",
     .perform = free_command},
    {.name = "read",
     .arguments = "HEAP REF [OFFSET] [LENGTH]",
     .summary = "Print bytes of a block, in hex",
     .details =
         "OFFSET counts from the start of the payload. By default, all of it is read.\n" REF_HELP,
     .example = "read frames 0x100000000 0 16",
     .perform = read_command},
    {.name = "write",
     .arguments = "HEAP REF OFFSET HEX",
     .summary = "Write bytes into a block",
     .details = "OFFSET counts from the start of the payload.\n" REF_HELP,
     .example = "write frames 0x100000000 0 48656c6c6f",
     .perform = write_command},
    {.name = "names",
     .arguments = "HEAP",
     .summary = "List the published names",
     .example = "names frames",
     .perform = names_command},
    {.name = "publish",
     .arguments = "HEAP NAME REF",
     .summary = "Give a block to a name",
     .details = "The block then lasts as long as the name has it. The block that the name had\n"
                "before is freed.",
     .example = "publish frames latest 0x100000000",
     .perform = publish_command},
    {.name = "unpublish",
     .arguments = "HEAP NAME",
     .summary = "Remove a name, and free its block",
     .example = "unpublish frames latest",
     .perform = unpublish_command},
};
COMMANDS_REGISTER(TOPIC_BLOCKS, commands)
