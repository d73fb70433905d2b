/* A guest as the bytes of a checkpoint. docs/checkpoints.md gives their layout. */
#pragma once

#include "guest/guest.h"

/* Writes guest_saved_size bytes, which guest_load reads back. */
void guest_save(const struct guest *guest, void *bytes);
