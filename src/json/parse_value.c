/* The grammar: objects, arrays and tuples, with the commas that they lack or have to spare. */
#include "compat.h"

#include "miscadmin.h"

#include "json/parse_chars.h"
#include "json/parse_number.h"
#include "json/parse_string.h"
#include "json/parse_value.h"
#include "json/parse_word.h"
#include "stated_limits.h"

#define TWO_NUMBERS_OR_ONE "a comma or space between digits may be inside one number"

/* How an array's commas sit: [1,234, 5,678] may be two numbers, but [1,2,3, 4,5,6] is six. */
typedef struct CommaStyle {
    const char *first_tight; /* the first comma with a digit on either side */
    bool has_loose;
    bool in_run;          /* the last comma was tight */
    bool short_group;     /* some tight comma is not followed by three digits */
    bool tight_separates; /* some tight comma cannot be inside a number */
} CommaStyle;

static const char *read_object(Parser *parser, const char *at);
static const char *read_array(Parser *parser, const char *at, char closer);

/* The usual string has no escapes, and what follows it leaves no doubt. */
static pg_attribute_always_inline const char *
read_quoted(Parser *parser, const char *at, Place place)
{
    const char *close = skip_to_either(at + 1, parser->end, *at, '\\');

    if (likely(parser->end - close > 1 && *close == *at &&
               (place == IN_KEY ? close[1] == ':' : close[1] == ',' || is_closer(close[1])))) {
        if (*at == '\'')
            parser->fixes |= FIX_SINGLE_QUOTES;
        tree_push(parser->tree, J_STRING, at + 1, close - at - 1, 0);
        return close + 1;
    }
    return read_string(parser, at, place);
}

static pg_attribute_always_inline const char *
read_literal(Parser *parser, const char *at, Place place, const char *spelling, JType type)
{
    if (likely(looking_at(parser, at, spelling))) {
        const char *end = at + strlen(spelling);
        char next = peek(parser, end);

        if (likely(next == ',' || is_closer(next) || is_space(next) ||
                   (next != '.' && !is_word_char(char_at(parser, end))))) {
            tree_push(parser->tree, type, nullptr, 0, 0);
            return end;
        }
    }
    return read_word(parser, at, place);
}

/* A closing fence ends the input as far as the document inside it is concerned. */
static bool
input_ends(const Parser *parser, const char *at)
{
    return at == parser->end || looking_at(parser, at, "```") ||
           (at + 1 == parser->end && (*at == '/' || *at == '\\'));
}

static const char *
truncated_in(Parser *parser, const char *at, Place place)
{
    parser_truncated(parser, place <= IN_OBJECT ? "the text ends inside an object"
                                                : "the text ends inside an array");
    parser->fault.at = at;
    return nullptr;
}

static const char *
read_unusual_value(Parser *parser, const char *at, Place place)
{
    if (input_ends(parser, at))
        return truncated_in(parser, at, place);
    if (*at == ',' || (place == IN_OBJECT && *at == '}')) {
        parser_reject(parser, at, CAUSE_AMBIGUOUS,
                      place == IN_OBJECT ? "a key has no value" : "an array has a hole");
        parser_push_null(parser);
        return at;
    }
    if (is_closer(*at))
        return parser_ambiguous(parser, at, WRONG_CLOSER);
    return read_word(parser, at, place);
}

static pg_attribute_always_inline const char *
read_value(Parser *parser, const char *at, Place place)
{
    char c = peek(parser, at);

    if (c == '"' || c == '\'')
        return read_quoted(parser, at, place);
    if (is_digit(c))
        return read_number(parser, at, place);
    switch (c) {
    case '{':
        return read_object(parser, at);
    case '[':
        return read_array(parser, at, ']');
    case '(':
        return read_array(parser, at, ')');
    case '-':
    case '+':
    case '.':
        return read_number(parser, at, place);
    case 't':
        return read_literal(parser, at, place, "true", J_TRUE);
    case 'f':
        return read_literal(parser, at, place, "false", J_FALSE);
    case 'n':
        return read_literal(parser, at, place, "null", J_NULL);
    default:
        return read_unusual_value(parser, at, place);
    }
}

