-- The models and their queue as people read them. Only llm_prompts and extractions show values.

CREATE VIEW selfheal.providers AS
WITH subset (openai, anthropic, gemini, local) AS (VALUES (
    '{"keywords": ["type", "title", "description", "properties", "required", "items", "enum",
        "const", "anyOf", "$ref", "$defs", "definitions", "additionalProperties", "pattern",
        "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems",
        "maxItems", "format"],
      "formats": ["date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6",
        "uuid"],
      "closed_objects": true, "all_required": true, "typed_values": true, "max_properties": 5000,
      "max_depth": 10, "max_enum_values": 1000, "max_characters": 120000,
      "max_long_enum_characters": 15000}'::pg_catalog.jsonb,
    '{"keywords": ["type", "title", "description", "properties", "required", "items", "enum",
        "const", "anyOf", "$ref", "$defs", "definitions", "additionalProperties", "pattern",
        "minItems"],
      "closed_objects": true, "typed_values": true, "no_recursion": true, "scalar_enums": true,
      "any_of_alone": true, "simple_patterns": true, "max_min_items": 1, "max_optional": 24,
      "max_unions": 16}'::pg_catalog.jsonb,
    '{"keywords": ["type", "title", "description", "properties", "required", "items", "enum",
        "anyOf", "$ref", "$defs", "additionalProperties", "minimum", "maximum", "minItems",
        "maxItems"],
      "scalar_enums": true}'::pg_catalog.jsonb,
    '{"keywords": ["type", "title", "description", "properties", "required", "items", "enum",
        "const", "anyOf", "$ref", "$defs", "definitions", "additionalProperties", "minimum",
        "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern", "format"],
      "formats": ["date-time", "date", "time", "uuid"],
      "simple_patterns": true}'::pg_catalog.jsonb))
SELECT known.*
FROM subset, LATERAL (VALUES
    ('openai', 'https://api.openai.com/v1', true, openai, 128000, 4096, interval '60 s'),
    ('azure', NULL, true, openai, 128000, 4096, '60 s'),
    ('anthropic', 'https://api.anthropic.com/v1', true, anthropic, 200000, 4096, '60 s'),
    ('gemini', 'https://generativelanguage.googleapis.com/v1', true, gemini, 200000, 4096, '60 s'),
    ('ollama', 'http://127.0.0.1:11434/v1', false, local, 4096, 1024, '5 min'),
    ('llamacpp', 'http://127.0.0.1:8080/v1', true, local, 8192, 2048, '5 min'),
    ('vllm', 'http://127.0.0.1:8000/v1', true, local, 8192, 2048, '5 min'),
    ('openai_compatible', NULL, true, openai, 32000, 4096, '60 s')
) AS known (provider, url, tool_calls, schema_subset, context_tokens, max_output_tokens, timeout);
COMMENT ON VIEW selfheal.providers IS 'What heal_add_model() assumes of each provider''s models.';
GRANT SELECT ON selfheal.providers TO PUBLIC;

CREATE VIEW selfheal.models AS
SELECT model.*, outage.failing_since, outage.resume_at, outage.problem
FROM (SELECT DISTINCT ON (name) * FROM selfheal.llm_model ORDER BY name, version DESC) AS model
LEFT JOIN selfheal.llm_outage AS outage USING (name, version)
WHERE NOT model.removed;
COMMENT ON VIEW selfheal.models IS 'Each model''s present settings, and whether it is failing.';

CREATE VIEW selfheal.llm_budget AS
SELECT limits.*, today.*,
       calls_today >= calls_per_day OR spend_today >= spend_per_day AS budget_spent,
       CASE WHEN limits.paused THEN 'calls to models are paused'
            WHEN calls_today >= calls_per_day THEN 'the day''s budget of calls to models is spent'
            WHEN spend_today >= spend_per_day THEN 'the day''s budget of money for models is spent'
       END AS obstacle,
       day.began + interval '24 hours' AS renewed_at
FROM (SELECT coalesce(paused, false) AS paused,
             coalesce(calls_per_day, 1000) AS calls_per_day,
             coalesce(spend_per_day, 5) AS spend_per_day,
             coalesce(calls_per_minute, 300) AS calls_per_minute,
             coalesce(calls_in_flight, 4) AS calls_in_flight
      FROM (SELECT) AS one LEFT JOIN selfheal.llm_limit ON true) AS limits,
     pg_catalog.date_trunc('day', pg_catalog.statement_timestamp(), 'UTC') AS day (began),
     LATERAL (SELECT pg_catalog.count(*) AS calls_today,
                     coalesce(pg_catalog.sum(cost), 0) AS spend_today
              FROM selfheal.llm_call WHERE started_at >= day.began AND was_sent) AS today;
COMMENT ON VIEW selfheal.llm_budget IS 'The limits on calls to models, and today''s use, in UTC.';

CREATE VIEW selfheal.llm_queue AS
SELECT request_id, kind, schema_id, schema_version, drift_id, record_id, workflow, requested_by,
       status, deferred, reason,
       (SELECT pg_catalog.count(*) FROM selfheal.llm_call AS call
        WHERE call.request_id = request.request_id AND was_sent) AS calls,
       created_at, CASE WHEN status = 'waiting' THEN due_at END AS due_at, finished_at, reviewed_by
FROM selfheal.llm_request AS request;
COMMENT ON VIEW selfheal.llm_queue IS 'One row per question for a model, without values.';

