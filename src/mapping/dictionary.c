/* Indexes the vocabulary once per backend, and lays a schema's own terms over it. */
#include "compat.h"

#include "mapping/dictionary.h"
#include "mapping/key_map.h"
#include "mapping/name.h"
#include "mapping/vocabulary.h"
#include "utils/memutils.h"

constexpr int EXPECTED_TERMS = 6000;

struct Dictionary {
    KeyMap *own; /* NULL without terms of the user's */
};

/* One word of a vocabulary's entry. */
typedef struct Listing {
    char *text;
    const char *heading; /* what stands before the entry's colon */
    int16 entry;
    int16 member;
} Listing;

typedef void (*ListingReader)(Term *term, const Listing *listing);

static KeyMap *built_in;

static const struct {
    const char *name;
    uint32 role;
} role_names[] = {
    {"filler", ROLE_FILLER},
    {"mild", ROLE_MILD},
    {"head", ROLE_HEAD},
    {"movable", ROLE_MOVABLE},
    {"envelope", ROLE_ENVELOPE},
    {"grouping", ROLE_GROUPING},
    {"generic", ROLE_GENERIC},
    {"relative", ROLE_RELATIVE},
    {"qualifier", ROLE_QUALIFIER},
    {"negation", ROLE_NEGATION},
    {"money", ROLE_MONEY},
    {"duration", ROLE_DURATION},
    {"moment", ROLE_MOMENT},
    {"measure", ROLE_MEASURE},
    {"currency", ROLE_CURRENCY},
    {"mild_prefix", ROLE_MILD_PREFIX},
    {"envelopes", ROLE_ENVELOPES},
    {"type", ROLE_TYPE},
    {"members", ROLE_MEMBERS},
    {"opening", ROLE_OPENING},
    {"closing", ROLE_CLOSING},
    {"form", ROLE_FORM},
    {"calendar", ROLE_CALENDAR},
    {"sum", ROLE_SUM},
    {"document", ROLE_DOCUMENT},
    {"aside", ROLE_GROUPING | ROLE_ASIDE},
    {"other_quantity", ROLE_QUALIFIER | ROLE_OTHER_QUANTITY},
};

static Term *
enter_term(KeyMap *terms, const char *text)
{
    Term *term = key_map_get(terms, 0, jvalue_cstring(text));

    if (!term) {
        term = palloc0(sizeof(Term));
        term->text = text;
        key_map_put(terms, 0, jvalue_cstring(text), term);
    }
    return term;
}

static void
read_abbreviation(Term *term, const Listing *listing)
{
    term->roles |= ROLE_ABBREVIATION;
    if (term->reading_count < MAX_TERM_READINGS)
        term->readings[term->reading_count++] = listing->heading;
}

static void
read_synonym(Term *term, const Listing *listing)
{
    term->meaning = listing->heading;
}

static void
read_translation(Term *term, const Listing *listing)
{
    term->roles |= ROLE_FOREIGN;
    term->meaning = listing->heading;
}

static void
join_group(Memberships *memberships, const Listing *listing)
{
    if (memberships->count < MAX_TERM_GROUPS) {
        memberships->group[memberships->count] = listing->entry;
        memberships->member[memberships->count++] = listing->member;
    }
}

static void
read_related(Term *term, const Listing *listing)
{
    join_group(&term->related, listing);
}

static void
read_contrast(Term *term, const Listing *listing)
{
    join_group(&term->contrasts, listing);
}

static void
read_role(Term *term, const Listing *listing)
{
    for (size_t i = 0; i < lengthof(role_names); i++)
        if (strcmp(role_names[i].name, listing->heading) == 0)
            term->roles |= role_names[i].role;
}

/* The power follows the unit's name, where index_vocabulary() has cut the text at the `=`. */
static void
read_unit(Term *term, const Listing *listing)
{
    Unit *unit = palloc(sizeof(Unit));
    const char *power = listing->text + strlen(listing->text) + 1;

    *unit = (Unit){term->text, listing->heading, (int) strtol(power, nullptr, 10)};
    term->unit = unit;
}

