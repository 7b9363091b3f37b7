/* Equality and hashing of JSON values. */
#include "compat.h"

#include "json/compare.h"
#include "json/decimal.h"
#include "miscadmin.h"

static bool
containers_equal(JValue a, JValue b)
{
    JCursor left = jcursor_open(a);
    JCursor right = jcursor_open(b);
    JValue left_key, right_key, left_value, right_value;

    if (left.count != right.count)
        return false;
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    if (a.type == J_ARRAY) {
        while (jcursor_next_item(&left, &left_value) && jcursor_next_item(&right, &right_value))
            if (!jvalue_equal(left_value, right_value))
                return false;
        return true;
    }
    while (jcursor_next_member(&left, &left_key, &left_value) &&
           jcursor_next_member(&right, &right_key, &right_value))
        if (jkey_compare(left_key, right_key) != 0 || !jvalue_equal(left_value, right_value))
            return false;
    return true;
}

bool
jvalue_equal(JValue a, JValue b)
{
    if (a.type != b.type)
        return false;
    if (a.type == J_STRING)
        return jkey_compare(a, b) == 0;
    if (a.type == J_NUMBER)
        return decimal_compare(decimal_from(a), decimal_from(b)) == 0;
    return !jvalue_is_container(a) || containers_equal(a, b);
}

static inline uint64
mix(uint64 hash, uint64 word)
{
    hash = (hash ^ word) * UINT64CONST(0x9E3779B97F4A7C15);
    hash = (hash ^ hash >> 32) * UINT64CONST(0xD6E8FEB86659FD93);
    return hash ^ hash >> 32;
}

static inline uint64
mix_bytes(uint64 hash, const char *bytes, uint32 length)
{
    uint64 word = 0;

    hash += length;
    if (length < sizeof(word)) {
        for (uint32 i = 0; i < length; i++)
            word = word << 8 | (uint8) bytes[i];
        return mix(hash, word << 8);
    }
    for (size_t i = 0; i + sizeof(word) < length; i += sizeof(word)) {
        memcpy(&word, bytes + i, sizeof(word));
        hash = mix(hash, word);
    }
    memcpy(&word, bytes + length - sizeof(word), sizeof(word));
    return mix(hash, word);
}

static uint64
hash_container(JValue container)
{
    JCursor cursor = jcursor_open(container);
    JValue child;
    /* An object's keys lie side by side, before its values. */
    uint64 hash = mix_bytes((uint64) container.type << 32, cursor.base, cursor.value_offset);

    check_stack_depth();
    while (jcursor_next_item(&cursor, &child)) {
        CHECK_FOR_INTERRUPTS();
        if (container.type == J_OBJECT) {
            cursor.key_offset = jentry_end(cursor.keys[cursor.index - 1], cursor.key_offset);
            hash += cursor.key_offset;
        }
        hash = mix(hash, jvalue_hash(child));
    }
    return hash;
}

uint64
jvalue_hash(JValue value)
{
    if (value.type == J_STRING)
        return mix_bytes(0, value.data, value.length);
    if (value.type == J_NUMBER) {
        Decimal number = decimal_from(value);

        return mix_bytes(mix(number.weight, (uint64) (number.sign + 2) << 32),
                         (const char *) number.digits, number.digit_count * sizeof(int16));
    }
    return jvalue_is_container(value) ? hash_container(value) : mix(0, value.type);
}
