/* Whether a place's values can fill a slot, through which conversion, and how well. */
#pragma once

#include "mapping/overlay.h"

typedef struct Fit {
    const char *convert; /* NULL when the values do not fit */
    const Conversion *conversion;
    const char *problem; /* why not, where a reviewer would want to know */
    Likeness likeness;   /* of the converted values to the profile: the median */
    bool lacks_places;   /* the field's numbers have decimal places, and none of these has */
    bool other_prefix;   /* the field's strings have one literal prefix, and these have others */
    JValue example;      /* a converted value */
} Fit;

/* Through the given conversion. Containers fit by their type: their insides are matched later. */
extern Fit fit_through(Overlay *overlay, const Place *place, const Slot *slot, const char *convert);

/* As they are, or through a lossless conversion. */
extern Fit fit_lossless(Overlay *overlay, const Place *place, const Slot *slot);

/* The likeliest reading, which may be through a conversion that a person must approve. */
extern Fit fit_best(Overlay *overlay, const Place *place, const Slot *slot,
                    const Comparison *names);

/* A table of enum values, for words that mean one of the slot's values; else NULL. */
extern const char *propose_enum_table(Matcher *matcher, const Place *place, const Slot *slot);

typedef enum Peculiarity {
    PECULIAR_NOT,
    PECULIAR_ENUM,
    PECULIAR_PATTERN, /* a literal prefix that the schema states */
    PECULIAR_PREFIX,  /* one that the profile has learned */
    PECULIAR_KEYS     /* the keys of an object, or of an array's items */
} Peculiarity;

/* What about a scalar points to this field rather than to fields in general. */
extern Peculiarity value_peculiarity(const Shape *shape, const FieldProfile *field, JValue value);
/* Whether any value could be peculiar to the field. */
extern bool field_has_peculiarity(const Shape *shape, const FieldProfile *field);

typedef struct Overlap {
    int same;     /* keys that are fields, in the same words */
    double share; /* of the keys and required fields, those that have a counterpart */
} Overlap;

/* How the keys of an object, or of an array's first item, match the fields of a shape. */
extern Overlap structure_overlap(Matcher *matcher, JValue value, const Shape *shape);
