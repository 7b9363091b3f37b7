/* Validates jsonb against compiled nodes. This is the hot path: it builds no path or message. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/assertions.h"
#include "schema/dispatch.h"
#include "schema/key_layout.h"

/*
 * The outcome of a valid value has PASSED and what was learned about its keys, in a form that OR
 * combines over all the subschemas that apply to it.
 */
#define FAILED UINT64CONST(0)
#define PASSED UINT64CONST(1)
#define STRAYS_BELOW (PASSED << 1)
#define NAMES_FIELDS (PASSED << 2)
/* A key is named by `required` alone, which does not make it evaluated. */
#define NAMES_UNEVALUATED (PASSED << 3)
/* A bit for each key, set when it is named. The last stands for all the later keys together. */
constexpr int FIRST_KEY_BIT = 4;
#define ALL_KEYS_NAMED (ALL_BITS << FIRST_KEY_BIT)

constexpr int KNOWN_STRINGS = 4096;
constexpr int KNOWN_STRING_BYTES = 32;

typedef struct KnownString {
    uint64 schema_serial; /* not an address, which a later schema may get */
    uint32 node_serial;
    uint8 length;
    bool passed;
    NameEnds ends;
    char text[KNOWN_STRING_BYTES];
} KnownString;

static KnownString known_strings[KNOWN_STRINGS];

static pg_attribute_always_inline Outcome
evaluate(Schema *schema, SchemaNode *node, JValue value)
{
    const Route *route = &node->routes[value.type];

    return node->outright & (1 << value.type) ? PASSED
                                              : route->evaluate(schema, route->node, value);
}

bool
node_accepts(Schema *schema, SchemaNode *node, JValue value)
{
    CHECK_FOR_INTERRUPTS();
    schema->run.allowance -= value.length;
    return evaluate(schema, node, value) != FAILED;
}

static inline bool
has_strays(Outcome outcome)
{
    return (outcome & STRAYS_BELOW) ||
           ((outcome & NAMES_FIELDS) && (outcome & ALL_KEYS_NAMED) != ALL_KEYS_NAMED);
}

/* Evaluates a member or an item, and notes its strays in the outcome of its container. */
static pg_attribute_always_inline bool
child_passes(Schema *schema, SchemaNode *node, JValue child, Outcome *container)
{
    Outcome outcome = evaluate(schema, node, child);

    if (likely(outcome == PASSED))
        return true;
    if (has_strays(outcome))
        *container |= STRAYS_BELOW;
    return outcome != FAILED;
}

/* What `properties` leaves to do for a member. With ALL_KEYS_NAMED, it is no stray. */
static pg_noinline Outcome
evaluate_other_member(Schema *schema, const ObjectRules *rules, Property *property, JValue key,
                      JValue value)
{
    Outcome outcome = PASSED;
    bool matched = false;
    ListCell *cell;

    CHECK_FOR_INTERRUPTS();
    if (rules->key_rule != nullptr && evaluate(schema, rules->key_rule, key) == FAILED)
        return FAILED;
    foreach (cell, rules->patterns) {
        const PatternProperty *rule = lfirst(cell);

        if (run_pattern(schema, rule->pattern, key)) {
            if (!child_passes(schema, rule->node, value, &outcome))
                return FAILED;
            matched = true;
        }
    }
    if (matched)
        return outcome | ALL_KEYS_NAMED;
    if (property != nullptr && property->node != nullptr) {
        property->plain = schema->run.patterns.limit == nullptr;
        return PASSED | ALL_KEYS_NAMED;
    }
    if (rules->additional == nullptr || node_accepts_anything(schema, rules->additional))
        return property != nullptr ? PASSED | ALL_KEYS_NAMED | NAMES_UNEVALUATED : PASSED;
    return child_passes(schema, rules->additional, value, &outcome) ? outcome | ALL_KEYS_NAMED
                                                                    : FAILED;
}

static bool
has_dependent_keys(const ObjectRules *rules, JValue object)
{
    ListCell *cell;

    foreach (cell, rules->required_with) {
        const RequiredWith *rule = lfirst(cell);
        JCursor others = jcursor_open(rule->others);
        JValue other;

        if (jvalue_member(object, rule->key).type == J_ABSENT)
            continue;
        while (jcursor_next_item(&others, &other))
            if (jvalue_member(object, other).type == J_ABSENT)
                return false;
    }
    return true;
}

