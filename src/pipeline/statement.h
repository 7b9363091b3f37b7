/* Gives each running statement one journal, and one warning at its end if it held rows. */
#pragma once

#include "executor/execdesc.h"
#include "store/journal.h"

typedef struct LoadCounts {
    int64 clean;
    int64 repaired;
    int64 held;
} LoadCounts;

/*
 * The journal of the statement whose executor has this memory context. Where the end of that
 * statement will not be seen, as in a PL/pgSQL assignment, the journal is a new one that
 * statement_put_back() closes.
 */
extern Journal *statement_journal(MemoryContext query_context, bool is_trigger);
extern void statement_put_back(Journal *journal);

/* The running query whose executor has this memory context, or NULL if no hook saw it start. */
extern const QueryDesc *statement_query(MemoryContext query_context);

/* Adds to the counts that the warning will give. */
extern void statement_count(MemoryContext query_context, bool is_trigger, LoadCounts counts);

extern void statement_init(void);
