/* The grammar: objects, arrays and tuples, with the commas that they lack or have to spare. */
#pragma once

#include "json/parse_state.h"

/* Reads the value at `at`. Returns its end, also when it is refused, or NULL if that is unknown. */
extern const char *read_root(Parser *parser, const char *at, Reading *reading);
