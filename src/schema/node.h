/* The compiled form of a schema, private to this folder. */
#pragma once

#include "json/decimal.h"
#include "schema/formats.h"
#include "schema/keywords.h"
#include "schema/lookup.h"
#include "schema/pattern.h"
#include "schema/shape.h"
#include "utils/hsearch.h"

typedef struct SchemaNode SchemaNode;
typedef struct Resource Resource;
typedef struct Scope Scope;

/* Where a subschema stands, and what $dynamicRef means on the way that led to it. */
typedef struct Place {
    JValue value;
    Resource *resource;
    const Scope *scope;
} Place;

/* 0 for an invalid value; validate.c explains the bits of a valid one. */
typedef uint64 Outcome;

typedef Outcome (*Evaluator)(Schema *schema, SchemaNode *node, JValue value);

/* The node that decides values of one type, past references and unions, and the code for it. */
typedef struct Route {
    Evaluator evaluate;
    SchemaNode *node;
} Route;

typedef struct Property {
    NameEnds ends;
    JValue name;
    SchemaNode *node; /* NULL for a key that only `required` names */
    bool required;
    bool plain; /* its node is known to be the only rule for this key */
} Property;

typedef struct PatternProperty {
    Pattern *pattern;
    SchemaNode *node;
} PatternProperty;

typedef struct RequiredWith {
    Keyword keyword;
    JValue key;
    JValue others; /* an array of the keys that must come with it */
} RequiredWith;

typedef struct ObjectRules {
    NameTable by_name;
    Property *properties; /* in key order, and one more that matches no key */
    int property_count;
    uint32 required_count;
    uint32 min_count;
    uint32 max_count;
    List *patterns; /* of PatternProperty */
    SchemaNode *additional;
    SchemaNode *key_rule;
    List *required_with;
    SchemaNode *unevaluated;
    const struct KeyLayout *layouts;
    int layout_count;
} ObjectRules;

typedef struct ArrayRules {
    List *prefix;
    SchemaNode *rest;
    uint32 min_count;
    uint32 max_count;
    SchemaNode *contains;
    uint32 min_contains;
    uint32 max_contains;
    SchemaNode *unevaluated;
    Keyword prefix_keyword;
    Keyword rest_keyword;
    bool contains_evaluates;
} ArrayRules;

typedef struct NumberRules {
    Decimal bounds[KW_EXCLUSIVE_MAXIMUM - KW_MINIMUM + 1];
    JValue divisor;
} NumberRules;

typedef struct Enumeration {
    ValueSet values;
    NameTable strings; /* the same strings again, quicker to find */
} Enumeration;

/*
 * Subschemas of which only some apply: anyOf, oneOf, `if` (then and else), or a schema that
 * depends on a key (that schema, and one that accepts anything).
 */
typedef struct Choice {
    Keyword keyword;
    List *branches;
    SchemaNode *condition;
    JValue key;
    struct Dispatch *dispatch;
    SchemaNode *settled; /* stands among a shape's parts once a branch is chosen */
} Choice;

/* One subschema. Only `place` is set until node_ready() has seen it. */
struct SchemaNode {
    uint8 outright; /* a bit for each JType that is valid with no further look */
    uint8 unruled;  /* the TypeBits that it allows and has no keyword of its own for */
    uint8 types;    /* TypeBits */
    bool compiled;
    bool whole_numbers_only; /* in draft 4, 1.0 is no integer */
    bool applies_others;     /* it has all_of, choices, negated or an unevaluated keyword */
    uint32 min_length;
    uint32 max_length;
    KeywordSet keywords; /* those in force */
    Enumeration *enumeration;
    Pattern *pattern;
    FormatCheck format;
    NumberRules *number;
    ObjectRules *object;
    ArrayRules *array;
    Route routes[J_ABSENT]; /* by JType, found when a value of that type first comes */
    SchemaNode *forward;    /* the one subschema that this node only points to */
    JValue constant;
    List *all_of; /* the targets of references, then allOf */
    List *choices;
    SchemaNode *negated;
    struct Variants *variants;

    Place place;
    uint32 serial;
    uint64 last_walk;  /* the serial of the last walk over allOf that passed it */
    uint8 height;      /* of a node that combines others for a shape; 0 for a written one */
    uint8 check_state; /* of schema_check() */
    struct Outline *outline;
    struct View *view;
};

/* The state of one validation. */
typedef struct Run {
    int64 allowance; /* bytes that may still be looked at again before results are remembered */
    struct memo_hash *memo;
    MemoryContext memo_context;
    PatternBudget patterns;
} Run;

struct Schema {
    Run run;
    uint64 serial; /* from 1; no two schemas of one backend share it */
    SchemaNode *root;
    SchemaNode *anything;
    SchemaNode *nothing;
    const char *limit_reached;
    MemoryContext context;
    bool assert_formats;
    SchemaFinder find;
    void *find_arg;
    struct Document *document;
    HTAB *interned;
    uint32 node_count;
    uint64 step_count;
    int decision_count;
    int64 shortcut_size; /* the keys and choices of its fused nodes and variants */
    int scope_count;
    bool checking;
    List *nodes; /* while checking: every node made */
};

