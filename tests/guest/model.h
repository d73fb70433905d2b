/* A slow guest that knows only single pages, written from the rules and sharing no code with
 * guest/. Random calls stay in a few zones, so that every page of them can be compared each time.
 */
#pragma once

#include "tests/support/support.h"

/* The guest has one text page at 00100000, one data page at 08000000, and this budget. */
enum {
    MODEL_BUDGET = 96,
    MODEL_ZONES = 5,
    MODEL_BLOCKS = 64
};
enum {
    MODEL_HLE,
    MODEL_OLD3DS,
    MODEL_NEW3DS,
    MODEL_CUSTOM
};

struct model_page {
    uint8_t state, permissions;
    bool heap;      /* from ALLOC */
    uint32_t group; /* its allocation, loader mapping or block mapping */
    uint32_t block; /* that it shows or is locked by, plus one */
    uint32_t cell;  /* its first word is cells[cell] */
};

struct model_block {
    bool exists, open, service;
    uint32_t handle, count, source, cell, permissions, pin;
};

struct model {
    uint32_t profile;
    struct model_zone {
        uint32_t first, end;
    } zones[MODEL_ZONES];
    struct model_page pages[1 << 20];
    struct model_block blocks[MODEL_BLOCKS];
    struct {
        bool live;
        uint32_t pin;
    } threads[32];
    uint32_t group_sizes[1 << 16], groups;
    uint32_t cells[1 << 18], cell_count;
};

enum model_kind {
    MODEL_CONTROL,
    MODEL_THREAD_START,
    MODEL_THREAD_EXIT,
    MODEL_BLOCK_CREATE,
    MODEL_BLOCK_MAP,
    MODEL_BLOCK_UNMAP,
    MODEL_BLOCK_CLOSE,
    MODEL_EDIT, /* `operation` is the kind of edit, `source` the offset in the bank */
};

struct model_call {
    enum model_kind kind;
    uint32_t operation, address, source, size, permissions, handle;
    bool service;
};

struct model *model_new(uint32_t profile);
struct model_call model_random_call(const struct model *model, struct rng *rng);

/* Makes the call, and fails the test unless the real guest's answer was the same. An edit's result
 * is 1 if it was refused. */
void model_check_call(struct model *model, struct model_call call, uint32_t result, uint32_t value);

/* Fails the test unless this is what QueryMemory should say of the page. */
void model_check_region(const struct model *model, uint32_t page, uint32_t base, uint32_t size,
                        uint32_t permissions, uint32_t state);
uint32_t model_used(const struct model *model);

/* Steps `*page` through the zones, starting from UINT32_MAX. */
bool model_next_page(const struct model *model, uint32_t *page);
