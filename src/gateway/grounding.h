/* Whether an extracted record says only what its source text says. */
#pragma once

#include "json/value.h"

/* Whether each of the record's strings, numbers and booleans is found in the text. */
extern bool record_is_grounded(JValue record, const char *text);
