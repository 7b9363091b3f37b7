/*
 * Finds the one document in a text, among fences, comments, prose and a JSONP call.
 *
 * Dropping prose is safe only if it is not the rest of a document. So the search never resumes
 * inside something that failed to parse, and prose that holds pieces of JSON is refused.
 */
#include "compat.h"

#include "miscadmin.h"

#include "json/parse_chars.h"
#include "json/parse_string.h"
#include "json/parse_text.h"
#include "json/parse_unwrap.h"
#include "json/parse_value.h"
#include "json/parse_word.h"

#define LONGEST_ASIDE 200
#define NO_DOCUMENT "the text holds no document"
#define LARGER_STRUCTURE "the text around the document looks like more of the data"

/* Documents found, by how sure it is that they are meant as documents. */
typedef struct Finds {
    int count;
    Reading first;
    const char *second;
    bool fenced;
} Finds;

typedef struct Search {
    Parser *parser;
    uint32 fixes;
    bool in_fence;
    bool has_prose;
    bool prose_in_line;    /* since the line's start or the last fence */
    pg_wchar last;         /* the last character of prose, or zero after a document */
    const char *call;      /* the name before a parenthesis that is still open */
    int labels;            /* words such as "name:" that start a line or follow a comma */
    const char *label_end; /* of the last one */
    bool label_is_lower_case;
    bool in_quotation;  /* since a quote that follows a word, before any document */
    bool labelled;      /* a document follows one directly */
    const char *member; /* a quoted key and its colon, in prose outside a fence */

    const char *line_end;
    const char *prose_until; /* the end of a line that began like a scalar and was not one */

    int citations; /* such as [1] */
    Finds documents;
    Finds scalars;  /* alone on a line */
    Finds mentions; /* [0, 1] or {} in a sentence */
    Fault fault;
} Search;

static const char *
give_up(Search *search, Cause cause, const char *at, const char *detail)
{
    search->fault = (Fault){cause, detail, at};
    return NULL;
}

static void
add_find(Search *search, Finds *finds, const char *at, const Reading *reading)
{
    if (finds->count == 0) {
        finds->first = *reading;
        finds->fenced = search->in_fence;
    }
    if (finds->count++ <= 1)
        finds->second = at;
    search->last = 0;
}

static const char *
read_fence(Search *search, const char *at)
{
    const Parser *parser = search->parser;
    char mark = *at;

    while (peek(parser, at) == mark)
        at++;
    search->in_fence = !search->in_fence;
    search->prose_in_line = false;
    search->last = 0;
    search->fixes |= FIX_FENCE;
    if (!search->in_fence)
        return at;

    const char *language = skip_spaces_in_line(parser, at);

    return is_letter(peek(parser, language)) && !starts_known_word(parser, language) &&
                   !starts_string(parser, language)
               ? skip_word(parser, language)
               : at;
}

static bool
line_is_over(const Parser *parser, const char *at)
{
    at = skip_spaces_in_line(parser, at);
    return at == parser->end || is_newline(*at) || starts_fence(parser, at) ||
           starts_comment(parser, at);
}

/* The end of [INFO], [2026-02-17 16:42], [3 rows], [the manual] or {name}; NULL for any other
 * bracket. */
static const char *
aside_end(const Search *search, const char *opener)
{
    const Parser *parser = search->parser;
    const char *first = skip_spaces_in_line(parser, opener + 1);
    const char *digits_end = skip_digits(parser, first);

    if (digits_end > first) {
        bool counts_things = peek(parser, digits_end) == ' ' &&
                             is_letter(peek(parser, digits_end + 1)) &&
                             !starts_scalar(parser, digits_end + 1);

        if (*opener != '[' || !(counts_things || is_one_of(peek(parser, digits_end), "-:/")))
            return NULL;
    } else if (*opener == '{' && peek(parser, first) == '{') {
        first++;
    } else if (!is_word_char(char_at(parser, first)) || starts_known_word(parser, first) ||
               looking_at(parser, first, "undefined")) {
        return NULL;
    }
    for (const char *at = first; at < parser->end && at - opener < LONGEST_ASIDE; at++) {
        if (*at == (*opener == '[' ? ']' : '}'))
            return opener[1] == '{' && peek(parser, at + 1) == '}' ? at + 2 : at + 1;
        if (*at == '\'' && is_letter(at[-1]) && is_letter(peek(parser, at + 1)) && at - first > 1)
            continue;
        if (is_one_of(*at, "\"'{}[]\r\n") || (*at == ':' && *opener == '{') ||
            (*at == ',' && !search->prose_in_line && digits_end == first))
            break;
    }
    return NULL;
}

