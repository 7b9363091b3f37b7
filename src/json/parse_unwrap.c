/* Documents inside CSV quoting, backslash escaping, '…' or b'…'. */
#include "compat.h"

#include "miscadmin.h"

#include "json/parse_chars.h"
#include "json/parse_escape.h"
#include "json/parse_text.h"
#include "json/parse_unwrap.h"
#include "json/parse_value.h"
#include "stated_limits.h"

/* What stands between a document's start and its first quote is short in any real text. */
constexpr int LONGEST_LEAD = 1024;

typedef enum Wrapping {
    NOT_WRAPPED,
    DOUBLED_QUOTES, /* "{""a"": 1}" and {""a"": 1} */
    ESCAPED_QUOTES, /* "{\"a\": 1}" and {\"a\": 1} */
    ESCAPED_SPACES, /* {\n  "a": 1\n} */
    PYTHON_STRING,  /* '{"a": 1}', b'{"a": 1}' */
    PLAIN_QUOTES    /* "{"a": 1}" */
} Wrapping;

typedef struct Wrapper {
    Wrapping wrapping;
    char prefix;
    char quote; /* zero when there are no outer quotes */
    const char *content;
} Wrapper;

static bool
is_escaped_space(const Parser *parser, const char *at)
{
    return peek(parser, at) == '\\' && is_one_of(peek(parser, at + 1), "nrt");
}

static const char *
skip_escaped_spaces(const Parser *parser, const char *at)
{
    while (is_space(peek(parser, at)) || is_escaped_space(parser, at))
        at += *at == '\\' ? 2 : 1;
    return at;
}

/* The first double quote of a document shows how all of them are written. */
static Wrapping
wrapping_of_quotes(const Parser *parser, const char *at)
{
    const char *limit = at + Min(LONGEST_LEAD, parser->end - at);

    for (int depth = 0; at < limit && *at != '"'; at++) {
        depth += is_opener(*at) - is_closer(*at);
        if (depth == 0 || is_one_of(*at, "'`/#") || IS_HIGHBIT_SET(*at))
            return NOT_WRAPPED;
        if (*at == '\\')
            return is_one_of(peek(parser, at + 1), "\"\\nrtu") ? ESCAPED_QUOTES : NOT_WRAPPED;
    }
    if (peek(parser, at) != '"')
        return NOT_WRAPPED;
    return peek(parser, at + 1) == '"' ? DOUBLED_QUOTES : PLAIN_QUOTES;
}

/* {""a"": 1}, as against {"": 1} and [""Hi" she said"]. */
static bool
starts_with_doubled_key(const Parser *parser, const char *at)
{
    const char *key = skip_spaces(parser, at + 1);

    if (*at == '[' && peek(parser, key) == '{')
        key = skip_spaces(parser, key + 1);
    else if (*at == '[')
        return false;
    return looking_at(parser, key, "\"\"") && is_word_char(char_at(parser, key + 2));
}

/* Logs write a document's line breaks as \n, and may leave its quotes alone. */
static bool
only_spaces_are_escaped(const Parser *parser, const char *at)
{
    const char *limit = at + Min(LONGEST_LEAD, parser->end - at);

    while (at < limit && is_opener(*at))
        at = skip_escaped_spaces(parser, at + 1);
    return peek(parser, at) == '"';
}

static Wrapper
find_wrapper(const Parser *parser, const char *at)
{
    Wrapper wrapper = {.content = at};

    if (is_opener(peek(parser, at))) {
        Wrapping wrapping = wrapping_of_quotes(parser, at);

        if (wrapping == ESCAPED_QUOTES && only_spaces_are_escaped(parser, at))
            wrapper.wrapping = ESCAPED_SPACES;
        else if (wrapping == ESCAPED_QUOTES ||
                 (wrapping == DOUBLED_QUOTES && starts_with_doubled_key(parser, at)))
            wrapper.wrapping = wrapping;
        return wrapper;
    }
    if (is_one_of(peek(parser, at), "bu"))
        wrapper.prefix = *at++;
    if (!is_one_of(peek(parser, at), "'\""))
        return wrapper;
    wrapper.quote = *at;
    wrapper.content = at + 1;

    const char *opener = skip_escaped_spaces(parser, wrapper.content);

    if (!is_opener(peek(parser, opener)))
        return wrapper;
    if (wrapper.quote == '\'' || wrapper.prefix != '\0')
        wrapper.wrapping = PYTHON_STRING;
    else
        wrapper.wrapping = wrapping_of_quotes(parser, opener);
    if (wrapper.wrapping == NOT_WRAPPED)
        wrapper.wrapping = DOUBLED_QUOTES;
    return wrapper;
}

