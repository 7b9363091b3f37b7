/* What stands without quotes: literals, calls such as Decimal('1.5'), and bare keys. */
#pragma once

#include "json/parse_state.h"

extern const char *read_word(Parser *parser, const char *at, Place place);
extern const char *read_bare_key(Parser *parser, const char *at);

/* Returns `at` when no bare key starts there. */
extern const char *skip_bare_key(const Parser *parser, const char *at);
/* Whether a literal or a known call starts here, and not some other word. */
extern bool starts_known_word(const Parser *parser, const char *at);
extern bool starts_scalar(const Parser *parser, const char *at);