/* With no words around it, [pending] is a broken document. */
static bool
is_aside(const Search *search, const char *opener)
{
    const Parser *parser = search->parser;
    const char *end = aside_end(search, opener);

    if (end == NULL || search->prose_in_line || looking_at(parser, opener, "[object "))
        return end != NULL;
    end = skip_spaces(parser, end);
    return !search->in_fence && (end < parser->end || search->has_prose);
}

static bool
is_mention(const Search *search, const ParseNode *root)
{
    if (!search->prose_in_line || search->last == ':' || search->last == '=' ||
        search->last == 0xFF1A || (search->last == '(' && search->call != NULL))
        return false;
    if (root->type == J_OBJECT)
        return root->count == 0;
    for (uint32 i = 0; i < root->count; i++)
        if (((const ParseNode *) root->data)[i].type != J_NUMBER)
            return false;
    return true;
}

/* Python prints some of its own types as a call on a list, which is not what they hold. */
static bool
is_python_collection(const Parser *parser, const char *name)
{
    static const char *const names[] = {"OrderedDict([", "dict([", "set([", "frozenset([",
                                        "dict_items(["};

    for (size_t i = 0; i < lengthof(names); i++)
        if (looking_at(parser, name, names[i]))
            return true;
    return false;
}

static const char *
close_call(Search *search, const char *document, const char *end)
{
    Parser *parser = search->parser;
    const char *next = skip_blanks(parser, end);

    if (search->last != '(' || is_python_collection(parser, search->call))
        return give_up(search, CAUSE_AMBIGUOUS, document, LARGER_STRUCTURE);
    if (next == parser->end)
        return give_up(search, CAUSE_TRUNCATED, next, "the text ends inside a call");
    if (*next == ',' && is_opener(peek(parser, skip_spaces(parser, next + 1))))
        return give_up(search, CAUSE_MULTIPLE_DOCUMENTS, next, "a call holds several documents");
    if (*next != ')')
        return give_up(search, CAUSE_AMBIGUOUS, next, "a call holds more than the document");
    search->call = NULL;
    search->fixes |= FIX_JSONP;
    return next + 1;
}

/* A comma or semicolon after a document is harmless, unless data follows it. */
static const char *
read_terminator(Search *search, const char *end)
{
    const Parser *parser = search->parser;
    const char *at = skip_spaces(parser, end);
    char mark = peek(parser, at);

    if (mark == ',' || mark == ';') {
        search->fixes |= mark == ',' ? FIX_TRAILING_COMMA : FIX_PUNCTUATION;
        end = at + 1;
        at = skip_spaces(parser, end);
    }
    if (at == parser->end || is_opener(*at) || starts_fence(parser, at) ||
        starts_comment(parser, at))
        return end;
    if (starts_ellipsis(parser, at))
        return give_up(search, CAUSE_AMBIGUOUS, at,
                       "an ellipsis stands for data that was left out");
    if (mark == ','
            ? !search->prose_in_line || !is_letter(*at) || starts_member(parser, at)
            : at == end && !search->prose_in_line && (is_one_of(*at, "\"':") || is_digit(*at)))
        return give_up(search, CAUSE_AMBIGUOUS, at, LARGER_STRUCTURE);
    return end;
}

/* Braces in a sentence, in code or in a style sheet are not a broken document. */
static bool
looks_like_json(const Parser *parser, const char *at)
{
    bool in_object = false;

    while (is_opener(peek(parser, at))) {
        in_object = *at == '{';
        at = skip_spaces(parser, at + 1);
    }
    if (at == parser->end || starts_string(parser, at) || starts_comment(parser, at) || *at == '\\')
        return true;
    return in_object ? starts_member(parser, at) || skip_bare_key(parser, at) == parser->end
                     : is_digit(*at) || *at == '-' || starts_known_word(parser, at);
}

/* The comma of a CSV line or of a list without its opener, as against that of "Sure, …". */
static bool
follows_field(const Search *search, const char *at)
{
    const Parser *parser = search->parser;

    if (search->last != ',' || search->call != NULL)
        return false;

    const char *comma = trim_spaces(parser, parser->start, at) - 1;
    pg_wchar before = char_before(parser, comma);

    return comma + 1 == at || !is_word_char(before) || (before >= '0' && before <= '9');
}

