/* A block as people name it: by its ref, or by the name under which it is published. */
#pragma once

#include "tools/cli/call.h"

#define REF_HELP "REF is a ref, or the name of a published block."

/* The argument REF, in a heap from call_heap. Returns 0 if the call has failed, or fails now. */
heapd_ref arg_ref(struct call *call, heapd_heap *heap);
