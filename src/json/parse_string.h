/* Strings in quotes of any kind: where they end, and which quotes inside them are text. */
#pragma once

#include "json/parse_state.h"

/* Whether a quote stands here, perhaps after one of Python's prefixes. */
extern bool starts_string(const Parser *parser, const char *at);
extern const char *read_string(Parser *parser, const char *at, Place place);

/* Whether a key and its colon stand here. */
extern bool starts_member(const Parser *parser, const char *at);
