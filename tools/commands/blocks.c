/* Commands on one block, named by its ref. Each goes straight to the daemon, without a lease. */
#include <inttypes.h>

#include "tools/cli/call.h"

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
    heapd_ref ref = arg_number(call, "REF", 0);
    uint64_t size = arg_size(call, "SIZE", 0);
    heapd_heap *heap = call_heap(call, 0);
    heapd_block block;

    if (heap && call_check(call, heapd_ref_realloc(heap, ref, size, &block)))
        block_answer(call, &block);
}

static void query_command(struct call *call)
{
    heapd_ref ref = arg_number(call, "REF", 0);
    heapd_heap *heap = call_heap(call, HEAPD_READ_ONLY);
    heapd_block block;

    if (heap && call_check(call, heapd_ref_query(heap, ref, &block)))
        block_answer(call, &block);
}

static void free_command(struct call *call)
{
    heapd_ref ref = arg_number(call, "REF", 0);
    heapd_heap *heap = call_heap(call, 0);

    if (heap)
        call_check(call, heapd_ref_free(heap, ref));
}

static void read_command(struct call *call)
{
    heapd_ref ref = arg_number(call, "REF", 0);
    uint64_t offset = arg_size(call, "OFFSET", 0);
    uint64_t length = arg_size(call, "LENGTH", 0);
    heapd_heap *heap = call_heap(call, HEAPD_READ_ONLY);
    heapd_block block;

    /* Ask first, so that a wild length is refused before room is made for it. */
    if (!heap || !call_check(call, heapd_ref_query(heap, ref, &block)))
        return;
    if (length > block.requested)
        call_refuse(call, HEAPD_E_RANGE, "cannot read %" PRIu64 " bytes of a block of %" PRIu64,
                    length, block.requested);
    void *bytes = call_alloc(call, length, 1);
    if (bytes && call_check(call, heapd_ref_read(heap, ref, offset, bytes, length)))
        answer_bytes(call->answer, "hex", bytes, length);
}

static void write_command(struct call *call)
{
    heapd_ref ref = arg_number(call, "REF", 0);
    uint64_t offset = arg_size(call, "OFFSET", 0);
    size_t size;
    const uint8_t *bytes = arg_bytes(call, "HEX", &size);
    heapd_heap *heap = call_heap(call, 0);

    if (heap && call_check(call, heapd_ref_write(heap, ref, offset, bytes, size)))
        answer_bytes(call->answer, "hex", bytes, size);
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
     .details = "If the block moves, it gets a new ref. A SIZE of 0 frees it.",
     .example = "realloc frames 0x100000000 128K",
     .perform = realloc_command},
    {.name = "query",
     .arguments = "HEAP REF",
     .summary = "Show where a block is, and its size",
     .example = "query frames 0x100000000",
     .perform = query_command},
    {.name = "free",
     .arguments = "HEAP REF",
     .summary = "Free a shared block",
     .details = "If it is held, the free takes effect when the last hold ends.",
     .example = "free frames 0x100000000",
     .perform = free_command},
    {.name = "read",
     .arguments = "HEAP REF OFFSET LENGTH",
     .summary = "Print bytes of a block, in hex",
     .details = "OFFSET counts from the start of the payload.",
     .example = "read frames 0x100000000 0 16",
     .perform = read_command},
    {.name = "write",
     .arguments = "HEAP REF OFFSET HEX",
     .summary = "Write bytes into a block",
     .details = "OFFSET counts from the start of the payload.",
     .example = "write frames 0x100000000 0 48656c6c6f",
     .perform = write_command},
};
COMMANDS_REGISTER(TOPIC_BLOCKS, commands)
