/* The trigger on attached tables: heals each row's payload before it is stored. */
#include "compat.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "commands/copyfrom_internal.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "json/detoast.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "pipeline/controller.h"
#include "pipeline/row_key.h"
#include "pipeline/writer.h"
#include "store/registry.h"

/* One trigger on one table, for the length of a statement. */
typedef struct Site {
    MemoryContext context;
    Attachment *attachment;
    JValue schema_id;
    void *contract_memo;
    Door door;
    Writer writer;
    bool covers_all_partitions;
    bool has_counted_rows; /* they are released for another column, and came by here on arrival */
    /* These are set up for the first row that is changed. */
    bool knows_partition_bounds;
    ExprState *partition_bounds; /* if they depend on the payload */
    ExprContext *expression_context;
    TupleTableSlot *healed_row;
    /* The rest is set up for the first row that is logged. */
    KeyProbe *probe;
    Datum last_logged; /* the source and target columns of the last row that was logged */
    Datum last_target;
} Site;

static char *
qualified_name(Oid table)
{
    return quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(table)),
                                      get_rel_name(table));
}

/* A partition's trigger is a copy of the attached table's, under the same name. */
static void
find_attached_table(Site *site, const TriggerData *event)
{
    Oid table = RelationGetRelid(event->tg_relation);
    List *ancestors = event->tg_trigger->tgisclone ? get_partition_ancestors(table) : NIL;
    int level = list_length(ancestors) - 1;

    while (level > 0 && !OidIsValid(get_trigger_oid(list_nth_oid(ancestors, level),
                                                    event->tg_trigger->tgname, true)))
        level--;
    site->door.table = ancestors != NIL ? list_nth_oid(ancestors, level) : table;
    site->covers_all_partitions = ancestors != NIL && level == list_length(ancestors) - 1;
}

static Site *
open_site(FunctionCallInfo fcinfo, const TriggerData *event)
{
    /* The server itself lets such a transaction write a temporary table. */
    if (XactReadOnly)
        ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
                errmsg("an attached table cannot be loaded in a read-only transaction"),
                errhint("heal_preview() returns the same payload and writes nothing."),
                errhidevalues());

    /* Row triggers run in the executor's per-tuple context. fn_mcxt may outlive a COPY. */
    MemoryContext query_context = CurrentMemoryContext->parent;
    MemoryContext previous = MemoryContextSwitchTo(query_context);
    Site *site = palloc0(sizeof(Site));
    Relation table = event->tg_relation;

    site->context = query_context;
    site->attachment = attachment_from_trigger(table, event->tg_trigger);
    site->schema_id = jvalue_cstring(site->attachment->schema_id);
    site->door.query_context = query_context;
    site->door.is_trigger = true;
    site->writer = writer_find(query_context, event);
    site->has_counted_rows = attachment_precedes_bypassed(table, event->tg_trigger);
    find_attached_table(site, event);
    site->door.provenance.source_table = qualified_name(site->door.table);
    MemoryContextSwitchTo(previous);
    return fcinfo->flinfo->fn_extra = site;
}

static void
prepare_partition_bounds(Site *site, Relation table)
{
    List *bounds = RelationGetPartitionQual(table);
    Bitmapset *columns = nullptr;

    pull_varattnos((Node *) bounds, 1, &columns);
    if (!bms_is_member(site->attachment->target - FirstLowInvalidHeapAttributeNumber, columns))
        return;
    site->partition_bounds = ExecInitCheck((List *) expression_planner((Expr *) bounds), nullptr);
    site->expression_context = CreateStandaloneExprContext();
    site->healed_row =
        MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(table)), &TTSOpsHeapTuple);
}

static void
prepare_to_record(Site *site, Relation table)
{
    MemoryContext previous = MemoryContextSwitchTo(site->context);
    Provenance *provenance = &site->door.provenance;

    provenance->logged_at = GetCurrentStatementStartTimestamp();
    provenance->loader = GetUserNameFromId(GetUserId(), false);
    provenance->source_leaf = qualified_name(RelationGetRelid(table));
    provenance->attachment = &site->attachment->id;
    provenance->column_names = row_column_names(table, site->attachment);
    provenance_seal(provenance);
    site->probe = key_probe_create(table, site->attachment);
    MemoryContextSwitchTo(previous);
}

