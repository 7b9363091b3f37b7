/* What release and heal_collect() share: judging a batch again, and recording the results. */
#include "compat.h"

#include "miscadmin.h"
#include "utils/datum.h"

#include "pipeline/controller.h"
#include "store/attempt.h"
#include "store/registry.h"
#include "worker/retrial.h"

typedef struct Docket {
    Retrial *retrials;
    int next;
    int count;
} Docket;

static Contract *
contract_for(Hearing *hearing, const char *schema_ref)
{
    for (int i = 0; i < list_length(hearing->schema_refs); i++)
        if (strcmp(list_nth(hearing->schema_refs, i), schema_ref) == 0)
            return list_nth(hearing->contracts, i);
    hearing->schema_refs = lappend(hearing->schema_refs, pstrdup(schema_ref));
    hearing->contracts = lappend(hearing->contracts, registry_acquire(schema_ref));
    return llast(hearing->contracts);
}

static void
judge_the_rest(void *arg)
{
    for (Docket *docket = arg; docket->next < docket->count; docket->next++) {
        Retrial *retrial = &docket->retrials[docket->next];
        const HeldRecord *record = retrial->record;

        CHECK_FOR_INTERRUPTS();
        controller_judge(retrial->contract,
                         record->row.corrected ? (Arrival){record->row.corrected, nullptr}
                                               : record->arrival,
                         &retrial->ruling);
    }
}

Hearing *
hearing_open(HeldBatch *batch, const char *schema_ref)
{
    Hearing *hearing = palloc0(sizeof(Hearing));
    Docket docket = {palloc0(sizeof(Retrial) * batch->count), 0, batch->count};
    Failure failure;

    hearing->batch = batch;
    hearing->retrials = docket.retrials;
    for (int i = 0; i < batch->count; i++) {
        HeldRecord *record = &batch->records[i];

        docket.retrials[i].record = record;
        docket.retrials[i].contract =
            contract_for(hearing, schema_ref ? schema_ref : record->group->schema_ref);
    }
    /* A business check may raise for one payload. Judging writes nothing, so the others stand. */
    while (!attempt_work(judge_the_rest, &docket, &failure)) {
        failure_raise_if_passing(&failure);
        docket.retrials[docket.next++].trouble =
            psprintf("judging it failed with %s", failure_describe(&failure));
    }
    hearing->journal = journal_open(CurrentMemoryContext);
    return hearing;
}

static void
move_record(Hearing *hearing, const Retrial *retrial, const char *outcome, const char *reason,
            RowFacts row)
{
    const HeldRecord *record = retrial->record;
    Provenance *from = &record->group->provenance;

    if (from->identity == 0 || from->reason != reason) {
        from->reason = reason;
        provenance_seal(from);
    }
    held_batch_remove(hearing->batch, record);
    journal_add(hearing->journal, &(Record){.id = record->id,
                                            .outcome = outcome,
                                            .provenance = from,
                                            .contract = retrial->contract,
                                            .arrival = record->arrival,
                                            .ruling = &retrial->ruling,
                                            .ref = record->ref,
                                            .row = row});
}

void
hearing_settle(Hearing *hearing, const Retrial *retrial, const char *outcome, const char *reason,
               const ArrayType *row_key)
{
    if (reason == nullptr && retrial->record->row.corrected != nullptr)
        reason = REASON_CORRECTED;
    move_record(hearing, retrial, outcome, reason, (RowFacts){.row_key = row_key});
}

static bool
symptoms_are_same(const Retrial *retrial)
{
    HeldGroup *group = retrial->record->group;
    uint64 signature = retrial->ruling.outcome.signature ^ (uintptr_t) retrial->ruling.parse.cause;

    if (!group->has_compared || group->compared_signature != signature) {
        List *symptoms = ruling_diagnose(retrial->contract, &retrial->ruling)->symptoms;

        group->has_compared = true;
        group->compared_signature = signature;
        group->symptoms_are_same =
            group->symptoms != 0 &&
            datumIsEqual(group->symptoms, arg_texts(symptoms).value, false, -1);
    }
    return group->symptoms_are_same;
}

static bool
notes_are_equal(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

void
hearing_keep(Hearing *hearing, const Retrial *retrial, const char *note)
{
    const HeldRecord *record = retrial->record;
    RowFacts row = record->row;

    if (retrial->trouble != nullptr) {
        if (!notes_are_equal(row.note, retrial->trouble))
            held_record_set_note(record, retrial->trouble);
        return;
    }
    if (retrial_passed(retrial) ? record->group->healed && notes_are_equal(row.note, note)
                                : !record->group->healed && symptoms_are_same(retrial))
        return;
    row.note = note;
    move_record(hearing, retrial, "held", note, row);
}

void
hearing_requeue(Hearing *hearing, const Retrial *retrial)
{
    RowFacts row = retrial->record->row;

    row.note = nullptr;
    retrial->record->group->provenance.is_due = true;
    move_record(hearing, retrial, "held", REASON_CORRECTED, row);
}

void
hearing_close(Hearing *hearing, int tried_count)
{
    journal_close(hearing->journal);
    for (int i = 0; i < list_length(hearing->contracts); i++)
        registry_release();
    held_batch_close(hearing->batch, tried_count);
}
