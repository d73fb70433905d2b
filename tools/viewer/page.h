/* The viewer: a snapshot as one self-contained HTML page. */
#pragma once

#include "tools/snapshot.h"

/* Writes the snapshot of the call's HEAP, with its clients and spaces, to the file at `path`. */
void page_write(struct call *call, const struct snapshot *snapshot, const char *path);