static inline bool
enter_container(Parser *parser, const char *at)
{
    check_stack_depth();
    if (likely(++parser->depth <= MAX_PAYLOAD_DEPTH))
        return true;
    parser_reject(parser, at, CAUSE_TOO_DEEP,
                  "the nesting is past the limit of " CppAsString2(MAX_PAYLOAD_DEPTH) " levels");
    return false;
}

static inline const char *
leave_container(Parser *parser, const char *closer, TreeOutcome outcome)
{
    parser->depth--;
    if (likely(outcome != TREE_TOO_LARGE))
        return closer + 1;
    parser_reject(parser, closer, CAUSE_TOO_LARGE, "the value is past jsonb's limit of 256 MB");
    return nullptr;
}

/* Where a colon or comma should be. Returns the position after a full-width one, else NULL. */
static const char *
read_wide_separator(Parser *parser, const char *at, char separator)
{
    const char *after = after_separator(parser, at, separator);

    if (after != nullptr)
        parser->fixes |= FIX_PUNCTUATION;
    return after;
}

static const char *
read_unusual_key(Parser *parser, const char *at)
{
    if (input_ends(parser, at))
        return truncated_in(parser, at, IN_KEY);
    if (*at == ']')
        return parser_ambiguous(parser, at, WRONG_CLOSER);
    return starts_string(parser, at) ? read_string(parser, at, IN_KEY) : read_bare_key(parser, at);
}

static const char *
read_unusual_colon(Parser *parser, const char *key, const char *at)
{
    const char *after = read_wide_separator(parser, at, ':');

    if (after != nullptr)
        return after;
    if (input_ends(parser, at))
        return truncated_in(parser, at, IN_KEY);
    return parser_ambiguous(parser, key,
                            is_digit(*key) ? TWO_NUMBERS_OR_ONE : "a key has no colon and value");
}

/* Something other than a comma or a brace follows a member. Returns where the next one starts. */
static const char *
bridge_members(Parser *parser, const char *value_end, const char *at)
{
    const char *after = read_wide_separator(parser, at, ',');

    if (after != nullptr)
        return skip_blanks(parser, after);
    if (input_ends(parser, at) || *at == ']')
        return read_unusual_key(parser, at);
    if (*at == ':')
        return parser_ambiguous(parser, at, "a key has no value, or a colon is astray");
    if (at == value_end && is_word_char(char_before(parser, at)) && !starts_member(parser, at))
        return parser_ambiguous(parser, at, STRAY_AFTER_VALUE);
    if (is_digit(*at) && !spans_lines(value_end, at))
        parser_reject(parser, at, CAUSE_AMBIGUOUS, TWO_NUMBERS_OR_ONE);
    if (at == value_end && !starts_string(parser, at) && !is_closer(at[-1]))
        parser_reject(parser, at, CAUSE_AMBIGUOUS, STRAY_AFTER_VALUE);
    parser->fixes |= FIX_MISSING_COMMA;
    return at;
}

/* Unlike an array, an object has no positions that a spare comma could skip. */
static inline const char *
skip_to_key(Parser *parser, const char *at)
{
    while (at = skip_blanks(parser, at + 1), unlikely(peek(parser, at) == ','))
        parser->fixes |= FIX_TRAILING_COMMA;
    return at;
}

static const char *
read_object(Parser *parser, const char *at)
{
    uint32 base = parser->tree->height;

    if (!enter_container(parser, at))
        return nullptr;
    at = skip_to_key(parser, at);
    while (peek(parser, at) != '}') {
        const char *key = at;
        char first = peek(parser, at);

        CHECK_FOR_INTERRUPTS();
        at = first == '"' || first == '\'' ? read_quoted(parser, at, IN_KEY)
                                           : read_unusual_key(parser, at);
        if (at == nullptr)
            return nullptr;
        tree_top(parser->tree)->count = key - parser->start;

        at = skip_blanks(parser, at);
        at = likely(peek(parser, at) == ':') ? at + 1 : read_unusual_colon(parser, key, at);
        if (at == nullptr)
            return nullptr;

        const char *value_end = read_value(parser, skip_blanks(parser, at), IN_OBJECT);

        if (value_end == nullptr)
            return nullptr;
        at = skip_blanks(parser, value_end);
        if (likely(peek(parser, at) == ',')) {
            at = skip_to_key(parser, at);
            if (peek(parser, at) == '}')
                parser->fixes |= FIX_TRAILING_COMMA;
        } else if (peek(parser, at) != '}') {
            at = bridge_members(parser, value_end, at);
            if (at == nullptr)
                return nullptr;
        }
    }

    uint32 conflict = 0;
    TreeOutcome outcome = tree_close_object(parser->tree, base, &conflict);

    if (unlikely(outcome == TREE_MERGED_DUPLICATE))
        parser->fixes |= FIX_IDENTICAL_DUPLICATE;
    if (unlikely(outcome == TREE_CONFLICT))
        parser_reject(parser, parser->start + conflict, CAUSE_DUPLICATE_KEY,
                      "a key appears twice with different values");
    return leave_container(parser, at, outcome);
}

