-- Adding, changing and limiting models.

CREATE FUNCTION selfheal.reconsider_model_work() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE selfheal.llm_request
    SET due_at = clock_timestamp(), deferred = false, patient_until = NULL, reason = NULL,
        models_seen = NULL
    WHERE request_id IN (SELECT request_id FROM selfheal.llm_request WHERE status = 'waiting'
                         FOR UPDATE SKIP LOCKED);
    SELECT selfheal.wake_worker();
$$;
COMMENT ON FUNCTION selfheal.reconsider_model_work() IS
    'After a change of models or limits, has the worker look at every waiting request again.';

CREATE FUNCTION selfheal.current_model(name text) RETURNS selfheal.llm_model
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model selfheal.llm_model;
BEGIN
    SELECT * INTO model FROM selfheal.llm_model AS stored
    WHERE stored.name = current_model.name ORDER BY version DESC LIMIT 1;
    IF NOT FOUND OR model.removed THEN
        RAISE EXCEPTION 'there is no model named "%"', name
            USING ERRCODE = 'undefined_object',
                  HINT = 'selfheal.models lists the models; heal_add_model() adds one.';
    END IF;
    RETURN model;
END
$$;
COMMENT ON FUNCTION selfheal.current_model(text) IS 'A model''s newest settings, or an error.';

CREATE FUNCTION selfheal.save_model(settings selfheal.llm_model, action text) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT coalesce(max(version), 0) + 1, clock_timestamp(), selfheal.actor()
    INTO settings.version, settings.changed_at, settings.changed_by
    FROM selfheal.llm_model WHERE name = settings.name;
    INSERT INTO selfheal.llm_model SELECT settings.*;
    PERFORM selfheal.note(action, NULL, format('%s, version %s', settings.name, settings.version));
    -- A drift that no model could answer gets its chance with this one.
    UPDATE selfheal.llm_request AS request SET status = 'waiting', finished_at = NULL
    WHERE settings.enabled AND NOT settings.removed
      AND status = 'failed' AND selfheal.drift_is_undecided(drift_id)
      AND NOT EXISTS (SELECT FROM selfheal.llm_call
                      WHERE request_id = request.request_id AND failed_check = 'meaning');
    PERFORM selfheal.reconsider_model_work();
    RETURN settings.version;
END
$$;
COMMENT ON FUNCTION selfheal.save_model(selfheal.llm_model, text) IS
    'Stores a model''s settings as its next version.';

CREATE FUNCTION selfheal.check_model_address(url text, key_file text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
BEGIN
    -- An argument may be a key, given by mistake: no message quotes it, and no error logs the call.
    IF url IS NULL OR url !~* '^https?://[^/?#[:space:]]+[^#[:space:]]*$' THEN
        RAISE EXCEPTION 'this model needs an http or https URL'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give the base, such as http://127.0.0.1:8080/v1.';
    ELSIF url ~ '^[^/]*//[^/?]*@' OR url ~ E'\\?(?!api-version=[\\w.-]+$)' THEN
        RAISE EXCEPTION 'a model''s URL may have no password, and no query but api-version'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'The URL is stored and dumped. Put the key in a file, as key_file.';
    ELSIF key_file !~ E'^\\.{0,2}/' AND selfheal.key_file_problem(key_file) IS NOT NULL THEN
        RAISE EXCEPTION 'key_file must be the path of a file on the server, not the key'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give an absolute path, or ./name for a file in the data directory.';
    END IF;
END
$$;
COMMENT ON FUNCTION selfheal.check_model_address(text, text) IS
    'Raises for a URL or a key file that cannot work, or that would store a secret.';

CREATE FUNCTION @extschema@.heal_add_model(
    name text, provider text, model text, url text DEFAULT NULL, key_file text DEFAULT NULL,
    preference integer DEFAULT 100, input_price numeric DEFAULT NULL,
    output_price numeric DEFAULT NULL, strict_schema boolean DEFAULT true,
    tool_calls boolean DEFAULT NULL, json_mode boolean DEFAULT true
) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    usual   selfheal.providers;
    added   selfheal.llm_model;
    problem text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND rolsuper) THEN
        RAISE EXCEPTION 'only a superuser may add a model'
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'A model names a file on the server, and the URL that it is sent to.';
    END IF;
    SELECT * INTO usual FROM selfheal.providers AS known
    WHERE known.provider = replace(replace(lower(heal_add_model.provider), '.', ''), '-', '_');
    IF NOT FOUND THEN
        RAISE EXCEPTION 'unknown provider "%"', provider
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = (SELECT format('Use one of: %s.', string_agg(known.provider, ', '))
                          FROM selfheal.providers AS known);
    ELSIF coalesce(name, '') IN ('', 'auto') OR coalesce(model, '') = '' THEN
        RAISE EXCEPTION 'a model needs a name other than "auto", and its provider''s name for it'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Call heal_add_model(name, provider, model, url, key_file).';
    END IF;
    url := coalesce(url, usual.url);
    key_file := nullif(key_file, '');
    PERFORM selfheal.check_model_address(url, key_file);
    problem := selfheal.key_file_problem(key_file);
    IF problem IS NOT NULL THEN
        RAISE WARNING 'the key file of model "%" is of no use: %', name, problem
            USING HINT = 'The server''s user must be able to read it. It is read anew for each call.';
    END IF;

    added := jsonb_populate_record(added, to_jsonb(usual) || jsonb_strip_nulls(jsonb_build_object(
        'name', name, 'model', model, 'url', url, 'key_file', key_file, 'enabled', true,
        'removed', false, 'preference', preference, 'strict_schema', strict_schema,
        'tool_calls', tool_calls, 'json_mode', json_mode, 'input_price', input_price,
        'output_price', output_price, 'parameters', '{}'::jsonb, 'refused_parameters', '[]'::jsonb,
        'schema_in_prompt', usual.provider NOT IN ('azure', 'anthropic', 'gemini')
                            AND url NOT LIKE 'https://api.openai.com/%')));
    RETURN selfheal.save_model(added, 'add model');
