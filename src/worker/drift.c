/* Decides what becomes of a drift: a live mapping, a review, or quarantine. */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "json/build.h"
#include "mapping/apply.h"
#include "mapping/path.h"
#include "pipeline/controller.h"
#include "store/attempt.h"
#include "store/drifts.h"
#include "store/registry.h"
#include "store/signal.h"
#include "worker/drift.h"
#include "worker/dry_run.h"

constexpr int MAX_SAMPLES = 150;
constexpr int MAX_SLICES_PER_SIZE = 3;
constexpr int SLICE_SHRINKAGE = 4;
constexpr int MAX_ODD_ONES_READ = 10;
constexpr Size MAX_SAMPLE_BYTES = 32 * 1024 * 1024;

typedef struct Samples {
    Contract *contract;
    MemoryContext context;
    List *arrived;  /* Jsonb *: those that are still unsolved */
    List *attempts; /* the same, as the active rules leave them */
    int unreadable; /* text that does not parse, and payloads past a limit */
    Size bytes;
} Samples;

/* What a proposal does to the samples. */
typedef struct Trial {
    Contract *contract;
    int healed;
    List *still_held; /* of Samples.attempts */
    const char *veto;
    bool fails_check;
    DryRun example;
} Trial;

static bool
has_symptom(const Diagnosis *diagnosis, const char *kind)
{
    for (int i = 0; i < list_length(diagnosis->symptoms); i++)
        if (strncmp(list_nth(diagnosis->symptoms, i), kind, strlen(kind)) == 0)
            return true;
    return false;
}

static bool
collect_sample(Arrival arrival, void *arg)
{
    Samples *samples = arg;
    Ruling ruling;

    controller_judge(samples->contract, arrival, &ruling);
    if (ruling.outcome.verdict == VERDICT_CLEAN || ruling.outcome.verdict == VERDICT_REPAIRED)
        return true;
    if (ruling.parse.cause != nullptr ||
        has_symptom(ruling_diagnose(samples->contract, &ruling), "limit ")) {
        samples->unreadable++;
        return true;
    }

    const Jsonb *payload = arrival.payload ? arrival.payload : ruling.parse.value;
    const Jsonb *attempted = healer_attempt(&ruling.outcome);

    MemoryContextSwitchTo(samples->context);
    samples->arrived = lappend(samples->arrived, DatumGetJsonbPCopy(PointerGetDatum(payload)));
    samples->attempts = lappend(samples->attempts, DatumGetJsonbPCopy(PointerGetDatum(attempted)));
    samples->bytes += VARSIZE(payload);
    return list_length(samples->arrived) < MAX_SAMPLES && samples->bytes < MAX_SAMPLE_BYTES;
}

static Samples
read_samples(int64 drift_id, Contract *contract)
{
    /* A healer of its own, so that what it learns here stays out of the cache. */
    Samples samples = {.contract = contract_with_rules(contract, NIL),
                       .context = CurrentMemoryContext};

    drift_visit_samples(drift_id, collect_sample, &samples);
    return samples;
}

List *
drift_samples(int64 drift_id, Contract *contract)
{
    return read_samples(drift_id, contract).attempts;
}

static Trial
try_rules(Contract *contract, const List *rules, const Samples *samples)
{
    Trial trial = {.contract = contract_with_rules(contract, rules)};
    ListCell *cell;

    foreach (cell, samples->arrived) {
        const Jsonb *payload = lfirst(cell);
        Ruling ruling;
        bool is_used = false;

        controller_judge(trial.contract, (Arrival){.payload = payload}, &ruling);
        for (int i = 0; i < ruling.outcome.applied_count; i++)
            is_used |= rules_contain(rules, ruling.outcome.applied[i]);
        if (ruling.outcome.verdict != VERDICT_HELD) {
            if (is_used && trial.healed++ == 0)
                dry_run_show(&trial.example, trial.contract, payload, ruling.outcome.payload);
            continue;
        }

        const Diagnosis *diagnosis = ruling_diagnose(trial.contract, &ruling);
        bool fails_check = is_used && has_symptom(diagnosis, "check ");

        trial.still_held =
            lappend(trial.still_held, list_nth(samples->attempts, foreach_current_index(cell)));
        trial.fails_check |= fails_check;
        if (fails_check ||
            (trial.veto == nullptr && (has_symptom(diagnosis, "conflict ") ||
                                       strcmp(diagnosis->failure_class, "trust") == 0)))
            trial.veto = psprintf("with these rules a payload is still held: %s", diagnosis->cause);
    }
    if (trial.veto == nullptr && trial.healed * 2 < list_length(samples->arrived))
        trial.veto = "these rules heal fewer than half of the payloads that were tried";
    return trial;
}

