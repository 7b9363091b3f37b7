-- Erasing a person. Nothing here may store the value, or raise an error that quotes it.

CREATE FUNCTION selfheal.mentions(place anyelement, value text) RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 50 AS 'MODULE_PATHNAME', 'selfheal_mentions';
COMMENT ON FUNCTION selfheal.mentions IS 'Whether a text, a jsonb or an array of either has the value as whole words.';

CREATE FUNCTION selfheal.redact(place anyelement, value text) RETURNS anyelement
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'selfheal_redact';
COMMENT ON FUNCTION selfheal.redact IS 'The same with [erased] for each mention in a string or a key.';

CREATE FUNCTION selfheal.can_identify(value text) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'selfheal_can_identify';
COMMENT ON FUNCTION selfheal.can_identify IS 'Whether a value has enough letters and digits to stand for one person.';

-- ANALYZE would copy sample values into pg_statistic, where erasure cannot reach them.
ALTER TABLE selfheal.held_record ALTER ref SET STATISTICS 0, ALTER row_values SET STATISTICS 0,
    ALTER payload SET STATISTICS 0, ALTER raw_text SET STATISTICS 0, ALTER corrected SET STATISTICS 0;
ALTER TABLE selfheal.log_entry ALTER ref SET STATISTICS 0, ALTER row_key SET STATISTICS 0;
ALTER TABLE selfheal.original_batch ALTER payloads SET STATISTICS 0, ALTER raw_texts SET STATISTICS 0;
ALTER TABLE selfheal.drift_sample ALTER payload SET STATISTICS 0;
ALTER TABLE selfheal.llm_request ALTER envelope SET STATISTICS 0, ALTER result SET STATISTICS 0,
    ALTER idempotency_key SET STATISTICS 0;
ALTER TABLE selfheal.llm_call ALTER sent SET STATISTICS 0, ALTER answer SET STATISTICS 0;
ALTER TABLE selfheal.record_group ALTER reason SET STATISTICS 0, ALTER cause SET STATISTICS 0,
    ALTER fields SET STATISTICS 0;
ALTER TABLE selfheal.audit ALTER reason SET STATISTICS 0;

