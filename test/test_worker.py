"""The launcher and the worker, and the way of a drift through them."""

import copy
import itertools
import json

import psycopg
import pytest

from harness import wait_until
from harness.database import Database

ORDER = {
    "type": "object",
    "required": ["id", "amount"],
    "properties": {"id": {"type": "integer"}, "amount": {"type": "number"}},
}
IN_CENTS = {"id": 1, "amount_cents": 150}
WORKERS = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'selfheal worker' AND datname = %s"


def attach(db, schema=ORDER, on_failure="hold"):
    db.execute("SELECT heal_register('s', %s)", [schema])
    db.execute("CREATE TABLE t (n serial PRIMARY KEY, doc jsonb)")
    db.execute("SELECT heal_attach('t', 'doc', 's', %s)", [on_failure])


def load(db, doc, times=1):
    db.execute("INSERT INTO t (doc) SELECT %s FROM generate_series(1, %s)", [doc, times])


def wait(db):
    held = db.value("CALL heal_wait('s', '60 s')")
    assert not any("timed out" in notice for notice in db.notices)
    return held


def review(db):
    return db.dicts("SELECT * FROM selfheal.review")


def approve_all(db):
    db.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")


def test_the_incident_is_one_review_and_then_a_clean_table(db, incident):
    attach(db, incident.schema)
    load(db, incident.valid, 200)
    load(db, incident.drifted, 200)
    assert wait(db) == 200
    (item,) = review(db)
    assert item["held_rows"] == 200
    assert "Maren" not in json.dumps(item, default=str)
    approve_all(db)
    assert wait(db) == 0
    load(db, incident.drifted)
    assert db.row("SELECT count(*), bool_and(doc = %s) FROM t", [incident.valid]) == (401, True)
    assert db.value("SELECT cache_hit FROM selfheal.repair_log ORDER BY id DESC LIMIT 1")
    assert db.column("SELECT status FROM selfheal.drifts") == ["accepted"]


def test_the_worker_wakes_at_commit_and_leaves_when_idle(db):
    attach(db)
    wait_until(lambda: not db.rows(WORKERS, [db.name]))
    load(db, IN_CENTS)
    wait_until(lambda: review(db))
    wait_until(lambda: not db.rows(WORKERS, [db.name]))


def test_two_witnesses_make_a_mapping_live_without_a_person(db):
    field = {"type": "string", "pattern": "^C-[0-9]{6}$"}
    attach(
        db, {"type": "object", "required": ["customer_id"], "properties": {"customer_id": field}}
    )
    load(db, {"client_id": "C-104233"}, 3)
    assert wait(db) == 0
    assert db.column("SELECT doc FROM t") == [{"customer_id": "C-104233"}] * 3
    assert db.rows("SELECT status, origin FROM selfheal.mappings") == [("active", "matcher")]


@pytest.mark.parametrize("on_failure", ["hold", "error"])
def test_a_drift_is_learned_from_a_load_that_rolled_back(db, on_failure):
    attach(db, on_failure=on_failure)
    with pytest.raises(psycopg.Error), db.transaction():
        load(db, IN_CENTS)
        db.execute("SELECT 1 / 0")
    assert wait(db) == 0
    assert len(review(db)) == 1
    assert db.value("SELECT count(*) FROM selfheal.repair_log") == 0
    approve_all(db)
    load(db, IN_CENTS)
    assert db.value("SELECT doc FROM t") == {"id": 1, "amount": 1.5}
    wait(db)
    assert db.value("SELECT count(*) FROM selfheal.drift_sample") == 0


@pytest.mark.parametrize("suffix", ["", "_cents"])
def test_optional_fields_in_every_combination_make_one_review(db, suffix):
    names = ["tip", "fee", "tax", "discount", "deposit", "refund", "shipping", "surcharge"]
    schema = copy.deepcopy(ORDER) | {"additionalProperties": False}
    schema["properties"] |= {name: {"type": "number"} for name in names}
    attach(db, schema)
    with db.cursor().copy("COPY t (doc) FROM stdin") as rows:
        for chosen in itertools.product([False, True], repeat=len(names)):
            extra = {name + suffix: 250 for name in itertools.compress(names, chosen)}
            rows.write_row([json.dumps(IN_CENTS | extra)])
    assert wait(db) == 256
    assert [item["held_rows"] for item in review(db)] == [256]
    approve_all(db)
    assert wait(db) == 0


