/* Tries one set of rules on a payload: applies them, validates, and deals with stray keys. */
#include "compat.h"

#include "mapping/trial.h"
#include "stated_limits.h"

static void
fail(Trial *trial, Fault fault, const char *subject)
{
    trial->fault = fault;
    trial->subject = subject;
}

static bool
is_past_limit(Healer *healer, Validity validity, Trial *trial)
{
    if (validity == PAST_LIMIT)
        fail(trial, FAULT_LIMIT, schema_limit_reached(healer->setup.knowledge.schema));
    return validity == PAST_LIMIT;
}

static Survey
survey(Healer *healer, const Jsonb *payload, bool is_valid)
{
    healer_open_memo(healer);
    return survey_payload(healer->atlas, shape_root(healer->setup.knowledge.schema),
                          jvalue_root(payload), is_valid);
}

static void
set_aside_forbidden(Healer *healer, Trial *trial)
{
    const Jsonb *rest =
        survey_drop_forbidden(&trial->survey, jvalue_root(trial->application.payload));
    Validity validity = schema_validate(healer->setup.knowledge.schema, jvalue_root(rest));

    if (is_past_limit(healer, validity, trial))
        return;
    if (validity != INVALID) {
        trial->accepted = rest;
        return;
    }
    /* The forbidden keys hid another fault. */
    trial->surveyed = rest;
    trial->survey = survey(healer, rest, false);
    strays_judge(healer, jvalue_root(rest), &trial->survey);
}

void
trial_run(Healer *healer, RuleSet *set, Arrived arrived, Trial *trial)
{
    static const Fault faults[] = {[OBSTACLE_UNCONVERTIBLE] = FAULT_UNCONVERTIBLE,
                                   [OBSTACLE_CONFLICT] = FAULT_CONFLICT,
                                   [OBSTACLE_TWO_READINGS] = FAULT_TWO_READINGS};

    *trial = (Trial){};
    ruleset_apply(set, arrived.payload, &trial->application);
    if (trial->application.obstacle) {
        fail(trial, faults[trial->application.obstacle], trial->application.obstacle_path);
        return;
    }

    const Jsonb *payload = trial->application.payload;
    Validity validity = arrived.validity;

    if (payload != arrived.payload)
        validity = schema_validate(healer->setup.knowledge.schema, jvalue_root(payload));
    if (is_past_limit(healer, validity, trial))
        return;
    trial->is_valid = validity != INVALID;
    if (validity == VALID) {
        trial->accepted = payload;
        return;
    }

    Survey found = survey(healer, payload, trial->is_valid);

    if (found.has_too_many_strays) {
        fail(trial, FAULT_LIMIT, STRAY_KEYS_LIMIT);
        return;
    }

    StrayCounts strays = strays_judge(healer, jvalue_root(payload), &found);

    trial->survey = found;
    trial->surveyed = payload;
    trial->rival = strays.rival;
    trial->is_doubted = strays.doubtful > 0;
    if (strays.instruction) {
        fail(trial, FAULT_INSTRUCTION, strays.instruction);
        if (arrived.validity == INVALID)
            return;
    }
    if (trial->is_valid)
        trial->accepted = payload;
    else if (found.fault_count == 0 && strays.blocking == 0 && strays.to_set_aside > 0)
        set_aside_forbidden(healer, trial);
}
