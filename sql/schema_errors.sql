-- heal_errors: exact paths, and of a union the branch that was meant.
\pset format unaligned

SELECT heal_register('errors_plain', '{
  "type": "object", "required": ["id", "lines"], "additionalProperties": false,
  "dependentRequired": {"card": ["expiry"]},
  "properties": {
    "id": {"type": "integer"}, "card": true, "expiry": true, "a/b": {"const": 1},
    "day": {"format": "date", "maxLength": 5}, "state": {"enum": ["open", "paid"]},
    "tags": {"uniqueItems": true, "contains": {"const": "x"}, "propertyNames": false},
    "pair": {"prefixItems": [{"type": "string"}], "items": false},
    "lines": {"minItems": 3, "items": {"$ref": "#/$defs/line"}}},
  "$defs": {"line": {"required": ["sku"], "properties": {
    "sku": {"pattern": "^S-"}, "qty": {"exclusiveMinimum": 0, "multipleOf": 2, "not": {"const": -1}}}}}}');
SELECT * FROM heal_errors('{"id": 1.5, "card": 1, "a/b": 2, "day": "2026-13-01", "state": "lost", "extra": 1,
  "tags": [1, 1], "pair": [1, null, null], "lines": [{"qty": -1}, {"sku": "x"}]}', 'errors_plain');

SELECT heal_register('errors_unions', '{
  "properties": {
    "pet": {"oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}]},
    "owner": {"anyOf": [{"required": ["name"]}, {"type": "null"}]},
    "note": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "null"}]},
    "size": {"oneOf": [{"const": "S"}, {"const": "M"}]},
    "id": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
    "both": {"oneOf": [{"minimum": 0}, {"maximum": 9}]},
    "pay": {"anyOf": [{"required": ["iban", "bic"]}, {"required": ["card_number", "expiry"]}]},
    "post": {"if": {"properties": {"country": {"const": "US"}}}, "then": {"required": ["zip"]}},
    "sealed": {"allOf": [{"properties": {"a": {"type": "integer"}}}], "unevaluatedProperties": false}},
  "$defs": {
    "cat": {"required": ["kind", "lives"], "properties": {"kind": {"const": "cat"}, "lives": {"maximum": 9}}},
    "dog": {"required": ["kind", "breed"], "properties": {"kind": {"const": "dog"}, "breed": {"type": "string"}}}}}');
SELECT payload, path, keyword, message
FROM unnest(ARRAY['{"pet": {"kind": "dog", "lives": 3}}', '{"pet": {"kind": "cat", "lives": 10}}',
                  '{"pet": {"kind": "DOG", "breed": "pug"}}', '{"pet": {"breed": "pug"}}',
                  '{"pet": {"kind": "fish"}}', '{"owner": {}}', '{"note": "long"}', '{"note": 1}',
                  '{"size": "XL"}', '{"id": true}', '{"both": 5}', '{"pay": {"cardNumber": 1, "expiry": 2}}',
                  '{"post": {"country": "US"}}', '{"sealed": {"a": "x", "b": 1}}']::jsonb[]) AS payload,
     heal_errors(payload, 'errors_unions');

SELECT path, keyword, message
FROM heal_errors((repeat('[', 300) || repeat(']', 300))::jsonb, 'errors_plain');
