/* Validates jsonb against compiled nodes. This is the hot path: it builds no path or message. */
#include "compat.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "schema/dispatch.h"
#include "schema/validate.h"
#include "stated_limits.h"
#include "utils/memutils.h"

/*
 * 0 for an invalid value. For a valid one, PASSED and what was learned about its keys, in a form
 * that OR combines over all the subschemas that apply to it.
 */
typedef uint64 Outcome;

#define FAILED UINT64CONST(0)
#define PASSED UINT64CONST(1)
#define STRAYS_BELOW (PASSED << 1)
#define NAMES_FIELDS (PASSED << 2)
/* A bit for each key, set when it is named. The last stands for all the later keys together. */
#define FIRST_KEY_BIT 3
#define ALL_KEYS_NAMED (~UINT64CONST(0) << FIRST_KEY_BIT)

/* How often the payload's bytes may be handed to in-place subschemas before that looks runaway. */
#define PASSES_BEFORE_MEMO 32
#define COST_OF_A_VISIT 16

/* jsonb spends a header and an entry on every level. */
#define MIN_BYTES_PER_LEVEL 8

typedef struct MemoKey {
    const SchemaNode *node;
    JValue value;
} MemoKey;

typedef struct MemoEntry {
    MemoKey key;
    Outcome outcome;
    char status;
} MemoEntry;

#define SH_PREFIX memo
#define SH_ELEMENT_TYPE MemoEntry
#define SH_KEY_TYPE MemoKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) &(key), sizeof(MemoKey))
#define SH_EQUAL(table, a, b) (memcmp(&(a), &(b), sizeof(MemoKey)) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static Outcome evaluate_node(Schema *schema, SchemaNode *node, JValue value);

bool
run_pattern(Schema *schema, Pattern *pattern, JValue text)
{
    /* One limit reached decides the payload, so no more time goes into its other strings. */
    if (unlikely(schema->run.limit != NULL))
        return false;

    PatternResult result = pattern_match(pattern, text);

    if (unlikely(result == PATTERN_PAST_LIMIT))
        schema->run.limit = PATTERN_LIMIT_NAME;
    return result == PATTERN_MATCHES;
}

static pg_attribute_always_inline KeywordSet
failure_if(bool failed, Keyword keyword)
{
    return failed ? KEYWORD_BIT(keyword) : 0;
}

static pg_noinline KeywordSet
length_failures(const SchemaNode *node, JValue string)
{
    uint32 characters = 0;

    for (uint32 i = 0; i < string.length; i++)
        characters += (string.data[i] & 0xC0) != 0x80;
    return failure_if(characters < node->min_length, KW_MIN_LENGTH) |
           failure_if(characters > node->max_length, KW_MAX_LENGTH);
}

static pg_attribute_always_inline KeywordSet
string_failures(Schema *schema, const SchemaNode *node, JValue string)
{
    KeywordSet failures = failure_if(!(node->types & TYPE_STRING), KW_TYPE);

    /* A character takes one to four bytes, which mostly settles it without counting. */
    if (string.length > node->max_length || (string.length + 3) / 4 < node->min_length)
        failures |= length_failures(node, string);
    if (node->enumeration != NULL)
        failures |= failure_if(name_table_find(&node->enumeration->strings, string) < 0, KW_ENUM);
    if (node->pattern != NULL)
        failures |= failure_if(!run_pattern(schema, node->pattern, string), KW_PATTERN);
    if (node->format != NULL)
        failures |= failure_if(!node->format(string), KW_FORMAT);
    return failures;
}

static pg_attribute_always_inline int
compare_with_bound(const SchemaNode *node, Decimal number, Keyword bound)
{
    return decimal_compare(number, node->number->bounds[bound - KW_MINIMUM]);
}

