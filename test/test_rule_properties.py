"""Promises that hold for any schema and any drift, tried on seeded random ones."""

import copy
import itertools
import json
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest
from psycopg.types.json import Jsonb

WORDS = [
    "order",
    "customer",
    "invoice",
    "store",
    "shipment",
    "product",
    "payment",
    "warehouse",
    "carrier",
    "supplier",
    "branch",
    "route",
    "ticket",
    "license",
    "vehicle",
]
COLOURS = ["red", "green", "blue", "black", "white", "grey", "pink", "brown", "gold", "teal"]
SCALARS = ["string", "integer", "boolean"]
SEEDS = range(6)
SCHEMAS_PER_SEED = 12
PAYLOADS_PER_SCHEMA = 12


@dataclass
class Node:
    """A place in a generated schema, and how the vendor now sends it."""

    kind: str
    children: dict[str, "Node"] = field(default_factory=dict)
    required: bool = True
    closed: bool = True
    sent_as: list[str] | None = None  # the keys that stand for its own
    spread: bool = False  # an object whose members are sent in its parent
    convert: str = "none"


def generate_node(rng, depth):
    kind = (
        "object"
        if depth == 0
        else rng.choice(SCALARS * 2 + ["object", "array", "map"] * (depth < 3))
    )
    node = Node(kind, required=rng.random() < 0.7, closed=rng.random() < 0.7)
    if kind == "object":
        for _ in range(rng.randint(2, 5)):
            node.children["_".join(rng.sample(WORDS, 2))] = generate_node(rng, depth + 1)
        next(iter(node.children.values())).required = True
    elif kind in ("array", "map"):
        node.children["*"] = generate_node(rng, depth + 1)
    return node


def schema_of(node):
    if node.kind == "array":
        return {"type": "array", "items": schema_of(node.children["*"])}
    if node.kind == "map":
        return {"type": "object", "additionalProperties": schema_of(node.children["*"])}
    if node.kind != "object":
        return {"type": node.kind}
    return {
        "type": "object",
        "properties": {key: schema_of(child) for key, child in node.children.items()},
        "required": [key for key, child in node.children.items() if child.required],
        "additionalProperties": not node.closed,
    }


def generate_value(rng, node, serial):
    """Strings and numbers are all different, so that a lost or misplaced one shows."""
    if node.kind == "object":
        return {
            key: generate_value(rng, child, serial)
            for key, child in node.children.items()
            if child.required or rng.random() < 0.6
        }
    if node.kind in ("array", "map"):
        items = [generate_value(rng, node.children["*"], serial) for _ in range(rng.randint(0, 3))]
        return (
            items if node.kind == "array" else {f"entry{i}": item for i, item in enumerate(items)}
        )
    return {
        "string": f"text {next(serial)}",
        "integer": next(serial),
        "boolean": rng.random() < 0.5,
    }[node.kind]


def new_key(serial):
    """Without digits, which would make it look like data."""
    return "old_" + "_".join(COLOURS[int(digit)] for digit in str(next(serial))[1:])


def plan_drift(rng, node, serial, source, target):
    """Decides how the members of a node are sent, and yields the rules that undo it."""
    for key, child in node.children.items():
        names = [key]
        if key != "*" and rng.random() < 0.5:
            names = child.sent_as = [new_key(serial) for _ in range(rng.choice([1, 1, 2]))]
        if child.kind == "object" and key != "*" and rng.random() < 0.3:
            child.spread = True
            for name, member in child.children.items():
                member.sent_as = [new_key(serial)]
                old, new = f"{source}/{member.sent_as[0]}", f"{target}/{key}/{name}"
                yield old, new, "none"
                yield from plan_drift(rng, member, serial, old, new)
            continue
        if rng.random() < 0.25:
            choices = {"integer": "number", "boolean": "boolean", "string": "unwrap"}
            child.convert = choices.get(child.kind, "json")
        old, new = "/".join([source, *names]), f"{target}/{key}"
        if child.sent_as or child.convert != "none":
            yield old, new, child.convert
        # Rules below may speak of the path as it arrives, or as the rule above leaves it.
        yield from plan_drift(rng, child, serial, rng.choice([old, new]), new)


