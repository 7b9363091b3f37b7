/* Equality of JSON values: key order does not matter, and 1.0 equals 1. */
#pragma once

#include "json/value.h"

extern bool jvalue_equal(JValue a, JValue b);
/* Equal values hash alike. Held rows store this hash, so a release must not change it. */
extern uint64 jvalue_hash(JValue value);
