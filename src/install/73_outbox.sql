-- The outbox: alerts go to Slack in order, one message at a time, and none is lost to an outage.

CREATE FUNCTION selfheal.summarise_alerts() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due_at timestamptz;
    lines  text;
    total  numeric;
    oldest bigint;
BEGIN
    SELECT min(a.raised_at) + interval '20 s' INTO due_at
    FROM selfheal.outbox JOIN selfheal.alert AS a USING (alert_id)
    WHERE a.route = 'summary' OR a.kind = 'summary' HAVING bool_and(a.kind <> 'summary');
    IF due_at IS NULL THEN
        RETURN NULL; -- there is nothing to sum up, or the last summary has yet to go
    END IF;
    SELECT greatest(due_at, max(a.raised_at) + interval '15 min') INTO due_at
    FROM selfheal.alert AS a WHERE a.kind = 'summary' AND a.raised_at > now() - interval '15 min';
    IF due_at > now() THEN
        RETURN due_at;
    END IF;

    WITH gathered AS (
        DELETE FROM selfheal.outbox AS o USING selfheal.alert AS a
        WHERE a.alert_id = o.alert_id AND a.route = 'summary' RETURNING a.*
    ), by_schema AS (
        SELECT g.schema_id, count(*) AS alerts, sum(g.records) AS records, min(g.alert_id) AS first_id,
               row_number() OVER (ORDER BY count(*) DESC, g.schema_id) AS place
        FROM gathered AS g GROUP BY 1)
    SELECT string_agg(format('%s: %s in %s', selfheal.one_line(s.schema_id, 500), selfheal.counted(s.alerts, 'drift'),
                             selfheal.counted(s.records, 'row')), E'\n' ORDER BY s.place) FILTER (WHERE s.place <= 20),
           sum(s.alerts), min(s.first_id)
    INTO lines, total, oldest FROM by_schema AS s;
    PERFORM selfheal.raise_alert('summary', 'More drifts', concat_ws(E'\n',
                selfheal.one_line(format('Database %s had %s, too many to send one by one.', current_database(),
                                         selfheal.counted(total, 'more drift')), 300), lines),
            format('SELECT * FROM selfheal.alerts WHERE alert_id >= %s;', oldest));
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION selfheal.summarise_alerts IS 'Makes one message of the alerts that were held back, and says when to look again.';

CREATE FUNCTION selfheal.raise_due_alerts() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM selfheal.announce_model_trouble();
    RETURN least(selfheal.announce_drifts(), selfheal.announce_load_mappings(), selfheal.announce_week(),
                 selfheal.summarise_alerts(), 'infinity');
END
$$;
COMMENT ON FUNCTION selfheal.raise_due_alerts IS 'Raises every alert that is due, and says when to look again.';

-- The attempt is counted, and the next one put off, before the call: it may be the worker's last.
CREATE FUNCTION selfheal.claim_alert(OUT alert_id bigint, OUT due_at timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    head selfheal.outbox;
BEGIN
    SELECT o.* INTO head FROM selfheal.outbox AS o JOIN selfheal.alert AS a ON a.alert_id = o.alert_id
    WHERE a.route = 'slack' ORDER BY o.alert_id LIMIT 1;
    due_at := CASE WHEN FOUND THEN (SELECT i.slack_ready_at FROM selfheal.installation AS i) ELSE 'infinity' END;
    IF due_at <= clock_timestamp() THEN
        UPDATE selfheal.outbox AS o SET attempts = o.attempts + 1 WHERE o.alert_id = head.alert_id;
        UPDATE selfheal.installation
        SET slack_ready_at = clock_timestamp() + least(interval '1 s' * 2 ^ least(head.attempts, 6), '1 min');
        alert_id := head.alert_id;
    END IF;
END
$$;
COMMENT ON FUNCTION selfheal.claim_alert IS 'The alert to send now, or else when one is due.';

CREATE FUNCTION selfheal.record_delivery(alert_id bigint, problem text, is_final boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    has_left boolean;
BEGIN
    -- A message that has failed for a day may itself be the cause, and must let the others by.
    DELETE FROM selfheal.outbox AS o WHERE o.alert_id = alert_id AND (is_final OR problem IS NOT NULL AND o.attempts >= 1440);
    has_left := FOUND;
    UPDATE selfheal.outbox AS o SET parts_sent = o.parts_sent + 1, attempts = 0
    WHERE o.alert_id = alert_id AND problem IS NULL;
    UPDATE selfheal.alert AS a
    SET problem = problem, sent_at = CASE WHEN has_left AND problem IS NULL THEN clock_timestamp() END
    WHERE a.alert_id = alert_id;
END
$$;
COMMENT ON FUNCTION selfheal.record_delivery IS 'Notes that one message of an alert went out, or why it did not.';
