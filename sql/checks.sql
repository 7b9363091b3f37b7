\set SHOW_CONTEXT never
SELECT heal_register('chk', '{
  "type": "object", "required": ["total", "lines", "store"],
  "properties": {"total": {"type": "number"}, "store": {"type": "string"},
                 "lines": {"type": "array", "items": {"type": "number"}}}}');

SELECT heal_add_check('chk', 'not negative', '$.total >= 0');
SELECT heal_validate('{"total": 0, "lines": [], "store": "a"}', 'chk') AS passes,
       heal_validate('{"total": -1, "lines": [], "store": "a"}', 'chk') AS fails;
SELECT path, keyword, message FROM heal_errors('{"total": -1, "lines": [], "store": "a"}', 'chk');

-- A function runs with the rights and the search_path of the role that added it.
CREATE TABLE chk_stores AS SELECT 'a' AS store;
CREATE FUNCTION chk_adds_up(doc jsonb) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT (doc -> 'total')::numeric = (SELECT sum(n::numeric) FROM jsonb_array_elements(doc -> 'lines') AS n)
       AND doc ->> 'store' IN (SELECT store FROM chk_stores)
$$;
SELECT heal_add_check('chk', 'adds up', function => 'chk_adds_up(jsonb)');
CREATE ROLE regress_chk_reader;
SET ROLE regress_chk_reader;
CREATE TEMPORARY TABLE chk_stores AS SELECT 'b' AS store;
SELECT heal_validate('{"total": 3, "lines": [1, 2], "store": "a"}', 'chk') AS known_store,
       heal_validate('{"total": 3, "lines": [1, 2], "store": "b"}', 'chk') AS unknown_store,
       heal_validate('{"total": 0, "lines": [], "store": "a"}', 'chk') AS null_result;
DROP TABLE pg_temp.chk_stores;
RESET ROLE;
DROP ROLE regress_chk_reader;

-- A repaired payload faces the same checks as a clean one.
SELECT heal_repair('{"Total": 3, "lines": [1, 2], "store": "a"}', 'chk') AS adds_up,
       heal_repair('{"Total": 4, "lines": [1, 2], "store": "a"}', 'chk') AS does_not;
SELECT failure_class, cause FROM selfheal.held WHERE schema_id = 'chk';

-- A check that raises, or is gone, fails the statement.
CREATE OR REPLACE FUNCTION chk_adds_up(doc jsonb) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN 1 / (doc -> 'total')::int = 1;
SELECT heal_validate('{"total": 0, "lines": [], "store": "a"}', 'chk');

-- Within one transaction, a check outlives its own error and follows changes to what it uses.
BEGIN;
SELECT heal_validate('{"total": 1, "lines": [], "store": "a"}', 'chk') AS passes;
SAVEPOINT before_error;
SELECT heal_validate('{"total": 0, "lines": [], "store": "a"}', 'chk');
ROLLBACK TO before_error;
SELECT heal_validate('{"total": 1, "lines": [], "store": "a"}', 'chk') AS passes,
       heal_validate('{"total": 2, "lines": [], "store": "a"}', 'chk') AS fails;
CREATE OR REPLACE FUNCTION chk_adds_up(doc jsonb) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
AS $$ SELECT doc ->> 'store' IN (SELECT store FROM chk_stores) $$;
SELECT heal_validate('{"total": 2, "lines": [], "store": "a"}', 'chk') AS passes;
DROP TABLE chk_stores;
CREATE TABLE chk_stores AS SELECT 'b' AS store;
SELECT heal_validate('{"total": 2, "lines": [], "store": "b"}', 'chk') AS passes;
COMMIT;

-- A check may validate a part of its payload against the same schema.
CREATE OR REPLACE FUNCTION chk_adds_up(doc jsonb) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(heal_validate(doc -> 'refund_of', 'chk'), true) AND doc ->> 'store' = 'a';
SELECT store, heal_validate(jsonb_build_object('total', 1, 'lines', '[]'::jsonb, 'store', 'a', 'refund_of',
                            jsonb_build_object('total', 1, 'lines', '[]'::jsonb, 'store', store)), 'chk')
FROM unnest('{a,b,a}'::text[]) AS store;

DROP FUNCTION chk_adds_up;
SELECT heal_validate('{"total": 0, "lines": [], "store": "a"}', 'chk');
SELECT heal_drop_check('chk', 'adds up');
SELECT heal_validate('{"total": 0, "lines": [], "store": "a"}', 'chk');

-- What cannot be a check.
CREATE FUNCTION chk_volatile(jsonb) RETURNS boolean LANGUAGE sql RETURN random() < 2;
SELECT heal_add_check('chk', 'x', function => 'chk_volatile(jsonb)');
SELECT heal_add_check('chk', 'x', '$.lines[*] ? (@ > 0)');
SELECT heal_add_check('chk', 'x');
SELECT heal_drop_check('chk', 'x');
