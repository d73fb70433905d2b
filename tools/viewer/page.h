/* The viewer: a snapshot as one self-contained HTML page. */
#ifndef TOOLS_VIEWER_PAGE_H
#define TOOLS_VIEWER_PAGE_H

#include "tools/snapshot.h"

/* Writes the snapshot of the call's HEAP, with its clients and spaces, to the file at `path`. */
void page_write(struct call *call, const struct snapshot *snapshot, const char *path);

#endif
