/* Exact arithmetic on the numbers of a jsonb value, read in place. */
#include "compat.h"

#include "json/decimal.h"
#include "utils/fmgrprotos.h"

/* How many digits of DECIMAL_BASE always fit a uint64. */
constexpr int DIGITS_IN_A_WORD = 4;

static int
lowest_weight(Decimal number)
{
    return number.weight - number.digit_count + 1;
}

/* The magnitude in units of DECIMAL_BASE^unit, truncated. The caller knows that it fits. */
static uint64
magnitude_in_units(Decimal number, int unit)
{
    uint64 result = 0;

    for (int i = 0; i <= number.weight - unit; i++)
        result = result * DECIMAL_BASE + (i < number.digit_count ? number.digits[i] : 0);
    return result;
}

bool
decimal_is_multiple(JValue number, JValue divisor)
{
    Decimal a = decimal_from(number);
    Decimal b = decimal_from(divisor);
    int unit = lowest_weight(b);

    if (a.sign == 0)
        return true;
    if (lowest_weight(a) < unit)
        return false;
    if (a.weight - unit < DIGITS_IN_A_WORD && b.weight - unit < DIGITS_IN_A_WORD) {
        uint64 step = magnitude_in_units(b, unit);

        return step != 0 && magnitude_in_units(a, unit) % step == 0;
    }

    char *rest = DatumGetPointer(DirectFunctionCall2(numeric_mod, PointerGetDatum(number.data),
                                                     PointerGetDatum(divisor.data)));
    bool divides = decimal_from((JValue){rest, VARSIZE(rest), J_NUMBER}).sign == 0;

    pfree(rest);
    return divides;
}

uint32
decimal_to_count(Decimal number)
{
    if (number.weight >= DIGITS_IN_A_WORD)
        return PG_UINT32_MAX;

    uint64 whole = magnitude_in_units(number, 0);

    return (uint32) Min(whole, PG_UINT32_MAX);
}

char *
decimal_to_cstring(JValue number)
{
    return DatumGetCString(DirectFunctionCall1(numeric_out, PointerGetDatum(number.data)));
}