static pg_attribute_always_inline KeywordSet
number_failures(const SchemaNode *node, JValue value)
{
    Decimal number = decimal_from(value);
    bool integer = node->whole_numbers_only ? number.scale == 0 : decimal_is_integer(number);
    KeywordSet failures =
        failure_if(!(node->types & (integer ? TYPE_INTEGER : TYPE_FRACTION)), KW_TYPE);

    if (node->number == NULL)
        return failures;
    if (node_has(node, KW_MINIMUM) && compare_with_bound(node, number, KW_MINIMUM) < 0)
        failures |= KEYWORD_BIT(KW_MINIMUM);
    if (node_has(node, KW_MAXIMUM) && compare_with_bound(node, number, KW_MAXIMUM) > 0)
        failures |= KEYWORD_BIT(KW_MAXIMUM);
    if (node_has(node, KW_EXCLUSIVE_MINIMUM) &&
        compare_with_bound(node, number, KW_EXCLUSIVE_MINIMUM) <= 0)
        failures |= KEYWORD_BIT(KW_EXCLUSIVE_MINIMUM);
    if (node_has(node, KW_EXCLUSIVE_MAXIMUM) &&
        compare_with_bound(node, number, KW_EXCLUSIVE_MAXIMUM) >= 0)
        failures |= KEYWORD_BIT(KW_EXCLUSIVE_MAXIMUM);
    if (node_has(node, KW_MULTIPLE_OF) && !decimal_is_multiple(value, node->number->divisor))
        failures |= KEYWORD_BIT(KW_MULTIPLE_OF);
    return failures;
}

static pg_attribute_always_inline KeywordSet
size_failures(const SchemaNode *node, JValue value)
{
    if (value.type == J_OBJECT && node->object != NULL)
        return failure_if(jvalue_count(value) < node->object->min_count, KW_MIN_PROPERTIES) |
               failure_if(jvalue_count(value) > node->object->max_count, KW_MAX_PROPERTIES);
    if (value.type == J_ARRAY && node->array != NULL)
        return failure_if(jvalue_count(value) < node->array->min_count, KW_MIN_ITEMS) |
               failure_if(jvalue_count(value) > node->array->max_count, KW_MAX_ITEMS) |
               failure_if(node_has(node, KW_UNIQUE_ITEMS) && !array_items_are_unique(value),
                          KW_UNIQUE_ITEMS);
    return 0;
}

static pg_attribute_always_inline KeywordSet
own_failures(Schema *schema, const SchemaNode *node, JValue value)
{
    KeywordSet failures;

    if (value.type == J_STRING)
        failures = string_failures(schema, node, value);
    else {
        if (value.type == J_NUMBER)
            failures = number_failures(node, value);
        else
            failures = failure_if(!(node->types & type_bit_of(value)), KW_TYPE) |
                       size_failures(node, value);
        if (node->enumeration != NULL && !value_set_contains(&node->enumeration->values, value))
            failures |= KEYWORD_BIT(KW_ENUM);
    }
    if (node_has(node, KW_CONST) && !jvalue_equal(node->constant, value))
        failures |= KEYWORD_BIT(KW_CONST);
    return failures;
}

KeywordSet
node_failures(Schema *schema, const SchemaNode *node, JValue value)
{
    return own_failures(schema, node, value);
}

static pg_attribute_always_inline Outcome
evaluate(Schema *schema, SchemaNode *node, JValue value)
{
    return node->outright & (1 << value.type) ? PASSED : evaluate_node(schema, node, value);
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
    if (node->outright & (1 << child.type))
        return true;

    Outcome outcome = evaluate_node(schema, node, child);

    if (outcome > PASSED && has_strays(outcome))
        *container |= STRAYS_BELOW;
    return outcome != FAILED;
}

static pg_noinline Outcome
evaluate_once(Schema *schema, SchemaNode *node, JValue value)
{
    Run *run = &schema->run;
    MemoKey key = {node, value};
    bool found;

    if (run->memo_context == NULL)
        run->memo_context =
            AllocSetContextCreate(schema->context, "selfheal results", ALLOCSET_DEFAULT_SIZES);
    if (run->memo == NULL)
        run->memo = memo_create(run->memo_context, 64, NULL);

    const MemoEntry *known = memo_lookup(run->memo, key);

    if (known != NULL)
        return known->outcome;
    run->allowance = -1;

    Outcome outcome = evaluate_node(schema, node, value);

    /* What took no further subschema is as quickly found again, and would only fill memory. */
    if (run->allowance < -1)
        memo_insert(run->memo, key, &found)->outcome = outcome;
    run->allowance = -2;
    return outcome;
}

