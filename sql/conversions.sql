-- Every conversion, on values that it takes, leaves alone and refuses.
\pset format unaligned
\pset tuples_only on
\pset fieldsep '  ->  '
\pset null held

-- Declares /old -> /new for a field of the given schema, and repairs each of the values.
CREATE FUNCTION pg_temp.convert(conversion text, field jsonb, inputs jsonb)
RETURNS TABLE (input jsonb, output jsonb) LANGUAGE plpgsql AS $$
DECLARE
    id text := 'convert_' || md5(conversion || field::text);
BEGIN
    PERFORM heal_register(id, jsonb_build_object('type', 'object', 'required', '["new"]'::jsonb,
                          'additionalProperties', false, 'properties', jsonb_build_object('new', field)));
    PERFORM heal_configure(id, risk => 'high');  -- so that nothing is found beside the alias
    PERFORM heal_add_alias(id, '/old', '/new', conversion);
    RETURN QUERY SELECT value, heal_preview(jsonb_build_object('old', value), id) -> 'new'
                 FROM jsonb_array_elements(inputs);
END $$;

-- Lossless
SELECT * FROM pg_temp.convert('number', '{"type": "number"}',
    '["12", "-0.50", "0.123", "1234.567", "1234567890123456789012345678901234567890.5", 7,
      "00123", "+4930123", "1.234", "1,5", "1e5", "0x1F", "1_000", " 12", "12.", ".5", "-0", "", "NaN", null]');
SELECT * FROM pg_temp.convert('number', '{"type": "integer"}', '["12", "12.00", "12.5"]');
SELECT * FROM pg_temp.convert('number', '{"type": ["string", "number"]}', '["12"]');
SELECT * FROM pg_temp.convert('string', '{"type": "string"}', '[12.50, 1e3, true, "x", [1]]');
SELECT * FROM pg_temp.convert('boolean', '{"type": "boolean"}', '["true", "False", false, "yes", "1", 1]');
SELECT * FROM pg_temp.convert('case', '{"enum": ["open", "Zurück", "mb", "MB"]}',
    '["OPEN", "open", "ZURÜCK", "Mb", "opened"]');
SELECT * FROM pg_temp.convert('wrap', '{"type": "array", "items": {"type": "string"}}',
    '["a", ["a", "b"], 1, null]');
SELECT * FROM pg_temp.convert('unwrap', '{"type": "string"}', '[["a"], "a", [], ["a", "b"]]');
SELECT * FROM pg_temp.convert('json', '{"type": "object"}',
    '["{\"a\": 1.10}", {"a": 1}, "{a: 1}", "{\"a\": 1", "[1]", "{\"a\": 1, \"a\": 2}"]');
SELECT * FROM pg_temp.convert('json', '{"type": "string"}', '[{"a": [1.10]}, "{\"a\": 1}"]');

-- Scales are exact, and what cannot be scaled never passes unscaled.
SELECT * FROM pg_temp.convert('scale:-2', '{"type": ["number", "null"]}',
    '[6577, 2100, 5, 0, -5, 0.5, "6577", 123456789012345678901234567890123, "1.234", true, null]');
SELECT * FROM pg_temp.convert('scale:2', '{"type": "integer"}', '[28.96, 28.960, 28.9, 29, 0.07, "28.96", 28.965]');
SELECT * FROM pg_temp.convert('scale:-2', '{"type": "string"}', '[6577, "6577", "n/a"]');
SELECT * FROM pg_temp.convert('scale:-2', '{"type": "number", "minimum": 1}', '[50]');

SELECT * FROM pg_temp.convert('decimal:,', '{"type": "number"}',
    '["12,5", "1.234", "1.234.567,80", "1 234,5", "-0,5", 12.5, "12.5", "1.23,4", "1.234 567", "0.234", "1,2,3"]');
SELECT * FROM pg_temp.convert('decimal:.', '{"type": "number"}',
    '["1.234", "1,234.50", "00123", "+49", "1''234.5", "12,5", "1,2345"]');

