/* Mappings that are aligned to more than a page. */
#pragma once

#include <stddef.h>

/* Maps the start of a file, shared; or private zeroed memory if `descriptor` is -1. `size` is whole
 * pages. NULL, with errno set, on failure. munmap releases it. */
void *map_aligned(size_t size, size_t alignment, int protection, int descriptor);
