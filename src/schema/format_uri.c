/* URIs, IRIs and URI templates, after RFC 3986, 3987 and 6570. */
#include "compat.h"

#include "mb/pg_wchar.h"
#include "schema/formats.h"

/* The parts in which a character may stand unescaped. */
typedef enum Part {
    IN_HOST = 1 << 0,
    IN_USER = 1 << 1,
    IN_FIRST_SEGMENT = 1 << 2, /* of a relative path, where a colon would end a scheme */
    IN_PATH = 1 << 3,
    IN_QUERY = 1 << 4,
    IN_FRAGMENT = 1 << 5,
    IN_TEMPLATE = 1 << 6,
    AS_OPERATOR = 1 << 7, /* at the start of a template's expression */
    AFTER_PATH = IN_QUERY | IN_FRAGMENT | IN_TEMPLATE,
    ANYWHERE = (1 << 7) - 1
} Part;

/* clang-format off */
static const uint8 parts_of[256] = {
    ['a' ... 'z'] = ANYWHERE, ['A' ... 'Z'] = ANYWHERE, ['0' ... '9'] = ANYWHERE,
    ['-'] = ANYWHERE, ['_'] = ANYWHERE, ['~'] = ANYWHERE, ['$'] = ANYWHERE, ['\''] = ANYWHERE,
    ['('] = ANYWHERE, [')'] = ANYWHERE, ['*'] = ANYWHERE,
    ['.'] = ANYWHERE | AS_OPERATOR, ['!'] = ANYWHERE | AS_OPERATOR, ['&'] = ANYWHERE | AS_OPERATOR,
    ['+'] = ANYWHERE | AS_OPERATOR, [','] = ANYWHERE | AS_OPERATOR, [';'] = ANYWHERE | AS_OPERATOR,
    ['='] = ANYWHERE | AS_OPERATOR, ['|'] = AS_OPERATOR,
    [':'] = IN_USER | IN_PATH | AFTER_PATH,
    ['@'] = IN_FIRST_SEGMENT | IN_PATH | AFTER_PATH | AS_OPERATOR,
    ['/'] = IN_PATH | AFTER_PATH | AS_OPERATOR,
    ['?'] = AFTER_PATH | AS_OPERATOR,
    ['#'] = IN_TEMPLATE | AS_OPERATOR, ['['] = IN_TEMPLATE, [']'] = IN_TEMPLATE};
/* clang-format on */

static inline bool
skip_percent_escape(Scanner *scanner)
{
    if (scanner->end - scanner->at < 3 || scanner->at[0] != '%' || !is_hex_digit(scanner->at[1]) ||
        !is_hex_digit(scanner->at[2]))
        return false;
    scanner->at += 3;
    return true;
}

static bool
skip_international_character(Scanner *scanner, Part part)
{
    if (pg_utf_mblen(scanner->at) > scanner->end - scanner->at)
        return false;

    pg_wchar c = utf8_to_unicode(scanner->at);
    bool private_use = (c >= 0xE000 && c <= 0xF8FF) || c >= 0xF0000;

    if (c < 0xA0 || (c >= 0xFDD0 && c <= 0xFDEF) || (c >= 0xFFF0 && c <= 0xFFFF) ||
        (c & 0xFFFE) == 0xFFFE || (c >= 0xE0000 && c < 0xE1000) ||
        (private_use && part != IN_QUERY && part != IN_TEMPLATE))
        return false;
    scanner->at += pg_utf_mblen(scanner->at);
    return true;
}

static pg_attribute_always_inline void
skip_part(Scanner *scanner, Part part, bool international)
{
    do {
        const uint8 *at = scanner->at;

        while (scanner->end - at >= 4 &&
               (parts_of[at[0]] & parts_of[at[1]] & parts_of[at[2]] & parts_of[at[3]] & part))
            at += 4;
        while (at < scanner->end && (parts_of[*at] & part))
            at++;
        scanner->at = at;
    } while (skip_percent_escape(scanner) || (international && scanner_peek(scanner) >= 0x80 &&
                                              skip_international_character(scanner, part)));
}

static inline bool
is_scheme_character(int c)
{
    return is_ascii_alphanumeric(c) || c == '+' || c == '-' || c == '.';
}

