/* What the worker asks of the tables apart from drifts and releases. */
#pragma once

#include "datatype/timestamp.h"

/* Whether anything has woken this database's worker since the extension was made or restored. */
extern bool database_in_use(bool woken);

/* Adds up profile parts, and expires mappings. Returns when it is next due. */
extern TimestampTz store_upkeep(void);

/* For heal_wait(). */
extern bool schema_has_work(const char *schema_id, bool with_models);
extern bool own_rows_are_held(const char *schema_id);
extern int64 count_held(const char *schema_id);