static bool
is_unchanged(const TriggerData *event, AttrNumber column)
{
    bool old_is_null;
    bool new_is_null;
    Datum old = slot_getattr(event->tg_trigslot, column, &old_is_null);
    Datum new = slot_getattr(event->tg_newslot, column, &new_is_null);

    return old_is_null || new_is_null ? old_is_null == new_is_null
                                      : datum_image_eq(old, new, false, -1);
}

/* The column that brings a payload to judge, or 0. A jsonb target may be written directly too. */
static AttrNumber
arriving_column(const Attachment *attachment, const TriggerData *event, TupleTableSlot *row)
{
    bool is_update = TRIGGER_FIRED_BY_UPDATE(event->tg_event);

    if (!slot_attisnull(row, attachment->source) &&
        !(is_update && is_unchanged(event, attachment->source)))
        return attachment->source;
    if (attachment->target != attachment->source && !slot_attisnull(row, attachment->target) &&
        !(is_update && is_unchanged(event, attachment->target)))
        return attachment->target;
    return InvalidAttrNumber;
}

static HeapTuple
with_value(HeapTuple tuple, Relation table, int column, Datum value)
{
    bool is_null = value == 0;

    return heap_modify_tuple_by_cols(tuple, RelationGetDescr(table), 1, &column, &value, &is_null);
}

/* A BEFORE trigger may not move a row, so one that healing sends elsewhere goes in by release. */
static bool
leaves_partition(Site *site, Relation table, HeapTuple healed)
{
    if (!site->knows_partition_bounds) {
        MemoryContext previous = MemoryContextSwitchTo(site->context);

        prepare_partition_bounds(site, table);
        site->knows_partition_bounds = true;
        MemoryContextSwitchTo(previous);
    }
    if (site->partition_bounds == nullptr)
        return false;
    site->expression_context->ecxt_scantuple = ExecStoreHeapTuple(healed, site->healed_row, false);

    bool stays = ExecCheck(site->partition_bounds, site->expression_context);

    ExecClearTuple(site->healed_row);
    ResetExprContext(site->expression_context);
    return !stays;
}

/* COPY would quote the line to the client, and so to a job's log. Its number stays. */
static void
hide_line_of_copy(void)
{
    for (ErrorContextCallback *frame = error_context_stack; frame; frame = frame->previous)
        if (frame->callback == CopyFromErrorCallback)
            ((CopyFromState) frame->arg)->line_buf_valid = false;
}

static void
raise_unrepairable(const Site *site, const TriggerData *event, const Record *record)
{
    const ParseResult *parse = &record->ruling->parse;
    const char *cause = ruling_diagnose(record->contract, record->ruling)->cause;
    Form_pg_attribute column =
        TupleDescAttr(RelationGetDescr(event->tg_relation), site->attachment->source - 1);

    if (parse->cause != nullptr)
        cause = psprintf("%s at line %d, column %d: %s", cause, parse->line, parse->column,
                         parse->detail);
    ruling_send_on_rollback(record->contract, record->ruling);
    hide_line_of_copy();
    ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
            errmsg("value in column \"%s\" does not match schema \"%s\"", NameStr(column->attname),
                   site->attachment->schema_id),
            errdetail_internal("%s", cause),
            parse->cause != nullptr ? errhint("heal_parse() shows how the text was read.")
                                    : errhint("heal_explain() shows what was tried."),
            errtablecol(event->tg_relation, site->attachment->source), errhidevalues());
}

/* Logs the payload of a row that is stored, or else holds the row. */
static void
record_row(Site *site, Relation table, Record *record, HeapTuple stored, TupleTableSlot *row)
{
    if (site->probe == nullptr)
        prepare_to_record(site, table);
    if (stored == nullptr) {
        record->outcome = "held";
        record->row.row_values = row_values_text(site->probe, row);
        key_probe_describe(site->probe, row, &record->row);
    } else {
        record->row.row_key = key_probe_text(site->probe, row);
    }
    controller_record(&site->door, record);
}

/* The row as it is to be stored, or NULL when it is to be held. */
static HeapTuple
settle(Site *site, const TriggerData *event, Record *record, HeapTuple tuple, bool may_hold)
{
    const Attachment *attachment = site->attachment;

    if (record->ruling->outcome.verdict != VERDICT_HELD) {
        HeapTuple healed =
            with_value(tuple, event->tg_relation, attachment->target,
                       attachment_stored_value(attachment, record->arrival, record->ruling));

        return may_hold && leaves_partition(site, event->tg_relation, healed) ? nullptr : healed;
    }
    if (!may_hold)
        raise_unrepairable(site, event, record);
    if (attachment->on_failure == ON_FAILURE_HOLD)
        return nullptr;
    record->outcome = "kept";
    return tuple;
}

