/* The key of an attached table's row, and the row that the table already has under that key. */
#pragma once

#include "pipeline/attachment.h"

typedef struct KeyProbe KeyProbe;

/* For rows shaped like the table's. Lives in the current context and holds no resources. */
extern KeyProbe *key_probe_create(Relation table, const Attachment *attachment);

/* The key as text[], or NULL when a part of it is null or generated. */
extern ArrayType *key_probe_text(KeyProbe *probe, TupleTableSlot *row);

/* Fills in has_key, key_hash and the prior_ fields, as the table stands now. */
extern void key_probe_describe(KeyProbe *probe, TupleTableSlot *row, RowFacts *facts);
