/* The durable queue of questions for models, and the record of every call. */
#pragma once

#include "store/contract.h"
#include "store/models.h"

typedef enum RequestKind {
    REQUEST_DRIFT,
    REQUEST_GENERAL,
    REQUEST_EXTRACT
} RequestKind;

/* A row of selfheal.llm_request, with its schema's policy as it is now. */
typedef struct Request {
    int64 id; /* 0 for a probe, which is not queued */
    RequestKind kind;
    const char *schema_id; /* this and the version are NULL for an inline schema or tools */
    const char *schema_version;
    const char *workflow;
    const char *requested_by;
    int64 drift_id;
    const Jsonb *envelope;
    bool high_risk;
    bool send_values;
    List *symptoms; /* of its drift */
    int64 models_seen;
    const char *obsolete; /* why it must no longer be asked, or NULL */
} Request;

/* What became of a call. The comments say where the ladder goes next. */
typedef enum CallOutcome {
    CALL_ACCEPTED,
    CALL_REFUSED,      /* nowhere */
    CALL_INVALID,      /* a rung down; nowhere if it failed on meaning */
    CALL_UNSUPPORTED,  /* a rung down */
    CALL_UNFIT,        /* the next model: this one cannot take this request in any mode */
    CALL_UNAVAILABLE,  /* again later, a few times */
    CALL_INTERRUPTED,  /* again, a few times: the worker stopped during the call */
    CALL_RATE_LIMITED, /* again later, however often */
    CALL_UNREACHABLE,  /* again later, however often */
    CALL_DENIED        /* the model is left alone until a person acts */
} CallOutcome;

typedef struct CallResult {
    CallOutcome outcome;
    const char *failed_check; /* envelope, schema or meaning */
    const char *reason;       /* holds no value and no secret */
    bool was_sent;
    int http_status;
    int latency_ms;
    int64 retry_after_ms;
    int64 input_tokens; /* 0 when the provider does not say */
    int64 output_tokens;
    const char *answer; /* the model's text, if there was one */
    const Jsonb *value; /* the answer, once it has passed its schema */
} CallResult;

typedef struct PastCall {
    const char *model_name;
    int64 model_version;
    const char *mode;
    CallOutcome outcome;
    const char *reason;
} PastCall;

typedef struct NewCall {
    const Model *model;
    AskMode requested_mode;
    AskMode mode;
    const char *step_down;
    const Jsonb *body;
    int64 prompt_tokens; /* an estimate, to reserve its cost */
} NewCall;

/* What the queue allows at this moment. */
typedef struct QueueState {
    int room;           /* for how many more calls */
    TimestampTz due_at; /* of the first request; DT_NOEND when none is waiting */
} QueueState;

/*
 * Queues the drifts that want an opinion, and gives back requests whose call is not among those
 * in flight. While a pause or the budget forbids calls, every waiting request is deferred.
 */
extern QueueState queue_tend(const int64 *calls_in_flight, int count);

/* Locks the request that has been due longest. Returns NULL if there is none to be had. */
extern Request *queue_claim(void);

/* Locks the request of a call. Returns NULL if the call's result is no longer wanted. */
extern Request *queue_request_of_call(int64 call_id);

/* For a call that was sent. */
extern bool queue_prompt_is_erased(int64 call_id);

/* The request's PastCalls that bear on the ladder, oldest first. */
extern List *queue_past_calls(const Request *request);

/* Records a call that is about to be made, and returns its id. */
extern int64 queue_begin_call(const Request *request, const NewCall *call);

/* Records its result and the model's health, and makes the request due again. */
extern void queue_end_call(int64 call_id, const CallResult *result);

extern void queue_postpone(const Request *request, TimestampTz due_at, const char *reason);
extern void queue_finish(const Request *request, const char *status, const char *reason,
                         const Jsonb *result);

/* Under lock_decisions(): puts the drift back to repair_requested, unless it has been decided. */
extern bool queue_reopen_drift(const Request *request);

/* Any one drift that waits for an answer that is not coming soon, and why; or 0. */
extern int64 queue_stranded_drift(const char **schema_id, const char **reason);

/* Why no call may be made now, or NULL. */
extern const char *queue_obstacle(void);

/* The registered documents that a schema refers to. */
extern const Jsonb *queue_schema_bundle(const Contract *contract);

/* Raises unless the schema's policy allows models. */
extern void queue_require_permission(const Contract *contract);

/* Queues a checked envelope of heal_request(), whose contract may be NULL. Returns its id. */
extern int64 queue_add_request(const Contract *contract, const Jsonb *envelope);
extern int64 queue_add_extraction(const char *text, const char *schema_id);
