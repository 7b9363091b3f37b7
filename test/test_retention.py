"""What retention removes, what it spares, and that it gets in nobody's way."""

import pytest

import orders
from harness import wait_until
from model_mock import answer
from model_mock.asking import OSLO, request, result
from orders import clean, counts, hopeless, load, repairable, reviewable

CLOCKS = {
    "record_group": ["logged_at", "settled_at"],
    "original_batch": ["stored_at"],
    "drift": ["first_seen", "announced_at"],
    "audit": ["at"],
    "alert": ["raised_at"],
    "llm_call": ["started_at"],
    "llm_request": ["finished_at"],
}


@pytest.fixture
def shop(plain_db):
    return orders.create(plain_db)


def prune_after(db, days):
    for table, columns in CLOCKS.items():
        changes = ", ".join(f"{column} = {column} - interval '{days} days'" for column in columns)
        db.execute(f"UPDATE selfheal.{table} SET {changes}")
    db.execute("SELECT heal_prune()")


def kept(db):
    """How many records have an original, and how many a log entry."""
    return db.row("""SELECT (SELECT count(*) FROM selfheal.originals),
                            (SELECT count(*) FROM selfheal.repair_log)""")


def test_originals_stay_a_month_the_log_a_year_and_held_records_for_ever(shop):
    load(shop, clean(), repairable(), repairable(), hopeless())
    for days, expected in [(29, (3, 3)), (2, (1, 3)), (330, (1, 3)), (10, (1, 1)), (9000, (1, 1))]:
        prune_after(shop, days)
        assert (kept(shop), counts(shop)) == (expected, (4, 1, 2, 1))
    assert shop.value("SELECT payload FROM selfheal.held_payloads") == hopeless()


def test_each_schema_has_its_own_times(shop):
    shop.execute("SELECT heal_register('brief', %s)", [orders.SCHEMA])
    shop.execute("SELECT heal_configure('brief', keep_originals => '1 day')")
    shop.execute("SELECT heal_configure('orders', keep_log => '100000 years')")
    shop.execute("SELECT heal_repair(%s, 'brief')", [repairable()])
    load(shop, repairable())
    prune_after(shop, 2)
    assert shop.column("SELECT schema_id FROM selfheal.originals") == ["orders"]


def test_the_time_of_a_released_record_runs_from_its_release(shop):
    load(shop, reviewable())
    prune_after(shop, 400)
    orders.approve(shop)
    prune_after(shop, 1)
    assert kept(shop) == (1, 1)


@pytest.mark.parametrize("approval", ["heal_approve", "heal_add_alias"])
def test_the_only_copy_of_a_value_stays_until_its_setting_aside_is_approved(shop, approval):
    load(shop, repairable(zebra="only here"), repairable())
    prune_after(shop, 400)
    assert kept(shop) == (1, 1)
    assert shop.value("SELECT payload ->> 'zebra' FROM selfheal.originals") == "only here"
    if approval == "heal_approve":
        shop.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
    else:
        shop.execute("SELECT heal_add_alias('orders', '/zebra', NULL)")
    prune_after(shop, 0)
    assert kept(shop) == (0, 0)


def test_a_value_that_a_release_set_aside_is_spared_too(shop):
    load(shop, reviewable(zebra="only here"))
    shop.execute("SELECT heal_add_alias('orders', '/net_amount', '/amount')")
    assert orders.settle(shop) == 0
    prune_after(shop, 400)
    assert shop.value("SELECT payload ->> 'zebra' FROM selfheal.originals") == "only here"


def test_a_revoked_setting_aside_spares_its_originals_until_they_are_redone(shop):
    load(shop, clean(zebra='{"only here": 1}'))
    mapping = shop.value("SELECT mapping_id FROM selfheal.review")
    shop.execute("SELECT heal_approve(%s)", [mapping])
    shop.execute("SELECT heal_revoke(%s)", [mapping])
    prune_after(shop, 400)
    assert kept(shop) == (1, 1)
    shop.execute("SELECT heal_add_alias('orders', '/zebra', '/note', 'json')")
    shop.execute("SELECT heal_redo(%s::bigint)", [mapping])
    prune_after(shop, 400)
    assert shop.value("SELECT doc -> 'note' FROM orders") == {"only here": 1}
    assert orders.places_with(shop, "only here") == []


