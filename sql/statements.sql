\set SHOW_CONTEXT never
\set VERBOSITY terse
SELECT heal_register('stm', '{
  "type": "object", "required": ["order_id"],
  "properties": {"order_id": {"type": "integer"}, "region": {"type": "string"}}}');
CREATE FUNCTION stm_counts(source regclass, OUT clean numeric, OUT repaired numeric, OUT held numeric)
LANGUAGE sql AS $$
    SELECT sum(clean), sum(repaired), sum(held) FROM selfheal.history_by_table
    WHERE source_table = 'public.' || source
$$;

-- A row that an UPDATE moves to another partition is neither held nor counted a second time.
CREATE TABLE stm_moves (id int, side int, doc jsonb) PARTITION BY LIST (side);
CREATE TABLE stm_left PARTITION OF stm_moves FOR VALUES IN (1);
CREATE TABLE stm_right (doc jsonb, side int, id int);
ALTER TABLE stm_moves ATTACH PARTITION stm_right FOR VALUES IN (2);
INSERT INTO stm_moves VALUES (1, 1, '{"from": "before it was attached"}');
SELECT heal_attach('stm_moves', 'doc', 'stm');
UPDATE stm_moves SET side = 2;
\connect
UPDATE stm_moves SET side = 1;
WITH moved AS (UPDATE stm_moves SET side = 2) INSERT INTO stm_moves VALUES (2, 2, '{}');
WITH added AS (INSERT INTO stm_moves VALUES (3, 1, '{}')) UPDATE stm_moves SET side = 1;
MERGE INTO stm_moves AS m USING (VALUES (4), (1), (5)) AS v (id) ON m.id = v.id
WHEN MATCHED THEN UPDATE SET side = 2
WHEN NOT MATCHED THEN INSERT VALUES (v.id, 2, '{}');
TABLE stm_moves;
UPDATE stm_moves SET side = 1, doc = '{}';
UPDATE stm_moves SET side = 1, doc = '{"orderId": 1}' RETURNING doc;
UPDATE stm_moves SET side = 2, doc = '{"order_id": 2}';
SELECT * FROM stm_counts('stm_moves');

-- One column has one attachment in a tree. A row that moves under it is judged as an UPDATE's is.
SELECT heal_attach('stm_left', 'doc', 'stm');
CREATE TABLE stm_top (side int, doc jsonb) PARTITION BY LIST (side);
CREATE TABLE stm_free PARTITION OF stm_top FOR VALUES IN (1);
CREATE TABLE stm_middle PARTITION OF stm_top FOR VALUES IN (2) PARTITION BY LIST (side);
CREATE TABLE stm_leaf PARTITION OF stm_middle DEFAULT;
SELECT heal_attach('stm_middle', 'doc', 'stm');
SELECT heal_attach('stm_top', 'doc', 'stm');
INSERT INTO stm_top VALUES (1, '{"orderId": 1}'), (1, '{}');
UPDATE stm_top SET side = 2;
UPDATE stm_top SET side = 2 WHERE doc <> '{}' RETURNING doc;
SELECT * FROM stm_counts('stm_middle');

-- Filling into_column may change the partition too, and so may healing under keep.
CREATE TABLE stm_regions (raw text, doc jsonb) PARTITION BY LIST ((doc ->> 'region'));
CREATE TABLE stm_north PARTITION OF stm_regions FOR VALUES IN ('n');
CREATE TABLE stm_rest PARTITION OF stm_regions DEFAULT;
SELECT heal_attach('stm_regions', 'raw', 'stm', 'keep', into_column => 'doc');
INSERT INTO stm_regions VALUES ('{"order_id": 1, "region": "n"}'), ('{orderId: 2, region: "n"}'),
    ('{"order_id": 3, "region": "s"}'), ('oops');
CALL heal_wait('stm');
SELECT tableoid::regclass, doc FROM stm_regions ORDER BY doc;

