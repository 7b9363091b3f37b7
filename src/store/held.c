/* Reads held records in their order of arrival, a batch at a time, and takes them out. */
#include "compat.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "storage/lock.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "store/held.h"

constexpr Size BYTES_PER_BATCH = 8 * 1024 * 1024;

/* Advisory locks that SQL takes have 1 or 2 in their last field, so these meet none of them. */
typedef enum LockKind {
    LOCK_KIND_SCHEMA = 0x5e1f,
    LOCK_KIND_LANE,
    LOCK_KIND_COLLECTION
} LockKind;

static bool
take_lock(LockKind kind, const void *name, size_t length, LOCKMODE mode, bool wait)
{
    uint64 hash = hash_bytes_extended(name, (int) length, 0);
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (hash >> 32), (uint32) hash, kind);
    return LockAcquire(&tag, mode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

bool
held_lock_schema(const char *schema_id, bool alone, bool wait)
{
    return take_lock(LOCK_KIND_SCHEMA, schema_id, strlen(schema_id),
                     alone ? ExclusiveLock : ShareLock, wait);
}

bool
held_lock_lane(const Lane *lane, bool wait)
{
    if (!held_lock_schema(lane->schema_id, false, wait))
        return false;
    if (lane->attachment != nullptr)
        return take_lock(LOCK_KIND_LANE, lane->attachment, UUID_LEN, ExclusiveLock, wait);
    return take_lock(LOCK_KIND_LANE, lane->schema_id, strlen(lane->schema_id), ExclusiveLock, wait);
}

bool
held_try_lock_collection(const char *schema_id)
{
    return take_lock(LOCK_KIND_COLLECTION, schema_id, strlen(schema_id), ExclusiveLock, false);
}

List *
held_due_lanes(const char *schema_id)
{
    SqlRows rows = sql_run("SELECT schema_id, attachment, relation FROM selfheal.due_lanes($1)",
                           arg_text(schema_id));
    List *lanes = NIL;

    for (int i = 0; i < rows.count; i++) {
        Lane *lane = palloc(sizeof(Lane));

        *lane = (Lane){sql_text(rows, i, 0), DatumGetUUIDP(sql_datum(rows, i, 1)),
                       DatumGetObjectId(sql_datum(rows, i, 2))};
        lanes = lappend(lanes, lane);
    }
    return lanes;
}

void
held_reopen_healed(const Lane *lane)
{
    sql_run("UPDATE selfheal.record_group SET tried_revision = 0, resume_at = NULL "
            "WHERE schema_id = $1 AND selfheal.lane(attachment) = selfheal.lane(NULL) "
            "  AND healed AND NOT on_request AND (tried_revision <> 0 OR resume_at IS NOT NULL) "
            "  AND tried_revision IS NOT NULL",
            arg_text(lane->schema_id));
}

Provenance
provenance_from_row(SqlRows rows, int row)
{
    return (Provenance){.logged_at = sql_int(rows, row, 0),
                        .loader = sql_text(rows, row, 1),
                        .source_table = sql_text(rows, row, 2),
                        .source_leaf = sql_text(rows, row, 3),
                        .attachment = DatumGetUUIDP(sql_datum(rows, row, 4)),
                        .column_names = (ArrayType *) DatumGetPointer(sql_datum(rows, row, 5)),
                        .arrival_xid = (uint64) sql_int(rows, row, 6),
                        .xid_epoch = sql_int(rows, row, 7),
                        .redo_by = sql_text(rows, row, 8),
                        .was_requested = sql_bool(rows, row, 9),
                        .is_later = true};
}

#define GROUP_COLUMNS                                                                              \
    PROVENANCE_COLUMNS ", g.id, " SCHEMA_REF_COLUMN                                                \
                       ", g.symptoms, g.healed, g.conflict_choice, g.last_record, g.on_request, "  \
                       "g.row_count::bigint, g.release_as, g.removed_rows::bigint"

static HeldBatch *
batch_of_groups(SqlRows rows)
{
    HeldBatch *batch = palloc0(sizeof(HeldBatch));

    batch->table = table_open(own_relation("held_record"), RowExclusiveLock);
    batch->group_count = rows.count;
    batch->groups = palloc(sizeof(HeldGroup) * rows.count);
    for (int i = 0; i < rows.count; i++) {
        const int first = PROVENANCE_COLUMN_COUNT;

        batch->groups[i] = (HeldGroup){.provenance = provenance_from_row(rows, i),
                                       .id = sql_int(rows, i, first),
                                       .schema_ref = sql_text(rows, i, first + 1),
                                       .symptoms = sql_datum(rows, i, first + 2),
                                       .healed = sql_bool(rows, i, first + 3),
                                       .conflict_choice = sql_text(rows, i, first + 4),
                                       .last_record = sql_int(rows, i, first + 5),
                                       .row_count = sql_int(rows, i, first + 7),
                                       .release_as = sql_text(rows, i, first + 8),
                                       .removed = sql_int(rows, i, first + 9),
                                       .next_record = sql_int(rows, i, first + 10)};
        batch->groups[i].provenance.on_request = sql_bool(rows, i, first + 6);
    }
    return batch;
}

enum HeldColumn {
    HELD_ID,
    HELD_GROUP_ID,
    HELD_PRIOR_HASH,
    HELD_PRIOR_XID,
    HELD_REF,
    HELD_NOTE,
    HELD_ROW_VALUES,
    HELD_PAYLOAD,
    HELD_RAW_TEXT,
    HELD_CORRECTED,
    HELD_COLUMN_COUNT
};

typedef struct Reader {
    int positions[HELD_COLUMN_COUNT];
    Datum *values;
    bool *nulls;
    Size bytes;
} Reader;

static Reader
reader_open(Relation table)
{
    static const char *const names[HELD_COLUMN_COUNT] = {
        "id",   "group_id",   "prior_hash", "prior_xid", "ref",
        "note", "row_values", "payload",    "raw_text",  "corrected"};
    int width = RelationGetNumberOfAttributes(table);
    Reader reader = {.values = palloc(sizeof(Datum) * width), .nulls = palloc(width)};

    for (int i = 0; i < HELD_COLUMN_COUNT; i++)
        reader.positions[i] = attnameAttNum(table, names[i], false) - 1;
    return reader;
}

static Datum
read_value(const Reader *reader, enum HeldColumn column)
{
    int position = reader->positions[column];

    return reader->nulls[position] ? 0 : reader->values[position];
}

static void *
read_copy(Reader *reader, enum HeldColumn column)
{
    if (read_value(reader, column) == 0)
        return nullptr;

    struct varlena *copy = PG_DETOAST_DATUM_COPY(read_value(reader, column));

    reader->bytes += VARSIZE(copy);
    return copy;
}

static HeldRecord
read_record(Reader *reader, HeapTuple tuple, HeldGroup *group)
{
    const text *note = read_copy(reader, HELD_NOTE);

    return (HeldRecord){
        .id = DatumGetInt64(read_value(reader, HELD_ID)),
        .group = group,
        .location = tuple->t_self,
        .ref = read_copy(reader, HELD_REF),
        .arrival = {read_copy(reader, HELD_PAYLOAD), read_copy(reader, HELD_RAW_TEXT)},
        .row = {.row_values = read_copy(reader, HELD_ROW_VALUES),
                .prior_known = !reader->nulls[reader->positions[HELD_PRIOR_HASH]],
                .prior_hash = DatumGetInt64(read_value(reader, HELD_PRIOR_HASH)),
                .prior_xid = DatumGetTransactionId(read_value(reader, HELD_PRIOR_XID)),
                .note = note ? pnstrdup(VARDATA(note), VARSIZE(note) - VARHDRSZ) : nullptr,
                .corrected = read_copy(reader, HELD_CORRECTED)}};
}

static int
compare_with_group(const void *id, const void *group)
{
    int64 left = *(const int64 *) id;
    int64 right = ((const HeldGroup *) group)->id;

    return (left > right) - (left < right);
}

/* The groups are sorted by id. Lowers batch->end when a limit cuts the batch short. */
static void
read_records(HeldBatch *batch, int64 start, int max_rows)
{
    Reader reader = reader_open(batch->table);
    Relation index = index_open(own_relation("held_record_pkey"), AccessShareLock);
    Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
    AttrNumber id_column = (AttrNumber) (reader.positions[HELD_ID] + 1);
    ScanKeyData keys[2];
    HeapTuple tuple;

    ScanKeyInit(&keys[0], id_column, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(start));
    ScanKeyInit(&keys[1], id_column, BTLessStrategyNumber, F_INT8LT, Int64GetDatum(batch->end));

    SysScanDesc scan = systable_beginscan_ordered(batch->table, index, snapshot, 2, keys);

    batch->records = palloc(sizeof(HeldRecord) * max_rows);
    while ((tuple = systable_getnext_ordered(scan, ForwardScanDirection)) != nullptr) {
        CHECK_FOR_INTERRUPTS();
        heap_deform_tuple(tuple, RelationGetDescr(batch->table), reader.values, reader.nulls);

        int64 id = DatumGetInt64(read_value(&reader, HELD_ID));
        int64 group_id = DatumGetInt64(read_value(&reader, HELD_GROUP_ID));
        HeldGroup *group = bsearch(&group_id, batch->groups, batch->group_count, sizeof(HeldGroup),
                                   compare_with_group);

        if (group == nullptr || id < group->next_record)
            continue;
        if (batch->count == max_rows || reader.bytes >= BYTES_PER_BATCH) {
            batch->end = id;
            break;
        }
        batch->records[batch->count++] = read_record(&reader, tuple, group);
    }
    systable_endscan_ordered(scan);
    UnregisterSnapshot(snapshot);
    index_close(index, AccessShareLock);
}

HeldBatch *
held_batch_open(const Lane *lane, int64 revision, int max_rows)
{
    /* The row locks keep out the truncate trigger, and changes to the names of columns. */
    SqlRows rows = sql_run("SELECT " GROUP_COLUMNS ", d.next_record "
                           "FROM selfheal.due_groups($1, $2, $3, $4) AS d "
                           "CROSS JOIN LATERAL (SELECT * FROM selfheal.record_group AS r "
                           "  WHERE r.id = d.id AND NOT r.on_request FOR NO KEY UPDATE) AS g "
                           "ORDER BY d.id",
                           arg_text(lane->schema_id), arg_pointer(UUIDOID, lane->attachment),
                           arg_int(revision), arg_int(max_rows));

    if (rows.count == 0)
        return nullptr;

    HeldBatch *batch = batch_of_groups(rows);
    int64 start = PG_INT64_MAX;

    for (int i = 0; i < batch->group_count; i++) {
        start = Min(start, batch->groups[i].next_record);
        batch->end = Max(batch->end, batch->groups[i].last_record + 1);
    }
    batch->revision = revision;
    read_records(batch, start, max_rows);
    return batch;
}

HeldBatch *
held_batch_open_one(int64 record_id)
{
    SqlRows rows = sql_run("SELECT " GROUP_COLUMNS ", h.id FROM selfheal.held_record AS h "
                           "JOIN selfheal.record_group AS g ON g.id = h.group_id "
                           "WHERE h.id = $1 FOR NO KEY UPDATE",
                           arg_int(record_id));

    if (rows.count == 0)
        return nullptr;

    HeldBatch *batch = batch_of_groups(rows);

    batch->end = record_id + 1;
    read_records(batch, record_id, 1);
    return batch;
}

void
held_batch_remove(HeldBatch *batch, const HeldRecord *record)
{
    ItemPointerData location = record->location;
    TM_FailureData failure;

    /* Under our locks, only a snapshot that is older than they are can show a record that is gone.
     */
    if (table_tuple_delete(batch->table, &location, GetCurrentCommandId(true), GetActiveSnapshot(),
                           InvalidSnapshot, true, &failure, false) != TM_Ok)
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("a held record has been moved since this transaction began"),
                errhint("Try again in a new transaction."), errhidevalues());
    record->group->removed++;
}

