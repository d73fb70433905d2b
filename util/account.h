/* Accounts form a tree, so that one charge shows in the totals of everyone above its payer. */
#pragma once

#include <stdint.h>

struct account {
    uint64_t bytes;
    uint64_t blocks;
    struct account *parent;
};

static inline void account_charge(struct account *account, uint64_t bytes, uint64_t blocks)
{
    for (; account; account = account->parent) {
        account->bytes += bytes;
        account->blocks += blocks;
    }
}

static inline void account_refund(struct account *account, uint64_t bytes, uint64_t blocks)
{
    account_charge(account, -bytes, -blocks);
}
