/* Documents inside CSV quoting, backslash escaping, '…' or b'…'. */
#pragma once

#include "json/parse_state.h"

extern bool starts_wrapped_document(const Parser *parser, const char *at);

/* Returns the end of the wrapping, or NULL if that is unknown. */
extern const char *read_wrapped_document(Parser *parser, const char *at, Reading *reading);

/* For a text that is one Python string: b'42' is the document 42, and '42' may be. */
extern void look_inside_string(const Parser *parser, const char *at, Reading *reading);
