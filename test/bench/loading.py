"""Loads through the trigger and heal_repair, beside the same load with neither."""

import re
import statistics
from collections.abc import Callable, Iterable
from contextlib import suppress

from psycopg.errors import LockNotAvailable

from bench import feeds, pydantic_loader
from bench.timing import COST, Bench, Target, Work, at_most
from harness import wait_until

LINES_PER_CHUNK = 100
PGBENCH_SECONDS = 4


def create_tables(bench: Bench) -> None:
    feeds.register(bench.db, "pos", feeds.SCHEMA, feeds.RENAMES)
    feeds.register(bench.db, "reading", feeds.READING_SCHEMA)
    bench.db.execute("""
        CREATE TABLE plain (id bigint, doc jsonb);
        CREATE TABLE attached (LIKE plain);
        CREATE TABLE readings (LIKE plain);
        CREATE TABLE plain_keyed (id bigint PRIMARY KEY, doc jsonb);
        CREATE TABLE keyed (LIKE plain_keyed INCLUDING ALL);
        SELECT heal_attach('attached', 'doc', 'pos'), heal_attach('keyed', 'doc', 'pos'),
               heal_attach('readings', 'doc', 'reading')""")


def start_afresh(bench: Bench) -> None:
    tables = """plain, attached, readings, plain_keyed, keyed, selfheal.record_group,
                selfheal.log_entry, selfheal.original_batch, selfheal.held_record"""

    # Waiting for the locks could deadlock with the worker.
    def are_emptied() -> bool:
        with suppress(LockNotAvailable):
            return bool(bench.db.execute(f"LOCK {tables} NOWAIT; TRUNCATE {tables}"))
        return False

    wait_until(are_emptied)
    bench.db.execute("CALL heal_wait('pos')")
    bench.db.execute("CHECKPOINT")


def load(bench: Bench, name: str, run: Callable[[], int], stored: int) -> Work:
    return Work(name, run, stored, lambda: start_afresh(bench))


def insert(bench: Bench, name: str, table: str, source: str, stored: int, doc: str = "doc") -> Work:
    statement = f"INSERT INTO {table} SELECT id, {doc} FROM {source}"
    return load(bench, name, lambda: bench.db.execute(statement).rowcount, stored)


def copy_chunks(bench: Bench, table: str, chunks: Iterable[str]) -> int:
    cursor = bench.db.cursor()
    with cursor.copy(f"COPY {table} (doc) FROM STDIN") as copy:
        for chunk in chunks:
            copy.write(chunk)
    return cursor.rowcount


def in_chunks(texts: list[str], change: Callable[[str], str] = str) -> Iterable[str]:
    for start in range(0, len(texts), LINES_PER_CHUNK):
        yield "".join(change(text) + "\n" for text in texts[start : start + LINES_PER_CHUNK])


def copy(bench: Bench, name: str, table: str, texts: list[str]) -> Work:
    chunks = list(in_chunks(texts))
    return load(bench, name, lambda: copy_chunks(bench, table, chunks), len(texts))


