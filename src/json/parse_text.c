/*
 * Finds the one document in a text, among fences, comments, prose and a JSONP call.
 *
 * Dropping prose is safe only if it is not the rest of a document. So the search never resumes
 * inside something that failed to parse, and prose that holds pieces of JSON is refused.
 */
#include "compat.h"

#include "miscadmin.h"

#include "json/parse_chars.h"
#include "json/parse_prose.h"
#include "json/parse_string.h"
#include "json/parse_text.h"
#include "json/parse_unwrap.h"
#include "json/parse_value.h"
#include "json/parse_word.h"

static void
add_find(Search *search, Finds *finds, const char *at, const Reading *reading)
{
    if (finds->count == 0) {
        finds->first = *reading;
        finds->fenced = search->in_fence;
    }
    if (finds->count++ <= 1)
        finds->last_start = at;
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
        return give_up(search, CAUSE_TRUNCATED, next, ENDS_IN_CALL);
    if (*next == ',' && is_opener(peek(parser, skip_spaces(parser, next + 1))))
        return give_up(search, CAUSE_MULTIPLE_DOCUMENTS, next, "a call holds several documents");
    if (*next != ')')
        return give_up(search, CAUSE_AMBIGUOUS, next, "a call holds more than the document");
    search->call = nullptr;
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
        return give_up(search, CAUSE_AMBIGUOUS, at, DATA_LEFT_OUT);
    /* As in {…};Ann, a row with semicolons between its columns. */
    if (mark == ';' && at == end && is_word_char(char_at(parser, at)))
        return give_up(search, CAUSE_AMBIGUOUS, at, LARGER_STRUCTURE);

    bool sentence_goes_on = search->prose_in_line && is_letter(*at) && !starts_member(parser, at);

    if (mark == ',' ? !sentence_goes_on : !search->prose_in_line && data_goes_on(parser, end, at))
        return give_up(search, CAUSE_AMBIGUOUS, at, LARGER_STRUCTURE);
    return end;
}

static const char *
read_document(Search *search, const char *at, bool wrapped)
{
    Parser *parser = search->parser;
    Reading reading = {};
    const char *end =
        wrapped ? read_wrapped_document(parser, at, &reading) : read_root(parser, at, &reading);

    if (end == nullptr) {
        search->fault = reading.fault;
        if (!wrapped && search->prose_in_line && search->documents.count == 0 &&
            !looks_like_json(parser, at))
            return give_up(search, CAUSE_NOT_JSON, parser->start, NO_DOCUMENT);
        return nullptr;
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
        search->label_end = nullptr;
        return end;
    }

    if (search->call != nullptr && (end = close_call(search, at, end)) == nullptr)
        return nullptr;
    /* "Answer: {…}" introduces a document; "owner: {…}" and "Tags: […]" may be fields. */
    if (search->label_end != nullptr && skip_spaces(parser, search->label_end) == at &&
        !search->in_fence)
        search->labelled |= search->label_is_lower_case || *at == '[';
    search->label_end = nullptr;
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
    Reading reading = {};

    if (at >= search->line_end)
        search->line_end = line_end(parser, at);
    if (!first)
        line.end = search->line_end;

    const char *end = read_root(&line, at, &reading);
    /* 007 and 1.250.000 are unclear numbers; 3rd, --- and 2026-02-17 are prose. */
    bool unclear_number = end != nullptr && is_digit(*at) && is_digit(end[-1]) &&
                          memchr(at, '-', end - at) == nullptr && search->documents.count == 0;
    bool is_text =
        reading.fault.cause == CAUSE_AMBIGUOUS && !starts_string(parser, at) && !unclear_number;

    if (end == nullptr && first && reading.fault.cause == CAUSE_TRUNCATED &&
        (is_digit(*at) || parser->end - at > 1 || *at == '"')) {
        search->fault = reading.fault;
        return nullptr;
    }
    if (end == nullptr || is_text)
        return at;
    if (first && reading.root.type == J_NUMBER && peek(parser, end) == ',' &&
        is_digit(peek(parser, end + 1)) && line_is_over(parser, skip_bare_key(parser, end + 1)))
        return give_up(search, CAUSE_AMBIGUOUS, end,
                       "a comma between digits may be inside one number");
    if (!stands_alone(parser, end)) {
        /* In [1, 2] 3, 4 the list was closed too soon. */
        if (search->documents.count > 0 && search->last == 0 && peek(parser, end) == ',' &&
            starts_scalar(parser, skip_spaces(parser, end + 1)))
            return give_up(search, CAUSE_AMBIGUOUS, at, LARGER_STRUCTURE);
        return at;
    }
    /* "[1,<newline>2]" may be a string or a field from a CSV file. */
    if ((reading.fixes & ~FIX_NUL_REPLACED) && starts_wrapped_document(parser, at)) {
        if (reading.fixes != FIX_RAW_CONTROL || memchr(at, '\\', end - at) != nullptr)
            return at;
        return give_up(search, CAUSE_AMBIGUOUS, at, STRING_OR_DOCUMENT);
    }
    if (reading.fault.cause == CAUSE_NONE && reading.root.type == J_STRING && is_one_of(*at, "'bu"))
        look_inside_string(parser, at, &reading);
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
        Reading reading = {};
        const char *end = read_root(parser, first, &reading);

        return end == nullptr || peek(parser, skip_blanks(parser, end)) != ')';
    }
    if (is_digit(peek(parser, first)))
        return peek(parser, skip_spaces(parser, skip_bare_key(parser, first))) == ',' ||
               skip_bare_key(parser, first) == parser->end;
    return first == parser->end || *first == '(' || *first == ')' || starts_scalar(parser, first);
}

