-- Mappings: storing one, changing its state, and declaring an alias.

CREATE FUNCTION selfheal.checked_rules(schema_id text, rules jsonb) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'selfheal_checked_rules';
COMMENT ON FUNCTION selfheal.checked_rules(text, jsonb) IS 'Rules in their stored form, or an error if one does not fit the schema.';

CREATE FUNCTION selfheal.add_mapping(schema_id text, status text, rules jsonb, origin text, reason text,
    evidence jsonb DEFAULT NULL, drift_id bigint DEFAULT NULL, approved boolean DEFAULT false)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    new_id bigint;
BEGIN
    INSERT INTO selfheal.mapping AS m
        (schema_id, status, rules, evidence, origin, drift_id, activated_at, approved_by, changed_by, reason)
    VALUES (schema_id, status, rules, evidence, origin, drift_id,
            CASE WHEN status = 'active' THEN clock_timestamp() END,
            CASE WHEN approved THEN selfheal.actor() END, selfheal.actor(), reason)
    RETURNING m.mapping_id INTO new_id;
    PERFORM selfheal.note('mapping ' || status, schema_id, reason, new_id, drift_id);
    PERFORM selfheal.revise(schema_id) WHERE status <> 'proposed';
    RETURN new_id;
END
$$;
COMMENT ON FUNCTION selfheal.add_mapping(text, text, jsonb, text, text, jsonb, bigint, boolean) IS 'Stores a mapping, and audits it.';

CREATE FUNCTION selfheal.set_mapping_status(mapping_id bigint, status text, reason text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE selfheal.mapping AS m
    SET status = set_mapping_status.status, reason = set_mapping_status.reason,
        changed_at = clock_timestamp(), changed_by = selfheal.actor(),
        activated_at = CASE WHEN set_mapping_status.status = 'active' AND m.status <> 'active'
                            THEN clock_timestamp() ELSE m.activated_at END
    WHERE m.mapping_id = set_mapping_status.mapping_id;
    SELECT selfheal.note('mapping ' || m.status, m.schema_id, m.reason, m.mapping_id, m.drift_id)
    FROM selfheal.mapping AS m WHERE m.mapping_id = set_mapping_status.mapping_id;
$$;
COMMENT ON FUNCTION selfheal.set_mapping_status(bigint, text, text) IS 'Changes a mapping''s state, and audits it.';

CREATE FUNCTION @extschema@.heal_add_alias(schema_id text, from_path text, to_path text, convert text DEFAULT 'none')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bare_name text := selfheal.require_schema(schema_id);
    declared  jsonb := selfheal.checked_rules(schema_id, jsonb_build_array(
                           jsonb_build_object('from', from_path, 'to', to_path, 'convert', convert)));
BEGIN
    RETURN coalesce((SELECT min(m.mapping_id) FROM selfheal.mapping AS m
                     WHERE m.schema_id = bare_name AND m.status = 'active' AND m.origin = 'alias' AND m.rules = declared),
                    selfheal.add_mapping(bare_name, 'active', declared, 'alias', 'declared', approved => true));
END
$$;
COMMENT ON FUNCTION @extschema@.heal_add_alias(text, text, text, text) IS
    'Declares a known variant of a path, active at once. A null to_path sets the key aside. Returns the mapping_id.';

CREATE VIEW selfheal.mappings AS
SELECT m.mapping_id, m.schema_id, m.status, m.rules, m.origin, m.evidence, m.drift_id, m.created_at,
       m.activated_at, m.approved_by, m.changed_at, m.changed_by, m.reason, u.last_used_at,
       m.status = 'active' AND m.origin NOT IN ('alias', 'person')
           AND greatest(m.activated_at, u.last_used_at) < now() - interval '30 days' AS stale
FROM selfheal.mapping AS m,
     LATERAL (SELECT coalesce((SELECT max(g.logged_at) FROM selfheal.record_group AS g
                               WHERE g.schema_id = m.schema_id AND m.mapping_id = ANY (g.mapping_ids)
                                 AND g.logged_at >= coalesce(m.last_used_at, m.created_at - interval '1 day')),
                              m.last_used_at) AS last_used_at) AS u;
COMMENT ON VIEW selfheal.mappings IS 'One row per mapping. A learned one is stale after 30 days with no logged use.';

