/* Reads settled records with their originals, for heal_redo(). */
#pragma once

#include "store/held.h"

typedef struct PastGroup {
    int64 id;
    Provenance provenance; /* of its records' next group */
    const char *schema_ref;
    const char *exact_schema_ref; /* with the version that judged it */
    const Jsonb *changes;
    bool was_kept;
    bool was_left_out; /* in favour of another row with its key */
    bool is_unsolved;
    bool is_tainted;  /* changed by a rule that is revoked */
    Oid table;        /* invalid unless its attachment still exists */
    Healer *replayer; /* for the caller */
} PastGroup;

typedef struct PastRecord {
    int64 id;
    PastGroup *group;
    const text *ref;
    const ArrayType *row_key;
    Arrival original; /* neither is set once it has expired or been erased */
    OriginalPlace place;
} PastRecord;

typedef struct History History;

/* The records of selfheal.groups_to_redo(). One history can be open at a time. */
extern History *history_open(const char *schema_id, SqlArg mapping_id);

/* The next PastRecords, all of one attachment or of none, in the current context; NIL at the end.
 */
extern List *history_next(History *history);

/* Deletes the log entries of PastRecords that the caller gives to a journal. */
extern void history_remove(const List *records);
extern void history_close(History *history);
