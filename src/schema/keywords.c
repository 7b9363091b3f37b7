/* The keywords of JSON Schema: in which drafts each counts, and what its value must be. */
#include "compat.h"

#include "json/decimal.h"
#include "lib/stringinfo.h"
#include "schema/keywords.h"
#include "schema/lookup.h"
#include "schema/shape.h"
#include "utils/memutils.h"

typedef enum Takes {
    ANYTHING,
    A_STRING,
    A_BOOLEAN,
    A_NUMBER,
    A_DIVISOR,
    A_COUNT,
    AN_EXCLUSIVE_BOUND,
    AN_ARRAY,
    TYPE_NAMES,
    KEY_NAMES,
    KEY_NAMES_BY_KEY,
    A_SCHEMA,
    SCHEMAS,
    SCHEMA_OR_SCHEMAS,
    SCHEMAS_BY_KEY,
    SCHEMAS_OR_KEY_NAMES_BY_KEY
} Takes;

#define CORE VOCABULARY_CORE
#define APPLICATOR VOCABULARY_APPLICATOR
#define UNEVALUATED VOCABULARY_UNEVALUATED
#define VALIDATION VOCABULARY_VALIDATION
#define SINCE(draft) (~0U << (draft))
#define UNTIL(draft) (~SINCE((draft) + 1))
#define ONLY(draft) (1U << (draft))
#define ALWAYS SINCE(DRAFT_4)

