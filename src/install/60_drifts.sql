-- The worker's bookkeeping of drifts. src/worker/drift.c makes the decisions.

CREATE FUNCTION selfheal.lock_decisions(schema_id text, wait boolean DEFAULT true) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    space integer := 'selfheal.drift'::regclass::oid::integer;
BEGIN
    IF NOT wait THEN
        RETURN pg_try_advisory_xact_lock(space, hashtext(schema_id));
    END IF;
    PERFORM pg_advisory_xact_lock(space, hashtext(schema_id));
    RETURN true;
END
$$;
COMMENT ON FUNCTION selfheal.lock_decisions(text, boolean) IS
    'Takes the lock under which a schema''s drifts and proposals change. Loads never take it.';

CREATE FUNCTION selfheal.schema_ref(g selfheal.record_group) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN g.pinned THEN g.schema_id || '@' || g.schema_version ELSE g.schema_id END
$$;
COMMENT ON FUNCTION selfheal.schema_ref(selfheal.record_group) IS 'The schema_id as the group''s load gave it.';

CREATE VIEW selfheal.unexamined_group AS
SELECT g.id, g.schema_id FROM selfheal.record_group AS g
WHERE g.symptoms IS NOT NULL AND g.drift_id IS NULL AND g.failure_class IS NOT NULL;
COMMENT ON VIEW selfheal.unexamined_group IS 'Groups with symptoms that are in no drift yet.';

CREATE VIEW selfheal.due_drift AS
SELECT d.drift_id, d.schema_id FROM selfheal.drift AS d
WHERE d.status <> 'accepted' AND d.status <> 'repair_requested'
  AND (d.status = 'invalid'
       OR d.decided_revision <> selfheal.current_revision(d.schema_id)
       OR d.row_count > 2 * d.decided_rows
       OR (d.wants_model AND NOT d.model_asked AND (selfheal.worker_state()).preloaded
           AND selfheal.can_ask_model(d.schema_id))
       OR NOT EXISTS (SELECT FROM selfheal.record_group AS g
                      WHERE g.schema_id = d.schema_id AND g.drift_id = d.drift_id AND g.symptoms IS NOT NULL));
COMMENT ON VIEW selfheal.due_drift IS 'Drifts that are new, or of which something has changed since they were decided.';

CREATE FUNCTION selfheal.schemas_with_drift_work() RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT u.schema_id FROM selfheal.unexamined_group AS u GROUP BY 1
                 UNION SELECT d.schema_id FROM selfheal.due_drift AS d;
END
$$;
COMMENT ON FUNCTION selfheal.schemas_with_drift_work() IS 'Schemas with groups to sort or drifts to decide.';