/* An upsert fires this trigger for the insert, and again for the update with what that left. */
static HeapTuple
repeat_for_upsert(Site *site, const TriggerData *event, HeapTuple tuple, AttrNumber column,
                  Datum value)
{
    if (site->last_logged == 0 || column != site->attachment->source ||
        !datum_image_eq(site->last_logged, value, false, -1))
        return nullptr;
    return column == site->attachment->target
               ? tuple
               : with_value(tuple, event->tg_relation, site->attachment->target, site->last_target);
}

static Datum
copy_of_column(HeapTuple tuple, Relation table, AttrNumber column, Datum old_copy)
{
    bool is_null;
    Datum value = heap_getattr(tuple, column, RelationGetDescr(table), &is_null);

    if (old_copy != 0)
        pfree(DatumGetPointer(old_copy));
    return is_null ? 0 : datumCopy(value, false, -1);
}

static void
remember_for_upsert(Site *site, Relation table, HeapTuple stored)
{
    MemoryContext previous = MemoryContextSwitchTo(site->context);

    site->last_logged = copy_of_column(stored, table, site->attachment->source, site->last_logged);
    if (site->attachment->target != site->attachment->source)
        site->last_target =
            copy_of_column(stored, table, site->attachment->target, site->last_target);
    MemoryContextSwitchTo(previous);
}

SQL_FUNCTION(selfheal_heal_row)
{
    const TriggerData *event = (TriggerData *) fcinfo->context;

    if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(event->tg_event) ||
        !TRIGGER_FIRED_BEFORE(event->tg_event) || TRIGGER_FIRED_BY_DELETE(event->tg_event))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("selfheal.heal_row() must fire before each inserted or updated row"),
                errhint("Let heal_attach() make the trigger."));

    Site *site = fcinfo->flinfo->fn_extra ? fcinfo->flinfo->fn_extra : open_site(fcinfo, event);
    const Attachment *attachment = site->attachment;
    bool is_update = TRIGGER_FIRED_BY_UPDATE(event->tg_event);
    HeapTuple tuple = is_update ? event->tg_newtuple : event->tg_trigtuple;
    TupleTableSlot *row = is_update ? event->tg_newslot : event->tg_trigslot;
    AttrNumber column = arriving_column(attachment, event, row);
    bool is_null;

    if (column == InvalidAttrNumber || attachment_is_bypassed(attachment))
        return PointerGetDatum(tuple);

    bool is_updating = writer_is_updating(&site->writer, event);
    bool is_second_pass = is_update && !is_updating;

    /* A row that moves has been through this trigger in its old partition, if it needed to. */
    if (is_updating && !is_update && site->covers_all_partitions)
        return PointerGetDatum(tuple);

    Datum value = slot_getattr(row, column, &is_null);
    HeapTuple stored =
        is_second_pass ? repeat_for_upsert(site, event, tuple, column, value) : nullptr;

    if (stored != nullptr)
        return PointerGetDatum(stored);

    Ruling ruling;
    Record record = {.ruling = &ruling};

    if (column == attachment->source && attachment->source_type != JSONBOID)
        record.arrival.raw_text = DatumGetTextP(value);
    else
        record.arrival.payload = jsonb_from_datum(value);
    record.contract = registry_acquire_at(&site->contract_memo, site->context, site->schema_id);
    controller_judge(record.contract, record.arrival, &ruling);

    bool is_clean = ruling.outcome.verdict == VERDICT_CLEAN;
    bool is_new_row = !is_update && !is_updating;

    stored = is_clean && column == attachment->target
                 ? tuple
                 : settle(site, event, &record, tuple,
                          is_new_row && attachment->on_failure != ON_FAILURE_ERROR);
    if (is_clean && stored != nullptr) {
        if (!is_second_pass && !site->has_counted_rows)
            controller_count(&site->door, record.contract, &ruling);
    } else {
        record_row(site, event->tg_relation, &record, stored, row);
        /* A payload that was repaired in place is clean the second time, and needs no memory. */
        if (stored != nullptr && is_new_row &&
            (ruling.outcome.verdict != VERDICT_REPAIRED || column != attachment->target))
            remember_for_upsert(site, event->tg_relation, stored);
    }
    registry_release();
    return PointerGetDatum(stored);
}
