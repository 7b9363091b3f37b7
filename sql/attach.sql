\set SHOW_CONTEXT never
SELECT heal_register('att', '{
  "type": "object", "required": ["order_id", "region"],
  "properties": {"order_id": {"type": "integer"}, "region": {"type": "string"}}}');
CREATE FUNCTION att_log(source regclass) RETURNS TABLE (outcome text, fields text[]) LANGUAGE sql AS $$
    SELECT outcome, fields FROM selfheal.repair_log WHERE source_table = 'public.' || source ORDER BY id
$$;

-- hold: INSERT and COPY heal what they can, and keep the whole of any other row.
CREATE TABLE att_hold (id int PRIMARY KEY, day date, doc jsonb);
SELECT heal_attach('att_hold', 'doc', 'att');
INSERT INTO att_hold VALUES (1, '2027-01-01', '{"order_id": 1, "region": "n"}'),
    (2, '2027-01-02', '{"orderId": 2, "region": "n"}'), (3, '2027-01-03', '{"region": "n"}'), (4, NULL, NULL)
RETURNING id, doc;
COPY att_hold (id, doc) FROM stdin;
5	{"orderId": 5, "region": "s"}
6	{"region": "s"}
7	{"region": "s"}
\.
SELECT id, doc FROM att_hold ORDER BY id;
SELECT * FROM att_log('att_hold');
SELECT payload, other_columns FROM selfheal.held_payloads WHERE schema_id = 'att' ORDER BY id;

-- An UPDATE is healed, or raises. An upsert logs one repair.
UPDATE att_hold SET doc = '{"OrderId": 1, "region": "w"}' WHERE id = 1 RETURNING doc;
UPDATE att_hold SET doc = '{"region": "w"}' WHERE id = 1;
INSERT INTO att_hold (id, doc) VALUES (2, '{"orderId": 20, "region": "e"}')
ON CONFLICT (id) DO UPDATE SET doc = excluded.doc RETURNING doc;
MERGE INTO att_hold USING (VALUES (8)) AS v (id) ON att_hold.id = v.id
WHEN NOT MATCHED THEN INSERT (id, doc) VALUES (8, '{"orderId": 8, "region": "e"}');
SELECT count(*) FROM att_log('att_hold');

-- error raises with the paths; keep stores the row as it came.
CREATE TABLE att_other (id int PRIMARY KEY, doc jsonb);
SELECT heal_attach('att_other', 'doc', 'att', on_failure => 'error');
INSERT INTO att_other VALUES (1, '{"order_id": "one"}');
-- COPY's context names the line, and does not quote it.
\set SHOW_CONTEXT errors
COPY att_other FROM stdin;
1	{"order_id": 1, "region": "n"}
2	{"order_id": "secret"}
\.
\set SHOW_CONTEXT never
SELECT heal_attach('att_other', 'doc', 'att', on_failure => 'keep');
INSERT INTO att_other VALUES (1, '{"order_id": "one"}');
INSERT INTO att_other VALUES (1, '{"order_id": "two"}') ON CONFLICT (id) DO UPDATE SET doc = excluded.doc;
TABLE att_other;
SELECT * FROM att_log('att_other');
SELECT relation, column_name, schema_id, on_failure FROM selfheal.attachments WHERE schema_id = 'att' ORDER BY relation::text;
SELECT heal_detach('att_other');
INSERT INTO att_other VALUES (2, '{"orderId": 2}') RETURNING doc;
SELECT heal_detach('att_other');

-- The user's own triggers see the healed payload, and a renamed column stays attached.
CREATE FUNCTION att_copy_id() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.id := NEW.body ->> 'order_id';
    RETURN NEW;
END
$$;
ALTER TABLE att_hold RENAME doc TO body;
CREATE TRIGGER copy_id BEFORE INSERT ON att_hold FOR EACH ROW EXECUTE FUNCTION att_copy_id();
INSERT INTO att_hold (body) VALUES ('{"orderId": 40, "region": "n"}') RETURNING id;

-- Partitions, with their columns in any order. A row that healing sends to another one follows by release.
CREATE TABLE att_parts (id int, doc jsonb) PARTITION BY LIST ((doc ->> 'region'));
CREATE TABLE att_north PARTITION OF att_parts FOR VALUES IN ('n');
SELECT heal_attach('att_parts', 'doc', 'att');
CREATE TABLE att_rest (doc jsonb, id int);
ALTER TABLE att_parts ATTACH PARTITION att_rest DEFAULT;
INSERT INTO att_parts VALUES (1, '{"orderId": 1, "region": "n"}'), (2, '{"orderId": 2, "region": "s"}'),
    (3, '{"order_id": 3, "Region": "n"}');
COPY att_rest (id, doc) FROM stdin;
4	{"orderId": 4, "region": "w"}
\.
CALL heal_wait('att');
SELECT tableoid::regclass, id, doc FROM att_parts ORDER BY id;

-- Text and json columns: valid text stays as it is.
CREATE TABLE att_text (id int, raw text, note json);
SELECT heal_attach('att_text', 'raw', 'att'), heal_attach('att_text', 'note', 'att');
INSERT INTO att_text VALUES (1, '{"region":"n",  "order_id":1}', '{"orderId":1,"region":"n"}'),
    (2, '{region: ''n'', order_id: 2}', NULL), (3, '{"order_id": 3, "reg', NULL);
TABLE att_text;

-- From text into jsonb: the text is left as it came.
CREATE TABLE att_into (id int PRIMARY KEY, raw text, doc jsonb NOT NULL);
SELECT heal_attach('att_into', 'raw', 'att', into_column => 'doc');
INSERT INTO att_into (id, raw) VALUES (1, '{"order_id": 1, "region": "n"}'), (2, '{orderId: 2, region: "n"}'), (3, 'oops');
INSERT INTO att_into (id, doc) VALUES (4, '{"orderId": 4, "region": "n"}');
INSERT INTO att_into (id, raw) VALUES (1, '{orderId: 10, region: "s"}') ON CONFLICT (id) DO UPDATE SET raw = excluded.raw;
SELECT * FROM att_into ORDER BY id;
SELECT * FROM att_log('att_into');

-- What cannot be attached.
SELECT heal_attach('att_into', 'id', 'att');
SELECT heal_attach('att_into', 'nothing', 'att');
SELECT heal_attach('att_into', 'doc', 'unknown');
SELECT heal_attach('att_into', 'doc', 'att', 'drop');
SELECT heal_attach('selfheal.held', 'cause', 'att');
