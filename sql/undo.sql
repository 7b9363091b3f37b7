-- A wrong mapping is revoked, and its records are derived again from their originals.
SET client_min_messages = error;
\set SHOW_CONTEXT never
CREATE SCHEMA undo;
SET search_path = undo, public;
CREATE FUNCTION register(name text) RETURNS text LANGUAGE sql AS $$
    SELECT heal_register(name, '{"type": "object", "required": ["net"], "additionalProperties": false,
        "properties": {"net": {"type": "integer"}, "gross": {"type": "integer"}}}');
    SELECT (heal_configure(name, risk => 'high')).risk;
$$;
CREATE FUNCTION map(name text, net text, gross text) RETURNS bigint LANGUAGE sql AS $$
    SELECT selfheal.add_mapping(name, 'active', selfheal.checked_rules(name, jsonb_build_array(
        jsonb_build_object('from', net, 'to', '/net', 'convert', 'none'),
        jsonb_build_object('from', gross, 'to', '/gross', 'convert', 'none'))), 'person', 'test', approved => true)
$$;

-- The right mapping first, then the redo. Row 1 was released, the others repaired in the load.
SELECT register('undo_a');
CREATE TABLE a (k int PRIMARY KEY, tag text, doc jsonb);
SELECT heal_attach('a', 'doc', 'undo_a');
INSERT INTO a VALUES (1, 'released', '{"x1": 100, "x2": 119}');
SELECT map('undo_a', '/x2', '/x1') AS wrong \gset
CALL heal_wait('undo_a');
INSERT INTO a VALUES (2, 'repaired', '{"x1": 200, "x2": 238}'), (3, 'edited', '{"x1": 300, "x2": 357}'),
    (4, 'deleted', '{"x1": 400, "x2": 476}'), (5, 'same', '{"x1": 0, "x2": 0}'), (6, 'clean', '{"net": 6}'),
    (7, 'refused', '{"x1": 700, "x2": 833}');
UPDATE a SET doc = '{"net": 3}' WHERE k = 3;
UPDATE a SET tag = 'another column edited' WHERE k = 2;
DELETE FROM a WHERE k = 4;
ALTER TABLE a ADD CONSTRAINT not_700 CHECK (doc -> 'net' <> '700');
SELECT source_table, row_key FROM heal_revoke(:wrong, 'net and gross are swapped');
SELECT status, reason FROM selfheal.mappings WHERE mapping_id = :wrong;
SELECT heal_preview('{"x1": 100, "x2": 119}', 'undo_a');
SELECT map('undo_a', '/x1', '/x2') > 0;
SELECT row_key, status, old, new, note FROM heal_redo(:wrong);
SELECT * FROM a ORDER BY k;
-- Only what is still open is reported again.
SELECT row_key, status FROM heal_redo('undo_a');
SELECT outcome, count(*) FROM selfheal.repair_log WHERE schema_id = 'undo_a' GROUP BY 1 ORDER BY 1;

-- The redo first: the records are held, and their rows are put right when they heal.
SELECT register('undo_b');
CREATE TABLE b (k int PRIMARY KEY, tag text, doc text);
CREATE TABLE generated (doc jsonb, k int GENERATED ALWAYS AS ((doc -> 'net')::int) STORED PRIMARY KEY);
CREATE TABLE keyless (doc jsonb);
SELECT count(heal_attach(t, 'doc', 'undo_b')) FROM unnest('{b, generated, keyless}'::regclass[]) t;
SELECT map('undo_b', '/x2', '/x1') AS wrong \gset
INSERT INTO b SELECT k, 'tag', '{"x1": 100, "x2": 119,}' FROM generate_series(1, 3) k;
INSERT INTO generated VALUES ('{"x1": 100, "x2": 119}');
INSERT INTO keyless VALUES ('{"x1": 100, "x2": 119}');
SELECT heal_repair('{"x1": 100, "x2": 119}', 'undo_b', 'my row');
SELECT count(*) FROM heal_revoke(:wrong);
SELECT source_table, row_key, ref, status, old, new FROM heal_redo(:wrong);
CALL heal_wait('undo_b');
SELECT source_table, note FROM selfheal.held WHERE schema_id = 'undo_b' ORDER BY id;
UPDATE b SET doc = '{"net": 2}' WHERE k = 2;
DELETE FROM b WHERE k = 3;
ALTER TABLE b RENAME k TO id;
SELECT map('undo_b', '/x1', '/x2') > 0;
CALL heal_wait('undo_b');
SELECT * FROM b ORDER BY id;
SELECT * FROM generated;
SELECT ref, payload FROM heal_collect('undo_b');
-- A table with no key is the caller's to change.
WITH redone AS MATERIALIZED (SELECT * FROM heal_redo(:wrong))
UPDATE keyless SET doc = redone.new FROM redone WHERE doc = redone.old RETURNING status, doc;
SELECT source_table, outcome, reason FROM selfheal.repair_log WHERE schema_id = 'undo_b' ORDER BY id;

