/* Runs selfheal's own SQL: as the extension's owner, with a safe search_path and cached plans. */
#pragma once

#include "catalog/pg_type.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef struct SqlArg {
    Oid type;
    Datum value;
    bool is_null;
} SqlArg;

/* Pointers may be NULL, for an SQL NULL. */
extern SqlArg arg_pointer(Oid type, const void *value);
extern SqlArg arg_text(const char *string);
extern SqlArg arg_jsonb(const Jsonb *document);
extern SqlArg arg_int(int64 number);
extern SqlArg arg_bool(bool truth);
extern SqlArg arg_time(TimestampTz time);
extern SqlArg arg_texts(const List *strings);
extern SqlArg arg_ints(const int64 *numbers, int count);

/* A result, detoasted and copied into the caller's memory context. */
typedef struct SqlRows {
    int count; /* of rows returned, or else changed */
    int width;
    Datum *values;
    bool *nulls;
} SqlRows;

/* The query is a string literal: its address names the cached plan. */
extern SqlRows sql_execute(const char *query, bool read_only, const SqlArg *args, int arg_count);

#define SQL_ARGS(...)                                                                              \
    ((SqlArg[]) {{}, __VA_ARGS__}) + 1, (int) lengthof(((SqlArg[]) {{}, __VA_ARGS__})) - 1

/* sql_run takes a new snapshot and may write; sql_read uses the running statement's snapshot. */
#define sql_run(query, ...) sql_execute(query, false, SQL_ARGS(__VA_ARGS__))
#define sql_read(query, ...) sql_execute(query, true, SQL_ARGS(__VA_ARGS__))

/*
 * Streams a query's rows, one at a time and not detoasted, with a new snapshot. Memory that the
 * visitor allocates is freed after each row. It returns false to stop.
 */
typedef bool (*SqlVisitor)(SqlRows row, void *arg);
extern void sql_visit(SqlVisitor visit, void *arg, const char *query, const SqlArg *args,
                      int arg_count);
#define sql_each(visit, arg, query, ...) sql_visit(visit, arg, query, SQL_ARGS(__VA_ARGS__))

/* Rows and columns count from 0. An SQL NULL reads as NULL, 0, false or NIL. */
extern bool sql_is_null(SqlRows rows, int row, int column);
extern Datum sql_datum(SqlRows rows, int row, int column);
extern char *sql_text(SqlRows rows, int row, int column);
extern Jsonb *sql_jsonb(SqlRows rows, int row, int column);
extern int64 sql_int(SqlRows rows, int row, int column); /* of a bigint or timestamptz */
extern bool sql_bool(SqlRows rows, int row, int column);
extern List *sql_texts(SqlRows rows, int row, int column);

/* The oid of a table, index or sequence in the schema selfheal. */
extern Oid own_relation(const char *name);

/* Who is named in the audit: the session's current role, or the worker. */
extern const char *current_actor(void);

/* Runs work as another role, as amcheck does: restricted, and with setting changes undone. */
typedef struct RoleSwitch {
    Oid user;
    int security_context;
    int guc_level;
} RoleSwitch;

extern RoleSwitch role_enter(Oid role);
/* Changes a setting until role_leave(). */
extern void role_set(const char *setting, const char *value);
extern void role_leave(RoleSwitch previous);
