/* Tells a misspelt word from a different word that is spelt much the same. */
#include "compat.h"

#include "mapping/name.h"

constexpr int MIN_SHORTENING_BYTES = 3;
constexpr int MIN_SKELETON_BYTES = 4;
constexpr int MAX_ACRONYM_BYTES = 4;

typedef enum Slip {
    SLIP_NONE,    /* more than one slip apart */
    SLIP_SWAPPED, /* two neighbouring letters */
    SLIP_DOUBLED, /* a letter twice for once, or once for twice */
    SLIP_DROPPED, /* or added */
    SLIP_VOWEL,   /* one vowel for another */
    SLIP_REPLACED
} Slip;

static bool
is_vowel(char letter)
{
    return letter != '\0' && strchr("aeiou", letter);
}

static bool
is_letters(const char *text)
{
    return text[strspn(text, "abcdefghijklmnopqrstuvwxyz")] == '\0';
}

/* Sets *at to the first place where the words differ. */
static Slip
find_slip(const char *longer, const char *shorter, size_t *at)
{
    size_t surplus = strlen(longer) - strlen(shorter);
    size_t i = 0;

    while (shorter[i] != '\0' && longer[i] == shorter[i])
        i++;
    *at = i;
    if (surplus == 1 && strcmp(longer + i + 1, shorter + i) == 0)
        return i > 0 && longer[i] == longer[i - 1] ? SLIP_DOUBLED : SLIP_DROPPED;
    if (surplus != 0 || longer[i] == '\0')
        return SLIP_NONE;
    if (strcmp(longer + i + 1, shorter + i + 1) == 0)
        return is_vowel(longer[i]) && is_vowel(shorter[i]) ? SLIP_VOWEL : SLIP_REPLACED;
    if (longer[i] == shorter[i + 1] && longer[i + 1] == shorter[i] &&
        strcmp(longer + i + 2, shorter + i + 2) == 0)
        return SLIP_SWAPPED;
    return SLIP_NONE;
}

static Slip
slip_between(const char *a, const char *b, size_t *at)
{
    return strlen(a) >= strlen(b) ? find_slip(a, b, at) : find_slip(b, a, at);
}

/*
 * The key's word must be no known one, or else the field's. No dictionary has every word, so the
 * slips that often turn a word into another real one need longer words, and the first and last
 * letters, where prefixes and endings differ, must stand.
 */
bool
words_are_typo(const Word *a, const Word *b)
{
    const Word *real = a->known ? a : b;
    const Word *other = a->known ? b : a;
    size_t length = strlen(real->text);
    size_t at;

    if ((a->known && b->known) || (real->term->roles & ROLE_ABBREVIATION) || real->term->unit ||
        !is_letters(a->text) || !is_letters(b->text))
        return false;

    /* The s of a misspelt diagnosis was taken for a plural's. */
    const char *written =
        real->text[length - 1] == 's' && other->plural ? psprintf("%ss", other->text) : other->text;
    Slip slip = slip_between(real->text, written, &at);
    bool inside = at > 0 && at + 1 < Max(length, strlen(written));

    /* A word that is unknown, or known only by its ending as baiting is, has unknown neighbours. */
    if (real->term->text[0] == '\0')
        return inside && (slip == SLIP_DROPPED
                              ? length >= 10 && is_vowel(real->text[at]) && strlen(written) < length
                              : (slip == SLIP_SWAPPED || slip == SLIP_DOUBLED) && length >= 8);
    switch (slip) {
    case SLIP_SWAPPED:
        return at > 0 && length >= 4 + (size_t) !(real->term->roles & ROLE_GENERIC);
    case SLIP_DOUBLED:
        return length >= 5;
    case SLIP_DROPPED:
        return inside && length >= (strlen(written) < length ? 6 : 8);
    case SLIP_VOWEL:
        return inside && length >= 8;
    case SLIP_REPLACED:
    case SLIP_NONE:
        break;
    }
    return false;
}

/* Whether the letters are the word's, less its vowels and the doubles of its consonants. */
static bool
is_skeleton(const char *letters, const char *word)
{
    if (*letters++ != *word++)
        return false;
    for (; *word; word++)
        if (*word == *letters && !is_vowel(*word))
            letters++;
        else if (!is_vowel(*word) && *word != 'y' && *word != word[-1])
            return false;
    return *letters == '\0';
}

Shortening
word_shortening(const Word *part, const Word *whole)
{
    const char *letters = part->text;
    size_t length = strlen(letters);
    /* More must be missing from a word that the dictionary does not have. */
    size_t missing = whole->term->text[0] == '\0' ? 3 : 2;

    if (part->known || whole->term->unit || length < MIN_SHORTENING_BYTES ||
        length + missing > strlen(whole->text) || !is_letters(letters))
        return SHORT_NOT;
    /* Three letters are often an acronym: gst is a tax, and no guest. */
    if (is_skeleton(letters, whole->text))
        return length < MIN_SKELETON_BYTES ? SHORT_PERHAPS : SHORT_SURELY;
    return strncmp(letters, whole->text, length) == 0 ? SHORT_PERHAPS : SHORT_NOT;
}

bool
words_are_one_slip_apart(const Word *a, const Word *b)
{
    size_t at;

    return slip_between(a->text, b->text, &at) != SLIP_NONE;
}

bool
words_are_look_alikes(const Word *a, const Word *b)
{
    size_t at;

    /* One letter makes another acronym: cpc and cpm, eta and etd. */
    if (!a->known && !b->known && strlen(a->text) <= MAX_ACRONYM_BYTES)
        return slip_between(a->text, b->text, &at) >= SLIP_VOWEL;
    if (a->term->text[0] == '\0' || b->term->text[0] == '\0' || strlen(a->text) < 5 ||
        terms_related(a->term, b->term))
        return false;

    Slip slip = slip_between(a->text, b->text, &at);

    /* Another last letter may make another form of the same word: spend, spent. */
    return slip != SLIP_NONE && at + 1 < Max(strlen(a->text), strlen(b->text));
}

static bool
is_shortening(const Word *part, const Word *whole)
{
    const char *next = whole->text;

    if ((part->known && !(part->term->roles & ROLE_ABBREVIATION)) || strlen(part->text) < 2 ||
        part->text[0] != next[0])
        return false;
    for (const char *letter = part->text; *letter; letter++, next++)
        if (!(next = strchr(next, *letter)))
            return false;
    return true;
}

double
words_resemblance(const Word *a, const Word *b)
{
    size_t shorter = Min(strlen(a->text), strlen(b->text));
    size_t common;

    if (!is_letters(a->text) || !is_letters(b->text))
        return 0;

    Slip slip = slip_between(a->text, b->text, &common);

    if (slip != SLIP_NONE && shorter >= 4 && !(a->known && b->known))
        return 0.8;
    if (common >= 4 && common + 1 + common / 3 >= shorter)
        return 0.7;
    if (is_shortening(a, b) || is_shortening(b, a))
        return 0.65;
    if (shorter >= 4 && (strstr(a->text, b->text) || strstr(b->text, a->text)))
        return 0.5;
    return 0;
}