static const struct {
    const char *name;
    Takes takes;
    Vocabulary vocabulary;
    uint32 drafts;
} definitions[KEYWORD_COUNT] = {
    [KW_SCHEMA] = {"$schema", A_STRING, CORE, ALWAYS},
    [KW_ID] = {"$id", A_STRING, CORE, SINCE(DRAFT_6)},
    [KW_DRAFT4_ID] = {"id", A_STRING, CORE, ONLY(DRAFT_4)},
    [KW_ANCHOR] = {"$anchor", A_STRING, CORE, SINCE(DRAFT_2019)},
    [KW_DYNAMIC_ANCHOR] = {"$dynamicAnchor", A_STRING, CORE, SINCE(DRAFT_2020)},
    [KW_RECURSIVE_ANCHOR] = {"$recursiveAnchor", A_BOOLEAN, CORE, ONLY(DRAFT_2019)},
    [KW_REF] = {"$ref", A_STRING, CORE, ALWAYS},
    [KW_DYNAMIC_REF] = {"$dynamicRef", A_STRING, CORE, SINCE(DRAFT_2020)},
    [KW_RECURSIVE_REF] = {"$recursiveRef", A_STRING, CORE, ONLY(DRAFT_2019)},
    [KW_DEFS] = {"$defs", SCHEMAS_BY_KEY, CORE, ALWAYS},
    [KW_DEFINITIONS] = {"definitions", SCHEMAS_BY_KEY, CORE, ALWAYS},
    [KW_TITLE] = {"title", A_STRING, CORE, ALWAYS},
    [KW_DESCRIPTION] = {"description", A_STRING, CORE, ALWAYS},
    [KW_FORMAT] = {"format", A_STRING, CORE, ALWAYS},
    [KW_ALL_OF] = {"allOf", SCHEMAS, APPLICATOR, ALWAYS},
    [KW_ANY_OF] = {"anyOf", SCHEMAS, APPLICATOR, ALWAYS},
    [KW_ONE_OF] = {"oneOf", SCHEMAS, APPLICATOR, ALWAYS},
    [KW_NOT] = {"not", A_SCHEMA, APPLICATOR, ALWAYS},
    [KW_IF] = {"if", A_SCHEMA, APPLICATOR, SINCE(DRAFT_7)},
    [KW_THEN] = {"then", A_SCHEMA, APPLICATOR, SINCE(DRAFT_7)},
    [KW_ELSE] = {"else", A_SCHEMA, APPLICATOR, SINCE(DRAFT_7)},
    [KW_DEPENDENCIES] = {"dependencies", SCHEMAS_OR_KEY_NAMES_BY_KEY, APPLICATOR, ALWAYS},
    [KW_DEPENDENT_SCHEMAS] = {"dependentSchemas", SCHEMAS_BY_KEY, APPLICATOR, SINCE(DRAFT_2019)},
    [KW_DEPENDENT_REQUIRED] = {"dependentRequired", KEY_NAMES_BY_KEY, VALIDATION,
                               SINCE(DRAFT_2019)},
    [KW_TYPE] = {"type", TYPE_NAMES, VALIDATION, ALWAYS},
    [KW_ENUM] = {"enum", AN_ARRAY, VALIDATION, ALWAYS},
    [KW_CONST] = {"const", ANYTHING, VALIDATION, SINCE(DRAFT_6)},
    [KW_MIN_LENGTH] = {"minLength", A_COUNT, VALIDATION, ALWAYS},
    [KW_MAX_LENGTH] = {"maxLength", A_COUNT, VALIDATION, ALWAYS},
    [KW_PATTERN] = {"pattern", A_STRING, VALIDATION, ALWAYS},
    [KW_MINIMUM] = {"minimum", A_NUMBER, VALIDATION, ALWAYS},
    [KW_MAXIMUM] = {"maximum", A_NUMBER, VALIDATION, ALWAYS},
    [KW_EXCLUSIVE_MINIMUM] = {"exclusiveMinimum", AN_EXCLUSIVE_BOUND, VALIDATION, ALWAYS},
    [KW_EXCLUSIVE_MAXIMUM] = {"exclusiveMaximum", AN_EXCLUSIVE_BOUND, VALIDATION, ALWAYS},
    [KW_MULTIPLE_OF] = {"multipleOf", A_DIVISOR, VALIDATION, ALWAYS},
    [KW_PREFIX_ITEMS] = {"prefixItems", SCHEMAS, APPLICATOR, SINCE(DRAFT_2020)},
    [KW_ITEMS] = {"items", SCHEMA_OR_SCHEMAS, APPLICATOR, ALWAYS},
    [KW_ADDITIONAL_ITEMS] = {"additionalItems", A_SCHEMA, APPLICATOR, UNTIL(DRAFT_2019)},
    [KW_UNEVALUATED_ITEMS] = {"unevaluatedItems", A_SCHEMA, UNEVALUATED, SINCE(DRAFT_2019)},
    [KW_CONTAINS] = {"contains", A_SCHEMA, APPLICATOR, SINCE(DRAFT_6)},
    [KW_MIN_CONTAINS] = {"minContains", A_COUNT, VALIDATION, SINCE(DRAFT_2019)},
    [KW_MAX_CONTAINS] = {"maxContains", A_COUNT, VALIDATION, SINCE(DRAFT_2019)},
    [KW_MIN_ITEMS] = {"minItems", A_COUNT, VALIDATION, ALWAYS},
    [KW_MAX_ITEMS] = {"maxItems", A_COUNT, VALIDATION, ALWAYS},
    [KW_UNIQUE_ITEMS] = {"uniqueItems", A_BOOLEAN, VALIDATION, ALWAYS},
    [KW_PROPERTIES] = {"properties", SCHEMAS_BY_KEY, APPLICATOR, ALWAYS},
    [KW_PATTERN_PROPERTIES] = {"patternProperties", SCHEMAS_BY_KEY, APPLICATOR, ALWAYS},
    [KW_ADDITIONAL_PROPERTIES] = {"additionalProperties", A_SCHEMA, APPLICATOR, ALWAYS},
    [KW_UNEVALUATED_PROPERTIES] = {"unevaluatedProperties", A_SCHEMA, UNEVALUATED,
                                   SINCE(DRAFT_2019)},
    [KW_PROPERTY_NAMES] = {"propertyNames", A_SCHEMA, APPLICATOR, SINCE(DRAFT_6)},
    [KW_REQUIRED] = {"required", KEY_NAMES, VALIDATION, ALWAYS},
    [KW_MIN_PROPERTIES] = {"minProperties", A_COUNT, VALIDATION, ALWAYS},
    [KW_MAX_PROPERTIES] = {"maxProperties", A_COUNT, VALIDATION, ALWAYS},
};

