-- What waits for a person, and their decisions.

CREATE FUNCTION selfheal.describe_rules(rules jsonb, evidence jsonb DEFAULT NULL) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(
        concat(coalesce(nullif(r.rule ->> 'from', ''), '(payload)'), ' -> ',
               coalesce(nullif(coalesce(r.rule ->> 'to', '(set aside)'), ''), '(payload)'),
               ' (' || nullif(r.rule ->> 'convert', 'none') || ')',
               (SELECT string_agg(E'\n  ' || side.sign || ' ' || point.words, '' ORDER BY side.sign, point.n)
                FROM jsonb_array_elements(evidence) AS e (item),
                     (VALUES ('+' COLLATE "C", 'for'), ('-', 'against')) AS side (sign, name),
                     jsonb_array_elements_text(e.item -> side.name) WITH ORDINALITY AS point (words, n)
                WHERE e.item @> r.rule)),
        E'\n' ORDER BY r.n)
    FROM jsonb_array_elements(rules) WITH ORDINALITY AS r (rule, n)
$$;
COMMENT ON FUNCTION selfheal.describe_rules(jsonb, jsonb) IS 'Rules as lines of text, each with what speaks for (+) and against (-) it.';

CREATE VIEW selfheal.review AS
SELECT m.mapping_id, m.schema_id,
       least(coalesce(m.would_heal, 0),
             (SELECT count(*) FROM selfheal.record_group AS g JOIN selfheal.held_record AS h ON h.group_id = g.id
              WHERE g.schema_id = m.schema_id AND g.symptoms IS NOT NULL AND m.status = 'proposed'
                AND (m.drift_id IS NULL OR g.drift_id = m.drift_id))) AS held_rows,
       selfheal.describe_rules(m.rules, m.evidence) AS summary, m.reason, m.origin, m.created_at AS waiting_since,
       m.drift_id, m.rules, coalesce(m.evidence, '[]') AS evidence, m.masked_before AS before, m.masked_after AS after
FROM selfheal.mapping AS m
WHERE m.status = 'proposed'
   OR (m.status = 'active' AND m.approved_by IS NULL AND m.rules @> '[{"to": null}]');
COMMENT ON VIEW selfheal.review IS
    'One row per mapping that waits for a person: proposals, and keys that are being set aside unapproved.';

CREATE FUNCTION selfheal.lock_mapping(mapping_id bigint) RETURNS selfheal.mapping
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    result selfheal.mapping;
BEGIN
    PERFORM selfheal.lock_decisions(m.schema_id) FROM selfheal.mapping AS m WHERE m.mapping_id = mapping_id;
    SELECT * INTO result FROM selfheal.mapping AS m WHERE m.mapping_id = mapping_id FOR UPDATE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'mapping % does not exist', mapping_id
            USING ERRCODE = 'undefined_object', HINT = 'selfheal.review and selfheal.mappings list them.';
    END IF;
    RETURN result;
END
$$;
COMMENT ON FUNCTION selfheal.lock_mapping(bigint) IS 'A mapping, locked against the worker and other reviewers.';

-- An answer that comes after a person's decision must not change it.
CREATE FUNCTION selfheal.take_over_drift(drift_id bigint) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE selfheal.drift AS d SET status = 'invalid', model_asked = true
    WHERE d.drift_id = take_over_drift.drift_id AND d.status <> 'accepted'
$$;
COMMENT ON FUNCTION selfheal.take_over_drift(bigint) IS 'Has a drift examined again after a person''s decision, with no model.';

CREATE FUNCTION @extschema@.heal_approve(mapping_id bigint, reason text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen selfheal.mapping := selfheal.lock_mapping(mapping_id);
BEGIN
    IF chosen.status NOT IN ('proposed', 'active') THEN
        RAISE EXCEPTION 'mapping % is %', chosen.mapping_id, chosen.status
            USING ERRCODE = 'object_not_in_prerequisite_state', DETAIL = coalesce(chosen.reason, 'No reason was given.'),
                  HINT = 'selfheal.review has what waits now. heal_propose() offers the same rules again.';
    ELSIF chosen.approved_by IS NULL THEN
        UPDATE selfheal.mapping AS m SET approved_by = selfheal.actor() WHERE m.mapping_id = chosen.mapping_id;
        PERFORM selfheal.set_mapping_status(chosen.mapping_id, 'active', coalesce(reason, 'approved')),
                selfheal.take_over_drift(chosen.drift_id);
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_approve(bigint, text) IS
    'Makes a proposed mapping live, which releases its held rows, or vouches for one that is live already.';

CREATE FUNCTION @extschema@.heal_reject(mapping_id bigint, reason text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen selfheal.mapping := selfheal.lock_mapping(mapping_id);
BEGIN
    IF chosen.status = 'proposed' THEN
        PERFORM selfheal.set_mapping_status(chosen.mapping_id, 'rejected', coalesce(reason, 'rejected')),
                selfheal.take_over_drift(chosen.drift_id);
    ELSIF chosen.status <> 'rejected' THEN
        RAISE EXCEPTION 'mapping % is %, not proposed', chosen.mapping_id, chosen.status
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'heal_revoke() stops a mapping that is live.';
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_reject(bigint, text) IS 'Turns a proposal down. Its rules are not offered again, and its rows stay held.';

CREATE FUNCTION selfheal.dry_run(schema_id text, rules jsonb,
    OUT would_heal bigint, OUT still_held bigint, OUT before jsonb, OUT after jsonb)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'selfheal_dry_run';
COMMENT ON FUNCTION selfheal.dry_run(text, jsonb) IS 'What rules would do to a schema''s held records.';

CREATE FUNCTION @extschema@.heal_propose(schema_id text, rules jsonb, dry_run boolean DEFAULT false,
    OUT mapping_id bigint, OUT would_heal bigint, OUT still_held bigint, OUT before jsonb, OUT after jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    bare_name text := selfheal.require_schema(schema_id);
    checked   jsonb := selfheal.checked_rules(schema_id, coalesce(rules, '[]'));
BEGIN
    SELECT * INTO would_heal, still_held, before, after FROM selfheal.dry_run(schema_id, checked);
    IF dry_run IS FALSE THEN
        mapping_id := selfheal.add_mapping(bare_name, 'proposed', checked, 'person', 'proposed by ' || selfheal.actor());
        UPDATE selfheal.mapping AS m SET would_heal = would_heal, masked_before = before, masked_after = after
        WHERE m.mapping_id = mapping_id;
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_propose(text, jsonb, boolean) IS
    'Tries your own rules on the held rows and, unless dry_run, puts them up for heal_approve().';