static const char *
read_document(Search *search, const char *at, bool wrapped)
{
    Parser *parser = search->parser;
    Reading reading = {0};
    const char *end =
        wrapped ? read_wrapped_document(parser, at, &reading) : read_root(parser, at, &reading);

    if (end == NULL) {
        search->fault = reading.fault;
        if (!wrapped && search->prose_in_line && search->documents.count == 0 &&
            !looks_like_json(parser, at))
            return give_up(search, CAUSE_NOT_JSON, parser->start, NO_DOCUMENT);
        return NULL;
    }
    if (follows_field(search, at))
        return give_up(search, CAUSE_AMBIGUOUS, at, LARGER_STRUCTURE);
    if (reading.fault.cause == CAUSE_NONE && !wrapped && is_mention(search, &reading.root)) {
        /* "The primes are [2, 3, 5]." gives an answer; "see [1]" and "in [0, 1] only" do not. */
        if (reading.root.count < 2 ||
            !line_is_over(parser, peek(parser, end) == '.' ? end + 1 : end))
            reading.fault = (Fault){CAUSE_NOT_JSON, NO_DOCUMENT, parser->start};
        if (reading.root.count == 1)
            search->citations++;
        else
            add_find(search, &search->mentions, at, &reading);
        search->last = ']';
        search->label_end = NULL;
        return end;
    }

    if (search->call != NULL && (end = close_call(search, at, end)) == NULL)
        return NULL;
    /* "Answer: {…}" introduces a document; "owner: {…}" and "Tags: […]" may be one field of many.
     */
    if (search->label_end != NULL && skip_spaces(parser, search->label_end) == at &&
        !search->in_fence)
        search->labelled |= search->label_is_lower_case || *at == '[';
    search->label_end = NULL;
    add_find(search, &search->documents, at, &reading);
    return read_terminator(search, end);
}

/* Whether a scalar that ends here stands alone, as against being the first word of a sentence. */
static bool
stands_alone(const Parser *parser, const char *end)
{
    const char *next = skip_spaces_in_line(parser, end);

    if (is_one_of(peek(parser, next), ",;"))
        return line_is_over(parser, next + 1);
    return line_is_over(parser, next) ||
           (next > end && (is_opener(*next) || (starts_scalar(parser, next) && *next != '-')));
}

/* Returns `at` when what starts the line turns out to be prose. */
static const char *
try_scalar(Search *search, const char *at)
{
    Parser *parser = search->parser;
    /* Only the first token may run over lines: trying that on each would take quadratic time. */
    bool first = search->documents.count + search->scalars.count == 0 && !search->has_prose;
    Parser line = *parser;
    Reading reading = {0};

    if (at >= search->line_end)
        search->line_end = line_end(parser, at);
    if (!first)
        line.end = search->line_end;

    const char *end = read_root(&line, at, &reading);
    bool is_text = reading.fault.cause == CAUSE_AMBIGUOUS && !starts_string(parser, at) &&
                   !(is_digit(*at) && end != NULL && is_digit(end[-1]) &&
                     search->documents.count == 0 && memchr(at, '-', end - at) == NULL);

    if (end == NULL && first && reading.fault.cause == CAUSE_TRUNCATED &&
        (is_digit(*at) || parser->end - at > 1 || *at == '"')) {
        search->fault = reading.fault;
        return NULL;
    }
    if (end == NULL || is_text)
        return at;
    if (first && reading.root.type == J_NUMBER && peek(parser, end) == ',' &&
        is_digit(peek(parser, end + 1)) && line_is_over(parser, skip_bare_key(parser, end + 1)))
        return give_up(search, CAUSE_AMBIGUOUS, end,
                       "a comma between digits may be inside one number");
    if (!stands_alone(parser, end))
        return at;
    /* "[1,<newline>2]" may be a string or a field from a CSV file. */
    if ((reading.fixes & ~FIX_NUL_REPLACED) && starts_wrapped_document(parser, at)) {
        if (reading.fixes != FIX_RAW_CONTROL || memchr(at, '\\', end - at) != NULL)
            return at;
        return give_up(search, CAUSE_AMBIGUOUS, at,
                       "the text may be a string or a quoted document");
    }
    add_find(search, &search->scalars, at, &reading);
    if (!is_one_of(peek(parser, skip_spaces_in_line(parser, end)), ",;"))
        return end;
    end = skip_spaces_in_line(parser, end);
    search->fixes |= *end == ',' ? FIX_TRAILING_COMMA : FIX_PUNCTUATION;
    return end + 1;
}

