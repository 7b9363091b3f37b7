/* Collects log entries, originals and held records, and writes them in bulk. */
#include "compat.h"

#include "access/xact.h"
#include "commands/sequence.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "store/appender.h"
#include "store/journal_parts.h"

/* Enough for originals to compress well together, and little to unpack for one of them. */
constexpr Size BYTES_PER_WRITE = 256 * 1024;
/* Room for that and its copies, kept through a long load so that its pages are faulted in once. */
#define BULK_MEMORY (8 * BYTES_PER_WRITE)
constexpr int ROW_OVERHEAD_BYTES = 256;
constexpr int GROUPS_PER_WRITE = 512;
/* Keeps the work on any one group short. */
constexpr int ROWS_PER_GROUP = 10000;

typedef struct Original {
    int64 record_id;
    const void *payload;
    const void *raw_text;
} Original;

int64
next_id(const char *sequence)
{
    return nextval_internal(own_relation(sequence), false);
}

Journal *
journal_open(MemoryContext parent)
{
    MemoryContext context =
        AllocSetContextCreate(parent, "selfheal journal", ALLOCSET_DEFAULT_SIZES);
    Journal *journal = MemoryContextAllocZero(context, sizeof(Journal));

    journal->context = context;
    journal->record_sequence = own_relation("record_id");
    journal->group_context =
        AllocSetContextCreate(context, "selfheal groups", ALLOCSET_DEFAULT_SIZES);
    journal->row_context = AllocSetContextCreate(context, "selfheal rows", ALLOCSET_DEFAULT_SIZES);
    return journal;
}

Section *
journal_section(Journal *journal, const Contract *contract)
{
    Section *section = journal->last_section;

    for (int i = 0; section == nullptr || strcmp(section->schema_id, contract->schema_id) != 0;
         i++) {
        if (i == list_length(journal->sections)) {
            MemoryContext previous = MemoryContextSwitchTo(journal->context);

            section = palloc0(sizeof(Section));
            section->schema_id = pstrdup(contract->schema_id);
            journal->sections = lappend(journal->sections, section);
            MemoryContextSwitchTo(previous);
        }
        section = list_nth(journal->sections, i);
    }
    return journal->last_section = section;
}

static const void *
keep(Journal *journal, const void *varlena)
{
    if (varlena == nullptr)
        return nullptr;

    Size size = VARSIZE_ANY(varlena);

    journal->row_bytes += size;
    return memcpy(palloc(size), varlena, size);
}

static SqlArg *
copy_row(const SqlArg *values, size_t size)
{
    return memcpy(palloc(size), values, size);
}

static const char *const held_columns[] = {"id",        "group_id", "corrected", "prior_hash",
                                           "prior_xid", "ref",      "note",      "row_values",
                                           "payload",   "raw_text", nullptr};

static void
add_held(Journal *journal, const Record *record, int64 id, const Group *group)
{
    const RowFacts *row = &record->row;
    const ParseResult *parse = &record->ruling->parse;
    const char *note = row->note;

    if (note == nullptr && parse->cause != nullptr)
        note = psprintf("line %d, column %d: %s", parse->line, parse->column, parse->detail);

    SqlArg values[] = {
        arg_int(id),
        arg_int(group->id),
        arg_pointer(JSONBOID, keep(journal, row->corrected)),
        {INT8OID, Int64GetDatum(row->prior_hash), !row->prior_known},
        {XIDOID, TransactionIdGetDatum(row->prior_xid), !TransactionIdIsValid(row->prior_xid)},
        arg_pointer(TEXTOID, keep(journal, record->ref)),
        arg_text(note),
        arg_pointer(TEXTARRAYOID, keep(journal, row->row_values)),
        arg_pointer(JSONBOID, keep(journal, record->arrival.payload)),
        arg_pointer(TEXTOID, keep(journal, record->arrival.raw_text)),
    };

    journal->held = lappend(journal->held, copy_row(values, sizeof(values)));
}

static const char *const entry_columns[] = {"id",  "group_id", "batch_id", "slot",
                                            "ref", "row_key",  nullptr};

static void
spare_batch(OpenBatch *batch, const Group *group)
{
    for (int i = 0; i < group->spared_count; i++) {
        int known = 0;

        while (known < batch->spared_count && batch->spared_by[known] != group->spared_by[i])
            known++;
        if (known < batch->spared_count)
            continue;

        Size size = sizeof(int64) * ++batch->spared_count;

        batch->spared_by = known ? repalloc(batch->spared_by, size) : palloc(size);
        batch->spared_by[known] = group->spared_by[i];
    }
}

static OriginalPlace
add_original(Journal *journal, const Record *record, int64 id, const Group *group)
{
    OpenBatch *batch = &group->section->batches[group->spared_count > 0];
    Original *original = palloc(sizeof(Original));

    if (batch->id == 0)
        batch->id = next_id("original_batch_id_seq");
    *original = (Original){id, keep(journal, record->arrival.payload),
                           keep(journal, record->arrival.raw_text)};
    batch->originals = lappend(batch->originals, original);
    spare_batch(batch, group);
    return (OriginalPlace){batch->id, list_length(batch->originals)};
}

