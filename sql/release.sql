-- Held rows go into their table once they pass. Without a worker, heal_wait() does the work.
SET client_min_messages = error;
CREATE SCHEMA release;
SET search_path = release, public;

-- Each case has a schema of its own, which knows "name", and is later taught "x1" for it.
CREATE FUNCTION attach(tbl regclass, key name[] DEFAULT NULL, on_conflict text DEFAULT 'hold') RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM heal_register('release_' || tbl, '{"type": "object", "required": ["name"], "additionalProperties": false,
        "properties": {"name": {"type": "string"}, "no": {"type": "integer"}}}');
    PERFORM heal_configure('release_' || tbl, risk => 'high');
    PERFORM heal_attach(tbl, 'doc', 'release_' || tbl, key => key, on_conflict => on_conflict);
END
$$;
CREATE PROCEDURE teach(tbl text, alias text DEFAULT '/x1') LANGUAGE plpgsql AS $$
DECLARE
    held bigint;
BEGIN
    PERFORM heal_add_alias('release_' || tbl, alias, '/name');
    CALL heal_wait('release_' || tbl, held => held);
END
$$;
CREATE FUNCTION fates(tbl text) RETURNS TABLE (payload jsonb, outcome text, why text) LANGUAGE sql AS $$
    SELECT o.payload, l.outcome, coalesce(h.note, l.reason)
    FROM selfheal.repair_log l JOIN selfheal.originals o USING (id) LEFT JOIN selfheal.held h USING (id)
    WHERE l.schema_id = 'release_' || tbl ORDER BY l.id
$$;

-- In order of arrival, once, and with the same id in the log.
CREATE TABLE plain (n int, doc jsonb);
SELECT attach('plain');
INSERT INTO plain SELECT n, CASE WHEN n % 3 = 0 THEN '{"x1": "a", "x1b": 1}' ELSE '{"x1": "a"}' END::jsonb
FROM generate_series(1, 17500) n;
INSERT INTO plain VALUES (0, '{"x2": "b"}'), (-1, '{"x1": "c", "no": "many"}');
CREATE TEMP TABLE before AS SELECT id FROM selfheal.held WHERE schema_id = 'release_plain';
SELECT heal_add_alias('release_plain', '/x1', '/name') > 0, heal_add_alias('release_plain', '/x1b', '/no') > 0;
SELECT selfheal.release_pending('release_plain');
SELECT * FROM selfheal.release_progress WHERE schema_id = 'release_plain';
CALL heal_wait('release_plain');
SELECT * FROM selfheal.release_progress WHERE schema_id = 'release_plain';
SELECT count(*), bool_and(n = place) AS in_order
FROM (SELECT n, row_number() OVER (ORDER BY xmin::text::bigint, ctid) AS place FROM plain) p;
SELECT outcome, count(*) FROM selfheal.repair_log JOIN before USING (id) GROUP BY 1 ORDER BY 1;
-- The row whose symptoms changed has its new cause.
SELECT fields FROM selfheal.held WHERE schema_id = 'release_plain' ORDER BY id;
CALL teach('plain', '/x2');
SELECT count(*) FROM plain;

-- A new version releases too.
SELECT heal_register('release_plain', '{"required": ["name"], "properties": {"name": {}, "no": {}}}');
CALL heal_wait('release_plain');
SELECT doc FROM plain WHERE n = -1;

-- Other columns come back exactly, whatever the settings were and are.
CREATE TYPE pair AS (m money, d date);
CREATE TABLE typed (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, at timestamptz, day date, span interval, f float8,
    b bytea, list text[], p pair, r regclass, nothing text DEFAULT 'default', doc jsonb,
    name text GENERATED ALWAYS AS (doc ->> 'name') STORED);
ALTER TABLE typed DROP gone;
SELECT attach('typed');
BEGIN;
SET LOCAL DateStyle = 'SQL, DMY';
SET LOCAL IntervalStyle = sql_standard;
SET LOCAL extra_float_digits = -10;
SET LOCAL TimeZone = 'Asia/Kolkata';
INSERT INTO typed (at, day, span, f, b, list, p, r, nothing, doc)
SELECT '2024-02-03 04:05:06.789+00', '2024-02-03', '-1 day -2 hours', 0.1::float8 + 0.2, '\x00ff', '{NULL, "NULL"}',
       ROW(1.5, '2024-02-03')::pair, 'typed', NULL, doc
