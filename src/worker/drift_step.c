/* The worker's step for drifts: takes in samples, sorts new groups, and decides what is due. */
#include "compat.h"

#include "utils/timestamp.h"

#include "pipeline/controller.h"
#include "store/attempt.h"
#include "store/drifts.h"
#include "store/registry.h"
#include "store/signal.h"
#include "worker/drift.h"
#include "worker/grouping.h"
#include "worker/steps.h"

/* While a person's transaction has the lock, or rows are still being released. */
constexpr int BLOCKED_RETRY_MS = 100;

typedef struct RollbackSample {
    char *schema_ref;
    Jsonb *payload;
} RollbackSample;

static void
take_in_sample(void *arg)
{
    const RollbackSample *sample = arg;
    Contract *contract = registry_acquire(sample->schema_ref);
    Ruling ruling;

    controller_judge(contract, (Arrival){.payload = sample->payload}, &ruling);
    if (ruling.outcome.verdict == VERDICT_HELD || ruling.outcome.verdict == VERDICT_DOUBTED)
        store_rollback_sample(contract, ruling_diagnose(contract, &ruling), sample->payload);
    registry_release();
}

bool
drift_work(const char *schema_id)
{
    if (!lock_decisions(schema_id, false))
        return false;

    int sorted = sort_groups_into_drifts(schema_id);
    /* A full batch means that more of the same drift is waiting. */
    int64 drift_id = sorted < GROUPS_PER_BATCH ? drift_due(schema_id) : 0;

    if (drift_id != 0)
        drift_decide(drift_id);
    return sorted > 0 || drift_id != 0;
}

TimestampTz
drift_step(void)
{
    MemoryContext step_context = CurrentMemoryContext;
    RollbackSample sample;
    bool did_work = false;
    ListCell *cell;

    if (sample_peek(&sample.schema_ref, &sample.payload)) {
        worker_begin("taking in a sample from a load that rolled back");
        /* It fails, for one, when the schema was registered in that very transaction. */
        (void) attempt(take_in_sample, &sample);
        worker_commit();
        sample_drop();
        did_work = true;
    }
    worker_begin("looking for drifts");
    MemoryContextSwitchTo(step_context);

    List *schemas = schemas_with_drift_work();

    worker_commit();
    foreach (cell, schemas) {
        worker_begin("examining drifts");
        did_work |= drift_work(lfirst(cell));
        worker_commit();
    }
    if (did_work)
        return STEP_AGAIN;
    return schemas != NIL ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), BLOCKED_RETRY_MS)
                          : STEP_IDLE;
}
