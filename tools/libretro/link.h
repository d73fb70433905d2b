/* The game's space, and the thread that keeps it.
 *
 * Every call that waits for the daemon is made on that thread: it connects, makes the space, gives
 * it the latest wiring, and begins again if the daemon goes. It never touches the core's memory.
 * The game's thread borrows the space for its frame points, and does without while it is in use.
 */
#pragma once

#include "tools/libretro/wiring.h"

struct link;

/* Starts the thread, which does nothing until it has a wiring. NULL with errno set. */
struct link *link_new(const heapd_identity *identity, const heapd_hooks *hooks);
/* Ends the space. If the daemon does not answer, the thread finishes that by itself later. */
void link_free(struct link *link);

/* Has the space take the shape of a wiring, and waits up to `wait_ms` for that. */
void link_show(struct link *link, const struct wiring *wiring, int wait_ms);

/* False while the link's thread is changing the space. Otherwise `*space` is the space, or NULL if
 * there is none, until link_return. Passes the thread's news on to the player. */
bool link_borrow(struct link *link, heapd_space **space);
void link_return(struct link *link);
/* While the space is borrowed: points each of its banks at the memory that `wiring` has for it. */
void link_point_banks(struct link *link, const struct wiring *wiring);
