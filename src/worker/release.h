/* Tries held records again when their schema has changed, and lets in those that now pass. */
#pragma once

#include "worker/steps.h"

/*
 * Does one bounded batch in the current transaction, for one schema (a bare name) or for any.
 * False if nothing is due, or if other transactions are in the way of all that is;
 * selfheal.release_pending() tells these apart. Commit soon: loads may wait for the batch.
 * A session's temporary tables are out of the worker's reach.
 */
extern bool release_batch(const char *schema_id, bool only_temporary);

/* The worker's step. */
extern TimestampTz release_step(void);
