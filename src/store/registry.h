/* Each backend's cache of registered schemas. */
#pragma once

#include "store/contract.h"

/*
 * The contract of "name" or "name@version", or an error with a hint. It is checked against the
 * tables once per client statement, and stays alive until registry_release() or an error.
 * Calls nest, and each is paired with a release.
 */
extern Contract *registry_acquire(const char *schema_id);
extern void registry_release(void);

/* The same for a function that is called per row: *memo, at first NULL, saves the look-up. */
extern Contract *registry_acquire_at(void **memo, MemoryContext memo_context, JValue schema_id);

/* Has the next look-up check the tables again, as a new statement would. */
extern void registry_recheck(void);

/* The same, after this transaction changed the tables. */
extern void registry_note_change(void);

/* Whether this transaction has changed a schema, its rules or its policy. */
extern bool registry_has_uncommitted_changes(void);

/* The setting selfheal.schema, else the only registered schema, else an error with a hint. */
extern const char *registry_default_schema(void);

/* Changes whenever something changes that could heal a held record of the schema (a bare name). */
extern int64 registry_revision(const char *schema_id);

/* The journal gave the contract's rules the id of a mapping that is not committed yet. */
extern void registry_note_stored_rules(Contract *contract);

extern void registry_init(void);
