"""heal_export and heal_import, between a staging and a production database."""

import copy
import json
import random

import psycopg
import pytest
from psycopg.types.json import Jsonb

from harness.database import Database

MONEY = {"$id": "https://example.com/money", "type": "number"}
ORDERS = {
    "type": "object",
    "required": ["total"],
    "properties": {"total": {"$ref": "https://example.com/money"}, "tax": {"type": "number"}},
}
WITH_TIP = ORDERS | {"properties": ORDERS["properties"] | {"tip": {"type": "number"}}}
IS_SMALL = """CREATE FUNCTION is_small(doc jsonb) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
              RETURN (doc -> 'total')::numeric < 100 AND current_user <> 'postgres'"""
TABLES = ["policy", "schema_version", "business_check", "term", "mapping", "revision", "audit"]


def export(db, schema_id="orders"):
    return db.value("SELECT heal_export(%s)", [schema_id])


def load(db, document):
    return db.value("SELECT heal_import(%s)", [Jsonb(document)])


def state(db):
    return [
        db.rows(f"SELECT xmin::text, t::text FROM selfheal.{t} AS t ORDER BY 2") for t in TABLES
    ]


def alias(db, source, target):
    return db.value("SELECT heal_add_alias('orders', %s, %s)", [source, target])


def propose(db, **moves):
    rules = [{"from": f"/{source}", "to": f"/{target}"} for source, target in moves.items()]
    return db.value("SELECT mapping_id FROM heal_propose('orders', %s)", [Jsonb(rules)])


def preview(db, payload):
    return db.value("SELECT heal_preview(%s, 'orders')", [payload])


def promote(source, target):
    """Also checks that a second import changes nothing."""
    load(target, export(source))
    before = state(target)
    load(target, export(source))
    assert state(target) == before


@pytest.fixture
def staging(plain_db):
    plain_db.execute("SELECT heal_register('money', %s)", [MONEY])
    plain_db.execute("SELECT heal_register('orders', %s)", [ORDERS])
    return plain_db


@pytest.fixture
def production(plain_cluster):
    db = Database.create(plain_cluster)
    yield db
    db.drop()


def test_everything_makes_the_round_trip(staging, production):
    staging.execute(
        "SELECT heal_register('orders', %s, 'spring', assert_formats => false)", [WITH_TIP]
    )
    staging.execute("""
        SELECT heal_repair('{"TOTAL": "1"}', 'orders');
        SELECT heal_configure('orders', risk => 'high', mapping_lifetime => '1 mon 2 days');
        SELECT heal_add_check('orders', 'positive', '$.total > 0');
        SELECT heal_add_term('brutto', 'total'), heal_add_term('our', kind => 'neutral')""")
    alias(staging, "/f1", "/total")
    staging.execute("SELECT heal_revoke(%s)", [alias(staging, "/f2", "/total")])
    staging.execute("SELECT heal_reject(%s)", [propose(staging, f3="tax")])
    propose(staging, f4="tax")
    staging.execute("SET intervalstyle = sql_standard")
    production.execute("SET intervalstyle = iso_8601")

    document = export(staging)
    assert [(m["status"], m["origin"], m["approved"]) for m in document["mappings"]] == [
        ("active", "load", False),
        ("active", "alias", True),
        ("revoked", "alias", False),
        ("rejected", "person", False),
    ]
    assert not any(word in json.dumps(document) for word in ("postgres", "mapping_id", '_at"'))
    assert load(production, document) == "orders@spring"
    promote(staging, production)
    assert export(production) == document
    assert export(production, "orders@1") == document | {"pinned": "1"}
    assert preview(production, {"f1": 5}) == preview(production, {"TOTAL": "5"}) == {"total": 5}
    for refused in ({"f1": -5}, {"f1": "x"}, {"f2": 5}):
        assert preview(production, refused) is None

    before = state(staging)
    load(staging, document)
    assert state(staging) == before
    assert staging.notices == production.notices == []


def test_later_decisions_follow_and_release_held_rows(staging, production):
    promote(staging, production)
    production.execute("""SELECT heal_repair('{"f1": 5}', 'orders', 'a')""")
    staging.execute("SELECT heal_register('orders', %s)", [WITH_TIP])
    staging.execute("SELECT heal_approve(%s)", [propose(staging, f1="total")])
    waiting = propose(production, f1="total")
    promote(staging, production)
    assert export(production) == export(staging)
    assert production.rows("SELECT mapping_id, status FROM selfheal.mappings") == [
        (waiting, "active")
    ]
    assert production.rows("SELECT ref, payload FROM heal_collect('orders')") == [
        ("a", {"total": 5})
    ]


