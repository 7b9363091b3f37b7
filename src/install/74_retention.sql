-- Retention. Each function removes one batch, skips what is locked, and says how much it removed.

CREATE VIEW selfheal.retention AS
SELECT p.schema_id,
       -- An original is found through its log entry, and is of no use without it.
       now() - least(p.keep_originals, p.keep_log, '1000 years') AS originals_before,
       now() - least(p.keep_log, '1000 years') AS log_before
FROM selfheal.policy AS p
UNION ALL
SELECT NULL, now() - interval '30 days', now() - interval '1 year';
COMMENT ON VIEW selfheal.retention IS 'What has expired for each schema, and for what belongs to none.';

CREATE FUNCTION selfheal.sparing_mappings(wanted text) RETURNS bigint[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT DISTINCT m.mapping_id
        FROM selfheal.mapping AS m, jsonb_array_elements(m.rules) AS r (rule)
        WHERE m.schema_id = wanted AND m.activated_at IS NOT NULL AND r.rule -> 'to' = 'null'
          AND NOT EXISTS (SELECT FROM selfheal.mapping AS approved
                          WHERE approved.schema_id = wanted AND approved.approved_by IS NOT NULL
                            AND approved.status <> 'revoked' AND approved.rules @> jsonb_build_array(r.rule)))
$$;
COMMENT ON FUNCTION selfheal.sparing_mappings IS 'The mappings that set a value aside with no approval that still stands.';

