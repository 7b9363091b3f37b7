/* Counts clean payloads in memory, and writes the counts as their transaction commits. */
#include "compat.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "utils/memutils.h"

#include "store/appender.h"
#include "store/extension.h"
#include "store/signal.h"
#include "store/tally.h"

constexpr int COMMITS_PER_ROLL_UP = 5000;

typedef struct Source {
    const char *schema_id;
    Oid table;
    int level; /* of the subtransaction that the count stands or falls with */
} Source;

typedef struct Count {
    Source source;
    const char *table_name;
    int64 rows;
    char status;
} Count;

#define SH_PREFIX counts
#define SH_ELEMENT_TYPE Count
#define SH_KEY_TYPE Source
#define SH_KEY source
#define SH_HASH_KEY(table_, key)                                                                   \
    hash_combine(                                                                                  \
        hash_bytes((const unsigned char *) (key).schema_id, (int) strlen((key).schema_id)),        \
        murmurhash32((key).table + (key).level))
#define SH_EQUAL(table_, a, b)                                                                     \
    ((a).table == (b).table && (a).level == (b).level && strcmp((a).schema_id, (b).schema_id) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static counts_hash *counts;
static int deepest_level;

/* A load counts the same source over and over. */
static Count *last_count;
static uint64 last_serial;

static Count *
count_for(Source source, const char *table_name)
{
    bool found;

    if (counts == nullptr)
        counts = counts_create(TopTransactionContext, 4, nullptr);

    Count *count = counts_lookup(counts, source);

    if (count != nullptr)
        return count;
    source.schema_id = MemoryContextStrdup(TopTransactionContext, source.schema_id);
    table_name = table_name ? MemoryContextStrdup(TopTransactionContext, table_name) : nullptr;
    last_count = nullptr;
    count = counts_insert(counts, source, &found);
    count->table_name = table_name;
    count->rows = 0;
    return count;
}

void
tally_clean(const Contract *contract, Oid table, const char *table_name)
{
    int level = GetCurrentTransactionNestLevel();

    if (last_count == nullptr || last_serial != contract->serial ||
        last_count->source.table != table || last_count->source.level != level) {
        last_count = count_for((Source){contract->schema_id, table, level}, table_name);
        last_serial = contract->serial;
    }
    last_count->rows++;
    deepest_level = Max(deepest_level, level);
}

static void
write_counts(void)
{
    static const char *const columns[] = {"schema_id", "source_table", "counted_at", "row_count",
                                          nullptr};
    Appender *appender = appender_open("clean_tally", columns);
    counts_iterator iterator;

    counts_start_iterate(counts, &iterator);
    for (Count *count; (count = counts_iterate(counts, &iterator)) != nullptr;)
        if (count->rows > 0)
            appender_add(appender,
                         (SqlArg[]){arg_text(count->source.schema_id), arg_text(count->table_name),
                                    arg_time(GetCurrentTransactionStartTimestamp()),
                                    arg_int(count->rows)});
    appender_close(appender);
    /* By lot, since a connection may load only once. */
    if (pg_prng_uint32(&pg_global_prng_state) % COMMITS_PER_ROLL_UP == 0)
        wake_worker_now();
    introduce_database();
}

static void
at_transaction_end(XactEvent event, void *)
{
    if (counts == nullptr)
        return;
    /* The transaction may have dropped the extension since. */
    if ((event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) &&
        extension_is_installed())
        write_counts();
    counts = nullptr;
    last_count = nullptr;
    deepest_level = 0;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId, SubTransactionId, void *)
{
    int level = GetCurrentTransactionNestLevel();
    List *passed_up = NIL;
    counts_iterator iterator;
    ListCell *cell;

    if (deepest_level < level ||
        (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB))
        return;

    /* The subtransaction's own context would be kept until the commit, once anything used it. */
    MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

    counts_start_iterate(counts, &iterator);
    for (Count *count; (count = counts_iterate(counts, &iterator)) != nullptr;) {
        if (count->source.level != level || count->rows == 0)
            continue;
        if (event == SUBXACT_EVENT_COMMIT_SUB)
            passed_up = lappend(passed_up, memcpy(palloc(sizeof(Count)), count, sizeof(Count)));
        count->rows = 0;
    }
    foreach (cell, passed_up) {
        Count *count = lfirst(cell);

        count->source.level--;
        count_for(count->source, count->table_name)->rows += count->rows;
    }
    list_free_deep(passed_up);
    MemoryContextSwitchTo(previous);
    deepest_level = level - 1;
}

void
tally_init(void)
{
    RegisterXactCallback(at_transaction_end, nullptr);
    RegisterSubXactCallback(at_subtransaction_end, nullptr);
}