bool
starts_wrapped_document(const Parser *parser, const char *at)
{
    return find_wrapper(parser, at).wrapping != NOT_WRAPPED;
}

/* Copies the content with each pair of quotes made one. Returns the first quote that is single. */
static const char *
undouble(Parser *parser, const char *at, ParseNode *content)
{
    const char *end = at;

    while (end < parser->end && (*end != '"' || peek(parser, end + 1) == '"'))
        end += *end == '"' ? 2 : 1;

    char *copy = tree_alloc(parser->tree, end - at);

    *content = (ParseNode){.data = copy};
    for (; at < end; at += *at == '"' ? 2 : 1)
        copy[content->size++] = *at;
    return end;
}

/* Copies the rest of the line with the escapes between its strings made spaces. */
static const char *
unescape_spaces(Parser *parser, const char *at, ParseNode *content)
{
    const char *end = line_end(parser, at);
    char *copy = tree_alloc(parser->tree, end - at);
    bool in_string = false;

    *content = (ParseNode){.data = copy};
    for (; at < end; at++) {
        if (!in_string && is_escaped_space(parser, at)) {
            copy[content->size++] = *++at == 't' ? '\t' : '\n';
            continue;
        }
        /* Whoever escaped the line breaks may or may not have doubled the backslashes. */
        if (looking_at(parser, at, "\\\\"))
            parser_reject(parser, at, CAUSE_AMBIGUOUS, UNCLEAR_BACKSLASH);
        in_string ^= *at == '"' && at[-1] != '\\';
        copy[content->size++] = *at;
    }
    return end;
}

/* Apostrophes are often left bare inside '…', so only one that follows a closer ends it. */
static bool
follows_closer(const char *content, const char *at)
{
    while (at > content &&
           (is_space(at[-1]) || (at - content >= 2 && at[-2] == '\\' && is_one_of(at[-1], "nrt"))))
        at -= is_space(at[-1]) ? 1 : 2;
    return at > content && is_closer(at[-1]);
}

static const char *
unescape(Parser *parser, const Wrapper *wrapper, ParseNode *content)
{
    char quote = wrapper->quote == '\'' ? '\'' : '"';
    bool bare_quotes = false;
    bool escaped_quotes = false;
    const char *at = wrapper->content;

    for (; at < parser->end; at++) {
        if (*at == '\\' && at + 1 < parser->end)
            escaped_quotes |= *++at == '"';
        else if (*at == quote && (quote == '"' || follows_closer(wrapper->content, at)))
            break;
        else if (*at == '\'' && quote == '\'' && peek(parser, at + 1) == '\'')
            parser_ambiguous(parser, at, "two apostrophes may stand for one, as in SQL");
        else
            bare_quotes |= *at == '"';
    }

    /* Python would not have escaped some double quotes and left others: this is a shell's '…'. */
    Dialect dialect = wrapper->prefix == 'b'          ? DIALECT_BYTES
                      : wrapper->prefix == 'u'        ? DIALECT_UNICODE
                      : bare_quotes && escaped_quotes ? DIALECT_RAW
                      : quote == '\''                 ? DIALECT_SCRIPT
                                                      : DIALECT_JSON;

    push_decoded_string(parser, wrapper->content, at, dialect);
    *content = parser->tree->stack[--parser->tree->height];
    return at;
}

static Fault
too_many_layers(const char *at)
{
    return (Fault){CAUSE_TOO_DEEP,
                   "the quoting is past the limit of " CppAsString2(MAX_QUOTING_LAYERS) " layers",
                   at};
}

static void
read_content(const Parser *parser, ParseNode content, Reading *reading)
{
    Parser inner = {.start = content.data,
                    .end = (const char *) content.data + content.size,
                    .options = parser->options,
                    .tree = parser->tree,
                    .layers = parser->layers + 1};

    check_stack_depth();
    read_text(&inner, reading);
}

void
look_inside_string(const Parser *parser, const char *at, Reading *reading)
{
    Reading inside = {.fault = too_many_layers(at)};

    if (parser->layers < MAX_QUOTING_LAYERS)
        read_content(parser, reading->root, &inside);
    if (*at == 'b') {
        inside.fixes |=
            FIX_QUOTED_DOCUMENT | (reading->fixes & (FIX_NUL_REPLACED | FIX_BAD_ESCAPE));
        inside.fault.at = at;
        *reading = inside;
    } else if (inside.fault.cause == CAUSE_NONE) {
        reading->fault = (Fault){CAUSE_AMBIGUOUS, STRING_OR_DOCUMENT, at};
    }
}

