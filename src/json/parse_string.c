/*
 * Strings in quotes of any kind: where they end, and which quotes inside them are text.
 *
 * A quote ends its string when the document can go on after it. Otherwise it is text, but only in
 * the roles that quotes have in text: an apostrophe, an inch mark, or one half of a quotation.
 * Anything else means that a quote is missing somewhere, and nobody can say where.
 */
#include "compat.h"

#include "miscadmin.h"

#include "json/parse_chars.h"
#include "json/parse_escape.h"
#include "json/parse_string.h"
#include "json/parse_word.h"

constexpr int LONGEST_KEY_FORESEEN = 256;

typedef enum Family {
    NOT_A_QUOTE,
    DOUBLE_QUOTE,
    SINGLE_QUOTE,
    GUILLEMET,
    BACKTICK
} Family;

typedef struct StringScan {
    pg_wchar opener;
    Family family;
    Place place;
    const char *content;
    bool backslashes_escape;

    bool has_control;
    const char *first_inner; /* the first quote that was taken as text */
    const char *quotation;   /* the quote that opened a quotation, until it closes */
    const char *close;
    const char *problem;
} StringScan;

static Family
family_of(pg_wchar c)
{
    if (c == '"' || (c >= 0x201C && c <= 0x201F) || c == 0xFF02)
        return DOUBLE_QUOTE;
    if (c == '\'' || (c >= 0x2018 && c <= 0x201B))
        return SINGLE_QUOTE;
    if (c == 0xAB || c == 0xBB)
        return GUILLEMET;
    return c == '`' ? BACKTICK : NOT_A_QUOTE;
}

/* Word processors curl quotes either way or not at all, so a curly one pairs with its family. */
static bool
may_close(pg_wchar opener, pg_wchar c)
{
    return opener < 0x80 ? c == opener : family_of(c) == family_of(opener);
}

static const char *
skip_prefix(const Parser *parser, const char *at)
{
    return is_one_of(peek(parser, at), "ubr") && is_one_of(peek(parser, at + 1), "'\"") ? at + 1
                                                                                        : at;
}

bool
starts_string(const Parser *parser, const char *at)
{
    return family_of(char_at(parser, skip_prefix(parser, at))) != NOT_A_QUOTE &&
           !looking_at(parser, at, "```");
}

/* The end of the key that starts here, the end of the text if that comes first, or NULL. */
static const char *
foresee_key(const Parser *parser, const char *at)
{
    if (!starts_string(parser, at)) {
        const char *end = skip_bare_key(parser, at);

        return end > at ? end : nullptr;
    }
    at = skip_prefix(parser, at);

    pg_wchar opener = char_at(parser, at);
    const char *start = at;

    for (at = next_char(parser, at); at < parser->end; at = next_char(parser, at)) {
        if (at - start > LONGEST_KEY_FORESEEN || is_newline(*at))
            return nullptr;
        if (may_close(opener, char_at(parser, at)))
            return next_char(parser, at);
        if (*at == '\\')
            at++;
    }
    return parser->end;
}

bool
starts_member(const Parser *parser, const char *at)
{
    const char *end = foresee_key(parser, at);

    return end != nullptr && after_separator(parser, skip_spaces(parser, end), ':') != nullptr;
}

static bool
starts_item(const Parser *parser, const char *at)
{
    char c = peek(parser, at);

    return is_opener(c) || is_digit(c) || (c == '-' && is_digit(peek(parser, at + 1))) ||
           starts_string(parser, at) || starts_known_word(parser, at);
}

static bool
is_end_of(const Parser *parser, const char *at, Place place)
{
    return at == parser->end || (place == IN_OBJECT && *at == '}') ||
           (place == IN_ARRAY && *at == ']') || (place == IN_PARENTHESES && *at == ')');
}

/* Whether a member or an item, with or without its comma, or the container's end follows. */
static bool
container_goes_on(const Parser *parser, const char *after, Place place)
{
    const char *next = skip_spaces(parser, after);
    const char *after_comma = after_separator(parser, next, ',');

    if (after_comma != nullptr)
        next = skip_spaces(parser, after_comma);
    if (is_end_of(parser, next, place) || (after_comma != nullptr && starts_comment(parser, next)))
        return true;
    if (place == IN_OBJECT)
        return (next > after || starts_string(parser, next)) && starts_member(parser, next);
    return next > after && starts_item(parser, next);
}

