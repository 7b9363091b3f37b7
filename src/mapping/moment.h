/* Dates and times, read by a pattern or from an epoch, and written as RFC 3339 or an epoch. */
#pragma once

#include "mapping/convert.h"

typedef struct Moment {
    int64 seconds;       /* since 1970, on the clock as it was written */
    int offset;          /* of that clock, in seconds east of UTC */
    int64 fraction;      /* of a second, as the integer that its digits make */
    int fraction_digits; /* at most nine */
    bool has_time;
} Moment;

typedef struct DatePattern DatePattern;

extern DatePattern *date_pattern_parse(const char *text, const char **problem);

/* Refuses text that has the pattern's form and names an impossible date or time. */
extern Converted moment_read(const DatePattern *pattern, const char *text, Moment *moment);
extern Converted moment_read_rfc3339(const char *text, Moment *moment);
/* False outside the years 1 to 9999, or for a fraction finer than nanoseconds. */
extern bool moment_from_epoch(const char *seconds, Moment *moment);

/* The day as it was written, whatever the offset. */
extern char *moment_to_date(Moment moment);
/* In UTC, with Z; a fraction only where it is not zero. */
extern char *moment_to_date_time(Moment moment);
/* A numeral of seconds. */
extern char *moment_to_epoch(Moment moment);
