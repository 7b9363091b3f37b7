/* Retention and the roll-up of clean counts. The set-wise work is in the install script. */
#pragma once

#include "nodes/pg_list.h"

/* The schemas in which something may have expired, and NULL for what belongs to none. */
extern List *retention_subjects(void);

/* The shortest time for which any schema keeps something. */
extern int64 retention_shortest_ms(void);

/* Removes one batch of what has expired. False when there was nothing. */
extern bool retention_prune(const char *schema_id);

/* Adds up at most this many transactions' counts of clean payloads, and says how many it did. */
extern int64 roll_up_tally(int64 most);
