"""What follows a load: release, undo, erasure, and questions to a large log."""

import json

import million_held
from bench import feeds
from bench.timing import COST, FASTER, Bench, Work, at_most

HELD_ROWS_PER_ROW = 10
LOG_ENTRIES_PER_ROW = 100
SCHEMAS, DAYS, LOADS_PER_DAY = 10, 100, 10


def release(bench: Bench) -> None:
    rows = bench.rows * HELD_ROWS_PER_ROW
    figures = million_held.measure(bench.db, rows)
    ours, plain = figures.release_seconds / rows, figures.plain_seconds / rows
    if bench.options.cpu:
        ours, plain = figures.release_cpu_seconds / rows, figures.plain_cpu_seconds / rows
    name = f"Release of {rows:,} rows, in {figures.peak_worker_bytes / 1e6:.0f} MB"
    bench.report(name, ours, "`INSERT … SELECT`", plain, at_most(3))


def undo_and_erase(bench: Bench) -> None:
    db, rows = bench.db, bench.rows
    texts = feeds.renamed(feeds.receipts(rows))
    feeds.store(db, "drifted", texts)
    feeds.register(db, "pos", feeds.SCHEMA, feeds.RENAMES)
    db.execute("""
        CREATE TABLE plain (id bigint PRIMARY KEY, doc jsonb);
        CREATE TABLE healed (LIKE plain INCLUDING ALL);
        SELECT heal_attach('healed', 'doc', 'pos');
        INSERT INTO plain SELECT * FROM drifted""")
    wrong, right = "/customer/first_name", "/customer/last_name"
    db.execute("SELECT heal_add_alias('pos', '/customer/f1', %s)", [wrong])
    db.execute("SELECT heal_add_alias('pos', '/customer/f2', %s)", [right])
    db.execute("""
        INSERT INTO healed SELECT id, replace(replace(doc::text,
            '"last_name"', '"f1"'), '"first_name"', '"f2"')::jsonb FROM drifted;
        SELECT count(*) FROM selfheal.mappings AS m, heal_revoke(m.mapping_id)
        WHERE m.rules @? '$.from ? (@ starts with "/customer/f")'""")
    db.execute("SELECT heal_add_alias('pos', '/customer/f1', %s)", [right])
    db.execute("SELECT heal_add_alias('pos', '/customer/f2', %s)", [wrong])
    db.execute("CALL heal_wait('pos')")
    db.execute("VACUUM ANALYZE")

    redo = bench.count("`heal_redo`", "heal_redo('pos')", "status = 'redone'", rows)
    update = f"UPDATE plain SET doc = {feeds.RENAMES_IN_SQL}"
    by_hand = Work("`UPDATE` with the renames in SQL", lambda: db.execute(update).rowcount, rows)
    bench.report(redo.name, bench.once(redo) / rows, by_hand.name, bench.once(by_hand) / rows, COST)

    phone = json.loads(texts[rows // 2])["customer"]["contact_phone"]
    erase = bench.query("`heal_erase`", f"SELECT originals FROM heal_erase('{phone}')", 1)
    search = bench.count("`doc::text LIKE`", "drifted", f"doc::text LIKE '%{phone}%'", 1)
    bench.report(
        erase.name, bench.once(erase) / rows, search.name, bench.once(search) / rows, FASTER
    )


def fill_log(bench: Bench) -> int:
    """Copies one real entry over many schemas, days and loads. Returns a day's count for one."""
    db = bench.db
    per_load = max(1, bench.rows * LOG_ENTRIES_PER_ROW // (SCHEMAS * DAYS * LOADS_PER_DAY))
    for number in range(SCHEMAS):
        feeds.register(db, f"pos{number}", feeds.SCHEMA, feeds.RENAMES)
    db.execute("SELECT heal_repair(%s::jsonb, 'pos0')", feeds.renamed(feeds.receipts(1)))
    db.execute(f"""
        INSERT INTO selfheal.record_group
        SELECT copy.*
        FROM selfheal.record_group AS g, generate_series({DAYS}, 1, -1) AS day,
             generate_series(1, {LOADS_PER_DAY}) AS hour, generate_series(0, {SCHEMAS - 1}) AS s,
             jsonb_populate_record(g, jsonb_build_object(
                 'id', nextval('selfheal.record_group_id_seq'), 'schema_id', 'pos' || s,
                 'row_count', {per_load},
                 'logged_at', current_date - day + make_interval(hours => hour))) AS copy;
        INSERT INTO selfheal.log_entry (id, group_id, batch_id, slot)
        SELECT nextval('selfheal.record_id'), g.id, 0, 1
        FROM selfheal.record_group AS g, generate_series(1, g.row_count)
        WHERE g.logged_at < current_date""")
    db.execute("VACUUM ANALYZE")
    return per_load * LOADS_PER_DAY


def large_log(bench: Bench) -> None:
    bench.db.execute(f"ALTER DATABASE {bench.db.name} SET timezone = 'UTC'; SET timezone = 'UTC'")
    count = fill_log(bench)
    day = "schema_id = 'pos3' AND day = current_date - 7"
    span = "schema_id = 'pos3' AND logged_at >= current_date - 7 AND logged_at < current_date - 6"
    for name, query, expected in [
        (f"`repair_log`, {count:,} rows", f"count(*) FROM selfheal.repair_log WHERE {span}", count),
        ("`history_by_day`", f"repaired FROM selfheal.history_by_day WHERE {day}", count),
        ("`history_by_field`", f"max(records) FROM selfheal.history_by_field WHERE {day}", count),
        ("`metrics`", "repaired FROM selfheal.metrics WHERE schema_id = 'pos3'", count * DAYS),
        ("`status`", "count(to_jsonb(s)) FROM selfheal.status AS s", 1),
    ]:
        bench.alone(bench.query(name, f"SELECT {query}", expected))
