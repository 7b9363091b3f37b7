/* Runs selfheal's own SQL: as the extension's owner, with a safe search_path and cached plans. */
#include "compat.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "store/extension.h"
#include "store/sql.h"

constexpr int ROWS_PER_FETCH = 16;

typedef struct CachedStatement {
    const char *query;
    SPIPlanPtr plan;
} CachedStatement;

SqlArg
arg_pointer(Oid type, const void *value)
{
    return (SqlArg){type, PointerGetDatum(value), value == nullptr};
}

SqlArg
arg_text(const char *string)
{
    return arg_pointer(TEXTOID, string ? cstring_to_text(string) : nullptr);
}

SqlArg
arg_jsonb(const Jsonb *document)
{
    return arg_pointer(JSONBOID, document);
}

SqlArg
arg_int(int64 number)
{
    return (SqlArg){INT8OID, Int64GetDatum(number), false};
}

SqlArg
arg_bool(bool truth)
{
    return (SqlArg){BOOLOID, BoolGetDatum(truth), false};
}

SqlArg
arg_time(TimestampTz time)
{
    return (SqlArg){TIMESTAMPTZOID, TimestampTzGetDatum(time), false};
}

SqlArg
arg_texts(const List *strings)
{
    Datum *items = palloc(sizeof(Datum) * list_length(strings));

    for (int i = 0; i < list_length(strings); i++)
        items[i] = CStringGetTextDatum(list_nth(strings, i));
    return arg_pointer(TEXTARRAYOID, construct_array(items, list_length(strings), TEXTOID, -1,
                                                     false, TYPALIGN_INT));
}

