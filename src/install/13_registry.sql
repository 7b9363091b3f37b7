-- Registering schemas, and their policies, checks and words.

CREATE FUNCTION selfheal.find_version(schema_id text) RETURNS selfheal.schema_version
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bare_name text := split_part(schema_id, '@', 1);
    wanted    text := substr(schema_id, length(bare_name) + 2);
    result    selfheal.schema_version;
BEGIN
    SELECT * INTO result FROM selfheal.schema_version AS v
    WHERE v.schema_id = bare_name AND (bare_name = find_version.schema_id OR v.version = wanted)
    ORDER BY v.ordinal DESC LIMIT 1;
    RETURN result;
END
$$;
COMMENT ON FUNCTION selfheal.find_version(text) IS 'The version that "name" or "name@version" means, or nulls.';

CREATE FUNCTION selfheal.find_document(reference text) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((selfheal.find_version(reference)).document,
                    (SELECT v.document FROM selfheal.schema_version AS v WHERE v.declared_id = reference
                     ORDER BY v.registered_at DESC LIMIT 1))
$$;
COMMENT ON FUNCTION selfheal.find_document(text) IS 'What a $ref reaches: a schema by its schema_id or its $id.';

CREATE FUNCTION selfheal.require_schema(schema_id text) RETURNS text
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'selfheal_require_schema';
COMMENT ON FUNCTION selfheal.require_schema(text) IS 'The bare name of a registered schema, or an error.';

-- Loads append to these two tables, so they read them without predicate locks.
CREATE FUNCTION selfheal.mappings_of(schema_id text) RETURNS SETOF selfheal.mapping
LANGUAGE c STABLE STRICT PARALLEL SAFE ROWS 10 AS 'MODULE_PATHNAME', 'selfheal_mappings_of';
COMMENT ON FUNCTION selfheal.mappings_of(text) IS 'A schema''s mappings.';

CREATE FUNCTION selfheal.profile_parts_of(schema_id text, max_rows integer) RETURNS SETOF selfheal.profile_part
LANGUAGE c STABLE STRICT PARALLEL SAFE ROWS 10 AS 'MODULE_PATHNAME', 'selfheal_profile_parts_of';
COMMENT ON FUNCTION selfheal.profile_parts_of(text, integer) IS 'The oldest parts of a schema''s profile.';

CREATE FUNCTION selfheal.describe(schema_id text)
RETURNS TABLE (description jsonb, document jsonb, bundle jsonb)
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object(
               'schema_id', v.schema_id, 'version', v.version, 'assert_formats', v.assert_formats,
               'policy', to_jsonb(p),
               'mappings', (SELECT jsonb_agg(jsonb_build_object('mapping_id', m.mapping_id, 'status', m.status,
                                       'approved', m.approved_by IS NOT NULL, 'rules', m.rules)
                                       ORDER BY m.mapping_id)
                            FROM selfheal.mappings_of(v.schema_id) AS m
                            WHERE m.status IN ('active', 'rejected', 'revoked')),
               'checks', (SELECT jsonb_agg(jsonb_build_object('name', c.name, 'predicate', c.predicate::text,
                                     'function', c.function_name, 'run_as', c.run_as,
                                     'search_path', c.search_path) ORDER BY c.name)
                          FROM selfheal.business_check AS c WHERE c.schema_id = v.schema_id),
               'terms', (SELECT jsonb_agg(t) FROM selfheal.term AS t),
               'profile', (SELECT jsonb_agg(f.profile) FROM selfheal.profile_parts_of(v.schema_id, 200) AS f)),
           v.document, v.bundle
    FROM selfheal.find_version(describe.schema_id) AS v
    JOIN selfheal.policy AS p ON p.schema_id = v.schema_id
$$;
COMMENT ON FUNCTION selfheal.describe(text) IS 'All that a backend needs to validate and repair for a schema.';

CREATE FUNCTION selfheal.inspect_schema(schema_id text, document jsonb, previous jsonb, previous_bundle jsonb,
    OUT bundle jsonb, OUT breaks text[])
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'selfheal_inspect_schema';
COMMENT ON FUNCTION selfheal.inspect_schema(text, jsonb, jsonb, jsonb) IS
    'Checks a schema, gathers what it refers to, and compares it with the version before.';

CREATE FUNCTION selfheal.declared_id(document jsonb) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'selfheal_declared_id';
COMMENT ON FUNCTION selfheal.declared_id(jsonb) IS 'A schema''s absolute $id, without a fragment.';

