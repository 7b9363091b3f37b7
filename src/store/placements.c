/* Which record each row that release or heal_redo() wrote came from. */
#include "compat.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "store/appender.h"
#include "store/journal.h"
#include "store/placements.h"

/* For transactions that were running at the time, and whose rows nobody could see yet. */
#define OVERLAP "interval '1 day'"

typedef struct Content {
    int64 hash;
    int64 last_record;
} Content;

void
placements_add(const Placement *placed, int count, int64 revision)
{
    static const char *const columns[] = {"xid_epoch",  "xid",        "placed_at",
                                          "revision",   "key_hashes", "content_hashes",
                                          "record_ids", nullptr};

    if (count == 0)
        return;

    int64 *keys = palloc(sizeof(int64) * count);
    int64 *contents = palloc(sizeof(int64) * count);
    int64 *records = palloc(sizeof(int64) * count);

    for (int i = 0; i < count; i++) {
        keys[i] = placed[i].key_hash;
        contents[i] = placed[i].content_hash;
        records[i] = placed[i].record_id;
    }
    append_row("placement", columns,
               (SqlArg[]){arg_int(current_xid_epoch()), arg_int(GetCurrentTransactionId()),
                          arg_time(GetCurrentTimestamp()), arg_int(revision), arg_ints(keys, count),
                          arg_ints(contents, count), arg_ints(records, count)});
}

void
placements_find(Placement *wanted, int count)
{
    if (count == 0)
        return;

    int64 *xids = palloc(sizeof(int64) * count);
    int64 *key_hashes = palloc(sizeof(int64) * count);

    for (int i = 0; i < count; i++) {
        xids[i] = wanted[i].xid;
        key_hashes[i] = wanted[i].key_hash;
    }

    /* One condition over both sides, so that the join comes last and can be hashed. */
    SqlRows rows =
        sql_run("SELECT w.n - 1, k.record_id, p.revision FROM selfheal.placement AS p "
                "CROSS JOIN unnest(p.key_hashes, p.record_ids) AS k (hash, record_id) "
                "JOIN unnest($2, $3) WITH ORDINALITY AS w (xid, hash, n) "
                "  ON (w.xid # w.hash) = (p.xid # k.hash) "
                "WHERE p.xid_epoch = $1 AND p.xid = ANY ($2)",
                arg_int(current_xid_epoch()), arg_ints(xids, count), arg_ints(key_hashes, count));

    for (int i = 0; i < rows.count; i++) {
        Placement *found = &wanted[sql_int(rows, i, 0)];

        found->record_id = sql_int(rows, i, 1);
        found->revision = sql_int(rows, i, 2);
    }
}

static bool
note_contents(SqlRows row, void *contents)
{
    ArrayType *hashes = DatumGetArrayTypeP(sql_datum(row, 0, 0));
    ArrayType *record_ids = DatumGetArrayTypeP(sql_datum(row, 0, 1));
    const int64 *records = (int64 *) ARR_DATA_PTR(record_ids);

    for (int i = 0; i < ARR_DIMS(hashes)[0]; i++) {
        Content *content =
            hash_search(contents, (int64 *) ARR_DATA_PTR(hashes) + i, HASH_FIND, nullptr);

        if (content != nullptr)
            content->last_record = Max(content->last_record, records[i]);
    }
    return true;
}

void
placements_find_rewritten(Placement *wanted, int count, TimestampTz arrived)
{
    if (count == 0)
        return;

    HASHCTL control = {
        .keysize = sizeof(int64), .entrysize = sizeof(Content), .hcxt = CurrentMemoryContext};
    HTAB *contents =
        hash_create("selfheal contents", count, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    Content **found = palloc(sizeof(Content *) * count);

    for (int i = 0; i < count; i++) {
        found[i] = hash_search(contents, &wanted[i].content_hash, HASH_ENTER, nullptr);
        found[i]->last_record = 0;
    }
    sql_each(note_contents, contents,
             "SELECT content_hashes, record_ids FROM selfheal.placement "
             "WHERE placed_at >= $1 - " OVERLAP,
             arg_time(arrived));
    for (int i = 0; i < count; i++)
        wanted[i].record_id = found[i]->last_record;
}

void
placements_prune(void)
{
    sql_run("DELETE FROM selfheal.placement AS p WHERE p.placed_at < now() - " OVERLAP " "
            "AND p.placed_at < (SELECT coalesce(min(g.logged_at), 'infinity') "
            "  FROM selfheal.record_group AS g "
            "  WHERE g.tried_revision IS NOT NULL AND NOT g.on_request)");
}
