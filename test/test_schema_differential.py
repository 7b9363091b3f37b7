"""Compares the validator with the jsonschema package, on seeded random schemas and documents.

SELFHEAL_ROUNDS multiplies the number of cases, and SELFHEAL_SEED picks other ones.
"""

import copy
import json
import os
import random

import jsonschema
import pytest

ROUNDS = int(os.environ.get("SELFHEAL_ROUNDS", "1"))
SEED = 10000 * int(os.environ.get("SELFHEAL_SEED", "0"))

KEYS = [
    "a",
    "b",
    "kind",
    "",
    "é",
    "a/b~",
    "a_key_of_more_than_sixteen_bytes",
    "a_key_of_less_than_sixteen_bytes",
]
STRINGS = ["", "a", "ab", "abc", "b1", "12", "A-1", "é", "😀😀", "a_key_of_more_than_sixteen_bytes"]
# Every fraction is exact in binary, because the other validator computes with floats.
NUMBERS = [0, 1, 2, 3, -1, 10, 10000, 100000001, 0.5, -2.25, 1.0, 10**30]
PATTERNS = ["^a", "b$", "^[a-z]+$", "^[0-9]{2}$", "^[A-Z]?-?[0-9]*$", "^[a-b]*b", "a|é", "^.{2}$"]
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
DRAFTS = {
    4: jsonschema.Draft4Validator,
    6: jsonschema.Draft6Validator,
    7: jsonschema.Draft7Validator,
    2019: jsonschema.Draft201909Validator,
    2020: jsonschema.Draft202012Validator,
}


def random_value(rng, depth=3):
    roll = rng.random()
    if depth > 0 and roll < 0.4:
        keys = rng.sample(KEYS[: rng.choice([3, len(KEYS)])], rng.randrange(4))
        return {key: random_value(rng, depth - 1) for key in keys}
    if depth > 0 and roll < 0.55:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice(rng.choice([STRINGS, STRINGS[:3], NUMBERS, [True, False, None]]))


class SchemaMaker:
    def __init__(self, rng, draft):
        self.rng, self.draft = rng, draft

    def document(self):
        return {
            **self.keywords(3, inside=False),
            "$schema": DRAFTS[self.draft].META_SCHEMA["$schema"],
            "definitions": {"shared": self.keywords(2, inside=False, refer=False)},
        }

    def schema(self, depth, inside, refer):
        roll = self.rng.random()
        if roll < 0.1 and self.draft > 4:
            return roll < 0.06
        if roll < 0.22 and refer:
            # Only from inside the value may a reference lead back to the root.
            return {"$ref": self.rng.choice(["#/definitions/shared", "#"][: 1 + inside])}
        return self.keywords(depth, inside, refer)

    def keywords(self, depth, inside, refer=True):
        makers = self.assertions()
        if depth > 0:
            makers += 2 * self.applicators(depth - 1, inside, refer)
        schema = {}
        for _ in range(self.rng.randint(1, 3)):
            schema |= self.rng.choice([make for since, make in makers if since <= self.draft])()
        return schema

    def keys(self, least=1):
        return self.rng.sample(KEYS[: self.rng.choice([3, len(KEYS)])], self.rng.randint(least, 3))

    def assertions(self):
        rng = self.rng
        counts = [
            side + what for side in ("min", "max") for what in ("Length", "Items", "Properties")
        ]

        def exclusive():
            side, bound = rng.choice(["inimum", "aximum"]), rng.choice(NUMBERS)
            if self.draft == 4:
                return {f"m{side}": bound, f"exclusiveM{side}": rng.random() < 0.7}
            return {f"exclusiveM{side}": bound}

        return [
            (4, lambda: {"type": rng.choice(TYPES)}),
            (4, lambda: {"type": rng.sample(TYPES, 3)}),
            (4, lambda: {"enum": [random_value(rng, 1) for _ in range(rng.choice([1, 3, 30]))]}),
            (6, lambda: {"const": random_value(rng, 1)}),
            (4, lambda: {rng.choice(counts): rng.randrange(4)}),
            (4, lambda: {rng.choice(["minimum", "maximum"]): rng.choice(NUMBERS)}),
            (4, exclusive),
            (4, lambda: {"multipleOf": rng.choice([2, 3, 0.5, 0.25, 10000])}),
            (4, lambda: {"pattern": rng.choice(PATTERNS)}),
            (4, lambda: {"uniqueItems": rng.random() < 0.8}),
            (4, lambda: {"required": self.keys()[:2]}),
            (2019, lambda: {"dependentRequired": {rng.choice(KEYS): self.keys()}}),
        ]

    def applicators(self, depth, inside, refer):
        rng = self.rng

        def child():
            return self.schema(depth, True, refer)

        def beside():
            return self.schema(depth, inside, refer)

        def variant():
            listed = {"enum": rng.sample([*STRINGS[:3], 1, -1, 10000, None], rng.randint(1, 2))}
            tag = {"kind": listed if rng.random() < 0.75 else {"not": listed}}
            return {
                "properties": {key: child() for key in self.keys(0)[:1]} | tag,
                "required": rng.choice([["kind"], ["a"], ["kind", "b"]]),
                "additionalProperties": rng.random() < 0.6,
            }

        def several():
            return [rng.choice([beside, beside, variant])() for _ in range(rng.randint(1, 4))]

        def condition_on_a_key():
            listed = [rng.choice([*STRINGS[:3], 1, None, True, {}]) for _ in range(2)]
            key = rng.choice(["kind", "kind", "a"])
            tag = rng.choice([{"const": listed[0]}, {"enum": listed}])
            condition = {"properties": {key: tag}, "required": [key][: rng.randrange(2)]}
            return {"if": condition, rng.choice(["then", "else"]): rng.choice([beside, variant])()}

        tuple_keyword, rest_keyword = (
            ("prefixItems", "items") if self.draft == 2020 else ("items", "additionalItems")
        )
        dependent = "dependentSchemas" if self.draft >= 2019 else "dependencies"
        return [
            (4, lambda: {"properties": {key: child() for key in self.keys()}}),
            (4, lambda: {"patternProperties": {p: child() for p in rng.sample(PATTERNS, 2)}}),
            (4, lambda: {"additionalProperties": child()}),
            (6, lambda: {"propertyNames": child()}),
            (4, lambda: {dependent: {rng.choice(KEYS[:3]): beside()}}),
            (4, lambda: {tuple_keyword: [child(), child()], rest_keyword: child()}),
            (4, lambda: {"items": self.keywords(depth, True, refer)}),
            (6, lambda: {"contains": child()}),
            (
                2019,
                lambda: {
                    "contains": child(),
                    rng.choice(["minContains", "maxContains"]): rng.randrange(3),
                },
            ),
            (4, lambda: {"allOf": several()}),
            (4, lambda: {"anyOf": several()}),
            (4, lambda: {"oneOf": several()}),
            (4, lambda: {"not": beside()}),
            (7, lambda: {"if": beside(), rng.choice(["then", "else"]): beside()}),
            (7, condition_on_a_key),
            (7, lambda: {"allOf": [condition_on_a_key() for _ in range(rng.randint(1, 3))]}),
            # The other validator's 2019-09 versions of these two have known gaps.
            (2020, lambda: {"unevaluatedProperties": child()}),
            (2020, lambda: {"unevaluatedItems": child()}),
        ]