def test_a_renamed_optional_field_is_accepted_as_it_is_and_reviewed(db):
    schema = copy.deepcopy(ORDER)
    schema["properties"]["voucher"] = {"type": "string"}
    attach(db, schema)
    load(db, {"id": 1, "amount": 2, "voucher": "SPRING"}, 20)
    load(db, {"id": 1, "amount": 2, "campaign_token": "SUMMER"})
    assert wait(db) == 0
    assert db.value("SELECT doc ? 'campaign_token' FROM t WHERE n = 21")
    assert db.column("SELECT outcome FROM selfheal.repair_log") == ["doubted"]
    assert review(db)[0]["rules"][0]["to"] == "/voucher"


def test_a_failing_business_check_leaves_the_decision_to_a_person(db):
    field = {"type": "string", "pattern": "^C-[0-9]{6}$"}
    attach(
        db, {"type": "object", "required": ["customer_id"], "properties": {"customer_id": field}}
    )
    db.execute("""SELECT heal_add_check('s', 'in range', '$.customer_id starts with "C-1"')""")
    with db.transaction():
        load(db, {"client_id": "C-104233"}, 3)
        load(db, {"client_id": "C-904233"})
    assert wait(db) == 4
    assert "in range" in review(db)[0]["summary"]


def test_ever_new_keys_make_a_bounded_number_of_drifts(db):
    attach(db)
    db.execute(
        "INSERT INTO t (doc) SELECT jsonb_build_object('id', n, translate(n::text, '0123456789',"
        " 'bcdfghjklm'), 'x') FROM generate_series(1, 300) AS n"
    )
    assert wait(db) == 300
    assert db.value("SELECT count(*) FROM selfheal.drifts") <= 50


def test_other_connections_follow_a_commit_but_a_snapshot_does_not(db):
    attach(db)
    reader, frozen = db.another(), db.another()
    preview = "SELECT heal_preview(%s, 's')"
    frozen.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    reader.execute("BEGIN")
    assert reader.value(preview, [IN_CENTS]) is None
    assert frozen.value(preview, [IN_CENTS]) is None
    db.execute("SELECT heal_add_alias('s', '/amount_cents', '/amount', 'scale:-2')")
    assert reader.value(preview, [IN_CENTS]) == {"id": 1, "amount": 1.5}
    assert frozen.value(preview, [IN_CENTS]) is None


