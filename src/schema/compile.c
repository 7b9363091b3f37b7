/* Compiles one subschema at a time, when a payload first reaches it. */
#include "compat.h"

#include "json/build.h"
#include "miscadmin.h"
#include "schema/resolve.h"

/* The node is a copy until it is whole, so that an error or a cancel leaves nothing half made. */
typedef struct Compiler {
    Schema *schema;
    SchemaNode node;
    Keywords keywords;
} Compiler;

SchemaNode *
node_create(Schema *schema)
{
    SchemaNode *node = MemoryContextAllocZero(schema->context, sizeof(SchemaNode));

    node->types = TYPE_ANY;
    node->max_length = PG_UINT32_MAX;
    node->place.value = JVALUE_ABSENT;
    for (JType type = 0; type < J_ABSENT; type++)
        node->routes[type] = (Route){evaluate_first, node};
    node->serial = schema->node_count++;
    return node;
}

static SchemaNode *
node_at(Schema *schema, Place place)
{
    if (place.value.type == J_FALSE)
        return schema->nothing;
    if (place.value.type == J_TRUE || jvalue_count(place.value) == 0)
        return schema->anything;

    SchemaNode *node = node_create(schema);

    CHECK_FOR_INTERRUPTS();
    node->place = place;
    if (schema->checking)
        schema->nodes = lappend(schema->nodes, node);
    return node;
}

SchemaNode *
node_shared(Schema *schema, Place place)
{
    if (place.value.type != J_OBJECT)
        return node_at(schema, place);
    place = place_enter(schema, place);

    void **slot =
        schema_slot(schema, (InternKey){.parts = {place.value.data, place.resource, place.scope}});

    if (*slot == nullptr)
        *slot = node_at(schema, place);
    return *slot;
}

static JValue
value_of(const Compiler *compiler, Keyword keyword)
{
    return keyword_value(&compiler->keywords, keyword);
}

static bool
has(const Compiler *compiler, Keyword keyword)
{
    return value_of(compiler, keyword).type != J_ABSENT;
}

static uint32
count_of(const Compiler *compiler, Keyword keyword, uint32 otherwise)
{
    return has(compiler, keyword) ? decimal_to_count(decimal_from(value_of(compiler, keyword)))
                                  : otherwise;
}

/* Over the keyword's items or members; over none when it is absent. */
static JCursor
children_of(const Compiler *compiler, Keyword keyword)
{
    return has(compiler, keyword) ? jcursor_open(value_of(compiler, keyword)) : (JCursor){};
}

static SchemaNode *
subschema(const Compiler *compiler, JValue value)
{
    Place place = compiler->node.place;

    place.value = value;
    return value.type == J_ABSENT ? nullptr : node_at(compiler->schema, place);
}

static SchemaNode *
subschema_of(const Compiler *compiler, Keyword keyword)
{
    return subschema(compiler, value_of(compiler, keyword));
}

static List *
subschemas_of(const Compiler *compiler, Keyword keyword)
{
    JCursor cursor = children_of(compiler, keyword);
    JValue item;
    List *nodes = NIL;

    while (jcursor_next_item(&cursor, &item))
        nodes = lappend(nodes, subschema(compiler, item));
    return nodes;
}

static Pattern *
compile_pattern(const Compiler *compiler, Keyword keyword, JValue source)
{
    static const char pattern_by_source;
    Schema *schema = compiler->schema;
    void **slot = schema_slot(schema, (InternKey){{&pattern_by_source}, source});

    if (*slot == nullptr) {
        const char *problem = schema->checking ? pattern_problem(source) : nullptr;

        if (problem != nullptr)
            place_refuse(schema, compiler->node.place, keyword,
                         psprintf("bad pattern \"%s\": %s", jvalue_to_cstring(source), problem),
                         "Patterns are ECMAScript regular expressions.");
        *slot = pattern_create(source);
    }
    return *slot;
}

