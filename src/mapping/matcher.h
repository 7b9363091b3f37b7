/* Infers rules from names, structure and values, and weighs the evidence for each. */
#pragma once

#include "mapping/rule.h"
#include "schema/shape.h"

typedef struct Dictionary Dictionary;
typedef struct Profile Profile;
typedef struct Matcher Matcher;

typedef enum Risk {
    RISK_LOW,
    RISK_MEDIUM,
    RISK_HIGH
} Risk;

/* All that is known of one schema, apart from its active rules. */
typedef struct Knowledge {
    Schema *schema;
    Dictionary *dictionary;
    Profile *profile;
    List *banned; /* Rules that a person rejected or revoked: never offered again */
    Risk risk;
    bool coerce; /* lossless conversions may be found without a person */
} Knowledge;

/*
 * The built-in words and the users' own: an array of {"term", "meaning", "kind"} or JVALUE_ABSENT,
 * kind being abbreviation, synonym or neutral (which has no meaning). Cheap: one per schema.
 */
extern Dictionary *dictionary_create(JValue own_terms);

/* A profile holds types, shapes, magnitudes, fill rates and which keys arrive together. */
extern Profile *profile_create(void);
extern void profile_observe(Profile *profile, const Shape *root, JValue accepted);
/* Adds a stored profile. Profiles are sums, so parts can be stored apart and added in any order. */
extern void profile_add(Profile *profile, JValue stored);
extern Jsonb *profile_to_jsonb(const Profile *profile);
extern int64 profile_payloads(const Profile *profile);

/* Like a healer, a matcher keeps to the memory context in which it was made. */
extern Matcher *matcher_create(const Knowledge *knowledge);

/*
 * In the load: the Rules that are certain for this payload, moves and lossless conversions.
 * Sets *limit to the name of one that kept it from seeing the whole payload.
 */
extern List *matcher_certain_rules(Matcher *matcher, JValue payload, const char **limit);

/* A key that the schema does not name, in an object of the payload. */
typedef struct Stray {
    const char *parent_path; /* with `*` for array indexes and map keys */
    const Shape *parent_shape;
    JValue parent;
    JValue key;
    JValue value;
} Stray;

typedef enum Suspicion {
    STRAY_UNRELATED,  /* may be set aside, where the schema forbids it */
    STRAY_RIVAL,      /* allowed, but it has a filled field's words and another value */
    STRAY_SUSPECT,    /* may be an absent or null field under a new name */
    STRAY_INSTRUCTION /* reads as an instruction */
} Suspicion;

/* Runs for every stray key of every row, so it remembers what it has worked out. */
extern Suspicion matcher_judge_stray(Matcher *matcher, JValue payload, const Stray *stray);

/* The path of a field beside a stray that has its words and another value, or NULL. */
extern char *matcher_contested_field(Matcher *matcher, JValue payload, const Stray *stray);

/* Whether a key is itself data (an email, an id, a date), which must never be shown. */
extern bool key_is_data(JValue key);

/* What a model said of the drift. */
typedef struct Opinion {
    List *rules;
    bool repairable;
    bool requires_human_review;
    double confidence;
} Opinion;

typedef struct Proposal {
    List *rules; /* NIL when there is nothing to offer */
    /* For each rule {"from", "to", "convert", "for": [text], "against": [text]}; no values. */
    Jsonb *evidence;
    bool proven;    /* every rule has its witnesses and no veto: it may go live at this risk */
    bool ask_model; /* a model's opinion could add a rule or a witness */
} Proposal;

/*
 * In the worker: the best mapping for the samples of one drift (a List of Jsonb *, as the active
 * rules leave them). The opinion may be NULL. The caller still checks that it heals them.
 */
extern Proposal matcher_propose(Matcher *matcher, const List *samples, const Opinion *opinion);

/* The payload with each value replaced by its shape ("C-999999") and data keys masked. */
extern Jsonb *mask_payload(const Shape *root, JValue payload);

typedef struct MaskedRepair {
    Jsonb *before;
    Jsonb *after;
} MaskedRepair;

/* The same for both sides of a repair. A key that is data after it is hidden before it too. */
extern MaskedRepair mask_repair(const Shape *root, JValue before, JValue after);