static Jsonb *
with_objection(const Jsonb *evidence, const char *objection)
{
    JNode *all = jnode_array();
    JValue item;
    JValue point;

    for (JCursor rules = jcursor_open(jvalue_root(evidence)); jcursor_next_item(&rules, &item);) {
        JNode *rule = jnode_from(item);
        JNode *against = jnode_array();

        for (JCursor points = jcursor_open(jvalue_get(item, "against"));
             jcursor_next_item(&points, &point);)
            jnode_append(against, jnode_from(point));
        jnode_append(against, jnode_string(objection));
        jnode_put(rule, "against", against);
        jnode_append(all, rule);
    }
    return jnode_to_jsonb(all);
}

/* One is enough: the others may be for renames that these payloads no longer show. */
static bool
any_source_exists(const List *rules, const Samples *samples)
{
    List *payloads = list_concat_copy(samples->attempts, samples->arrived);
    Path from;

    for (int i = 0; i < list_length(rules); i++)
        if (path_parse(((const Rule *) list_nth(rules, i))->from, &from))
            for (int j = 0; j < list_length(payloads); j++)
                if (path_may_exist(from, jvalue_root(list_nth(payloads, j))))
                    return true;
    return false;
}

/* Quotes no path: a model may write a value there, and analysts and Slack get the reason. */
static const char *
advised_rule_problem(const Rule *rule, Schema *schema)
{
    const char *malformed = rule_problem(rule, nullptr);

    if (malformed != nullptr || rule_problem(rule, schema) == nullptr)
        return malformed;
    return "a rule leads to a path that the schema does not have";
}

/* Returns why the answer cannot be used, or NULL. */
static const char *
read_opinion(const Jsonb *answer, Schema *schema, const Samples *samples, Opinion *opinion)
{
    JValue root = jvalue_root(answer);
    JValue confidence = jvalue_get(root, "confidence");
    const char *problem = nullptr;
    ListCell *cell;

    *opinion = (Opinion){.rules = rules_from_json(jvalue_get(root, "rules"), &problem),
                         .repairable = jvalue_get(root, "repairable").type == J_TRUE,
                         .requires_human_review =
                             jvalue_get(root, "requires_human_review").type != J_FALSE};
    if (confidence.type == J_NUMBER)
        opinion->confidence = DatumGetFloat8(
            DirectFunctionCall1(numeric_float8_no_overflow, PointerGetDatum(confidence.data)));
    foreach (cell, opinion->rules) {
        const Rule *rule = lfirst(cell);

        /* Models like to list the fields that stay where they are. */
        if (rule->to != nullptr && strcmp(rule->from, rule->to) == 0 &&
            strcmp(rule->convert, "none") == 0)
            opinion->rules = foreach_delete_current(opinion->rules, cell);
        else if (problem == nullptr)
            problem = advised_rule_problem(rule, schema);
    }
    if (problem == nullptr && (opinion->confidence < 0 || opinion->confidence > 1))
        problem = "its confidence is not between 0 and 1";
    if (problem == nullptr && opinion->rules != NIL && !any_source_exists(opinion->rules, samples))
        problem = "its rules read from paths that no held payload has";
    return problem;
}

/* A model's prose may repeat what it was sent, so only the decision itself is kept. */
static Jsonb *
opinion_to_keep(const Jsonb *answer, const Opinion *opinion)
{
    JNode *kept = jnode_object();

    jnode_put(kept, "rules", jnode_from(jvalue_root(rules_to_jsonb(opinion->rules))));
    jnode_put(kept, "repairable", jnode_bool(opinion->repairable));
    jnode_put(kept, "requires_human_review", jnode_bool(opinion->requires_human_review));
    if (jvalue_get(jvalue_root(answer), "confidence").type == J_NUMBER)
        jnode_put(kept, "confidence", jnode_from(jvalue_get(jvalue_root(answer), "confidence")));
    return jnode_to_jsonb(kept);
}

