/* Tries held records again when their schema has changed, and lets in those that now pass. */
#include "compat.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "pipeline/delivery.h"
#include "store/attempt.h"
#include "store/placements.h"
#include "store/registry.h"
#include "worker/release.h"
#include "worker/retrial.h"

constexpr int ROWS_PER_BATCH = 4000;
/* Far below deadlock_timeout, so that release gives way before a load could be cancelled. */
#define LOCK_PATIENCE "25ms"
constexpr int RETRY_MILLISECONDS = 250;

typedef struct Turn {
    const Lane *lane;
    bool advanced;
} Turn;

static Parcel
parcel_of(const Target *target, const Retrial *retrial)
{
    const HeldRecord *record = retrial->record;

    return (Parcel){
        .record_id = record->id,
        .from = &record->group->provenance,
        .row = &record->row,
        .arrival = record->arrival,
        .stored = attachment_stored_value(target->attachment, record->arrival, &retrial->ruling),
        .conflict_choice = record->group->conflict_choice,
        .release_as = record->group->release_as};
}

static void
record_fate(Hearing *hearing, const Retrial *retrial, const Parcel *parcel)
{
    switch (parcel->fate) {
    case FATE_WRITTEN:
    case FATE_AS_LEFT:
        hearing_settle(hearing, retrial, parcel->from->redo_by ? "redone" : "released", nullptr,
                       parcel->key);
        break;
    case FATE_SUPERSEDED:
        hearing_settle(hearing, retrial, "superseded", "a later row has its key", parcel->key);
        break;
    case FATE_SKIPPED:
        hearing_settle(hearing, retrial, "skipped", "the table has a row with its key",
                       parcel->key);
        break;
    case FATE_EDITED:
        hearing_settle(hearing, retrial, "superseded", "its row was edited", parcel->key);
        break;
    case FATE_MISSING:
        hearing_settle(hearing, retrial, "superseded", "its row was deleted", parcel->key);
        break;
    case FATE_KEYLESS:
        hearing_keep(hearing, retrial, "its row cannot be found: the table's key has changed");
        break;
    case FATE_BLOCKED:
        hearing_keep(hearing, retrial, parcel->note);
        break;
    }
}

/* Returns how many of the batch's records have been dealt with. */
static int
release_into(const Target *target, Hearing *hearing, bool *has_written)
{
    const HeldBatch *batch = hearing->batch;
    Parcel *parcels = palloc(sizeof(Parcel) * batch->count);
    int passed = 0;

    for (int i = 0; i < batch->count; i++)
        if (retrial_passed(&hearing->retrials[i]))
            parcels[passed++] = parcel_of(target, &hearing->retrials[i]);
    /* With no unique index, only this keeps a running load from adding the same key unseen. */
    if (passed > 0 && target->attachment->key_count > 0 && !target->key_is_unique)
        LockRelationOid(RelationGetRelid(target->table), ShareRowExclusiveLock);

    int delivered = deliver(target, parcels, passed, batch->revision);
    int next = 0;

    for (int i = 0; i < delivered; i++)
        *has_written |= parcels[i].fate == FATE_WRITTEN;
    for (int i = 0; i < batch->count; i++) {
        const Retrial *retrial = &hearing->retrials[i];

        if (!retrial_passed(retrial))
            hearing_keep(hearing, retrial, nullptr);
        else if (next < delivered)
            record_fate(hearing, retrial, &parcels[next++]);
        else
            return i;
    }
    return batch->count;
}

static bool
release_lane(const Lane *lane, const Target *target)
{
    HeldBatch *batch = held_batch_open(lane, registry_revision(lane->schema_id), ROWS_PER_BATCH);

    if (batch == nullptr)
        return false;

    Hearing *hearing = hearing_open(batch, target ? target->attachment->schema_id : nullptr);
    bool has_written = false;
    int tried = target ? release_into(target, hearing, &has_written) : batch->count;

    for (int i = 0; target == nullptr && i < tried; i++)
        hearing_keep(hearing, &hearing->retrials[i], nullptr);
    hearing_close(hearing, tried);
    if (target != nullptr && target_is_referenced(target))
        held_retry_dependants(lane, has_written);
    return tried > 0 || batch->count == 0;
}

static void
take_turn(void *arg)
{
    Turn *turn = arg;
    const Lane *lane = turn->lane;
    Target *target = nullptr;

    if (!held_lock_lane(lane, false))
        return;
    if (lane->attachment != nullptr &&
        (!ConditionalLockRelationOid(lane->table, RowExclusiveLock) ||
         (target = target_open(lane->table, lane->attachment)) == nullptr))
        return;

    int level = NewGUCNestLevel();

    role_set("lock_timeout", LOCK_PATIENCE);
    /* Taken under the lock, so that it shows a revocation that has just committed. */
    CommandCounterIncrement();
    PushActiveSnapshot(GetTransactionSnapshot());
    registry_recheck();
    turn->advanced = release_lane(lane, target);
    PopActiveSnapshot();
    AtEOXact_GUC(true, level);
    if (target != nullptr)
        target_close(target);
}

/* A lane that fails is reported only once the others have nothing to do. */
static bool
advance_a_lane(const List *lanes)
{
    /* Lanes take turns, so that a long release does not starve a short one. */
    static unsigned int turns;
    const Lane *failed = nullptr;
    const char *problem = nullptr;

    for (int i = 0; i < list_length(lanes); i++) {
        Turn turn = {list_nth(lanes, (int) (turns++ % list_length(lanes))), false};
        Failure failure;

        if (attempt_work(take_turn, &turn, &failure)) {
            if (turn.advanced)
                return true;
        } else if (!failure_is_passing(&failure)) {
            failed = turn.lane;
            problem = failure_describe(&failure);
        }
    }
    if (failed != nullptr)
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("could not release held rows of schema \"%s\": %s", failed->schema_id, problem),
            errhint("They stay held. See whether the schema's checks and its table still work."),
            errhidevalues());
    return false;
}

static List *
temporary_lanes(const List *lanes)
{
    List *temporary = NIL;

    for (int i = 0; i < list_length(lanes); i++) {
        Lane *lane = list_nth(lanes, i);

        if (isTempNamespace(get_rel_namespace(lane->table)))
            temporary = lappend(temporary, lane);
    }
    return temporary;
}

bool
release_batch(const char *schema_id, bool only_temporary)
{
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal release", ALLOCSET_DEFAULT_SIZES);
    MemoryContext previous = MemoryContextSwitchTo(context);
    List *lanes = held_due_lanes(schema_id);
    bool advanced = advance_a_lane(only_temporary ? temporary_lanes(lanes) : lanes);

    MemoryContextSwitchTo(previous);
    MemoryContextDelete(context);
    return advanced;
}

TimestampTz
release_step(void)
{
    worker_begin("releasing held rows");

    bool advanced = release_batch(nullptr, false);
    bool has_more = held_due_lanes(nullptr) != NIL;
    TimestampTz next = STEP_AGAIN;

    if (!advanced) {
        placements_prune();
        next = has_more ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MILLISECONDS)
                        : STEP_IDLE;
    } else if (has_more) {
        /* A batch that a crash takes back is held again, whole. The last waits for the disk. */
        (void) set_config_option("synchronous_commit", "off", PGC_USERSET, PGC_S_SESSION,
                                 GUC_ACTION_LOCAL, true, 0, false);
    }
    worker_commit();
    return next;
}
