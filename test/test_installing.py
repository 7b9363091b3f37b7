"""Creating and dropping the extension, and calling it in unusual surroundings."""

import psycopg
import pytest

import orders
from harness import wait_until
from harness.database import Database
from harness.installation import run
from orders import clean, hopeless, load, repairable, reviewable, settle

DOCS = "SELECT doc FROM orders ORDER BY id"


def run_a_drift(db):
    load(db, clean(1), repairable(2), reviewable(3))
    orders.approve(db)
    assert db.column(DOCS)[-3:] == [clean(1), clean(2), clean(3)]
    assert orders.counts(db)[0] == 3


@pytest.mark.parametrize("fixture", ["db", "plain_db"])
def test_dropping_leaves_user_data_and_it_can_be_created_again(request, fixture):
    db = orders.create(request.getfixturevalue(fixture))
    position = db.cluster.log_position()
    other = db.another()
    run_a_drift(db)
    load(other, clean(4))
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        db.execute("DROP EXTENSION selfheal")
    with db.transaction():
        load(db, clean(5))
        db.execute("DROP EXTENSION selfheal CASCADE")
    load(other, hopeless(6))
    assert db.column(DOCS) == [*map(clean, range(1, 6)), hopeless(6)]

    db.execute("CREATE EXTENSION selfheal")
    with pytest.raises(psycopg.errors.UndefinedObject, match="not registered"):
        other.execute("SELECT heal_validate('{}', 'orders')")
    db.execute("DROP TABLE orders")
    orders.create(db)
    run_a_drift(other)
    assert "selfheal worker failed" not in db.cluster.log(position)


def test_dropping_waits_for_the_worker_and_does_not_deadlock_with_it(db):
    orders.create(db)
    settle(db)
    wait_until(lambda: not db.worker())
    waiting = (
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = %s"
    )
    blocker, dropper = db.another(autocommit=False), db.another()
    blocker.execute("LOCK selfheal.drift IN SHARE MODE")
    load(db, reviewable())
    wait_until(lambda: db.value(waiting, [db.name]) == 1)
    dropper.pgconn.send_query(b"DROP EXTENSION selfheal CASCADE")
    wait_until(lambda: db.value(waiting, [db.name]) == 2)
    tables_locked = (
        "SELECT FROM pg_locks WHERE pid = %s AND mode = 'AccessExclusiveLock' AND granted"
    )
    assert db.rows(tables_locked, [dropper.info.backend_pid]) == []
    blocker.rollback()
    assert dropper.pgconn.get_result().command_status == b"DROP EXTENSION"


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII", "EUC_JP"])
def test_other_encodings_are_refused(db, encoding):
    name = f"{db.name}_other"
    db.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
    other = Database.open(db.cluster, name)
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=f"UTF8.*{encoding}"):
        other.execute("CREATE EXTENSION selfheal")
    other.drop()


def test_a_client_may_have_any_encoding(db):
    orders.create(db)
    latin = db.another(client_encoding="LATIN1")
    latin.execute(
        """INSERT INTO orders (buyer, doc)
           VALUES ('Åse', '{"order_id": 1, "customer_email": "åse", "beløp": 5}')"""
    )
    latin.execute("SELECT heal_add_alias('orders', '/beløp', '/amount')")
    assert settle(db) == 0
    assert db.row("SELECT buyer, doc FROM orders") == ("Åse", clean(1, "åse"))


@pytest.mark.parametrize("schema", ['"Odd Place"', "selfheal"])
def test_the_functions_can_live_in_another_schema(cluster, schema):
    db = Database.create(cluster, extension=False)
    db.execute(f"CREATE SCHEMA {schema}; CREATE EXTENSION selfheal SCHEMA {schema}")
    db.execute(f"SET search_path = public, {schema}")
    run_a_drift(orders.create(db))
    assert db.value("SELECT healthy FROM selfheal.status")
    copy = Database.create(cluster, extension=False)
    cluster.psql(cluster.run("pg_dump", dbname=db.name), copy.name)
    assert copy.value(f"SELECT {schema}.heal_preview(%s, 'orders')", [reviewable()]) == clean()
    copy.drop()
    db.drop()


@pytest.mark.parametrize("options", ["", "SCHEMA selfheal"])
def test_a_schema_selfheal_of_an_ordinary_role_is_not_used(plain_cluster, options):
    db = Database.create(plain_cluster, extension=False)
    db.execute(f"CREATE SCHEMA selfheal AUTHORIZATION {db.create_role()}")
    with pytest.raises(psycopg.errors.DuplicateSchema):
        db.execute(f"CREATE EXTENSION selfheal {options}")
    db.drop()


# A table that shadows each of the extension's relations and of the catalog's, a domain for common
# types, and a function or operator that raises for each of the catalog's common ones.
LOOK_ALIKES = """
    CREATE SCHEMA shadow;
    DO $$ DECLARE command text; BEGIN FOR command IN
        SELECT format('CREATE TEMP TABLE %I ()', relname) FROM pg_class
        WHERE relnamespace IN ('selfheal'::regnamespace, 'pg_catalog'::regnamespace)
          AND relkind IN ('r', 'v')
        UNION ALL
        SELECT format('CREATE FUNCTION shadow.%I(%s) RETURNS point LANGUAGE plpgsql AS %L', proname,
                      pg_get_function_identity_arguments(oid), 'BEGIN RAISE division_by_zero; END')
        FROM pg_proc WHERE proname IN ('now', 'clock_timestamp', 'split_part', 'texteq', 'int8eq',
                                       'oideq', 'to_regclass', 'to_regprocedure', 'quote_ident')
    LOOP EXECUTE command; END LOOP; END $$;
    CREATE OPERATOR shadow.= (LEFTARG = text, RIGHTARG = text, FUNCTION = shadow.texteq);
    CREATE OPERATOR shadow.= (LEFTARG = bigint, RIGHTARG = bigint, FUNCTION = shadow.int8eq);
    CREATE OPERATOR shadow.= (LEFTARG = oid, RIGHTARG = oid, FUNCTION = shadow.oideq);
    CREATE DOMAIN pg_temp.text AS point;
    CREATE DOMAIN pg_temp.jsonb AS point;
    CREATE DOMAIN pg_temp.regclass AS point"""


