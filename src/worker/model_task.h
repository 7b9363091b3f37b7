/* What each kind of request asks a model, and what its answer must mean. */
#pragma once

#include "gateway/question.h"
#include "store/model_queue.h"

typedef struct Task {
    const Request *request;
    Contract *contract; /* NULL for an inline schema or tools */
    Question question;  /* without messages until task_write_messages() */
} Task;

extern Task task_open(const Request *request);
extern void task_close(Task *task);

/* Returns why there is nothing to ask after all, or NULL. */
extern const char *task_write_messages(Task *task, const Model *model);

/*
 * The third check, of an answer that fits its schema. Returns why it failed, or NULL. A drift,
 * whose decision lock the caller holds, is decided here.
 */
extern const char *task_check_meaning(Task *task, const Jsonb *answer);
