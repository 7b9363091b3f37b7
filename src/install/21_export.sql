-- A schema with all that people and the matcher have decided about it, as one document.

CREATE FUNCTION @extschema@.heal_export(schema_id text) RETURNS jsonb
LANGUAGE sql STABLE STRICT PARALLEL SAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
    SELECT jsonb_build_object(
        'format', 1,
        'schema_id', bare_name,
        'policy', (SELECT to_jsonb(p) - 'schema_id' FROM selfheal.policy AS p WHERE p.schema_id = bare_name),
        'versions', ARRAY(
            SELECT jsonb_build_object('version', v.version, 'schema', v.document, 'bundle', v.bundle,
                                      'assert_formats', v.assert_formats)
            FROM selfheal.schema_version AS v WHERE v.schema_id = bare_name ORDER BY v.ordinal),
        'checks', ARRAY(
            SELECT jsonb_strip_nulls(jsonb_build_object('name', c.name, 'predicate', c.predicate::text,
                                                        'function', c.function_name))
            FROM selfheal.business_check AS c WHERE c.schema_id = bare_name ORDER BY c.name COLLATE "C"),
        'terms', ARRAY(SELECT to_jsonb(t) FROM selfheal.term AS t ORDER BY t.term COLLATE "C", t.meaning COLLATE "C"),
        -- Oldest first, as they are applied. Loads may have stored the same rules more than once.
        'mappings', ARRAY(
            SELECT jsonb_build_object(
                'status', m.status, 'rules', m.rules,
                'approved', m.status = 'active' AND bool_or(m.approved_by IS NOT NULL),
                'origin', (array_agg(m.origin ORDER BY m.origin NOT IN ('alias', 'person'), m.mapping_id))[1])
            FROM selfheal.mapping AS m
            WHERE m.schema_id = bare_name AND m.status IN ('active', 'rejected', 'revoked')
            GROUP BY m.status, m.rules ORDER BY min(m.mapping_id)))
        || jsonb_strip_nulls(jsonb_build_object('pinned', nullif(substr(schema_id, length(bare_name) + 2), '')))
    FROM selfheal.require_schema(schema_id) AS bare_name
$$;
COMMENT ON FUNCTION @extschema@.heal_export(text) IS
    'A schema''s versions, policy, checks, terms and mappings, for heal_import() and heal_apply().';