static const char *
read_in_plain_quotes(Parser *parser, const char *content, Reading *reading)
{
    const char *end = read_root(parser, skip_escaped_spaces(parser, content), reading);

    reading->fixes |= FIX_QUOTED_DOCUMENT;
    if (end == nullptr)
        return nullptr;
    end = skip_spaces(parser, end);
    if (peek(parser, end) == '"')
        return end + 1;
    reading->fault =
        end == parser->end
            ? (Fault){CAUSE_TRUNCATED, ENDS_IN_STRING, end}
            : (Fault){CAUSE_AMBIGUOUS, "a quote before the document has no partner", end};
    return nullptr;
}

/* Python halves the backslashes of '{"dir": "C:\\temp"}', which is sound as a shell reads it. */
static void
doubt_halved_backslashes(const Parser *parser, const char *content, const char *end,
                         Reading *reading)
{
    for (const char *at = content; at < end; at++) {
        if (!looking_at(parser, at, "\\\\"))
            continue;

        bool after_drive = at - content >= 3 && at[-3] == '"' && is_letter(at[-2]) && at[-1] == ':';

        if ((reading->fixes & FIX_BAD_ESCAPE) || (after_drive && peek(parser, at + 2) != '\\')) {
            reading->fault = (Fault){CAUSE_AMBIGUOUS, UNCLEAR_BACKSLASH, at};
            return;
        }
    }
}

const char *
read_wrapped_document(Parser *parser, const char *at, Reading *reading)
{
    Wrapper wrapper = find_wrapper(parser, at);

    if (parser->layers == MAX_QUOTING_LAYERS) {
        reading->fault = too_many_layers(at);
        return nullptr;
    }
    if (wrapper.wrapping == PLAIN_QUOTES)
        return read_in_plain_quotes(parser, wrapper.content, reading);

    parser->fixes = 0;
    parser->fault = (Fault){};
    parser->python_escapes = false;

    ParseNode content;
    const char *end =
        wrapper.wrapping == DOUBLED_QUOTES   ? undouble(parser, wrapper.content, &content)
        : wrapper.wrapping == ESCAPED_SPACES ? unescape_spaces(parser, wrapper.content, &content)
                                             : unescape(parser, &wrapper, &content);
    bool closed = end < parser->end && wrapper.wrapping != ESCAPED_SPACES;

    read_content(parser, content, reading);
    reading->fixes |= FIX_QUOTED_DOCUMENT | (parser->fixes & (FIX_NUL_REPLACED | FIX_BAD_ESCAPE));
    /* Positions in the copy mean nothing to the user. */
    reading->fault.at = reading->fault.cause == CAUSE_TRUNCATED ? end : at;

    if (wrapper.quote != '\0' && !closed) {
        if (reading->fault.cause != CAUSE_TRUNCATED)
            reading->fault = (Fault){CAUSE_TRUNCATED, ENDS_IN_STRING, end};
        return nullptr;
    }
    if (closed && reading->fault.cause == CAUSE_TRUNCATED &&
        !is_newline(peek(parser, skip_spaces_in_line(parser, end + 1))) &&
        skip_spaces(parser, end + 1) < parser->end) {
        reading->fault = (Fault){CAUSE_AMBIGUOUS, "only some of the quotes are escaped", end};
        return nullptr;
    }
    /* After a stray quote, strings and the gaps between them have changed places. */
    if (wrapper.wrapping == ESCAPED_SPACES &&
        (reading->fixes &
         (FIX_RAW_CONTROL | FIX_SINGLE_QUOTES | FIX_SMART_QUOTES | FIX_INNER_QUOTES)))
        parser_reject(parser, at, CAUSE_AMBIGUOUS, UNCLEAR_BACKSLASH);
    if (parser->fault.cause != CAUSE_NONE && reading->fault.cause != CAUSE_TRUNCATED)
        reading->fault = parser->fault;

    if (reading->fault.cause == CAUSE_NONE && wrapper.quote == '\'' && wrapper.prefix == '\0' &&
        content.size < end - wrapper.content)
        doubt_halved_backslashes(parser, wrapper.content, end, reading);
    return closed && wrapper.quote != '\0' ? end + 1 : end;
}
