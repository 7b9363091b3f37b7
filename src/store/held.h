/* Reads held records in their order of arrival, a batch at a time, and takes them out. */
#pragma once

#include "storage/itemptr.h"
#include "store/journal.h"
#include "store/sql.h"

/* The records that go one way: into one attached table, or to heal_collect(). */
typedef struct Lane {
    const char *schema_id;
    const pg_uuid_t *attachment; /* NULL for payloads that heal_repair() held */
    Oid table;
} Lane;

typedef struct HeldGroup {
    int64 id;
    Provenance provenance; /* of its records' next group */
    const char *schema_ref;
    Datum symptoms;
    bool healed;
    const char *conflict_choice;
    const char *release_as;
    int64 next_record; /* the first that is not yet tried at this revision */
    int64 last_record;
    int64 row_count; /* when it was written */
    int64 removed; /* at least; counted, as looking for what is left would read all that is gone */
    /* For the caller: the last signature whose symptoms it compared with the group's. */
    bool has_compared;
    uint64 compared_signature;
    bool symptoms_are_same;
} HeldGroup;

typedef struct HeldRecord {
    int64 id;
    HeldGroup *group;
    ItemPointerData location;
    const text *ref;
    Arrival arrival;
    RowFacts row;
} HeldRecord;

typedef struct HeldBatch {
    Relation table;
    int64 revision; /* 0 for a single record that was taken out of turn */
    int group_count;
    HeldGroup *groups;
    int count;
    HeldRecord *records;
    int64 end; /* every due record with a lower id is in the batch */
} HeldBatch;

/* The Lanes with records that are due, of one schema or, for NULL, of all. */
extern List *held_due_lanes(const char *schema_id);

/*
 * Locks until the transaction ends, which no load takes. Whoever moves records shares the schema's
 * and has the lane's alone. Whoever changes what they may do has the schema's alone.
 */
extern bool held_lock_schema(const char *schema_id, bool alone, bool wait);
extern bool held_lock_lane(const Lane *lane, bool wait);
extern bool held_try_lock_collection(const char *schema_id);

/* Makes the records that the worker has found healed due again, for heal_collect(). */
extern void held_reopen_healed(const Lane *lane);

/* The lane's next due records, with their groups locked. NULL when nothing is due. */
extern HeldBatch *held_batch_open(const Lane *lane, int64 revision, int max_rows);

/* A batch of one record, due or not, which marks nothing as tried. NULL if it is not held. */
extern HeldBatch *held_batch_open_one(int64 record_id);

/* The caller gives the record to a journal. */
extern void held_batch_remove(HeldBatch *batch, const HeldRecord *record);
extern void held_record_set_note(const HeldRecord *record, const char *note);

/* Marks the first so many records as tried, and forgets the groups that are now empty. */
extern void held_batch_close(HeldBatch *batch, int tried_count);

/* After a batch, for rows of other tables, or its own, that a foreign key to the lane's kept out.
 */
extern void held_retry_dependants(const Lane *lane, bool has_written);

/* The columns that provenance_from_row() reads, from record_group AS g. */
#define PROVENANCE_COLUMNS                                                                         \
    "g.logged_at, g.loader, g.source_table, g.source_leaf, g.attachment, g.column_names, "         \
    "g.arrival_xid, g.xid_epoch, g.redo_by, g.was_requested"
constexpr int PROVENANCE_COLUMN_COUNT = 10;

/* The schema as the caller named it. */
#define SCHEMA_REF_COLUMN                                                                          \
    "CASE WHEN g.pinned THEN g.schema_id || '@' || g.schema_version ELSE g.schema_id END"

/* For a later outcome of a group's records. It is not sealed. */
extern Provenance provenance_from_row(SqlRows rows, int row);
