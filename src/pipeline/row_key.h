/* The key of an attached table's row, and the row that the table already has under that key. */
#pragma once

#include "pipeline/attachment.h"

typedef struct KeyProbe KeyProbe;

/* For rows shaped like the table's. Lives in the current context and holds no resources. */
extern KeyProbe *key_probe_create(Relation table, const Attachment *attachment);

/* The key as text[], or NULL when a part of it is null or generated. */
extern ArrayType *key_probe_text(KeyProbe *probe, TupleTableSlot *row);

/* Fills in the prior_ fields, as the table stands now. */
extern void key_probe_describe(KeyProbe *probe, TupleTableSlot *row, RowFacts *facts);

/* Every column but dropped, generated and payload ones: record_group.column_names. */
extern ArrayType *row_column_names(Relation table, const Attachment *attachment);

/* Those columns as text that reads back exactly under any settings: held_record.row_values. */
extern ArrayType *row_values_text(KeyProbe *probe, TupleTableSlot *row);

/* The key as text[] of a row whose generated columns are computed; NULL when a part is null. */
extern ArrayType *key_probe_stored_text(KeyProbe *probe, TupleTableSlot *row);

/* A hash of the key as text[]. */
extern int64 key_text_hash(const ArrayType *key);

/* held_record.prior_hash, from the value of an attachment's target column. Never 0. */
extern int64 stored_payload_hash(const Attachment *attachment, Datum value, bool is_null);

/* Whether the table itself refuses a second row with the same key. */
extern bool key_is_unique(Relation table, const Attachment *attachment);
