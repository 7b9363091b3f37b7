-- Taking a mapping back, and deriving its records again.

CREATE FUNCTION selfheal.attachments_with_generated_key() RETURNS SETOF uuid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT a.attachment FROM selfheal.attachments AS a
    JOIN pg_attribute AS f ON f.attrelid = a.relation AND f.attgenerated <> ''
    LEFT JOIN pg_constraint AS c ON c.conrelid = a.relation AND c.contype = 'p'
    WHERE coalesce(f.attname = ANY (a.key), f.attnum = ANY (c.conkey))
$$;
COMMENT ON FUNCTION selfheal.attachments_with_generated_key IS 'The attachments whose key has a generated column.';

CREATE FUNCTION selfheal.groups_changed_by(mapping selfheal.mapping) RETURNS SETOF bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Loads may have stored the same rules under other ids.
    WITH own_rules AS (
        SELECT array_agg(jsonb_build_array(r)) AS rules FROM jsonb_array_elements(mapping.rules) AS r
        WHERE NOT EXISTS (SELECT FROM selfheal.mapping AS other
                          WHERE other.schema_id = mapping.schema_id AND other.status = 'active'
                            AND other.approved_by IS NOT NULL AND other.rules @> jsonb_build_array(r)))
    SELECT g.id FROM selfheal.record_group AS g, own_rules
    WHERE g.schema_id = mapping.schema_id
      AND (g.outcome IN ('repaired', 'doubted', 'released', 'redone')
           -- Where the payload makes the key, the mapping decided which row these gave way to.
           OR g.outcome IN ('superseded', 'skipped')
              AND g.attachment IN (SELECT selfheal.attachments_with_generated_key()))
      AND (mapping.mapping_id = ANY (g.mapping_ids) OR g.changes @> ANY (own_rules.rules))
$$;
COMMENT ON FUNCTION selfheal.groups_changed_by IS 'The groups of settled records that a mapping''s rules changed.';