def test_an_imported_mapping_is_no_news(staging, db, wait_until):
    staging.execute("""SELECT heal_repair('{"TOTAL": 1}', 'orders')""")
    promote(staging, db)
    db.execute("""SELECT heal_repair('{"Total": 1}', 'orders')""")
    (alert,) = wait_until(lambda: db.column("SELECT details FROM selfheal.alerts"))
    assert "/Total" in alert
    assert db.value("SELECT new_mappings FROM heal_digest()") == 1


def test_what_only_production_has_stays(staging, production):
    promote(staging, production)
    production.execute("SELECT heal_register('orders', %s)", [{"required": ["total"]}])
    production.execute("SELECT heal_add_check('orders', 'positive', '$.total > 0')")
    alias(production, "/f1", "/total")
    before = state(production)
    promote(staging, production)
    assert state(production) == before


def test_conflicting_versions_are_refused(staging, production):
    production.execute("SELECT heal_register('orders', '{}', 'mine')")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="diverged"):
        load(production, export(staging))
    production.execute("SELECT heal_register('orders', '{}', '1')")
    before = state(production)
    with pytest.raises(psycopg.errors.DuplicateObject, match="HINT:  Versions are immutable"):
        load(production, export(staging))
    assert state(production) == before
    assert load(production, export(staging) | {"schema_id": "copy"}) == "copy@1"


def test_a_revocation_is_promoted_with_its_correction(staging, production):
    wrong = propose(staging, f1="total", f2="tax")
    staging.execute("SELECT heal_approve(%s)", [wrong])
    promote(staging, production)
    production.execute("""SELECT heal_repair('{"f1": 5, "f2": 1}', 'orders')""")
    staging.execute("SELECT heal_revoke(%s)", [wrong])
    promote(staging, production)
    assert production.notices == [
        "WARNING: mapping 1 is revoked, because the export has it as revoked"
    ]
    assert preview(production, {"f1": 5}) is None

    staging.execute("SELECT heal_approve(%s)", [propose(staging, f1="total")])
    promote(staging, production)
    assert production.value("SELECT new FROM heal_redo(1)") == {"total": 5, "f2": 1}
    assert export(production) == export(staging)


def test_a_ban_stops_a_mapping_that_has_its_rules_among_others(staging, production):
    promote(staging, production)
    production.execute("SELECT heal_approve(%s)", [propose(production, f1="total", f2="tax")])
    staging.execute("SELECT heal_revoke(%s)", [alias(staging, "/f1", "/total")])
    promote(staging, production)
    assert preview(production, {"f1": 5}) is None
    assert len(production.notices) == 1


def decide_at_random(db, rng):
    moves = dict(rng.sample([("f1", "total"), ("f2", "tax"), ("f3", "total")], rng.choice([1, 2])))
    mapping = propose(db, **moves)
    for step in rng.choice([["approve"], ["approve"], ["approve", "revoke"], ["reject"], []]):
        db.execute(f"SELECT heal_{step}(%s)", [mapping])


def test_any_two_histories_merge_once_and_a_copy_is_exact(staging, production):
    rng = random.Random(5)
    for _ in range(80):
        with staging.transaction(force_rollback=True):
            for _ in range(rng.randrange(1, 5)):
                decide_at_random(staging, rng)
            with production.transaction(force_rollback=True):
                promote(staging, production)
                assert export(production) == export(staging)
            with production.transaction(force_rollback=True):
                load(production, export(staging) | {"mappings": []})
                for _ in range(rng.randrange(1, 5)):
                    decide_at_random(production, rng)
                promote(staging, production)
            before = export(staging)
            load(staging, before)
            assert export(staging) == before


def test_an_import_never_lifts_a_ban(staging, production):
    alias(staging, "/f1", "/total")
    promote(staging, production)
    production.execute("SELECT heal_revoke(mapping_id) FROM selfheal.mappings")
    staging.execute("SELECT heal_approve(%s)", [propose(staging, f1="total", f2="tax")])
    promote(staging, production)
    assert preview(production, {"f1": 5}) is None
    assert all("is left out" in notice for notice in production.notices)
    assert len(production.notices) == 4


