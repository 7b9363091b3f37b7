/* Says where and why a payload is invalid. */
#include "compat.h"

#include "json/build.h"
#include "miscadmin.h"
#include "schema/assertions.h"
#include "schema/dispatch.h"
#include "schema/resolve.h"
#include "schema/validate.h"
#include "schema/view.h"

constexpr int MAX_VALUES_QUOTED = 10;

typedef struct Reporter {
    Schema *schema;
    StringInfoData path;
    List *errors;
    int64 bytes;  /* in the errors: each repeats its path, and a key can have any length */
    uint64 steps; /* taken into members and items */
} Reporter;

static void explain(Reporter *reporter, const SchemaNode *holder, Keyword via, SchemaNode *node,
                    JValue value);

static bool
is_full(const Reporter *reporter)
{
    CHECK_FOR_INTERRUPTS();
    return list_length(reporter->errors) >= MAX_ERRORS_REPORTED ||
           reporter->bytes >= MAX_ERROR_BYTES_REPORTED ||
           reporter->schema->run.patterns.limit != nullptr;
}

static SchemaError *
error_create(const char *path, const char *keyword, const char *message, char *schema_path)
{
    SchemaError *error = palloc(sizeof(SchemaError));

    *error = (SchemaError){pstrdup(path), pstrdup(keyword), pstrdup(message), schema_path};
    return error;
}

static void
report(Reporter *reporter, const SchemaNode *node, Keyword keyword, const char *message)
{
    if (is_full(reporter))
        return;

    ListCell *cell;
    const char *name = keyword_name(keyword);

    /* Several subschemas often ask for the same thing, as allOf's parts do for a type. */
    foreach (cell, reporter->errors) {
        const SchemaError *earlier = lfirst(cell);

        if (strcmp(earlier->path, reporter->path.data) == 0 &&
            strcmp(earlier->message, message) == 0)
            return;
    }
    reporter->bytes += reporter->path.len + (int64) strlen(message);
    reporter->errors =
        lappend(reporter->errors, error_create(reporter->path.data, name, message,
                                               place_path(reporter->schema, node->place, name)));
}

/* Returns the length to go back to. */
static int
enter(Reporter *reporter, JValue key, uint32 index)
{
    int length = reporter->path.len;

    reporter->steps++;
    if (key.type == J_STRING)
        pointer_append_key(&reporter->path, key);
    else
        appendStringInfo(&reporter->path, "/%u", index);
    return length;
}

static void
leave(Reporter *reporter, int length)
{
    reporter->path.len = length;
    reporter->path.data[length] = '\0';
}

static void
report_at_key(Reporter *reporter, const SchemaNode *node, Keyword keyword, JValue key,
              const char *message)
{
    int length = enter(reporter, key, 0);

    report(reporter, node, keyword, message);
    leave(reporter, length);
}

static void
explain_child(Reporter *reporter, const SchemaNode *holder, Keyword via, SchemaNode *node,
              JValue key, uint32 index, JValue child)
{
    Schema *schema = reporter->schema;

    /* Asking first is quicker, until a deep payload has been through that too many times. */
    if (node == nullptr || is_full(reporter) ||
        ((schema->run.allowance >= 0 || !jvalue_is_container(child)) &&
         node_accepts(schema, node, child)))
        return;

    int length = enter(reporter, key, index);

    explain(reporter, holder, via, node, child);
    leave(reporter, length);
}

static char *
json_text(JValue value)
{
    Jsonb *document = jvalue_to_jsonb(value);

    return JsonbToCString(nullptr, &document->root, (int) VARSIZE(document));
}

static char *
expect_values(const JValue *values, int count)
{
    StringInfoData text;

    initStringInfo(&text);
    appendStringInfoString(&text, count == 0   ? "no value is allowed here"
                                  : count == 1 ? "expected "
                                               : "expected one of ");
    for (int i = 0; i < Min(count, MAX_VALUES_QUOTED); i++)
        appendStringInfo(&text, "%s%s", i > 0 ? ", " : "", json_text(values[i]));
    if (count > MAX_VALUES_QUOTED)
        appendStringInfo(&text, " and %d more", count - MAX_VALUES_QUOTED);
    return text.data;
}