/*
 * For a subschema that may meet the same value more than once. Recursive unions can do so an
 * exponential number of times, so results are remembered once the work is out of proportion.
 */
static inline Outcome
apply(Schema *schema, SchemaNode *node, JValue value)
{
    if (node->outright & (1 << value.type))
        return PASSED;
    schema->run.allowance -= value.length + COST_OF_A_VISIT;
    return likely(schema->run.allowance >= 0) ? evaluate_node(schema, node, value)
                                              : evaluate_once(schema, node, value);
}

bool
node_accepts(Schema *schema, SchemaNode *node, JValue value)
{
    return apply(schema, node, value) != FAILED;
}

/* A member that `properties` does not settle alone. `named` is left false for a stray. */
static pg_noinline bool
other_member_passes(Schema *schema, const ObjectRules *rules, JValue key, JValue value, bool listed,
                    bool *named, Outcome *outcome)
{
    ListCell *cell;

    if (rules->key_rule != NULL && !evaluate(schema, rules->key_rule, key))
        return false;
    foreach (cell, rules->patterns) {
        const PatternProperty *rule = lfirst(cell);

        if (run_pattern(schema, rule->pattern, key)) {
            /* Several patterns may lead to one recursive schema; its $ref guards against that. */
            if (!child_passes(schema, rule->node, value, outcome))
                return false;
            listed = *named = true;
        }
    }
    if (listed || rules->additional == NULL)
        return true;
    *named |= !node_accepts_anything(schema, rules->additional);
    return child_passes(schema, rules->additional, value, outcome);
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

static pg_noinline Outcome
evaluate_object(Schema *schema, const ObjectRules *rules, JValue object)
{
    JCursor cursor = jcursor_open(object);
    bool plain = rules->patterns == NIL && rules->key_rule == NULL;
    Outcome outcome = PASSED | ALL_KEYS_NAMED | (rules->property_count > 0 ? NAMES_FIELDS : 0);
    uint32 required = 0;
    JValue key, value;

    if (cursor.count < rules->required_count)
        return FAILED;
    while (jcursor_next_member(&cursor, &key, &value)) {
        const Property *property = object_property(rules, key);
        bool listed = property != NULL && property->node != NULL;

        if (property != NULL)
            required += property->required;
        if (listed && !child_passes(schema, property->node, value, &outcome))
            return FAILED;
        if (listed && plain)
            continue;

        bool named = property != NULL;
        Outcome below = PASSED;

        CHECK_FOR_INTERRUPTS();
        if ((!plain || rules->additional != NULL) &&
            !other_member_passes(schema, rules, key, value, listed, &named, &below))
            return FAILED;
        outcome |= below;
        if (!named)
            outcome &= ~(PASSED << Min(FIRST_KEY_BIT + cursor.index - 1, 63));
    }
    if (required < rules->required_count ||
        (rules->required_with != NIL && !has_dependent_keys(rules, object)))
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
    while (found < enough && jcursor_next_item(&cursor, &item)) {
        CHECK_FOR_INTERRUPTS();
        found += node_accepts(schema, rules->contains, item);
    }
    return found;
}

static pg_noinline Outcome
evaluate_array(Schema *schema, const ArrayRules *rules, JValue array)
{
    JCursor cursor = jcursor_open(array);
    Outcome outcome = PASSED;
    JValue item;

    while (jcursor_next_item(&cursor, &item)) {
        SchemaNode *node = array_item_node(rules, cursor.index - 1);

        if (node == NULL)
            break;
        CHECK_FOR_INTERRUPTS();
        if (!child_passes(schema, node, item, &outcome))
            return FAILED;
    }
    if (rules->contains != NULL) {
        uint32 found = count_contained(schema, rules, array);

        if (found < rules->min_contains || found > rules->max_contains)
            return FAILED;
    }
    return outcome;
}

static Outcome
evaluate_union(Schema *schema, Choice *choice, JValue value)
{
    Candidates candidates;
    Outcome found = FAILED;

    candidates_open(&candidates, schema, choice, value);
    for (int branch; (branch = candidates_next(&candidates)) >= 0;) {
        Outcome outcome = apply(schema, list_nth(choice->branches, branch), value);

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
    return apply(schema, list_nth(choice->branches, choice_decide(schema, choice, value)), value);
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
    *all |= one;
    return one != FAILED;
}

static pg_noinline Outcome
evaluate_applicators(Schema *schema, SchemaNode *node, JValue value, Outcome outcome)
{
    SchemaNode *unevaluated = node_for_unevaluated(node, value);
    ListCell *cell;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    foreach (cell, node->all_of)
        if (!combine(&outcome, apply(schema, lfirst(cell), value)))
            return FAILED;
    foreach (cell, node->choices)
        if (!combine(&outcome, evaluate_choice(schema, lfirst(cell), value)))
            return FAILED;
    if (node->negated != NULL && node_accepts(schema, node->negated, value))
        return FAILED;
    if (unevaluated != NULL &&
        !combine(&outcome, evaluate_unevaluated(schema, node, unevaluated, value)))
        return FAILED;
    return outcome;
}

static Outcome
evaluate_node(Schema *schema, SchemaNode *node, JValue value)
{
    Outcome outcome = PASSED;

    if (node_ready(schema, node)->forward != NULL) {
        check_stack_depth();
        return apply(schema, node->forward, value);
    }
    if (own_failures(schema, node, value) != 0)
        return FAILED;
    if (jvalue_is_container(value)) {
        check_stack_depth();
        CHECK_FOR_INTERRUPTS();
        if (value.type == J_OBJECT && node->object != NULL)
            outcome = evaluate_object(schema, node->object, value);
        else if (value.type == J_ARRAY && node->array != NULL)
            outcome = evaluate_array(schema, node->array, value);
    }
    if (node->applies_others && outcome != FAILED)
        return evaluate_applicators(schema, node, value, outcome);
    return outcome;
}

bool
nests_deeper_than(JValue value, uint32 levels)
{
    if (!jvalue_is_container(value) || value.length <= levels * MIN_BYTES_PER_LEVEL)
        return false;
    if (levels == 0)
        return true;

    JCursor cursor = jcursor_open(value);
    JValue child;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    while (jcursor_next_item(&cursor, &child))
        if (child.length > (levels - 1) * MIN_BYTES_PER_LEVEL &&
            nests_deeper_than(child, levels - 1))
            return true;
    return false;
}

const char *
payload_limit(JValue payload)
{
    StaticAssertStmt(MAX_PAYLOAD_BYTES == 64 << 20, "the limit's name gives its size");

    if (payload.length > MAX_PAYLOAD_BYTES)
        return "payload size (64 MB)";
    if (nests_deeper_than(payload, MAX_PAYLOAD_DEPTH))
        return "payload depth (" CppAsString2(MAX_PAYLOAD_DEPTH) ")";
    return NULL;
}

void
run_end(Schema *schema)
{
    if (unlikely(schema->run.memo_context != NULL)) {
        MemoryContextDelete(schema->run.memo_context);
        schema->run.memo_context = NULL;
        schema->run.memo = NULL;
    }
}

void
run_begin(Schema *schema, JValue value)
{
    /* An error may have cut the last run short. */
    run_end(schema);
    schema->run.allowance = ((int64) value.length + 256) * PASSES_BEFORE_MEMO;
    schema->run.limit = NULL;
}

Validity
schema_validate(Schema *schema, JValue payload)
{
    const char *limit = payload_limit(payload);
    Outcome outcome = FAILED;

    if (limit == NULL) {
        run_begin(schema, payload);
        outcome = evaluate(schema, schema->root, payload);
        run_end(schema);
        limit = schema->run.limit;
    }
    if (unlikely(limit != NULL)) {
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
