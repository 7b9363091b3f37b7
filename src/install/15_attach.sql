-- Attaching a table. src/pipeline/attachment.c reads the trigger that is written here.

CREATE FUNCTION selfheal.heal_row() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'selfheal_heal_row';
COMMENT ON FUNCTION selfheal.heal_row() IS 'The trigger that heal_attach() puts on a table.';

CREATE VIEW selfheal.attachments AS
SELECT t.tgrelid::regclass AS relation, c.names[1] AS column_name,
       CASE WHEN a.args[5] = 'into' THEN c.names[2] END AS into_column,
       a.args[2] AS schema_id, a.args[3] AS on_failure, a.args[4] AS on_conflict,
       nullif(c.names[CASE WHEN a.args[5] = 'into' THEN 3 ELSE 2 END:], '{}') AS key,
       t.tgname AS trigger_name, t.tgenabled <> 'D' AS enabled, a.args[1]::uuid AS attachment
FROM pg_catalog.pg_trigger AS t
CROSS JOIN LATERAL (
    SELECT array_agg(convert_from(decode(part[1], 'hex'), 'UTF8') ORDER BY n) AS args
    FROM regexp_matches(encode(t.tgargs, 'hex'), '((?:[1-9a-f].|0[1-9a-f])*)00', 'g') WITH ORDINALITY AS m (part, n)
) AS a
CROSS JOIN LATERAL (
    SELECT array_agg(f.attname ORDER BY k.n) AS names
    FROM unnest(t.tgattr::smallint[]) WITH ORDINALITY AS k (attnum, n)
    JOIN pg_catalog.pg_attribute AS f ON f.attrelid = t.tgrelid AND f.attnum = k.attnum
) AS c
WHERE t.tgfoid = 'selfheal.heal_row'::regproc AND t.tgparentid = 0 AND t.tgnargs = 5;
COMMENT ON VIEW selfheal.attachments IS 'One row per attached column. A null key means the primary key.';

CREATE FUNCTION selfheal.require_column(relation regclass, column_name name, types regtype[])
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_column pg_attribute;
BEGIN
    SELECT * INTO found_column FROM pg_attribute AS a
    WHERE a.attrelid = relation AND a.attname = column_name AND a.attnum > 0 AND NOT a.attisdropped;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'table % has no column "%"', relation, column_name
            USING ERRCODE = 'undefined_column', HINT = 'Give the name as the catalog has it, without quotes.';
    ELSIF types IS NOT NULL AND (found_column.atttypid <> ALL (types::oid[]) OR found_column.atttypmod <> -1
                                 OR found_column.attgenerated <> '') THEN
        RAISE EXCEPTION 'column "%" of type % cannot hold payloads', column_name,
            format_type(found_column.atttypid, found_column.atttypmod)
            USING ERRCODE = 'datatype_mismatch',
                  HINT = format('Use a column of type %s, not generated and with no length limit.', array_to_string(types, ' or '));
    END IF;
END
$$;
COMMENT ON FUNCTION selfheal.require_column(regclass, name, regtype[]) IS 'Raises unless the table has such a column.';

CREATE FUNCTION selfheal.note_attachment(action text, schema_id text, relation regclass) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    -- Another version or conflict policy may let held rows in.
    UPDATE selfheal.record_group AS g SET tried_revision = 0, resume_at = NULL
    WHERE g.schema_id = split_part(note_attachment.schema_id, '@', 1) AND g.tried_revision IS NOT NULL AND NOT g.on_request
      AND selfheal.lane(g.attachment) IN (SELECT a.attachment FROM selfheal.attachments AS a
                                          WHERE a.relation = note_attachment.relation);
    SELECT selfheal.note('table ' || action, split_part(schema_id, '@', 1), relation::text), selfheal.wake_worker()
$$;
COMMENT ON FUNCTION selfheal.note_attachment(text, text, regclass) IS
    'Audits heal_attach() and heal_detach(), and has the table''s held rows tried again.';

