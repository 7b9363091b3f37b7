/* Counts clean payloads in memory, and writes the counts as their transaction commits. */
#pragma once

#include "store/contract.h"

/* The table is NULL, with an invalid oid, for heal_repair(). */
extern void tally_clean(const Contract *contract, Oid table, const char *table_name);

extern void tally_init(void);