static void
index_vocabulary(KeyMap *terms, const char *vocabulary, ListingReader read)
{
    Listing listing = {.heading = ""};

    for (char *next = pstrdup(vocabulary); *next;) {
        listing.text = next;
        next += strcspn(next, " :;/");

        char separator = *next;

        *next++ = '\0';
        listing.text[strcspn(listing.text, "=")] = '\0';
        if (listing.text[0] == '\0')
            continue;

        Term *term = enter_term(terms, listing.text);

        if (separator == ':')
            listing.heading = listing.text;
        else if (read)
            read(term, &listing);
        if (separator == ';')
            listing.entry++;
        if (separator != '/')
            listing.member++;
    }
}

static void
index_built_in_words(void)
{
    /* An error on the way takes the half-built index with the caller's context. */
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal vocabulary", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    KeyMap *terms = key_map_create(EXPECTED_TERMS);

    index_vocabulary(terms, vocabulary_abbreviations, read_abbreviation);
    index_vocabulary(terms, vocabulary_synonyms, read_synonym);
    index_vocabulary(terms, vocabulary_translations, read_translation);
    index_vocabulary(terms, vocabulary_related, read_related);
    index_vocabulary(terms, vocabulary_contrasts, read_contrast);
    index_vocabulary(terms, vocabulary_roles, read_role);
    index_vocabulary(terms, vocabulary_units, read_unit);
    index_vocabulary(terms, vocabulary_plain_words, nullptr);
    MemoryContextSwitchTo(caller);
    MemoryContextSetParent(context, TopMemoryContext);
    built_in = terms;
}

const Term *
dictionary_find(const Dictionary *dictionary, JValue text)
{
    const Term *term = nullptr;

    if (dictionary && dictionary->own)
        term = key_map_get(dictionary->own, 0, text);
    if (term)
        return term;
    if (unlikely(!built_in))
        index_built_in_words();
    return key_map_get(built_in, 0, text);
}

/* The user's word on a term replaces whatever the term stood for. */
static void
add_own_term(Dictionary *dictionary, const char *text, const char *meaning, const char *kind)
{
    Term *term = enter_term(dictionary->own, text);
    const Term *known = dictionary_find(nullptr, jvalue_cstring(text));

    if (known)
        *term = *known;
    term->reading_count = 0;
    term->meaning = nullptr;
    if (strcmp(kind, "neutral") == 0)
        term->roles = ROLE_NEUTRAL;
    else if (strcmp(kind, "abbreviation") == 0)
        read_abbreviation(term, &(Listing){.heading = meaning});
    else
        term->meaning = meaning;
}

Dictionary *
dictionary_create(JValue own_terms)
{
    Dictionary *dictionary = palloc0(sizeof(Dictionary));
    JValue entry;

    if (own_terms.type != J_ARRAY)
        return dictionary;
    dictionary->own = key_map_create(jvalue_count(own_terms) + 1);
    for (JCursor cursor = jcursor_open(own_terms); jcursor_next_item(&cursor, &entry);) {
        JValue term = jvalue_get(entry, "term");
        JValue meaning = jvalue_get(entry, "meaning");
        JValue kind = jvalue_get(entry, "kind");

        if (term.type != J_STRING || kind.type != J_STRING)
            continue;

        const char *kind_name = jvalue_to_cstring(kind);
        const char *phrase = meaning.type == J_STRING ? name_as_phrase(meaning) : "";

        if (phrase[0] == '\0' && strcmp(kind_name, "neutral") != 0)
            continue;
        add_own_term(dictionary, name_as_phrase(term), phrase, kind_name);
        /* Synonyms are looked up once abbreviations have been written out. */
        if (strcmp(kind_name, "synonym") == 0)
            add_own_term(dictionary, words_as_phrase(&name_read(nullptr, term)->words), phrase,
                         kind_name);
    }
    return dictionary;
}

static bool
are_different_members(const Memberships *a, const Memberships *b)
{
    for (int i = 0; i < a->count; i++)
        for (int j = 0; j < b->count; j++)
            if (a->group[i] == b->group[j] && a->member[i] != b->member[j])
                return true;
    return false;
}

bool
terms_related(const Term *a, const Term *b)
{
    return are_different_members(&a->related, &b->related);
}

bool
terms_contrast(const Term *a, const Term *b)
{
    return are_different_members(&a->contrasts, &b->contrasts);
}
