/*
 * Says what a reply is worth, whatever the provider claims. Each function fills in the outcome
 * and its reason. A provider's messages are never repeated: they may quote the prompt or the key.
 */
#pragma once

#include "gateway/http.h"
#include "gateway/provider.h"
#include "gateway/question.h"
#include "store/model_queue.h"

/* For a call that brought no whole reply. */
extern void judge_transport(const HttpReply *reply, CallResult *result);

/* For a status other than 200. should_retry is the header x-should-retry, or NULL. */
extern void judge_error(const HttpReply *reply, const char *should_retry, CallResult *result);

/* For status 200: checks the envelope, then the schema. */
extern void judge_answer(const HttpReply *reply, const Dialect *dialect, const Question *question,
                         bool expects_tool_call, CallResult *result);

/* The reason, followed by the provider's word in brackets if that is a mere identifier. */
extern const char *reason_with_code(const char *reason, const char *code);
