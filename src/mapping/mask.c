/* Shows a payload's structure with nothing of its values but their shapes. */
#include "compat.h"

#include "json/build.h"
#include "json/decimal.h"
#include "mapping/key_map.h"
#include "mapping/matcher.h"
#include "mapping/value_form.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"

#define MAX_ITEMS_SHOWN 3
#define MAX_STRAYS_SHOWN 200
#define MAX_SHAPES_SEARCHED 1000
#define MAX_DIGITS_SHOWN 20

/* The literal prefixes of the schema's patterns. The schema shows them, so a mask may too. */
static List *
schema_prefixes(const Shape *root)
{
    KeyMap *seen = key_map_create(64);
    List *shapes = list_make1((Shape *) root);
    List *prefixes = NIL;

    for (int next = 0; next < list_length(shapes) && next < MAX_SHAPES_SEARCHED; next++) {
        const Shape *shape = list_nth(shapes, next);
        JValue prefix = pattern_prefix(shape->pattern);

        if (key_map_get(seen, (uintptr_t) shape, jvalue_cstring("")))
            continue;
        key_map_put(seen, (uintptr_t) shape, jvalue_cstring(""), seen);
        if (prefix.length > 0)
            prefixes = lappend(prefixes, jvalue_to_cstring(prefix));
        for (int i = 0; i < shape->field_count && list_length(shapes) < MAX_SHAPES_SEARCHED; i++)
            shapes = lappend(shapes, (Shape *) shape_of_field(shape, i));
        if (shape->types != TYPE_ANY && (shape->types & TYPE_ARRAY))
            shapes = lappend(shapes, (Shape *) shape_of_item(shape, 0));
    }
    return prefixes;
}

static JNode *
mask_string(JValue string, const List *prefixes)
{
    uint32 length = string_prefix_length(string);
    ListCell *cell;

    foreach (cell, prefixes)
        if (jkey_compare(jvalue_cstring(lfirst(cell)), jvalue_string(string.data, length)) == 0)
            return jnode_string(string_mask(string, length));
    return jnode_string(string_mask(string, 0));
}

static JNode *
mask_number(JValue value)
{
    Decimal number = decimal_from(value);
    int whole = number.sign == 0 || number.weight < 0 ? 1 : 4 * number.weight + 1;
    char text[2 * MAX_DIGITS_SHOWN + 2] = {0};

    for (int lead = number.sign != 0 && number.weight >= 0 ? number.digits[0] : 0; lead >= 10;
         lead /= 10)
        whole++;
    whole = Min(whole, MAX_DIGITS_SHOWN);
    memset(text, '9', whole + (number.scale > 0) + Min(number.scale, MAX_DIGITS_SHOWN));
    if (number.scale > 0)
        text[whole] = '.';

    const Jsonb *masked = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text)));

    return jnode_from(jvalue_root(masked));
}

/* Such as {"type": "object"}: the keys are the sender's own, at every depth, and may be people. */
static bool
is_free_form(const Shape *shape)
{
    return shape && shape->field_count == 0 && (shape->types & TYPE_OBJECT) && !shape->closed;
}

/* Where the schema says nothing, one key that is data shows what its neighbours are. */
static bool
has_data_key(JValue object)
{
    JValue key;
    JValue member;

    for (JCursor cursor = jcursor_open(object); jcursor_next_member(&cursor, &key, &member);)
        if (key_is_data(key))
            return true;
    return false;
}

static JNode *mask_value(const Shape *shape, JValue value, const List *prefixes);

static JNode *
mask_object(const Shape *shape, JValue object, const List *prefixes)
{
    JNode *masked = jnode_object();
    bool is_map = shape ? is_free_form(shape) : has_data_key(object);
    bool data_shown = false;
    int strays = 0;
    JValue key;
    JValue member;

    for (JCursor cursor = jcursor_open(object); jcursor_next_member(&cursor, &key, &member);) {
        int field = shape ? shape_find_field(shape, key) : -1;
        const Shape *inner = field >= 0 ? shape_of_field(shape, field) : NULL;

        CHECK_FOR_INTERRUPTS();
        if (field < 0) {
            inner = shape ? shape_of_map_entry(shape, key) : NULL;
            if (!inner && is_map)
                inner = shape;
            if (inner || is_map || key_is_data(key) || reads_as_instruction(key)) {
                if (data_shown)
                    continue;
                data_shown = true;
                key = jvalue_cstring("*");
            } else if (strays++ >= MAX_STRAYS_SHOWN)
                continue;
        }
        jnode_set(masked, key, mask_value(inner, member, prefixes));
    }
    return masked;
}

/* The shape is NULL under a stray key. */
static JNode *
mask_value(const Shape *shape, JValue value, const List *prefixes)
{
    check_stack_depth();
    if (shape && jvalue_is_container(value))
        shape = shape_for(shape, value);
    switch (value.type) {
    case J_STRING:
        return mask_string(value, prefixes);
    case J_NUMBER:
        return mask_number(value);
    case J_FALSE:
    case J_TRUE:
        return jnode_string("<boolean>");
    case J_OBJECT:
        return mask_object(shape, value, prefixes);
    case J_ARRAY: {
        JNode *masked = jnode_array();

        for (uint32 i = 0; i < Min(jvalue_count(value), MAX_ITEMS_SHOWN); i++)
            jnode_append(masked, mask_value(shape ? shape_of_item(shape, i) : NULL,
                                            jvalue_item(value, i), prefixes));
        return masked;
    }
    case J_NULL:
    case J_ABSENT:
        break;
    }
    return jnode_string(NULL);
}

Jsonb *
mask_payload(const Shape *root, JValue payload)
{
    return jnode_to_jsonb(mask_value(root, payload, root ? schema_prefixes(root) : NIL));
}
