-- The capability matrix, and the checks that need no call. No model is contacted here.
\set VERBOSITY terse
BEGIN;
\set ON_ERROR_ROLLBACK on

SELECT heal_add_model(provider, provider, 'some-model', 'http://127.0.0.1:1/v1', './model.key')
FROM unnest('{anthropic, gemini, ollama, openai}'::text[]) AS provider;
SELECT heal_configure_model('ollama', context_tokens => 16000, preference => 1);
SELECT name, version, preference, strict_schema, tool_calls, json_mode, context_tokens
FROM selfheal.models ORDER BY name;

-- Nothing that could be a secret is stored.
SELECT heal_add_model('m', 'openai', 'm', 'http://user:password@127.0.0.1:1/v1');
SELECT heal_add_model('m', 'gemini', 'm', 'http://127.0.0.1:1/v1?key=secret');
SELECT heal_add_model('m', 'openai', 'm', 'http://127.0.0.1:1/v1', 'sk-secret');

SELECT heal_add_model('m', 'openai', 'm', 'ftp://127.0.0.1:1/v1');
SELECT heal_add_model('m', 'azure', 'm');
SELECT heal_add_model('m', 'acme', 'm');
SELECT heal_add_model(NULL, 'openai', NULL, 'http://127.0.0.1:1/v1');
SELECT heal_configure_model('ollama', max_output_tokens => 16000);
SELECT heal_remove_model('ollama');
SELECT heal_configure_model('ollama');
SELECT version, removed FROM selfheal.llm_model WHERE name = 'ollama' ORDER BY version;

-- Which providers can enforce a field of each kind?
CREATE FUNCTION pg_temp.closed(properties jsonb) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('type', 'object', 'additionalProperties', false, 'properties', properties,
                          'required', jsonb_path_query_array(properties, '$.keyvalue().key'));
CREATE FUNCTION pg_temp.many(count int, field jsonb) RETURNS jsonb LANGUAGE sql
RETURN pg_temp.closed((SELECT jsonb_object_agg('f' || n, field) FROM generate_series(1, count) n));
CREATE TEMP TABLE sample (n serial, name text, schema jsonb);
INSERT INTO sample (name, schema)
SELECT name, pg_temp.many(1, field::jsonb) FROM (VALUES
    ('annotated', '{"type": "string", "examples": ["a"], "default": "b", "x-owner": "c"}'),
    ('bounded', '{"type": "number", "minimum": 0}'),
    ('one_of', '{"oneOf": [{"type": "string"}, {"type": "null"}]}'),
    ('typed_union', '{"type": "string", "anyOf": [{"enum": ["a"]}, {"enum": ["b"]}]}'),
    ('constant', '{"const": 1}'),
    ('look_ahead', '{"type": "string", "pattern": "^(?!x)"}'),
    ('two_items', '{"type": "array", "items": {"type": "null"}, "minItems": 2}'),
    ('untyped', '{}'),
    ('open', '{"type": "object"}'),
    ('recursive', '{"type": "array", "items": {"$ref": "#"}}')) AS fields (name, field);
INSERT INTO sample (name, schema) VALUES
    ('array', '{"type": "array", "items": {"type": "string"}}'),
    ('optional', pg_temp.many(25, '{"type": "string"}') - 'required'),
    ('unions', pg_temp.many(17, '{"type": ["string", "null"]}')),
    ('wide', pg_temp.many(5001, '{"type": "string"}')),
    ('enums', pg_temp.many(501, '{"enum": ["a", "b"]}'));
WITH RECURSIVE nested (depth, schema) AS (
    SELECT 0, '{"type": "null"}'::jsonb
    UNION ALL SELECT depth + 1, pg_temp.many(1, schema) FROM nested WHERE depth < 11)
INSERT INTO sample (name, schema) SELECT 'deep_' || depth, schema FROM nested WHERE depth >= 10;
SELECT count(heal_register('models_' || name, schema)) FROM sample;
SELECT name, model, substring(problem FROM 'at #.*') AS problem
FROM sample LEFT JOIN heal_probe_schema('models_' || name, make_calls => false)
    ON mode = 'strict' AND NOT works
ORDER BY n, model;

-- Envelopes are checked before they are queued.
SELECT heal_request('[]');
SELECT heal_request((repeat('{"schema": ', 300) || '1' || repeat('}', 300))::jsonb);
SELECT heal_request('{"messages": [{"role": "tool", "content": "a"}], "schema": {}}');
SELECT heal_request('{"messages": [{"role": "system", "content": "a"}], "schema": {}}');
\set hello '"messages": [{"role": "user", "content": "Hello"}]'
SELECT heal_request(format('{%s %s}', :'hello', '')::jsonb);
SELECT heal_request(format('{%s, %s}', :'hello', '"schema": {}, "temperature": 0')::jsonb);
SELECT heal_request(format('{%s, %s}', :'hello', '"schema": {}, "model": "ollama"')::jsonb);
SELECT heal_request(format('{%s, %s}', :'hello', '"schema": {"type": "text"}')::jsonb);
SELECT heal_request(format('{%s, %s}', :'hello',
    '"tools": [{"name": "a", "parameters": {}}, {"name": "a", "parameters": {}}]')::jsonb);
SELECT heal_request(format('{%s, %s}', :'hello', '"schema": {}')::jsonb);
SELECT FROM heal_configure('models_open', allow_models => false);
SELECT heal_request(format('{%s, %s}', :'hello', '"schema_id": "models_open"')::jsonb);
SELECT heal_request(NULL), heal_extract(NULL, NULL), heal_result(NULL);
ROLLBACK;
