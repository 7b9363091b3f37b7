"""The harness keeps its promises, on which every other test relies."""

import psycopg
import pytest

from harness import wait_until
from harness.database import Database


def test_the_server_runs_from_the_private_tree(db, installation):
    folders = dict(db.rows("SELECT name, setting FROM pg_config"))
    assert folders["PKGLIBDIR"] == str(installation.pkglibdir)
    assert folders["SHAREDIR"] == str(installation.sharedir)
    assert not (installation.pkglibdir / "selfheal.so").is_symlink()


def test_only_one_of_the_shared_clusters_preloads(db, plain_db):
    assert db.value("SHOW shared_preload_libraries") == "selfheal"
    assert plain_db.value("SHOW shared_preload_libraries") == ""
    plain_db.execute("LOAD 'selfheal'")


def test_a_secret_is_readable_by_the_server_but_not_by_a_role(db, secret_file):
    path = str(secret_file("marker"))
    assert db.value("SELECT pg_read_file(%s)", [path]) == "marker"
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.another(db.create_role()).value("SELECT pg_read_file(%s)", [path])


def test_a_crashed_cluster_recovers_and_feeds_a_standby(new_cluster, incident):
    primary = new_cluster({"work_mem": "7MB"})
    db = Database.create(primary)
    db.execute("CREATE TABLE sales (doc jsonb)")
    primary.crash()
    primary.start()
    assert "automatic recovery" in primary.log()

    standby = new_cluster(standby_of=primary)
    replica = Database.open(standby, db.name)
    db.another().execute("INSERT INTO sales VALUES (%s)", [incident.valid])
    assert wait_until(lambda: replica.column("SELECT doc FROM sales")) == [incident.valid]
    standby.promote()
    assert replica.row("SELECT pg_is_in_recovery(), current_setting('work_mem')") == (False, "7MB")