CREATE FUNCTION selfheal.open_drift(group_id bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    opened selfheal.drift;
BEGIN
    INSERT INTO selfheal.drift (schema_id, schema_ref, status, symptoms, failure_class, cause, first_seen, sample_groups)
    SELECT g.schema_id, selfheal.schema_ref(g), 'invalid', '{}', g.failure_class, g.cause, g.logged_at, '{}'
    FROM selfheal.record_group AS g WHERE g.id = group_id
    RETURNING * INTO opened;
    PERFORM selfheal.note('drift invalid', opened.schema_id, opened.cause, drift_id => opened.drift_id);
    RETURN opened.drift_id;
END
$$;
COMMENT ON FUNCTION selfheal.open_drift(bigint) IS 'Starts a drift with the cause of its first group.';

CREATE FUNCTION selfheal.add_to_drift(drift_id bigint, groups bigint[], new_symptoms text[], samples bigint[])
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH added AS (UPDATE selfheal.record_group AS g SET drift_id = add_to_drift.drift_id
                   WHERE g.id = ANY (groups) RETURNING g.row_count)
    UPDATE selfheal.drift AS d
    SET symptoms = ARRAY(SELECT s FROM unnest(d.symptoms || new_symptoms) AS s ORDER BY s COLLATE "C"),
        sample_groups = (d.sample_groups || samples)[1:100],
        row_count = d.row_count + (SELECT sum(a.row_count) FROM added AS a),
        decided_revision = CASE WHEN new_symptoms = '{}' THEN d.decided_revision ELSE 0 END
    WHERE d.drift_id = add_to_drift.drift_id
$$;
COMMENT ON FUNCTION selfheal.add_to_drift(bigint, bigint[], text[], bigint[]) IS 'Adds groups to a drift.';

CREATE FUNCTION selfheal.drift_payloads(drift_id bigint) RETURNS TABLE (payload jsonb, raw_text text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH chosen AS MATERIALIZED (
        SELECT g.id, 150 / count(*) OVER () + 1 AS share
        FROM selfheal.drift AS d,
             LATERAL (SELECT s.id FROM selfheal.record_group AS s
                      WHERE s.id = ANY (d.sample_groups) AND s.symptoms IS NOT NULL
                      UNION
                      (SELECT s.id FROM selfheal.record_group AS s
                       WHERE s.schema_id = d.schema_id AND s.drift_id = d.drift_id AND s.symptoms IS NOT NULL
                       ORDER BY s.id DESC LIMIT 50)) AS g
        WHERE d.drift_id = drift_payloads.drift_id
    ), records AS (
        -- Each group in turn, so that every symptom is seen before any group is seen twice.
        SELECT r.*, row_number() OVER (PARTITION BY c.id) AS turn, c.id AS group_id
        FROM chosen AS c,
             LATERAL ((SELECT h.id AS record_id FROM selfheal.held_record AS h WHERE h.group_id = c.id LIMIT c.share)
                      UNION ALL
                      (SELECT e.id FROM selfheal.log_entry AS e WHERE e.group_id = c.id LIMIT c.share)
                      UNION ALL
                      SELECT NULL FROM selfheal.drift_sample AS s WHERE s.group_id = c.id) AS r
        ORDER BY turn, c.id LIMIT 150
    )
    SELECT coalesce((SELECT o.payload FROM selfheal.originals AS o WHERE o.id = r.record_id),
                    (SELECT s.payload FROM selfheal.drift_sample AS s WHERE s.group_id = r.group_id)),
           (SELECT o.raw_text FROM selfheal.originals AS o WHERE o.id = r.record_id)
    FROM records AS r
$$;
COMMENT ON FUNCTION selfheal.drift_payloads(bigint) IS 'Sample payloads that between them show all of a drift.';

CREATE FUNCTION selfheal.set_drift_status(drift_id bigint, status text, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    before selfheal.drift;
BEGIN
    SELECT * INTO STRICT before FROM selfheal.drift AS d WHERE d.drift_id = drift_id;
    UPDATE selfheal.drift AS d
    SET status = status, reason = reason, model_asked = d.model_asked OR status = 'repair_requested',
        decided_revision = CASE WHEN before.status = 'repair_requested' THEN d.decided_revision
                                ELSE selfheal.current_revision(d.schema_id) END,
        decided_rows = d.row_count, wants_model = d.wants_model AND before.status = 'repair_requested'
    WHERE d.drift_id = drift_id;
    IF status <> before.status THEN
        PERFORM selfheal.note('drift ' || status, before.schema_id, reason, drift_id => drift_id), selfheal.wake_worker();
    END IF;
    IF status = 'accepted' THEN
        PERFORM selfheal.set_mapping_status(m.mapping_id, 'expired', 'its drift is over')
        FROM selfheal.mapping AS m WHERE m.schema_id = before.schema_id AND m.drift_id = drift_id AND m.status = 'proposed';
        WITH dropped AS (DELETE FROM selfheal.record_group AS g
                         WHERE g.schema_id = before.schema_id AND g.drift_id = drift_id
                           AND g.symptoms IS NOT NULL AND g.outcome = 'rolled_back' RETURNING g.id)
        DELETE FROM selfheal.drift_sample AS s USING dropped WHERE s.group_id = dropped.id;
        -- What its mapping left held is sorted into a new drift.
        UPDATE selfheal.record_group AS g SET drift_id = NULL
        WHERE g.schema_id = before.schema_id AND g.drift_id = drift_id AND g.symptoms IS NOT NULL
          AND g.outcome = 'held' AND NOT g.on_request
          AND EXISTS (SELECT FROM selfheal.mapping AS m WHERE m.schema_id = before.schema_id
                      AND m.drift_id = drift_id AND m.status = 'active');
    END IF;
END
$$;
COMMENT ON FUNCTION selfheal.set_drift_status(bigint, text, text) IS 'Changes a drift''s state, and audits it.';

CREATE FUNCTION selfheal.record_decision(drift_id bigint, status text, reason text, rules jsonb, evidence jsonb,
    opinion jsonb, wants_model boolean, would_heal bigint, masked_before jsonb, masked_after jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    bare_name text := (SELECT d.schema_id FROM selfheal.drift AS d WHERE d.drift_id = drift_id);
    origin    text := CASE WHEN jsonb_array_length(opinion -> 'rules') > 0 THEN 'model' ELSE 'matcher' END;
    offered   selfheal.mapping;
    chosen    bigint;
BEGIN
    SELECT * INTO offered FROM selfheal.mapping AS m
    WHERE m.schema_id = bare_name AND m.drift_id = drift_id AND m.status = 'proposed';
    -- The rules behind a mapping_id never change: someone may be about to approve what they read.
    IF offered.rules @> rules AND offered.rules <@ rules THEN
        chosen := offered.mapping_id;
    ELSE
        PERFORM selfheal.set_mapping_status(offered.mapping_id, 'expired', 'its drift was examined again')
        WHERE offered.mapping_id IS NOT NULL;
        IF rules IS NOT NULL THEN
            chosen := selfheal.add_mapping(bare_name, 'proposed', rules, origin, reason, evidence, drift_id);
        END IF;
    END IF;
    UPDATE selfheal.mapping AS m
    SET evidence = evidence, origin = origin, reason = reason, would_heal = would_heal,
        masked_before = masked_before, masked_after = masked_after
    WHERE m.mapping_id = chosen;
    IF status = 'accepted' AND chosen IS NOT NULL THEN
        PERFORM selfheal.set_mapping_status(chosen, 'active', reason);
        -- The drift ends once its rows have been released.
        status := 'invalid';
    END IF;
    PERFORM selfheal.set_drift_status(drift_id, status, reason);
    UPDATE selfheal.drift AS d
    SET evidence = evidence, opinion = opinion, wants_model = wants_model,
        decided_revision = selfheal.current_revision(bare_name)
    WHERE d.drift_id = drift_id;
END
$$;
COMMENT ON FUNCTION selfheal.record_decision(bigint, text, text, jsonb, jsonb, jsonb, boolean, bigint, jsonb, jsonb) IS
    'Stores what the worker made of a drift: its state, and its mapping, proposed or live.';

CREATE FUNCTION selfheal.store_rollback_sample(schema_id text, version text, pinned boolean, failure_class text,
    cause text, fields text[], symptoms text[], payload jsonb)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH added AS (
        INSERT INTO selfheal.record_group (schema_id, schema_version, pinned, outcome, row_count, logged_at, loader,
            fields, changes, syntax_fixes, mapping_ids, cache_hit, failure_class, cause, symptoms)
        SELECT schema_id, version, pinned, 'rolled_back', 0, now(), selfheal.actor(),
               fields, '[]', '{}', '{}', false, failure_class, cause, symptoms
        -- Only these bound the samples that a load can leave by failing over and over.
        WHERE (SELECT count(*) FROM selfheal.drift_sample) < 1000
          AND NOT EXISTS (SELECT FROM selfheal.drift AS d
                          WHERE d.schema_id = store_rollback_sample.schema_id AND d.status <> 'accepted'
                            AND d.symptoms @> store_rollback_sample.symptoms)
        RETURNING id)
    INSERT INTO selfheal.drift_sample SELECT added.id, payload FROM added
$$;
COMMENT ON FUNCTION selfheal.store_rollback_sample(text, text, boolean, text, text, text[], text[], jsonb) IS
    'Keeps a payload from a load that rolled back, if it shows a drift that is not known yet.';

CREATE VIEW selfheal.drifts AS
SELECT d.drift_id, d.schema_id, d.status, d.failure_class, d.cause, d.reason, d.first_seen, d.row_count AS rows_seen,
       (SELECT count(*) FROM selfheal.record_group AS g JOIN selfheal.held_record AS h ON h.group_id = g.id
        WHERE g.schema_id = d.schema_id AND g.drift_id = d.drift_id AND g.symptoms IS NOT NULL) AS held_rows,
       (SELECT max(m.mapping_id) FROM selfheal.mapping AS m
        WHERE m.schema_id = d.schema_id AND m.drift_id = d.drift_id AND m.status <> 'expired') AS mapping_id,
       d.symptoms, d.evidence, d.model_asked
FROM selfheal.drift AS d;
COMMENT ON VIEW selfheal.drifts IS 'One row per change in a feed, with or without a mapping to offer.';

