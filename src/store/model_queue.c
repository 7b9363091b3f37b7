/* The model queue's statements. The longer ones are functions in install/53_model_queue.sql. */
#include "compat.h"

#include "store/journal.h"
#include "store/model_queue.h"
#include "store/signal.h"
#include "store/sql.h"

/* A drift follows its schema to a new version, and so must a question about it. */
#define SELECT_REQUEST                                                                             \
    "SELECT request_id, kind, request.schema_id,"                                                  \
    " coalesce(selfheal.version_to_ask(drift.schema_ref), schema_version), workflow,"              \
    " requested_by, drift_id, envelope, 'high' IN (request.risk, policy.risk), send_values,"       \
    " drift.symptoms, selfheal.why_obsolete(request), (SELECT count(*) FROM selfheal.llm_model)"   \
    " FROM selfheal.llm_request AS request LEFT JOIN selfheal.policy USING (schema_id)"            \
    " LEFT JOIN selfheal.drift USING (drift_id) "

static const char *const outcome_names[] = {[CALL_ACCEPTED] = "accepted",
                                            [CALL_REFUSED] = "refused",
                                            [CALL_INVALID] = "invalid",
                                            [CALL_UNSUPPORTED] = "unsupported",
                                            [CALL_UNFIT] = "unfit",
                                            [CALL_UNAVAILABLE] = "unavailable",
                                            [CALL_INTERRUPTED] = "interrupted",
                                            [CALL_RATE_LIMITED] = "rate_limited",
                                            [CALL_UNREACHABLE] = "unreachable",
                                            [CALL_DENIED] = "denied"};

static CallOutcome
outcome_named(const char *name)
{
    for (size_t i = 0; i < lengthof(outcome_names); i++)
        if (strcmp(outcome_names[i], name) == 0)
            return (CallOutcome) i;
    return CALL_INTERRUPTED;
}

static SqlArg
arg_int_if(bool known, int64 number)
{
    SqlArg arg = arg_int(number);

    arg.is_null = !known;
    return arg;
}

QueueState
queue_tend(const int64 *calls_in_flight, int count)
{
    SqlRows rows = sql_run("SELECT room, due_at FROM selfheal.tend_model_queue($1, $2)",
                           arg_ints(calls_in_flight, count), arg_int(current_xid_epoch()));

    return (QueueState){(int) sql_int(rows, 0, 0), sql_int(rows, 0, 1)};
}

static Request *
read_request(SqlRows rows)
{
    if (rows.count == 0)
        return nullptr;

    Request *request = palloc(sizeof(Request));
    const char *kind = sql_text(rows, 0, 1);

    *request = (Request){.id = sql_int(rows, 0, 0),
                         .kind = strcmp(kind, "drift") == 0     ? REQUEST_DRIFT
                                 : strcmp(kind, "extract") == 0 ? REQUEST_EXTRACT
                                                                : REQUEST_GENERAL,
                         .schema_id = sql_text(rows, 0, 2),
                         .schema_version = sql_text(rows, 0, 3),
                         .workflow = sql_text(rows, 0, 4),
                         .requested_by = sql_text(rows, 0, 5),
                         .drift_id = sql_int(rows, 0, 6),
                         .envelope = sql_jsonb(rows, 0, 7),
                         .high_risk = sql_bool(rows, 0, 8),
                         .send_values = sql_bool(rows, 0, 9),
                         .symptoms = sql_texts(rows, 0, 10),
                         .obsolete = sql_text(rows, 0, 11),
                         .models_seen = sql_int(rows, 0, 12)};
    return request;
}

Request *
queue_claim(void)
{
    /* Drifts go first: they are few, and rows are held for them. */
    return read_request(sql_run(
        SELECT_REQUEST "WHERE request_id = (SELECT request_id FROM selfheal.llm_request"
                       " WHERE status = 'waiting' AND due_at <= statement_timestamp()"
                       " ORDER BY kind <> 'drift', due_at LIMIT 1 FOR UPDATE SKIP LOCKED)"));
}