CREATE FUNCTION selfheal.require_erasable(value text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF selfheal.can_identify(value) IS NOT TRUE OR lower(value) IN ('true', 'false', 'null') THEN
        RAISE EXCEPTION 'this value cannot identify one person'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give an email address, a full name or an id: at least three letters or four digits, and at most 1000 bytes.';
    ELSIF EXISTS (
        SELECT FROM selfheal.schema_version AS v,
             LATERAL (SELECT jsonb_path_query(v.document, 'strict $.** ? (@.properties.type() == "object").properties.keyvalue().key')
                      UNION ALL
                      SELECT jsonb_path_query(v.document, 'strict $.** ? (@.required.type() == "array").required[*]')
                      UNION ALL
                      SELECT jsonb_path_query(v.document, 'strict $.** ? (@.enum.type() == "array").enum[*]')
                      UNION ALL
                      SELECT jsonb_path_query(v.document, 'strict $.** ? (exists(@.const)).const')) AS t (term)
        WHERE selfheal.mentions(v.document, value) AND selfheal.mentions(t.term, value)) THEN
        RAISE EXCEPTION 'this value is part of a field''s name or of a fixed value in a schema'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'It would match the payloads of everybody. Give a value that only this person has.';
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE EXCEPTION 'erasure needs a READ COMMITTED transaction'
            USING ERRCODE = 'active_sql_transaction', HINT = 'An older snapshot would miss records that have moved since.';
    END IF;
END
$$;
COMMENT ON FUNCTION selfheal.require_erasable IS 'Raises for a value that would erase far more than one person.';

-- They stay in the log, as discarded and with no original, so that the counts still add up.
CREATE FUNCTION selfheal.erase_held(value text, record_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shrunk bigint[];
BEGIN
    WITH gone AS (
        DELETE FROM selfheal.held_record AS h WHERE h.id = ANY (record_ids) RETURNING h.id, h.group_id, h.ref
    ), moves AS MATERIALIZED (
        SELECT e.group_id, count(*) AS row_count, nextval('selfheal.record_group_id_seq') AS new_id
        FROM gone AS e GROUP BY 1
    ), groups AS (
        INSERT INTO selfheal.record_group (id, schema_id, schema_version, pinned, outcome, row_count, logged_at,
            settled_at, settled_by, reason, loader, source_table, attachment, fields, changes, syntax_fixes,
            mapping_ids, cache_hit, failure_class, cause)
        SELECT m.new_id, g.schema_id, g.schema_version, g.pinned, 'discarded', m.row_count, g.logged_at,
               clock_timestamp(), selfheal.actor(), 'erased', g.loader, g.source_table, g.attachment, g.fields,
               '[]', '{}', '{}', false, g.failure_class, g.cause
        FROM moves AS m JOIN selfheal.record_group AS g ON g.id = m.group_id
    ), entries AS (
        INSERT INTO selfheal.log_entry (id, group_id, batch_id, slot, ref)
        SELECT e.id, m.new_id, 0, 0, CASE WHEN NOT selfheal.mentions(e.ref, value) THEN e.ref END
        FROM gone AS e JOIN moves AS m USING (group_id)
    )
    SELECT array_agg(m.group_id) INTO shrunk FROM moves AS m;
    PERFORM selfheal.advance_groups('{}', shrunk, '{}', '{}', 0, 0);
    -- The review's count of rows may have changed.
    UPDATE selfheal.drift AS d SET decided_revision = 0
    WHERE d.drift_id IN (SELECT g.drift_id FROM selfheal.record_group AS g WHERE g.id = ANY (shrunk));
END
$$;
COMMENT ON FUNCTION selfheal.erase_held IS 'Gives up held records, and keeps nothing of their payloads.';

CREATE FUNCTION selfheal.erase_originals(value text, known_ids bigint[], dry_run boolean) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    erased bigint[];
BEGIN
    WITH hit AS MATERIALIZED (
        SELECT b.id, x.slots, x.record_ids
        FROM (SELECT * FROM selfheal.original_batch AS o
              WHERE selfheal.mentions(o.payloads, value) OR selfheal.mentions(o.raw_texts, value)
                 OR known_ids <> '{}' AND EXISTS (SELECT FROM unnest(o.record_ids) AS r WHERE r = ANY (known_ids))
              OFFSET 0) AS b,
             LATERAL (SELECT array_agg(s.slot) AS slots, array_agg(s.record_id) AS record_ids
                      FROM unnest(b.record_ids, b.payloads, b.raw_texts)
                           WITH ORDINALITY AS s (record_id, payload, raw_text, slot)
                      WHERE selfheal.mentions(s.payload, value) OR selfheal.mentions(s.raw_text, value)
                         OR s.record_id = ANY (known_ids) AND num_nonnulls(s.payload, s.raw_text) > 0) AS x
        WHERE x.slots IS NOT NULL
    ), emptied AS (
        UPDATE selfheal.original_batch AS b
        SET (payloads, raw_texts) = (
            SELECT array_agg(CASE WHEN s.slot <> ALL (hit.slots) THEN s.payload END ORDER BY s.slot),
                   array_agg(CASE WHEN s.slot <> ALL (hit.slots) THEN s.raw_text END ORDER BY s.slot)
            FROM unnest(b.payloads, b.raw_texts) WITH ORDINALITY AS s (payload, raw_text, slot))
        FROM hit WHERE b.id = hit.id AND NOT dry_run
    )
    SELECT array_agg(DISTINCT r) INTO erased FROM hit, unnest(hit.record_ids) AS r;
    RETURN coalesce(erased, '{}');
END
$$;
COMMENT ON FUNCTION selfheal.erase_originals IS 'Empties the originals that mention a value or belong to these records, and lists them.';

CREATE FUNCTION selfheal.erase_model_work(value text, record_ids bigint[], sample_ids bigint[], dry_run boolean,
    OUT requests bigint, OUT calls bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    call_ids    bigint[] := ARRAY(SELECT c.call_id FROM selfheal.llm_call AS c
                                  WHERE selfheal.mentions(c.sent, value) OR selfheal.mentions(c.answer, value));
    request_ids bigint[] := ARRAY(
        SELECT r.request_id FROM selfheal.llm_request AS r
        WHERE selfheal.mentions(r.envelope, value) OR selfheal.mentions(r.result, value)
           OR selfheal.mentions(r.idempotency_key, value) OR r.record_id = ANY (record_ids));
BEGIN
    requests := cardinality(request_ids);
    IF NOT dry_run THEN
        UPDATE selfheal.llm_request AS r
        SET envelope = NULL, result = NULL, idempotency_key = NULL, reason = 'its text was erased',
            status = CASE WHEN r.status IN ('waiting', 'needs_review') THEN 'cancelled' ELSE r.status END,
            finished_at = coalesce(r.finished_at, CASE WHEN r.status <> 'calling' THEN clock_timestamp() END)
        WHERE r.request_id = ANY (request_ids);
    END IF;
    -- A reply may be about the person without naming them, and a drift's prompt may quote their
    -- other values. Which records it quotes is not stored, so any that had arrived by then count.
    call_ids := ARRAY(
        WITH unsolved AS MATERIALIZED (
            SELECT g.schema_id, min(g.logged_at) AS since FROM selfheal.record_group AS g
            WHERE g.outcome <> 'repaired' AND g.id = ANY (sample_ids || ARRAY(
                SELECT h.group_id FROM selfheal.held_record AS h WHERE h.id = ANY (record_ids)
                UNION
                SELECT e.group_id FROM selfheal.log_entry AS e WHERE e.id = ANY (record_ids)))
            GROUP BY 1)
        SELECT c.call_id FROM selfheal.llm_call AS c LEFT JOIN unsolved AS u USING (schema_id)
        WHERE num_nonnulls(c.sent, c.answer) > 0
          AND (c.call_id = ANY (call_ids) OR c.request_id = ANY (request_ids)
               OR c.quotes_records AND c.started_at >= u.since));
    calls := cardinality(call_ids);
    UPDATE selfheal.llm_call AS c SET sent = NULL, answer = NULL WHERE c.call_id = ANY (call_ids) AND NOT dry_run;
END
$$;
COMMENT ON FUNCTION selfheal.erase_model_work IS 'Cancels and empties the requests, prompts and replies about a person.';

CREATE FUNCTION selfheal.rules_without(rules jsonb, value text) RETURNS jsonb
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_agg(CASE WHEN part IS NULL THEN r.rule
                                   ELSE r.rule || jsonb_build_object('convert', part[1] || rest.pairs::text || part[3]) END
                              ORDER BY r.n), '[]')
    FROM jsonb_array_elements(rules) WITH ORDINALITY AS r (rule, n),
         regexp_match(CASE WHEN selfheal.mentions(r.rule -> 'convert', value) THEN r.rule ->> 'convert' END,
                      E'^([^{]*enum: *)(\\{.*\\})([^}]*)$') AS part,
         LATERAL (SELECT jsonb_object_agg(e.key, e.value) AS pairs FROM jsonb_each(part[2]::jsonb) AS e
                  WHERE NOT selfheal.mentions(jsonb_build_object(e.key, e.value), rules_without.value)) AS rest
    WHERE NOT selfheal.mentions(ARRAY[r.rule ->> 'from', r.rule ->> 'to'], rules_without.value)
      AND (part IS NULL OR rest.pairs IS NOT NULL)
$$;
COMMENT ON FUNCTION selfheal.rules_without IS 'Rules less those whose path mentions a value, and less such entries of enum tables.';

-- These hold paths and people's own words. A key that is a person's name can pass for a field's.
CREATE FUNCTION selfheal.erase_notes(value text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    UPDATE selfheal.mapping AS m
    SET rules = selfheal.rules_without(m.rules, value)
    WHERE selfheal.mentions(m.rules, value);
    PERFORM selfheal.set_mapping_status(m.mapping_id, 'expired', 'its rules were erased')
    FROM selfheal.mapping AS m WHERE m.rules = '[]' AND m.status IN ('proposed', 'active');
    UPDATE selfheal.record_group AS g SET changes = selfheal.rules_without(g.changes, value)
    WHERE selfheal.mentions(g.changes, value);

    FOR command IN
        SELECT format('UPDATE selfheal.%I SET %s WHERE %s', t.name,
                      string_agg(format('%1$I = selfheal.redact(%1$I, $1)', c), ', '),
                      string_agg(format('selfheal.mentions(%I, $1)', c), ' OR '))
        FROM (VALUES ('record_group', '{reason, fields, cause, symptoms}'::text[]),
                     ('drift', '{symptoms, cause, opinion, evidence, reason}'),
                     ('mapping', '{evidence, reason, masked_before, masked_after}'),
                     ('held_record', '{note}'), ('profile_part', '{profile}'), ('audit', '{reason}'),
                     ('alert', '{details}'), ('llm_request', '{workflow, reason}'),
                     ('llm_call', '{workflow, reason}')) AS t (name, columns), unnest(t.columns) AS c
        GROUP BY t.name ORDER BY t.name
    LOOP
        EXECUTE command USING value;
    END LOOP;
END
$$;
COMMENT ON FUNCTION selfheal.erase_notes IS 'Takes a value out of rules, causes, reasons and alerts.';

-- With log_min_error_statement, an error or a cancel would log the call, value and all.
CREATE FUNCTION @extschema@.heal_erase(value text, dry_run boolean DEFAULT false,
    OUT originals bigint, OUT held bigint, OUT samples bigint, OUT requests bigint, OUT calls bigint)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic SET jit = off AS $$
DECLARE
    in_use     text[];
    held_ids   bigint[];
    logged_ids bigint[];
    erased_ids bigint[];
    sample_ids bigint[];
BEGIN
    value := regexp_replace(value, E'^\\s+|\\s+$', '', 'g');
    dry_run := dry_run IS NOT FALSE;
    PERFORM selfheal.require_erasable(value);
    -- The server has room for only so many locks.
    in_use := ARRAY(SELECT p.schema_id FROM selfheal.policy AS p
                    WHERE (SELECT g.id FROM selfheal.record_group AS g WHERE g.schema_id = p.schema_id LIMIT 1) IS NOT NULL
                    ORDER BY 1);
    -- From here to the commit no record moves or is copied, so none can slip between two of the searches.
    PERFORM selfheal.pause_release(locked), selfheal.lock_decisions(locked) FROM unnest(in_use) AS locked WHERE NOT dry_run;

    SELECT coalesce(array_agg(h.id), '{}') INTO held_ids FROM selfheal.held_record AS h
    WHERE selfheal.mentions(h.payload, value) OR selfheal.mentions(h.raw_text, value)
       OR selfheal.mentions(h.ref, value) OR selfheal.mentions(h.row_values, value)
       OR selfheal.mentions(h.corrected, value);
    -- A schema's first load may have committed since, and its records are free to move.
    held_ids := ARRAY(SELECT h.id FROM selfheal.held_record AS h JOIN selfheal.record_group AS g ON g.id = h.group_id
                      WHERE h.id = ANY (held_ids) AND g.schema_id = ANY (in_use));
    SELECT coalesce(array_agg(e.id), '{}') INTO logged_ids FROM selfheal.log_entry AS e
    WHERE e.ref IS NOT NULL AND selfheal.mentions(e.ref, value)
       OR e.row_key IS NOT NULL AND selfheal.mentions(e.row_key, value);
    sample_ids := ARRAY(SELECT s.group_id FROM selfheal.drift_sample AS s WHERE selfheal.mentions(s.payload, value));
    erased_ids := selfheal.erase_originals(value, held_ids || logged_ids, dry_run);
    SELECT * INTO requests, calls
    FROM selfheal.erase_model_work(value, held_ids || logged_ids || erased_ids, sample_ids, dry_run);
    originals := cardinality(erased_ids);
    held := cardinality(held_ids);
    samples := cardinality(sample_ids);
    IF dry_run THEN
        RETURN;
    END IF;

    PERFORM selfheal.erase_held(value, held_ids);
    UPDATE selfheal.log_entry AS e SET ref = NULL, row_key = NULL WHERE e.id = ANY (logged_ids);
    DELETE FROM selfheal.drift_sample AS s WHERE s.group_id = ANY (sample_ids);
    DELETE FROM selfheal.record_group AS g WHERE g.id = ANY (sample_ids);
    PERFORM selfheal.erase_notes(value);
    PERFORM selfheal.note('person erased', NULL, format('originals %s, held %s, samples %s, requests %s, calls %s',
                                                        originals, held, samples, requests, calls)),
            selfheal.wake_worker();
END
$$;
COMMENT ON FUNCTION @extschema@.heal_erase IS
    'Removes every payload, prompt and reply that mentions the value, and says how many. The value is not recorded.';