/* Whether the number from `at` to `end` could be the first digits of a longer one. */
static inline bool
is_leading_group(const Parser *parser, const char *at, const char *end, int most_digits)
{
    const char *digits = *at == '-' || *at == '+' ? at + 1 : at;

    return end - digits <= most_digits && skip_digits(parser, digits) == end;
}

static inline bool
is_three_digits(const Parser *parser, const char *at)
{
    return skip_digits(parser, at) - at == 3;
}

static inline void
note_comma(const Parser *parser, CommaStyle *style, const char *item, const char *comma)
{
    if (!is_digit(comma[-1]) || !is_digit(peek(parser, comma + 1))) {
        style->has_loose |= is_space(peek(parser, comma + 1));
        style->in_run = false;
        return;
    }
    if (style->tight_separates)
        return;

    bool three_digits = is_three_digits(parser, comma + 1);
    const char *point = memchr(item, '.', comma - item);

    /* 1,23,456 is Indian grouping and 1.234,5 a decimal comma; 1,2,3 and 1.5,2 are lists. */
    style->tight_separates = (point != nullptr && comma - point != 4) ||
                             (style->in_run && !three_digits && comma - item != 2) ||
                             (!three_digits && peek(parser, skip_digits(parser, comma + 1)) == '.');
    style->short_group |= !three_digits;
    style->in_run = true;
    if (style->first_tight == nullptr)
        style->first_tight = comma;
}

static void
judge_commas(Parser *parser, const CommaStyle *style, const char *opener)
{
    /* Someone who writes "total": [1,234] puts spaces between values. */
    bool lone_grouped_number = !style->short_group && opener > parser->start && opener[-1] == ' ' &&
                               is_leading_group(parser, opener + 1, style->first_tight, 2);

    if (!style->tight_separates && (style->has_loose || lone_grouped_number))
        parser_doubt(parser, style->first_tight, TWO_NUMBERS_OR_ONE);
}

/* Two numbers on one line, with only spaces between them. */
static bool
may_be_one_number(const Parser *parser, const char *item, const char *item_end, const char *next)
{
    if (*next == '.' || *next == '+')
        return true;
    if (item_end[-1] == '.')
        return is_digit(*next) && peek(parser, skip_digits(parser, next)) != '.';
    return next_char(parser, item_end) == next && is_leading_group(parser, item, item_end, 3) &&
           is_three_digits(parser, next);
}

/* Something other than a comma or the closer follows an item. Returns where the next one starts. */
static const char *
bridge_items(Parser *parser, const char *item, const char *item_end, const char *at)
{
    const ParseNode *last = tree_top(parser->tree);
    const char *after = read_wide_separator(parser, at, ',');

    if (after != nullptr) {
        if (last->type == J_NUMBER && is_three_digits(parser, after))
            parser_reject(parser, at, CAUSE_AMBIGUOUS, TWO_NUMBERS_OR_ONE);
        return skip_blanks(parser, after);
    }
    if (input_ends(parser, at))
        return truncated_in(parser, at, IN_ARRAY);
    if (is_closer(*at) || *at == ')')
        return parser_ambiguous(parser, at, WRONG_CLOSER);
    if (*at == '(' || (at == item_end && (last->type < J_ARRAY || !is_opener(*at))))
        return parser_ambiguous(parser, at, STRAY_AFTER_VALUE);

    if (!spans_lines(item_end, at)) {
        if (last->type == J_NUMBER && may_be_one_number(parser, item, item_end, at))
            parser_reject(parser, item_end, CAUSE_AMBIGUOUS, TWO_NUMBERS_OR_ONE);
        if (last->type == J_STRING && last->size > 0 &&
            ((const char *) last->data)[last->size - 1] == ' ')
            parser_reject(parser, item_end, CAUSE_AMBIGUOUS, UNCLEAR_QUOTE);
    }
    if (last->type == J_STRING && starts_string(parser, at) && parser->joined_strings == nullptr)
        parser->joined_strings = at;
    parser->fixes |= FIX_MISSING_COMMA;
    return at;
}

