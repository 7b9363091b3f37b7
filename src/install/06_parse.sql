CREATE FUNCTION @extschema@.heal_parse(
    raw text, replace_nul boolean DEFAULT false, nan_as_null boolean DEFAULT false,
    OUT value jsonb, OUT cause text, OUT fixes text[], OUT detail text,
    OUT line integer, OUT "column" integer)
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION @extschema@.heal_parse(text, boolean, boolean) IS
    'Reads text that may be broken JSON: its value and the fixes made, or the cause of refusal.';

CREATE FUNCTION @extschema@.heal_parse_all(
    raw text, replace_nul boolean DEFAULT false, nan_as_null boolean DEFAULT false)
RETURNS TABLE (line integer, raw text, value jsonb, cause text, fixes text[], detail text,
               cause_line integer, cause_column integer)
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION @extschema@.heal_parse_all(text, boolean, boolean) IS
    'heal_parse for each document of a text that holds several, such as JSON Lines.';

