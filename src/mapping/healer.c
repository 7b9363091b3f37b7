/* Takes one payload to its verdict. A clean one costs a validation and nothing else. */
#include "compat.h"

#include "common/hashfn.h"
#include "mapping/trial.h"
#include "utils/memutils.h"

constexpr Size MEMO_BYTES = 4 * 1024 * 1024;
/* Kept between payloads, so that a usual one allocates nothing from the system. */
constexpr Size SCRATCH_BYTES = 64 * 1024;
constexpr int USUAL_MAP_SIZE = 8;

/* Shared by all healers: nothing that could call another one runs while it is in use. */
static MemoryContext scratch;

void
healer_compile(Healer *healer)
{
    const Knowledge *knowledge = &healer->setup.knowledge;
    MemoryContext context =
        AllocSetContextCreate(healer->context, "selfheal rules", ALLOCSET_START_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    MemoryContext old = healer->ruleset_context;

    healer->ruleset = ruleset_compile(healer->rules, knowledge->schema, knowledge->coerce);
    healer->ruleset_context = context;
    MemoryContextSwitchTo(caller);
    /* The payload at hand may still point into the old rules. */
    if (old)
        MemoryContextSetParent(old, scratch);
}

Healer *
healer_create(const HealerSetup *setup)
{
    Healer *healer = palloc(sizeof(Healer));

    *healer = (Healer){.setup = *setup,
                       .context = CurrentMemoryContext,
                       .rules = list_copy(setup->rules),
                       .found = key_map_create(USUAL_MAP_SIZE),
                       .set_asides = key_map_create(USUAL_MAP_SIZE),
                       .named = key_map_create(USUAL_MAP_SIZE)};
    strays_index_rules(healer);
    healer_compile(healer);
    return healer;
}

Matcher *
healer_matcher(Healer *healer)
{
    if (!healer->matcher) {
        MemoryContext caller = MemoryContextSwitchTo(healer->context);

        healer->matcher = matcher_create(&healer->setup.knowledge);
        MemoryContextSwitchTo(caller);
    }
    return healer->matcher;
}

void
healer_open_memo(Healer *healer)
{
    if (healer->atlas)
        return;
    if (!healer->memo_context)
        healer->memo_context =
            AllocSetContextCreate(healer->context, "selfheal memo", ALLOCSET_START_SMALL_SIZES);

    MemoryContext caller = MemoryContextSwitchTo(healer->memo_context);

    healer->plans = key_map_create(USUAL_MAP_SIZE);
    healer->atlas = atlas_create();
    MemoryContextSwitchTo(caller);
}

MemoryContext
healer_begin(Healer *healer)
{
    if (!scratch)
        scratch = AllocSetContextCreate(TopMemoryContext, "selfheal scratch", SCRATCH_BYTES,
                                        SCRATCH_BYTES, ALLOCSET_DEFAULT_MAXSIZE);
    /* An error may have left something behind. */
    MemoryContextReset(scratch);
    if (healer->atlas && MemoryContextMemAllocated(healer->memo_context, true) > MEMO_BYTES) {
        healer->atlas = nullptr;
        MemoryContextReset(healer->memo_context);
    }
    return MemoryContextSwitchTo(scratch);
}

void
healer_end(MemoryContext caller)
{
    MemoryContextSwitchTo(caller);
    MemoryContextReset(scratch);
}

static void *
duplicate(const void *bytes, Size size)
{
    return size > 0 ? memcpy(palloc(size), bytes, size) : nullptr;
}

/* Copies one of a trial's payloads to the current context, unless the outcome has it already. */
static const Jsonb *
keep_payload(const Jsonb *payload, const Jsonb *arrived, const Trial *trial, const Outcome *outcome)
{
    if (!payload || payload == arrived)
        return payload;
    if (outcome->attempt && payload == trial->application.payload)
        return outcome->attempt;
    return duplicate(payload, VARSIZE(payload));
}

/*
 * A payload that is valid as it arrived is held only for a conflict or for two readings. Where
 * the rules fill nothing in, it stays as it is; where they fail, it stays so too, but in doubt.
 */
static void
favour_valid_original(const Jsonb *original, Trial *trial)
{
    if (trial->fault == FAULT_TWO_READINGS || trial->fault == FAULT_CONFLICT)
        return;
    if (trial->accepted && trial->fault == FAULT_INSTRUCTION)
        trial->fault = FAULT_NONE;
    if (trial->accepted && trial->application.filled)
        return;
    trial->is_doubted |= !trial->accepted;
    trial->accepted = original;
    trial->application.applied_count = 0;
}

/* Returns the hash of the symptoms. */
static uint64
record_trial(Healer *healer, const Jsonb *arrived, const Trial *trial, Outcome *outcome)
{
    const Application *application = &trial->application;

    outcome->verdict = !trial->accepted             ? VERDICT_HELD
                       : trial->is_doubted          ? VERDICT_DOUBTED
                       : trial->accepted != arrived ? VERDICT_REPAIRED
                                                    : VERDICT_CLEAN;
    outcome->applied_count = application->applied_count;
    outcome->applied = duplicate(application->applied, application->applied_count * sizeof(Rule *));
    if (outcome->verdict == VERDICT_CLEAN || outcome->verdict == VERDICT_REPAIRED) {
        outcome->payload = outcome->attempt =
            keep_payload(trial->accepted, arrived, trial, outcome);
        return 0;
    }
    outcome->attempt = keep_payload(application->payload, arrived, trial, outcome);
    outcome->payload = keep_payload(trial->accepted, arrived, trial, outcome);
    outcome->surveyed = keep_payload(trial->surveyed, arrived, trial, outcome);
    outcome->surveyed_is_valid = trial->is_valid;
    outcome->fault = trial->fault;
    outcome->subject = trial->fault ? pstrdup(trial->subject) : nullptr;
    return symptoms_hash(healer, &trial->survey);
}

static uint64
heal(Healer *healer, Arrived arrived, Outcome *outcome)
{
    MemoryContext caller = healer_begin(healer);
    Trial base;
    Trial better;

    trial_run(healer, healer->ruleset, arrived, &base);

    Trial *trial = discover(healer, arrived, &base, &better) ? &better : &base;

    /* A key that no rule names is no fault of a payload that is valid with it. */
    if (!trial->fault && (!trial->accepted || (trial->rival && arrived.validity == INVALID)))
        strays_name_conflict(healer, trial);
    if (trial->accepted && !trial->is_valid)
        strays_report(healer, &trial->survey, &trial->application);
    if (arrived.validity != INVALID)
        favour_valid_original(arrived.payload, trial);
    MemoryContextSwitchTo(caller);

    uint64 symptoms = record_trial(healer, arrived.payload, trial, outcome);

    healer_end(caller);
    return symptoms;
}

/* Rules that were found for a payload that is held after all are not reported. */
static void
hold(Outcome *outcome, Fault fault, const char *subject)
{
    int kept = 0;

    for (int i = 0; i < outcome->applied_count; i++)
        if (outcome->applied[i]->mapping_id != 0 || outcome->applied[i]->approved)
            outcome->applied[kept++] = outcome->applied[i];
    outcome->applied_count = kept;
    outcome->verdict = VERDICT_HELD;
    outcome->payload = outcome->surveyed = nullptr;
    outcome->fault = fault;
    outcome->subject = pstrdup(subject);
}

static uint64
signature_of(const Outcome *outcome, uint64 symptoms)
{
    uint64 hash = hash_mix(symptoms, outcome->verdict + ((uint64) outcome->fault << 8));

    for (int i = 0; i < outcome->applied_count; i++)
        hash = hash_mix(hash, (uintptr_t) outcome->applied[i]);
    if (outcome->subject)
        hash = hash_bytes_extended((const uint8 *) outcome->subject, (int) strlen(outcome->subject),
                                   hash);
    return hash;
}

void
healer_run(Healer *healer, const Jsonb *payload, Outcome *outcome)
{
    const HealerSetup *setup = &healer->setup;
    Validity validity = schema_validate(setup->knowledge.schema, jvalue_root(payload));
    uint64 symptoms = 0;

    *outcome = (Outcome){.verdict = VERDICT_CLEAN};
    if (validity == PAST_LIMIT) {
        outcome->attempt = payload;
        hold(outcome, FAULT_LIMIT, schema_limit_reached(setup->knowledge.schema));
    } else if (validity == VALID && !ruleset_rereads_valid(healer->ruleset))
        outcome->payload = outcome->attempt = payload;
    else
        symptoms = heal(healer, (Arrived){payload, validity}, outcome);

    /* Last, since a check may run any SQL, this healer included. */
    const char *failed_check = outcome->payload && setup->check
                                   ? setup->check(setup->check_arg, outcome->payload)
                                   : nullptr;

    if (failed_check) {
        hold(outcome, FAULT_CHECK, failed_check);
        symptoms = 0;
    }
    if (outcome->verdict != VERDICT_CLEAN)
        outcome->signature = signature_of(outcome, symptoms);
}

const Jsonb *
healer_attempt(const Outcome *outcome)
{
    return outcome->attempt;
}
