/* Reads a key as words: parts compounds, writes out abbreviations, and finds the meanings. */
#include "compat.h"

#include "common/hashfn.h"
#include "mapping/name.h"

constexpr int MAX_NAME_BYTES = 120;
constexpr int MAX_TEXT_BYTES = 400;
constexpr int MAX_PHRASE_WORDS = 3;
constexpr int MAX_COMPOUND_BYTES = 48;
constexpr int MIN_LONE_PART_BYTES = 5;

#define ROLES_WITHOUT_CONTENT                                                                      \
    (ROLE_NEUTRAL | ROLE_MILD | ROLE_MILD_PREFIX | ROLE_HEAD | ROLE_CURRENCY | ROLE_FORM)

static const Term unknown_term = {.text = ""};

static void
add_word(Words *words, Word word)
{
    if (words->count == 0)
        words->items = palloc(4 * sizeof(Word));
    else if (words->count % 4 == 0)
        words->items = repalloc(words->items, (words->count + 4) * sizeof(Word));
    words->items[words->count++] = word;
}

/* The term of the text with one ending exchanged for another. */
static const Term *
find_stem(const Dictionary *dictionary, JValue text, const char *ending, const char *replacement)
{
    char stem[MAX_COMPOUND_BYTES + 4];
    int kept = (int) text.length - (int) strlen(ending);

    if (kept < 2 || kept > MAX_COMPOUND_BYTES ||
        memcmp(text.data + kept, ending, strlen(ending)) != 0)
        return nullptr;
    memcpy(stem, text.data, kept);
    strlcpy(stem + kept, replacement, sizeof(stem) - kept);
    return dictionary_find(dictionary, jvalue_cstring(stem));
}

static bool
find_word(const Dictionary *dictionary, JValue text, Word *word)
{
    /* The English reading goes first: categories is no plural of the French categorie. */
    static const char *const plurals[][2] = {
        {"ies", "y"}, {"s", ""}, {"es", ""}, {"ildren", "ild"}};
    static const char *const foreign_endings[] = {"n", "en", "e", "er"};
    const Term *term = dictionary_find(dictionary, text);
    bool plural = !term;

    for (size_t i = 0; !term && i < lengthof(plurals); i++)
        term = find_stem(dictionary, text, plurals[i][0], plurals[i][1]);
    for (size_t i = 0; !term && text.length > 5 && i < lengthof(foreign_endings); i++) {
        term = find_stem(dictionary, text, foreign_endings[i], "");
        if (term && !(term->roles & ROLE_FOREIGN))
            term = nullptr;
    }
    if (term)
        *word = (Word){term->text, term, plural, true};
    return term != nullptr;
}

/* Since the word is shipping, shiping is none. */
static bool
doubles_before(const Dictionary *dictionary, const Term *stem, const char *ending)
{
    char last = stem->text[strlen(stem->text) - 1];

    return dictionary_find(dictionary,
                           jvalue_cstring(psprintf("%s%c%s", stem->text, last, ending)));
}

static bool
is_inflection(const Dictionary *dictionary, JValue text)
{
    static const char *const endings[][2] = {
        {"ed", ""},   {"ed", "e"}, {"ied", "y"}, {"ing", ""},   {"ing", "e"}, {"er", ""},
        {"er", "e"},  {"or", ""},  {"or", "e"},  {"ee", ""},    {"ee", "e"},  {"ly", ""},
        {"able", ""}, {"y", ""},   {"al", ""},   {"able", "e"}, {"less", ""}, {"ness", ""}};

    for (size_t i = 0; i < lengthof(endings); i++) {
        const Term *stem = find_stem(dictionary, text, endings[i][0], endings[i][1]);

        if (stem && !(stem->roles & (ROLE_ABBREVIATION | ROLE_FOREIGN)) &&
            (endings[i][1][0] != '\0' || !doubles_before(dictionary, stem, endings[i][0])))
            return true;
    }
    return false;
}

/* Short words stand in too many longer ones; these few are taken at a compound's end. */
static bool
may_be_part(JValue compound, uint32 start, uint32 end)
{
    const char *part = compound.data + start;

    if (end - start != 2)
        return end - start > 2;
    if (end < compound.length)
        return false;
    if (memcmp(part, "at", 2) == 0)
        return start > 3 && memcmp(part - 2, "ed", 2) == 0;
    for (const char *tail = "idnonrdttscdby"; *tail; tail += 2)
        if (memcmp(part, tail, 2) == 0)
            return true;
    return false;
}

