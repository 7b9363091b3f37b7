/* Splits a key into lower-case words by its separators, capitals, digits and signs. */
#include "compat.h"

#include "lib/stringinfo.h"
#include "mapping/name.h"

typedef enum Letter {
    LETTER_NONE,
    LETTER_LOWER,
    LETTER_UPPER,
    LETTER_DIGIT
} Letter;

/* U+00C0 to U+00DF; the lower-case letters follow in the same order. */
static const char *const latin_letters[32] = {
    "a", "a", "a", "a", "ae", "a", "ae", "c", "e", "e", "e", "e", "i",  "i", "i",  "i",
    "d", "n", "o", "o", "o",  "o", "oe", "x", "o", "u", "u", "u", "ue", "y", "th", "ss"};

/* Signs that carry meaning in a key, and so are no separators. */
static const struct {
    const char *sign;
    const char *word;
} signs[] = {{"%", "percent"}, {"#", "number"}, {"+", "plus"}, {"<", "below"},
             {">", "above"},   {"!", "not"},    {"€", "eur"},  {"£", "gbp"},
             {"¥", "yen"},     {"°", ""},       {"µ", "micro"}};

static const char *
sign_at(JValue key, uint32 at, uint32 *length)
{
    *length = 1;
    if (key.data[at] == '$' && at > 0)
        return "dollar";
    if (key.data[at] == '-' && at == 0)
        return "minus";
    for (size_t i = 0; i < lengthof(signs); i++) {
        *length = strlen(signs[i].sign);
        if (key.length - at >= *length && memcmp(key.data + at, signs[i].sign, *length) == 0)
            return signs[i].word;
    }
    return nullptr;
}

/* Bytes of other scripts count as lower-case letters, and are kept as they are. */
static Letter
letter_at(JValue key, uint32 at)
{
    if (at >= key.length)
        return LETTER_NONE;

    unsigned char byte = key.data[at];

    if (byte == 0xC3 && at + 1 < key.length)
        return (unsigned char) key.data[at + 1] < 0x9F ? LETTER_UPPER : LETTER_LOWER;
    if (byte >= 0x80 || (byte >= 'a' && byte <= 'z'))
        return LETTER_LOWER;
    if (byte >= 'A' && byte <= 'Z')
        return LETTER_UPPER;
    return byte >= '0' && byte <= '9' ? LETTER_DIGIT : LETTER_NONE;
}

static bool
starts_word(JValue key, uint32 at, Letter previous)
{
    Letter letter = letter_at(key, at);

    if (previous == LETTER_NONE || (previous == LETTER_DIGIT) != (letter == LETTER_DIGIT))
        return true;
    if (letter != LETTER_UPPER)
        return false;
    if (previous == LETTER_LOWER)
        return true;
    /* HTTPServer has two words, URLs has one. */
    return letter_at(key, at + 1) == LETTER_LOWER &&
           (key.data[at + 1] != 's' || letter_at(key, at + 2) == LETTER_LOWER);
}

static void
separate(StringInfo phrase)
{
    if (phrase->len > 0)
        appendStringInfoChar(phrase, '_');
}

char *
name_as_phrase(JValue key)
{
    /* No byte grows to more than a sign's word and its separator. */
    StringInfoData phrase = {.maxlen = (int) key.length * 8 + 1};
    Letter previous = LETTER_NONE;

    phrase.data = palloc0(phrase.maxlen);
    for (uint32 at = 0, length; at < key.length; at += length) {
        Letter letter = letter_at(key, at);
        bool plain = letter != LETTER_NONE && !IS_HIGHBIT_SET(key.data[at]);
        const char *sign = plain ? nullptr : sign_at(key, at, &length);

        if (sign) {
            if (sign[0] != '\0')
                separate(&phrase);
            appendStringInfoString(&phrase, sign);
            previous = LETTER_NONE;
            continue;
        }
        length = (unsigned char) key.data[at] == 0xC3 && at + 1 < key.length ? 2 : 1;
        if (letter != LETTER_NONE && starts_word(key, at, previous))
            separate(&phrase);
        if (length == 2)
            appendStringInfoString(&phrase, latin_letters[key.data[at + 1] & 31]);
        else if (letter != LETTER_NONE)
            appendStringInfoChar(&phrase, (char) pg_ascii_tolower(key.data[at]));
        previous = letter;
    }
    return phrase.data;
}

char *
words_as_phrase(const Words *words)
{
    StringInfoData phrase;

    initStringInfo(&phrase);
    for (int i = 0; i < words->count; i++) {
        separate(&phrase);
        appendStringInfoString(&phrase, words->items[i].text);
    }
    return phrase.data;
}

char
unit_symbol_letter(JValue symbol)
{
    char word[MAX_UNIT_SYMBOL_BYTES + 3] = " ";

    for (uint32 i = 0; i < symbol.length; i++)
        word[i + 1] = (char) pg_ascii_tolower(symbol.data[i]);
    word[symbol.length + 1] = ' ';
    if (strstr(" mw mwh mv mva ma mah mpa mhz mj mohm ", word))
        return symbol.data[0];
    if (strstr(" kb mb gb tb kbs mbs gbs kbps mbps gbps ", word))
        return symbol.data[1];
    return strstr(" kib mib gib tib ", word) ? symbol.data[2] : '\0';
}

static bool
has_letter(JValue text, Letter letter)
{
    for (uint32 at = 0; at < text.length; at++)
        if (letter_at(text, at) == letter)
            return true;
    return false;
}

/* size_mb and SIZE_MB say nothing by their case, while size_Mb and size_MB do. */
char
key_unit_letter(JValue key)
{
    for (uint32 at = 0; at < key.length; at++) {
        if (at > 0 && !starts_word(key, at, letter_at(key, at - 1)))
            continue;

        JValue symbol = jvalue_string(key.data + at, 0);

        while (symbol.length <= MAX_UNIT_SYMBOL_BYTES && at + symbol.length < key.length &&
               isalpha((unsigned char) symbol.data[symbol.length]))
            symbol.length++;
        if (symbol.length <= MAX_UNIT_SYMBOL_BYTES && has_letter(symbol, LETTER_UPPER) &&
            unit_symbol_letter(symbol))
            return has_letter(key, LETTER_LOWER) ? unit_symbol_letter(symbol) : '\0';
    }
    return '\0';
}