def test_a_statement_sees_one_set_of_rules(db):
    attach(db)
    reader = db.another()
    db.execute("SELECT pg_advisory_lock(2)")
    reader.pgconn.send_query(
        b"SELECT count(heal_preview(jsonb_build_object('amount_cents', 150,"
        b" 'id', length(n || pg_advisory_xact_lock(n)::text)), 's'))"
        b" FROM generate_series(1, 3) AS n"
    )
    wait_until(lambda: db.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    db.execute("SELECT heal_add_alias('s', '/amount_cents', '/amount', 'scale:-2')")
    db.execute("SELECT pg_advisory_unlock(2)")
    assert reader.pgconn.get_result().get_value(0, 0) == b"0"


def test_a_learned_mapping_goes_stale_and_expires_only_with_a_lifetime(db):
    attach(db)
    load(db, {"ID": 1, "amount": 1})
    db.execute("SELECT heal_add_alias('s', '/sum_due', '/amount')")
    states = "SELECT origin, status, stale FROM selfheal.mappings ORDER BY mapping_id"
    assert db.rows(states) == [("load", "active", False), ("alias", "active", False)]
    wait(db)
    wait_until(lambda: not db.worker())
    with db.transaction():
        db.execute("UPDATE selfheal.record_group SET logged_at = now() - interval '40 days'")
        db.execute(
            "UPDATE selfheal.mapping SET last_used_at = NULL,"
            " created_at = now() - interval '40 days', activated_at = now() - interval '40 days'"
        )
    assert db.rows(states) == [("load", "active", True), ("alias", "active", False)]
    db.execute("SELECT heal_configure('s', mapping_lifetime => '35 days')")
    wait_until(lambda: db.rows(states) == [("load", "expired", False), ("alias", "active", False)])


def test_heal_wait_warns_at_its_timeout(db):
    attach(db)
    load(db, IN_CENTS)
    wait(db)
    blocker = db.another(autocommit=False)
    blocker.execute("LOCK t")
    approve_all(db)
    assert db.value("CALL heal_wait('s', '200 ms')") == 1
    assert "timed out" in db.notices[-1]


@pytest.mark.parametrize("backend_type", ["selfheal worker", "selfheal launcher"])
def test_work_resumes_after_a_process_is_terminated(new_cluster, backend_type):
    db = Database.create(new_cluster())
    attach(db)
    load(db, IN_CENTS)
    terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = %s"
    wait_until(lambda: load(db, IN_CENTS) or db.rows(terminate, [backend_type]))
    wait(db)
    approve_all(db)
    assert wait(db) == 0


def test_pending_work_is_found_after_a_restart(new_cluster):
    cluster = new_cluster()
    db = Database.create(cluster)
    attach(db)
    wait(db)
    wait_until(lambda: db.value("SELECT count(*) FROM selfheal.installation"))
    cluster.configure({"shared_preload_libraries": ""})
    cluster.restart()
    load(db.another(), IN_CENTS)
    cluster.configure({"shared_preload_libraries": "selfheal"})
    cluster.restart()
    db = db.another()
    wait_until(lambda: review(db))


def test_databases_drain_in_turn_and_can_then_be_cloned_and_dropped(new_cluster):
    # The logical replication launcher and ours leave one slot.
    cluster = new_cluster({"max_worker_processes": "3"})
    databases = [Database.create(cluster) for _ in range(2)]
    for db in databases:
        attach(db)
        load(db, IN_CENTS)
    for db in databases:
        assert wait(db) == 1
        db.close()
    with Database.open(cluster) as admin:
        admin.execute(f"CREATE DATABASE copied TEMPLATE {databases[0].name}")
        admin.execute(f"ALTER DATABASE {databases[0].name} RENAME TO renamed")
        admin.execute(f"DROP DATABASE {databases[1].name}")
    assert "FATAL" not in cluster.log()


def test_copy_on_a_new_connection_without_preloading(plain_db):
    attach(plain_db)
    fresh = plain_db.another(autocommit=False)
    with fresh.cursor().copy("COPY t (doc) FROM stdin") as rows:
        for doc in [{"ID": 1, "amount": 1}, IN_CENTS, IN_CENTS]:
            rows.write_row([json.dumps(doc)])
    assert len(fresh.notices) == 1 and "held 2 of 3" in fresh.notices[0]
    fresh.execute("SAVEPOINT s")
    fresh.execute("ROLLBACK TO s")
    assert fresh.value("SELECT count(*) FROM selfheal.repair_log") == 3


def test_a_copy_that_fails_leaves_no_log(plain_db):
    attach(plain_db)
    fresh = plain_db.another()
    with pytest.raises(psycopg.DataError), fresh.cursor().copy("COPY t (doc) FROM stdin") as rows:
        rows.write_row([json.dumps(IN_CENTS)])
        rows.write_row(["not json"])
    load(fresh, {"id": 1, "amount": 1})
    assert fresh.value("SELECT count(*) FROM selfheal.repair_log") == 0
    assert fresh.notices == []


def test_the_only_schema_is_the_default(db):
    with pytest.raises(psycopg.errors.UndefinedObject):
        db.execute("SELECT heal_repair('{}')")
    attach(db)
    assert db.value("SELECT heal_repair(%s)", [{"ID": 1, "amount": 2}]) == {"id": 1, "amount": 2}
