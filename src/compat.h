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
