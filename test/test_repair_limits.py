"""Past a limit a payload is held with its name. Below, repair is linear and can be cancelled."""

import json
import threading

import psycopg
import pytest
from psycopg.types.json import Jsonb

import orders
from harness import wait_until
from model_mock import answer
from model_mock.asking import OSLO, request
from orders import clean, load, settle

INTEGER = {"type": "integer"}
PRICED = {"properties": {"unit_price": INTEGER}, "required": ["unit_price"]}


def record(fields):
    return {"properties": fields, "required": list(fields), "additionalProperties": False}


def word(number):
    """A key with digits might be taken for data."""
    return str(number).translate(str.maketrans("0123456789", "bcdfghjklm"))


def words(count, prefix="zq_"):
    return [prefix + word(number) for number in range(count)]


def nested(levels):
    return f"(repeat('{{\"a\":', {levels}) || '1' || repeat('}}', {levels}))::jsonb"


def with_note(note):
    return f"'{json.dumps(clean())}' || jsonb_build_object('note', {note})"


PAST_A_LIMIT = {
    "size": (with_note("jsonb_build_object('a', repeat('x', 65 << 20))"), "payload size (64 MB)"),
    "depth": (with_note(nested(256)), "payload depth (256)"),
    "great depth": (with_note(nested(3000)), "payload depth (256)"),
    "strays": (f"'{json.dumps(clean() | dict.fromkeys(words(1001), 1))}'", "stray keys (1000)"),
    "paths": (
        f"'{json.dumps(orders.repairable(zq=dict.fromkeys(words(20000), 1)))}'",
        "distinct paths (20000)",
    ),
}


