"""The worker stands in nobody's way, and is quiet when it cannot work."""

import threading
import time

import pytest

import orders
from harness import wait_until
from harness.database import Database
from model_mock import answer
from model_mock.asking import OSLO, request, result
from orders import clean, load, reviewable, settle

ALIAS = "SELECT heal_add_alias('orders', '/net_amount', '/amount')"
PROBLEMS = "SELECT coalesce(problems, '') FROM selfheal.status"


def test_databases_are_dropped_while_a_call_is_in_flight(new_cluster, new_mock):
    cluster = new_cluster()
    db, other = Database.create(cluster), Database.create(cluster)
    mock, hold = new_mock(), threading.Event()
    mock.add_to(db)
    mock.script(answer(OSLO, hold=hold))
    first = request(db)
    wait_until(lambda: mock.requests)
    other.drop()
    hold.set()
    assert result(db, first)[0] == "accepted"

    hold.clear()
    request(db)
    wait_until(lambda: len(mock.requests) == 2)
    db.close()
    cluster.psql(f"DROP DATABASE {db.name}")
    survivor = orders.create(Database.create(cluster))
    load(survivor, reviewable())
    assert settle(survivor) == 1
    assert cluster.log().count("FATAL") <= 1  # A worker may have been starting just then.


def test_a_busy_worker_makes_way_for_cloning_renaming_and_dropping(new_cluster, slack):
    slack.usual = (500, "", {})
    cluster = new_cluster({"selfheal.slack_webhook_file": slack.file})
    db = orders.create(Database.create(cluster))
    load(db, reviewable())
    wait_until(lambda: slack.requests)
    db.close()
    with Database.open(cluster) as admin:
        admin.execute(f"CREATE DATABASE copied TEMPLATE {db.name}")
        admin.execute(f"ALTER DATABASE {db.name} RENAME TO renamed")
        admin.execute("DROP DATABASE renamed")
    copy = Database.open(cluster, "copied")
    copy.execute(ALIAS)
    assert settle(copy) == 0


def test_a_fast_stop_does_not_wait_for_an_absent_synchronous_standby(new_cluster):
    cluster = new_cluster()
    db = orders.create(Database.create(cluster))
    cluster.configure({"synchronous_standby_names": "absent"})
    cluster.restart()
    db = db.another()
    db.execute("SET synchronous_commit = local")
    load(db, reviewable())
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    wait_until(lambda: db.rows(waiting))
    cluster.stop("fast")
    assert "database system is shut down" in cluster.log()


def test_a_dropped_role_holds_only_its_own_rows(db):
    orders.create(db)
    position = db.cluster.log_position()
    role = db.create_role()
    db.execute(f"GRANT ALL ON orders, orders_id_seq TO {role}")
    load(db.another(role), reviewable(1))
    load(db, reviewable(2))
    db.execute(f"DROP OWNED BY {role}; DROP ROLE {role}; {ALIAS}")
    assert settle(db) == 1
    assert db.column("SELECT doc FROM orders") == [clean(2)]
    assert "no longer exists" in db.value("SELECT held::text FROM selfheal.held")
    wait_until(lambda: not db.worker())
    assert "selfheal worker failed" not in db.cluster.log(position)


def test_a_dropped_table_holds_only_its_own_rows(db):
    orders.create(db)
    position = db.cluster.log_position()
    db.execute("CREATE TABLE gone (doc jsonb); SELECT heal_attach('gone', 'doc', 'orders')")
    db.execute("INSERT INTO gone VALUES (%s)", [reviewable(1)])
    load(db, reviewable(2))
    db.execute(f"DROP TABLE gone; {ALIAS}")
    assert settle(db) == 1
    assert db.column("SELECT doc FROM orders") == [clean(2)]
    wait_until(lambda: not db.worker())
    assert "selfheal worker failed" not in db.cluster.log(position)


def test_a_lasting_failure_is_logged_once_and_stops_no_other_step(new_cluster):
    cluster = new_cluster()
    db = Database.create(cluster)
    db.execute("ALTER FUNCTION selfheal.raise_due_alerts RENAME TO missing")
    orders.create(db)
    wait_until(lambda: "error was at alerts" in db.value(PROBLEMS))
    for number in range(2):
        first = db.worker()
        db.execute("SELECT pg_terminate_backend(%s)", [first])
        load(db, reviewable(number))
        assert settle(db) == number + 1
        assert "error was at alerts" in db.value(PROBLEMS)
    db.execute("ALTER FUNCTION selfheal.missing RENAME TO raise_due_alerts")
    settle(db)
    wait_until(lambda: db.value(PROBLEMS) == "")
    assert cluster.log().count("selfheal worker failed") == 1


@pytest.mark.parametrize("table", ["orders", "drift"])
def test_the_worker_s_writes_reach_the_statistics_that_autovacuum_reads(db, table):
    orders.create(db)
    load(db, reviewable())
    orders.approve(db)
    inserted = "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = %s"
    wait_until(lambda: db.value(inserted, [table]) == 1)


def test_status_tells_of_a_read_only_default_that_only_the_worker_has(db):
    orders.create(db)
    analyst = db.create_role()
    db.execute("SELECT heal_grant(%s, 'analyst')", [analyst])
    wait_until(lambda: not db.worker())
    setting = f"ALTER ROLE postgres IN DATABASE {db.name} SET default_transaction_read_only"
    db.execute(f"{setting} = yes")
    load(db, reviewable())
    wait_until(lambda: not db.worker())
    assert db.rows("TABLE selfheal.drifts") == []
    assert "default_transaction_read_only" in db.another(analyst).value(PROBLEMS)
    db.execute(f"{setting} = off")
    assert (settle(db), db.value(PROBLEMS)) == (1, "")


def test_a_reply_that_waited_for_a_busy_worker_is_no_timeout(db, mock):
    hold = threading.Event()
    mock.script(answer(OSLO, hold=hold))
    mock.add_to(db, timeout="2 s")
    request_id = request(db)
    wait_until(lambda: mock.requests)
    with db.transaction():
        db.execute("LOCK selfheal.llm_request")
        wait_until(lambda: db.rows("SELECT FROM pg_locks WHERE NOT granted"))
        hold.set()
        time.sleep(2.2)
    assert result(db, request_id)[0] == "accepted"
    assert len(mock.requests) == 1


def test_the_database_s_transaction_timeout_does_not_end_the_worker(db):
    if db.cluster.installation.major < 17:
        pytest.skip("the setting is new in PostgreSQL 17")
    db.execute(f"ALTER DATABASE {db.name} SET transaction_timeout = '200 ms'")
    wait_until(lambda: not db.worker())
    orders.create(db)
    load(db, reviewable())
    db.execute("ALTER TABLE orders ADD CHECK (pg_sleep(0.4) IS NOT NULL)")
    db.execute(ALIAS)
    assert settle(db) == 0