CREATE VIEW selfheal.llm_calls AS
SELECT call_id, request_id, started_at, schema_id, schema_version, model_name, model_version,
       provider, model, requested_mode, actual_mode, step_down, outcome, failed_check, reason,
       http_status, was_sent, retries, latency_ms, input_tokens, output_tokens, cost, workflow,
       requested_by
FROM selfheal.llm_call
LEFT JOIN selfheal.llm_model ON name = model_name AND version = model_version;
COMMENT ON VIEW selfheal.llm_calls IS 'One row per call to a model, without values.';

CREATE VIEW selfheal.llm_prompts AS
SELECT call_id, request_id, started_at, schema_id, model_name, sent, answer FROM selfheal.llm_call;
COMMENT ON VIEW selfheal.llm_prompts IS
    'The body of each call and the model''s answer. These can hold payload values.';

CREATE VIEW selfheal.extractions AS
SELECT request_id, schema_id, schema_version, record_id, status, reason,
       envelope ->> 'source' AS source, result AS record, requested_by, reviewed_by
FROM selfheal.llm_request WHERE kind = 'extract';
COMMENT ON VIEW selfheal.extractions IS
    'Each text given to heal_extract() beside the record made of it. These are payload values.';

-- A model can also fail while it answers: with a refused parameter, say, or always in prose.
CREATE VIEW selfheal.failing_model AS
SELECT model.name, coalesce(outage.failing_since, unusable.since) AS failing_since,
       coalesce(outage.problem, unusable.problem) AS problem,
       outage.resume_at = 'infinity' AS is_stopped,
       outage.failures >= 3 OR outage.resume_at > outage.failed_at + interval '1 min'
           OR unusable.since IS NOT NULL AS is_lasting
FROM selfheal.models AS model
LEFT JOIN selfheal.llm_outage AS outage USING (name, version)
LEFT JOIN LATERAL (
    SELECT pg_catalog.min(started_at) AS since,
           'its last three replies were unusable; '
               || (pg_catalog.array_agg(reason ORDER BY started_at DESC))[1] AS problem
    FROM (SELECT call.started_at, call.outcome, call.failed_check, call.reason
          FROM selfheal.llm_call AS call JOIN selfheal.llm_request AS request USING (request_id)
          WHERE model_name = model.name AND model_version = model.version AND was_sent
            AND started_at > pg_catalog.now() - interval '24 hours' AND finished_at IS NOT NULL
          ORDER BY started_at DESC LIMIT 3) AS latest
    WHERE outcome IN ('invalid', 'unsupported', 'unfit') AND failed_check IS DISTINCT FROM 'meaning'
    HAVING pg_catalog.count(*) = 3) AS unusable ON true
WHERE model.enabled AND coalesce(outage.problem, unusable.problem) IS NOT NULL;
COMMENT ON VIEW selfheal.failing_model IS
    'Enabled models that are resting, or whose replies are of no use, and whether to alert of it.';

CREATE VIEW selfheal.model_health AS
SELECT queue.*, calls_today, calls_per_day, spend_today, spend_per_day, paused, budget_spent,
       fleet.models, fleet.models_failing, fleet.failing_since,
       pg_catalog.array_remove(
           ARRAY[CASE WHEN paused THEN 'Calls to models are paused; '
                                       'heal_pause_models(false) resumes them.' END,
                 CASE WHEN budget_spent THEN 'Today''s budget for models is spent; it is renewed '
                                             'at midnight UTC, or by heal_limit_models().' END,
                 CASE WHEN queue_depth > 0 AND fleet.models = 0
                      THEN 'Requests are waiting, and no model is enabled.' END],
           NULL) || fleet.problems AS problems
FROM selfheal.llm_budget,
     (SELECT pg_catalog.count(*) AS queue_depth, pg_catalog.min(created_at) AS oldest_request
      FROM selfheal.llm_request WHERE status IN ('waiting', 'calling')) AS queue,
     (SELECT (SELECT pg_catalog.count(*) FROM selfheal.models WHERE enabled) AS models,
             pg_catalog.count(*) AS models_failing, pg_catalog.min(failing_since) AS failing_since,
             pg_catalog.array_agg(
                 pg_catalog.format('Model "%s" has been failing since %s: %s. %s', name,
                     pg_catalog.date_trunc('second', failing_since), problem,
                     CASE WHEN is_stopped
                          THEN 'Once that is put right, heal_configure_model() resumes it.'
                          ELSE 'It will be tried again.' END)
                 ORDER BY name) AS problems
      FROM selfheal.failing_model) AS fleet;
COMMENT ON VIEW selfheal.model_health IS
    'One row: the queue, today''s use of the budget, and what is wrong, in plain words.';

CREATE FUNCTION selfheal.can_ask_model(schema_id text) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM selfheal.policy, selfheal.models
        WHERE policy.schema_id = split_part($1, '@', 1) AND allow_models AND enabled
          AND (strict_schema OR risk <> 'high' AND (tool_calls OR json_mode)))
$$;
COMMENT ON FUNCTION selfheal.can_ask_model(text) IS
    'Whether the schema''s policy allows models, and one suits its risk, even if it must wait.';

CREATE FUNCTION selfheal.model_work_pending(schema_id text) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM selfheal.llm_request AS request
        WHERE request.schema_id = split_part($1, '@', 1)
          AND status IN ('waiting', 'calling') AND NOT deferred)
$$;
COMMENT ON FUNCTION selfheal.model_work_pending(text) IS
    'Whether a model''s answer about the schema is expected soon.';

