/* What loads, the launcher and the workers tell each other through shared memory. */
#include "compat.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "stated_limits.h"
#include "store/signal.h"

constexpr int SHARED_SAMPLES = 16;
constexpr int SAMPLES_PER_TRANSACTION = 4;

typedef struct Sample {
    Oid database; /* invalid when the place is free */
    char schema_ref[2 * MAX_SCHEMA_ID_BYTES + 2];
    uint32 payload[MAX_ROLLBACK_SAMPLE_BYTES / sizeof(uint32)];
} Sample;

typedef struct Shared {
    LWLock *lock;
    Latch *launcher_latch;
    DatabaseState databases[MAX_DATABASES];
    Sample samples[SHARED_SAMPLES];
} Shared;

typedef struct LocalSample {
    SubTransactionId subtransaction;
    char *schema_ref;
    Jsonb *payload;
} LocalSample;

static Shared *shared;
static bool wake_wanted;
static LocalSample local_samples[SAMPLES_PER_TRANSACTION];
static int local_sample_count;
static Sample *peeked_sample;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

bool
signal_available(void)
{
    return shared != nullptr;
}

DatabaseState *
database_states_lock(void)
{
    LWLockAcquire(shared->lock, LW_EXCLUSIVE);
    return shared->databases;
}

void
database_states_unlock(void)
{
    LWLockRelease(shared->lock);
}

DatabaseState *
database_state_lock(Oid database)
{
    DatabaseState *states = database_states_lock();
    DatabaseState *free_place = nullptr;

    for (int i = 0; i < MAX_DATABASES; i++) {
        if (states[i].database == database)
            return &states[i];
        if (free_place == nullptr && !OidIsValid(states[i].database))
            free_place = &states[i];
    }
    if (free_place != nullptr)
        *free_place = (DatabaseState){.database = database, .due = DT_NOEND};
    return free_place;
}

void
set_launcher_latch(Latch *latch)
{
    shared->launcher_latch = latch;
}

void
wake_launcher(void)
{
    Latch *latch = shared->launcher_latch;

    if (latch != nullptr)
        SetLatch(latch);
}

void
wake_worker_now(void)
{
    if (shared == nullptr || RecoveryInProgress())
        return;

    DatabaseState *state = database_state_lock(MyDatabaseId);

    if (state != nullptr) {
        state->woken = true;
        if (state->worker_latch != nullptr)
            SetLatch(state->worker_latch);
        else
            wake_launcher();
    }
    database_states_unlock();
}

void
wake_worker_at_commit(void)
{
    wake_wanted = true;
}

/* A prepared transaction leaves its wish for a wake-up as a lock, which outlasts a restart. */
static LOCKTAG
prepared_wake_up(void)
{
    LOCKTAG tag;

    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, InvalidOid, 0);
    return tag;
}

void
wake_worker_for_prepared(void)
{
    LOCKTAG tag = prepared_wake_up();
    int holders = 0;

    if (shared != nullptr)
        GetLockConflicts(&tag, AccessExclusiveLock, &holders);
    wake_wanted |= holders > 0;
}

void
introduce_database(void)
{
    static bool is_introduced;

    if (shared == nullptr || is_introduced)
        return;

    DatabaseState *state = database_state_lock(MyDatabaseId);

    is_introduced = state == nullptr || state->heartbeat != 0;
    wake_wanted |= !is_introduced;
    database_states_unlock();
}

bool
wants_rollback_sample(void)
{
    return shared != nullptr && local_sample_count < SAMPLES_PER_TRANSACTION;
}

void
send_sample_on_rollback(const char *schema_ref, const Jsonb *payload)
{
    if (!wants_rollback_sample() || VARSIZE(payload) > MAX_ROLLBACK_SAMPLE_BYTES)
        return;

    LocalSample sample = {GetCurrentSubTransactionId(),
                          MemoryContextStrdup(TopTransactionContext, schema_ref),
                          MemoryContextAlloc(TopTransactionContext, VARSIZE(payload))};

    memcpy(sample.payload, payload, VARSIZE(payload));
    local_samples[local_sample_count++] = sample;
}