@pytest.mark.parametrize(("payload", "limit"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_past_a_limit_a_payload_is_held_whole_and_disturbs_nothing(db, payload, limit):
    orders.create(db)
    position = db.cluster.log_position()
    db.execute(f"CREATE UNLOGGED TABLE sent AS SELECT ({payload})::jsonb AS doc")
    db.execute("INSERT INTO orders (doc) TABLE sent")
    load(db, orders.reviewable())
    orders.approve(db)
    assert db.column("SELECT doc FROM orders") == [clean()]
    assert limit in db.value("SELECT cause FROM selfheal.held")
    assert limit in db.value("SELECT cause FROM sent, heal_explain(doc, 'orders')")
    db.execute("SELECT heal_erase('nobody@example.com'), heal_prune()")
    assert db.value("SELECT payload = doc FROM selfheal.held_payloads, sent")
    assert "selfheal worker failed" not in db.cluster.log(position)


def test_a_load_finds_a_limited_number_of_rules(plain_db):
    fields = words(10001)
    plain_db.execute("SELECT heal_register('s', %s)", [record(dict.fromkeys(fields, INTEGER))])
    cause = plain_db.value("SELECT cause FROM heal_explain(%s, 's')", [dict.fromkeys(fields, "1")])
    assert "new rules in one load (10000)" in cause


def test_a_field_under_ever_new_names_teaches_a_limited_number_of_rules(plain_db):
    db = orders.create(plain_db)
    wrappers = words(300)
    for first in range(0, 300, 60):
        load(db.another(), *({key: clean()} for key in wrappers[first : first + 60]))
    assert settle(db) == 200
    assert db.value("SELECT sum(jsonb_array_length(rules)) FROM selfheal.mappings") == 100
    assert db.value("SELECT count(*) FROM selfheal.drifts") == 1
    for cause in db.column("SELECT cause FROM selfheal.held"):
        assert "names learned for one field (100)" in cause

    load(db, {wrappers[0]: clean()}, orders.repairable())
    db.execute("SELECT heal_add_alias('orders', %s, '')", [f"/{wrappers[-1]}"])
    assert settle(db) == 199
    assert db.value("SELECT count(*) FROM orders") == 103


def wide_with_one_rename(size):
    fields = words(size)
    schema = record(dict.fromkeys([*fields, "unit_price"], INTEGER))
    return schema, [dict.fromkeys([*fields, "unitPrice"], 1)], 0


def wide_with_every_value_in_a_string(size):
    fields = words(size // 2)
    return record(dict.fromkeys(fields, INTEGER)), [dict.fromkeys(fields, "1")], 0


def wide_with_every_field_missing(size):
    return record(dict.fromkeys(words(size), INTEGER)), [{"other": 1}], 1


def long_array(size):
    branches = [record({"kind": {"const": kind}, "unit_price": INTEGER}) for kind in "abc"]
    items = [{"kind": "abc"[n % 3], "unitPrice": str(n)} for n in range(size * 3)]
    return {"items": {"oneOf": branches}}, [items], 0


def large_map(size):
    entries = {f"id-{n}": {"unitPrice": n} for n in range(size * 3)}
    return {"additionalProperties": PRICED}, [entries], 0


def rows_with_new_keys_to_set_aside(size):
    return record({"unit_price": INTEGER}), [{"unit_price": 1, key: "x"} for key in words(size)], 0


def rows_with_new_keys_in_place_of_a_field(size):
    return record({"unit_price": INTEGER}), [{key: 1} for key in words(size)], size


def rows_in_new_envelopes(size):
    rows = [{key: {"unit_price": 1, "order_id": 2}} for key in words(size)]
    return record({"unit_price": INTEGER, "order_id": INTEGER}), rows, size - 100


def cost_of_loading(db, name, schema, payloads, held):
    """CPU seconds and bytes of memory of a new connection, which does the worker's part too."""
    db.execute("SELECT heal_register(%s, %s)", [name, schema])
    db.execute(f"CREATE TABLE {name} (doc jsonb); SELECT heal_attach('{name}', 'doc', '{name}')")
    fresh = db.another()
    fresh.execute(f"INSERT INTO {name} SELECT jsonb_array_elements(%s)", [Jsonb(payloads)])
    assert fresh.value("CALL heal_wait(%s)", [name]) == held
    memory = fresh.value("SELECT sum(total_bytes) FROM pg_backend_memory_contexts")
    return fresh.cpu_seconds(), memory


@pytest.mark.parametrize(
    "feed",
    [
        wide_with_one_rename,
        wide_with_every_value_in_a_string,
        wide_with_every_field_missing,
        long_array,
        large_map,
        rows_with_new_keys_to_set_aside,
        rows_with_new_keys_in_place_of_a_field,
        rows_in_new_envelopes,
    ],
)
def test_ten_times_the_size_costs_about_ten_times_as_much(plain_db, feed):
    usual_time, usual_memory = cost_of_loading(plain_db, "usual", *feed(1500))
    time, memory = cost_of_loading(plain_db, "tenfold", *feed(15000))
    assert time < 25 * usual_time and memory < 12 * usual_memory


# Each item is compared with each allowed value, so one call would take many seconds.
LONG_ENUM = {"items": {"enum": words(60000, "v")}}


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT heal_preview(doc, 's') FROM sent",
        "SELECT heal_repair_text(doc::text, 's') FROM sent",
        "INSERT INTO attached TABLE sent",
    ],
)
def test_a_long_repair_can_be_cancelled_and_leaves_the_connection_sound(plain_db, statement):
    db = plain_db
    db.execute("SELECT heal_register('s', %s)", [LONG_ENUM])
    db.execute("CREATE TABLE sent AS SELECT %s AS doc", [Jsonb(words(60000, "V"))])
    db.execute("CREATE TABLE attached (doc jsonb); SELECT heal_attach('attached', 'doc', 's')")
    start = db.cpu_seconds()
    db.pgconn.send_query(statement.encode())
    wait_until(lambda: db.cpu_seconds() > start + 0.3)
    db.cancel()
    cancelled = db.cpu_seconds()
    assert b"canceling statement" in db.pgconn.get_result().error_message
    assert db.pgconn.get_result() is None
    assert db.cpu_seconds() - cancelled < 1
    assert db.value("""SELECT heal_repair('["Vb"]', 's')""") == ["vb"]
    assert db.value("SELECT count(*) FROM selfheal.repair_log") == 1


def test_every_wait_can_be_cancelled(db, slack, mock):
    slack.add_to(db)
    slack.answering.clear()
    orders.create(db)
    load(db, orders.reviewable())
    db.another(autocommit=False).execute("LOCK orders")
    db.execute("SELECT heal_add_alias('orders', '/net_amount', '/amount')")
    mock.script(answer(OSLO, hold=threading.Event()))
    stalled = request(db)
    db.execute("SET statement_timeout = '200 ms'")
    for statement in (
        "CALL heal_wait('orders', '1 hour')",
        f"SELECT heal_result({stalled}, '1 hour')",
        "SELECT heal_send_digest()",
    ):
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.execute(statement)
            pytest.fail(f"did not wait: {statement}")
