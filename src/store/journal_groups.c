/* Sorts a journal's records into groups that share every fact but the payload itself. */
#include "compat.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "store/appender.h"
#include "store/journal_parts.h"
#include "store/signal.h"

static uint64
mix(uint64 hash, const void *bytes, size_t length)
{
    return hash_bytes_extended(bytes, (int) length, hash + 1);
}

static uint64
mix_string(uint64 hash, const char *string)
{
    return mix(hash, string ? string : "", string ? strlen(string) + 1 : 0);
}

void
provenance_seal(Provenance *provenance)
{
    int64 numbers[] = {provenance->logged_at,    (int64) provenance->arrival_xid,
                       provenance->xid_epoch,    provenance->on_request,
                       provenance->is_later,     provenance->is_due,
                       provenance->was_requested};
    uint64 hash = mix(0, numbers, sizeof(numbers));

    hash = mix_string(mix_string(hash, provenance->loader), provenance->reason);
    hash = mix_string(mix_string(hash, provenance->source_table), provenance->source_leaf);
    hash = mix_string(hash, provenance->redo_by);
    if (provenance->attachment != nullptr)
        hash = mix(hash, provenance->attachment, sizeof(pg_uuid_t));
    if (provenance->column_names != nullptr)
        hash = mix(hash, provenance->column_names, VARSIZE(provenance->column_names));
    provenance->identity = hash;
}

int64
current_xid_epoch(void)
{
    /* A restore makes the tables anew, and pg_upgrade the cluster. */
    uint64 place[] = {GetSystemIdentifier(), MyDatabaseId, own_relation("record_group")};

    return (int64) mix(0, place, sizeof(place));
}

Diagnosis *
ruling_diagnose(Contract *contract, const Ruling *ruling)
{
    if (ruling->parse.cause == nullptr)
        return healer_diagnose(contract_healer(contract), &ruling->outcome);

    Diagnosis *diagnosis = palloc0(sizeof(Diagnosis));

    diagnosis->failure_class = "syntax";
    diagnosis->cause = ruling->parse.cause;
    diagnosis->symptoms = list_make1(psprintf("syntax %s", ruling->parse.cause));
    return diagnosis;
}

List *
ruling_syntax_fixes(const Ruling *ruling)
{
    List *names = NIL;

    for (int bit = 0; bit < 32 && (ruling->parse.fixes >> bit) != 0; bit++)
        if (ruling->parse.fixes & (1U << bit))
            names = lappend(names, pstrdup(parse_fix_name(bit)));
    return names;
}

List *
ruling_changes(const Ruling *ruling)
{
    List *rules = NIL;

    if (ruling->outcome.verdict != VERDICT_HELD)
        for (int i = 0; i < ruling->outcome.applied_count; i++)
            rules = lappend(rules, ruling->outcome.applied[i]);
    return rules;
}

static int
compare_paths(const ListCell *a, const ListCell *b)
{
    return strcmp(lfirst(a), lfirst(b));
}

static List *
sorted_fields(const List *rules, const List *at_fault)
{
    List *paths = list_copy(at_fault);
    List *distinct = NIL;
    ListCell *cell;

    foreach (cell, rules) {
        const Rule *rule = lfirst(cell);

        paths = lappend(paths, unconstify(char *, rule->to ? rule->to : rule->from));
    }
    list_sort(paths, compare_paths);
    foreach (cell, paths)
        if (distinct == NIL || strcmp(llast(distinct), lfirst(cell)) != 0)
            distinct = lappend(distinct, lfirst(cell));
    return distinct;
}

static int64 *
mappings_of(const List *rules, bool only_sparing, int *count)
{
    int64 *ids = palloc(sizeof(int64) * list_length(rules));
    ListCell *cell;

    *count = 0;
    foreach (cell, rules) {
        const Rule *rule = lfirst(cell);
        int known = 0;

        if (only_sparing && (rule->to != nullptr || rule->approved))
            continue;
        while (known < *count && ids[known] != rule->mapping_id)
            known++;
        if (known == *count)
            ids[(*count)++] = rule->mapping_id;
    }
    return ids;
}

/* The first three are not known until the group is written. */
static const char *const group_columns[] = {
    "row_count",     "first_record", "last_record",   "id",          "schema_id",  "schema_version",
    "pinned",        "outcome",      "logged_at",     "settled_at",  "settled_by", "reason",
    "loader",        "source_table", "attachment",    "fields",      "changes",    "syntax_fixes",
    "mapping_ids",   "cache_hit",    "failure_class", "cause",       "symptoms",   "tried_revision",
    "on_request",    "source_leaf",  "column_names",  "arrival_xid", "xid_epoch",  "healed",
    "was_requested", "redo_by",      nullptr};

static SqlArg
arg_copy(Oid type, const void *value, size_t size)
{
    return arg_pointer(type, value ? memcpy(palloc(size), value, size) : nullptr);
}

static SqlArg
only_if(bool condition, SqlArg value)
{
    value.is_null |= !condition;
    return value;
}