static bool
opens_quotation_after(pg_wchar c)
{
    return is_space_char(c) || (c < 0x80 && is_one_of((char) c, "([{<=:,;/-")) || c == 0x2013 ||
           c == 0x2014 || c == 0x3001 || c == 0xFF08 || c == 0xFF0C || c == 0xFF1A;
}

/* In "<a href="//host">", what looks like a comment holds the rest of the string. */
static bool
comment_may_be_text(const Parser *parser, const StringScan *scan, const char *after,
                    const char *comment)
{
    const char *end = comment_end(parser, comment);
    bool in_quotation = false;

    for (const char *at = comment; end != nullptr && at < end; at = next_char(parser, at)) {
        if (!may_close(scan->opener, char_at(parser, at)))
            continue;

        pg_wchar before = char_before(parser, at);
        pg_wchar next = char_at(parser, next_char(parser, at));
        bool opens = opens_quotation_after(before) && !is_space_char(next) && next != ',';

        if (comment == after)
            return true;
        if (scan->family == SINGLE_QUOTE && is_word_char(before) && is_word_char(next))
            continue;
        if (!in_quotation && !opens)
            return true;
        in_quotation = !in_quotation;
    }
    return false;
}

static bool
ends_string(const Parser *parser, StringScan *scan, const char *after)
{
    const char *next = skip_spaces(parser, after);

    if (scan->quotation != nullptr)
        return container_goes_on(parser, after, scan->place);
    if (next == parser->end || is_closer(*next) || *next == ',' || *next == ':' ||
        looking_at(parser, next, "```") || (*next == '/' && next + 1 == parser->end))
        return true;
    if (starts_comment(parser, next)) {
        if (!spans_lines(after, next) && comment_may_be_text(parser, scan, after, next))
            scan->problem = "what follows a quote may be a comment or more of the string";
        return true;
    }
    if (spans_lines(after, next) && starts_string(parser, next))
        return true;
    if (scan->place == IN_KEY || scan->place == AT_TOP)
        return scan->family != SINGLE_QUOTE || next > after || !is_word_char(char_at(parser, next));
    return container_goes_on(parser, after, scan->place);
}

static bool
is_inch_mark(const Parser *parser, const StringScan *scan, pg_wchar before, const char *after)
{
    bool follows_number = (before >= '0' && before <= '9') || (before >= 0xBC && before <= 0xBE);

    if (!follows_number || scan->family > SINGLE_QUOTE)
        return false;
    /* After a line break a comma is missing more likely than a backslash. */
    return !is_newline(peek(parser, skip_spaces_in_line(parser, after))) &&
           peek(parser, after) != ';';
}

/* As in "the dogs' bowls" and "goin' home". */
static bool
is_final_apostrophe(const Parser *parser, pg_wchar before, const char *after)
{
    return (before == 's' || before == 'n') && peek(parser, after) == ' ' &&
           is_word_char(char_at(parser, after + 1));
}

/* As in "Acme Inc.'s order" and "the class of '99". */
static bool
is_apostrophe_at_edge(const Parser *parser, const StringScan *scan, const char *quote,
                      const char *after)
{
    const char *end = skip_word(parser, after);

    if (is_one_of(quote[-1], ".)"))
        return end == after + 1 && *after == 's';
    return quote - scan->content > 1 && quote[-1] == ' ' && is_letter(quote[-2]) &&
           skip_digits(parser, after) == after + 2 &&
           (end == after + 2 || (end == after + 3 && end[-1] == 's')) &&
           (!may_close(scan->opener, char_at(parser, end)) ||
            container_goes_on(parser, next_char(parser, end), scan->place));
}

/* Hebrew marks an abbreviation with a double quote before its last letter. */
static bool
is_abbreviation_mark(const Parser *parser, pg_wchar before, const char *after)
{
    return before >= 0x05D0 && before <= 0x05EA &&
           skip_word(parser, after) == next_char(parser, after);
}

