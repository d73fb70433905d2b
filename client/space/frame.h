/* The owner's frame point: what a save or a restore by the owner shares with it. */
#pragma once

#include "client/space/space.h"

/* For the owner, once a restored map and its pages are in place: calls the hooks. `number` gives
 * the backing page of each page that changed. */
typedef uint32_t page_number_fn(const void *pages, size_t index);
int space_report_restore(heapd_space *space, page_number_fn *number, const void *pages,
                         size_t count, const void *blob, size_t blob_size);
/* Has the owner's hook put its blob in the exchange. */
void space_save_blob(heapd_space *space);