/* Call under the lock. */
static Sample *
find_sample(Oid database)
{
    for (int i = 0; i < SHARED_SAMPLES; i++)
        if (shared->samples[i].database == database)
            return &shared->samples[i];
    return nullptr;
}

/* With every place taken a sample is dropped: the load will meet its drift again. */
static void
send_samples_since(SubTransactionId first)
{
    while (local_sample_count > 0 &&
           local_samples[local_sample_count - 1].subtransaction >= first) {
        LocalSample *local = &local_samples[--local_sample_count];

        database_states_lock();

        Sample *sample = find_sample(InvalidOid);

        if (sample != nullptr) {
            sample->database = MyDatabaseId;
            strlcpy(sample->schema_ref, local->schema_ref, sizeof(sample->schema_ref));
            memcpy(sample->payload, local->payload, VARSIZE(local->payload));
        }
        database_states_unlock();
        pfree(local->schema_ref);
        pfree(local->payload);
        wake_worker_now();
    }
}

bool
samples_are_waiting(void)
{
    if (shared == nullptr)
        return false;
    database_states_lock();

    bool found = find_sample(MyDatabaseId) != nullptr;

    database_states_unlock();
    return found;
}

bool
sample_peek(char **schema_ref, Jsonb **payload)
{
    database_states_lock();
    peeked_sample = find_sample(MyDatabaseId);
    database_states_unlock();
    if (peeked_sample == nullptr)
        return false;

    /* Only this database's one worker frees the place, so it can be read without the lock. */
    *schema_ref = pstrdup(peeked_sample->schema_ref);
    *payload = DatumGetJsonbPCopy(PointerGetDatum(peeked_sample->payload));
    return true;
}

void
sample_drop(void)
{
    if (peeked_sample == nullptr)
        return;
    database_states_lock();
    peeked_sample->database = InvalidOid;
    database_states_unlock();
    peeked_sample = nullptr;
}

void
database_state_forget(DatabaseState *state)
{
    for (Sample *sample; (sample = find_sample(state->database)) != nullptr;)
        sample->database = InvalidOid;
    *state = (DatabaseState){};
}

static void
at_transaction_end(XactEvent event, void *)
{
    if (event == XACT_EVENT_PRE_PREPARE && wake_wanted) {
        LOCKTAG tag = prepared_wake_up();

        LockAcquire(&tag, AccessShareLock, false, false);
    }
    if (event == XACT_EVENT_ABORT)
        send_samples_since(TopSubTransactionId);
    else if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE)
        return;
    else if (event == XACT_EVENT_COMMIT && wake_wanted)
        wake_worker_now();
    wake_wanted = false;
    local_sample_count = 0;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId ending, SubTransactionId, void *)
{
    if (event == SUBXACT_EVENT_ABORT_SUB)
        send_samples_since(ending);
}

static void
request_shared_memory(void)
{
    if (next_request_hook != nullptr)
        next_request_hook();
    RequestAddinShmemSpace(sizeof(Shared));
    RequestNamedLWLockTranche("selfheal", 1);
}

static void
attach_shared_memory(void)
{
    bool found;

    if (next_startup_hook != nullptr)
        next_startup_hook();
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    shared = ShmemInitStruct("selfheal", sizeof(Shared), &found);
    if (!found) {
        memset(shared, 0, sizeof(Shared));
        shared->lock = &GetNamedLWLockTranche("selfheal")->lock;
    }
    LWLockRelease(AddinShmemInitLock);
}

void
signal_init(void)
{
    if (!process_shared_preload_libraries_in_progress)
        return;
    next_request_hook = shmem_request_hook;
    shmem_request_hook = request_shared_memory;
    next_startup_hook = shmem_startup_hook;
    shmem_startup_hook = attach_shared_memory;
    RegisterXactCallback(at_transaction_end, nullptr);
    RegisterSubXactCallback(at_subtransaction_end, nullptr);
}
