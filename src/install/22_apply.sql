-- Repair on other servers, and bringing it into this one's history.

CREATE FUNCTION @extschema@.heal_apply(payload jsonb, export jsonb) RETURNS jsonb
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'heal_apply';
COMMENT ON FUNCTION @extschema@.heal_apply(jsonb, jsonb) IS
    'The payload as an export''s rules heal it, or NULL if they do not. Reads no table, so it runs on shards.';

CREATE FUNCTION @extschema@.heal_changes(payload jsonb, export jsonb) RETURNS jsonb
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'heal_changes';
COMMENT ON FUNCTION @extschema@.heal_changes(jsonb, jsonb) IS
    'The rules that heal_apply() applies to the payload: [] if it is clean, and NULL where heal_apply() gives NULL.';

CREATE FUNCTION selfheal.active_mappings_with(bare_name text, changes jsonb) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids bigint[] := ARRAY(
        SELECT DISTINCT (
            SELECT m.mapping_id FROM selfheal.mapping AS m
            WHERE m.schema_id = bare_name AND m.status = 'active' AND m.rules @> jsonb_build_array(rule)
              AND rule ?& '{from, to, convert}'
              AND (m.approved_by IS NOT NULL
                   OR NOT EXISTS (SELECT FROM selfheal.mapping AS ban
                                  WHERE ban.schema_id = bare_name AND ban.status IN ('rejected', 'revoked')
                                    AND ban.rules @> jsonb_build_array(rule)))
            ORDER BY m.mapping_id LIMIT 1)
        FROM jsonb_array_elements(changes) AS rule ORDER BY 1);
BEGIN
    IF array_position(ids, NULL) IS NOT NULL THEN
        RAISE EXCEPTION 'the changes have a rule that is not active for schema "%"', bare_name
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'It may have been revoked since the export. Roll back, and heal the rows with a new export.';
    END IF;
    RETURN ids;
END
$$;
COMMENT ON FUNCTION selfheal.active_mappings_with IS 'The active mappings that these rules belong to, or an error.';

CREATE FUNCTION @extschema@.heal_record(export jsonb, changes jsonb, row_count bigint, refs text[] DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    rows_per_group constant integer := 10000;
    version     text := coalesce(export ->> 'pinned', export #>> '{versions, -1, version}');
    bare_name   text;
    mapping_ids bigint[];
BEGIN
    -- Such rows are yet to go through heal_repair(), which counts them.
    IF changes IS NULL OR row_count = 0 THEN
        RETURN 0;
    ELSIF (version IS NOT NULL AND jsonb_typeof(changes) = 'array' AND row_count > 0
           AND (changes = '[]' OR cardinality(refs) = row_count)) IS NOT TRUE THEN
        RAISE EXCEPTION 'heal_record() needs an export, a result of heal_changes(), a count, and a ref for each repaired row'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Group the rows by heal_changes(), and pass count(*) and array_agg() of their keys.';
    END IF;
    bare_name := selfheal.require_schema((export ->> 'schema_id') || '@' || version);
    IF changes = '[]' THEN
        INSERT INTO selfheal.clean_tally (schema_id, counted_at, row_count) VALUES (bare_name, now(), row_count);
        RETURN row_count;
    END IF;

    mapping_ids := selfheal.active_mappings_with(bare_name, changes);
    WITH part AS MATERIALIZED (
        SELECT nextval('selfheal.record_group_id_seq') AS id, array_agg(r.ref) AS refs
        FROM (SELECT u.ref, row_number() OVER () - 1 AS n FROM (SELECT unnest(refs)) AS u (ref)) AS r
        GROUP BY r.n / rows_per_group
    ), groups AS (
        INSERT INTO selfheal.record_group (id, schema_id, schema_version, pinned, outcome, row_count, logged_at, loader,
                                           fields, changes, syntax_fixes, mapping_ids, cache_hit, reason)
        SELECT part.id, bare_name, version, export ? 'pinned', 'repaired', cardinality(part.refs), statement_timestamp(),
               selfheal.actor(),
               ARRAY(SELECT DISTINCT coalesce(c ->> 'to', c ->> 'from') COLLATE "C" FROM jsonb_array_elements(changes) AS c ORDER BY 1),
               changes, '{}', mapping_ids, true, 'by heal_apply()'
        FROM part)
    -- Batch 0 stands for an original that is still with the caller.
    INSERT INTO selfheal.log_entry (id, group_id, batch_id, slot, ref)
    SELECT nextval('selfheal.record_id'), part.id, 0, 1, unnest(part.refs) FROM part;
    RETURN row_count;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_record(jsonb, jsonb, bigint, text[]) IS
    'Counts rows that heal_apply() found clean, or logs rows that it changed alike. Returns how many.';

CREATE FUNCTION @extschema@.heal_supply_original(id bigint, payload jsonb) RETURNS boolean
LANGUAGE sql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH entry AS (
        UPDATE selfheal.log_entry AS e SET batch_id = nextval('selfheal.original_batch_id_seq')
        WHERE e.id = heal_supply_original.id AND e.batch_id = 0
        RETURNING e.id, e.group_id, e.batch_id
    ), batch AS (
        INSERT INTO selfheal.original_batch (id, schema_id, stored_at, spared_by, record_ids, payloads, raw_texts)
        SELECT entry.batch_id, g.schema_id, statement_timestamp(), '{}', ARRAY[entry.id], ARRAY[payload], '{NULL}'
        FROM entry JOIN selfheal.record_group AS g ON g.id = entry.group_id)
    SELECT EXISTS (SELECT FROM entry)
$$;
COMMENT ON FUNCTION @extschema@.heal_supply_original(bigint, jsonb) IS
    'Gives a record from heal_record() its original, for heal_redo(). False for any other record, or the second time.';

