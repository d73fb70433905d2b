/* A fixed series of library calls that uses every kind of resource, for the sweeps. */
#pragma once

#include <stddef.h>

struct script_step {
    const char *name;
    /* Makes one call that could change something, and returns its result. */
    int (*run)(void);
};

/* It starts with no client, and ends with none. */
extern const struct script_step script_steps[];
extern const size_t script_length;
