/* The owner's frame point: what a save or a restore by the owner shares with it. */
#pragma once

#include "client/space/space.h"

/* Does what the daemon orders, until only a hold is left. It counts no frame. */
int frame_obey(heapd_space *space);

/* The owner's part in a restore. The first gives its reason to refuse, or NULL. After the second
 * the pages may be copied. Once they are in place, the third calls the hooks; `number` gives the
 * backing page of each page that changed. */
const char *restore_objection(heapd_space *space, const void *blob, size_t blob_size);
void restore_prepare(heapd_space *space);

typedef int32_t page_number_fn(const void *pages, size_t index);

void restore_report(heapd_space *space, page_number_fn *number, const void *pages, size_t count,
                    const void *blob, size_t blob_size);