static void
compile_values(Compiler *compiler)
{
    SchemaNode *node = &compiler->node;

    if (has(compiler, KW_TYPE)) {
        node->types = types_from_keyword(value_of(compiler, KW_TYPE));
        node->whole_numbers_only = place_dialect(node->place).draft == DRAFT_4 &&
                                   (node->types & TYPE_NUMBER) == TYPE_INTEGER;
    }
    node->constant = value_of(compiler, KW_CONST);
    if (!has(compiler, KW_ENUM))
        return;

    JCursor cursor = children_of(compiler, KW_ENUM);
    JValue item;

    node->enumeration = palloc(sizeof(Enumeration));
    node->enumeration->values = value_set_create((int) cursor.count);
    node->enumeration->strings = name_table_create((int) cursor.count);
    while (jcursor_next_item(&cursor, &item))
        if (value_set_add(&node->enumeration->values, item) && item.type == J_STRING)
            name_table_add(&node->enumeration->strings, item, 0);
}

static void
compile_string(Compiler *compiler)
{
    SchemaNode *node = &compiler->node;
    Dialect dialect = place_dialect(node->place);

    node->min_length = count_of(compiler, KW_MIN_LENGTH, 0);
    node->max_length = count_of(compiler, KW_MAX_LENGTH, PG_UINT32_MAX);
    if (has(compiler, KW_PATTERN))
        node->pattern = compile_pattern(compiler, KW_PATTERN, value_of(compiler, KW_PATTERN));
    if (has(compiler, KW_FORMAT) &&
        (compiler->schema->assert_formats || (dialect.vocabularies & VOCABULARY_FORMAT_ASSERTION)))
        node->format = format_find(value_of(compiler, KW_FORMAT));
}

/* Draft 4 writes an exclusive bound as a flag beside the plain one. */
static void
move_exclusive_bound(Keywords *keywords, Keyword plain, Keyword exclusive)
{
    JValue flag = keyword_value(keywords, exclusive);

    if (flag.type == J_TRUE && (keywords->present & KEYWORD_BIT(plain))) {
        keywords->values[exclusive] = keywords->values[plain];
        keywords->present &= ~KEYWORD_BIT(plain);
    } else if (flag.type != J_NUMBER)
        keywords->present &= ~KEYWORD_BIT(exclusive);
}

static void
compile_number(Compiler *compiler)
{
    NumberRules *rules = palloc0(sizeof(NumberRules));

    move_exclusive_bound(&compiler->keywords, KW_MINIMUM, KW_EXCLUSIVE_MINIMUM);
    move_exclusive_bound(&compiler->keywords, KW_MAXIMUM, KW_EXCLUSIVE_MAXIMUM);
    for (Keyword bound = KW_MINIMUM; bound <= KW_EXCLUSIVE_MAXIMUM; bound++)
        if (has(compiler, bound))
            rules->bounds[bound - KW_MINIMUM] = decimal_from(value_of(compiler, bound));
    rules->divisor = value_of(compiler, KW_MULTIPLE_OF);
    compiler->node.number = rules;
}

static void
compile_array(Compiler *compiler)
{
    ArrayRules *rules = palloc0(sizeof(ArrayRules));
    bool old_tuple = value_of(compiler, KW_ITEMS).type == J_ARRAY;

    rules->prefix_keyword = old_tuple ? KW_ITEMS : KW_PREFIX_ITEMS;
    rules->rest_keyword = old_tuple ? KW_ADDITIONAL_ITEMS : KW_ITEMS;
    rules->prefix = subschemas_of(compiler, rules->prefix_keyword);
    rules->rest = subschema_of(compiler, rules->rest_keyword);
    rules->min_count = count_of(compiler, KW_MIN_ITEMS, 0);
    rules->max_count = count_of(compiler, KW_MAX_ITEMS, PG_UINT32_MAX);
    rules->contains = subschema_of(compiler, KW_CONTAINS);
    rules->min_contains = count_of(compiler, KW_MIN_CONTAINS, 1);
    rules->max_contains = count_of(compiler, KW_MAX_CONTAINS, PG_UINT32_MAX);
    rules->contains_evaluates = place_dialect(compiler->node.place).draft >= DRAFT_2020;
    rules->unevaluated = subschema_of(compiler, KW_UNEVALUATED_ITEMS);
    if (value_of(compiler, KW_UNIQUE_ITEMS).type == J_FALSE)
        compiler->keywords.present &= ~KEYWORD_BIT(KW_UNIQUE_ITEMS);
    compiler->node.array = rules;
}

