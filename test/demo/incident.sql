-- The till incident, from the first clean receipt to a table that equals a clean load.
\set schema `cat test/data/pos-incident/schema.json`
\set valid `cat test/data/pos-incident/valid.json`
\set drifted `cat test/data/pos-incident/drifted.json`

CREATE TABLE feed AS
SELECT n, jsonb_set(CASE WHEN n <= 5000 THEN :'valid' ELSE :'drifted' END::jsonb, '{transaction,receipt_number}',
                    to_jsonb('R-' || to_char(n, 'FM00000000'))) AS doc
FROM generate_series(1, 10000) AS n;
CREATE VIEW clean_load AS
SELECT n, jsonb_set(:'valid', '{transaction,receipt_number}', doc #> '{transaction,receipt_number}') AS doc FROM feed;

\set ECHO all
-- 1. Register the schema of a 47-field till receipt, and attach the staging table.
SELECT heal_register('pos', :'schema');
CREATE TABLE receipts (n int PRIMARY KEY, doc jsonb);
SELECT heal_attach('receipts', 'doc', 'pos');

-- 2. Three receipts: a clean one, one with a key in camelCase, and a hopeless one with no total.
INSERT INTO receipts VALUES
    (-1, :'valid'),
    (-2, replace(:'valid', '"first_name"', '"firstName"')::jsonb),
    (-3, :'valid'::jsonb #- '{transaction,total_gross}');
SELECT n, doc #> '{customer,first_name}' AS first_name FROM receipts;
SELECT id, outcome, fields, cache_hit FROM selfheal.repair_log ORDER BY id;
SELECT id, cause FROM selfheal.held;

-- 3. The nightly load of 10,000 receipts. Halfway through, the vendor has renamed five keys.
INSERT INTO receipts SELECT n, doc FROM feed;
CALL heal_wait('pos');

-- 4. Nothing failed and nothing was guessed. 5,000 held rows are one question for a person.
SELECT mapping_id, held_rows, summary FROM selfheal.review;

-- 5. One approval releases them. The hopeless receipt stays held.
SELECT heal_approve(mapping_id) FROM selfheal.review;
CALL heal_wait('pos');
SELECT count(*) AS loaded, bool_and(r.doc = c.doc) AS equals_a_clean_load FROM receipts r JOIN clean_load c USING (n);

-- 6. From now on the new names heal in the load itself, even in broken JSON text.
SELECT heal_repair_text(replace(:'drifted', '"', '''')) = :'valid' AS healed;

-- 7. What was repaired, and how. Every original is kept, so a wrong mapping can be undone.
SELECT outcome, count(*), cardinality(fields) AS fields, syntax_fixes FROM selfheal.repair_log GROUP BY 1, 3, 4 ORDER BY min(id);
-- To look around: make demo STAY=1. With your own feed: make demo SCHEMA=schema.json FEED=feed.jsonl
