"""heal_infer: a first schema from existing rows."""

import json
import random
import re
import string

import pytest
from psycopg.types.json import Jsonb

ROWS = "jsonb_array_elements(%s) AS doc"


def infer(db, rows):
    """Every test also checks that the rows pass what was inferred from them."""
    schema = db.value(f"SELECT heal_infer(doc) FROM {ROWS}", [Jsonb(rows)])
    assert db.value(f"SELECT bool_and(heal_matches(doc, %s)) FROM {ROWS}", [schema, Jsonb(rows)])
    assert schema.pop("$schema").endswith("2020-12/schema")
    return schema


def field(db, values, name="x"):
    return infer(db, [{name: value} for value in values])["properties"][name]


def nickname(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=9))


def test_two_statements_protect_a_staging_table(db, incident):
    db.execute("CREATE TABLE staging (doc jsonb)")
    db.execute("INSERT INTO staging SELECT %s FROM generate_series(1, 50)", [incident.valid])
    db.execute("SELECT heal_register('pos', heal_infer(doc)) FROM staging")
    db.execute("SELECT heal_attach('staging', 'doc', 'pos')")
    sale = incident.valid["transaction"]
    shouted = {**incident.valid, "transaction": {k.upper(): v for k, v in sale.items()}}
    db.execute("INSERT INTO staging VALUES (%s), ('{}')", [shouted])
    assert db.value("SELECT count(*) FROM staging WHERE doc = %s", [incident.valid]) == 51
    assert db.value("SELECT count(*) FROM selfheal.held") == 1


def test_types_required_and_nullable(db):
    rows = [
        {"id": 1, "note": None, "tags": ["a"], "paid": True, "spare": None, "none": []},
        {"id": 2, "note": "x", "tags": [], "paid": False, "spare": None, "to": {"zip": "1"}},
    ]
    assert infer(db, rows) == {
        "type": "object",
        "required": ["id", "note", "paid", "tags"],
        "properties": {
            "id": {"type": "integer"},
            "note": {"type": ["string", "null"]},
            "tags": {"type": "array", "items": {"type": "string"}},
            "paid": {"type": "boolean"},
            "spare": {},
            "none": {"type": "array"},
            "to": {"type": "object", "properties": {"zip": {"type": "string"}}},
        },
    }


@pytest.mark.parametrize(("sightings", "convinced"), [(9, False), (10, True)])
def test_a_rare_object_has_no_required_keys_or_formats(db, sightings, convinced):
    rows = [{"to": {"link": "https://example.com"}}] * sightings + [{}] * 100
    rare = infer(db, rows)["properties"]["to"]
    assert ("required" in rare) == ("format" in rare["properties"]["link"]) == convinced


@pytest.mark.parametrize(
    ("column_type", "second", "unreadable"),
    [("json", '{"id": 2}', '{"a": 1, "a": 2}'), ("text", "{'id': 2,}", '{"a": 1, "cu')],
)
def test_a_json_or_text_column_is_read_as_a_load_would(db, column_type, second, unreadable):
    query = f"SELECT heal_infer(doc::{column_type}) - '$schema' FROM unnest(%s::text[]) AS doc"
    assert db.value(query, [[unreadable, '{"id": 1}', None, second]]) == infer(db, [{"id": 1}])
    assert db.value(query, [[unreadable]]) is None


def test_no_rows_and_sql_nulls(db):
    assert db.value("SELECT heal_infer(doc) FROM (VALUES (NULL::jsonb)) AS t (doc)") is None
    assert db.value("SELECT heal_infer('1') WHERE false") is None
    schema = db.value(
        "SELECT heal_infer(doc) FROM (VALUES (NULL), ('\"a\"'::jsonb), (NULL)) t (doc)"
    )
    assert schema["type"] == "string"


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("price", [5, 10, 20], "number"),
        ("discount", [0] * 500, "number"),
        ("quantity", [1, 2, 3] * 20, "integer"),
        ("weight", [*range(100), 5.0], "number"),
        ("customerId", [7], "integer"),
        ("total_cents", [1999], "integer"),
    ],
)
def test_an_integer_takes_evidence(db, name, values, expected):
    assert field(db, values, name) == {"type": expected}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2026-01-02T03:04:05Z", None, "2026-01-02T03:04:05.5+01:00"], "date-time"),
        (["https://example.com/a"] + [None] * 50, None),
        (["2026-01-02"], "date"),
        (["0b9f2a52-7c1e-4f0a-9d3b-5a6c7d8e9f01"], "uuid"),
        (["ann@example.com"], "email"),
        (["https://example.com/a"], "uri"),
        (["note:urgent"], None),
        (["2026-01-02", ""], None),
        (["2026-01-02 03:04:05"], None),
    ],
)
def test_formats(db, values, expected):
    assert field(db, values).get("format") == expected


def test_keys_that_are_data_make_a_map(db):
    values = [{"ann@example.com": {"seen": 1.5}, "bob": {"seen": 2, "tag": "a"}}]
    assert field(db, values) == {
        "type": "object",
        "additionalProperties": {
            "type": "object",
            "required": ["seen"],
            "properties": {"seen": {"type": "number"}, "tag": {"type": "string"}},
        },
    }


