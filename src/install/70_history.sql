-- History for analysts, counted from groups of records and never from the records themselves.

CREATE TABLE selfheal.hourly_count (
    schema_id    text NOT NULL,
    hour         timestamptz NOT NULL,
    source_table text NOT NULL, -- empty for heal_repair()
    outcome      text NOT NULL, -- of record_group, or clean, or 'model call' with only a cost
    row_count    bigint NOT NULL,
    cache_hits   bigint NOT NULL DEFAULT 0,
    revoked      bigint NOT NULL DEFAULT 0,
    total_wait   double precision NOT NULL DEFAULT 0, -- in seconds
    longest_wait interval,
    cost         numeric NOT NULL DEFAULT 0,
    PRIMARY KEY (schema_id, hour, source_table, outcome)
);
COMMENT ON TABLE selfheal.hourly_count IS
    'Totals of clean payloads, and of all that retention has taken out of the log.';
SELECT pg_catalog.pg_extension_config_dump('selfheal.hourly_count', '');

CREATE INDEX hourly_count_by_day ON selfheal.hourly_count (schema_id, ((hour AT TIME ZONE 'UTC')::date));
CREATE INDEX record_group_by_day ON selfheal.record_group (schema_id, ((logged_at AT TIME ZONE 'UTC')::date));

CREATE VIEW selfheal.group_count AS
SELECT g.schema_id, g.logged_at AS at, g.source_table, g.outcome, g.row_count::bigint,
       CASE WHEN g.cache_hit AND g.settled_at IS NULL THEN g.row_count ELSE 0 END::bigint AS cache_hits,
       CASE WHEN g.outcome IN ('repaired', 'doubted', 'released')
                 AND g.mapping_ids && ARRAY(SELECT m.mapping_id FROM selfheal.mapping AS m
                                            WHERE m.status = 'revoked')
            THEN g.row_count ELSE 0 END::bigint AS revoked,
       coalesce(date_part('epoch', g.settled_at - g.logged_at) * g.row_count, 0) AS total_wait,
       g.settled_at - g.logged_at AS longest_wait, g.id AS group_id
FROM selfheal.record_group AS g
WHERE g.settled_at IS NULL AND g.outcome <> 'rolled_back'
   OR g.outcome IN ('released', 'superseded', 'skipped', 'discarded');
COMMENT ON VIEW selfheal.group_count IS 'What each arrival, and each end of a wait, adds to history.';

-- Counts move between these three in single transactions, so any snapshot has each record once.
CREATE VIEW selfheal.record_count AS
SELECT schema_id, at, source_table, outcome, row_count, cache_hits, revoked, total_wait, longest_wait
FROM selfheal.group_count
UNION ALL
SELECT schema_id, hour, nullif(source_table, ''), outcome, row_count, cache_hits, revoked, total_wait,
       longest_wait
FROM selfheal.hourly_count WHERE row_count > 0
UNION ALL
SELECT schema_id, counted_at, source_table, 'clean', row_count, 0::bigint, 0::bigint,
       0::double precision, NULL::interval
FROM selfheal.clean_tally;
COMMENT ON VIEW selfheal.record_count IS 'Every count of records, wherever it is kept now.';

CREATE FUNCTION selfheal.lock_counts(wait boolean DEFAULT false) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_advisory_xact_lock('selfheal.hourly_count'::regclass::oid::integer, 0) WHERE wait;
    SELECT pg_try_advisory_xact_lock('selfheal.hourly_count'::regclass::oid::integer, 0);
$$;
COMMENT ON FUNCTION selfheal.lock_counts IS 'Takes the lock under which counts move into hourly_count.';

