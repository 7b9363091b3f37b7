-- The worker's own state, and its upkeep of the registry.

CREATE FUNCTION selfheal.worker_state(OUT preloaded boolean, OUT pid integer, OUT heartbeat timestamptz,
    OUT starved boolean, OUT last_error text)
LANGUAGE c PARALLEL SAFE AS 'MODULE_PATHNAME', 'selfheal_worker_state';
COMMENT ON FUNCTION selfheal.worker_state() IS
    'This database''s worker: its pid while it runs, when it last did, and whether it found no free slot.';

-- Left out of dumps on purpose: the worker keeps away from a database that is being restored.
CREATE TABLE selfheal.installation (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    in_use_since timestamptz NOT NULL DEFAULT pg_catalog.now(),
    next_upkeep timestamptz NOT NULL DEFAULT pg_catalog.now(),
    digest_until timestamptz, -- the end of the last weekly digest's period
    slack_ready_at timestamptz NOT NULL DEFAULT '-infinity'
);
COMMENT ON TABLE selfheal.installation IS 'Has its row once a load or a person has woken the worker in this database.';

CREATE FUNCTION selfheal.in_use(woken boolean) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO selfheal.installation (only_row) SELECT true WHERE woken AND NOT EXISTS (SELECT FROM selfheal.installation);
    SELECT EXISTS (SELECT FROM selfheal.installation);
$$;
COMMENT ON FUNCTION selfheal.in_use(boolean) IS 'Whether the worker may begin in this database.';

CREATE FUNCTION selfheal.upkeep(OUT next_due timestamptz, OUT scattered text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT i.next_upkeep INTO STRICT next_due FROM selfheal.installation AS i;
    IF next_due > now() THEN
        RETURN;
    END IF;
    -- Remembered here too, since the log may be kept for less long than a mapping lives.
    UPDATE selfheal.mapping AS m SET last_used_at = v.last_used_at
    FROM selfheal.mappings AS v
    WHERE v.mapping_id = m.mapping_id AND v.last_used_at IS DISTINCT FROM m.last_used_at
      AND m.mapping_id IN (SELECT a.mapping_id FROM selfheal.mapping AS a WHERE a.status = 'active' FOR UPDATE SKIP LOCKED);
    PERFORM selfheal.set_mapping_status(m.mapping_id, 'expired', 'no logged use for ' || p.mapping_lifetime)
    FROM selfheal.mapping AS m JOIN selfheal.policy AS p ON p.schema_id = m.schema_id
    WHERE m.status = 'active' AND m.origin NOT IN ('alias', 'person')
      AND greatest(m.activated_at, m.last_used_at) < now() - p.mapping_lifetime
    FOR UPDATE OF m SKIP LOCKED;
    scattered := ARRAY(SELECT f.schema_id FROM selfheal.profile_part AS f GROUP BY 1 HAVING count(*) > 1);
    UPDATE selfheal.installation
    SET next_upkeep = now() + least(interval '10 minutes', (SELECT min(p.mapping_lifetime) FROM selfheal.policy AS p))
    RETURNING next_upkeep INTO next_due;
END
$$;
COMMENT ON FUNCTION selfheal.upkeep() IS 'Expires unused mappings when due, and names the schemas whose profile is in parts.';

CREATE FUNCTION selfheal.has_work(schema_id text, with_models boolean) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    RETURN EXISTS (SELECT FROM selfheal.unexamined_group AS u WHERE u.schema_id = schema_id)
        OR selfheal.release_pending(schema_id)
        OR EXISTS (SELECT FROM selfheal.due_drift AS d WHERE d.schema_id = schema_id)
        OR (with_models AND (selfheal.model_work_pending(schema_id)
                             OR EXISTS (SELECT FROM selfheal.drift AS d
                                        WHERE d.schema_id = schema_id AND d.status = 'repair_requested')));
END
$$;
COMMENT ON FUNCTION selfheal.has_work(text, boolean) IS 'Whether the worker has anything left to do for a schema.';

CREATE PROCEDURE @extschema@.heal_wait(schema_id text, timeout interval DEFAULT '5 minutes', INOUT held bigint DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'heal_wait';
COMMENT ON PROCEDURE @extschema@.heal_wait(text, interval, bigint) IS
    'Waits until nothing is left to do for the schema, and gives the number of payloads that stay held.';

