/*
 * The statements that release and heal_redo() run on an attached table. They name every table and
 * operator in full, because users' triggers need the search_path that they usually have.
 */
#include "compat.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/typcache.h"

#include "pipeline/target.h"
#include "store/sql.h"

/* Batches are bounded, so a set never has to spill. */
constexpr int ROW_SET_KILOBYTES = 1024 * 1024;

Target *
target_open(Oid table_id, const pg_uuid_t *attachment_id)
{
    Relation table = try_relation_open(table_id, NoLock);

    if (table == nullptr)
        return nullptr;

    Attachment *attachment = attachment_find(table, attachment_id);

    if (attachment == nullptr) {
        relation_close(table, NoLock);
        return nullptr;
    }

    Target *target = palloc(sizeof(Target));

    *target = (Target){table, attachment, key_probe_create(table, attachment),
                       quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
                                                  RelationGetRelationName(table)),
                       attachment->key_count > 0 && key_is_unique(table, attachment)};
    return target;
}

void
target_close(Target *target)
{
    relation_close(target->table, NoLock);
}

bool
target_is_referenced(const Target *target)
{
    const TriggerDesc *triggers = target->table->trigdesc;

    for (int i = 0; i < triggers->numtriggers; i++)
        if (RI_FKey_trigger_type(triggers->triggers[i].tgfoid) == RI_TRIGGER_PK)
            return true;
    return false;
}

RoleSwitch
role_enter_as_at_login(Oid role)
{
    if (role == GetUserId() && MyBackendType != B_BG_WORKER)
        return role_enter(role);

    bool caller_is_trusted = has_privs_of_role(GetUserId(), role);
    const char *path = sql_text(
        sql_run("SELECT substr(setting, length('search_path=') + 1) "
                "FROM pg_db_role_setting, unnest(setconfig) AS setting, pg_database AS d "
                "WHERE d.datname = current_database() AND setdatabase IN (d.oid, 0) "
                "  AND setrole::bigint IN ($1, 0) AND starts_with(setting, 'search_path=') "
                "ORDER BY setrole DESC, setdatabase DESC LIMIT 1",
                arg_int(role)),
        0, 0);
    RoleSwitch previous = role_enter(role);

    /* A caller with fewer rights must not choose what the names in a trigger mean. */
    if (path != nullptr || !caller_is_trusted)
        role_set("search_path", psprintf("%s, pg_temp", path ? path : "\"$user\", public"));
    return previous;
}

static Form_pg_attribute
column_at(const Target *target, int number)
{
    return TupleDescAttr(RelationGetDescr(target->table), number - 1);
}

static const char *
column_name(const Target *target, int number)
{
    return quote_identifier(NameStr(column_at(target, number)->attname));
}

/* Columns are named c1, c2 and so on, which leaves a name free for the tag. */
RowSet *
row_set_create(const Target *target)
{
    RowSet *set = palloc0(sizeof(RowSet));
    int width = RelationGetNumberOfAttributes(target->table);

    set->columns = CreateTemplateTupleDesc(width + 1);
    for (int i = 1; i <= width; i++) {
        Form_pg_attribute column = column_at(target, i);

        TupleDescInitEntry(set->columns, (AttrNumber) i, psprintf("c%d", i),
                           column->attisdropped ? BOOLOID : column->atttypid,
                           column->attisdropped ? -1 : column->atttypmod, 0);
        if (!column->attisdropped)
            TupleDescInitEntryCollation(set->columns, (AttrNumber) i, column->attcollation);
    }
    TupleDescInitEntry(set->columns, (AttrNumber) (width + 1), "tag", XIDOID, -1, 0);
    set->rows = tuplestore_begin_heap(false, false, ROW_SET_KILOBYTES);
    set->values = palloc0(sizeof(Datum) * (width + 1));
    set->nulls = memset(palloc(width + 1), true, width);
    set->nulls[width] = false;
    return set;
}

