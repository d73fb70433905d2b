/* A file that a command writes. It replaces the old one only if the command succeeds. */
#pragma once

#include "tools/call.h"

struct output {
    FILE *file;
    const char *path;
    char *draft; /* NULL for a device, a pipe or a link, which is written in place */
};

/* False if the call has failed, or fails now. */
bool output_open(struct call *call, struct output *output, const char *path);
/* Also finds earlier write errors. Returns call_ok. */
bool output_close(struct call *call, struct output *output);
