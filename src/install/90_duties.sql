-- Who may use what. Everything is its owner's alone unless selfheal.duty_plan says otherwise.

CREATE VIEW selfheal.duty_plan AS
SELECT plan.duty, unnest(plan.names) AS name FROM (VALUES
    -- These write nothing, and show nothing but what they are given.
    ('public', '{heal_validate, heal_errors, heal_matches, heal_preview, heal_explain, heal_parse, heal_parse_all,
                 heal_infer, infer_step, infer_result, heal_apply, heal_changes, providers, attachments, lane}'::text[]),
    ('loader', '{heal_repair, heal_repair_text, heal_collect, heal_wait, heal_request, heal_extract, heal_result,
                 heal_export, heal_record, schemas, status, report_status, heal_row}'),
    ('analyst', '{heal_digest, heal_metrics, heal_export, schemas, repair_log, held, mappings, drifts, review, audit,
                  history_by_table, history_by_day, history_by_schema, history_by_field, field_names, metrics, alerts,
                  status, release_progress, llm_queue, llm_calls, llm_budget, model_health, policy,
                  report_status, describe_rules, current_revision}'),
    ('reviewer', '{heal_approve, heal_reject, heal_propose, heal_revoke, heal_redo, heal_release, heal_correct,
                   heal_discard, heal_add_alias, heal_add_term, heal_wait, heal_extract_held, heal_approve_extraction,
                   heal_reject_extraction, heal_result, heal_supply_original, originals, held_payloads, llm_prompts, extractions}'),
    ('admin', '{heal_register, heal_configure, heal_add_check, heal_drop_check, heal_add_alias, heal_add_term,
                heal_import, heal_attach, heal_detach, heal_release, heal_wait, heal_configure_model, heal_remove_model,
                heal_limit_models, heal_pause_models, heal_probe_model, heal_probe_schema, heal_send_digest, heal_prune,
                heal_erase, heal_grant, heal_ungrant, models, duties, business_check, term, wake_worker,
                heal_row, notice_truncate, require_schema, require_column, note_attachment, watch_table, unwatch_table,
                is_watched, table_tree, attachments_over}'),
    ('owner', '{heal_add_model, group_status, unexamined_group, due_drift, group_count, record_count, digest_schedule,
                failing_model, retention, duty_plan, duty_mark, own_object}')
) AS plan (duty, names);
COMMENT ON VIEW selfheal.duty_plan IS
    'The duty of each function and view. Reviewers and admins are analysts too. Tables and internal functions '
    'that are not named are the owner''s.';

CREATE VIEW selfheal.own_object AS
SELECT coalesce(p.proname, c.relname)::text AS name,
       CASE WHEN p.oid IS NULL THEN 'SELECT' ELSE 'EXECUTE' END AS privilege,
       CASE WHEN p.oid IS NULL THEN 'TABLE ' ELSE 'ROUTINE ' END || (pg_identify_object(d.classid, d.objid, 0)).identity AS target,
       coalesce(p.proacl, c.relacl) AS acl, coalesce(p.proowner, c.relowner) AS owner
FROM pg_depend AS d
LEFT JOIN pg_proc AS p ON d.classid = 'pg_proc'::regclass AND p.oid = d.objid
LEFT JOIN pg_class AS c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
WHERE d.refclassid = 'pg_extension'::regclass AND d.deptype = 'e'
  AND d.refobjid = (SELECT e.oid FROM pg_extension AS e WHERE e.extname = 'selfheal')
  AND (p.oid IS NOT NULL OR c.relkind IN ('r', 'v', 'S'));
COMMENT ON VIEW selfheal.own_object IS 'The extension''s functions and relations, as GRANT names them.';

-- A role has a duty when it may read that column here. Unlike rows in a table, such grants follow
-- ALTER ROLE RENAME and DROP OWNED, and are dumped with the privileges that they stand for.
CREATE VIEW selfheal.duty_mark AS SELECT true AS loader, true AS analyst, true AS reviewer, true AS admin;
COMMENT ON VIEW selfheal.duty_mark IS 'Its column privileges record who has which duty.';

