/* Choices that come from a string of bytes: a fuzzer's input, or random ones. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct dice {
    const uint8_t *bytes;
    size_t left;
};

/* 0 once the bytes have run out. */
static inline uint8_t dice_byte(struct dice *dice)
{
    if (dice->left == 0)
        return 0;
    dice->left--;
    return *dice->bytes++;
}

/* A small number, one near a multiple of a power of two, or any. */
static inline uint64_t dice_number(struct dice *dice)
{
    unsigned shape = dice_byte(dice);
    uint64_t number = dice_byte(dice);

    if (shape < 64)
        return number;
    if (shape < 160)
        return number << shape % 28;
    if (shape < 224)
        return (number << shape % 64) - 1;
    for (unsigned i = 0; i < shape % 8; i++)
        number = number << 8 | dice_byte(dice);
    return number;
}
