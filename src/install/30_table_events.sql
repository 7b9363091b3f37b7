-- Keeps held rows in step with their table when it is truncated, renamed, altered or dropped.

-- pg_partition_tree() would lock every partition, and make other people's DDL wait.
CREATE FUNCTION selfheal.table_tree(relation regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE STRICT ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE tree (member) AS (
        SELECT relation::oid
        UNION
        SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = member)
    SELECT member::regclass FROM tree
$$;
COMMENT ON FUNCTION selfheal.table_tree IS 'A table and everything that inherits from it.';

CREATE FUNCTION selfheal.attachments_over(member regclass) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE STRICT ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT a.attachment FROM selfheal.attachments a
    WHERE a.relation = member OR a.relation IN (SELECT pg_partition_ancestors(member));
END
$$;
COMMENT ON FUNCTION selfheal.attachments_over IS
    'The attachments of a table, and of the tables that it is a partition of.';

CREATE FUNCTION selfheal.notice_truncate() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A partition that can no longer be found by its name may be this one.
    UPDATE selfheal.record_group g SET on_request = true
    WHERE g.attachment IN (SELECT selfheal.attachments_over(TG_RELID))
      AND g.symptoms IS NOT NULL AND g.outcome = 'held' AND NOT g.on_request
      AND coalesce(to_regclass(g.source_leaf), TG_RELID) = TG_RELID;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION selfheal.notice_truncate IS
    'Makes rows that were held before a TRUNCATE wait for heal_release().';

CREATE FUNCTION selfheal.is_watched(relation regclass) RETURNS boolean
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_trigger
                   WHERE tgrelid = relation AND tgfoid = 'selfheal.notice_truncate'::regproc)
$$;
COMMENT ON FUNCTION selfheal.is_watched IS 'Whether a table has the truncate trigger.';

CREATE FUNCTION selfheal.watch_table(relation regclass, made_later boolean DEFAULT false)
RETURNS SETOF regclass
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    member regclass;
BEGIN
    FOR member IN
        SELECT c.oid FROM selfheal.table_tree(relation) t JOIN pg_class c ON c.oid = t
        WHERE (c.oid = relation OR c.relispartition) AND c.relkind IN ('r', 'p')
          AND NOT selfheal.is_watched(c.oid)
    LOOP
        -- A partition that is being restored brings a trigger of its own, under another name.
        EXECUTE format('CREATE TRIGGER %I AFTER TRUNCATE ON %s '
                       'EXECUTE FUNCTION selfheal.notice_truncate()',
                       'selfheal_truncate' || CASE WHEN made_later THEN '_' || member::oid ELSE '' END,
                       member);
        RETURN NEXT member;
    END LOOP;
END
$$;
COMMENT ON FUNCTION selfheal.watch_table IS
    'Adds the truncate trigger to a table and its partitions, and lists those that lacked it.';

