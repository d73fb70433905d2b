/* dynarmic as the processor of a space. */
#pragma once

#include <heapd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The accesses that went through the checked accessors, since the table had no entry. */
struct slow_accesses {
    unsigned loads, stores, faults;
};

/* Executes ARM code with these 16 registers until an SVC. */
struct slow_accesses cpu_execute(heapd_space *space, uint8_t **table, uint32_t *registers);

#ifdef __cplusplus
}
#endif