/* prodcut is a misspelt product, and no product's cut. */
static bool
is_near_a_word(const Dictionary *dictionary, JValue text)
{
    char near[MAX_COMPOUND_BYTES + 1];

    for (uint32 at = 1; text.length > 5 && at < text.length; at++) {
        memcpy(near, text.data, text.length);
        if (at + 1 < text.length) {
            near[at] = text.data[at + 1];
            near[at + 1] = text.data[at];
            if (dictionary_find(dictionary, jvalue_string(near, text.length)))
                return true;
        }
        memcpy(near + at + 1, text.data + at, text.length - at);
        for (near[at] = 'a'; near[at] <= 'z'; near[at]++)
            if (dictionary_find(dictionary, jvalue_string(near, text.length + 1)))
                return true;
    }
    return false;
}

/* A German compound is named after its last part, which is worth knowing even alone. */
static bool
add_compound_ending(const Dictionary *dictionary, JValue text, Words *words)
{
    for (uint32 start = MIN_LONE_PART_BYTES - 1; start + MIN_LONE_PART_BYTES <= text.length;
         start++) {
        Word ending;

        if (!find_word(dictionary, jvalue_string(text.data + start, text.length - start),
                       &ending) ||
            !(ending.term->roles & ROLE_FOREIGN))
            continue;
        add_word(words, (Word){pnstrdup(text.data, start), &unknown_term, false, true});
        add_word(words, ending);
        return true;
    }
    return false;
}

/* Splits errmsg or rechnungsnummer into the fewest known words. */
static bool
add_compound(const Dictionary *dictionary, JValue text, Words *words)
{
    struct {
        Word word;
        uint32 end;
        int parts; /* from here to the end; 0 when there is no way */
    } best[MAX_COMPOUND_BYTES + 1] = {};

    if (text.length < 4 || text.length > MAX_COMPOUND_BYTES)
        return false;
    for (uint32 start = text.length; start-- > 0;)
        for (uint32 end = text.length; end > start; end--) {
            Word word;

            if ((end < text.length && best[end].parts == 0) ||
                (best[start].parts > 0 && best[start].parts <= best[end].parts + 1) ||
                !may_be_part(text, start, end) ||
                !find_word(dictionary, jvalue_string(text.data + start, end - start), &word))
                continue;
            best[start].word = word;
            best[start].end = end;
            best[start].parts = best[end].parts + 1;
        }
    /* Many short parts are chance. */
    if (best[0].parts == 0 || (best[0].parts > 2 && text.length < 3 * (uint32) best[0].parts + 2))
        return !is_near_a_word(dictionary, text) && add_compound_ending(dictionary, text, words);
    if (is_near_a_word(dictionary, text))
        return false;
    for (uint32 at = 0; at < text.length; at = best[at].end)
        add_word(words, best[at].word);
    return true;
}

static void
add_token(const Dictionary *dictionary, JValue text, Words *words)
{
    Word word;

    if (find_word(dictionary, text, &word)) {
        add_word(words, word);
        return;
    }

    bool plural = text.length > 3 && text.data[text.length - 1] == 's' &&
                  !strchr("sui", text.data[text.length - 2]);
    JValue singular = jvalue_string(text.data, text.length - plural);
    bool inflected = is_inflection(dictionary, singular);

    if (inflected || !add_compound(dictionary, text, words))
        add_word(words, (Word){jvalue_to_cstring(singular), &unknown_term, plural, inflected});
}

static void
add_phrase(const Dictionary *dictionary, const char *phrase, Words *words)
{
    while (*phrase) {
        size_t length = strcspn(phrase, "_");

        add_token(dictionary, jvalue_string(phrase, length), words);
        phrase += length + (phrase[length] == '_');
    }
}

static const char *
replacement_of(const Term *term, bool by_meaning)
{
    if (!term)
        return nullptr;
    if (by_meaning)
        return term->meaning;
    return term->reading_count == 1 ? term->readings[0] : nullptr;
}

