/*
 * The worker's step for the model queue. A call is recorded and committed, then made with no
 * transaction open, and then written back in a transaction of its own.
 */
#include "compat.h"

#include "gateway/exchange.h"
#include "store/attempt.h"
#include "store/drifts.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "worker/drift.h"
#include "worker/model_task.h"
#include "worker/steps.h"

/* The most that selfheal.llm_limit allows. */
constexpr int MOST_CALLS_IN_FLIGHT = 64;

/* How often the tables are read while calls are in flight, or something is locked. */
constexpr int LOOK_INTERVAL_MS = 100;

static Exchange *in_flight[MOST_CALLS_IN_FLIGHT];
static int in_flight_count;
static TimestampTz next_look;

typedef struct Turn {
    Request *request;
    Exchange *exchange;
    CallResult result;
} Turn;

static TimestampTz
in_milliseconds(int milliseconds)
{
    return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

static void
judge_reply(void *arg)
{
    Turn *turn = arg;
    Task task = task_open(turn->request);

    turn->result = exchange_judge(turn->exchange, &task.question);
    if (turn->result.outcome == CALL_ACCEPTED) {
        turn->result.reason = task_check_meaning(&task, turn->result.value);
        if (turn->result.reason != nullptr) {
            turn->result.outcome = CALL_INVALID;
            turn->result.failed_check = "meaning";
        }
    }
    task_close(&task);
}

/* An answer may repeat what has been erased, and that to a drift would be stored as its rules. */
static const char *
why_unwanted(const Turn *turn)
{
    if (turn->request->kind != REQUEST_DRIFT)
        return turn->request->obsolete;
    return turn->exchange->http != nullptr && queue_prompt_is_erased(turn->exchange->call_id)
               ? "its prompt was erased"
               : nullptr;
}

/* Where the request is not finished here, the ladder takes it up again. */
static void
write_back(Turn *turn)
{
    const Request *request = turn->request;
    CallResult *result = &turn->result;
    const char *unwanted = why_unwanted(turn);

    if (unwanted != nullptr) {
        queue_end_call(turn->exchange->call_id,
                       &(CallResult){CALL_INTERRUPTED, .reason = unwanted, .was_sent = true});
        return;
    }

    const char *error = attempt(judge_reply, turn);

    if (error != nullptr) {
        result->outcome = CALL_INVALID;
        result->failed_check = "meaning";
        result->was_sent = true;
        result->reason = psprintf("checking the answer raised %s", error);
    }
    queue_end_call(turn->exchange->call_id, result);
    if (result->outcome == CALL_ACCEPTED)
        queue_finish(request, request->kind == REQUEST_EXTRACT ? "needs_review" : "accepted",
                     nullptr, request->kind == REQUEST_DRIFT ? nullptr : result->value);
    else if (result->outcome == CALL_REFUSED)
        queue_finish(request, "refused", result->reason, nullptr);
    else if (result->failed_check != nullptr && strcmp(result->failed_check, "meaning") == 0)
        queue_finish(request, "failed", result->reason, nullptr);
}

/* False while a person's transaction is deciding drifts of the same schema. */
static bool
settle(Exchange *exchange)
{
    worker_begin("checking a model's answer");

    Turn turn = {.request = queue_request_of_call(exchange->call_id), .exchange = exchange};
    bool may_go_on = turn.request == nullptr || turn.request->kind != REQUEST_DRIFT ||
                     lock_decisions(turn.request->schema_id, false);

    if (may_go_on && turn.request != nullptr)
        write_back(&turn);
    worker_commit();
    return may_go_on;
}

/* A reply is kept until its write-back has committed, so an error there repeats no call. */
static bool
settle_finished_calls(void)
{
    bool any_settled = false;

    for (int i = in_flight_count - 1; i >= 0; i--) {
        if (!exchange_is_over(in_flight[i]) || !settle(in_flight[i]))
            continue;
        exchange_end(in_flight[i]);
        in_flight[i] = in_flight[--in_flight_count];
        any_settled = true;
    }
    return any_settled;
}

static void
climb_ladder(void *arg)
{
    Turn *turn = arg;
    const Request *request = turn->request;
    Task task = task_open(request);
    Rung rung = ladder_next(&task.question, models_enabled(), queue_past_calls(request),
                            GetCurrentTimestamp());
    const char *nothing_to_ask =
        rung.model != nullptr ? task_write_messages(&task, rung.model) : nullptr;

    if (nothing_to_ask != nullptr)
        queue_finish(request, "cancelled", nothing_to_ask, nullptr);
    else if (rung.model != nullptr)
        turn->exchange = exchange_begin(request, &task.question, &rung);
    else if (rung.retry_at != 0)
        queue_postpone(request, rung.retry_at, rung.reason);
    else
        queue_finish(request, "failed", rung.reason, nullptr);
    task_close(&task);
}

/* False when there was no request to take. */
static bool
take_up_request(void)
{
    Turn turn = {.request = queue_claim()};

    if (turn.request == nullptr)
        return false;
    if (turn.request->obsolete != nullptr) {
        queue_finish(turn.request, "cancelled", turn.request->obsolete, nullptr);
        return true;
    }
    /* An erasure holds this lock, and would miss a prompt made of the records that it removes. */
    if (turn.request->kind == REQUEST_DRIFT && turn.request->send_values &&
        !lock_decisions(turn.request->schema_id, false)) {
        queue_postpone(turn.request, in_milliseconds(LOOK_INTERVAL_MS),
                       "another transaction is changing its records");
        return true;
    }

    const char *error = attempt(climb_ladder, &turn);

    if (error != nullptr)
        queue_finish(turn.request, "failed", psprintf("preparing it raised %s", error), nullptr);
    else if (turn.exchange != nullptr) {
        /* Nothing is sent before the first poll, which follows the commit. */
        MemoryContextSetParent(turn.exchange->context, TopMemoryContext);
        in_flight[in_flight_count++] = turn.exchange;
    }
    return true;
}

static TimestampTz
release_stranded_drift(void)
{
    const char *schema_id;
    const char *reason;
    int64 drift_id = queue_stranded_drift(&schema_id, &reason);

    if (drift_id == 0)
        return STEP_IDLE;
    if (!lock_decisions(schema_id, false))
        return in_milliseconds(LOOK_INTERVAL_MS);
    drift_go_without_answer(drift_id, reason);
    return STEP_AGAIN;
}

/* Does one piece of the queue's work, and returns when there is more. */
static TimestampTz
look_at_queue(void)
{
    int64 call_ids[MOST_CALLS_IN_FLIGHT];

    for (int i = 0; i < in_flight_count; i++)
        call_ids[i] = in_flight[i]->call_id;

    QueueState queue = queue_tend(call_ids, in_flight_count);
    TimestampTz drifts_due = release_stranded_drift();

    if (queue.due_at > GetCurrentTimestamp())
        return Min(queue.due_at, drifts_due);
    if (drifts_due == STEP_AGAIN || (queue.room > 0 && take_up_request()))
        return STEP_AGAIN;
    return in_milliseconds(LOOK_INTERVAL_MS);
}

/* Drops a call whose record was rolled back, before it is sent. */
static void
look_in_transaction(void)
{
    int committed_count = in_flight_count;

    PG_TRY();
    {
        worker_begin("tending the model queue");
        next_look = look_at_queue();
        worker_commit();
    }
    PG_CATCH();
    {
        while (in_flight_count > committed_count)
            exchange_end(in_flight[--in_flight_count]);
        PG_RE_THROW();
    }
    PG_END_TRY();
}

TimestampTz
model_step(void)
{
    if (settle_finished_calls() || in_flight_count == 0 || next_look <= GetCurrentTimestamp()) {
        look_in_transaction();
        if (in_flight_count == 0)
            return next_look;

        /* A wake-up cannot be told from a poll, so new requests are looked for now and then. */
        TimestampTz latest = in_milliseconds(LOOK_INTERVAL_MS);

        next_look = Min(next_look, latest);
    }
    return next_look == STEP_AGAIN ? STEP_AGAIN : in_milliseconds(HTTP_POLL_MS);
}