-- These two run with the caller's rights, so the server decides who may change the table.
CREATE FUNCTION @extschema@.heal_attach("table" regclass, "column" name, schema_id text,
    on_failure text DEFAULT 'hold', key name[] DEFAULT NULL, on_conflict text DEFAULT 'hold',
    into_column name DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation  pg_class;
    existing  selfheal.attachments;
    relative  regclass;
    columns   name[] := array_remove(ARRAY["column", into_column], NULL) || key;
    new_name  name := '_selfheal_' || "column";
BEGIN
    SELECT * INTO relation FROM pg_class AS c WHERE c.oid = "table";
    IF relation.relkind IS NULL OR relation.relkind NOT IN ('r', 'p') THEN
        RAISE EXCEPTION 'only a table can be attached'
            USING ERRCODE = 'wrong_object_type', HINT = 'A view can call heal_preview().';
    ELSIF (on_failure IN ('hold', 'error', 'keep') AND on_conflict IN ('hold', 'update', 'skip')) IS NOT TRUE THEN
        RAISE EXCEPTION 'unknown on_failure or on_conflict'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'on_failure is hold, error or keep. on_conflict is hold, update or skip.';
    END IF;
    PERFORM selfheal.require_schema(schema_id);
    PERFORM selfheal.require_column("table", "column", '{jsonb, json, text, varchar}');
    PERFORM selfheal.require_column("table", into_column, '{jsonb}') WHERE into_column IS NOT NULL;
    PERFORM selfheal.require_column("table", part, NULL) FROM unnest(key) AS part;
    IF (SELECT count(DISTINCT c) FROM unnest(columns) AS c) < cardinality(columns) THEN
        RAISE EXCEPTION 'the payload''s column, into_column and the key must be different columns'
            USING ERRCODE = 'duplicate_column', HINT = 'Leave into_column out to heal the column in place.';
    END IF;

    SELECT a.relation INTO relative FROM selfheal.attachments AS a
    WHERE a.column_name = "column" AND a.relation <> "table"
      AND (a.relation IN (SELECT pg_partition_ancestors("table")) OR "table" IN (SELECT pg_partition_ancestors(a.relation)));
    IF FOUND THEN
        RAISE EXCEPTION 'column "%" is attached already, on %', "column", relative
            USING ERRCODE = 'duplicate_object',
                  HINT = 'An attachment covers all of a table''s partitions. Detach that one first.';
    END IF;

    -- Attaching again changes the settings, and keeps the rows that are held for the table.
    SELECT * INTO existing FROM selfheal.attachments AS a WHERE a.relation = "table" AND a.column_name = "column";
    WHILE existing.trigger_name IS NULL
          AND EXISTS (SELECT FROM pg_trigger AS t WHERE t.tgrelid = "table" AND t.tgname = new_name) LOOP
        new_name := '_selfheal_' || left(md5(new_name), 8);
    END LOOP;
    -- Triggers fire in the order of their names, so the user's own see the healed payload.
    EXECUTE format('CREATE OR REPLACE TRIGGER %I BEFORE INSERT OR UPDATE OF %s ON %s FOR EACH ROW '
                   'EXECUTE FUNCTION selfheal.heal_row(%L, %L, %L, %L, %L)',
                   coalesce(existing.trigger_name, new_name),
                   (SELECT string_agg(quote_ident(c), ', ' ORDER BY n) FROM unnest(columns) WITH ORDINALITY AS u (c, n)),
                   "table", coalesce(existing.attachment, gen_random_uuid()), schema_id, on_failure, on_conflict,
                   CASE WHEN into_column IS NULL THEN 'in place' ELSE 'into' END);
    PERFORM selfheal.watch_table("table"), selfheal.note_attachment('attached', schema_id, "table");
END
$$;
COMMENT ON FUNCTION @extschema@.heal_attach(regclass, name, text, text, name[], text, name) IS
    'Heals a column''s payloads as they are inserted, copied or updated.';

CREATE FUNCTION @extschema@.heal_detach("table" regclass, "column" name DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    existing selfheal.attachments;
BEGIN
    FOR existing IN SELECT * FROM selfheal.attachments AS a
                    WHERE a.relation = "table" AND a.column_name = coalesce("column", a.column_name) LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', existing.trigger_name, "table");
        PERFORM selfheal.note_attachment('detached', existing.schema_id, "table");
    END LOOP;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'nothing to detach from %', "table"
            USING ERRCODE = 'undefined_object', HINT = 'selfheal.attachments lists the attached columns.';
    END IF;
    IF NOT EXISTS (SELECT FROM selfheal.attachments AS a WHERE a.relation = "table") THEN
        PERFORM selfheal.unwatch_table("table");
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.heal_detach(regclass, name) IS
    'Removes the trigger from one column, or from all. Held rows stay held.';

