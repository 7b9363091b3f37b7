-- Refuses what pg_restore could not bring back. It fills a user's tables before or beside ours, so
-- nothing that a row must pass or compute on its way in may read a registered schema.

-- The server records no dependencies for a body that is a string, so that is searched for calls.
CREATE FUNCTION selfheal.functions_named_in(body text) RETURNS SETOF oid
LANGUAGE plpgsql STABLE STRICT ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT p.oid
    FROM regexp_matches(regexp_replace(body, E'--[^\\n]*|/\\*(?:[^*]|\\*+[^*/])*\\*+/', ' ', 'g'),
                        E'(?:("[^"]+"|[\\w$]+)\\s*\\.\\s*)?("[^"]+"|[\\w$]+)\\s*\\(', 'g') AS call (written),
         LATERAL (SELECT array_agg(CASE WHEN part LIKE '"%' THEN btrim(part, '"') ELSE lower(part) END ORDER BY n)
                  FROM unnest(call.written) WITH ORDINALITY AS u (part, n)) AS folded (name)
    JOIN pg_proc AS p ON p.proname = folded.name[2]::name
    JOIN pg_namespace AS n ON n.oid = p.pronamespace
    WHERE coalesce(n.nspname = folded.name[1], n.nspname <> 'selfheal' OR starts_with(p.proname, 'heal_'));
END
$$;
COMMENT ON FUNCTION selfheal.functions_named_in IS 'The functions that this source text may call.';

CREATE FUNCTION selfheal.registry_reader_behind(start_class regclass, start_id oid) RETURNS regproc
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH RECURSIVE reached (class, id) AS (
            SELECT start_class::oid, start_id
            UNION
            SELECT next.class, next.id FROM reached, LATERAL (
                SELECT d.refclassid, d.refobjid FROM pg_depend AS d
                WHERE d.classid = reached.class AND d.objid = reached.id
                  AND d.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
                UNION ALL
                SELECT 'pg_proc'::regclass::oid, selfheal.functions_named_in(p.prosrc) FROM pg_proc AS p
                WHERE reached.class = 'pg_proc'::regclass AND p.oid = reached.id) AS next (class, id))
        SELECT p.oid::regproc FROM reached
        JOIN pg_depend AS member ON member.classid = reached.class AND member.objid = reached.id AND member.deptype = 'e'
        JOIN pg_extension AS e ON e.oid = member.refobjid AND e.extname = 'selfheal'
        JOIN pg_proc AS p ON reached.class = 'pg_proc'::regclass AND p.oid = reached.id
        WHERE p.provolatile <> 'i' LIMIT 1);
END
$$;
COMMENT ON FUNCTION selfheal.registry_reader_behind IS
    'A function of selfheal, other than an immutable one, that this function or operator is or calls.';

-- Indexes and partition keys depend on their functions as relations.
CREATE FUNCTION selfheal.expressions_of(owner oid) RETURNS TABLE (class oid, id oid)
LANGUAGE plpgsql STABLE STRICT ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT tableoid, oid FROM pg_constraint WHERE contypid = owner
    UNION ALL
    SELECT part.* FROM pg_class AS c, LATERAL (
        SELECT c.tableoid, c.oid WHERE c.relkind IN ('p', 'i', 'I')
        UNION ALL
        SELECT c.tableoid, indexrelid FROM pg_index WHERE indrelid = c.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL)
        UNION ALL
        SELECT tableoid, oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c'
        UNION ALL
        SELECT d.tableoid, d.oid FROM pg_attrdef AS d
        JOIN pg_attribute AS a ON a.attrelid = d.adrelid AND a.attnum = d.adnum AND a.attgenerated <> ''
        WHERE d.adrelid = c.oid) AS part
    WHERE c.oid = owner AND c.relpersistence <> 't';
END
$$;
COMMENT ON FUNCTION selfheal.expressions_of IS 'What a restore evaluates for a table, an index or a domain.';

-- Most DDL in the database passes here, and planning would cost more than these look-ups.
CREATE FUNCTION selfheal.refuse_unrestorable() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    command record;
    owners  oid[];
    found_use record;
BEGIN
    FOR command IN SELECT c.classid, c.objid FROM pg_event_trigger_ddl_commands() AS c WHERE NOT c.in_extension LOOP
        IF command.classid = 'pg_proc'::regclass THEN
            CONTINUE WHEN selfheal.registry_reader_behind(command.classid, command.objid) IS NULL;
            -- Anything may be using the function that was replaced.
            owners := ARRAY(SELECT oid FROM pg_class WHERE relkind IN ('r', 'p', 'm', 'f')
                            UNION ALL SELECT oid FROM pg_type WHERE typtype = 'd');
        ELSIF command.classid = 'pg_constraint'::regclass THEN
            owners := ARRAY(SELECT greatest(conrelid, contypid) FROM pg_constraint WHERE oid = command.objid);
        ELSE
            owners := ARRAY[command.objid];
        END IF;
        FOR found_use IN
            SELECT d.refclassid, d.refobjid, min(pg_describe_object(e.class, e.id, 0)) AS description
            FROM unnest(owners) AS owner, selfheal.expressions_of(owner) AS e
            JOIN pg_depend AS d ON d.classid = e.class AND d.objid = e.id
            WHERE d.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass) GROUP BY 1, 2
        LOOP
            CONTINUE WHEN selfheal.registry_reader_behind(found_use.refclassid, found_use.refobjid) IS NULL;
            RAISE EXCEPTION '% cannot use %()', found_use.description,
                selfheal.registry_reader_behind(found_use.refclassid, found_use.refobjid)
                USING ERRCODE = 'invalid_object_definition',
                      DETAIL = 'A dump of this database could not be restored: its rows come back before the registered schemas.',
                      HINT = 'Use heal_matches() with the schema itself, or heal_attach() with on_failure => ''error''.';
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION selfheal.refuse_unrestorable IS 'The function of the event trigger selfheal_restorable.';

CREATE EVENT TRIGGER selfheal_restorable ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE FOREIGN TABLE', 'ALTER FOREIGN TABLE', 'CREATE SCHEMA',
             'CREATE DOMAIN', 'ALTER DOMAIN', 'CREATE INDEX', 'CREATE FUNCTION', 'ALTER FUNCTION')
EXECUTE FUNCTION selfheal.refuse_unrestorable();
ALTER EVENT TRIGGER selfheal_restorable ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER selfheal_restorable IS
    'Refuses a constraint, index, generated column or partition key that reads a registered schema.';
