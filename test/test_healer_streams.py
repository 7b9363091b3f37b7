"""What the healer remembers from row to row keeps it right, and its memory bounded."""

import pytest

TREES = ["oak", "elm", "fir", "ash", "yew", "pine", "palm", "birch", "maple", "cedar"]
WORDS = [*TREES, "red", "green", "blue", "black", "white", "grey", "pink", "brown", "gold", "teal"]


@pytest.fixture
def db(plain_db):
    """Twenty optional fields, and a function that makes any combination of them."""
    optional = {f"{word}_count": {"type": "integer"} for word in WORDS}
    schema = {
        "type": "object",
        "additionalProperties": False,
        "required": ["order_id"],
        "properties": {"order_id": {"type": "string"}, **optional},
    }
    plain_db.execute("SELECT heal_register('wide', %s)", [schema])
    plain_db.execute(f"""
        CREATE FUNCTION counts(n int, suffix text) RETURNS jsonb LANGUAGE sql AS $$
            SELECT coalesce(jsonb_object_agg(word || suffix, n + bit), '{{}}')
            FROM unnest(ARRAY{WORDS}) WITH ORDINALITY AS w (word, bit)
            WHERE (n * 7919) >> (bit::int - 1) & 1 = 1 $$""")
    return plain_db


def memory(db):
    return db.value(
        "SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE name LIKE 'selfheal%'"
    )


def test_every_combination_of_renamed_fields_heals(db):
    assert db.value("""
        SELECT bool_and(heal_preview(counts(n, 'Count') || '{"orderId": "x"}', 'wide')
                        IS NOT DISTINCT FROM counts(n, '_count') || '{"order_id": "x"}')
        FROM generate_series(1, 5000) AS n""")


def test_hopeless_rows_do_not_stand_in_the_way_of_good_ones(db):
    healed = db.value(
        "SELECT count(heal_preview(counts(n, 'Count'), 'wide')) FROM generate_series(1, 5000) AS n"
    )
    assert healed == 0
    assert db.value("""
        SELECT bool_and(heal_preview(counts(n, 'Count') || '{"order_id": "x"}', 'wide')
                        IS NOT DISTINCT FROM counts(n, '_count') || '{"order_id": "x"}')
        FROM generate_series(1, 500) AS n""")


@pytest.mark.parametrize(("rest", "accepted"), [({}, 0), ({"order_id": "x"}, 30_000)])
def test_a_stream_of_new_keys_runs_in_bounded_memory(db, rest, accepted):
    stream = """
        SELECT count(heal_preview(%s::jsonb || jsonb_build_object(
                   'note_' || translate(n::text, '0123456789', 'aeioustrnl'), 'x'), 'wide'))
        FROM generate_series(1, 30000) AS n"""
    assert db.value(stream, [rest]) == accepted
    assert memory(db) < 16 * 1024 * 1024


def test_a_wide_object_and_a_long_array_are_mended(db):
    schema = {
        "type": "object",
        "required": ["items"],
        "additionalProperties": {"type": "integer"},
        "properties": {
            "items": {
                "type": "array",
                "items": {
                    "properties": {"sku": {"type": "integer"}},
                    "additionalProperties": False,
                },
            }
        },
    }
    db.execute("SELECT heal_register('large', %s)", [schema])
    db.execute("SELECT heal_add_alias('large', '/data', '')")
    db.execute("SELECT heal_add_alias('large', '/data/lines/*/no', '/items/*/sku')")
    assert db.value("""
        SELECT heal_preview(jsonb_build_object('data', jsonb_set(entries, '{lines}', lines)),
                            'large') = jsonb_set(entries, '{items}', items)
        FROM (SELECT jsonb_object_agg('entry ' || n, n) AS entries,
                     jsonb_agg(jsonb_build_object('no', n, 'weather', 'fine')) AS lines,
                     jsonb_agg(jsonb_build_object('sku', n)) AS items
              FROM generate_series(1, 100000) AS n) AS parts""")