def assert_same_verdicts(db, name, schema, documents):
    """Registers the schema. Returns how many of the documents are valid."""
    other = jsonschema.validators.validator_for(schema)(schema)
    db.execute("SELECT heal_register(%s, %s, assert_formats => false)", [name, schema])
    verdicts = db.rows(
        "SELECT heal_validate(document, %(name)s),"
        " NOT EXISTS (SELECT FROM heal_errors(document, %(name)s)),"
        " heal_validate(heal_preview(document, %(name)s), %(name)s) IS NOT false"
        " FROM jsonb_array_elements(%(documents)s::jsonb) AS document",
        {"name": name, "documents": json.dumps(documents)},
    )
    for document, verdict in zip(documents, verdicts, strict=True):
        valid = other.is_valid(document)
        assert verdict == (valid, valid, True), (
            f"{json.dumps(document)[:2000]} in {json.dumps(schema)[:4000]}"
        )
    return sum(verdict[0] for verdict in verdicts)


@pytest.mark.parametrize("draft", DRAFTS)
def test_generated_schemas(db, draft):
    rng = random.Random(SEED + draft)
    schemas, documents_each, valid = 150 * ROUNDS, 40, 0
    for number in range(schemas):
        documents = [random_value(rng) for _ in range(documents_each)]
        valid += assert_same_verdicts(
            db, f"s{number}", SchemaMaker(rng, draft).document(), documents
        )
    assert 0.2 < valid / (schemas * documents_each) < 0.8


def test_no_generated_schema_breaks_itself(db):
    rng = random.Random(SEED + 5)
    for number in range(200 * ROUNDS):
        name, schema = f"s{number}", SchemaMaker(rng, 2020).document()
        db.execute("SELECT heal_register(%s, %s)", [name, schema])
        again = db.value("SELECT heal_register(%s, %s)", [name, schema | {"$comment": "again"}])
        assert again == f"{name}@2"


def mutated(rng, document):
    holder = [copy.deepcopy(document)]
    parent, key = holder, 0
    while (
        isinstance(parent[key], dict | list)
        and parent[key]
        and (parent is holder or rng.random() < 0.8)
    ):
        parent = parent[key]
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    roll = rng.random()
    if roll < 0.5 or parent is holder:
        parent[key] = random_value(rng, 1)
    elif roll < 0.75:
        del parent[key]
    elif isinstance(parent, dict):
        parent[key.upper()] = parent.pop(key)
    else:
        parent.append(parent[key])
    return holder[0]


def test_mutated_incident(db, incident):
    rng = random.Random(SEED + 1)
    documents = [mutated(rng, incident.valid) for _ in range(300 * ROUNDS)]
    assert 0 < assert_same_verdicts(db, "pos", incident.schema, documents) < len(documents)


def test_mutated_corpus(db, shared):
    rng = random.Random(SEED + 2)
    for path in sorted((shared / "validation-corpus").glob("*/schema.json")):
        lines = (path.parent / "instances.jsonl").read_text().rstrip("\n").split("\n")
        # The other validator tries every branch, and can need seconds for one long document.
        lines = sorted(lines, key=len)[: len(lines) // 2]
        count = 6 if path.parent.name == "github-webhooks" else 40
        documents = [mutated(rng, json.loads(rng.choice(lines))) for _ in range(count * ROUNDS)]
        assert_same_verdicts(db, path.parent.name, json.loads(path.read_text()), documents)
