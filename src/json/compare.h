/* Equality of JSON values: key order does not matter, and 1.0 equals 1. */
#pragma once

#include "json/value.h"

extern bool jvalue_equal(JValue a, JValue b);
/* Equal values hash alike. */
extern uint64 jvalue_hash(JValue value);
