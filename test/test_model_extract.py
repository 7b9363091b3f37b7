"""heal_extract: every value must be in the source, and a person has the last word."""

import psycopg
import pytest

from model_mock import answer, say
from model_mock.asking import calls, result

ORDER = {
    "type": "object",
    "additionalProperties": False,
    "required": ["name", "total"],
    "properties": {"name": {"type": "string"}, "total": {"type": "number"}},
}
ANNA = {"name": "Anna Berg", "total": 12.5}

# A source, and values as JSON: those that it has, and those that it lacks.
GROUNDING = [
    ("Anna Berg paid.", ['"Anna Berg"', '"Berg"', "null"], ['"Ann"', '"anna"', '"erg"', '""']),
    ("It costs 12.50, or 7.", ["12.5", "12.50", "7", '"12.50"'], ["12", "50", "-7", "19.5"]),
    ("José Müller, «Åse» 3×4 王伟说", ['"José"', '"Åse"', '"4"', '"王伟"'],
     ['"Jos"', '"ller"', '"se"']),
    ("No.7 costs .50, down \u22123", ["7", "-3"], ["50", "3"]),
    ("1,234.50 or 9.876,5 or 3,75", ["1234.5", "9876.5", "3.75"], ["234.5", "9.876", "3", "375"]),
    ("about 1,234 of 2,000,000", ["2000000"], ["1234", "1.234", "1", "234"]),
    ("order A-17 is -4 on 2026-03-09", ["17", "-4", '"2026-03-09"'], ["-17", "4", '"2026-3-9"']),
    ("{ids: [1,234,5] paid: True x", ["[1, 234, 5]", "true"], ["false", "[1, 2]"]),
    ('{"a": "line\\nbreak" "b": "" ?', ['"line\\nbreak"', '""'], ['"line break"']),
    ('{"qty": 3, "total": 12', ["3"], ["12"]),
    ('{"qty": 3, "name": "Anna Be', ["3"], ['"Anna Be"']),
    ("n 1234567890123456789012345678901234567890", ["1234567890123456789012345678901234567890"],
     ["1234567890123456789012345678901234567891"]),
]  # fmt: skip


def register(db, schema):
    db.execute("SELECT heal_register('order', %s)", [schema])
    db.execute("SELECT heal_configure('order', send_values => true)")


def extract(db, text):
    return db.value("SELECT heal_extract(%s, 'order')", [text])


def test_text_is_sent_only_where_the_policy_allows(db, mock):
    db.execute("SELECT heal_register('order', %s)", [ORDER])
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="forbids sending values"):
        db.execute("SELECT heal_extract('Zoe Marker owes 12.50', 'order')")
    assert "Zoe Marker" not in db.cluster.log()

    db.execute("SELECT heal_configure('order', send_values => true), heal_pause_models()")
    request_id = extract(db, "Anna Berg owes 12.50")
    db.execute("SELECT heal_configure('order', send_values => false), heal_pause_models(false)")
    assert result(db, request_id)[0] == "cancelled"
    assert mock.requests == []


def test_a_record_waits_for_review(db, mock):
    register(db, ORDER)
    mock.script(answer(ANNA))
    first, second = extract(db, "Anna Berg owes 12.50"), extract(db, "Anna Berg owed 12.50")
    assert result(db, first) == result(db, second) == ("needs_review", None, None)
    assert db.column("SELECT record FROM selfheal.extractions") == [ANNA, ANNA]

    assert db.value("SELECT heal_approve_extraction(%s)", [first]) == ANNA
    db.execute("SELECT heal_reject_extraction(%s, 'paid since')", [second])
    assert result(db, first) == ("accepted", ANNA, None)
    assert result(db, second) == ("rejected", None, "paid since")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        db.execute("SELECT heal_approve_extraction(%s)", [second])
    assert "Anna" not in str(calls(db, "*") + db.rows("SELECT * FROM selfheal.llm_queue"))


@pytest.mark.parametrize("source, found, invented", GROUNDING)
def test_every_value_must_be_found_in_the_source(db, mock, source, found, invented):
    register(db, {"type": "object"})
    mock.add_to(db, strict_schema=False, tool_calls=False)
    statuses = {}
    for value in found + invented:
        mock.script(say(f'{{"nested": {{"value": {value}}}}}'))
        statuses[value] = result(db, extract(db, source))[0]
    assert statuses == dict.fromkeys(found, "needs_review") | dict.fromkeys(invented, "failed")
    assert len(mock.requests) == len(statuses)


def test_approving_the_record_of_a_held_text_releases_it(db, mock):
    register(db, ORDER)
    mock.script(answer(ANNA))
    text = "name=Anna Berg; total=12.50"
    assert db.value("SELECT heal_repair_text(%s, 'order', 'row 7')", [text]) is None
    held = db.value("SELECT id FROM selfheal.held")
    request_id = db.value("SELECT heal_extract_held(%s)", [held])
    assert db.value("SELECT heal_extract_held(%s)", [held]) == request_id
    db.execute("CALL heal_wait('order')")
    assert db.rows("SELECT ref, payload FROM heal_collect('order')") == []

    db.execute("SELECT heal_approve_extraction(%s)", [request_id])
    db.execute("CALL heal_wait('order')")
    assert db.rows("SELECT ref, payload FROM heal_collect('order')") == [("row 7", ANNA)]
    assert db.value("SELECT raw_text FROM selfheal.originals WHERE id = %s", [held]) == text
    assert len(mock.requests) == 1
