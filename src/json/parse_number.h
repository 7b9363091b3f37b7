/* Numbers, read into the server's numeric format with every digit and their scale. */
#pragma once

#include "json/parse_state.h"

extern const char *read_number(Parser *parser, const char *at, Place place);
