/* Finds the members and items that are left to unevaluatedProperties and unevaluatedItems. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/dispatch.h"
#include "schema/validate.h"

/*
 * Subschemas that must hold are taken unseen: if one fails, so does the whole, and its keys are
 * not reported a second time as unevaluated.
 */
static List *
add_applied(Schema *schema, List *applied, SchemaNode *node, JValue value)
{
    ListCell *cell;

    if (list_member_ptr(applied, node))
        return applied;
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    applied = lappend(applied, node_ready(schema, node));
    foreach (cell, node->all_of)
        applied = add_applied(schema, applied, lfirst(cell), value);
    foreach (cell, node->choices) {
        Choice *choice = lfirst(cell);
        Candidates candidates;

        if (!choice_is_union(choice)) {
            int branch = choice_decide(schema, choice, value);

            if (choice->condition != nullptr && branch == 0)
                applied = add_applied(schema, applied, choice->condition, value);
            applied = add_applied(schema, applied, list_nth(choice->branches, branch), value);
            continue;
        }
        candidates_open(&candidates, schema, choice, value);
        for (int branch; (branch = candidates_next(&candidates)) >= 0;)
            if (node_accepts(schema, list_nth(choice->branches, branch), value))
                applied = add_applied(schema, applied, list_nth(choice->branches, branch), value);
    }
    return applied;
}

static bool
evaluates_key(Schema *schema, const ObjectRules *rules, JValue key)
{
    const Property *property = object_property(rules, key);
    ListCell *cell;

    if (rules->additional != nullptr || (property != nullptr && property->node != nullptr))
        return true;
    foreach (cell, rules->patterns)
        if (run_pattern(schema, ((PatternProperty *) lfirst(cell))->pattern, key))
            return true;
    return false;
}

static bool
evaluates_item(Schema *schema, const ArrayRules *rules, uint32 index, JValue item)
{
    return array_item_node(rules, index) != nullptr ||
           (rules->contains != nullptr && rules->contains_evaluates &&
            node_accepts(schema, rules->contains, item));
}

static void
mark_evaluated(Schema *schema, const SchemaNode *node, JValue container, bool *evaluated)
{
    JCursor cursor = jcursor_open(container);
    JValue key, child;

    if (container.type == J_OBJECT && node->object != nullptr) {
        for (uint32 i = 0; jcursor_next_member(&cursor, &key, &child); i++) {
            CHECK_FOR_INTERRUPTS();
            evaluated[i] = evaluated[i] || evaluates_key(schema, node->object, key);
        }
    } else if (container.type == J_ARRAY && node->array != nullptr) {
        for (uint32 i = 0; jcursor_next_item(&cursor, &child); i++) {
            CHECK_FOR_INTERRUPTS();
            evaluated[i] = evaluated[i] || evaluates_item(schema, node->array, i, child);
        }
    }
}

bool *
find_evaluated(Schema *schema, SchemaNode *node, JValue container)
{
    List *applied = add_applied(schema, NIL, node, container);
    bool *evaluated = palloc0(jvalue_count(container));
    ListCell *cell;

    foreach (cell, applied) {
        const SchemaNode *part = lfirst(cell);

        if (part != node && node_for_unevaluated(part, container) != nullptr) {
            memset(evaluated, true, jvalue_count(container));
            break;
        }
        mark_evaluated(schema, part, container, evaluated);
    }
    list_free(applied);
    return evaluated;
}
