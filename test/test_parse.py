"""heal_parse gives the one reading of a text, or the cause of the policy."""

import json
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "data" / "syntax-cases"
MEGABYTE = 1024 * 1024


def case_lines(name):
    return (CASES / name).read_text(encoding="utf-8").strip().split("\n")


@pytest.mark.parametrize("name", ["cases.jsonl", "more.jsonl"])
def test_each_case_gives_its_value_or_its_cause(db, name):
    lines = case_lines(name)
    wrong = db.rows(
        """SELECT label->>'text', value::text, cause, detail
           FROM unnest(%s::jsonb[]) label, heal_parse(label->>'text')
           WHERE value IS DISTINCT FROM label->'value'
              OR cause IS DISTINCT FROM label->>'refuse'""",
        [lines],
    )
    assert len(lines) > 100
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize(
    ("expression", "cause", "limit"),
    [
        ("repeat('[', 257) || repeat(']', 257)", "too_deep", "256 levels"),
        ("repeat('{a:', 1000000)", "too_deep", "256 levels"),
        (f"'\"' || repeat('x', {64 * MEGABYTE}) || '\"'", "too_large", "64 MB"),
        ("'[0x' || repeat('f', 257) || ']'", "too_large", "256 digits"),
        ("'[' || repeat('1e131071,', 9000) || ']'", "too_large", "256 MB when written"),
        ("repeat('9', 131073)", "unrepresentable", "131072"),
        ("'0.' || repeat('0', 16384)", "unrepresentable", "16383"),
        (
            r"""'{' || repeat('\', 31) || '"a' || repeat('\', 31) || '":1}'""",
            "too_deep",
            "4 layers",
        ),
    ],
)
def test_a_limit_is_a_cause_that_names_it(db, expression, cause, limit):
    found, detail = db.row(f"SELECT cause, detail FROM heal_parse({expression})")
    assert found == cause
    assert limit in detail


def test_a_value_too_large_for_jsonb_is_a_cause(db, installation):
    if installation.sanitized:
        pytest.skip("needs too much memory under the sanitizers")
    cause, detail = db.row(
        "SELECT cause, detail FROM heal_parse('[' || repeat('1,', 23000000) || '1]')"
    )
    assert (cause, "256 MB" in detail) == ("too_large", True)


@pytest.mark.parametrize(
    "expression",
    [
        "repeat('[', 256) || repeat(']', 256)",
        "repeat('9', 131072) || '.' || repeat('9', 16383)",
        "'[0e999999999, 1e-16383, -1e131071, 0.0e-62, 0.0e-63, 1e255, 1e256, 1e-256, 1e-257]'",
    ],
)
def test_values_at_a_limit_equal_the_cast(db, expression):
    assert db.value(
        f"SELECT ROW(value)::record *= ROW(({expression})::jsonb)::record "
        f"FROM heal_parse({expression})"
    )


def test_long_hexadecimal_numbers_are_exact(db):
    assert db.value("SELECT value::text FROM heal_parse(%s)", ["0x" + "f" * 256]) == str(
        16**256 - 1
    )


# A start, a part to repeat and an end. Reading on from each repetition would take many minutes.
REPETITIONS = [
    ('{"a": "', '1" ', ""),
    ('{"a": "', ' "x", ', ""),
    ("{'a': '", "x'x", ""),
    ("[", '"C:\\a\\",', "]"),
    ("[", '"x"/**/,', "]"),
    ("[", "1,", "]"),
    ("{", "a:1,", ""),
    ("", "[a ", ""),
    ("", "[a] ", ""),
    ("", "x[", ""),
    ("", "[1] ", ""),
    ("", "{},", ""),
    ("", "{/*}", ""),
    ("", "{a b}", ""),
    ("", "1 ", ""),
    ("", "(1,", ""),
    ("x\n", "“a\n", ""),
    ("", "```\n“a\n", ""),
    ("", "/*\n", ""),
    ("", "[1,\n", ""),
    ("", '{"a":[\n{"b":1}\n', ""),
    ("[\n", "{},\n", "]"),
    ("[\n", "{}\n", "]"),
    ("[\n", '"{",\n', "]"),
    ("", "``` “a ", ""),
    ("{a:", "1'C:\\t\\':", ""),
    ("", '"k": {"a\nx\n', ""),
    ("", "  {},\n", ""),
    ("", "'[1]' ", ""),
    ("", "{\\n}", ""),
    ("", "a.", ""),
    ("", "``` ``` A: b c", ""),
]


@pytest.mark.parametrize("function", ["heal_parse", "heal_parse_all"])
def test_time_is_linear(db, function):
    db.execute("SET statement_timeout = '60s'")
    for start, part, end in REPETITIONS:
        assert db.value(
            f"""SELECT bool_and((value IS NULL) <> (cause IS NULL))
                FROM {function}(%s || repeat(%s, %s) || %s)""",
            [start, part, 2 * MEGABYTE // len(part), end],
        ), part


def test_a_detail_never_quotes_the_text(db):
    texts = [json.loads(line)["text"].replace("a", "zqzq") for line in case_lines("more.jsonl")]
    details = db.column("SELECT detail FROM unnest(%s::text[]) raw, heal_parse(raw)", [texts])
    assert "zqzq" not in json.dumps(details)


@pytest.mark.parametrize("text", ["42", "true", "null", "b'[1]'"])
def test_a_value_that_touches_its_fence_is_no_language(db, text):
    assert db.rows("SELECT value, cause FROM heal_parse_all(%s)", [f"```{text}\n```"]) == [
        (db.value("SELECT value FROM heal_parse(%s)", [text]), None)
    ]
