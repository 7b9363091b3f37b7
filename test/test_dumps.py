"""pg_dump and pg_restore. test_alerts.py and the model tests show that a copy repeats no call."""

import threading

import psycopg
import pytest

import lived_in
import orders
from harness import Cluster, wait_until
from harness.database import Database
from lived_in import carry_on, contents, furnish
from model_mock import answer
from model_mock.asking import OSLO, request
from orders import clean, renamed, reviewable, settle

OIDS = "SELECT 'feed'::regrole::oid, 'orders'::regclass::oid, 'selfheal.mapping'::regclass::oid"


@pytest.fixture(scope="module")
def original(installation):
    with Cluster(installation) as cluster:
        lived_in.create_roles(cluster)
        yield furnish(Database.create(cluster))


@pytest.fixture(scope="module")
def elsewhere(installation):
    with Cluster(installation) as cluster:
        cluster.psql("CREATE ROLE takes_the_first_oid")
        lived_in.create_roles(cluster)
        yield cluster


def dump(db, path, *options):
    db.cluster.run("pg_dump", "--no-sync", "-f", path, *options, dbname=db.name)
    return path


def restore(db, path, *options):
    db.cluster.run("pg_restore", "--exit-on-error", "-d", db.name, *options, path)


@pytest.mark.parametrize(
    ("dumping", "restoring"),
    [(["-Fp"], None), (["-Fc"], ["--single-transaction"]), (["-Fd", "-j3"], ["-j3"])],
    ids=["plain", "custom", "parallel"],
)
def test_a_backup_role_s_dump_restores_in_another_cluster(
    original, elsewhere, tmp_path, dumping, restoring
):
    path = dump(original, tmp_path / "dump", "-U", "backup", *dumping)
    copy = Database.create(elsewhere, extension=False)
    if restoring is None:
        elsewhere.psql(path.read_text(), copy.name)
    else:
        restore(copy, path, *restoring)
    assert all(
        ours != theirs for ours, theirs in zip(copy.row(OIDS), original.row(OIDS), strict=True)
    )
    assert contents(copy) == contents(original)
    carry_on(copy)


def test_definitions_and_data_restore_apart(original, elsewhere):
    copy = Database.create(elsewhere, extension=False)
    for options in ["--schema-only"], ["--data-only", "--disable-triggers"]:
        elsewhere.psql(original.cluster.run("pg_dump", *options, dbname=original.name), copy.name)
    assert contents(copy) == contents(original)
    carry_on(copy)


def test_every_table_and_sequence_is_dumped(plain_db):
    left_out = plain_db.column("""
        SELECT relname FROM pg_class, pg_extension
        WHERE extname = 'selfheal' AND relnamespace = 'selfheal'::regnamespace
          AND relkind IN ('r', 'S') AND pg_class.oid <> ALL (extconfig)""")
    assert left_out == ["installation"]


def test_the_worker_keeps_away_from_a_half_restored_database(original, new_cluster, tmp_path):
    path = dump(original, tmp_path / "dump", "-Fc")
    cluster = new_cluster()
    lived_in.create_roles(cluster)
    copy = Database.create(cluster, extension=False)
    restore(copy, path, "--section=pre-data", "--section=data")
    # The launcher sends a worker to every database when it starts.
    cluster.configure({"log_min_messages": "debug1"})
    cluster.restart()
    visited = 'unregistering background worker "selfheal worker"'
    wait_until(lambda: cluster.log().count(visited) >= 2)
    copy = copy.another()
    assert copy.rows("SELECT FROM selfheal.installation") == []
    restore(copy, path, "--section=post-data")
    assert contents(copy) == contents(original)


def test_a_running_worker_does_not_follow_into_a_database_restored_over_its_own(db, mock, tmp_path):
    orders.create(db)
    path = dump(db, tmp_path / "dump", "-Fc")
    hold = threading.Event()
    mock.script(answer(OSLO, hold=hold))
    request(db)
    wait_until(lambda: mock.requests)
    restore(db, path, "--clean", "--single-transaction")
    hold.set()
    wait_until(lambda: not db.worker())
    assert db.rows("SELECT FROM selfheal.installation") == []


def test_a_row_released_before_the_dump_does_not_pass_for_a_later_one(plain_db, tmp_path):
    db = orders.create(plain_db)
    db.execute("SELECT heal_attach('orders', 'doc', 'orders', on_conflict => 'update')")
    for payload in reviewable(1), renamed(clean(2), "amount", "zq"):
        db.execute("INSERT INTO orders (id, doc) VALUES (1, %s)", [payload])
    db.execute("SELECT heal_add_alias('orders', '/net_amount', '/amount')")
    assert settle(db) == 1
    copy = Database.create(db.cluster, extension=False)
    restore(copy, dump(db, tmp_path / "dump", "-Fc"))
    copy.execute("SELECT heal_add_alias('orders', '/zq', '/amount')")
    assert settle(copy) == 1
    copy.execute("SELECT heal_release('orders', 'update')")
    assert settle(copy) == 0
    assert copy.value("SELECT doc FROM orders") == clean(2)
    copy.drop()


