/* Whether an extracted record says only what its source text says. */
#pragma once

#include "json/value.h"

/* How many of the record's strings, numbers and booleans are not found in the source. */
extern int count_invented_values(JValue record, const char *source);
