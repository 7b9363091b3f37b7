"""The functions that repair without writing, beside the same renames in hand-written SQL."""

from bench import feeds
from bench.timing import COST, Bench, Target, Work
from bench.validating import cast


def preview(bench: Bench, name: str, table: str, schema_id: str, accepted: int) -> Work:
    return bench.count(name, table, f"heal_preview(doc, '{schema_id}') IS NOT NULL", accepted)


def by_hand(bench: Bench, table: str, rows: int, renames: str = feeds.RENAMES_IN_SQL) -> Work:
    return bench.count("Hand-written SQL", table, f"({renames}) IS NOT NULL", rows)


def without_writing(bench: Bench) -> None:
    db, rows = bench.db, bench.rows
    texts = feeds.receipts(rows)
    feeds.register(db, "pos", feeds.SCHEMA, feeds.RENAMES)
    feeds.store(db, "clean", texts)
    feeds.store(db, "drifted", feeds.renamed(texts))
    differing = f"heal_preview(doc, 'pos') IS DISTINCT FROM ({feeds.RENAMES_IN_SQL})"
    bench.once(bench.count("Both ways", "drifted", differing, 0))
    in_sql = by_hand(bench, "drifted", rows)

    ours = preview(bench, "`heal_preview`, five rules", "drifted", "pos", rows)
    bench.compare(ours, in_sql, rows, Target(8))
    unused = {f"/customer/unused_{n}": "/customer/email" for n in range(995)}
    feeds.register(db, "many", feeds.SCHEMA, feeds.RENAMES | unused)
    bench.compare(preview(bench, "1,000 active rules", "drifted", "many", rows), in_sql, rows)
    export = feeds.literal(db.value("SELECT heal_export('pos')"))
    applied = f"heal_apply(doc, {export}) IS NOT NULL"
    bench.compare(bench.count("`heal_apply`", "drifted", applied, rows), in_sql, rows)
    explained = "(heal_explain(doc, 'pos')).status = 'repaired'"
    bench.compare(bench.count("`heal_explain`", "drifted", explained, rows), in_sql, rows)

    feeds.register(db, "reading", feeds.READING_SCHEMA)
    feeds.store(db, "small", feeds.renamed(feeds.readings(rows), {"sensorId": "sensor_id"}))
    rename = "doc - 'sensorId' || jsonb_build_object('sensor_id', doc -> 'sensorId')"
    ours = preview(bench, "100 bytes, one rename", "small", "reading", rows)
    bench.compare(ours, by_hand(bench, "small", rows, rename), rows)
    feeds.store(db, "large", feeds.renamed(feeds.receipts(3, feeds.ITEMS_IN_5_MB)))
    bench.compare(preview(bench, "5 MB", "large", "pos", 3), by_hand(bench, "large", 3), 3)

    as_text = cast(bench, "clean", rows)
    bench.compare(preview(bench, "Clean payloads", "clean", "pos", rows), as_text, rows)
    feeds.store(db, "hopeless", feeds.hopeless(texts))
    bench.compare(preview(bench, "Payloads that are held", "hopeless", "pos", 0), as_text, rows)
    inferred = "SELECT heal_infer(doc) ->> 'type' FROM clean"
    bench.compare(bench.query("`heal_infer`", inferred, "object"), as_text, rows, COST)
