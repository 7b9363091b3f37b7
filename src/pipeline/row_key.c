/* Notes a held row's key and what the table had under it, so release can tell older from later. */
#include "compat.h"

#include "access/genam.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "common/hashfn.h"
#include "json/compare.h"
#include "pipeline/row_key.h"
#include "pipeline/row_text.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

struct KeyProbe {
    Oid table;
    Attachment attachment;
    bool key_is_generated;
    RowPrinter *key_printer;
    RowPrinter *values_printer;
    Oid index; /* a btree that starts with the key, or InvalidOid */
    AttrNumber index_columns[INDEX_MAX_KEYS];
    ScanKey scan_keys;
};

static int
other_columns(TupleDesc shape, const Attachment *attachment, AttrNumber *columns)
{
    int count = 0;

    for (int number = 1; number <= shape->natts; number++) {
        Form_pg_attribute column = TupleDescAttr(shape, number - 1);

        if (!column->attisdropped && !column->attgenerated && number != attachment->source &&
            number != attachment->target)
            columns[count++] = (AttrNumber) number;
    }
    return count;
}

ArrayType *
row_column_names(Relation table, const Attachment *attachment)
{
    TupleDesc shape = RelationGetDescr(table);
    AttrNumber columns[MaxHeapAttributeNumber];
    int count = other_columns(shape, attachment, columns);
    Datum *names = palloc(sizeof(Datum) * count);

    for (int i = 0; i < count; i++)
        names[i] = CStringGetTextDatum(NameStr(TupleDescAttr(shape, columns[i] - 1)->attname));
    return construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT);
}

static bool
index_starts_with_key(Relation index, const Attachment *attachment)
{
    if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
        index->rd_index->indnkeyatts < attachment->key_count ||
        RelationGetIndexPredicate(index) != NIL)
        return false;
    for (int part = 0; part < attachment->key_count; part++) {
        bool found = false;

        for (int i = 0; i < attachment->key_count; i++)
            found |= index->rd_index->indkey.values[i] == attachment->key[part];
        if (!found)
            return false;
    }
    return true;
}

/* The index is returned open. */
static Relation
find_key_index(Relation table, const Attachment *attachment, bool must_be_unique)
{
    ListCell *cell;

    foreach (cell, RelationGetIndexList(table)) {
        Relation index = index_open(lfirst_oid(cell), AccessShareLock);
        bool is_unique =
            index->rd_index->indisunique && index->rd_index->indnkeyatts == attachment->key_count;

        if (index_starts_with_key(index, attachment) && (is_unique || !must_be_unique))
            return index;
        index_close(index, AccessShareLock);
    }
    return nullptr;
}

bool
key_is_unique(Relation table, const Attachment *attachment)
{
    Relation index = find_key_index(table, attachment, true);

    if (index == nullptr)
        return false;
    index_close(index, AccessShareLock);
    return true;
}

static void
choose_index(KeyProbe *probe, Relation table)
{
    /* Only a unique key is sure to keep all its rows in one partition. */
    Relation index = find_key_index(table, &probe->attachment, table->rd_rel->relispartition);

    if (index == nullptr)
        return;
    probe->index = RelationGetRelid(index);
    probe->scan_keys = palloc(sizeof(ScanKeyData) * probe->attachment.key_count);
    for (int i = 0; i < probe->attachment.key_count; i++) {
        Oid type = index->rd_opcintype[i];
        Oid equals = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);

        probe->index_columns[i] = index->rd_index->indkey.values[i];
        ScanKeyEntryInitialize(&probe->scan_keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber,
                               InvalidOid, index->rd_indcollation[i], get_opcode(equals), 0);
    }
    index_close(index, NoLock);
}

KeyProbe *
key_probe_create(Relation table, const Attachment *attachment)
{
    KeyProbe *probe = palloc0(sizeof(KeyProbe));
    TupleDesc shape = RelationGetDescr(table);
    AttrNumber columns[MaxHeapAttributeNumber];
    int count = other_columns(shape, attachment, columns);

    probe->table = RelationGetRelid(table);
    probe->attachment = *attachment;
    probe->values_printer = row_printer_create(shape, columns, count);
    probe->key_printer = row_printer_create(shape, attachment->key, attachment->key_count);
    for (int i = 0; i < attachment->key_count; i++)
        probe->key_is_generated |= TupleDescAttr(shape, attachment->key[i] - 1)->attgenerated != 0;
    if (attachment->key_count > 0 && table->rd_rel->relkind == RELKIND_RELATION)
        choose_index(probe, table);
    return probe;
}