FROM (VALUES ('{"x1": "a"}'::jsonb), ('{"name": "a"}')) v (doc);
COMMIT;
CALL teach('typed');
SELECT array_agg(id ORDER BY id), count(DISTINCT to_jsonb(t) - 'id') AS versions FROM typed t;

-- Keys: 1 is new, 2 has an older row, 3 a later one, 4 is held twice, 5 has an older row that was touched.
CREATE PROCEDURE load(tbl regclass) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$INSERT INTO %s VALUES (2, '{"name": "older"}', 'old'), (5, '{"name": "older"}', 'old')$q$, tbl);
    COMMIT;
    EXECUTE format($q$INSERT INTO %s SELECT k, jsonb_build_object('x1', v), 'held'
                      FROM (VALUES (1, 'new'), (2, 'over older'), (3, 'before later'), (4, 'first'), (4, 'second'),
                                   (5, 'over touched')) v (k, v)$q$, tbl);
    COMMIT;
    EXECUTE format($q$INSERT INTO %s VALUES (3, '{"name": "later"}', 'new')$q$, tbl);
    EXECUTE format($q$UPDATE %s SET tag = 'touched' WHERE k = 5$q$, tbl);
END
$$;
CREATE TABLE holds (k int PRIMARY KEY, doc jsonb, tag text);
CREATE TABLE updates (LIKE holds INCLUDING ALL);
CREATE TABLE skips (LIKE holds INCLUDING ALL);
CREATE TABLE unindexed (LIKE holds);
SELECT attach('holds'), attach('updates', on_conflict => 'update'), attach('skips', on_conflict => 'skip'),
       attach('unindexed', '{k}', 'update');
CALL load('holds'); CALL load('updates'); CALL load('skips'); CALL load('unindexed');
CALL teach('holds'); CALL teach('updates'); CALL teach('skips'); CALL teach('unindexed');
SELECT * FROM fates('holds');
SELECT * FROM holds ORDER BY k;
SELECT * FROM fates('updates');
SELECT * FROM updates ORDER BY k;
SELECT * FROM fates('skips');
SELECT * FROM fates('unindexed');
SELECT * FROM unindexed ORDER BY k;
-- A person settles what was left.
SELECT heal_release('holds', on_conflict => 'update');
CALL heal_wait('release_holds');
SELECT * FROM holds ORDER BY k;

-- Within one statement, too, an earlier row is older and a following one later.
CREATE TABLE one_statement (LIKE holds INCLUDING ALL);
SELECT attach('one_statement', on_conflict => 'update');
INSERT INTO one_statement
VALUES (1, '{"name": "first"}'), (1, '{"x1": "second"}'), (2, '{"x1": "first"}'), (2, '{"name": "second"}');
CALL teach('one_statement');
SELECT k, doc FROM one_statement ORDER BY k;

-- The later of two held rows wins, also from another batch or after another approval.
CREATE TABLE twice (LIKE holds INCLUDING ALL);
SELECT attach('twice', on_conflict => 'update');
INSERT INTO twice SELECT n % 2500, jsonb_build_object('x1', 'a', 'no', n) FROM generate_series(1, 5000) n;
INSERT INTO twice VALUES (-1, '{"x1": "first"}'), (-1, '{"x2": "second"}'), (-2, '{"x2": "first"}'), (-2, '{"x1": "second"}');
CALL teach('twice'); CALL teach('twice', '/x2');
SELECT count(*), min((doc -> 'no')::int) FROM twice WHERE k >= 0;
SELECT k, doc FROM twice WHERE k < 0 ORDER BY k;

-- A key that is generated from the payload.
CREATE TABLE generated (doc jsonb, k int GENERATED ALWAYS AS ((doc -> 'no')::int) STORED PRIMARY KEY);
SELECT attach('generated');
INSERT INTO generated VALUES ('{"no": 2, "name": "older"}');
INSERT INTO generated VALUES ('{"no": 1, "x1": "first"}'), ('{"no": 1, "x1": "second"}'), ('{"no": 2, "x1": "over older"}'),
    ('{"no": 3, "x1": "before later"}'), ('{"no": 4, "x1": "beside another"}'), ('{"no": 4, "name": "same load"}');
