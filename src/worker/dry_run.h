/* Tries rules on held records without changing anything. */
#pragma once

#include "store/contract.h"

typedef struct DryRun {
    int64 healed;
    int64 still_held;
    Jsonb *masked_before; /* of the first payload that healed; NULL if none did */
    Jsonb *masked_after;
} DryRun;

/* The trial comes from contract_with_rules(). The records are chosen as by visit_held(). */
extern DryRun dry_run_held(Contract *trial, int64 drift_id, const int64 *groups, int group_count);

/* Sets the masked pair. */
extern void dry_run_show(DryRun *run, Contract *trial, const Jsonb *before, const Jsonb *after);
