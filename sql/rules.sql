-- What rules do: moves, chains, conflicts, and rules of other versions.
\pset format unaligned
\pset tuples_only on
\pset fieldsep '  '

-- A schema from a sketch: "string" is a type, ["x"] an array, and {"a": …, "b?": …} an object in
-- which b is optional. It is closed unless it has "...", and {"*": …} is a map.
CREATE FUNCTION pg_temp.sketch(sketch jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE
        WHEN jsonb_typeof(sketch) = 'string' THEN jsonb_build_object('type', string_to_array(sketch #>> '{}', '|'))
        WHEN jsonb_typeof(sketch) = 'array' THEN jsonb_build_object('type', 'array', 'items', pg_temp.sketch(sketch -> 0))
        WHEN sketch ? '*' THEN jsonb_build_object('type', 'object', 'additionalProperties', pg_temp.sketch(sketch -> '*'))
        WHEN sketch ?| '{oneOf, const, properties}' THEN sketch
        ELSE (SELECT jsonb_build_object('type', 'object', 'additionalProperties', sketch ? '...',
                  'properties', jsonb_object_agg(rtrim(key, '?'), pg_temp.sketch(value)),
                  'required', coalesce(jsonb_agg(key) FILTER (WHERE key NOT LIKE '%?'), '[]'))
              FROM jsonb_each(sketch - '...')) END;
END $$;

-- Adds a version and its aliases, each as [from, to] or [from, to, convert]. At high risk, nothing
-- is found beside them.
CREATE PROCEDURE pg_temp.declare(id text, sketch jsonb, aliases jsonb DEFAULT '[]') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM heal_register('rules_' || id, pg_temp.sketch(sketch), breaking => true);
    PERFORM heal_configure('rules_' || id, risk => 'high');
    PERFORM heal_add_alias('rules_' || id, value ->> 0, value ->> 1, coalesce(value ->> 2, 'none'))
    FROM jsonb_array_elements(aliases);
END $$;

CREATE FUNCTION pg_temp.try(id text, payload jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws('  ', e.status, e.payload, e.cause,
                     CASE WHEN heal_preview(e.payload, 'rules_' || id) IS DISTINCT FROM e.payload
                          THEN '(not stable)' END)
    FROM heal_explain(payload, 'rules_' || id) AS e
$$;

-- Across depths. Emptied containers go, unless the schema requires them.
CALL pg_temp.declare('depth', '{"id": "integer", "bill": {"city": "string", "zip?": "string"}, "meta": {"note?": "string"}}',
    '[["/head/keys/no", "/id"], ["/bill_city", "/bill/city"], ["/bill_zip", "/bill/zip"], ["/meta/no", "/id"]]');
SELECT pg_temp.try('depth', '{"head": {"keys": {"no": 1}}, "bill_city": "Kiel", "bill_zip": "24103", "meta": {}}');
SELECT pg_temp.try('depth', '{"meta": {"no": 1}, "bill": {"city": "Kiel"}, "bill_zip": "24103"}');
SELECT pg_temp.try('depth', '{"id": 1, "bill": null, "bill_city": "Kiel", "meta": {}}');
SELECT pg_temp.try('depth', '{"id": 1, "bill": "Kiel", "bill_city": "Kiel", "meta": {}}');

-- The deepest rule wins, and the rest moves with its parent, in whichever form the paths are written.
CALL pg_temp.declare('deepest', '{"buyer": {"id": "integer", "name": "string", "city": "string"}, "vip": "boolean"}',
    '[["/cust", "/buyer"], ["/cust/no", "/buyer/id"], ["/buyer/town", "/buyer/city"], ["/cust/gold", "/vip"]]');
SELECT pg_temp.try('deepest', '{"cust": {"no": 1, "name": "A", "town": "Kiel", "gold": true}}');

-- Arrays and maps. A leaf rule implies the move of its array.
CALL pg_temp.declare('items', '{"items": [{"sku?": "string", "parts?": [{"n": "integer"}]}]}',
    '[["/order/lines/*/article", "/items/*/sku"], ["/order/lines/*/bits/*/count", "/items/*/parts/*/n"]]');
SELECT pg_temp.try('items', '{"order": {"lines": [{"article": "a", "bits": [{"count": 1}, {"n": 2}]}, {}, {"sku": "c"}]}}');
SELECT pg_temp.try('items', '{"order": {"lines": []}}');
SELECT changes FROM heal_explain('{"order": {"lines": [{"article": "a"}, {"article": "b"}]}}', 'rules_items');
CALL pg_temp.declare('map', '{"stock": {"*": {"qty": "integer"}}}', '[["/by_store/*/count", "/stock/*/qty"]]');
SELECT pg_temp.try('map', '{"by_store": {"kiel": {"count": 1}, "*": {"count": 2}}}');
CALL pg_temp.declare('scalars', '{"ids?": ["integer"], "tags?": [{"name": "string"}], "sizes?": ["integer"]}',
    '[["/ids/*/id", "/ids/*"], ["/tags/*", "/tags/*/name"], ["/sizes/*", "/sizes/*", "number"]]');
SELECT pg_temp.try('scalars', '{"ids": [{"id": 1}, 2], "tags": ["a", {"name": "b"}], "sizes": ["1", 2]}');
SELECT pg_temp.try('scalars', '{"ids": [{"id": 1, "more": 2}]}');

-- An index takes an array apart, but never shifts the items that are left.
CALL pg_temp.declare('index', '{"lon": "number", "lat": "number", "...": 1}', '[["/at/0", "/lon"], ["/at/1", "/lat"]]');
SELECT pg_temp.try('index', '{"at": [10.1, 54.3]}');
SELECT pg_temp.try('index', '{"at": [10.1, 54.3, 12]}');

-- Keys that need escaping
CALL pg_temp.declare('escape', '{"a/b": "integer", "c": "integer", "d": "integer"}',
    '[["/x~0y", "/a~1b"], ["/~2", "/c"], ["/", "/d"]]');
SELECT pg_temp.try('escape', '{"x~y": 1, "*": 2, "": 3}');

-- From and to the root
CALL pg_temp.declare('envelope', '{"id": "integer", "name": "string", "...": 1}',
    '[["/data", ""], ["/label", "/name"], ["", "", "unwrap"], ["", "", "json"]]');
SELECT pg_temp.try('envelope', '{"data": {"id": 1, "label": "A"}, "sent": 5}');
SELECT pg_temp.try('envelope', '{"data": {"id": 1, "name": "A"}, "id": 1}');
SELECT pg_temp.try('envelope', '{"data": {"id": 1, "name": "A"}, "id": 2}');
SELECT pg_temp.try('envelope', '{"id": 1, "name": "A", "data": {"id": 1}}');
SELECT pg_temp.try('envelope', '[{"id": 1, "label": "A"}]');
SELECT pg_temp.try('envelope', '"{\"id\": 1, \"label\": \"A\"}"');
CALL pg_temp.declare('bare', '{"order": {"id": "integer"}, "source?": "string"}',
    '[["", "/order"], ["/order/no", "/order/id"], ["/from", "/source"]]');
SELECT pg_temp.try('bare', '{"no": 1, "from": "till"}');
SELECT pg_temp.try('bare', '{"order": {"no": 1}}');

-- A value that gains or loses a level in its own place
CALL pg_temp.declare('level', '{"port": "integer", "owner": {"id": "string"}}',
    '[["/port/number", "/port"], ["/owner", "/owner/id"]]');
SELECT pg_temp.try('level', '{"port": {"number": 80}, "owner": "u1"}');
SELECT pg_temp.try('level', '{"port": {"number": 80}, "owner": {"id": "u1"}}');

-- Out of JSON in a string. What is left of it stays a string.
CALL pg_temp.declare('string', '{"device": "string", "...": 1}', '[["/body/name", "/device"]]');
SELECT pg_temp.try('string', '{"body": "{\"name\": \"gate\"}"}');
SELECT pg_temp.try('string', '{"body": "{\"name\": \"gate\", \"n\": 1.50}"}');
SELECT pg_temp.try('string', '{"body": "{name: \"gate\"}"}');

-- Swaps and shifts happen only where the values show that they must.
CALL pg_temp.declare('swap', '{"a": "integer", "b": "string|integer", "c": "integer"}',
    '[["/a", "/b"], ["/b", "/a"], ["/see", "/c"]]');
SELECT pg_temp.try('swap', '{"a": "x", "b": 1, "c": 0}');
SELECT pg_temp.try('swap', '{"a": 1, "b": 2, "see": 0}');
CALL pg_temp.declare('shift', '{"name": "string", "full_name": "string"}', '[["/name", "/full_name"], ["/short", "/name"]]');
SELECT pg_temp.try('shift', '{"name": "Ada Lovelace", "short": "Ada"}');
SELECT pg_temp.try('shift', '{"name": "Ada"}');

-- Old and new key together
CALL pg_temp.declare('both', '{"total": "number|null", "items?": [{"sku": "string"}]}',
    '[["/sum", "/total"], ["/cents", "/total", "scale:-2"], ["/lines/*/no", "/items/*/sku"]]');
SELECT pg_temp.try('both', '{"total": 1.5, "sum": 1.50, "cents": 150}');
SELECT pg_temp.try('both', '{"total": null, "sum": 1}');
SELECT pg_temp.try('both', '{"total": 1, "sum": null}');
SELECT pg_temp.try('both', '{"total": 1, "sum": 2}');
SELECT pg_temp.try('both', '{"sum": 1, "cents": 1}');
SELECT pg_temp.try('both', '{"total": 1, "items": [{"sku": "a"}], "lines": [{"no": "a"}]}');
SELECT pg_temp.try('both', '{"total": 1, "items": [{"sku": "a"}], "lines": [{"no": "b"}]}');

-- A valid payload changes only to gain a field.
CALL pg_temp.declare('open', '{"id": "integer", "qty?": "integer", "...": 1}', '[["/no", "/id"], ["/pcs", "/qty"]]');
SELECT pg_temp.try('open', '{"id": 1, "no": 1}');
SELECT pg_temp.try('open', '{"id": 1, "no": 2}');
SELECT pg_temp.try('open', '{"id": 1, "pcs": 2, "weather": "fine"}');
SELECT pg_temp.try('open', '{"id": 1, "pcs": "two"}');
SELECT pg_temp.try('open', '{"id": 1, "no": 2, "pcs": 2}');

-- Several rules for one key
CALL pg_temp.declare('styles', '{"day": {"properties": {}, "type": "string", "format": "date"}}',
    '[["/on", "/day", "date:DD/MM/YYYY"], ["/on", "/day", "date:MM/DD/YYYY"], ["/on", "/day", "epoch:s"]]');
SELECT value, pg_temp.try('styles', jsonb_build_object('on', value))
FROM jsonb_array_elements('["17/02/2026", "02/17/2026", "05/05/2026", 1771142624, "2026-02-17", "05/06/2026", "31/31/2026"]');

-- A conversion that keeps its path holds what has two readings, unless the type tells them apart.
CALL pg_temp.declare('readings', '{"wait_ms?": "integer", "cents?": "integer"}',
    '[["/wait_ms", "/wait_ms", "scale:3"], ["/cents", "/cents", "number|scale:2"], ["/wait", "/wait_ms"]]');
SELECT pg_temp.try('readings', '{"wait_ms": 2}');
SELECT pg_temp.try('readings', '{"wait": 2}');
SELECT pg_temp.try('readings', '{"wait_ms": 0}');
SELECT pg_temp.try('readings', '{"wait_ms": 2.421}');
SELECT pg_temp.try('readings', '{"cents": 2896}');
SELECT pg_temp.try('readings', '{"cents": "28.96"}');

-- Rules chain from version to version, and a pinned version uses those that lead to it.
CALL pg_temp.declare('chain', '{"cust": {"spent": "number"}}', '[["/Cust", "/cust"], ["/cust/cents", "/cust/spent", "scale:-2"]]');
CALL pg_temp.declare('chain', '{"buyer": {"total": "string"}}', '[["/cust", "/buyer"], ["/cust/spent", "/buyer/total", "string"]]');
SELECT pg_temp.try('chain', '{"Cust": {"cents": 150}}');
SELECT pg_temp.try('chain@1', '{"Cust": {"cents": 150}}');
SELECT pg_temp.try('chain@1', '{"cust": {"spent": 1.5}}');

-- A rule of another version leaves this version's own fields alone, and a cycle ends.
CALL pg_temp.declare('stale', '{"title": "string", "x?": "integer"}', '[["/name", "/title"], ["/y", "/x"]]');
CALL pg_temp.declare('stale', '{"y?": "integer"}', '[["/x", "/y"]]');
CALL pg_temp.declare('stale', '{"id": "integer", "name?": "string", "title?": "string", "...": 1}', '[["/no", "/id"]]');
SELECT pg_temp.try('stale', '{"no": 1, "name": "A", "x": 1}');
SELECT pg_temp.try('stale', '{"no": 1, "name": "A", "title": "Dr"}');

-- So does a rule of another branch, even when the discriminator has been renamed.
CALL pg_temp.declare('union', jsonb_build_object('oneOf', jsonb_build_array(
        pg_temp.sketch('{"kind": {"const": "card"}, "holder": "string", "name?": "string"}'),
        pg_temp.sketch('{"kind": {"const": "bank"}, "owner": "string"}'),
        pg_temp.sketch('{"kind": {"const": "cash"}, "...": 1}'))),
    '[["/type", "/kind"], ["/name", "/owner"], ["/who", "/holder"], ["/who", "/owner"]]');
SELECT pg_temp.try('union', '{"kind": "bank", "name": "A"}');
SELECT pg_temp.try('union', '{"kind": "card", "who": "A", "name": "B"}');
SELECT pg_temp.try('union', '{"type": "cash", "name": "A"}');
SELECT pg_temp.try('union', '{"type": "bank", "name": "A"}');
SELECT pg_temp.try('union', '{"type": "bank", "who": "A"}');
SELECT pg_temp.try('union', '{"type": "card", "who": "A"}');

CALL pg_temp.declare('keys', jsonb_build_object('oneOf', jsonb_build_array(
        pg_temp.sketch('{"card": "string"}'), pg_temp.sketch('{"iban": "string"}'))),
    '[["/pan", "/card"], ["/data/account", "/iban"]]');
SELECT pg_temp.try('keys', '{"pan": "1"}');
SELECT pg_temp.try('keys', '{"data": {"account": "1"}}');

-- A rule that meets its own result again and again holds the payload.
CALL pg_temp.declare('endless', '{"tags": ["string"]}', '[["/tags/0", "/tags", "wrap"]]');
SELECT status, cause FROM heal_explain('{"tags": [1]}', 'rules_endless');

-- Rules that cannot be used
\set VERBOSITY terse
SELECT heal_add_alias('rules_items', 'lines', '/items');
SELECT heal_add_alias('rules_items', '/a~b', '/items');
SELECT heal_add_alias('rules_items', '/lines/*/no', '/items/*/number');
SELECT heal_add_alias('rules_items', '/sku', '/items/*/sku');
SELECT heal_add_alias('rules_items', '/items', '/items');
SELECT heal_add_alias('rules_items', '', NULL);
