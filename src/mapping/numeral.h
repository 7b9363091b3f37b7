/* Decimal numbers as plain text: our own grammar, since the server's also takes 0x1F and 1_000. */
#pragma once

#include "json/value.h"

/* A numeral is -?DIGITS(.DIGITS)? with no needless leading zero. These return NULL for none. */

/* A number's own digits, or a string that can only be read as that numeral. */
extern char *numeral_from_value(JValue value);
/* A string with a known decimal mark; it may have a plus, leading zeros and groups of three. */
extern char *numeral_from_marked(JValue string, char mark);

/* Multiplies by a power of ten, keeping every digit. */
extern char *numeral_shift(const char *numeral, int places);
/* Drops a fraction of zeros, in place. */
extern char *numeral_trim(char *numeral);

extern JValue numeral_to_number(const char *numeral);
