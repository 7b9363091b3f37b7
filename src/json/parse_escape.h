/* Backslash escapes of JSON, Python and JavaScript, and backslashes that are not escapes. */
#pragma once

#include "json/parse_state.h"

typedef enum Dialect {
    DIALECT_JSON,
    DIALECT_SCRIPT,  /* single quotes: Python or JavaScript */
    DIALECT_UNICODE, /* u'…' */
    DIALECT_BYTES,   /* b'…' */
    DIALECT_RAW,     /* r'…' */
    DIALECT_PATH     /* C:\… */
} Dialect;

/* Pushes the string whose content, without its quotes, is from `at` to `end`. */
extern void push_decoded_string(Parser *parser, const char *at, const char *end, Dialect dialect);

/* Whether a backslash starts something that neither JSON nor the dialect's repr() would write. */
extern bool has_invalid_escape(Parser *parser, const char *at, const char *end, Dialect dialect);
