/* The one way of a payload: parse, heal, and then count, log or hold. */
#include "compat.h"

#include "pipeline/controller.h"
#include "pipeline/statement.h"
#include "store/tally.h"

bool
validate_or_raise(Schema *schema, const Jsonb *payload)
{
    Validity validity = schema_validate(schema, jvalue_root(payload));

    if (validity == PAST_LIMIT)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("payload is past the limit on %s", schema_limit_reached(schema)),
                errhint("It can be called neither valid nor invalid."), errhidevalues());
    return validity != INVALID;
}

void
controller_judge(Contract *contract, Arrival arrival, Ruling *ruling)
{
    const Jsonb *payload = arrival.payload;

    ruling->parse = (ParseResult){};
    if (payload == nullptr) {
        parse_document(VARDATA_ANY(arrival.raw_text), VARSIZE_ANY_EXHDR(arrival.raw_text),
                       contract->parse_options, &ruling->parse);
        payload = ruling->parse.value;
    }
    if (payload == nullptr) {
        ruling->outcome = (Outcome){.verdict = VERDICT_HELD};
        return;
    }
    healer_run(contract_healer(contract), payload, &ruling->outcome);
    if (ruling->outcome.verdict == VERDICT_CLEAN && ruling->parse.fixes != 0)
        ruling->outcome.verdict = VERDICT_REPAIRED;
}

static void
sample_for_profile(const Door *door, Contract *contract, const Ruling *ruling)
{
    if (!profile_wants_payload(contract))
        return;

    Journal *journal = statement_journal(door->query_context, door->is_trigger);

    journal_observe(journal, contract, ruling->outcome.payload);
    statement_put_back(journal);
}

void
controller_count(const Door *door, Contract *contract, const Ruling *ruling)
{
    tally_clean(contract, door->table, door->provenance.source_table);
    statement_count(door->query_context, door->is_trigger, (LoadCounts){.clean = 1});
    sample_for_profile(door, contract, ruling);
}

void
controller_record(const Door *door, Record *record)
{
    Verdict verdict = record->ruling->outcome.verdict;
    Journal *journal = statement_journal(door->query_context, door->is_trigger);

    if (record->outcome == nullptr)
        record->outcome = verdict == VERDICT_HELD      ? "held"
                          : verdict == VERDICT_DOUBTED ? "doubted"
                                                       : "repaired";
    record->provenance = &door->provenance;
    journal_add(journal, record);
    statement_put_back(journal);

    bool is_held = strcmp(record->outcome, "held") == 0;

    statement_count(door->query_context, door->is_trigger,
                    (LoadCounts){.held = is_held, .repaired = !is_held});
    if (verdict == VERDICT_REPAIRED && !is_held)
        sample_for_profile(door, record->contract, record->ruling);
}