static char *
expect_types(uint32 types, JValue value)
{
    bool wants_integer = (types & TYPE_NUMBER) == TYPE_INTEGER;

    return psprintf("expected %s, found %s", types_to_cstring(types),
                    types_to_cstring(value.type == J_NUMBER && wants_integer ? TYPE_NUMBER
                                                                             : type_bit_of(value)));
}

static char *
expect_count(const char *bound, uint32 count, const char *noun)
{
    return psprintf("expected %s %u %s%s", bound, count, noun, count == 1 ? "" : "s");
}

static char *
expect_number(const SchemaNode *node, Keyword keyword, const char *relation)
{
    JValue bound = node_source(node, keyword);

    /* In draft 4 the exclusive keyword is only a flag. */
    if (bound.type != J_NUMBER)
        bound = node_source(node, keyword == KW_EXCLUSIVE_MINIMUM ? KW_MINIMUM : KW_MAXIMUM);
    return psprintf("expected %s %s", relation, decimal_to_cstring(bound));
}

static const char *
describe_failure(const SchemaNode *node, Keyword keyword, JValue value)
{
    switch (keyword) {
    case KW_TYPE:
        return expect_types(node->types, value);
    case KW_ENUM:
        return expect_values(node->enumeration->values.values, node->enumeration->values.count);
    case KW_CONST:
        return expect_values(&node->constant, 1);
    case KW_FORMAT:
        return psprintf("expected the format %s", jvalue_to_cstring(node_source(node, keyword)));
    case KW_PATTERN:
        return psprintf("expected a match of %s", jvalue_to_cstring(pattern_source(node->pattern)));
    case KW_MIN_LENGTH:
        return expect_count("at least", node->min_length, "character");
    case KW_MAX_LENGTH:
        return expect_count("at most", node->max_length, "character");
    case KW_MINIMUM:
        return expect_number(node, keyword, "at least");
    case KW_MAXIMUM:
        return expect_number(node, keyword, "at most");
    case KW_EXCLUSIVE_MINIMUM:
        return expect_number(node, keyword, "more than");
    case KW_EXCLUSIVE_MAXIMUM:
        return expect_number(node, keyword, "less than");
    case KW_MULTIPLE_OF:
        return expect_number(node, keyword, "a multiple of");
    case KW_MIN_ITEMS:
        return expect_count("at least", node->array->min_count, "item");
    case KW_MAX_ITEMS:
        return expect_count("at most", node->array->max_count, "item");
    case KW_MIN_PROPERTIES:
        return expect_count("at least", node->object->min_count, "key");
    case KW_MAX_PROPERTIES:
        return expect_count("at most", node->object->max_count, "key");
    default:
        Assert(keyword == KW_UNIQUE_ITEMS);
        return "expected items that all differ";
    }
}

static void
explain_member(Reporter *reporter, const SchemaNode *node, JValue key, JValue value)
{
    const ObjectRules *rules = node->object;
    const Property *property = object_property(rules, key);
    bool listed = property != nullptr && property->node != nullptr;
    ListCell *cell;

    if (rules->key_rule != nullptr && !node_accepts(reporter->schema, rules->key_rule, key))
        report_at_key(reporter, node, KW_PROPERTY_NAMES, key, "the key's name is not allowed");
    if (listed)
        explain_child(reporter, node, KW_PROPERTIES, property->node, key, 0, value);
    foreach (cell, rules->patterns) {
        const PatternProperty *rule = lfirst(cell);

        if (run_pattern(reporter->schema, rule->pattern, key)) {
            listed = true;
            explain_child(reporter, node, KW_PATTERN_PROPERTIES, rule->node, key, 0, value);
        }
    }
    if (!listed)
        explain_child(reporter, node, KW_ADDITIONAL_PROPERTIES, rules->additional, key, 0, value);
}

static void
explain_object(Reporter *reporter, const SchemaNode *node, JValue object)
{
    const ObjectRules *rules = node->object;
    JCursor cursor = jcursor_open(object);
    JValue key, value;
    ListCell *cell;

    for (int i = 0; i < rules->property_count; i++) {
        key = rules->properties[i].name;
        if (rules->properties[i].required && jvalue_member(object, key).type == J_ABSENT)
            report_at_key(reporter, node, KW_REQUIRED, key, "a required key is missing");
    }
    foreach (cell, rules->required_with) {
        const RequiredWith *rule = lfirst(cell);
        JCursor others = jcursor_open(rule->others);

        if (jvalue_member(object, rule->key).type == J_ABSENT)
            continue;
        while (jcursor_next_item(&others, &key))
            if (jvalue_member(object, key).type == J_ABSENT)
                report_at_key(reporter, node, rule->keyword, key,
                              psprintf("a key is missing that \"%s\" requires",
                                       jvalue_to_cstring(rule->key)));
    }
    while (!is_full(reporter) && jcursor_next_member(&cursor, &key, &value))
        explain_member(reporter, node, key, value);
}