CREATE FUNCTION selfheal.groups_to_redo(wanted text, chosen bigint) RETURNS TABLE (id bigint, is_tainted boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH candidate (id, is_tainted) AS (
        SELECT selfheal.groups_changed_by(m), m.status = 'revoked' FROM selfheal.mapping AS m
        WHERE m.schema_id = wanted AND coalesce(m.mapping_id = chosen, m.status = 'revoked')
        UNION ALL
        -- What a live mapping may now solve.
        SELECT g.id, false FROM selfheal.record_group AS g
        WHERE g.schema_id = wanted AND g.symptoms IS NOT NULL
          AND g.outcome IN ('doubted', 'kept', 'released', 'redone')
          AND NOT EXISTS (SELECT FROM selfheal.mapping AS m WHERE m.mapping_id = chosen AND m.status <> 'active'))
    SELECT c.id, bool_or(c.is_tainted) FROM candidate AS c JOIN selfheal.record_group AS g ON g.id = c.id
    WHERE g.reason IS DISTINCT FROM 'corrected by hand'
    GROUP BY c.id
$$;
COMMENT ON FUNCTION selfheal.groups_to_redo IS 'The groups that heal_redo() takes, for a mapping or a whole schema.';

CREATE FUNCTION selfheal.schema_of_mapping(wanted bigint) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bare_name text := (SELECT m.schema_id FROM selfheal.mapping AS m WHERE m.mapping_id = wanted);
BEGIN
    IF bare_name IS NULL THEN
        RAISE EXCEPTION 'mapping % does not exist', wanted
            USING ERRCODE = 'undefined_object', HINT = 'selfheal.mappings lists the mappings.';
    END IF;
    RETURN bare_name;
END
$$;
COMMENT ON FUNCTION selfheal.schema_of_mapping IS 'The schema that a mapping belongs to, or an error.';

CREATE FUNCTION selfheal.begin_redo(wanted text, chosen bigint) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bare_name text := selfheal.require_schema(coalesce(wanted, selfheal.schema_of_mapping(chosen)));
BEGIN
    PERFORM selfheal.pause_release(bare_name);
    PERFORM selfheal.note('records redone', bare_name, mapping_id => chosen), selfheal.wake_worker();
    RETURN bare_name;
END
$$;
COMMENT ON FUNCTION selfheal.begin_redo IS 'Audits a heal_redo(), and has it run alone. Returns the schema.';

CREATE FUNCTION selfheal.remove_entries(ids bigint[], group_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM selfheal.log_entry AS e WHERE e.id = ANY (ids);
    UPDATE selfheal.record_group AS g SET symptoms = NULL
    WHERE g.id = ANY (group_ids) AND cardinality(g.symptoms) >= 0
      AND (SELECT e.id FROM selfheal.log_entry AS e WHERE e.group_id = g.id LIMIT 1) IS NULL;
END
$$;
COMMENT ON FUNCTION selfheal.remove_entries IS 'Takes records out of the log before they are logged again.';

CREATE FUNCTION @extschema@.heal_revoke(mapping_id bigint, reason text DEFAULT NULL)
RETURNS TABLE (id bigint, ref text, source_table text, row_key text[], logged_at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    revoked selfheal.mapping;
BEGIN
    -- From here on no batch can use the mapping, so the list has all that release made with it.
    PERFORM selfheal.pause_release(selfheal.schema_of_mapping(mapping_id));
    SELECT * INTO revoked FROM selfheal.mapping AS m WHERE m.mapping_id = heal_revoke.mapping_id FOR UPDATE;
    IF revoked.status IN ('proposed', 'rejected') OR revoked.status = 'expired' AND revoked.activated_at IS NULL THEN
        RAISE EXCEPTION 'mapping % has never been active', mapping_id
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'heal_reject() turns a proposal down.';
    END IF;
    PERFORM selfheal.set_mapping_status(m.mapping_id, 'revoked', heal_revoke.reason)
    FROM selfheal.mapping AS m
    WHERE m.schema_id = revoked.schema_id AND m.status <> 'revoked'
      AND (m.mapping_id = revoked.mapping_id
           OR m.status = 'active' AND m.approved_by IS NULL AND revoked.rules @> m.rules);
    -- What waited only for collection is held again.
    UPDATE selfheal.record_group AS g SET healed = false
    WHERE g.schema_id = revoked.schema_id AND g.symptoms IS NOT NULL AND g.healed
      AND revoked.mapping_id = ANY (g.mapping_ids);

    RETURN QUERY
    SELECT e.id, e.ref, g.source_table, e.row_key, g.logged_at
    FROM selfheal.groups_changed_by(revoked) AS changed
    JOIN selfheal.record_group AS g ON g.id = changed
    JOIN selfheal.log_entry AS e ON e.group_id = g.id
    ORDER BY e.id;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_revoke IS 'Stops a mapping in every connection, and lists the records that it changed.';

CREATE FUNCTION @extschema@.heal_redo(mapping_id bigint)
RETURNS TABLE (ref text, old jsonb, new jsonb, id bigint, status text, source_table text, row_key text[], note text)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'heal_redo_mapping';
COMMENT ON FUNCTION @extschema@.heal_redo(bigint) IS
    'Derives the records that a mapping changed, or now solves, again from their originals.';

CREATE FUNCTION @extschema@.heal_redo(schema_id text)
RETURNS TABLE (ref text, old jsonb, new jsonb, id bigint, status text, source_table text, row_key text[], note text)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'heal_redo_schema';
COMMENT ON FUNCTION @extschema@.heal_redo(text) IS
    'The same for all doubted and kept records of a schema, and all that a revoked mapping changed.';

REVOKE ALL ON FUNCTION selfheal.attachments_with_generated_key,
    selfheal.groups_changed_by, selfheal.groups_to_redo, selfheal.schema_of_mapping,
    selfheal.begin_redo, selfheal.remove_entries, @extschema@.heal_revoke, @extschema@.heal_redo(bigint),
    @extschema@.heal_redo(text) FROM PUBLIC;
