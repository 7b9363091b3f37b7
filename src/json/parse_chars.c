/* Classes of characters, and what lies between tokens: spaces of any script and comments. */
#include "compat.h"

#include "miscadmin.h"

#include "json/parse_chars.h"

typedef struct CharRange {
    pg_wchar first;
    pg_wchar last;
} CharRange;

/* Invisible marks that editors and web pages leave behind count as spaces. */
static const CharRange wide_spaces[] = {{0x0085, 0x0085}, {0x00A0, 0x00A0}, {0x1680, 0x1680},
                                        {0x2000, 0x200B}, {0x200E, 0x200F}, {0x2028, 0x202F},
                                        {0x205F, 0x2060}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};

static const CharRange wide_punctuation[] = {
    {0x0080, 0x00A9}, {0x00AB, 0x00B4}, {0x00B6, 0x00B9}, {0x00BB, 0x00BF}, {0x00D7, 0x00D7},
    {0x00F7, 0x00F7}, {0x060C, 0x060C}, {0x061B, 0x061F}, {0x1680, 0x1680}, {0x2000, 0x200B},
    {0x200E, 0x2BFF}, {0x3000, 0x3004}, {0x3008, 0x303F}, {0xFE10, 0xFE6F}, {0xFEFF, 0xFF0F},
    {0xFF1A, 0xFF20}, {0xFF3B, 0xFF40}, {0xFF5B, 0xFF65}, {0xFFF0, 0xFFFF}};

static bool
in_ranges(pg_wchar c, const CharRange *ranges, size_t count)
{
    for (size_t i = 0; i < count && c >= ranges[i].first; i++)
        if (c <= ranges[i].last)
            return true;
    return false;
}

const char *
next_char(const Parser *parser, const char *at)
{
    if (at >= parser->end)
        return parser->end;
    if (!IS_HIGHBIT_SET(*at))
        return at + 1;

    ptrdiff_t length = pg_utf_mblen((const unsigned char *) at);

    return at + Min(length, parser->end - at);
}

pg_wchar
char_at(const Parser *parser, const char *at)
{
    if (!IS_HIGHBIT_SET(peek(parser, at)))
        return (unsigned char) peek(parser, at);
    if (pg_utf_mblen((const unsigned char *) at) > parser->end - at)
        return 0;
    return utf8_to_unicode((const unsigned char *) at);
}

static const char *
previous_char(const char *from, const char *at)
{
    do
        at--;
    while (at > from && (*at & 0xC0) == 0x80);
    return at;
}

pg_wchar
char_before(const Parser *parser, const char *at)
{
    return at > parser->start ? char_at(parser, previous_char(parser->start, at)) : 0;
}

bool
is_space_char(pg_wchar c)
{
    return c == ' ' || (c >= '\t' && c <= '\r') || in_ranges(c, wide_spaces, lengthof(wide_spaces));
}

bool
is_word_char(pg_wchar c)
{
    if (c < 0x80)
        return is_letter((char) c) || is_digit((char) c) || c == '_';
    return !in_ranges(c, wide_punctuation, lengthof(wide_punctuation));
}

const char *
skip_word(const Parser *parser, const char *at)
{
    while (is_word_char(char_at(parser, at)))
        at = next_char(parser, at);
    return at;
}

const char *
skip_spaces(const Parser *parser, const char *at)
{
    while (is_space_char(char_at(parser, at)))
        at = next_char(parser, at);
    return at;
}

const char *
skip_spaces_in_line(const Parser *parser, const char *at)
{
    while (!is_newline(peek(parser, at)) && is_space_char(char_at(parser, at)))
        at = next_char(parser, at);
    return at;
}

const char *
trim_spaces(const Parser *parser, const char *from, const char *at)
{
    while (at > from && is_space_char(char_before(parser, at)))
        at = previous_char(from, at);
    return at;
}

const char *
line_end(const Parser *parser, const char *at)
{
    while (at = skip_to_control_or(at, parser->end, '\n'), at < parser->end && !is_newline(*at))
        at++;
    return at;
}

bool
spans_lines(const char *from, const char *to)
{
    return memchr(from, '\n', to - from) != nullptr || memchr(from, '\r', to - from) != nullptr;
}

const char *
after_separator(const Parser *parser, const char *at, char separator)
{
    if (peek(parser, at) == separator)
        return at + 1;
    return looking_at(parser, at, separator == ',' ? "\uFF0C" : "\uFF1A") ? at + 3 : nullptr;
}

/* "#fff," and "#12" may be values that lack their quotes, so a hash needs words after it. */
static bool
starts_hash_comment(const Parser *parser, const char *at)
{
    const char *word = at + 1;

    if (word == parser->end || is_space_char(char_at(parser, word)) || is_one_of(*word, "#!\"'"))
        return true;
    if (is_digit(*word))
        return false;

    const char *after = skip_word(parser, word);

    if (peek(parser, after) == ':')
        after++;
    return peek(parser, after) == ' ' && is_word_char(char_at(parser, after + 1));
}

bool
starts_comment(const Parser *parser, const char *at)
{
    if (peek(parser, at) == '/')
        return is_one_of(peek(parser, at + 1), "/*");
    return peek(parser, at) == '#' && starts_hash_comment(parser, at);
}

const char *
comment_end(const Parser *parser, const char *at)
{
    if (!looking_at(parser, at, "/*"))
        return line_end(parser, at);
    for (at += 2; at < parser->end; at++)
        if (looking_at(parser, at, "*/"))
            return at + 2;
    return nullptr;
}

bool
starts_fence(const Parser *parser, const char *at)
{
    return looking_at(parser, at, "```") || looking_at(parser, at, "~~~");
}

bool
starts_ellipsis(const Parser *parser, const char *at)
{
    return looking_at(parser, at, "...") || looking_at(parser, at, "\u2026");
}

const char *
skip_unusual_blanks(Parser *parser, const char *at)
{
    for (;;) {
        CHECK_FOR_INTERRUPTS();
        if (is_space(peek(parser, at))) {
            at++;
        } else if (is_space_char(char_at(parser, at))) {
            parser->fixes |= FIX_WHITESPACE;
            at = next_char(parser, at);
        } else if (starts_comment(parser, at)) {
            if (starts_ellipsis(parser, skip_spaces_in_line(parser, at + (*at == '#' ? 1 : 2))))
                parser_reject(parser, at, CAUSE_AMBIGUOUS, "a comment says that data was left out");
            parser->fixes |= FIX_COMMENT;
            at = comment_end(parser, at);
            if (at == nullptr)
                return parser->end;
        } else {
            return at;
        }
    }
}
