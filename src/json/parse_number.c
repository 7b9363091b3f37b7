/* Numbers, read into the server's numeric format with every digit and their scale. */
#include "compat.h"

#include "json/decimal.h"
#include "json/parse_chars.h"
#include "json/parse_number.h"
#include "json/parse_word.h"
#include "stated_limits.h"

/* numeric's layout on disk. The server keeps it private, and pg_upgrade keeps it fixed. */
constexpr int GROUP_DIGITS = 4;
constexpr int SHORT_FORM = 0x8000;
constexpr int SHORT_NEGATIVE = 0x2000;
constexpr int SHORT_SCALE_SHIFT = 7;
constexpr int SHORT_SCALE_MAX = 63;
constexpr int SHORT_WEIGHT_MIN = -64;
constexpr int SHORT_WEIGHT_MAX = 63;
constexpr int SHORT_WEIGHT_MASK = 0x7F;
constexpr int LONG_NEGATIVE = 0x4000;
constexpr int LONG_SCALE_MAX = 0x3FFF;
#define EXPONENT_LIMIT (PG_INT32_MAX / 2)

typedef struct WrittenNumber {
    const char *digits; /* the whole part, then perhaps a point and the fraction */
    const char *point;  /* the end of the whole part */
    const char *end;
    int64 exponent;
    bool negative;
} WrittenNumber;

/* Pushes a Numeric with its header filled in, and returns the place for its groups of digits. */
static inline uint16 *
push_numeric(Parser *parser, bool negative, int weight, int scale, size_t group_count)
{
    bool is_short =
        scale <= SHORT_SCALE_MAX && weight >= SHORT_WEIGHT_MIN && weight <= SHORT_WEIGHT_MAX;
    size_t size = VARHDRSZ + sizeof(uint16) * ((is_short ? 1 : 2) + group_count);
    char *numeric = tree_alloc(parser->tree, size);
    uint16 *words = (uint16 *) (numeric + VARHDRSZ);

    SET_VARSIZE(numeric, size);
    tree_push(parser->tree, J_NUMBER, numeric, size, 0);
    if (is_short) {
        words[0] = SHORT_FORM | (negative ? SHORT_NEGATIVE : 0) | scale << SHORT_SCALE_SHIFT |
                   (weight & SHORT_WEIGHT_MASK);
        return words + 1;
    }
    words[0] = (negative ? LONG_NEGATIVE : 0) | scale;
    words[1] = (uint16) weight;
    return words + 2;
}

/* The power of ten that a digit stands for. */
static inline int64
power_at(const WrittenNumber *number, const char *digit)
{
    return number->exponent + (number->point - digit) - (digit < number->point ? 1 : 0);
}

static inline int64
group_of(int64 power)
{
    return (power - (power & (GROUP_DIGITS - 1))) / GROUP_DIGITS;
}

/* jsonb prints 1e100000 in full, and the server fails a statement that prints a gigabyte. */
static void
count_digits_from_exponent(Parser *parser, const char *at, int64 digits)
{
    parser->digits_from_exponents += digits;
    if (parser->digits_from_exponents > MAX_DIGITS_FROM_EXPONENTS)
        parser_reject(parser, at, CAUSE_TOO_LARGE,
                      "numbers with exponents are past the limit of 256 MB when written in full");
}

static inline void
push_decimal(Parser *parser, const WrittenNumber *number)
{
    static const uint16 powers[GROUP_DIGITS] = {1, 10, 100, 1000};
    const char *first = number->digits;
    const char *last = number->end - 1;
    int64 fraction_digits = Max(last - number->point, 0);
    int64 scale = Max(fraction_digits - number->exponent, 0);

    while (first <= last && (*first == '0' || *first == '.'))
        first++;

    bool zero = first > last;
    int64 power = zero ? 0 : power_at(number, first);
    int64 weight = group_of(power);

    if (scale > LONG_SCALE_MAX || weight > PG_INT16_MAX || number->exponent >= EXPONENT_LIMIT) {
        parser_reject(parser, number->digits, CAUSE_UNREPRESENTABLE,
                      "a number is past numeric's limit of 131072 digits before the point and "
                      "16383 after it");
        parser_push_null(parser);
        return;
    }
    if (unlikely(number->exponent != 0))
        count_digits_from_exponent(parser, number->digits, Max(power, 0) + scale);
    if (zero) {
        push_numeric(parser, false, 0, (int) scale, 0);
        return;
    }
    while (*last == '0' || *last == '.')
        last--;

    uint16 *groups = push_numeric(parser, number->negative, (int) weight, (int) scale,
                                  weight - group_of(power_at(number, last)) + 1);
    int place = (int) (power & (GROUP_DIGITS - 1));
    int group = 0;

    for (;; first++) {
        if (*first == '.')
            continue;
        group += (*first - '0') * powers[place];
        if (first == last)
            break;
        if (place-- == 0) {
            *groups++ = group;
            group = 0;
            place = GROUP_DIGITS - 1;
        }
    }
    *groups = group;
}