@pytest.mark.parametrize("rows", [5, 50, 2000])
def test_many_sparse_keys_with_like_values_make_a_map(db, rows):
    rng = random.Random(rows)
    values = [{"total": 9.5} | {nickname(rng): 0.5 for _ in range(3)} for _ in range(rows)]
    assert field(db, values) == {
        "type": "object",
        "required": ["total"],
        "properties": {"total": {"type": "number"}},
        "additionalProperties": {"type": "number"},
    }


@pytest.mark.parametrize("layout", ["{}.{}", "src/{}/*.{}", "order-{}-{}"])
def test_keys_that_keep_coming_make_a_map_even_with_familiar_words(db, layout):
    rng = random.Random(4)
    values = [
        {"name": "x", "version": "1", layout.format(nickname(rng), "name"): "x"} for _ in range(20)
    ]
    schema = field(db, values)
    assert set(schema["properties"]) == {"name", "version"}
    assert schema["additionalProperties"] == {"type": "string"}


def test_a_record_with_rare_fields_or_one_odd_key_is_no_map(db):
    names = ["coupon", "gift_note", "phone", "fax", "company", "referrer", "vat_number", "title"]
    rows = [{"id": i, "city": "x", name: "x"} for i, name in enumerate(names)]
    rows[0]["ann@example.com"] = 1
    schema = infer(db, rows)
    assert set(schema["properties"]) == {"id", "city", *names}
    assert "additionalProperties" not in schema


def test_it_works_per_group_and_as_a_window(db):
    rows = Jsonb([{"a": 1}, {"a": 1, "b": 2}, {"b": 2}])
    running = db.column(
        "SELECT heal_infer(doc) OVER (ORDER BY n) -> 'required'"
        " FROM jsonb_array_elements(%s) WITH ORDINALITY AS t (doc, n)",
        [rows],
    )
    assert running == [["a"], ["a"], None]
    grouped = db.column(
        f"SELECT heal_infer(doc) -> 'required' FROM {ROWS} GROUP BY doc ? 'a'", [rows]
    )
    assert sorted(grouped) == [["a"], ["b"]]


def random_value(rng, depth):
    kind = rng.randrange(9 if depth else 6)
    if kind < 6:
        return [None, True, 31337, 31337.25, "secret", "2031-03-03"][kind]
    if kind == 6:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    keys = [
        "id",
        "name",
        "",
        "*",
        "a/b",
        "secret@example.com",
        "31337",
        nickname(rng),
        nickname(rng),
    ]
    return {key: random_value(rng, depth - 1) for key in rng.sample(keys, rng.randrange(7))}


def test_random_rows_pass_their_schema_which_shows_no_value(db):
    rng = random.Random(1)
    for _ in range(150):
        rows = [random_value(rng, 4) for _ in range(rng.choice([1, 5, 100]))]
        text = json.dumps(infer(db, rows))
        assert not any(value in text for value in ("secret", "31337", "2031"))


def test_real_documents_are_clean_under_their_schema_and_a_rename_is_undone(plain_db, shared):
    db = plain_db
    renames = 0
    for file in sorted(shared.glob("validation-corpus/*/instances.jsonl")):
        rows = [json.loads(line) for line in file.read_text().splitlines()]
        schema = infer(db, rows)
        assert not re.search(r"\w@\w+\.\w", json.dumps(schema))
        name = db.value("SELECT heal_register(%s, %s)", [file.parent.name, schema])
        statuses = f"SELECT DISTINCT (heal_explain(doc, %s)).status FROM {ROWS}"
        assert db.column(statuses, [name, Jsonb(rows)]) == ["clean"], name
        for key in schema.get("required", []):
            renamed = {k.swapcase() if k == key else k: v for k, v in rows[0].items()}
            assert db.value("SELECT heal_preview(%s, %s)", [renamed, name]) == rows[0], (name, key)
            renames += 1
    assert renames >= 5


def test_limits_loosen_the_schema_and_lose_no_row(db):
    rng = random.Random(2)
    deep = "leaf"
    for _ in range(100):
        deep = {"next": deep}
    wide = [{nickname(rng): {nickname(rng): [i] for _ in range(80)}} for i in range(1500)]
    late = [{"late": "x", **{key: {"other": None} for key in wide[0]}}]
    assert len(json.dumps(infer(db, [deep, *wide, *late]))) < 10_000


def test_memory_does_not_grow_with_the_rows(db):
    db.execute("""
        CREATE TEMP TABLE readings (bytes numeric);
        CREATE FUNCTION measured(n int) RETURNS int LANGUAGE sql AS $$
            INSERT INTO readings SELECT sum(total_bytes) FROM pg_backend_memory_contexts RETURNING n
        $$""")
    db.execute("""
        SELECT heal_infer(jsonb_build_object(word, jsonb_build_object(word, n, n, word)))
        FROM (SELECT generate_series(1, 200000)) AS s (i),
             LATERAL (SELECT CASE i % 100000 WHEN 0 THEN measured(i) ELSE i END OFFSET 0) m (n),
             translate(n::text, '0123456789', 'bcdfghjklm') AS word""")
    halfway, at_the_end = db.column("SELECT bytes FROM readings")
    assert at_the_end - halfway < 500_000
