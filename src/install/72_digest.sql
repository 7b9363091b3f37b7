-- The weekly digest: which vendors keep changing.

CREATE FUNCTION @extschema@.heal_digest(since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL)
RETURNS TABLE (schema_id text, flagged boolean, new_mappings bigint, received bigint, clean bigint,
               repaired bigint, held bigint, still_held bigint, awaiting_review bigint)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH period AS (
        SELECT coalesce(since, e - interval '168 hours') AS starts, e AS ends
        FROM coalesce(until, clock_timestamp()) AS e
    ), learned AS (
        -- A mapping is new when it is the period's first with one of its rules.
        SELECT f.schema_id, count(DISTINCT f.mapping_id) AS mappings
        FROM (SELECT m.schema_id, min(m.mapping_id) AS mapping_id
              FROM period, selfheal.mapping AS m, jsonb_array_elements(m.rules) AS r (rule)
              WHERE m.created_at >= period.starts AND m.created_at < period.ends AND m.origin <> 'alias'
                AND (m.activated_at IS NOT NULL OR m.status = 'proposed') AND m.found_in_release IS NOT TRUE
                AND m.imported IS NOT TRUE
              GROUP BY m.schema_id, r.rule) AS f
        GROUP BY 1
    )
    SELECT p.schema_id, coalesce(l.mappings, 0) >= (SELECT s.digest_threshold FROM selfheal.alert_settings() AS s),
           coalesce(l.mappings, 0), m.received, m.clean, m.repaired, m.held,
           (SELECT count(*) FROM selfheal.record_group AS g JOIN selfheal.held_record AS h ON h.group_id = g.id
            WHERE g.schema_id = p.schema_id AND g.symptoms IS NOT NULL),
           (SELECT count(*) FROM selfheal.review AS r WHERE r.schema_id = p.schema_id)
    FROM period, selfheal.policy AS p LEFT JOIN learned AS l USING (schema_id),
         @extschema@.heal_metrics(p.schema_id, period.starts, period.ends) AS m
    ORDER BY 3 DESC, 8 DESC, 4 DESC, 1
$$;
COMMENT ON FUNCTION @extschema@.heal_digest IS 'The weekly digest as rows, by default for the last seven days.';

CREATE FUNCTION selfheal.raise_digest(since timestamptz, until timestamptz) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
    SELECT set_config('timezone', s.digest_timezone, true) FROM selfheal.alert_settings() AS s;
    SELECT selfheal.raise_alert('digest', 'Weekly digest', concat_ws(E'\n',
               selfheal.one_line(format('Database %s, from %s to %s (%s)', current_database(),
                                        to_char(since, 'YYYY-MM-DD HH24:MI'), to_char(until, 'YYYY-MM-DD HH24:MI'),
                                        s.digest_timezone), 300),
               CASE WHEN report.flagged = 0 THEN 'No schema keeps changing.' END,
               report.lines,
               selfheal.counted(nullif(report.left_out, 0), 'quieter schema') || ' not shown.'),
           format('SELECT * FROM heal_digest(%L, %L);', to_json(since) #>> '{}', to_json(until) #>> '{}'))
    FROM selfheal.alert_settings() AS s,
         (SELECT count(*) FILTER (WHERE d.flagged) AS flagged,
                 count(*) FILTER (WHERE NOT d.flagged AND d.ordinality > 100) AS left_out,
                 string_agg(concat(CASE WHEN d.flagged THEN 'FLAGGED ' END, selfheal.one_line(d.schema_id, 500), ': ',
                                   selfheal.counted(d.new_mappings, 'new mapping'),
                                   CASE WHEN d.flagged THEN ', so its vendor keeps changing' END,
                                   format('. %s: %s clean, %s repaired, %s held.', selfheal.counted(d.received, 'row'),
                                          d.clean, d.repaired, d.held),
                                   ' ' || selfheal.counted(nullif(d.still_held, 0), 'row') || ' held now.',
                                   ' ' || selfheal.counted(nullif(d.awaiting_review, 0), 'mapping') || ' to review.'),
                            E'\n' ORDER BY d.ordinality) FILTER (WHERE d.flagged OR d.ordinality <= 100) AS lines
          FROM @extschema@.heal_digest(since, until) WITH ORDINALITY AS d) AS report
$$;
COMMENT ON FUNCTION selfheal.raise_digest IS 'Raises the digest of a period: all flagged schemas, and the busiest others.';

-- AT TIME ZONE would read CET as an abbreviation, which has no summer time.
CREATE FUNCTION selfheal.weekly_time_after(after timestamptz, iso_day integer, hour integer, zone text)
RETURNS timestamptz LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
    SELECT set_config('timezone', zone, true);
    SELECT min(t.at)
    FROM generate_series(0, 1) AS week,
         LATERAL (SELECT (date_trunc('week', after::timestamp)
                          + make_interval(weeks => week, days => iso_day - 1, hours => hour))::timestamptz) AS t (at)
    WHERE t.at > after;
$$;
COMMENT ON FUNCTION selfheal.weekly_time_after IS 'The next time that the clocks of a zone show this day and hour.';

-- A change of the hour or the zone must not bring a second digest on the same day.
CREATE VIEW selfheal.digest_schedule AS
SELECT selfheal.weekly_time_after(coalesce(i.digest_until + interval '1 day', i.in_use_since),
                                  nullif(s.digest_day, 0), s.digest_hour, s.digest_timezone) AS due_at,
       i.digest_until
FROM selfheal.installation AS i, selfheal.alert_settings() AS s;
COMMENT ON VIEW selfheal.digest_schedule IS 'When the next digest is due; null while it is turned off.';

CREATE FUNCTION selfheal.announce_week() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schedule selfheal.digest_schedule := (SELECT s FROM selfheal.digest_schedule AS s);
BEGIN
    IF schedule.due_at IS NULL THEN
        -- Weeks in which it was off are not made up for.
        UPDATE selfheal.installation SET digest_until = now() - interval '1 day'
        WHERE coalesce(digest_until, in_use_since) < now() - interval '25 hours';
    ELSIF schedule.due_at <= now() THEN
        -- It starts where the last one ended, and covers a full week even if the day was changed.
        PERFORM selfheal.raise_digest(CASE WHEN schedule.digest_until <= schedule.due_at - interval '167 hours'
                                           THEN schedule.digest_until
                                           ELSE schedule.due_at - interval '168 hours' END, schedule.due_at)
        WHERE EXISTS (SELECT FROM selfheal.policy);
        UPDATE selfheal.installation SET digest_until = schedule.due_at;
    END IF;
    RETURN schedule.due_at;
END
$$;
COMMENT ON FUNCTION selfheal.announce_week IS 'Raises the oldest digest that is due, and says when to look again.';

CREATE FUNCTION @extschema@.heal_send_digest() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'heal_send_digest';
COMMENT ON FUNCTION @extschema@.heal_send_digest IS
    'Sends the digest of the last seven days now. Returns sent, waiting (the worker will retry) or notify only.';