static void
explain_array(Reporter *reporter, const SchemaNode *node, JValue array)
{
    const ArrayRules *rules = node->array;
    JCursor cursor = jcursor_open(array);
    JValue item;

    for (uint32 i = 0; !is_full(reporter) && jcursor_next_item(&cursor, &item); i++)
        explain_child(reporter, node,
                      i < (uint32) list_length(rules->prefix) ? rules->prefix_keyword
                                                              : rules->rest_keyword,
                      array_item_node(rules, i), JVALUE_ABSENT, i, item);
    if (rules->contains == nullptr)
        return;

    uint32 found = count_contained(reporter->schema, rules, array);

    if (found < rules->min_contains)
        report(reporter, node, node_has(node, KW_MIN_CONTAINS) ? KW_MIN_CONTAINS : KW_CONTAINS,
               expect_count("at least", rules->min_contains, "matching item"));
    else if (found > rules->max_contains)
        report(reporter, node, KW_MAX_CONTAINS,
               expect_count("at most", rules->max_contains, "matching item"));
}

static void
explain_unevaluated(Reporter *reporter, SchemaNode *node, SchemaNode *rule, JValue container)
{
    const bool *evaluated = find_evaluated(reporter->schema, node, container);
    JCursor cursor = jcursor_open(container);
    bool is_object = container.type == J_OBJECT;
    JValue key = JVALUE_ABSENT;
    JValue child;

    for (uint32 i = 0; is_object ? jcursor_next_member(&cursor, &key, &child)
                                 : jcursor_next_item(&cursor, &child);
         i++)
        if (!evaluated[i])
            explain_child(reporter, node,
                          is_object ? KW_UNEVALUATED_PROPERTIES : KW_UNEVALUATED_ITEMS, rule, key,
                          i, child);
}

static void
explain_if_rejected(Reporter *reporter, const SchemaNode *holder, Keyword via, SchemaNode *node,
                    JValue value)
{
    if (!is_full(reporter) && !node_accepts(reporter->schema, node, value))
        explain(reporter, holder, via, node, value);
}

/* When the discriminator is none of the branches', that is the error. Returns whether it was. */
static bool
explain_discriminator(Reporter *reporter, const SchemaNode *node, const Shape *whole,
                      const Choice *choice, JValue tag)
{
    JValue key = choice->dispatch->discriminator;
    int field = tag.type != J_ABSENT && key.type == J_STRING ? shape_find_field(whole, key) : -1;

    if (field < 0)
        return false;

    const Shape *tags = shape_of_field(whole, field);
    ValueSet listed = {.values = tags->allowed, .count = tags->allowed_count};

    if (listed.count == 0 || value_set_contains(&listed, tag))
        return false;
    report_at_key(reporter, node, choice->keyword, key, expect_values(listed.values, listed.count));
    return true;
}

static void
explain_union(Reporter *reporter, const SchemaNode *node, Choice *choice, JValue value)
{
    Schema *schema = reporter->schema;
    Candidates candidates;
    int accepting = 0;
    uint32 types = 0;

    candidates_open(&candidates, schema, choice, value);
    for (int branch; (branch = candidates_next(&candidates)) >= 0;)
        accepting += node_accepts(schema, list_nth(choice->branches, branch), value);
    if (accepting > 1 && choice->keyword == KW_ONE_OF)
        report(reporter, node, KW_ONE_OF,
               psprintf("expected a match of one alternative, found %d", accepting));
    if (accepting > 0)
        return;

    for (int i = 0; i < choice->dispatch->count; i++)
        types |= choice->dispatch->types[i];

    Meant meant = union_branch_meant(schema, choice, value);
    const Shape *whole = &view_of(schema, unconstify(SchemaNode *, node))->shape;

    if (whole->allowed_count > 0 && !jvalue_is_container(value) &&
        !(meant.certain && list_length(choice->branches) <= 2))
        report(reporter, node, choice->keyword,
               expect_values(whole->allowed, whole->allowed_count));
    else if (meant.branch < 0)
        report(reporter, node, choice->keyword, expect_types(types, value));
    else if (meant.certain || !explain_discriminator(reporter, node, whole, choice, candidates.tag))
        explain(reporter, node, choice->keyword, list_nth(choice->branches, meant.branch), value);
}

