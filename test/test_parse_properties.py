"""Seeded documents, written in the styles that people and programs use, and then damaged."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest

PLAIN_PIECES = ["a", "order", "Zoë", "日本", "🙂", " ", "7", "_", "true", "None", "NaN", "-", "."]
SYNTAX_PIECES = ['"', "'", "\\", ",", ":", "{", "}", "[", "]", "//", "/*", "*/", "# ", "```"]
ODD_PIECES = [
    "\n",
    "\t",
    "\r",
    "\x1b",
    "\xa0",
    "\ufeff",
    "“",
    "”",
    "’",
    "...",
    "\U000e0001",
    "C:\\",
]


class Number(str):
    """A number as it is written, so that no digit and no scale is lost."""


def digits(rng, most):
    return "".join(rng.choices("0012345678990", k=rng.randint(1, most)))


def random_number(rng):
    most = rng.choice([1, 3, 5, 20, 90])
    text = rng.choice(["", "", "-"]) + str(int(digits(rng, most)))
    if rng.random() < 0.5:
        text += "." + digits(rng, most)
    if rng.random() < 0.2:
        text += rng.choice("eE") + rng.choice(["", "+", "-"]) + digits(rng, 3)
    return Number(text)


def random_string(rng):
    pieces = rng.choice([PLAIN_PIECES, PLAIN_PIECES + SYNTAX_PIECES + ODD_PIECES])
    return "".join(rng.choices(pieces, k=rng.choice([0, 1, 2, 3, 8])))


def random_value(rng, depth):
    if depth > 0 and rng.random() < 0.4:
        return random_container(rng, depth - 1)
    return rng.choice([random_number(rng), random_string(rng), rng.choice([True, False, None])])


def random_container(rng, depth, sizes=(0, 1, 2, 3, 5)):
    values = [random_value(rng, depth) for _ in range(rng.choice(sizes))]
    return values if rng.random() < 0.4 else {random_string(rng): value for value in values}


def json_string(text):
    return json.dumps(text, ensure_ascii=False)


def javascript_key(key):
    return key if key.isidentifier() and key not in ("None", "True", "False") else repr(key)


@dataclass
class Style:
    string: object = json_string
    key: object = None
    number: object = str
    literals: dict = field(default_factory=lambda: {True: "true", False: "false", None: "null"})
    comma: str = ", "
    colon: str = ": "
    trailing: str = ""
    around: object = str

    def value(self, value):
        if isinstance(value, Number):
            return self.number(value)
        if isinstance(value, str):
            return self.string(value)
        if isinstance(value, list):
            return "[" + self.join([self.value(item) for item in value]) + "]"
        if isinstance(value, dict):
            key = self.key or self.string
            return (
                "{"
                + self.join([key(k) + self.colon + self.value(v) for k, v in value.items()])
                + "}"
            )
        return self.literals[value]

    def join(self, parts):
        return self.comma.join(parts) + (self.trailing if parts else "")

    def write(self, value):
        return self.around(self.value(value))


PYTHON_LITERALS = {True: "True", False: "False", None: "None"}
VALID = {
    "spaced": Style(),
    "compact": Style(comma=",", colon=":", string=json.dumps),
    "airy": Style(comma=" \r\n,\t", colon="\n:\n", trailing="\n"),
    "flat": Style(comma=",\n", trailing="\n"),
}
BROKEN = {
    "python": Style(string=repr, literals=PYTHON_LITERALS),
    "python2": Style(
        string=lambda text: "u" + ascii(text),
        number=lambda number: f"Decimal('{number}')",
        literals=PYTHON_LITERALS,
    ),
    "javascript": Style(string=repr, key=javascript_key, comma=",\n  ", trailing=",\n"),
    "mongo": Style(number=lambda number: f'NumberDecimal("{number}")', colon=" : "),
    "comments": Style(comma=', // it\'s "next" }\n', colon=" /* ] */ : ", trailing=" # end\n"),
    "missing_commas": Style(comma="\n"),
    "raw_control": Style(
        string=lambda text: '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    ),
    "bytes": Style(around=lambda text: repr(text.encode())),
    "escaped": Style(around=lambda text: json_string(text)[1:-1]),
    "csv": Style(around=lambda text: '"' + text.replace('"', '""') + '"'),
    "jsonp": Style(around=lambda text: f"done({text})"),
    "fenced": Style(around=lambda text: f"Here it's, with [a link]:\n```json\n{text}"),
}


def documents(seed, count, depth=3):
    rng = random.Random(seed)
    # With a key in it, a document that is quoted cannot be mistaken for a valid JSON string.
    return [
        {"k": random_container(rng, depth), "it": random_value(rng, depth)} for _ in range(count)
    ]


def assert_same_bytes(db, texts, clean_texts):
    """The record operator *= compares bytes."""
    wrong = db.rows(
        """SELECT raw, value::text, detail
           FROM unnest(%s::text[], %s::text[]) AS texts(raw, clean), heal_parse(raw)
           WHERE NOT ROW(value)::record *= ROW(clean::jsonb)::record
              OR (raw = clean AND fixes <> '{}')
           ORDER BY length(raw) LIMIT 3""",
        [texts, clean_texts],
    )
    assert not wrong, wrong[0]


@pytest.mark.parametrize("style", VALID)
def test_valid_json_gives_the_bytes_of_the_cast(db, style):
    rng = random.Random(style)
    values = [random_value(rng, 4) for _ in range(3000)]
    values += [random_container(rng, 1, sizes=range(14, 140)) for _ in range(200)]
    texts = [VALID[style].write(value) for value in values]
    assert_same_bytes(db, texts, texts)


@pytest.mark.parametrize("style", BROKEN)
def test_a_broken_style_gives_the_bytes_of_the_clean_text(db, style):
    values = documents(style, 1000)
    texts = [BROKEN[style].write(value) for value in values]
    assert_same_bytes(db, texts, [Style().write(value) for value in values])


@pytest.mark.parametrize("style", VALID | BROKEN)
def test_every_proper_prefix_is_truncated(db, style):
    texts = [(VALID | BROKEN)[style].write(value) for value in documents(style, 150)]
    wrong = db.rows(
        """SELECT left(raw, n), value::text, detail
           FROM unnest(%s::text[]) raw,
                generate_series(strpos(raw, '{'), length(raw) - 1) n,
                heal_parse(left(raw, n))
           WHERE cause IS DISTINCT FROM 'truncated' AND left(raw, n) <> '"{"' -- a valid string
           ORDER BY value IS NULL, n LIMIT 3""",
        [texts],
    )
    assert not wrong, wrong[0]


def test_a_lost_quote_bracket_or_colon_never_changes_the_value(db, incident):
    damaged = []
    for clean in (json.dumps(incident.valid), json.dumps(incident.valid, indent=2)):
        for text in (clean, clean.replace('"', "'")):
            damaged += [text[:i] + text[i + 1 :] for i, c in enumerate(text) if c in "\"'{}[],:"]
    wrong = db.rows(
        """SELECT raw FROM unnest(%s::text[]) raw, heal_parse(raw)
           WHERE translate(value::text, ':', '') <> translate(%s::jsonb::text, ':', '') LIMIT 1""",
        [damaged, incident.valid],
    )
    assert not wrong, wrong[0]


def records(db, texts):
    """For each text, the line, value and raw text of its records."""
    found = [[] for _ in texts]
    for number, *record in db.rows(
        """SELECT number, line, value::text, parsed.raw
           FROM unnest(%s::text[]) WITH ORDINALITY AS texts(raw, number),
                heal_parse_all(texts.raw) parsed""",
        [texts],
    ):
        found[number - 1].append(tuple(record))
    return found


@pytest.mark.parametrize("separator", ["", " ", "\n", ",\n", "\r\n\r\n"])
@pytest.mark.parametrize("style", [*VALID, "python", "javascript", "comments"])
def test_documents_in_a_row_come_out_one_by_one(db, style, separator):
    texts = [(VALID | BROKEN)[style].write(value) for value in documents(style, 300)]
    (found,) = records(db, [separator.join(texts)])
    assert [raw.rstrip(",") for _, _, raw in found] == texts
    assert all(value is not None for _, value, _ in found)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("style", ["spaced", "compact", "python", "csv", "escaped", "jsonp"])
def test_a_line_cut_anywhere_leaves_its_neighbours_whole(db, style, first):
    lines = [(VALID | BROKEN)[style].write(value) for value in documents(style, 43)]
    before, after = [] if first else lines[:1], lines[1:3]
    cuts = [line[:n].rstrip() for line in lines[3:] for n in range(1, len(line))]
    cuts = [cut for cut in cuts if cut != '"{"']  # a valid string
    files = [[*before, cut, *after] for cut in cuts]
    for file, found in zip(files, records(db, ["\n".join(file) for file in files]), strict=True):
        assert [(line, value is not None) for line, value, _ in found] == [
            (number, number != len(before) + 1) for number in range(1, len(file) + 1)
        ], file


@pytest.mark.parametrize("indent", [0, 2, "\t"])
def test_no_part_of_a_cut_document_comes_out(db, incident, indent):
    items = incident.valid["transaction"]["items"]
    texts = [
        json.dumps(value, indent=indent) for value in (incident.valid, items, [[1, 2], [[3]], []])
    ]
    margin = " " * indent if isinstance(indent, int) else indent
    lines = ",\n".join(margin + json.dumps(item) for item in items)
    texts += [f"[\n{lines}\n]", f'{{"items": [\n{lines}\n], "n": 1}}']
    heads = [text[:n] for text in texts for n in range(1, len(text))]
    tails = [text[n + 1 :] for text in texts for n, c in enumerate(text) if c == "\n" and indent]
    for text, found in zip(heads + tails, records(db, heads + tails), strict=True):
        assert found and all(value is None for _, value, _ in found), (text, found)


def test_a_cut_document_leaves_the_next_one_whole(db, incident):
    text = json.dumps(incident.valid, indent=2)
    files = [f"{text}\n{text[:n]}\n{text}\n" for n in range(1, len(text))]
    for file, found in zip(files, records(db, files), strict=True):
        assert [value is not None for _, value, _ in found] == [True, False, True], file


def test_a_damaged_document_gives_no_part_of_itself(db, incident):
    text = json.dumps(incident.valid, indent=2)
    places = [i for i, c in enumerate(text) if c in '"{}[],']
    damaged = [text[:i] + text[i + 1 :] for i in places]
    damaged += [
        text[:i] + extra + text[i:] for i in places[:-1] if text[i] != '"' for extra in "{}[]"
    ]
    whole = db.value("SELECT %s::jsonb::text", [incident.valid])
    files = [f"{text}\n{broken}\n{text}" for broken in damaged]
    for broken, found in zip(damaged, records(db, files), strict=True):
        assert {value for _, value, _ in found} <= {whole, None}, broken
        assert found[0][1] == found[-1][1] == whole, broken


def one_line_cases():
    lines = []
    for name in ("cases.jsonl", "more.jsonl"):
        path = Path(__file__).parent / "data" / "syntax-cases" / name
        lines += path.read_text(encoding="utf-8").strip().split("\n")
    texts = [json.loads(line)["text"] for line in lines]
    return [text for text in texts if text.strip() and not {"\n", "\r"} & set(text)]


def test_no_broken_line_harms_the_good_lines_around_it(db):
    rng = random.Random(1)
    cases = one_line_cases()
    good = '{"good": [1, {"line": true}]}'
    files = [[good, case, good] for case in cases] + [[case, good, good] for case in cases]
    files += [[good, *rng.sample(cases, 2), good, rng.choice(cases), good] for _ in range(5000)]
    harmed = []
    for file, found in zip(files, records(db, ["\n".join(file) for file in files]), strict=True):
        expected = [(number, good, good) for number, line in enumerate(file, 1) if line == good]
        if [record for record in found if good in record[2]] != expected:
            harmed.append(file)
    assert not harmed, (len(harmed), *harmed[:8])


def test_unescaped_quotes_give_the_text_that_was_meant_or_a_refusal(db):
    rng = random.Random(1)
    words = ["the", "red", "box,", "ok.", "Note:", "(a)", "3", '27"', "it's", "dogs'", "6'", "[x]"]
    words += ['"hi"', '"two words"', '"stop",', '"a":', "'n'", "'x',", '("y")', "#1", "//", "-"]
    texts, clean = [], []
    for _ in range(20000):
        first, second = (" ".join(rng.choices(words, k=rng.randint(1, 4))) for _ in range(2))
        value = rng.choice([{"a": first, "b": second}, [first, second], {"a": [first], "b": None}])
        quote = rng.choice("\"'")
        style = Style(string=lambda text, quote=quote: quote + text + quote)
        style.comma, style.trailing = rng.choice([(", ", ""), (",\n", "\n")])
        texts.append(style.write(value))
        clean.append(json.dumps(value))
    outcomes = db.rows(
        """SELECT raw, value::text, value = clean::jsonb
           FROM unnest(%s::text[], %s::text[]) AS texts(raw, clean), heal_parse(raw)
           WHERE 'inner_quotes' = ANY (fixes) OR value IS DISTINCT FROM clean::jsonb""",
        [texts, clean],
    )
    wrong = sorted((row[:2] for row in outcomes if row[2] is False), key=lambda row: len(row[0]))

    assert not wrong, wrong[0]
    assert sum(row[2] is True for row in outcomes) > len(outcomes) / 2