INSERT INTO generated VALUES ('{"no": 3, "name": "later"}');
CALL teach('generated');
SELECT * FROM fates('generated');

-- A key that a trigger fills, with and without a unique index.
CREATE FUNCTION fill_key() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.k := NEW.doc -> 'no'; RETURN NEW; END$$;
CREATE TABLE filled (LIKE holds INCLUDING ALL);
CREATE TABLE filled_unindexed (k int, doc jsonb);
CREATE TRIGGER fill BEFORE INSERT ON filled FOR EACH ROW EXECUTE FUNCTION fill_key();
CREATE TRIGGER fill BEFORE INSERT ON filled_unindexed FOR EACH ROW EXECUTE FUNCTION fill_key();
SELECT attach('filled'), attach('filled_unindexed', '{k}');
INSERT INTO filled (doc) VALUES ('{"no": 1, "x1": "a"}'), ('{"no": 2, "x1": "b"}'), ('{"no": 2, "name": "b"}');
INSERT INTO filled_unindexed (doc) VALUES ('{"no": 1, "x1": "a"}'), ('{"no": 2, "x1": "b"}'), ('{"no": 2, "name": "b"}');
CALL teach('filled'); CALL teach('filled_unindexed');
SELECT * FROM fates('filled') UNION ALL SELECT * FROM fates('filled_unindexed');

-- A row that cannot go in blocks no other, and its note has no value. Deferred checks count too.
CREATE TABLE parent (id int PRIMARY KEY);
INSERT INTO parent VALUES (1);
CREATE TABLE picky (n int CHECK (n % 40 <> 0), parent int REFERENCES parent DEFERRABLE INITIALLY DEFERRED, doc jsonb);
SELECT attach('picky');
INSERT INTO picky SELECT n, CASE n WHEN 7 THEN 2 ELSE 1 END, '{"x1": "secret"}' FROM generate_series(1, 100) n;
CALL teach('picky');
SELECT count(*), selfheal.release_pending('release_picky') FROM picky;
SELECT status, cause FROM selfheal.held WHERE schema_id = 'release_picky' ORDER BY id;
INSERT INTO parent VALUES (2);
SELECT heal_release('picky');
CALL heal_wait('release_picky');

-- Rows go in as the role that sent them, which needs no right to read the table.
CREATE ROLE regress_release_loader;
CREATE ROLE regress_release_leaver;
CREATE TABLE guarded (k int PRIMARY KEY, tenant text, doc jsonb, seen_as text);
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.seen_as := current_user;
    IF NEW.k = 4 THEN CREATE TEMP TABLE not_in_a_restricted_operation (); END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER stamp BEFORE INSERT ON guarded FOR EACH ROW EXECUTE FUNCTION stamp();
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON guarded USING (tenant = 'mine');
GRANT USAGE ON SCHEMA release TO PUBLIC;
GRANT INSERT ON guarded TO PUBLIC;
SELECT attach('guarded');
SET ROLE regress_release_loader;
INSERT INTO guarded VALUES (1, 'mine', '{"x1": "allowed"}'), (1, 'theirs', '{"x1": "forbidden"}'),
    (2, 'theirs', '{"x1": "forbidden"}'), (4, 'mine', '{"x1": "restricted"}');
SET ROLE regress_release_leaver;
INSERT INTO guarded VALUES (3, 'mine', '{"x1": "role dropped"}');
RESET ROLE;
DROP ROLE regress_release_leaver;
CALL teach('guarded');
SELECT * FROM guarded;
SELECT * FROM fates('guarded');
-- Whoever has the right may take such rows over.
CREATE FUNCTION take_over() RETURNS bigint LANGUAGE sql SECURITY DEFINER
RETURN heal_release('guarded', as_caller => true);
GRANT EXECUTE ON FUNCTION heal_release TO regress_release_loader;
ALTER FUNCTION take_over OWNER TO regress_release_loader;
SELECT take_over();
CALL heal_wait('release_guarded');
SELECT * FROM guarded ORDER BY k;