static void
describe_group(Group *group, const Record *record, bool cache_hit)
{
    const Provenance *from = record->provenance;
    Contract *contract = record->contract;
    Verdict verdict = record->ruling->outcome.verdict;
    bool is_held = strcmp(record->outcome, "held") == 0;
    Diagnosis diagnosis = {};
    List *changes = ruling_changes(record->ruling);
    int mapping_count;
    int64 *mapping_ids = mappings_of(changes, false, &mapping_count);
    bool is_due = verdict != VERDICT_HELD && (!from->is_later || from->is_due);
    bool is_new_xid = from->arrival_xid == 0;

    if (verdict == VERDICT_HELD || verdict == VERDICT_DOUBTED)
        diagnosis = *ruling_diagnose(contract, record->ruling);
    else if (is_held)
        diagnosis.cause = record->row.note ? record->row.note : "healed, and not yet released";

    bool is_unsolved =
        is_held || verdict == VERDICT_DOUBTED || strcmp(record->outcome, "kept") == 0;
    SqlArg values[] = {
        {INT4OID, 0, false},
        arg_int(0),
        arg_int(0),
        arg_int(group->id),
        arg_text(contract->schema_id),
        arg_text(contract->version),
        arg_bool(contract->pinned),
        arg_text(record->outcome),
        arg_time(from->logged_at),
        only_if(from->is_later, arg_time(GetCurrentTimestamp())),
        arg_text(from->is_later ? current_actor() : nullptr),
        arg_text(from->reason),
        arg_text(from->loader),
        arg_text(from->source_table),
        arg_copy(UUIDOID, from->attachment, sizeof(pg_uuid_t)),
        arg_texts(sorted_fields(changes, diagnosis.fields)),
        arg_jsonb(rules_to_jsonb(changes)),
        arg_texts(ruling_syntax_fixes(record->ruling)),
        arg_ints(mapping_ids, mapping_count),
        arg_bool(cache_hit),
        arg_text(diagnosis.failure_class),
        arg_text(diagnosis.cause),
        only_if(is_unsolved, arg_texts(diagnosis.symptoms)),
        only_if(is_held, arg_int(is_due ? 0 : contract->revision)),
        arg_bool(from->on_request),
        arg_text(from->source_leaf),
        arg_copy(TEXTARRAYOID, from->column_names,
                 from->column_names ? VARSIZE(from->column_names) : 0),
        arg_int((int64) (is_new_xid ? U64FromFullTransactionId(GetTopFullTransactionId())
                                    : from->arrival_xid)),
        arg_int(is_new_xid ? current_xid_epoch() : from->xid_epoch),
        arg_bool(is_held && verdict != VERDICT_HELD),
        arg_bool(from->was_requested),
        arg_text(from->redo_by),
    };

    static_assert(lengthof(values) + 1 == lengthof(group_columns), "a value for each column");
    group->values = memcpy(palloc(sizeof(values)), values, sizeof(values));
    group->spared_by = mappings_of(changes, true, &group->spared_count);
    if (is_unsolved) {
        wake_worker_at_commit();
        if (!from->is_later)
            ruling_send_on_rollback(contract, record->ruling);
    }
}

void
ruling_send_on_rollback(const Contract *contract, const Ruling *ruling)
{
    if (ruling->parse.cause == nullptr && wants_rollback_sample())
        send_sample_on_rollback(contract_reference(contract), healer_attempt(&ruling->outcome));
}

Group *
journal_group(Journal *journal, const Record *record)
{
    const Outcome *outcome = &record->ruling->outcome;
    bool cache_hit = outcome->verdict != VERDICT_HELD && outcome->applied_count > 0 &&
                     !journal_adopt_rules(journal, record);
    uint64 facts[] = {record->contract->serial,
                      record->provenance->identity,
                      outcome->signature,
                      (uintptr_t) record->outcome,
                      (uintptr_t) record->ruling->parse.cause,
                      record->ruling->parse.fixes,
                      (uint64) outcome->verdict * 2 + cache_hit};
    uint64 key = mix(0, facts, sizeof(facts));
    bool found;

    if (journal->groups == nullptr) {
        HASHCTL control = {
            .keysize = sizeof(uint64), .entrysize = sizeof(Group), .hcxt = journal->group_context};

        journal->groups =
            hash_create("selfheal groups", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    }

    Group *group = hash_search(journal->groups, &key, HASH_ENTER, &found);

    if (!found) {
        MemoryContext previous = MemoryContextSwitchTo(journal->group_context);

        *group = (Group){.key = key,
                         .id = next_id("record_group_id_seq"),
                         .section = journal_section(journal, record->contract)};
        describe_group(group, record, cache_hit);
        journal->groups_in_order = lappend(journal->groups_in_order, group);
        MemoryContextSwitchTo(previous);
    }
    return group;
}

void
journal_write_groups(Journal *journal)
{
    ListCell *cell;

    if (journal->groups == nullptr)
        return;

    Appender *appender = appender_open("record_group", group_columns);

    foreach (cell, journal->groups_in_order) {
        Group *group = lfirst(cell);

        group->values[0].value = Int32GetDatum(group->row_count);
        group->values[1].value = Int64GetDatum(group->first_record);
        group->values[2].value = Int64GetDatum(group->last_record);
        appender_add(appender, group->values);
    }
    appender_close(appender);
    MemoryContextReset(journal->group_context);
    journal->groups = nullptr;
    journal->groups_in_order = NIL;
}
