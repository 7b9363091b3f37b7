/* Checks an export before anything relies on it. */
#include "compat.h"

#include "json/build.h"
#include "json/compare.h"
#include "mapping/apply.h"
#include "miscadmin.h"
#include "pipeline/export.h"
#include "schema/schema.h"
#include "stated_limits.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

/* Written with ' for ", to be legible. */
static const char export_layout[] =
    "{'type': 'object', 'additionalProperties': false,"
    " 'required': ['schema_id', 'versions', 'policy', 'checks', 'terms', 'mappings'],"
    " '$defs': {'name': {'type': 'string', 'minLength': 1},"
    "           'text': {'type': 'string'}, 'flag': {'type': 'boolean'}},"
    " 'properties': {"
    "  'format': true, 'pinned': {'$ref': '#/$defs/name'},"
    "  'schema_id': {'$ref': '#/$defs/name', 'pattern': '^[^@]*$'},"
    "  'versions': {'type': 'array', 'minItems': 1, 'items': {"
    "    'type': 'object', 'additionalProperties': false,"
    "    'required': ['version', 'schema', 'bundle', 'assert_formats'],"
    "    'properties': {'version': {'$ref': '#/$defs/name'}, 'schema': true,"
    "      'bundle': {'type': 'object'}, 'assert_formats': {'$ref': '#/$defs/flag'}}}},"
    "  'policy': {'type': 'object', 'additionalProperties': false,"
    "    'required': ['risk', 'coerce', 'replace_nul', 'nan_as_null', 'allow_models',"
    "      'send_values', 'mapping_lifetime', 'keep_originals', 'keep_log'],"
    "    'properties': {'risk': {'enum': ['low', 'medium', 'high']},"
    "      'coerce': {'$ref': '#/$defs/flag'}, 'replace_nul': {'$ref': '#/$defs/flag'},"
    "      'nan_as_null': {'$ref': '#/$defs/flag'}, 'allow_models': {'$ref': '#/$defs/flag'},"
    "      'send_values': {'$ref': '#/$defs/flag'}, 'keep_log': {'$ref': '#/$defs/text'},"
    "      'keep_originals': {'$ref': '#/$defs/text'},"
    "      'mapping_lifetime': {'type': ['string', 'null']}}},"
    "  'checks': {'type': 'array', 'items': {"
    "    'type': 'object', 'additionalProperties': false, 'required': ['name'],"
    "    'minProperties': 2, 'maxProperties': 2,"
    "    'properties': {'name': {'$ref': '#/$defs/text'},"
    "      'predicate': {'$ref': '#/$defs/text'}, 'function': {'$ref': '#/$defs/text'}}}},"
    "  'terms': {'type': 'array', 'items': {"
    "    'type': 'object', 'additionalProperties': false, 'required': ['term', 'meaning', 'kind'],"
    "    'properties': {'term': {'$ref': '#/$defs/text'}, 'meaning': {'$ref': '#/$defs/text'},"
    "      'kind': {'enum': ['abbreviation', 'synonym', 'neutral']}}}},"
    "  'mappings': {'type': 'array', 'items': {"
    "    'type': 'object', 'additionalProperties': false,"
    "    'required': ['status', 'origin', 'approved', 'rules'],"
    "    'properties': {'status': {'enum': ['active', 'rejected', 'revoked']},"
    "      'origin': {'enum': ['alias', 'person', 'load', 'matcher', 'model']},"
    "      'approved': {'$ref': '#/$defs/flag'},"
    "      'rules': {'type': 'array', 'minItems': 1, 'items': {"
    "        'type': 'object', 'additionalProperties': false,"
    "        'required': ['from', 'to', 'convert'],"
    "        'properties': {'from': {'$ref': '#/$defs/text'}, 'to': {'type': ['string', 'null']},"
    "          'convert': {'$ref': '#/$defs/text'}}}}}}}}}";

static void
refuse(const char *path, const char *problem)
{
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid export"),
            errdetail("At %s: %s.", path[0] != '\0' ? path : "the top", problem),
            errhint("Correct that part, or write the document again with heal_export()."),
            errhidevalues());
}

static Jsonb *
read_json(const char *text)
{
    return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text)));
}

static void
require_layout(JValue export)
{
    JValue format = jvalue_get(export, "format");

    if (format.type != J_NUMBER)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the document is not an export"), errdetail("It has no \"format\" number."),
                errhint("Pass what heal_export() returns."), errhidevalues());
    if (!jvalue_equal(format, jvalue_root(read_json("1"))))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("the export is not in format 1, the one that this release reads"),
                errhint("Update selfheal here to the release that wrote it."), errhidevalues());

    char *layout = pstrdup(export_layout);

    for (char *quote = layout; (quote = strchr(quote, '\'')) != nullptr;)
        *quote = '"';

    List *errors = schema_errors(schema_open(read_json(layout), nullptr, nullptr, false), export);

    if (errors != NIL)
        refuse(((SchemaError *) linitial(errors))->path,
               ((SchemaError *) linitial(errors))->message);
}

