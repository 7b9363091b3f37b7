/* Classes of characters, and what lies between tokens: spaces of any script and comments. */
#pragma once

#include "mb/pg_wchar.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "json/parse_state.h"

/* The character at a position, or zero past the end. */
extern pg_wchar char_at(const Parser *parser, const char *at);
/* The character that ends at a position, or zero at the start. */
extern pg_wchar char_before(const Parser *parser, const char *at);
extern const char *next_char(const Parser *parser, const char *at);

extern bool is_space_char(pg_wchar c);
/* A letter or digit of any script, or an underscore. */
extern bool is_word_char(pg_wchar c);

extern const char *skip_word(const Parser *parser, const char *at);
extern const char *skip_spaces(const Parser *parser, const char *at);
extern const char *skip_spaces_in_line(const Parser *parser, const char *at);
/* The position after the last character before `at` that is not a space. */
extern const char *trim_spaces(const Parser *parser, const char *from, const char *at);
extern const char *line_end(const Parser *parser, const char *at);
extern bool spans_lines(const char *from, const char *to);

/* The position after a comma or colon, full-width ones included, or NULL if there is none. */
extern const char *after_separator(const Parser *parser, const char *at, char separator);

extern bool starts_comment(const Parser *parser, const char *at);
/* NULL when the comment is never closed. */
extern const char *comment_end(const Parser *parser, const char *at);
extern bool starts_fence(const Parser *parser, const char *at);
extern bool starts_ellipsis(const Parser *parser, const char *at);

extern const char *skip_unusual_blanks(Parser *parser, const char *at);

/* Skips spaces and comments, and notes the fixes. */
static inline const char *
skip_blanks(Parser *parser, const char *at)
{
    for (; at < parser->end; at++) {
        signed char c = (signed char) *at;

        if (c > '/' || c == '"' || c == ',' || c == '\'')
            break;
        if (!is_space(c))
            return skip_unusual_blanks(parser, at);
    }
    return at;
}

/* Finds either of two ASCII characters, or a control character, eight bytes at a time. */
static inline const char *
skip_to_either(const char *at, const char *end, char one, char other)
{
    const uint64 ones = UINT64CONST(0x0101010101010101);

    for (; end - at >= 8; at += 8) {
        uint64 bytes;

        memcpy(&bytes, at, 8);
#ifdef WORDS_BIGENDIAN
        bytes = pg_bswap64(bytes);
#endif
        /* A subtraction borrows into the top bit of the first byte that is sought. */
        uint64 found = (((bytes ^ ones * one) - ones) | ((bytes ^ ones * other) - ones) |
                        (bytes - ones * ' ')) &
                       ~bytes & ones * 0x80;

        if (found != 0)
            return at + pg_rightmost_one_pos64(found) / 8;
    }
    while (at < end && *at != one && *at != other && (unsigned char) *at >= ' ')
        at++;
    return at;
}

static inline const char *
skip_to_control_or(const char *at, const char *end, char sought)
{
    return skip_to_either(at, end, sought, sought);
}
