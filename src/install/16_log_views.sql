-- The registry and the log, as people read them. Only originals and held_payloads show values.

CREATE VIEW selfheal.schemas AS
SELECT v.schema_id, v.version, v.ordinal = max(v.ordinal) OVER (PARTITION BY v.schema_id) AS is_newest,
       v.declared_id, v.assert_formats, v.registered_at, v.registered_by, v.document AS schema
FROM selfheal.schema_version AS v;
COMMENT ON VIEW selfheal.schemas IS 'One row per registered version of a schema.';

CREATE VIEW selfheal.group_status AS
SELECT g.*,
       CASE WHEN g.outcome IN ('repaired', 'doubted', 'released', 'redone') THEN 'accepted'
            WHEN g.outcome = 'kept' THEN 'invalid'
            WHEN g.outcome <> 'held' OR g.on_request THEN 'quarantined'
            WHEN g.failure_class IS NULL THEN 'received'
            WHEN d.status IS NULL OR d.status = 'accepted' THEN 'invalid'
            ELSE d.status END AS status
FROM selfheal.record_group AS g
LEFT JOIN selfheal.drift AS d ON d.drift_id = g.drift_id;
COMMENT ON VIEW selfheal.group_status IS 'Groups with the state of their records, which for held ones is their drift''s.';

CREATE VIEW selfheal.repair_log AS
SELECT r.id, g.logged_at, g.schema_id, g.schema_version, g.status, g.outcome, g.fields, g.cache_hit,
       g.changes, g.syntax_fixes,
       ARRAY(SELECT c ->> 'from' FROM jsonb_array_elements(g.changes) AS c WHERE c ->> 'to' IS NULL) AS set_aside,
       g.mapping_ids, g.failure_class, g.cause, g.drift_id, r.ref, g.source_table, g.loader,
       g.settled_at, g.settled_by, g.reason
FROM selfheal.group_status AS g
JOIN (SELECT e.id, e.group_id, e.ref FROM selfheal.log_entry AS e
      UNION ALL
      SELECT h.id, h.group_id, h.ref FROM selfheal.held_record AS h) AS r ON r.group_id = g.id;
COMMENT ON VIEW selfheal.repair_log IS 'One row per payload that was repaired or held, as it stands now. No values.';

CREATE VIEW selfheal.held AS
SELECT h.id, g.schema_id, g.status, g.cause, h.note, g.failure_class, g.fields, g.logged_at AS held_at,
       g.source_table, h.ref, g.drift_id, g.on_request, g.schema_version, g.loader
FROM selfheal.held_record AS h
JOIN selfheal.group_status AS g ON g.id = h.group_id
WHERE g.symptoms IS NOT NULL AND (g.attachment IS NOT NULL OR NOT g.healed);
COMMENT ON VIEW selfheal.held IS 'One row per payload that is still waiting, with the cause. No values.';

CREATE VIEW selfheal.held_payloads AS
SELECT h.id, g.schema_id, h.ref, h.payload, h.raw_text,
       (SELECT jsonb_object_agg(c.name, c.value)
        FROM unnest(g.column_names, h.row_values) AS c (name, value) WHERE c.name IS NOT NULL) AS other_columns
FROM selfheal.held_record AS h
JOIN selfheal.record_group AS g ON g.id = h.group_id;
COMMENT ON VIEW selfheal.held_payloads IS 'Held payloads and the rest of their rows. For reviewers.';

CREATE VIEW selfheal.originals AS
SELECT e.id, b.schema_id, e.ref, b.payloads[e.slot] AS payload, b.raw_texts[e.slot] AS raw_text
FROM selfheal.log_entry AS e
JOIN selfheal.original_batch AS b ON b.id = e.batch_id
UNION ALL
SELECT h.id, h.schema_id, h.ref, h.payload, h.raw_text FROM selfheal.held_payloads AS h;
COMMENT ON VIEW selfheal.originals IS 'Each logged payload as it arrived, by its id in repair_log, while it is retained. For reviewers.';

