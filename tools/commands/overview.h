/* All that the caller may see of the daemon: its status, and who uses what. */
#pragma once

#include "tools/cli/call.h"

struct overview {
    heapd_status status;
    heapd_listing *listing; /* clients and heaps are in the order of their ids */
    heapd_space_info *spaces;
    size_t space_count;
};

/* Its memory lasts until the call ends. */
bool overview_take(struct call *call, struct overview *overview);
/* For a command that takes many: each ends with overview_deinit, also after a failure. */
bool overview_init(struct call *call, struct overview *overview);
void overview_deinit(struct overview *overview);

size_t overview_connected(const struct overview *overview);
/* NULL if there is none that the caller may see. */
const heapd_client_info *overview_client(const struct overview *overview, uint32_t id);
const heapd_heap_info *overview_heap(const struct overview *overview, uint32_t id);

void usage_add(heapd_usage *sum, const heapd_usage *usage);

/* An account's name, or else its number. Valid until the next call. */
const char *user_name(uint32_t uid);
const char *group_name(uint32_t gid);

/* The fields that say who a client is. */
void client_answer_identity(struct answer *answer, const heapd_client_info *client);
/* The user's name and, in JSON, number. */
void user_answer(struct answer *answer, uint32_t uid);
/* The parts that are known. The CPU and the byte order are given only `in_full`. */
void identity_answer(struct answer *answer, const heapd_identity *identity, bool in_full);
void space_answer(struct answer *answer, const heapd_space_info *space);