CREATE FUNCTION selfheal.lock_policy(bare_name text) RETURNS selfheal.policy
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO selfheal.policy (schema_id) VALUES (bare_name) ON CONFLICT DO NOTHING;
    SELECT * FROM selfheal.policy AS p WHERE p.schema_id = bare_name FOR UPDATE;
$$;
COMMENT ON FUNCTION selfheal.lock_policy(text) IS
    'Takes registrations and imports of one schema in turn, by a lock that loads never ask for.';

CREATE FUNCTION selfheal.store_version(bare_name text, version text, document jsonb, bundle jsonb, assert_formats boolean)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO selfheal.schema_version
        (schema_id, ordinal, version, document, bundle, declared_id, assert_formats, registered_by)
    VALUES (bare_name, coalesce((selfheal.find_version(bare_name)).ordinal, 0) + 1, version, document, bundle,
            selfheal.declared_id(document), assert_formats, selfheal.actor());
    SELECT selfheal.note('schema registered', bare_name, 'version ' || version), selfheal.revise(bare_name);
$$;
COMMENT ON FUNCTION selfheal.store_version(text, text, jsonb, jsonb, boolean) IS 'Appends a checked version, and audits it.';

CREATE FUNCTION @extschema@.heal_register(schema_id text, schema jsonb, version text DEFAULT NULL,
    assert_formats boolean DEFAULT true, breaking boolean DEFAULT false)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    previous  selfheal.schema_version;
    namesake  selfheal.schema_version;
    inspected record;
BEGIN
    IF schema_id IS NULL OR schema IS NULL OR assert_formats IS NULL THEN
        RAISE EXCEPTION 'schema_id, schema and assert_formats must not be null'
            USING ERRCODE = 'null_value_not_allowed',
                  HINT = 'For example: heal_register(''orders'', ''{"type": "object"}''). heal_infer() gives null for no rows.';
    END IF;
    IF schema_id = '' OR strpos(schema_id, '@') > 0 OR version = ''
       OR greatest(octet_length(schema_id), octet_length(version)) > 500 THEN
        RAISE EXCEPTION 'invalid name or version for a schema'
            USING ERRCODE = 'invalid_name',
                  HINT = 'Each has 1 to 500 bytes. A name has no "@": pass the version as version => ''2''.';
    END IF;

    PERFORM selfheal.lock_policy(schema_id);
    previous := selfheal.find_version(schema_id);
    namesake := selfheal.find_version(concat_ws('@', schema_id, version));
    SELECT * INTO inspected FROM selfheal.inspect_schema(schema_id, schema, previous.document, previous.bundle);

    -- A deployment script may run twice.
    IF (namesake.document, namesake.assert_formats) = (schema, assert_formats)
       AND (version IS NOT NULL OR namesake.bundle = inspected.bundle) THEN
        RETURN schema_id || '@' || namesake.version;
    ELSIF version IS NOT NULL AND namesake.version IS NOT NULL THEN
        RAISE EXCEPTION 'schema "%" already has a version "%"', schema_id, version
            USING ERRCODE = 'duplicate_object', HINT = 'Versions are immutable: register this one under another.';
    ELSIF cardinality(inspected.breaks) > 0 AND breaking IS NOT TRUE THEN
        RAISE EXCEPTION 'the new version of schema "%" refuses payloads that version "%" accepts',
            schema_id, previous.version
            USING ERRCODE = 'invalid_parameter_value', DETAIL = array_to_string(inspected.breaks[1:20], E'\n'),
                  HINT = 'Pass breaking => true if that is intended.';
    END IF;

    IF version IS NULL THEN
        SELECT greatest(count(*), max(CASE WHEN v.version ~ '^[0-9]+$' THEN v.version::numeric END)) + 1
        INTO version FROM selfheal.schema_version AS v WHERE v.schema_id = schema_id;
    END IF;
    PERFORM selfheal.store_version(schema_id, version, schema, inspected.bundle, assert_formats);
    RETURN schema_id || '@' || version;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_register(text, jsonb, text, boolean, boolean) IS
    'Adds an immutable version of a JSON Schema, and returns "name@version".';

CREATE FUNCTION @extschema@.heal_configure(schema_id text, risk text DEFAULT NULL, coerce boolean DEFAULT NULL,
    replace_nul boolean DEFAULT NULL, nan_as_null boolean DEFAULT NULL, mapping_lifetime interval DEFAULT NULL,
    allow_models boolean DEFAULT NULL, send_values boolean DEFAULT NULL,
    keep_originals interval DEFAULT NULL, keep_log interval DEFAULT NULL)
