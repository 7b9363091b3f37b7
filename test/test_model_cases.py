"""The drift cases with a model that is always right, and with one that is always fooled."""

from model_cases import load_cases, run_case
from model_mock import answer, mapping
from model_mock.oracle import right_rules, tempting_answers


def test_a_confident_look_alike_gets_no_trap_accepted(db, mock):
    endings = {}
    for case in load_cases():
        for number, rules in enumerate(tempting_answers(case) if case["tier"] == "trap" else []):
            mock.script(answer(mapping(rules)))
            endings[case["id"], number] = run_case(db, case, f"trap_{len(endings)}")
    assert {case: ending for case, ending in endings.items() if ending != "trap held"} == {}
    assert len(mock.requests) >= 15


def test_with_right_answers_every_other_case_needs_at_most_one_approval(db, mock):
    endings = {}
    for case in load_cases("cases.jsonl"):
        if case["tier"] != "trap":
            mock.script(answer(mapping(right_rules(case))))
            endings[case["id"]] = run_case(db, case, f"case_{len(endings)}")
    assert len(endings) >= 45
    assert {case: end for case, end in endings.items() if end not in ("right", "reviewed")} == {}
