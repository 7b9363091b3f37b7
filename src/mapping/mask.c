/* Shows a payload's structure with nothing of its values but their shapes. */
#include "compat.h"

#include "json/build.h"
#include "json/decimal.h"
#include "mapping/key_map.h"
#include "mapping/matcher.h"
#include "mapping/name.h"
#include "mapping/value_form.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"

constexpr int MAX_ITEMS_SHOWN = 3;
constexpr int MAX_STRAYS_SHOWN = 200;
constexpr int MAX_SHAPES_SEARCHED = 1000;
constexpr int MAX_DIGITS_SHOWN = 20;

typedef struct MapField {
    const KeyName *name;
    const Shape *shape;
} MapField;

typedef struct Masking {
    List *prefixes;      /* of the schema's patterns: the schema shows them, so a mask may too */
    List *map_fields;    /* MapField *, from anywhere in the schema */
    KeyMap *field_names; /* likewise */
    KeyMap *data_keys;   /* that have been hidden so far */
} Masking;

/* Such as {"type": "object"}: the keys are the sender's own, at every depth, and may be people. */
static bool
is_free_form(const Shape *shape)
{
    return shape && shape->field_count == 0 && (shape->types & TYPE_OBJECT) &&
           (!shape->closed || shape_of_any_entry(shape));
}

static bool
holds_maps(const Shape *shape)
{
    if (shape->types != TYPE_ANY && (shape->types & TYPE_ARRAY))
        shape = shape_of_item(shape, 0);
    return shape_of_any_entry(shape) || (shape->types != TYPE_ANY && is_free_form(shape));
}

static void
note_field(Masking *masking, JValue name, const Shape *shape)
{
    key_map_put(masking->field_names, 0, name, masking);
    if (!holds_maps(shape))
        return;

    MapField *field = palloc(sizeof(MapField));

    *field = (MapField){name_read(nullptr, name), shape};
    masking->map_fields = lappend(masking->map_fields, field);
}

