/*
 * Which record each row that release or heal_redo() wrote came from. Such a row has a new xmin,
 * and would otherwise pass for a later arrival than the records that are still held.
 */
#pragma once

#include "store/sql.h"

typedef struct Placement {
    TransactionId xid; /* the row's xmin */
    int64 key_hash;
    int64 content_hash; /* stays the same when the row is written again */
    int64 record_id;    /* 0 when no record placed that row */
    int64 revision;     /* the schema's at the time; 0 for heal_redo() */
} Placement;

/* Stores these as written by the current subtransaction. */
extern void placements_add(const Placement *placed, int count, int64 revision);

/* Fills in record_id and revision, by xid and key. */
extern void placements_find(Placement *wanted, int count);

/*
 * Fills in record_id by content, for rows that may have been written again since they were
 * placed. It reads every placement that records which arrived at that time can meet.
 */
extern void placements_find_rewritten(Placement *wanted, int count, TimestampTz arrived);

/* Forgets those that no held record can meet any more. */
extern void placements_prune(void);
