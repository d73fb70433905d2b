/* One guest, kept as the daemon keeps it, with no daemon. Each change is validated. */
#pragma once

#include "guest/record.h"
#include "guest/saved.h"
#include "tests/support/suite.h"

extern struct guest_record *record;
extern struct journal_file record_file;
extern unsigned char *memory;

/* One text page at 00100000 and one data page at 08000000, but for a custom profile. */
void fixture_start(uint32_t profile, uint64_t budget_size);
void fixture_start_with(const struct guest_layout *layout);

/* Accepts the draft if the answer is a success. */
struct guest_answer fixture_settle(struct guest_answer answer);

/* CALL(guest_thread_start, top) runs the function on a draft, and settles it. */
#define CALL(function, ...) fixture_settle(function(guest_draft(record), __VA_ARGS__))

struct guest_answer control(uint32_t operation, uint32_t address, uint32_t source, uint32_t size,
                            uint32_t permissions);
struct guest_answer block_create(uint32_t address, uint32_t size, uint32_t permissions);
struct guest_answer service_create(uint32_t size, uint32_t other_permissions);

/* These must succeed. */
uint32_t succeed(struct guest_answer answer);
uint32_t alloc(uint32_t address, uint32_t size);
uint32_t load(uint32_t address);
void store(uint32_t address, uint32_t value);

bool allows(uint32_t address, uint32_t permissions);
uint64_t used(void);
void assert_region(uint32_t address, uint32_t base, uint32_t size, uint32_t permissions,
                   uint32_t state);

#define assert_result(answer, expected) ck_assert_uint_eq((answer).result, (expected))