static inline bool
skip_scheme(Scanner *scanner)
{
    Scanner ahead = *scanner;

    if (!is_ascii_letter(scanner_peek(&ahead)))
        return false;
    scanner_skip_all(&ahead, is_scheme_character);
    if (!scanner_skip(&ahead, ':'))
        return false;
    *scanner = ahead;
    return true;
}

static bool
is_ip_literal_character(int c)
{
    return parts_of[c] & IN_USER;
}

/* What stands between brackets: IPv6, or a future version. */
static bool
is_ip_literal(JValue text)
{
    Scanner scanner = scanner_open(text);

    if (!scanner_skip(&scanner, 'v') && !scanner_skip(&scanner, 'V'))
        return is_ipv6(text);
    return scanner_skip_all(&scanner, is_hex_digit) > 0 && scanner_skip(&scanner, '.') &&
           !scanner_done(&scanner);
}

static inline bool
ends_authority(int c)
{
    return c == '/' || c == '\0' || c == '?' || c == '#';
}

static pg_attribute_always_inline bool
skip_authority(Scanner *scanner, bool international)
{
    Scanner start = *scanner;

    /* Most are a host name alone. */
    skip_part(scanner, IN_HOST, international);
    if (ends_authority(scanner_peek(scanner)))
        return true;
    skip_part(scanner, IN_USER, international);
    if (!scanner_skip(scanner, '@'))
        *scanner = start;
    if (scanner_skip(scanner, '[')) {
        JValue literal = scanner_rest(scanner);

        literal.length = scanner_skip_all(scanner, is_ip_literal_character);
        if (!is_ip_literal(literal) || !scanner_skip(scanner, ']'))
            return false;
    } else
        skip_part(scanner, IN_HOST, international);
    if (scanner_skip(scanner, ':'))
        scanner_skip_all(scanner, is_ascii_digit);
    return ends_authority(scanner_peek(scanner));
}

static pg_attribute_always_inline bool
is_reference(JValue text, bool needs_scheme, bool international)
{
    Scanner scanner = scanner_open(text);
    bool has_scheme = skip_scheme(&scanner);

    if (needs_scheme && !has_scheme)
        return false;
    if (scanner_skip(&scanner, '/')) {
        if (scanner_skip(&scanner, '/') && !skip_authority(&scanner, international))
            return false;
    } else if (!has_scheme) {
        skip_part(&scanner, IN_FIRST_SEGMENT, international);
        if (scanner_peek(&scanner) == ':')
            return false;
    }
    skip_part(&scanner, IN_PATH, international);
    if (scanner_skip(&scanner, '?'))
        skip_part(&scanner, IN_QUERY, international);
    if (scanner_skip(&scanner, '#'))
        skip_part(&scanner, IN_FRAGMENT, international);
    return scanner_done(&scanner);
}

bool
is_uri(JValue text)
{
    return is_reference(text, true, false);
}

bool
is_uri_reference(JValue text)
{
    return is_reference(text, false, false);
}

bool
is_iri(JValue text)
{
    return is_reference(text, true, true);
}

bool
is_iri_reference(JValue text)
{
    return is_reference(text, false, true);
}

static inline bool
is_variable_character(int c)
{
    return is_ascii_alphanumeric(c) || c == '_';
}

static pg_attribute_always_inline bool
skip_variable(Scanner *scanner)
{
    do {
        const uint8 *start = scanner->at;

        do
            scanner_skip_all(scanner, is_variable_character);
        while (skip_percent_escape(scanner));
        if (scanner->at == start)
            return false;
    } while (scanner_skip(scanner, '.'));
    if (scanner_skip(scanner, '*') || !scanner_skip(scanner, ':'))
        return true;

    int digits = scanner_peek(scanner) == '0' ? 0 : scanner_skip_all(scanner, is_ascii_digit);

    return digits >= 1 && digits <= 4;
}

bool
is_uri_template(JValue text)
{
    Scanner scanner = scanner_open(text);

    for (;;) {
        skip_part(&scanner, IN_TEMPLATE, true);
        if (!scanner_skip(&scanner, '{'))
            return scanner_done(&scanner);
        scanner.at += (parts_of[scanner_peek(&scanner)] & AS_OPERATOR) != 0;
        do {
            if (!skip_variable(&scanner))
                return false;
        } while (scanner_skip(&scanner, ','));
        if (!scanner_skip(&scanner, '}'))
            return false;
    }
}
