/* Checks a schema against a provider's limits. No constraint is dropped to make one fit. */
#include "compat.h"

#include "gateway/json_text.h"
#include "gateway/subset.h"
#include "mapping/path.h"
#include "miscadmin.h"

constexpr int LONG_ENUM_VALUES = 250;
constexpr int MAX_REFERENCE_STEPS = 100000;

typedef struct Survey {
    JValue root;
    JValue limits;
    const char *problem;
    int64 properties;
    int64 enum_values;
    int64 characters;
    int64 optional;
    int64 unions;
    int64 reference_steps;
} Survey;

static const char *const annotations[] = {"$schema",    "$comment", "examples", "default",
                                          "deprecated", "readOnly", "writeOnly"};

static JNode *fit(Survey *survey, JValue schema, const char *place, int depth);

static void
object_to(Survey *survey, const char *place, const char *problem)
{
    if (survey->problem == nullptr)
        survey->problem = psprintf("at #%s, %s", place, problem);
}

static bool
demands(const Survey *survey, const char *rule)
{
    return jvalue_get(survey->limits, rule).type == J_TRUE;
}

static void
limit(Survey *survey, const char *place, const char *name, int64 amount)
{
    if (jvalue_get(survey->limits, name).type == J_NUMBER &&
        amount > json_count(survey->limits, name))
        object_to(survey, place,
                  psprintf("the schema passes %s (" INT64_FORMAT ")", name,
                           json_count(survey->limits, name)));
}

/* A list that the limits do not have allows everything. */
static bool
allows(const Survey *survey, const char *list, JValue name)
{
    JValue allowed = jvalue_get(survey->limits, list);

    return allowed.type != J_ARRAY || json_lists(allowed, name);
}

static bool
is_annotation(JValue keyword, bool at_root)
{
    for (size_t i = 0; i < lengthof(annotations); i++)
        if (json_is(keyword, annotations[i]))
            return true;
    return (at_root && json_is(keyword, "$id")) ||
           (keyword.length > 2 && memcmp(keyword.data, "x-", 2) == 0);
}

static bool
has_type(JValue schema, const char *name)
{
    JValue type = jvalue_get(schema, "type");

    return json_is(type, name) || json_lists(type, jvalue_cstring(name));
}

/* No look-around, back-reference or word boundary: a grammar cannot express them. */
static bool
is_simple_pattern(const char *pattern)
{
    for (const char *c = pattern; *c != '\0'; c++) {
        if (c[0] == '(' && c[1] == '?' && c[2] != ':')
            return false;
        if (*c != '\\' || c[1] == '\0')
            continue;
        if (strchr("123456789bBkpP", *++c) != nullptr)
            return false;
    }
    return true;
}

/* What a $ref of the form #, #/$defs/NAME and the like points to, or JVALUE_ABSENT. */
static JValue
resolve(const Survey *survey, const char *reference)
{
    JValue target = survey->root;
    Path path;

    if (reference[0] != '#' || !path_parse(reference + 1, &path))
        return JVALUE_ABSENT;
    for (int i = 0; i < path.depth; i++)
        target = jvalue_member(target, path.segments[i]);
    return target;
}

/* Whether following references from here comes back to one of the schemas on the way. */
static bool
recurs(Survey *survey, JValue value, List *on_the_way)
{
    if (!jvalue_is_container(value))
        return false;
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    if (++survey->reference_steps > MAX_REFERENCE_STEPS)
        return true;

    const char *reference = json_string(value, "$ref");

    if (reference != nullptr) {
        JValue target = resolve(survey, reference);
        void *identity = unconstify(char *, target.data);

        if (list_member_ptr(on_the_way, identity) ||
            recurs(survey, target, lappend(list_copy(on_the_way), identity)))
            return true;
    }

    JCursor cursor = jcursor_open(value);
    JValue child;

    while (jcursor_next_item(&cursor, &child))
        if (recurs(survey, child, on_the_way))
            return true;
    return false;
}

static void
survey_enum(Survey *survey, JValue values, const char *place)
{
    JCursor cursor = jcursor_open(values);
    JValue value;
    int64 characters = 0;

    while (jcursor_next_item(&cursor, &value)) {
        if (jvalue_is_container(value) && demands(survey, "scalar_enums"))
            object_to(survey, place, "an enum's values must be scalars");
        characters += value.type == J_STRING ? value.length : 0;
    }
    survey->enum_values += cursor.count;
    survey->characters += characters;
    if (cursor.count > LONG_ENUM_VALUES)
        limit(survey, place, "max_long_enum_characters", characters);
}

static void
survey_object(Survey *survey, JValue schema, const char *place, int depth)
{
    JValue properties = jvalue_get(schema, "properties");

    limit(survey, place, "max_depth", depth);
    if (demands(survey, "closed_objects") &&
        jvalue_get(schema, "additionalProperties").type != J_FALSE)
        object_to(survey, place, "additionalProperties must be false");
    survey->properties += json_length(properties);
    limit(survey, "", "max_properties", survey->properties);
    if (properties.type != J_OBJECT)
        return;

    JCursor cursor = jcursor_open(properties);
    JValue name;
    JValue property;

    while (survey->problem == nullptr && jcursor_next_member(&cursor, &name, &property)) {
        CHECK_FOR_INTERRUPTS();
        survey->characters += name.length;
        survey->unions += jvalue_get(property, "anyOf").type == J_ARRAY ||
                          json_length(jvalue_get(property, "type")) > 1;
    }

    JValue required = jvalue_get(schema, "required");
    int64 optional = jvalue_count(properties);

    if (required.type == J_ARRAY)
        for (cursor = jcursor_open(required); jcursor_next_item(&cursor, &name);)
            optional -= name.type == J_STRING && jvalue_member(properties, name).type != J_ABSENT;
    survey->optional += optional;
    if (optional > 0 && demands(survey, "all_required"))
        object_to(survey, place, "every property must be required");
}

