/* Exact arithmetic on the numbers of a jsonb value, read in place. */
#pragma once

#include "json/value.h"

constexpr int DECIMAL_BASE = 10000;

/* sign * digits[0].digits[1]... * DECIMAL_BASE^weight, with no zero digit at either end. */
typedef struct Decimal {
    const int16 *digits;
    int digit_count;
    int weight;
    int sign;  /* -1, 0 or 1 */
    int scale; /* how many decimal places were written */
} Decimal;

/* The server keeps numeric's layout private, but it is the format on disk and cannot change. */
static inline Decimal
decimal_from(JValue number)
{
    const uint16 *words = (const uint16 *) (number.data + VARHDRSZ);
    int word_count = (int) (VARSIZE(number.data) - VARHDRSZ) / 2;
    uint16 header = words[0];
    Decimal result;

    if (likely(header & 0x8000))
        result =
            (Decimal) {(const int16 *) words + 1, word_count - 1, (header & 0x3F) - (header & 0x40),
                       (header & 0x2000) ? -1 : 1, (header & 0x1F80) >> 7};
    else
        result = (Decimal) {(const int16 *) words + 2, word_count - 2, (int16) words[1],
                            (header & 0x4000) ? -1 : 1, header & 0x3FFF};
    if (result.digit_count == 0)
        result.sign = result.weight = 0;
    return result;
}

static inline bool
decimal_is_integer(Decimal number)
{
    return number.digit_count <= number.weight + 1;
}

static inline int
decimal_compare(Decimal a, Decimal b)
{
    if (a.sign != b.sign)
        return a.sign < b.sign ? -1 : 1;
    if (a.weight != b.weight)
        return a.weight < b.weight ? -a.sign : a.sign;
    for (int i = 0; i < a.digit_count && i < b.digit_count; i++)
        if (a.digits[i] != b.digits[i])
            return a.digits[i] < b.digits[i] ? -a.sign : a.sign;
    if (a.digit_count == b.digit_count)
        return 0;
    return a.digit_count < b.digit_count ? -a.sign : a.sign;
}

/* The divisor is not zero. */
extern bool decimal_is_multiple(JValue number, JValue divisor);

/* The whole part of a number that is not negative, or PG_UINT32_MAX if that is less. */
extern uint32 decimal_to_count(Decimal number);

extern char *decimal_to_cstring(JValue number);
