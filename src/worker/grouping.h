/* Sorts groups of unsolved records into drifts, so that one drift is one decision. */
#pragma once

constexpr int GROUPS_PER_BATCH = 10000;

/* One batch, under the decision lock. Returns how many groups it took. */
extern int sort_groups_into_drifts(const char *schema_id);
