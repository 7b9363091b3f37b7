/* Every difference between PostgreSQL 15 and 18. Each source file includes this first. */
#pragma once

#include "postgres.h"

#include "fmgr.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* Starts the definition of a function that SQL can call. */
#define SQL_FUNCTION(name)                                                                         \
    extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                                               \
    PG_FUNCTION_INFO_V1(name);                                                                     \
    Datum name(PG_FUNCTION_ARGS)

/* Use inside ereport(). The statement and COPY's context line would put values in the log. */
#define errhidevalues() (errhidestmt(true), errhidecontext(true))

#if PG_VERSION_NUM >= 160000
#define insert_index_tuples(target, row, executor)                                                 \
    ExecInsertIndexTuples(target, row, executor, false, false, nullptr, NIL, false)
#define function_aclcheck(function, role)                                                          \
    object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE)
#define result_permissions(query)                                                                  \
    getRTEPermissionInfo((query)->rteperminfos, rt_fetch((query)->resultRelation, (query)->rtable))
#else
#define insert_index_tuples(target, row, executor)                                                 \
    ExecInsertIndexTuples(target, row, executor, false, false, nullptr, NIL)
#define function_aclcheck(function, role) pg_proc_aclcheck(function, role, ACL_EXECUTE)
#define result_permissions(query) rt_fetch((query)->resultRelation, (query)->rtable)
#endif

/* The parameters of ExecutorRun_hook that follow the query and the direction. */
#if PG_VERSION_NUM >= 180000
#define EXECUTOR_RUN_PARAMETERS uint64 count
#define EXECUTOR_RUN_ARGUMENTS count
#else
#define EXECUTOR_RUN_PARAMETERS uint64 count, bool execute_once
#define EXECUTOR_RUN_ARGUMENTS count, execute_once
#endif

#if PG_VERSION_NUM >= 180000
#define index_begin_plain_scan(table, index, snapshot, key_count)                                  \
    index_beginscan(table, index, snapshot, nullptr, key_count, 0)
#else
#define index_begin_plain_scan(table, index, snapshot, key_count)                                  \
    index_beginscan(table, index, snapshot, key_count, 0)
#endif
