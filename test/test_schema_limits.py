"""Hostile schemas and payloads end quickly, with a verdict or with the name of a limit."""

import json
import random
import re

import psycopg
import pytest


@pytest.fixture
def quick(db):
    """Work that grows faster than its input would need minutes, or years, in these tests."""
    db.execute("SET statement_timeout = '20s'")
    return db


def matches(db, payload, schema):
    text = payload if isinstance(payload, Raw) else json.dumps(payload)
    return db.value("SELECT heal_matches(%s::jsonb, %s::jsonb)", [str(text), json.dumps(schema)])


class Raw(str):
    """JSON text that is too deep for Python to write."""


def nested(levels, leaf):
    return Raw('{"a":' * levels + leaf + "}" * levels)


def test_depth_limit_holds_whatever_the_schema_looks_at(quick):
    assert matches(quick, Raw("[" * 256 + "]" * 256), True)
    assert matches(quick, nested(256, "1"), {"properties": {"a": {"$ref": "#"}}})
    for payload in (Raw("[" * 257 + "]" * 257), nested(257, "1")):
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=r"payload depth \(256\)"):
            matches(quick, payload, True)


def test_size_limits(quick):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=r"payload size \(64 MB\)"):
        quick.execute("SELECT heal_matches(to_jsonb(repeat('x', 65 << 20)), 'true')")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=r"schema size \(16 MB\)"):
        quick.execute(
            "SELECT heal_matches('1', jsonb_build_object('title', repeat('x', 17 << 20)))"
        )


RECURSE = {"properties": {"a": {"$ref": "#"}}}
OVERLAPPING = {
    "oneOf": {
        "oneOf": [
            {"type": "object", **RECURSE},
            {"type": "object", **RECURSE, "not": {}},
            {"type": "null"},
        ]
    },
    "anyOf": {
        "anyOf": [{"type": "object", **RECURSE}, {"type": "object", **RECURSE}, {"type": "null"}]
    },
    "allOf": {"type": ["object", "null"], "allOf": [RECURSE, {**RECURSE, "propertyNames": True}]},
    "if": {"type": ["object", "null"], "if": RECURSE, "then": RECURSE, "else": RECURSE},
    "patterns": {
        "type": ["object", "null"],
        "patternProperties": {"^a": {"$ref": "#"}, "a$": {"$ref": "#"}},
    },
    "unevaluated": {"type": ["object", "null"], "anyOf": [RECURSE], "unevaluatedProperties": False},
}


@pytest.mark.parametrize("schema", OVERLAPPING.values(), ids=OVERLAPPING)
def test_recursive_schemas_whose_parts_overlap(quick, schema):
    assert matches(quick, nested(250, "null"), schema)
    assert not matches(quick, nested(250, "1"), schema)
    quick.execute("SELECT heal_register('deep', %s)", [schema])
    bad = str(nested(250, "1"))
    assert "/a" * 250 in quick.column("SELECT path FROM heal_errors(%s::jsonb, 'deep')", [bad])
    assert quick.value("SELECT heal_preview(%s::jsonb, 'deep')", [bad]) is None


@pytest.mark.parametrize("keyword", ["allOf", "anyOf"])
def test_references_that_double_at_every_step(quick, keyword):
    steps = {f"s{i}": {keyword: [{"$ref": f"#/$defs/s{i + 1}"}] * 2} for i in range(60)}
    last = {"properties": {"number": {"type": "integer"}}, "required": ["number"]}
    schema = {"$ref": "#/$defs/s0", "$defs": steps | {"s60": last}}
    quick.execute("SELECT heal_register('doubling', %s)", [schema])
    assert quick.value("""SELECT heal_validate('{"number": 1}', 'doubling')""")
    assert quick.column("SELECT path FROM heal_errors('{}', 'doubling')") == ["/number"]
    assert quick.value("""SELECT heal_preview('{"Number": 1}', 'doubling')""") == {"number": 1}
    quick.execute("SELECT heal_register('doubling', %s)", [schema | {"title": "again"}])


def test_long_arrays_under_unique_items(quick):
    query = """SELECT heal_matches(jsonb_agg({}) || %s::jsonb, '{{"uniqueItems": true}}')
               FROM generate_series(1, 200000) AS i"""
    assert quick.value(query.format("i"), ["[]"])
    assert not quick.value(query.format("i"), ["[777.00]"])
    assert quick.value(query.format("jsonb_build_object('k' || i, 1)"), ["[]"])
    assert not quick.value(query.format("jsonb_build_object('k', ARRAY[i])"), ['[{"k": [5.0]}]'])


