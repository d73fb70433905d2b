/* Holds pin blocks. A block that is freed while it is held stays, as nobody's, and each of its
 * holders pays for it until they let go. */
#pragma once

#include "daemon/attachment.h"

struct hold;

/* Needs the regions. */
bool holds_restore(void);

struct hold *hold_find(const struct attachment *attachment, const struct block *block);
uint32_t holds_count(const struct block *block);
/* Holds a block and answers with it. NULL passes on its refusal. */
bool hold_answer(struct request *request, struct attachment *attachment, struct block *block);
/* Marks a held block as freed, refunds its owner and charges its holders. */
void holds_take_over(struct region *region, struct block *block);
/* Ends one of the attachment's holds, however often it was taken. False if it has none. */
bool hold_end_any(struct attachment *attachment);

bool handle_hold(struct request *request, const Heapd__Target *target);
bool handle_release(struct request *request, const Heapd__Target *target);
