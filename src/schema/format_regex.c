/*
 * The syntax of ECMAScript regular expressions, as browsers read it. Compiling each string would
 * be slow, and the verdict would depend on the version of PCRE2.
 */
#include "compat.h"

#include "mb/pg_wchar.h"
#include "schema/formats.h"

/* What read_character() gives when it has no code point. */
constexpr int A_CLASS = -1;
constexpr int MALFORMED = -2;

constexpr int MAX_CODE_POINT = 0x10FFFF;

/* The value of exactly this many hexadecimal digits, or -1 without moving. */
static int
read_hex(Scanner *scanner, int digits)
{
    int value = 0;

    if (scanner->end - scanner->at < digits)
        return -1;
    for (int i = 0; i < digits; i++) {
        if (!is_hex_digit(scanner->at[i]) || value > MAX_CODE_POINT / 16)
            return -1;
        value = value * 16 + hex_digit_value(scanner->at[i]);
    }
    scanner->at += digits;
    return value;
}

/* What follows \u, or -1 without moving. */
static int
read_unicode_escape(Scanner *scanner)
{
    Scanner ahead = *scanner;
    int value;

    if (scanner_skip(&ahead, '{')) {
        Scanner digits = ahead;

        value = read_hex(&ahead, scanner_skip_all(&digits, is_hex_digit));
        if (value < 0 || !scanner_skip(&ahead, '}'))
            return -1;
        *scanner = ahead;
        return value;
    }
    value = read_hex(scanner, 4);
    ahead = *scanner;
    if (value >= 0 && is_utf16_surrogate_first(value) && scanner_skip(&ahead, '\\') &&
        scanner_skip(&ahead, 'u')) {
        int second = read_hex(&ahead, 4);

        if (second >= 0 && is_utf16_surrogate_second(second)) {
            *scanner = ahead;
            return (int) surrogate_pair_to_codepoint(value, second);
        }
    }
    return value;
}

static int
read_octal(Scanner *scanner, int value)
{
    for (int digits = 1; digits < 3 && value < 040 && is_one_of(scanner_peek(scanner), "01234567");
         digits++)
        value = value * 8 + (*scanner->at++ - '0');
    return value;
}

static bool
is_property_character(int c)
{
    return is_ascii_alphanumeric(c) || c == '_' || c == '=';
}

static bool
skip_property(Scanner *scanner)
{
    return scanner_skip(scanner, '{') && scanner_skip_all(scanner, is_property_character) > 0 &&
           scanner_skip(scanner, '}');
}

/* A letter that means nothing here is refused: it means something in another dialect. */
static int
read_letter_escape(Scanner *scanner, int letter)
{
    static const char control_letters[] = "btnvfr";
    int value = letter;

    if (is_one_of(letter, "dDsSwW"))
        return A_CLASS;
    if (is_one_of(letter, control_letters))
        return '\b' + (int) (strchr(control_letters, letter) - control_letters);
    if (letter == 'p' || letter == 'P')
        return skip_property(scanner) ? A_CLASS : MALFORMED;
    if (letter == 'c')
        return is_ascii_letter(scanner_peek(scanner)) ? *scanner->at++ % 32 : MALFORMED;
    if (letter == 'x' || letter == 'u')
        value = letter == 'x' ? read_hex(scanner, 2) : read_unicode_escape(scanner);
    else if (letter != 'B' && letter != 'k')
        return MALFORMED;
    return value >= 0 ? value : letter;
}

static inline int
read_character(Scanner *scanner)
{
    bool escaped = scanner_skip(scanner, '\\');
    int c = scanner_peek(scanner);

    if (c == '\0')
        return MALFORMED;
    if (c >= 0x80) {
        c = (int) utf8_to_unicode(scanner->at);
        scanner->at += pg_utf_mblen(scanner->at);
        return c;
    }
    scanner->at++;
    if (escaped && is_ascii_letter(c))
        return read_letter_escape(scanner, c);
    return escaped && c >= '0' && c <= '7' ? read_octal(scanner, c - '0') : c;
}