def drifted(node, value):
    if node.kind == "array":
        value = [drifted(node.children["*"], item) for item in value]
    elif node.kind == "map":
        value = {key: drifted(node.children["*"], item) for key, item in value.items()}
    elif node.kind == "object":
        members, value = value, {}
        for key, member in members.items():
            child = node.children[key]
            sent = drifted(child, member)
            for name in reversed([] if child.spread else child.sent_as or [key]):
                sent = {name: sent}
            value |= sent
    if node.convert == "none":
        return value
    return [value] if node.convert == "unwrap" else json.dumps(value)


def objects_in(value):
    if isinstance(value, dict):
        yield value
    for child in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    ):
        yield from objects_in(child)


def mangled(rng, payload, serial):
    """Drift that nobody declared, harmless or not."""
    payload = copy.deepcopy(payload)
    for _ in range(rng.randint(1, 3)):
        place = rng.choice(list(objects_in(payload)))
        key = rng.choice([*place, "spare"])
        first, *rest = key.split("_")
        camel = first + "".join(word.title() for word in rest)
        match rng.choice(["recase", "recase", "double", "extra", "drop", "quote", "envelope"]):
            case "recase" if key in place:
                place[camel] = place.pop(key)
            case "double":
                place[camel] = f"text {next(serial)}"
            case "extra":
                place[rng.choice(["weather", "ada@example.com"])] = [next(serial)]
            case "drop":
                place.pop(key, None)
            case "quote" if type(place.get(key)) is int:
                place[key] = str(place[key])
            case "envelope":
                payload = {"data": payload}
    return payload


def leaves(value):
    """Counts the values, whichever way they are written."""
    if isinstance(value, str) and value[:1] in "[{":
        return leaves(json.loads(value))
    if isinstance(value, dict | list):
        return sum(map(leaves, value.values() if isinstance(value, dict) else value), Counter())
    return Counter([str(value).lower()])


def values_under(value, key):
    """What stands under that key anywhere; under "*", what stands under keys that are data."""
    if isinstance(value, str) and value[:1] in "[{":
        value = json.loads(value)
    found = Counter()
    members = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else []
    )
    for name, member in members:
        found += (
            leaves(member)
            if key == ("*" if "@" in str(name) else name)
            else values_under(member, key)
        )
    return found


def cases(db, seed):
    """Yields the name of a schema whose drift is declared, and three forms of a payload."""
    rng = random.Random(seed)
    serial = itertools.count(10_000)
    for number in range(SCHEMAS_PER_SEED):
        name = f"generated_{number}"
        root = generate_node(rng, 0)
        db.execute("SELECT heal_register(%s, %s)", [name, schema_of(root)])
        envelope = rng.choice(["", "", "/body"])
        rules = [*plan_drift(rng, root, serial, rng.choice(["", envelope]), "")]
        rules += [(envelope, "", "none")] if envelope else []
        rng.shuffle(rules)
        for rule in rules:
            db.execute("SELECT heal_add_alias(%s, %s, %s, %s)", [name, *rule])
        for _ in range(PAYLOADS_PER_SCHEMA):
            valid = generate_value(rng, root, serial)
            sent = drifted(root, valid)
            sent = {"body": sent} if envelope else sent
            yield name, valid, sent, mangled(rng, rng.choice([valid, sent]), serial)


def explain(db, payload, name):
    return db.row(
        "SELECT status, payload, changes FROM heal_explain(%s, %s)", [Jsonb(payload), name]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_clean_payloads_come_back_unchanged_and_declared_drift_is_undone(plain_db, seed):
    for name, valid, sent, _ in cases(plain_db, seed):
        assert explain(plain_db, valid, name) == ("clean", valid, [])
        assert explain(plain_db, sent, name)[1] == valid, sent


@pytest.mark.parametrize("seed", SEEDS)
def test_repairing_twice_equals_repairing_once_and_loses_nothing(plain_db, seed):
    statuses = Counter()
    for name, _, _, payload in cases(plain_db, seed):
        status, once, changes = explain(plain_db, payload, name)
        statuses[status] += 1
        if status == "held":
            continue
        assert plain_db.value("SELECT heal_validate(%s, %s)", [Jsonb(once), name])
        assert explain(plain_db, once, name)[1] == once, payload
        set_aside = Counter()
        for rule in changes:
            if rule["to"] is None:
                set_aside += values_under(payload, rule["from"].rsplit("/", 1)[1])
        assert not leaves(once) - leaves(payload), payload
        assert not leaves(payload) - leaves(once) - set_aside, payload
    assert statuses["repaired"] > 20
    assert statuses["held"] > 5
