/* The parts of the validator that errors and shapes share. */
#pragma once

#include "schema/node.h"

/* Brackets the calls below. Results are remembered by address, so the value must stay put. */
extern void run_begin(Schema *schema, JValue value);
extern void run_end(Schema *schema);

/* The name of the limit that the payload is past, or NULL. */
extern const char *payload_limit(JValue payload);
extern bool nests_deeper_than(JValue value, uint32 levels);

extern bool node_accepts(Schema *schema, SchemaNode *node, JValue value);

/* Which of the node's keywords fail, among those that need no subschema and name no key. */
extern KeywordSet node_failures(Schema *schema, const SchemaNode *node, JValue value);

extern bool run_pattern(Schema *schema, Pattern *pattern, JValue text);
extern uint32 count_contained(Schema *schema, const ArrayRules *rules, JValue array);

/* The branch that applies, for a choice that is no union. */
extern int choice_decide(Schema *schema, const Choice *choice, JValue value);

/* unevaluated.c: for each member or item, whether the node or what it applies looked at it. */
extern bool *find_evaluated(Schema *schema, SchemaNode *node, JValue container);

/* The unevaluatedProperties or unevaluatedItems that concerns this value, or NULL. */
static inline SchemaNode *
node_for_unevaluated(const SchemaNode *node, JValue value)
{
    if (value.type == J_OBJECT && node->object != NULL)
        return node->object->unevaluated;
    return value.type == J_ARRAY && node->array != NULL ? node->array->unevaluated : NULL;
}
