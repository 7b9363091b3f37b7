"""Memory stays flat. FULL_SIZE=1 and pytest's -s measure 10 million rows and 10,000 schemas."""

import os
import threading

import psycopg
import pytest

import orders
from harness import wait_until
from model_mock import Reply, answer, say
from model_mock.asking import OSLO, request

ROWS, SCHEMAS = (10_000_000, 10_000) if os.environ.get("FULL_SIZE") else (60_000, 2_200)
MEGABYTE = 1 << 20

pytestmark = pytest.mark.timeout(max(300, ROWS // 2000))

# Clean, repaired, set aside, held and unreadable payloads in turn. Twice in a load the server
# reports what it has allocated, and what the process has, which includes the libraries' share.
FEED = r"""
    CREATE SEQUENCE arrivals CACHE 1000;
    CREATE FUNCTION report() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
        RAISE NOTICE 'memory % %', (SELECT sum(total_bytes) FROM pg_backend_memory_contexts),
            substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::bigint * 1024;
        RETURN 0;
    END $$;
    CREATE FUNCTION payload(n bigint) RETURNS text RETURN format(
        (ARRAY['{"order_id": %s, "customer_email": "a", "amount": 5}',
               '{"orderId": %s, "customer_email": "a", "amount": "5"}',
               '{"order_id": %s, "customer_email": "a", "amount": 5, "weather": "fine"}',
               '{"order_id": %s, "customer_email": "a", "amount": "plenty"}',
               '{"order_id": %s, "customer_em'])[n % 5 + 1],
        CASE WHEN n % HALF = 0 THEN report() ELSE n END);
    CREATE FUNCTION next_payload() RETURNS text LANGUAGE plpgsql
        AS $$ DECLARE n bigint := nextval('arrivals'); BEGIN RETURN payload(n); END $$;
    CREATE UNLOGGED TABLE staging (id bigint PRIMARY KEY, doc text DEFAULT next_payload());
    SELECT heal_attach('staging', 'doc', 'orders')"""
LOADS = {
    "insert": ("INSERT INTO staging (id) SELECT generate_series(1, {rows})", ROWS),
    "copy": ("COPY staging (id) FROM PROGRAM 'seq {rows}'", ROWS),
    "function": (
        "SELECT count(heal_repair_text(next_payload(), 'orders', n::text))"
        " FROM (SELECT generate_series(1, {rows})) AS s (n)",
        ROWS,
    ),
    "row_by_row": (
        "DO $$ BEGIN FOR n IN 1..{rows} LOOP INSERT INTO staging (id) VALUES (n); END LOOP; END $$",
        ROWS // 10,
    ),
}


def install_feed(db, rows):
    orders.create(db).execute(FEED.replace("HALF", str(rows // 2)))


def assert_flat(db, slack_bytes):
    readings = [notice.split()[2:] for notice in db.notices if notice.startswith("NOTICE: memory")]
    (allocated, resident), (allocated_later, resident_later) = (map(int, r) for r in readings)
    print(f"allocated {allocated:,} and {allocated_later:,}", end="; ")
    print(f"resident {resident:,} and {resident_later:,}")
    assert allocated_later - allocated < slack_bytes
    # ASan keeps what is freed, to catch later uses.
    assert db.cluster.installation.sanitized or resident_later - resident < 2 * slack_bytes


@pytest.mark.parametrize(("statement", "rows"), LOADS.values(), ids=LOADS)
def test_the_second_half_of_a_load_needs_no_more_than_the_first(plain_db, statement, rows):
    install_feed(plain_db, rows)
    plain_db.execute(statement.format(rows=rows))
    assert orders.counts(plain_db) == (rows, rows // 5, rows * 2 // 5, rows * 2 // 5)
    assert_flat(plain_db, MEGABYTE // 2)


def test_a_connection_that_uses_ever_more_schemas(plain_db):
    db = plain_db
    install_feed(db, ROWS)
    db.another().execute(
        "SELECT heal_register('s' || n, %s) FROM generate_series(1, %s) AS n",
        [orders.SCHEMA, SCHEMAS],
    )
    healed = """
        SELECT count(heal_repair(heal_preview(%s, 's' || n), 's' || n))
        FROM generate_series(%s::int, %s) AS n"""
    for last in range(100, SCHEMAS + 1, 100):
        assert db.value(healed, [orders.repairable(), last - 99, last]) == 100
        if last % (SCHEMAS // 2) == 0:
            db.execute("SELECT report()")
    assert_flat(db, 2 * MEGABYTE)


def test_errors_leave_nothing_behind(plain_db, new_mock):
    db, mock = plain_db, new_mock()
    install_feed(db, ROWS)
    mock.add_to(db)
    mock.script(Reply(503, b"x" * 100_000))
    db.execute("SELECT heal_attach('orders', 'doc', 'orders', 'error')")
    failing = [
        """INSERT INTO orders (doc) VALUES (payload(1)::jsonb), (payload(3)::jsonb)""",
        """SELECT heal_matches('"a"', '{"allOf": [{"pattern": "(a|b)+"}, {"pattern": "("}]}')""",
        """SELECT heal_register('bad', '{"pattern": "(a|b)+", "$ref": "nowhere"}')""",
        """SELECT heal_validate((repeat('[', 300) || repeat(']', 300))::jsonb, 'orders')""",
        """SELECT heal_matches('"ab"', '{"pattern": "(a|b)+"}'), 1 / (random() * 0)::int""",
    ]
    for _ in range(2):
        for statement in failing * 150:
            with pytest.raises(psycopg.DatabaseError):
                db.execute(statement)
        for _ in range(15):
            assert not db.value("SELECT bool_or(works) FROM heal_probe_model('mock')")
        db.execute("SELECT report()")
    assert_flat(db, MEGABYTE // 4)


def test_the_worker_stays_flat_through_a_backlog_of_calls_and_drifts(db, mock):
    orders.create(db).execute("SELECT heal_configure('orders', allow_models => false)")
    db.execute("SELECT heal_limit_models(calls_per_minute => 1000)")
    # A call that is never answered keeps this one worker from leaving.
    replies = [say("x" * 100_000), answer(OSLO)] * 300
    mock.script(Reply(hold=threading.Event()), *replies)
    mock.add_to(db, timeout="10 min")
    request(db)
    wait_until(lambda: mock.requests)
    status = f"SELECT pg_read_file('/proc/{db.worker()}/status')"
    readings = []
    for _ in range(3):
        for number in range(60):
            request(db)
            orders.load(db, orders.repairable(number), orders.hopeless(number))
        wait_until(lambda: db.value("SELECT queue_depth FROM selfheal.model_health") == 1, 120)
        orders.settle(db)
        readings.append(int(db.value(status).split("RssAnon:")[1].split()[0]) * 1024)
    print(readings)
    assert db.cluster.installation.sanitized or readings[2] - readings[1] < 3 * MEGABYTE
