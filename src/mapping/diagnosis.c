/* Says why a payload is held or doubted, in words and as symptoms, without a value of it. */
#include "compat.h"

#include "lib/stringinfo.h"
#include "mapping/trial.h"
#include "stated_limits.h"

constexpr int PATHS_IN_A_CAUSE = 3;

static const char *const symptom_words[] = {
    [FINDING_MISSING] = "missing", [FINDING_MISFIT] = "misfit", [FINDING_STRAY] = "stray"};

static const struct {
    const char *failure_class;
    const char *symptom_word;
    const char *before; /* the cause, around the fault's subject */
    const char *after;
} faults[] = {
    [FAULT_UNCONVERTIBLE] = {"schema", "misfit", "The value for ", " cannot be converted."},
    [FAULT_CONFLICT] = {"structure", "conflict", "Different values arrived for ", "."},
    [FAULT_TWO_READINGS] = {"schema", "conflict", "The value for ", " has two valid readings."},
    [FAULT_INSTRUCTION] = {"trust", "stray", "An unknown key at ", " reads as an instruction."},
    [FAULT_CHECK] = {"meaning", "check", "The business check \"", "\" fails."},
    [FAULT_LIMIT] = {"structure", "limit", "The payload is past the limit on ", "."},
};

/* The spot that a finding is a symptom at; NULL if it is harmless, or already met under this mark.
 */
static Spot *
symptom_spot(Healer *healer, const Finding *finding, uint64 mark)
{
    if (finding->is_harmless)
        return nullptr;

    Spot *spot =
        finding->kind == FINDING_STRAY ? stray_shown_as(healer, finding->spot) : finding->spot;

    if (spot->marks[finding->kind] == mark)
        return nullptr;
    spot->marks[finding->kind] = mark;
    return spot;
}

uint64
symptoms_hash(Healer *healer, const Survey *survey)
{
    uint64 mark = ++healer->marks;
    uint64 hash = 0;

    for (int i = 0; i < survey->count; i++) {
        const Spot *spot = symptom_spot(healer, &survey->findings[i], mark);

        if (spot)
            hash += hash_mix(spot->hash, survey->findings[i].kind + 1);
    }
    return hash;
}

static int
compare_strings(const ListCell *a, const ListCell *b)
{
    return strcmp(lfirst(a), lfirst(b));
}

static List *
sorted_and_bounded(List *strings)
{
    List *result = NIL;
    ListCell *cell;

    list_sort(strings, compare_strings);
    foreach (cell, strings)
        if (list_length(result) < MAX_SYMPTOMS &&
            (!result || strcmp(llast(result), lfirst(cell)) != 0))
            result = lappend(result, lfirst(cell));
    return result;
}

static const char *
readable(const char *path)
{
    return *path ? path : "the top level";
}

static void
append_sentence(StringInfo cause, const char *opening, const List *paths)
{
    if (!paths)
        return;
    appendStringInfo(cause, "%s%s", cause->len > 0 ? " " : "", opening);
    for (int i = 0; i < Min(list_length(paths), PATHS_IN_A_CAUSE); i++)
        appendStringInfo(cause, "%s %s", i > 0 ? "," : "", readable(list_nth(paths, i)));
    if (list_length(paths) > PATHS_IN_A_CAUSE)
        appendStringInfo(cause, " and %d more", list_length(paths) - PATHS_IN_A_CAUSE);
    appendStringInfoChar(cause, '.');
}

/* Fills in the sorted paths of each kind of symptom, in the current context. */
static void
collect_paths(Healer *healer, const Outcome *outcome, List **paths)
{
    MemoryContext caller = healer_begin(healer);
    JValue payload = jvalue_root(outcome->surveyed);

    healer_open_memo(healer);

    Survey survey = survey_payload(healer->atlas, shape_root(healer->setup.knowledge.schema),
                                   payload, outcome->surveyed_is_valid);

    strays_judge(healer, payload, &survey);
    MemoryContextSwitchTo(caller);

    uint64 mark = ++healer->marks;

    for (int i = 0; i < survey.count; i++) {
        const Spot *spot = symptom_spot(healer, &survey.findings[i], mark);
        FindingKind kind = survey.findings[i].kind;

        if (spot)
            paths[kind] = lappend(paths[kind], pstrdup(spot->path));
    }
    healer_end(caller);
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++)
        list_sort(paths[kind], compare_strings);
}

static void
describe_fault(const Outcome *outcome, Diagnosis *diagnosis, StringInfo cause)
{
    Fault fault = outcome->fault;
    char *subject =
        fault == FAULT_INSTRUCTION ? psprintf("%s/*", outcome->subject) : pstrdup(outcome->subject);

    diagnosis->failure_class = faults[fault].failure_class;
    diagnosis->symptoms =
        lappend(diagnosis->symptoms, psprintf("%s %s", faults[fault].symptom_word, subject));
    if (fault < FAULT_INSTRUCTION)
        diagnosis->fields = lappend(diagnosis->fields, subject);
    appendStringInfo(cause, "%s%s%s", faults[fault].before, readable(outcome->subject),
                     faults[fault].after);
}

Diagnosis *
healer_diagnose(Healer *healer, const Outcome *outcome)
{
    Diagnosis *diagnosis = palloc0(sizeof(Diagnosis));
    List *paths[FINDING_KIND_COUNT] = {NIL};
    StringInfoData cause;
    ListCell *cell;

    if (outcome->surveyed)
        collect_paths(healer, outcome, paths);
    diagnosis->failure_class =
        paths[FINDING_MISFIT] && !paths[FINDING_MISSING] && !paths[FINDING_STRAY] ? "schema"
                                                                                  : "structure";
    diagnosis->fields = list_concat_copy(paths[FINDING_MISSING], paths[FINDING_MISFIT]);
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++)
        foreach (cell, paths[kind])
            diagnosis->symptoms = lappend(
                diagnosis->symptoms, psprintf("%s %s", symptom_words[kind], (char *) lfirst(cell)));

    initStringInfo(&cause);
    if (outcome->fault)
        describe_fault(outcome, diagnosis, &cause);
    append_sentence(&cause, "Required but missing:", paths[FINDING_MISSING]);
    append_sentence(&cause, "Not valid by the schema:", paths[FINDING_MISFIT]);
    append_sentence(&cause,
                    outcome->verdict == VERDICT_DOUBTED ? "Unknown, and perhaps a renamed field:"
                                                        : "Unknown to the schema:",
                    paths[FINDING_STRAY]);
    diagnosis->cause = cause.data;
    diagnosis->fields = sorted_and_bounded(diagnosis->fields);
    diagnosis->symptoms = sorted_and_bounded(diagnosis->symptoms);
    return diagnosis;
}
