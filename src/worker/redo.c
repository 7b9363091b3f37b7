/* heal_redo(): derives logged records again from their originals, under today's rules. */
#include "compat.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "json/compare.h"
#include "pipeline/call_site.h"
#include "pipeline/controller.h"
#include "pipeline/delivery.h"
#include "store/history.h"
#include "store/registry.h"

typedef struct Redo {
    PastRecord *record;
    Contract *contract;
    Ruling ruling;
    const Jsonb *old;    /* NULL for text that was kept and could not be parsed */
    Parcel *parcel;      /* if it was looked for in its table */
    const char *status;  /* NULL when there is nothing to tell */
    const char *outcome; /* NULL when its log entry stays */
} Redo;

/* One page of records, which belong to one table or to none. */
typedef struct RedoPage {
    Target *target; /* NULL unless rows can be found by a key */
    ArrayType *key_names;
    const char *role;
    int count;
    Redo *redos;
    int acquired;
} RedoPage;

static Contract *
acquire(RedoPage *page, const char *schema_ref)
{
    page->acquired++;
    return registry_acquire(schema_ref);
}

/* A healer that has the rules which the group's records went through, and finds no others. */
static Healer *
make_replayer(RedoPage *page, const PastGroup *group)
{
    Contract *contract = acquire(page, group->exact_schema_ref);
    const char *problem = nullptr;
    ListCell *cell;

    contract_healer(contract);

    HealerSetup setup = {.knowledge = contract->setup.knowledge,
                         .rules = rules_from_json(jvalue_root(group->changes), &problem)};

    setup.knowledge.banned = NIL;
    setup.knowledge.risk = RISK_HIGH;
    foreach (cell, setup.rules)
        ((Rule *) lfirst(cell))->approved = true;
    return healer_create(&setup);
}

static const Jsonb *
replay(RedoPage *page, const Redo *redo)
{
    PastGroup *group = redo->record->group;
    const Jsonb *payload =
        redo->record->original.payload ? redo->record->original.payload : redo->ruling.parse.value;
    Outcome outcome;

    if (payload == nullptr || jvalue_count(jvalue_root(group->changes)) == 0)
        return payload;
    if (group->replayer == nullptr)
        group->replayer = make_replayer(page, group);
    healer_run(group->replayer, payload, &outcome);
    return healer_attempt(&outcome);
}

static bool
fills_another_column(const RedoPage *page)
{
    return page->target && page->target->attachment->source != page->target->attachment->target;
}

/* Settles what needs no look at a table, and says whether the record's value has to change. */
static bool
derive(RedoPage *page, Redo *redo)
{
    const PastRecord *record = redo->record;
    const PastGroup *group = record->group;

    if (record->original.payload == nullptr && record->original.raw_text == nullptr) {
        redo->status = group->is_tainted || group->is_unsolved ? "expired" : nullptr;
        return false;
    }
    redo->contract =
        acquire(page, page->target ? page->target->attachment->schema_id : group->schema_ref);
    controller_judge(redo->contract, record->original, &redo->ruling);

    Verdict verdict = redo->ruling.outcome.verdict;

    if (verdict == VERDICT_HELD && !group->is_tainted)
        return false;
    redo->old = replay(page, redo);
    if (verdict == VERDICT_HELD || redo->old == nullptr ||
        (group->was_kept && (fills_another_column(page) || redo->ruling.parse.fixes != 0)) ||
        !jvalue_equal(jvalue_root(redo->old), jvalue_root(redo->ruling.outcome.payload)))
        return true;
    if (group->was_left_out)
        return false;
    if (group->is_tainted || group->was_kept ||
        (group->is_unsolved && verdict != VERDICT_DOUBTED)) {
        redo->status = "unchanged";
        redo->outcome = "redone";
    }
    return false;
}

