"""What each duty can and cannot do, and that values reach reviewers only."""

import json
import re
from contextlib import suppress

import psycopg
import pytest

import orders
from harness import wait_until
from harness.database import Database
from model_mock import answer
from model_mock.replies import mapping
from orders import clean, hopeless, load, repairable, reviewable

DUTIES = ["loader", "analyst", "reviewer", "admin"]
ANYBODY = {None, *DUTIES}
ANALYSTS = {"analyst", "reviewer", "admin"}
TASKS = {
    "SELECT heal_validate('{}', 'orders'), heal_preview('{}', 'orders')": ANYBODY,
    "SELECT heal_matches('1', '{}'), heal_parse('{a: 1}'), heal_infer('1'::jsonb)": ANYBODY,
    "SELECT * FROM heal_errors('{}', 'orders'), heal_explain('{}', 'orders')": ANYBODY,
    "SELECT heal_repair('{}', 'orders'), heal_repair_text('{', 'orders')": {"loader"},
    "SELECT * FROM heal_collect('orders')": {"loader"},
    "CALL heal_wait('orders')": {"loader", "reviewer", "admin"},
    "SELECT * FROM selfheal.status": set(DUTIES),
    "SELECT * FROM selfheal.repair_log, selfheal.held, selfheal.review": ANALYSTS,
    "SELECT * FROM selfheal.metrics, selfheal.history_by_field, heal_digest()": ANALYSTS,
    "SELECT * FROM selfheal.originals": {"reviewer"},
    "SELECT * FROM selfheal.held_payloads": {"reviewer"},
    "SELECT * FROM selfheal.llm_prompts, selfheal.extractions": {"reviewer"},
    "SELECT heal_approve(1), heal_reject(2)": {"reviewer"},
    "SELECT heal_revoke(1), heal_redo(1)": {"reviewer"},
    'SELECT heal_propose(\'orders\', \'[{"from": "/a", "to": "/note"}]\')': {"reviewer"},
    "SELECT heal_discard(2)": {"reviewer"},
    "SELECT heal_add_alias('orders', '/b', '/note')": {"reviewer", "admin"},
    "SELECT heal_register('other', '{}'), heal_configure('orders', risk => 'high')": {"admin"},
    "SELECT heal_add_check('orders', 'positive', '$.amount > 0')": {"admin"},
    "SELECT heal_attach('own', 'doc', 'orders'), heal_detach('own')": {"admin"},
    "SELECT heal_send_digest(), heal_prune(), heal_pause_models()": {"admin"},
    "SELECT heal_erase('nobody@example.com')": {"admin"},
    "SELECT heal_grant('pg_monitor', 'analyst'), heal_ungrant('pg_monitor', 'analyst')": {"admin"},
    "SELECT heal_grant(current_user, 'reviewer')": set(),
    "SELECT heal_add_model('m', 'ollama', 'm')": set(),
    "SELECT * FROM selfheal.held_record": set(),
    "SELECT * FROM selfheal.original_batch": set(),
    "DELETE FROM selfheal.audit": set(),
    "UPDATE selfheal.policy SET risk = 'low'": set(),
    "SELECT selfheal.add_mapping('orders', 'active', '[]', 'alias', '')": set(),
}


def is_allowed(db, statement):
    try:
        with db.transaction(force_rollback=True):
            db.execute(statement)
    except psycopg.errors.InsufficientPrivilege:
        return False
    return True


def member(db, *duties):
    role = db.create_role()
    for duty in duties:
        db.execute("SELECT heal_grant(%s, %s)", [role, duty])
    return role


def readable(db):
    return db.column("""SELECT oid::regclass::text FROM pg_class
                        WHERE relnamespace = 'selfheal'::regnamespace AND relkind IN ('r', 'v')
                          AND has_table_privilege(oid, 'SELECT')""")


