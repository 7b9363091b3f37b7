/*
 * What a schema expects at one place in a payload, seen through $ref, allOf, anyOf and oneOf.
 * Shapes are built when first asked for and live as long as their schema, so their addresses can
 * key a cache. A recursive schema gives a cyclic graph of shapes.
 */
#pragma once

#include "schema/schema.h"

typedef enum TypeBits {
    TYPE_NULL = 1 << 0,
    TYPE_BOOLEAN = 1 << 1,
    TYPE_INTEGER = 1 << 2,
    TYPE_FRACTION = 1 << 3,
    TYPE_STRING = 1 << 4,
    TYPE_ARRAY = 1 << 5,
    TYPE_OBJECT = 1 << 6,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = (1 << 7) - 1
} TypeBits;

typedef struct Shape Shape;

typedef struct Field {
    JValue name;
    bool required;
} Field;

/* For a union, the facts that hold over all its branches; shape_for() narrows them. */
struct Shape {
    uint32 types;      /* TypeBits */
    uint32 open_types; /* those for which it matters what shape_for() settles on */
    Field *fields;     /* every key that the schema names here, in jsonb's key order */
    int field_count;
    bool closed;     /* other keys are forbidden, except those that match a patternProperties */
    JValue *allowed; /* the values of enum or const; none means any */
    int allowed_count;
    const char *pattern; /* this and the three below may be NULL */
    const char *format;
    const char *title;
    const char *description;
};

/* The one TypeBits of a value. */
extern uint32 shape_type_of(JValue value);

extern const Shape *shape_root(Schema *schema);

/*
 * The shape with its unions settled for this value, valid or not: the branch that was meant, by
 * type, by discriminator, or by the best fit of keys. Returns its argument when nothing is open.
 */
extern const Shape *shape_for(const Shape *shape, JValue value);

/* The field's place in shape->fields, or -1. */
extern int shape_find_field(const Shape *shape, JValue key);
extern const Shape *shape_of_field(const Shape *shape, int field);

/*
 * The shape that patternProperties, or an additionalProperties that constrains values, gives a
 * key that is no field: such an object is a map and its keys are data. NULL for a stray key.
 */
extern const Shape *shape_of_map_entry(const Shape *shape, JValue key);

/* What the entries of a map may be, whatever their keys. NULL for an object that is no map. */
extern const Shape *shape_of_any_entry(const Shape *shape);

/* Never NULL: without `items`, a shape that accepts anything. */
extern const Shape *shape_of_item(const Shape *shape, uint32 index);

/* Whether the value is valid at this place. */
extern bool shape_accepts(const Shape *shape, JValue value);
