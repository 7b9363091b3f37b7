/* The parts of registering schemas, rules and checks that need C. */
#include "compat.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "mapping/apply.h"
#include "pipeline/call_site.h"
#include "pipeline/export.h"
#include "store/checks.h"
#include "store/registry.h"
#include "store/signal.h"

static char *
text_argument(FunctionCallInfo fcinfo, int argument)
{
    return text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

static const Jsonb *
find_registered(void *, const char *reference)
{
    return sql_jsonb(sql_read("SELECT selfheal.find_document($1)", arg_text(reference)), 0, 0);
}

/* (schema_id, document, previous version's document, its bundle) to (bundle, breaks) */
SQL_FUNCTION(selfheal_inspect_schema)
{
    if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
        PG_RETURN_NULL();

    const char *name = text_argument(fcinfo, 0);
    const Jsonb *document = PG_GETARG_JSONB_P(1);
    Jsonb *bundle = schema_check(document, name, find_registered, nullptr);
    List *breaks = NIL;

    if (!PG_ARGISNULL(2) && !PG_ARGISNULL(3))
        breaks = schema_breaking_changes(
            schema_open(PG_GETARG_JSONB_P(2), name, PG_GETARG_JSONB_P(3), false),
            schema_open(document, name, bundle, false));
    return call_site_row(fcinfo, (SqlArg[]){arg_jsonb(bundle), arg_texts(breaks)});
}

SQL_FUNCTION(selfheal_declared_id)
{
    SqlArg id = arg_text(schema_declared_id(PG_GETARG_JSONB_P(0)));

    fcinfo->isnull = id.is_null;
    return id.value;
}

SQL_FUNCTION(selfheal_checked_rules)
{
    Contract *contract = call_site_acquire(fcinfo, 0);
    const char *problem = nullptr;
    List *rules = rules_from_json(jvalue_root(PG_GETARG_JSONB_P(1)), &problem);

    for (int i = 0; problem == nullptr && i < list_length(rules); i++) {
        const Rule *rule = list_nth(rules, i);

        problem = rule_problem(rule, contract->setup.knowledge.schema);
        if (problem != nullptr)
            problem = psprintf("from \"%s\" to \"%s\": %s", rule->from,
                               rule->to ? rule->to : "nowhere", problem);
    }
    if (problem == nullptr && rules == NIL)
        problem = "there are no rules";
    if (problem != nullptr)
        ereport(
            ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("invalid rule for schema \"%s\": %s", contract->schema_id, problem),
            errhint(
                "Paths are JSON Pointers with * for every item of an array, such as /items/*/sku. "
                "\"from\" is a path in the payload, and \"to\" one in the schema."));
    registry_release();
    PG_RETURN_JSONB_P(rules_to_jsonb(rules));
}

static char *
current_search_path(void)
{
    StringInfoData path;
    ListCell *cell;

    initStringInfo(&path);
    foreach (cell, fetch_search_path(false))
        if (!isAnyTempNamespace(lfirst_oid(cell)))
            appendStringInfo(&path, "%s, ", quote_identifier(get_namespace_name(lfirst_oid(cell))));
    appendStringInfoString(&path, "pg_temp");
    return path.data;
}

/* Stores a jsonpath, or for 0 a function, with the caller's own role and search_path. */
static void
add_check(const char *schema_id, const char *name, Datum jsonpath, Oid procedure)
{
    const char *function = nullptr;
    const char *predicate = nullptr;

    if (jsonpath == 0) {
        check_function_require_fit(procedure, GetUserId());
        function = format_procedure_qualified(procedure);
    } else {
        check_predicate_require_fit(jsonpath);
        predicate = DatumGetCString(DirectFunctionCall1(jsonpath_out, jsonpath));
    }
    sql_run("SELECT selfheal.store_check($1, $2, $3::jsonpath, $4, $5, $6)", arg_text(schema_id),
            arg_text(name), arg_text(predicate), arg_text(function),
            arg_text(GetUserNameFromId(GetUserId(), false)), arg_text(current_search_path()));
}

/* In C, and not SECURITY DEFINER, in order to see the caller's own role and search_path. */
SQL_FUNCTION(heal_add_check)
{
    if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2) == PG_ARGISNULL(3))
        ereport(
            ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("a check needs a schema, a name, and either a predicate or a function"),
            errhint(
                "For example: heal_add_check('orders', 'paid in full', '$.paid >= $.total'), or "
                "function => 'totals_add_up(jsonb)'."));
    add_check(text_argument(fcinfo, 0), text_argument(fcinfo, 1),
              PG_ARGISNULL(2) ? 0 : PG_GETARG_DATUM(2), PG_GETARG_OID(3));
    PG_RETURN_VOID();
}

/* In C for the same reason. */
SQL_FUNCTION(heal_import)
{
    const Jsonb *export = PG_GETARG_JSONB_P(0);

    PreventCommandIfReadOnly("heal_import()");
    export_require_sound(export);

    const char *schema_id = jvalue_text(jvalue_root(export), "schema_id");

    sql_run("SELECT selfheal.import($1, $2)", arg_text(schema_id), arg_jsonb(export));

    SqlRows checks = sql_run("SELECT * FROM selfheal.checks_to_import($1, $2 -> 'checks')",
                             arg_text(schema_id), arg_jsonb(export));

    for (int i = 0; i < checks.count; i++)
        add_check(schema_id, sql_text(checks, i, 0), sql_datum(checks, i, 1),
                  DatumGetObjectId(sql_datum(checks, i, 2)));
    PG_RETURN_TEXT_P(cstring_to_text(psprintf(
        "%s@%s", schema_id, jvalue_text(export_chosen_version(jvalue_root(export)), "version"))));
}

SQL_FUNCTION(selfheal_require_schema)
{
    if (PG_ARGISNULL(0))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("schema_id must not be null"),
                errhint("selfheal.schemas lists the names and versions."));

    text *bare_name = cstring_to_text(registry_acquire(text_argument(fcinfo, 0))->schema_id);

    registry_release();
    PG_RETURN_TEXT_P(bare_name);
}

SQL_FUNCTION(selfheal_current_revision)
{
    PG_RETURN_INT64(registry_revision(text_argument(fcinfo, 0)));
}

SQL_FUNCTION(selfheal_recheck_registry)
{
    registry_note_change();
    PG_RETURN_VOID();
}

SQL_FUNCTION(selfheal_wake_worker)
{
    wake_worker_at_commit();
    PG_RETURN_VOID();
}

SQL_FUNCTION(selfheal_actor)
{
    PG_RETURN_TEXT_P(cstring_to_text(current_actor()));
}
