/* What stands without quotes: literals, calls such as Decimal('1.5'), and bare keys. */
#include "compat.h"

#include "json/parse_chars.h"
#include "json/parse_number.h"
#include "json/parse_string.h"
#include "json/parse_word.h"

#define NOT_ONE_VALUE "a call does not hold one plain value"

typedef enum Meaning {
    MEANS_NOTHING,
    MEANS_TRUE,
    MEANS_FALSE,
    MEANS_NULL,
    MEANS_NAN,
    MEANS_INFINITY,
    WRAPS_NUMBER,
    WRAPS_INTEGER,
    WRAPS_STRING
} Meaning;

typedef struct Word {
    const char *spelling;
    Meaning meaning;
    uint32 fix;
} Word;

static const Word exact_words[] = {
    {"True", MEANS_TRUE, FIX_PYTHON},
    {"False", MEANS_FALSE, FIX_PYTHON},
    {"None", MEANS_NULL, FIX_PYTHON},
    {"Decimal", WRAPS_NUMBER, FIX_WRAPPER},
    {"NumberDecimal", WRAPS_NUMBER, FIX_WRAPPER},
    {"Decimal128", WRAPS_NUMBER, FIX_WRAPPER},
    {"Double", WRAPS_NUMBER, FIX_WRAPPER},
    {"float", WRAPS_NUMBER, FIX_WRAPPER},
    {"float32", WRAPS_NUMBER, FIX_WRAPPER},
    {"float64", WRAPS_NUMBER, FIX_WRAPPER},
    {"NumberLong", WRAPS_INTEGER, FIX_WRAPPER},
    {"NumberInt", WRAPS_INTEGER, FIX_WRAPPER},
    {"Long", WRAPS_INTEGER, FIX_WRAPPER},
    {"Int32", WRAPS_INTEGER, FIX_WRAPPER},
    {"Int64", WRAPS_INTEGER, FIX_WRAPPER},
    {"int32", WRAPS_INTEGER, FIX_WRAPPER},
    {"int64", WRAPS_INTEGER, FIX_WRAPPER},
    {"ObjectId", WRAPS_STRING, FIX_WRAPPER},
    {"ObjectID", WRAPS_STRING, FIX_WRAPPER},
    {"ISODate", WRAPS_STRING, FIX_WRAPPER},
    {"UUID", WRAPS_STRING, FIX_WRAPPER},
    {"str_", WRAPS_STRING, FIX_WRAPPER},
    {"True_", MEANS_TRUE, FIX_PYTHON},
    {"False_", MEANS_FALSE, FIX_PYTHON},
};

static const Word words_in_any_case[] = {
    {"true", MEANS_TRUE, FIX_LITERAL_CASE},
    {"false", MEANS_FALSE, FIX_LITERAL_CASE},
    {"null", MEANS_NULL, FIX_LITERAL_CASE},
    {"nan", MEANS_NAN, 0},
    {"snan", MEANS_NAN, 0},
    {"qnan", MEANS_NAN, 0},
    {".nan", MEANS_NAN, 0},
    {"1.#qnan", MEANS_NAN, 0},
    {"1.#snan", MEANS_NAN, 0},
    {"1.#ind", MEANS_NAN, 0},
    {"inf", MEANS_INFINITY, 0},
    {".inf", MEANS_INFINITY, 0},
    {"1.#inf", MEANS_INFINITY, 0},
    {"infinity", MEANS_INFINITY, 0},
    {"positive_infinity", MEANS_INFINITY, 0},
    {"negative_infinity", MEANS_INFINITY, 0},
    {"\u221E", MEANS_INFINITY, 0},
};

static const char *const qualifiers[] = {"new ",  "np.",   "numpy.",  "math.",   "decimal.",
                                         "uuid.", "bson.", "Number.", "Double.", "Float."};

