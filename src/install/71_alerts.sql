-- What people are told, and when. Alerts name schemas, tables and paths, and never a value.

CREATE TABLE selfheal.alert (
    alert_id   bigserial PRIMARY KEY,
    raised_at  timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    kind       text NOT NULL CHECK (kind IN ('drift', 'mapping', 'models', 'budget', 'summary', 'digest')),
    title      text NOT NULL, -- our own words only: Slack reads it as markup
    details    text NOT NULL,
    next_sql   text NOT NULL,
    schema_id  text,
    drift_id   bigint,
    mapping_id bigint,
    model_name text,
    records    bigint,
    route      text NOT NULL CHECK (route IN ('notify only', 'slack', 'summary')),
    sent_at    timestamptz,
    problem    text
);
CREATE INDEX alert_by_time ON selfheal.alert (raised_at);
COMMENT ON TABLE selfheal.alert IS 'Every alert and digest. Read selfheal.alerts instead.';

CREATE TABLE selfheal.outbox (
    alert_id   bigint PRIMARY KEY,
    parts_sent integer NOT NULL DEFAULT 0,
    attempts   integer NOT NULL DEFAULT 0
);
COMMENT ON TABLE selfheal.outbox IS 'Alerts that have yet to reach Slack, alone or in a summary.';

