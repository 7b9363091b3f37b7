-- What happened to payloads. Loads append to these tables in bulk, straight from C: defaults,
-- checks and triggers do not run for their rows. There are no foreign keys, which would lock.

-- Facts that many records share are stored once, so history can be counted from this table alone.
CREATE TABLE selfheal.record_group (
    id             bigserial PRIMARY KEY,
    schema_id      text NOT NULL,
    schema_version text NOT NULL,
    pinned         boolean NOT NULL,     -- the caller named that version
    -- On arrival: repaired; doubted (accepted, though a stray key may be an absent field); kept
    -- (invalid, stored as it came); held; rolled_back (only samples exist).
    -- Later: held (for a new cause), released, superseded, skipped, discarded, redone.
    outcome        text NOT NULL,
    row_count      integer NOT NULL,     -- when written: never lowered
    logged_at      timestamptz NOT NULL, -- when the records arrived
    settled_at     timestamptz,          -- of a later outcome; NULL on arrival
    settled_by     text,
    reason         text,
    loader         text NOT NULL,        -- the role that sent them
    source_table   text,
    attachment     uuid,
    fields         text[] NOT NULL,
    changes        jsonb NOT NULL,       -- the rules that were applied
    syntax_fixes   text[] NOT NULL,
    mapping_ids    bigint[] NOT NULL,
    cache_hit      boolean NOT NULL,
    failure_class  text,
    cause          text,
    symptoms       text[],               -- set while something is unsolved
    drift_id       bigint,               -- NULL until the worker has looked at the symptoms
    -- The rest is for held records.
    tried_revision bigint,               -- tried again when the schema's is another; NULL once empty
    on_request     boolean NOT NULL DEFAULT false, -- their table was truncated since
    source_leaf    text,                 -- the partition, or the table itself
    column_names   text[],               -- of held_record.row_values
    arrival_xid    xid8,
    xid_epoch      bigint,               -- differs in a restored copy, where xids mean nothing
    first_record   bigint,               -- the range of its records' ids
    last_record    bigint,
    resume_at      bigint,               -- records before this one have been tried at
    resume_revision bigint,              -- this revision, and the others not yet
    removed_rows   integer,              -- at least so many of its records have left it
    healed         boolean NOT NULL DEFAULT false, -- they pass, and wait for something else
    was_requested  boolean NOT NULL DEFAULT false, -- heal_release() lifted on_request
    conflict_choice text,                -- its on_conflict, for one try
    release_as     text,                 -- its caller, under as_caller, for one try
    parent_has_grown boolean,            -- release has filled a table that their foreign key needs
    redo_by        text                  -- they have rows already, which this role will update
);
CREATE INDEX record_group_by_time ON selfheal.record_group (schema_id, logged_at);
CREATE INDEX record_group_unsolved ON selfheal.record_group (schema_id, drift_id, id)
    WHERE symptoms IS NOT NULL;
CREATE INDEX record_group_unexamined ON selfheal.record_group (schema_id)
    WHERE symptoms IS NOT NULL AND drift_id IS NULL AND failure_class IS NOT NULL;
COMMENT ON TABLE selfheal.record_group IS
    'Records that one statement treated alike. Read selfheal.repair_log instead.';

-- A record is in log_entry or in held_record, never both, and keeps its id when it moves.
CREATE SEQUENCE selfheal.record_id;
COMMENT ON SEQUENCE selfheal.record_id IS 'Numbers records in their order of arrival.';

CREATE TABLE selfheal.log_entry (
    id       bigint PRIMARY KEY,
    group_id bigint NOT NULL,
    batch_id bigint NOT NULL, -- the original is at this slot, from 1, of this original_batch
    slot     integer NOT NULL,
    ref      text,
    row_key  text[]           -- of the attached table's row, where it was known
);
CREATE INDEX log_entry_by_group ON selfheal.log_entry (group_id);
COMMENT ON TABLE selfheal.log_entry IS 'Records that are settled. Read selfheal.repair_log instead.';

-- Payloads of one feed are much alike, so they compress far better together than one by one.
CREATE TABLE selfheal.original_batch (
    id         bigserial PRIMARY KEY,
    schema_id  text NOT NULL,
    stored_at  timestamptz NOT NULL,
    spared_by  bigint[] NOT NULL, -- mappings that set a value aside with nobody's approval
    record_ids bigint[] NOT NULL,
    payloads   jsonb[] NOT NULL,  -- each slot has a payload or a raw text, or neither once erased
    raw_texts  text[] NOT NULL
);
CREATE INDEX original_batch_by_time ON selfheal.original_batch (schema_id, stored_at);
COMMENT ON TABLE selfheal.original_batch IS 'Payloads as they arrived. Read selfheal.originals instead.';

