-- No held row is lost or misplaced when its table is renamed, altered, truncated or made again.
SET client_min_messages = error;
CREATE SCHEMA changes;
SET search_path = changes, public;
SELECT heal_register('changes', '{"type": "object", "required": ["name"], "additionalProperties": false,
    "properties": {"name": {"type": "string"}}}');
SELECT (heal_configure('changes', risk => 'high')).risk;
CREATE VIEW waiting AS
SELECT h.source_table, p.other_columns, h.on_request, h.note
FROM selfheal.held h JOIN selfheal.held_payloads p USING (id) WHERE h.schema_id = 'changes' ORDER BY id;

CREATE TABLE altered (k int PRIMARY KEY, a text, b text, c int, d text, doc json);
CREATE TABLE retyped (k int PRIMARY KEY, n text, doc jsonb);
CREATE TABLE scaled (k int PRIMARY KEY, n int, doc jsonb);
CREATE TABLE truncated (k int PRIMARY KEY, doc jsonb);
CREATE TABLE numbered (k serial PRIMARY KEY, doc jsonb);
CREATE TABLE remade (k int PRIMARY KEY, extra text, doc jsonb);
CREATE TABLE detached (k int PRIMARY KEY, doc jsonb);
CREATE TABLE parted (k int PRIMARY KEY, tag text, doc jsonb) PARTITION BY LIST (k);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
SELECT count(heal_attach(t, 'doc', 'changes'))
FROM unnest('{altered, retyped, scaled, truncated, numbered, remade, detached, parted}'::regclass[]) t;

INSERT INTO altered VALUES (1, 'a', 'b', 3, 'd', '{"x1": "v"}');
ALTER TABLE altered RENAME a TO swap;
ALTER TABLE altered RENAME b TO a;
ALTER TABLE altered RENAME swap TO b;
ALTER TABLE altered DROP d, ADD d text DEFAULT 'new default', ALTER c TYPE numeric(4, 1), ALTER k TYPE bigint;
ALTER TABLE altered RENAME doc TO body;
ALTER TABLE altered RENAME TO renamed;
CREATE SCHEMA changes_other;
ALTER TABLE renamed SET SCHEMA changes_other;
ALTER SCHEMA changes_other RENAME TO changes_moved;

INSERT INTO retyped VALUES (1, '12', '{"x1": "v"}'), (2, 'twelve', '{"x1": "v"}');
ALTER TABLE retyped ALTER n TYPE int USING n::int;
-- Held values have not been through this computation.
INSERT INTO scaled VALUES (1, 12, '{"x1": "v"}');
ALTER TABLE scaled ALTER n TYPE bigint USING n * 100;

INSERT INTO truncated VALUES (1, '{"x1": "not loaded again"}'), (2, '{"x1": "loaded again"}');
TRUNCATE truncated;
INSERT INTO truncated VALUES (2, '{"name": "loaded again"}'), (3, '{"x1": "after"}');
BEGIN;
TRUNCATE truncated;
ROLLBACK;

INSERT INTO numbered (doc) VALUES ('{"x1": "one"}');
TRUNCATE numbered RESTART IDENTITY;
INSERT INTO numbered (doc) VALUES ('{"name": "another"}');

INSERT INTO remade VALUES (1, 'extra', '{"x1": "v"}');
DROP TABLE remade;
CREATE TABLE remade (doc jsonb, k bigint PRIMARY KEY);
SELECT heal_attach('remade', 'doc', 'changes');

INSERT INTO detached VALUES (1, '{"x1": "v"}');
SELECT heal_detach('detached');

CREATE TABLE parted_2 PARTITION OF parted FOR VALUES IN (2);
CREATE TABLE parted_3 (LIKE parted);
ALTER TABLE parted ATTACH PARTITION parted_3 FOR VALUES IN (3);
CREATE TABLE parted_4 PARTITION OF parted FOR VALUES IN (4);
INSERT INTO parted SELECT k, 'tag', '{"x1": "v"}' FROM generate_series(1, 4) k;
ALTER TABLE parted_1 RENAME TO parted_one;
ALTER TABLE parted RENAME tag TO label;
TRUNCATE parted_2, parted_3;
DROP TABLE parted_4;
CREATE TABLE parted_4 PARTITION OF parted FOR VALUES IN (4);

SELECT * FROM waiting;
SELECT heal_add_alias('changes', '/x1', '/name') > 0;
CALL heal_wait('changes');
SELECT * FROM changes_moved.renamed;
SELECT * FROM retyped;
SELECT * FROM truncated ORDER BY k;
SELECT * FROM parted;
SELECT source_table, due_rows, blocked_rows, on_request_rows FROM selfheal.release_progress
WHERE schema_id = 'changes' ORDER BY source_table COLLATE "C";

RESET client_min_messages;
\set SHOW_CONTEXT never
SELECT heal_release('detached');
SELECT heal_release('truncated', 'overwrite');
ALTER TABLE detached RENAME TO attached_again;
SELECT heal_attach('attached_again', 'doc', 'changes');
SELECT heal_release('attached_again') AS by_its_name, heal_release('attached_again', held_for => 'changes.detached');
SELECT heal_release('truncated'), heal_release('numbered'), heal_release('remade'), heal_release('parted');
CALL heal_wait('changes');
SELECT * FROM truncated ORDER BY k;
SELECT * FROM remade;
SELECT * FROM attached_again;
SELECT * FROM parted ORDER BY k;
SELECT * FROM waiting;

-- No trigger is left behind.
ALTER TABLE parted DETACH PARTITION parted_3;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'parted_3'::regclass;
SELECT heal_detach('parted');
SELECT count(*) FROM pg_trigger WHERE tgrelid IN (SELECT relid FROM pg_partition_tree('parted'));

-- A table that is made again from its saved definition has the same trigger, and waits all the same.
SET client_min_messages = error;
CREATE TABLE redefined (doc jsonb);
SELECT heal_attach('redefined', 'doc', 'changes');
INSERT INTO redefined VALUES ('{"x2": "loaded again"}');
SELECT string_agg(pg_get_triggerdef(oid), ';') AS triggers FROM pg_trigger WHERE tgrelid = 'redefined'::regclass \gset
DROP TABLE redefined;
CREATE TABLE redefined (doc jsonb);
:triggers;
INSERT INTO redefined VALUES ('{"x2": "loaded again"}');
SELECT heal_add_alias('changes', '/x2', '/name') > 0;
CALL heal_wait('changes');
SELECT * FROM redefined;
