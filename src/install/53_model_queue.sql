-- The worker's side of the model queue.

CREATE FUNCTION selfheal.cost_of(model selfheal.llm_model, input_tokens bigint, output_tokens bigint)
RETURNS numeric LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT trim_scale((coalesce($1.input_price, $1.output_price) * $2
                       + coalesce($1.output_price, $1.input_price) * $3) * 0.000001)
$$;
COMMENT ON FUNCTION selfheal.cost_of IS 'The cost of a call; NULL for a model without prices.';

CREATE FUNCTION selfheal.end_of_patience() RETURNS timestamptz
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT clock_timestamp() + interval '15 s'
$$;
COMMENT ON FUNCTION selfheal.end_of_patience IS
    'Until when retries that begin now keep heal_wait() and a drift''s review waiting.';

CREATE FUNCTION selfheal.version_to_ask(schema_ref text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(substring($1 FROM '@(.*)'),
                    (SELECT version FROM selfheal.schema_version WHERE schema_id = $1
                     ORDER BY ordinal DESC LIMIT 1))
$$;
COMMENT ON FUNCTION selfheal.version_to_ask IS
    'The version that a schema_id means now. A request keeps it, unless it is about a drift.';

CREATE FUNCTION selfheal.drift_is_undecided(drift_id bigint) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM selfheal.drift
        WHERE drift.drift_id = $1 AND status <> 'accepted'
          AND (status = 'repair_requested' OR NOT EXISTS (
              SELECT FROM selfheal.mapping
              WHERE mapping.schema_id = drift.schema_id AND mapping.drift_id = $1
                AND (mapping.status IN ('rejected', 'revoked') OR origin = 'person'))))
$$;
COMMENT ON FUNCTION selfheal.drift_is_undecided IS
    'Whether a model''s answer could still help: the drift is open and no person has ruled on it.';

CREATE FUNCTION selfheal.why_obsolete(request selfheal.llm_request) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN $1.schema_id IS NOT NULL AND allow_models IS NOT TRUE
            THEN 'the schema''s policy forbids models'
        WHEN $1.kind = 'extract' AND NOT send_values
            THEN 'the schema''s policy forbids sending values'
        WHEN $1.kind <> 'drift' AND $1.envelope IS NULL THEN 'its text was erased'
        WHEN $1.kind = 'drift' AND NOT selfheal.drift_is_undecided($1.drift_id)
            THEN 'its drift was decided meanwhile'
    END
    FROM (SELECT) AS one LEFT JOIN selfheal.policy ON schema_id = $1.schema_id
$$;
COMMENT ON FUNCTION selfheal.why_obsolete IS 'Why a request must no longer be asked, or NULL.';