END
$$;
COMMENT ON FUNCTION @extschema@.heal_add_model IS
    'Adds or replaces a model, with its provider''s usual capabilities. Returns its version.';

CREATE FUNCTION @extschema@.heal_configure_model(
    name text, enabled boolean DEFAULT NULL, preference integer DEFAULT NULL,
    input_price numeric DEFAULT NULL, output_price numeric DEFAULT NULL,
    strict_schema boolean DEFAULT NULL, tool_calls boolean DEFAULT NULL,
    json_mode boolean DEFAULT NULL, schema_in_prompt boolean DEFAULT NULL,
    schema_subset jsonb DEFAULT NULL, parameters jsonb DEFAULT NULL,
    refused_parameters text[] DEFAULT NULL, context_tokens integer DEFAULT NULL,
    max_output_tokens integer DEFAULT NULL, timeout interval DEFAULT NULL
) RETURNS integer
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT selfheal.save_model(jsonb_populate_record(selfheal.current_model(name), (
        SELECT coalesce(jsonb_object_agg(key, value), '{}')
        FROM jsonb_each(jsonb_build_object(
            'enabled', enabled, 'preference', preference, 'input_price', input_price,
            'output_price', output_price, 'strict_schema', strict_schema, 'tool_calls', tool_calls,
            'json_mode', json_mode, 'schema_in_prompt', schema_in_prompt,
            'schema_subset', schema_subset, 'parameters', parameters,
            'refused_parameters', array_remove(refused_parameters, NULL),
            'context_tokens', context_tokens, 'max_output_tokens', max_output_tokens,
            'timeout', timeout))
        WHERE value <> 'null')), 'configure model')
$$;
COMMENT ON FUNCTION @extschema@.heal_configure_model IS
    'Changes the given settings of a model, and resumes it if it was failing. Returns its version.';

CREATE FUNCTION @extschema@.heal_remove_model(name text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT selfheal.save_model(
        jsonb_populate_record(selfheal.current_model(name), '{"removed": true}'), 'remove model')
$$;
COMMENT ON FUNCTION @extschema@.heal_remove_model IS 'Removes a model. Its history is kept.';

CREATE FUNCTION @extschema@.heal_limit_models(
    calls_per_day integer DEFAULT NULL, spend_per_day numeric DEFAULT NULL,
    calls_per_minute integer DEFAULT NULL, calls_in_flight integer DEFAULT NULL
) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO selfheal.llm_limit AS present VALUES (true, NULL, $1, $2, $3, $4)
    ON CONFLICT (only_row) DO UPDATE
    SET calls_per_day = coalesce($1, present.calls_per_day),
        spend_per_day = coalesce($2, present.spend_per_day),
        calls_per_minute = coalesce($3, present.calls_per_minute),
        calls_in_flight = coalesce($4, present.calls_in_flight);
    SELECT selfheal.note('limit models', NULL,
                         jsonb_strip_nulls(to_jsonb(limits) - 'only_row' - 'paused')::text)
    FROM selfheal.llm_limit AS limits;
    SELECT selfheal.reconsider_model_work();
$$;
COMMENT ON FUNCTION @extschema@.heal_limit_models IS
    'Changes the given limits on this database''s calls to models.';

CREATE FUNCTION @extschema@.heal_pause_models(paused boolean DEFAULT true) RETURNS void
LANGUAGE sql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO selfheal.llm_limit (paused) VALUES ($1)
    ON CONFLICT (only_row) DO UPDATE SET paused = $1;
    SELECT selfheal.note(CASE WHEN $1 THEN 'pause models' ELSE 'resume models' END, NULL, NULL);
    SELECT selfheal.reconsider_model_work();
$$;
COMMENT ON FUNCTION @extschema@.heal_pause_models IS
    'Stops new calls to models, or with false resumes them. Requests wait meanwhile.';