/* Finds the end of the word at `at`, with its sign and qualifier, and what it means. */
static Word
look_up_word(const Parser *parser, const char *at, const char **end)
{
    bool has_sign = is_one_of(peek(parser, at), "+-");

    if (has_sign)
        at++;
    for (size_t i = 0; i < lengthof(qualifiers); i++)
        if (peek(parser, at) == qualifiers[i][0] && looking_at(parser, at, qualifiers[i]))
            at += strlen(qualifiers[i]);

    const char *after =
        looking_at(parser, at, "1.#") || looking_at(parser, at, "\u221E") ? at + 3 : at;

    while (after = skip_word(parser, after), peek(parser, after) == '.')
        after++;
    *end = after;

    /* Microsoft's C library pads these to the precision asked for, as in 1.#INF00. */
    while (peek(parser, at) == '1' && after[-1] == '0')
        after--;

    size_t length = after - at;

    for (size_t i = 0; i < lengthof(exact_words) && length > 0 && !has_sign; i++)
        if (*at == exact_words[i].spelling[0] && strlen(exact_words[i].spelling) == length &&
            memcmp(at, exact_words[i].spelling, length) == 0)
            return exact_words[i];
    for (size_t i = 0; i < lengthof(words_in_any_case); i++) {
        const Word *word = &words_in_any_case[i];

        if (strlen(word->spelling) == length && pg_strncasecmp(at, word->spelling, length) == 0 &&
            (!has_sign || word->meaning >= MEANS_NAN))
            return *word;
    }
    return (Word){nullptr, MEANS_NOTHING, 0};
}

bool
starts_known_word(const Parser *parser, const char *at)
{
    const char *end;
    Word word = look_up_word(parser, at, &end);

    return word.meaning >= WRAPS_NUMBER ? peek(parser, end) == '(' : word.meaning != MEANS_NOTHING;
}

bool
starts_scalar(const Parser *parser, const char *at)
{
    return is_digit(peek(parser, at)) || is_one_of(peek(parser, at), "-+.") ||
           starts_string(parser, at) || starts_known_word(parser, at);
}

static void
push_non_finite(Parser *parser, const char *at, Meaning meaning)
{
    if (meaning == MEANS_NAN && parser->options.nan_as_null)
        parser->fixes |= FIX_NAN_AS_NULL;
    else
        parser_reject(parser, at, CAUSE_NON_FINITE,
                      meaning == MEANS_NAN ? "JSON has no NaN" : "JSON has no infinity");
    parser_push_null(parser);
}

static const char *
read_number_argument(Parser *parser, const char *at, Meaning wrapper)
{
    char quote = is_one_of(peek(parser, at), "'\"") ? *at++ : '\0';
    const char *end;
    Meaning meaning = look_up_word(parser, at, &end).meaning;

    if (meaning == MEANS_NAN || meaning == MEANS_INFINITY) {
        push_non_finite(parser, at, meaning);
    } else if (is_digit(peek(parser, at)) || is_one_of(peek(parser, at), "+-.")) {
        if (!is_digit(*at) && !is_digit(peek(parser, at + 1)) && !is_digit(peek(parser, at + 2)))
            return end;
        end = read_number(parser, at, IN_PARENTHESES);
        if (end == nullptr)
            return nullptr;
        if (wrapper == WRAPS_INTEGER && skip_digits(parser, at + 1) != end)
            parser_reject(parser, at, CAUSE_AMBIGUOUS, "an integer type holds another number");
    } else {
        return end;
    }
    if (quote == '\0' || end == parser->end)
        return end;
    return *end == quote ? end + 1 : parser_ambiguous(parser, end, NOT_ONE_VALUE);
}

static const char *
read_call(Parser *parser, const char *name, const char *parenthesis, Meaning wrapper)
{
    uint32 height = parser->tree->height;
    const char *at = skip_blanks(parser, parenthesis + 1);

    if (wrapper != WRAPS_STRING)
        at = read_number_argument(parser, at, wrapper);
    else if (starts_string(parser, at))
        at = read_string(parser, at, IN_PARENTHESES);
    if (at == nullptr)
        return nullptr;
    at = skip_blanks(parser, at);
    if (at == parser->end)
        return parser_truncated(parser, ENDS_IN_CALL);
    if (*at != ')' || parser->tree->height == height)
        return parser_ambiguous(parser, name, NOT_ONE_VALUE);
    return at + 1;
}

