/* JSON for providers, through our own parser and builder, so that numbers keep every digit. */
#include "compat.h"

#include "gateway/json_text.h"
#include "json/compare.h"
#include "json/decimal.h"
#include "json/parse.h"
#include "mb/pg_wchar.h"

const Jsonb *
json_parse_strictly(const char *text, size_t length)
{
    ParseResult result;

    if (!pg_verify_mbstr(PG_UTF8, text, (int) length, true))
        return nullptr;
    parse_document(text, length, (ParseOptions){}, &result);
    return result.fixes == 0 ? result.value : nullptr;
}

const Jsonb *
json_literal(const char *text)
{
    const Jsonb *document = json_parse_strictly(text, strlen(text));

    if (document == nullptr)
        elog(ERROR, "malformed JSON literal");
    return document;
}

char *
json_print(JValue value)
{
    Jsonb *document = jvalue_to_jsonb(value);

    return JsonbToCString(nullptr, &document->root, (int) VARSIZE(document));
}

char *
json_string(JValue object, const char *key)
{
    JValue value = jvalue_get(object, key);

    return value.type == J_STRING ? jvalue_to_cstring(value) : nullptr;
}

bool
json_is(JValue value, const char *string)
{
    return value.type == J_STRING && jkey_compare(value, jvalue_cstring(string)) == 0;
}

bool
json_lists(JValue array, JValue string)
{
    if (array.type != J_ARRAY)
        return false;

    JCursor cursor = jcursor_open(array);
    JValue item;

    while (jcursor_next_item(&cursor, &item))
        if (jvalue_equal(item, string))
            return true;
    return false;
}

int64
json_count(JValue object, const char *key)
{
    JValue value = jvalue_get(object, key);

    if (value.type != J_NUMBER || decimal_from(value).sign < 0)
        return 0;
    return decimal_to_count(decimal_from(value));
}

uint32
json_length(JValue value)
{
    return jvalue_is_container(value) ? jvalue_count(value) : 0;
}

JNode *
json_object_from(const void *const *keys_and_nodes)
{
    JNode *object = jnode_object();

    for (const void *const *pair = keys_and_nodes; pair[0] != nullptr; pair += 2)
        if (pair[1] != nullptr)
            jnode_put(object, pair[0], unconstify(void *, pair[1]));
    return object;
}

JNode *
json_array_of(JNode *only_item)
{
    JNode *array = jnode_array();

    jnode_append(array, only_item);
    return array;
}