/* Keys and properties are in the same order, so the next property is tried before the table. */
static pg_attribute_always_inline Property *
next_property(const ObjectRules *rules, Property *expected, JValue key)
{
    NameEnds ends = key_ends(key);

    if (names_equal(expected->name, expected->ends, key, ends))
        return expected;

    int index = name_table_probe_ends(&rules->by_name, key, ends)->index;

    return index < 0 ? nullptr : &rules->properties[index];
}

static pg_noinline Outcome
evaluate_members(Schema *schema, ObjectRules *rules, JValue object)
{
    JCursor cursor = jcursor_open((JValue){object.data, object.length, J_OBJECT});
    Property *expected = rules->properties;
    Outcome outcome = PASSED | ALL_KEYS_NAMED | (rules->property_count > 0 ? NAMES_FIELDS : 0);
    uint32 missing = rules->required_count;
    bool is_plain = true;
    JValue key, value;

    if (cursor.count < missing || object_failures(rules, object) != 0)
        return FAILED;
    while (jcursor_next_member(&cursor, &key, &value)) {
        Property *property = next_property(rules, expected, key);
        Outcome other = PASSED;

        if (likely(property != nullptr)) {
            expected = property + 1;
            missing -= property->required;
            if (likely(property->node != nullptr) &&
                !child_passes(schema, property->node, value, &outcome))
                return FAILED;
            if (likely(property->plain))
                continue;
        }
        if (property != nullptr || rules->additional != nullptr || rules->patterns != NIL ||
            rules->key_rule != nullptr) {
            other = evaluate_other_member(schema, rules, property, key, value);
            is_plain = false;
        }
        if (other == FAILED)
            return FAILED;
        outcome |= other & (STRAYS_BELOW | NAMES_UNEVALUATED);
        if (!(other & ALL_KEYS_NAMED))
            outcome &= ~(PASSED << Min(FIRST_KEY_BIT + cursor.index - 1, 63));
    }
    if (missing > 0 || (rules->required_with != NIL && !has_dependent_keys(rules, object)))
        return FAILED;
    if (is_plain && cursor.count >= MIN_LAYOUT_KEYS && rules->layout_count < MAX_KEY_LAYOUTS)
        key_layout_add(schema, rules, object, outcome & ~STRAYS_BELOW);
    return outcome;
}

static Outcome
evaluate_object(Schema *schema, SchemaNode *node, JValue object)
{
    JCursor cursor = jcursor_open((JValue){object.data, object.length, J_OBJECT});
    const KeyLayout *layout = key_layout_find(node->object, &cursor);

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    if (layout == nullptr)
        return evaluate_members(schema, node->object, object);

    Outcome outcome = layout->outcome;

    for (JValue value; jcursor_next_item(&cursor, &value);)
        if (!child_passes(schema, layout->nodes[cursor.index - 1], value, &outcome))
            return FAILED;
    return outcome;
}

uint32
count_contained(Schema *schema, const ArrayRules *rules, JValue array)
{
    JCursor cursor = jcursor_open(array);
    uint32 enough =
        rules->max_contains == PG_UINT32_MAX ? rules->min_contains : rules->max_contains + 1;
    uint32 found = 0;
    JValue item;

    enough = Max(enough, rules->min_contains);
    while (found < enough && jcursor_next_item(&cursor, &item))
        found += node_accepts(schema, rules->contains, item);
    return found;
}

static Outcome
evaluate_array(Schema *schema, SchemaNode *node, JValue array)
{
    const ArrayRules *rules = node->array;
    JCursor cursor = jcursor_open(array);
    SchemaNode *rest = rules->rest;
    Outcome outcome = PASSED;
    JValue item;

    if (array_failures(node, array) != 0)
        return FAILED;
    check_stack_depth();
    for (int i = 0; i < list_length(rules->prefix) && jcursor_next_item(&cursor, &item); i++)
        if (!child_passes(schema, list_nth(rules->prefix, i), item, &outcome))
            return FAILED;
    while (rest != nullptr && jcursor_next_item(&cursor, &item)) {
        CHECK_FOR_INTERRUPTS();
        if (!child_passes(schema, rest, item, &outcome))
            return FAILED;
    }
    if (rules->contains != nullptr) {
        uint32 found = count_contained(schema, rules, array);

        if (found < rules->min_contains || found > rules->max_contains)
            return FAILED;
    }
    return outcome;
}