def test_drifts_samples_audit_alerts_prompts_and_replies_expire_too(db, new_mock):
    orders.create(db)
    load(db, reviewable())
    orders.approve(db)
    with db.transaction(force_rollback=True):
        load(db, hopeless(email="sampled@example.com"))
    wait_until(lambda: db.value("SELECT count(*) FROM selfheal.alerts") == 2)
    db.execute("SELECT heal_configure('orders', allow_models => false)")
    model = new_mock()
    model.add_to(db)
    model.script(answer(OSLO))
    asked = request(db, "Where does Solveig live?")
    result(db, asked)
    db.execute("SELECT heal_pause_models()")
    request(db, "Where does Ingrid live?")
    assert orders.places_with(db, "sampled@") == ["drift_sample"]
    assert orders.places_with(db, "Oslo") == ["llm_call", "llm_request"]

    prune_after(db, 31)
    assert [orders.places_with(db, text) for text in ["sampled@", "Solveig", "Oslo"]] == [[]] * 3
    assert db.value("SELECT count(*) FROM selfheal.llm_calls") == 1
    assert result(db, asked) == ("accepted", None, "its result has expired")
    orders.settle(db)
    prune_after(db, 366)
    for table in ["drift", "audit", "alert", "llm_call", "record_group", "log_entry"]:
        assert db.value(f"SELECT count(*) FROM selfheal.{table}") == 0, table
    assert orders.places_with(db, "Ingrid") == ["llm_request"]


def test_each_old_thing_alone_brings_its_schema_into_a_pass(db, mock):
    orders.create(db)
    db.execute("SELECT heal_register('quiet', '{}')")
    mock.script(answer(clean()))
    result(db, request(db, schema_id="orders"))
    db.execute("SELECT heal_pause_models()")
    load(db, repairable())
    with db.transaction(force_rollback=True):
        load(db, hopeless())
    wait_until(lambda: db.rows("SELECT FROM selfheal.alerts WHERE kind = 'drift'"))
    visited = "SELECT array_remove(selfheal.schemas_to_prune(), NULL)"
    assert db.value(visited) == []
    with_values = {"record_group", "original_batch", "llm_call", "llm_request"}
    for table, (clock, *_) in CLOCKS.items():
        for days in [31, 400]:
            with db.transaction(force_rollback=True):
                db.execute(f"""UPDATE selfheal.{table} SET {clock} = now() - interval '{days} days'
                               WHERE schema_id = 'orders'""")
                expected = ["orders"] if days > 365 or table in with_values else []
                assert db.value(visited) == expected, (table, days)


def test_it_neither_blocks_a_load_nor_waits_for_one(shop):
    load(shop, repairable(), clean())
    shop.execute("SELECT heal_configure('orders', keep_log => '0')")
    loader, pruner = shop.another(autocommit=False), shop.another(autocommit=False)
    for session in loader, pruner:
        session.execute("SET lock_timeout = '2 s'")
    load(loader, repairable(), clean(), hopeless())
    pruner.execute("SELECT heal_prune()")
    load(loader, repairable(), clean(), hopeless())
    loader.commit()
    pruner.commit()
    assert (kept(shop), counts(shop)) == ((4, 4), (8, 3, 3, 2))


def test_the_worker_prunes_in_batches_and_the_space_is_used_again(db):
    orders.create(db)
    db.execute("SELECT heal_configure('orders', keep_log => '0')")
    tables = ["selfheal.log_entry", "selfheal.original_batch"]
    sizes = []
    for _ in range(2):
        db.execute(
            "INSERT INTO orders (doc) SELECT %s FROM generate_series(1, 50000)", [repairable()]
        )
        sizes.append(sum(db.value("SELECT pg_table_size(%s)", [table]) for table in tables))
        wait_until(lambda: kept(db) == (0, 0))
        db.execute(f"VACUUM (TRUNCATE off) {', '.join(tables)}")
    assert sizes[1] < sizes[0] * 1.2
    assert counts(db) == (100000, 0, 100000, 0)
