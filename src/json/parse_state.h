/* The state that the parser's files share, and the ways in which they give up on a text. */
#pragma once

#include "json/parse.h"
#include "json/parse_tree.h"

typedef enum Cause {
    CAUSE_NONE,
    CAUSE_TRUNCATED,
    CAUSE_DUPLICATE_KEY,
    CAUSE_NON_FINITE,
    CAUSE_AMBIGUOUS,
    CAUSE_MULTIPLE_DOCUMENTS,
    CAUSE_NOT_JSON,
    CAUSE_UNREPRESENTABLE,
    CAUSE_TOO_DEEP,
    CAUSE_TOO_LARGE
} Cause;

/* Details that several readers give. */
#define UNCLEAR_BACKSLASH "a backslash can be read two ways"
#define UNCLEAR_PATH "a backslash may be an escape or part of a path"
#define UNCLEAR_QUOTE "a quote may end its string or belong to it"
#define WRONG_CLOSER "a closer does not match its opener"
#define STRAY_CLOSER "a closer has no opener"
#define STRAY_AFTER_VALUE "a stray character follows a value"
#define DATA_LEFT_OUT "an ellipsis stands for data that was left out"
#define STRING_OR_DOCUMENT "the text may be a string or a quoted document"
#define ENDS_IN_STRING "the text ends inside a string"
#define ENDS_IN_NUMBER "the text ends inside a number"
#define ENDS_IN_CALL "the text ends inside a call"

/* In the order of the names in parse.c. */
typedef enum Fix {
    FIX_BOM = 1 << 0,
    FIX_WHITESPACE = 1 << 1,
    FIX_COMMENT = 1 << 2,
    FIX_FENCE = 1 << 3,
    FIX_PROSE = 1 << 4,
    FIX_JSONP = 1 << 5,
    FIX_QUOTED_DOCUMENT = 1 << 6,
    FIX_SINGLE_QUOTES = 1 << 7,
    FIX_SMART_QUOTES = 1 << 8,
    FIX_INNER_QUOTES = 1 << 9,
    FIX_UNQUOTED_KEY = 1 << 10,
    FIX_TRAILING_COMMA = 1 << 11,
    FIX_MISSING_COMMA = 1 << 12,
    FIX_PUNCTUATION = 1 << 13,
    FIX_RAW_CONTROL = 1 << 14,
    FIX_BAD_ESCAPE = 1 << 15,
    FIX_PYTHON = 1 << 16,
    FIX_LITERAL_CASE = 1 << 17,
    FIX_WRAPPER = 1 << 18,
    FIX_NUMBER_FORMAT = 1 << 19,
    FIX_IDENTICAL_DUPLICATE = 1 << 20,
    FIX_NUL_REPLACED = 1 << 21,
    FIX_NAN_AS_NULL = 1 << 22
} Fix;

/* Where a value stands decides what may follow it. */
typedef enum Place {
    IN_KEY,
    IN_OBJECT,
    IN_ARRAY,
    IN_PARENTHESES,
    AT_TOP
} Place;

typedef struct Fault {
    Cause cause;
    const char *detail;
    const char *at;
} Fault;

/* The outcome of reading a value, a document or a whole text. */
typedef struct Reading {
    ParseNode root;
    uint32 fixes;
    Fault fault;
} Reading;

typedef struct Parser {
    const char *start;
    const char *end;
    ParseOptions options;
    ParseTree *tree;
    int layers; /* of quoting around this text */

    /* Of the value being read: */
    int depth;
    int64 digits_from_exponents;
    uint32 fixes;
    Fault fault;
    Fault doubt;                /* counts only if the value turns out not to be valid JSON */
    const char *joined_strings; /* two strings that Python would read as one */
    const char *script_escape;  /* \x, \U or \0 between double quotes */
    bool python_escapes;        /* read those as Python does */
} Parser;

/*
 * Readers take the position of their first byte, push one node and return the position after it.
 * They return NULL when the structure is lost.
 */

/* Notes a cause and reads on: the value's end is still wanted, and truncation outranks it. */
static inline void
parser_reject(Parser *parser, const char *at, Cause cause, const char *detail)
{
    if (parser->fault.cause == CAUSE_NONE)
        parser->fault = (Fault) {cause, detail, at};
}

static inline const char *
parser_ambiguous(Parser *parser, const char *at, const char *detail)
{
    parser_reject(parser, at, CAUSE_AMBIGUOUS, detail);
    return nullptr;
}

static inline const char *
parser_truncated(Parser *parser, const char *detail)
{
    parser->fault = (Fault) {CAUSE_TRUNCATED, detail, parser->end};
    return nullptr;
}

static inline void
parser_doubt(Parser *parser, const char *at, const char *detail)
{
    if (parser->doubt.cause == CAUSE_NONE)
        parser->doubt = (Fault) {CAUSE_AMBIGUOUS, detail, at};
}

/* Stands in for a value that was rejected. */
static inline void
parser_push_null(Parser *parser)
{
    tree_push(parser->tree, J_NULL, nullptr, 0, 0);
}

/* The byte at a position, or zero past the end. */
static inline char
peek(const Parser *parser, const char *at)
{
    return at < parser->end ? *at : '\0';
}

static inline bool
looking_at(const Parser *parser, const char *at, const char *expected)
{
    size_t length = strlen(expected);

    return (size_t) (parser->end - at) >= length && memcmp(at, expected, length) == 0;
}

static inline bool
is_one_of(char c, const char *set)
{
    for (; *set != '\0'; set++)
        if (*set == c)
            return true;
    return false;
}

static inline bool
is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool
is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool
is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

static inline bool
is_newline(char c)
{
    return c == '\n' || c == '\r';
}

static inline bool
is_opener(char c)
{
    return c == '{' || c == '[';
}

static inline bool
is_closer(char c)
{
    return c == '}' || c == ']';
}

/* The value of a digit up to base 16, or 16 for any other character. */
static inline int
digit_value(char c)
{
    if (is_digit(c))
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : 16;
}

static inline const char *
skip_digits(const Parser *parser, const char *at)
{
    while (is_digit(peek(parser, at)))
        at++;
    return at;
}
