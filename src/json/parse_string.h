/* Strings in quotes of any kind: where they end, and which quotes inside them are text. */
#pragma once

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "json/parse_state.h"

/* Whether a quote stands here, perhaps after one of Python's prefixes. */
extern bool starts_string(const Parser *parser, const char *at);
extern const char *read_string(Parser *parser, const char *at, Place place);

/* Whether a key and its colon stand here. */
extern bool starts_member(const Parser *parser, const char *at);

/* Finds the next quote, backslash or control character, eight bytes at a time. */
static inline const char *
skip_plain_text(const char *at, const char *end, char quote)
{
    const uint64 ones = UINT64CONST(0x0101010101010101);

    for (; end - at >= 8; at += 8) {
        uint64 bytes;

        memcpy(&bytes, at, 8);
#ifdef WORDS_BIGENDIAN
        bytes = pg_bswap64(bytes);
#endif
        /* A subtraction borrows into the top bit of the first byte that is sought. */
        uint64 found = (((bytes ^ ones * quote) - ones) | ((bytes ^ ones * '\\') - ones) |
                        (bytes - ones * ' ')) &
                       ~bytes & ones * 0x80;

        if (found != 0)
            return at + pg_rightmost_one_pos64(found) / 8;
    }
    while (at < end && *at != quote && *at != '\\' && (unsigned char) *at >= ' ')
        at++;
    return at;
}