def test_rules_approved_after_their_ban_make_the_round_trip(staging, production):
    staging.execute("SELECT heal_revoke(%s)", [alias(staging, "/f1", "/total")])
    alias(staging, "/f1", "/total")
    promote(staging, production)
    assert export(production) == export(staging)
    assert preview(production, {"f1": 5}) == {"total": 5}


def test_a_function_runs_as_its_importer(staging, production):
    staging.execute(IS_SMALL)
    staging.execute("SELECT heal_add_check('orders', 'small', function => 'is_small(jsonb)')")
    role = production.create_role()
    admin = production.another(role)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        load(admin, export(staging))
    production.execute("SELECT heal_grant(%s, 'admin')", [role])
    with pytest.raises(psycopg.errors.UndefinedFunction, match="Create it first"):
        load(admin, export(staging))
    production.execute(IS_SMALL + "; REVOKE ALL ON FUNCTION is_small FROM PUBLIC")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="is_small"):
        load(admin, export(staging))
    assert production.value("SELECT count(*) FROM selfheal.policy") == 0

    production.execute(f"GRANT ALL ON FUNCTION is_small TO {role}")
    load(admin, export(staging))
    promote(staging, production)
    assert export(admin) == export(staging)
    assert preview(production, {"total": 5}) == {"total": 5}
    assert preview(production, {"total": 500}) is None


EDITS = [
    ("format", 2, "not in format 1"),
    ("format", "1", "not an export"),
    ("schema_id", "a@b", "At /schema_id"),
    ("schema_id", "é" * 251, "At /schema_id: expected at most 500 bytes"),
    ("versions.0.version", "é" * 251, "At /versions/0/version"),
    ("pinned", "9", "At /pinned"),
    ("mapings", [], "At /mapings"),
    ("policy.risk", "none", "At /policy/risk"),
    ("policy.keep_log", "soon", "type interval"),
    ("policy.keep_log", "-1 day", "cannot be negative"),
    ("versions", [], "At /versions"),
    ("versions.0.bundle", {}, 'version "1" of the export'),
    ("versions.0.schema", {"type": "thing"}, 'version "1" of the export'),
    ("checks", [{"name": "a"}], "At /checks/0"),
    ("checks", [{"name": "a", "predicate": "$.a"}] * 2, "At /checks/1: an earlier one"),
    ("checks", [{"name": "a", "predicate": "$ >"}], "jsonpath"),
    ("terms", [{"term": "a", "meaning": "", "kind": "synonym"}], "invalid term"),
    ("mappings.0.status", "proposed", "At /mappings/0/status"),
    ("mappings.0.rules.0.to", "total", "At /mappings/0/rules/0"),
    ("mappings.0.rules.0.to", "/totl", "no field at"),
    ("mappings.0.rules.0.convert", "guess", "At /mappings/0/rules/0"),
]


def edited(document, path, value):
    document = parent = copy.deepcopy(document)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        parent = parent[step]
    parent[last] = value
    return document


def test_an_edited_document_gets_a_clear_error(staging, production):
    alias(staging, "/f1", "/total")
    for path, value, message in EDITS:
        with pytest.raises(psycopg.Error, match=message):
            load(production, edited(export(staging), path, value))
    assert state(production) == [[]] * len(TABLES)


def paths_in(value, path=""):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield f"{path}{key}"
            if "." not in str(key):
                yield from paths_in(value[key], f"{path}{key}.")


def test_no_wrong_type_anywhere_gives_an_internal_error(staging, production):
    alias(staging, "/f1", "/total")
    staging.execute("SELECT heal_add_check('orders', 'a', '$.total > 0'), heal_add_term('a', 'b')")
    document = export(staging)
    refusals = set()
    for path in (path for path in paths_in(document) if "example" not in path):
        for value in (None, 7, "", [], {}):
            for call in ("heal_import(%s)", "heal_apply('{\"f1\": 1}', %s)"):
                try:
                    with production.transaction(force_rollback=True):
                        production.execute(f"SELECT {call}", [edited(document, path, value)])
                except psycopg.Error as error:
                    refusals.add(error.sqlstate[:2])
    assert refusals <= {"0A", "22", "42"}