Request *
queue_request_of_call(int64 call_id)
{
    return read_request(sql_run(
        SELECT_REQUEST "WHERE request.status = 'calling' AND request_id = (SELECT request_id"
                       " FROM selfheal.llm_call WHERE call_id = $1 AND outcome = 'calling')"
                       " FOR UPDATE OF request",
        arg_int(call_id)));
}

bool
queue_prompt_is_erased(int64 call_id)
{
    return sql_run("SELECT FROM selfheal.llm_call WHERE call_id = $1 AND sent IS NULL",
                   arg_int(call_id))
               .count > 0;
}

List *
queue_past_calls(const Request *request)
{
    SqlRows rows =
        sql_run("SELECT model_name, model_version::int8, actual_mode, outcome, reason"
                " FROM selfheal.llm_call WHERE request_id = $1"
                " AND outcome NOT IN ('rate_limited', 'unreachable', 'denied') ORDER BY call_id",
                arg_int(request->id));
    List *calls = NIL;

    for (int row = 0; row < rows.count; row++) {
        PastCall *call = palloc(sizeof(PastCall));

        *call = (PastCall){sql_text(rows, row, 0), sql_int(rows, row, 1), sql_text(rows, row, 2),
                           outcome_named(sql_text(rows, row, 3)), sql_text(rows, row, 4)};
        calls = lappend(calls, call);
    }
    return calls;
}

int64
queue_begin_call(const Request *request, const NewCall *call)
{
    SqlRows rows = sql_run(
        "WITH claimed AS (UPDATE selfheal.llm_request SET status = 'calling', patient_until ="
        "  coalesce(patient_until, selfheal.end_of_patience()), schema_version = $3"
        "  WHERE request_id = $1)"
        " INSERT INTO selfheal.llm_call (request_id, schema_id, schema_version, workflow,"
        "  requested_by, model_name, model_version, requested_mode, actual_mode, step_down, sent,"
        "  xid_epoch, quotes_records, cost, retries)"
        " SELECT $1, $2, $3, $4, $5, name, version, $8, $9, $10, $11, $12, $14,"
        "  selfheal.cost_of(m, $13, max_output_tokens),"
        "  (SELECT count(*) FROM selfheal.llm_call WHERE request_id = $1)"
        " FROM selfheal.llm_model AS m WHERE name = $6 AND version = $7 RETURNING call_id",
        arg_int_if(request->id != 0, request->id), arg_text(request->schema_id),
        arg_text(request->schema_version), arg_text(request->workflow),
        arg_text(request->requested_by), arg_text(call->model->name), arg_int(call->model->version),
        arg_text(mode_name(call->requested_mode)), arg_text(mode_name(call->mode)),
        arg_text(call->step_down), arg_jsonb(call->body), arg_int(current_xid_epoch()),
        arg_int(call->prompt_tokens),
        arg_bool(request->kind == REQUEST_DRIFT && request->send_values));

    return sql_int(rows, 0, 0);
}

void
queue_end_call(int64 call_id, const CallResult *result)
{
    bool has_usage = result->input_tokens > 0;

    /*
     * An error costs nothing; any other call without usage keeps its estimate, as it may be billed.
     * The answer to a prompt that was erased meanwhile is not kept.
     */
    sql_run("UPDATE selfheal.llm_call AS call SET outcome = $2, failed_check = $3, reason = $4,"
            " was_sent = $5, http_status = $6, latency_ms = $7, input_tokens = $8,"
            " output_tokens = $9, answer = CASE WHEN sent IS NOT NULL THEN $10 END,"
            " sent = CASE WHEN $5 THEN sent END,"
            " cost = CASE WHEN $8 IS NOT NULL THEN selfheal.cost_of(m, $8, $9)"
            "  WHEN NOT $5 OR $6 >= 300 THEN 0 ELSE cost END"
            " FROM selfheal.llm_model AS m"
            " WHERE call_id = $1 AND m.name = model_name AND m.version = model_version",
            arg_int(call_id), arg_text(outcome_names[result->outcome]),
            arg_text(result->failed_check), arg_text(result->reason), arg_bool(result->was_sent),
            arg_int_if(result->http_status != 0, result->http_status), arg_int(result->latency_ms),
            arg_int_if(has_usage, result->input_tokens),
            arg_int_if(has_usage, result->output_tokens), arg_text(result->answer));
    sql_run("SELECT selfheal.follow_up_call($1, $2 * interval '1 ms')", arg_int(call_id),
            arg_int(result->retry_after_ms));
}

