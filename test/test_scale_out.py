"""The recipes of docs/citus.md, on real servers."""

import json
import re
from contextlib import ExitStack
from dataclasses import replace

import psycopg
import pytest
from psycopg import sql

from harness.database import Database
from harness.manual import examples, run_examples

SCHEMA = {
    "type": "object",
    "required": ["order_id", "total"],
    "additionalProperties": False,
    "properties": {"order_id": {"type": "integer"}, "total": {"type": "number"}},
}
# A quarter each: clean, a known alias, a drift that is certain, and one that needs a person.
LOAD = """
    INSERT INTO raw (id, batch, doc)
    SELECT n, %(batch)s,
           jsonb_build_object('order_id', n, (ARRAY['total', 'f1', 'TOTAL', 'f2'])[n %% 4 + 1], n)
    FROM generate_series(%(batch)s * 1000, %(batch)s * 1000 + 399) AS n"""
HISTORY = "SELECT received, clean, repaired, held FROM selfheal.history_by_schema"
LOGGED_FOR_SHARDS = "SELECT count(*) FROM selfheal.repair_log WHERE reason = 'by heal_apply()'"


def run(db, heading, **variables):
    (example,) = examples("docs/citus.md", heading=heading)
    settings = "".join(f"\\set {name} {value}\n" for name, value in variables.items())
    return run_examples(db, [replace(example, code=settings + example.code)], db.cluster.directory)


def register(db):
    db.execute("SELECT heal_register('orders', %s)", [SCHEMA])
    return db.value("SELECT heal_add_alias('orders', '/f1', '/total')")


def calls(db, function):
    """How often this server has run a function, as far as ended sessions have reported."""
    return db.value(
        "SELECT coalesce(sum(calls), 0) FROM pg_stat_user_functions WHERE funcname = %s", [function]
    )


@pytest.fixture
def citus(installation, new_cluster):
    """A coordinator, with its two workers as `workers`."""
    if not (installation.sharedir / "extension/citus.control").exists():
        pytest.skip("Citus is not installed for this server")
    settings = {
        "shared_preload_libraries": "citus, selfheal",
        "citus.enable_statistics_collection": "off",
        "citus.local_hostname": "127.0.0.1",
        "citus.node_conninfo": "sslmode=disable",
        "citus.shard_count": 4,
        "track_functions": "all",
    }
    with ExitStack() as stack:
        db, *workers = nodes = [
            stack.enter_context(Database.open(new_cluster(settings, tcp=True))) for _ in range(3)
        ]
        for node in nodes:
            node.execute("CREATE EXTENSION citus")
        db.execute("SELECT citus_set_coordinator_host('127.0.0.1', %s)", [db.cluster.port])
        db.workers = workers
        yield db


def add_workers(db):
    for worker in db.workers:
        db.execute("SELECT citus_add_node('127.0.0.1', %s)", [worker.cluster.port])


def test_citus_heals_on_the_workers_and_the_history_adds_up(citus, wait_until):
    db = citus
    add_workers(db)
    db.execute("CREATE EXTENSION selfheal")
    run(db, "Citus")
    alias = register(db)
    right = (
        "SELECT count(*) FROM orders WHERE doc = jsonb_build_object('order_id', id, 'total', id)"
    )

    db.execute(LOAD, {"batch": 1})
    run(db, "Heal a batch", batch=1)
    assert db.value(right) == db.value("SELECT count(*) FROM orders") == 300
    assert db.row(HISTORY) == (400, 100, 200, 100)
    assert db.value(LOGGED_FOR_SHARDS) == 100
    wait_until(lambda: sum(calls(worker, "heal_apply") for worker in db.workers) == 400)
    wait_until(lambda: calls(db, "heal_repair") == 200)
    assert calls(db, "heal_apply") == calls(db, "heal_changes") == 0
    for worker in db.workers:
        assert calls(worker, "heal_apply") > 0
        assert worker.value("SELECT count(*) FROM selfheal.record_group") == 0

    # What the coordinator has learned goes to the workers with the next export.
    db.execute("SELECT heal_add_alias('orders', '/f2', '/total')")
    run(db, "Collect what has healed since")
    db.execute(LOAD, {"batch": 2})
    run(db, "Heal a batch", batch=2)
    assert db.value(right) == 800
    assert db.row(HISTORY) == (800, 200, 500, 100)
    assert db.value(LOGGED_FOR_SHARDS) == 400

    run(db, "Undo a mapping", mapping=alias)
    assert db.value(right) == db.value("SELECT count(*) FROM orders") == 600
    assert db.value("SELECT count(*) FROM selfheal.held") == 200
    db.execute("SELECT heal_add_alias('orders', '/f1', '/total', 'scale:-2')")
    run(db, "Collect what has healed since")
    assert db.value("SELECT count(*) FROM orders WHERE (doc -> 'total')::numeric * 100 = id") == 200
    assert db.row(HISTORY)[0] == 800


