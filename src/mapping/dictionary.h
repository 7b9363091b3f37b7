/* What is known of single words and short phrases: the built-in vocabulary and the users' terms. */
#pragma once

#include "mapping/matcher.h"

constexpr int MAX_TERM_READINGS = 3;
constexpr int MAX_TERM_GROUPS = 6;

typedef enum Role {
    ROLE_FILLER = 1 << 0,    /* grammar, not a word of the name: date_of_birth */
    ROLE_NEUTRAL = 1 << 1,   /* adds nothing anywhere, by a user's word */
    ROLE_MILD = 1 << 2,      /* adds nothing at the end of a name: room_number */
    ROLE_HEAD = 1 << 3,      /* says what form a thing is given in: its id, its name, its date */
    ROLE_MOVABLE = 1 << 4,   /* means the same before and after: total_tax, tax_total */
    ROLE_ENVELOPE = 1 << 5,  /* names a wrapper around a whole record */
    ROLE_GROUPING = 1 << 6,  /* names an object that only groups fields: address, totals */
    ROLE_GENERIC = 1 << 7,   /* any object may have a field of this name */
    ROLE_RELATIVE = 1 << 8,  /* points to another record or another time */
    ROLE_QUALIFIER = 1 << 9, /* makes it another quantity */
    ROLE_NEGATION = 1 << 10,
    ROLE_MONEY = 1 << 11,
    ROLE_DURATION = 1 << 12,
    ROLE_MOMENT = 1 << 13,
    ROLE_MEASURE = 1 << 14, /* names a field that says how to read the number beside it */
    ROLE_CURRENCY = 1 << 15,
    ROLE_FOREIGN = 1 << 16,
    ROLE_ABBREVIATION = 1 << 17,
    ROLE_MILD_PREFIX = 1 << 18,    /* adds nothing before a word with content: contact_phone */
    ROLE_ENVELOPES = 1 << 19,      /* an envelope in the plural */
    ROLE_TYPE = 1 << 20,           /* names a JSON type: id_str, tag_list */
    ROLE_MEMBERS = 1 << 21,        /* in the plural, the content of a list */
    ROLE_OPENING = 1 << 22,        /* grammar at the start of a name: is_active */
    ROLE_CLOSING = 1 << 23,        /* grammar after a verb: created_at */
    ROLE_FORM = 1 << 24,           /* may name the form that a field has anyway: avatar_url */
    ROLE_OTHER_QUANTITY = 1 << 25, /* a qualifier that no mere rename adds or drops */
    ROLE_ASIDE = 1 << 26,          /* groups what is said about a record: settings/temperature */
    ROLE_CALENDAR = 1 << 27,       /* a point in the singular, a span in the plural */
    ROLE_SUM = 1 << 28,            /* always an amount, where a tax or a discount may be a rate */
    ROLE_DOCUMENT = 1 << 29        /* a thing that has items of its own */
} Role;

typedef struct Unit {
    const char *name;
    const char *family; /* units of one family share this pointer */
    int power;          /* of ten, against the family's base unit */
} Unit;

/* A term's place in the groups of related or of contrasting words. */
typedef struct Memberships {
    int16 group[MAX_TERM_GROUPS];
    int16 member[MAX_TERM_GROUPS];
    int count;
} Memberships;

/* The words of a phrase are joined by `_`. */
typedef struct Term {
    const char *text;
    uint32 roles;
    const char *readings[MAX_TERM_READINGS]; /* what it abbreviates */
    int reading_count;
    const char *meaning; /* the word or phrase that stands for all its synonyms, or NULL */
    const Unit *unit;
    Memberships related;
    Memberships contrasts;
} Term;

/* NULL for an unknown word. */
extern const Term *dictionary_find(const Dictionary *dictionary, JValue text);

extern bool terms_related(const Term *a, const Term *b);
extern bool terms_contrast(const Term *a, const Term *b);
