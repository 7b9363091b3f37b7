"""Release, collection and undo beside other sessions, with the worker running."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.errors import InvalidTransactionState

import orders
from harness import wait_until
from harness.database import Database

SCHEMA = {
    "type": "object",
    "required": ["name"],
    "additionalProperties": False,
    "properties": {"name": {"type": "string"}, "no": {"type": "integer"}},
}


def prepare(db, *tables, columns="k int PRIMARY KEY, doc jsonb", key=None):
    db.execute("SELECT heal_register('s', %s)", [SCHEMA])
    db.execute("SELECT heal_configure('s', risk => 'high')")
    for table in tables:
        db.execute(f"CREATE TABLE {table} ({columns})")
        db.execute("SELECT heal_attach(%s, 'doc', 's', key => %s)", [table, key])


def hold(db, table, count, first=1):
    db.execute(
        f"INSERT INTO {table} SELECT k, jsonb_build_object('x1', 'a', 'no', k) "
        "FROM generate_series(%s::int, %s::int) k",
        [first, first + count - 1],
    )


def teach(db):
    return db.value("SELECT heal_add_alias('s', '/x1', '/name')")


def wait(db):
    return db.value("CALL heal_wait('s', '2 minutes')")


def count(db, table):
    return db.value(f"SELECT count(*) FROM {table}")


def outcomes(db):
    return dict(db.rows("SELECT outcome, count(*) FROM selfheal.repair_log GROUP BY 1"))


def test_the_worker_releases_unasked_as_the_loader(db):
    prepare(db, "t")
    loader = db.create_role("loader")
    db.execute(f"""
        CREATE SCHEMA side;
        CREATE TABLE side.seen (who text);
        GRANT USAGE ON SCHEMA side TO {loader};
        GRANT INSERT ON t, side.seen TO {loader};
        ALTER ROLE {loader} SET search_path = side, public;
        CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO seen VALUES (current_user); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER see AFTER INSERT ON t INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION see()""")
    hold(db.another(loader), "t", 3)
    teach(db)
    wait_until(lambda: count(db, "t") == 3)
    assert db.column("SELECT who FROM side.seen") == [loader] * 3


def test_a_load_that_commits_after_the_approval_is_released(db):
    prepare(db, "t")
    load = db.another(autocommit=False)
    hold(load, "t", 10)
    hold(db, "t", 10, first=11)
    teach(db)
    assert wait(db) == 0
    load.commit()
    wait_until(lambda: count(db, "t") == 20)


def test_a_locked_table_delays_only_its_own_rows(db):
    prepare(db, "locked", "free")
    hold(db, "locked", 5)
    hold(db, "free", 5)
    locker = db.another(autocommit=False)
    locker.execute("LOCK locked")
    teach(db)
    wait_until(lambda: count(db, "free") == 5)
    assert db.rows("SELECT source_table, due_rows FROM selfheal.release_progress") == [
        ("public.locked", 5)
    ]
    locker.commit()
    wait_until(lambda: count(db, "locked") == 5)


@pytest.mark.parametrize("columns", ["k int PRIMARY KEY, doc jsonb", "k int, doc jsonb"])
def test_a_rerun_in_flight_is_neither_doubled_nor_cancelled(db, columns):
    prepare(db, "t", "witness", columns=columns, key=["k"])
    hold(db, "t", 100)
    hold(db, "witness", 1)
    rerun = db.another(autocommit=False)
    insert = """INSERT INTO t SELECT k, '{"name": "rerun"}' FROM generate_series(%s::int, %s) k"""
    rerun.execute(insert, [51, 100])
    teach(db)
    wait_until(lambda: count(db, "witness") == 1)
    # Release has these keys while it waits for the others: the makings of a deadlock.
    rerun.execute(insert, [1, 40])
    rerun.commit()
    assert wait(db) == 0
    assert db.rows("SELECT doc ->> 'name', count(*) FROM t GROUP BY 1 ORDER BY 1") == [
        ("a", 10),
        ("rerun", 90),
    ]
    assert outcomes(db) == {"released": 11, "superseded": 90}


def test_a_truncate_that_release_waited_for_is_honoured(db):
    prepare(db, "witness")
    db.execute("""
        CREATE TABLE t (k int, doc jsonb) PARTITION BY LIST (k);
        CREATE TABLE t_all PARTITION OF t DEFAULT;
        SELECT heal_attach('t', 'doc', 's')""")
    hold(db, "t", 5)
    hold(db, "witness", 1)
    assert wait(db) == 6
    job = db.another(autocommit=False)
    job.execute("TRUNCATE t_all")
    teach(db)
    wait_until(lambda: count(db, "witness") == 1)
    job.commit()
    assert wait(db) == 5
    assert count(db, "t") == 0


def test_a_revocation_lists_every_row_that_release_let_in(db):
    prepare(db, "t")
    hold(db, "t", 60_000)
    mapping = teach(db)
    wait_until(lambda: db.value("SELECT EXISTS (SELECT FROM t)"))
    listed = db.value("SELECT count(*) FROM heal_revoke(%s, 'wrong')", [mapping])
    assert wait(db) == 60_000 - listed
    assert count(db, "t") == listed


def test_a_worker_that_is_terminated_releases_each_row_once(db):
    prepare(db, "t", columns="k int, doc jsonb")
    hold(db, "t", 60_000)
    teach(db)
    wait_until(lambda: db.value("SELECT EXISTS (SELECT FROM t)"))
    db.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'selfheal worker'"
    )
    assert wait(db) == 0
    assert db.row("SELECT count(*), count(DISTINCT k) FROM t") == (60_000, 60_000)


def test_without_a_worker_heal_wait_commits_each_batch(plain_db):
    prepare(plain_db, "t", "locked")
    hold(plain_db, "t", 5000)
    hold(plain_db, "locked", 1)
    assert wait(plain_db) == 5001
    locker = plain_db.another(autocommit=False)
    locker.execute("LOCK locked")
    teach(plain_db)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(wait, plain_db.another())
        wait_until(lambda: count(plain_db, "t") == 5000)
        assert not waiting.done()
        locker.commit()
        assert waiting.result() == 0


def test_heal_wait_releases_into_a_temporary_table(db):
    prepare(db, "pg_temp.t")
    hold(db, "t", 5)
    teach(db)
    assert wait(db) == 0
    assert count(db, "t") == 5


@pytest.mark.parametrize("fixture", ["db", "plain_db"])
def test_heal_wait_does_not_work_from_an_old_snapshot(request, fixture):
    db = request.getfixturevalue(fixture)
    prepare(db, "t")
    hold(db, "t", 5)
    db.execute("SET default_transaction_isolation = serializable")
    teach(db)
    with pytest.raises(InvalidTransactionState), db.transaction():
        wait(db)
    assert wait(db) == 0
    assert count(db, "t") == 5


def test_collectors_share_no_row_and_do_not_wait(db):
    prepare(db)
    repair = "SELECT heal_repair(%s, 's', n::text) FROM generate_series(1, 5000) n"
    db.execute(repair, [{"x1": "a"}])
    teach(db)
    first = db.another(autocommit=False)
    refs = first.column("SELECT ref FROM heal_collect('s', 10)")
    assert len(refs) == 10
    assert db.column("SELECT ref FROM heal_collect('s')") == []
    first.commit()

    def collect(connection):
        mine = []
        while batch := connection.column("SELECT ref FROM heal_collect('s', 300)"):
            mine += batch
        return mine

    with ThreadPoolExecutor() as pool:
        for mine in pool.map(collect, [db.another() for _ in range(3)]):
            refs += mine
    assert sorted(map(int, refs)) == list(range(1, 5001))


def test_held_rows_are_released_in_a_restored_copy(db, installation):
    prepare(db)
    db.execute("""
        CREATE TABLE t (k int PRIMARY KEY, doc jsonb) PARTITION BY RANGE (k);
        CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (3);
        SELECT heal_attach('t', 'doc', 's', on_conflict => 'update');
        CREATE TABLE t_rest PARTITION OF t DEFAULT;
        INSERT INTO t VALUES (1, '{"name": "older"}')""")
    hold(db, "t", 4)
    db.execute("""INSERT INTO t VALUES (2, '{"name": "later"}')""")
    dump = installation.new_directory() / "dump"
    db.cluster.run("pg_dump", "-Fc", "-f", dump, dbname=db.name)
    copy = Database.create(db.cluster, extension=False)
    try:
        db.cluster.run("pg_restore", "--exit-on-error", "-j2", "-d", copy.name, dump)
        teach(copy)
        assert wait(copy) == 0
        assert copy.column("SELECT doc ->> 'name' FROM t ORDER BY k") == ["a", "later", "a", "a"]
        copy.execute("DROP EXTENSION selfheal CASCADE")
        assert count(copy, "t") == 4
        copy.execute("TRUNCATE t; ALTER TABLE t RENAME k TO id")
    finally:
        copy.drop()


def test_other_peoples_ddl_needs_no_rights_on_selfheal(db):
    prepare(db, "t")
    hold(db, "t", 1)
    owner = db.create_role("owner")
    db.execute(f"GRANT CREATE ON SCHEMA public TO {owner}; ALTER TABLE t OWNER TO {owner}")
    db.another(owner).execute("""
        CREATE TABLE p (k int, v int) PARTITION BY LIST (k);
        CREATE TABLE p1 PARTITION OF p DEFAULT;
        ALTER TABLE p RENAME v TO w;
        ALTER TABLE p DETACH PARTITION p1;
        ALTER TABLE IF EXISTS nothing RENAME TO still_nothing;
        ALTER TABLE t RENAME k TO id;
        TRUNCATE t""")
    assert db.value("SELECT other_columns FROM selfheal.held_payloads") == {"id": "1"}
    assert db.value("SELECT on_request FROM selfheal.held")


def test_a_payload_is_logged_even_if_a_conflict_then_skips_its_row(plain_db):
    db = orders.create(plain_db)
    orders.load(db, orders.clean(1))
    for payload in orders.repairable(2), orders.hopeless(3):
        db.execute("INSERT INTO orders (id, doc) VALUES (1, %s) ON CONFLICT DO NOTHING", [payload])
    assert db.column("SELECT doc FROM orders") == [orders.clean(1)]
    assert orders.counts(db) == (3, 1, 1, 1)


@pytest.mark.parametrize("key", ["{id}", "{number}"])
def test_virtual_columns_are_left_to_the_server(plain_db, installation, key):
    if installation.major < 18:
        pytest.skip("virtual generated columns came with PostgreSQL 18")
    db = orders.create(plain_db)
    db.execute(f"""
        ALTER TABLE orders ADD number jsonb GENERATED ALWAYS AS (doc -> 'order_id') NOT NULL,
            ADD amount jsonb GENERATED ALWAYS AS (doc -> 'amount') CHECK (amount IS NOT NULL);
        SELECT heal_attach('orders', 'doc', 'orders', key => '{key}')""")
    orders.load(db, orders.repairable(1), orders.reviewable(2), orders.reviewable(3))
    db.execute("INSERT INTO orders (id, doc) VALUES (3, %s)", [orders.clean(3) | {"amount": 7}])
    orders.approve(db)
    assert db.rows("SELECT number, amount FROM orders ORDER BY id") == [(1, 5), (2, 5), (3, 7)]
    assert orders.settle(db) == 0