/* A tuple, as against a remark or a document in parentheses. */
static bool
starts_tuple(Search *search, const char *at)
{
    Parser *parser = search->parser;
    const char *first = skip_spaces(parser, at + 1);

    if (is_opener(peek(parser, first))) {
        Reading reading = {0};
        const char *end = read_root(parser, first, &reading);

        return end == NULL || peek(parser, skip_blanks(parser, end)) != ')';
    }
    if (is_digit(peek(parser, first)))
        return peek(parser, skip_spaces(parser, skip_bare_key(parser, first))) == ',' ||
               skip_bare_key(parser, first) == parser->end;
    return first == parser->end || *first == '(' || *first == ')' || starts_scalar(parser, first);
}

static void
note_label(Search *search, const char *word, const char *mark)
{
    if (!is_one_of(peek(search->parser, mark), ":=") || peek(search->parser, mark + 1) == '/')
        return;
    search->labels++;
    search->label_is_lower_case = *word >= 'a';
    search->label_end = mark + 1;
}

static const char *
read_prose_word(Search *search, const char *at)
{
    const Parser *parser = search->parser;
    const char *end = skip_word(parser, at);
    bool starts_clause = !search->prose_in_line || search->last == ',' || search->last == '-';

    if (peek(parser, end) == '(' && search->call == NULL)
        search->call = at;
    if (starts_clause && is_letter(*at))
        note_label(search, at, skip_spaces_in_line(parser, end));

    /* A subscript, as in rows[0] and row['id'], or a process number in a log line. */
    if (peek(parser, end) == '[' && !(end - at == 4 && pg_strncasecmp(at, "json", 4) == 0))
        for (const char *c = end + 1;
             c - end < LONGEST_ASIDE && !is_one_of(peek(parser, c), "[{,\n"); c++)
            if (c == parser->end || *c == ']')
                return c == parser->end ? end : c + 1;
    return end;
}

/* In `for user "bob": {…}` the quoted word is prose; after a comma it would be a key. */
static void
note_quote(Search *search, const char *at)
{
    const Parser *parser = search->parser;

    if (!search->in_quotation && search->member == NULL &&
        peek(parser, skip_spaces_in_line(parser, at + 1)) == ':')
        search->member = at;
    search->in_quotation = !search->in_quotation && search->prose_in_line && at[-1] == ' ' &&
                           is_word_char(search->last) && search->last > '9' &&
                           search->documents.count == 0;
}

static const char *
read_prose(Search *search, const char *at)
{
    const Parser *parser = search->parser;
    const char *end = is_opener(*at)                      ? aside_end(search, at)
                      : is_word_char(char_at(parser, at)) ? read_prose_word(search, at)
                                                          : next_char(parser, at);

    if (is_closer(*at))
        return give_up(search,
                       search->documents.count > 0 || search->member ? CAUSE_AMBIGUOUS
                                                                     : CAUSE_NOT_JSON,
                       at, "a closer has no opener");
    if (*at == ')')
        search->call = NULL;
    if (is_one_of(*at, "\"'"))
        note_quote(search, at);
    search->has_prose = search->prose_in_line = true;
    search->last = char_before(parser, end);
    return end;
}

static const char *
read_comment(Search *search, const char *at)
{
    const Parser *parser = search->parser;
    const char *end = comment_end(parser, at);

    if (end == NULL)
        return give_up(search, search->documents.count > 0 ? CAUSE_TRUNCATED : CAUSE_NOT_JSON,
                       parser->end, "the text ends inside a comment");
    search->fixes |= FIX_COMMENT;
    return end;
}

