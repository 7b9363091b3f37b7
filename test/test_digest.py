"""The weekly digest: its threshold, its schedule, and sending it by hand."""

from datetime import datetime, timedelta, timezone

import psycopg
import pytest

import orders
from harness import wait_until
from harness.database import Database
from orders import clean, hopeless, load, renamed, repairable

WEEK = timedelta(days=7)
RENAMES = [("order_id", "orderId"), ("customer_email", "customerEmail"), ("amount", "Amount")]


def digests(db):
    return db.column("SELECT delivery FROM selfheal.alerts WHERE kind = 'digest' ORDER BY alert_id")


def sent(slack):
    return [message.text for message in slack.messages if "Weekly digest" in message.text]


def make_worker_look(db):
    """A drift's alert comes after any digest that is due."""
    before = db.value("SELECT count(*) FROM selfheal.alerts WHERE kind = 'drift'")
    db.execute('SELECT heal_register(%s, \'{"required": ["a"]}\')', [f"probe{before}"])
    db.execute("SELECT heal_repair('{}', %s)", [f"probe{before}"])
    query = "SELECT count(*) FROM selfheal.alerts WHERE kind = 'drift' AND delivery = 'sent'"
    wait_until(lambda: db.value(query) > before)


def test_the_threshold_counts_new_mappings_and_not_rows(plain_db, slack):
    db = orders.create(plain_db)
    slack.add_to(db)
    db.execute("SELECT heal_register('steady', %s)", [orders.SCHEMA])
    db.execute("SELECT heal_repair(%s, 'steady') FROM generate_series(1, 500)", [repairable()])
    for alias in ["/a", "/b", "/c"]:
        db.execute("SELECT heal_add_alias('steady', %s, '/amount')", [alias])
    twin = db.another(autocommit=False)
    load(twin, repairable())
    for rename in RENAMES[:2]:
        load(db, renamed(clean(), *rename))
    twin.commit()
    report = "SELECT schema_id, flagged, new_mappings, repaired FROM heal_digest()"
    assert db.rows(report) == [("orders", False, 2, 3), ("steady", False, 1, 500)]

    load(db, renamed(clean(), *RENAMES[2]), clean(), hopeless())
    assert db.rows(report) == [("orders", True, 3, 4), ("steady", False, 1, 500)]
    assert db.value("SELECT heal_send_digest()") == "sent"
    [text] = sent(slack)
    assert "FLAGGED orders: 3 new mappings" in text and "1 clean, 4 repaired, 1 held" in text
    assert "\nsteady: 1 new mapping." in text
    assert db.rows(text.splitlines()[-1]) == db.rows("SELECT * FROM heal_digest()")

    db.execute("SET selfheal.digest_threshold = 4")
    assert db.column("SELECT flagged FROM heal_digest()") == [False, False]
    db.execute("UPDATE selfheal.mapping SET created_at = created_at - interval '8 days'")
    assert db.column("SELECT new_mappings FROM heal_digest()") == [0, 0]


def test_an_oversized_digest_is_split_and_no_part_is_repeated(db, slack):
    slack.add_to(db)
    db.execute("SET selfheal.digest_threshold = 1")
    names = [f"{n:03}{'ü&' * 20}" for n in range(120)]
    with db.transaction():
        for name in names:
            db.execute("SELECT heal_register(%s, %s)", [name, orders.SCHEMA])
            db.execute("SELECT heal_repair(%s, %s)", [repairable(), name])
        db.execute("UPDATE selfheal.mapping SET announced_at = now()")
    slack.replies.extend([(200, "ok", {}), (429, "", {"Retry-After": "11"})])
    assert db.value("SELECT heal_send_digest()") == "waiting"
    wait_until(lambda: digests(db) == ["sent"])

    count = len(slack.messages)
    assert count >= 3 and len(slack.requests) == count + 1
    assert [m.body["text"] for m in slack.messages] == [
        f"selfheal: Weekly digest ({part + 1} of {count})" for part in range(count)
    ]
    lines = "\n".join(sent(slack)).replace("&amp;", "&").splitlines()
    assert [line.split()[1][:-1] for line in lines if line.startswith("FLAGGED")] == names