void
queue_postpone(const Request *request, TimestampTz due_at, const char *reason)
{
    /* One that has often failed comes later, in case it is what makes the model fail. */
    sql_run("UPDATE selfheal.llm_request"
            " SET models_seen = $4, due_at = $2 + interval '20 ms'"
            "  * (SELECT count(*) FROM selfheal.llm_call WHERE request_id = $1), reason = $3,"
            " patient_until = coalesce(patient_until, selfheal.end_of_patience()),"
            " deferred = deferred OR $2 > coalesce(patient_until, selfheal.end_of_patience())"
            " WHERE request_id = $1",
            arg_int(request->id), arg_time(due_at), arg_text(reason),
            arg_int(request->models_seen));
}

void
queue_finish(const Request *request, const char *status, const char *reason, const Jsonb *result)
{
    sql_run("UPDATE selfheal.llm_request SET status = $2, reason = $3, result = $4,"
            " deferred = false, finished_at = clock_timestamp() WHERE request_id = $1",
            arg_int(request->id), arg_text(status), arg_text(reason), arg_jsonb(result));
    /* The alerts judge a model by its finished requests. */
    wake_worker_at_commit();
}

bool
queue_reopen_drift(const Request *request)
{
    return sql_run("UPDATE selfheal.drift SET status = 'repair_requested'"
                   " WHERE drift_id = $1 AND selfheal.drift_is_undecided($1)",
                   arg_int(request->drift_id))
               .count > 0;
}

int64
queue_stranded_drift(const char **schema_id, const char **reason)
{
    SqlRows rows =
        sql_run("SELECT drift_id, drift.schema_id,"
                " coalesce(request.reason, 'a model has already been asked')"
                " FROM selfheal.drift JOIN selfheal.llm_request AS request USING (drift_id)"
                " WHERE drift.status = 'repair_requested'"
                " AND (deferred OR request.status NOT IN ('waiting', 'calling'))"
                " ORDER BY random() LIMIT 1");

    if (rows.count == 0)
        return 0;
    *schema_id = sql_text(rows, 0, 1);
    *reason = sql_text(rows, 0, 2);
    return sql_int(rows, 0, 0);
}

const char *
queue_obstacle(void)
{
    return sql_text(sql_run("SELECT obstacle FROM selfheal.llm_budget"), 0, 0);
}

const Jsonb *
queue_schema_bundle(const Contract *contract)
{
    return sql_jsonb(sql_run("SELECT (SELECT bundle FROM selfheal.schema_version"
                             " WHERE schema_id = $1 AND version = $2)",
                             arg_text(contract->schema_id), arg_text(contract->version)),
                     0, 0);
}

void
queue_require_permission(const Contract *contract)
{
    sql_run("SELECT selfheal.require_models_allowed($1, false)", arg_text(contract->schema_id));
}

int64
queue_add_request(const Contract *contract, const Jsonb *envelope)
{
    return sql_int(sql_run("SELECT selfheal.enqueue('request', $1, $2, $3)",
                           arg_text(contract != nullptr ? contract->schema_id : nullptr),
                           arg_text(contract != nullptr ? contract->version : nullptr),
                           arg_jsonb(envelope)),
                   0, 0);
}

int64
queue_add_extraction(const char *text, const char *schema_id)
{
    return sql_int(sql_run("SELECT selfheal.enqueue_extraction($1, $2, NULL)", arg_text(text),
                           arg_text(schema_id)),
                   0, 0);
}
