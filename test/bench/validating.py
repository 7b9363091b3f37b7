"""Validation beside `doc::text`, which pg_jsonschema pays first, and beside its engine."""

import json
import statistics
from typing import Any

import jsonschema_rs

from bench import feeds
from bench.timing import COST, Bench, Target, Work, duration

CORPUS_BYTES_PER_ROW = 300


def cast(bench: Bench, table: str, rows: int) -> Work:
    return bench.count("`doc::text`", table, "octet_length(doc::text) > 0", rows)


def validate(bench: Bench, name: str, table: str, schema_id: str, valid: int) -> Work:
    return bench.count(name, table, f"heal_validate(doc, '{schema_id}')", valid)


def engine(schema: Any, texts: list[str], formats: bool) -> Work:
    is_valid = jsonschema_rs.JsonTextValidator(schema, validate_formats=formats).is_valid
    documents = [text.encode() for text in texts]
    return Work("jsonschema-rs", lambda: sum(map(is_valid, documents)), len(texts))


def incident(bench: Bench) -> None:
    db, rows = bench.db, bench.rows
    texts = feeds.receipts(rows)
    feeds.register(db, "pos", feeds.SCHEMA)
    feeds.store(db, "clean", texts)
    feeds.store(db, "drifted", feeds.renamed(texts))
    as_text = cast(bench, "clean", rows)

    ours = validate(bench, "`heal_validate`", "clean", "pos", rows)
    bench.compare(ours, as_text, rows, Target(4))
    bench.compare(ours, engine(feeds.SCHEMA, texts, formats=True), rows, Target(4))
    matches = f"heal_matches(doc, {feeds.literal(feeds.SCHEMA)})"
    bench.compare(bench.count("`heal_matches`", "clean", matches, rows), as_text, rows, Target(4))
    bench.compare(validate(bench, "Invalid payloads", "drifted", "pos", 0), as_text, rows)
    errors = "drifted, heal_errors(doc, 'pos')"
    bench.compare(
        bench.count("`heal_errors`, 8 each", errors, "true", 8 * rows), as_text, rows, COST
    )

    for number in range(100):
        feeds.register(db, f"pos{number}", feeds.SCHEMA)
    mixed = "heal_validate(doc, 'pos' || id % 100)"
    bench.compare(bench.count("100 schemas in turn", "clean", mixed, rows), as_text, rows)
    db.execute("SELECT heal_add_check('pos0', 'paid', '$.transaction.payment.amount_paid > 0')")
    bench.compare(validate(bench, "With a jsonpath check", "clean", "pos0", rows), as_text, rows)
    db.execute("""
        CREATE FUNCTION is_paid(doc jsonb) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
        RETURN (doc #> '{transaction,payment,amount_paid}')::numeric > 0;
        SELECT heal_add_check('pos1', 'paid', function => 'is_paid(jsonb)')""")
    bench.compare(validate(bench, "With a SQL check", "clean", "pos1", rows), as_text, rows)

    feeds.register(db, "reading", feeds.READING_SCHEMA)
    sizes = [
        ("100 bytes", "small", "reading", feeds.readings(rows * 5)),
        ("19 kB, toasted", "toasted", "pos", feeds.receipts(rows // 20, feeds.ITEMS_WHEN_TOASTED)),
        ("5 MB, toasted", "large", "pos", feeds.receipts(5, feeds.ITEMS_IN_5_MB)),
    ]
    for name, table, schema_id, sized in sizes:
        feeds.store(db, table, sized)
        count = len(sized)
        bench.compare(
            validate(bench, name, table, schema_id, count), cast(bench, table, count), count
        )

    # The driver has prepared these statements by now, and a setting does not plan them again.
    db.execute("SET max_parallel_workers_per_gather = 1; DISCARD PLANS")
    plan = db.column("EXPLAIN SELECT count(*) FROM clean WHERE heal_validate(doc, 'pos')")
    assert any("Gather" in line for line in plan)
    bench.compare(validate(bench, "A parallel plan", "clean", "pos", rows), as_text, rows)


def corpus(bench: Bench) -> None:
    db = bench.db
    folders = [path.parent for path in sorted(bench.options.corpus.glob("*/schema.json"))]
    folders = [folder for folder in folders if bench.wants(folder.name)]
    if not folders:
        print(f"Skipped: {bench.options.corpus} has no schemas.")
        return
    times = []
    for number, folder in enumerate(folders):
        schema = (folder / "schema.json").read_text()
        texts = (folder / "instances.jsonl").read_text().rstrip("\n").split("\n")
        texts *= 1 + CORPUS_BYTES_PER_ROW * bench.rows // sum(map(len, texts))
        table, rows = f"corpus{number}", len(texts)
        feeds.store(db, table, texts)
        db.execute("SELECT heal_register(%s, %s, assert_formats => false)", [folder.name, schema])
        ours, as_text, theirs = (
            seconds / rows
            for seconds in bench.medians(
                validate(bench, folder.name, table, folder.name, rows),
                cast(bench, table, rows),
                engine(json.loads(schema), texts, formats=False),
            )
        )
        bench.report(folder.name, ours, "`doc::text`", as_text, Target(1.5))
        bench.report("", ours, "jsonschema-rs", theirs, Target())
        times.append((ours, as_text, theirs))
    ours, as_text, theirs = map(statistics.geometric_mean, zip(*times, strict=True))
    bench.report("Geometric mean", ours, "`doc::text`", as_text, Target(3))
    bench.report("", ours, "jsonschema-rs", theirs, Target())

    largest = max(folders, key=lambda folder: (folder / "schema.json").stat().st_size)
    first_call(bench, largest.name, f"corpus{folders.index(largest)}")


def first_call(bench: Bench, schema_id: str, table: str) -> None:
    times = []
    for row in range(bench.options.runs):
        document = bench.db.value(f"SELECT doc FROM {table} WHERE id = %s", [row])
        with bench.db.another() as fresh:
            call = f"SELECT heal_validate({feeds.literal(document)}, '{schema_id}')"
            connection = Bench(fresh, bench.options)
            times.append(connection.once(connection.query(schema_id, call, True)))
    bench.print(f"First call on a connection, {schema_id}", duration(statistics.median(times)))