@pytest.mark.parametrize("duty", [None, *DUTIES])
def test_what_a_duty_can_and_cannot_do(plain_db, duty):
    orders.create(plain_db)
    load(plain_db, repairable(), reviewable())
    orders.settle(plain_db)
    session = plain_db.another(member(plain_db, *filter(None, [duty])))
    session.execute("CREATE TEMP TABLE own (doc jsonb)")
    wrong = [task for task, who in TASKS.items() if is_allowed(session, task) != (duty in who)]
    assert wrong == []
    for relation in readable(session):
        session.execute(f"SELECT * FROM {relation}")


def test_every_public_function_and_every_view_has_a_duty(plain_db):
    unassigned = plain_db.column("""
        SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
        UNION SELECT viewname FROM pg_views WHERE schemaname = 'selfheal'
        EXCEPT SELECT name FROM selfheal.duty_plan""")
    assert unassigned == [], "name them in src/install/90_duties.sql"


def test_nothing_that_writes_is_public_whatever_the_default_privileges(plain_cluster):
    db = Database.create(plain_cluster, extension=False)
    role = db.create_role()
    for kind in ["TABLES", "SEQUENCES", "FUNCTIONS"]:
        db.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO PUBLIC, {role}")
    db.execute("CREATE EXTENSION selfheal")
    session = db.another(role)
    assert sorted(readable(session)) == ["selfheal.attachments", "selfheal.providers"]
    assert not session.column("""
        SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text IN ('public', 'selfheal')
           AND has_function_privilege(oid, 'EXECUTE') AND (provolatile = 'v' OR prosecdef)""")
    db.drop()


def test_inserting_into_an_attached_table_needs_no_grant(db):
    orders.create(db)
    role = db.create_role()
    db.execute(f"GRANT INSERT ON orders TO {role}; GRANT USAGE ON orders_id_seq TO {role}")
    load(db.another(role), clean(), repairable(), reviewable())
    orders.approve(db)
    assert db.value("SELECT count(*) FROM orders") == 3


def test_a_loader_can_add_a_partition_to_its_attached_table(plain_db):
    db, role = orders.create(plain_db), member(plain_db, "loader")
    db.execute(f"GRANT CREATE ON SCHEMA public TO {role}")
    session = db.another(role)
    session.execute("CREATE TABLE parts (day int, doc jsonb) PARTITION BY LIST (day)")
    db.execute("SELECT heal_attach('parts', 'doc', 'orders')")
    session.execute("CREATE TABLE part_1 PARTITION OF parts FOR VALUES IN (1)")
    session.execute("INSERT INTO part_1 VALUES (1, %s)", [repairable()])
    assert session.value("SELECT doc FROM parts") == clean()
    session.execute("TRUNCATE parts")


def test_taking_a_duty_away_leaves_the_others(plain_db):
    db, role = plain_db, member(plain_db, "reviewer", "analyst")
    db.execute(f'ALTER ROLE {role} RENAME TO "{role} X"')
    role += " X"
    db.execute("SELECT heal_ungrant(%s, 'reviewer')", [role])
    assert db.rows("SELECT * FROM selfheal.duties") == [(role, "analyst")]
    db.execute(f'SET ROLE "{role}"')
    assert is_allowed(db, "TABLE selfheal.review") and not is_allowed(
        db, "TABLE selfheal.originals"
    )
    db.execute("RESET ROLE")
    db.execute("SELECT heal_ungrant(%s, 'analyst')", [role])
    db.execute(f'DROP ROLE "{role}"')
    for arguments in [("public", "analyst"), (None, "analyst"), ("postgres", "owner")]:
        with pytest.raises(psycopg.Error, match="does not exist|unknown duty"):
            db.execute("SELECT heal_grant(%s, %s)", arguments)