static const Term *
find_phrase(const Dictionary *dictionary, const Word *words, int count)
{
    char phrase[MAX_NAME_BYTES];
    size_t length = 0;

    if (count == 1)
        return words->term;
    for (int i = 0; i < count; i++) {
        size_t size = strlen(words[i].text);

        if (length + size >= sizeof(phrase))
            return nullptr;
        memcpy(phrase + length, words[i].text, size);
        length += size;
        phrase[length++] = '_';
    }
    return dictionary_find(dictionary, jvalue_string(phrase, length - 1));
}

/* Replaces the longest phrases first, by what they abbreviate or by what they mean. */
static Words
rewrite(const Dictionary *dictionary, Words words, bool by_meaning)
{
    Words result = {};

    for (int at = 0, length; at < words.count; at += length) {
        const char *replacement = nullptr;

        for (length = Min(MAX_PHRASE_WORDS, words.count - at); length > 0; length--)
            if ((replacement =
                     replacement_of(find_phrase(dictionary, words.items + at, length), by_meaning)))
                break;
        if (!replacement || result.count > MAX_TEXT_BYTES) {
            add_word(&result, words.items[at]);
            length = 1;
            continue;
        }
        add_phrase(dictionary, replacement, &result);
        if (result.count > 0)
            result.items[result.count - 1].plural |= words.items[at + length - 1].plural;
    }
    return result;
}

/* no_items and num_items are not item numbers: the first denies, the second counts. */
static void
read_leading_number(const Dictionary *dictionary, Words *words)
{
    if (words->count < 2)
        return;

    const char *first = words->items[0].text;
    const Word *last = &words->items[words->count - 1];
    bool counts = strcmp(words->items[1].text, "of") == 0;

    if (strcmp(first, "no") == 0)
        find_word(dictionary, jvalue_cstring(counts ? "count" : "not"), &words->items[0]);
    else if ((counts || last->plural) &&
             (strcmp(first, "num") == 0 || strcmp(first, "number") == 0 ||
              strcmp(first, "nr") == 0 || strcmp(first, "n") == 0))
        find_word(dictionary, jvalue_cstring("count"), &words->items[0]);
}

static bool
is_verb(const Word *word)
{
    size_t length = strlen(word->text);

    return word->plural || (word->term->roles & (ROLE_MOMENT | ROLE_FOREIGN)) ||
           (length > 3 && (strcmp(word->text + length - 2, "ed") == 0 ||
                           strcmp(word->text + length - 2, "nt") == 0 ||
                           strcmp(word->text + length - 2, "id") == 0 ||
                           strcmp(word->text + length - 2, "ld") == 0));
}

static Words
without_grammar(Words words)
{
    Words result = {};

    for (int i = 0; i < words.count; i++) {
        Word word = words.items[i];
        bool last = i == words.count - 1;

        if (!last && (word.term->roles & (i == 0 ? ROLE_OPENING : ROLE_FILLER)))
            continue;
        if (last && result.count > 0 && (word.term->roles & ROLE_CLOSING) &&
            (strcmp(word.text, "at") == 0 || is_verb(&words.items[i - 1]))) {
            result.items[result.count - 1].plural = false;
            continue;
        }
        /* A lone letter is a unit only at the end: temp_c, but not c_temp. */
        if (word.term->unit && word.text[1] == '\0' && (!last || i == 0))
            word.term = &unknown_term;
        add_word(&result, word);
    }
    return result;
}

static uint64
word_bits(const Words *words, bool only_content)
{
    uint64 bits = 0;

    for (int i = 0; i < words->count; i++) {
        const Word *word = &words->items[i];
        char first = word->text[0];

        if (only_content && ((word->term->roles & ROLES_WITHOUT_CONTENT) || word->term->unit ||
                             word->term->reading_count > 1))
            continue;
        if (first >= 'a' && first <= 'z')
            bits |= UINT64CONST(1) << (first - 'a');
        else
            bits |= UINT64CONST(1) << (26 + string_hash(word->text, MAX_NAME_BYTES) % 38);
    }
    return bits;
}

/* Separators between digits stay: v1_2 is not v12. */
static char *
spelling_of(const char *phrase)
{
    char *spelling = pstrdup(phrase);
    char *end = spelling;

    for (const char *at = phrase; *at; at++)
        if (*at != '_' || (isdigit((unsigned char) at[-1]) && isdigit((unsigned char) at[1])))
            *end++ = *at;
    *end = '\0';
    return spelling;
}