/* What follows the colon of `parsing "abc": invalid syntax` is no value, so "abc" is no key. */
static bool
may_end_key(const Parser *parser, const StringScan *scan, const char *after)
{
    const char *colon = skip_spaces(parser, after);

    if (peek(parser, colon) != ':')
        return false;
    return scan->quotation == nullptr || peek(parser, colon + 1) != ' ' ||
           !is_letter(peek(parser, colon + 2)) || starts_item(parser, colon + 2);
}

/* Whether a quote that does not end the string has a role in its text. */
static bool
take_as_text(const Parser *parser, StringScan *scan, const char *quote, const char *after)
{
    pg_wchar before = quote == scan->content ? ' ' : char_before(parser, quote);
    pg_wchar next = char_at(parser, after);
    bool in_word = is_word_char(before) && is_word_char(next);

    if (in_word && scan->family == SINGLE_QUOTE)
        return true;
    if (may_end_key(parser, scan, after))
        return false;
    if (scan->quotation != nullptr) {
        /* Scripts without spaces between words give no hint of which half this is. */
        bool closes = !is_space_char(before) && (!is_word_char(next) || next >= 0x80);
        /* In ""word"" the quotes may be doubled, as in CSV. */
        bool doubled = scan->quotation == scan->content && may_close(scan->opener, next);
        /* "Hi "+name+"!" is a program's expression. */
        bool joins = (before == '+' || before == '.') &&
                     char_at(parser, next_char(parser, scan->quotation)) == before;

        scan->quotation = nullptr;
        return closes && !doubled && !joins;
    }
    if (is_inch_mark(parser, scan, before, after) ||
        (in_word && is_abbreviation_mark(parser, before, after)))
        return true;
    if (scan->family == SINGLE_QUOTE && (is_final_apostrophe(parser, before, after) ||
                                         is_apostrophe_at_edge(parser, scan, quote, after)))
        return true;
    scan->quotation = quote;
    if (in_word)
        return scan->place == IN_OBJECT && before >= 0x80;
    return opens_quotation_after(before) && !is_space_char(next) &&
           (before == '=' || !may_close(scan->opener, next));
}

static inline const char *
skip_to_special(const Parser *parser, const StringScan *scan, const char *at)
{
    if (scan->opener < 0x80)
        return skip_to_control_or(at, parser->end, (char) scan->opener);
    while (at < parser->end && (unsigned char) *at >= ' ' &&
           !may_close(scan->opener, char_at(parser, at)))
        at = next_char(parser, at);
    return at;
}

/* Counting back from each quote is quicker than stopping at each \u0416 on the way to it. */
static inline bool
is_escaped_quote(const StringScan *scan, const char *at)
{
    const char *backslashes = at;

    if (!scan->backslashes_escape || (signed char) *at < ' ')
        return false;
    while (backslashes > scan->content && backslashes[-1] == '\\')
        backslashes--;
    return (at - backslashes) % 2 == 1;
}

/* Sets scan->close to the closing quote or to one with a problem, and leaves it NULL at the end. */
static void
find_end(const Parser *parser, StringScan *scan)
{
    const char *at = scan->content;

    while (at = skip_to_special(parser, scan, at), at < parser->end) {
        CHECK_FOR_INTERRUPTS();
        if (is_escaped_quote(scan, at)) {
            at++;
            continue;
        }

        const char *after = next_char(parser, at);

        if ((unsigned char) *at < ' ') {
            scan->has_control = true;
        } else if (ends_string(parser, scan, after)) {
            if (scan->quotation != nullptr && skip_spaces(parser, after) == parser->end)
                return;
            if (scan->quotation != nullptr)
                scan->problem = "a quote inside a string has no partner";
            scan->close = at;
            return;
        } else if (take_as_text(parser, scan, at, after)) {
            if (scan->first_inner == nullptr)
                scan->first_inner = at;
        } else {
            scan->problem = UNCLEAR_QUOTE;
            scan->close = at;
            return;
        }
        at = after;
    }
}

/* The text may end in the key after a missing comma, or in the middle of a call's name. */
static bool
text_ends_in_next_token(const Parser *parser, const char *quote)
{
    const char *end = foresee_key(parser, skip_spaces(parser, next_char(parser, quote)));

    return end != nullptr && skip_spaces(parser, end) == parser->end &&
           !is_closer(trim_spaces(parser, quote, parser->end)[-1]);
}

