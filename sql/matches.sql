-- heal_matches: a schema as an argument.
\pset format unaligned
\set VERBOSITY terse

SELECT heal_matches('{"id": 1}', '{"required": ["id"]}'), heal_matches('{}', '{"required": ["id"]}'),
       heal_matches(NULL, 'true') IS NULL AS null_payload, heal_matches('null', 'false');

-- Numbers are exact.
SELECT payload, schema, heal_matches(payload::jsonb, schema::jsonb)
FROM (VALUES ('19.99', '{"multipleOf": 0.01}'), ('19.999', '{"multipleOf": 0.01}'),
             ('1e400', '{"multipleOf": 0.7}'), ('7e400', '{"multipleOf": 0.7}'),
             ('9007199254740993', '{"maximum": 9007199254740992}'),
             ('0.10000000000000000000001', '{"exclusiveMinimum": 0.1}'),
             ('-1e-300', '{"minimum": 0}'), ('-10000.5', '{"minimum": -10000}'),
             ('3.000', '{"type": "integer", "enum": [3]}'), ('[1, 1.0]', '{"uniqueItems": true}')
     ) AS cases (payload, schema);

-- Formats are checked unless that is turned off.
SELECT asserted, heal_matches('"2026-02-30"', '{"format": "date"}', asserted)
FROM (VALUES (true), (false), (true)) AS cases (asserted);

-- Patterns behave as in ECMAScript.
SELECT pattern, to_jsonb(subject) AS subject,
       heal_matches(to_jsonb(subject), jsonb_build_object('pattern', pattern))
FROM (VALUES ('^a$', E'a\n'), ('^.$', E'\r'), ('^.{1,256}$', 'é'), ('^[a-z0-9-_]+$', 'a-_'),
             ('^[\w-.]+$', 'a-.'), ('^\d$', '٣'), ('^[^\S]$', E'\t'), ('^\p{Lowercase_Letter}$', 'é'),
             ('^\uD83D\uDE00$', '😀'), ('^[[:a]+$', '[:'), ('^a{,2}$', 'a{,2}'), ('(?i)^abc$', 'ABC')
     ) AS cases (pattern, subject);

-- In a CHECK constraint.
CREATE TABLE matches_orders (doc jsonb CHECK (heal_matches(doc, '{"required": ["id"]}')));
INSERT INTO matches_orders VALUES ('{"id": 1}');
INSERT INTO matches_orders VALUES ('{"ID": 1}');
DROP TABLE matches_orders;

-- More schemas than the cache holds, beside a constant one that must outlive them.
SELECT count(*) FILTER (WHERE heal_matches('50', jsonb_build_object('minimum', i % 1200))) AS changing,
       count(*) FILTER (WHERE heal_matches(to_jsonb(i), '{"multipleOf": 10}')) AS constant
FROM generate_series(1, 2400) AS i;

-- Schemas that a table stores out of line.
CREATE TABLE matches_schemas (schema jsonb);
ALTER TABLE matches_schemas ALTER schema SET STORAGE EXTERNAL;
INSERT INTO matches_schemas
SELECT jsonb_build_object('maximum', most, 'title', repeat('x', 9000)) FROM (VALUES (3), (7)) AS v (most);
SELECT schema -> 'maximum' AS maximum, count(*) FILTER (WHERE heal_matches(to_jsonb(i), schema))
FROM matches_schemas, generate_series(1, 10) AS i GROUP BY 1 ORDER BY 1;
DROP TABLE matches_schemas;

-- The format regex: each list has the patterns that it judges wrongly.
SELECT array_agg(p) FILTER (WHERE NOT heal_matches(to_jsonb(p), '{"format": "regex"}')) AS refused
FROM unnest(ARRAY['', '(?<=a+)b', '(?<n>a)\k<n>', '(?i:a)', '(?=a)*', 'a{2,}?', 'a{,2}', '{', ']', '[]', '[^]',
                  '[\w-.]', '[a-]', '[\x20-\u007e]', '[\uD83D\uDE00-\u{1F64F}]', '[à-é]', '\p{Script=Greek}', '\cA\/',
                  repeat('(', 100000) || repeat(')', 100000)]) AS p;
SELECT array_agg(p) FILTER (WHERE heal_matches(to_jsonb(p), '{"format": "regex"}')) AS accepted
FROM unnest(ARRAY['(', ')(', '[a', 'a\', '*.js', 'a**', 'a|+', '^*', '\b?', '{2}', 'a{2,1}', '(?<=a)+', '[z-a]', '[é-à]',
                  '[\n-\t]', '(?i)a', '(?-:a)', '(?P<n>a)', '(?<1>a)', '\A', '\p{', '\c']) AS p;

-- A variable is no constant.
DO $$
DECLARE
    schema jsonb;
BEGIN
    FOR i IN 1..3 LOOP
        schema := jsonb_build_object('const', i);
        RAISE NOTICE '%', heal_matches('2', schema);
    END LOOP;
END $$;

-- A bad schema is refused with its place, also where no payload would reach it.
SELECT heal_matches('1', '[]');
SELECT heal_matches('1', '{"properties": {"a/b": {"type": "text"}}}');
SELECT heal_matches('1', '{"anyOf": [true, {"minLength": -1}]}');
SELECT heal_matches('1', '{"$defs": {"unused": {"required": true}}}');
SELECT heal_matches('1', '{"items": [{"type": "string"}]}');
SELECT heal_matches('1', '{"properties": {"a": "string"}}');
SELECT heal_matches('1', '{"multipleOf": 0}');
SELECT heal_matches('1', '{"items": {"pattern": "(a"}}');
SELECT heal_matches('1', '{"patternProperties": {"(*ACCEPT)": true}}');
SELECT heal_matches('1', '{"items": {"$ref": "#/$defs/gone"}}');
SELECT heal_matches('1', '{"$ref": "https://example.com/elsewhere.json"}');
SELECT heal_matches('1', '{"$ref": "#"}');
SELECT heal_matches('1', '{"$defs": {"a": {"not": {"$ref": "#/$defs/b"}}, "b": {"anyOf": [{"$ref": "#/$defs/a"}]}}}');
SELECT heal_matches('1', '{"$schema": "http://json-schema.org/draft-03/schema#"}');

-- Objects that repeat a valid one's keys, or nearly, are each judged on their own.
SELECT doc, heal_matches(doc, '{"required": ["aa", "bb", "cc"], "additionalProperties": false,
    "properties": {"aa": {"type": "integer"}, "bb": {"type": "string"}, "cc": {"$ref": "#"},
                   "cd": true}}') AS matches
FROM (VALUES ('{"aa": 1, "bb": "x", "cc": 0}'::jsonb), ('{"aa": 2, "bb": "y", "cc": 0}'),
             ('{"aa": 3, "bb": 4, "cc": 0}'), ('{"aa": 1, "bb": "x", "cd": 0}'),
             ('{"aa": 1, "bb": "x", "ccc": 0}'), ('{"a": 1, "ab": "x", "bcc": 0}'),
             ('{"aa": 1, "bb": "x", "cc": {"aa": 1, "bb": "x", "cc": 0, "cd": 0}}'),
             ('{"aa": 1, "bb": "x", "cc": {"aa": "1", "bb": "x", "cc": 0}}')) AS docs (doc);

-- Zero has no sign.
SELECT n, heal_matches(n, '{"minimum": 0}') AS matches
FROM unnest('{0, -0.0, 1e-70, -1e-70, -3}'::jsonb[]) AS n;
