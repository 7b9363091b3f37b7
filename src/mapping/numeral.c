/* Reads, scales and writes exact decimals as text. */
#include "compat.h"

#include "json/decimal.h"
#include "mapping/numeral.h"
#include "stated_limits.h"
#include "utils/fmgrprotos.h"

#define DIGITS "0123456789"

static char *
plain_numeral(JValue string)
{
    char *text = jvalue_to_cstring(string);
    const char *digits = text + (text[0] == '-');
    size_t whole = strspn(digits, DIGITS);
    size_t fraction = digits[whole] == '.' ? strspn(digits + whole + 1, DIGITS) : 0;

    if (whole == 0 || digits[whole + (fraction ? fraction + 1 : 0)] != '\0')
        return nullptr;

    bool has_leading_zero = whole > 1 && digits[0] == '0';
    bool may_be_thousands = whole <= 3 && fraction == 3 && digits[0] != '0';
    bool is_minus_zero = digits != text && digits[strspn(digits, "0.")] == '\0';

    return has_leading_zero || may_be_thousands || is_minus_zero ? nullptr : text;
}

char *
numeral_from_value(JValue value)
{
    if (value.type == J_STRING)
        return value.length <= MAX_CONVERTED_DIGITS ? plain_numeral(value) : nullptr;
    if (value.type != J_NUMBER)
        return nullptr;

    Decimal number = decimal_from(value);

    if (Max(number.weight, 0) * 4 + number.scale > MAX_CONVERTED_DIGITS)
        return nullptr;
    return decimal_to_cstring(value);
}

/* The length of the separator of thousands that the text starts with, or 0. */
static size_t
separator_length(const char *text, char mark)
{
    /* The last two are the no-break space and its narrow form. */
    const char *separators[] = {mark == '.' ? "," : ".", " ", "'", "\xC2\xA0", "\xE2\x80\xAF"};

    for (size_t i = 0; i < lengthof(separators); i++)
        if (strncmp(text, separators[i], strlen(separators[i])) == 0)
            return strlen(separators[i]);
    return 0;
}

char *
numeral_from_marked(JValue string, char mark)
{
    if (string.type != J_STRING || string.length > MAX_CONVERTED_DIGITS)
        return nullptr;

    const char *in = jvalue_to_cstring(string);
    char *numeral = palloc(string.length + 1);
    char *out = numeral;

    if (*in == '-')
        *out++ = *in++;
    else if (*in == '+')
        in++;

    size_t run = strspn(in, DIGITS);
    const char *separator = in + run;
    size_t gap = run <= 3 && *in != '0' ? separator_length(separator, mark) : 0;

    if (run == 0)
        return nullptr;
    while (run-- > 0)
        *out++ = *in++;
    while (gap > 0 && strncmp(in, separator, gap) == 0 && strspn(in + gap, DIGITS) == 3) {
        memcpy(out, in + gap, 3);
        out += 3;
        in += gap + 3;
    }
    if (*in == mark && strspn(in + 1, DIGITS) > 0) {
        *out++ = '.';
        for (in++; *in >= '0' && *in <= '9';)
            *out++ = *in++;
    }
    *out = '\0';
    return *in == '\0' ? numeral_shift(numeral, 0) : nullptr;
}

char *
numeral_shift(const char *numeral, int places)
{
    char *result = palloc(strlen(numeral) + abs(places) + sizeof("0."));
    char *out = result;

    if (*numeral == '-')
        *out++ = *numeral++;

    int whole = (int) strspn(numeral, DIGITS);
    int count = (int) strlen(numeral) - (numeral[whole] == '.');
    int point = whole + places;
    const char *first = out;

    for (int i = Min(point - 1, 0); i < Max(count, point); i++) {
        int digit = i < 0 || i >= count ? '0' : numeral[i + (i >= whole)];

        if (i == point)
            *out++ = '.';
        if (digit != '0' || out > first || i == point - 1)
            *out++ = (char) digit;
    }
    *out = '\0';
    return result;
}

char *
numeral_trim(char *numeral)
{
    char *point = strchr(numeral, '.');

    if (point && point[1 + strspn(point + 1, "0")] == '\0')
        *point = '\0';
    return numeral;
}

JValue
numeral_to_number(const char *numeral)
{
    const char *number = DatumGetPointer(DirectFunctionCall3(
        numeric_in, CStringGetDatum(numeral), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));

    return (JValue){number, VARSIZE(number), J_NUMBER};
}