static Words
concepts_of(const Dictionary *dictionary, Words words)
{
    /* A translation may have a synonym, and a user's meaning an abbreviation. */
    return rewrite(dictionary, rewrite(dictionary, rewrite(dictionary, words, true), false), true);
}

/* Salesforce ends the name of every custom field so. */
static JValue
without_custom_mark(JValue key)
{
    if (key.length > 3 && pg_strncasecmp(key.data + key.length - 3, "__c", 3) == 0)
        key.length -= 3;
    return key;
}

KeyName *
name_read(const Dictionary *dictionary, JValue key)
{
    KeyName *name = palloc0(sizeof(KeyName));
    const char *phrase =
        key.length <= MAX_NAME_BYTES ? name_as_phrase(without_custom_mark(key)) : "";
    Words words = {};

    add_phrase(dictionary, phrase, &words);
    read_leading_number(dictionary, &words);
    words = rewrite(dictionary, rewrite(dictionary, words, false), false);
    name->spelling = phrase[0] != '\0' ? spelling_of(phrase) : jvalue_to_cstring(key);
    name->unit_letter = key_unit_letter(key);
    name->words = without_grammar(words);
    name->concepts = without_grammar(concepts_of(dictionary, words));
    if (words.count > 1 && (words.items[0].term->roles & ROLE_OPENING))
        name->opening = words.items[0].text;
    if (words.count > 1 && (words.items[words.count - 1].term->roles & ROLE_CLOSING))
        name->closing = words.items[words.count - 1].text;
    /* A key that is no name, being too long or all signs, is one word that equals only itself. */
    if (Min(name->words.count, name->concepts.count) == 0 ||
        Max(name->words.count, name->concepts.count) > MAX_NAME_WORDS) {
        name->words.count = 0;
        add_word(&name->words, (Word){name->spelling, &unknown_term, false, false});
        name->concepts = name->words;
    }
    name->word_bits = word_bits(&name->words, true);
    name->all_word_bits = word_bits(&name->words, false);
    name->concept_bits = word_bits(&name->concepts, true);
    return name;
}

Words
text_concepts(const Dictionary *dictionary, JValue text)
{
    Words words = {};

    text.length = Min(text.length, MAX_TEXT_BYTES);
    add_phrase(dictionary, name_as_phrase(text), &words);
    return concepts_of(dictionary, rewrite(dictionary, words, false));
}

bool
words_contain(const Words *words, const char *text)
{
    for (int i = 0; i < words->count; i++)
        if (strcmp(words->items[i].text, text) == 0)
            return true;
    return false;
}

static int
count_in_roles(const Words *words, uint32 roles)
{
    int count = 0;

    for (int i = 0; i < words->count; i++)
        count += (words->items[i].term->roles & roles) != 0;
    return count;
}

bool
name_has_role(const KeyName *name, uint32 roles)
{
    return count_in_roles(&name->words, roles) + count_in_roles(&name->concepts, roles) > 0;
}

bool
name_is_all(const KeyName *name, uint32 roles)
{
    return count_in_roles(&name->words, roles) == name->words.count;
}

/* `properties` wraps a record; a `property` is a house. */
bool
name_is_envelope(const KeyName *name)
{
    for (int i = 0; i < name->words.count; i++) {
        const Word *word = &name->words.items[i];

        if (!(word->term->roles & (ROLE_ENVELOPE | (word->plural ? ROLE_ENVELOPES : 0))))
            return false;
    }
    return true;
}

static Words
copy_words(Words words)
{
    Words copy = {palloc(sizeof(Word) * words.count), words.count};

    for (int i = 0; i < words.count; i++) {
        copy.items[i] = words.items[i];
        copy.items[i].text = pstrdup(words.items[i].text);
    }
    return copy;
}

KeyName *
name_copy(const KeyName *name)
{
    KeyName *copy = palloc(sizeof(KeyName));

    *copy = *name;
    copy->spelling = pstrdup(name->spelling);
    copy->opening = name->opening ? pstrdup(name->opening) : nullptr;
    copy->words = copy_words(name->words);
    copy->concepts = copy_words(name->concepts);
    return copy;
}
