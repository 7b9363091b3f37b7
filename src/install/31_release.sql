-- Finding the held records that are due, and the ways in which people let them go.

CREATE TABLE selfheal.placement (
    xid_epoch  bigint NOT NULL,
    xid        bigint NOT NULL, -- the xmin of the rows that were written
    placed_at  timestamptz NOT NULL,
    revision   bigint NOT NULL,
    key_hashes bigint[] NOT NULL,
    content_hashes bigint[] NOT NULL, -- of key and payload
    record_ids bigint[] NOT NULL,
    PRIMARY KEY (xid_epoch, xid, placed_at)
);
ALTER TABLE selfheal.placement ALTER key_hashes SET STORAGE EXTERNAL,
    ALTER content_hashes SET STORAGE EXTERNAL, ALTER record_ids SET STORAGE EXTERNAL;
CREATE INDEX placement_by_time ON selfheal.placement (placed_at);
COMMENT ON TABLE selfheal.placement IS
    'Which record each released row came from, so that it does not pass for a later arrival.';
SELECT pg_catalog.pg_extension_config_dump('selfheal.placement', '');

CREATE FUNCTION selfheal.lane(attachment uuid) RETURNS uuid
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'selfheal_lane';
COMMENT ON FUNCTION selfheal.lane IS 'An attachment, or zeros for payloads that heal_repair() held.';

CREATE INDEX record_group_waiting ON selfheal.record_group
    (schema_id, selfheal.lane(attachment), tried_revision, first_record)
    WHERE tried_revision IS NOT NULL AND NOT on_request;

-- Hops through the index from one distinct value to the next, however many groups there are.
CREATE FUNCTION selfheal.tried_revisions(wanted text)
RETURNS TABLE (schema_id text, lane uuid, tried_revision bigint)
LANGUAGE plpgsql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
DECLARE
    after record;
BEGIN
    SELECT coalesce(wanted, '') AS schema_id, selfheal.lane(NULL) AS lane,
           (-9223372036854775808)::bigint AS tried_revision INTO after;
    LOOP
        SELECT g.schema_id, selfheal.lane(g.attachment), g.tried_revision
        INTO schema_id, lane, tried_revision
        FROM selfheal.record_group AS g
        WHERE g.tried_revision IS NOT NULL AND NOT g.on_request
          AND (g.schema_id, selfheal.lane(g.attachment), g.tried_revision)
              > (after.schema_id, after.lane, after.tried_revision)
        ORDER BY 1, 2, 3 LIMIT 1;
        EXIT WHEN NOT FOUND OR schema_id <> wanted;
        RETURN NEXT;
        SELECT schema_id, lane, tried_revision INTO after;
    END LOOP;
END
$$;
COMMENT ON FUNCTION selfheal.tried_revisions IS
    'The revisions at which the held records of a schema, or of all, were last tried.';

CREATE FUNCTION selfheal.due_lanes(wanted text)
RETURNS TABLE (schema_id text, attachment uuid, relation regclass)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT t.schema_id, a.attachment, a.relation
    FROM selfheal.tried_revisions(wanted) AS t
    LEFT JOIN selfheal.attachments AS a
           ON a.attachment = t.lane AND split_part(a.schema_id, '@', 1) = t.schema_id
    WHERE t.tried_revision <> selfheal.current_revision(t.schema_id)
      -- While a dump is being restored, a schema may have records and no revision yet.
      AND selfheal.current_revision(t.schema_id) <> 0
      AND (t.lane = selfheal.lane(NULL) OR
           (SELECT c.relpersistence <> 't' FROM pg_class AS c WHERE c.oid = a.relation) OR
           (SELECT c.relnamespace = pg_my_temp_schema() FROM pg_class AS c WHERE c.oid = a.relation))
    ORDER BY 1, 2;
END
$$;
COMMENT ON FUNCTION selfheal.due_lanes IS 'Where held records are due: a table, or null for heal_collect().';

CREATE FUNCTION selfheal.release_pending(schema_id text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM selfheal.due_lanes(schema_id))
$$;
COMMENT ON FUNCTION selfheal.release_pending IS
    'Whether held records of a schema, or for null of any, have yet to be tried again.';