static int
radix_named(char letter)
{
    switch (letter | 0x20) {
    case 'x':
        return 16;
    case 'o':
        return 8;
    case 'b':
        return 2;
    default:
        return 0;
    }
}

/* Changing the base takes quadratic time, hence the limit. */
static const char *
read_in_radix(Parser *parser, const char *digits, int radix, bool negative)
{
    const char *end = digits;

    while (digit_value(peek(parser, end)) < radix)
        end++;
    parser->fixes |= FIX_NUMBER_FORMAT;
    if (end - digits > MAX_HEX_DIGITS) {
        parser_reject(parser, digits, CAUSE_TOO_LARGE,
                      "a hexadecimal, octal or binary number is past the limit of " CppAsString2(
                          MAX_HEX_DIGITS) " digits");
        parser_push_null(parser);
        return end;
    }

    uint16 groups[MAX_HEX_DIGITS / 3 + 1]; /* least significant first */
    int count = 0;
    int lowest = 0;

    for (; digits < end; digits++) {
        int carry = digit_value(*digits);

        for (int i = 0; i < count; i++) {
            carry += groups[i] * radix;
            groups[i] = carry % DECIMAL_BASE;
            carry /= DECIMAL_BASE;
        }
        if (carry > 0)
            groups[count++] = carry;
    }
    while (lowest < count && groups[lowest] == 0)
        lowest++;

    uint16 *out = push_numeric(parser, negative && count > 0, Max(count - 1, 0), 0, count - lowest);

    for (int i = count - 1; i >= lowest; i--)
        *out++ = groups[i];
    return end;
}

/* Returns `at` when no exponent stands there. */
static const char *
read_exponent(const Parser *parser, const char *at, int64 *exponent)
{
    const char *digit = at + 1;
    bool negative = peek(parser, digit) == '-';

    if (negative || peek(parser, digit) == '+')
        digit++;
    if (!is_digit(peek(parser, digit)))
        return at;
    for (; is_digit(peek(parser, digit)); digit++)
        *exponent = Min(*exponent * 10 + (*digit - '0'), EXPONENT_LIMIT);
    if (negative)
        *exponent = -*exponent;
    return digit;
}

static const char *
skip_token(const Parser *parser, const char *at)
{
    while (is_word_char(char_at(parser, at)) || is_one_of(peek(parser, at), ".+-"))
        at = next_char(parser, at);
    return at;
}

/* Something other than a comma, a closer or a space may touch the number. */
static const char *
finish_number(Parser *parser, const char *start, const char *at, bool integer)
{
    if (integer && is_one_of(peek(parser, at), "Lln") && skip_token(parser, at) == at + 1) {
        parser->fixes |= FIX_NUMBER_FORMAT;
        return at + 1;
    }

    const char *end = skip_token(parser, at);

    if (end == at)
        return at;
    if (end == parser->end && is_one_of(end[-1], "eExX+-") && end - at <= 2)
        return parser_truncated(parser, ENDS_IN_NUMBER);
    parser_reject(parser, start, CAUSE_AMBIGUOUS,
                  "a number has digit separators or other characters in it");
    return end;
}

const char *
read_number(Parser *parser, const char *at, Place place)
{
    const char *start = at;
    WrittenNumber number = {.negative = *at == '-'};

    if (*at == '-' || *at == '+')
        at++;
    number.digits = at;
    number.point = at = skip_digits(parser, at);
    if (peek(parser, at) == '.')
        at = skip_digits(parser, at + 1);
    number.end = at;

    bool no_whole = number.point == number.digits;
    bool bare_point = at == number.point + 1;

    if (unlikely(no_whole || bare_point || *start == '+')) {
        if (at == parser->end && (bare_point || at == number.digits))
            return parser_truncated(parser, ENDS_IN_NUMBER);
        if ((no_whole && at - number.digits <= 1) || (bare_point && peek(parser, at) == '#'))
            return read_word(parser, start, place);
        parser->fixes |= FIX_NUMBER_FORMAT;
    }
    if (*number.digits == '0') {
        int radix = at == number.digits + 1 ? radix_named(peek(parser, at)) : 0;

        if (radix != 0 && digit_value(peek(parser, at + 1)) < radix)
            return finish_number(parser, start,
                                 read_in_radix(parser, at + 1, radix, number.negative), true);
        if (number.point - number.digits > 1)
            parser_reject(parser, start, CAUSE_AMBIGUOUS, "a number has leading zeros");
    }
    if ((peek(parser, at) | 0x20) == 'e')
        at = read_exponent(parser, at, &number.exponent);
    push_decimal(parser, &number);

    char next = peek(parser, at);

    if (likely(next == ',' || is_closer(next) || is_space(next)))
        return at;
    return finish_number(parser, start, at, at == number.point);
}
