/* What people and jobs do to held records themselves: collect, correct, discard, release. */
#include "compat.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pipeline/call_site.h"
#include "store/registry.h"
#include "worker/retrial.h"

constexpr int ROWS_PER_COLLECTION_BATCH = 1000;

/* Returns how many it handed out, or -1 when nothing was left to try. */
static int
collect_batch(FunctionCallInfo fcinfo, const Lane *lane, int64 revision, int64 wanted)
{
    HeldBatch *batch =
        held_batch_open(lane, revision, (int) Min(wanted, ROWS_PER_COLLECTION_BATCH));

    if (batch == nullptr)
        return -1;

    Hearing *hearing = hearing_open(batch, nullptr);
    int handed_out = 0;

    for (int i = 0; i < batch->count; i++) {
        const Retrial *retrial = &hearing->retrials[i];
        const HeldRecord *record = retrial->record;

        if (!retrial_passed(retrial)) {
            hearing_keep(hearing, retrial, nullptr);
            continue;
        }
        emit_row(fcinfo, (SqlArg[]){arg_pointer(TEXTOID, record->ref),
                                    arg_jsonb(retrial->ruling.outcome.payload), arg_int(record->id),
                                    arg_time(record->group->provenance.logged_at)});
        hearing_settle(hearing, retrial, "released", nullptr, nullptr);
        handed_out++;
    }
    hearing_close(hearing, batch->count);
    return handed_out;
}

static char *
bare_schema_name(const text *schema_id)
{
    return sql_text(sql_run("SELECT selfheal.require_schema($1)", arg_pointer(TEXTOID, schema_id)),
                    0, 0);
}

/* An old snapshot may have a mapping that is revoked, and whose records have been listed. */
static void
require_newest_revision(const char *schema_id, int64 revision)
{
    if (!IsolationUsesXactSnapshot())
        return;
    PushActiveSnapshot(GetLatestSnapshot());
    if (registry_revision(schema_id) != revision)
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("schema \"%s\" has changed since this transaction began", schema_id),
                errhint("Try again in a new transaction."), errhidevalues());
    PopActiveSnapshot();
}

SQL_FUNCTION(heal_collect)
{
    Lane lane = {.schema_id = bare_schema_name(PG_ARGISNULL(0) ? nullptr : PG_GETARG_TEXT_P(0))};
    int64 wanted = PG_ARGISNULL(1) ? PG_INT64_MAX : PG_GETARG_INT64(1);

    PreventCommandIfReadOnly("heal_collect()");
    InitMaterializedSRF(fcinfo, 0);
    /* The worker has the lane for a moment, but another collector until it commits. */
    if (!held_try_lock_collection(lane.schema_id))
        PG_RETURN_VOID();
    held_lock_lane(&lane, true);
    held_reopen_healed(&lane);
    PushActiveSnapshot(GetTransactionSnapshot());
    registry_recheck();

    int64 revision = registry_revision(lane.schema_id);

    require_newest_revision(lane.schema_id, revision);

    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal collection", ALLOCSET_DEFAULT_SIZES);
    MemoryContext previous = MemoryContextSwitchTo(context);
    int handed_out;

    while (wanted > 0 && (handed_out = collect_batch(fcinfo, &lane, revision, wanted)) >= 0) {
        wanted -= handed_out;
        MemoryContextReset(context);
    }
    MemoryContextSwitchTo(previous);
    MemoryContextDelete(context);
    PopActiveSnapshot();
    PG_RETURN_VOID();
}

/* Waits for a batch that may be releasing the record. */
static HeldBatch *
take_record(FunctionCallInfo fcinfo)
{
    int64 id = PG_ARGISNULL(0) ? 0 : PG_GETARG_INT64(0);
    SqlRows found = sql_run("SELECT g.schema_id FROM selfheal.held_record AS h JOIN "
                            "selfheal.record_group AS g ON g.id = h.group_id WHERE h.id = $1",
                            arg_int(id));
    HeldBatch *batch = nullptr;

    if (found.count > 0) {
        held_lock_schema(sql_text(found, 0, 0), true, true);
        batch = held_batch_open_one(id);
    }
    if (batch == nullptr)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("record " INT64_FORMAT " is not held", id),
                errhint("selfheal.held lists the records that wait, and selfheal.repair_log "
                        "shows what became of the others."),
                errhidevalues());
    return batch;
}