static bool
skip_class(Scanner *scanner)
{
    scanner_skip(scanner, '^');
    while (!scanner_skip(scanner, ']')) {
        int first = read_character(scanner);
        int last = first;

        if (scanner_skip(scanner, '-') && scanner_peek(scanner) != ']')
            last = read_character(scanner);
        if (first == MALFORMED || (last != A_CLASS && last < first))
            return false;
    }
    return true;
}

/* -1 if there are no digits. */
static double
read_count(Scanner *scanner)
{
    double count = is_ascii_digit(scanner_peek(scanner)) ? 0 : -1;

    while (is_ascii_digit(scanner_peek(scanner)))
        count = count * 10 + (*scanner->at++ - '0');
    return count;
}

/* A brace that opens no quantifier stands for itself. */
static bool
skip_quantifier(Scanner *scanner, bool *in_order)
{
    Scanner ahead = *scanner;

    if (scanner_skip(&ahead, '{')) {
        double least = read_count(&ahead);
        double most = scanner_skip(&ahead, ',') ? read_count(&ahead) : -1;

        if (least < 0 || !scanner_skip(&ahead, '}'))
            return false;
        *in_order = most < 0 || least <= most;
    } else if (!scanner_skip(&ahead, '*') && !scanner_skip(&ahead, '+') &&
               !scanner_skip(&ahead, '?'))
        return false;
    scanner_skip(&ahead, '?');
    *scanner = ahead;
    return true;
}

static bool
is_name_character(int c)
{
    return is_ascii_alphanumeric(c) || c == '_' || c == '$' || c >= 0x80;
}

static bool
is_flag(int c)
{
    return is_one_of(c, "ims");
}

/* What follows an opening parenthesis. */
static bool
skip_group_kind(Scanner *scanner, bool *looks_behind)
{
    if (!scanner_skip(scanner, '?') || scanner_skip(scanner, '=') || scanner_skip(scanner, '!'))
        return true;
    if (scanner_skip(scanner, '<')) {
        *looks_behind = scanner_skip(scanner, '=') || scanner_skip(scanner, '!');
        return *looks_behind ||
               (!is_ascii_digit(scanner_peek(scanner)) &&
                scanner_skip_all(scanner, is_name_character) > 0 && scanner_skip(scanner, '>'));
    }

    int flags = scanner_skip_all(scanner, is_flag);

    if (scanner_skip(scanner, '-') && flags + scanner_skip_all(scanner, is_flag) == 0)
        return false;
    return scanner_skip(scanner, ':');
}

static bool
skip_assertion_or_bar(Scanner *scanner)
{
    Scanner ahead = *scanner;
    bool found =
        scanner_skip(&ahead, '\\')
            ? scanner_skip(&ahead, 'b') || scanner_skip(&ahead, 'B')
            : scanner_skip(&ahead, '^') || scanner_skip(&ahead, '$') || scanner_skip(&ahead, '|');

    if (found)
        *scanner = ahead;
    return found;
}

bool
is_regex(JValue text)
{
    Scanner scanner = scanner_open(text);
    uint64 lookbehinds = 0; /* a bit for each of the innermost open groups */
    int open_groups = 0;
    bool repeatable = false;
    bool sound = true;

    while (sound && !scanner_done(&scanner)) {
        if (skip_quantifier(&scanner, &sound)) {
            sound &= repeatable;
            repeatable = false;
        } else if (scanner_skip(&scanner, '(')) {
            bool looks_behind = false;

            sound = skip_group_kind(&scanner, &looks_behind);
            lookbehinds = lookbehinds << 1 | looks_behind;
            open_groups++;
            repeatable = false;
        } else if (scanner_skip(&scanner, ')')) {
            sound = open_groups-- > 0;
            repeatable = !(lookbehinds & 1);
            lookbehinds >>= 1;
        } else if (skip_assertion_or_bar(&scanner))
            repeatable = false;
        else {
            sound = scanner_skip(&scanner, '[') ? skip_class(&scanner)
                                                : read_character(&scanner) != MALFORMED;
            repeatable = true;
        }
    }
    return sound && open_groups == 0;
}
