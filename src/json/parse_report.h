/* What the entry points for one document and for many have in common. */
#pragma once

#include "json/parse_state.h"

typedef struct TextPosition {
    const char *at;
    int line;
    int column;
} TextPosition;

extern TextPosition first_position(const char *text, size_t length);
extern void advance_position(TextPosition *position, const char *to, const char *end);

/* read_text(), unless the text is longer than a payload may be. */
extern void read_limited_text(Parser *parser, Reading *reading);

/* `from` is any position before the fault, and `end` the end of the whole text. */
extern void report_reading(const Reading *reading, TextPosition from, const char *end,
                           ParseResult *result);
