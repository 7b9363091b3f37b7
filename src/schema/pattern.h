/* The regular expressions of `pattern` and patternProperties. */
#pragma once

#include "json/value.h"
#include "stated_limits.h"

typedef struct Pattern Pattern;

/* NULL for a sound pattern. Habits of other dialects such as (?i) are allowed. */
extern const char *pattern_problem(JValue source);

/* Compiled on first use, and freed with the current memory context. */
extern Pattern *pattern_create(JValue source);
extern JValue pattern_source(const Pattern *pattern);

/* For all the strings of one payload together. It starts as zeroes. */
typedef struct PatternBudget {
    int64 steps_spent;
    const char *limit; /* its name, once it is passed */
} PatternBudget;

/* Past the limit, the payload is decided: this returns false and spends no more time. */
extern bool pattern_matches(Pattern *pattern, JValue text, PatternBudget *budget);

/* pattern_syntax.c: the same pattern for PCRE2. NULL, with the problem, if there is none. */
extern char *pattern_translate(JValue source, const char **problem);

/* pattern_simple.c: runs of ASCII classes, such as ^SKU-[0-9]{6}$, which need no engine. */
typedef struct SimplePattern SimplePattern;

/* NULL for a pattern of any other kind. */
extern SimplePattern *simple_pattern_parse(JValue source);
extern bool simple_pattern_matches(const SimplePattern *pattern, JValue text);
