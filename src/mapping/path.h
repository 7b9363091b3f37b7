/*
 * The paths of rules: JSON Pointers in which the segment `*` is every item of an array or entry of
 * a map. Beside the usual ~0 and ~1, the segment ~2 is a key that is literally "*".
 */
#pragma once

#include "json/value.h"

#define SEGMENT_WILDCARD JVALUE_ABSENT

typedef struct Path {
    JValue *segments; /* unescaped keys, or SEGMENT_WILDCARD */
    int depth;        /* 0 for the whole payload */
} Path;

static inline bool
segment_is_wildcard(JValue segment)
{
    return segment.type == J_ABSENT;
}

extern bool segment_equal(JValue a, JValue b);

/* False for text that is no pointer, or that is deeper than a payload may be. */
extern bool path_parse(const char *text, Path *path);

/* The text of a path one segment longer. The segment is a key, or SEGMENT_WILDCARD. */
extern char *path_append(const char *parent, JValue segment);

extern int path_count_wildcards(Path path);

/* Whether the path is the ancestor itself or lies under it. */
extern bool path_is_within(const char *path, const char *ancestor);

/* Whether the path leads to something in the value, or into a string, which may hold JSON. */
extern bool path_may_exist(Path path, JValue value);
