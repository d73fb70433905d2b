/* Accounts form a tree, so that one charge shows in the totals of everyone above its payer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct account {
    uint64_t bytes;
    uint64_t blocks;
    struct account *parent;
    uint64_t peak; /* the most that `bytes` has been */
};

static inline void account_charge(struct account *account, uint64_t bytes, uint64_t blocks)
{
    for (; account; account = account->parent) {
        account->bytes += bytes;
        account->blocks += blocks;
        if (account->bytes > account->peak)
            account->peak = account->bytes;
    }
}

static inline void account_refund(struct account *account, uint64_t bytes, uint64_t blocks)
{
    account_charge(account, -bytes, -blocks);
}

/* What one object has put on an account. It remembers the amounts, so that ending it refunds
 * exactly those. Zero is no charge. */
struct charge {
    struct account *account;
    uint64_t bytes, blocks;
};

/* Replaces whatever the charge was. `account` may be NULL. */
static inline void charge_set(struct charge *charge, struct account *account, uint64_t bytes,
                              uint64_t blocks)
{
    account_refund(charge->account, charge->bytes, charge->blocks);
    *charge = (struct charge){account, bytes, blocks};
    account_charge(account, bytes, blocks);
}

/* Refunds a charge, or a struct of nothing but charges. */
#define CHARGES_END(charges) charges_end(&(charges), sizeof(charges))

static inline void charges_end(void *charges, size_t size)
{
    for (size_t i = 0; i < size / sizeof(struct charge); i++)
        charge_set((struct charge *)charges + i, NULL, 0, 0);
}

/* Moves an account, with all that is charged to it, under another parent. */
static inline void account_move(struct account *account, struct account *parent)
{
    account_refund(account->parent, account->bytes, account->blocks);
    account->parent = parent;
    account_charge(parent, account->bytes, account->blocks);
}
