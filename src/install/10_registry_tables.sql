-- What is known of each schema: its policy, versions, checks and profile.

CREATE TABLE selfheal.policy (
    schema_id        text PRIMARY KEY,
    risk             text NOT NULL DEFAULT 'medium' CHECK (risk IN ('low', 'medium', 'high')),
    coerce           boolean NOT NULL DEFAULT true,
    replace_nul      boolean NOT NULL DEFAULT false,
    nan_as_null      boolean NOT NULL DEFAULT false,
    mapping_lifetime interval CHECK (mapping_lifetime > '0'),
    allow_models     boolean NOT NULL DEFAULT true,
    send_values      boolean NOT NULL DEFAULT false,
    keep_originals   interval NOT NULL DEFAULT '30 days' CHECK (keep_originals >= '0'),
    keep_log         interval NOT NULL DEFAULT '1 year' CHECK (keep_log >= '0')
);
COMMENT ON TABLE selfheal.policy IS 'One row per schema. heal_configure() changes it.';

CREATE TABLE selfheal.schema_version (
    schema_id      text NOT NULL,
    ordinal        integer NOT NULL,
    version        text NOT NULL,
    document       jsonb NOT NULL,
    bundle         jsonb NOT NULL,
    declared_id    text,
    assert_formats boolean NOT NULL,
    registered_at  timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    registered_by  text NOT NULL,
    PRIMARY KEY (schema_id, ordinal),
    UNIQUE (schema_id, version)
);
CREATE INDEX schema_version_by_declared_id ON selfheal.schema_version (declared_id);
COMMENT ON TABLE selfheal.schema_version IS
    'Immutable versions of schemas, each with a bundle of the documents that its $refs reached.';

CREATE TABLE selfheal.business_check (
    schema_id     text NOT NULL,
    name          text NOT NULL,
    predicate     jsonpath,
    function_name text,
    run_as        text NOT NULL,
    search_path   text NOT NULL, -- of the role that added it, so that no caller can redirect it
    PRIMARY KEY (schema_id, name),
    CHECK ((predicate IS NULL) <> (function_name IS NULL))
);
COMMENT ON TABLE selfheal.business_check IS 'Rules beyond the schema, added by heal_add_check().';

CREATE TABLE selfheal.term (
    term    text NOT NULL,
    meaning text NOT NULL,
    kind    text NOT NULL CHECK (kind IN ('abbreviation', 'synonym', 'neutral')),
    PRIMARY KEY (term, meaning)
);
COMMENT ON TABLE selfheal.term IS 'Words that heal_add_term() added to the matcher''s dictionary.';

CREATE TABLE selfheal.profile_part (
    id        bigserial,
    schema_id text NOT NULL,
    profile   jsonb NOT NULL,
    PRIMARY KEY (schema_id, id)
);
COMMENT ON TABLE selfheal.profile_part IS
    'What accepted payloads look like, without values. Loads append parts; the worker adds them up.';

CREATE TABLE selfheal.mapping (
    mapping_id   bigserial PRIMARY KEY,
    schema_id    text NOT NULL,
    status       text NOT NULL
                 CHECK (status IN ('proposed', 'active', 'rejected', 'revoked', 'expired')),
    rules        jsonb NOT NULL,
    evidence     jsonb,
    origin       text NOT NULL CHECK (origin IN ('alias', 'person', 'load', 'matcher', 'model')),
    drift_id     bigint,
    would_heal   bigint, -- held rows, in a dry run of the proposal; and one of them, masked
    masked_before jsonb,
    masked_after  jsonb,
    created_at   timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    activated_at timestamptz,
    approved_by  text,
    last_used_at timestamptz, -- in the log, as of the worker's last look
    found_in_release boolean, -- of origin load: held rows needed it besides their drift's mapping
    imported     boolean, -- its origin is in another database
    announced_at timestamptz, -- of origin load; the others are announced with their drift
    changed_at   timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    changed_by   text NOT NULL,
    reason       text
);
CREATE INDEX mapping_by_schema ON selfheal.mapping (schema_id);
COMMENT ON TABLE selfheal.mapping IS
    'Sets of rules. Loads never wait, so two that meet one drift may each store the same rules.';

-- A backend compares the sum of a schema's visible revisions with the one that it has cached.
-- That follows snapshots, rollbacks and replication with no help, and loads need only append.
CREATE TABLE selfheal.revision (
    schema_id    text NOT NULL,
    id           bigserial,
    affects_held boolean NOT NULL,
    PRIMARY KEY (schema_id, id)
);
COMMENT ON TABLE selfheal.revision IS 'Tells each backend when its cache of a schema is out of date.';

CREATE TABLE selfheal.audit (
    id         bigserial PRIMARY KEY,
    at         timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    actor      text NOT NULL,
    action     text NOT NULL,
    schema_id  text,
    mapping_id bigint,
    drift_id   bigint,
    record_id  bigint,
    reason     text
);
COMMENT ON TABLE selfheal.audit IS 'Who changed the state of what, when and why.';

SELECT pg_catalog.pg_extension_config_dump('selfheal.policy', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.schema_version', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.business_check', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.term', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.profile_part', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.profile_part_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.mapping', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.mapping_mapping_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.revision', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.revision_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.audit', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.audit_id_seq', '');

