/* Tries rules on held records without changing anything. */
#include "compat.h"

#include "pipeline/call_site.h"
#include "store/drifts.h"
#include "store/registry.h"
#include "worker/dry_run.h"

typedef struct Progress {
    Contract *trial;
    MemoryContext result_context;
    DryRun result;
} Progress;

void
dry_run_show(DryRun *run, Contract *trial, const Jsonb *before, const Jsonb *after)
{
    const Shape *root = shape_root(trial->setup.knowledge.schema);
    MaskedRepair masked = mask_repair(root, jvalue_root(before), jvalue_root(after));

    run->masked_before = masked.before;
    run->masked_after = masked.after;
}

static bool
try_record(Arrival arrival, void *arg)
{
    Progress *progress = arg;
    Ruling ruling;

    controller_judge(progress->trial, arrival, &ruling);
    if (ruling.outcome.verdict == VERDICT_HELD) {
        progress->result.still_held++;
    } else if (progress->result.healed++ == 0) {
        MemoryContextSwitchTo(progress->result_context);
        dry_run_show(&progress->result, progress->trial,
                     arrival.payload ? arrival.payload : ruling.parse.value,
                     ruling.outcome.payload);
    }
    return true;
}

DryRun
dry_run_held(Contract *trial, int64 drift_id, const int64 *groups, int group_count)
{
    Progress progress = {.trial = trial, .result_context = CurrentMemoryContext};

    visit_held(trial->schema_id, drift_id, groups, group_count, try_record, &progress);
    return progress.result;
}

SQL_FUNCTION(selfheal_dry_run)
{
    const char *problem = nullptr;
    List *rules = rules_from_json(jvalue_root(PG_GETARG_JSONB_P(1)), &problem);
    DryRun run =
        dry_run_held(contract_with_rules(call_site_acquire(fcinfo, 0), rules), 0, nullptr, 0);

    registry_release();
    return call_site_row(fcinfo,
                         (SqlArg[]){arg_int(run.healed), arg_int(run.still_held),
                                    arg_jsonb(run.masked_before), arg_jsonb(run.masked_after)});
}
