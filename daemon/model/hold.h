/* Holds pin blocks. A block that is freed while it is held stays, as nobody's, and each of its
 * holders pays for it until they let go. */
#pragma once

#include "daemon/model/attachment.h"

/* Needs the heaps. */
bool holds_restore(void);

struct hold *hold_find(const struct attachment *attachment, const struct block *block);
uint32_t holds_count(const struct block *block);
/* What holding the block would cost the attachment's client, were the block freed. */
uint64_t hold_pledge(const struct attachment *attachment, const struct block *block);
/* Holds the block once more. A first hold must have passed quota_admit_hold. */
bool hold_take(struct attachment *attachment, struct block *block);
void hold_release(struct hold *hold);
/* Marks a held block as freed, refunds its owner and charges its holders. */
void holds_take_over(struct hosted_heap *hosted, struct block *block);
/* Ends one of the attachment's holds, however often it was taken. False if it has none. */
bool hold_end_any(struct attachment *attachment);
