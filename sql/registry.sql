\set SHOW_CONTEXT never
-- Versions are immutable, and registering the same one again changes nothing.
SELECT heal_register('reg', '{"type": "object", "properties": {"id": {"type": ["integer", "string"]}}}');
SELECT heal_register('reg', '{"type": "object", "properties": {"id": {"type": ["integer", "string"]}}}');
SELECT heal_register('reg', '{"type": "object"}', version => '1');
UPDATE selfheal.schema_version SET document = '{}';

-- A new required field or a narrower type needs breaking => true.
SELECT heal_register('reg', '{"type": "object", "required": ["id"]}');
SELECT heal_register('reg', '{"type": "object", "properties": {"id": {"type": "integer"}}}');
SELECT heal_register('reg', '{"type": "object", "properties": {"id": {"type": "integer"}}}', breaking => true);
SELECT heal_validate('{"id": "a"}', 'reg') AS newest, heal_validate('{"id": "a"}', 'reg@1') AS pinned;
SELECT heal_register('reg', '{"type": "object"}', version => '2027-01'), heal_register('reg', 'true');
SELECT schema_id, version, is_newest FROM selfheal.schemas WHERE schema_id = 'reg' ORDER BY registered_at;

-- What is refused, and where.
SELECT heal_register('reg_bad', '{"properties": {"a": {"type": "text"}}}');
SELECT heal_register('reg_bad', '{"properties": {"a": {"$ref": "nowhere"}}}');
SELECT heal_register('reg_bad', '{"properties": {"a": {"pattern": "("}}}');
SELECT heal_register('reg@bad', '{}');
SELECT heal_register('reg_bad', NULL);
SELECT heal_validate('{}', 'reg_bad');
SELECT heal_validate('{}', 'reg@9');

-- $ref finds a schema by name or $id, and keeps the version that it found.
SELECT heal_register('reg_zip', '{"$id": "https://example.com/zip", "type": "string", "maxLength": 5}');
SELECT heal_register('reg_address', '{"properties": {"a": {"$ref": "reg_zip"}, "b": {"$ref": "https://example.com/zip"}}}');
SELECT heal_register('reg_zip', '{"$id": "https://example.com/zip", "type": "string"}');
SELECT path, keyword FROM heal_errors('{"a": "123456", "b": 1}', 'reg_address') ORDER BY path;

-- Formats are asserted unless the version says otherwise.
SELECT heal_register('reg_day', '{"format": "date"}'), heal_register('reg_any_day', '{"format": "date"}', assert_formats => false);
SELECT heal_validate('"soon"', 'reg_day') AS asserted, heal_validate('"soon"', 'reg_any_day') AS not_asserted;

-- The cache follows rollbacks.
BEGIN;
SAVEPOINT before_version;
SELECT heal_register('reg_day', '{"format": "time"}', breaking => true);
SELECT heal_validate('"2027-01-02"', 'reg_day');
ROLLBACK TO before_version;
SELECT heal_validate('"2027-01-02"', 'reg_day');
COMMIT;

-- One statement may use many schemas, and SQL NULL gives NULL.
SELECT s, heal_validate('"soon"', s) FROM unnest('{reg_day, reg_any_day, reg_zip@1, reg_day, NULL}'::text[]) AS s;
SELECT heal_validate(NULL, 'reg_day') IS NULL AS null_in_null_out;

SELECT risk, coerce, mapping_lifetime FROM heal_configure('reg', risk => 'high', mapping_lifetime => '90 days');
SELECT risk, coerce, mapping_lifetime FROM heal_configure('reg', coerce => false, mapping_lifetime => '0');
SELECT heal_configure('reg', risk => 'none');