WRAPPERS = """
    CREATE FUNCTION parsed(doc jsonb) RETURNS boolean IMMUTABLE RETURN heal_validate(doc, 'orders');
    CREATE FUNCTION quoted(doc jsonb) RETURNS boolean IMMUTABLE LANGUAGE sql
        AS $$ SELECT public.HEAL_PREVIEW (doc, 'orders') IS NOT NULL $$;
    CREATE FUNCTION "Nested One"(doc jsonb) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN public.parsed(doc); END';
    CREATE FUNCTION outermost(doc jsonb) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN public."Nested One"(doc); END';
    CREATE OPERATOR ?? (LEFTARG = jsonb, RIGHTARG = text, FUNCTION = heal_validate);
    CREATE FUNCTION harmless(doc jsonb) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
        -- This was heal_validate(doc, 'orders').
        SELECT public.heal_matches(doc, '{}') /* or heal_preview(doc, 'orders') */ $$;
    CREATE TABLE t (doc jsonb CHECK (harmless(doc)));
    CREATE DOMAIN d AS jsonb"""
UNRESTORABLE = [
    "CREATE TABLE u (doc jsonb CHECK (heal_validate(doc, 'orders')))",
    "CREATE SCHEMA s CREATE TABLE u (doc jsonb CHECK (public.heal_validate(doc, 'orders')))",
    "ALTER TABLE t ADD CHECK (heal_repair(doc, 'orders') IS NOT NULL)",
    "ALTER TABLE t ADD CHECK ((heal_explain(doc, 'orders')).status = 'clean') NOT VALID",
    "ALTER TABLE t ADD CHECK (heal_apply(doc, heal_export('orders')) IS NOT NULL)",
    "ALTER TABLE t ADD CHECK (doc ?? 'orders')",
    "ALTER TABLE t ADD CHECK (outermost(doc))",
    "CREATE DOMAIN e AS jsonb CHECK (heal_validate(VALUE, 'orders'))",
    "ALTER DOMAIN d ADD CHECK (quoted(VALUE))",
    "CREATE INDEX ON t (parsed(doc))",
    "CREATE INDEX ON t (doc) WHERE quoted(doc)",
    "ALTER TABLE t ADD EXCLUDE (parsed(doc) WITH =)",
    "ALTER TABLE t ADD ok boolean GENERATED ALWAYS AS (quoted(doc)) STORED",
    "CREATE TABLE u (doc jsonb) PARTITION BY LIST (parsed(doc))",
    "CREATE OR REPLACE FUNCTION harmless(doc jsonb) RETURNS boolean IMMUTABLE RETURN quoted(doc)",
    "CREATE TEMP TABLE model (doc jsonb CHECK (parsed(doc)));"
    " CREATE TABLE u (LIKE model INCLUDING ALL)",
    "SET LOCAL session_replication_role = replica; ALTER TABLE t ADD CHECK (parsed(doc))",
]


@pytest.mark.parametrize("fixture", ["db", "plain_db"])
def test_what_could_not_be_restored_is_refused(request, fixture):
    db = orders.create(request.getfixturevalue(fixture))
    db.execute(WRAPPERS)
    owner = db.create_role()
    db.execute(f"""
        SELECT heal_grant('{owner}', 'loader');
        GRANT CREATE ON DATABASE {db.name} TO {owner};
        GRANT CREATE ON SCHEMA public TO {owner};
        ALTER TABLE t OWNER TO {owner};
        ALTER DOMAIN d OWNER TO {owner};
        ALTER FUNCTION harmless OWNER TO {owner}""")
    for command in UNRESTORABLE:
        fresh = db.another("postgres" if "replica" in command else owner)
        with pytest.raises(psycopg.errors.InvalidObjectDefinition) as refusal:
            fresh.execute(command)
            pytest.fail(f"not refused: {command}")
        assert "heal_matches" in refusal.value.diag.message_hint
        fresh.close()


@pytest.mark.parametrize("fixture", ["db", "plain_db"])
def test_what_is_not_refused_restores(request, fixture, tmp_path):
    db = orders.create(request.getfixturevalue(fixture))
    db.execute(WRAPPERS)
    db.execute("""
        CREATE TEMP TABLE scratch (doc jsonb CHECK (heal_validate(doc, 'orders')));
        ALTER TABLE t ADD ok boolean DEFAULT heal_validate('{}', 'orders'),
            ADD matches boolean GENERATED ALWAYS AS (heal_matches(doc, '{}')) STORED;
        CREATE INDEX ON t (heal_matches(doc, '{"required": ["amount"]}'));
        CREATE POLICY valid ON t USING (heal_validate(doc, 'orders'));
        CREATE VIEW healed AS SELECT heal_preview(doc, 'orders') AS doc FROM t;
        SELECT heal_add_alias('orders', '/net_amount', '/amount')""")
    db.execute("INSERT INTO t VALUES (%s)", [reviewable()])
    db.execute("""
        CREATE MATERIALIZED VIEW a_previewed AS SELECT * FROM healed;
        CREATE MATERIALIZED VIEW a_repaired AS SELECT heal_repair(doc, 'orders') AS doc FROM t""")
    path = dump(db, tmp_path / "dump", "-Fc")
    for jobs in "-j1", "-j3":
        copy = Database.create(db.cluster, extension=False)
        restore(copy, path, jobs)
        assert copy.column("TABLE a_previewed UNION ALL TABLE a_repaired") == [clean()] * 2
        copy.drop()
