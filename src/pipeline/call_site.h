/* What a function that takes a schema_id remembers between the rows of a statement. */
#pragma once

#include "pipeline/controller.h"
#include "store/sql.h"

typedef struct CallSite {
    void *contract_memo;
    TupleDesc result_columns;
    Door door;
    Oid loader; /* the role that door.provenance names */
} CallSite;

/* The contract that this argument names, else the default. Pair with registry_release(). */
extern Contract *call_site_acquire(FunctionCallInfo fcinfo, int argument);

/* The result of a function with OUT parameters. */
extern Datum call_site_row(FunctionCallInfo fcinfo, const SqlArg *columns);

/* Adds a row to the result of a function that has called InitMaterializedSRF(). */
extern void emit_row(FunctionCallInfo fcinfo, const SqlArg *columns);
