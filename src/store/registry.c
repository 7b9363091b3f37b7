/* Each backend's cache of registered schemas. */
#include "compat.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "store/registry.h"
#include "store/schema_rows.h"
#include "store/sql.h"

/* Past either bound, the contracts that were used longest ago are dropped. */
constexpr Size CACHE_BYTES = 128 * 1024 * 1024;
constexpr int CACHE_ENTRIES = 1000;

/* Columns of selfheal.revision. */
constexpr int REVISION_ID = 2;
constexpr int REVISION_AFFECTS_HELD = 3;

typedef struct Stamp {
    Oid table; /* another one after DROP and CREATE EXTENSION */
    uint64 all;
    uint64 affecting_held;
} Stamp;

typedef struct Entry {
    JValue reference;
    Contract *contract;
    Stamp stamp;
    uint64 checked_epoch;
    dlist_node by_use;
} Entry;

typedef struct Memo {
    Entry *entry;
    uint64 epoch;
} Memo;

/* How many users each subtransaction began with, so that an error releases the right ones. */
typedef struct SavedUsers {
    SubTransactionId subtransaction;
    int users;
    struct SavedUsers *outer;
} SavedUsers;

static MemoryContext cache_context;
static HTAB *entries;
static dlist_head entries_by_use = DLIST_STATIC_INIT(entries_by_use);

/* Dropped contracts wait here, since a business check may be running on top of one. */
static MemoryContext retired_context;
static int users;
static SavedUsers *saved_users;

/* Entries are checked once per epoch; memos last one memo epoch, which dropping an entry ends. */
static uint64 check_epoch = 1;
static uint64 memo_epoch = 1;
static TimestampTz epoch_statement;
static bool transaction_changed_registry;

static char *default_schema_setting;

static uint32
hash_reference(const void *key, Size)
{
    const JValue *reference = key;

    return hash_bytes((const unsigned char *) reference->data, (int) reference->length);
}

static int
compare_references(const void *a, const void *b, Size)
{
    return jkey_compare(*(const JValue *) a, *(const JValue *) b);
}

static void
create_cache(void)
{
    HASHCTL control = {.keysize = sizeof(JValue),
                       .entrysize = sizeof(Entry),
                       .hash = hash_reference,
                       .match = compare_references};

    cache_context =
        AllocSetContextCreate(TopMemoryContext, "selfheal registry", ALLOCSET_SMALL_SIZES);
    retired_context =
        AllocSetContextCreate(cache_context, "selfheal retired", ALLOCSET_SMALL_SIZES);
    entries =
        hash_create("selfheal schemas", 64, &control, HASH_ELEM | HASH_FUNCTION | HASH_COMPARE);
}

void
registry_recheck(void)
{
    check_epoch++;
    memo_epoch++;
}

void
registry_note_change(void)
{
    transaction_changed_registry = true;
    registry_recheck();
}

bool
registry_has_uncommitted_changes(void)
{
    return transaction_changed_registry;
}

static inline void
follow_statement(void)
{
    if (unlikely(epoch_statement != GetCurrentStatementStartTimestamp())) {
        epoch_statement = GetCurrentStatementStartTimestamp();
        registry_recheck();
    }
}

static bool
add_to_stamp(TupleTableSlot *revision, void *arg)
{
    Stamp *stamp = arg;
    bool is_null;
    int64 id = DatumGetInt64(slot_getattr(revision, REVISION_ID, &is_null));
    /* Hashed, so that different sets of ids do not add up alike. */
    uint64 part = hash_bytes_extended((const unsigned char *) &id, sizeof(id), 0);

    stamp->all += part;
    if (DatumGetBool(slot_getattr(revision, REVISION_AFFECTS_HELD, &is_null)))
        stamp->affecting_held += part;
    return true;
}

static Stamp
read_stamp(const char *schema_id)
{
    Stamp stamp = {.table = own_relation("revision")};

    schema_rows_visit(stamp.table, "revision_pkey", cstring_to_text(schema_id), add_to_stamp,
                      &stamp);
    return stamp;
}

int64
registry_revision(const char *schema_id)
{
    return (int64) read_stamp(schema_id).affecting_held;
}

static void
drop_entry(Entry *entry)
{
    MemoryContextSetParent(entry->contract->context, retired_context);
    dlist_delete(&entry->by_use);
    hash_search(entries, &entry->reference, HASH_REMOVE, nullptr);
    memo_epoch++;
}

/* Contracts grow as their parts are compiled, so all are measured anew. */
static void
make_room(void)
{
    dlist_mutable_iter iterator;
    Size bytes = 0;
    int count = 0;

    dlist_foreach_modify (iterator, &entries_by_use) {
        Entry *entry = dlist_container(Entry, by_use, iterator.cur);

        bytes += MemoryContextMemAllocated(entry->contract->context, true);
        if (bytes > CACHE_BYTES || ++count >= CACHE_ENTRIES)
            drop_entry(entry);
    }
}

static void
raise_not_registered(const char *reference)
{
    bool is_on_a_shard = strstr(application_name, "citus_internal") == application_name;

    ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
            errmsg("schema \"%s\" is not registered", reference),
            is_on_a_shard ? errhint("Citus sent the call to a shard, and schemas stay on the "
                                    "coordinator. Use heal_apply(doc, (SELECT heal_export(...))).")
                          : errhint("Register it with heal_register(). selfheal.schemas lists the "
                                    "names and versions."),
            errhidevalues());
}

