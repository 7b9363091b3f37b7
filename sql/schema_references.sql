-- $ref between registered schemas.
\pset format unaligned
\set VERBOSITY terse

SELECT heal_register('refs_address', '{"required": ["city"], "$defs": {"zip": {"pattern": "^[0-9]{5}$"}}}');
SELECT heal_register('refs_address', '{"required": ["city", "street"], "$defs": {"zip": true}}', breaking => true);
SELECT heal_register('refs_money', '{"$id": "https://example.com/refs/money.json", "type": "number"}');

-- Plain names are found from a document with an $id too.
SELECT heal_register('refs_order', '{"$id": "https://example.com/refs/order.json", "properties": {
  "newest": {"$ref": "refs_address"}, "pinned": {"$ref": "refs_address@1"},
  "zip": {"$ref": "refs_address@1#/$defs/zip"}, "total": {"$ref": "money.json"},
  "parent": {"$ref": "refs_order"}}}');
SELECT path, message, schema_path
FROM heal_errors('{"newest": {}, "pinned": {}, "zip": "1", "parent": {"total": "1"}}', 'refs_order');

-- A document without $schema is read in the draft of the one that refers to it.
SELECT heal_register('refs_bare', '{"$ref": "#/definitions/any", "type": "string", "definitions": {"any": {}}}');
SELECT heal_register('refs_old', '{"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "refs_bare"}');
SELECT heal_validate('1', 'refs_bare') AS siblings_count, heal_validate('1', 'refs_old') AS siblings_ignored;

SELECT heal_register('refs_dangling', '{"items": {"$ref": "refs_missing"}}');
SELECT heal_register('refs_dangling', '{"items": {"$ref": "refs_address#/$defs/missing"}}');