RETURNS selfheal.policy LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    bare_name text := selfheal.require_schema(schema_id);
    result    selfheal.policy;
BEGIN
    IF risk NOT IN ('low', 'medium', 'high') THEN
        RAISE EXCEPTION 'unknown risk "%"', risk
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Use low, medium or high.';
    ELSIF least(mapping_lifetime, keep_originals, keep_log) < interval '0' THEN
        RAISE EXCEPTION 'a lifetime cannot be negative'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give an interval such as ''30 days''.';
    END IF;
    UPDATE selfheal.policy AS p
    SET risk = coalesce(risk, p.risk), coerce = coalesce(coerce, p.coerce),
        replace_nul = coalesce(replace_nul, p.replace_nul), nan_as_null = coalesce(nan_as_null, p.nan_as_null),
        mapping_lifetime = nullif(coalesce(mapping_lifetime, p.mapping_lifetime), interval '0'),
        allow_models = coalesce(allow_models, p.allow_models), send_values = coalesce(send_values, p.send_values),
        keep_originals = coalesce(keep_originals, p.keep_originals), keep_log = coalesce(keep_log, p.keep_log)
    WHERE p.schema_id = bare_name
    RETURNING * INTO result;
    UPDATE selfheal.installation SET next_upkeep = now() WHERE mapping_lifetime IS NOT NULL;
    PERFORM selfheal.note('policy changed', bare_name, (to_jsonb(result) - 'schema_id')::text);
    RETURN result;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_configure(text, text, boolean, boolean, boolean, interval, boolean, boolean, interval, interval) IS
    'Changes the named parts of a schema''s policy. A mapping_lifetime of 0 means none.';

CREATE FUNCTION selfheal.store_check(schema_id text, name text, predicate jsonpath, function_name text,
    run_as text, search_path text)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM selfheal.business_check AS c
    WHERE c.schema_id = selfheal.require_schema(store_check.schema_id) AND c.name = store_check.name;
    INSERT INTO selfheal.business_check
    VALUES (selfheal.require_schema(schema_id), name, predicate, function_name, run_as, search_path);
    SELECT selfheal.note('check added', bare_name, name), selfheal.revise(bare_name)
    FROM selfheal.require_schema(schema_id) AS bare_name;
$$;
COMMENT ON FUNCTION selfheal.store_check(text, text, jsonpath, text, text, text) IS 'The part of heal_add_check() that writes.';

CREATE FUNCTION @extschema@.heal_add_check(schema_id text, name text, predicate jsonpath DEFAULT NULL,
    function regprocedure DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'heal_add_check';
COMMENT ON FUNCTION @extschema@.heal_add_check(text, text, jsonpath, regprocedure) IS
    'Adds or replaces a business check: a jsonpath predicate, or a function that will run with your rights.';

CREATE FUNCTION @extschema@.heal_drop_check(schema_id text, name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bare_name text := selfheal.require_schema(schema_id);
BEGIN
    DELETE FROM selfheal.business_check AS c WHERE c.schema_id = bare_name AND c.name = heal_drop_check.name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'schema "%" has no check "%"', bare_name, name
            USING ERRCODE = 'undefined_object', HINT = 'selfheal.business_check lists the checks.';
    END IF;
    PERFORM selfheal.note('check dropped', bare_name, name);
END
$$;
COMMENT ON FUNCTION @extschema@.heal_drop_check(text, text) IS 'Removes a business check.';

CREATE FUNCTION @extschema@.heal_add_term(term text, meaning text DEFAULT NULL, kind text DEFAULT 'synonym')
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (term <> '' AND kind IN ('abbreviation', 'synonym', 'neutral')
        AND (kind = 'neutral') = (coalesce(meaning, '') = '')) IS NOT TRUE THEN
        RAISE EXCEPTION 'invalid term'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'An abbreviation or a synonym has a meaning; a word of kind => ''neutral'' has none.';
    END IF;
    INSERT INTO selfheal.term VALUES (term, coalesce(meaning, ''), kind)
    ON CONFLICT ON CONSTRAINT term_pkey DO UPDATE SET kind = excluded.kind;
    PERFORM selfheal.note('term added', NULL, concat_ws(' ', kind, term, meaning));
END
$$;
COMMENT ON FUNCTION @extschema@.heal_add_term(text, text, text) IS
    'Teaches the matcher an abbreviation, a synonym or a neutral word, for every schema.';