/* What the target column was given at the time; 0 for nothing. */
static Datum
stored_then(const RedoPage *page, const Redo *redo)
{
    const Attachment *attachment = page->target->attachment;

    if (redo->record->group->was_kept && fills_another_column(page))
        return 0;
    if (redo->old == nullptr)
        return attachment->source_type == JSONBOID || fills_another_column(page)
                   ? 0
                   : PointerGetDatum(redo->record->original.raw_text);
    return attachment_stored_value(attachment, (Arrival){},
                                   &(Ruling){.outcome.payload = redo->old});
}

static Parcel
parcel_of(const RedoPage *page, const Redo *redo, const Provenance *from)
{
    const Attachment *attachment = page->target->attachment;
    const PastRecord *record = redo->record;
    RowFacts *row = palloc0(sizeof(RowFacts));
    Datum old = stored_then(page, redo);

    if (record->row_key != nullptr && ARR_DIMS(record->row_key)[0] == attachment->key_count)
        row->row_values = record->row_key;
    row->prior_known = true;
    row->prior_hash = stored_payload_hash(attachment, old, old == 0);
    return (Parcel){.record_id = record->id,
                    .from = from,
                    .row = row,
                    .arrival = record->original,
                    .old_stored = old,
                    .stored =
                        redo->ruling.outcome.verdict == VERDICT_HELD
                            ? 0
                            : attachment_stored_value(attachment, record->original, &redo->ruling)};
}

/* The caller has the row, or knows where it is. */
static void
hand_back(Redo *redo)
{
    redo->parcel = nullptr;
    if (redo->ruling.outcome.verdict != VERDICT_HELD) {
        redo->status = "returned";
        redo->outcome = "redone";
    } else if (redo->record->group->provenance.attachment == nullptr) {
        redo->status = redo->outcome = "held";
    } else {
        /* Held, it would later be inserted beside its wrong row. */
        redo->status = "unhealed";
    }
}

static void
follow_fate(Redo *redo)
{
    switch (redo->parcel->fate) {
    case FATE_WRITTEN:
    case FATE_AS_LEFT:
        redo->status = redo->outcome = redo->parcel->stored != 0 ? "redone" : "held";
        break;
    case FATE_MISSING:
        redo->status = "missing";
        break;
    case FATE_BLOCKED:
        redo->status = "refused";
        break;
    case FATE_KEYLESS:
        hand_back(redo);
        break;
    default:
        redo->status = "edited";
    }
}

static void
derive_page(RedoPage *page)
{
    Parcel *parcels = palloc(sizeof(Parcel) * page->count);
    Provenance *from = palloc0(sizeof(Provenance));
    int count = 0;

    *from = (Provenance){.redo_by = page->role, .column_names = page->key_names};
    for (int i = 0; i < page->count; i++) {
        Redo *redo = &page->redos[i];

        CHECK_FOR_INTERRUPTS();
        if (!derive(page, redo))
            continue;
        if (redo->record->group->was_left_out) {
            redo->status = "left_out";
            continue;
        }
        if (page->target == nullptr) {
            hand_back(redo);
            continue;
        }
        redo->parcel = &parcels[count++];
        *redo->parcel = parcel_of(page, redo, from);
    }
    if (count > 0)
        deliver(page->target, parcels, count, 0);
    for (int i = 0; i < page->count; i++)
        if (page->redos[i].parcel != nullptr)
            follow_fate(&page->redos[i]);
}

static void
log_again(const RedoPage *page, Journal *journal, const Redo *redo)
{
    const PastRecord *past = redo->record;
    Provenance from = past->group->provenance;
    Record record = {.id = past->id,
                     .outcome = redo->outcome,
                     .provenance = &from,
                     .contract = redo->contract,
                     .arrival = past->original,
                     .place = past->place,
                     .ruling = &redo->ruling,
                     .ref = past->ref,
                     .row.row_key = redo->parcel ? redo->parcel->key : past->row_key};

    if (redo->parcel != nullptr && redo->parcel->stored == 0) {
        record.row = *redo->parcel->row;
        record.row.row_values = redo->parcel->key;
        record.row.note = from.reason = "its row has the revoked mapping's result until it heals";
        from.redo_by = page->role;
        from.column_names = page->key_names;
    }
    provenance_seal(&from);
    journal_add(journal, &record);
}