static void
survey_keywords(Survey *survey, JValue schema, const char *place, int depth)
{
    bool is_typed = jvalue_get(schema, "type").type != J_ABSENT;
    bool is_union = jvalue_get(schema, "anyOf").type != J_ABSENT;
    JValue values = jvalue_get(schema, "enum");
    JValue format = jvalue_get(schema, "format");
    const char *reference = json_string(schema, "$ref");
    const char *pattern = json_string(schema, "pattern");

    if (has_type(schema, "object") || jvalue_get(schema, "properties").type != J_ABSENT)
        survey_object(survey, schema, place, depth);
    if (values.type == J_ARRAY)
        survey_enum(survey, values, place);
    if (is_typed && is_union && demands(survey, "any_of_alone"))
        object_to(survey, place, "anyOf may not stand beside type");
    if (demands(survey, "typed_values")) {
        if (!is_typed && !is_union && reference == nullptr && values.type == J_ABSENT &&
            jvalue_get(schema, "const").type == J_ABSENT)
            object_to(survey, place, "a type must be given");
        if (has_type(schema, "array") && jvalue_get(schema, "items").type == J_ABSENT)
            object_to(survey, place, "an array's items must be given");
    }
    if (format.type == J_STRING && !allows(survey, "formats", format))
        object_to(survey, place, "this format is not supported");
    if (reference != nullptr && resolve(survey, reference).type == J_ABSENT)
        object_to(survey, place, "a $ref must be a pointer into the same document");
    if (pattern != nullptr && demands(survey, "simple_patterns") && !is_simple_pattern(pattern))
        object_to(survey, place, "the pattern is too complex");
    limit(survey, place, "max_min_items", json_count(schema, "minItems"));
}

static JNode *
fit_each(Survey *survey, JValue schemas, const char *place, int depth)
{
    JNode *fitted = jnode_from(schemas);

    jnode_open(fitted);
    for (uint32 i = 0; i < fitted->count && survey->problem == nullptr; i++) {
        JMember *member = &fitted->members[i];

        member->node = fit(survey, member->value,
                           schemas.type == J_OBJECT ? path_append(place, member->key)
                                                    : psprintf("%s/%u", place, i),
                           depth);
    }
    return fitted;
}

static JNode *
fit_keyword(Survey *survey, JValue keyword, JValue value, const char *place, int depth)
{
    if (!jvalue_is_container(value))
        return jnode_from(value);
    if (json_is(keyword, "properties"))
        return fit_each(survey, value, place, depth + 1);
    if (json_is(keyword, "anyOf") || json_is(keyword, "$defs") || json_is(keyword, "definitions"))
        return fit_each(survey, value, place, depth);
    if (json_is(keyword, "items") || json_is(keyword, "additionalProperties"))
        return fit(survey, value, place, depth + 1);
    return jnode_from(value);
}

static JNode *
fit(Survey *survey, JValue schema, const char *place, int depth)
{
    JNode *fitted = jnode_object();

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    if (schema.type != J_OBJECT) {
        object_to(survey, place, "a schema must be an object");
        return fitted;
    }

    JCursor cursor = jcursor_open(schema);
    JValue keyword;
    JValue value;

    while (survey->problem == nullptr && jcursor_next_member(&cursor, &keyword, &value)) {
        if (is_annotation(keyword, place[0] == '\0'))
            continue;
        if (!allows(survey, "keywords", keyword))
            object_to(survey, place, psprintf("%s is not supported", json_print(keyword)));
        jnode_set(fitted, keyword,
                  fit_keyword(survey, keyword, value, path_append(place, keyword), depth));
    }
    survey_keywords(survey, schema, place, depth);
    return fitted;
}

bool
subset_is_plain_object(const Form *form)
{
    return json_is(jvalue_get(jvalue_root(form->document), "type"), "object") &&
           (form->bundle == nullptr || json_length(jvalue_root(form->bundle)) == 0);
}

JNode *
subset_fit(const Form *form, JValue limits, const char **problem)
{
    Survey survey = {.root = jvalue_root(form->document), .limits = limits};

    if (!json_is(jvalue_get(survey.root, "type"), "object") ||
        jvalue_get(survey.root, "anyOf").type != J_ABSENT)
        object_to(&survey, "", "the type must be object, without anyOf");

    JNode *fitted = fit(&survey, survey.root, "", 1);

    limit(&survey, "", "max_enum_values", survey.enum_values);
    limit(&survey, "", "max_characters", survey.characters);
    limit(&survey, "", "max_optional", survey.optional);
    limit(&survey, "", "max_unions", survey.unions);
    if (survey.problem == nullptr && demands(&survey, "no_recursion") &&
        recurs(&survey, survey.root, NIL))
        object_to(&survey, "", "references may not be recursive");
    *problem = survey.problem;
    return survey.problem == nullptr ? fitted : nullptr;
}
