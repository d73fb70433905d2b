#include "daemon/base/slice.h"

enum {
    SLICE_MS = 10
};

static uint64_t slice_end_ms;

void slice_begin(void)
{
    slice_end_ms = now_ms() + SLICE_MS;
}

bool slice_is_over(void)
{
    return now_ms() >= slice_end_ms;
}