void
row_set_add(RowSet *set, TupleTableSlot *row, const List *columns, uint32 tag)
{
    ListCell *cell;

    foreach (cell, columns) {
        int position = lfirst_int(cell) - 1;

        set->values[position] = row->tts_values[position];
        set->nulls[position] = row->tts_isnull[position];
    }
    set->values[set->columns->natts - 1] = UInt32GetDatum(tag);
    tuplestore_putvalues(set->rows, set->columns, set->values, set->nulls);
    set->count++;
}

void
row_set_free(RowSet *set)
{
    tuplestore_end(set->rows);
}

/*
 * The load passed the check for the columns that it named. The others had their defaults, and
 * putting those back must not need a privilege that the load did not need.
 */
static void
require_insert_only_on(SPIPlanPtr plan, AttrNumber column)
{
    const CachedPlanSource *source = linitial(SPI_plan_get_plan_sources(plan));

    for (int i = 0; i < list_length(source->query_list); i++) {
        Query *query = list_nth(source->query_list, i);

        if (query->commandType == CMD_INSERT && query->querySource == QSRC_ORIGINAL)
            result_permissions(query)->insertedCols =
                bms_make_singleton(column - FirstLowInvalidHeapAttributeNumber);
    }
}

/* The set, if any, is the relation "held". The caller reads the result and calls SPI_finish(). */
static void
run_statement(const Target *target, const char *statement, RowSet *set)
{
    SPI_connect();
    if (set != nullptr) {
        EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

        relation->md.name = "held";
        relation->md.tupdesc = set->columns;
        relation->md.enrtype = ENR_NAMED_TUPLESTORE;
        relation->md.enrtuples = set->count;
        relation->reldata = set->rows;
        SPI_register_relation(relation);
    }

    SPIPlanPtr plan = SPI_prepare(statement, 0, nullptr);

    if (plan != nullptr)
        require_insert_only_on(plan, target->attachment->source);

    int status = SPI_execute_plan(plan, nullptr, nullptr, false, 0);

    if (status < 0)
        elog(ERROR, "could not run a statement: %s", SPI_result_code_string(status));
}

/* Children that merely inherit have keys of their own. */
static char *
own_rows(const Target *target)
{
    bool is_partitioned = target->table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;

    return psprintf("%s%s AS t", is_partitioned ? "" : "ONLY ", target->name);
}

static char *
keys_are_equal(const Target *target)
{
    StringInfo condition = makeStringInfo();

    for (int i = 0; i < target->attachment->key_count; i++) {
        int number = target->attachment->key[i];
        Oid type = column_at(target, number)->atttypid;
        Oid equals = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;

        if (!OidIsValid(equals))
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
                    errmsg("key column %s has no equality operator", column_name(target, number)));
        appendStringInfoString(condition, i > 0 ? " AND " : "");
        generate_operator_clause(condition, psprintf("t.%s", column_name(target, number)), type,
                                 equals, psprintf("held.c%d", number), type);
    }
    return condition->data;
}

static RoleSwitch
become_owner(const Target *target)
{
    RoleSwitch previous = role_enter(target->table->rd_rel->relowner);
    Oid owner;
    int restrictions;

    GetUserIdAndSecContext(&owner, &restrictions);
    SetUserIdAndSecContext(owner, restrictions | SECURITY_NOFORCE_RLS);
    role_set("jit", "off");
    return previous;
}

static char *
key_columns(const Target *target)
{
    StringInfo key = makeStringInfo();

    for (int i = 0; i < target->attachment->key_count; i++)
        appendStringInfo(key, "%st.%s", i > 0 ? ", " : "",
                         column_name(target, target->attachment->key[i]));
    return key->data;
}

enum MatchColumn {
    MATCH_TAG,
    MATCH_XMIN,
    MATCH_PAYLOAD,
    MATCH_KEY
};

