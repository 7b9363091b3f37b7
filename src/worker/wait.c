/* heal_wait(), and what SQL can see of the worker. */
#include "compat.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "pipeline/call_site.h"
#include "store/extension.h"
#include "store/registry.h"
#include "store/signal.h"
#include "store/upkeep.h"
#include "worker/drift.h"
#include "worker/launcher.h"
#include "worker/release.h"

constexpr int FIRST_POLL_MS = 2;
constexpr int LONGEST_POLL_MS = 50;

static void
require_visible_to_worker(const char *schema_id)
{
    if (own_rows_are_held(schema_id))
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("this transaction has held rows that are not committed"),
                errhint("COMMIT before CALL heal_wait(): nobody else can see them yet."));
    if (signal_available() && registry_has_uncommitted_changes())
        ereport(
            ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
            errmsg("this transaction has changes to a schema or mapping that are not committed"),
            errhint("COMMIT before CALL heal_wait(): the worker cannot see them yet."));
}

/* The caller does what no worker can. False when that got nowhere. */
static bool
work_in_place(const char *schema_id)
{
    CommandCounterIncrement();
    PushActiveSnapshot(GetTransactionSnapshot());
    registry_recheck();

    bool did_work = release_batch(schema_id, signal_available()) ||
                    (!signal_available() && drift_work(schema_id));

    PopActiveSnapshot();
    return did_work;
}

/* A CALL that is a transaction to itself commits as the worker would, so that no load waits long.
 */
static bool
may_commit(FunctionCallInfo fcinfo)
{
    return fcinfo->context != nullptr && IsA(fcinfo->context, CallContext) &&
           !((CallContext *) fcinfo->context)->atomic && !SPI_inside_nonatomic_context() &&
           !TransactionIdIsValid(GetTopTransactionIdIfAny());
}

static void
commit_in_place(void)
{
    SPI_connect_ext(SPI_OPT_NONATOMIC);
    SPI_commit();
    XactIsoLevel = XACT_READ_COMMITTED;
    SPI_finish();
}

/* An old snapshot would hide the worker's progress, and from release the rows that loads add. */
static void
require_fresh_snapshots(bool commits)
{
    if (IsolationUsesXactSnapshot() && commits)
        commit_in_place();
    if (IsolationUsesXactSnapshot())
        ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
                errmsg("heal_wait() cannot see other transactions' work at this isolation level"),
                errhint("Call it outside a transaction block, or in a READ COMMITTED one."));
}

static bool
wait_for_schema(const char *schema_id, TimestampTz deadline, bool commits)
{
    MemoryContext per_poll =
        AllocSetContextCreate(CurrentMemoryContext, "heal_wait", ALLOCSET_DEFAULT_SIZES);
    MemoryContext previous = MemoryContextSwitchTo(per_poll);
    int poll_ms = FIRST_POLL_MS;
    bool has_work;

    wake_worker_now();
    /* In this order: a sample is dropped only once its group is committed. */
    while ((has_work = samples_are_waiting() || schema_has_work(schema_id, signal_available())) &&
           GetCurrentTimestamp() < deadline) {
        bool did_work = work_in_place(schema_id);

        if (commits)
            commit_in_place();
        if (!did_work) {
            TimestampTz next_poll = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), poll_ms);

            sleep_until(Min(next_poll, deadline));
            poll_ms = Min(poll_ms * 2, LONGEST_POLL_MS);
        }
        MemoryContextSwitchTo(per_poll);
        MemoryContextReset(per_poll);
    }
    MemoryContextSwitchTo(previous);
    MemoryContextDelete(per_poll);
    /* The rest of the caller's statement should see the mappings that it waited for. */
    registry_recheck();
    return !has_work;
}

SQL_FUNCTION(heal_wait)
{
    if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("schema_id and timeout must not be null"),
                errhint("For example: CALL heal_wait('orders', '10 minutes')."));
    PreventCommandDuringRecovery("heal_wait()");
    extension_require_unsubscribed();
    if (!signal_available())
        PreventCommandIfReadOnly("heal_wait()");

    char *schema_id = pstrdup(call_site_acquire(fcinfo, 0)->schema_id);
    TimestampTz deadline = DatumGetTimestampTz(DirectFunctionCall2(
        timestamptz_pl_interval, TimestampTzGetDatum(GetCurrentTimestamp()), PG_GETARG_DATUM(1)));

    registry_release();
    require_visible_to_worker(schema_id);

    bool commits = may_commit(fcinfo);

    require_fresh_snapshots(commits);
    if (!wait_for_schema(schema_id, deadline, commits))
        ereport(WARNING, errcode(ERRCODE_WARNING),
                errmsg("heal_wait() timed out with work left for schema \"%s\"", schema_id),
                errhint("selfheal.status shows what the worker is doing."));
    return call_site_row(fcinfo, (SqlArg[]){arg_int(count_held(schema_id))});
}

SQL_FUNCTION(selfheal_worker_state)
{
    DatabaseState mine = {.due = DT_NOEND};

    if (signal_available()) {
        const DatabaseState *states = database_states_lock();

        for (int i = 0; i < MAX_DATABASES; i++)
            if (states[i].database == MyDatabaseId)
                mine = states[i];
        database_states_unlock();
    }
    return call_site_row(
        fcinfo,
        (SqlArg[]){arg_bool(signal_available()),
                   {INT4OID, Int32GetDatum(mine.worker_pid), mine.worker_pid <= 0},
                   {TIMESTAMPTZOID, TimestampTzGetDatum(mine.heartbeat), mine.heartbeat == 0},
                   arg_bool(mine.starved),
                   arg_text(mine.last_error[0] ? mine.last_error : nullptr)});
}

SQL_FUNCTION(selfheal_library_version)
{
    PG_RETURN_TEXT_P(cstring_to_text(SELFHEAL_VERSION));
}
