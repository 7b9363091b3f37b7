/*
 * Asks the matcher for certain rules, as seldom as possible.
 *
 * Rules that healed a payload are remembered as a plan, for payloads in the very same situation:
 * the same findings, kinds of values and filled fields. A rule that the matcher has given in many
 * different situations joins the active ones, as it will anyway once it is stored.
 *
 * A failure may be down to one payload's values, so it is never remembered as such. But when the
 * matcher has failed many times with every finding of a payload, and one of them has never given
 * way, it is asked only now and then. That can hold a row, which the worker then sees, but accept
 * none.
 */
#include "compat.h"

#include "common/hashfn.h"
#include "json/compare.h"
#include "mapping/trial.h"
#include "miscadmin.h"
#include "stated_limits.h"

/* An envelope, JSON in a string inside it, then the names inside that. */
constexpr int MAX_ROUNDS = 3;
constexpr int SITUATIONS_TO_PROVE = 32;
constexpr int FAILURES_TO_GIVE_UP = 100;
constexpr int RETRY_INTERVAL = 512;
constexpr int OUTLINE_DEPTH = 8;
/* Plans are keyed by their scope alone. */
#define NO_KEY jvalue_cstring("")

typedef struct FoundRule {
    Rule rule;
    int situations;         /* in which it healed a payload */
    struct FoundRule *next; /* with the same `from` */
} FoundRule;

/* A hash of a value's keys and kinds. Of an array it takes the two extremes of its items. */
static uint64
outline(JValue value, int depth_left)
{
    uint64 hash = hash_mix(value_class(value), 1);

    if (!jvalue_is_container(value) || depth_left == 0)
        return hash;
    CHECK_FOR_INTERRUPTS();

    JCursor cursor = jcursor_open(value);
    JValue key, member;

    if (value.type == J_OBJECT) {
        while (jcursor_next_member(&cursor, &key, &member))
            hash = hash_bytes_extended((const uint8 *) key.data, (int) key.length,
                                       hash + outline(member, depth_left - 1));
        return hash;
    }

    uint64 least = PG_UINT64_MAX;
    uint64 most = 0;

    while (jcursor_next_item(&cursor, &member)) {
        uint64 item = outline(member, depth_left - 1);

        least = Min(least, item);
        most = Max(most, item);
    }
    return hash_mix(hash_mix(least, most), cursor.count == 1);
}

static uint64
situation_of(const Trial *base)
{
    uint64 hash = base->survey.layout;

    for (int i = 0; i < base->survey.count; i++) {
        const Finding *finding = &base->survey.findings[i];

        /* Even a key that may stay, such as `unit`, can change what the one beside it means. */
        hash =
            hash_mix(hash, finding->spot->hash +
                               (finding->is_settled ? 0 : outline(finding->value, OUTLINE_DEPTH)));
    }
    return hash;
}

static Tally *
tally_of(const Finding *finding)
{
    return &finding->spot->tallies[value_class(finding->value)];
}

static bool
seems_hopeless(const Survey *survey)
{
    bool has_stuck = false;

    for (int i = 0; i < survey->count; i++) {
        const Finding *finding = &survey->findings[i];

        if (finding->is_settled)
            continue;
        if (tally_of(finding)->seen < FAILURES_TO_GIVE_UP)
            return false;
        has_stuck |= tally_of(finding)->stuck >= FAILURES_TO_GIVE_UP;
    }
    return has_stuck;
}

static void
count_up(uint8 *count)
{
    *count += *count < FAILURES_TO_GIVE_UP;
}

/* `after` is the survey of what the matcher's rules left. */
static void
update_tallies(Healer *healer, const Survey *before, const Survey *after, bool healed)
{
    uint64 remains = ++healer->marks;
    uint64 counted = ++healer->marks;

    for (int i = 0; i < after->count; i++)
        if (!after->findings[i].is_settled)
            after->findings[i].spot->marks[after->findings[i].kind] = remains;
    for (int i = 0; i < before->count; i++) {
        const Finding *finding = &before->findings[i];
        uint64 *mark = &finding->spot->marks[finding->kind];
        Tally *tally = tally_of(finding);

        if (finding->is_settled || *mark == counted)
            continue;
        count_up(&tally->seen);
        if (*mark == remains)
            count_up(&tally->stuck);
        else
            *tally = (Tally){.seen = healed ? 0 : tally->seen};
        *mark = counted;
    }
}

/* Counts the rule's `from` as a name of its field. False when the field has too many others. */
static bool
admit_name(KeyMap *names_of_field, const Rule *rule)
{
    List *names = key_map_get(names_of_field, 0, jvalue_cstring(rule->to));
    ListCell *cell;

    foreach (cell, names)
        if (strcmp(lfirst(cell), rule->from) == 0)
            return true;
    if (list_length(names) == MAX_NAMES_PER_FIELD)
        return false;
    names = lappend(names, pstrdup(rule->from));
    /* A list that is not empty stays where it is. */
    if (list_length(names) == 1)
        key_map_put(names_of_field, 0, jvalue_cstring(pstrdup(rule->to)), names);
    return true;
}

/*
 * Found rules are stored, so a field that arrives under ever new names would make every later load
 * slower. Returns the limit that forbids one more, or NULL.
 */
static const char *
limit_against(Healer *healer, const Rule *rule)
{
    ListCell *cell;

    if (healer->found_count == MAX_RULES_FOUND)
        return "new rules in one load (" CppAsString2(MAX_RULES_FOUND) ")";
    if (!healer->names_of_field) {
        healer->names_of_field = key_map_create(list_length(healer->setup.rules) + 1);
        foreach (cell, healer->setup.rules) {
            const Rule *active = lfirst(cell);

            if (active->to && !active->approved)
                admit_name(healer->names_of_field, active);
        }
    }
    if (!admit_name(healer->names_of_field, rule))
        return "names learned for one field (" CppAsString2(MAX_NAMES_PER_FIELD) ")";
    return nullptr;
}

