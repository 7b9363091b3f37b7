/* What a load learns and stores with its journal: rules that the matcher found, and the profile. */
#include "compat.h"

#include <math.h>

#include "access/xact.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "store/appender.h"
#include "store/journal_parts.h"
#include "store/registry.h"
#include "store/signal.h"

/* The profile takes each of the first payloads, and then one in so many on average. */
constexpr int PROFILE_FIRST_PAYLOADS = 100;
constexpr int PROFILE_SAMPLE_INTERVAL = 1000;

bool
journal_adopt_rules(Journal *journal, const Record *record)
{
    Contract *contract = record->contract;
    const Outcome *outcome = &record->ruling->outcome;
    bool adopted = false;

    for (int i = 0; i < outcome->applied_count; i++) {
        Rule *rule = outcome->applied[i];

        if (rule->mapping_id != 0)
            continue;

        Section *section = journal_section(journal, contract);
        FoundRules *found = rule->to != nullptr ? &section->moves : &section->set_asides;
        MemoryContext previous = MemoryContextSwitchTo(journal->context);

        section->found_in_release = record->provenance->is_later;
        if (found->mapping_id == 0)
            found->mapping_id = next_id("mapping_mapping_id_seq");
        /* A contract that left the cache meanwhile has found its rules a second time. */
        if (!rules_contain(found->rules, rule))
            found->rules = lappend(found->rules, rule_make(rule->from, rule->to, rule->convert));
        MemoryContextSwitchTo(previous);
        registry_note_stored_rules(contract);
        rule->mapping_id = found->mapping_id;
        adopted = true;
    }
    return adopted;
}

bool
profile_wants_payload(Contract *contract)
{
    if (contract->unsampled > 0)
        return --contract->unsampled == 0;
    if (profile_payloads(contract->setup.knowledge.profile) < PROFILE_FIRST_PAYLOADS)
        return true;
    /* Drawn without memory, so that a connection that loads one row has its fair chance too. */
    contract->unsampled =
        (int) (-PROFILE_SAMPLE_INTERVAL * log(1 - pg_prng_double(&pg_global_prng_state)));
    return contract->unsampled == 0;
}

void
journal_observe(Journal *journal, Contract *contract, const Jsonb *accepted)
{
    Section *section = journal_section(journal, contract);
    Profile *live = contract->setup.knowledge.profile;
    const Shape *root = shape_root(contract->setup.knowledge.schema);
    MemoryContext previous = MemoryContextSwitchTo(journal->context);

    if (section->profile == nullptr)
        section->profile = profile_create();
    MemoryContextSwitchTo(previous);
    profile_observe(section->profile, root, jvalue_root(accepted));
    profile_observe(live, root, jvalue_root(accepted));

    /* Every backend reloads the schema at such news, so it comes ever more rarely. */
    int64 seen = profile_payloads(live);

    if (seen <= 4 || seen == PROFILE_FIRST_PAYLOADS ||
        (seen < PROFILE_FIRST_PAYLOADS && (seen & (seen - 1)) == 0))
        section->profile_is_news = true;
}

static void
write_mapping(const Section *section, const FoundRules *found, SqlArg now, const char *reason)
{
    static const char *const mapping_columns[] = {
        "mapping_id",   "schema_id",  "status",     "rules",  "origin",           "created_at",
        "activated_at", "changed_at", "changed_by", "reason", "found_in_release", nullptr};
    static const char *const audit_columns[] = {"id",        "at",         "actor",  "action",
                                                "schema_id", "mapping_id", "reason", nullptr};

    if (found->rules == NIL)
        return;

    SqlArg schema_id = arg_text(section->schema_id);
    SqlArg actor = arg_text(current_actor());

    append_row("mapping", mapping_columns,
               (SqlArg[]){arg_int(found->mapping_id), schema_id, arg_text("active"),
                          arg_jsonb(rules_to_jsonb(found->rules)), arg_text("load"), now, now, now,
                          actor, arg_text(reason), arg_bool(section->found_in_release)});
    append_row("audit", audit_columns,
               (SqlArg[]){arg_int(next_id("audit_id_seq")), now, actor, arg_text("mapping active"),
                          schema_id, arg_int(found->mapping_id), arg_text(reason)});
}

void
journal_write_learned(const Section *section)
{
    static const char *const part_columns[] = {"id", "schema_id", "profile", nullptr};
    static const char *const revision_columns[] = {"id", "schema_id", "affects_held", nullptr};
    bool has_rules = section->moves.rules != NIL || section->set_asides.rules != NIL;
    /* One time for both mappings gives them one alert. */
    SqlArg now = arg_time(GetCurrentTimestamp());

    write_mapping(section, &section->moves, now,
                  "certain in the load: the same words, and nothing lost");
    write_mapping(section, &section->set_asides, now,
                  "keys that the schema forbids and that map to nothing");
    if (section->profile != nullptr)
        append_row("profile_part", part_columns,
                   (SqlArg[]){arg_int(next_id("profile_part_id_seq")), arg_text(section->schema_id),
                              arg_jsonb(profile_to_jsonb(section->profile))});
    if (has_rules || section->profile_is_news) {
        append_row("revision", revision_columns,
                   (SqlArg[]){arg_int(next_id("revision_id_seq")), arg_text(section->schema_id),
                              arg_bool(section->moves.rules != NIL)});
        wake_worker_at_commit();
    }
}