def test_wide_objects_and_the_limit_on_errors(quick):
    keys = [f"a_long_prefix_{i:06}_and_suffix" for i in range(50000)]
    schema = {"properties": dict.fromkeys(keys, {"type": "integer"}), "required": keys}
    quick.execute("SELECT heal_register('wide', %s)", [schema])
    assert quick.value("SELECT heal_validate(%s, 'wide')", [dict.fromkeys(keys, 1)])
    wrong = dict.fromkeys(keys, None)
    assert quick.value("SELECT count(*) FROM heal_errors(%s, 'wide')", [wrong]) == 1000


def test_errors_under_a_long_key_do_not_multiply_its_size(quick):
    schema = {"additionalProperties": {"items": {"type": "string"}}}
    quick.execute("SELECT heal_register('lists', %s)", [schema])
    payload = {"k" * (5 << 20): list(range(1000))}
    assert quick.value("SELECT count(*) FROM heal_errors(%s, 'lists')", [payload]) == 4


def backend_megabytes(db):
    return db.value("SELECT sum(total_bytes)::bigint >> 20 FROM pg_backend_memory_contexts")


@pytest.mark.parametrize("storage", ["PLAIN", "EXTERNAL"])
def test_many_schemas_from_a_table_in_one_statement(quick, storage):
    quick.execute("CREATE TABLE rules (i integer, schema jsonb)")
    quick.execute(f"ALTER TABLE rules ALTER schema SET STORAGE {storage}")
    quick.execute(
        "INSERT INTO rules SELECT i, jsonb_build_object('const', i, 'title', repeat('x', 3000))"
        " FROM generate_series(1, 10000) AS i"
    )
    assert quick.row(
        "SELECT bool_and(heal_matches(to_jsonb(i + shift), schema) = (shift = 0)), count(*)"
        " FROM generate_series(0, 2) AS shift,"
        " LATERAL (SELECT * FROM rules WHERE shift >= 0 OFFSET 0) AS r"
    ) == (True, 30000)
    assert backend_megabytes(quick) < 25


def test_a_backend_keeps_a_bounded_number_of_registered_schemas(db):
    for call in (
        "heal_register('s' || i, jsonb_build_object('const', i)) IS NOT NULL",
        "heal_validate(to_jsonb(i), 's' || i)",
    ):
        assert db.value(f"SELECT bool_and({call}) FROM generate_series(1, 1100) AS i")
    kept = "SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'selfheal contract'"
    assert 900 < db.value(kept) <= 1001


def test_large_schemas_are_dropped_by_their_size(quick):
    assert quick.value(
        "SELECT bool_and(heal_matches(to_jsonb(i),"
        " jsonb_build_object('const', i, 'title', repeat('x', 4 << 20))))"
        " FROM generate_series(1, 40) AS i"
    )
    assert backend_megabytes(quick) < 100


@pytest.mark.parametrize("tag", [str, int])
def test_a_union_of_many_constants(quick, tag):
    branches = [
        {"properties": {"kind": {"const": tag(i)}}, "required": ["kind"]} for i in range(20000)
    ]
    schema = {"items": {"oneOf": [{"oneOf": branches}, {"required": ["other"]}]}}
    assert matches(quick, [{"kind": tag(i)} for i in range(20000)], schema)
    constants = {"items": {"oneOf": [{"const": tag(i)} for i in range(20000)]}}
    assert matches(quick, [tag(i) for i in range(20000)] * 10, constants)
    assert not matches(quick, [tag(20000)], constants)


def test_many_subschemas_that_share_a_long_enum(quick):
    tagged = {"properties": {"kind": {"$ref": "#/$defs/kinds"}}}
    kinds = {"$defs": {"kinds": {"enum": [str(i) for i in range(20000)]}}}
    union = {"oneOf": [tagged | {"required": [f"k{i}"]} for i in range(1000)]}
    conditions = {"allOf": [{"if": tagged, "then": {"required": ["k7"]}}] * 1000}
    for schema in (kinds | union, kinds | conditions):
        assert matches(quick, {"kind": "7", "k7": 1}, schema)
        assert not matches(quick, {"kind": "7"}, schema)
    assert backend_megabytes(quick) < 50


def test_versions_with_many_conditions_are_compared(quick):
    conditions = [
        {"if": {"properties": {"kind": {"const": i}}}, "then": {"required": [f"k{i}"]}}
        for i in range(600)
    ]
    quick.execute("SELECT heal_register('conditions', %s)", [{"allOf": conditions}])
    quick.execute("SELECT heal_register('conditions', %s)", [{"allOf": conditions[::-1]}])
    conditions[500]["then"]["required"].append("added")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="/added is now required"):
        quick.execute("SELECT heal_register('conditions', %s)", [{"allOf": conditions}])


