/* heal_repair() and heal_repair_text(), and their twins that write nothing. */
#include "compat.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "json/detoast.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "json/build.h"
#include "pipeline/call_site.h"
#include "pipeline/controller.h"
#include "store/registry.h"
#include "store/sql.h"

static void
require_writable(void)
{
    if (unlikely(XactReadOnly))
        ereport(
            ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
            RecoveryInProgress()
                ? errmsg("heal_repair() cannot log on a standby: use heal_preview()")
                : errmsg("heal_repair() cannot log in a read-only transaction: use heal_preview()"),
            errhint("heal_preview() returns the same payload and writes nothing."),
            errhidevalues());
    if (unlikely(IsInParallelMode()))
        ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
                errmsg("heal_repair() cannot log in a parallel query: use heal_preview()"),
                errhint("Or mark the function that calls it PARALLEL UNSAFE."), errhidevalues());
}

/* A PL/pgSQL expression keeps its call site across statements, and even roles. */
static void
keep_provenance_current(CallSite *site, MemoryContext context)
{
    Provenance *provenance = &site->door.provenance;

    if (provenance->logged_at == GetCurrentStatementStartTimestamp() && site->loader == GetUserId())
        return;

    char *loader = MemoryContextStrdup(context, GetUserNameFromId(GetUserId(), false));

    if (provenance->loader != nullptr)
        pfree(unconstify(char *, provenance->loader));
    site->loader = GetUserId();
    provenance->loader = loader;
    provenance->logged_at = GetCurrentStatementStartTimestamp();
    provenance_seal(provenance);
}

static Datum
accepted_or_null(FunctionCallInfo fcinfo, const Ruling *ruling)
{
    registry_release();
    if (ruling->outcome.verdict == VERDICT_HELD)
        PG_RETURN_NULL();
    return PointerGetDatum(ruling->outcome.payload);
}

static Datum
repair(FunctionCallInfo fcinfo, Arrival arrival)
{
    require_writable();

    Ruling ruling;
    Record record = {
        .contract = call_site_acquire(fcinfo, 1), .arrival = arrival, .ruling = &ruling};
    CallSite *site = fcinfo->flinfo->fn_extra;

    controller_judge(record.contract, arrival, &ruling);
    if (ruling.outcome.verdict == VERDICT_CLEAN) {
        controller_count(&site->door, record.contract, &ruling);
    } else {
        record.ref = PG_ARGISNULL(2) ? nullptr : PG_GETARG_TEXT_PP(2);
        keep_provenance_current(site, fcinfo->flinfo->fn_mcxt);
        controller_record(&site->door, &record);
    }
    return accepted_or_null(fcinfo, &ruling);
}

SQL_FUNCTION(heal_repair)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();
    return repair(fcinfo, (Arrival){.payload = jsonb_from_datum(PG_GETARG_DATUM(0))});
}

SQL_FUNCTION(heal_repair_text)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();
    return repair(fcinfo, (Arrival){.raw_text = PG_GETARG_TEXT_P(0)});
}

SQL_FUNCTION(heal_preview)
{
    Ruling ruling;

    controller_judge(call_site_acquire(fcinfo, 1),
                     (Arrival){.payload = jsonb_from_datum(PG_GETARG_DATUM(0))}, &ruling);
    return accepted_or_null(fcinfo, &ruling);
}

static Jsonb *
errors_to_jsonb(const List *errors)
{
    JNode *array = jnode_array();
    ListCell *cell;

    foreach (cell, errors) {
        const SchemaError *error = lfirst(cell);
        JNode *item = jnode_object();

        jnode_put(item, "path", jnode_string(error->path));
        jnode_put(item, "keyword", jnode_string(error->keyword));
        jnode_put(item, "message", jnode_string(error->message));
        jnode_append(array, item);
    }
    return jnode_to_jsonb(array);
}

SQL_FUNCTION(heal_explain)
{
    static const char *const statuses[] = {[VERDICT_CLEAN] = "clean",
                                           [VERDICT_REPAIRED] = "repaired",
                                           [VERDICT_DOUBTED] = "doubted",
                                           [VERDICT_HELD] = "held"};
    Contract *contract = call_site_acquire(fcinfo, 1);
    Ruling ruling;
    List *changes = NIL;
    List *errors = NIL;
    const char *cause = nullptr;

    controller_judge(contract, (Arrival){.payload = jsonb_from_datum(PG_GETARG_DATUM(0))}, &ruling);

    const Outcome *outcome = &ruling.outcome;

    for (int i = 0; i < outcome->applied_count; i++)
        changes = lappend(changes, outcome->applied[i]);
    if (outcome->verdict == VERDICT_HELD || outcome->verdict == VERDICT_DOUBTED)
        cause = ruling_diagnose(contract, &ruling)->cause;
    if (outcome->verdict == VERDICT_HELD)
        errors = contract_errors(contract, healer_attempt(outcome));

    SqlArg columns[] = {arg_text(statuses[outcome->verdict]), arg_jsonb(outcome->payload),
                        arg_jsonb(rules_to_jsonb(changes)), arg_jsonb(errors_to_jsonb(errors)),
                        arg_text(cause)};

    registry_release();
    return call_site_row(fcinfo, columns);
}