/* "number" precedes "integer" so that types_to_cstring() names the wider one alone. */
static const struct {
    const char *name;
    uint32 bits;
} type_names[] = {{"object", TYPE_OBJECT}, {"array", TYPE_ARRAY},     {"string", TYPE_STRING},
                  {"number", TYPE_NUMBER}, {"integer", TYPE_INTEGER}, {"boolean", TYPE_BOOLEAN},
                  {"null", TYPE_NULL}};

const char *
keyword_name(Keyword keyword)
{
    return definitions[keyword].name;
}

static const NameTable *
keywords_by_name(void)
{
    static NameTable table;

    if (table.slots == nullptr) {
        MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
        NameTable built = name_table_create(KEYWORD_COUNT);

        MemoryContextSwitchTo(caller);
        for (int i = 0; i < KEYWORD_COUNT; i++)
            name_table_add(&built, jvalue_cstring(definitions[i].name), i);
        table = built;
    }
    return &table;
}

void
keywords_read(JValue object, Dialect dialect, Keywords *keywords)
{
    const NameTable *table = keywords_by_name();
    JCursor cursor = jcursor_open(object);
    JValue key, value;

    keywords->present = 0;
    while (jcursor_next_member(&cursor, &key, &value)) {
        int keyword = name_table_find(table, key);

        if (keyword >= 0 && (definitions[keyword].drafts & ONLY(dialect.draft)) &&
            (definitions[keyword].vocabulary & dialect.vocabularies)) {
            keywords->present |= KEYWORD_BIT(keyword);
            keywords->values[keyword] = value;
        }
    }
}

static bool
every_child(JValue container, JType type, bool (*is_good)(JValue))
{
    if (container.type != type)
        return false;

    JCursor cursor = jcursor_open(container);
    JValue child;

    while (jcursor_next_item(&cursor, &child))
        if (!is_good(child))
            return false;
    return true;
}

static bool
is_boolean(JValue value)
{
    return value.type == J_TRUE || value.type == J_FALSE;
}

static bool
is_string(JValue value)
{
    return value.type == J_STRING;
}

static bool
is_count(JValue value)
{
    return value.type == J_NUMBER && decimal_from(value).sign >= 0 &&
           decimal_is_integer(decimal_from(value));
}

static bool
is_schema(JValue value)
{
    return value.type == J_OBJECT || is_boolean(value);
}

static bool
is_key_names(JValue value)
{
    return every_child(value, J_ARRAY, is_string);
}

static bool
is_schema_or_key_names(JValue value)
{
    return is_schema(value) || is_key_names(value);
}

static const char *
unless(bool good, const char *complaint)
{
    return good ? nullptr : complaint;
}

