/* The question about a drift. */
#pragma once

#include "gateway/question.h"

extern Form *drift_answer_form(void);

/*
 * Messages of about `budget` bytes at most. Unless send_values is set, they hold no value of the
 * samples and no key that is itself data.
 */
extern List *drift_messages(Schema *schema, const List *symptoms, const List *samples,
                            bool send_values, int64 budget);
