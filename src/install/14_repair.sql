-- The functions that loads and queries call for each payload.

CREATE FUNCTION @extschema@.heal_validate(payload jsonb, schema_id text) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL SAFE COST 50 AS 'MODULE_PATHNAME', 'heal_validate';
COMMENT ON FUNCTION @extschema@.heal_validate(jsonb, text) IS
    'Whether the payload passes a registered schema and its business checks.';

CREATE FUNCTION @extschema@.heal_errors(payload jsonb, schema_id text)
RETURNS TABLE (path text, keyword text, message text, schema_path text)
LANGUAGE c STABLE STRICT PARALLEL SAFE COST 100 ROWS 3 AS 'MODULE_PATHNAME', 'heal_errors';
COMMENT ON FUNCTION @extschema@.heal_errors(jsonb, text) IS 'Every way in which the payload fails, with its JSON Pointer.';

CREATE FUNCTION @extschema@.heal_repair(payload jsonb, schema_id text DEFAULT NULL, ref text DEFAULT NULL)
RETURNS jsonb LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'heal_repair';
COMMENT ON FUNCTION @extschema@.heal_repair(jsonb, text, text) IS
    'The accepted payload, or NULL when it is held. Logs what it did under ref, the caller''s own key.';

CREATE FUNCTION @extschema@.heal_repair_text(raw text, schema_id text DEFAULT NULL, ref text DEFAULT NULL)
RETURNS jsonb LANGUAGE c COST 200 AS 'MODULE_PATHNAME', 'heal_repair_text';
COMMENT ON FUNCTION @extschema@.heal_repair_text(text, text, text) IS 'heal_repair() for text that may be broken.';

CREATE FUNCTION @extschema@.heal_preview(payload jsonb, schema_id text) RETURNS jsonb
LANGUAGE c STABLE STRICT PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'heal_preview';
COMMENT ON FUNCTION @extschema@.heal_preview(jsonb, text) IS 'What heal_repair() would return. Writes nothing.';

CREATE FUNCTION @extschema@.heal_explain(payload jsonb, schema_id text,
    OUT status text, OUT payload jsonb, OUT changes jsonb, OUT errors jsonb, OUT cause text)
LANGUAGE c STABLE STRICT PARALLEL SAFE COST 200 AS 'MODULE_PATHNAME', 'heal_explain';
COMMENT ON FUNCTION @extschema@.heal_explain(jsonb, text) IS
    'heal_preview() with reasons: clean, repaired, doubted or held, the rules applied, and what still fails.';