static const char *
read_unknown_word(Parser *parser, const char *at, const char *end)
{
    if (starts_ellipsis(parser, at)) {
        parser_reject(parser, at, CAUSE_AMBIGUOUS, DATA_LEFT_OUT);
        end = Max(end, at + 3);
    } else if (end == at) {
        return parser_ambiguous(parser, at, "a stray character stands where a value should be");
    } else {
        parser_reject(parser, at, CAUSE_AMBIGUOUS,
                      looking_at(parser, at, "undefined")
                          ? "undefined may mean null or absent"
                          : "a word without quotes stands where a value should be");
    }
    parser_push_null(parser);
    return end;
}

const char *
read_word(Parser *parser, const char *at, Place place)
{
    if (starts_string(parser, at))
        return read_string(parser, at, place);

    const char *end;
    Word word = look_up_word(parser, at, &end);

    parser->fixes |= word.fix;
    switch (word.meaning) {
    case MEANS_TRUE:
    case MEANS_FALSE:
        tree_push(parser->tree, word.meaning == MEANS_TRUE ? J_TRUE : J_FALSE, nullptr, 0, 0);
        return end;
    case MEANS_NULL:
        parser_push_null(parser);
        return end;
    case MEANS_NAN:
    case MEANS_INFINITY:
        push_non_finite(parser, at, word.meaning);
        return end;
    case WRAPS_NUMBER:
    case WRAPS_INTEGER:
    case WRAPS_STRING:
        if (peek(parser, skip_spaces(parser, end)) == '(')
            return read_call(parser, at, skip_spaces(parser, end), word.meaning);
        break;
    case MEANS_NOTHING:
        break;
    }
    return read_unknown_word(parser, at, end);
}

const char *
skip_bare_key(const Parser *parser, const char *at)
{
    for (;;) {
        char c = peek(parser, at);

        if (is_letter(c) || is_digit(c) || is_one_of(c, "_$@-."))
            at++;
        else if (IS_HIGHBIT_SET(c) && is_word_char(char_at(parser, at)))
            at = next_char(parser, at);
        else
            return at;
    }
}

/*
 * Python and JavaScript name a member by a number's value, so 0x10, 1.50 and 007 have two
 * spellings. Returns the end of the name, or NULL for those.
 */
static const char *
numeric_key_end(const Parser *parser, const char *at, const char *end)
{
    const char *digits = *at == '-' ? at + 1 : at;
    const char *rest = skip_digits(parser, digits);

    if (rest == digits || (*digits == '0' && (rest - digits > 1 || (rest == end && digits > at))))
        return nullptr;
    if (rest == end || (rest + 1 == end && *rest == 'L'))
        return rest;
    if (*rest == '.')
        return is_digit(end[-1]) && end[-1] != '0' ? end : nullptr;
    if (*digits == '0' || (rest + 1 == end && is_one_of(*rest, "lnj")))
        return nullptr;
    return is_one_of(*rest, "eE_") && !is_letter(peek(parser, rest + 1)) ? nullptr : end;
}

const char *
read_bare_key(Parser *parser, const char *at)
{
    const char *end = skip_bare_key(parser, at);
    const char *name_end = end;
    size_t length = end - at;

    if (starts_ellipsis(parser, at))
        return parser_ambiguous(parser, at, DATA_LEFT_OUT);
    if (end == at)
        return parser_ambiguous(parser, at, "a stray character stands where a key should be");
    if (is_digit(*at) || *at == '-' || *at == '.') {
        name_end = numeric_key_end(parser, at, end);
    } else if (is_one_of(*at, "TFN")) {
        const char *word_end;

        if (look_up_word(parser, at, &word_end).fix == FIX_PYTHON && word_end == end)
            name_end = nullptr;
    }
    if (name_end == nullptr)
        parser_reject(parser, at, CAUSE_AMBIGUOUS, "a key that is not a string has two spellings");
    else
        length = name_end - at;
    parser->fixes |= FIX_UNQUOTED_KEY;
    tree_push(parser->tree, J_STRING, at, length, 0);
    return end;
}
