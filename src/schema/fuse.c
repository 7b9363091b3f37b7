/* Fuses the parts of an allOf over objects into one node, so that the keys are read once. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/validate.h"

/* Fusing takes time in proportion to the parts times their properties. */
#define MAX_PARTS_FUSED 64

#define KEYWORDS_THAT_STAY_APART                                                                   \
    (KEYWORD_RANGE(KW_ENUM, KW_CONST) | KEYWORD_BIT(KW_NOT) | KEYWORD_BIT(KW_PROPERTY_NAMES) |     \
     KEYWORD_BIT(KW_PATTERN_PROPERTIES) | KEYWORD_BIT(KW_UNEVALUATED_PROPERTIES))

/* What the parts together ask of a key's value, or of any other key's when it is absent. */
static SchemaNode *
node_for_key(Schema *schema, const List *parts, JValue key)
{
    List *nodes = NIL;
    ListCell *cell;

    foreach (cell, parts) {
        const ObjectRules *rules = ((SchemaNode *) lfirst(cell))->object;

        if (rules == NULL)
            continue;

        const Property *property = key.type == J_STRING ? object_property(rules, key) : NULL;

        if (property != NULL && property->node != NULL)
            nodes = lappend(nodes, property->node);
        else if (rules->additional != NULL)
            nodes = lappend(nodes, rules->additional);
    }
    return node_for_all(schema, nodes);
}

static ObjectRules *
fuse_rules(Schema *schema, const List *parts, int capacity)
{
    ObjectRules *fused = object_rules_create(capacity);
    ListCell *cell;

    foreach (cell, parts) {
        const ObjectRules *rules = ((SchemaNode *) lfirst(cell))->object;

        if (rules == NULL)
            continue;
        fused->min_count = Max(fused->min_count, rules->min_count);
        fused->max_count = Min(fused->max_count, rules->max_count);
        fused->required_with = list_concat(fused->required_with, rules->required_with);
        for (int i = 0; i < rules->property_count; i++)
            object_rules_add(fused, rules->properties[i].name, rules->properties[i].required);
    }
    object_rules_sort(fused);
    for (int i = 0; i < fused->property_count; i++)
        fused->properties[i].node = node_for_key(schema, parts, fused->properties[i].name);
    fused->additional = node_for_key(schema, parts, JVALUE_ABSENT);
    if (node_accepts_anything(schema, fused->additional))
        fused->additional = NULL;
    return fused;
}

SchemaNode *
node_fuse_for_objects(Schema *schema, SchemaNode *node)
{
    List *parts = node_parts(schema, node);
    int capacity = 0;
    int with_rules = 0;
    bool fusible = list_length(parts) <= MAX_PARTS_FUSED;
    ListCell *cell;

    foreach (cell, parts) {
        const SchemaNode *part = lfirst(cell);

        fusible &= (part->types & TYPE_OBJECT) && !(part->keywords & KEYWORDS_THAT_STAY_APART);
        with_rules += part->object != NULL;
        capacity += part->object != NULL ? part->object->property_count : 0;
    }
    if (fusible && with_rules > 1) {
        MemoryContext caller = MemoryContextSwitchTo(schema->context);

        node = node_create(schema);
        node->object = fuse_rules(schema, parts, capacity);
        node->keywords = KEYWORD_BIT(KW_PROPERTIES);
        foreach (cell, parts)
            node->choices = list_concat(node->choices, ((SchemaNode *) lfirst(cell))->choices);
        node_finish(node);
        MemoryContextSwitchTo(caller);
    }
    list_free(parts);
    return node;
}