/* compile.c */
extern Schema *schema_create(const Jsonb *document, const char *name, SchemaFinder find, void *arg,
                             bool checking);
extern SchemaNode *node_create(Schema *schema);
extern void node_compile(Schema *schema, SchemaNode *node);
/* The node of a subschema that references may reach too. */
extern SchemaNode *node_shared(Schema *schema, Place place);
/* A compiled node that applies these and nothing else; the lists become its own. */
extern SchemaNode *node_applying(Schema *schema, List *all_of, List *any_of);

/* A compiled node for objects alone: the other's own keywords, with these in place of its own. */
extern SchemaNode *node_like(Schema *schema, const SchemaNode *other, List *all_of, List *choices);

/* Works out the shortcuts that the validator takes, and marks the node compiled. */
extern void node_finish(SchemaNode *node);
extern ObjectRules *object_rules_create(int capacity);
/* Returns the property, which may have been there already. Sort after the last. */
extern Property *object_rules_add(ObjectRules *rules, JValue name, bool required);
extern void object_rules_sort(ObjectRules *rules);

/* combine.c: one node for several. Equal combinations give the same node. The list is used up. */
extern SchemaNode *node_for_all(Schema *schema, List *nodes);
extern SchemaNode *node_for_any(Schema *schema, List *nodes);
/* The node and all that it applies without condition, compiled. */
extern List *node_parts(Schema *schema, SchemaNode *node);

/* fuse.c: a node that judges objects as this one does, in fewer passes; or this one. */
extern SchemaNode *node_fuse_for_objects(Schema *schema, SchemaNode *node);

/* variants.c: gives the node its variants, if it has conditions on the value of a key. */
extern void node_find_variants(Schema *schema, SchemaNode *node);
/* The node with those conditions decided as for this object, or NULL. Call within a run. */
extern SchemaNode *node_variant_for(Schema *schema, SchemaNode *node, JValue object);

/* validate.c: the evaluator of a route that is not known yet. */
extern Outcome evaluate_first(Schema *schema, SchemaNode *node, JValue value);

static inline SchemaNode *
node_ready(Schema *schema, SchemaNode *node)
{
    if (unlikely(!node->compiled))
        node_compile(schema, node);
    return node;
}

/* Fused nodes and variants can multiply. Past this, nodes are evaluated as they were written. */
static inline bool
has_room_for_shortcuts(const Schema *schema, int64 size)
{
    return schema->shortcut_size + size <= 200000;
}

/* Whether a walk, whose serial is a new step_count, meets this compiled node for the first time. */
static inline bool
node_is_new_to_walk(SchemaNode *node, uint64 walk)
{
    bool is_new = node->last_walk != walk;

    node->last_walk = walk;
    return is_new;
}

static inline bool
node_has(const SchemaNode *node, Keyword keyword)
{
    return (node->keywords & KEYWORD_BIT(keyword)) != 0;
}

static inline bool
node_accepts_anything(Schema *schema, SchemaNode *node)
{
    return node_ready(schema, node)->outright == PG_UINT8_MAX;
}

/* The keyword's value as it was written. */
static inline JValue
node_source(const SchemaNode *node, Keyword keyword)
{
    return jvalue_get(node->place.value, keyword_name(keyword));
}

/* The values of a node's const, or else of its enum. */
static inline ValueSet
node_listed_values(const SchemaNode *node)
{
    if (node_has(node, KW_CONST))
        return (ValueSet) {.values = unconstify(JValue *, &node->constant), .count = 1};
    return node->enumeration->values;
}

static inline bool
choice_is_union(const Choice *choice)
{
    return choice->keyword == KW_ANY_OF || choice->keyword == KW_ONE_OF;
}

static inline const Property *
object_property(const ObjectRules *rules, JValue key)
{
    int index = name_table_find(&rules->by_name, key);

    return index < 0 ? nullptr : &rules->properties[index];
}

static inline SchemaNode *
array_item_node(const ArrayRules *rules, uint32 index)
{
    return index < (uint32) list_length(rules->prefix) ? list_nth(rules->prefix, (int) index)
                                                       : rules->rest;
}

static inline uint32
type_bits_of(JType type)
{
    static const uint8 bits[] = {[J_NUMBER] = TYPE_NUMBER, [J_STRING] = TYPE_STRING,
                                 [J_FALSE] = TYPE_BOOLEAN, [J_TRUE] = TYPE_BOOLEAN,
                                 [J_NULL] = TYPE_NULL,     [J_ARRAY] = TYPE_ARRAY,
                                 [J_OBJECT] = TYPE_OBJECT, [J_ABSENT] = 0};

    return bits[type];
}

static inline uint32
type_bit_of(JValue value)
{
    if (value.type == J_NUMBER)
        return decimal_is_integer(decimal_from(value)) ? TYPE_INTEGER : TYPE_FRACTION;
    return type_bits_of(value.type);
}
