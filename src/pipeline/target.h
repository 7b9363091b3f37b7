/* The statements that release and heal_redo() run on an attached table. */
#pragma once

#include "pipeline/row_key.h"
#include "store/sql.h"
#include "utils/tuplestore.h"

typedef struct Target {
    Relation table;
    Attachment *attachment;
    KeyProbe *probe;
    const char *name; /* qualified and quoted */
    bool key_is_unique;
} Target;

/* The caller has locked the table. NULL when the table or the attachment is gone. */
extern Target *target_open(Oid table, const pg_uuid_t *attachment);
extern void target_close(Target *target);

/* Whether a foreign key points at the table. */
extern bool target_is_referenced(const Target *target);

/* role_enter(), with the search_path that the role's triggers can expect. */
extern RoleSwitch role_enter_as_at_login(Oid role);

/* Rows shaped like the table's, for a statement to read. */
typedef struct RowSet {
    Tuplestorestate *rows;
    TupleDesc columns;
    Datum *values;
    bool *nulls;
    int count;
} RowSet;

extern RowSet *row_set_create(const Target *target);
/* Takes the listed columns. The tag comes back with matches; for an update it is the row's xmin. */
extern void row_set_add(RowSet *set, TupleTableSlot *row, const List *columns, uint32 tag);
extern void row_set_free(RowSet *set);

/* A row of the table that has the key of a row in a set. */
typedef struct Match {
    uint32 tag;
    TransactionId xmin;
    int64 key_hash; /* of the row's own spelling: 1.0 for 1.00, or another case in a citext */
    int64 payload_hash;
} Match;

/* Looks as the table's owner and past row-level security, as a foreign key's check does. */
extern Match *target_find(const Target *target, RowSet *keys, int *count);

/* Whether a row that this subtransaction wrote shares its key with another. */
extern bool target_has_doubled_key(const Target *target);

/* These run as the current role. An update returns how many rows it changed. */
extern void target_insert(const Target *target, RowSet *rows, const List *columns);
extern uint64 target_update(const Target *target, RowSet *rows, const List *columns);
