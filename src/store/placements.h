/*
 * Which record each row that release or heal_redo() wrote came from. Such a row has a new xmin,
 * and would otherwise pass for a later arrival than the records that are still held.
 */
#pragma once

#include "store/sql.h"

typedef struct Placement {
    TransactionId xid; /* the row's xmin */
    int64 key_hash;
    int64 record_id; /* 0 when no record placed that row */
    int64 revision;  /* the schema's at the time; 0 for heal_redo() */
    /* The first record that was placed under the key before a restore or upgrade, or 0. */
    int64 record_before_copy;
} Placement;

/* Stores these as written by the current subtransaction. */
extern void placements_add(const int64 *key_hashes, const int64 *record_ids, int count,
                           int64 revision);

/* Fills in all that follows key_hash. */
extern void placements_find(Placement *wanted, int count);

/* Forgets those that no held record can meet any more. */
extern void placements_prune(void);
