"""The analysts' views, the metrics, and selfheal.status."""

from decimal import Decimal

import pytest

import orders
from harness import wait_until
from harness.database import Database
from harness.manual import examples
from model_mock import answer
from model_mock.asking import ask
from orders import clean, counts, hopeless, load, repairable, reviewable

VIEWS = ["history_by_table", "history_by_day", "history_by_schema", "history_by_field"]


@pytest.fixture
def shop(plain_db):
    return orders.create(plain_db)


def test_history_by_day_table_and_field(shop):
    load(shop, clean(), clean(), repairable(), reviewable(), hopeless())
    load(shop, repairable(), repairable())
    with shop.transaction(force_rollback=True):
        load(shop, clean(), repairable(), hopeless())
    shop.execute("UPDATE selfheal.record_group SET logged_at = logged_at - interval '24 hours'")
    shop.execute("SELECT heal_repair_text(%s, 'orders')", [str(clean())])
    orders.approve(shop)

    assert shop.rows("""
        SELECT (now() AT TIME ZONE 'UTC')::date - day, source_table, received, clean, repaired,
               held, cache_hits, released
        FROM selfheal.history_by_table ORDER BY 1, 2""") == [
        (0, "public.orders", 2, 2, 0, 0, 0, 0),
        (0, None, 1, 0, 1, 0, 0, 0),
        (1, "public.orders", 5, 0, 3, 2, 2, 1),
    ]
    assert shop.column("SELECT received FROM selfheal.history_by_day ORDER BY day") == [5, 3]
    assert counts(shop) == (8, 2, 4, 2)
    assert shop.rows("""
        SELECT field, action, came_from, sum(records) FROM selfheal.history_by_field
        GROUP BY 1, 2, 3 ORDER BY 1, 2""") == [
        ("/amount", "held", None, 2),
        ("/amount", "moved", "/net_amount", 1),
        ("/order_id", "moved", "/orderId", 3),
        (None, "syntax fixed", None, 1),
    ]


def test_the_timeline_of_a_fields_names_outlives_the_log(shop):
    load(shop, repairable(), repairable())
    load(shop, orders.renamed(clean(), "order_id", "order-id"))
    shop.execute("SELECT heal_revoke(min(mapping_id)) FROM selfheal.mappings")
    timeline = "SELECT name, records, is_active FROM selfheal.field_names WHERE field = '/order_id'"
    assert shop.rows(timeline) == [
        ("/order_id", None, True),
        ("/orderId", 2, False),
        ("/order-id", 1, True),
    ]
    shop.execute("SELECT heal_configure('orders', keep_log => '0')")
    shop.execute("SELECT heal_prune()")
    assert shop.column(timeline) == ["/order_id", "/orderId", "/order-id"]


def test_metrics_and_that_retention_leaves_them_as_they_are(db, new_mock):
    orders.create(db)
    load(db, *[clean()] * 12, *[repairable()] * 2, *[reviewable()] * 4, {}, {})
    orders.settle(db)
    db.execute("UPDATE selfheal.record_group SET logged_at = logged_at - interval '1 hour'")
    db.execute("SELECT heal_discard(max(id)) FROM selfheal.held")
    orders.approve(db)
    db.execute("SELECT heal_revoke(mapping_id) FROM selfheal.mappings WHERE origin = 'load'")
    model = new_mock()
    model.add_to(db, input_price=1, output_price=1)
    model.script(answer(clean(note={}, channel="store")))
    ask(db, schema_id="orders")

    [metrics] = db.dicts("SELECT * FROM selfheal.metrics")
    assert metrics["direct_validation_rate"] == Decimal("0.6")
    assert metrics["reviewed_repair_accuracy"] == Decimal("0.5")
    assert metrics["quarantine_rate"] == Decimal("0.1")
    assert metrics["false_acceptance_rate"] == Decimal("0.333333333")
    assert (
        metrics["cost_per_record"] * 20 == db.value("SELECT sum(cost) FROM selfheal.llm_calls") > 0
    )
    assert 3600 < metrics["mean_time_to_outcome"].total_seconds() < 3700
    assert metrics["max_time_to_outcome"] >= metrics["mean_time_to_outcome"]
    assert (
        db.value("SELECT received FROM heal_metrics('orders', until => now() - '3 h'::interval)")
        == 0
    )

    db.execute("UPDATE selfheal.llm_call SET started_at = started_at - interval '2 days'")
    db.execute("SELECT heal_configure('orders', keep_log => '0')")
    db.execute("SELECT heal_prune()")
    assert db.column("SELECT outcome FROM selfheal.repair_log") == ["held"]
    assert db.value("SELECT count(*) FROM selfheal.llm_calls") == 0
    assert db.dicts("SELECT * FROM selfheal.metrics") == [metrics]


