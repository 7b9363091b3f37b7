/* The compiled form of a set of rules, shared by the files that build it and that walk it. */
#pragma once

#include "mapping/apply.h"
#include "mapping/convert.h"
#include "mapping/path.h"

typedef struct Place Place;

/* A rule, and what is needed to report it once for each payload. */
typedef struct RuleUse {
    Rule *rule;
    int position; /* in the compiled list */
    uint64 last_run;
} RuleUse;

/* A move that ends in the schema: one rule, the array's move that it implies, or a chain. */
typedef struct Step {
    const Place *from;
    const Place *to;    /* NULL sets the key aside */
    const Place **line; /* the ancestors of `to` by depth, and `to` itself */
    const Conversion *conversion;
    List *uses; /* RuleUse * */
    List *via;  /* Place *: where a chain stops on its way; their rules apply to the subtree too */
    int64 mapping_id;
    bool approved;
    bool converts;
    bool lossless;
    bool is_plain; /* the only move from its place, with no conversion on its way */
    bool nests;    /* `to` lies under `from` */
    bool hoists;   /* `from` lies under `to` */
    bool in_cycle; /* other steps lead from `to` back to `from`: a swap */
    struct Step *next;
} Step;

/* One path that a rule mentions. The payload itself is the one child of a place above it. */
struct Place {
    Place *parent;
    JValue segment;
    int depth; /* 1 for the payload */
    const char *text;

    Place **slots; /* the children by key: open addressing, at most half full */
    uint32 slot_count;
    uint32 child_count;
    uint64 key_lengths; /* a bit for each length modulo 64, which turns most keys away */
    Place *wildcard;

    Step *moves;       /* steps that leave from here */
    Step *conversions; /* steps that keep the path */
    bool has_steps_below;
    bool opens_strings; /* those steps may reach into JSON that a string holds */
    List *declared;     /* while compiling */
};

struct RuleSet {
    Schema *schema;
    Place *top;
    bool rereads_valid;
    uint64 run;
};

#define ROOT_KEY ((JValue) {"", 0, J_STRING})

/* Looks at the ends of a key only: that is quick, and it is where similar keys differ. */
static inline uint32
place_hash(JValue key)
{
    uint64 head = 0;
    uint64 tail = key.length;

    if (key.length >= sizeof(uint64)) {
        memcpy(&head, key.data, sizeof(uint64));
        memcpy(&tail, key.data + key.length - sizeof(uint64), sizeof(uint64));
    } else
        for (uint32 i = 0; i < key.length; i++)
            head = head << 8 | (uint8) key.data[i];

    uint64 mixed = head * UINT64CONST(0x9E3779B97F4A7C15) + tail;

    return (uint32) (((mixed ^ mixed >> 32) * UINT64CONST(0xD6E8FEB86659FD93)) >> 32);
}

/* The slot that holds the key, or the empty one where it belongs. */
static inline Place **
place_slot(const Place *place, JValue key)
{
    for (uint32 i = place_hash(key);; i++) {
        Place **slot = &place->slots[i & (place->slot_count - 1)];

        if (!*slot || jkey_compare((*slot)->segment, key) == 0)
            return slot;
    }
}

static inline Place *
place_child(const Place *place, JValue key)
{
    return (place->key_lengths >> key.length % 64) & 1 ? *place_slot(place, key) : nullptr;
}

/* The shape of a field or of a map's entry, or NULL for a stray key. */
static inline const Shape *
shape_of_key(const Shape *shape, JValue key)
{
    int field = shape_find_field(shape, key);

    return field >= 0 ? shape_of_field(shape, field) : shape_of_map_entry(shape, key);
}