-- Groups interleave, so a batch may need as many of them as it has rows. It needs none past a
-- point that no group straddles, once enough rows lie before that point.
CREATE FUNCTION selfheal.due_groups(wanted text, attached uuid, revision bigint, row_limit bigint)
RETURNS TABLE (id bigint, next_record bigint)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off AS $$
BEGIN
    RETURN QUERY
    WITH candidate AS (
        SELECT g.id, g.next_record, row_number() OVER earlier AS place,
               sum(g.row_count) OVER earlier >= row_limit
                   AND max(g.last_record) OVER earlier < g.next_record AS is_past_enough
        FROM selfheal.tried_revisions(wanted) AS t
        CROSS JOIN LATERAL (
            SELECT r.id, r.row_count, r.last_record,
                   coalesce(CASE WHEN r.resume_revision = revision THEN r.resume_at END,
                            r.first_record) AS next_record
            FROM selfheal.record_group AS r
            WHERE r.schema_id = wanted AND selfheal.lane(r.attachment) = t.lane
              AND r.tried_revision = t.tried_revision AND NOT r.on_request
            ORDER BY r.first_record LIMIT greatest(row_limit, 1000)) AS g
        WHERE t.lane = selfheal.lane(attached) AND t.tried_revision <> revision
        WINDOW earlier AS (ORDER BY g.next_record ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
    SELECT c.id, c.next_record FROM candidate AS c
    WHERE c.place <= (SELECT least(min(p.place) - 1, greatest(row_limit, 1000)) FROM candidate AS p
                      WHERE p.is_past_enough);
END
$$;
COMMENT ON FUNCTION selfheal.due_groups IS 'The groups that have the next due records of one lane.';

CREATE FUNCTION selfheal.advance_groups(emptied bigint[], finished bigint[], begun bigint[],
    removed_from_begun bigint[], revision bigint, next_record bigint)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    UPDATE selfheal.record_group AS g SET tried_revision = NULL, symptoms = NULL
    WHERE g.id = ANY (emptied || ARRAY(
        SELECT f FROM unnest(finished) AS f
        WHERE (SELECT h.id FROM selfheal.held_record AS h WHERE h.group_id = f LIMIT 1) IS NULL));
    UPDATE selfheal.record_group AS g
    SET tried_revision = revision, resume_at = NULL, conflict_choice = NULL, release_as = NULL
    WHERE g.id = ANY (finished) AND g.tried_revision <> revision AND revision <> 0;
    UPDATE selfheal.record_group AS g
    SET resume_revision = revision, resume_at = next_record,
        removed_rows = removed_from_begun[array_position(begun, g.id)]
    WHERE g.id = ANY (begun);
END
$$;
COMMENT ON FUNCTION selfheal.advance_groups IS
    'Notes how far a batch has taken its groups. With revision 0, it only looks for empty ones.';

-- They are tried once the parent's rows are all in, and not after each of its batches.
CREATE FUNCTION selfheal.retry_dependants(wanted text, parent regclass, has_written boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_done boolean := NOT EXISTS (SELECT FROM selfheal.due_lanes(wanted) AS l WHERE l.relation = parent);
BEGIN
    UPDATE selfheal.record_group AS g
    SET parent_has_grown = NOT is_done,
        tried_revision = CASE WHEN is_done THEN 0 ELSE g.tried_revision END,
        resume_at = CASE WHEN NOT is_done THEN g.resume_at END
    FROM selfheal.attachments AS a
    WHERE a.attachment IN (SELECT selfheal.attachments_over(c.conrelid) FROM pg_constraint AS c
                           WHERE c.confrelid = parent)
      AND g.schema_id = split_part(a.schema_id, '@', 1) AND selfheal.lane(g.attachment) = a.attachment
      AND g.tried_revision IS NOT NULL AND NOT g.on_request AND starts_with(g.reason, 'SQLSTATE 23503')
      AND CASE WHEN g.parent_has_grown THEN is_done ELSE has_written END;
END
$$;
COMMENT ON FUNCTION selfheal.retry_dependants IS
    'After a batch: has rows tried again that a foreign key to its table kept out.';

CREATE FUNCTION selfheal.pause_release(schema_id text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'selfheal_pause_release';
COMMENT ON FUNCTION selfheal.pause_release IS
    'Waits for the running batch of a schema, and keeps the next from starting until this transaction ends.';

CREATE FUNCTION selfheal.request_release("table" regclass, on_conflict text, held_for text,
    as_caller boolean, caller text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target    selfheal.attachments;
    bare_name text;
    groups    bigint[];
    lost      text;
    total     bigint := 0;
BEGIN
    IF on_conflict NOT IN ('hold', 'update', 'skip') THEN
        RAISE EXCEPTION 'unknown on_conflict "%"', on_conflict
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Use hold, update or skip.';
    END IF;
    FOR target IN SELECT * FROM selfheal.attachments AS a WHERE a.relation = "table" ORDER BY a.schema_id LOOP
        bare_name := split_part(target.schema_id, '@', 1);
        PERFORM selfheal.pause_release(bare_name);
        groups := ARRAY(
            SELECT g.id FROM selfheal.record_group AS g
            WHERE g.schema_id = bare_name AND g.symptoms IS NOT NULL AND g.tried_revision IS NOT NULL
              AND (g.attachment = target.attachment
                   OR g.source_table = coalesce(held_for, "table"::text)
                      AND g.attachment NOT IN (SELECT a.attachment FROM selfheal.attachments AS a)));

        FOR lost IN SELECT DISTINCT c FROM selfheal.record_group AS g, unnest(g.column_names) AS c
                    WHERE g.id = ANY (groups) AND c IS NOT NULL
                      AND NOT EXISTS (SELECT FROM pg_attribute AS f
                                      WHERE f.attrelid = "table" AND f.attname = c AND NOT f.attisdropped)
        LOOP
            RAISE WARNING 'held rows have a column "%" that table % lacks, and go in without it', lost, "table";
            UPDATE selfheal.record_group AS g SET column_names = array_replace(g.column_names, lost, NULL)
            WHERE g.id = ANY (groups);
        END LOOP;

        UPDATE selfheal.record_group AS g
        SET attachment = target.attachment, source_table = "table"::text, on_request = false,
            source_leaf = CASE WHEN g.source_leaf = g.source_table THEN "table"::text ELSE g.source_leaf END,
            tried_revision = 0, resume_at = NULL,
            conflict_choice = request_release.on_conflict, release_as = CASE WHEN as_caller THEN caller END,
            redo_by = CASE WHEN g.redo_by IS NOT NULL THEN caller END,
            was_requested = g.was_requested OR g.on_request OR g.attachment <> target.attachment
        WHERE g.id = ANY (groups);
        total := total + (SELECT count(*) FROM selfheal.held_record AS h WHERE h.group_id = ANY (groups));
        PERFORM selfheal.note('release requested', bare_name,
                              concat_ws(', ', "table", on_conflict, CASE WHEN as_caller THEN 'as ' || caller END));
    END LOOP;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'table % is not attached', "table"
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Call heal_attach() first.';
    END IF;
    PERFORM selfheal.wake_worker();
    RETURN total;
END
$$;
COMMENT ON FUNCTION selfheal.request_release IS 'The work of heal_release().';

CREATE FUNCTION @extschema@.heal_release("table" regclass, on_conflict text DEFAULT NULL,
    held_for text DEFAULT NULL, as_caller boolean DEFAULT false)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'heal_release';
COMMENT ON FUNCTION @extschema@.heal_release IS
    'Has every row that is held for a table tried again, also from before a TRUNCATE. Returns how many.';

CREATE FUNCTION @extschema@.heal_collect(schema_id text, max_rows bigint DEFAULT NULL)
RETURNS TABLE (ref text, payload jsonb, id bigint, held_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'heal_collect';
COMMENT ON FUNCTION @extschema@.heal_collect IS
    'Hands out, once each, the payloads that heal_repair() held and that have healed since.';

CREATE FUNCTION @extschema@.heal_correct(id bigint, payload jsonb, reason text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'heal_correct';
COMMENT ON FUNCTION @extschema@.heal_correct IS
    'Has a valid payload released in place of one that is held. The original is kept.';

CREATE FUNCTION @extschema@.heal_discard(id bigint, reason text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'heal_discard';
COMMENT ON FUNCTION @extschema@.heal_discard IS 'Gives up on one held payload. The original is kept.';

CREATE VIEW selfheal.release_progress AS
SELECT g.schema_id, g.source_table,
       sum(s.due)::bigint AS due_rows,
       coalesce(sum(n.held - s.due) FILTER (WHERE s.state = 'unhealed'), 0)::bigint AS unhealed_rows,
       coalesce(sum(n.held - s.due) FILTER (WHERE s.state = 'blocked'), 0)::bigint AS blocked_rows,
       coalesce(sum(n.held) FILTER (WHERE s.state = 'on request'), 0)::bigint AS on_request_rows,
       coalesce(sum(n.held) FILTER (WHERE s.state = 'collectable'), 0)::bigint AS collectable_rows
FROM (SELECT r.*, selfheal.current_revision(r.schema_id) AS revision,
             r.on_request OR r.attachment IS NOT NULL AND (r.attachment, r.schema_id) NOT IN
                 (SELECT a.attachment, split_part(a.schema_id, '@', 1) FROM selfheal.attachments AS a) AS needs_request
      FROM selfheal.record_group AS r WHERE r.symptoms IS NOT NULL AND r.tried_revision IS NOT NULL
      OFFSET 0) AS g
-- Counted from the index: only a group that release is part of the way through has its rows read.
CROSS JOIN LATERAL (SELECT count(*) AS held FROM selfheal.held_record AS h WHERE h.group_id = g.id) AS n
CROSS JOIN LATERAL (
    SELECT CASE WHEN g.needs_request THEN 'on request'
                WHEN g.healed AND g.attachment IS NULL THEN 'collectable'
                WHEN g.healed THEN 'blocked'
                ELSE 'unhealed' END AS state,
           CASE WHEN g.needs_request OR g.healed AND g.attachment IS NULL OR g.tried_revision = g.revision THEN 0
                WHEN g.resume_revision = g.revision
                THEN n.held - (SELECT count(*) FROM selfheal.held_record AS h WHERE h.group_id = g.id AND h.id < g.resume_at)
                ELSE n.held END AS due
    OFFSET 0) AS s
WHERE n.held > 0
GROUP BY g.schema_id, g.source_table;
COMMENT ON VIEW selfheal.release_progress IS
    'Held records by table and by what they wait for: release, a mapping, a person or heal_collect().';

REVOKE ALL ON FUNCTION selfheal.tried_revisions, selfheal.due_lanes, selfheal.due_groups,
    selfheal.advance_groups, selfheal.retry_dependants, selfheal.pause_release, selfheal.request_release,
    @extschema@.heal_release, @extschema@.heal_collect,
    @extschema@.heal_correct, @extschema@.heal_discard FROM PUBLIC;
