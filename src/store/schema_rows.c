/* Reads the tables that loads both read and append to, without predicate locks. */
#include "compat.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_collation.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "store/schema_rows.h"
#include "store/sql.h"

void
schema_rows_visit(Oid table_id, const char *index_name, const text *schema_id, RowVisitor visit,
                  void *arg)
{
    Relation table = table_open(table_id, AccessShareLock);
    Relation index = index_open(own_relation(index_name), AccessShareLock);
    Snapshot snapshot =
        RegisterSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
    TupleTableSlot *row = table_slot_create(table, nullptr);
    SnapshotData not_dead;
    ScanKeyData key;

    /* Only a scan under an MVCC snapshot takes such locks, so ours is applied to each row after. */
    InitNonVacuumableSnapshot(not_dead, GlobalVisTestFor(table));
    ScanKeyEntryInitialize(&key, 0, 1, BTEqualStrategyNumber, InvalidOid, DEFAULT_COLLATION_OID,
                           F_TEXTEQ, PointerGetDatum(schema_id));

    IndexScanDesc scan = index_begin_plain_scan(table, index, &not_dead, 1);

    index_rescan(scan, &key, 1, nullptr, 0);
    while (index_getnext_slot(scan, ForwardScanDirection, row))
        if (table_tuple_satisfies_snapshot(table, row, snapshot) && !visit(row, arg))
            break;
    index_endscan(scan);
    ExecDropSingleTupleTableSlot(row);
    UnregisterSnapshot(snapshot);
    index_close(index, AccessShareLock);
    table_close(table, AccessShareLock);
}

typedef struct Answer {
    Tuplestorestate *rows;
    int64 room;
} Answer;

static bool
add_to_answer(TupleTableSlot *row, void *arg)
{
    Answer *answer = arg;

    tuplestore_puttupleslot(answer->rows, row);
    return --answer->room > 0;
}

static Datum
return_rows(FunctionCallInfo fcinfo, const char *table, const char *index, int64 max_rows)
{
    InitMaterializedSRF(fcinfo, 0);
    schema_rows_visit(own_relation(table), index, PG_GETARG_TEXT_PP(0), add_to_answer,
                      &(Answer){((ReturnSetInfo *) fcinfo->resultinfo)->setResult, max_rows});
    return (Datum) 0;
}

SQL_FUNCTION(selfheal_mappings_of)
{
    return return_rows(fcinfo, "mapping", "mapping_by_schema", PG_INT64_MAX);
}

SQL_FUNCTION(selfheal_profile_parts_of)
{
    return return_rows(fcinfo, "profile_part", "profile_part_pkey", PG_GETARG_INT32(1));
}
