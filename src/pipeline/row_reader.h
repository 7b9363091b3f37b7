/* Makes rows of an attached table, as it is now, from what was kept of them as text. */
#pragma once

#include "pipeline/target.h"

typedef struct RowReader {
    const Target *target;
    const char *missing_column; /* a name that the table no longer has; nothing can be read then */
    bool key_is_generated;
    List *key_columns;
    List *insert_columns;
    List *update_columns; /* less those that identify a row */
    /* The rest is the reader's own. */
    TupleDesc shape; /* a copy, which slots need not pin */
    int value_count;
    struct ColumnInput *inputs;
    ExprState *generators[INDEX_MAX_KEYS];
    ExprContext *expression_context;
} RowReader;

/* Both run the users' code, in domains and generated columns, as the current role. */
extern RowReader *row_reader_create(const Target *target, const ArrayType *column_names);

/* A virtual slot. Generated parts of the key are computed unless the values give them. */
extern TupleTableSlot *row_reader_read(RowReader *reader, const ArrayType *values, Arrival arrival,
                                       Datum stored);

/* Whether an identity or a sequence gives the column its values. */
extern bool column_is_numbered(Relation table, AttrNumber column);