-- Held records are short-lived, and compressing each would cost more than the load itself.
CREATE TABLE selfheal.held_record (
    id         bigint PRIMARY KEY,
    group_id   bigint NOT NULL,
    prior_hash bigint,  -- of the payload that the table had under its key on arrival; 0 for no
    prior_xid  xid,     -- such row; and that row's xmin. NULL when that could not be looked up,
                        -- and then the oldest transaction that was still running
    ref        text,
    note       text,    -- why it did not go into its table
    row_values text[],  -- the other columns of an attached table's row
    payload    jsonb,
    raw_text   text,
    corrected  jsonb    -- what heal_correct() put in the payload's place
) WITH (toast_tuple_target = 8160);
CREATE INDEX held_record_by_group ON selfheal.held_record (group_id);
COMMENT ON TABLE selfheal.held_record IS 'Records that wait. Read selfheal.held instead.';

CREATE TABLE selfheal.drift_sample (
    group_id bigint PRIMARY KEY,
    payload  jsonb NOT NULL
);
COMMENT ON TABLE selfheal.drift_sample IS
    'A payload from a load that rolled back, kept until its drift is decided.';

CREATE TABLE selfheal.drift (
    drift_id      bigserial PRIMARY KEY,
    schema_id     text NOT NULL,
    schema_ref    text NOT NULL, -- the schema_id that its loads used, with a version if they did
    -- invalid: waits for the matcher. accepted: a mapping went live, or nothing is left of it.
    status        text NOT NULL CHECK (status IN
                      ('invalid', 'repair_requested', 'needs_review', 'accepted', 'quarantined')),
    symptoms      text[] NOT NULL,
    failure_class text NOT NULL,
    cause         text NOT NULL,
    first_seen    timestamptz NOT NULL,
    opened_at     timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    announced_at  timestamptz,   -- when it had its one alert
    model_asked   boolean NOT NULL DEFAULT false,
    opinion       jsonb,         -- the model's answer, less its prose
    wants_model   boolean NOT NULL DEFAULT false,
    row_count     bigint NOT NULL DEFAULT 0, -- that have shown it so far
    sample_groups bigint[] NOT NULL,         -- that between them show every symptom
    -- It is decided again when the schema's revision changes, or the rows have doubled.
    decided_revision bigint,
    decided_rows     bigint NOT NULL DEFAULT 0,
    evidence      jsonb,         -- the matcher's, also where it found nothing that heals a row
    reason        text           -- for its status
);
CREATE INDEX drift_open ON selfheal.drift (schema_id) WHERE status <> 'accepted';
COMMENT ON TABLE selfheal.drift IS 'One change in a feed, however many records show it.';

-- No index: every loading transaction appends a row, and the worker adds them up.
CREATE TABLE selfheal.clean_tally (
    schema_id    text NOT NULL,
    source_table text,
    counted_at   timestamptz NOT NULL,
    row_count    bigint NOT NULL
);
ALTER TABLE selfheal.clean_tally REPLICA IDENTITY FULL;
COMMENT ON TABLE selfheal.clean_tally IS 'How many payloads needed no repair, by transaction.';

DO $$
BEGIN
    ALTER TABLE selfheal.original_batch ALTER record_ids SET COMPRESSION lz4,
        ALTER payloads SET COMPRESSION lz4, ALTER raw_texts SET COMPRESSION lz4;
    ALTER TABLE selfheal.record_group ALTER changes SET COMPRESSION lz4,
        ALTER fields SET COMPRESSION lz4, ALTER symptoms SET COMPRESSION lz4;
    ALTER TABLE selfheal.held_record ALTER payload SET COMPRESSION lz4,
        ALTER raw_text SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL; -- a server built without lz4 keeps its slower default
END
$$;

SELECT pg_catalog.pg_extension_config_dump('selfheal.record_group', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.record_group_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.record_id', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.log_entry', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.original_batch', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.original_batch_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.held_record', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.drift_sample', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.drift', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.drift_drift_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.clean_tally', '');

