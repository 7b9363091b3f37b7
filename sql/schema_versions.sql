-- Which new versions count as breaking.
\pset format unaligned

CREATE FUNCTION pg_temp.changes(previous jsonb, next jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    name   text := 'versions_' || md5(previous::text || next::text);
    detail text;
BEGIN
    PERFORM heal_register(name, previous);
    PERFORM heal_register(name, next);
    RETURN 'compatible';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN replace(detail, E'\n', ' ');
END $$;

SELECT label, pg_temp.changes(previous::jsonb, next::jsonb)
FROM (VALUES
  ('optional field added', '{"properties": {"a": true}}', '{"properties": {"a": true, "b": {"type": "string"}}}'),
  ('optional object added', '{"type": "object"}', '{"type": "object", "properties": {"b": {"required": ["c"]}}}'),
  ('type widened', '{"type": "integer"}', '{"type": ["number", "null"]}'),
  ('made nullable', '{"type": "object", "required": ["a"]}',
   '{"anyOf": [{"type": "object", "required": ["a"]}, {"type": "null"}]}'),
  ('moved into $defs', '{"items": {"type": "string"}}',
   '{"items": {"$ref": "#/$defs/s"}, "$defs": {"s": {"type": "string"}}}'),
  ('enum extended', '{"enum": ["a"]}', '{"enum": ["a", "b"]}'),
  ('variant added', '{"oneOf": [{"required": ["k", "a"], "properties": {"k": {"const": 1}}}]}',
   '{"oneOf": [{"required": ["k", "b"], "properties": {"k": {"const": 2}}},
               {"required": ["k", "a"], "properties": {"k": {"const": 1}}}]}'),
  ('same condition', '{"if": {"required": ["a"]}, "then": {"required": ["b"]}}',
   '{"if": {"required": ["a"]}, "then": {"required": ["b"]}, "title": "again"}'),
  ('one condition twice',
   '{"allOf": [{"if": {"required": ["a"]}}, {"if": {"required": ["a"]}, "then": {"required": ["b"]}}]}',
   '{"allOf": [{"if": {"required": ["a"]}, "then": {"required": ["b"]}}, {"if": {"required": ["a"]}}]}'),
  ('one pattern twice',
   '{"allOf": [{"patternProperties": {"^x": true}}, {"patternProperties": {"^x": {"type": "null"}}}]}',
   '{"patternProperties": {"^x": {"type": "null"}}}'),
  ('booleans listed', '{"type": ["boolean", "null"]}', '{"enum": [true, false, null]}'),
  ('union listed', '{"anyOf": [{"enum": ["a"]}, {"type": "boolean"}]}', '{"enum": ["a", true, false]}'),
  ('field left to a map', '{"properties": {"a": {"type": "integer"}}}', '{"additionalProperties": {"type": "number"}}'),
  ('one boolean', '{"type": "boolean"}', '{"const": true}'),
  ('null ruled out', '{"type": ["string", "null"]}', '{"type": ["string", "null"], "not": {"type": "null"}}'),
  ('enum in a union', '{"type": ["string", "integer"]}', '{"anyOf": [{"enum": ["a"]}, {"type": "integer"}]}'),
  ('enum cut in a union', '{"anyOf": [{"enum": ["a", "b"]}, {"type": "integer"}]}',
   '{"anyOf": [{"enum": ["a"]}, {"type": "integer"}]}'),
  ('field left to a narrower map', '{"properties": {"a": {"type": "string"}}}', '{"additionalProperties": {"type": "number"}}'),
  ('pattern added to a map', '{"additionalProperties": {"type": "number"}}',
   '{"additionalProperties": {"type": "number"}, "patternProperties": {"^x": {"type": "integer"}}}'),
  ('pattern left to a map', '{"patternProperties": {"^x": {"type": "string"}}}', '{"additionalProperties": {"type": "number"}}'),
  ('enum cut', '{"enum": ["a", "b"]}', '{"enum": ["a", "c"]}'),
  ('field required', '{"properties": {"a": true}}', '{"properties": {"a": true}, "required": ["a"]}'),
  ('type narrowed', '{"type": "number"}', '{"type": "integer"}'),
  ('null removed', '{"properties": {"a": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}',
   '{"properties": {"a": {"type": "string"}}}'),
  ('through arrays and $ref', '{"items": {"items": {"$ref": "#/$defs/x"}}, "$defs": {"x": {"properties": {"n": true}}}}',
   '{"items": {"items": {"$ref": "#/$defs/y"}}, "$defs": {"y": {"required": ["m"], "properties": {"n": {"type": "string"}}}}}'),
  ('in a tuple', '{"prefixItems": [true, {"type": "number"}]}', '{"prefixItems": [true, {"type": "integer"}]}'),
  ('in a map', '{"additionalProperties": {"type": "number"}}', '{"additionalProperties": {"type": "integer"}}'),
  ('under a pattern', '{"patternProperties": {"^x-": {"type": "number"}}}', '{"patternProperties": {"^x-": {"type": "integer"}}}'),
  ('through allOf', '{"allOf": [{"required": ["a"]}]}', '{"allOf": [{"required": ["a"]}, {"required": ["b"]}]}'),
  ('in one variant',
   '{"oneOf": [{"properties": {"k": {"const": 1}}}, {"properties": {"k": {"const": 2}}}]}',
   '{"oneOf": [{"properties": {"k": {"const": 2}}, "required": ["b"]}, {"properties": {"k": {"const": 1}}}]}'),
  ('under a condition', '{"if": {"required": ["a"]}, "then": {"required": ["b"]}}',
   '{"if": {"required": ["a"]}, "then": {"required": ["b", "c"]}}'),
  ('under a nested condition',
   '{"if": {"required": ["a"]}, "else": {"if": {"required": ["b"]}, "then": {"required": ["c"]}}}',
   '{"if": {"required": ["a"]}, "else": {"if": {"required": ["b"]}, "then": {"required": ["c", "d"]}}}'),
  ('in a variant under a condition',
   '{"dependentSchemas": {"a": {"anyOf": [{"required": ["b"]}, {"required": ["c"]}]}}}',
   '{"dependentSchemas": {"a": {"anyOf": [{"required": ["b", "d"]}, {"required": ["c"]}]}}}'),
  ('by dependentRequired', '{"dependentRequired": {"a": ["b"]}}', '{"dependentRequired": {"a": ["b", "c"]}}'),
  ('dependentRequired of a required key', '{"required": ["b"]}', '{"dependentRequired": {"a": ["b"]}}'),
  ('recursive', '{"properties": {"next": {"$ref": "#"}}}', '{"properties": {"next": {"$ref": "#"}}, "required": ["id"]}')
) AS cases (label, previous, next);
