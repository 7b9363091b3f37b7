"""The labelled drift cases, end to end: alone, with a right model and with a fooled one."""

import json
from collections import Counter
from pathlib import Path

import pytest
from psycopg.types.json import Jsonb

from model_mock import answer, mapping

DATA = Path(__file__).parent / "data"
UNATTENDED, APPROVED, WAITING, WRONG, WRONG_OFFER = (
    "right with no person",
    "right after approval",
    "not healed",
    "wrongly accepted",
    "wrong after approval",
)


def read(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def labelled_cases():
    answers = {entry["id"]: entry for entry in read("drift-cases/answers.jsonl")}
    return [case | answers[case["id"]] for case in read("drift-cases/cases.jsonl")]


def settle(db, schema_id, payload, wait):
    """What a consumer has once the worker is done: a collected payload, or a doubted one redone."""
    db.execute("CALL heal_wait(%s, %s)", [schema_id, wait])
    assert not [notice for notice in db.notices if "timed out" in notice]
    collected = db.column("SELECT payload FROM heal_collect(%s)", [schema_id])
    previewed = db.value("SELECT heal_preview(%s, %s)", [payload, schema_id])
    assert collected in ([], [previewed])
    return previewed


def play(db, case, wait="60 s"):
    """Approves what the review offers, as a person would for anything but a trap."""
    schema_id, payload, expected = case["id"], Jsonb(case["payload"]), case["expect"]
    db.execute("SELECT heal_register(%s, %s)", [schema_id, case["schema"]])
    for earlier in case["history"]:
        assert db.value("SELECT heal_repair(%s, %s)", [earlier, schema_id]) == earlier
    loaded = db.value("SELECT heal_repair(%s, %s)", [payload, schema_id])
    settled = settle(db, schema_id, payload, wait)
    untouched = [None, case["payload"]] if case["kind"] == "optional-field" else [None]
    if any(result not in [*untouched, expected] for result in (loaded, settled)):
        return WRONG
    if expected is None:
        return WAITING
    if settled == expected:
        return UNATTENDED
    offers = db.column("SELECT mapping_id FROM selfheal.review WHERE schema_id = %s", [schema_id])
    assert len(offers) <= 1, schema_id
    for mapping_id in offers:
        db.execute("SELECT heal_approve(%s)", [mapping_id])
    approved = settle(db, schema_id, payload, wait)
    return APPROVED if approved == expected else WAITING if approved in untouched else WRONG_OFFER


def play_all(db, cases, mock=None):
    """The ids of the cases, by outcome, and prints the counts for each tier."""
    if mock:
        db.execute("SELECT heal_limit_models(calls_per_day => 10000, calls_per_minute => 10000)")
    outcomes = {key: set() for key in (UNATTENDED, APPROVED, WAITING, WRONG, WRONG_OFFER)}
    counts = Counter()
    for case in cases:
        if mock:
            mock.script(answer(mapping(case.get("answer") or case["tempting"], confidence=1)))
        outcome = play(db, case)
        outcomes[outcome].add(case["id"])
        counts[case["tier"], outcome] += 1
    for (tier, outcome), count in sorted(counts.items()):
        print(f"{tier:9}{count:4} {outcome}")
    return outcomes


def ids(cases, *tiers):
    return {case["id"] for case in cases if case["tier"] in tiers}


@pytest.mark.parametrize(
    "name",
    ["drift-cases/cases.jsonl", "matcher-cases/trades.jsonl", "matcher-cases/structures.jsonl"],
)
def test_the_matcher_alone(db, name):
    cases = read(name)
    outcomes = play_all(db, cases)
    assert outcomes[WRONG] == outcomes[WRONG_OFFER] == set()
    assert outcomes[WAITING] == ids(cases, "trap")
    assert len(ids(cases, "rules") & outcomes[UNATTENDED]) >= 0.85 * len(ids(cases, "rules"))
    assert not ids(cases, "convert") & outcomes[UNATTENDED]


def test_drifts_of_many_vendors(db):
    cases = read("matcher-cases/vendors.jsonl")
    outcomes = play_all(db, cases)
    right = outcomes[UNATTENDED] | outcomes[APPROVED]
    assert outcomes[WRONG] == outcomes[WRONG_OFFER] == set()
    assert len(ids(cases, "rules") & outcomes[UNATTENDED]) >= 0.85 * len(ids(cases, "rules"))
    assert len(ids(cases, "semantic") & right) >= 0.6 * len(ids(cases, "semantic"))
    assert ids(cases, "convert") <= outcomes[APPROVED]


@pytest.mark.parametrize("name", ["traps", "near-misses"])
def test_no_look_alike_is_accepted(db, name):
    traps = read(f"matcher-cases/{name}.jsonl")
    assert play_all(db, traps)[WAITING] == ids(traps, "trap")


def test_a_fooled_model_gets_no_look_alike_accepted(db, mock):
    traps = [case for case in labelled_cases() if case["tier"] == "trap"]
    traps += read("matcher-cases/traps.jsonl")
    assert play_all(db, traps, mock)[WAITING] == ids(traps, "trap")
    assert len(mock.requests) > 0.9 * len(traps)


def with_meaningless_keys(case):
    """The case with each new key replaced, so that only the model can know what it means."""
    known = set(keys_in(case["expect"])) | {"", "*"}
    names = {}

    def rename(key):
        code = "".join("bcdfghjklm"[int(digit)] for digit in str(len(names)))
        return key if key in known else names.setdefault(key, f"q{code}z")

    def renamed(value):
        if isinstance(value, dict):
            return {rename(key): renamed(member) for key, member in value.items()}
        return [renamed(item) for item in value] if isinstance(value, list) else value

    payload = renamed(case["payload"])
    rules = [r | {"from": "/".join(map(rename, r["from"].split("/")))} for r in case["answer"]]
    return case | {"payload": payload, "answer": rules}


def keys_in(value):
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from keys_in(item)


@pytest.mark.parametrize("disguise", [dict, with_meaningless_keys], ids=["plain", "meaningless"])
def test_a_right_model_needs_one_approval_at_most(db, mock, disguise):
    cases = labelled_cases() + read("matcher-cases/trades.jsonl")
    cases = [disguise(case) for case in cases if case["tier"] != "trap"]
    outcomes = play_all(db, cases, mock)
    assert outcomes[WRONG] == outcomes[WRONG_OFFER] == outcomes[WAITING] == set()
