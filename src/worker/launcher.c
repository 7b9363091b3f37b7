/* The preloaded process that starts a worker for each database that has work. */
#include "compat.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "store/signal.h"
#include "worker/launcher.h"

constexpr int RESTART_SECONDS = 1;
constexpr int SCAN_INTERVAL_MS = 60 * 60 * 1000;
/* Looking for the extension in every database leaves the server's other worker slots free. */
constexpr int MAX_FIRST_VISITS = 2;

extern PGDLLEXPORT void selfheal_launcher_main(Datum argument);

static BackgroundWorkerHandle *handles[MAX_DATABASES];

static BackgroundWorker
describe_process(const char *name, const char *function)
{
    BackgroundWorker process = {.bgw_flags =
                                    BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
                                .bgw_start_time = BgWorkerStart_RecoveryFinished,
                                .bgw_restart_time = BGW_NEVER_RESTART};

    strlcpy(process.bgw_name, name, BGW_MAXLEN);
    strlcpy(process.bgw_type, name, BGW_MAXLEN);
    strlcpy(process.bgw_library_name, "selfheal", sizeof(process.bgw_library_name));
    strlcpy(process.bgw_function_name, function, BGW_MAXLEN);
    return process;
}

void
launcher_init(void)
{
    if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade)
        return;

    BackgroundWorker launcher = describe_process("selfheal launcher", "selfheal_launcher_main");

    launcher.bgw_restart_time = RESTART_SECONDS;
    RegisterBackgroundWorker(&launcher);
}

/* The oids of the databases that a worker can connect to. */
static List *
usable_databases(bool with_templates)
{
    MemoryContext caller = CurrentMemoryContext;
    List *databases = NIL;

    StartTransactionCommand();

    Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(catalog, 0, nullptr);

    MemoryContextSwitchTo(caller);
    for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection)) != nullptr;) {
        Form_pg_database database = (Form_pg_database) GETSTRUCT(row);

        /* A limit of -2 marks a database whose DROP was interrupted. */
        if (database->datallowconn && database->datconnlimit != -2 &&
            (with_templates || !database->datistemplate))
            databases = lappend_oid(databases, database->oid);
    }
    table_endscan(scan);
    table_close(catalog, AccessShareLock);
    CommitTransactionCommand();
    MemoryContextSwitchTo(caller);
    return databases;
}

/* Only a visit can tell whether a database has the extension. */
static void
schedule_unknown_databases(void)
{
    List *databases = usable_databases(false);
    ListCell *cell;

    foreach (cell, databases) {
        DatabaseState *state = database_state_lock(lfirst_oid(cell));

        if (state != nullptr && state->due == DT_NOEND)
            state->due = 0;
        database_states_unlock();
    }
    list_free(databases);
}

/* Returns how many of the workers that this launcher started are still running. */
static int
reap_workers(DatabaseState *states)
{
    int running = 0;
    pid_t pid;

    for (int i = 0; i < MAX_DATABASES; i++) {
        if (handles[i] != nullptr && GetBackgroundWorkerPid(handles[i], &pid) == BGWH_STOPPED) {
            pfree(handles[i]);
            handles[i] = nullptr;
        }
        if (handles[i] != nullptr) {
            running++;
        } else if (states[i].worker_pid == WORKER_STARTING) {
            states[i].worker_pid = 0;
            states[i].not_before =
                TimestampTzPlusMilliseconds(GetCurrentTimestamp(), WORKER_RETRY_MS);
        }
    }
    return running;
}

static void
start_worker(DatabaseState *state, BackgroundWorkerHandle **handle)
{
    BackgroundWorker worker = describe_process("selfheal worker", "selfheal_worker_main");

    worker.bgw_main_arg = ObjectIdGetDatum(state->database);
    worker.bgw_notify_pid = MyProcPid;
    state->starved = !RegisterDynamicBackgroundWorker(&worker, handle);
    if (state->starved)
        state->not_before = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), WORKER_RETRY_MS);
    else
        state->worker_pid = WORKER_STARTING;
}

/* Starts the workers that are due, and returns when the next one will be. */
static TimestampTz
start_due_workers(void)
{
    List *usable = usable_databases(true);
    TimestampTz now = GetCurrentTimestamp();
    TimestampTz next = DT_NOEND;
    DatabaseState *states = database_states_lock();
    int running = reap_workers(states);

    for (int i = 0; i < MAX_DATABASES; i++) {
        DatabaseState *state = &states[i];

        if (!OidIsValid(state->database) || state->worker_pid != 0 || handles[i] != nullptr)
            continue;
        if (!list_member_oid(usable, state->database)) {
            /* A database may be newer than the list, but not newer than the last round's. */
            if (state->not_before == DT_NOBEGIN)
                database_state_forget(state);
            else
                state->not_before = DT_NOBEGIN;
            next = now;
            continue;
        }

        TimestampTz due = Max(state->woken ? now : state->due, state->not_before);

        if (due > now) {
            next = Min(next, due);
        } else if (state->woken || state->heartbeat != 0 || running < MAX_FIRST_VISITS) {
            start_worker(state, &handles[i]);
            running++;
            if (state->starved)
                next = Min(next, state->not_before);
        } else {
            next = Min(next, TimestampTzPlusMilliseconds(now, WORKER_RETRY_MS));
        }
    }
    database_states_unlock();
    list_free(usable);
    return next;
}

static void
withdraw_latch(int, Datum)
{
    set_launcher_latch(nullptr);
}

void
selfheal_launcher_main(Datum)
{
    TimestampTz next_scan = 0;

    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
    BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
    before_shmem_exit(withdraw_latch, 0);
    set_launcher_latch(MyLatch);
    MemoryContextSwitchTo(TopMemoryContext);
    for (;;) {
        if (GetCurrentTimestamp() >= next_scan) {
            schedule_unknown_databases();
            next_scan = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), SCAN_INTERVAL_MS);
        }

        TimestampTz next = start_due_workers();

        sleep_until(Min(next, next_scan));
    }
}

void
sleep_until(TimestampTz time)
{
    (void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                     TimestampDifferenceMilliseconds(GetCurrentTimestamp(), time),
                     PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
    if (ConfigReloadPending && !IsTransactionState()) {
        ConfigReloadPending = false;
        ProcessConfigFile(PGC_SIGHUP);
    }
}
