-- Keeps caches, the worker and the audit in step with what people change.

CREATE FUNCTION selfheal.actor() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'selfheal_actor';
COMMENT ON FUNCTION selfheal.actor() IS 'Who the audit names: the session''s role, or the worker.';

CREATE FUNCTION selfheal.wake_worker() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'selfheal_wake_worker';
COMMENT ON FUNCTION selfheal.wake_worker() IS 'Wakes this database''s worker when the transaction commits.';

CREATE FUNCTION selfheal.recheck_registry() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'selfheal_recheck_registry';
COMMENT ON FUNCTION selfheal.recheck_registry() IS 'Lets the running statement see its own change to a schema.';

CREATE FUNCTION selfheal.current_revision(schema_id text) RETURNS bigint
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'selfheal_current_revision';
COMMENT ON FUNCTION selfheal.current_revision(text) IS 'Changes with everything that could heal a held record.';

CREATE FUNCTION selfheal.note(action text, schema_id text, reason text DEFAULT NULL,
    mapping_id bigint DEFAULT NULL, drift_id bigint DEFAULT NULL, record_id bigint DEFAULT NULL)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO selfheal.audit (actor, action, schema_id, mapping_id, drift_id, record_id, reason)
    VALUES (selfheal.actor(), action, schema_id, mapping_id, drift_id, record_id, reason)
$$;
COMMENT ON FUNCTION selfheal.note(text, text, text, bigint, bigint, bigint) IS 'Adds a line to the audit.';

CREATE FUNCTION selfheal.revise(schema_id text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM selfheal.revision AS r
    WHERE r.schema_id = revise.schema_id
      AND r.id IN (SELECT old.id FROM selfheal.revision AS old WHERE old.schema_id = revise.schema_id
                   FOR UPDATE SKIP LOCKED);
    INSERT INTO selfheal.revision (schema_id, affects_held) VALUES (revise.schema_id, true);
    SELECT selfheal.recheck_registry(), selfheal.wake_worker();
$$;
COMMENT ON FUNCTION selfheal.revise(text) IS 'Has every backend read the schema again, and held records tried again.';

CREATE FUNCTION selfheal.revise_changed_schema() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_TABLE_NAME = 'term' THEN
        PERFORM selfheal.revise(p.schema_id) FROM selfheal.policy AS p;
    ELSE
        PERFORM selfheal.revise(coalesce(NEW.schema_id, OLD.schema_id));
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION selfheal.revise_changed_schema() IS 'Trigger on the tables that a contract is built from.';

-- pg_restore loads these tables with their triggers in place, and in any order, so inserts are
-- revised by the functions that make them.
CREATE TRIGGER revise AFTER UPDATE OR DELETE ON selfheal.policy
    FOR EACH ROW EXECUTE FUNCTION selfheal.revise_changed_schema();
CREATE TRIGGER revise AFTER UPDATE OR DELETE ON selfheal.business_check
    FOR EACH ROW EXECUTE FUNCTION selfheal.revise_changed_schema();
CREATE TRIGGER revise AFTER UPDATE OR DELETE ON selfheal.term
    FOR EACH STATEMENT EXECUTE FUNCTION selfheal.revise_changed_schema();
CREATE TRIGGER revise AFTER UPDATE ON selfheal.mapping FOR EACH ROW
    WHEN ((OLD.status, OLD.approved_by, OLD.rules) IS DISTINCT FROM (NEW.status, NEW.approved_by, NEW.rules)
          AND (OLD.status, NEW.status) <> ('proposed', 'expired'))
    EXECUTE FUNCTION selfheal.revise_changed_schema();

CREATE FUNCTION selfheal.refuse_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'registered versions of a schema cannot be changed'
        USING ERRCODE = 'object_not_in_prerequisite_state',
              HINT = 'Register a new version with heal_register().';
END
$$;
COMMENT ON FUNCTION selfheal.refuse_change() IS 'Trigger that keeps versions immutable.';

CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON selfheal.schema_version
    FOR EACH STATEMENT EXECUTE FUNCTION selfheal.refuse_change();