-- Each payload counts once: that of an UPDATE, of an upsert, and of either action of a MERGE.
CREATE TABLE stm_plain (id int PRIMARY KEY, doc jsonb);
SELECT heal_attach('stm_plain', 'doc', 'stm', 'keep');
INSERT INTO stm_plain VALUES (1, '{"order_id": 1}');
UPDATE stm_plain SET doc = '{"order_id": 2}';
INSERT INTO stm_plain VALUES (1, '{"order_id": 3}') ON CONFLICT (id) DO UPDATE SET doc = excluded.doc;
PREPARE stm_merge (jsonb) AS
MERGE INTO stm_plain AS p USING (VALUES (2), (1)) AS v (id) ON p.id = v.id
WHEN MATCHED THEN UPDATE SET doc = $1 WHEN NOT MATCHED THEN INSERT VALUES (v.id, $1);
EXECUTE stm_merge('{}');
EXECUTE stm_merge('{"order_id": 4}');
SELECT * FROM stm_counts('stm_plain');

-- So does each payload of a row that waits for another column.
CREATE TABLE stm_pairs (id int PRIMARY KEY, a jsonb, b jsonb);
SELECT heal_attach('stm_pairs', 'a', 'stm'), heal_attach('stm_pairs', 'b', 'stm');
INSERT INTO stm_pairs VALUES (1, '{"orderId": 1}', '{"f1": 1}'), (2, '{"f1": 2}', '{"order_id": 2}');
SELECT heal_add_alias('stm', '/f1', '/order_id') > 0 AS added;
CALL heal_wait('stm');
SELECT * FROM stm_pairs ORDER BY id;
SELECT * FROM stm_counts('stm_pairs');

-- One warning covers WITH clauses and AFTER triggers, and leaves out what was rolled back.
CREATE TABLE stm_warned (doc jsonb);
SELECT heal_attach('stm_warned', 'doc', 'stm');
CREATE FUNCTION stm_echo() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO stm_warned VALUES ('{}');
    RETURN NULL;
END
$$;
CREATE TRIGGER echo AFTER INSERT ON stm_warned FOR EACH ROW EXECUTE FUNCTION stm_echo();
WITH first AS (INSERT INTO stm_warned VALUES ('{}')) INSERT INTO stm_warned VALUES ('{}'), ('{"order_id": 1}');
DROP TRIGGER echo ON stm_warned;
DO $$
BEGIN
    INSERT INTO stm_warned VALUES ('{}');
    COMMIT;
    INSERT INTO stm_warned VALUES ('{}'), ('{}');
    ROLLBACK;
    BEGIN
        INSERT INTO stm_warned VALUES ('{"orderId": 1}');
        BEGIN
            INSERT INTO stm_warned VALUES ('{}'), ('{"order_id": 1}');
            RAISE division_by_zero;
        EXCEPTION WHEN division_by_zero THEN
        END;
    EXCEPTION WHEN division_by_zero THEN
    END;
END
$$;
BEGIN;
SAVEPOINT s;
INSERT INTO stm_warned SELECT jsonb_build_object('x', 1 / n) FROM generate_series(-1, 0) AS n;
ROLLBACK TO s;
COMMIT;
SELECT * FROM stm_counts('stm_warned');

-- A loop with an exception block keeps no memory for its rows.
DO $$
DECLARE
    contexts_before bigint := (SELECT count(*) FROM pg_backend_memory_contexts);
BEGIN
    FOR n IN 1..600 LOOP
        BEGIN
            INSERT INTO stm_warned VALUES (jsonb_build_object((ARRAY['order_id', 'orderId', 'x'])[n % 3 + 1], n));
        EXCEPTION WHEN unique_violation THEN
        END;
    END LOOP;
    RAISE NOTICE 'flat: %', (SELECT count(*) < contexts_before + 100 FROM pg_backend_memory_contexts);
END
$$;

-- A NULL schema_id names no schema. It does not drop the payload.
SET selfheal.schema = 'stm';
SELECT heal_repair('{"orderId": 1}', NULL), heal_repair_text('{orderId: 2}', NULL), heal_repair(NULL, NULL);
