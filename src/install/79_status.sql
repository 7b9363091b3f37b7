-- One row that says whether all is well.

CREATE FUNCTION selfheal.webhook_problem() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'selfheal_webhook_problem';
COMMENT ON FUNCTION selfheal.webhook_problem IS 'Why the file that selfheal.slack_webhook_file names is of no use, or null.';

CREATE FUNCTION selfheal.key_file_problem(path text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'selfheal_key_file_problem';
COMMENT ON FUNCTION selfheal.key_file_problem IS 'Why a model''s key file is of no use, or null.';

CREATE FUNCTION selfheal.library_version() RETURNS text
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'selfheal_library_version';
COMMENT ON FUNCTION selfheal.library_version IS 'The version of the library that this connection has loaded.';

CREATE FUNCTION selfheal.is_subscribed() RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'selfheal.revision'::regclass)
$$;
COMMENT ON FUNCTION selfheal.is_subscribed IS 'Whether logical replication fills the extension''s tables.';

-- The worker connects as the first superuser, whose oid is 10, and gets that role's settings.
CREATE FUNCTION selfheal.worker_is_read_only() RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        (SELECT split_part(setting, '=', 2) FROM pg_db_role_setting AS s, unnest(s.setconfig) AS setting
         WHERE s.setrole IN (0, 10) AND starts_with(setting, 'default_transaction_read_only=')
           AND s.setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
         ORDER BY s.setrole DESC, s.setdatabase DESC LIMIT 1),
        (SELECT reset_val FROM pg_settings
         WHERE name = 'default_transaction_read_only' AND source IN ('configuration file', 'command line')),
        'off')::boolean
$$;
COMMENT ON FUNCTION selfheal.worker_is_read_only IS 'What default_transaction_read_only is for this database''s worker.';

CREATE FUNCTION selfheal.worker_problems() RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT problem FROM selfheal.worker_state() AS w, unnest(ARRAY[
        CASE WHEN NOT w.preloaded
             THEN 'selfheal is not preloaded, so there is no worker: no alerts, models or retention, and held rows '
                  'move only in heal_wait(). Add selfheal to shared_preload_libraries and restart the server.'
             WHEN pg_is_in_recovery() OR selfheal.is_subscribed() THEN NULL
             WHEN w.starved
             THEN 'The worker cannot start, as no background worker slot is free. Raise max_worker_processes.'
             WHEN pg_has_role('pg_read_all_stats', 'USAGE')
                  AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'selfheal launcher')
             THEN 'The launcher is not running, so no worker can start. Look in the server''s log.'
             WHEN selfheal.worker_is_read_only()
             THEN 'The worker''s transactions are read-only, so it does nothing. See default_transaction_read_only '
                  'for the server, this database, and the superuser that initdb made.'
             WHEN NOT EXISTS (SELECT FROM selfheal.installation) AND w.pid IS NULL
                  AND EXISTS (SELECT FROM selfheal.schema_version WHERE registered_at < now() - interval '1 s')
             THEN 'The worker has not begun in this database, which looks freshly restored. The first load wakes it, '
                  'and so does SELECT selfheal.wake_worker().'
             WHEN w.heartbeat < now() - interval '15 minutes' AND EXISTS (SELECT FROM selfheal.installation)
             THEN format('The worker has not been round since %s. Look for "selfheal worker" in pg_stat_activity.',
                         date_trunc('second', w.heartbeat)) END,
        'The worker''s last error was at ' || w.last_error || '. It will try again.',
        (SELECT format('The extension''s owner is not a superuser, so heal_erase() fails. Run ALTER ROLE %1$I SUPERUSER, '
                       'or give all that it owns to one with REASSIGN OWNED BY %1$I.', rolname)
         FROM pg_roles WHERE rolname = current_user AND NOT rolsuper),
        CASE WHEN current_setting('autovacuum') = 'off' AND NOT pg_is_in_recovery()
             THEN 'autovacuum is off, so the tables in the schema selfheal grow until they are vacuumed.' END
    ]) AS problem
$$;
COMMENT ON FUNCTION selfheal.worker_problems IS 'What keeps the worker from its work, with nulls for what does not.';

CREATE FUNCTION selfheal.table_problems() RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('The trigger %I on %s is disabled, so %s. Run ALTER TABLE %2$s ENABLE TRIGGER %1$I.',
                  t.tgname, t.tgrelid::regclass,
                  CASE WHEN t.tgfoid = 'selfheal.heal_row'::regproc THEN 'its rows go in unchecked'
                       ELSE 'rows held before a TRUNCATE may be released after it' END)
    FROM pg_trigger AS t
    WHERE t.tgfoid IN ('selfheal.heal_row'::regproc, 'selfheal.notice_truncate'::regproc) AND t.tgenabled IN ('D', 'R')
      AND NOT EXISTS (SELECT FROM pg_trigger AS parent WHERE parent.oid = t.tgparentid AND parent.tgenabled IN ('D', 'R'))
    UNION ALL
    SELECT format('The event trigger %1$I is disabled, so held rows do not follow changes to their tables. '
                  'Run ALTER EVENT TRIGGER %1$I ENABLE.', e.evtname)
    FROM pg_event_trigger AS e WHERE e.evtfoid = 'selfheal.notice_ddl'::regproc AND e.evtenabled IN ('D', 'R')
    UNION ALL
    SELECT format('Table %s is attached to schema "%s", which is not registered, so its loads fail. Call heal_register().',
                  a.relation, a.schema_id)
    FROM selfheal.attachments AS a
    WHERE NOT EXISTS (SELECT FROM selfheal.schema_version AS v
                      WHERE a.schema_id IN (v.schema_id, v.schema_id || '@' || v.version))
    UNION ALL
    SELECT format('The check "%s" of schema "%s" runs as role "%s", which does not exist, so loads fail. '
                  'Call heal_add_check() again, or heal_drop_check().', c.name, c.schema_id, c.run_as)
    FROM selfheal.business_check AS c
    WHERE c.function_name IS NOT NULL AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = c.run_as)