static int
compare_properties(const void *a, const void *b)
{
    CHECK_FOR_INTERRUPTS();
    return jkey_compare(((const Property *) a)->name, ((const Property *) b)->name);
}

ObjectRules *
object_rules_create(int capacity)
{
    ObjectRules *rules = palloc0(sizeof(ObjectRules));

    rules->by_name = name_table_create(capacity);
    rules->properties = palloc((capacity + 1) * sizeof(Property));
    rules->max_count = PG_UINT32_MAX;
    return rules;
}

Property *
object_rules_add(ObjectRules *rules, JValue name, bool required)
{
    name_table_add(&rules->by_name, name, rules->property_count);

    Property *property = &rules->properties[name_table_find(&rules->by_name, name)];

    if (property == &rules->properties[rules->property_count]) {
        *property = (Property){.ends = name_ends(name), .name = name};
        rules->property_count++;
    }
    rules->required_count += required && !property->required;
    property->required |= required;
    return property;
}

void
object_rules_sort(ObjectRules *rules)
{
    qsort(rules->properties, rules->property_count, sizeof(Property), compare_properties);
    for (int i = 0; i < rules->property_count; i++)
        name_table_probe(&rules->by_name, rules->properties[i].name)->index = i;
    rules->properties[rules->property_count] = (Property){.name.length = PG_UINT32_MAX};
}

static ObjectRules *
compile_properties(const Compiler *compiler)
{
    JCursor named = children_of(compiler, KW_PROPERTIES);
    JCursor required = children_of(compiler, KW_REQUIRED);
    ObjectRules *rules = object_rules_create((int) (named.count + required.count));
    JValue name, value;

    while (jcursor_next_member(&named, &name, &value))
        object_rules_add(rules, name, false)->node = subschema(compiler, value);
    while (jcursor_next_item(&required, &name))
        object_rules_add(rules, name, true);
    object_rules_sort(rules);
    return rules;
}

static Choice *
add_choice(SchemaNode *node, Keyword keyword, List *branches)
{
    Choice *choice = palloc0(sizeof(Choice));

    choice->keyword = keyword;
    choice->branches = branches;
    node->choices = lappend(node->choices, choice);
    return choice;
}

static void
compile_dependencies(Compiler *compiler, ObjectRules *rules, Keyword keyword)
{
    JCursor cursor = children_of(compiler, keyword);
    JValue key, value;

    while (jcursor_next_member(&cursor, &key, &value)) {
        if (value.type == J_ARRAY) {
            RequiredWith *rule = palloc(sizeof(RequiredWith));

            *rule = (RequiredWith){keyword, key, value};
            rules->required_with = lappend(rules->required_with, rule);
        } else {
            SchemaNode *dependent = subschema(compiler, value);

            add_choice(&compiler->node, keyword, list_make2(dependent, compiler->schema->anything))
                ->key = key;
        }
    }
}

