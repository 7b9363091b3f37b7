/* Compiles rules together with a schema, and applies them to payloads. */
#pragma once

#include "mapping/rule.h"
#include "schema/shape.h"

/*
 * Why the rule cannot be used with this schema, as a lower-case phrase, or NULL: a malformed path
 * or conversion, wildcards that do not pair up, or a `to` that the schema does not have. With a
 * NULL schema, only the rule's form is judged.
 */
extern const char *rule_problem(const Rule *rule, Schema *schema);

typedef struct RuleSet RuleSet;

/*
 * Allocates in the current context; the Rules must live as long. Left out are rules that are
 * malformed or lead nowhere in this schema, and set-asides that are not approved or that end in `*`
 * (the healer judges those). Without `coerce`, only approved rules convert.
 */
extern RuleSet *ruleset_compile(const List *rules, Schema *schema, bool coerce);

/* Whether a rule may find a second reading in a payload that is valid as it stands. */
extern bool ruleset_rereads_valid(const RuleSet *set);

typedef enum Obstacle {
    OBSTACLE_NONE,
    OBSTACLE_UNCONVERTIBLE, /* a conversion that the value needs fails, or its result does not fit
                             */
    OBSTACLE_CONFLICT,      /* different values for one place */
    OBSTACLE_TWO_READINGS   /* one value, and two results that both fit */
} Obstacle;

typedef struct Application {
    /* The very input when nothing changed. After an obstacle it is only good for diagnosis. */
    const Jsonb *payload;
    Rule **applied; /* distinct, in the order of the compiled list */
    int applied_count;
    bool filled; /* a value was converted, or reached a place that was absent or null */
    Obstacle obstacle;
    const char *obstacle_path; /* in the schema */
} Application;

/* Allocates the result, and some waste, in the current context. It does not validate the result. */
extern void ruleset_apply(RuleSet *set, const Jsonb *payload, Application *result);
