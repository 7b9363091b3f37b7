/* Appends rows to one of our tables in bulk, with no SQL, privilege check, default or trigger. */
#include "compat.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "parser/parse_relation.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "store/appender.h"
#include "store/extension.h"

constexpr int ROWS_PER_WRITE = 64;
constexpr int MAX_COLUMNS = 40;

struct Appender {
    Relation table;
    EState *executor; /* for index predicates, and the memory of everything here */
    ResultRelInfo *target;
    int column_count;
    int positions[MAX_COLUMNS];
    int row_count;
    TupleTableSlot *rows[ROWS_PER_WRITE];
};

Appender *
appender_open(const char *table, const char *const *columns)
{
    extension_require_unsubscribed();

    EState *executor = CreateExecutorState();
    MemoryContext previous = MemoryContextSwitchTo(executor->es_query_cxt);
    Appender *appender = palloc0(sizeof(Appender));

    appender->executor = executor;
    appender->table = table_open(own_relation(table), RowExclusiveLock);
    appender->target = makeNode(ResultRelInfo);
    InitResultRelInfo(appender->target, appender->table, 0, nullptr, 0);
    ExecOpenIndices(appender->target, false);
    for (; *columns != nullptr; columns++) {
        int number = attnameAttNum(appender->table, *columns, false);

        if (number == InvalidAttrNumber || appender->column_count == MAX_COLUMNS)
            elog(ERROR, "cannot write column \"%s\" of selfheal.%s", *columns, table);
        appender->positions[appender->column_count++] = number - 1;
    }
    MemoryContextSwitchTo(previous);
    return appender;
}

static void
write_rows(Appender *appender)
{
    if (appender->row_count == 0)
        return;

    MemoryContext previous = MemoryContextSwitchTo(GetPerTupleMemoryContext(appender->executor));
    /* Toasting asks for a snapshot, and at commit there is none. */
    bool needs_snapshot = !ActiveSnapshotSet();

    if (needs_snapshot)
        PushActiveSnapshot(GetTransactionSnapshot());
    table_multi_insert(appender->table, appender->rows, appender->row_count,
                       GetCurrentCommandId(true), 0, nullptr);
    for (int i = 0; i < appender->row_count; i++) {
        if (appender->target->ri_NumIndices > 0)
            insert_index_tuples(appender->target, appender->rows[i], appender->executor);
        ExecClearTuple(appender->rows[i]);
    }
    if (needs_snapshot)
        PopActiveSnapshot();
    MemoryContextSwitchTo(previous);
    ResetPerTupleExprContext(appender->executor);
    appender->row_count = 0;
}

void
appender_add(Appender *appender, const SqlArg *values)
{
    TupleTableSlot **row = &appender->rows[appender->row_count++];

    if (*row == nullptr) {
        MemoryContext previous = MemoryContextSwitchTo(appender->executor->es_query_cxt);

        *row = table_slot_create(appender->table, &appender->executor->es_tupleTable);
        MemoryContextSwitchTo(previous);
    }
    memset((*row)->tts_isnull, true, sizeof(bool) * (*row)->tts_tupleDescriptor->natts);
    for (int i = 0; i < appender->column_count; i++) {
        (*row)->tts_values[appender->positions[i]] = values[i].value;
        (*row)->tts_isnull[appender->positions[i]] = values[i].is_null;
    }
    ExecStoreVirtualTuple(*row);
    if (appender->row_count == ROWS_PER_WRITE)
        write_rows(appender);
}

void
appender_close(Appender *appender)
{
    write_rows(appender);
    ExecResetTupleTable(appender->executor->es_tupleTable, false);
    ExecCloseIndices(appender->target);
    table_close(appender->table, NoLock);
    FreeExecutorState(appender->executor);
}

void
append_row(const char *table, const char *const *columns, const SqlArg *values)
{
    Appender *appender = appender_open(table, columns);

    appender_add(appender, values);
    appender_close(appender);
}
