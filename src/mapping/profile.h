/* What the matcher reads from a profile. */
#pragma once

#include "mapping/matcher.h"

typedef enum Statistic {
    STAT_SEEN,   /* how often the key arrived, null or not */
    STAT_FILLED, /* how often it had a value */
    STAT_STRAY,  /* how often it arrived as a key that the schema does not name */
    STAT_PLACES, /* how many numbers had decimal places */
    STAT_TYPES,  /* TypeBits */
    STAT_FORMS,  /* Forms of strings */
    STAT_MAGNITUDES,
    STAT_OUTLINES, /* a bit for each layout of a string */
    /*
     * The greatest and, inverted, the least of a short hash of the strings' literal prefixes. They
     * agree when there is only one prefix, and many prefixes share a hash, so it tells no text.
     */
    STAT_PREFIX_HIGH,
    STAT_PREFIX_LOW,
    STAT_COUNT
} Statistic;

typedef struct FieldProfile {
    const char *path;
    uint64 statistics[STAT_COUNT];
} FieldProfile;

/* The profile may be NULL. Returns NULL for a path that never arrived. */
extern const FieldProfile *profile_of_path(const Profile *profile, const char *path);

/* Whether nearly every object at the parent's path had a value for the field. */
extern bool profile_usually_filled(const Profile *profile, const char *parent_path,
                                   const char *path);

/* Whether the key is known to have come with the field, and so is not the field. */
extern bool profile_arrived_beside(const Profile *profile, const char *key_path,
                                   const char *field_path);

typedef enum Likeness {
    LIKENESS_FOREIGN, /* unlike anything seen: another kind of text, or another scale */
    LIKENESS_UNUSUAL, /* it breaks a habit that the field has kept so far */
    LIKENESS_UNKNOWN,
    LIKENESS_PLAUSIBLE,
    LIKENESS_TYPICAL
} Likeness;

/* The field may be NULL. */
extern Likeness profile_likeness(const FieldProfile *field, JValue value);

/* How many steps a number lies above (or, if negative, below) the nearest magnitude seen. */
extern int profile_magnitude_gap(const FieldProfile *field, JValue value);

/* Whether the field is firmly known to have decimal places in most of its numbers. */
extern bool profile_expects_places(const FieldProfile *field);

/* Whether every string of the field had one literal prefix, and this value has another. */
extern bool profile_has_other_prefix(const FieldProfile *field, JValue value);

/* Whether every string of the field had one literal prefix, and this value has it too. */
extern bool profile_shares_prefix(const FieldProfile *field, JValue value);
