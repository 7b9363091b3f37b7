/* Probes: real calls from the caller's own backend, to learn what a model or a schema can do. */
#include "compat.h"

#include "funcapi.h"
#include "gateway/exchange.h"
#include "gateway/json_text.h"
#include "pipeline/call_site.h"
#include "store/registry.h"
#include "utils/builtins.h"

/* No prompt but JSON mode's shows it, so only a server that passes it on can meet it. */
static const char probe_schema[] =
    "{\"type\": \"object\", \"additionalProperties\": false, \"required\": [\"greeting\"],"
    " \"properties\": {\"greeting\": {\"type\": \"string\", \"enum\": [\"selfheal\"]}}}";

static CallResult
probe(const Model *model, AskMode mode, const Question *question, const Contract *contract)
{
    const char *obstacle = queue_obstacle();
    Request request = {.schema_id = contract != nullptr ? contract->schema_id : nullptr,
                       .schema_version = contract != nullptr ? contract->version : nullptr,
                       .workflow = "probe",
                       .requested_by = current_actor()};

    /* Not an error, which would roll back the record of the calls before it. */
    if (obstacle != nullptr)
        return (CallResult){CALL_DENIED, .reason = obstacle};

    Exchange *exchange = exchange_begin(&request, question, &(Rung){.model = model, .mode = mode});
    CallResult result = exchange_judge(exchange, question);

    queue_end_call(exchange->call_id, &result);
    result.reason = result.reason != nullptr ? pstrdup(result.reason) : nullptr;
    exchange_end(exchange);
    return result;
}

static void
return_row(FunctionCallInfo fcinfo, const Model *model, const char *mode, const CallResult *result)
{
    emit_row(fcinfo,
             (SqlArg[]){arg_text(model->name), arg_text(mode),
                        arg_bool(result->outcome == CALL_ACCEPTED), arg_text(result->reason)});
}

SQL_FUNCTION(heal_probe_model)
{
    Model *model = model_named(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    Model found = *model;
    Question question = {.messages = list_make1(message_make("user", "Give a greeting.")),
                         .forms =
                             list_make1(form_inline("probe", nullptr, json_literal(probe_schema)))};
    bool any_works = false;

    InitMaterializedSRF(fcinfo, 0);
    model->schema_in_prompt = false;
    for (AskMode mode = MODE_STRICT; mode < MODE_COUNT; mode++) {
        model->has_mode[MODE_STRICT] = found.has_mode[MODE_STRICT];

        CallResult result = probe(model, mode, &question, nullptr);

        return_row(fcinfo, model, mode_name(mode), &result);
        any_works |= result.outcome == CALL_ACCEPTED;
        /* JSON mode promises no schema, so one bad answer does not rule it out. */
        if (result.outcome == CALL_ACCEPTED || result.outcome == CALL_UNSUPPORTED ||
            (result.outcome == CALL_INVALID && mode != MODE_JSON))
            found.has_mode[mode] = result.outcome == CALL_ACCEPTED;
        else if (result.outcome == CALL_DENIED || result.outcome == CALL_UNREACHABLE)
            break;
    }
    if (any_works)
        model_save_modes(&found);
    return (Datum) 0;
}

SQL_FUNCTION(heal_probe_schema)
{
    const Contract *contract = registry_acquire(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    bool makes_calls = PG_GETARG_BOOL(1);
    Question question = {.messages = list_make1(message_make("user", "Make up a short example.")),
                         .forms = list_make1(form_registered(contract))};
    ListCell *cell;

    if (makes_calls)
        queue_require_permission(contract);
    InitMaterializedSRF(fcinfo, 0);
    foreach (cell, models_enabled()) {
        const Model *model = lfirst(cell);

        for (AskMode mode = MODE_STRICT; mode < MODE_COUNT; mode++) {
            const char *problem = ladder_mode_problem(model, &question, mode);
            CallResult result = {problem != nullptr ? CALL_UNSUPPORTED : CALL_ACCEPTED,
                                 .reason = problem};

            if (problem == nullptr && makes_calls)
                result = probe(model, mode, &question, contract);
            return_row(fcinfo, model, mode_name(mode), &result);
            if (result.outcome != CALL_UNSUPPORTED && result.outcome != CALL_INVALID)
                break;
        }
    }
    registry_release();
    return (Datum) 0;
}

SQL_FUNCTION(selfheal_key_file_problem)
{
    const char *problem;

    if (read_secret_file(text_to_cstring(PG_GETARG_TEXT_PP(0)), &problem) != nullptr)
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(cstring_to_text(problem));
}
