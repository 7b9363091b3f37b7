/* One database's worker: runs its steps while any is due, and leaves when it is idle. */
#include "compat.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "storage/lwlock.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "store/attempt.h"
#include "store/extension.h"
#include "store/signal.h"
#include "store/upkeep.h"
#include "worker/launcher.h"
#include "worker/release.h"
#include "worker/steps.h"

constexpr int KEPT_MEMORY_BYTES = 32 * 1024 * 1024;
constexpr int LINGER_MS = 1000;
/* Well under the five seconds for which DROP DATABASE waits for other connections to leave. */
constexpr int LONGEST_REST_MS = 1000;
constexpr int LOOK_AGAIN_MS = 60 * 1000;
constexpr int STAY_IF_DUE_WITHIN_MS = 3000;
/* Commits that come faster than this share a round. */
constexpr int ROUND_INTERVAL_MS = 10;
constexpr int FIRST_BACKOFF_MS = 500;
constexpr int LONGEST_BACKOFF_MS = 5 * 60 * 1000;

typedef struct Step {
    const char *name;
    TimestampTz (*run)(void);
    TimestampTz due;
} Step;

typedef enum Prospect {
    PROSPECT_WORK,
    PROSPECT_LATER, /* read-only, filled by a subscription, or of another version */
    PROSPECT_NONE
} Prospect;

static TimestampTz
upkeep_step(void)
{
    worker_begin("upkeep");

    TimestampTz due = store_upkeep();

    worker_commit();
    return due;
}

static Step steps[] = {
    {.name = "releasing held rows", .run = release_step},
    {.name = "examining drifts", .run = drift_step},
    {.name = "asking models", .run = model_step},
    {.name = "upkeep", .run = upkeep_step},
    {.name = "alerts", .run = alert_step},
    {.name = "retention", .run = retention_step},
};

static_assert(lengthof(steps) <= MAX_WORKER_STEPS, "each step has a back-off in shared memory");

static MemoryContext step_context;
static Oid served_extension;
static bool wake_up_is_unused;

extern PGDLLEXPORT void selfheal_worker_main(Datum database);

/* The launcher starts another worker, which gets the wake-up that this one has not acted on. */
static void
make_way(void)
{
    if (wake_up_is_unused)
        wake_worker_now();
    proc_exit(0);
}

/*
 * DROP EXTENSION would deadlock with a transaction that took the tables one by one. And what this
 * process remembers, such as calls in flight, means nothing to an extension that was made again.
 */
static void
hold_extension(void)
{
    Oid extension = extension_lock();

    if (!OidIsValid(served_extension))
        served_extension = extension;
    if (OidIsValid(extension) && extension != served_extension)
        make_way();
}

void
worker_begin(const char *activity)
{
    SetCurrentStatementStartTimestamp();
    StartTransactionCommand();
    hold_extension();
    PushActiveSnapshot(GetTransactionSnapshot());
    pgstat_report_activity(STATE_RUNNING, activity);
}

void
worker_commit(void)
{
    PopActiveSnapshot();
    CommitTransactionCommand();
    MemoryContextSwitchTo(step_context);
    pgstat_report_activity(STATE_IDLE, nullptr);
    pgstat_report_stat(false);
}

/* In shared memory, so that the next worker does not log the same failure. True for a new one. */
static bool
back_off(Step *step, const char *problem)
{
    DatabaseState *state = database_state_lock(MyDatabaseId);
    int *backoff_ms = &state->backoff_ms[step - steps];
    bool is_new = *backoff_ms == 0;

    *backoff_ms = Min(Max(*backoff_ms * 2, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS);
    step->due = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), *backoff_ms);
    strlcpy(state->last_error, problem, sizeof(state->last_error));
    database_states_unlock();
    return is_new;
}

static void
note_success(const Step *step)
{
    DatabaseState *state = database_state_lock(MyDatabaseId);
    bool any_fails = false;

    state->backoff_ms[step - steps] = 0;
    for (size_t i = 0; i < lengthof(steps); i++)
        any_fails |= state->backoff_ms[i] > 0;
    if (!any_fails)
        state->last_error[0] = '\0';
    database_states_unlock();
}

/* Whoever drops, renames, moves or copies a database locks it, and waits for everybody to leave. */
static bool
is_in_the_way(void)
{
    LOCKTAG tag;

    SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
    return LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL;
}

static Prospect
look_around(void)
{
    Prospect prospect = PROSPECT_WORK;

    worker_begin("starting");
    if (is_in_the_way())
        make_way();
    if (!extension_is_installed())
        prospect = PROSPECT_NONE;
    else if (XactReadOnly || !extension_is_current() || extension_is_subscribed())
        prospect = PROSPECT_LATER;
    worker_commit();
    return prospect;
}

/* A restore wakes nobody, so a database that never did is left alone: it may be half loaded. */
static bool
may_begin(bool woken)
{
    volatile bool is_in_use = true;

    PG_TRY();
    {
        worker_begin("starting");
        is_in_use = database_in_use(woken);
        worker_commit();
    }
    PG_CATCH();
    {
        /* The steps will meet the same error, and report it. */
        failure_catch(step_context);
        AbortOutOfAnyTransaction();
    }
    PG_END_TRY();
    return is_in_use;
}

