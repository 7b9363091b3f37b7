-- The demo on the user's own JSON Lines file. scripts/demo exports FEED and SCHEMA.
\set data `cat "$FEED"`
CREATE TABLE feed AS SELECT line, raw, value FROM heal_parse_all(:'data');

\echo
SELECT count(*) = 1 AND bool_and(jsonb_typeof(value) = 'array') IS TRUE AS is_one_array FROM feed \gset
\if :is_one_array
    \echo 'Your file is one array, so each of its items counts as a line.'
    WITH whole AS (DELETE FROM feed RETURNING value)
    INSERT INTO feed SELECT n, item::text, item FROM whole, jsonb_array_elements(value) WITH ORDINALITY AS i (item, n);
\endif
\if :has_schema
    \set schema `cat "$SCHEMA"`
    SELECT value AS schema, cause IS NOT NULL AS unreadable,
           format('%s at line %s, column %s: %s', cause, line, "column", detail) AS problem
    FROM heal_parse(:'schema') \gset
    \echo '1. Register your schema.'
\else
    SELECT heal_infer(value) AS schema, count(value) = 0 AS unreadable, 'the file has no JSON to infer one from' AS problem
    FROM (SELECT value FROM feed WHERE value IS NOT NULL ORDER BY line LIMIT (SELECT (count(*) + 1) / 2 FROM feed)) AS first_half \gset
    \echo '1. With no SCHEMA given, infer one from the first half of your file.'
\endif
\if :unreadable
    SELECT FROM set_config('demo.problem', :'problem', false) \gset
    DO $$ BEGIN RAISE EXCEPTION 'cannot read the schema: %', current_setting('demo.problem'); END $$;
\endif
\echo
SELECT heal_register('feed', :'schema');

\set ECHO all
-- 2. Load every line through the trigger, and let the worker look at what was held.
CREATE TABLE staging (n bigint PRIMARY KEY, line int, raw text, doc jsonb);
SELECT heal_attach('staging', 'raw', 'feed', into_column => 'doc');
INSERT INTO staging SELECT row_number() OVER (ORDER BY line), line, raw FROM feed;
CALL heal_wait('feed');
SELECT (SELECT count(*) FROM feed) AS documents, count(*) AS loaded FROM staging;

-- 3. What was repaired, what is held, and what waits for your approval.
SELECT count(*) AS repaired, selfheal.describe_rules(changes) AS changes, syntax_fixes
FROM selfheal.repair_log WHERE status = 'accepted' GROUP BY 2, 3 ORDER BY 1 DESC, 2, 3 LIMIT 20;
SELECT count(*) AS held, min((p.other_columns ->> 'line')::int) AS first_line, h.cause
FROM selfheal.held AS h JOIN selfheal.held_payloads AS p USING (id) GROUP BY h.cause ORDER BY 1 DESC, 2 LIMIT 20;
SELECT mapping_id, held_rows, summary FROM selfheal.review;
-- Add STAY=1 to go on in psql, where SELECT heal_approve(mapping_id) releases the rows.