def test_look_alikes_on_the_search_path_change_nothing(plain_db):
    db = orders.create(plain_db)
    db.execute(LOOK_ALIKES)
    db.execute("SET search_path = pg_temp, shadow, public, pg_catalog")
    db.execute("SELECT heal_attach('orders', 'doc', 'orders')")
    db.execute("SELECT heal_add_check('orders', 'paid', '$.amount > 0')")
    run_a_drift(db)
    db.execute("ALTER TABLE orders RENAME buyer TO customer; TRUNCATE orders")
    for view in db.another().column("SELECT viewname FROM pg_views WHERE schemaname = 'selfheal'"):
        db.execute(f"TABLE selfheal.{view}")


def test_every_function_that_is_not_in_c_fixes_its_search_path(plain_db):
    assert not plain_db.column("""
        SELECT p.oid::regprocedure::text FROM pg_proc AS p JOIN pg_language AS l ON l.oid = prolang
        WHERE (pronamespace = 'selfheal'::regnamespace OR proname LIKE 'heal%')
          AND lanname IN ('sql', 'plpgsql') AND prosqlbody IS NULL
          AND (proconfig @> '{"search_path=pg_catalog, pg_temp"}') IS NOT TRUE""")


def test_backslashes_may_be_escapes_in_every_string(plain_cluster):
    first = Database.create(plain_cluster, extension=False)
    first.execute(f"ALTER DATABASE {first.name} SET standard_conforming_strings = off")
    db = first.another()
    db.execute("CREATE EXTENSION selfheal")
    # The server warns of each string that this setting changes, as it checks a function's body.
    for definition in db.column("""
            SELECT pg_get_functiondef(oid) FROM pg_proc WHERE prokind = 'f'
               AND pronamespace::regnamespace::text IN ('public', 'selfheal')"""):
        db.execute(definition)
    load(orders.create(db), repairable(1, "james"))
    assert db.value("SELECT originals FROM heal_erase('james')") == 1
    assert db.notices == []
    first.drop()


def test_status_tells_of_an_owner_that_is_no_superuser_any_more(cluster):
    db = Database.create(cluster, extension=False)
    owner = db.create_role(attributes="SUPERUSER")
    db.another(owner).execute("CREATE EXTENSION selfheal")
    db.execute(f"ALTER ROLE {owner} NOSUPERUSER")
    run_a_drift(orders.create(db))
    [problem] = db.value("SELECT problems FROM selfheal.status").splitlines()
    assert f"REASSIGN OWNED BY {owner}" in problem
    db.execute(f"REASSIGN OWNED BY {owner} TO postgres")
    assert db.row("SELECT healthy, held FROM selfheal.status, heal_erase('nobody')") == (True, 0)
    db.drop()


def test_the_library_shares_no_name_with_another(installation):
    listing = run("nm", "--dynamic", "--defined-only", installation.pkglibdir / "selfheal.so")
    exported = {line.split()[-1].removeprefix("pg_finfo_") for line in listing.splitlines()}
    foreign = {name for name in exported if not name.startswith(("heal_", "selfheal_", "_"))}
    assert foreign == {"Pg_magic_func"}
    assert "jansson" not in run("readelf", "--dynamic", installation.pkglibdir / "selfheal.so")


ROUTINES = """
    SELECT p.oid::regproc::text, prokind, proargtypes::regtype[]::text[]
    FROM pg_proc AS p JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'selfheal')"""
SOME_VALUE = {
    "text": "'orders'",
    "name": "'doc'",
    "jsonb": "'{}'",
    "bigint": "1",
    "integer": "1",
    "numeric": "1",
    "boolean": "true",
    "interval": "'1 ms'",
    "regclass": "'orders'",
    "timestamp with time zone": "now()",
    "jsonpath": "'$.a > 0'",
}


def calls_with_nulls(name, kind, types):
    """All arguments null, and each one null among others that are not."""
    nulls = [f"NULL::{type_}" for type_ in types]
    values = [
        f"""{"'{}'" if type_.endswith("[]") else SOME_VALUE.get(type_, "NULL")}::{type_}"""
        for type_ in types
    ]
    for arguments in [
        nulls,
        *([*values[:i], nulls[i], *values[i + 1 :]] for i in range(len(types))),
    ]:
        yield f"{'CALL' if kind == 'p' else 'SELECT'} {name}({', '.join(arguments)})"


def test_null_arguments_give_an_answer_or_a_proper_error(plain_db):
    db = orders.create(plain_db)
    load(db, clean(), repairable(), reviewable(), hopeless())
    settle(db)
    routines = db.rows(ROUTINES)
    assert len(routines) > 100
    improper = []
    for name, kind, types in routines:
        for call in calls_with_nulls(name, kind, types):
            try:
                with db.transaction(force_rollback=True):
                    db.execute(call)
            except psycopg.DatabaseError as error:
                assert not db.broken, call
                if error.sqlstate == "XX000" and name.startswith("heal_"):
                    improper.append((call, error.diag.message_primary))
    assert improper == []
