/* What handlers share in making an answer. */
#include "daemon/requests/request.h"

#include "util/size.h"

#include <inttypes.h>
#include <sys/mman.h>

enum {
    ANSWER_MEMORY = 128 << 20,
    WARM_ANSWER_MEMORY = 2 << 20
};

static struct arena answered;

bool answers_init(void)
{
    arena_init(&answered, sparse_new(ANSWER_MEMORY), ANSWER_MEMORY);
    return answered.data;
}

void answer_release_memory(void)
{
    if (answered.used > WARM_ANSWER_MEMORY)
        madvise(answered.data, answered.used, MADV_DONTNEED);
    answered.used = 0;
}

void *answer_memory(size_t size)
{
    void *memory = answered.allocator.alloc(&answered, size);

    if (!memory)
        refuse(HEAPD__ERROR__LIMIT, "the answer would be larger than the limit of %s",
               size_format(ANSWER_MEMORY).text);
    return memory;
}

bool answer_block(struct request *request, const struct block *block)
{
    if (!block)
        return false;
    request->answer.block.ref = block_ref(block);
    request->answer.block.offset = block_offset(block);
    request->answer.block.size = block_size(block);
    request->answer.block.requested = block->requested;
    request->answer.block.read_only = (block->flags & BLOCK_READ_ONLY) != 0;
    request->answer.block.freed = (block->flags & BLOCK_FREED) != 0;
    return true;
}

bool answer_descriptor(struct request *request, int descriptor)
{
    request->descriptor = descriptor;
    return descriptor >= 0;
}

bool transfer_is_admissible(uint64_t length)
{
    return length <= MAX_TRANSFER ||
           refuse(HEAPD__ERROR__LIMIT, "a transfer of %" PRIu64 " bytes is above the limit of %d",
                  length, MAX_TRANSFER);
}

bool batch_is_admissible(size_t count)
{
    return count <= MAX_BATCH ||
           refuse(HEAPD__ERROR__LIMIT, "a batch of %zu items is above the limit of %d", count,
                  MAX_BATCH);
}