ArrayType *
row_values_text(KeyProbe *probe, TupleTableSlot *row)
{
    return row_printer_print(probe->values_printer, row);
}

static bool
key_is_complete(const KeyProbe *probe, TupleTableSlot *row)
{
    for (int i = 0; i < probe->attachment.key_count; i++)
        if (slot_attisnull(row, probe->attachment.key[i]))
            return false;
    return probe->attachment.key_count > 0;
}

ArrayType *
key_probe_stored_text(KeyProbe *probe, TupleTableSlot *row)
{
    return key_is_complete(probe, row) ? row_printer_print(probe->key_printer, row) : nullptr;
}

ArrayType *
key_probe_text(KeyProbe *probe, TupleTableSlot *row)
{
    return probe->key_is_generated ? nullptr : key_probe_stored_text(probe, row);
}

int64
key_text_hash(const ArrayType *key)
{
    /* Arrays are built with zeroed padding, so equal keys have equal bytes. */
    return (int64) hash_bytes_extended((const unsigned char *) key, (int) VARSIZE(key), 0);
}

/* Text is hashed as the JSON that it holds, so that a change of the column's type changes nothing.
 */
static uint64
hash_of_text(const text *stored)
{
    JValue string = jvalue_string(VARDATA(stored), VARSIZE(stored) - VARHDRSZ);
    ParseResult parsed;

    parse_document(string.data, string.length, (ParseOptions){}, &parsed);
    return jvalue_hash(parsed.value ? jvalue_root(parsed.value) : string);
}

int64
stored_payload_hash(const Attachment *attachment, Datum value, bool is_null)
{
    if (is_null)
        return 1;

    struct varlena *stored = PG_DETOAST_DATUM(value);
    bool is_jsonb = attachment->source_type == JSONBOID || attachment->target != attachment->source;
    uint64 hash = is_jsonb ? jvalue_hash(jvalue_root((Jsonb *) stored)) : hash_of_text(stored);

    if (PointerGetDatum(stored) != value)
        pfree(stored);
    return (int64) (hash | 1);
}

/* SnapshotSelf shows what the running statement has inserted, which the statement's own hides. */
static void
look_up_prior(KeyProbe *probe, TupleTableSlot *row, RowFacts *facts)
{
    int key_count = probe->attachment.key_count;
    Relation table = RelationIdGetRelation(probe->table);
    Relation index = index_open(probe->index, AccessShareLock);
    TupleTableSlot *prior = table_slot_create(table, nullptr);
    IndexScanDesc scan = index_begin_plain_scan(table, index, SnapshotSelf, key_count);
    bool is_null;

    for (int i = 0; i < key_count; i++)
        probe->scan_keys[i].sk_argument = slot_getattr(row, probe->index_columns[i], &is_null);
    index_rescan(scan, probe->scan_keys, key_count, nullptr, 0);
    facts->prior_known = true;
    if (index_getnext_slot(scan, ForwardScanDirection, prior)) {
        Datum payload = slot_getattr(prior, probe->attachment.target, &is_null);
        int64 hash = stored_payload_hash(&probe->attachment, payload, is_null);
        Datum xmin = slot_getsysattr(prior, MinTransactionIdAttributeNumber, &is_null);

        if (index_getnext_slot(scan, ForwardScanDirection, prior))
            facts->prior_known = false;
        else {
            facts->prior_hash = hash;
            facts->prior_xid = DatumGetTransactionId(xmin);
        }
    }
    index_endscan(scan);
    ExecDropSingleTupleTableSlot(prior);
    index_close(index, NoLock);
    RelationClose(table);
}

void
key_probe_describe(KeyProbe *probe, TupleTableSlot *row, RowFacts *facts)
{
    facts->prior_known = false;
    facts->prior_hash = 0;
    /* Failing a look-up, this is known: every transaction before this one had already ended. */
    facts->prior_xid = TransactionXmin;
    if (OidIsValid(probe->index) && !probe->key_is_generated && key_is_complete(probe, row))
        look_up_prior(probe, row, facts);
}
