/* Remembers the keys of a valid object. */
#include "compat.h"

#include "schema/key_layout.h"

void
key_layout_add(Schema *schema, ObjectRules *rules, JValue object, Outcome outcome)
{
    JCursor cursor = jcursor_open((JValue){object.data, object.length, J_OBJECT});
    uint32 key_bytes = cursor.value_offset;

    if (cursor.count > MAX_LAYOUT_KEYS || key_bytes > MAX_LAYOUT_KEY_BYTES ||
        key_layout_find(rules, &cursor) != nullptr)
        return;

    KeyLayout *layout = MemoryContextAlloc(
        schema->context,
        sizeof(KeyLayout) + (sizeof(SchemaNode *) + sizeof(JEntry)) * cursor.count + key_bytes);
    JEntry *entries = (JEntry *) &layout->nodes[cursor.count];

    *layout = (KeyLayout){.next = rules->layouts,
                          .count = cursor.count,
                          .entries = memcpy(entries, cursor.keys, sizeof(JEntry) * cursor.count),
                          .keys = memcpy(entries + cursor.count, cursor.base, key_bytes),
                          .outcome = outcome};
    for (JValue key, value; jcursor_next_member(&cursor, &key, &value);) {
        const Property *property = object_property(rules, key);

        layout->nodes[cursor.index - 1] =
            property != nullptr && property->node != nullptr ? property->node : schema->anything;
    }
    rules->layouts = layout;
    rules->layout_count++;
}
