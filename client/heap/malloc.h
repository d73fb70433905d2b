/* Allocating, for the library's own use. */
#pragma once

#include "client/heap/cache.h"

/* As heapd_malloc, for a block that has outgrown its place and is likely to grow again. */
void *malloc_growing(heapd_heap *heap, size_t size);
