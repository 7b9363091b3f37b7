/* One call to one model: writing it, sending it, and checking its envelope and its schema. */
#pragma once

#include "gateway/http.h"
#include "gateway/ladder.h"

/* Errs towards more tokens than a model would count. */
constexpr int BYTES_PER_TOKEN = 3;

/* Holds what is needed to judge the reply, so it can outlive the transaction that began it. */
typedef struct Exchange {
    MemoryContext context;
    int64 call_id;
    const struct Dialect *dialect;
    AskMode mode;
    const char *key;
    HttpCall *http;    /* NULL when nothing can be sent, */
    CallResult unsent; /* for this reason */
} Exchange;

/* Records the call and readies it, in a new child of the current context. Polling sends it. */
extern Exchange *exchange_begin(const Request *request, const Question *question, const Rung *rung);

extern bool exchange_is_over(Exchange *exchange);

/* Waits if it must. CALL_ACCEPTED means that only the answer's meaning is left to check. */
extern CallResult exchange_judge(Exchange *exchange, const Question *question);

extern void exchange_end(Exchange *exchange);
