/* What release and heal_collect() share: judging a batch again, and recording the results. */
#pragma once

#include "store/held.h"

typedef struct Retrial {
    HeldRecord *record;
    Contract *contract;
    Ruling ruling;
    const char *trouble; /* judging it raised: it has no ruling */
} Retrial;

typedef struct Hearing {
    HeldBatch *batch;
    Retrial *retrials; /* one for each record */
    Journal *journal;
    List *schema_refs; /* and their Contracts, which it has acquired */
    List *contracts;
} Hearing;

/* Judges each record by that schema or, for NULL, by the one that its caller named. */
extern Hearing *hearing_open(HeldBatch *batch, const char *schema_ref);

static inline bool
retrial_passed(const Retrial *retrial)
{
    return retrial->trouble == nullptr && retrial->ruling.outcome.verdict != VERDICT_HELD;
}

/* Moves a record to the log. */
extern void hearing_settle(Hearing *hearing, const Retrial *retrial, const char *outcome,
                           const char *reason, const ArrayType *row_key);

/* Leaves a record held, in a new group if its cause has changed. The note is for one that passed.
 */
extern void hearing_keep(Hearing *hearing, const Retrial *retrial, const char *note);

/* Stores a record that passed, as it is now, for the next release or collection. */
extern void hearing_requeue(Hearing *hearing, const Retrial *retrial);

/* Closes the batch too. */
extern void hearing_close(Hearing *hearing, int tried_count);

/* The reason in the log for a released payload that heal_correct() replaced. */
#define REASON_CORRECTED "corrected by hand"
