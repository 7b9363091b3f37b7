/* Which record each row that release or heal_redo() wrote came from. */
#include "compat.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "store/appender.h"
#include "store/journal.h"
#include "store/placements.h"

void
placements_add(const int64 *key_hashes, const int64 *record_ids, int count, int64 revision)
{
    static const char *const columns[] = {"xid_epoch",  "xid",        "placed_at", "revision",
                                          "key_hashes", "record_ids", NULL};

    if (count > 0)
        append_row("placement", columns,
                   (SqlArg[]){arg_int(current_xid_epoch()), arg_int(GetCurrentTransactionId()),
                              arg_time(GetCurrentTimestamp()), arg_int(revision),
                              arg_ints(key_hashes, count), arg_ints(record_ids, count)});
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

    /* Transaction ids mean nothing in a copy, so there only the key can be compared. */
    rows = sql_run("SELECT w.n - 1, min(k.record_id) FROM selfheal.placement AS p "
                   "CROSS JOIN unnest(p.key_hashes, p.record_ids) AS k (hash, record_id) "
                   "JOIN unnest($2) WITH ORDINALITY AS w (hash, n) ON w.hash = k.hash "
                   "WHERE p.xid_epoch < $1 OR p.xid_epoch > $1 GROUP BY w.n",
                   arg_int(current_xid_epoch()), arg_ints(key_hashes, count));
    for (int i = 0; i < rows.count; i++)
        wanted[sql_int(rows, i, 0)].record_before_copy = sql_int(rows, i, 1);
}

void
placements_prune(void)
{
    /* The day is for loads that were running at the time, and whose rows nobody can see yet. */
    sql_run("DELETE FROM selfheal.placement AS p WHERE p.placed_at < now() - interval '1 day' "
            "AND p.placed_at < (SELECT coalesce(min(g.logged_at), 'infinity') "
            "  FROM selfheal.record_group AS g "
            "  WHERE g.tried_revision IS NOT NULL AND NOT g.on_request)");
}