-- A redone row still counts as older than a row that was held after it.
SELECT register('undo_c');
CREATE TABLE c (k int PRIMARY KEY, doc jsonb);
SELECT heal_attach('c', 'doc', 'undo_c', on_conflict => 'update'), map('undo_c', '/x2', '/x1') AS wrong \gset
INSERT INTO c SELECT k, jsonb_build_object('x1', k, 'x2', -k) FROM generate_series(1, 2500) k;
INSERT INTO c VALUES (1, '{"x3": 7}');
SELECT count(*) FROM heal_revoke(:wrong);
SELECT map('undo_c', '/x1', '/x2') AS better \gset
SELECT status, count(*) FROM heal_redo(:wrong) GROUP BY 1;
SELECT heal_add_alias('undo_c', '/x3', '/net') > 0;
CALL heal_wait('undo_c');
SELECT * FROM c WHERE doc <> jsonb_build_object('net', k, 'gross', -k);

-- A record whose original has expired is reported, and left alone.
DELETE FROM selfheal.original_batch WHERE schema_id = 'undo_c';
SELECT count(*) FROM heal_revoke(:better);
SELECT status, count(*), count(row_key) AS with_key FROM heal_redo(:better) GROUP BY 1;

-- Doubted and kept records are filled in once a mapping is live.
SELECT heal_register('undo_d', '{"type": "object", "required": ["no"],
    "properties": {"no": {"type": "integer"}, "email_address": {"type": "string"}}}');
SELECT (heal_configure('undo_d', risk => 'high')).risk;
CREATE TABLE d (k int PRIMARY KEY, body text, doc jsonb);
SELECT heal_attach('d', 'body', 'undo_d', 'keep', into_column => 'doc');
INSERT INTO d VALUES (1, '{"no": 1, "emailAddress": "a"}'), (2, '{"x1": 2}'), (3, '{"x9": 3}');
SELECT heal_repair('{"no": 4, "emailAddress": "b"}', 'undo_d', 'my row');
SELECT outcome FROM selfheal.repair_log WHERE schema_id = 'undo_d' ORDER BY id;
SELECT count(*) FROM heal_redo('undo_d');
SELECT heal_add_alias('undo_d', '/emailAddress', '/email_address') > 0, heal_add_alias('undo_d', '/x1', '/no') > 0;
SELECT row_key, ref, status, old, new FROM heal_redo('undo_d');
SELECT * FROM d ORDER BY k;

-- Rules that loads stored under other ids are revoked together.
SELECT heal_register('undo_e', '{"required": ["unit_price"], "properties": {"unit_price": {"type": "integer"}}}');
SELECT heal_repair('{"unitPrice": 1}', 'undo_e', 'first');
SELECT selfheal.add_mapping(schema_id, 'active', rules, 'load', 'a twin') AS twin
FROM selfheal.mappings WHERE schema_id = 'undo_e' \gset
SELECT ref FROM heal_revoke(:twin);
SELECT status FROM selfheal.mappings WHERE schema_id = 'undo_e';
SELECT ref, status, old, new FROM heal_redo(:twin);

-- A wrong mapping gave two rows one generated key. The one that gave way is not forgotten.
SELECT register('undo_f');
CREATE TABLE f (LIKE generated INCLUDING ALL);
SELECT heal_attach('f', 'doc', 'undo_f');
INSERT INTO f VALUES ('{"x1": 1, "x2": 9}'), ('{"x1": 2, "x2": 9}');
SELECT map('undo_f', '/x2', '/x1') AS wrong \gset
CALL heal_wait('undo_f');
SELECT count(*) FROM heal_revoke(:wrong);
SELECT map('undo_f', '/x1', '/x2') > 0;
INSERT INTO f VALUES ('{"x3": 2}');
SELECT status, new FROM heal_redo(:wrong);
SELECT * FROM f;
-- Nor does the redone row, under its new key, pass for later than a row that was held after it.
SELECT heal_add_alias('undo_f', '/x3', '/net') > 0;
CALL heal_wait('undo_f');
SELECT note FROM selfheal.held WHERE schema_id = 'undo_f';

-- A later record's right payload may equal an earlier one's wrong payload, and stays.
SELECT register('undo_g');
CREATE TABLE g (k int PRIMARY KEY, doc jsonb);
SELECT heal_attach('g', 'doc', 'undo_g'), heal_add_alias('undo_g', '/x1', '/net') AS wrong \gset
INSERT INTO g VALUES (1, '{"x1": 100}');
UPDATE g SET doc = '{"x1": 10000}';
SELECT count(*) FROM heal_revoke(:wrong);
SELECT heal_add_alias('undo_g', '/x1', '/net', 'scale:-2') > 0;
SELECT status FROM heal_redo(:wrong);
SELECT status FROM heal_redo(:wrong);
SELECT * FROM g;

SELECT * FROM heal_revoke(0);
SELECT * FROM heal_redo(0);
SELECT * FROM heal_redo('no such schema');