void
held_record_set_note(const HeldRecord *record, const char *note)
{
    sql_run("UPDATE selfheal.held_record SET note = $2 WHERE id = $1", arg_int(record->id),
            arg_text(note));
}

typedef struct IdList {
    int count;
    int64 *ids;
} IdList;

void
held_batch_close(HeldBatch *batch, int tried_count)
{
    int64 end = tried_count < batch->count ? batch->records[tried_count].id : batch->end;
    Size size = sizeof(int64) * batch->group_count;
    IdList emptied = {0, palloc(size)};
    IdList finished = {0, palloc(size)};
    IdList begun = {0, palloc(size)};
    int64 *removed_from_begun = palloc(size);

    table_close(batch->table, NoLock);
    for (int i = 0; i < batch->group_count; i++) {
        const HeldGroup *group = &batch->groups[i];
        IdList *progress = group->removed == group->row_count                 ? &emptied
                           : batch->revision == 0 || end > group->last_record ? &finished
                                                                              : &begun;

        if (end <= group->next_record)
            continue;
        if (progress == &begun)
            removed_from_begun[begun.count] = group->removed;
        progress->ids[progress->count++] = group->id;
    }
    sql_run("SELECT selfheal.advance_groups($1, $2, $3, $4, $5, $6)",
            arg_ints(emptied.ids, emptied.count), arg_ints(finished.ids, finished.count),
            arg_ints(begun.ids, begun.count), arg_ints(removed_from_begun, begun.count),
            arg_int(batch->revision), arg_int(end));
}

void
held_retry_dependants(const Lane *lane, bool has_written)
{
    sql_run("SELECT selfheal.retry_dependants($1, $2::regclass, $3)", arg_text(lane->schema_id),
            (SqlArg){OIDOID, ObjectIdGetDatum(lane->table), false}, arg_bool(has_written));
}
