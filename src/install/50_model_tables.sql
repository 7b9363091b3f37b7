-- Language models, what they are asked, and what it costs.

CREATE TABLE selfheal.llm_model (
    name               text NOT NULL,
    version            integer NOT NULL,
    provider           text NOT NULL,
    model              text NOT NULL,
    url                text NOT NULL,
    key_file           text,
    enabled            boolean NOT NULL,
    removed            boolean NOT NULL,
    preference         integer NOT NULL, -- the lowest is asked first
    strict_schema      boolean NOT NULL,
    tool_calls         boolean NOT NULL,
    json_mode          boolean NOT NULL,
    schema_in_prompt   boolean NOT NULL, -- its server may not enforce or show a strict schema
    schema_subset      jsonb NOT NULL,
    parameters         jsonb NOT NULL,
    refused_parameters text[] NOT NULL,
    context_tokens     integer NOT NULL,
    max_output_tokens  integer NOT NULL,
    timeout            interval NOT NULL,
    input_price        numeric, -- per million tokens
    output_price       numeric,
    changed_at         timestamptz NOT NULL,
    changed_by         text NOT NULL,
    PRIMARY KEY (name, version),
    -- These names are what a person who gives a bad setting reads.
    CONSTRAINT "schema_subset is an object" CHECK (pg_catalog.jsonb_typeof(schema_subset) = 'object'),
    CONSTRAINT "parameters is an object" CHECK (pg_catalog.jsonb_typeof(parameters) = 'object'),
    CONSTRAINT "timeout is from 1 ms to 1 hour" CHECK (timeout BETWEEN '1 ms' AND '1 hour'),
    CONSTRAINT "prices are from 0 to a million"
        CHECK (input_price BETWEEN 0 AND 1e6 AND output_price BETWEEN 0 AND 1e6),
    CONSTRAINT "max_output_tokens is positive and less than context_tokens"
        CHECK (max_output_tokens BETWEEN 1 AND context_tokens - 1)
);
COMMENT ON TABLE selfheal.llm_model IS
    'The capability matrix: every version of every model''s settings. It holds no key.';

-- Only the worker writes here. A new version of a model has no row, so it starts afresh.
CREATE TABLE selfheal.llm_outage (
    name          text NOT NULL,
    version       integer NOT NULL,
    failures      integer NOT NULL, -- in a row
    failing_since timestamptz NOT NULL,
    failed_at     timestamptz NOT NULL,
    resume_at     timestamptz NOT NULL, -- infinity: until a person acts
    problem       text NOT NULL,
    PRIMARY KEY (name, version)
);
COMMENT ON TABLE selfheal.llm_outage IS 'Models whose last call failed, and when to try again.';

CREATE TABLE selfheal.llm_limit (
    only_row         boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    paused           boolean,
    calls_per_day    integer CONSTRAINT "calls_per_day is not negative" CHECK (calls_per_day >= 0),
    spend_per_day    numeric CONSTRAINT "spend_per_day is from 0 to 1e12" CHECK (spend_per_day BETWEEN 0 AND 1e12),
    calls_per_minute integer CONSTRAINT "calls_per_minute is positive" CHECK (calls_per_minute >= 1),
    calls_in_flight  integer CONSTRAINT "calls_in_flight is from 1 to 64" CHECK (calls_in_flight BETWEEN 1 AND 64)
);
COMMENT ON TABLE selfheal.llm_limit IS
    'What heal_limit_models() and heal_pause_models() have set; NULL leaves the default.';

CREATE TABLE selfheal.llm_request (
    request_id      bigserial PRIMARY KEY,
    kind            text NOT NULL CHECK (kind IN ('drift', 'request', 'extract')),
    schema_id       text,
    schema_version  text,
    drift_id        bigint UNIQUE,
    record_id       bigint, -- the held text of an extraction
    workflow        text NOT NULL,
    risk            text NOT NULL DEFAULT 'low', -- its schema's policy can raise this
    requested_by    text NOT NULL,
    requested_xid   xid8 NOT NULL DEFAULT pg_catalog.pg_current_xact_id(),
    idempotency_key text,
    envelope        jsonb,
    status          text NOT NULL DEFAULT 'waiting' CHECK (status IN ('waiting', 'calling',
                        'accepted', 'needs_review', 'rejected', 'refused', 'failed', 'cancelled')),
    -- No answer is expected soon: nobody waits for it, but it is asked when a model is back.
    deferred        boolean NOT NULL DEFAULT false,
    patient_until   timestamptz, -- a wait that ends after this defers it
    models_seen     bigint, -- how many rows llm_model had when it was put off
    reason          text,
    result          jsonb,
    created_at      timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    due_at          timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    finished_at     timestamptz,
    reviewed_by     text,
    UNIQUE (requested_by, idempotency_key)
);
CREATE INDEX llm_request_open ON selfheal.llm_request (due_at)
    WHERE status IN ('waiting', 'calling');
CREATE INDEX llm_request_in_turn ON selfheal.llm_request ((kind <> 'drift'), due_at)
    WHERE status = 'waiting';
CREATE INDEX llm_request_put_off ON selfheal.llm_request (models_seen) WHERE status = 'waiting';
CREATE INDEX llm_request_in_flight ON selfheal.llm_request (request_id) WHERE status = 'calling';
CREATE INDEX llm_request_by_record ON selfheal.llm_request (record_id) WHERE record_id IS NOT NULL;
COMMENT ON TABLE selfheal.llm_request IS
    'Questions for models. Only envelope and result can hold payload values; erasure and retention '
    'may set either to NULL, and a request that has lost its envelope is cancelled. A finished '
    'request may be deleted once its drift, if any, is accepted. Read selfheal.llm_queue instead.';

CREATE TABLE selfheal.llm_call (
    call_id        bigserial PRIMARY KEY,
    request_id     bigint, -- NULL for a probe
    schema_id      text,
    schema_version text,
    workflow       text NOT NULL,
    requested_by   text NOT NULL,
    model_name     text NOT NULL,
    model_version  integer NOT NULL,
    requested_mode text NOT NULL,
    actual_mode    text NOT NULL,
    step_down      text, -- why the actual mode is not the requested one
    retries        integer NOT NULL,
    started_at     timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    xid_epoch      bigint NOT NULL, -- differs in a restored copy
    was_sent       boolean NOT NULL DEFAULT true,
    outcome        text NOT NULL DEFAULT 'calling',
    failed_check   text CHECK (failed_check IN ('envelope', 'schema', 'meaning')),
    reason         text,
    http_status    integer,
    latency_ms     integer,
    input_tokens   bigint,
    output_tokens  bigint,
    cost           numeric, -- the most that it may cost, until the provider says
    quotes_records boolean NOT NULL DEFAULT false, -- a drift's prompt with values of its records
    sent           jsonb,
    answer         text
);
CREATE INDEX llm_call_by_request ON selfheal.llm_call (request_id);
CREATE INDEX llm_call_by_time ON selfheal.llm_call (started_at);
COMMENT ON TABLE selfheal.llm_call IS
    'Calls to models. Only sent and answer can hold payload values; erasure and retention may set '
    'either to NULL. A call may be deleted once its request is finished and its UTC day, whose '
    'budget counts it, is over. Read selfheal.llm_calls instead.';

SELECT pg_catalog.pg_extension_config_dump('selfheal.llm_model', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.llm_outage', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.llm_limit', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.llm_request', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.llm_request_request_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.llm_call', '');
SELECT pg_catalog.pg_extension_config_dump('selfheal.llm_call_call_id_seq', '');