static const char *
read_comment(Search *search, const char *at)
{
    const Parser *parser = search->parser;
    const char *end = comment_end(parser, at);

    if (end == nullptr)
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
            search->prose_in_line = search->fields_in_line = false;
            if (search->last != '(' && search->last != ',')
                search->call = nullptr;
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
        return chosen->last_start;
    for (size_t i = 0; i < lengthof(lesser); i++)
        if (lesser[i] != chosen && lesser[i]->count > 0 && (!chosen->fenced || lesser[i]->fenced))
            return Max(chosen->last_start, lesser[i]->last_start);
    return nullptr;
}

static const Reading *
choose(Search *search)
{
    const Finds *chosen = surest_finds(search);
    const char *second = second_document(search, chosen);

    if (chosen->count == 0 || (chosen == &search->mentions && search->citations > 0))
        give_up(search, CAUSE_NOT_JSON, search->parser->start, NO_DOCUMENT);
    else if (search->member != nullptr && !chosen->fenced)
        give_up(search, CAUSE_AMBIGUOUS, search->member, LARGER_STRUCTURE);
    else if (second != nullptr)
        give_up(search, CAUSE_MULTIPLE_DOCUMENTS, second, "the text holds more than one document");
    else if (search->citations > 0 && !chosen->fenced && chosen->first.fault.cause == CAUSE_NONE &&
             is_list_of_numbers(&chosen->first.root))
        give_up(search, CAUSE_AMBIGUOUS, chosen->last_start,
                "a number in brackets may be a second list");
    else if (search->labelled && search->labels > 1)
        give_up(search, CAUSE_AMBIGUOUS, chosen->last_start, LARGER_STRUCTURE);
    return &chosen->first;
}

static void
search_text(Parser *parser, Reading *reading)
{
    Search search = {.parser = parser, .line_end = parser->start, .prose_until = parser->start};
    const char *at = is_web_page(parser) ? parser->end : parser->start;

    if (looking_at(parser, at, "\uFEFF")) {
        at += 3;
        search.fixes |= FIX_BOM;
    }
    /* Some web services start with this, so that a browser cannot run their answer. */
    if (looking_at(parser, at, ")]}'")) {
        at += peek(parser, at + 4) == ',' ? 5 : 4;
        search.has_prose = true;
    }

    while (at != nullptr && at < parser->end) {
        CHECK_FOR_INTERRUPTS();
        at = read_next(&search, at);
    }
    *reading = at != nullptr ? *choose(&search) : (Reading){};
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

        if (end == nullptr || end == parser->end)
            return;
    }
    search_text(parser, reading);
}