static void
audit(const Retrial *retrial, const char *action, const char *reason)
{
    sql_run("SELECT selfheal.note($1, $2, $3, record_id => $4), selfheal.wake_worker()",
            arg_text(action), arg_text(retrial->contract->schema_id), arg_text(reason),
            arg_int(retrial->record->id));
}

SQL_FUNCTION(heal_correct)
{
    HeldBatch *batch = take_record(fcinfo);
    HeldRecord *record = batch->records;

    if (PG_ARGISNULL(1))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("the corrected payload must not be null"),
                errhint("heal_discard() gives a held payload up."));
    record->row.corrected = PG_GETARG_JSONB_P(1);

    Hearing *hearing = hearing_open(batch, nullptr);
    Retrial *retrial = hearing->retrials;

    if (!retrial_passed(retrial))
        ereport(
            ERROR, errcode(ERRCODE_CHECK_VIOLATION),
            errmsg("the corrected payload does not match schema \"%s\"", record->group->schema_ref),
            errdetail_internal("%s",
                               retrial->trouble
                                   ? retrial->trouble
                                   : ruling_diagnose(retrial->contract, &retrial->ruling)->cause),
            errhint("heal_errors() lists every failure."), errhidevalues());
    audit(retrial, "record corrected",
          PG_ARGISNULL(2) ? nullptr : TextDatumGetCString(PG_GETARG_DATUM(2)));
    record->row.corrected = retrial->ruling.outcome.payload;
    hearing_requeue(hearing, retrial);
    hearing_close(hearing, 1);
    PG_RETURN_VOID();
}

SQL_FUNCTION(heal_discard)
{
    Hearing *hearing = hearing_open(take_record(fcinfo), nullptr);
    Retrial *retrial = hearing->retrials;
    const char *reason = PG_ARGISNULL(1) ? nullptr : TextDatumGetCString(PG_GETARG_DATUM(1));

    /* A payload that cannot even be judged must not be impossible to get rid of. */
    if (retrial->trouble != nullptr)
        retrial->ruling =
            (Ruling){.outcome.verdict = VERDICT_HELD, .parse.cause = retrial->trouble};
    audit(retrial, "record discarded", reason);
    hearing_settle(hearing, retrial, "discarded", reason, nullptr);
    hearing_close(hearing, 1);
    PG_RETURN_VOID();
}

static SqlArg
argument(FunctionCallInfo fcinfo, int number, Oid type)
{
    return (SqlArg){type, PG_GETARG_DATUM(number), PG_ARGISNULL(number)};
}

/* In C, since a SECURITY DEFINER function cannot tell whose rights its caller had. */
SQL_FUNCTION(heal_release)
{
    SqlRows queued = sql_run("SELECT selfheal.request_release($1, $2, $3, $4, $5)",
                             argument(fcinfo, 0, REGCLASSOID), argument(fcinfo, 1, TEXTOID),
                             argument(fcinfo, 2, TEXTOID), argument(fcinfo, 3, BOOLOID),
                             arg_text(GetUserNameFromId(GetUserId(), false)));

    PG_RETURN_INT64(sql_int(queued, 0, 0));
}

SQL_FUNCTION(selfheal_lane)
{
    PG_RETURN_DATUM(PG_ARGISNULL(0) ? PointerGetDatum(palloc0(UUID_LEN)) : PG_GETARG_DATUM(0));
}

SQL_FUNCTION(selfheal_pause_release)
{
    held_lock_schema(TextDatumGetCString(PG_GETARG_DATUM(0)), true, true);
    PG_RETURN_VOID();
}