-- A privilege on the columns that the load named is enough, and is needed.
CREATE TABLE narrow (k serial PRIMARY KEY, tag text DEFAULT 'default', doc jsonb);
CREATE TABLE barred (LIKE narrow INCLUDING ALL);
GRANT INSERT (doc) ON narrow, barred TO regress_release_loader;
GRANT USAGE ON narrow_k_seq TO regress_release_loader;
SELECT attach('narrow'), attach('barred');
SET ROLE regress_release_loader;
INSERT INTO narrow (doc) VALUES ('{"x1": "a"}');
INSERT INTO barred (doc) VALUES ('{"x1": "a"}');
RESET ROLE;
REVOKE INSERT (doc) ON barred FROM regress_release_loader;
CALL teach('narrow'); CALL teach('barred');
SELECT * FROM narrow UNION ALL SELECT * FROM barred;
DROP OWNED BY regress_release_loader;
DROP ROLE regress_release_loader;

-- Partitions: rows go through the root, also when healing changes where they belong.
CREATE TABLE parted (k int, doc jsonb) PARTITION BY LIST ((doc ->> 'name'));
CREATE TABLE parted_a (doc jsonb, k int);
ALTER TABLE parted ATTACH PARTITION parted_a FOR VALUES IN ('a');
CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
SELECT attach('parted', '{k}');
INSERT INTO parted VALUES (1, '{"x1": "a"}'), (2, '{"x1": "b"}');
CALL teach('parted');
INSERT INTO parted VALUES (3, '{"x1": "a"}');
CALL heal_wait('release_parted');
SELECT tableoid::regclass, * FROM parted ORDER BY k;

-- Text columns, in place and into another.
CREATE TABLE texts (k int PRIMARY KEY, doc text);
CREATE TABLE raw (k int PRIMARY KEY, body text, doc jsonb);
SELECT attach('texts'), heal_attach('raw', 'body', 'release_texts', into_column => 'doc');
INSERT INTO texts VALUES (1, '{"x1": "a",}'), (2, '{"x1": "b');
INSERT INTO raw VALUES (1, '{"x1": "a",}');
CALL teach('texts');
SELECT * FROM texts;
SELECT * FROM raw;

-- Correcting and discarding by hand keeps the original, and is audited.
INSERT INTO texts VALUES (3, 'nonsense');
SELECT min(id) AS cut, max(id) AS nonsense FROM selfheal.held WHERE schema_id = 'release_texts' \gset
SELECT heal_correct(:cut, '{"name": {}}');
SELECT heal_correct(:cut, '{"name": "b"}', 'asked the vendor'), heal_discard(:nonsense, 'a test message');
CALL heal_wait('release_texts');
SELECT * FROM texts ORDER BY k;
SELECT o.raw_text, l.status, l.outcome, l.reason, a.action, a.reason
FROM selfheal.repair_log l JOIN selfheal.originals o USING (id) JOIN selfheal.audit a ON a.record_id = l.id
WHERE l.id IN (:cut, :nonsense) ORDER BY l.id;
SELECT heal_discard(0, 'no such record');

-- A business check that raises for one payload stops no other.
CREATE TABLE checked (doc jsonb);
CREATE FUNCTION divides(doc jsonb) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE RETURN 10 / (doc -> 'no')::int > 0;
SELECT attach('checked'), heal_add_check('release_checked', 'divides', function => 'divides(jsonb)');
INSERT INTO checked VALUES ('{"x1": "a", "no": 1}'), ('{"x1": "a", "no": 0}'), ('{"x1": "a", "no": 2}');
CALL teach('checked');
SELECT * FROM fates('checked');
SELECT heal_discard(id) FROM selfheal.held WHERE schema_id = 'release_checked';

