/* Fuses the parts of an allOf over objects into one node, so that the keys are read once. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/validate.h"

/* Fusing takes time in proportion to the parts times their properties. */
constexpr int MAX_PARTS_FUSED = 64;

#define KEYWORDS_THAT_STAY_APART                                                                   \
    (KEYWORD_RANGE(KW_ENUM, KW_CONST) | KEYWORD_BIT(KW_NOT) | KEYWORD_BIT(KW_PROPERTY_NAMES) |     \
     KEYWORD_BIT(KW_PATTERN_PROPERTIES))

typedef struct Fusion {
    Schema *schema;
    uint64 walk;
    List *rules; /* of ObjectRules */
    List *apart; /* nodes that take a pass of their own */
    List *choices;
} Fusion;

static void
gather(Fusion *fusion, SchemaNode *node)
{
    ListCell *cell;

    if (!node_is_new_to_walk(node_ready(fusion->schema, node), fusion->walk))
        return;
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    /* That keyword must see the subschemas beneath it, and no others. */
    if (node_has(node, KW_UNEVALUATED_PROPERTIES)) {
        fusion->apart = lappend(fusion->apart, node);
        return;
    }
    if (!(node->types & TYPE_OBJECT) || (node->keywords & KEYWORDS_THAT_STAY_APART) ||
        (node->object != nullptr && list_length(fusion->rules) == MAX_PARTS_FUSED))
        fusion->apart = lappend(fusion->apart, node->all_of == NIL && node->choices == NIL
                                                   ? node
                                                   : node_like(fusion->schema, node, NIL, NIL));
    else if (node->object != nullptr)
        fusion->rules = lappend(fusion->rules, node->object);
    fusion->choices = list_concat(fusion->choices, node->choices);
    foreach (cell, node->all_of)
        gather(fusion, lfirst(cell));
}

/* What the parts together ask of a key's value, or of any other key's when it is absent; or NULL.
 */
static SchemaNode *
node_for_key(Schema *schema, const List *parts, JValue key)
{
    List *nodes = NIL;
    ListCell *cell;

    foreach (cell, parts) {
        const ObjectRules *rules = lfirst(cell);
        const Property *property = key.type == J_STRING ? object_property(rules, key) : nullptr;

        if (property != nullptr && property->node != nullptr)
            nodes = lappend(nodes, property->node);
        else if (rules->additional != nullptr)
            nodes = lappend(nodes, rules->additional);
    }
    CHECK_FOR_INTERRUPTS();
    return nodes != NIL ? node_for_all(schema, nodes) : nullptr;
}

static ObjectRules *
fuse_rules(Schema *schema, const List *parts)
{
    int capacity = 0;
    ListCell *cell;

    foreach (cell, parts)
        capacity += ((const ObjectRules *) lfirst(cell))->property_count;

    ObjectRules *fused = object_rules_create(capacity);

    foreach (cell, parts) {
        const ObjectRules *rules = lfirst(cell);

        fused->min_count = Max(fused->min_count, rules->min_count);
        fused->max_count = Min(fused->max_count, rules->max_count);
        fused->required_with = list_concat(fused->required_with, rules->required_with);
        for (int i = 0; i < rules->property_count; i++)
            object_rules_add(fused, rules->properties[i].name, rules->properties[i].required);
    }
    object_rules_sort(fused);
    schema->shortcut_size += capacity;
    for (int i = 0; i < fused->property_count; i++)
        fused->properties[i].node = node_for_key(schema, parts, fused->properties[i].name);
    fused->additional = node_for_key(schema, parts, JVALUE_ABSENT);
    return fused;
}

SchemaNode *
node_fuse_for_objects(Schema *schema, SchemaNode *node)
{
    if (node->all_of == NIL || node_has(node, KW_UNEVALUATED_PROPERTIES) ||
        !has_room_for_shortcuts(schema, 1))
        return node;

    MemoryContext caller = MemoryContextSwitchTo(schema->context);
    Fusion fusion = {.schema = schema, .walk = ++schema->step_count};

    gather(&fusion, node);
    node = node_create(schema);
    if (fusion.rules != NIL) {
        node->keywords = KEYWORD_BIT(KW_PROPERTIES);
        node->object = list_length(fusion.rules) == 1 ? linitial(fusion.rules)
                                                      : fuse_rules(schema, fusion.rules);
    }
    node->all_of = fusion.apart;
    node->choices = fusion.choices;
    node_finish(node);
    schema->shortcut_size += 1 + list_length(fusion.apart) + list_length(fusion.choices);
    list_free(fusion.rules);
    MemoryContextSwitchTo(caller);
    return node;
}
