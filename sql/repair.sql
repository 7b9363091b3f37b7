\set SHOW_CONTEXT never
SELECT heal_register('rep', '{
  "type": "object", "additionalProperties": false, "required": ["order_id", "total"],
  "properties": {"order_id": {"type": "integer"}, "total": {"type": "number"}}}');
CREATE VIEW rep_log AS
SELECT ref, status, outcome, fields, cache_hit, set_aside, syntax_fixes FROM selfheal.repair_log
WHERE schema_id = 'rep' ORDER BY id;

-- heal_preview and heal_explain write nothing.
SELECT heal_preview('{"orderId": 1, "total": "9.50"}', 'rep');
SELECT status, payload, changes FROM heal_explain('{"orderId": 1, "total": 9.50}', 'rep');
SELECT status, payload, errors, cause FROM heal_explain('{"order_id": 1}', 'rep');
TABLE rep_log;

-- Clean payloads are not logged. The first repair is a cache miss. One warning covers the statement.
SELECT ref, heal_repair(doc::jsonb, 'rep', ref) FROM (VALUES
    ('clean', '{"order_id": 1, "total": 123456789012345678901234567890.10}'),
    ('first', '{"orderId": 2, "total": 123456789012345678901234567890.10}'),
    ('second', '{"orderId": 3, "total": 5}'),
    ('extra', '{"order_id": 4, "total": 5, "gift": true}'),
    ('no total', '{"order_id": 5}'),
    ('conflict', '{"order_id": 6, "orderId": 7, "total": 5}'),
    ('null', NULL)) AS v (ref, doc);
TABLE rep_log;
SELECT ref, payload FROM selfheal.originals WHERE schema_id = 'rep' ORDER BY id;
SELECT ref, status, failure_class, cause FROM selfheal.held WHERE schema_id = 'rep' ORDER BY id;
SELECT status, origin, rules FROM selfheal.mappings WHERE schema_id = 'rep' ORDER BY mapping_id;

-- An alias is active at once, and declaring it twice makes one mapping.
SELECT heal_add_alias('rep', '/bill/due', '/total') = heal_add_alias('rep', '/bill/due', '/total') AS same;
SELECT heal_repair('{"order_id": 8, "bill": {"due": 1}}', 'rep');
SELECT heal_add_alias('rep', '/sum', '/no_such_field');
SELECT heal_add_alias('rep', 'sum', '/total');

-- Without a schema_id: the setting, since several are registered.
SELECT heal_register('rep_other', 'true');
SELECT heal_repair('{"order_id": 9, "total": 1}');
SET selfheal.schema = 'rep';
SELECT heal_repair('{"orderId": 9, "total": 1}', ref => 'by setting');
RESET selfheal.schema;

-- Log rows, and rules found on the way, follow the transaction and its savepoints.
BEGIN;
SELECT heal_repair('{"orderId": 10, "total": 1}', 'rep', 'kept');
SAVEPOINT s;
SELECT heal_repair('{"ORDER_ID": 11, "total": 1}', 'rep', 'undone');
ROLLBACK TO s;
SELECT heal_repair('{"ORDER_ID": 12, "total": 1}', 'rep', 'found again');
DO $$
DECLARE
    healed jsonb;
BEGIN
    healed := heal_repair('{"orderId": 13, "total": 1}', 'rep', 'before block');
    BEGIN
        healed := heal_repair('{"orderId": 14, "total": 1}', 'rep', 'undone');
        RAISE NOTICE 'visible at once: %', (SELECT count(*) FROM rep_log WHERE ref IN ('before block', 'undone'));
        RAISE division_by_zero;
    EXCEPTION WHEN division_by_zero THEN
        NULL;
    END;
END
$$;
DECLARE lazy CURSOR FOR SELECT heal_repair(jsonb_build_object('orderId', n, 'total', 1), 'rep', 'cursor ' || n)
                        FROM generate_series(1, 3) AS n;
FETCH lazy;
SAVEPOINT t;
FETCH lazy;
ROLLBACK TO t;
COMMIT;
SELECT ref, cache_hit, mapping_ids <@ ARRAY(SELECT mapping_id FROM selfheal.mappings) AS mapping_exists
FROM selfheal.repair_log WHERE schema_id = 'rep' ORDER BY id OFFSET 7;

-- Clean payloads are counted, less those that rolled back.
BEGIN;
SELECT count(heal_repair('1', 'rep_other')) FROM generate_series(1, 5);
SAVEPOINT s;
SELECT count(heal_repair('1', 'rep_other')) FROM generate_series(1, 70);
ROLLBACK TO s;
SELECT count(heal_repair('1', 'rep_other')) FROM generate_series(1, 300);
RELEASE s;
COMMIT;
SELECT sum(row_count) FROM selfheal.clean_tally WHERE schema_id = 'rep_other';

-- Text is parsed first. Its original is the text, and a refusal is held with its cause.
SELECT ref, heal_repair_text(raw, 'rep', ref) FROM (VALUES
    ('text clean', '{"order_id": 20, "total": 1}'),
    ('text broken', '{''orderId'': 21, ''total'': 1.50,}'),
    ('text cut', '{"order_id": 22, "tot'),
    ('text twice', '{"order_id": 23, "total": 1, "total": 2}')) AS v (ref, raw);
SELECT l.ref, l.outcome, l.syntax_fixes, l.cause, o.raw_text
FROM selfheal.repair_log AS l JOIN selfheal.originals AS o USING (id) WHERE l.ref LIKE 'text %' ORDER BY id;

-- The policy may opt in to replacing \u0000 and to reading NaN as null.
SELECT heal_repair_text('["a\u0000", NaN]', 'rep_other');
SELECT replace_nul, nan_as_null FROM heal_configure('rep_other', replace_nul => true, nan_as_null => true);
SELECT heal_repair_text('["a\u0000", NaN]', 'rep_other') = '["a\ufffd", null]' AS replaced;
SELECT outcome, syntax_fixes, cause FROM selfheal.repair_log WHERE schema_id = 'rep_other' ORDER BY id;

BEGIN READ ONLY;
SELECT heal_repair('{"order_id": 1, "total": 1}', 'rep');
ROLLBACK;