/* The healer's own copy of a rule, the same one each time; NULL when that would pass *limit. */
static FoundRule *
intern(Healer *healer, const Rule *rule, const char **limit)
{
    FoundRule *first = key_map_get(healer->found, 0, jvalue_cstring(rule->from));

    for (FoundRule *found = first; found; found = found->next)
        if (rule_equal(&found->rule, rule))
            return found;

    MemoryContext caller = MemoryContextSwitchTo(healer->context);
    const char *obstacle = limit_against(healer, rule);
    FoundRule *found = obstacle ? nullptr : palloc(sizeof(FoundRule));

    if (found) {
        *found =
            (FoundRule){.rule = *rule_make(rule->from, rule->to, rule->convert), .next = first};
        key_map_put(healer->found, 0, jvalue_cstring(found->rule.from), found);
        healer->found_count++;
    } else
        *limit = obstacle;
    MemoryContextSwitchTo(caller);
    return found;
}

/* Adds the matcher's rules for a payload to `rules`. False when it has no new one. */
static bool
ask_matcher(Healer *healer, const Jsonb *payload, List **rules, const char **limit)
{
    List *certain = matcher_certain_rules(healer_matcher(healer), jvalue_root(payload), limit);
    int count_before = list_length(*rules);
    ListCell *cell;

    foreach (cell, certain) {
        const Rule *rule = lfirst(cell);
        FoundRule *found =
            rule->to && !rules_contain(*rules, rule) ? intern(healer, rule, limit) : nullptr;

        CHECK_FOR_INTERRUPTS();
        if (found)
            *rules = lappend(*rules, &found->rule);
    }
    return list_length(*rules) > count_before;
}

static RuleSet *
compile(Healer *healer, const List *rules, MemoryContext context)
{
    const Knowledge *knowledge = &healer->setup.knowledge;
    MemoryContext caller = MemoryContextSwitchTo(context);
    RuleSet *set = ruleset_compile(rules, knowledge->schema, knowledge->coerce);

    MemoryContextSwitchTo(caller);
    return set;
}

/* A payload that is accepted anyway is not mended by halves: its drift is one decision. */
static bool
is_better(const Trial *trial, const Trial *base)
{
    if (!trial->accepted || trial->fault)
        return false;
    return !base->accepted || (trial->application.filled && !trial->is_doubted &&
                               !jvalue_equal(jvalue_root(trial->application.payload),
                                             jvalue_root(base->application.payload)));
}

static bool
has_open_questions(const Trial *trial)
{
    for (int i = 0; i < trial->survey.count && !trial->fault; i++)
        if (!trial->survey.findings[i].is_settled)
            return true;
    return false;
}

/* Rules past the healer's own are found ones. */
static void
credit_found_rules(Healer *healer, const List *rules, const Application *application)
{
    int count_before = list_length(healer->rules);
    MemoryContext caller = MemoryContextSwitchTo(healer->context);
    ListCell *cell;

    for_each_from (cell, rules, count_before) {
        FoundRule *found = lfirst(cell);

        for (int i = 0; i < application->applied_count; i++)
            if (application->applied[i] == &found->rule &&
                ++found->situations == SITUATIONS_TO_PROVE)
                healer->rules = lappend(healer->rules, &found->rule);
    }
    MemoryContextSwitchTo(caller);
    if (list_length(healer->rules) > count_before)
        healer_compile(healer);
}

/*
 * Found rules are compiled together with the active ones and applied to the payload as it arrived,
 * so they do now exactly what they will do once they are stored.
 */
static bool
search(Healer *healer, Arrived arrived, Trial *base, uint64 situation, Trial *better)
{
    List *rules = list_copy(healer->rules);
    List *best_rules = NIL;
    Trial latest = *base;
    const char *limit = nullptr;

    for (int round = 0; round < MAX_ROUNDS && has_open_questions(&latest); round++) {
        if (!ask_matcher(healer, latest.application.payload, &rules, &limit))
            break;
        trial_run(healer, compile(healer, rules, CurrentMemoryContext), arrived, &latest);
        if (is_better(&latest, base)) {
            *better = latest;
            best_rules = list_copy(rules);
        }
    }

    const Trial *last = best_rules ? better : latest.fault ? base : &latest;

    update_tallies(healer, &base->survey, &last->survey, best_rules != NIL);
    if (!best_rules && limit && !base->accepted) {
        base->fault = FAULT_LIMIT;
        base->subject = limit;
    }
    if (!best_rules)
        return false;
    key_map_put(healer->plans, situation, NO_KEY,
                compile(healer, best_rules, healer->memo_context));
    credit_found_rules(healer, best_rules, &better->application);
    return true;
}

bool
discover(Healer *healer, Arrived arrived, Trial *base, Trial *better)
{
    if (!has_open_questions(base) || healer->setup.knowledge.risk == RISK_HIGH)
        return false;

    uint64 situation = situation_of(base);
    RuleSet *plan = key_map_get(healer->plans, situation, NO_KEY);

    if (plan) {
        trial_run(healer, plan, arrived, better);
        if (is_better(better, base))
            return true;
    }
    if (seems_hopeless(&base->survey) && ++healer->times_spared % RETRY_INTERVAL != 0)
        return false;
    return search(healer, arrived, base, situation, better);
}