const char *
keyword_complaint(Keyword keyword, JValue value, Draft draft)
{
    switch (definitions[keyword].takes) {
    case ANYTHING:
        return nullptr;
    case A_STRING:
        return unless(is_string(value), "a string");
    case A_BOOLEAN:
        return unless(is_boolean(value), "true or false");
    case A_NUMBER:
        return unless(value.type == J_NUMBER, "a number");
    case A_DIVISOR:
        return unless(value.type == J_NUMBER && decimal_from(value).sign > 0, "a number above 0");
    case A_COUNT:
        return unless(is_count(value), "an integer that is not negative");
    case AN_EXCLUSIVE_BOUND:
        return draft == DRAFT_4 ? unless(is_boolean(value), "true or false in draft 4")
                                : unless(value.type == J_NUMBER, "a number after draft 4");
    case AN_ARRAY:
        return unless(value.type == J_ARRAY, "an array");
    case TYPE_NAMES:
        return unless(types_from_keyword(value) != 0,
                      "object, array, string, number, integer, boolean, null or an array of these");
    case KEY_NAMES:
        return unless(is_key_names(value), "an array of strings");
    case KEY_NAMES_BY_KEY:
        return unless(every_child(value, J_OBJECT, is_key_names), "an object of string arrays");
    case A_SCHEMA:
        return unless(is_schema(value), "a schema: an object, true or false");
    case SCHEMAS:
        return unless(every_child(value, J_ARRAY, is_schema) && jvalue_count(value) > 0,
                      "an array of one or more schemas");
    case SCHEMA_OR_SCHEMAS:
        if (draft >= DRAFT_2020)
            return unless(is_schema(value), "a schema in draft 2020-12, where \"prefixItems\" "
                                            "takes the array");
        return unless(is_schema(value) || every_child(value, J_ARRAY, is_schema),
                      "a schema or an array of schemas");
    case SCHEMAS_BY_KEY:
        /* Drafts that do not know $defs let anything stand there. */
        return unless(every_child(value, J_OBJECT, is_schema) ||
                          (keyword == KW_DEFS && draft < DRAFT_2019),
                      "an object of schemas");
    case SCHEMAS_OR_KEY_NAMES_BY_KEY:
        return unless(every_child(value, J_OBJECT, is_schema_or_key_names),
                      "an object of schemas or string arrays");
    }
    unreachable();
}

JValue
keyword_key_of_non_schema(Keyword keyword, JValue value)
{
    if (definitions[keyword].takes != SCHEMAS_BY_KEY || value.type != J_OBJECT)
        return JVALUE_ABSENT;

    JCursor cursor = jcursor_open(value);
    JValue key, child;

    while (jcursor_next_member(&cursor, &key, &child))
        if (!is_schema(child))
            return key;
    return JVALUE_ABSENT;
}

void
keyword_visit_subschemas(Keyword keyword, JValue value, void (*visit)(void *, JValue), void *arg)
{
    Takes takes = definitions[keyword].takes;

    if (takes < A_SCHEMA || !jvalue_is_container(value))
        return;
    if (value.type == J_OBJECT && takes < SCHEMAS_BY_KEY) {
        visit(arg, value);
        return;
    }

    JCursor cursor = jcursor_open(value);
    JValue child;

    while (jcursor_next_item(&cursor, &child))
        if (child.type == J_OBJECT)
            visit(arg, child);
}

static uint32
type_from_name(JValue name)
{
    for (size_t i = 0; name.type == J_STRING && i < lengthof(type_names); i++)
        if (jkey_compare(name, jvalue_cstring(type_names[i].name)) == 0)
            return type_names[i].bits;
    return 0;
}

uint32
types_from_keyword(JValue value)
{
    if (value.type != J_ARRAY)
        return type_from_name(value);

    JCursor cursor = jcursor_open(value);
    JValue name;
    uint32 types = 0;

    while (jcursor_next_item(&cursor, &name)) {
        if (type_from_name(name) == 0)
            return 0;
        types |= type_from_name(name);
    }
    return types;
}

char *
types_to_cstring(uint32 types)
{
    StringInfoData text;

    initStringInfo(&text);
    if (types & TYPE_FRACTION)
        types |= TYPE_INTEGER;
    for (size_t i = 0; i < lengthof(type_names); i++) {
        if ((types & type_names[i].bits) != type_names[i].bits)
            continue;
        types &= ~type_names[i].bits;
        if (text.len > 0)
            appendStringInfoString(&text, types != 0 ? ", " : " or ");
        appendStringInfoString(&text, type_names[i].name);
    }
    if (text.len == 0)
        appendStringInfoString(&text, "nothing");
    return text.data;
}
