/* Drifts and their records in the tables. The set-wise work is in the install script. */
#pragma once

#include "store/journal.h"
#include "store/sql.h"

/* Schemas with groups that are in no drift yet, or with drifts to decide. */
extern List *schemas_with_drift_work(void);

/*
 * Takes the lock, until commit, under which one schema's drifts and proposals change, and brings
 * the active snapshot up to date. Loads never take it.
 */
extern bool lock_decisions(const char *schema_id, bool wait);

/* A group with symptoms, or an open drift. */
typedef struct Unsolved {
    int64 id;
    char *schema_ref;
    List *symptoms;
} Unsolved;

extern List *unexamined_groups(const char *schema_id, int most);
extern List *open_drifts(const char *schema_id);

/* Opens a drift with the group's cause. */
extern int64 drift_open(int64 group_id);

/* Adds groups. If they bring new symptoms, the drift is decided again. */
extern void drift_take_groups(int64 drift_id, const int64 *groups, int group_count,
                              const List *new_symptoms, const int64 *sample_groups,
                              int sample_count);

typedef struct Drift {
    int64 id;
    char *schema_id;
    char *schema_ref;
    char *status;
    Jsonb *opinion;
    bool may_ask_model;
    bool has_live_mapping;
    int64 proposal_id; /* 0 when it has none */
    Jsonb *proposed_rules;
} Drift;

extern Drift drift_read(int64 drift_id);

/* The next drift to decide, or 0. */
extern int64 drift_due(const char *schema_id);

typedef bool (*ArrivalVisitor)(Arrival arrival, void *arg);

/* A few records of each group that was noted as a sample, and of the newest. */
extern void drift_visit_samples(int64 drift_id, ArrivalVisitor visit, void *arg);

/* The held records of these groups; without any, of the drift; with drift_id 0, of the schema. */
extern void visit_held(const char *schema_id, int64 drift_id, const int64 *groups, int group_count,
                       ArrivalVisitor visit, void *arg);

/* What the worker made of a drift: see selfheal.record_decision(). */
typedef struct Decision {
    const char *status;
    const char *reason;
    const Jsonb *rules; /* NULL when nothing is offered */
    const Jsonb *evidence;
    const Jsonb *opinion;
    bool wants_model;
    int64 would_heal;
    const Jsonb *masked_before;
    const Jsonb *masked_after;
} Decision;

extern void drift_record_decision(int64 drift_id, const Decision *decision);
extern void drift_set_status(int64 drift_id, const char *status, const char *reason);
extern void proposal_add_healed(int64 mapping_id, int64 rows);

/* Stores a payload from a load that rolled back, unless an open drift has its symptoms already. */
extern void store_rollback_sample(const Contract *contract, const Diagnosis *diagnosis,
                                  const Jsonb *payload);
