/* Reads jsonb straight from its bytes: no iterator, no allocation. */
#pragma once

#include "utils/jsonb.h"

typedef enum JType {
    J_STRING = JENTRY_ISSTRING >> 28,
    J_NUMBER = JENTRY_ISNUMERIC >> 28,
    J_FALSE = JENTRY_ISBOOL_FALSE >> 28,
    J_TRUE = JENTRY_ISBOOL_TRUE >> 28,
    J_NULL = JENTRY_ISNULL >> 28,
    J_ARRAY = JENTRY_ISCONTAINER >> 28,
    J_OBJECT,
    J_ABSENT /* what a failed look-up returns */
} JType;

/* A value inside a jsonb datum: a string's bytes, a Numeric or a JsonbContainer. */
typedef struct JValue {
    const char *data;
    uint32 length;
    JType type;
} JValue;

#define JVALUE_ABSENT ((JValue) {nullptr, 0, J_ABSENT})

/* Walks the items of an array, or the members of an object in key order. */
typedef struct JCursor {
    const JEntry *keys;
    const JEntry *values;
    const char *base;
    uint32 key_offset;
    uint32 value_offset;
    uint32 index;
    uint32 count;
} JCursor;

static inline JValue
jvalue_string(const char *data, size_t length)
{
    return (JValue) {data, (uint32) length, J_STRING};
}

static inline JValue
jvalue_cstring(const char *string)
{
    return jvalue_string(string, strlen(string));
}

static inline char *
jvalue_to_cstring(JValue string)
{
    return pnstrdup(string.data, string.length);
}

static inline bool
jvalue_is_container(JValue value)
{
    return value.type == J_ARRAY || value.type == J_OBJECT;
}

/* The number of items or members of a container. One that is absent has none. */
static inline uint32
jvalue_count(JValue container)
{
    return container.type == J_ABSENT ? 0
                                      : JsonContainerSize((const JsonbContainer *) container.data);
}

/* jsonb's key order: by length, then by bytes. */
static inline int
jkey_compare(JValue a, JValue b)
{
    if (a.length != b.length)
        return a.length < b.length ? -1 : 1;
    if (a.length > 0 && a.data[0] != b.data[0])
        return (uint8) a.data[0] - (uint8) b.data[0];
    return memcmp(a.data, b.data, a.length);
}

static inline uint32
jentry_end(JEntry entry, uint32 start)
{
    return JBE_HAS_OFF(entry) ? JBE_OFFLENFLD(entry) : start + JBE_OFFLENFLD(entry);
}

static inline uint32
jentry_start(const JEntry *entries, uint32 index)
{
    uint32 offset = 0;

    while (index-- > 0) {
        offset += JBE_OFFLENFLD(entries[index]);
        if (JBE_HAS_OFF(entries[index]))
            break;
    }
    return offset;
}

static inline JValue
jentry_value(JEntry entry, const char *base, uint32 start, uint32 end)
{
    JType type = (JType) ((entry & JENTRY_TYPEMASK) >> 28);

    if (type == J_NUMBER || type == J_ARRAY) {
        start = INTALIGN(start);
        if (type == J_ARRAY && JsonContainerIsObject((const JsonbContainer *) (base + start)))
            type = J_OBJECT;
    }
    return (JValue) {base + start, end - start, type};
}

static inline JCursor
jcursor_open(JValue container)
{
    if (container.type == J_ABSENT)
        return (JCursor) {};

    const JEntry *entries = ((const JsonbContainer *) container.data)->children;
    uint32 count = jvalue_count(container);
    uint32 key_count = container.type == J_OBJECT ? count : 0;

    return (JCursor) {.keys = entries,
                      .values = entries + key_count,
                      .base = (const char *) (entries + key_count + count),
                      .value_offset = jentry_start(entries, key_count),
                      .count = count};
}

static inline bool
jcursor_next_item(JCursor *cursor, JValue *value)
{
    if (cursor->index >= cursor->count)
        return false;

    JEntry entry = cursor->values[cursor->index++];
    uint32 start = cursor->value_offset;

    cursor->value_offset = jentry_end(entry, start);
    *value = jentry_value(entry, cursor->base, start, cursor->value_offset);
    return true;
}

static inline bool
jcursor_next_member(JCursor *cursor, JValue *key, JValue *value)
{
    if (cursor->index >= cursor->count)
        return false;

    uint32 start = cursor->key_offset;

    cursor->key_offset = jentry_end(cursor->keys[cursor->index], start);
    *key = jvalue_string(cursor->base + start, cursor->key_offset - start);
    return jcursor_next_item(cursor, value);
}

static inline JValue
jcursor_entry(const JCursor *cursor, uint32 entry_index)
{
    JEntry entry = cursor->keys[entry_index];
    uint32 start = jentry_start(cursor->keys, entry_index);

    return jentry_value(entry, cursor->base, start, jentry_end(entry, start));
}

static inline JValue
jvalue_item(JValue array, uint32 index)
{
    if (array.type != J_ARRAY || index >= jvalue_count(array))
        return JVALUE_ABSENT;

    JCursor cursor = jcursor_open(array);

    return jcursor_entry(&cursor, index);
}

static inline JValue
jvalue_member(JValue object, JValue key)
{
    if (object.type != J_OBJECT)
        return JVALUE_ABSENT;

    JCursor cursor = jcursor_open(object);
    uint32 low = 0;
    uint32 high = cursor.count;

    while (high - low > JB_OFFSET_STRIDE) {
        uint32 middle = low + (high - low) / 2;

        if (jkey_compare(jcursor_entry(&cursor, middle), key) <= 0)
            low = middle;
        else
            high = middle;
    }
    /* Finding where one key starts takes as long as passing a stride of them. */
    for (uint32 start = jentry_start(cursor.keys, low); low < high; low++) {
        uint32 end = jentry_end(cursor.keys[low], start);

        if (jkey_compare(jvalue_string(cursor.base + start, end - start), key) == 0)
            return jcursor_entry(&cursor, cursor.count + low);
        start = end;
    }
    return JVALUE_ABSENT;
}

static inline JValue
jvalue_get(JValue object, const char *key)
{
    return jvalue_member(object, jvalue_cstring(key));
}

/* The root of a detoasted datum. jsonb wraps a lone scalar in an array; this unwraps it. */
static inline JValue
jvalue_root(const Jsonb *document)
{
    JValue root = {(const char *) &document->root, VARSIZE(document) - VARHDRSZ,
                   JB_ROOT_IS_OBJECT(document) ? J_OBJECT : J_ARRAY};

    return JB_ROOT_IS_SCALAR(document) ? jvalue_item(root, 0) : root;
}

/* A copy of a member that is a string, or NULL. */
static inline char *
jvalue_text(JValue object, const char *key)
{
    JValue member = jvalue_get(object, key);

    return member.type == J_STRING ? jvalue_to_cstring(member) : nullptr;
}