static Masking *
masking_for(const Shape *root)
{
    Masking *masking = palloc(sizeof(Masking));
    KeyMap *seen = key_map_create(64);
    List *shapes = root ? list_make1((Shape *) root) : NIL;

    *masking = (Masking){.field_names = key_map_create(64), .data_keys = key_map_create(16)};
    for (int next = 0; next < list_length(shapes) && next < MAX_SHAPES_SEARCHED; next++) {
        const Shape *shape = list_nth(shapes, next);
        JValue prefix = pattern_prefix(shape->pattern);

        if (key_map_get(seen, (uintptr_t) shape, jvalue_cstring("")))
            continue;
        key_map_put(seen, (uintptr_t) shape, jvalue_cstring(""), seen);
        if (prefix.length > 0)
            masking->prefixes = lappend(masking->prefixes, jvalue_to_cstring(prefix));
        for (int i = 0; i < shape->field_count && list_length(shapes) < MAX_SHAPES_SEARCHED; i++) {
            shapes = lappend(shapes, (Shape *) shape_of_field(shape, i));
            note_field(masking, shape->fields[i].name, llast(shapes));
        }
        if (shape->types != TYPE_ANY && (shape->types & TYPE_ARRAY))
            shapes = lappend(shapes, (Shape *) shape_of_item(shape, 0));
    }
    return masking;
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
    char text[2 * MAX_DIGITS_SHOWN + 2] = {};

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

/* Whether it is an object, or a list of them, of whose keys the schema knows fewer than half. */
static bool
has_foreign_keys(JValue value, const Masking *masking)
{
    uint32 known = 0;
    JValue key;
    JValue member;

    if (value.type == J_ARRAY && jvalue_count(value) > 0)
        value = jvalue_item(value, 0);
    if (value.type != J_OBJECT)
        return false;
    for (JCursor cursor = jcursor_open(value); jcursor_next_member(&cursor, &key, &member);)
        known += key_map_get(masking->field_names, 0, key) != nullptr;
    return known * 2 < jvalue_count(value);
}

/* The shape of the map that a stray key may be the new name of, or NULL. */
static const Shape *
map_in_disguise(const Shape *parent, JValue object, JValue key, const Masking *masking)
{
    const KeyName *name = name_read(nullptr, key);
    ListCell *cell;

    foreach (cell, masking->map_fields) {
        const MapField *field = lfirst(cell);
        Comparison names = names_compare(name, field->name);

        if (names.kinship >= KIN_MEANING || names.shares_content)
            return field->shape;
    }
    for (int i = 0; parent && i < parent->field_count; i++)
        if (parent->fields[i].required && holds_maps(shape_of_field(parent, i)) &&
            jvalue_member(object, parent->fields[i].name).type == J_ABSENT)
            return shape_of_field(parent, i);
    return nullptr;
}

static JNode *mask_value(const Shape *shape, JValue value, Masking *masking);

static JNode *
mask_object(const Shape *shape, JValue object, Masking *masking)
{
    JNode *masked = jnode_object();
    bool is_map = shape ? is_free_form(shape) : has_data_key(object);
    bool data_shown = false;
    int strays = 0;
    JValue key;
    JValue member;

    for (JCursor cursor = jcursor_open(object); jcursor_next_member(&cursor, &key, &member);) {
        int field = shape ? shape_find_field(shape, key) : -1;
        const Shape *inner = field >= 0 ? shape_of_field(shape, field) : nullptr;

        CHECK_FOR_INTERRUPTS();
        if (field < 0) {
            inner = shape ? shape_of_map_entry(shape, key) : nullptr;
            if (!inner && is_map)
                inner = shape;
            if (inner || is_map || key_is_data(key) || reads_as_instruction(key) ||
                key_map_get(masking->data_keys, 0, key)) {
                if (!key_map_get(masking->field_names, 0, key))
                    key_map_put(masking->data_keys, 0, key, masking);
                if (data_shown)
                    continue;
                data_shown = true;
                key = jvalue_cstring("*");
            } else if (strays++ >= MAX_STRAYS_SHOWN)
                continue;
            else if (has_foreign_keys(member, masking))
                inner = map_in_disguise(shape, object, key, masking);
        }
        jnode_set(masked, key, mask_value(inner, member, masking));
    }
    return masked;
}

/* The shape is NULL under a stray key. */
static JNode *
mask_value(const Shape *shape, JValue value, Masking *masking)
{
    check_stack_depth();
    if (shape && jvalue_is_container(value))
        shape = shape_for(shape, value);
    switch (value.type) {
    case J_STRING:
        return mask_string(value, masking->prefixes);
    case J_NUMBER:
        return mask_number(value);
    case J_FALSE:
    case J_TRUE:
        return jnode_string("<boolean>");
    case J_OBJECT:
        return mask_object(shape, value, masking);
    case J_ARRAY: {
        JNode *masked = jnode_array();

        for (uint32 i = 0; i < Min(jvalue_count(value), MAX_ITEMS_SHOWN); i++)
            jnode_append(masked, mask_value(shape ? shape_of_item(shape, i) : nullptr,
                                            jvalue_item(value, i), masking));
        return masked;
    }
    case J_NULL:
    case J_ABSENT:
        break;
    }
    return jnode_string(nullptr);
}

Jsonb *
mask_payload(const Shape *root, JValue payload)
{
    return jnode_to_jsonb(mask_value(root, payload, masking_for(root)));
}

MaskedRepair
mask_repair(const Shape *root, JValue before, JValue after)
{
    Masking *masking = masking_for(root);
    /* This one first: once a key is in its place, the schema tells whether it is data. */
    Jsonb *masked_after = jnode_to_jsonb(mask_value(root, after, masking));

    return (MaskedRepair){jnode_to_jsonb(mask_value(root, before, masking)), masked_after};
}