static void
add_entry(Journal *journal, const Record *record, int64 id, const Group *group)
{
    OriginalPlace place = record->place.batch_id != 0 && group->spared_count == 0
                              ? record->place
                              : add_original(journal, record, id, group);
    SqlArg values[] = {
        arg_int(id),
        arg_int(group->id),
        arg_int(place.batch_id),
        {INT4OID, Int32GetDatum(place.slot), false},
        arg_pointer(TEXTOID, keep(journal, record->ref)),
        arg_pointer(TEXTARRAYOID, keep(journal, record->row.row_key)),
    };

    journal->entries = lappend(journal->entries, copy_row(values, sizeof(values)));
}

static SqlArg
array_of_originals(const List *originals, Oid type)
{
    int count = list_length(originals);
    int lower_bound = 1;
    Datum *items = palloc(sizeof(Datum) * count);
    bool *nulls = palloc(sizeof(bool) * count);

    for (int i = 0; i < count; i++) {
        const Original *original = list_nth(originals, i);
        const void *item = type == JSONBOID ? original->payload : original->raw_text;

        /* Items of an array have full-length headers. */
        items[i] = item ? PointerGetDatum(PG_DETOAST_DATUM(PointerGetDatum(item))) : 0;
        nulls[i] = item == nullptr;
    }
    return arg_pointer(ANYARRAYOID, construct_md_array(items, nulls, 1, &count, &lower_bound, type,
                                                       -1, false, TYPALIGN_INT));
}

static void
write_batch(const Section *section, OpenBatch *batch)
{
    static const char *const columns[] = {"id",         "schema_id", "stored_at", "spared_by",
                                          "record_ids", "payloads",  "raw_texts", nullptr};
    int count = list_length(batch->originals);

    if (count == 0)
        return;

    int64 *ids = palloc(sizeof(int64) * count);

    for (int i = 0; i < count; i++)
        ids[i] = ((Original *) list_nth(batch->originals, i))->record_id;
    append_row("original_batch", columns,
               (SqlArg[]){arg_int(batch->id), arg_text(section->schema_id),
                          arg_time(GetCurrentStatementStartTimestamp()),
                          arg_ints(batch->spared_by, batch->spared_count), arg_ints(ids, count),
                          array_of_originals(batch->originals, JSONBOID),
                          array_of_originals(batch->originals, TEXTOID)});
    *batch = (OpenBatch){};
}

static void
write_list(const char *table, const char *const *columns, const List *rows)
{
    if (rows == NIL)
        return;

    Appender *appender = appender_open(table, columns);

    for (int i = 0; i < list_length(rows); i++)
        appender_add(appender, list_nth(rows, i));
    appender_close(appender);
}

static void
write_rows(Journal *journal)
{
    MemoryContext previous = MemoryContextSwitchTo(journal->row_context);
    ListCell *cell;

    write_list("held_record", held_columns, journal->held);
    write_list("log_entry", entry_columns, journal->entries);
    foreach (cell, journal->sections) {
        Section *section = lfirst(cell);

        write_batch(section, &section->batches[false]);
        write_batch(section, &section->batches[true]);
    }
    MemoryContextSwitchTo(previous);
    MemoryContextReset(journal->row_context);
    journal->held = NIL;
    journal->entries = NIL;
    journal->row_bytes = 0;
}

void
journal_add(Journal *journal, const Record *record)
{
    Group *group = journal_group(journal, record);
    MemoryContext previous = MemoryContextSwitchTo(journal->row_context);
    int64 id = record->id != 0 ? record->id : nextval_internal(journal->record_sequence, false);

    if (strcmp(record->outcome, "held") == 0)
        add_held(journal, record, id, group);
    else
        add_entry(journal, record, id, group);
    MemoryContextSwitchTo(previous);
    group->first_record = group->row_count++ == 0 ? id : Min(group->first_record, id);
    group->last_record = Max(group->last_record, id);
    journal->row_bytes += ROW_OVERHEAD_BYTES;
    if (group->row_count == ROWS_PER_GROUP ||
        hash_get_num_entries(journal->groups) >= GROUPS_PER_WRITE)
        journal_write_groups(journal);
    if (journal->row_bytes < BYTES_PER_WRITE)
        return;
    write_rows(journal);
    if (!IsA(journal->row_context, GenerationContext))
        journal->row_context = GenerationContextCreate(journal->context, "selfheal bulk rows",
                                                       BULK_MEMORY, BULK_MEMORY, 4 * BULK_MEMORY);
}

void
journal_close(Journal *journal)
{
    ListCell *cell;

    journal_write_groups(journal);
    write_rows(journal);

    MemoryContext previous = MemoryContextSwitchTo(journal->context);

    foreach (cell, journal->sections)
        journal_write_learned(lfirst(cell));
    MemoryContextSwitchTo(previous);
    MemoryContextDelete(journal->context);
}