static bool
adds_a_rule(const Contract *contract, const List *rules)
{
    for (int i = 0; i < list_length(rules); i++)
        if (!rules_contain(contract->setup.rules, list_nth(rules, i)))
            return true;
    return false;
}

static bool
are_same_rules(const List *rules, const List *others)
{
    for (int i = 0; i < list_length(rules); i++)
        if (!rules_contain(others, list_nth(rules, i)))
            return false;
    return list_length(rules) == list_length(others);
}

/* Copies the rules out, since the matcher leaves much behind and runs many times here. */
static Proposal
propose_for(Matcher *matcher, const List *payloads, const Opinion *opinion)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal proposal", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    Proposal proposal = matcher_propose(matcher, payloads, opinion);
    const List *rules = proposal.rules;

    MemoryContextSwitchTo(caller);
    proposal.evidence = DatumGetJsonbPCopy(PointerGetDatum(proposal.evidence));
    proposal.rules = NIL;
    for (int i = 0; i < list_length(rules); i++) {
        const Rule *rule = list_nth(rules, i);

        proposal.rules = lappend(proposal.rules, rule_make(rule->from, rule->to, rule->convert));
    }
    MemoryContextDelete(scratch);
    return proposal;
}

/* One 02/17 among the 17/02s puts every 03/04 in doubt, which an "n/a" does not. */
static bool
call_for_other_rules(Matcher *matcher, const List *odd_ones, const List *rules)
{
    for (int i = 0; i < Min(list_length(odd_ones), MAX_ODD_ONES_READ); i++) {
        const List *own = propose_for(matcher, list_make1(list_nth(odd_ones, i)), nullptr).rules;

        for (int j = 0; j < list_length(own); j++)
            for (int k = 0; k < list_length(rules); k++) {
                const Rule *one = list_nth(own, j);
                const Rule *other = list_nth(rules, k);

                /* Tables of enum values add up. */
                if (strcmp(one->from, other->from) == 0 && one->to != nullptr &&
                    !rule_equal(one, other) && strncmp(one->convert, "enum:", 5) != 0)
                    return true;
            }
    }
    return false;
}

/*
 * The matcher wants a rule to fit every value, so one bad value would leave a whole drift with no
 * mapping. Ever smaller slices of the samples may be free of it. What they yield is for a person.
 */
static void
propose_for_most(Matcher *matcher, Contract *contract, const Samples *samples,
                 const Opinion *opinion, Proposal *proposal, Trial *trial)
{
    int count = list_length(samples->attempts);
    List *tried = proposal->rules;

    for (int size = count / 2; size > 0; size /= SLICE_SHRINKAGE)
        for (int slice = 0; slice < Min(count / size, MAX_SLICES_PER_SIZE); slice++) {
            List *some = list_truncate(list_copy_tail(samples->attempts, slice * size), size);
            Proposal partial = propose_for(matcher, some, opinion);

            if (are_same_rules(partial.rules, tried))
                continue;
            tried = partial.rules;

            Trial result = try_rules(contract, partial.rules, samples);

            if (result.healed * 2 <= count)
                continue;
            if (call_for_other_rules(matcher, result.still_held, partial.rules))
                return;
            /* The evidence should rest on all the payloads that can give any. */
            partial = propose_for(
                matcher, list_difference_ptr(samples->attempts, result.still_held), opinion);
            result = try_rules(contract, partial.rules, samples);
            if (result.healed * 2 <= count)
                continue;
            if (result.veto == nullptr)
                result.veto =
                    "some payloads have values that do not fit these rules, and stay held";
            *proposal = partial;
            *trial = result;
            return;
        }
}

