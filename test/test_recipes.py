"""Each recipe of docs/recipes.md, read from the page, does what the page says."""

import json
import os

import psycopg
import pytest
from psycopg.types.json import Jsonb

from harness import ROOT
from harness.installation import run
from harness.manual import examples, run_examples

PAGE = "docs/recipes.md"


@pytest.fixture
def follow(db, tmp_path):
    def follow(heading):
        chosen = examples(PAGE, heading=heading)
        assert chosen, f"no SQL under {heading}"
        return run_examples(db, chosen, tmp_path)

    follow("Recipes")
    return follow


def totals(db, table):
    return db.rows(f"SELECT doc -> 'order_id', doc -> 'total' FROM {table} ORDER BY 1")


def test_nightly(db, follow):
    assert "1 rows stay held" in follow("A nightly INSERT … SELECT")
    assert totals(db, "nightly") == [(1, 9.5)]


def test_copy(db, follow):
    follow("COPY of JSON Lines")
    assert totals(db, "lines") == [(1, 9.5), (2, 12)]
    assert db.value("SELECT doc ->> 'note' FROM lines WHERE doc ? 'note'") == 'say "hi"'
    assert db.value("SELECT raw_text FROM selfheal.held_payloads") == '{"order_id": 3, "tot'


def test_upserts(db, follow):
    follow("Upserts")
    assert totals(db, "latest") == [(1, 6), (2, 7)]


def test_partitions(db, follow):
    follow("Partitioned staging")
    assert totals(db, "daily_march") == [(1, 5), (2, 5)]


def test_a_table_that_is_made_again(db, follow):
    for _ in range(2):
        follow("A loader that drops and recreates its tables")
    db.execute("SELECT heal_add_alias('orders', '/f8', '/total')")
    assert db.value("CALL heal_wait('orders')") == 1
    assert totals(db, "snapshot") == [(1, 5), (2, 8)]
    db.execute("SELECT heal_release('snapshot')")
    assert db.value("CALL heal_wait('orders')") == 0
    assert totals(db, "snapshot") == [(1, 5), (2, 8)]


def test_moving_from_pg_jsonschema(db, follow):
    follow("Moving from pg_jsonschema")
    db.execute("""INSERT INTO customers VALUES ('{"tags": []}'), (NULL)""")
    with pytest.raises(psycopg.errors.CheckViolation):
        db.execute("INSERT INTO customers VALUES ('{}')")


@pytest.mark.usefixtures("follow")
def test_psycopg(db):
    names = {"psycopg": psycopg, "Jsonb": Jsonb}
    (example,) = examples(PAGE, "python")
    exec(example.code, names)
    db.execute("CREATE TABLE orders (id bigint PRIMARY KEY, doc jsonb)")
    with psycopg.connect(db.cluster.dsn(db.name), autocommit=True) as conn:
        assert (
            names["load"](conn, {1: {"orderId": 1, "total": 5}, 2: {"order_id": 2, "f9": 9}}) == 1
        )
        db.execute("SELECT heal_add_alias('orders', '/f9', '/total')")
        assert names["load"](conn, {3: {"order_id": 3, "total": 5}}) == 0
    assert totals(db, "orders") == [(1, 5), (2, 9), (3, 5)]


def write_dbt_project(db, directory):
    model, test = examples(PAGE, "jinja")
    target = {"type": "postgres", "host": db.cluster.host, "port": db.cluster.port}
    target |= {"user": "postgres", "password": "", "dbname": db.name, "schema": "analytics"}
    source = {"name": "shop", "schema": "public", "tables": [{"name": "raw_orders"}]}
    project = {"name": "shop", "profile": "shop", "flags": {"send_anonymous_usage_stats": False}}
    files = {
        "dbt_project.yml": json.dumps(project),
        "profiles.yml": json.dumps({"shop": {"target": "test", "outputs": {"test": target}}}),
        "models/sources.yml": json.dumps({"version": 2, "sources": [source]}),
        "models/healed_orders.sql": model.code,
        "tests/all_orders_heal.sql": test.code,
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)


@pytest.mark.usefixtures("follow")
def test_dbt(db, tmp_path):
    def dbt(command):
        environment = os.environ | {
            "SELFHEAL_REQUIREMENTS": str(ROOT / "test/requirements-dbt.txt"),
            "DO_NOT_TRACK": "1",
        }
        options = ["--no-use-colors", "--profiles-dir", tmp_path, "--project-dir", tmp_path]
        return run(ROOT / "scripts/venv", "dbt", command, *options, env=environment, cwd=tmp_path)

    write_dbt_project(db, tmp_path)
    db.execute("""
        CREATE TABLE raw_orders (id int, doc jsonb);
        INSERT INTO raw_orders
        VALUES (1, '{"orderId": 1, "total": "5"}'), (2, '{"order_id": 2, "f9": 9}')""")
    dbt("run")
    assert db.rows("SELECT * FROM analytics.healed_orders") == [(1, 5)]
    with pytest.raises(RuntimeError, match="FAIL 1 all_orders_heal"):
        dbt("test")

    db.execute("SELECT heal_add_alias('orders', '/f9', '/total')")
    assert "PASS=2" in dbt("build")
    assert db.rows("SELECT * FROM analytics.healed_orders ORDER BY id") == [(1, 5), (2, 9)]
    assert db.value("SELECT count(*) FROM selfheal.repair_log") == 0