static const char *
read_next(Search *search, const char *at)
{
    Parser *parser = search->parser;
    pg_wchar c = char_at(parser, at);

    if (is_space_char(c)) {
        if (is_newline(*at)) {
            search->prose_in_line = false;
            if (search->last != '(' && search->last != ',')
                search->call = NULL;
        } else if (!is_space(*at) && !search->prose_in_line) {
            search->fixes |= c == 0xFEFF ? FIX_BOM : FIX_WHITESPACE;
        }
        return next_char(parser, at);
    }
    if (is_opener(*at)) {
        if (is_aside(search, at))
            return read_prose(search, at);
        return read_document(search, at, starts_wrapped_document(parser, at));
    }
    if (starts_fence(parser, at))
        return read_fence(search, at);
    if (!search->prose_in_line) {
        if (starts_comment(parser, at))
            return read_comment(search, at);
        if (c == '(' && starts_tuple(search, at))
            return read_document(search, at, false);
        if (c != '`' && at >= search->prose_until && starts_scalar(parser, at)) {
            const char *end = try_scalar(search, at);

            if (end != at)
                return end;
            search->prose_until = search->line_end;
        }
    }
    if (starts_wrapped_document(parser, at))
        return read_document(search, at, true);
    return read_prose(search, at);
}

/* An error page may well hold braces, in its styles and scripts. */
static bool
is_web_page(const Parser *parser)
{
    static const char *const starts[] = {"<!doctype", "<html", "<?xml", "<head", "<body"};
    const char *at = skip_spaces(parser, parser->start);

    for (size_t i = 0; i < lengthof(starts) && peek(parser, at) == '<'; i++)
        if ((size_t) (parser->end - at) >= strlen(starts[i]) &&
            pg_strncasecmp(at, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static const Finds *
surest_finds(const Search *search)
{
    if (search->documents.count > 0)
        return &search->documents;
    if (search->scalars.count > 0 && (!search->has_prose || search->scalars.fenced))
        return &search->scalars;
    return &search->mentions;
}

/* Where a second document starts, or NULL. A fence sets its content apart from lesser finds. */
static const char *
second_document(const Search *search, const Finds *chosen)
{
    const Finds *lesser[] = {&search->scalars, &search->mentions};

    if (chosen->count > 1)
        return chosen->second;
    for (size_t i = 0; i < lengthof(lesser); i++)
        if (lesser[i] != chosen && lesser[i]->count > 0 && (!chosen->fenced || lesser[i]->fenced))
            return Max(chosen->second, lesser[i]->second);
    return NULL;
}

static const Reading *
choose(Search *search)
{
    const Finds *chosen = surest_finds(search);
    const char *second = second_document(search, chosen);

    if (chosen->count == 0 || (chosen == &search->mentions && search->citations > 0))
        give_up(search, CAUSE_NOT_JSON, search->parser->start, NO_DOCUMENT);
    else if (search->member != NULL && !chosen->fenced)
        give_up(search, CAUSE_AMBIGUOUS, search->member, LARGER_STRUCTURE);
    else if (second != NULL)
        give_up(search, CAUSE_MULTIPLE_DOCUMENTS, second, "the text holds more than one document");
    else if (search->labelled && search->labels > 1)
        give_up(search, CAUSE_AMBIGUOUS, chosen->second, LARGER_STRUCTURE);
    return &chosen->first;
}

static void
search_text(Parser *parser, Reading *reading)
{
    Search search = {.parser = parser, .line_end = parser->start, .prose_until = parser->start};
    const char *at = is_web_page(parser) ? parser->end : parser->start;

    /* Some web services start with this, so that a browser cannot run their answer. */
    if (looking_at(parser, at, ")]}'")) {
        at += peek(parser, at + 4) == ',' ? 5 : 4;
        search.has_prose = true;
    }

    while (at != NULL && at < parser->end) {
        CHECK_FOR_INTERRUPTS();
        at = read_next(&search, at);
    }
    *reading = at != NULL ? *choose(&search) : (Reading){0};
    if (search.fault.cause != CAUSE_NONE)
        reading->fault = search.fault;
    reading->fixes |= search.fixes;
    if (search.fixes & FIX_JSONP)
        reading->fixes &= ~(search.fixes & FIX_PUNCTUATION);
    else if (search.has_prose)
        reading->fixes |= FIX_PROSE;
}

/* {"a or {'a: neither an aside nor a quoted document starts like that. */
static inline bool
starts_with_plain_key(const Parser *parser)
{
    return parser->end - parser->start > 2 && parser->start[0] == '{' &&
           is_one_of(parser->start[1], "\"'") && parser->start[2] != '"';
}

void
read_text(Parser *parser, Reading *reading)
{
    /* Most texts are one object and nothing else, and short ones would feel the search. */
    if (starts_with_plain_key(parser) && parser->end[-1] == '}') {
        const char *end = read_root(parser, parser->start, reading);

        if (end == NULL || end == parser->end)
            return;
    }
    search_text(parser, reading);
}
