-- The model queue from SQL: structured output, extraction, and probes.

CREATE FUNCTION selfheal.check_request_size(envelope jsonb) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'selfheal_check_request_size';
COMMENT ON FUNCTION selfheal.check_request_size IS 'Raises for a request that is past the limit.';

CREATE FUNCTION selfheal.require_models_allowed(schema_id text, with_values boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rules selfheal.policy := (SELECT policy FROM selfheal.policy WHERE policy.schema_id = $1);
BEGIN
    IF NOT rules.allow_models THEN
        RAISE EXCEPTION 'the policy of schema "%" forbids models', schema_id
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'heal_configure(schema_id, allow_models => true) allows them.';
    ELSIF with_values AND NOT rules.send_values THEN
        RAISE EXCEPTION 'the policy of schema "%" forbids sending values to a model', schema_id
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'heal_configure(schema_id, send_values => true) allows it.';
    END IF;
END
$$;
COMMENT ON FUNCTION selfheal.require_models_allowed IS 'Raises unless a schema''s policy allows it.';

CREATE FUNCTION selfheal.enqueue(kind text, schema_id text, schema_version text, envelope jsonb,
                                 record_id bigint DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    queued selfheal.llm_request;
BEGIN
    PERFORM selfheal.check_request_size($4), selfheal.require_models_allowed($2, $1 = 'extract');
    IF NOT (selfheal.worker_state()).preloaded THEN
        RAISE EXCEPTION 'there is no worker to ask a model'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Add selfheal to shared_preload_libraries, and restart the server.';
    ELSIF NOT EXISTS (SELECT FROM selfheal.models) THEN
        RAISE EXCEPTION 'there is no model to ask'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Call heal_add_model().';
    END IF;

    INSERT INTO selfheal.llm_request (kind, schema_id, schema_version, envelope, record_id,
                                      workflow, risk, requested_by, idempotency_key)
    VALUES ($1, $2, $3, $4, $5, coalesce($4 ->> 'workflow', $1), coalesce($4 ->> 'risk', 'low'),
            selfheal.actor(), $4 ->> 'idempotency_key')
    ON CONFLICT (requested_by, idempotency_key) DO NOTHING
    RETURNING * INTO queued;
    IF FOUND THEN
        PERFORM selfheal.wake_worker();
        RETURN queued.request_id;
    END IF;

    SELECT * INTO STRICT queued FROM selfheal.llm_request
    WHERE requested_by = selfheal.actor() AND idempotency_key = $4 ->> 'idempotency_key';
    IF queued.envelope <> $4 THEN
        RAISE EXCEPTION 'request % has the same idempotency key and another envelope',
            queued.request_id
            USING ERRCODE = 'unique_violation', HINT = 'Give each distinct request its own key.';
    END IF;
    RETURN queued.request_id;
END
$$;
COMMENT ON FUNCTION selfheal.enqueue IS 'Queues a request, once for each idempotency key.';

CREATE FUNCTION @extschema@.heal_request(envelope jsonb) RETURNS bigint
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'heal_request';
COMMENT ON FUNCTION @extschema@.heal_request IS
    'Queues a question for a model, and returns the request_id to give to heal_result().';

CREATE FUNCTION @extschema@.heal_result(request_id bigint, timeout interval DEFAULT '5 minutes',
                                        OUT status text, OUT result jsonb, OUT reason text)
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + timeout;
    pause    float8 := 0.005;
    request  record;
BEGIN
    LOOP
        SELECT r.kind, r.status, r.result, r.reason, r.deferred, r.requested_xid INTO request
        FROM selfheal.llm_request AS r
        WHERE r.request_id = $1
          AND (r.requested_by = selfheal.actor()
               OR has_table_privilege(selfheal.actor(), 'selfheal.llm_prompts', 'SELECT'));
        IF NOT FOUND THEN
            RAISE EXCEPTION 'you have no request %', request_id
                USING ERRCODE = 'undefined_object', HINT = 'selfheal.llm_queue lists the requests.';
        END IF;
        EXIT WHEN request.status NOT IN ('waiting', 'calling') OR request.deferred
            OR clock_timestamp() >= deadline;
        IF request.requested_xid = pg_current_xact_id_if_assigned()
           OR current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
            RAISE EXCEPTION 'this transaction can never see the result of request %', request_id
                USING ERRCODE = 'active_sql_transaction',
                      HINT = 'Commit the request first, and wait in a READ COMMITTED transaction.';
        END IF;
        PERFORM pg_sleep(pause);
        pause := least(pause * 1.5, 0.1);
    END LOOP;
    status := request.status;
    result := CASE WHEN status = 'accepted' THEN request.result END;
    reason := coalesce(request.reason, CASE WHEN status = 'accepted' AND result IS NULL AND request.kind <> 'drift'
                                            THEN 'its result has expired' END);
END
$$;
COMMENT ON FUNCTION @extschema@.heal_result IS
    'Waits while an answer is expected soon. The result is NULL unless the status is accepted.';

CREATE FUNCTION selfheal.enqueue_extraction(raw text, schema_id text, record_id bigint)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bare_name text := selfheal.require_schema(schema_id);
BEGIN
    IF raw !~ E'\\S' THEN
        RAISE EXCEPTION 'there is no text to extract a record from'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Leave out texts that are blank.';
    END IF;
    RETURN selfheal.enqueue('extract', bare_name, selfheal.version_to_ask(schema_id),
                            jsonb_build_object('source', raw), record_id);
END
$$;
COMMENT ON FUNCTION selfheal.enqueue_extraction IS 'Queues a text for extraction.';

CREATE FUNCTION @extschema@.heal_extract(raw text, schema_id text) RETURNS bigint
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'heal_extract';
COMMENT ON FUNCTION @extschema@.heal_extract(text, text) IS
    'Asks a model for the record in a text, which then waits for review. Returns the request_id.';

CREATE FUNCTION @extschema@.heal_extract_held(record_id bigint) RETURNS bigint
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held record;
BEGIN
    SELECT h.raw_text, selfheal.schema_ref(g) AS schema_ref INTO held
    FROM selfheal.held_record AS h JOIN selfheal.record_group AS g ON g.id = h.group_id
    WHERE h.id = record_id AND h.raw_text IS NOT NULL;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'record % is not a held text', record_id
            USING ERRCODE = 'undefined_object',
                  HINT = 'Take an id from selfheal.held whose failure_class is syntax.';
    END IF;
    RETURN coalesce((SELECT min(r.request_id) FROM selfheal.llm_request AS r
                     WHERE r.record_id = $1 AND r.status IN ('waiting', 'calling', 'needs_review')),
                    selfheal.enqueue_extraction(held.raw_text, held.schema_ref, record_id));
END
$$;
COMMENT ON FUNCTION @extschema@.heal_extract_held IS
    'heal_extract() for a held text. Approving its record releases the held row.';

CREATE FUNCTION selfheal.review_extraction(request_id bigint, verdict text, reason text)
RETURNS selfheal.llm_request LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reviewed selfheal.llm_request;
BEGIN
    UPDATE selfheal.llm_request AS r SET status = verdict, reason = $3, reviewed_by = selfheal.actor()
    WHERE r.request_id = $1 AND r.status = 'needs_review'
      AND (r.result IS NOT NULL OR verdict = 'rejected')
    RETURNING * INTO reviewed;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'request % has no record that waits for review', request_id
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'selfheal.extractions shows each extraction''s status.';
    END IF;
    PERFORM selfheal.note('extraction ' || verdict, reviewed.schema_id,
                          concat_ws(': ', 'request ' || request_id, reason),
                          record_id => reviewed.record_id);
    RETURN reviewed;
END
$$;
COMMENT ON FUNCTION selfheal.review_extraction IS 'Stores a person''s verdict on an extraction.';

CREATE FUNCTION @extschema@.heal_approve_extraction(request_id bigint, reason text DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    approved selfheal.llm_request := selfheal.review_extraction(request_id, 'accepted', reason);
BEGIN
    IF approved.record_id IS NOT NULL THEN
        PERFORM @extschema@.heal_correct(approved.record_id, approved.result);
    END IF;
    RETURN approved.result;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_approve_extraction IS
    'Accepts and returns an extracted record. It takes the place of the held text, if there is one.';

CREATE FUNCTION @extschema@.heal_reject_extraction(request_id bigint, reason text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM selfheal.review_extraction(request_id, 'rejected', reason);
END
$$;
COMMENT ON FUNCTION @extschema@.heal_reject_extraction IS
    'Turns an extracted record down. A held text stays held.';

CREATE FUNCTION @extschema@.heal_probe_model(name text)
RETURNS TABLE (model text, mode text, works boolean, problem text)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'heal_probe_model';
COMMENT ON FUNCTION @extschema@.heal_probe_model IS
    'Calls a model once in each mode, and stores what works in the capability matrix.';

CREATE FUNCTION @extschema@.heal_probe_schema(schema_id text, make_calls boolean DEFAULT true)
RETURNS TABLE (model text, mode text, works boolean, problem text)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'heal_probe_schema';
COMMENT ON FUNCTION @extschema@.heal_probe_schema IS
    'Goes down the ladder of every enabled model with a schema, as far as the first mode that works.';