static Entry *
load_entry(JValue reference)
{
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "selfheal registry load",
                                                  ALLOCSET_DEFAULT_SIZES);
    MemoryContext previous = MemoryContextSwitchTo(scratch);
    char *name = jvalue_to_cstring(reference);
    SqlRows found =
        sql_read("SELECT description, document, bundle FROM selfheal.describe($1)", arg_text(name));

    if (found.count == 0)
        raise_not_registered(name);

    Contract *contract =
        contract_assemble(sql_jsonb(found, 0, 0), jvalue_root(sql_jsonb(found, 0, 1)),
                          jvalue_root(sql_jsonb(found, 0, 2)));
    Stamp stamp = read_stamp(contract->schema_id);

    contract->pinned = strcmp(name, contract->schema_id) != 0;
    contract->revision = (int64) stamp.affecting_held;
    reference.data = MemoryContextStrdup(contract->context, name);
    make_room();

    Entry *entry = hash_search(entries, &reference, HASH_ENTER, nullptr);

    *entry = (Entry){.reference = reference, .contract = contract, .stamp = stamp};
    dlist_push_head(&entries_by_use, &entry->by_use);
    MemoryContextSetParent(contract->context, cache_context);
    MemoryContextSwitchTo(previous);
    MemoryContextDelete(scratch);
    return entry;
}

static Entry *
find_entry(JValue reference)
{
    if (entries == nullptr)
        create_cache();
    if (users == 0 && retired_context->firstchild != nullptr)
        MemoryContextDeleteChildren(retired_context);

    Entry *entry = hash_search(entries, &reference, HASH_FIND, nullptr);

    if (entry != nullptr && entry->checked_epoch != check_epoch) {
        Stamp stamp = read_stamp(entry->contract->schema_id);

        if (stamp.table != entry->stamp.table || stamp.all != entry->stamp.all) {
            drop_entry(entry);
            entry = nullptr;
        }
    }
    if (entry == nullptr)
        entry = load_entry(reference);
    entry->checked_epoch = check_epoch;
    dlist_move_head(&entries_by_use, &entry->by_use);
    return entry;
}

Contract *
registry_acquire(const char *schema_id)
{
    follow_statement();

    Contract *contract = find_entry(jvalue_cstring(schema_id))->contract;

    users++;
    return contract;
}

Contract *
registry_acquire_at(void **memo_place, MemoryContext memo_context, JValue schema_id)
{
    Memo *memo = *memo_place;

    follow_statement();
    if (unlikely(memo == nullptr))
        *memo_place = memo = MemoryContextAllocZero(memo_context, sizeof(Memo));
    if (memo->epoch != memo_epoch || jkey_compare(memo->entry->reference, schema_id) != 0) {
        memo->entry = find_entry(schema_id);
        memo->epoch = memo_epoch;
    }
    users++;
    return memo->entry->contract;
}

void
registry_release(void)
{
    Assert(users > 0);
    users--;
}

const char *
registry_default_schema(void)
{
    static char *only_schema;
    static uint64 only_schema_epoch;

    if (default_schema_setting[0] != '\0')
        return default_schema_setting;
    follow_statement();
    if (only_schema_epoch == check_epoch)
        return only_schema;

    SqlRows names = sql_read("SELECT schema_id FROM selfheal.policy LIMIT 2");

    if (names.count != 1)
        ereport(ERROR,
                errcode(names.count ? ERRCODE_AMBIGUOUS_PARAMETER : ERRCODE_UNDEFINED_OBJECT),
                names.count ? errmsg("no schema was named, and several are registered")
                            : errmsg("no schema is registered"),
                names.count ? errhint("Pass a schema_id, or SET selfheal.schema.")
                            : errhint("Register one with heal_register()."),
                errhidevalues());

    char *name = MemoryContextStrdup(TopMemoryContext, sql_text(names, 0, 0));

    if (only_schema != nullptr)
        pfree(only_schema);
    only_schema = name;
    only_schema_epoch = check_epoch;
    return only_schema;
}

void
registry_note_stored_rules(Contract *contract)
{
    contract->has_stored_rules = true;
    transaction_changed_registry = true;
}

/* After a rollback, such a healer's rules would name mappings that do not exist. */
static void
drop_entries_with_stored_rules(void)
{
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, &entries_by_use) {
        Entry *entry = dlist_container(Entry, by_use, iterator.cur);

        if (entry->contract->has_stored_rules)
            drop_entry(entry);
    }
}

static void
at_transaction_end(XactEvent event, void *)
{
    if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PARALLEL_PRE_COMMIT ||
        event == XACT_EVENT_PRE_PREPARE)
        return;
    if (transaction_changed_registry)
        drop_entries_with_stored_rules();
    transaction_changed_registry = false;
    users = 0;
    saved_users = nullptr;
    registry_recheck();
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId,
                        void *)
{
    SavedUsers *saved = saved_users;
    bool was_saved = saved != nullptr && saved->subtransaction == subtransaction;

    if (event == SUBXACT_EVENT_START_SUB && users > 0) {
        saved = MemoryContextAlloc(TopTransactionContext, sizeof(SavedUsers));
        *saved = (SavedUsers){subtransaction, users, saved_users};
        saved_users = saved;
    }
    if (event == SUBXACT_EVENT_ABORT_SUB) {
        users = was_saved ? saved->users : 0;
        if (transaction_changed_registry) {
            drop_entries_with_stored_rules();
            registry_recheck();
        }
    }
    if (was_saved && (event == SUBXACT_EVENT_ABORT_SUB || event == SUBXACT_EVENT_COMMIT_SUB)) {
        saved_users = saved->outer;
        pfree(saved);
    }
}

void
registry_init(void)
{
    DefineCustomStringVariable(
        "selfheal.schema", "The schema that heal_repair() uses when none is named.", nullptr,
        &default_schema_setting, "", PGC_USERSET, 0, nullptr, nullptr, nullptr);
    RegisterXactCallback(at_transaction_end, nullptr);
    RegisterSubXactCallback(at_subtransaction_event, nullptr);
}