def test_sending_by_hand_says_why_it_failed(plain_db, slack, secret_file):
    db = orders.create(plain_db)
    assert db.value("SELECT heal_send_digest()") == "notify only"
    slack.add_to(db)
    slack.replies.extend([(429, "", {"Retry-After": "1"}), (200, "ok", {}), (410, "is_gone", {})])
    assert db.value("SELECT heal_send_digest()") == "sent"
    with pytest.raises(psycopg.Error, match="HTTP 410, is_gone"):
        db.execute("SELECT heal_send_digest()")
    for setting, why in [
        ("no-such-file", "No such file"),
        (secret_file("token"), "does not hold an http"),
        (slack.url, "should name a file"),
    ]:
        db.execute(f"SET selfheal.slack_webhook_file = '{setting}'")
        with pytest.raises(psycopg.Error, match=why):
            db.execute("SELECT heal_send_digest()")
    assert digests(db) == ["notify only", "sent"]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "CET"])
def test_the_schedule_follows_the_clocks_of_its_zone(plain_db, zone):
    db = plain_db
    db.execute("INSERT INTO selfheal.installation (in_use_since) VALUES ('2027-03-21 06:30Z')")
    db.execute("SET selfheal.digest_day = sunday; SET selfheal.digest_hour = 8")
    db.execute(f"SET timezone = 'Asia/Tokyo'; SET selfheal.digest_timezone = '{zone}'")
    due = "SELECT next_digest_at FROM selfheal.status"
    assert db.value(due) == datetime(2027, 3, 21, 7, tzinfo=timezone.utc)
    db.execute("UPDATE selfheal.installation SET digest_until = '2027-03-21 07:00Z'")
    assert db.value(due) == datetime(2027, 3, 28, 6, tzinfo=timezone.utc)
    db.execute("SET selfheal.digest_hour = 10")
    assert db.value(due) == datetime(2027, 3, 28, 8, tzinfo=timezone.utc)
    with db.transaction():
        db.execute("SELECT selfheal.raise_digest('2027-03-21 07:00Z', '2027-03-28 06:00Z')")
        assert db.value("SHOW timezone") == "Asia/Tokyo"
    assert "2027-03-21 08:00 to 2027-03-28 08:00" in db.value("SELECT details FROM selfheal.alerts")
    db.execute("SET selfheal.digest_day = off")
    assert db.value(due) is None
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        db.execute("SET selfheal.digest_timezone = 'Nowhere/Town'")


def test_no_week_is_skipped_or_repeated_by_downtime_a_restart_or_a_promotion(new_cluster, slack):
    last_due = datetime.now(timezone.utc).replace(minute=0, second=0) - timedelta(hours=2)
    cluster = new_cluster(
        {
            "selfheal.slack_webhook_file": slack.file,
            "selfheal.digest_day": last_due.strftime("%A"),
            "selfheal.digest_hour": last_due.hour,
        }
    )
    db = orders.create(Database.create(cluster))
    make_worker_look(db)
    assert digests(db) == []

    # With no worker, two digests fall due unseen.
    cluster.configure({"shared_preload_libraries": ""})
    cluster.restart()
    db.another().execute("UPDATE selfheal.installation SET in_use_since = now() - interval '8 d'")
    cluster.configure({"shared_preload_libraries": "selfheal"})
    cluster.restart()
    wait_until(lambda: digests(db.another()) == ["sent", "sent"])
    for text, end in zip(sent(slack), [last_due - WEEK, last_due], strict=True):
        assert f"from {end - WEEK:%F %H}:00 to {end:%F %H}:00" in text

    cluster.restart()
    make_worker_look(db.another())
    standby = new_cluster(standby_of=cluster)
    replica = Database.open(standby, db.name)
    assert replica.row("SELECT healthy, worker FROM selfheal.status") == (True, "none on a standby")
    cluster.stop()
    standby.promote()
    make_worker_look(replica)
    assert len(sent(slack)) == 2 and len(slack.requests) == 5
    next_due = replica.value("SELECT next_digest_at FROM selfheal.status")
    assert next_due == last_due.replace(microsecond=0) + WEEK
