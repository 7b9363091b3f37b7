/*
 * The worker's jobs. Each is called outside any transaction, does a bounded piece of work, and
 * returns when it is next due: STEP_AGAIN, a time, or STEP_IDLE. Every step is also called at each
 * wake-up, so it must be quick when there is nothing to do. The worker stays while a step is due
 * within a few seconds; otherwise it leaves, and the launcher starts it again in time. A step that
 * raises is rolled back, reported without values, and tried again later.
 */
#pragma once

#include "datatype/timestamp.h"

#define STEP_AGAIN ((TimestampTz) 0)
#define STEP_IDLE ((TimestampTz) DT_NOEND)

/* Brackets a transaction, with a snapshot, inside a step. Memory from inside it is freed. */
extern void worker_begin(const char *activity);
extern void worker_commit(void);

extern TimestampTz drift_step(void);
extern TimestampTz model_step(void);
extern TimestampTz alert_step(void);
extern TimestampTz retention_step(void);