static const char *
read_array(Parser *parser, const char *at, char closer)
{
    const char *opener = at;
    uint32 base = parser->tree->height;
    Place place = closer == ']' ? IN_ARRAY : IN_PARENTHESES;
    CommaStyle style = {};
    bool has_comma = false;

    if (!enter_container(parser, at))
        return nullptr;
    at = skip_blanks(parser, at + 1);
    while (peek(parser, at) != closer) {
        const char *item = at;
        const char *item_end = read_value(parser, item, place);

        CHECK_FOR_INTERRUPTS();
        if (item_end == nullptr)
            return nullptr;
        at = skip_blanks(parser, item_end);
        if (likely(peek(parser, at) == ',')) {
            has_comma = true;
            note_comma(parser, &style, item, at);
            at = skip_blanks(parser, at + 1);
            if (peek(parser, at) == closer) {
                style.tight_separates |= !style.has_loose;
                parser->fixes |= place == IN_ARRAY ? FIX_TRAILING_COMMA : 0;
            }
        } else if (peek(parser, at) != closer) {
            style.has_loose = true;
            style.in_run = false;
            at = bridge_items(parser, item, item_end, at);
            if (at == nullptr)
                return nullptr;
        }
    }
    if (style.first_tight != nullptr)
        judge_commas(parser, &style, opener);
    if (place == IN_PARENTHESES) {
        parser->fixes |= FIX_PYTHON;
        /* Python reads (5) as 5, a person perhaps as a tuple, an accountant as -5. */
        if (!has_comma && parser->tree->height > base)
            parser_reject(parser, opener, CAUSE_AMBIGUOUS, "parentheses may or may not be a tuple");
    }
    return leave_container(parser, at, tree_close_array(parser->tree, base));
}

static const char *
read_from_scratch(Parser *parser, const char *at, bool python_escapes)
{
    parser->depth = 0;
    parser->digits_from_exponents = 0;
    parser->fixes = 0;
    parser->fault = parser->doubt = (Fault){};
    parser->joined_strings = parser->script_escape = nullptr;
    parser->python_escapes = python_escapes;
    return read_value(parser, at, AT_TOP);
}

/* Some readings depend on the language of the whole value, which is known only at its end. */
const char *
read_root(Parser *parser, const char *at, Reading *reading)
{
    const uint32 python = FIX_SINGLE_QUOTES | FIX_PYTHON;
    const uint32 within_valid_json = FIX_IDENTICAL_DUPLICATE | FIX_NUL_REPLACED;
    uint32 base = parser->tree->height;
    const char *end = read_from_scratch(parser, at, false);

    if (end != nullptr && parser->script_escape != nullptr && (parser->fixes & python))
        end = read_from_scratch(parser, at, true);
    if (end != nullptr) {
        reading->root = *tree_top(parser->tree);
        if (parser->script_escape != nullptr && (parser->fixes & (FIX_UNQUOTED_KEY | FIX_WRAPPER)))
            parser_ambiguous(parser, parser->script_escape, UNCLEAR_BACKSLASH);
        if (parser->joined_strings != nullptr && (parser->fixes & python))
            parser_ambiguous(parser, parser->joined_strings,
                             "two strings may lack a comma or be one string, as in Python");
        if (parser->doubt.cause != CAUSE_NONE && (parser->fixes & ~within_valid_json))
            parser_ambiguous(parser, parser->doubt.at, parser->doubt.detail);
    }
    parser->tree->height = base;
    reading->fixes = parser->fixes;
    reading->fault = parser->fault;
    return end;
}
