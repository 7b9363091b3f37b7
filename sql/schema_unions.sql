-- Repair finds the fields of a drifted payload through $ref, allOf, unions and conditions.
\pset format unaligned

SELECT heal_register('unions', '{
  "type": "object",
  "properties": {
    "address": {"anyOf": [{"$ref": "#/$defs/address"}, {"type": "null"}], "default": null},
    "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
    "state": {"anyOf": [{"enum": ["open", "paid"]}, {"type": "null"}]},
    "payments": {"type": "array", "items": {"oneOf": [{"$ref": "#/$defs/card"}, {"$ref": "#/$defs/transfer"}]}},
    "staff": {"allOf": [{"properties": {"first_name": true}}, {"properties": {"staff_id": true}}]},
    "post": {"properties": {"country": true},
             "if": {"properties": {"country": {"const": "US"}}},
             "then": {"properties": {"zip_code": true}, "required": ["zip_code"]},
             "else": {"properties": {"postal_code": true}, "required": ["postal_code"]}},
    "by_shop": {"additionalProperties": {"$ref": "#/$defs/address"}},
    "children": {"items": {"$ref": "#"}}},
  "$defs": {
    "address": {"type": "object", "required": ["street_name"], "properties": {"street_name": true, "floor_number": true}},
    "card": {"type": "object", "required": ["pay_type", "card_number"], "additionalProperties": false,
             "properties": {"pay_type": {"const": "card"}, "card_number": {"type": "string"}, "reference": {"type": "integer"}}},
    "transfer": {"type": "object", "required": ["pay_type"], "additionalProperties": false,
                 "properties": {"pay_type": {"const": "transfer"}, "bank_name": true, "reference": {"type": "string"}}}}}');

SELECT payload, heal_preview(payload, 'unions')
FROM unnest(ARRAY[
  '{"address": {"streetName": "x"}}', '{"address": null}', '{"count": "12"}', '{"state": "PAID"}',
  '{"payments": [{"payType": "card", "cardNumber": "1"}, {"payType": "transfer", "bankName": "b"}]}',
  '{"payments": [{"pay_type": "CARD", "card_number": "1", "reference": "7"}]}',
  '{"payments": [{"pay_type": "transfer", "reference": 7}]}',
  '{"payments": [{"pay_type": "cheque"}]}',
  '{"post": {"country": "US", "zipCode": "1"}}', '{"post": {"country": "DE", "postalCode": "1"}}',
  '{"by_shop": {"North": {"streetName": "x"}}}', '{"children": [{"children": [{"Count": 1}]}]}',
  -- These are valid as they are, and still drifted.
  '{"address": {"street_name": "x", "floorNumber": 2}}', '{"staff": {"first_name": "a", "staffId": 1}}'
]::jsonb[]) AS payload;