static const char *
refuse_string(Parser *parser, const StringScan *scan)
{
    if (scan->close != nullptr && !text_ends_in_next_token(parser, scan->close))
        return parser_ambiguous(parser, scan->close, scan->problem);
    if (scan->close == nullptr && scan->first_inner != nullptr &&
        is_closer(trim_spaces(parser, scan->content, parser->end)[-1]))
        return parser_ambiguous(parser, scan->first_inner, UNCLEAR_QUOTE);
    return parser_truncated(parser, ENDS_IN_STRING);
}

static bool
starts_with_drive(const Parser *parser, const char *at)
{
    return is_letter(peek(parser, at)) && looking_at(parser, at + 1, ":\\");
}

static const char *
next_quote(const Parser *parser, const StringScan *scan, bool skip_escaped)
{
    const char *at = scan->content;

    while (at < parser->end && !may_close(scan->opener, char_at(parser, at)))
        at = next_char(parser, skip_escaped && *at == '\\' ? at + 1 : at);
    return at;
}

/* After a drive letter, one backslash that cannot be an escape makes all of them literal. */
static bool
is_literal_path(Parser *parser, const StringScan *scan, Dialect dialect)
{
    const char *separator = scan->content + 2;

    if (!starts_with_drive(parser, scan->content) || peek(parser, separator + 1) == '\\')
        return false;

    const char *first_quote = next_quote(parser, scan, false);
    const char *close = next_quote(parser, scan, true);
    StringScan trial = *scan;

    if (has_invalid_escape(parser, separator, first_quote, dialect))
        return true;
    /* In "C:\temp\", the backslash at the end is the one. */
    if (close > first_quote && close < parser->end &&
        !ends_string(parser, &trial, next_char(parser, close)))
        return true;
    if (is_one_of(peek(parser, separator + 1), "bfnrt") && peek(parser, separator + 2) >= 'a')
        parser_doubt(parser, separator, UNCLEAR_PATH);
    return false;
}

static Dialect
dialect_of(const Parser *parser, char prefix, pg_wchar opener)
{
    if (prefix == 'r')
        return DIALECT_RAW;
    if (prefix == 'b')
        return DIALECT_BYTES;
    if (prefix == 'u')
        return DIALECT_UNICODE;
    if (opener == '\'' || opener == '`' || parser->python_escapes)
        return DIALECT_SCRIPT;
    return DIALECT_JSON;
}

static bool
has_placeholder(const Parser *parser, const StringScan *scan)
{
    for (const char *at = scan->content; at < scan->close; at++)
        if (looking_at(parser, at, "${"))
            return true;
    return false;
}

const char *
read_string(Parser *parser, const char *at, Place place)
{
    const char *quote = skip_prefix(parser, at);
    StringScan scan = {
        .opener = char_at(parser, quote), .place = place, .content = next_char(parser, quote)};
    Dialect dialect = dialect_of(parser, quote > at ? *at : '\0', scan.opener);

    scan.family = family_of(scan.opener);
    if (dialect != DIALECT_RAW && is_literal_path(parser, &scan, dialect))
        dialect = DIALECT_PATH;
    scan.backslashes_escape = dialect != DIALECT_PATH;
    find_end(parser, &scan);
    if (scan.close == nullptr || scan.problem != nullptr)
        return refuse_string(parser, &scan);

    if (scan.opener != '"')
        parser->fixes |= scan.opener < 0x80 ? FIX_SINGLE_QUOTES : FIX_SMART_QUOTES;
    if (quote > at)
        parser->fixes |= FIX_PYTHON;
    if (scan.first_inner != nullptr)
        parser->fixes |= FIX_INNER_QUOTES;
    if (scan.has_control)
        parser->fixes |= FIX_RAW_CONTROL;
    if (scan.family == BACKTICK && has_placeholder(parser, &scan))
        parser_reject(parser, at, CAUSE_AMBIGUOUS, "a template string has a placeholder");

    if (scan.has_control || memchr(scan.content, '\\', scan.close - scan.content) != nullptr)
        push_decoded_string(parser, scan.content, scan.close, dialect);
    else
        tree_push(parser->tree, J_STRING, scan.content, scan.close - scan.content, 0);
    return next_char(parser, scan.close);
}