CREATE FUNCTION selfheal.unwatch_table(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
        WHERE tgfoid = 'selfheal.notice_truncate'::regproc
          AND CASE WHEN relation IS NULL OR tgrelid IN (SELECT selfheal.table_tree(relation))
                   THEN NOT EXISTS (SELECT FROM selfheal.attachments_over(tgrelid)) END
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
COMMENT ON FUNCTION selfheal.unwatch_table IS
    'Drops the truncate trigger from a table and its partitions, or from any table, where no '
    'attachment is left.';

CREATE FUNCTION selfheal.follow_column(changed regclass, old_name text, new_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE selfheal.record_group g
    SET column_names = array_replace(array_replace(g.column_names, new_name, NULL), old_name, new_name)
    FROM selfheal.attachments a
    WHERE a.relation IN (SELECT selfheal.table_tree(changed)) AND g.attachment = a.attachment
      AND g.symptoms IS NOT NULL AND g.outcome = 'held' AND old_name = ANY (g.column_names);
END
$$;
COMMENT ON FUNCTION selfheal.follow_column IS
    'Renames a column of held rows. A dropped column has NULL for its name.';

CREATE FUNCTION selfheal.follow_table_names(old_leaf text, new_leaf text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE selfheal.record_group g
    SET source_table = a.relation::text,
        source_leaf = CASE g.source_leaf WHEN g.source_table THEN a.relation::text
                                         WHEN old_leaf THEN new_leaf ELSE g.source_leaf END
    FROM selfheal.attachments a
    WHERE g.attachment = a.attachment AND g.symptoms IS NOT NULL AND g.outcome = 'held'
      AND (g.source_table <> a.relation::text OR g.source_leaf = old_leaf);
END
$$;
COMMENT ON FUNCTION selfheal.follow_table_names IS
    'Gives held rows the present names of their table and partition.';

CREATE FUNCTION selfheal.follow_table_change(change text, old_name text, new_name text)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changed regclass;
    namespace text;
    member regclass;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_depend
                   WHERE refclassid = 'pg_proc'::regclass AND classid = 'pg_trigger'::regclass
                     AND refobjid = 'selfheal.notice_truncate'::regproc) THEN
        RETURN false;
    END IF;
    SELECT c.objid, c.schema_name INTO changed, namespace FROM pg_event_trigger_ddl_commands() c
    WHERE c.object_type IN ('table', 'table column');

    IF change = 'rename schema' THEN
        PERFORM selfheal.follow_table_names(NULL, NULL);
    ELSIF change IN ('rename column', 'drop column') THEN
        PERFORM selfheal.follow_column(changed, old_name, nullif(new_name, ''))
        WHERE EXISTS (SELECT FROM selfheal.table_tree(changed) t WHERE selfheal.is_watched(t));
    ELSIF change = 'compute column' THEN
        UPDATE selfheal.record_group g SET on_request = true
        FROM selfheal.attachments a
        WHERE a.relation IN (SELECT selfheal.table_tree(changed)) AND g.attachment = a.attachment
          AND g.symptoms IS NOT NULL AND g.outcome = 'held' AND old_name = ANY (g.column_names);
    ELSIF change = 'add partition' THEN
        IF EXISTS (SELECT FROM pg_partition_ancestors(changed) t WHERE selfheal.is_watched(t)) AND
           EXISTS (SELECT FROM selfheal.attachments_over(changed)) THEN
            -- Rows held for an earlier partition of this name have probably been loaded again.
            FOR member IN SELECT selfheal.watch_table(changed, made_later => true) LOOP
                UPDATE selfheal.record_group g SET on_request = true
                WHERE g.attachment IN (SELECT selfheal.attachments_over(member))
                  AND g.symptoms IS NOT NULL AND g.outcome = 'held'
                  AND g.source_leaf = member::text;
            END LOOP;
        END IF;
    ELSIF selfheal.is_watched(changed) THEN
        IF change = 'detach partition' THEN
            PERFORM selfheal.unwatch_table(NULL);
        ELSE
            PERFORM selfheal.follow_table_names(format('%I.%I', namespace, old_name), changed::text);
        END IF;
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION selfheal.follow_table_change IS
    'Called by the event trigger. False when no table is attached at all.';

CREATE FUNCTION selfheal.notice_ddl() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'selfheal_notice_ddl';
COMMENT ON FUNCTION selfheal.notice_ddl IS 'Passes renames, dropped columns and partitions on.';

-- A table that is made again from a dump of its definition has the same attachment as before.
CREATE FUNCTION selfheal.notice_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unwatched text[] := ARRAY(
        SELECT format('%I.%I', d.address_names[1], d.address_names[2]) FROM pg_event_trigger_dropped_objects() d
        WHERE d.object_type = 'trigger' AND starts_with(d.address_names[3], 'selfheal_truncate')
          AND d.address_names[1] <> 'pg_temp');
BEGIN
    IF unwatched <> '{}' THEN
        UPDATE selfheal.record_group g SET on_request = true
        WHERE g.symptoms IS NOT NULL AND g.outcome = 'held' AND NOT g.on_request
          AND unwatched && ARRAY[g.source_table, g.source_leaf];
    END IF;
END
$$;
COMMENT ON FUNCTION selfheal.notice_drop IS
    'Makes rows wait for heal_release() when their table or partition is dropped or detached.';

REVOKE ALL ON FUNCTION selfheal.follow_column, selfheal.follow_table_names,
    selfheal.follow_table_change, selfheal.notice_ddl, selfheal.notice_drop FROM PUBLIC;

CREATE EVENT TRIGGER selfheal_table_changes ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'ALTER SCHEMA')
EXECUTE FUNCTION selfheal.notice_ddl();
COMMENT ON EVENT TRIGGER selfheal_table_changes IS 'Keeps held rows in step with their tables.';

CREATE EVENT TRIGGER selfheal_table_drops ON sql_drop
WHEN TAG IN ('DROP TABLE', 'DROP TRIGGER', 'DROP SCHEMA')
EXECUTE FUNCTION selfheal.notice_drop();
COMMENT ON EVENT TRIGGER selfheal_table_drops IS 'Keeps held rows out of a table that is made again.';