static pg_attribute_always_inline Outcome
evaluate_union(Schema *schema, Choice *choice, JValue value)
{
    Candidates candidates;
    Outcome found = FAILED;

    candidates_open(&candidates, schema, choice, value);
    for (int branch; (branch = candidates_next(&candidates)) >= 0;) {
        Outcome outcome = evaluate(schema, list_nth(choice->branches, branch), value);

        CHECK_FOR_INTERRUPTS();
        if (outcome == FAILED)
            continue;
        if (choice->keyword == KW_ANY_OF)
            return outcome;
        if (found != FAILED)
            return FAILED;
        found = outcome;
    }
    return found;
}

int
choice_decide(Schema *schema, const Choice *choice, JValue value)
{
    if (choice->keyword == KW_IF)
        return node_accepts(schema, choice->condition, value) ? 0 : 1;
    return jvalue_member(value, choice->key).type != J_ABSENT ? 0 : 1;
}

static Outcome
evaluate_choice(Schema *schema, Choice *choice, JValue value)
{
    if (choice_is_union(choice))
        return evaluate_union(schema, choice, value);
    return evaluate(schema, list_nth(choice->branches, choice_decide(schema, choice, value)),
                    value);
}

static Outcome
evaluate_unevaluated(Schema *schema, SchemaNode *node, SchemaNode *rule, JValue container)
{
    if (node_accepts_anything(schema, rule))
        return PASSED;

    bool *evaluated = find_evaluated(schema, node, container);
    JCursor cursor = jcursor_open(container);
    Outcome outcome = container.type == J_OBJECT ? PASSED | ALL_KEYS_NAMED : PASSED;
    JValue child;

    while (outcome != FAILED && jcursor_next_item(&cursor, &child)) {
        CHECK_FOR_INTERRUPTS();
        if (!evaluated[cursor.index - 1] && !child_passes(schema, rule, child, &outcome))
            outcome = FAILED;
    }
    pfree(evaluated);
    return outcome;
}

static inline bool
combine(Outcome *all, Outcome one)
{
    CHECK_FOR_INTERRUPTS();
    *all |= one;
    return one != FAILED;
}

static Outcome
evaluate_own_keywords(Schema *schema, SchemaNode *node, JValue value)
{
    if (!(node->unruled & type_bit_of(value)) || node->whole_numbers_only) {
        if (value_failures(schema, node, value) != 0)
            return FAILED;
        if (value.type == J_OBJECT && node->object != nullptr)
            return evaluate_object(schema, node, value);
        if (value.type == J_ARRAY && node->array != nullptr)
            return evaluate_array(schema, node, value);
    }
    return PASSED;
}

static Outcome
evaluate_all_keywords(Schema *schema, SchemaNode *node, JValue value)
{
    Outcome outcome = evaluate_own_keywords(schema, node, value);
    SchemaNode *unevaluated = node_for_unevaluated(node, value);
    ListCell *cell;

    if (outcome == FAILED)
        return FAILED;
    check_stack_depth();
    foreach (cell, node->all_of)
        if (!combine(&outcome, evaluate(schema, lfirst(cell), value)))
            return FAILED;
    foreach (cell, node->choices)
        if (!combine(&outcome, evaluate_choice(schema, lfirst(cell), value)))
            return FAILED;
    if (node->negated != nullptr && evaluate(schema, node->negated, value) != FAILED)
        return FAILED;
    if (unevaluated != nullptr &&
        (outcome & (ALL_KEYS_NAMED | NAMES_UNEVALUATED)) != ALL_KEYS_NAMED &&
        !combine(&outcome, evaluate_unevaluated(schema, node, unevaluated, value)))
        return FAILED;
    return outcome;
}

/*
 * For a node whose subschemas overlap. In a recursive schema they can reach one value an
 * exponential number of times, so results are remembered once the work is out of proportion.
 */
static pg_attribute_always_inline Outcome
evaluate_guarded(Schema *schema, SchemaNode *node, JValue value, Evaluator evaluator)
{
    schema->run.allowance -= value.length + COST_OF_A_VISIT;
    if (unlikely(schema->run.allowance < 0))
        return evaluate_once(schema, node, value, evaluator);
    return evaluator(schema, node, value);
}

