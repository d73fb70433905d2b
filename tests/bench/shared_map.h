/* One map of strings to vectors, in a common heap or in a segment of Boost.Interprocess. Each call
 * opens it by name, as a process of its own would, and returns the seconds that the work took. */
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum map_home {
    MAP_IN_HEAPD,
    MAP_IN_BOOST
};

double shared_map_build(enum map_home home, const char *name, bool shuffled);
double shared_map_edit(enum map_home home, const char *name, bool shuffled);
void shared_map_remove(enum map_home home, const char *name);

#ifdef __cplusplus
}
#endif