$$;
COMMENT ON FUNCTION selfheal.table_problems IS 'What is wrong with attached tables and checks.';

CREATE FUNCTION selfheal.report_status(OUT problems text, OUT worker text, OUT worker_heartbeat timestamptz,
    OUT held_rows bigint, OUT oldest_held_at timestamptz, OUT awaiting_review bigint, OUT rows_to_release bigint,
    OUT release_progress text, OUT queue_depth bigint, OUT calls_today bigint, OUT spend_today numeric,
    OUT slack text, OUT alerts_waiting bigint, OUT last_alert_at timestamptz, OUT last_alert text,
    OUT next_digest_at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    installed text := (SELECT e.extversion FROM pg_extension AS e WHERE e.extname = 'selfheal');
    models selfheal.model_health;
    has_webhook boolean;
BEGIN
    -- First, since no other C function can be relied on then.
    IF installed <> selfheal.library_version() THEN
        problems := format('The library is version %s, but this database has version %s, so loads fail and the worker '
                           'rests. Run ALTER EXTENSION selfheal UPDATE. If the library is the older one, install the '
                           'newer package and restart the server.', selfheal.library_version(), installed);
        worker := 'waiting for an update';
        RETURN;
    END IF;
    models := (SELECT h FROM selfheal.model_health AS h);
    has_webhook := (selfheal.alert_settings()).has_webhook;
    SELECT string_agg(p.problem, E'\n') INTO problems FROM (
        SELECT selfheal.worker_problems()
        UNION ALL
        SELECT selfheal.table_problems()
        UNION ALL
        SELECT unnest(models.problems)
        UNION ALL
        SELECT 'The key file of model "' || m.name || '" is of no use: ' || selfheal.key_file_problem(m.key_file) || '.'
        FROM selfheal.models AS m WHERE m.enabled
        UNION ALL
        SELECT coalesce('Alerts cannot reach Slack, as the file in selfheal.slack_webhook_file is of no use: '
                            || selfheal.webhook_problem() || '.',
                        (SELECT 'The last alert did not reach Slack: ' || a.problem || '. '
                                || CASE a.delivery WHEN 'waiting' THEN 'It will be tried again.'
                                                   ELSE 'Check the webhook, and test it with heal_send_digest().' END
                         FROM selfheal.alerts AS a WHERE has_webhook AND num_nonnulls(a.sent_at, a.problem) > 0
                         ORDER BY a.alert_id DESC LIMIT 1))
    ) AS p (problem);

    SELECT CASE WHEN pg_is_in_recovery() THEN 'none on a standby'
                WHEN selfheal.is_subscribed() THEN 'none on a subscriber' WHEN NOT w.preloaded THEN 'not preloaded'
                WHEN w.pid IS NOT NULL THEN 'running' WHEN w.starved THEN 'waiting for a slot' ELSE 'idle' END,
           w.heartbeat
    INTO worker, worker_heartbeat FROM selfheal.worker_state() AS w;

    SELECT coalesce(sum(r.due_rows + r.unhealed_rows + r.blocked_rows + r.on_request_rows + r.collectable_rows), 0),
           coalesce(sum(r.due_rows), 0),
           string_agg(format('%s: %s', concat_ws(' into ', r.schema_id, r.source_table), concat_ws(', ',
                          nullif(r.due_rows, 0) || ' being tried for release',
                          nullif(r.unhealed_rows, 0) || ' waiting for a mapping',
                          nullif(r.blocked_rows, 0) || ' refused by the table (see selfheal.held)',
                          nullif(r.on_request_rows, 0) || ' waiting for heal_release()',
                          nullif(r.collectable_rows, 0) || ' waiting for heal_collect()')),
                      E'\n' ORDER BY r.schema_id, r.source_table)
    INTO held_rows, rows_to_release, release_progress FROM selfheal.release_progress AS r;
    oldest_held_at := (SELECT g.logged_at FROM selfheal.record_group AS g
                       WHERE g.id = (SELECT h.group_id FROM selfheal.held_record AS h ORDER BY h.id LIMIT 1));
    awaiting_review := (SELECT count(*) FROM selfheal.review);

    queue_depth := models.queue_depth;
    calls_today := models.calls_today;
    spend_today := models.spend_today;

    slack := CASE WHEN has_webhook THEN 'on' ELSE 'off: selfheal.slack_webhook_file is not set' END;
    alerts_waiting := (SELECT count(*) FROM selfheal.outbox);
    SELECT a.raised_at, concat(a.title, ': ' || a.schema_id, ' (', a.delivery, ')') INTO last_alert_at, last_alert
    FROM selfheal.alerts AS a ORDER BY a.alert_id DESC LIMIT 1;
    next_digest_at := (SELECT s.due_at FROM selfheal.digest_schedule AS s);
END
$$;
COMMENT ON FUNCTION selfheal.report_status IS 'The row of selfheal.status.';

CREATE VIEW selfheal.status AS
SELECT s.problems IS NULL AS healthy, s.* FROM selfheal.report_status() AS s;
COMMENT ON VIEW selfheal.status IS
    'One row: what is misconfigured, in plain words, then the worker, held rows, models and alerts.';