static void
run_step(Step *step)
{
    MemoryContextSwitchTo(step_context);
    PG_TRY();
    {
        step->due = step->run();
        note_success(step);
    }
    PG_CATCH();
    {
        char *problem =
            psprintf("%s: %s", step->name, failure_explain(failure_catch(step_context)));

        AbortOutOfAnyTransaction();
        pgstat_report_activity(STATE_IDLE, nullptr);
        /* Dropping the extension pulls the tables from under a step. */
        if (look_around() != PROSPECT_WORK)
            step->due = STEP_AGAIN;
        else if (back_off(step, problem))
            ereport(LOG, errmsg("selfheal worker failed at %s", problem),
                    errhint("It will try again. See selfheal.status."));
    }
    PG_END_TRY();
    MemoryContextSwitchTo(TopMemoryContext);
    MemoryContextReset(step_context);
}

/* Takes the wake-up, if there is one, and shows that the worker is alive. */
static bool
begin_round(void)
{
    DatabaseState *state = database_state_lock(MyDatabaseId);
    bool woken = state->woken;

    state->woken = false;
    state->heartbeat = GetCurrentTimestamp();
    database_states_unlock();
    return woken;
}

static TimestampTz
run_due_steps(bool woken)
{
    TimestampTz next = STEP_IDLE;

    for (size_t i = 0; i < lengthof(steps); i++) {
        Step *step = &steps[i];

        if (woken || step->due <= GetCurrentTimestamp())
            run_step(step);
        next = Min(next, step->due);
    }
    return next;
}

/* Leaves unless a wake-up came meanwhile. Upkeep is always due some time, if there is a selfheal.
 */
static void
leave_until(TimestampTz due)
{
    DatabaseState *state = database_state_lock(MyDatabaseId);
    bool woken = state->woken;

    if (!woken && due == STEP_IDLE) {
        database_state_forget(state);
    } else if (!woken) {
        state->due = due;
        state->worker_pid = 0;
        state->worker_latch = nullptr;
    }
    database_states_unlock();
    if (!woken)
        proc_exit(0);
}

/* Until a step is due, or there is a wake-up and the earliest time for one has come. */
static void
rest(TimestampTz due, TimestampTz earliest)
{
    do {
        bool woken = database_state_lock(MyDatabaseId)->woken;

        database_states_unlock();
        if (woken)
            due = Min(due, earliest);
        sleep_until(due);
    } while (GetCurrentTimestamp() < due);
}

/* A worker that is terminated is started again. */
static void
at_exit(int, Datum database)
{
    LWLockReleaseAll();

    DatabaseState *states = database_states_lock();

    for (int i = 0; i < MAX_DATABASES; i++) {
        if (states[i].database == DatumGetObjectId(database) && states[i].worker_pid == MyProcPid) {
            states[i].worker_pid = 0;
            states[i].worker_latch = nullptr;
            states[i].due = 0;
            states[i].not_before =
                TimestampTzPlusMilliseconds(GetCurrentTimestamp(), WORKER_RETRY_MS);
        }
    }
    database_states_unlock();
    wake_launcher();
}

static void
take_post(Datum database)
{
    before_shmem_exit(at_exit, database);

    DatabaseState *state = database_state_lock(DatumGetObjectId(database));
    bool is_taken = state == nullptr || state->worker_pid > 0;

    if (!is_taken) {
        state->worker_pid = MyProcPid;
        state->worker_latch = MyLatch;
    }
    database_states_unlock();
    if (is_taken)
        proc_exit(0);
}

void
selfheal_worker_main(Datum database)
{
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
    take_post(database);
    BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
    SetConfigOption("default_transaction_isolation", "read committed", PGC_USERSET, PGC_S_OVERRIDE);
    /* From PostgreSQL 17. It would end the worker at the same long step, over and over. */
    if (GetConfigOption("transaction_timeout", true, false) != nullptr)
        SetConfigOption("transaction_timeout", "0", PGC_USERSET, PGC_S_OVERRIDE);
    SetConfigOption("application_name", "selfheal worker", PGC_USERSET, PGC_S_OVERRIDE);
#ifdef __GLIBC__
    /* Each batch would hand its memory back to the kernel, and the next fault it in again. */
    mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY_BYTES);
    mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY_BYTES);
#endif
    step_context = AllocSetContextCreate(TopMemoryContext, "selfheal step", ALLOCSET_DEFAULT_SIZES);

    TimestampTz last_woken = 0;
    bool is_ready = false;

    for (;;) {
        TimestampTz started = GetCurrentTimestamp();
        bool woken = begin_round();

        wake_up_is_unused = woken;

        Prospect prospect = look_around();

        is_ready = prospect == PROSPECT_WORK && (is_ready || may_begin(woken));
        wake_up_is_unused = false;
        if (!is_ready) {
            leave_until(prospect == PROSPECT_LATER
                            ? TimestampTzPlusMilliseconds(started, LOOK_AGAIN_MS)
                            : STEP_IDLE);
            continue;
        }
        if (woken)
            last_woken = started;

        TimestampTz next = run_due_steps(woken);
        TimestampTz now = GetCurrentTimestamp();
        TimestampTz leaving = TimestampTzPlusMilliseconds(last_woken, LINGER_MS);

        pgstat_report_stat(next > now);
        if (next > TimestampTzPlusMilliseconds(now, STAY_IF_DUE_WITHIN_MS)) {
            if (now >= leaving)
                leave_until(next);
            next = leaving;
        }
        rest(Min(next, TimestampTzPlusMilliseconds(now, LONGEST_REST_MS)),
             TimestampTzPlusMilliseconds(started, ROUND_INTERVAL_MS));
    }
}