CREATE FUNCTION selfheal.tend_model_queue(
    in_flight bigint[], this_epoch bigint, OUT room bigint, OUT due_at timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    budget selfheal.llm_budget;
    first_due timestamptz;
    last_minute record;
BEGIN
    room := 0;
    due_at := 'infinity';
    IF NOT EXISTS (SELECT FROM selfheal.llm_request WHERE status IN ('waiting', 'calling'))
       AND NOT EXISTS (SELECT FROM selfheal.drift WHERE status = 'repair_requested') THEN
        RETURN;
    END IF;

    INSERT INTO selfheal.llm_request (kind, schema_id, schema_version, drift_id, workflow,
                                      requested_by)
    SELECT 'drift', schema_id, selfheal.version_to_ask(schema_ref), drift_id, 'drift',
           selfheal.actor()
    FROM selfheal.drift
    WHERE status = 'repair_requested'
      AND NOT EXISTS (SELECT FROM selfheal.llm_request WHERE llm_request.drift_id = drift.drift_id)
    ORDER BY drift_id;

    -- In a restored copy, the call was the original database's to finish.
    WITH lost AS (
        UPDATE selfheal.llm_call
        SET outcome = 'interrupted',
            reason = CASE WHEN xid_epoch = this_epoch THEN 'the worker stopped during the call'
                          ELSE 'the database was copied during the call' END
        WHERE outcome = 'calling' AND call_id <> ALL (in_flight)
          AND request_id IN (SELECT request_id FROM selfheal.llm_request WHERE status = 'calling')
        RETURNING request_id, reason, xid_epoch = this_epoch AS is_ours)
    UPDATE selfheal.llm_request
    SET status = CASE WHEN is_ours THEN 'waiting' ELSE 'failed' END, reason = lost.reason,
        finished_at = CASE WHEN NOT is_ours THEN clock_timestamp() END
    FROM lost WHERE lost.request_id = llm_request.request_id;

    -- A change of models cannot see a request that is put off before it commits.
    IF (SELECT min(models_seen) FROM selfheal.llm_request WHERE status = 'waiting')
       < (SELECT count(*) FROM selfheal.llm_model) THEN
        PERFORM selfheal.reconsider_model_work();
    END IF;

    SELECT min(due_at) INTO first_due FROM selfheal.llm_request WHERE status = 'waiting';
    IF first_due IS NULL THEN
        RETURN;
    END IF;

    SELECT * INTO budget FROM selfheal.llm_budget;
    IF budget.obstacle IS NOT NULL THEN
        UPDATE selfheal.llm_request SET deferred = true, reason = budget.obstacle
        WHERE request_id IN (SELECT request_id FROM selfheal.llm_request
                             WHERE status = 'waiting' AND NOT deferred FOR UPDATE SKIP LOCKED);
        due_at := CASE WHEN budget.paused THEN 'infinity' ELSE budget.renewed_at END;
        RETURN;
    END IF;

    SELECT count(*) AS calls, min(started_at) + interval '1 min' AS frees_at INTO last_minute
    FROM selfheal.llm_call WHERE started_at > statement_timestamp() - interval '1 min' AND was_sent;
    room := budget.calls_in_flight - cardinality(in_flight);
    due_at := greatest(first_due, CASE WHEN last_minute.calls >= budget.calls_per_minute
                                       THEN last_minute.frees_at END);
END
$$;
COMMENT ON FUNCTION selfheal.tend_model_queue IS
    'Queues drifts, recovers lost calls, and says when the limits allow the next call.';

CREATE FUNCTION selfheal.follow_up_call(call_id bigint, retry_after interval) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ended record;
BEGIN
    SELECT request_id, model_name, model_version, started_at, was_sent, outcome, reason INTO ended
    FROM selfheal.llm_call WHERE llm_call.call_id = follow_up_call.call_id;
    IF ended.request_id IS NULL THEN
        RETURN; -- a probe, whose transaction must hold no lock that the worker needs
    END IF;

    PERFORM selfheal.wake_worker(); -- an outage or a spent budget is alerted at once
    UPDATE selfheal.llm_request SET status = 'waiting', reason = ended.reason
    WHERE request_id = ended.request_id AND status = 'calling';

    IF ended.outcome IN ('unavailable', 'rate_limited', 'unreachable', 'denied') THEN
        -- Calls that were in flight together count as one failure.
        INSERT INTO selfheal.llm_outage AS outage
        VALUES (ended.model_name, ended.model_version, 1, clock_timestamp(), clock_timestamp(),
                '-infinity', ended.reason)
        ON CONFLICT (name, version) DO UPDATE
        SET failures = outage.failures + 1, failed_at = excluded.failed_at,
            problem = excluded.problem
        WHERE outage.failed_at < ended.started_at OR ended.outcome = 'denied';

        UPDATE selfheal.llm_outage
        SET resume_at = greatest(
            resume_at, clock_timestamp() + retry_after,
            clock_timestamp() + least(interval '0.5 s' * 3 ^ least(failures - 1, 10), '30 min')
                                * (1 - random() / 4),
            CASE WHEN ended.outcome = 'denied' THEN timestamptz 'infinity' END)
        WHERE name = ended.model_name AND version = ended.model_version;
    ELSIF ended.was_sent THEN
        DELETE FROM selfheal.llm_outage
        WHERE name = ended.model_name AND failed_at < ended.started_at;
    END IF;
END
$$;
COMMENT ON FUNCTION selfheal.follow_up_call IS
    'Gives a call''s request back to the queue, and lets a failing model rest.';