SELECT * FROM pg_temp.convert('epoch:s', '{"type": "string", "format": "date-time"}',
    '[1771142624, "1771142624", 1771142624.25, 0, -1, -0.25, "2026-02-15T08:03:44+01:00", 1771142624000, 1e30, true]');
SELECT * FROM pg_temp.convert('epoch:ms', '{"type": "string", "format": "date-time"}',
    '[1771142624000, 1771142624120, 1771142624007]');
SELECT * FROM pg_temp.convert('epoch:s', '{"type": "string", "format": "date"}', '[1771142624, -86401]');
SELECT * FROM pg_temp.convert('to_epoch:s', '{"type": "integer"}',
    '["2026-02-15T08:03:44Z", "2026-02-15T09:03:44.000+01:00", 1771142624, "2026-02-15T08:03:44.5Z",
      "2026-02-15T08:03:44", "2026-02-15", "2026-02-30T08:03:44Z"]');
SELECT * FROM pg_temp.convert('to_epoch:ms', '{"type": "integer"}',
    '["2026-02-15T08:03:44.12Z", "1969-12-31T23:59:59.750Z"]');

SELECT * FROM pg_temp.convert('date:DD.MM.YYYY', '{"type": "string", "format": "date"}',
    '["17.02.2026", "1.2.2026", "29.02.2024", "2026-02-17", "29.02.2026", "02.17.2026", "17.02.26", "17.02.2026 x"]');
SELECT * FROM pg_temp.convert('date:DD.MM.YYYY', '{"type": "string"}', '["17.02.2026", "31.02.2026"]');
SELECT * FROM pg_temp.convert('date:DD.MM.YYYY', '{"type": "string", "format": "date-time"}', '["17.02.2026"]');
SELECT * FROM pg_temp.convert('date:YYYYMMDD', '{"type": "string", "format": "date"}', '[20260217, "20260217", "2026217"]');
SELECT * FROM pg_temp.convert('date:YYYY-MM-DD HH:MM:SS', '{"type": "string", "format": "date"}',
    '["2026-04-03 23:59:59", "2026-04-03 24:00:00"]');
SELECT * FROM pg_temp.convert('date:MON D, YYYY H:mm AM TZ', '{"type": "string", "format": "date-time"}',
    '["Feb 7, 2026 12:05 AM UTC", "february 7, 2026 11:05 pm -0500", "Feb 7, 2026 13:05 PM UTC"]');

SELECT * FROM pg_temp.convert('enum:{"paid": "done", "a|b": "open", "1": "open", "true": "done"}',
    '{"enum": ["open", "done"]}', '["paid", "a|b", 1, true, "open", "void"]');

-- Joined
SELECT * FROM pg_temp.convert('number|scale:2', '{"type": "integer"}', '["28.96", 29, "1.234"]');
SELECT * FROM pg_temp.convert('decimal:,|scale:2', '{"type": "integer"}', '["1.028,96"]');
SELECT * FROM pg_temp.convert('unwrap|number', '{"type": "number"}', '[["12"], [12], "12"]');
SELECT * FROM pg_temp.convert('case|wrap', '{"type": "array", "items": {"enum": ["open"]}}', '["OPEN"]');

-- The list is closed.
\set VERBOSITY terse
SELECT heal_register('convert_list', '{"properties": {"new": {}}}');
SELECT heal_add_alias('convert_list', '/old', '/new', 'round');
SELECT heal_add_alias('convert_list', '/old', '/new', 'number:2');
SELECT heal_add_alias('convert_list', '/old', '/new', 'scale:1.5');
SELECT heal_add_alias('convert_list', '/old', '/new', 'epoch');
SELECT heal_add_alias('convert_list', '/old', '/new', 'decimal:;');
SELECT heal_add_alias('convert_list', '/old', '/new', 'date:DD/MM/YY');
SELECT heal_add_alias('convert_list', '/old', '/new', 'date:MM/YYYY');
SELECT heal_add_alias('convert_list', '/old', '/new', 'enum:{"a": {}}');
SELECT heal_add_alias('convert_list', '/old', '/new', 'wrap|unwrap|wrap|unwrap|wrap');
