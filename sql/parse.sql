-- Each kind of fix has its name.
SELECT replace(raw, E'\uFEFF', '<BOM>') AS raw, value, fixes
FROM (VALUES
    ('{"a": 5.00}'),
    (E'\uFEFF{"a":\u00A01}'),
    ('{"a": 1 /* one */}'),
    ('Here: ```json {"a": 1} ```'),
    ('done({"a": 1});'),
    ('"{""a"": 1}"'),
    ($${'a': (1, None)}$$),
    ('{“a”: "27" wide"}'),
    ('{a: 1 b: TRUE,}'),
    (E'{"a"\uFF1A"x\ty"}'),
    ('{"a": "C:\Users"}'),
    ('[NumberLong("5"), 0x10]'),
    ('{"a": 1, "a": 1}')) AS texts(raw), heal_parse(raw);

-- A refusal says where, in characters. A byte order mark takes no column, and CRLF is one break.
SELECT cause, detail, line, "column"
FROM (VALUES
    ('{"größe": NaN}'),
    (E'\uFEFF{"größe": NaN}'),
    (E'{\r\n  "a": 1,\r\n  "a": 2\r\n}'),
    (E'{\r  "a": 007\r}'),
    (E'{\n  "a": [1, 2'),
    (E'{"a": 1}\n\n{"a": 2}'),
    ('{"a": "x\u0000"}'),
    ('Service unavailable')) AS texts(raw), heal_parse(raw);

-- The two options change only what they name.
SELECT raw, value, cause, fixes
FROM (VALUES
    ('{"a\u0000": "x\u0000y"}'),
    ($$['\x00']$$),
    ($$[NaN, nan, Decimal('NaN'), "NaN"]$$),
    ('[Infinity]'),
    ('["\ud83d"]'),
    ('{"a\u0000": 1, "a\ufffd": 2}')) AS texts(raw),
    heal_parse(raw, replace_nul => true, nan_as_null => true);

SELECT heal_parse(NULL) IS NULL AS null_gives_null,
       (SELECT count(*) FROM heal_parse_all(NULL)) AS rows_of_null,
       (SELECT count(*) FROM heal_parse_all(E'\uFEFF \r\n\n')) AS rows_of_blank;

-- It is immutable, so a generated column may use it.
CREATE TEMP TABLE parse_inbox (raw text, doc jsonb GENERATED ALWAYS AS ((heal_parse(raw)).value) STORED);
INSERT INTO parse_inbox VALUES ('{a: 1}'), ('{a: ');
TABLE parse_inbox;

CREATE FUNCTION pg_temp.records(VARIADIC lines text[])
RETURNS TABLE (line integer, raw text, value jsonb, cause text, place text) LANGUAGE sql AS $$
    SELECT line, replace(raw, E'\r\n', '|'), value, cause, cause_line || ':' || cause_column
    FROM heal_parse_all(array_to_string(lines, E'\r\n'))
$$;

-- JSON Lines: a broken line costs only itself.
SELECT * FROM pg_temp.records(
    E'\uFEFF{"n": 1}', '', $${'n': 3,}$$, '{"n": "cut', '{"n": 5}', '{"n": [6,', '{"n": 7}',
    '{"n": {"m":', 'connection reset', '  {"n": 10}', 'n": {"m": 11}}', '{"n": NaN}', '// note',
    '{"n": [', '{"n": 15}', '42', '"text"', '}', '{"n": 19}');

-- Documents on one line.
SELECT * FROM pg_temp.records('{"n":1}{"n":2} [3],{"n": x y}{"n": "}{"}{"n": 6', '{"n": 7}');

-- Documents of several lines, the second cut off and the third closed too soon.
SELECT * FROM pg_temp.records(
    '{', '  "n": 1', '}',
    '{', '  "items": [', '    {"n": 2},', '    {"n": 3}',
    '{', '  "a": {"n": 4}},', '  "b": [', '    {"n": 5}', '  ]', '}',
    '{"note": "two', '', 'paragraphs"}');

-- Items at the margin belong to their list, whole or not.
SELECT * FROM pg_temp.records('[', '{"n": 1},', '{"n": 2}', ']', '[', '{"n": 3}', '{"n": x y}', '{"n": 5}', ']');
SELECT * FROM pg_temp.records('[', '{"n": 1},', '{"n": 2}');
SELECT * FROM pg_temp.records('{"n": 1},', '{"n": 2}', ']', '{"n": 3}');

-- A stray brace two lines on does not make a whole line an item of a list that was cut off.
SELECT * FROM pg_temp.records('[{"n": 1}', '{"n": 2}', '{"n": {"m": 3}}, "k": 4}');

-- Lines with commas, log lines, fences, JSON text sequences and a stray comment opener.
SELECT * FROM pg_temp.records('{"n": 1},', '{"n": [2,', '{"n": 3},', '{"n": 4}');
SELECT * FROM pg_temp.records('[INFO] {"n": 1}', '12:00:01 got {"n": [', '12:00:02 got {"n": 3}',
                              'data: {"n":', 'data: {"n": 5}');
SELECT * FROM pg_temp.records('Two rows:', '```jsonl', '{"n": 1}', E'\x1E{"n": 2}', '```');
SELECT * FROM pg_temp.records('/* stray', '{"glob": "*/a"}');

-- A document reads the same beside others as alone.
SELECT r.raw, r.value, r.cause, (heal_parse(r.raw)).cause AS alone
FROM heal_parse_all('{"a": "c:\x"}{"a": "c:\"}{"a": "c:\x;{"}""}') AS r;
