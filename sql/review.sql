\set SHOW_CONTEXT never
-- With no worker, heal_wait() does the worker's part itself.
SET client_min_messages = error;
SELECT heal_register('rev', '{
  "type": "object", "additionalProperties": false, "required": ["id", "amount"],
  "properties": {"id": {"type": "integer"}, "amount": {"type": "number"}}}');
CREATE TABLE rev (n int PRIMARY KEY, doc jsonb);
SELECT heal_attach('rev', 'doc', 'rev');

INSERT INTO rev SELECT n, jsonb_build_object('id', n, 'amount_cents', n * 150) FROM generate_series(1, 3) AS n;
INSERT INTO rev VALUES (4, '{"id": 4}');
CALL heal_wait('rev');
SELECT held_rows, summary, before, after FROM selfheal.review WHERE schema_id = 'rev';
SELECT status, count(*) FROM selfheal.held WHERE schema_id = 'rev' GROUP BY 1 ORDER BY 1;

-- More rows of the same drift join the same review.
SELECT mapping_id AS offered FROM selfheal.review WHERE schema_id = 'rev' \gset
INSERT INTO rev VALUES (5, '{"id": 5, "amount_cents": 1}');
CALL heal_wait('rev');
SELECT mapping_id = :offered AS same, held_rows FROM selfheal.review WHERE schema_id = 'rev';

-- What was rejected is not offered again.
SELECT heal_reject(:offered, 'not sure of the unit');
INSERT INTO rev VALUES (6, '{"id": 6, "amount_cents": 2}');
CALL heal_wait('rev');
SELECT count(*) FROM selfheal.review WHERE schema_id = 'rev' AND rules @> '[{"convert": "scale:-2"}]';

-- A person's own rules: a dry run, then a proposal, then approval.
\set rules '[{"from": "/amount_cents", "to": "/amount", "convert": "scale:-2"}]'
SELECT * FROM heal_propose('rev', :'rules', dry_run => true);
SELECT heal_approve(mapping_id) FROM heal_propose('rev', :'rules');
CALL heal_wait('rev');
SELECT * FROM rev ORDER BY n;
SELECT count(*) FROM selfheal.review WHERE schema_id = 'rev';
SELECT status, held_rows, symptoms FROM selfheal.drifts WHERE schema_id = 'rev' ORDER BY symptoms;
SELECT action, reason FROM selfheal.audit WHERE schema_id = 'rev' AND action ~ 'mapping (rejected|active)' ORDER BY id;

-- A key that is being set aside waits for a person too.
INSERT INTO rev VALUES (7, '{"id": 7, "amount": 1, "gift": true}') RETURNING doc;
SELECT summary FROM selfheal.review WHERE schema_id = 'rev';
SELECT heal_approve(mapping_id) FROM selfheal.review WHERE schema_id = 'rev';
SELECT count(*) FROM selfheal.review WHERE schema_id = 'rev';

-- At high risk even a change of case needs approval.
SELECT risk FROM heal_configure('rev', risk => 'high');
INSERT INTO rev VALUES (8, '{"ID": 8, "amount": 1}');
CALL heal_wait('rev');
SELECT held_rows, rules FROM selfheal.review WHERE schema_id = 'rev';

SELECT heal_approve(-1);
SELECT heal_propose('rev', '[{"from": "/a", "to": "/amount", "convert": "guess"}]');
BEGIN;
INSERT INTO rev VALUES (9, '{}');
CALL heal_wait('rev');
ROLLBACK;