SqlArg
arg_ints(const int64 *numbers, int count)
{
    Datum *items = palloc(sizeof(Datum) * count);

    for (int i = 0; i < count; i++)
        items[i] = Int64GetDatum(numbers[i]);
    return arg_pointer(INT8ARRAYOID, construct_array(items, count, INT8OID, sizeof(int64),
                                                     FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

static RoleSwitch
switch_role(Oid role, int restrictions)
{
    RoleSwitch previous;

    GetUserIdAndSecContext(&previous.user, &previous.security_context);
    SetUserIdAndSecContext(role,
                           previous.security_context | SECURITY_LOCAL_USERID_CHANGE | restrictions);
    previous.guc_level = NewGUCNestLevel();
    return previous;
}

RoleSwitch
role_enter(Oid role)
{
    return switch_role(role, SECURITY_RESTRICTED_OPERATION);
}

void
role_leave(RoleSwitch previous)
{
    AtEOXact_GUC(false, previous.guc_level);
    SetUserIdAndSecContext(previous.user, previous.security_context);
}

void
role_set(const char *setting, const char *value)
{
    set_config_option(setting, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static SPIPlanPtr
plan_for(const char *query, const SqlArg *args, int arg_count)
{
    static HTAB *statements;

    if (statements == nullptr) {
        HASHCTL control = {.keysize = sizeof(const char *), .entrysize = sizeof(CachedStatement)};

        statements = hash_create("selfheal plans", 64, &control, HASH_ELEM | HASH_BLOBS);
    }

    CachedStatement *statement = hash_search(statements, &query, HASH_FIND, nullptr);

    if (statement != nullptr)
        return statement->plan;

    Oid *types = palloc(sizeof(Oid) * arg_count);

    for (int i = 0; i < arg_count; i++)
        types[i] = args[i].type;

    SPIPlanPtr plan = SPI_prepare(query, arg_count, types);

    if (plan == nullptr || SPI_keepplan(plan) != 0)
        elog(ERROR, "could not prepare a statement: %s", SPI_result_code_string(SPI_result));
    statement = hash_search(statements, &query, HASH_ENTER, nullptr);
    statement->plan = plan;
    return plan;
}

static SqlRows
copy_result(MemoryContext destination)
{
    SqlRows rows = {.count = (int) SPI_processed};

    if (SPI_tuptable == nullptr)
        return rows;

    MemoryContext previous = MemoryContextSwitchTo(destination);
    TupleDesc columns = SPI_tuptable->tupdesc;

    rows.width = columns->natts;
    rows.values = palloc(sizeof(Datum) * rows.count * rows.width);
    rows.nulls = palloc(sizeof(bool) * rows.count * rows.width);
    for (int row = 0; row < rows.count; row++) {
        Datum *values = rows.values + (size_t) row * rows.width;
        bool *nulls = rows.nulls + (size_t) row * rows.width;

        heap_deform_tuple(SPI_tuptable->vals[row], columns, values, nulls);
        for (int i = 0; i < rows.width; i++) {
            Form_pg_attribute column = TupleDescAttr(columns, i);

            if (nulls[i])
                continue;
            values[i] = column->attlen == -1
                            ? PointerGetDatum(PG_DETOAST_DATUM_COPY(values[i]))
                            : datumCopy(values[i], column->attbyval, column->attlen);
        }
    }
    MemoryContextSwitchTo(previous);
    return rows;
}

typedef struct Session {
    RoleSwitch caller;
    bool pushed_snapshot;
    SPIPlanPtr plan;
    Datum *values;
    char *nulls;
} Session;

static Session
open_session(const char *query, const SqlArg *args, int arg_count)
{
    Session session = {.caller = switch_role(extension_owner(), 0),
                       .pushed_snapshot = !ActiveSnapshotSet()};

    role_set("search_path", "pg_catalog, pg_temp");
    /* Compiling would take longer than any of our statements. */
    role_set("jit", "off");
    if (session.pushed_snapshot)
        PushActiveSnapshot(GetTransactionSnapshot());
    SPI_connect();
    session.plan = plan_for(query, args, arg_count);
    session.values = palloc(sizeof(Datum) * arg_count);
    session.nulls = palloc(arg_count);
    for (int i = 0; i < arg_count; i++) {
        session.values[i] = args[i].value;
        session.nulls[i] = args[i].is_null ? 'n' : ' ';
    }
    return session;
}

static void
close_session(Session session)
{
    SPI_finish();
    if (session.pushed_snapshot)
        PopActiveSnapshot();
    role_leave(session.caller);
}

SqlRows
sql_execute(const char *query, bool read_only, const SqlArg *args, int arg_count)
{
    MemoryContext caller = CurrentMemoryContext;
    Session session = open_session(query, args, arg_count);
    int status = SPI_execute_plan(session.plan, session.values, session.nulls, read_only, 0);

    if (status < 0)
        elog(ERROR, "could not run a statement: %s", SPI_result_code_string(status));

    SqlRows rows = copy_result(caller);

    close_session(session);
    return rows;
}

void
sql_visit(SqlVisitor visit, void *arg, const char *query, const SqlArg *args, int arg_count)
{
    Session session = open_session(query, args, arg_count);
    Portal cursor = SPI_cursor_open(nullptr, session.plan, session.values, session.nulls, false);
    MemoryContext per_row =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal row", ALLOCSET_DEFAULT_SIZES);
    int width = cursor->tupDesc->natts;
    SqlRows row = {1, width, palloc(sizeof(Datum) * width), palloc(sizeof(bool) * width)};

    for (bool more = true; more;) {
        SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);

        SPITupleTable *fetched = SPI_tuptable;

        more = fetched->numvals > 0;
        for (uint64 i = 0; more && i < fetched->numvals; i++) {
            MemoryContext previous = MemoryContextSwitchTo(per_row);

            CHECK_FOR_INTERRUPTS();
            heap_deform_tuple(fetched->vals[i], fetched->tupdesc, row.values, row.nulls);
            more = visit(row, arg);
            MemoryContextSwitchTo(previous);
            MemoryContextReset(per_row);
        }
        SPI_freetuptable(fetched);
    }
    SPI_cursor_close(cursor);
    close_session(session);
}

bool
sql_is_null(SqlRows rows, int row, int column)
{
    return row >= rows.count || rows.nulls[(size_t) row * rows.width + column];
}

Datum
sql_datum(SqlRows rows, int row, int column)
{
    return sql_is_null(rows, row, column) ? 0 : rows.values[(size_t) row * rows.width + column];
}

char *
sql_text(SqlRows rows, int row, int column)
{
    return sql_is_null(rows, row, column) ? nullptr
                                          : TextDatumGetCString(sql_datum(rows, row, column));
}

Jsonb *
sql_jsonb(SqlRows rows, int row, int column)
{
    return sql_is_null(rows, row, column) ? nullptr : DatumGetJsonbP(sql_datum(rows, row, column));
}

int64
sql_int(SqlRows rows, int row, int column)
{
    return sql_is_null(rows, row, column) ? 0 : DatumGetInt64(sql_datum(rows, row, column));
}

bool
sql_bool(SqlRows rows, int row, int column)
{
    return DatumGetBool(sql_datum(rows, row, column));
}

List *
sql_texts(SqlRows rows, int row, int column)
{
    List *strings = NIL;
    Datum *items;
    bool *nulls;
    int count;

    if (sql_is_null(rows, row, column))
        return NIL;
    deconstruct_array(DatumGetArrayTypeP(sql_datum(rows, row, column)), TEXTOID, -1, false,
                      TYPALIGN_INT, &items, &nulls, &count);
    for (int i = 0; i < count; i++)
        strings = lappend(strings, nulls[i] ? nullptr : TextDatumGetCString(items[i]));
    return strings;
}

Oid
own_relation(const char *name)
{
    Oid relation = get_relname_relid(name, get_namespace_oid("selfheal", true));

    if (!OidIsValid(relation)) {
        extension_owner();
        elog(ERROR, "relation \"selfheal.%s\" is missing", name);
    }
    return relation;
}

const char *
current_actor(void)
{
    if (MyBgworkerEntry != nullptr && strcmp(MyBgworkerEntry->bgw_library_name, "selfheal") == 0)
        return "selfheal worker";
    return GetUserNameFromId(GetOuterUserId(), false);
}