static void
report(FunctionCallInfo fcinfo, const Redo *redo)
{
    const PastRecord *record = redo->record;
    const Parcel *parcel = redo->parcel;
    bool is_done = strcmp(redo->status, "redone") == 0 || strcmp(redo->status, "unchanged") == 0;

    emit_row(
        fcinfo,
        (SqlArg[]){arg_pointer(TEXTOID, record->ref), arg_jsonb(is_done ? nullptr : redo->old),
                   arg_jsonb(is_done ? nullptr : redo->ruling.outcome.payload), arg_int(record->id),
                   arg_text(redo->status), arg_text(record->group->provenance.source_table),
                   arg_pointer(TEXTARRAYOID, parcel && parcel->key ? parcel->key : record->row_key),
                   arg_text(parcel ? parcel->note : nullptr)});
}

static void
open_target(RedoPage *page, const PastGroup *group)
{
    if (!OidIsValid(group->table))
        return;
    LockRelationOid(group->table, RowExclusiveLock);
    page->target = target_open(group->table, group->provenance.attachment);
    if (page->target == nullptr)
        return;

    const Attachment *attachment = page->target->attachment;
    TupleDesc shape = RelationGetDescr(page->target->table);
    List *names = NIL;

    for (int i = 0; i < attachment->key_count; i++)
        names = lappend(names, NameStr(TupleDescAttr(shape, attachment->key[i] - 1)->attname));
    page->key_names = DatumGetArrayTypeP(arg_texts(names).value);
}

static void
redo_page(FunctionCallInfo fcinfo, const List *records)
{
    RedoPage page = {.role = GetUserNameFromId(GetUserId(), false), .count = list_length(records)};
    List *moved = NIL;

    page.redos = palloc0(sizeof(Redo) * page.count);
    for (int i = 0; i < page.count; i++)
        page.redos[i].record = list_nth(records, i);
    open_target(&page, page.redos->record->group);
    derive_page(&page);
    for (int i = 0; i < page.count; i++)
        if (page.redos[i].outcome != nullptr)
            moved = lappend(moved, page.redos[i].record);
    history_remove(moved);

    Journal *journal = journal_open(CurrentMemoryContext);

    for (int i = 0; i < page.count; i++) {
        if (page.redos[i].outcome != nullptr)
            log_again(&page, journal, &page.redos[i]);
        if (page.redos[i].status != nullptr)
            report(fcinfo, &page.redos[i]);
    }
    journal_close(journal);
    while (page.acquired-- > 0)
        registry_release();
    if (page.target != nullptr)
        target_close(page.target);
}

static void
redo_records(FunctionCallInfo fcinfo, SqlArg schema_id, SqlArg mapping_id)
{
    PreventCommandIfReadOnly("heal_redo()");
    InitMaterializedSRF(fcinfo, 0);

    const char *bare_name =
        sql_text(sql_run("SELECT selfheal.begin_redo($1, $2)", schema_id, mapping_id), 0, 0);

    PushActiveSnapshot(GetTransactionSnapshot());
    registry_recheck();

    History *history = history_open(bare_name, mapping_id);
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal redo", ALLOCSET_DEFAULT_SIZES);
    MemoryContext previous = MemoryContextSwitchTo(context);
    List *records;

    while ((records = history_next(history)) != NIL) {
        redo_page(fcinfo, records);
        MemoryContextReset(context);
    }
    MemoryContextSwitchTo(previous);
    MemoryContextDelete(context);
    history_close(history);
    PopActiveSnapshot();
}

SQL_FUNCTION(heal_redo_mapping)
{
    redo_records(fcinfo, arg_text(nullptr), arg_int(PG_GETARG_INT64(0)));
    PG_RETURN_VOID();
}

SQL_FUNCTION(heal_redo_schema)
{
    redo_records(fcinfo, arg_pointer(TEXTOID, PG_GETARG_TEXT_P(0)), arg_pointer(INT8OID, nullptr));
    PG_RETURN_VOID();
}