def test_citus_plans_the_immutable_functions_on_the_shards(citus):
    db = citus
    add_workers(db)
    db.execute("CREATE EXTENSION selfheal")
    run(db, "Citus")
    register(db)
    db.execute(LOAD, {"batch": 1})

    (example,) = examples("docs/citus.md", heading="Heal a batch")
    first_insert = re.search("INSERT INTO orders.*?;", example.code, re.DOTALL)
    assert first_insert
    statements = {
        first_insert[0]: r"INSERT INTO public\.orders_\d+ .*heal_apply\(",
        "UPDATE raw SET doc = coalesce(heal_apply(doc, :'export'), doc);": r"UPDATE .*heal_apply\(",
        "SELECT count(*) FROM raw WHERE heal_matches(doc, :'schema');": r"SELECT .*heal_matches\(",
    }
    for statement, on_a_shard in statements.items():
        plan = db.cluster.psql(f"""
            SELECT 1 AS batch, heal_export('orders') AS export, schema FROM selfheal.schemas \\gset
            EXPLAIN VERBOSE {statement}""")
        assert "Task Count: 4" in plan
        assert re.search("Query: " + on_a_shard, plan)
        assert re.search(r"Scan .*on public\.raw_\d+", plan)
    assert db.value("SELECT count(*) FROM raw WHERE heal_matches(doc, %s)", [SCHEMA]) == 100
    assert db.value("SELECT heal_infer(doc) -> 'required' FROM raw") == ["order_id"]
    assert db.value("SELECT count(heal_apply(doc, (SELECT heal_export('orders')))) FROM raw") == 200
    with pytest.raises(psycopg.errors.UndefinedObject, match="schemas stay on the coordinator"):
        db.execute("SELECT heal_preview(doc, 'orders') FROM raw")


def test_citus_takes_the_extension_to_workers_that_come_later(citus):
    db = citus
    db.execute("CREATE EXTENSION selfheal")
    register(db)
    db.execute("CREATE TABLE staging (doc jsonb); SELECT heal_attach('staging', 'doc', 'orders')")
    add_workers(db)
    db.cluster.psql("""
        CREATE TABLE t (id int, doc jsonb CHECK (heal_matches(doc, '{"type": "object"}')));
        SELECT create_distributed_table('t', 'id');
        ALTER TABLE t ADD COLUMN note text;
        ALTER TABLE t RENAME note TO remark""")
    db.execute("""INSERT INTO t VALUES (1, '{"order_id": 1, "f1": 2}')""")
    with pytest.raises(psycopg.errors.CheckViolation):
        db.execute("INSERT INTO t VALUES (2, '[]')")
    db.execute("UPDATE t SET doc = heal_apply(doc, %s)", [db.value("SELECT heal_export('orders')")])
    db.execute("""INSERT INTO staging VALUES ('{"order_id": 1, "f1": 2}')""")
    healed = {"order_id": 1, "total": 2}
    assert db.value("SELECT doc FROM t") == db.value("SELECT doc FROM staging") == healed
    db.execute("DROP EXTENSION selfheal CASCADE")


def test_postgres_fdw_pushes_the_work_down(db, plain_db):
    shard = plain_db
    shard.execute("CREATE TABLE raw (id bigint PRIMARY KEY, batch int, doc jsonb, healed jsonb)")
    shard.execute(LOAD, {"batch": 1})
    db.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw OPTIONS (extensions 'selfheal',
            host '{shard.cluster.host}', port '{shard.cluster.port}', dbname '{shard.name}');
        CREATE USER MAPPING FOR postgres SERVER shard OPTIONS (user 'postgres');
        IMPORT FOREIGN SCHEMA public FROM SERVER shard INTO public""")
    register(db)

    (example,) = examples("docs/citus.md", heading="postgres_fdw")
    explained = re.sub("^(UPDATE|SELECT sum)", r"EXPLAIN VERBOSE \1", example.code, flags=re.M)
    plans = run_examples(
        db, [replace(example, code="\\set batch 1\n" + explained)], db.cluster.directory
    )
    remote = "\n".join(re.findall("Remote SQL: (.*)", plans))
    assert "UPDATE public.raw SET healed = public.heal_apply(doc, " in remote
    assert re.search(r"SELECT public\.heal_changes\(doc, .* GROUP BY 1", remote)
    assert "heal_repair" not in remote

    valid = sql.SQL("SELECT count(*) FROM raw WHERE heal_matches(doc, {})").format(
        json.dumps(SCHEMA)
    )
    assert db.value(valid) == 100
    plan = "\n".join(db.column(sql.SQL("EXPLAIN VERBOSE ") + valid))
    assert re.search(r"Remote SQL: SELECT count.* WHERE \(public\.heal_matches\(", plan)

    run(db, "postgres_fdw", batch=1)
    right = "healed = jsonb_build_object('order_id', id, 'total', id)"
    assert shard.row(f"SELECT count(healed), count(*) FILTER (WHERE {right}) FROM raw") == (
        300,
        300,
    )
    assert db.row(HISTORY) == (400, 100, 200, 100)
    assert db.value(LOGGED_FOR_SHARDS) == 100