static Outcome
evaluate_overlapping(Schema *schema, SchemaNode *node, JValue value)
{
    return evaluate_guarded(schema, node, value, evaluate_all_keywords);
}

static inline Outcome
evaluate_only_choice(Schema *schema, SchemaNode *node, JValue value)
{
    check_stack_depth();
    return evaluate_union(schema, linitial(node->choices), value);
}

static Outcome
evaluate_bare_union(Schema *schema, SchemaNode *node, JValue value)
{
    return evaluate_guarded(schema, node, value, evaluate_only_choice);
}

static Outcome
evaluate_variant(Schema *schema, SchemaNode *node, JValue object)
{
    SchemaNode *variant = node_variant_for(schema, node, object);

    check_stack_depth();
    return variant != nullptr ? evaluate(schema, variant, object)
                              : evaluate_overlapping(schema, node, object);
}

/* A string that several subschemas judge is mostly one of a few words, so verdicts are kept. */
static Outcome
evaluate_word(Schema *schema, SchemaNode *node, JValue string)
{
    if (string.length > KNOWN_STRING_BYTES)
        return evaluate_overlapping(schema, node, string);

    NameEnds ends = name_ends(string);
    KnownString *known =
        &known_strings[(name_hash(string, ends) + node->serial + schema->serial) % KNOWN_STRINGS];

    if (known->schema_serial == schema->serial && known->node_serial == node->serial &&
        names_equal(jvalue_string(known->text, known->length), known->ends, string, ends))
        return known->passed;

    bool passed = evaluate_overlapping(schema, node, string) != FAILED;

    if (schema->run.patterns.limit == nullptr) {
        *known = (KnownString){schema->serial, node->serial, string.length, passed, ends, {}};
        memcpy(known->text, string.data, string.length);
    }
    return passed;
}

static bool
is_bare_union(const SchemaNode *node, uint32 types)
{
    return (node->unruled & types) == types && node->negated == nullptr && node->all_of == NIL &&
           list_length(node->choices) == 1 && choice_is_union(linitial(node->choices));
}

static Outcome
evaluate_wrong_type(Schema *, SchemaNode *, JValue)
{
    return FAILED;
}

#define STRING_EVALUATOR(name, keywords)                                                           \
    static Outcome name(Schema *schema, SchemaNode *node, JValue value)                            \
    {                                                                                              \
        return string_failures(schema, node, value, keywords) == 0;                                \
    }

#define NUMBER_EVALUATOR(name, keywords)                                                           \
    static Outcome name([[maybe_unused]] Schema *schema, SchemaNode *node, JValue value)           \
    {                                                                                              \
        return number_failures(node, value, keywords) == 0;                                        \
    }

STRING_EVALUATOR(evaluate_length, LENGTH_KEYWORDS)
STRING_EVALUATOR(evaluate_string_enum, KEYWORD_BIT(KW_ENUM))
STRING_EVALUATOR(evaluate_string_constant, KEYWORD_BIT(KW_CONST))
STRING_EVALUATOR(evaluate_pattern, KEYWORD_BIT(KW_PATTERN))
STRING_EVALUATOR(evaluate_format, KEYWORD_BIT(KW_FORMAT))
NUMBER_EVALUATOR(evaluate_integer, 0)
NUMBER_EVALUATOR(evaluate_minimum, KEYWORD_BIT(KW_MINIMUM))
NUMBER_EVALUATOR(evaluate_bounds, BOUND_KEYWORDS)

/* The commonest bound needs no digits. */
static Outcome
evaluate_not_negative(Schema *, SchemaNode *, JValue number)
{
    return decimal_from(number).sign >= 0;
}