static Decision
weigh(const Drift *drift, Contract *contract, const Samples *samples, const Opinion *opinion)
{
    Matcher *matcher = matcher_create(&contract->setup.knowledge);
    Proposal proposal = propose_for(matcher, samples->attempts, opinion);
    Trial trial = try_rules(contract, proposal.rules, samples);

    if (trial.healed == 0 && !trial.fails_check)
        propose_for_most(matcher, contract, samples, opinion, &proposal, &trial);

    Decision decision = {.status = "quarantined",
                         .evidence = proposal.evidence,
                         .wants_model = proposal.ask_model,
                         .reason = "no mapping was found that heals these payloads"};

    if (trial.healed == 0 && !trial.fails_check)
        return decision;
    decision.rules = rules_to_jsonb(proposal.rules);
    decision.masked_before = trial.example.masked_before;
    decision.masked_after = trial.example.masked_after;
    if (proposal.proven && trial.veto == nullptr && adds_a_rule(contract, proposal.rules)) {
        decision.status = "accepted";
        decision.reason = "every rule has its witnesses, and nothing speaks against it";
        return decision;
    }
    decision.status = "needs_review";
    decision.reason = trial.veto ? trial.veto : "the evidence is not enough without a person";
    if (trial.veto != nullptr)
        decision.evidence = with_objection(proposal.evidence, trial.veto);
    decision.would_heal = dry_run_held(trial.contract, drift->id, nullptr, 0).healed;
    return decision;
}

/* Returns why the answer, which may be NULL, failed on meaning. */
static const char *
decide(const Drift *drift, const Jsonb *answer)
{
    Contract *contract = registry_acquire(drift->schema_ref);
    Samples samples = read_samples(drift->id, contract);
    Decision decision = {};
    Opinion opinion;
    const char *problem =
        answer ? read_opinion(answer, contract->setup.knowledge.schema, &samples, &opinion)
               : nullptr;

    if (samples.arrived == NIL) {
        decision.status = samples.unreadable > 0 ? "quarantined" : "accepted";
        decision.reason =
            samples.unreadable > 0
                ? "no mapping is sought for a payload that cannot be read or is past a limit"
                : "nothing is left of it";
    } else if (answer != nullptr && problem == nullptr) {
        decision = weigh(drift, contract, &samples, &opinion);
        decision.opinion = opinion_to_keep(answer, &opinion);
        if (opinion.rules != NIL && decision.rules == nullptr)
            problem = "its rules heal none of the held payloads";
    }
    if (samples.arrived != NIL && (answer == nullptr || problem != nullptr))
        decision = weigh(drift, contract, &samples, nullptr);
    if (decision.wants_model && drift->may_ask_model && signal_available() &&
        strcmp(decision.status, "accepted") != 0)
        decision.status = "repair_requested";
    drift_record_decision(drift->id, &decision);
    registry_release();
    return problem;
}

typedef struct Question {
    Drift drift;
    const Jsonb *answer;
    const char *problem;
} Question;

static void
decide_question(void *arg)
{
    Question *question = arg;

    question->problem = decide(&question->drift, question->answer);
}

/* A business check that raises must not stop the worker for every other drift. */
static const char *
decide_or_quarantine(Drift drift, const Jsonb *answer)
{
    Question question = {drift, answer, nullptr};
    const char *error = attempt(decide_question, &question);

    if (error != nullptr)
        drift_set_status(drift.id, "quarantined", psprintf("trying its payloads raised %s", error));
    return question.problem;
}

void
drift_decide(int64 drift_id)
{
    Drift drift = drift_read(drift_id);

    /* What its mapping left held is another drift, with its own alert and question. */
    if (drift.has_live_mapping)
        drift_set_status(drift_id, "accepted", "its mapping is live");
    else
        decide_or_quarantine(drift, drift.opinion);
}

/* Takes the decision lock. False when somebody has decided the drift meanwhile. */
static bool
still_waits_for_answer(int64 drift_id, Drift *drift)
{
    *drift = drift_read(drift_id);
    if (drift->schema_id == nullptr)
        return false;
    lock_decisions(drift->schema_id, true);
    *drift = drift_read(drift_id);
    return drift->status != nullptr && strcmp(drift->status, "repair_requested") == 0;
}

const char *
drift_consider_answer(int64 drift_id, const Jsonb *answer)
{
    Drift drift;

    return still_waits_for_answer(drift_id, &drift) ? decide_or_quarantine(drift, answer) : nullptr;
}

void
drift_go_without_answer(int64 drift_id, const char *reason)
{
    Drift drift;

    if (still_waits_for_answer(drift_id, &drift))
        drift_set_status(drift_id, drift.proposal_id != 0 ? "needs_review" : "quarantined", reason);
}
