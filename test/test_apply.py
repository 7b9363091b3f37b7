"""heal_apply and heal_changes, and recording their work."""

import random

import psycopg
import pytest
from psycopg.types.json import Jsonb

SCHEMA = {
    "type": "object",
    "required": ["total"],
    "properties": {"total": {"type": "number"}, "gift_note": {"type": "string"}},
}
RULE = {"from": "/f1", "to": "/total", "convert": "none"}


@pytest.fixture
def orders(plain_db):
    plain_db.execute("SELECT heal_register('orders', %s)", [SCHEMA])
    plain_db.execute("SELECT heal_add_alias('orders', '/f1', '/total')")
    return plain_db


def apply(db, payload, schema_id="orders"):
    return db.row(
        "SELECT heal_apply(%(p)s, e), heal_changes(%(p)s, e) FROM heal_export(%(id)s) AS e",
        {"p": payload, "id": schema_id},
    )


def test_it_gives_the_accepted_payload_or_null(orders):
    assert apply(orders, {"total": 1, "x": 2}) == ({"total": 1, "x": 2}, [])
    assert apply(orders, {"f1": 1}) == ({"total": 1}, [RULE])
    assert apply(orders, {"f1": 1, "total": 2}) == apply(orders, {}) == (None, None)
    assert orders.value("SELECT heal_apply(NULL, heal_export('orders'))") is None


@pytest.mark.parametrize("payload", [{"TOTAL": 1}, {"total": "1"}, {"total": 1, "giftNote": "a"}])
def test_a_new_drift_is_left_to_heal_repair(orders, payload):
    assert apply(orders, payload) == (None, None)
    repaired = orders.value("SELECT heal_repair(%s)", [payload])
    assert repaired != payload
    assert apply(orders, payload)[0] == repaired


def test_rules_that_were_decided_apart_make_no_shift(orders):
    number = {"type": "number"}
    fields = {"properties": {"total": number, "tip": number}}
    orders.execute("SELECT heal_register('orders', %s)", [fields])
    orders.execute("SELECT heal_add_alias('orders', '/total', '/tip')")
    payload = {"f1": 1, "total": 2}
    assert orders.value("SELECT heal_preview(%s, 'orders')", [payload]) is None
    assert apply(orders, payload) == (None, None)


def test_it_follows_the_pinned_version(orders):
    orders.execute("""SELECT heal_register('orders', '{"required": ["id"]}', breaking => true)""")
    assert apply(orders, {"f1": 1})[0] is None
    assert apply(orders, {"f1": 1}, "orders@1")[0] == {"total": 1}


def test_it_runs_predicates_and_refuses_other_checks(orders):
    orders.execute("SELECT heal_add_check('orders', 'c', '$.total > 0')")
    assert [apply(orders, {"f1": n})[0] for n in (0, 1)] == [None, {"total": 1}]
    orders.execute("SELECT heal_add_check('orders', 'c', '$.a.datetime () < $.b')")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="time zone"):
        apply(orders, {})
    orders.execute("""
        CREATE FUNCTION fine(jsonb) RETURNS boolean IMMUTABLE PARALLEL SAFE RETURN true;
        SELECT heal_add_check('orders', 'c', function => 'fine(jsonb)')""")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match='check "c"'):
        apply(orders, {})


def test_it_needs_no_registry_and_no_privilege(orders, db):
    export = orders.value("SELECT heal_export('orders')")
    anybody = db.another(db.create_role())
    anybody.execute(
        "CREATE TEMP TABLE t (doc jsonb, export jsonb,"
        " healed jsonb GENERATED ALWAYS AS (heal_apply(doc, export)) STORED)"
    )
    inserted = "INSERT INTO t VALUES (%s, %s) RETURNING healed"
    assert anybody.value(inserted, [{"f1": 1}, export]) == {"total": 1}