SELECT pg_catalog.pg_extension_config_dump('selfheal.alert', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.alert_alert_id_seq', '');
-- They are the original database's to send, and not a restored copy's.
SELECT pg_catalog.pg_extension_config_dump('selfheal.outbox', 'WHERE false');

CREATE INDEX drift_unannounced ON selfheal.drift (drift_id) WHERE announced_at IS NULL;
CREATE INDEX mapping_unannounced ON selfheal.mapping (mapping_id) WHERE announced_at IS NULL AND origin = 'load';

CREATE VIEW selfheal.alerts AS
SELECT a.alert_id, a.raised_at, a.kind, a.title, a.details, a.next_sql, a.schema_id, a.drift_id,
       a.mapping_id, a.records,
       CASE WHEN o.alert_id IS NOT NULL THEN 'waiting'
            WHEN a.sent_at IS NOT NULL THEN 'sent'
            WHEN a.route = 'summary' THEN 'in a summary'
            WHEN a.problem IS NOT NULL THEN 'failed'
            ELSE 'notify only' END AS delivery,
       a.sent_at, o.attempts, a.problem
FROM selfheal.alert AS a LEFT JOIN selfheal.outbox AS o USING (alert_id);
COMMENT ON VIEW selfheal.alerts IS 'One row per alert or digest, and whether it has reached Slack.';

CREATE FUNCTION selfheal.alert_settings(OUT has_webhook boolean, OUT digest_day integer,
    OUT digest_hour integer, OUT digest_timezone text, OUT digest_threshold integer)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'selfheal_alert_settings';
COMMENT ON FUNCTION selfheal.alert_settings IS 'The settings, also where the library was not loaded yet. Monday is 1; 0 is off.';

CREATE FUNCTION selfheal.one_line(words text, most integer) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT regexp_replace(left(words, most), E'[\u0001-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]', ' ', 'g')
           || CASE WHEN length(words) > most THEN '...' ELSE '' END
$$;
COMMENT ON FUNCTION selfheal.one_line IS 'Other people''s text, cut short, and unable to pass for a line of ours.';

CREATE FUNCTION selfheal.counted(number numeric, noun text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT number || ' ' || noun || CASE WHEN number = 1 THEN '' ELSE 's' END
$$;
COMMENT ON FUNCTION selfheal.counted IS 'As in "1 row" and "2 rows".';

CREATE FUNCTION selfheal.rules_in_brief(rules jsonb) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    -- A table of enum values is made of payload values.
    SELECT string_agg('  ' || selfheal.one_line(selfheal.describe_rules(jsonb_build_array(
                          r.rule || jsonb_build_object('convert', regexp_replace(r.rule ->> 'convert', 'enum:.*', 'enum')))),
                          300), E'\n' ORDER BY r.n)
           || CASE WHEN jsonb_array_length(rules) > 20 THEN format(E'\n  and %s more', jsonb_array_length(rules) - 20)
                   ELSE '' END
    FROM jsonb_array_elements(rules) WITH ORDINALITY AS r (rule, n) WHERE r.n <= 20
$$;
COMMENT ON FUNCTION selfheal.rules_in_brief IS 'The first rules, a line each, for an alert.';

CREATE FUNCTION selfheal.route_for(kind text, schema_id text) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN NOT (selfheal.alert_settings()).has_webhook THEN 'notify only'
                WHEN $1 NOT IN ('drift', 'mapping') THEN 'slack'
                WHEN count(*) >= 30 OR count(*) FILTER (WHERE a.schema_id = $2) >= 10
                     OR EXISTS (SELECT FROM selfheal.outbox JOIN selfheal.alert AS w USING (alert_id)
                                WHERE w.route = 'slack' OFFSET 29) THEN 'summary'
                ELSE 'slack' END
    FROM selfheal.alert AS a
    WHERE a.raised_at > statement_timestamp() - interval '1 hour' AND a.route = 'slack'
      AND a.kind IN ('drift', 'mapping')
$$;
COMMENT ON FUNCTION selfheal.route_for IS 'Keeps a stream of drifts, or the end of an outage, from flooding Slack.';

CREATE FUNCTION selfheal.raise_alert(kind text, title text, details text, next_sql text,
    schema_id text DEFAULT NULL, drift_id bigint DEFAULT NULL, mapping_id bigint DEFAULT NULL,
    model_name text DEFAULT NULL, records bigint DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    raised selfheal.alert;
    note   jsonb;
BEGIN
    INSERT INTO selfheal.alert (kind, title, details, next_sql, schema_id, drift_id, mapping_id, model_name,
                                records, route)
    VALUES (kind, title, details, next_sql, schema_id, drift_id, mapping_id, model_name, records,
            selfheal.route_for(kind, schema_id))
    RETURNING * INTO raised;
    INSERT INTO selfheal.outbox (alert_id) SELECT raised.alert_id WHERE raised.route <> 'notify only';

    note := jsonb_strip_nulls(to_jsonb(raised) - 'route');
    -- The server refuses a payload of 8000 bytes.
    WHILE octet_length(note::text) >= 8000 LOOP
        details := left(details, least(length(details) * 3 / 4, 7000));
        note := CASE WHEN details <> '' THEN note || jsonb_build_object('details', details || '...')
                     ELSE note - '{details, next_sql, model_name}'::text[] END;
    END LOOP;
    PERFORM pg_notify('selfheal', note::text) WHERE kind <> 'summary';
    RETURN raised.alert_id;
END
$$;
COMMENT ON FUNCTION selfheal.raise_alert IS 'Stores an alert, sends it by NOTIFY, and queues it for Slack.';

CREATE FUNCTION selfheal.alert_heading(schema_id text, tables text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT selfheal.one_line(concat('Schema ', schema_id, ' in database ', current_database(),
                                    ', loaded into ' || nullif(array_to_string(tables[1:5], ', '), '')), 1000)
$$;
COMMENT ON FUNCTION selfheal.alert_heading IS 'The line that says where a drift happened.';

CREATE FUNCTION selfheal.sql_for_live_mapping(live selfheal.mapping) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(E'SELECT * FROM selfheal.mappings WHERE mapping_id = %1$s;\n'
                  '-- If it is right: SELECT heal_approve(%1$s);\n'
                  '-- If it is wrong: SELECT * FROM heal_revoke(%1$s);', live.mapping_id)
$$;
COMMENT ON FUNCTION selfheal.sql_for_live_mapping IS 'What to run about a mapping that went live by itself.';

CREATE FUNCTION selfheal.announce_drift(drift selfheal.drift) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    offer    selfheal.mapping;
    seen     record;
    title    text;
    verdict  text;
    next_sql text := format('SELECT * FROM selfheal.drifts WHERE drift_id = %s;', drift.drift_id);
BEGIN
    SELECT * INTO offer FROM selfheal.mapping AS m
    WHERE m.schema_id = drift.schema_id AND m.drift_id = drift.drift_id AND m.status IN ('proposed', 'active')
    ORDER BY m.mapping_id DESC LIMIT 1;
    SELECT coalesce(sum(g.row_count) FILTER (WHERE g.outcome = 'held'), 0) AS held,
           coalesce(sum(g.row_count) FILTER (WHERE g.outcome <> 'held'), 0) AS loaded,
           array_agg(DISTINCT g.source_table) AS tables
    INTO seen FROM selfheal.record_group AS g
    WHERE g.schema_id = drift.schema_id AND g.drift_id = drift.drift_id AND g.symptoms IS NOT NULL;
    IF offer.approved_by IS NOT NULL OR drift.status = 'accepted' AND offer.mapping_id IS NULL THEN
        RETURN; -- a person was quicker
    END IF;

    title := CASE WHEN seen.held > 0 THEN 'Rows are held'
                  WHEN seen.loaded > 0 THEN 'Rows were loaded with a drift'
                  ELSE 'A load that rolled back met a drift' END;
    IF offer.status = 'active' THEN
        title := 'A mapping went live by itself';
        verdict := format('Mapping %s is active:', offer.mapping_id);
        next_sql := selfheal.sql_for_live_mapping(offer);
    ELSIF offer.status = 'proposed' THEN
        verdict := format('Mapping %s waits for review%s:', offer.mapping_id,
                          CASE WHEN drift.status = 'repair_requested' OR EXISTS (
                                        SELECT FROM selfheal.llm_request AS r
                                        WHERE r.drift_id = drift.drift_id AND r.status IN ('waiting', 'calling'))
                               THEN ', and goes live by itself if the model that is being asked confirms it' END);
        next_sql := format(E'SELECT * FROM selfheal.review WHERE mapping_id = %1$s;\n'
                           '-- If it is right: SELECT heal_approve(%1$s);\n'
                           '-- If it is wrong: SELECT heal_reject(%1$s);', offer.mapping_id);
    ELSE
        verdict := CASE drift.status WHEN 'repair_requested' THEN 'A model is being asked for a mapping.'
                                     WHEN 'invalid' THEN 'It is still being examined.'
                                     ELSE format('Nothing is offered: %s.', selfheal.one_line(drift.reason, 300)) END;
        IF seen.held > 0 THEN
            next_sql := next_sql || format(E'\nSELECT * FROM selfheal.held WHERE drift_id = %s LIMIT 10;', drift.drift_id);
        END IF;
    END IF;

    PERFORM selfheal.raise_alert('drift', title, concat_ws(E'\n',
                selfheal.alert_heading(drift.schema_id, seen.tables),
                'What changed: ' || selfheal.one_line(drift.cause, 1000),
                CASE WHEN drift.row_count = 0 THEN 'No row of it has been committed.'
                     WHEN offer.status = 'active' THEN format('Seen in %s so far.', selfheal.counted(drift.row_count, 'row'))
                     ELSE concat_ws(' and ', selfheal.counted(nullif(seen.held, 0), 'row') || ' held',
                                    selfheal.counted(nullif(seen.loaded, 0), 'row') || ' loaded unrepaired') || ' so far.' END,
                verdict, selfheal.rules_in_brief(offer.rules)),
            next_sql, drift.schema_id, drift.drift_id, offer.mapping_id, records => drift.row_count);
END
$$;
COMMENT ON FUNCTION selfheal.announce_drift IS 'Raises a drift''s one alert.';

-- The alert waits a little for the matcher, a model and the release, so that it can tell the end.
CREATE FUNCTION selfheal.announce_drifts() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience constant interval := '30 s';
    ready    selfheal.drift;
BEGIN
    FOR ready IN
        SELECT * FROM selfheal.drift AS d
        WHERE d.announced_at IS NULL
          AND (d.status NOT IN ('invalid', 'repair_requested') OR d.opened_at <= now() - patience)
        ORDER BY d.drift_id LIMIT 100 FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM selfheal.announce_drift(ready);
        UPDATE selfheal.drift AS d SET announced_at = clock_timestamp() WHERE d.drift_id = ready.drift_id;
    END LOOP;
    RETURN (SELECT min(greatest(now() + interval '1 s', CASE WHEN d.status IN ('invalid', 'repair_requested')
                                                             THEN d.opened_at + patience END))
            FROM selfheal.drift AS d WHERE d.announced_at IS NULL);
END
$$;
COMMENT ON FUNCTION selfheal.announce_drifts IS 'Announces the drifts that are ready, and says when to look again.';

CREATE FUNCTION selfheal.announce_load_mappings() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    learned  selfheal.mapping;
    together selfheal.mapping[];
    seen     record;
BEGIN
    FOR turn IN 1..100 LOOP
        SELECT * INTO learned FROM selfheal.mapping AS m WHERE m.announced_at IS NULL AND m.origin = 'load'
        ORDER BY m.mapping_id LIMIT 1 FOR UPDATE SKIP LOCKED;
        EXIT WHEN NOT FOUND;
        -- One load stores what it moves and what it sets aside apart, and two loads may store the
        -- same rules. Moves that were found in a release belong to a drift that has had its alert.
        together := ARRAY(
            SELECT m FROM selfheal.mapping AS m
            WHERE m.announced_at IS NULL AND m.origin = 'load' AND m.schema_id = learned.schema_id
              AND m.created_at = learned.created_at AND m.status = 'active' AND m.approved_by IS NULL
              AND (m.found_in_release IS NOT TRUE OR m.rules @> '[{"to": null}]')
              AND NOT m.rules <@ (SELECT coalesce(jsonb_agg(r), '[]')
                                  FROM selfheal.mapping AS told, jsonb_array_elements(told.rules) AS r
                                  WHERE told.schema_id = m.schema_id AND told.status = 'active'
                                    AND told.announced_at IS NOT NULL)
            ORDER BY m.mapping_id);
        UPDATE selfheal.mapping AS m SET announced_at = clock_timestamp()
        WHERE m.mapping_id IN (SELECT t.mapping_id FROM unnest(together || learned) AS t);
        CONTINUE WHEN cardinality(together) = 0;

        SELECT coalesce(sum(g.row_count), 0) AS row_count, array_agg(DISTINCT g.source_table) AS tables
        INTO seen FROM selfheal.record_group AS g
        WHERE g.schema_id = learned.schema_id
          AND g.logged_at >= CASE WHEN learned.found_in_release THEN '-infinity'
                                  ELSE learned.created_at - interval '1 day' END
          AND g.mapping_ids && ARRAY(SELECT t.mapping_id FROM unnest(together) AS t);
        PERFORM selfheal.raise_alert('mapping', 'A mapping went live by itself', concat_ws(E'\n',
                    selfheal.alert_heading(learned.schema_id, seen.tables),
                    format('%s repaired so far.', selfheal.counted(seen.row_count, 'row')),
                    string_agg(format(E'Mapping %s is active%s:\n%s', t.mapping_id,
                                      CASE WHEN t.rules @> '[{"to": null}]'
                                           THEN '. Until it is approved, originals keep what it sets aside' END,
                                      selfheal.rules_in_brief(t.rules)), E'\n' ORDER BY t.mapping_id)),
                string_agg(selfheal.sql_for_live_mapping(t), E'\n' ORDER BY t.mapping_id),
                learned.schema_id, mapping_id => min(t.mapping_id), records => seen.row_count)
        FROM unnest(together) AS t;
    END LOOP;
    RETURN (SELECT now() + interval '1 s' FROM selfheal.mapping AS m
            WHERE m.announced_at IS NULL AND m.origin = 'load' LIMIT 1);
END
$$;
COMMENT ON FUNCTION selfheal.announce_load_mappings IS 'Announces what loads found by themselves, and says when to look again.';

CREATE FUNCTION selfheal.announce_model_trouble() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM selfheal.llm_model) THEN
        RETURN;
    END IF;

    -- Once for each outage, and for a model that comes and goes once an hour.
    PERFORM selfheal.raise_alert('models', 'A model is failing', concat_ws(E'\n',
                selfheal.one_line(format('Model %s in database %s: %s.', m.name, current_database(), m.problem), 1000),
                format('%s waiting. Loads go on, and drifts go to review without it.',
                       selfheal.counted((SELECT h.queue_depth FROM selfheal.model_health AS h), 'request'))),
            format(E'SELECT problems FROM selfheal.status;\n-- Once it is put right: SELECT heal_configure_model(%L);', m.name),
            model_name => m.name)
    FROM selfheal.failing_model AS m
    WHERE m.is_lasting
      AND NOT EXISTS (SELECT FROM selfheal.alert AS a
                      WHERE a.kind = 'models' AND a.model_name = m.name
                        AND a.raised_at >= least(m.failing_since, now() - interval '1 hour'));

    PERFORM selfheal.raise_alert('budget', 'The budget for models is spent', concat_ws(E'\n',
                selfheal.one_line(format('Database %s has made %s of %s calls today, and spent %s of %s.', current_database(),
                                         b.calls_today, b.calls_per_day, b.spend_today, b.spend_per_day), 1000),
                format('%s waiting. The budget is renewed at midnight UTC.',
                       selfheal.counted((SELECT h.queue_depth FROM selfheal.model_health AS h), 'request'))),
            E'SELECT * FROM selfheal.llm_budget;\n-- heal_limit_models() raises the limits.')
    FROM selfheal.llm_budget AS b
    WHERE b.budget_spent AND (b.calls_today > 0 OR EXISTS (SELECT FROM selfheal.llm_request AS r WHERE r.status = 'waiting'))
      AND NOT EXISTS (SELECT FROM selfheal.alert AS a
                      WHERE a.kind = 'budget' AND a.raised_at >= b.renewed_at - interval '24 hours');
END
$$;
COMMENT ON FUNCTION selfheal.announce_model_trouble IS 'Announces failing models, and once a day a spent budget.';