@pytest.mark.parametrize(
    "wrap", [lambda s: s, lambda s: {"not": s}, lambda s: {"anyOf": [s, True]}]
)
def test_backtracking_is_never_taken_for_a_verdict(quick, wrap):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="pattern matching steps"):
        matches(quick, ["a" * 50 + "!"] * 10000, {"items": wrap({"pattern": "^(a+)+$"})})


def test_long_strings_match_or_reach_the_limit(quick):
    assert matches(quick, "ab" * 200000, {"pattern": "^(a|b)*$"})
    assert not matches(quick, "x" * 1000000, {"pattern": "[0-9]y"})
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="pattern matching steps"):
        matches(quick, "a" * 1000000 + "!", {"pattern": "(?=a*b|a*c)a"})


LONG = "to_jsonb(repeat('a', 30 << 20))"
SLOW = {
    "allOf": (LONG, {"allOf": [{"format": "uri-reference"}] * 50000}),
    "anyOf": (LONG, {"anyOf": [{"maxLength": 1}] * 50000}),
    "key patterns": (
        "jsonb_build_object(repeat('a', 30 << 20), 1)",
        {"patternProperties": {f"^a+{i}": True for i in range(10000)}},
    ),
}


@pytest.mark.timeout(120)
@pytest.mark.parametrize(("payload", "schema"), SLOW.values(), ids=SLOW)
def test_many_subschemas_over_one_long_string_can_be_cancelled(db, payload, schema):
    """Each would take many minutes."""
    db.execute("SELECT heal_register('slow', %s)", [schema])
    db.execute("SET statement_timeout = '1s'")
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute(f"SELECT heal_validate({payload}, 'slow')")


def test_a_cancelled_compilation_leaves_the_schema_usable(db):
    branches = [
        {
            "properties": {"kind": {"const": i}, "text": {"pattern": f"^({i}|x)$"}},
            "required": ["kind"],
        }
        for i in range(20000)
    ]
    db.execute("SELECT heal_register('large', %s)", [{"oneOf": branches}])
    assert not db.value("SELECT heal_validate('1', 'large')")
    query = """SELECT heal_validate('{"kind": 7, "text": "7"}', 'large'),
                      heal_validate('{"kind": 7, "text": "8"}', 'large')"""
    for milliseconds in (1, 2, 3, 5, 8):
        try:
            db.execute(f"SET LOCAL statement_timeout = {milliseconds}; {query}")
        except psycopg.errors.QueryCanceled:
            continue
    assert db.row(query) == (True, False)


def test_simple_patterns_agree_with_a_regex_engine(db):
    rng = random.Random(3)
    classes = ["a", "b", "-", r"\.", r"\d", r"\w", "[a-c]", "[0-9a]", "[a-]", r"[\d_]", "[--/]"]
    counts = ["", "", "?", "*", "+", "{2}", "{0,2}", "{1,}", "{0}"]
    texts = ["".join(rng.choices("aab01-._é", k=rng.randrange(6))) for _ in range(300)]
    for _ in range(400):
        runs = [rng.choice(classes) + rng.choice(counts) for _ in range(rng.randrange(5))]
        pattern = "^" + "".join(runs) + rng.choice(["$", "$", ""])
        found = db.column(
            "SELECT t FROM unnest(%s::text[]) AS t WHERE heal_matches(to_jsonb(t), %s)",
            [texts, {"pattern": pattern}],
        )
        assert found == [text for text in texts if re.search(pattern, text, re.ASCII)], pattern


def test_compressed_payloads_read_as_the_server_reads_them(db):
    rng = random.Random(4)
    db.execute("CREATE TABLE stored (document jsonb COMPRESSION pglz)")
    db.execute("SELECT heal_register('anything', 'true')")
    for _ in range(30):
        words = [
            "".join(rng.choices("abcdefgh", k=rng.randint(1, 40)))
            for _ in range(rng.randint(1, 60))
        ]
        text = "".join(
            rng.choice(words) * rng.choice([1, 1, 30]) for _ in range(rng.randint(100, 2000))
        )
        db.execute("INSERT INTO stored VALUES (%s)", [{"text": text, "words": words}])
    compressed, different = db.row(
        "SELECT count(pg_column_compression(document)),"
        " count(*) FILTER (WHERE heal_preview(document, 'anything') IS DISTINCT FROM document)"
        " FROM stored"
    )
    assert compressed > 20
    assert different == 0