def test_clean_counts_are_rolled_up_and_survive_a_crash(new_cluster):
    cluster = new_cluster()
    db = orders.create(Database.create(cluster))
    for number in range(50):
        load(db, clean(number), clean(number))
    load(db, repairable(), hopeless())
    load(db.another(autocommit=False), clean(), repairable())
    assert counts(db) == (102, 100, 1, 1)
    cluster.crash()
    cluster.start()
    db = db.another()
    wait_until(lambda: db.value("SELECT count(*) FROM selfheal.clean_tally") == 0)
    assert db.value("SELECT count(*) FROM selfheal.hourly_count") <= 2
    assert counts(db) == (102, 100, 1, 1)


@pytest.mark.parametrize("view", ["history_by_table", "history_by_day", "history_by_field"])
def test_one_schema_and_day_is_found_by_index(shop, view):
    load(shop, repairable())
    shop.execute("SET enable_seqscan = off")
    plan = shop.column(
        f"EXPLAIN SELECT * FROM selfheal.{view} WHERE schema_id = 'orders' AND day = '2027-01-02'"
    )
    assert any("Index Cond" in line and "logged_at" in line for line in plan)


def test_every_column_of_the_history_is_commented(plain_db):
    views = [f"selfheal.{view}" for view in [*VIEWS, "field_names", "metrics"]]
    query = """SELECT attname FROM pg_attribute WHERE attrelid = ANY (%s::regclass[])
               AND col_description(attrelid, attnum) IS NULL"""
    assert plain_db.column(query, [views]) == []


def test_status_of_a_healthy_database(db):
    orders.create(db)
    load(db, reviewable(), reviewable())
    wait_until(lambda: db.value("SELECT last_alert FROM selfheal.status"))
    [status] = db.dicts("SELECT * FROM selfheal.status")
    assert (status["healthy"], status["held_rows"], status["awaiting_review"]) == (True, 2, 1)
    wait_until(lambda: db.value("SELECT worker_heartbeat > oldest_held_at FROM selfheal.status"))
    assert status["release_progress"] == "orders into public.orders: 2 waiting for a mapping"
    assert status["last_alert"] == "Rows are held: orders (notify only)"


def test_status_counts_held_rows_without_reading_them(shop):
    shop.execute("INSERT INTO orders (doc) SELECT %s FROM generate_series(1, 3000)", [hopeless()])
    shop.execute("VACUUM ANALYZE selfheal.held_record")
    with shop.transaction():
        shop.execute("SET LOCAL enable_seqscan = off")
        reads = "SELECT pg_stat_get_xact_blocks_fetched('selfheal.held_record'::regclass)"
        before = shop.value(reads)
        assert shop.value("SELECT held_rows FROM selfheal.status") == 3000
        assert shop.value(reads) - before < 10


def test_status_without_preloading_and_with_a_disabled_trigger(shop):
    load(shop, reviewable())
    shop.execute("SELECT heal_add_alias('orders', '/net_amount', '/amount')")
    shop.execute("ALTER TABLE orders DISABLE TRIGGER _selfheal_doc")
    [status] = shop.another().dicts("SELECT * FROM selfheal.status")
    assert (status["healthy"], status["worker"]) == (False, "not preloaded")
    assert status["rows_to_release"] == 1
    preloading, trigger = status["problems"].splitlines()
    assert "shared_preload_libraries" in preloading
    shop.execute(trigger.split("Run ")[1].rstrip("."))
    assert shop.value("SELECT problems FROM selfheal.status") == preloading


def test_status_tells_of_a_missing_worker_slot(new_cluster):
    cluster = new_cluster({"max_worker_processes": 1, "max_logical_replication_workers": 0})
    db = orders.create(Database.create(cluster))
    wait_until(
        lambda: "max_worker_processes" in db.value("SELECT status::text FROM selfheal.status")
    )


def test_status_tells_of_the_workers_last_error(db):
    db.execute("ALTER FUNCTION selfheal.raise_due_alerts RENAME TO broken")
    orders.create(db)
    wait_until(
        lambda: "error was at alerts" in db.value("SELECT status::text FROM selfheal.status")
    )
    db.execute("ALTER FUNCTION selfheal.broken RENAME TO raise_due_alerts")
    wait_until(lambda: db.value("SELECT healthy FROM selfheal.status"))


def test_the_runbook_ends_with_a_corrected_row(db):
    for example in examples("docs/runbook.md"):
        for statement in example.code.split(";\n"):
            db.execute(statement)
    assert db.value("SELECT doc FROM orders") == {"amount": 119, "net_amount": 100}
