/*
 * An attachment is a trigger, and all its settings are in the trigger's definition, so that they
 * follow renames, partitions and dumps. The view selfheal.attachments shows the same in SQL.
 */
#pragma once

#include "store/journal.h"
#include "executor/tuptable.h"
#include "utils/rel.h"

typedef enum OnFailure {
    ON_FAILURE_HOLD,
    ON_FAILURE_ERROR,
    ON_FAILURE_KEEP
} OnFailure;

typedef struct Attachment {
    pg_uuid_t id;
    const char *schema_id;
    OnFailure on_failure;
    const char *on_conflict; /* hold, update or skip */
    AttrNumber source;       /* the column that payloads arrive in: jsonb, json or text */
    AttrNumber target;       /* the same column, or the jsonb column that is filled from it */
    Oid source_type;         /* JSONBOID, JSONOID or TEXTOID */
    int key_count;           /* the key that heal_attach named, else the primary key, else 0 */
    AttrNumber key[INDEX_MAX_KEYS];
} Attachment;

extern Attachment *attachment_from_trigger(Relation table, const Trigger *trigger);

/* NULL when the table has no such attachment. */
extern Attachment *attachment_find(Relation table, const pg_uuid_t *id);

/* What to store in the target column for an accepted ruling. */
extern Datum attachment_stored_value(const Attachment *attachment, Arrival arrival,
                                     const Ruling *ruling);

/* While set, that attachment's trigger lets rows through untouched. An error resets it. */
extern void attachment_bypass(const pg_uuid_t *id);
extern bool attachment_is_bypassed(const Attachment *attachment);

/* Whether the trigger fires before the bypassed one, and so saw the row when it first arrived. */
extern bool attachment_precedes_bypassed(Relation table, const Trigger *trigger);