static void
explain_applicators(Reporter *reporter, SchemaNode *node, JValue value)
{
    SchemaNode *unevaluated = node_for_unevaluated(node, value);
    ListCell *cell;

    foreach (cell, node->all_of)
        explain_if_rejected(reporter, node, node_has(node, KW_ALL_OF) ? KW_ALL_OF : KW_REF,
                            lfirst(cell), value);
    foreach (cell, node->choices) {
        Choice *choice = lfirst(cell);

        if (choice_is_union(choice))
            explain_union(reporter, node, choice, value);
        else {
            int branch = choice_decide(reporter->schema, choice, value);

            explain_if_rejected(reporter, node,
                                choice->keyword == KW_IF ? (Keyword) (KW_THEN + branch)
                                                         : choice->keyword,
                                list_nth(choice->branches, branch), value);
        }
    }
    if (node->negated != nullptr && node_accepts(reporter->schema, node->negated, value))
        report(reporter, node, KW_NOT, "the value matches a schema that it must not match");
    if (unevaluated != nullptr)
        explain_unevaluated(reporter, node, unevaluated, value);
}

static const char *
describe_prohibition(Keyword via)
{
    if (via >= KW_PROPERTIES && via <= KW_UNEVALUATED_PROPERTIES)
        return "the key is not allowed";
    if (via >= KW_PREFIX_ITEMS && via <= KW_UNEVALUATED_ITEMS)
        return "the item is not allowed";
    return "no value is allowed here";
}

/* Overlapping subschemas would explain one value an exponential number of times. */
static bool
is_explained_already(Reporter *reporter, const SchemaNode *node, JValue value)
{
    Schema *schema = reporter->schema;

    schema->run.allowance -= COST_OF_A_VISIT;
    return schema->run.allowance < 0 &&
           !run_is_first_visit(schema, node, value,
                               jvalue_is_container(value) ? 1 : reporter->steps + 1);
}

/* `false` has no keyword, so it is reported as its holder's. */
static void
explain(Reporter *reporter, const SchemaNode *holder, Keyword via, SchemaNode *node, JValue value)
{
    check_stack_depth();
    if (node_ready(reporter->schema, node) == reporter->schema->nothing) {
        report(reporter, holder, via, describe_prohibition(via));
        return;
    }
    if (is_explained_already(reporter, node, value))
        return;
    if (node->forward != nullptr) {
        explain(reporter, node, node_has(node, KW_ALL_OF) ? KW_ALL_OF : KW_REF, node->forward,
                value);
        return;
    }

    KeywordSet failed = value_failures(reporter->schema, node, value);

    if (value.type == J_OBJECT && node->object != nullptr)
        failed |= object_failures(node->object, value);
    if (value.type == J_ARRAY && node->array != nullptr)
        failed |= array_failures(node, value);
    for (; failed != 0; failed &= failed - 1) {
        Keyword keyword = __builtin_ctzll(failed);

        report(reporter, node, keyword, describe_failure(node, keyword, value));
    }
    if (value.type == J_OBJECT && node->object != nullptr)
        explain_object(reporter, node, value);
    if (value.type == J_ARRAY && node->array != nullptr)
        explain_array(reporter, node, value);
    explain_applicators(reporter, node, value);
}

List *
schema_errors(Schema *schema, JValue payload)
{
    const char *limit = payload_limit(payload);
    Reporter reporter = {.schema = schema};

    if (schema->root == schema->nothing)
        return list_make1(error_create("", "false", "no value is allowed here", pstrdup("")));
    if (limit == nullptr) {
        initStringInfo(&reporter.path);
        run_begin(schema, payload);
        explain_if_rejected(&reporter, schema->root, KW_ALL_OF, schema->root, payload);
        run_end(schema);
        limit = schema->run.patterns.limit;
    }
    if (limit == nullptr)
        return reporter.errors;
    schema->limit_reached = limit;
    return list_make1(error_create(
        "", "limit", psprintf("the payload is past the limit on %s", limit), pstrdup("")));
}