def bulk(bench: Bench) -> None:
    db, rows = bench.db, bench.rows
    create_tables(bench)
    texts = feeds.receipts(rows)
    drifted = feeds.renamed(texts)
    feeds.store(db, "clean", texts)
    feeds.store(db, "drifted", drifted)
    feeds.store(db, "hopeless", feeds.hopeless(texts))
    feeds.store(db, "small", feeds.readings(rows))
    feeds.store(db, "small_drifted", feeds.renamed(feeds.readings(rows), {"sensorId": "sensor_id"}))
    feeds.store(db, "large", feeds.renamed(feeds.receipts(3, feeds.ITEMS_IN_5_MB)))

    for name, table, source, stored, target in [
        ("`INSERT … SELECT`, clean", "attached", "clean", rows, at_most(1.3)),
        ("Every row repaired", "attached", "drifted", rows, at_most(3)),
        ("Every row held", "attached", "hopeless", 0, at_most(2.5)),
        ("With a primary key, clean", "keyed", "clean", rows, at_most(1.3)),
        ("With a primary key, repaired", "keyed", "drifted", rows, at_most(3)),
        ("With a primary key, held", "keyed", "hopeless", 0, at_most(2.5)),
        ("100 bytes, clean", "readings", "small", rows, COST),
        ("100 bytes, repaired", "readings", "small_drifted", rows, COST),
        ("5 MB, repaired", "attached", "large", 3, COST),
    ]:
        sent, plain = stored or rows, "plain_keyed" if table == "keyed" else "plain"
        beside = insert(bench, "No trigger", plain, source, sent)
        bench.compare(insert(bench, name, table, source, stored), beside, sent, target)

    for name, sent_texts, target in [("clean", texts, at_most(1.15)), ("repaired", drifted, COST)]:
        ours = copy(bench, f"`COPY`, {name}", "attached", sent_texts)
        bench.compare(ours, copy(bench, "No trigger", "plain", sent_texts), rows, target)
    for name, source in [("clean", "clean"), ("repaired", "drifted")]:
        repair = "heal_repair(doc, 'pos', id::text)"
        ours = insert(bench, f"`heal_repair`, {name}", "plain", source, rows, repair)
        bench.compare(ours, insert(bench, "Without it", "plain", source, rows), rows, COST)


def beside_pydantic(bench: Bench) -> None:
    db, rows = bench.db, bench.rows
    create_tables(bench)
    texts = feeds.renamed(feeds.receipts(rows))
    feeds.store(db, "drifted", texts)
    with pydantic_loader.cache_of_renames() as cache:

        def through_pydantic() -> int:
            healed = in_chunks(texts, lambda text: pydantic_loader.heal(text, cache))
            return copy_chunks(bench, "plain", healed)

        def through_raw_table() -> int:
            with db.transaction():
                db.execute("CREATE TEMP TABLE raw (id serial, doc text) ON COMMIT DROP")
                copy_chunks(bench, "raw", in_chunks(texts))
                repair = "heal_repair_text(doc, 'pos', id::text)"
                return db.execute(f"INSERT INTO plain SELECT id, {repair} FROM raw").rowcount

        repair = "heal_repair(doc, 'pos', id::text)"
        ours = [
            load(bench, "`COPY` of the text, then `heal_repair_text`", through_raw_table, rows),
            insert(bench, "`heal_repair`, from a jsonb table", "plain", "drifted", rows, repair),
            copy(bench, "`COPY` of the text through the trigger", "attached", texts),
        ]
        theirs = load(bench, "Pydantic, Redis, `COPY`", through_pydantic, rows)
        *our_times, their_time = bench.medians(*ours, theirs)
    for work, seconds, target in zip(
        ours, our_times, [Target(6), Target(6), Target()], strict=True
    ):
        bench.report(work.name, seconds / rows, theirs.name, their_time / rows, target)


def seconds_per_transaction(bench: Bench, table: str, text: str) -> float:
    start_afresh(bench)
    output = bench.db.cluster.run(
        "pgbench",
        *["--no-vacuum", "--client=2", "--jobs=2", f"--time={PGBENCH_SECONDS}", "--file=-"],
        dbname=bench.db.name,
        input=f"INSERT INTO {table} VALUES (1, '{text}');",
    )
    return 1 / float(re.findall(r"tps = ([0-9.]+)", output)[0])


def single_rows(bench: Bench) -> None:
    create_tables(bench)
    [clean] = feeds.receipts(1)
    [drifted] = feeds.renamed([clean])
    for name, text, commit, target in [
        ("Single-row `INSERT`s, clean", clean, "on", at_most(1 / 0.9)),
        ("Repaired", drifted, "on", COST),
        ("Clean, `synchronous_commit = off`", clean, "off", COST),
    ]:
        if not bench.wants(name):
            continue
        bench.db.execute(f"ALTER DATABASE {bench.db.name} SET synchronous_commit = {commit}")
        rounds = [
            [seconds_per_transaction(bench, table, text) for table in ["attached", "plain"]]
            for _ in range(bench.options.runs)
        ]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        bench.report(name, ours, "No trigger", theirs, target)
