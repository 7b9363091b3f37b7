/* The parts of the validator that errors and shapes share. */
#pragma once

#include "schema/node.h"

/* How often a payload's bytes may go to subschemas that overlap before that looks runaway. */
constexpr int PASSES_BEFORE_MEMO = 32;
constexpr int COST_OF_A_VISIT = 16;

/* jsonb spends a header and an entry on every level. */
constexpr int MIN_BYTES_PER_LEVEL = 8;

/* run.c */
extern Outcome evaluate_once(Schema *schema, SchemaNode *node, JValue value, Evaluator evaluate);
/* `visit` is not 0, and tells apart values that share an address because they take no bytes. */
extern bool run_is_first_visit(Schema *schema, const SchemaNode *node, JValue value, uint64 visit);
extern void run_forget(Run *run);
extern const char *large_payload_limit(JValue payload);
extern bool nests_deeper_than(JValue value, uint32 levels);

/* The name of the limit that the payload is past, or NULL. */
static inline const char *
payload_limit(JValue payload)
{
    return payload.length > MAX_PAYLOAD_DEPTH * MIN_BYTES_PER_LEVEL ? large_payload_limit(payload)
                                                                    : nullptr;
}

static inline void
run_end(Schema *schema)
{
    if (unlikely(schema->run.memo_context != nullptr))
        run_forget(&schema->run);
}

/* A run brackets the calls below. Results are remembered by address, so the value must stay put. */
static inline void
run_begin(Schema *schema, JValue value)
{
    /* An error may have cut the last run short. */
    run_end(schema);
    schema->run.allowance = ((int64) value.length + 256) * PASSES_BEFORE_MEMO;
    schema->run.patterns = (PatternBudget) {};
}

static inline bool
run_pattern(Schema *schema, Pattern *pattern, JValue text)
{
    return pattern_matches(pattern, text, &schema->run.patterns);
}

/* validate.c */
extern bool node_accepts(Schema *schema, SchemaNode *node, JValue value);
extern uint32 count_contained(Schema *schema, const ArrayRules *rules, JValue array);

/* The branch that applies, for a choice that is no union. */
extern int choice_decide(Schema *schema, const Choice *choice, JValue value);

/* unevaluated.c: for each member or item, whether the node or what it applies looked at it. */
extern bool *find_evaluated(Schema *schema, SchemaNode *node, JValue container);

/* The unevaluatedProperties or unevaluatedItems that concerns this value, or NULL. */
static inline SchemaNode *
node_for_unevaluated(const SchemaNode *node, JValue value)
{
    if (value.type == J_OBJECT && node->object != nullptr)
        return node->object->unevaluated;
    return value.type == J_ARRAY && node->array != nullptr ? node->array->unevaluated : nullptr;
}
