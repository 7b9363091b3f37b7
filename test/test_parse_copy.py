"""The manual's ways to COPY a JSON Lines file damage nothing, however the file was saved."""

import pytest

from harness import ROOT
from harness.manual import examples, run_examples

PAGE = "docs/broken-text.md"
SAMPLE = "test/data/syntax-cases/orders.jsonl"
LINES = (ROOT / SAMPLE).read_text(encoding="utf-8").splitlines()
LOADED = [
    (1, {"order_id": 1, "note": 'two\nlines, "quoted", C:\\temp, 青木'}),
    (2, {"order_id": 2, "note": None}),
    (6, {"order_id": 5}),
]


def load(db, directory, text, through_sed=False):
    (directory / SAMPLE).parent.mkdir(parents=True)
    (directory / SAMPLE).write_bytes(text.encode())
    register = examples(PAGE, heading="Heal text against a schema")
    plain, quoted = examples(PAGE, heading="Load a JSON Lines file")
    run_examples(db, register, directory)
    if through_sed:
        db.execute(plain.code.split("\\copy")[0])
    run_examples(db, [quoted if through_sed else plain], directory)


def held(db):
    return db.rows(
        """SELECT cause, rtrim(raw_text, E'\\r')
           FROM selfheal.held JOIN selfheal.held_payloads USING (id) ORDER BY id"""
    )


@pytest.mark.parametrize("through_sed", [False, True])
@pytest.mark.parametrize(
    ("start", "newline", "end"),
    [("", "\n", "\n"), ("", "\n", ""), ("\ufeff", "\r\n", "\r\n \t\r\n\r\n")],
)
def test_each_line_is_loaded_or_held(db, tmp_path, start, newline, end, through_sed):
    load(db, tmp_path, start + newline.join(LINES) + end, through_sed)
    assert db.rows("SELECT line, doc FROM inbox ORDER BY line") == LOADED
    assert held(db) == [("truncated", LINES[3]), ("non_finite", LINES[4])]


def test_quoted_lines_get_past_what_would_stop_copy(db, tmp_path):
    text = '{"order_id": 1}\r\n\\.\n{"order_id": 3, "note": "a\rb\x01\x02"}\n\\N\n'
    load(db, tmp_path, text, through_sed=True)
    assert db.rows("SELECT line, doc FROM inbox ORDER BY line") == [
        (1, {"order_id": 1}),
        (3, {"order_id": 3, "note": "a\rb\x01\x02"}),
    ]
    assert held(db) == [("not_json", "\\."), ("not_json", "\\N")]
