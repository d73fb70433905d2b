/* The blob of a checkpoint: the core's own state, and then a seal.
 *
 * Cores trust the states that they load, and some crash on a wrong one. The seal keeps from a core
 * whatever the bridge did not get from that core and that game.
 */
#pragma once

#include <heapd.h>

/* As the `save` hook. */
size_t state_save(const heapd_identity *identity, void *blob, size_t capacity);
/* NULL if the core takes the blob, or else why not. Either way the game stays as it was, although
 * the core may have moved its memory. */
const char *state_try(const heapd_identity *identity, const void *blob, size_t size);
/* Loads a blob that state_try has accepted. */
void state_load(const void *blob, size_t size);
