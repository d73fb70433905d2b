/* The bytes of kept state that may change without the journal. */
#pragma once

#include "daemon/state/state.h"

struct audited_file {
    unsigned char *base;
    uint64_t size;
    uint32_t id; /* in the journal */
    /* As they were when the transaction began. */
    uint32_t record_count; /* of a heap */
    uint64_t current_copy; /* of a space's guest */
};

/* After each commit that changed the file. */
void exempt_refresh(struct audited_file *file);
bool byte_is_exempt(const struct audited_file *file, uint64_t offset);
