/*
 * Reads the tables that loads both read and append to. An ordinary scan would take predicate locks,
 * and two SERIALIZABLE loads that share nothing but a schema would then cancel each other.
 */
#pragma once

#include "executor/tuptable.h"

/* Returns false to stop. */
typedef bool (*RowVisitor)(TupleTableSlot *row, void *arg);

/* Visits one schema's rows as the statement sees them, by an index that starts with schema_id. */
extern void schema_rows_visit(Oid table_id, const char *index_name, const text *schema_id,
                              RowVisitor visit, void *arg);
