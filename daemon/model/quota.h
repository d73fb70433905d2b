/* Whether a client may have more. Nothing is refused while memory that it could have is only
 * parked, or waiting to be freed. */
#pragma once

#include "daemon/model/attachment.h"

/* Bytes that the client can be charged now, under all three limits, in one more block. */
static inline uint64_t quota_room(const struct client *client)
{
    return min_u64(room_under(client->quota, client_charged(client)),
                   room_under(user_room(client->user), COST_BLOCK));
}

/* Drains queued frees and recalls leases until there is room for `bytes`, if there can be. Those
 * changes are committed if the journal was empty, and may free any block that a queue names. */
bool quota_make_room(struct client *client, uint64_t bytes);
/* As quota_make_room, but refuses with the limit, the usage and the size. */
bool quota_admit(struct client *client, uint64_t bytes);
/* The same for bytes that count toward the user's cap, but no client's quota. */
bool quota_admit_user(struct user *user, uint64_t bytes);
/* Gives the block again if the attachment may hold it. NULL after a refusal. */
struct block *quota_admit_hold(struct attachment *attachment, struct block *block);
