/* The fallback ladder. */
#include "compat.h"

#include "gateway/ladder.h"
#include "gateway/subset.h"

constexpr int JSON_MODE_TRIES = 2;
constexpr int MAX_CALLS_UNAVAILABLE = 12;
constexpr int MAX_CALLS_INTERRUPTED = 3;

/* A preferred model that will be back this soon is waited for. */
#define WORTH_WAITING_USECS (3 * USECS_PER_SEC)

const char *
ladder_mode_problem(const Model *model, const Question *question, AskMode mode)
{
    ListCell *cell;

    if (!model->has_mode[mode])
        return psprintf("the model has no %s mode", mode_name(mode));
    if (mode == MODE_JSON)
        return nullptr;
    if (question->offers_tools && !model->has_mode[MODE_TOOL])
        return "the model has no tool calls";
    foreach (cell, question->forms) {
        const char *problem;

        if (mode == MODE_STRICT &&
            subset_fit(lfirst(cell), model->schema_subset, &problem) == nullptr)
            return psprintf("the schema is outside the model's strict subset: %s", problem);
        if (!subset_is_plain_object(lfirst(cell)))
            return "the schema is not that of an object in one document";
    }
    return nullptr;
}

/* What one version of one model has done with the question so far. */
typedef struct Past {
    int failures[MODE_COUNT];
    const char *reasons[MODE_COUNT];
    const char *correction;
    const char *given_up;
} Past;

static Past
past_of(const Model *model, const List *calls)
{
    Past past = {};
    int unavailable = 0;
    int interrupted = 0;
    ListCell *cell;

    foreach (cell, calls) {
        const PastCall *call = lfirst(cell);

        if (strcmp(call->model_name, model->name) != 0 || call->model_version != model->version)
            continue;
        unavailable += call->outcome == CALL_UNAVAILABLE;
        interrupted += call->outcome == CALL_INTERRUPTED;
        if (call->outcome == CALL_UNFIT || unavailable >= MAX_CALLS_UNAVAILABLE ||
            interrupted >= MAX_CALLS_INTERRUPTED)
            past.given_up = call->reason;
        if (call->outcome == CALL_INVALID)
            past.correction = call->reason;
        if (call->outcome != CALL_INVALID && call->outcome != CALL_UNSUPPORTED)
            continue;
        for (AskMode mode = MODE_STRICT; mode < MODE_COUNT; mode++)
            if (strcmp(call->mode, mode_name(mode)) == 0) {
                past.failures[mode] += call->outcome == CALL_INVALID ? 1 : JSON_MODE_TRIES;
                past.reasons[mode] = call->reason;
            }
    }
    return past;
}

static Rung
highest_rung(const Model *model, const Question *question, const List *calls)
{
    Past past = past_of(model, calls);
    AskMode lowest = question->strict_only ? MODE_STRICT : MODE_JSON;
    const char *passed = nullptr;

    if (past.given_up != nullptr)
        return (Rung){.reason = past.given_up};
    for (AskMode mode = MODE_STRICT; mode <= lowest; mode++) {
        const char *problem = past.failures[mode] >= (mode == MODE_JSON ? JSON_MODE_TRIES : 1)
                                  ? past.reasons[mode]
                                  : ladder_mode_problem(model, question, mode);

        if (problem == nullptr)
            return (Rung){model, mode, passed, .correction = past.correction};
        problem = psprintf("%s: %s", mode_name(mode), problem);
        passed = passed == nullptr ? problem : psprintf("%s; %s", passed, problem);
    }
    return (Rung){.reason = passed};
}

Rung
ladder_next(const Question *question, const List *models, const List *past_calls, TimestampTz now)
{
    const Model *resting = nullptr;
    const char *exhausted = nullptr;
    ListCell *cell;

    foreach (cell, models) {
        const Model *model = lfirst(cell);

        if (question->model_name != nullptr && strcmp(question->model_name, model->name) != 0)
            continue;

        Rung rung = highest_rung(model, question, past_calls);

        if (rung.model == nullptr) {
            if (exhausted == nullptr)
                exhausted = psprintf("no model gave a usable answer; model \"%s\", %s", model->name,
                                     rung.reason);
            continue;
        }
        if (model->resume_at <= now)
            return rung;
        if (resting == nullptr || model->resume_at < resting->resume_at)
            resting = model;
        if (model->resume_at <= now + WORTH_WAITING_USECS)
            break;
    }
    if (resting != nullptr)
        return (Rung){.reason =
                          psprintf("model \"%s\" is failing: %s", resting->name, resting->problem),
                      .retry_at = resting->resume_at};
    if (exhausted != nullptr)
        return (Rung){.reason = exhausted};
    return (Rung){.reason = "no model that it may use is enabled", .retry_at = DT_NOEND};
}