def test_the_export_may_change_from_row_to_row(orders):
    """Large enough to be stored out of line, and more of them than the cache holds."""
    orders.execute("CREATE TABLE exports (n int, export jsonb)")
    for n in range(40):
        orders.execute(
            """SELECT heal_register(%(id)s, jsonb_build_object('const', %(n)s::int, 'description',
                   (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 300) AS i)))""",
            {"id": f"s{n}", "n": n},
        )
        orders.execute("INSERT INTO exports VALUES (%s, heal_export(%s))", [n, f"s{n}"])
    accepted = orders.rows("""
        SELECT n, heal_apply(to_jsonb(i), (SELECT export FROM exports WHERE n = e.n)) AS healed
        FROM exports AS e, generate_series(0, 39) AS i""")
    assert sorted(row for row in accepted if row[1] is not None) == [(n, n) for n in range(40)]


def mutated(rng, value):
    if isinstance(value, list):
        return [mutated(rng, item) for item in value]
    if not isinstance(value, dict):
        return str(value) if rng.random() < 0.01 else value
    result = {
        key.upper() if rng.random() < 0.015 else key: mutated(rng, member)
        for key, member in value.items()
        if rng.random() > 0.005
    }
    if rng.random() < 0.04:
        result[rng.choice(["extra", "meta"])] = {"a": {rng.choice([*value, "b"]): 1}}
    return result


def test_it_agrees_with_heal_preview_in_any_order(plain_db, incident):
    db = plain_db
    rng = random.Random(3)
    payloads = Jsonb([mutated(rng, incident.valid) for _ in range(1500)])
    db.execute("SELECT heal_register('pos', %s)", [incident.schema])
    db.execute("CREATE TABLE raw (id serial, doc jsonb)")
    db.execute("INSERT INTO raw (doc) SELECT jsonb_array_elements(%s)", [payloads])
    db.execute("SELECT count(heal_repair(doc)) FROM raw WHERE id <= 300")

    def results(order):
        """On a new connection, which has seen no row."""
        return dict(
            db.another().rows(f"""SELECT id, heal_apply(doc, (SELECT heal_export('pos')))
                                  FROM (SELECT * FROM raw ORDER BY {order}) AS r""")
        )

    applied = results("id")
    assert applied == results("id DESC") == results("md5(id::text)")
    previewed = dict(db.rows("SELECT id, heal_preview(doc, 'pos') FROM raw"))
    assert all(healed in (None, previewed[n]) for n, healed in applied.items())
    assert sum(healed is not None for healed in applied.values()) > 500


def record(db, changes, count, refs=None):
    return db.value(
        "SELECT heal_record(heal_export('orders'), %s, %s, %s)", [Jsonb(changes), count, refs]
    )


def test_recorded_rows_are_counted_listed_and_redone(orders):
    role = orders.create_role()
    orders.execute("SELECT heal_grant(%s, 'loader')", [role])
    loader = orders.another(role)
    refs = [str(n) for n in range(25_000)]
    assert record(loader, [], 7) + record(loader, [RULE], len(refs), refs) == 25_007
    history = "SELECT clean, repaired, cache_hits FROM selfheal.history_by_schema"
    assert orders.row(history) == (7, 25_000, 25_000)
    assert orders.rows("SELECT DISTINCT status, fields, loader FROM selfheal.repair_log") == [
        ("accepted", ["/total"], role)
    ]
    assert sorted(orders.column("SELECT ref FROM heal_revoke(1)")) == sorted(refs)

    supply = "SELECT heal_supply_original(id, %s) FROM selfheal.repair_log WHERE ref = '5'"
    assert [orders.value(supply, [{"f1": n}]) for n in (5, 6)] == [True, False]
    orders.execute("SELECT heal_add_alias('orders', '/f1', '/total', 'scale:1')")
    assert orders.rows("SELECT ref, old, new FROM heal_redo(1) WHERE status <> 'expired'") == [
        ("5", {"total": 5}, {"total": 50})
    ]


def test_what_cannot_be_recorded(orders):
    for changes, count, refs in (
        ([RULE], 2, ["a"]),
        ([RULE], 1, None),
        ([], -1, None),
        ({}, 1, ["a"]),
    ):
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            record(orders, changes, count, refs)
    orders.execute("SELECT heal_revoke(1)")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="revoked since"):
        record(orders, [RULE], 1, ["a"])
