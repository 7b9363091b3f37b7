"""Upgrading the extension, and the server under it."""

import os
import re
from contextlib import ExitStack

import psycopg
import pytest

import lived_in
from harness import Cluster, Installation, wait_until
from harness.database import Database
from harness.installation import ROOT
from lived_in import carry_on, contents, furnish
from model_mock import Reply, answer
from model_mock.asking import OSLO, calls, request, result
from orders import clean, load, settle

RELEASED = sorted(ROOT.glob("test/data/released/selfheal--*.sql"))
VERSION = "SELECT default_version FROM pg_available_extensions WHERE name = 'selfheal'"
UPGRADE_FROM_0 = """
    DROP TABLE IF EXISTS selfheal.obsolete;
    SELECT selfheal.revise(schema_id) FROM selfheal.policy;"""


@pytest.fixture
def newest(installation, plain_db):
    """Installs the released versions, and a version 0 with one table more. Gives the newest."""
    current = plain_db.value(VERSION)
    folder = installation.sharedir / "extension"
    today = (folder / f"selfheal--{current}.sql").read_text()
    scripts = {
        folder / "selfheal--0.sql": f"{today}\nCREATE TABLE selfheal.obsolete ();",
        folder / f"selfheal--0--{current}.sql": UPGRADE_FROM_0,
    } | {folder / script.name: script.read_text() for script in RELEASED}
    for path, text in scripts.items():
        path.write_text(text)
        path.chmod(0o644)
    yield current
    for path in scripts:
        path.unlink()


def definitions(db):
    """Only in this mode does pg_dump spell an extension out. It adds oids, which may differ."""
    script = db.cluster.run("pg_dump", "--binary-upgrade", "--schema-only", dbname=db.name)
    bookkeeping = (
        r"(?m)^(\\|--|SET relfrozenxid|WHERE oid = |SELECT pg_catalog\.binary_upgrade_).*\n"
    )
    dumped = """
        SELECT member::regclass::text, condition
        FROM pg_extension, unnest(extconfig, extcondition) AS c (member, condition) ORDER BY 1"""
    return re.sub(bookkeeping, "", script).splitlines(), db.rows(dumped)


@pytest.mark.parametrize("old", ["0", *(script.stem.split("--")[1] for script in RELEASED)])
def test_an_updated_extension_equals_a_new_one(plain_db, newest, old):
    db = Database.create(plain_db.cluster, extension=False)
    db.execute(f"CREATE EXTENSION selfheal VERSION '{old}'")
    wanted = definitions(plain_db)
    assert old != "0" or definitions(db) != wanted
    db.execute("ALTER EXTENSION selfheal UPDATE")
    assert definitions(db) == wanted
    db.drop()


def test_until_the_update_loads_say_what_to_run_and_all_else_works(new_cluster, newest):
    cluster = new_cluster()
    lived_in.create_roles(cluster)
    db = furnish(Database.create(cluster))
    db.execute("UPDATE pg_extension SET extversion = '0' WHERE extname = 'selfheal'")
    cluster.restart()
    db = db.another()
    for attempt in (
        lambda: load(db, clean(8)),
        lambda: db.execute("SELECT heal_repair('{}', 'orders')"),
        lambda: db.execute("SELECT heal_validate('{}', 'orders')"),
        lambda: db.execute("CALL heal_wait('orders')"),
    ):
        message = f"library is version {newest}, but this database has version 0\n"
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=message) as refusal:
            attempt()
        assert "ALTER EXTENSION selfheal UPDATE" in refusal.value.diag.message_hint
    assert "ALTER EXTENSION selfheal UPDATE" in db.value("SELECT problems FROM selfheal.status")
    db.execute("""
        CREATE TABLE other (n int, doc jsonb CHECK (heal_matches(doc, '{}')));
        INSERT INTO other VALUES (1, '1');
        ALTER TABLE other ALTER n TYPE bigint;
        ALTER TABLE other RENAME n TO m;
        DROP TABLE other""")
    assert "net_amount" in cluster.run("pg_dump", dbname=db.name)

    db.execute("ALTER EXTENSION selfheal UPDATE")
    carry_on(db)
    assert "selfheal worker failed" not in cluster.log()


def test_a_connection_that_keeps_the_old_library_stops_loading(plain_db):
    db = plain_db
    db.execute("SELECT heal_register('s', 'true'); SELECT heal_repair('1', 's')")
    db.another().execute("""
        SELECT selfheal.revise(schema_id) FROM selfheal.policy;
        UPDATE pg_extension SET extversion = '99' WHERE extname = 'selfheal'""")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="has version 99"):
        db.execute("SELECT heal_repair('1', 's')")


@pytest.fixture
def old_cluster(installation):
    """Of the server that UPGRADE_FROM names by its pg_config, or else of the one under test."""
    with ExitStack() as stack:
        if pg_config := os.environ.get("UPGRADE_FROM"):
            installation = stack.enter_context(Installation(pg_config))
        yield stack.enter_context(Cluster(installation))


def pg_upgrade(old, new):
    run = new.installation.run_as_server
    if old.installation.major < 18 <= new.installation.major:
        run("pg_checksums", "--disable", "--no-sync", new.data)
    programs = ["-b", old.installation.bindir, "-B", new.installation.bindir]
    data = ["-d", old.data, "-D", new.data]
    run("pg_upgrade", "--no-sync", "-U", "postgres", *programs, *data, cwd=new.directory)


def test_pg_upgrade_keeps_everything_and_sends_nothing(old_cluster, new_cluster, slack, new_mock):
    lived_in.create_roles(old_cluster)
    db = Database.create(old_cluster)
    slack.add_to(db)
    slack.usual = (503, "", {})
    furnish(db)
    db.execute("SELECT heal_configure('orders', allow_models => false)")
    settle(db)
    mock = new_mock()
    mock.add_to(db)
    mock.script(Reply(429, headers={"Retry-After": "600"}))
    pending = request(db)
    wait_until(lambda: slack.requests and calls(db, "outcome") == [("rate_limited",)])
    before = contents(db)
    db.close()
    old_cluster.stop()

    slack.usual = (200, "ok", {})
    sent = len(slack.requests), len(mock.requests)
    new = new_cluster()
    new.stop()
    pg_upgrade(old_cluster, new)
    assert (len(slack.requests), len(mock.requests)) == sent

    new.start()
    with Database.open(new, db.name) as upgraded:
        assert contents(upgraded) == before
        copy = Database.create(new, extension=False)
        new.psql(new.run("pg_dump", dbname=db.name), copy.name)
        assert contents(copy) == before
        copy.close()
        wait_until(lambda: slack.messages)
        carry_on(upgraded)
        mock.script(answer(OSLO))
        upgraded.execute("SELECT heal_configure_model('mock', enabled => true)")
        assert result(upgraded, pending)[:2] == ("accepted", OSLO)
    assert len({message.raw for message in slack.messages}) == len(slack.messages)
