/* Chooses the next call: strict schema, a forced tool call, JSON mode, then the next model. */
#pragma once

#include "gateway/question.h"
#include "store/model_queue.h"

typedef struct Rung {
    const Model *model; /* NULL when no call can be made now */
    AskMode mode;
    /* With a model: why the mode is not strict, or NULL. Without: why there is no call. */
    const char *reason;
    const char *correction; /* what was wrong with this model's last answer, or NULL */
    TimestampTz retry_at;   /* without a model: when to look again, or 0 for never */
} Rung;

/* Why the model cannot be asked this question in this mode, or NULL. */
extern const char *ladder_mode_problem(const Model *model, const Question *question, AskMode mode);

/* Depends on its arguments alone, so a new worker goes on where the last one stopped. */
extern Rung ladder_next(const Question *question, const List *models, const List *past_calls,
                        TimestampTz now);