CREATE FUNCTION selfheal.import_versions(bare_name text, versions jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given    record;
    present  selfheal.schema_version;
    previous text;
BEGIN
    FOR given IN SELECT v.item ->> 'version' AS version, v.item -> 'schema' AS document, v.item -> 'bundle' AS bundle,
                        (v.item -> 'assert_formats')::boolean AS assert_formats
                 FROM jsonb_array_elements(versions) AS v (item) LOOP
        present := selfheal.find_version(bare_name || '@' || given.version);
        IF present.version IS NULL THEN
            present := selfheal.find_version(bare_name);
            IF present.version IS DISTINCT FROM previous THEN
                RAISE EXCEPTION 'the versions of schema "%" have diverged', bare_name
                    USING ERRCODE = 'object_not_in_prerequisite_state',
                          DETAIL = format('The export''s version "%s" does not follow "%s", the newest one here.',
                                          given.version, present.version),
                          HINT = 'Register the same versions in the same order on both sides, or import under another schema_id.';
            END IF;
            PERFORM selfheal.store_version(bare_name, given.version, given.document, given.bundle, given.assert_formats);
        ELSIF (present.document, present.bundle, present.assert_formats)
              <> (given.document, given.bundle, given.assert_formats) THEN
            RAISE EXCEPTION 'schema "%" already has another version "%"', bare_name, given.version
                USING ERRCODE = 'duplicate_object',
                      HINT = 'Versions are immutable. Add the changed schema as a new version, or import under another schema_id.';
        END IF;
        previous := given.version;
    END LOOP;
END
$$;
COMMENT ON FUNCTION selfheal.import_versions IS 'Adds the versions that are missing, or raises for one that conflicts.';

CREATE FUNCTION selfheal.same_rules(a jsonb, b jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT a @> b AND b @> a
$$;
COMMENT ON FUNCTION selfheal.same_rules IS 'Whether two arrays have the same rules, in any order.';

CREATE FUNCTION selfheal.add_imported_mapping(bare_name text, status text, origin text, rules jsonb, approved boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_id bigint := selfheal.add_mapping(bare_name, status, rules, origin, 'imported', approved => approved);
BEGIN
    UPDATE selfheal.mapping SET imported = true, announced_at = clock_timestamp() WHERE mapping_id = new_id;
END
$$;
COMMENT ON FUNCTION selfheal.add_imported_mapping IS 'Stores a mapping that is no news: it raises no alert, and flags no digest.';

CREATE FUNCTION selfheal.import_ban(bare_name text, status text, origin text, rules jsonb, given_active jsonb[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    is_new  boolean := NOT EXISTS (SELECT FROM selfheal.mapping AS m
                                   WHERE m.schema_id = bare_name AND m.status = status AND m.rules = rules);
    carrier selfheal.mapping;
BEGIN
    -- Two databases may group the same rules differently. One that the export has as active too
    -- was approved after the ban, and a proposal beside a known ban was made in spite of it.
    FOR carrier IN SELECT * FROM selfheal.mapping AS m
                   WHERE m.schema_id = bare_name AND m.rules @> rules
                     AND (m.status = 'active' OR m.status = 'proposed' AND is_new)
                     AND NOT EXISTS (SELECT FROM unnest(given_active) AS a WHERE selfheal.same_rules(a, m.rules))
                   ORDER BY m.mapping_id LOOP
        IF carrier.status = 'proposed' THEN
            PERFORM @extschema@.heal_reject(carrier.mapping_id, 'imported');
        ELSE
            RAISE WARNING 'mapping % is revoked, because the export has it as %', carrier.mapping_id, status
                USING HINT = format('It changed %s logged records. heal_redo(%s) derives them again.',
                                    (SELECT count(*) FROM @extschema@.heal_revoke(carrier.mapping_id, 'imported')),
                                    carrier.mapping_id);
        END IF;
    END LOOP;
    PERFORM selfheal.add_imported_mapping(bare_name, status, origin, rules, approved => false) WHERE is_new;
END
$$;
COMMENT ON FUNCTION selfheal.import_ban IS 'Adds a rejected or revoked mapping, and stops those that have all of its rules.';

-- A ban on either side wins, since a wrong value is worse than a held row. Only a person lifts one.
CREATE FUNCTION selfheal.import_mappings(bare_name text, mappings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given_bans   jsonb[] := ARRAY(SELECT jsonb_path_query(mappings, '$[*] ? (@.status != "active").rules'));
    given_active jsonb[] := ARRAY(SELECT jsonb_path_query(mappings, '$[*] ? (@.status == "active").rules'));
    earlier_bans selfheal.mapping[] := ARRAY(SELECT m FROM selfheal.mapping AS m
                                             WHERE m.schema_id = bare_name AND m.status IN ('rejected', 'revoked'));
    given        record;
    twin         selfheal.mapping;
    obstacle     bigint;
BEGIN
    FOR given IN SELECT * FROM jsonb_to_recordset(mappings) AS g (status text, origin text, approved boolean, rules jsonb) LOOP
        IF given.status <> 'active' THEN
            PERFORM selfheal.import_ban(bare_name, given.status, given.origin, given.rules, given_active);
            CONTINUE;
        END IF;

        SELECT * INTO twin FROM selfheal.mapping AS m
        WHERE m.schema_id = bare_name AND m.status IN ('active', 'proposed') AND m.rules = given.rules
        ORDER BY m.status, m.approved_by IS NULL, m.mapping_id LIMIT 1;
        CONTINUE WHEN twin.status = 'active' AND (twin.approved_by IS NOT NULL OR NOT given.approved);
        -- A ban that the export knows of does not stand in the way of the mapping that corrects it.
        SELECT min(b.mapping_id) INTO obstacle FROM unnest(earlier_bans) AS b
        WHERE EXISTS (SELECT FROM jsonb_array_elements(given.rules) AS r WHERE b.rules @> jsonb_build_array(r))
          AND (selfheal.same_rules(b.rules, given.rules)
               OR NOT EXISTS (SELECT FROM unnest(given_bans) AS g WHERE selfheal.same_rules(g, b.rules)));
        IF obstacle IS NOT NULL THEN
            RAISE WARNING 'a mapping of the export is left out, because mapping % was rejected or revoked here', obstacle
                USING DETAIL = selfheal.describe_rules(given.rules),
                      HINT = 'If its rules are right, give them to heal_propose() and heal_approve().';
        ELSIF given.approved AND twin.mapping_id IS NOT NULL THEN
            PERFORM @extschema@.heal_approve(twin.mapping_id, 'imported');
        ELSE
            PERFORM selfheal.add_imported_mapping(bare_name, 'active', given.origin, given.rules, given.approved);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION selfheal.import_mappings IS 'Adds an export''s mappings and bans to those that are here.';

CREATE FUNCTION selfheal.import(bare_name text, export jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
DECLARE
    given   selfheal.policy := jsonb_populate_record(NULL::selfheal.policy, export -> 'policy');
    present selfheal.policy := selfheal.lock_policy(bare_name);
BEGIN
    PERFORM selfheal.import_versions(bare_name, export -> 'versions');
    IF to_jsonb(given) || jsonb_build_object('schema_id', bare_name, 'mapping_lifetime', nullif(given.mapping_lifetime, interval '0'))
       <> to_jsonb(present) THEN
        PERFORM @extschema@.heal_configure(bare_name, given.risk, given.coerce, given.replace_nul, given.nan_as_null,
                                           coalesce(given.mapping_lifetime, interval '0'), given.allow_models,
                                           given.send_values, given.keep_originals, given.keep_log);
    END IF;
    PERFORM @extschema@.heal_add_term(t.term, t.meaning, t.kind)
    FROM (SELECT * FROM jsonb_populate_recordset(NULL::selfheal.term, export -> 'terms')
          EXCEPT TABLE selfheal.term) AS t;
    PERFORM selfheal.import_mappings(bare_name, export -> 'mappings');
END
$$;
COMMENT ON FUNCTION selfheal.import IS 'All of heal_import() but the checks, for an export that is known to be sound.';

CREATE FUNCTION selfheal.checks_to_import(bare_name text, checks jsonb)
RETURNS TABLE (name text, predicate jsonpath, procedure_id oid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    function_name text;
BEGIN
    FOR name, predicate, function_name IN
        SELECT * FROM jsonb_to_recordset(checks) AS c (name text, predicate jsonpath, function text)
    LOOP
        procedure_id := to_regprocedure(function_name);
        IF predicate IS NULL AND procedure_id IS NULL THEN
            RAISE EXCEPTION 'function % does not exist', function_name
                USING ERRCODE = 'undefined_function',
                      HINT = format('The business check "%s" calls it. Create it first: an export has only its name.', name);
        END IF;
        IF NOT EXISTS (SELECT FROM selfheal.business_check AS c
                       WHERE c.schema_id = bare_name AND c.name = checks_to_import.name
                         AND (c.predicate::text = checks_to_import.predicate::text
                              OR to_regprocedure(c.function_name) = procedure_id)) THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION selfheal.checks_to_import IS 'Those of an export''s checks that are missing or different here.';

CREATE FUNCTION @extschema@.heal_import(export jsonb) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'heal_import';
COMMENT ON FUNCTION @extschema@.heal_import(jsonb) IS
    'Adds what an export has and this database lacks, and returns "name@version". Its checks run with your rights.';

