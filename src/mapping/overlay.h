/*
 * Lays payloads over a schema: the places at which they have values, the slots that the schema
 * offers, and which place fills which slot. A link fills more slots, and so uncovers more places.
 */
#pragma once

#include "mapping/convert.h"
#include "mapping/matcher_state.h"

typedef struct Link Link;
typedef struct Place Place;
typedef struct Slot Slot;

typedef struct Sighting {
    JValue value;
    JValue parent;
    JValue scope; /* the array item, map entry or payload that the value belongs to */
    JValue payload;
} Sighting;

/* A path of the payloads. */
struct Place {
    Place *parent;
    Place *scope; /* the nearest wildcard at or above it, or the root */
    JValue key;   /* SEGMENT_WILDCARD for items, map entries and keys that are data */
    const char *path;
    List *children;
    uint64 children_scope; /* in Overlay.index */
    Sighting *sightings;   /* not all, when there are very many */
    int sighting_count;
    uint32 types;
    Slot *slot; /* that it fills; NULL for a stray and what is under one */
    Link *link;
    const Conversion *opener;  /* its children are those of its converted value */
    const Shape *parent_shape; /* set for a stray whose parent fills a slot */
    bool misfit;               /* its slot does not accept some value */
    bool shadowed;             /* another branch of a union has a field of this name */
    bool holds_link;           /* a link starts somewhere under it */
    bool contested;            /* it has a field's name, but a value that cannot go there */
    bool discarded;            /* the subtree was walked again, under a link */
};

/* A path of the schema. */
struct Slot {
    Slot *parent;
    Slot *scope;
    JValue key;
    const char *path;
    List *shapes;   /* more than one when the payloads take different branches of a union */
    List *expanded; /* the shapes whose fields are among its children */
    List *children;
    List *places;
    const KeyName *subject; /* what the payloads' keys show the record to be, or NULL */
    bool required;
    bool spelling_indexed;
    bool dissolved; /* the payloads have its fields in place of it */
    bool claimed;   /* by a contested place */
};

typedef struct Overlay {
    Matcher *matcher;
    bool in_load; /* only what is certain is looked for */
    KeyMap *index;
    uint64 last_scope;
    Place *root;
    List *places; /* parents come before their children */
    List *slots;
    List *links;
    List *withheld; /* Links that are not offered, and only explain why */
    int stray_count;
    int comparisons;
    bool overflowed;
} Overlay;

/* The payloads are JValue pointers. Allocates in the current context, as does all that follows. */
extern Overlay *overlay_create(Matcher *matcher, const List *payloads, bool in_load);

/* Counts one comparison of two names. False, and the overlay overflows, once they are too many. */
extern bool overlay_may_compare(Overlay *overlay);

/* Lets a place fill a slot. The conversion is NULL unless it turns the values into containers. */
extern void overlay_fill(Overlay *overlay, Place *place, Slot *slot, const Conversion *opener);
extern void overlay_vacate(Place *place);

/* The places that may move, and the slots that may take one, also inside absent objects. */
extern List *overlay_sources(const Overlay *overlay);
extern List *overlay_targets(Overlay *overlay);

/* NULL when there is none. Slots are added as needed. */
extern Slot *overlay_slot_at(Overlay *overlay, const char *text);
extern Slot *slot_child(const Overlay *overlay, const Slot *parent, JValue key);
/* The one child whose name is the key apart from case and separators. */
extern Slot *slot_child_spelt(Overlay *overlay, Slot *parent, JValue key);

extern uint32 slot_types(const Slot *slot);
extern bool slot_accepts(const Slot *slot, JValue value);
/* Whether a payload is invalid without it. */
extern bool slot_is_needed(const Slot *slot);
/* Whether some object of the payloads has no value for it. */
extern bool slot_is_lacking(const Slot *slot);

/* The nearest place above that fills a slot. */
extern Place *place_anchor(const Place *place);
/* Where the place ends up, if only the links that there are now move it. */
extern const char *place_destination(const Place *place);
extern bool place_is_source(const Place *place);
/* By a link of its own, or with an object above it. */
extern bool place_is_moved(const Place *place);
/* Its first value that is not null, or a null. */
extern JValue place_example(const Place *place);
/* Its value within an item, entry or payload of its scope. */
extern JValue place_value_in(const Place *place, JValue scope);

typedef enum Occupancy {
    OCCUPANCY_FREE,
    OCCUPANCY_EQUAL, /* taken, always by the same value */
    OCCUPANCY_CONFLICT
} Occupancy;

/* What the slot holds wherever the place has a value. *occupant is set unless it is free. */
extern Occupancy slot_occupancy(const Slot *slot, const Place *place, Place **occupant);
