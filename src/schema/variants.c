/*
 * Decides with one look-up all the conditions on the value of one key, as in
 * {"if": {"properties": {"kind": {"const": "card"}}}, "then": ...}.
 */
#include "compat.h"

#include "miscadmin.h"
#include "schema/validate.h"

/* What a node weighs beside a key or a choice. */
constexpr int SIZE_OF_A_VARIANT = 50;

#define ANNOTATIONS KEYWORD_RANGE(KW_SCHEMA, KW_DESCRIPTION)
#define LISTING_KEYWORDS KEYWORD_RANGE(KW_ENUM, KW_CONST)

typedef struct Variants {
    JValue key;
    NameTable listed; /* the strings that the conditions list */
    /* By JType for a tag that is no listed string, then one for each that is. Made when needed. */
    SchemaNode *nodes[FLEXIBLE_ARRAY_MEMBER];
} Variants;

#define FIRST_LISTED (J_ABSENT + 1)

static SchemaNode *
past_references(Schema *schema, SchemaNode *node)
{
    while (node_ready(schema, node)->forward != nullptr)
        node = node->forward;
    return node;
}

static bool
has_only(const SchemaNode *node, KeywordSet keywords)
{
    return !node->applies_others &&
           (node->keywords & ~(keywords | ANNOTATIONS | KEYWORD_BIT(KW_TYPE))) == 0;
}

/* The node that lists values, if the choice asks only whether one key has one of them; or NULL. */
static const SchemaNode *
find_lister(Schema *schema, const Choice *choice, JValue *key)
{
    if (choice->keyword != KW_IF)
        return nullptr;
    CHECK_FOR_INTERRUPTS();

    const SchemaNode *condition = past_references(schema, choice->condition);

    if (!has_only(condition, KEYWORD_BIT(KW_PROPERTIES) | KEYWORD_BIT(KW_REQUIRED)) ||
        condition->object == nullptr || condition->object->property_count != 1 ||
        condition->object->properties[0].node == nullptr)
        return nullptr;

    const SchemaNode *lister = past_references(schema, condition->object->properties[0].node);

    *key = condition->object->properties[0].name;
    return has_only(lister, LISTING_KEYWORDS) && (lister->keywords & LISTING_KEYWORDS) ? lister
                                                                                       : nullptr;
}

static const SchemaNode *
lister_for_key(Schema *schema, const Choice *choice, JValue wanted)
{
    JValue key;
    const SchemaNode *lister = find_lister(schema, choice, &key);

    return lister != nullptr && jkey_compare(key, wanted) == 0 ? lister : nullptr;
}

static Variants *
variants_create(Schema *schema, const List *choices, JValue key)
{
    int64 capacity = 0;
    int count = 0;
    ListCell *cell;

    foreach (cell, choices) {
        const SchemaNode *lister = lister_for_key(schema, lfirst(cell), key);

        capacity += lister != nullptr ? node_listed_values(lister).count : 0;
    }

    /* Many conditions may refer to one long enum. */
    if (!has_room_for_shortcuts(schema, capacity))
        return nullptr;

    Variants *variants =
        palloc0(offsetof(Variants, nodes) + (FIRST_LISTED + capacity) * sizeof(SchemaNode *));

    variants->key = key;
    variants->listed = name_table_create((int) capacity);
    foreach (cell, choices) {
        const SchemaNode *lister = lister_for_key(schema, lfirst(cell), key);
        ValueSet listed = lister != nullptr ? node_listed_values(lister) : (ValueSet){};

        for (int i = 0; i < listed.count; i++)
            if (listed.values[i].type == J_STRING)
                name_table_add(&variants->listed, listed.values[i], FIRST_LISTED + count++);
    }
    schema->shortcut_size += capacity;
    return variants;
}

void
node_find_variants(Schema *schema, SchemaNode *node)
{
    JValue key;
    ListCell *cell;

    /* That keyword needs to know which conditions held. */
    if (node_has(node, KW_UNEVALUATED_PROPERTIES))
        return;
    foreach (cell, node->choices) {
        if (find_lister(schema, lfirst(cell), &key) != nullptr) {
            MemoryContext caller = MemoryContextSwitchTo(schema->context);

            node->variants = variants_create(schema, node->choices, key);
            MemoryContextSwitchTo(caller);
            return;
        }
    }
}

static pg_noinline SchemaNode *
variant_create(Schema *schema, const SchemaNode *node, JValue object)
{
    MemoryContext caller = MemoryContextSwitchTo(schema->context);
    List *all_of = list_copy(node->all_of);
    List *undecided = NIL;
    ListCell *cell;

    foreach (cell, node->choices) {
        Choice *choice = lfirst(cell);

        if (lister_for_key(schema, choice, node->variants->key) == nullptr) {
            undecided = lappend(undecided, choice);
            continue;
        }

        SchemaNode *branch = list_nth(choice->branches, choice_decide(schema, choice, object));

        if (branch != schema->anything)
            all_of = lappend(all_of, branch);
    }
    schema->shortcut_size += SIZE_OF_A_VARIANT + list_length(all_of) + list_length(undecided);
    MemoryContextSwitchTo(caller);
    return node_like(schema, node, all_of, undecided);
}

SchemaNode *
node_variant_for(Schema *schema, SchemaNode *node, JValue object)
{
    Variants *variants = node->variants;
    JValue tag = jvalue_member(object, variants->key);
    int listed = tag.type == J_STRING ? name_table_find(&variants->listed, tag) : -1;
    SchemaNode **variant = &variants->nodes[listed >= 0 ? listed : (int) tag.type];

    /* Numbers and containers are not told apart here. */
    if (unlikely(*variant == nullptr) && tag.type != J_NUMBER && !jvalue_is_container(tag) &&
        has_room_for_shortcuts(schema, SIZE_OF_A_VARIANT))
        *variant = variant_create(schema, node, object);
    return *variant;
}
