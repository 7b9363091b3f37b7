/* Reads settled records with their originals, for heal_redo(). */
#include "compat.h"

#include "utils/memutils.h"

#include "store/history.h"

constexpr Size BYTES_PER_PAGE = 8 * 1024 * 1024;

enum EntryColumn {
    ENTRY_ID,
    ENTRY_GROUP_ID,
    ENTRY_IS_TAINTED,
    ENTRY_BATCH_ID,
    ENTRY_SLOT,
    ENTRY_REF,
    ENTRY_ROW_KEY
};

struct History {
    MemoryContext context; /* of the entries and their groups */
    SqlRows entries;
    int next;
    PastGroup **groups; /* one for each entry */
};

typedef struct Originals {
    int64 batch_id;
    bool is_spared;
    int count;
    Datum *payloads;
    Datum *raw_texts;
} Originals;

History *
history_open(const char *schema_id, SqlArg mapping_id)
{
    History *history = palloc0(sizeof(History));

    history->context =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal history", ALLOCSET_DEFAULT_SIZES);
    /* In the order in which originals are stored, so that each batch is unpacked once. */
    sql_run("DECLARE selfheal_history NO SCROLL CURSOR FOR "
            "SELECT e.id, e.group_id, g.is_tainted, e.batch_id, e.slot::bigint, e.ref, e.row_key "
            "FROM selfheal.groups_to_redo($1, $2) AS g "
            "JOIN selfheal.log_entry AS e ON e.group_id = g.id ORDER BY e.batch_id, e.slot",
            arg_text(schema_id), mapping_id);
    return history;
}

static PastGroup *
group_from_row(SqlRows rows, int row)
{
    const int first = PROVENANCE_COLUMN_COUNT;
    PastGroup *group = palloc(sizeof(PastGroup));

    *group = (PastGroup){.provenance = provenance_from_row(rows, row),
                         .id = sql_int(rows, row, first),
                         .schema_ref = sql_text(rows, row, first + 1),
                         .exact_schema_ref = sql_text(rows, row, first + 2),
                         .changes = sql_jsonb(rows, row, first + 3),
                         .was_kept = sql_bool(rows, row, first + 4),
                         .is_unsolved = sql_bool(rows, row, first + 5),
                         .table = DatumGetObjectId(sql_datum(rows, row, first + 6)),
                         .was_left_out = sql_bool(rows, row, first + 7)};
    group->provenance.redo_by = nullptr;
    return group;
}

static void
read_groups(History *history)
{
    SqlRows entries = history->entries;
    int64 *ids = palloc(sizeof(int64) * entries.count);

    for (int i = 0; i < entries.count; i++)
        ids[i] = sql_int(entries, i, ENTRY_GROUP_ID);

    SqlRows rows = sql_run(
        "WITH a AS MATERIALIZED (SELECT attachment, relation FROM selfheal.attachments), "
        "wanted AS (SELECT id, array_agg(n::int) AS positions "
        "           FROM unnest($1) WITH ORDINALITY AS u (id, n) GROUP BY id) "
        "SELECT " PROVENANCE_COLUMNS ", g.id, " SCHEMA_REF_COLUMN ", "
        "  g.schema_id || '@' || g.schema_version, g.changes, g.outcome = 'kept', "
        "  g.symptoms IS NOT NULL, a.relation, g.outcome IN ('superseded', 'skipped'), "
        "  wanted.positions "
        "FROM wanted JOIN selfheal.record_group AS g USING (id) LEFT JOIN a USING (attachment)",
        arg_ints(ids, entries.count));

    history->groups = palloc0(sizeof(PastGroup *) * entries.count);
    for (int i = 0; i < rows.count; i++) {
        PastGroup *group = group_from_row(rows, i);
        Datum *positions;
        int count;

        deconstruct_array(DatumGetArrayTypeP(sql_datum(rows, i, rows.width - 1)), INT4OID,
                          sizeof(int32), true, TYPALIGN_INT, &positions, nullptr, &count);
        group->is_tainted = sql_bool(entries, DatumGetInt32(positions[0]) - 1, ENTRY_IS_TAINTED);
        for (int j = 0; j < count; j++)
            history->groups[DatumGetInt32(positions[j]) - 1] = group;
    }
}

