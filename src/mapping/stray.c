/* Judges stray keys, and names the rules under which forbidden ones are set aside. */
#include "compat.h"

#include "mapping/path.h"
#include "mapping/trial.h"
#include "miscadmin.h"
#include "stated_limits.h"

/* What is known of a stray key whatever its value. */
typedef struct StrayNote {
    bool is_data;
    bool is_banned;
    bool is_named; /* symptoms name it */
    Rule *rule;    /* the set-aside rule with its path, once there is one */
} StrayNote;

void
strays_index_rules(Healer *healer)
{
    ListCell *cell;

    foreach (cell, healer->setup.rules) {
        Rule *rule = lfirst(cell);
        JValue from = jvalue_cstring(rule->from);

        if (!rule->to && (rule->approved || !key_map_get(healer->set_asides, 0, from)))
            key_map_put(healer->set_asides, 0, from, rule);
    }
}

static StrayNote *
note_of(Healer *healer, Spot *spot)
{
    if (spot->note)
        return spot->note;

    StrayNote *note = MemoryContextAllocZero(healer->memo_context, sizeof(StrayNote));
    ListCell *cell;

    note->is_data = spot->key.length > MAX_NAMED_KEY_BYTES || key_is_data(spot->key);
    note->rule = key_map_get(healer->set_asides, 0, jvalue_cstring(spot->path));
    foreach (cell, healer->setup.knowledge.banned) {
        const Rule *banned = lfirst(cell);

        note->is_banned |= !banned->to && strcmp(banned->from, spot->path) == 0;
    }
    spot->note = note;
    return note;
}

static Spot *
any_key_beside(Healer *healer, const Spot *spot)
{
    return atlas_child(healer->atlas, spot->parent, SEGMENT_WILDCARD);
}

static bool
is_approved(const StrayNote *note)
{
    return note->rule && note->rule->approved;
}

/* The path of the rule that would set the key aside: its own, or that of any key there. */
static Spot *
set_aside_under(Healer *healer, Spot *spot)
{
    const StrayNote *note = note_of(healer, spot);

    if (note->rule || note->is_banned)
        return spot;

    Spot *any = any_key_beside(healer, spot);
    bool is_unnamed = note->is_data || key_map_size(healer->set_asides) >= MAX_NAMED_SET_ASIDES;

    return is_unnamed || is_approved(note_of(healer, any)) ? any : spot;
}

static bool
may_set_aside(Healer *healer, Spot *spot)
{
    const StrayNote *note = note_of(healer, set_aside_under(healer, spot));

    if (is_approved(note))
        return true;
    return !note->is_banned && (note->rule || healer->setup.knowledge.risk != RISK_HIGH);
}

static Stray
stray_of(const Finding *finding)
{
    return (Stray){finding->spot->parent->path, finding->parent_shape, finding->parent,
                   finding->spot->key, finding->value};
}

static Suspicion
judge(Healer *healer, JValue payload, const Finding *finding)
{
    Stray stray = stray_of(finding);

    /* A person has said that this key stands for no field. */
    if (is_approved(note_of(healer, finding->spot)))
        return STRAY_UNRELATED;
    return matcher_judge_stray(healer_matcher(healer), payload, &stray);
}

StrayCounts
strays_judge(Healer *healer, JValue payload, Survey *survey)
{
    StrayCounts counts = {};

    for (int i = 0; i < survey->count; i++) {
        Finding *finding = &survey->findings[i];

        if (finding->kind != FINDING_STRAY)
            continue;
        CHECK_FOR_INTERRUPTS();

        Suspicion suspicion = judge(healer, payload, finding);

        if (suspicion == STRAY_INSTRUCTION && !counts.instruction)
            counts.instruction = finding->spot->parent->path;
        if (finding_is_forbidden(finding)) {
            finding->is_harmless =
                suspicion == STRAY_UNRELATED && may_set_aside(healer, finding->spot);
            counts.to_set_aside += finding->is_harmless;
            counts.blocking += !finding->is_harmless;
        } else {
            finding->is_harmless = suspicion != STRAY_SUSPECT;
            counts.doubtful += !finding->is_harmless;
            if (suspicion == STRAY_RIVAL && !counts.rival)
                counts.rival = finding;
        }
        /* A null is never suspect, since it loses nothing, but it may have a field all the same. */
        finding->is_settled = finding->is_harmless && (finding->value.type != J_NULL ||
                                                       note_of(healer, finding->spot)->is_data ||
                                                       is_approved(note_of(healer, finding->spot)));
    }
    return counts;
}

void
strays_name_conflict(Healer *healer, Trial *trial)
{
    for (int i = 0; i < trial->survey.count; i++) {
        const Finding *finding = &trial->survey.findings[i];

        if (finding != trial->rival && (!finding_is_forbidden(finding) || finding->is_harmless))
            continue;

        Stray stray = stray_of(finding);
        const char *field =
            matcher_contested_field(healer_matcher(healer), jvalue_root(trial->surveyed), &stray);

        if (field) {
            trial->accepted = nullptr;
            trial->fault = FAULT_CONFLICT;
            trial->subject = field;
            return;
        }
    }
}

static Rule *
set_aside_rule(Healer *healer, Spot *spot)
{
    StrayNote *note = note_of(healer, spot);

    if (!note->rule) {
        MemoryContext caller = MemoryContextSwitchTo(healer->context);

        note->rule = rule_make(spot->path, nullptr, nullptr);
        key_map_put(healer->set_asides, 0, jvalue_cstring(note->rule->from), note->rule);
        MemoryContextSwitchTo(caller);
    }
    return note->rule;
}

void
strays_report(Healer *healer, const Survey *survey, Application *application)
{
    int count = application->applied_count;
    Rule **applied = palloc((count + Min(survey->count, MAX_STRAY_KEYS_MATCHED)) * sizeof(Rule *));
    uint64 mark = ++healer->marks;

    for (int i = 0; i < count; i++)
        applied[i] = application->applied[i];
    for (int i = 0; i < survey->count; i++) {
        if (!finding_is_forbidden(&survey->findings[i]))
            continue;

        Spot *spot = set_aside_under(healer, survey->findings[i].spot);

        if (spot->marks[FINDING_STRAY] == mark)
            continue;
        spot->marks[FINDING_STRAY] = mark;

        Rule *rule = set_aside_rule(healer, spot);
        bool has_run = false;

        for (int j = 0; rule->approved && j < application->applied_count; j++)
            has_run |= applied[j] == rule;
        if (!has_run)
            applied[count++] = rule;
    }
    application->applied = applied;
    application->applied_count = count;
}

/* Names are handed out once and for all, so a key is shown the same way every time. */
static bool
earn_name(Healer *healer, const Spot *spot)
{
    if (key_map_get(healer->named, 0, jvalue_cstring(spot->path)))
        return true;
    if (key_map_size(healer->named) >= MAX_NAMED_STRAYS)
        return false;

    char *path = MemoryContextStrdup(healer->context, spot->path);

    key_map_put(healer->named, 0, jvalue_cstring(path), path);
    return true;
}

Spot *
stray_shown_as(Healer *healer, Spot *spot)
{
    StrayNote *note = note_of(healer, spot);

    if (!note->is_named && !note->is_data)
        note->is_named = earn_name(healer, spot);
    return note->is_named ? spot : any_key_beside(healer, spot);
}