/* The first evaluator that covers all the node's keywords for this type. */
static Evaluator
choose_evaluator(const SchemaNode *node, JType type)
{
    static const KeywordSet concerning[J_ABSENT] = {[J_STRING] = STRING_KEYWORDS,
                                                    [J_NUMBER] = NUMBER_KEYWORDS,
                                                    [J_ARRAY] = ARRAY_KEYWORDS,
                                                    [J_OBJECT] = OBJECT_KEYWORDS};
    static const struct {
        JType type;
        KeywordSet keywords;
        Evaluator evaluator;
    } evaluators[] = {{J_STRING, LENGTH_KEYWORDS, evaluate_length},
                      {J_STRING, KEYWORD_BIT(KW_ENUM), evaluate_string_enum},
                      {J_STRING, KEYWORD_BIT(KW_CONST), evaluate_string_constant},
                      {J_STRING, KEYWORD_BIT(KW_PATTERN), evaluate_pattern},
                      {J_STRING, KEYWORD_BIT(KW_FORMAT), evaluate_format},
                      {J_NUMBER, 0, evaluate_integer},
                      {J_NUMBER, KEYWORD_BIT(KW_MINIMUM), evaluate_minimum},
                      {J_NUMBER, BOUND_KEYWORDS, evaluate_bounds},
                      {J_ARRAY, ARRAY_KEYWORDS, evaluate_array},
                      {J_OBJECT, OBJECT_KEYWORDS, evaluate_object}};
    KeywordSet keywords = node->keywords & (concerning[type] | KEYWORD_RANGE(KW_ENUM, KW_CONST));

    if (!(node->types & type_bits_of(type)))
        return evaluate_wrong_type;
    if (type == J_STRING && node->applies_others)
        return evaluate_word;
    if (type == J_OBJECT && node->variants != nullptr)
        return evaluate_variant;
    if (is_bare_union(node, type_bits_of(type)))
        return evaluate_bare_union;
    if (node->applies_others || (keywords & KEYWORD_BIT(KW_CONTAINS)) ||
        (type == J_OBJECT && node->object != nullptr && node->object->patterns != NIL &&
         list_length(node->object->patterns) + node->object->property_count > 1))
        return evaluate_overlapping;
    if ((node->unruled & type_bits_of(type)) == type_bits_of(type))
        return evaluate_own_keywords;
    if (type == J_NUMBER && keywords == KEYWORD_BIT(KW_MINIMUM) && (node->types & TYPE_FRACTION) &&
        node->number->bounds[0].sign == 0)
        return evaluate_not_negative;
    for (size_t i = 0; i < lengthof(evaluators); i++)
        if (evaluators[i].type == type && (keywords & ~evaluators[i].keywords) == 0)
            return evaluators[i].evaluator;
    return evaluate_own_keywords;
}

/* The one subschema that the node leaves all values of this type to, or NULL. */
static SchemaNode *
delegate_for(Schema *schema, const SchemaNode *node, JType type)
{
    uint32 types = type_bits_of(type);

    if ((node->unruled & types) == types && node->negated == nullptr && node->choices == NIL &&
        list_length(node->all_of) <= 1)
        return node->all_of != NIL ? linitial(node->all_of) : schema->anything;
    if (!is_bare_union(node, types))
        return nullptr;

    Choice *choice = linitial(node->choices);
    const List *branches = dispatch_of(schema, choice)->of_type[type];

    if (list_length(branches) > 1)
        return nullptr;
    return branches != NIL ? list_nth(choice->branches, linitial_int(branches)) : schema->nothing;
}

Outcome
evaluate_first(Schema *schema, SchemaNode *node, JValue value)
{
    SchemaNode *decider = node_ready(schema, node);

    while (decider != schema->anything) {
        SchemaNode *next = delegate_for(schema, decider, value.type);

        if (next == nullptr)
            break;
        CHECK_FOR_INTERRUPTS();
        decider = node_ready(schema, next);
    }
    if (decider == schema->anything) {
        node->outright |= 1 << value.type;
        return PASSED;
    }

    Route *route = &decider->routes[value.type];

    if (route->evaluate == evaluate_first) {
        if (value.type == J_OBJECT) {
            decider = node_fuse_for_objects(schema, decider);
            node_find_variants(schema, decider);
        }
        *route = (Route){choose_evaluator(decider, value.type), decider};
    }
    node->routes[value.type] = *route;
    return evaluate(schema, node, value);
}

Validity
schema_validate(Schema *schema, JValue payload)
{
    const char *limit = payload_limit(payload);
    Outcome outcome = FAILED;

    if (limit == nullptr) {
        run_begin(schema, payload);
        outcome = evaluate(schema, schema->root, payload);
        run_end(schema);
        limit = schema->run.patterns.limit;
    }
    if (unlikely(limit != nullptr)) {
        schema->limit_reached = limit;
        return PAST_LIMIT;
    }
    if (outcome == FAILED)
        return INVALID;
    return has_strays(outcome) ? VALID_WITH_STRAYS : VALID;
}

const char *
schema_limit_reached(const Schema *schema)
{
    return schema->limit_reached;
}