CREATE FUNCTION selfheal.add_counts(counts selfheal.hourly_count[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO selfheal.hourly_count AS present
    SELECT c.schema_id, date_trunc('hour', c.hour, 'UTC'), coalesce(c.source_table, ''), c.outcome,
           sum(c.row_count), sum(c.cache_hits), sum(c.revoked), sum(c.total_wait), max(c.longest_wait),
           sum(c.cost)
    FROM unnest(counts) AS c GROUP BY 1, 2, 3, 4
    ON CONFLICT (schema_id, hour, source_table, outcome) DO UPDATE
    SET row_count = present.row_count + excluded.row_count,
        cache_hits = present.cache_hits + excluded.cache_hits,
        revoked = present.revoked + excluded.revoked,
        total_wait = present.total_wait + excluded.total_wait,
        longest_wait = greatest(present.longest_wait, excluded.longest_wait),
        cost = present.cost + excluded.cost
$$;
COMMENT ON FUNCTION selfheal.add_counts IS 'Adds counts to the totals of their hours.';

CREATE FUNCTION selfheal.roll_up_tally(most bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    taken  bigint;
    counts selfheal.hourly_count[];
BEGIN
    IF NOT selfheal.lock_counts() THEN
        RETURN 0;
    END IF;
    WITH gone AS (
        DELETE FROM selfheal.clean_tally AS t
        WHERE t.ctid = ANY (ARRAY(SELECT s.ctid FROM selfheal.clean_tally AS s LIMIT most))
        RETURNING t.*)
    SELECT sum(h.transactions),
           array_agg((h.schema_id, h.hour, h.source_table, 'clean', h.row_count, 0, 0, 0, NULL, 0)::selfheal.hourly_count)
    INTO taken, counts
    FROM (SELECT g.schema_id, date_bin('1 hour', g.counted_at, 'epoch') AS hour, g.source_table,
                 sum(g.row_count) AS row_count, count(*) AS transactions
          FROM gone AS g GROUP BY 1, 2, 3) AS h;
    PERFORM selfheal.add_counts(counts) WHERE taken > 0;
    RETURN coalesce(taken, 0);
END
$$;
COMMENT ON FUNCTION selfheal.roll_up_tally IS 'Moves rows of clean_tally into hourly_count, and says how many.';

CREATE VIEW selfheal.history_by_table AS
SELECT (c.at AT TIME ZONE 'UTC')::date AS day, c.schema_id, c.source_table,
       coalesce(sum(c.row_count) FILTER (WHERE c.outcome IN ('clean', 'repaired', 'doubted', 'held', 'kept')),
                0)::bigint AS received,
       coalesce(sum(c.row_count) FILTER (WHERE c.outcome = 'clean'), 0)::bigint AS clean,
       coalesce(sum(c.row_count) FILTER (WHERE c.outcome IN ('repaired', 'doubted')), 0)::bigint AS repaired,
       coalesce(sum(c.row_count) FILTER (WHERE c.outcome = 'held'), 0)::bigint AS held,
       coalesce(sum(c.row_count) FILTER (WHERE c.outcome = 'kept'), 0)::bigint AS kept,
       sum(c.cache_hits)::bigint AS cache_hits,
       coalesce(sum(c.row_count) FILTER (WHERE c.outcome = 'released'), 0)::bigint AS released,
       coalesce(sum(c.row_count) FILTER (WHERE c.outcome IN ('superseded', 'skipped', 'discarded')),
                0)::bigint AS given_up
FROM selfheal.record_count AS c
GROUP BY 1, 2, 3;
COMMENT ON VIEW selfheal.history_by_table IS 'What became of the payloads of each day, schema and source table.';

CREATE VIEW selfheal.history_by_day AS
SELECT day, schema_id, sum(received)::bigint AS received, sum(clean)::bigint AS clean,
       sum(repaired)::bigint AS repaired, sum(held)::bigint AS held, sum(kept)::bigint AS kept,
       sum(cache_hits)::bigint AS cache_hits, sum(released)::bigint AS released,
       sum(given_up)::bigint AS given_up
FROM selfheal.history_by_table GROUP BY day, schema_id;
COMMENT ON VIEW selfheal.history_by_day IS 'What became of the payloads of each day and schema.';

CREATE VIEW selfheal.history_by_schema AS
SELECT schema_id, min(day) AS first_day, max(day) AS last_day, sum(received)::bigint AS received,
       sum(clean)::bigint AS clean, sum(repaired)::bigint AS repaired, sum(held)::bigint AS held,
       sum(kept)::bigint AS kept, sum(cache_hits)::bigint AS cache_hits,
       sum(released)::bigint AS released, sum(given_up)::bigint AS given_up
FROM selfheal.history_by_table GROUP BY schema_id;
COMMENT ON VIEW selfheal.history_by_schema IS 'What became of all the payloads of each schema.';

CREATE VIEW selfheal.history_by_field AS
SELECT g.day, g.schema_id, g.source_table, f.field, f.action, f.came_from, f.detail,
       sum(g.row_count)::bigint AS records, min(g.first_at) AS first_at, max(g.last_at) AS last_at
FROM (SELECT (r.logged_at AT TIME ZONE 'UTC')::date AS day, r.schema_id, r.source_table, r.outcome,
             r.changes, r.syntax_fixes, r.cause,
             CASE WHEN r.outcome IN ('held', 'kept') THEN r.fields END AS at_fault,
             sum(r.row_count) AS row_count, min(r.logged_at) AS first_at, max(r.logged_at) AS last_at
      FROM selfheal.record_group AS r
      WHERE r.settled_at IS NULL AND r.outcome <> 'rolled_back' OR r.outcome = 'released'
      GROUP BY 1, 2, 3, 4, 5, 6, 7, 8) AS g
CROSS JOIN LATERAL (
    SELECT coalesce(c."to", c."from"),
           CASE WHEN c."to" IS NULL THEN 'set aside' WHEN c."to" = c."from" THEN 'converted' ELSE 'moved' END,
           c."from", nullif(c."convert", 'none')
    FROM jsonb_to_recordset(g.changes) AS c ("from" text, "to" text, "convert" text)
    UNION ALL
    SELECT NULL, 'syntax fixed', NULL, fix FROM unnest(g.syntax_fixes) AS fix WHERE g.outcome <> 'held'
    UNION ALL
    SELECT path, g.outcome, NULL, g.cause
    FROM unnest(CASE WHEN g.at_fault = '{}' THEN '{NULL}' ELSE g.at_fault END) AS path
) AS f (field, action, came_from, detail)
GROUP BY 1, 2, 3, 4, 5, 6, 7;
COMMENT ON VIEW selfheal.history_by_field IS
    'What was repaired or held, when and why, for each field. It reaches back as far as the log.';

CREATE VIEW selfheal.field_names AS
WITH known AS NOT MATERIALIZED (
    SELECT m.schema_id, r."to" AS field, r."from" AS name, min(m.activated_at) AS known_since,
           bool_or(m.status = 'active') AS is_active, max(m.last_used_at) AS last_used_at,
           array_agg(DISTINCT m.mapping_id) AS mapping_ids
    FROM selfheal.mapping AS m, jsonb_to_recordset(m.rules) AS r ("from" text, "to" text)
    WHERE m.activated_at IS NOT NULL AND r."to" <> r."from"
    GROUP BY 1, 2, 3
), used AS (
    SELECT g.schema_id, c."to" AS field, c."from" AS name, min(g.first_at) AS first_at,
           max(g.last_at) AS last_at, sum(g.row_count) AS row_count
    FROM (SELECT r.schema_id, r.changes, min(r.logged_at) AS first_at, max(r.logged_at) AS last_at,
                 sum(r.row_count) AS row_count
          FROM selfheal.record_group AS r WHERE r.outcome IN ('repaired', 'doubted', 'released')
          GROUP BY 1, 2) AS g,
         jsonb_to_recordset(g.changes) AS c ("from" text, "to" text)
    GROUP BY 1, 2, 3
)
SELECT k.schema_id, k.field, k.name, least(u.first_at, k.known_since) AS since,
       greatest(u.last_at, k.last_used_at) AS last_seen, coalesce(u.row_count, 0)::bigint AS records,
       k.is_active, k.mapping_ids
FROM known AS k LEFT JOIN used AS u USING (schema_id, field, name)
UNION ALL
SELECT DISTINCT k.schema_id, k.field, k.field,
       (SELECT min(v.registered_at) FROM selfheal.schema_version AS v WHERE v.schema_id = k.schema_id),
       NULL::timestamptz, NULL::bigint, true, '{}'::bigint[]
FROM known AS k
ORDER BY schema_id, field, since;
COMMENT ON VIEW selfheal.field_names IS
    'The timeline of each renamed field: its name in the schema, then every name that it came under.';

CREATE FUNCTION @extschema@.heal_metrics(schema_id text, since timestamptz DEFAULT '-infinity',
    until timestamptz DEFAULT 'infinity',
    OUT received bigint, OUT clean bigint, OUT repaired bigint, OUT held bigint,
    OUT direct_validation_rate numeric, OUT reviewed_repair_accuracy numeric,
    OUT quarantine_rate numeric, OUT false_acceptance_rate numeric, OUT cost_per_record numeric,
    OUT mean_time_to_outcome interval, OUT max_time_to_outcome interval)
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    bare_name text := selfheal.require_schema(schema_id);
    total     record;
BEGIN
    SELECT coalesce(sum(c.row_count) FILTER (WHERE c.outcome = 'clean'), 0) AS clean,
           coalesce(sum(c.row_count) FILTER (WHERE c.outcome IN ('repaired', 'doubted')), 0) AS repaired,
           coalesce(sum(c.row_count) FILTER (WHERE c.outcome = 'held'), 0) AS held,
           coalesce(sum(c.row_count) FILTER (WHERE c.outcome = 'kept'), 0) AS kept,
           coalesce(sum(c.row_count) FILTER (WHERE c.outcome = 'released'), 0) AS released,
           coalesce(sum(c.row_count) FILTER (WHERE c.outcome IN ('superseded', 'skipped', 'discarded')), 0)
               AS given_up,
           sum(c.revoked) AS revoked, sum(c.total_wait) AS total_wait, max(c.longest_wait) AS longest_wait
    INTO total
    FROM selfheal.record_count AS c WHERE c.schema_id = bare_name AND c.at >= since AND c.at < until;

    clean := total.clean;
    repaired := total.repaired;
    held := total.held;
    received := clean + repaired + held + total.kept;
    direct_validation_rate := trim_scale(round(total.clean / nullif(received, 0), 9));
    false_acceptance_rate := trim_scale(round(total.revoked / nullif(total.repaired + total.released, 0), 9));
    mean_time_to_outcome := make_interval(secs => total.total_wait / nullif(total.released + total.given_up, 0));
    max_time_to_outcome := total.longest_wait;

    SELECT trim_scale(round((total.given_up + count(*)) / nullif(received, 0), 9)) INTO quarantine_rate
    FROM selfheal.group_status AS g JOIN selfheal.held_record AS h ON h.group_id = g.id
    WHERE g.schema_id = bare_name AND g.symptoms IS NOT NULL AND g.status = 'quarantined'
      AND g.logged_at >= since AND g.logged_at < until;

    SELECT trim_scale(round(avg((m.status NOT IN ('rejected', 'revoked'))::integer), 9))
    INTO reviewed_repair_accuracy
    FROM selfheal.mapping AS m
    WHERE m.schema_id = bare_name AND m.origin IN ('load', 'matcher', 'model')
      AND (m.approved_by IS NOT NULL OR m.status IN ('rejected', 'revoked'))
      AND m.created_at >= since AND m.created_at < until;

    SELECT trim_scale(round(coalesce(sum(c.cost), 0) / nullif(received, 0), 12)) INTO cost_per_record
    FROM (SELECT l.schema_id, l.started_at, l.cost FROM selfheal.llm_call AS l
          UNION ALL
          SELECT h.schema_id, h.hour, h.cost FROM selfheal.hourly_count AS h) AS c
    WHERE c.schema_id = bare_name AND c.started_at >= since AND c.started_at < until;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_metrics IS 'A row of selfheal.metrics for the records that arrived in a period.';

CREATE VIEW selfheal.metrics AS
SELECT p.schema_id, m.* FROM selfheal.policy AS p, @extschema@.heal_metrics(p.schema_id) AS m;
COMMENT ON VIEW selfheal.metrics IS 'How well each schema''s payloads validate and heal, over all time.';

DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('COMMENT ON COLUMN %s.%I IS %L', a.attrelid::regclass, a.attname, c.words)
        FROM pg_attribute AS a JOIN (VALUES
            ('day', 'The day of arrival, in UTC.'),
            ('first_day', 'The first day on which a payload arrived, in UTC.'),
            ('last_day', 'The last day on which a payload arrived, in UTC.'),
            ('schema_id', 'The schema''s name, without a version.'),
            ('source_table', 'The attached table; null for heal_repair().'),
            ('received', 'Payloads in committed loads: clean + repaired + held + kept.'),
            ('clean', 'Valid as they arrived.'),
            ('repaired', 'Accepted in the load and logged: repaired, or accepted with a doubt.'),
            ('held', 'Held on arrival, whatever became of them later.'),
            ('kept', 'Invalid, and stored as they came under on_failure = keep.'),
            ('cache_hits', 'Of the repaired, those that needed only rules that were known already.'),
            ('released', 'Of the held, those that have healed and gone on since.'),
            ('given_up', 'Of the held, those that were superseded, skipped, discarded or erased.'),
            ('field', 'A JSON Pointer, in the schema unless the key was set aside; null for the whole payload.'),
            ('action', 'moved, converted, set aside, syntax fixed, held or kept.'),
            ('came_from', 'The path in the payload as it arrived.'),
            ('detail', 'The conversion, the syntax fix, or why the payload failed.'),
            ('records', 'How many payloads in the log.'),
            ('first_at', 'When the first of them arrived.'),
            ('last_at', 'When the last of them arrived.'),
            ('name', 'A path under which the field is, or was, accepted.'),
            ('since', 'When that name was first seen, declared or registered.'),
            ('last_seen', 'Its last logged use; null for the schema''s own name, which is not logged.'),
            ('is_active', 'Whether the name is still accepted.'),
            ('mapping_ids', 'The mappings that have this rule.'),
            ('direct_validation_rate', 'clean / received.'),
            ('reviewed_repair_accuracy',
             'Of the mappings that selfheal found and a person ruled on, the share approved and never revoked.'),
            ('quarantine_rate', 'Records that are in quarantine now, or were given up, / received.'),
            ('false_acceptance_rate', 'Of the repaired and released records, the share that a revoked mapping changed.'),
            ('cost_per_record', 'Money spent on models / received.'),
            ('mean_time_to_outcome', 'From arrival to release or giving up, for held records. Others do not wait.'),
            ('max_time_to_outcome', 'The longest such wait.')
        ) AS c (name, words) ON c.name = a.attname
        WHERE a.attrelid = ANY ('{selfheal.history_by_table, selfheal.history_by_day, selfheal.history_by_schema,
                                  selfheal.history_by_field, selfheal.field_names, selfheal.metrics}'::regclass[])
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