static void
compile_object(Compiler *compiler)
{
    ObjectRules *rules = compile_properties(compiler);
    JCursor patterns = children_of(compiler, KW_PATTERN_PROPERTIES);
    JValue source, value;

    while (jcursor_next_member(&patterns, &source, &value)) {
        PatternProperty *rule = palloc(sizeof(PatternProperty));

        rule->pattern = compile_pattern(compiler, KW_PATTERN_PROPERTIES, source);
        rule->node = subschema(compiler, value);
        rules->patterns = lappend(rules->patterns, rule);
    }
    for (Keyword keyword = KW_DEPENDENCIES; keyword <= KW_DEPENDENT_REQUIRED; keyword++)
        compile_dependencies(compiler, rules, keyword);
    rules->min_count = count_of(compiler, KW_MIN_PROPERTIES, 0);
    rules->max_count = count_of(compiler, KW_MAX_PROPERTIES, PG_UINT32_MAX);
    rules->additional = subschema_of(compiler, KW_ADDITIONAL_PROPERTIES);
    rules->key_rule = subschema_of(compiler, KW_PROPERTY_NAMES);
    rules->unevaluated = subschema_of(compiler, KW_UNEVALUATED_PROPERTIES);
    compiler->node.object = rules;
}

static SchemaNode *
branch_of_condition(const Compiler *compiler, Keyword keyword)
{
    return has(compiler, keyword) ? subschema_of(compiler, keyword) : compiler->schema->anything;
}

static void
compile_applicators(Compiler *compiler)
{
    SchemaNode *node = &compiler->node;

    for (Keyword keyword = KW_REF; keyword <= KW_RECURSIVE_REF; keyword++) {
        if (has(compiler, keyword)) {
            Place target =
                place_follow(compiler->schema, node->place, keyword, value_of(compiler, keyword));

            node->all_of = lappend(node->all_of, node_shared(compiler->schema, target));
        }
    }
    node->all_of = list_concat(node->all_of, subschemas_of(compiler, KW_ALL_OF));
    for (Keyword keyword = KW_ANY_OF; keyword <= KW_ONE_OF; keyword++)
        if (has(compiler, keyword))
            add_choice(node, keyword, subschemas_of(compiler, keyword));
    if (has(compiler, KW_IF)) {
        SchemaNode *then = branch_of_condition(compiler, KW_THEN);
        SchemaNode *otherwise = branch_of_condition(compiler, KW_ELSE);

        add_choice(node, KW_IF, list_make2(then, otherwise))->condition =
            subschema_of(compiler, KW_IF);
    }
    node->negated = subschema_of(compiler, KW_NOT);
}

void
node_finish(SchemaNode *node)
{
    bool lists_values = node->enumeration != nullptr || node_has(node, KW_CONST);
    bool limits_strings = node->min_length > 0 || node->max_length < PG_UINT32_MAX ||
                          node->pattern != nullptr || node->format != nullptr;
    uint32 open = node->types & ~(limits_strings ? TYPE_STRING : 0) &
                  ~(node->number != nullptr ? TYPE_NUMBER : 0) &
                  ~(node->array != nullptr ? TYPE_ARRAY : 0) &
                  ~(node->object != nullptr ? TYPE_OBJECT : 0);

    node->compiled = true;
    node->applies_others = node->all_of != NIL || node->choices != NIL ||
                           node->negated != nullptr || node_has(node, KW_UNEVALUATED_ITEMS) ||
                           node_has(node, KW_UNEVALUATED_PROPERTIES);
    node->unruled = lists_values ? 0 : open;
    if (node->applies_others) {
        if (node->unruled == TYPE_ANY && list_length(node->all_of) == 1 && node->choices == NIL &&
            node->negated == nullptr)
            node->forward = linitial(node->all_of);
    } else if (node->unruled == TYPE_ANY)
        node->outright = PG_UINT8_MAX;
}

