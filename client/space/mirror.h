/* The owner's side of mirrored banks: taking the tools' writes, and copying its own memory. */
#pragma once

#include "client/space/space.h"

/* Stores the tools' writes in the sources, and then copies the sources to the banks. */
void mirrors_copy(heapd_space *space);
void mirrors_take_writes(heapd_space *space);
/* Copies the other way, after a restore. */
void mirrors_store(heapd_space *space);

/* `source` may be NULL. */
void mirror_set_source(heapd_space *space, const struct guest_block *bank, void *source);
void mirror_forget(heapd_space *space, uint32_t handle);

/* For a tool that has written: waits for a copy that may be hiding the write for a moment. */
void mirrors_await_copy(const heapd_space *space);