-- What heal_repair() held is handed out once, with no wait before it.
SELECT heal_register('release_calls', schema) FROM selfheal.schemas WHERE schema_id = 'release_holds';
SELECT (heal_configure('release_calls', risk => 'high')).risk;
SELECT count(heal_repair(jsonb_build_object('x' || (1 + n / 4), 'a', 'no', n), 'release_calls', 'row ' || n))
FROM generate_series(1, 6) n;
SELECT ref, payload FROM heal_collect('release_calls');
SELECT heal_add_alias('release_calls', '/x1', '/name') > 0;
BEGIN;
SELECT count(*) FROM heal_collect('release_calls');
ROLLBACK;
SELECT ref, payload FROM heal_collect('release_calls', max_rows => 2);
CALL heal_wait('release_calls');
SELECT ref FROM selfheal.held WHERE schema_id = 'release_calls' ORDER BY id;
SELECT ref, payload FROM heal_collect('release_calls');
SELECT ref, payload FROM heal_collect('release_calls');
-- Not so the result of a mapping that was revoked meanwhile.
SELECT heal_add_alias('release_calls', '/x2', '/name') AS wrong \gset
CALL heal_wait('release_calls');
SELECT count(*) FROM heal_revoke(:wrong, 'wrong');
SELECT count(*) FROM selfheal.held WHERE schema_id = 'release_calls';
SELECT ref, payload FROM heal_collect('release_calls');

-- A released row that was written again does not pass for later than a row that is still held.
CREATE TABLE touched (LIKE holds INCLUDING ALL);
SELECT attach('touched', on_conflict => 'update');
INSERT INTO touched SELECT k, '{"x1": "first"}' FROM generate_series(1, 3) k;
INSERT INTO touched SELECT k, '{"x2": "second"}' FROM generate_series(1, 3) k;
CALL teach('touched');
UPDATE touched SET tag = 'seen' WHERE k = 2;
UPDATE touched SET doc = '{"name": "third"}' WHERE k = 3;
CALL teach('touched', '/x2');
SELECT * FROM fates('touched') WHERE payload ? 'x2';
SELECT k, doc FROM touched ORDER BY k;

-- Rows that a foreign key kept out follow the rows that they refer to, also in their own table.
CREATE TABLE heads (k int PRIMARY KEY, next int REFERENCES heads, doc jsonb);
CREATE TABLE lines (head int REFERENCES heads, doc jsonb);
SELECT attach('heads'), attach('lines');
INSERT INTO heads SELECT k, CASE k WHEN 1 THEN 2 WHEN 2 THEN 4500 WHEN 3 THEN -1 END, '{"x1": "a"}'
FROM generate_series(1, 4500) k;
INSERT INTO lines SELECT unnest('{1, 3, 4}'::int[]), '{"x1": "a"}';
CALL teach('lines');
CALL teach('heads');
CALL heal_wait('release_lines');
SELECT head FROM lines ORDER BY head;

-- Attaching again, with another version or policy, tries held rows again.
CREATE TABLE pinned (LIKE holds INCLUDING ALL);
SELECT attach('pinned'), heal_attach('pinned', 'doc', 'release_pinned@1');
INSERT INTO pinned VALUES (1, '{"name": "older"}'), (1, '{"name": 1}'), (2, '{"name": 2.5, "no": 2.5}');
SELECT heal_register('release_pinned', '{"required": ["name"]}');
CALL heal_wait('release_pinned');
SELECT heal_attach('pinned', 'doc', 'release_pinned@2', on_conflict => 'update');
CALL heal_wait('release_pinned');
SELECT k, doc FROM pinned ORDER BY k;

-- Equal keys may be spelled differently.
CREATE TABLE spelled (k numeric PRIMARY KEY, doc jsonb);
SELECT attach('spelled');
INSERT INTO spelled VALUES (1, '{"x1": "first"}'), (1.0, '{"x1": "second"}'), (1.00, '{"x1": "third"}');
CALL teach('spelled');
SELECT * FROM spelled;

-- A row that was given a held row's number is not a later version of it.
CREATE TABLE renumbered (k int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, doc jsonb);
SELECT attach('renumbered');
INSERT INTO renumbered (doc) VALUES ('{"name": "one"}'), ('{"x1": "two"}');
SELECT setval('renumbered_k_seq', max(k)) FROM renumbered;
INSERT INTO renumbered (doc) VALUES ('{"name": "three"}');
CALL teach('renumbered');
SELECT * FROM fates('renumbered');