/* The first item of an array of objects that has this value under the key. */
static JValue
find_item(JValue array, const char *key, JValue wanted)
{
    JValue item;

    CHECK_FOR_INTERRUPTS();
    for (JCursor cursor = jcursor_open(array); jcursor_next_item(&cursor, &item);)
        if (jvalue_equal(jvalue_get(item, key), wanted))
            return item;
    return JVALUE_ABSENT;
}

static void
require_distinct(JValue export, const char *part, const char *key)
{
    JValue array = jvalue_get(export, part);
    JValue item;

    for (JCursor cursor = jcursor_open(array); jcursor_next_item(&cursor, &item);)
        if (find_item(array, key, jvalue_get(item, key)).data != item.data)
            refuse(psprintf("/%s/%u", part, cursor.index - 1),
                   psprintf("an earlier one has the same %s", key));
}

static const Jsonb *
find_in_bundle(void *bundle, const char *reference)
{
    JValue document = jvalue_get(jvalue_root(bundle), reference);

    return document.type == J_ABSENT ? nullptr : jvalue_to_jsonb(document);
}

static void
name_version(void *version)
{
    errcontext("version \"%s\" of the export", (const char *) version);
}

/* As in heal_register(), which counts bytes. */
static void
require_short(JValue name, const char *path)
{
    if (name.length > MAX_SCHEMA_ID_BYTES)
        refuse(path, psprintf("expected at most %d bytes", MAX_SCHEMA_ID_BYTES));
}

/* Returns the Schemas, newest first. */
static List *
require_schemas(JValue export)
{
    const char *name = jvalue_text(export, "schema_id");
    List *schemas = NIL;
    JValue item;

    for (JCursor cursor = jcursor_open(jvalue_get(export, "versions"));
         jcursor_next_item(&cursor, &item);) {
        Jsonb *document = jvalue_to_jsonb(jvalue_get(item, "schema"));
        Jsonb *bundle = jvalue_to_jsonb(jvalue_get(item, "bundle"));
        ErrorContextCallback context = {error_context_stack, name_version,
                                        jvalue_text(item, "version")};

        require_short(jvalue_get(item, "version"),
                      psprintf("/versions/%u/version", cursor.index - 1));
        error_context_stack = &context;
        (void) schema_check(document, name, find_in_bundle, bundle);
        error_context_stack = context.previous;
        schemas = lcons(schema_open(document, name, bundle, false), schemas);
    }
    return schemas;
}

/* What is wrong with the rule under the newest schema, or NULL if it fits any of them. */
static const char *
problem_under(const Rule *rule, const List *schemas)
{
    const char *problem = rule_problem(rule, schemas ? linitial(schemas) : nullptr);

    for (int i = 1; problem != nullptr && i < list_length(schemas); i++)
        if (rule_problem(rule, list_nth(schemas, i)) == nullptr)
            return nullptr;
    return problem;
}

static void
require_rules(JValue export, const List *schemas)
{
    JValue mapping;

    for (JCursor cursor = jcursor_open(jvalue_get(export, "mappings"));
         jcursor_next_item(&cursor, &mapping);) {
        const char *origin = jvalue_text(mapping, "origin");
        const char *problem;
        List *rules = rules_from_json(jvalue_get(mapping, "rules"), &problem);
        /* As strict as heal_add_alias() and heal_propose() were, and no stricter. */
        bool is_by_hand = strcmp(origin, "alias") == 0 || strcmp(origin, "person") == 0;

        for (int i = 0; i < list_length(rules); i++) {
            CHECK_FOR_INTERRUPTS();
            problem = problem_under(list_nth(rules, i), is_by_hand ? schemas : NIL);
            if (problem != nullptr)
                refuse(psprintf("/mappings/%u/rules/%d", cursor.index - 1, i), problem);
        }
    }
}

JValue
export_chosen_version(JValue export)
{
    JValue versions = jvalue_get(export, "versions");
    JValue pinned = jvalue_get(export, "pinned");

    return pinned.type == J_ABSENT ? jvalue_item(versions, jvalue_count(versions) - 1)
                                   : find_item(versions, "version", pinned);
}

void
export_require_sound(const Jsonb *export)
{
    JValue root = jvalue_root(export);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal export", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);

    require_layout(root);
    require_short(jvalue_get(root, "schema_id"), "/schema_id");
    require_distinct(root, "versions", "version");
    require_distinct(root, "checks", "name");
    if (export_chosen_version(root).type == J_ABSENT)
        refuse("/pinned", "there is no such version");
    require_rules(root, require_schemas(root));
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}
