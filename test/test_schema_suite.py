"""The official JSON Schema Test Suite, and a corpus of real schemas with their documents."""

import json
from decimal import Decimal

import psycopg
import pytest

METASCHEMAS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}


def as_text(value):
    """JSON text in which numbers keep the digits that they were read with."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{as_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_text, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def in_draft(schema, draft):
    return {"$schema": METASCHEMAS[draft], **schema} if isinstance(schema, dict) else schema


def register_remotes(db, suite, draft):
    waiting = {}
    for path in (suite / "metaschemas").rglob("*.json"):
        schema = json.loads(path.read_text())
        waiting[schema.get("$id", schema.get("id")).rstrip("#")] = schema
    for path in (suite / "remotes").rglob("*.json"):
        name = path.relative_to(suite / "remotes").as_posix()
        folder = name.split("/")[0]
        waiting[f"http://localhost:1234/{name}"] = in_draft(
            json.loads(path.read_text()), folder if folder in METASCHEMAS else draft
        )
    # A schema can only be registered after those that it refers to.
    while waiting:
        before, refusals = len(waiting), []
        for name, schema in list(waiting.items()):
            try:
                db.execute("SELECT heal_register(%s, %s)", [name, schema])
                del waiting[name]
            except psycopg.Error as error:
                refusals.append(f"{name}: {error}")
        assert len(waiting) < before, refusals


def failures_in(db, path, draft):
    """Returns how many cases jsonb can store, and the names of those that go wrong."""
    count, failures = 0, []
    for number, group in enumerate(json.loads(path.read_text(), parse_float=Decimal)):
        schema = as_text(in_draft(group["schema"], draft))
        if "\\u0000" in schema:
            continue
        name = f"{path.parent.name}.{path.stem}.{number}"
        db.execute(
            "SELECT heal_register(%s, %s::jsonb, assert_formats => %s)",
            [name, schema, path.parent.name == "format"],
        )
        for case in group["tests"]:
            try:
                verdicts = db.row(
                    "SELECT heal_validate(%(data)s::jsonb, %(name)s),"
                    " NOT EXISTS (SELECT FROM heal_errors(%(data)s::jsonb, %(name)s))",
                    {"data": as_text(case["data"]), "name": name},
                )
            except (
                psycopg.errors.UntranslatableCharacter,
                psycopg.errors.InvalidTextRepresentation,
            ):
                continue
            count += 1
            if verdicts != (case["valid"], case["valid"]):
                failures.append(f"{path.stem}: {group['description']}: {case['description']}")
    return count, failures


@pytest.mark.parametrize("draft", METASCHEMAS)
def test_official_suite(db, shared, draft):
    suite = shared / "json-schema-test-suite"
    folder = suite / "tests" / draft
    register_remotes(db, suite, draft)

    required = [failures_in(db, path, draft) for path in sorted(folder.glob("*.json"))]
    required_count = sum(count for count, _ in required)
    assert required_count > 600
    assert [name for _, failures in required for name in failures] == []

    optional = [failures_in(db, path, draft) for path in sorted(folder.glob("optional/**/*.json"))]
    total = sum(count for count, _ in optional)
    failed = [name for _, failures in optional for name in failures]
    print(f"{draft}: all {required_count} required cases pass")
    print(f"{draft}: {total - len(failed)} of {total} optional cases pass", *failed, sep="\n  ")
    exact = {"date", "time", "date-time", "duration", "email", "uuid", "ipv4", "ipv6", "uri"}
    assert [name for name in failed if name.split(":")[0] in exact] == []
    assert len(failed) <= total * 0.05


def test_every_document_of_the_corpus_is_valid(db, shared):
    schemas = sorted((shared / "validation-corpus").glob("*/schema.json"))
    assert schemas
    for path in schemas:
        name = path.parent.name
        documents = (path.parent / "instances.jsonl").read_text().rstrip("\n").split("\n")
        db.execute(
            "SELECT heal_register(%s, %s::jsonb, assert_formats => false)", [name, path.read_text()]
        )
        invalid = db.column(
            "SELECT line FROM unnest(%s::text[]) WITH ORDINALITY AS t (document, line)"
            " WHERE NOT heal_validate(document::jsonb, %s)",
            [documents, name],
        )
        assert invalid == [], name


def test_no_schema_of_the_corpus_breaks_itself(db, shared):
    for path in sorted((shared / "validation-corpus").glob("*/schema.json")):
        name, schema = path.parent.name, json.loads(path.read_text())
        db.execute("SELECT heal_register(%s, %s)", [name, schema])
        again = db.value("SELECT heal_register(%s, %s)", [name, schema | {"$comment": "again"}])
        assert again == f"{name}@2"
