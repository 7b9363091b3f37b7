/* Decides what becomes of a drift: a live mapping, a review, or quarantine. */
#pragma once

#include "store/contract.h"

/* Up to about a hundred payloads that cover the drift's symptoms, as the active rules leave them.
 */
extern List *drift_samples(int64 drift_id, Contract *contract);

/*
 * Decides again with a model's answer, which has passed the answer's schema. Returns NULL, or why
 * the answer failed on meaning; the matcher's own proposal then stands. Does nothing for a drift
 * that is no longer repair_requested, so a late answer changes no decision.
 */
extern const char *drift_consider_answer(int64 drift_id, const Jsonb *answer);

/* No answer will come for now: the drift goes to review, or to quarantine, with this reason. */
extern void drift_go_without_answer(int64 drift_id, const char *reason);

/* Decides a drift that is due, under the decision lock. An error quarantines it. */
extern void drift_decide(int64 drift_id);

/* One bounded piece of work on the schema's drifts, in the current transaction. False if none. */
extern bool drift_work(const char *schema_id);
