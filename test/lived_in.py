"""A database with a little of everything, and what must be true of any copy or upgrade of it."""

from typing import Any

import orders
from harness import Cluster
from harness.database import Database
from orders import clean, hopeless, load, repairable, reviewable, settle

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'selfheal' ORDER BY 1"
# The worker's bookkeeping, which it changes unasked or which belongs to one database alone.
UNSTEADY = {"installation", "outbox", "profile_part", "clean_tally", "hourly_count", "alert"}
VIEWS = ["attachments", "duties", "schemas", "mappings", "review", "held", "history_by_schema"]


def create_roles(cluster: Cluster) -> None:
    cluster.psql("""
        CREATE ROLE feed LOGIN;
        CREATE ROLE on_call LOGIN;
        CREATE ROLE backup LOGIN IN ROLE pg_read_all_data""")


def furnish(db: Database) -> Database:
    """Needs the roles. Three payloads wait for one review, and one is hopeless."""
    orders.create(db)
    db.execute("""
        CREATE FUNCTION numbered(doc jsonb) RETURNS boolean IMMUTABLE PARALLEL SAFE
            RETURN doc -> 'order_id' > '0';
        SELECT heal_add_check('orders', 'numbered', function => 'numbered(jsonb)');
        SELECT heal_add_check('orders', 'paid', '$.amount >= 0');
        SELECT heal_add_alias('orders', '/zq', '/note'), heal_add_term('kunde', 'customer');
        SELECT heal_configure('orders', keep_originals => '90 days');
        SELECT heal_grant('feed', 'loader'), heal_grant('on_call', 'reviewer');
        GRANT INSERT ON orders TO feed;
        GRANT USAGE ON SEQUENCE orders_id_seq TO feed;
        ALTER TABLE orders ADD loaded_by name;
        CREATE FUNCTION sign() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.loaded_by := current_user; RETURN NEW; END';
        CREATE TRIGGER sign BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION sign();
        CREATE TABLE kept (doc jsonb);
        SELECT heal_attach('kept', 'doc', 'orders@1', 'keep')""")
    db.execute("INSERT INTO kept VALUES (%s)", [hopeless(9)])
    feed = db.another("feed")
    load(feed, clean(1), repairable(2), reviewable(3), reviewable(4), hopeless(5))
    feed.execute("SELECT heal_repair(%s, 'orders', 'sixth')", [reviewable(6)])
    assert settle(db) == 4
    return db


def contents(db: Database) -> dict[str, list[Any]]:
    names = [table for table in db.column(TABLES) if table not in UNSTEADY] + VIEWS
    relations = ["orders", "kept", *(f"selfheal.{name}" for name in names)]
    # The worker notes when it announced a row, and when it last saw it used.
    row = "(to_jsonb(r) - '{announced_at, last_used_at}'::text[])::text"
    found = {name: db.column(f"SELECT {row} FROM {name} AS r ORDER BY 1") for name in relations}
    # A copy may leave the default privileges unsaid, and the owner has more on newer servers,
    # which also write json without its schema.
    grants = """
        SELECT replace(target, 'pg_catalog.', ''), grantee::regrole::text, privilege_type
        FROM selfheal.own_object, aclexplode(
            coalesce(acl, CASE privilege WHEN 'EXECUTE' THEN acldefault('f', owner) END))
        WHERE grantee <> owner ORDER BY 1, 2, 3"""
    return found | {"grants": db.rows(grants)}


def carry_on(db: Database) -> None:
    """Approve the review, and see the held rows arrive and a new load numbered after the old."""
    last_record = db.value("SELECT max(id) FROM selfheal.repair_log")
    feed = db.another("feed")
    db.another("on_call").execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
    settle(db)
    assert feed.rows("SELECT ref, payload FROM heal_collect('orders')") == [("sixth", clean(6))]
    load(feed, reviewable(7))
    assert db.rows("SELECT loaded_by, doc FROM orders ORDER BY id") == [
        ("feed", clean(number)) for number in (1, 2, 3, 4, 7)
    ]
    assert db.value("SELECT count(*) FROM selfheal.repair_log WHERE id > %s", [last_record]) == 1
    assert settle(db) == 1
    assert not db.value("SELECT heal_validate(%s, 'orders')", [clean(0)])
