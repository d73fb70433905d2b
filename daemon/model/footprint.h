/* The memory that a heap takes beyond its blocks, so that a user's cap bounds real memory.
 *
 * Fragments are free bytes on pages that blocks also use. The owners of the heap's blocks pay for
 * them. Pages that are wholly free wait for decay; they cost nothing, but they go back at once if
 * they take the user who freed them well past the cap. */
#pragma once

#include "daemon/model/hosted_heap.h"

/* Brings the charges up to date, after `actor` may have changed the heap. Usually constant time. */
void hosted_heap_weigh(struct hosted_heap *hosted, struct user *actor);
/* Gives back every page that no block uses, also those that a stray access made resident. Commits.
 * False if the slice ran out: call it again. */
bool hosted_heap_discard_unused(struct hosted_heap *hosted);
