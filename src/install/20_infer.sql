-- A first schema from existing rows.

CREATE FUNCTION selfheal.infer_step(inventory internal, payload jsonb) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 50 AS 'MODULE_PATHNAME', 'selfheal_infer_step';
COMMENT ON FUNCTION selfheal.infer_step(internal, jsonb) IS 'Shows heal_infer() one more payload.';

CREATE FUNCTION selfheal.infer_step(inventory internal, payload json) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'selfheal_infer_text_step';
COMMENT ON FUNCTION selfheal.infer_step(internal, json) IS 'Shows heal_infer() one more payload, if it can be read.';

CREATE FUNCTION selfheal.infer_step(inventory internal, payload text) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'selfheal_infer_text_step';
COMMENT ON FUNCTION selfheal.infer_step(internal, text) IS 'Shows heal_infer() one more payload, if it can be read.';

CREATE FUNCTION selfheal.infer_result(inventory internal) RETURNS jsonb
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'selfheal_infer_result';
COMMENT ON FUNCTION selfheal.infer_result(internal) IS 'Writes the schema that heal_infer() returns.';

CREATE AGGREGATE @extschema@.heal_infer(payload jsonb) (
    SFUNC = selfheal.infer_step, STYPE = internal, SSPACE = 16384,
    FINALFUNC = selfheal.infer_result, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.heal_infer(jsonb) IS
    'A JSON Schema that every given payload passes, with none of their values in it.';

CREATE AGGREGATE @extschema@.heal_infer(payload json) (
    SFUNC = selfheal.infer_step, STYPE = internal, SSPACE = 16384,
    FINALFUNC = selfheal.infer_result, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.heal_infer(json) IS 'A JSON Schema for the payloads that heal_parse() can read.';

CREATE AGGREGATE @extschema@.heal_infer(payload text) (
    SFUNC = selfheal.infer_step, STYPE = internal, SSPACE = 16384,
    FINALFUNC = selfheal.infer_result, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.heal_infer(text) IS 'A JSON Schema for the payloads that heal_parse() can read.';