static void
fetch_entries(History *history)
{
    MemoryContextReset(history->context);

    MemoryContext previous = MemoryContextSwitchTo(history->context);

    history->entries = sql_run("FETCH 1000 FROM selfheal_history");
    history->next = 0;
    read_groups(history);
    MemoryContextSwitchTo(previous);
}

/* Null items read as 0. */
static Datum *
array_items(Datum array, Oid type, int *count)
{
    Datum *items;
    bool *nulls;

    deconstruct_array(DatumGetArrayTypeP(array), type, -1, false, TYPALIGN_INT, &items, &nulls,
                      count);
    return items;
}

static Originals
read_originals(int64 batch_id, Size *bytes)
{
    SqlRows rows = sql_run("SELECT payloads, raw_texts, spared_by <> '{}' "
                           "FROM selfheal.original_batch WHERE id = $1",
                           arg_int(batch_id));
    Originals originals = {.batch_id = batch_id};
    int text_count;

    if (rows.count == 0)
        return originals;
    *bytes += VARSIZE(DatumGetPointer(sql_datum(rows, 0, 0))) +
              VARSIZE(DatumGetPointer(sql_datum(rows, 0, 1)));
    originals.is_spared = sql_bool(rows, 0, 2);
    originals.payloads = array_items(sql_datum(rows, 0, 0), JSONBOID, &originals.count);
    originals.raw_texts = array_items(sql_datum(rows, 0, 1), TEXTOID, &text_count);
    originals.count = Min(originals.count, text_count);
    return originals;
}

static bool
share_a_table(const PastGroup *a, const PastGroup *b)
{
    return a->table == b->table &&
           (!OidIsValid(a->table) ||
            memcmp(a->provenance.attachment, b->provenance.attachment, UUID_LEN) == 0);
}

static List *
next_page(History *history)
{
    SqlRows entries = history->entries;
    Originals originals = {};
    List *page = NIL;
    Size bytes = 0;

    for (; history->next < entries.count; history->next++) {
        int row = history->next;
        PastGroup *group = history->groups[row];
        int64 batch_id = sql_int(entries, row, ENTRY_BATCH_ID);
        int64 slot = sql_int(entries, row, ENTRY_SLOT) - 1;

        /* Retention may have removed it since the cursor was opened. */
        if (group == nullptr)
            continue;
        if (page != NIL && (!share_a_table(group, ((PastRecord *) linitial(page))->group) ||
                            (bytes >= BYTES_PER_PAGE && batch_id != originals.batch_id)))
            break;
        if (batch_id != originals.batch_id)
            originals = read_originals(batch_id, &bytes);

        PastRecord *record = palloc0(sizeof(PastRecord));

        record->id = sql_int(entries, row, ENTRY_ID);
        record->group = group;
        /* Retention lets a spared batch go only once its records have moved out of it. */
        if (!originals.is_spared)
            record->place = (OriginalPlace){batch_id, (int) slot + 1};
        record->ref = (text *) DatumGetPointer(sql_datum(entries, row, ENTRY_REF));
        record->row_key = (ArrayType *) DatumGetPointer(sql_datum(entries, row, ENTRY_ROW_KEY));
        if (slot >= 0 && slot < originals.count)
            record->original = (Arrival){(Jsonb *) DatumGetPointer(originals.payloads[slot]),
                                         (text *) DatumGetPointer(originals.raw_texts[slot])};
        group->replayer = nullptr;
        page = lappend(page, record);
    }
    return page;
}

List *
history_next(History *history)
{
    List *page = next_page(history);

    while (page == NIL) {
        fetch_entries(history);
        if (history->entries.count == 0)
            break;
        page = next_page(history);
    }
    return page;
}

void
history_remove(const List *records)
{
    int count = list_length(records);
    int64 *ids = palloc(sizeof(int64) * count);
    int64 *group_ids = palloc(sizeof(int64) * count);

    for (int i = 0; i < count; i++) {
        const PastRecord *record = list_nth(records, i);

        ids[i] = record->id;
        group_ids[i] = record->group->id;
    }
    sql_run("SELECT selfheal.remove_entries($1, $2)", arg_ints(ids, count),
            arg_ints(group_ids, count));
}

void
history_close(History *history)
{
    sql_run("CLOSE selfheal_history");
    MemoryContextDelete(history->context);
}
