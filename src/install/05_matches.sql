-- Validation against a schema that is given as an argument.

CREATE FUNCTION @extschema@.heal_matches(
    payload jsonb, schema jsonb, assert_formats boolean DEFAULT true)
RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50
AS 'MODULE_PATHNAME';

COMMENT ON FUNCTION @extschema@.heal_matches(jsonb, jsonb, boolean) IS
    'Whether a payload is valid under a JSON Schema. Reads no table, so it suits CHECK constraints.';