def test_duties_survive_a_dump_by_a_backup_role(plain_db, tmp_path):
    db = orders.create(plain_db)
    load(db, repairable(), reviewable())
    for duty in DUTIES:
        member(db, duty)
    backup = db.create_role(attributes="IN ROLE pg_read_all_data")
    db.cluster.run("pg_dump", "-U", backup, "-Fc", "-f", tmp_path / "dump", dbname=db.name)
    copy = Database.create(db.cluster, extension=False)
    db.cluster.run("pg_restore", "--exit-on-error", "-j2", "-d", copy.name, tmp_path / "dump")
    for query in [
        "SELECT * FROM selfheal.duties ORDER BY 1",
        "SELECT target, unnest(acl)::text FROM selfheal.own_object ORDER BY 1, 2",
        "SELECT * FROM selfheal.metrics",
    ]:
        assert copy.rows(query) == db.rows(query)
    copy.drop()


@pytest.mark.parametrize("on_failure", ["hold", "error"])
def test_our_messages_log_neither_the_statement_nor_the_line_of_a_copy(plain_db, on_failure):
    db = orders.create(plain_db)
    db.execute("SELECT heal_attach('orders', 'doc', 'orders', %s)", [on_failure])
    db.execute("SET log_min_messages = notice; SET log_min_error_statement = notice")
    position = db.cluster.log_position()
    payload = json.dumps(hopeless(1, "zq7marker"))
    with suppress(psycopg.IntegrityError):
        db.execute(f"INSERT INTO orders (doc) VALUES ('{payload}')")
    with suppress(psycopg.IntegrityError), db.cursor().copy("COPY orders (doc) FROM STDIN") as copy:
        copy.write(payload)
    log = db.cluster.log(position)
    assert len(re.findall("WARNING|ERROR", log)) == 2
    assert "zq7marker" not in log


def test_a_marker_on_every_path_reaches_reviewers_only(db, slack, new_mock):
    marker = "zq7marker"
    email = f"{marker}@example.com"
    position = db.cluster.log_position()
    slack.add_to(db)
    orders.create(db)
    model = new_mock()
    model.add_to(db)
    model.script(*[answer(mapping({"/zq": "/amount"}))] * 10)
    listener = db.another()
    listener.execute("LISTEN selfheal")
    db.add_notice_handler(lambda n: said.append(f"{n.message_detail} {n.message_hint}"))
    said = db.notices

    load(db, *[clean(n, email, note={"a": marker}) for n in range(120)])
    load(db, repairable(1, email), clean(2, email, zebra=marker), clean(3, **{email: marker}))
    load(db, reviewable(4, email), hopeless(5, email) | {"amount": marker, email: 1})
    load(db, clean(6, channel=marker), orders.renamed(clean(7, email), "amount", "zq"))
    for text in [f'{{"a": "{marker}', f"{{{marker}: {marker} {marker}}}", str(clean(8, email))]:
        db.execute("SELECT heal_repair_text(%s, 'orders')", [text])
    db.execute("CREATE TABLE strict_orders (doc jsonb)")
    db.execute("SELECT heal_attach('strict_orders', 'doc', 'orders', 'error')")
    with pytest.raises(psycopg.Error) as raised:
        db.execute(f"""INSERT INTO strict_orders VALUES ('{{"order_id": "{marker}"}}')""")
    said.append(str(raised.value))
    orders.settle(db)
    db.execute("ALTER TABLE orders ADD CHECK (doc -> 'order_id' <> '4') NOT VALID")
    db.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
    orders.settle(db)
    db.execute("SELECT heal_send_digest()")
    wait_until(lambda: db.value("SELECT alerts_waiting FROM selfheal.status") == 0)

    heard = [notice.payload for notice in listener.notifies(timeout=0.1)]
    assert len(slack.messages) > 4 and len(heard) > 4 and model.requests
    places = {
        "Slack": [message.raw for message in slack.requests],
        "NOTIFY": heard,
        "prompts": [received.body for received in model.requests],
        "messages": said,
        "the server's log": db.cluster.log(position),
    }
    session = db.another(member(db, "loader", "analyst", "admin"))
    places |= {name: session.rows(f"SELECT t::text FROM {name} AS t") for name in readable(session)}
    assert [name for name, content in places.items() if re.search(marker, str(content), re.I)] == []
    assert marker in str(db.another(member(db, "reviewer")).rows("TABLE selfheal.originals"))
