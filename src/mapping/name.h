/* A key read as words, and how the words of two paths relate. */
#pragma once

#include "mapping/dictionary.h"

constexpr int MAX_NAME_WORDS = 12;
constexpr int MAX_LABEL_SEGMENTS = 6;
constexpr int MAX_UNIT_SYMBOL_BYTES = 5;

typedef struct Word {
    const char *text; /* lower case and singular */
    const Term *term; /* never NULL */
    bool plural;
    bool known; /* a real word, as far as the dictionary can tell */
} Word;

typedef struct Words {
    Word *items;
    int count;
} Words;

typedef struct KeyName {
    const char *spelling; /* without case and separators */
    Words words;          /* with abbreviations written out */
    Words concepts;       /* translated, and with one word for all its synonyms */
    const char *opening;  /* "is", "has" or NULL */
    const char *closing;  /* "at", "on" or NULL */
    char unit_letter; /* the b of Mb or the M of MW, where the key's style does not dictate its case
                       */
    /* A bit for each word and concept with content. A typo leaves its word's bit as it is. */
    uint64 word_bits;
    uint64 concept_bits;
    uint64 all_word_bits; /* also for the words without content */
} KeyName;

/* The dictionary may be NULL, for the built-in words alone. */
extern KeyName *name_read(const Dictionary *dictionary, JValue key);
/* Shares only what lives as long as the dictionary. */
extern KeyName *name_copy(const KeyName *name);

/* The concepts of a sentence, such as a description. */
extern Words text_concepts(const Dictionary *dictionary, JValue text);

/* The letter whose case decides what a symbol of at most MAX_UNIT_SYMBOL_BYTES means, or 0. */
extern char unit_symbol_letter(JValue symbol);
/* See KeyName.unit_letter; 0 when there is none. */
extern char key_unit_letter(JValue key);

/* The words joined by `_`, as the dictionary keeps a phrase. */
extern char *name_as_phrase(JValue key);
extern char *words_as_phrase(const Words *words);

/* Megabits and megabytes, milliwatts and megawatts. */
static inline bool
names_differ_in_unit(const KeyName *a, const KeyName *b)
{
    return a->unit_letter && b->unit_letter && a->unit_letter != b->unit_letter;
}

extern bool words_contain(const Words *words, const char *text);
extern bool name_has_role(const KeyName *name, uint32 roles);
extern bool name_is_all(const KeyName *name, uint32 roles);
extern bool name_is_envelope(const KeyName *name);

/* The keys of a path from some object down to a field. */
typedef struct Label {
    const KeyName *segments[MAX_LABEL_SEGMENTS];
    int count;
} Label;

/* Names of the object that holds both paths, which a key may repeat: customer/customer_id. */
typedef struct Surroundings {
    const KeyName *names[2]; /* each may be NULL */
} Surroundings;

typedef enum Kinship {
    KIN_OPPOSED,   /* net and gross, kilograms and pounds, line 1 and line 2 */
    KIN_DIFFERENT, /* a word is added or replaced that is not known to be neutral */
    KIN_MEANING,   /* the same by the dictionary, apart from what Comparison lists */
    KIN_SAME       /* the same words */
} Kinship;

typedef enum Side {
    SIDE_FROM,
    SIDE_TO
} Side;

/* Arrays are indexed by Side, and hold words that only that side has. */
typedef struct Comparison {
    Kinship kinship;
    double similarity;    /* from 0 to 1; it ranks guesses and is no evidence */
    const char *extra[2]; /* the word that differs, or that is opposed */
    const char *head[2];  /* id, name, date and the like */
    const Term *mild;     /* a word that is neutral for most values */
    const Term *group;    /* the key's parent, taken to only group fields: contact/email */
    const char *currency[2];
    const Unit *unit[2];
    const char *type_word; /* such as `list`, where the names differ in nothing else */
    uint32 extra_roles;    /* of all the words that differ */
    int extra_count;
    bool shares_word;
    bool shares_content; /* more than a word like id or name */
    bool akin;           /* each word that differs has a near synonym on the other side */
    bool plural;         /* one name ends in a plural, the other does not */
    bool reordered;
    bool typo;
    bool cut;       /* a word is only SHORT_PERHAPS for the other's */
    bool ambiguous; /* the key has an abbreviation with several readings: alt, exp */
    bool unit_case; /* the names are opposed by a unit's letter case */
    bool near_miss; /* two words that differ are spelt nearly alike */
    uint32 shared_roles;
    bool bare_content; /* the key is only the `value` of its parent */
} Comparison;

extern Comparison labels_compare(const Label *from, const Label *to, Surroundings surroundings);
extern Comparison names_compare(const KeyName *from, const KeyName *to);

/* amount and refund_amount, id and parent_id: the word that differs is what matters. */
static inline bool
names_mean_another_thing(const Comparison *names)
{
    return names->shares_word && (names->extra_roles & (ROLE_RELATIVE | ROLE_OTHER_QUANTITY));
}

/* A quick test for where pairs are many: whether one name's content may lie within the other's. */
static inline bool
names_may_agree(const KeyName *a, const KeyName *b)
{
    uint64 words = a->word_bits & b->word_bits;
    uint64 concepts = a->concept_bits & b->concept_bits;

    return words == a->word_bits || words == b->word_bits || concepts == a->concept_bits ||
           concepts == b->concept_bits;
}

/* Whether one word is unmistakably the other, misspelt. */
extern bool words_are_typo(const Word *a, const Word *b);

typedef enum Shortening {
    SHORT_NOT,
    SHORT_PERHAPS, /* the word's start, or a few letters that may stand for another: calib, gst */
    SHORT_SURELY   /* the word without its vowels: thrshld */
} Shortening;

/* Whether one is no word of its own, but the other written short. */
extern Shortening word_shortening(const Word *part, const Word *whole);

extern bool words_are_one_slip_apart(const Word *a, const Word *b);

/* Whether both are real and different words, one slip apart: contact and contract. */
extern bool words_are_look_alikes(const Word *a, const Word *b);

/* From 0 to 1: how far one word may be a form, a shortening or a misspelling of the other. */
extern double words_resemblance(const Word *a, const Word *b);