/* The slot is shaped like the table's rows. */
static Match
read_match(const Target *target, HeapTuple found, TupleTableSlot *row)
{
    const Attachment *attachment = target->attachment;
    Datum values[MATCH_KEY + INDEX_MAX_KEYS];
    bool nulls[MATCH_KEY + INDEX_MAX_KEYS];

    heap_deform_tuple(found, SPI_tuptable->tupdesc, values, nulls);
    for (int i = 0; i < attachment->key_count; i++) {
        row->tts_values[attachment->key[i] - 1] = values[MATCH_KEY + i];
        row->tts_isnull[attachment->key[i] - 1] = nulls[MATCH_KEY + i];
    }

    const ArrayType *key = key_probe_stored_text(target->probe, row);

    return (Match){DatumGetUInt32(values[MATCH_TAG]), DatumGetTransactionId(values[MATCH_XMIN]),
                   key ? key_text_hash(key) : 0,
                   stored_payload_hash(attachment, values[MATCH_PAYLOAD], nulls[MATCH_PAYLOAD])};
}

Match *
target_find(const Target *target, RowSet *keys, int *count)
{
    MemoryContext caller = CurrentMemoryContext;
    TupleTableSlot *row = ExecStoreAllNullTuple(MakeTupleTableSlot(keys->columns, &TTSOpsVirtual));
    RoleSwitch previous = become_owner(target);

    /* With an index, a scan of the whole table for each batch would be the planner's mistake. */
    if (target->key_is_unique)
        role_set("enable_seqscan", "off");
    role_set("enable_mergejoin", "off");
    run_statement(target,
                  psprintf("SELECT held.tag, t.xmin, t.%s, %s FROM held JOIN %s ON %s",
                           column_name(target, target->attachment->target), key_columns(target),
                           own_rows(target), keys_are_equal(target)),
                  keys);
    *count = (int) SPI_processed;

    Match *matches = MemoryContextAlloc(caller, sizeof(Match) * *count);

    for (int i = 0; i < *count; i++) {
        CHECK_FOR_INTERRUPTS();
        matches[i] = read_match(target, SPI_tuptable->vals[i], row);
    }
    SPI_finish();
    role_leave(previous);
    return matches;
}

bool
target_has_doubled_key(const Target *target)
{
    const char *key = key_columns(target);
    RoleSwitch previous = become_owner(target);

    role_set("search_path", "pg_catalog, pg_temp");
    run_statement(target,
                  psprintf("SELECT FROM %s WHERE ROW(%s) IS NOT NULL GROUP BY %s "
                           "HAVING count(*) > 1 AND bool_or(t.xmin = '%u') LIMIT 1",
                           own_rows(target), key, key, GetCurrentTransactionId()),
                  nullptr);

    bool found = SPI_processed > 0;

    SPI_finish();
    role_leave(previous);
    return found;
}

static uint64
write_rows(const Target *target, const char *statement, RowSet *rows)
{
    attachment_bypass(&target->attachment->id);
    run_statement(target, statement, rows);
    attachment_bypass(nullptr);

    uint64 count = SPI_processed;

    SPI_finish();
    return count;
}

void
target_insert(const Target *target, RowSet *rows, const List *columns)
{
    StringInfo names = makeStringInfo();
    StringInfo values = makeStringInfo();
    ListCell *cell;

    foreach (cell, columns) {
        const char *comma = names->len > 0 ? ", " : "";

        appendStringInfo(names, "%s%s", comma, column_name(target, lfirst_int(cell)));
        appendStringInfo(values, "%sc%d", comma, lfirst_int(cell));
    }
    write_rows(target,
               psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM held",
                        target->name, names->data, values->data),
               rows);
}

uint64
target_update(const Target *target, RowSet *rows, const List *columns)
{
    StringInfo assignments = makeStringInfo();
    ListCell *cell;

    foreach (cell, columns)
        appendStringInfo(assignments, "%s%s = held.c%d", assignments->len > 0 ? ", " : "",
                         column_name(target, lfirst_int(cell)), lfirst_int(cell));
    return write_rows(target,
                      psprintf("UPDATE %s SET %s FROM held "
                               "WHERE %s AND t.xmin OPERATOR(pg_catalog.=) held.tag",
                               own_rows(target), assignments->data, keys_are_equal(target)),
                      rows);
}
