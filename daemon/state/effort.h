/* An effort is the work that one request needs before it can be answered, such as recalling leases
 * to make room. When that outlasts a slice, the request is postponed and handled again from the
 * start. So that it gets further each time, whatever it has dealt with is stamped, and is passed
 * over for the rest of the effort. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts a slice of the effort that began at `*start`, or of a new one if that is 0. */
void effort_begin(uint64_t *start);
/* Returns false if the effort was paused. Otherwise it is over, and `*start` becomes 0. */
bool effort_end(uint64_t *start);
/* The same as effort_begin, for a chore, which has a slice already. */
void effort_continue(uint64_t *start);

/* Whether the slice is over or the journal is filling. If so, the effort is paused. */
bool effort_must_pause(void);
/* Pauses the effort, and returns false. */
bool effort_pause(void);
bool effort_is_paused(void);

/* A stamp for something that has just been dealt with. */
uint64_t effort_stamp(void);
/* Whether the stamp was made since the effort began, by it or by any other. */
bool effort_has_covered(uint64_t stamp);
