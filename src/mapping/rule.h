/* A rule moves the value at one path to another, through a conversion from a closed list. */
#pragma once

#include "json/value.h"
#include "nodes/pg_list.h"

typedef struct Rule {
    /*
     * JSON Pointers, in which `*` is every item of an array or entry of a map, and "" the whole
     * payload. `from` is a path in the payload as it arrives, or as other rules leave it.
     */
    const char *from;
    const char *to; /* NULL sets the key aside */
    /*
     * Lossless: none, number, string, boolean, case (an enum's letter case), wrap, unwrap (a
     * scalar and a one-element array), json (JSON inside a string).
     * For a person to approve: scale:N, epoch:s, epoch:ms, to_epoch:s, to_epoch:ms, date:PATTERN,
     * decimal:. and decimal:, (the mark is known), enum:{"old": "new"}.
     */
    const char *convert;
    int64 mapping_id; /* 0 for a rule that no stored mapping has */
    bool approved;    /* a person declared or approved it */
} Rule;

extern Rule *rule_make(const char *from, const char *to, const char *convert);

/* Compares from, to and convert. */
extern bool rule_equal(const Rule *a, const Rule *b);
extern bool rules_contain(const List *rules, const Rule *rule);

/* Reads [{"from", "to", "convert"}, …]. For a malformed one, returns NIL and sets *problem. */
extern List *rules_from_json(JValue array, const char **problem);
extern Jsonb *rules_to_jsonb(const List *rules);
