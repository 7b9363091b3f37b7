/* heal_apply() and heal_changes(): repair that depends on nothing but its two arguments. */
#include "compat.h"

#include "json/build.h"
#include "json/detoast.h"
#include "pipeline/argument_cache.h"
#include "pipeline/controller.h"
#include "pipeline/export.h"
#include "utils/fmgrprotos.h"

/* jsonpath's methods for dates and times read the setting TimeZone. */
static bool
depends_on_time_zone(const char *predicate)
{
    static const char *const methods[] = {".datetime(", ".date(",      ".time(",
                                          ".time_tz(",  ".timestamp(", ".timestamp_tz("};
    const char *canonical = DatumGetCString(DirectFunctionCall1(
        jsonpath_out, DirectFunctionCall1(jsonpath_in, CStringGetDatum(predicate))));

    for (size_t i = 0; i < lengthof(methods); i++)
        if (strstr(canonical, methods[i]) != nullptr)
            return true;
    return false;
}

static void
require_immutable_checks(JValue checks)
{
    JValue check;

    for (JCursor cursor = jcursor_open(checks); jcursor_next_item(&cursor, &check);) {
        const char *predicate = jvalue_text(check, "predicate");

        if (predicate == nullptr || depends_on_time_zone(predicate))
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("heal_apply() cannot run the business check \"%s\"",
                           jvalue_text(check, "name")),
                    predicate == nullptr ? errdetail("It is a function.")
                                         : errdetail("Its result may depend on the time zone."),
                    errhint("Use heal_preview() or heal_repair(), or write the check as a jsonpath "
                            "without date and time methods."),
                    errhidevalues());
    }
}

/* An export has no ids, but rules of one mapping may do together what separate ones may not. */
static JNode *
numbered_mappings(JValue mappings)
{
    JNode *numbered = jnode_array();
    JValue mapping;

    for (JCursor cursor = jcursor_open(mappings); jcursor_next_item(&cursor, &mapping);) {
        JNode *copy = jnode_from(mapping);

        jnode_put(copy, "mapping_id", jnode_integer(cursor.index));
        jnode_append(numbered, copy);
    }
    return numbered;
}

static void *
compile_export(const Jsonb *export)
{
    JValue root = jvalue_root(export);

    export_require_sound(export);
    require_immutable_checks(jvalue_get(root, "checks"));

    JValue version = export_chosen_version(root);
    JNode *description = jnode_from(root);

    jnode_put(description, "mappings", numbered_mappings(jvalue_get(root, "mappings")));
    jnode_put(description, "versions", jnode_array());
    jnode_put(description, "version", jnode_from(jvalue_get(version, "version")));
    jnode_put(description, "assert_formats", jnode_from(jvalue_get(version, "assert_formats")));

    Contract *contract = contract_assemble(
        jnode_to_jsonb(description), jvalue_get(version, "schema"), jvalue_get(version, "bundle"));

    /* No new rules: they would depend on earlier rows, and no profile is here to veto them. */
    contract->setup.knowledge.risk = RISK_HIGH;
    contract_healer(contract);
    return contract;
}

/* A payload in doubt is not accepted, so that heal_repair() gets to see it. */
static bool
is_accepted(FunctionCallInfo fcinfo, Ruling *ruling)
{
    controller_judge(compiled_argument(fcinfo, 1, compile_export),
                     (Arrival){.payload = jsonb_from_datum(PG_GETARG_DATUM(0))}, ruling);
    return ruling->outcome.verdict == VERDICT_CLEAN || ruling->outcome.verdict == VERDICT_REPAIRED;
}

SQL_FUNCTION(heal_apply)
{
    Ruling ruling;

    if (!is_accepted(fcinfo, &ruling))
        PG_RETURN_NULL();
    return PointerGetDatum(ruling.outcome.payload);
}

SQL_FUNCTION(heal_changes)
{
    Ruling ruling;

    if (!is_accepted(fcinfo, &ruling))
        PG_RETURN_NULL();
    PG_RETURN_JSONB_P(
        rules_to_jsonb(ruling.outcome.verdict == VERDICT_CLEAN ? NIL : ruling_changes(&ruling)));
}