CREATE VIEW selfheal.duties AS
SELECT r.rolname AS role, a.attname::text COLLATE "default" AS duty
FROM pg_attribute AS a, aclexplode(a.attacl) AS granted JOIN pg_roles AS r ON r.oid = granted.grantee
WHERE a.attrelid = 'selfheal.duty_mark'::regclass;
COMMENT ON VIEW selfheal.duties IS 'One row per duty that heal_grant() has given to a role.';

CREATE FUNCTION selfheal.objects_for(duties text[]) RETURNS TABLE (privilege text, target text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT o.privilege, o.target FROM selfheal.own_object AS o
    WHERE o.name IN (SELECT p.name FROM selfheal.duty_plan AS p
                     WHERE p.duty = ANY (duties) OR p.duty = 'analyst' AND duties && '{reviewer, admin}')
$$;
COMMENT ON FUNCTION selfheal.objects_for IS 'What these duties may use.';

CREATE FUNCTION selfheal.set_duty(role name, duty text, is_given boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    verb    text := CASE WHEN is_given THEN 'GRANT %s ON %s TO %I' ELSE 'REVOKE %s ON %s FROM %I' END;
    command text;
BEGIN
    IF (duty IN ('loader', 'analyst', 'reviewer', 'admin')) IS NOT TRUE THEN
        RAISE EXCEPTION 'unknown duty "%"', duty
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Use loader, analyst, reviewer or admin.';
    ELSIF NOT EXISTS (SELECT FROM pg_roles AS r WHERE r.rolname = role) THEN
        RAISE EXCEPTION 'role "%" does not exist', role
            USING ERRCODE = 'undefined_object', HINT = 'Give the name as pg_roles has it. PUBLIC cannot have a duty.';
    ELSIF duty = 'reviewer' AND is_given AND NOT has_table_privilege(selfheal.actor(), 'selfheal.originals', 'SELECT') THEN
        RAISE EXCEPTION 'only someone who may read payloads can make a reviewer'
            USING ERRCODE = 'insufficient_privilege', HINT = 'Ask a superuser, or an admin who is a reviewer too.';
    END IF;
    -- Two GRANTs on one object at once would fail with "tuple concurrently updated".
    PERFORM pg_advisory_xact_lock('selfheal.duty_mark'::regclass::oid::integer, 0);

    EXECUTE format(verb, format('SELECT (%I)', duty), 'selfheal.duty_mark', role);
    FOR command IN
        SELECT format(verb, o.privilege, o.target, role)
        FROM (SELECT * FROM selfheal.objects_for(ARRAY[duty])
              EXCEPT
              SELECT * FROM selfheal.objects_for(ARRAY(SELECT d.duty FROM selfheal.duties AS d
                                                       WHERE d.role = role AND NOT is_given))) AS o
    LOOP
        EXECUTE command;
    END LOOP;
    PERFORM selfheal.note(CASE WHEN is_given THEN 'duty given' ELSE 'duty taken' END, NULL, format('%s: %I', duty, role));
END
$$;
COMMENT ON FUNCTION selfheal.set_duty IS 'Gives or takes a duty. What the role''s other duties need stays.';

CREATE FUNCTION @extschema@.heal_grant(role name, duty text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT selfheal.set_duty(role, duty, true)
$$;
COMMENT ON FUNCTION @extschema@.heal_grant IS 'Makes a role a loader, an analyst, a reviewer or an admin in this database.';

CREATE FUNCTION @extschema@.heal_ungrant(role name, duty text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT selfheal.set_duty(role, duty, false)
$$;
COMMENT ON FUNCTION @extschema@.heal_ungrant IS 'Takes a duty away from a role.';

-- The installer's ALTER DEFAULT PRIVILEGES must not open payloads to anybody either.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('REVOKE ALL ON %s FROM %s', o.target,
                      (SELECT concat_ws(', ', 'PUBLIC', string_agg(a.grantee::regrole::text, ', '))
                       FROM aclexplode(o.acl) AS a WHERE a.grantee NOT IN (0, o.owner)))
        FROM selfheal.own_object AS o
    LOOP
        EXECUTE command;
    END LOOP;
    FOR command IN SELECT format('GRANT %s ON %s TO PUBLIC', o.privilege, o.target) FROM selfheal.objects_for('{public}') AS o LOOP
        EXECUTE command;
    END LOOP;
END
$$;
