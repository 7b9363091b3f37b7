/* Equality and hashing of JSON values. */
#include "compat.h"

#include "common/hashfn.h"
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

static uint64
hash_container(JValue container)
{
    JCursor cursor = jcursor_open(container);
    JValue key, value;
    uint64 hash = container.type;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    if (container.type == J_ARRAY)
        while (jcursor_next_item(&cursor, &value))
            hash = hash_combine64(hash, jvalue_hash(value));
    else
        while (jcursor_next_member(&cursor, &key, &value))
            hash = hash_combine64(hash_combine64(hash, jvalue_hash(key)), jvalue_hash(value));
    /* Combining alone mixes too little for values that differ only in their nesting. */
    return hash_bytes_uint32_extended(cursor.count, hash);
}

uint64
jvalue_hash(JValue value)
{
    if (value.type == J_STRING)
        return hash_bytes_extended((const unsigned char *) value.data, (int) value.length, 0);
    if (value.type == J_NUMBER) {
        Decimal number = decimal_from(value);

        return hash_bytes_extended((const unsigned char *) number.digits,
                                   number.digit_count * (int) sizeof(int16),
                                   (uint64) number.weight * 4 + number.sign + 2);
    }
    if (jvalue_is_container(value))
        return hash_container(value);
    return hash_bytes_uint32_extended(value.type, 0);
}