static void
read_keywords(Compiler *compiler)
{
    Place place = compiler->node.place;
    Dialect dialect = place_dialect(place);

    keywords_read(place.value, dialect, &compiler->keywords);
    if (dialect.draft <= DRAFT_7 && has(compiler, KW_REF))
        compiler->keywords.present &= KEYWORD_RANGE(0, KW_DESCRIPTION);
    /* Generators write null for a missing text. */
    for (Keyword keyword = KW_TITLE; keyword <= KW_DESCRIPTION; keyword++)
        if (value_of(compiler, keyword).type == J_NULL)
            compiler->keywords.present &= ~KEYWORD_BIT(keyword);
    for (KeywordSet rest = compiler->keywords.present; rest != 0; rest &= rest - 1) {
        Keyword keyword = __builtin_ctzll(rest);
        const char *complaint =
            keyword_complaint(keyword, value_of(compiler, keyword), dialect.draft);

        if (complaint != nullptr)
            place_refuse(compiler->schema, place, keyword,
                         psprintf("\"%s\" must be %s", keyword_name(keyword), complaint),
                         "A schema without $schema is read as draft 2020-12.");
    }
}

void
node_compile(Schema *schema, SchemaNode *node)
{
    MemoryContext caller = MemoryContextSwitchTo(schema->context);
    Compiler compiler;

    compiler.schema = schema;
    compiler.node = *node;
    compiler.node.place = place_enter(schema, node->place);
    read_keywords(&compiler);
    compile_values(&compiler);
    compile_applicators(&compiler);
    if (compiler.keywords.present & STRING_KEYWORDS)
        compile_string(&compiler);
    if (compiler.keywords.present & NUMBER_KEYWORDS)
        compile_number(&compiler);
    if (compiler.keywords.present & ARRAY_KEYWORDS)
        compile_array(&compiler);
    if (compiler.keywords.present & OBJECT_KEYWORDS)
        compile_object(&compiler);
    compiler.node.keywords = compiler.keywords.present;
    node_finish(&compiler.node);
    *node = compiler.node;
    MemoryContextSwitchTo(caller);
}

SchemaNode *
node_applying(Schema *schema, List *all_of, List *any_of)
{
    SchemaNode *node = node_create(schema);

    node->all_of = all_of;
    if (any_of != NIL)
        add_choice(node, KW_ANY_OF, any_of);
    node_finish(node);
    return node;
}

SchemaNode *
node_like(Schema *schema, const SchemaNode *other, List *all_of, List *choices)
{
    SchemaNode *node = node_create(schema);

    node->types = other->types;
    node->keywords = other->keywords;
    node->constant = other->constant;
    node->enumeration = other->enumeration;
    node->object = other->object;
    node->negated = other->negated;
    node->all_of = all_of;
    node->choices = choices;
    node_finish(node);
    return node;
}

Schema *
schema_create(const Jsonb *document, const char *name, SchemaFinder find, void *arg, bool checking)
{
    static uint64 last_serial;
    Schema *schema = palloc0(sizeof(Schema));
    JType type = jvalue_root(document).type;

    if (type != J_OBJECT && type != J_TRUE && type != J_FALSE)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("invalid schema: it must be an object, true or false"),
                errhint("The payload comes first, then the schema."), errhidevalues());
    schema->serial = ++last_serial;
    schema->context = CurrentMemoryContext;
    schema->find = find;
    schema->find_arg = arg;
    schema->checking = checking;
    schema->anything = node_applying(schema, NIL, NIL);
    schema->nothing = node_create(schema);
    schema->nothing->types = 0;
    node_finish(schema->nothing);
    schema->root = node_shared(schema, place_of_root(schema, document, name));
    return schema;
}

static const Jsonb *
find_in_bundle(void *bundle, const char *reference)
{
    JValue found = jvalue_get(jvalue_root(bundle), reference);

    return found.type == J_ABSENT ? nullptr : jvalue_to_jsonb(found);
}

Schema *
schema_open(const Jsonb *document, const char *name, const Jsonb *bundle, bool assert_formats)
{
    Schema *schema = schema_create(document, name, bundle != nullptr ? find_in_bundle : nullptr,
                                   unconstify(Jsonb *, bundle), false);

    schema->assert_formats = assert_formats;
    return schema;
}