CREATE FUNCTION selfheal.prune_originals(expiry selfheal.retention, sparing bigint[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    revoked bigint[] := ARRAY(SELECT m.mapping_id FROM selfheal.mapping AS m
                              WHERE m.mapping_id = ANY (sparing) AND m.status = 'revoked');
    removed bigint;
BEGIN
    DELETE FROM selfheal.original_batch WHERE id = ANY (ARRAY(
        SELECT b.id FROM selfheal.original_batch AS b
        WHERE b.schema_id = expiry.schema_id AND b.stored_at < expiry.originals_before
          AND CASE WHEN NOT b.spared_by && sparing THEN true
                   -- heal_redo() has given each of its records another copy.
                   WHEN b.spared_by && revoked
                   THEN (SELECT e.id FROM selfheal.log_entry AS e
                         WHERE e.id = ANY (b.record_ids) AND e.batch_id = b.id LIMIT 1) IS NULL END
        ORDER BY b.stored_at LIMIT 500 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS removed = ROW_COUNT;

    WITH gone AS (
        DELETE FROM selfheal.record_group WHERE id = ANY (ARRAY(
            SELECT g.id FROM selfheal.drift_sample AS s
            JOIN selfheal.record_group AS g ON g.id = s.group_id
            JOIN selfheal.drift AS d ON d.drift_id = g.drift_id
            -- The drift ends with its samples, so a person first gets a day to see it.
            WHERE g.schema_id = expiry.schema_id AND g.outcome = 'rolled_back'
              AND g.logged_at < least(expiry.originals_before, now() - interval '1 day')
            FOR UPDATE OF g SKIP LOCKED))
        RETURNING id)
    DELETE FROM selfheal.drift_sample AS s USING gone WHERE s.group_id = gone.id;
    PERFORM selfheal.wake_worker() WHERE FOUND;
    RETURN removed;
END
$$;
COMMENT ON FUNCTION selfheal.prune_originals IS 'Removes expired originals and samples.';

CREATE FUNCTION selfheal.prune_log(expiry selfheal.retention, sparing bigint[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    expired bigint[];
BEGIN
    expired := ARRAY(
        SELECT c.id
        FROM (SELECT o.id, sum(o.row_count) OVER (ROWS UNBOUNDED PRECEDING) - o.row_count AS rows_before
              FROM (SELECT g.id, g.row_count FROM selfheal.record_group AS g
                    WHERE g.schema_id = expiry.schema_id AND g.logged_at < expiry.log_before
                      AND coalesce(g.settled_at, g.logged_at) < expiry.log_before
                      -- The worker has yet to sort it into a drift.
                      AND (g.symptoms IS NULL OR g.drift_id IS NOT NULL OR g.logged_at < now() - interval '1 day')
                      AND CASE WHEN g.outcome = 'held'
                               THEN (SELECT h.id FROM selfheal.held_record AS h WHERE h.group_id = g.id LIMIT 1) IS NULL
                               WHEN g.mapping_ids && sparing AND g.changes @> '[{"to": null}]'
                               THEN (SELECT e.id FROM selfheal.log_entry AS e WHERE e.group_id = g.id LIMIT 1) IS NULL
                               ELSE g.outcome <> 'rolled_back' END
                    ORDER BY g.logged_at LIMIT 1000) AS o) AS c
        WHERE c.rows_before < 20000);
    expired := ARRAY(SELECT g.id FROM selfheal.record_group AS g WHERE g.id = ANY (expired) FOR UPDATE SKIP LOCKED);
    IF expired <> '{}' THEN
        PERFORM selfheal.add_counts(array_agg(
            (c.schema_id, c.at, c.source_table, c.outcome, c.row_count, c.cache_hits, c.revoked, c.total_wait,
             c.longest_wait, 0)::selfheal.hourly_count))
        FROM selfheal.group_count AS c WHERE c.group_id = ANY (expired);
        DELETE FROM selfheal.log_entry AS e WHERE e.group_id = ANY (expired);
        DELETE FROM selfheal.record_group AS g WHERE g.id = ANY (expired);
    END IF;
    RETURN cardinality(expired);
END
$$;
COMMENT ON FUNCTION selfheal.prune_log IS 'Removes expired log entries, and keeps their totals.';

CREATE INDEX llm_call_with_values ON selfheal.llm_call (started_at) WHERE sent IS NOT NULL OR answer IS NOT NULL;
CREATE INDEX llm_request_with_values ON selfheal.llm_request (finished_at)
    WHERE envelope IS NOT NULL OR result IS NOT NULL;
CREATE INDEX llm_request_by_end ON selfheal.llm_request (finished_at);
CREATE INDEX audit_by_time ON selfheal.audit (at);

CREATE FUNCTION selfheal.prune_model_work(expiry selfheal.retention) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    open_states constant text[] := '{waiting, calling, needs_review}';
    -- The day's budget counts its calls, and the ladder and the caller need time for an answer.
    calls_before  timestamptz := least(expiry.log_before, now() - interval '24 hours');
    values_before timestamptz := least(expiry.originals_before, now() - interval '1 hour');
    removed bigint;
    costs   selfheal.hourly_count[];
BEGIN
    WITH old_calls AS (
        SELECT c.call_id, c.sent IS NULL AND c.answer IS NULL AS is_expired FROM selfheal.llm_call AS c
        WHERE c.schema_id IS NOT DISTINCT FROM expiry.schema_id
          AND (c.started_at < values_before AND (c.sent IS NOT NULL OR c.answer IS NOT NULL)
               OR c.started_at < calls_before
                  AND NOT EXISTS (SELECT FROM selfheal.llm_request AS r
                                  WHERE r.request_id = c.request_id AND r.status = ANY (open_states)))
        LIMIT 1000 FOR UPDATE SKIP LOCKED
    ), emptied_calls AS (
        UPDATE selfheal.llm_call AS c SET sent = NULL, answer = NULL
        FROM old_calls AS o WHERE c.call_id = o.call_id AND NOT o.is_expired
    ), deleted_calls AS (
        DELETE FROM selfheal.llm_call AS c USING old_calls AS o WHERE c.call_id = o.call_id AND o.is_expired
        RETURNING c.schema_id, c.started_at, c.cost
    ), old_requests AS (
        SELECT r.request_id, r.finished_at < calls_before AS is_expired FROM selfheal.llm_request AS r
        WHERE r.schema_id IS NOT DISTINCT FROM expiry.schema_id AND r.status <> ALL (open_states)
          AND (r.finished_at < calls_before
               OR r.finished_at < values_before AND (r.envelope IS NOT NULL OR r.result IS NOT NULL))
          AND NOT EXISTS (SELECT FROM selfheal.drift AS d WHERE d.drift_id = r.drift_id AND d.status <> 'accepted')
        LIMIT 1000 FOR UPDATE SKIP LOCKED
    ), emptied_requests AS (
        UPDATE selfheal.llm_request AS r SET envelope = NULL, result = NULL
        FROM old_requests AS o WHERE r.request_id = o.request_id AND NOT o.is_expired
    ), deleted_requests AS (
        DELETE FROM selfheal.llm_request AS r USING old_requests AS o WHERE r.request_id = o.request_id AND o.is_expired
    )
    SELECT (SELECT count(*) FROM old_calls) + (SELECT count(*) FROM old_requests),
           array_agg((d.schema_id, d.started_at, '', 'model call', 0, 0, 0, 0, NULL, d.cost)::selfheal.hourly_count)
    INTO removed, costs FROM deleted_calls AS d WHERE d.schema_id IS NOT NULL AND d.cost > 0;
    PERFORM selfheal.add_counts(costs) WHERE costs IS NOT NULL;
    RETURN removed;
END
$$;
COMMENT ON FUNCTION selfheal.prune_model_work IS 'Empties prompts and replies with the originals, and removes their rows with the log.';

CREATE FUNCTION selfheal.prune_decisions(expiry selfheal.retention) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The limits on alerts, and the day's alert about the budget, look back this far.
    older_than timestamptz := least(expiry.log_before, now() - interval '24 hours');
    removed    bigint;
BEGIN
    WITH drifts AS (
        DELETE FROM selfheal.drift WHERE drift_id = ANY (ARRAY(
            SELECT d.drift_id FROM selfheal.drift AS d
            WHERE d.schema_id = expiry.schema_id AND d.status = 'accepted' AND d.first_seen < older_than
              AND d.announced_at < older_than
              AND NOT EXISTS (SELECT FROM selfheal.record_group AS g
                              WHERE g.schema_id = d.schema_id AND g.drift_id = d.drift_id AND g.symptoms IS NOT NULL)
            LIMIT 1000 FOR UPDATE SKIP LOCKED))
        RETURNING 1
    ), audited AS (
        DELETE FROM selfheal.audit WHERE id = ANY (ARRAY(
            SELECT a.id FROM selfheal.audit AS a
            WHERE a.schema_id IS NOT DISTINCT FROM expiry.schema_id AND a.at < older_than
            LIMIT 1000 FOR UPDATE SKIP LOCKED))
        RETURNING 1
    ), alerts AS (
        DELETE FROM selfheal.alert WHERE alert_id = ANY (ARRAY(
            SELECT a.alert_id FROM selfheal.alert AS a
            WHERE a.schema_id IS NOT DISTINCT FROM expiry.schema_id AND a.raised_at < older_than
              AND NOT EXISTS (SELECT FROM selfheal.outbox AS o WHERE o.alert_id = a.alert_id)
            LIMIT 1000 FOR UPDATE SKIP LOCKED))
        RETURNING 1
    )
    SELECT count(*) INTO removed FROM (TABLE drifts UNION ALL TABLE audited UNION ALL TABLE alerts) AS gone;
    RETURN removed;
END
$$;
COMMENT ON FUNCTION selfheal.prune_decisions IS 'Removes drifts that are over, audit entries and alerts with the log.';

CREATE INDEX drift_by_start ON selfheal.drift (schema_id, first_seen);

-- A pass follows each wake-up, and must not cost a transaction for each of thousands of schemas.
CREATE FUNCTION selfheal.schemas_to_prune() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    latest record;
BEGIN
    SELECT max(originals_before) AS originals, max(log_before) AS log INTO latest FROM selfheal.retention;
    RETURN ARRAY(
        SELECT r.schema_id FROM selfheal.retention AS r
        LEFT JOIN (
            SELECT o.schema_id, min(o.at) FILTER (WHERE o.has_values) AS original, min(o.at) AS entry
            FROM (SELECT schema_id, at, false FROM selfheal.audit WHERE at < latest.log
                  UNION ALL
                  SELECT schema_id, raised_at, false FROM selfheal.alert WHERE raised_at < latest.log
                  UNION ALL
                  SELECT schema_id, started_at, false FROM selfheal.llm_call WHERE started_at < latest.log
                  UNION ALL
                  SELECT schema_id, finished_at, false FROM selfheal.llm_request WHERE finished_at < latest.log
                  UNION ALL
                  SELECT schema_id, started_at, true FROM selfheal.llm_call
                  WHERE started_at < latest.originals AND (sent IS NOT NULL OR answer IS NOT NULL)
                  UNION ALL
                  SELECT schema_id, finished_at, true FROM selfheal.llm_request
                  WHERE finished_at < latest.originals AND (envelope IS NOT NULL OR result IS NOT NULL)
                  UNION ALL
                  SELECT g.schema_id, g.logged_at, true
                  FROM selfheal.drift_sample AS s JOIN selfheal.record_group AS g ON g.id = s.group_id
                 ) AS o (schema_id, at, has_values)
            GROUP BY 1) AS oldest USING (schema_id)
        WHERE r.schema_id IS NULL OR oldest.original < r.originals_before OR oldest.entry < r.log_before
           OR (SELECT min(b.stored_at) FROM selfheal.original_batch AS b WHERE b.schema_id = r.schema_id) < r.originals_before
           OR (SELECT min(g.logged_at) FROM selfheal.record_group AS g WHERE g.schema_id = r.schema_id) < r.log_before
           OR (SELECT min(d.first_seen) FROM selfheal.drift AS d WHERE d.schema_id = r.schema_id) < r.log_before);
END
$$;
COMMENT ON FUNCTION selfheal.schemas_to_prune IS 'The schemas that have something old enough to expire, and null for what belongs to none.';

CREATE FUNCTION selfheal.prune(wanted text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    expiry  selfheal.retention := (SELECT r FROM selfheal.retention AS r WHERE r.schema_id IS NOT DISTINCT FROM wanted);
    sparing bigint[] := selfheal.sparing_mappings(wanted);
BEGIN
    IF expiry.log_before IS NULL OR NOT selfheal.lock_counts() THEN
        RETURN 0;
    END IF;
    RETURN selfheal.prune_originals(expiry, sparing) + selfheal.prune_log(expiry, sparing)
           + selfheal.prune_model_work(expiry) + selfheal.prune_decisions(expiry);
END
$$;
COMMENT ON FUNCTION selfheal.prune IS 'Removes one batch of all that has expired for a schema, or for null of what belongs to none.';

CREATE FUNCTION @extschema@.heal_prune() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    bare_name text;
BEGIN
    PERFORM selfheal.lock_counts(wait => true);
    PERFORM selfheal.roll_up_tally(NULL);
    FOREACH bare_name IN ARRAY selfheal.schemas_to_prune() LOOP
        WHILE selfheal.prune(bare_name) > 0 LOOP
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_prune IS 'Applies retention now, in the caller''s transaction. The worker does this by itself.';
