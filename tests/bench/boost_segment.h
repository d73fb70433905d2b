/* Boost.Interprocess's managed_shared_memory, with its default allocator, callable from C. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct boost_segment;

/* The segment has no name left in /dev/shm: children reach it through fork. */
struct boost_segment *boost_segment_new(size_t size);
void boost_segment_free(struct boost_segment *segment);
void *boost_segment_base(struct boost_segment *segment);

void *boost_allocate(struct boost_segment *segment, size_t size);
void boost_deallocate(struct boost_segment *segment, void *block);
uint64_t boost_handle_of(struct boost_segment *segment, void *block);
void *boost_address_of(struct boost_segment *segment, uint64_t handle);

#ifdef __cplusplus
}
#endif
