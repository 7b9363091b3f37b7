"""Standbys, read-only and prepared transactions, and logical replication."""

import psycopg
import pytest

import orders
from harness import wait_until
from harness.database import Database
from orders import clean, hopeless, load, repairable, reviewable, settle

ALIAS = "SELECT heal_add_alias('orders', '/net_amount', '/amount')"
PREVIEW = "SELECT heal_preview(%s, 'orders')"
REVIEWS = "SELECT count(*) FROM selfheal.review"
DOCS = "SELECT doc FROM orders ORDER BY id"


def catch_up(replica, db):
    written = db.value("SELECT pg_current_wal_flush_lsn()")
    wait_until(lambda: replica.value("SELECT pg_last_wal_replay_lsn() >= %s", [written]))


def assert_reads_but_does_not_write(db):
    assert db.value("SELECT heal_validate(%s, 'orders')", [clean()])
    assert db.value(PREVIEW, [repairable()]) == clean()
    assert db.value("SELECT status FROM heal_explain(%s, 'orders')", [hopeless()]) == "held"
    for view in db.column("SELECT viewname FROM pg_views WHERE schemaname = 'selfheal'"):
        db.execute(f"TABLE selfheal.{view}")
    for call in "heal_repair('{}', 'orders')", "heal_repair_text('{}', 'orders')":
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction, match="heal_preview"):
            db.execute(f"SELECT {call}")


def test_a_standby_follows_mappings_and_takes_over_without_repeating_an_alert(new_cluster, slack):
    primary = new_cluster({"selfheal.slack_webhook_file": slack.file})
    db = orders.create(Database.create(primary))
    load(db, reviewable(1))
    wait_until(lambda: db.column("SELECT delivery FROM selfheal.alerts") == ["sent"])
    standby = new_cluster(standby_of=primary)
    replica = Database.open(standby, db.name)
    assert_reads_but_does_not_write(replica)
    assert replica.value(PREVIEW, [reviewable()]) is None

    # The lock keeps the primary from releasing the row, which leaves that to its successor.
    db.another(autocommit=False).execute("LOCK orders IN SHARE MODE")
    db.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
    catch_up(replica, db)
    assert replica.value(PREVIEW, [reviewable()]) == clean()
    primary.stop()
    standby.promote()
    wait_until(lambda: replica.column(DOCS) == [clean(1)])

    load(replica, hopeless())
    wait_until(lambda: replica.column("SELECT delivery FROM selfheal.alerts") == ["sent"] * 2)
    assert ["net_amount" in message.text for message in slack.requests] == [True, False]


def test_a_read_only_transaction_can_read(plain_db):
    db = orders.create(plain_db)
    db.execute(
        "CREATE TEMP TABLE scratch (doc jsonb); SELECT heal_attach('scratch', 'doc', 'orders')"
    )
    db.execute("SET default_transaction_read_only = on")
    assert_reads_but_does_not_write(db)
    for payload in clean(), hopeless():
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction, match="attached table"):
            db.execute("INSERT INTO scratch VALUES (%s)", [payload])


def test_the_worker_rests_while_the_server_is_read_only(new_cluster):
    cluster = new_cluster()
    db = orders.create(Database.create(cluster))
    settle(db)
    cluster.configure({"default_transaction_read_only": "on"})
    cluster.restart()
    db = db.another()
    db.execute("SET default_transaction_read_only = off")
    load(db, reviewable())
    wait_until(lambda: not db.worker())
    assert "read-only" in db.another().value("SELECT problems FROM selfheal.status")
    assert db.value(REVIEWS) == 0
    cluster.configure({"default_transaction_read_only": "off"})
    cluster.reload()
    wait_until(lambda: db.another().value("SHOW default_transaction_read_only") == "off")
    assert settle(db) == 1 and db.value(REVIEWS) == 1
    assert "failed" not in cluster.log()


def test_prepared_loads_count_only_when_they_commit_and_then_wake_the_worker(new_cluster):
    cluster = new_cluster({"max_prepared_transactions": 2})
    db = orders.create(Database.create(cluster))
    for name in "kept", "dropped":
        db.execute("BEGIN")
        load(db, clean(1), repairable(2), reviewable(3))
        db.execute(f"PREPARE TRANSACTION '{name}'")
    cluster.crash()
    cluster.start()
    db = db.another()
    assert settle(db) == 0
    db.execute("ROLLBACK PREPARED 'dropped'")
    wait_until(lambda: not db.worker())
    db.execute("COMMIT PREPARED 'kept'")
    wait_until(lambda: db.value(REVIEWS))
    assert orders.counts(db) == (3, 1, 1, 1)

    db.execute(f"BEGIN; {ALIAS}; PREPARE TRANSACTION 'alias'")
    assert db.value(PREVIEW, [reviewable()]) is None
    wait_until(lambda: not db.worker())
    db.execute("COMMIT PREPARED 'alias'")
    wait_until(lambda: db.column(DOCS) == [clean(1), clean(2), clean(3)])


def test_every_table_has_a_replica_identity(plain_db):
    assert not plain_db.column("""
        SELECT relname FROM pg_class
        WHERE relnamespace = 'selfheal'::regnamespace AND relkind = 'r'
          AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL""")


@pytest.mark.parametrize("published", ["ALL TABLES", "TABLE orders"])
def test_a_subscriber_repairs_nothing_twice(new_cluster, published):
    source = new_cluster({"wal_level": "logical"})
    db = orders.create(Database.create(source))
    db.execute(f"CREATE PUBLICATION everything FOR {published}")
    load(db, clean(1), repairable(2), reviewable(3))
    settle(db)
    target = new_cluster({"wal_retrieve_retry_interval": "50ms"})
    copy = Database.create(target, extension=False)
    target.psql(source.run("pg_dump", "--schema-only", dbname=db.name), copy.name)
    copy.execute(f"CREATE SUBSCRIPTION s CONNECTION '{source.dsn(db.name)}' PUBLICATION everything")
    wait_until(lambda: copy.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"), 90)

    blocker = db.another(autocommit=False)
    blocker.execute("LOCK orders IN SHARE MODE")
    db.execute(ALIAS)
    if published == "ALL TABLES":
        wait_until(
            lambda: copy.value("SELECT count(*) = 2 FROM selfheal.mappings WHERE status = 'active'")
        )
        assert copy.value(PREVIEW, [reviewable()]) == clean()
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="subscription"):
            settle(copy)
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="subscription"):
            copy.execute("SELECT heal_repair(%s, 'orders')", [hopeless()])
        copy.execute("SELECT selfheal.wake_worker()")
        wait_until(lambda: copy.value("SELECT worker_heartbeat FROM selfheal.status"))
        wait_until(lambda: not copy.worker())
        assert copy.column(DOCS) == [clean(1), clean(2)]
        assert copy.row("SELECT healthy, worker FROM selfheal.status") == (
            True,
            "none on a subscriber",
        )
    blocker.rollback()
    assert settle(db) == 0
    db.execute("SELECT heal_configure('orders', keep_originals => '0', keep_log => '0')")
    db.execute("SELECT heal_prune()")
    load(db, repairable(4))
    wait_until(lambda: copy.column(DOCS) == [clean(number) for number in (1, 2, 3, 4)])
    if published == "ALL TABLES":
        assert orders.counts(copy) == orders.counts(db)
    else:
        assert copy.rows("TABLE selfheal.repair_log") == []
    assert "selfheal worker failed" not in source.log() + target.log()
