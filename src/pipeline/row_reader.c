/* Makes rows of an attached table, as it is now, from what was kept of them as text. */
#include "compat.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "pipeline/row_reader.h"

typedef struct ColumnInput {
    int number; /* 0 for a value that has no column any more */
    FmgrInfo function;
    Oid parameter;
    int32 modifier;
} ColumnInput;

static int
split_texts(const ArrayType *array, Datum **items, bool **nulls)
{
    int count = 0;

    if (array != nullptr)
        deconstruct_array(unconstify(ArrayType *, array), TEXTOID, -1, false, TYPALIGN_INT, items,
                          nulls, &count);
    return count;
}

bool
column_is_numbered(Relation table, AttrNumber column)
{
    if (TupleDescAttr(RelationGetDescr(table), column - 1)->attidentity)
        return true;

    Node *fallback = strip_implicit_coercions(build_column_default(table, column));

    return fallback != nullptr && IsA(fallback, FuncExpr) &&
           ((FuncExpr *) fallback)->funcid == F_NEXTVAL;
}

static void
add_input(RowReader *reader, ColumnInput *input, const char *name, const Bitmapset *primary_key)
{
    Relation table = reader->target->table;
    const Attachment *attachment = reader->target->attachment;
    int number = attnameAttNum(table, name, false);

    if (number == InvalidAttrNumber)
        reader->missing_column = name;
    if (number == InvalidAttrNumber || number == attachment->source || number == attachment->target)
        return;

    Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), number - 1);
    Oid function;

    getTypeInputInfo(column->atttypid, &function, &input->parameter);
    fmgr_info(function, &input->function);
    input->number = number;
    input->modifier = column->atttypmod;
    if (column->attgenerated)
        return;
    reader->insert_columns = lappend_int(reader->insert_columns, number);
    if (!list_member_int(reader->key_columns, number) &&
        !bms_is_member(number - FirstLowInvalidHeapAttributeNumber, primary_key) &&
        !column_is_numbered(table, (AttrNumber) number))
        reader->update_columns = lappend_int(reader->update_columns, number);
}

RowReader *
row_reader_create(const Target *target, const ArrayType *column_names)
{
    RowReader *reader = palloc0(sizeof(RowReader));
    const Attachment *attachment = target->attachment;
    Bitmapset *primary_key =
        RelationGetIndexAttrBitmap(target->table, INDEX_ATTR_BITMAP_PRIMARY_KEY);
    Datum *names = nullptr;
    bool *dropped = nullptr;

    reader->target = target;
    reader->shape = CreateTupleDescCopy(RelationGetDescr(target->table));
    for (int i = 0; i < attachment->key_count; i++) {
        AttrNumber part = attachment->key[i];

        reader->key_columns = lappend_int(reader->key_columns, part);
        if (TupleDescAttr(RelationGetDescr(target->table), part - 1)->attgenerated)
            reader->generators[i] = ExecInitExpr(
                expression_planner((Expr *) build_column_default(target->table, part)), nullptr);
        reader->key_is_generated |= reader->generators[i] != nullptr;
    }
    reader->insert_columns =
        list_append_unique_int(list_make1_int(attachment->target), attachment->source);
    reader->update_columns = list_copy(reader->insert_columns);
    reader->value_count = split_texts(column_names, &names, &dropped);
    reader->inputs = palloc0(sizeof(ColumnInput) * reader->value_count);
    for (int i = 0; i < reader->value_count; i++)
        if (!dropped[i])
            add_input(reader, &reader->inputs[i], TextDatumGetCString(names[i]), primary_key);
    reader->expression_context = CreateStandaloneExprContext();
    return reader;
}

/* What a column that feeds into_column had: the arrival, unless its type has changed since. */
static const void *
source_value(const Attachment *attachment, Arrival arrival, Datum stored)
{
    if (attachment->source_type != JSONBOID)
        return arrival.raw_text;
    return arrival.payload ? (const void *) arrival.payload : DatumGetPointer(stored);
}

static void
set_column(TupleTableSlot *row, int number, Datum value, bool is_null)
{
    row->tts_values[number - 1] = value;
    row->tts_isnull[number - 1] = is_null;
}

TupleTableSlot *
row_reader_read(RowReader *reader, const ArrayType *values, Arrival arrival, Datum stored)
{
    const Attachment *attachment = reader->target->attachment;
    TupleTableSlot *row = MakeTupleTableSlot(reader->shape, &TTSOpsVirtual);
    const void *source = source_value(attachment, arrival, stored);
    Datum *texts = nullptr;
    bool *nulls = nullptr;
    int count = split_texts(values, &texts, &nulls);

    ExecStoreAllNullTuple(row);
    for (int i = 0; i < Min(count, reader->value_count); i++) {
        ColumnInput *input = &reader->inputs[i];

        if (input->number != 0)
            set_column(row, input->number,
                       InputFunctionCall(&input->function,
                                         nulls[i] ? nullptr : TextDatumGetCString(texts[i]),
                                         input->parameter, input->modifier),
                       nulls[i]);
    }
    set_column(row, attachment->source, PointerGetDatum(source), source == nullptr);
    set_column(row, attachment->target, stored, stored == 0);
    reader->expression_context->ecxt_scantuple = row;
    for (int i = 0; i < attachment->key_count; i++) {
        int position = attachment->key[i] - 1;

        if (reader->generators[i] != nullptr && row->tts_isnull[position])
            row->tts_values[position] = ExecEvalExpr(
                reader->generators[i], reader->expression_context, &row->tts_isnull[position]);
    }
    return row;
}
