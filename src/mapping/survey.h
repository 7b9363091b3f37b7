/* Compares a payload with its schema's Shape: what is missing, what misfits, and the stray keys. */
#pragma once

#include "mapping/matcher.h"

typedef enum FindingKind {
    FINDING_MISSING,
    FINDING_MISFIT,
    FINDING_STRAY,
    FINDING_KIND_COUNT
} FindingKind;

/* Values that the same conversions may apply to. */
typedef enum ValueClass {
    CLASS_ABSENT,
    CLASS_NULL,
    CLASS_BOOLEAN,
    CLASS_NUMBER,
    CLASS_ARRAY,
    CLASS_OBJECT,
    CLASS_DIGIT_TEXT,
    CLASS_JSON_TEXT,
    CLASS_CAPITAL_TEXT,
    CLASS_OTHER_TEXT,
    VALUE_CLASS_COUNT
} ValueClass;

/* How the matcher has fared with one finding; see discovery.c. */
typedef struct Tally {
    uint8 seen;
    uint8 stuck;
} Tally;

/* A path at which something was found, built once. It holds what is remembered of that path. */
typedef struct Spot {
    struct Spot *parent;
    JValue key;
    const char *path; /* with `*` for indexes and map keys, but a stray key as it is */
    uint64 hash;      /* of the path */
    uint64 found_in[FINDING_KIND_COUNT]; /* the last survey that found it so */

    /* For the healer. */
    uint64 marks[FINDING_KIND_COUNT];
    Tally tallies[VALUE_CLASS_COUNT];
    struct StrayNote *note;
} Spot;

typedef struct Finding {
    FindingKind kind;
    Spot *spot;
    JValue value;
    /* The rest is for a stray key. */
    const Shape *parent_shape;
    JValue parent;
    uint32 index;
    /* For the healer to say. */
    bool is_harmless; /* no symptom: it may stay, or be set aside */
    bool is_settled;  /* nor is it of interest to the matcher */
} Finding;

typedef struct Survey {
    /* In the payload's order. Each stray key has one; other findings have one for each path. */
    Finding *findings;
    int count;
    int fault_count; /* those that are not stray keys */
    bool has_too_many_strays;
    uint64 layout; /* a hash of which fields are filled in */
} Survey;

/* The Spots of one schema. It grows in the context in which it was made. */
typedef struct Atlas Atlas;

extern Atlas *atlas_create(void);
/* The segment is a key or SEGMENT_WILDCARD. */
extern Spot *atlas_child(Atlas *atlas, Spot *parent, JValue segment);

/* A payload that is known to be valid is only searched for stray keys. */
extern Survey survey_payload(Atlas *atlas, const Shape *root, JValue payload, bool is_valid);

extern ValueClass value_class(JValue value);

/* The payload without the keys that the survey of it found where the schema forbids them. */
extern Jsonb *survey_drop_forbidden(const Survey *survey, JValue payload);

static inline bool
finding_is_forbidden(const Finding *finding)
{
    return finding->kind == FINDING_STRAY && finding->parent_shape->closed;
}

static inline uint64
hash_mix(uint64 hash, uint64 more)
{
    hash = (hash ^ more) * UINT64CONST(0x9E3779B97F4A7C15) + more;
    return hash ^ hash >> 29;
}
