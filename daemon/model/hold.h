/* Holds pin blocks. A block that is freed while it is held stays, as nobody's. It then counts
 * toward the quota of each client that holds it, but only once for each of their users, and once
 * for the daemon. Another user's block counts for the holder's user from the start, so that no free
 * can take a user past their cap. */
#pragma once

#include "daemon/model/attachment.h"

/* Needs the heaps. */
bool holds_restore(void);

struct hold *hold_find(const struct attachment *attachment, const struct block *block);
uint32_t holds_count(const struct block *block);
/* The attachment of the block's oldest holder: a choice that a restart does not change. */
owner_id holds_first_holder(const struct block *block);
/* What holding the block would cost the attachment's client, were the block freed. */
uint64_t hold_client_cost(const struct attachment *attachment, const struct block *block);
/* What one more hold of the block would cost the user. */
uint64_t hold_user_cost(const struct user *user, const struct block *block);
/* Holds the block once more. A first hold must have passed quota_admit_hold. */
bool hold_take(struct attachment *attachment, struct block *block);
void hold_release(struct hold *hold);
/* Marks a held block as freed, refunds its owner and charges its holders. */
void holds_take_over(struct hosted_heap *hosted, struct block *block);
/* Ends one of the attachment's holds, however often it was taken, and its offers unless the
 * attachment leaves them. False if it has none. */
bool hold_end_any(struct attachment *attachment);

/* An offer is a hold that is set aside for someone else to claim. False after a refusal. */
bool offer_make(struct hold *hold);
/* A row of the block that has an offer, or NULL. */
struct hold *offer_find(const struct block *block);
const struct user *offer_maker(const struct hold *hold);
/* Once the claimer holds the block. */
void offer_use(struct hold *hold);
/* Ends the offers of one block that the attachment no longer holds. False if there is none.
 * `freed`, which may be NULL, gets the size of the block if that has now gone, and else 0. */
bool offers_end_any(struct attachment *attachment, uint64_t *freed);
