/* Tells the brackets, quotes and labels of prose from those of data. */
#include "compat.h"

#include "json/parse_prose.h"
#include "json/parse_string.h"
#include "json/parse_word.h"

constexpr int LONGEST_ASIDE = 200;

bool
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

/* The end of [INFO], [16:42], [3 rows] or {name}; NULL for any other bracket. */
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
            return nullptr;
    } else if (*opener == '{' && peek(parser, first) == '{') {
        first++;
    } else if (starts_ellipsis(parser, first)) {
        if (!search->prose_in_line || !search->documents.fenced)
            return nullptr;
    } else if (!is_word_char(char_at(parser, first)) || starts_known_word(parser, first) ||
               looking_at(parser, first, "undefined")) {
        return nullptr;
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
    return nullptr;
}

bool
is_aside(const Search *search, const char *opener)
{
    const Parser *parser = search->parser;
    const char *end = aside_end(search, opener);

    if (end == nullptr || search->prose_in_line || looking_at(parser, opener, "[object "))
        return end != nullptr;
    end = skip_spaces(parser, end);
    return !search->in_fence && (end < parser->end || search->has_prose);
}

bool
is_list_of_numbers(const ParseNode *root)
{
    if (root->type != J_ARRAY)
        return false;
    for (uint32 i = 0; i < root->count; i++)
        if (((const ParseNode *) root->data)[i].type != J_NUMBER)
            return false;
    return true;
}

bool
is_mention(const Search *search, const ParseNode *root)
{
    if (!search->prose_in_line || search->last == ':' || search->last == '=' ||
        search->last == 0xFF1A || (search->last == '(' && search->call != nullptr))
        return false;
    return root->count == 0 || is_list_of_numbers(root);
}

bool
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

bool
follows_field(const Search *search, const char *at)
{
    const Parser *parser = search->parser;

    if (search->call != nullptr)
        return false;
    if (search->prose_in_line && is_one_of(at[-1], "|;\t"))
        return is_word_char(at[-1] == '\t' ? search->last : char_before(parser, at - 1)) ||
               search->last == '"';
    if (search->last != ',')
        return false;

    const char *comma = trim_spaces(parser, parser->start, at) - 1;
    pg_wchar before = char_before(parser, comma);

    return comma + 1 == at || !is_word_char(before) || (before >= '0' && before <= '9');
}

bool
data_goes_on(const Parser *parser, const char *end, const char *next)
{
    if (*next >= 'a' && is_letter(*next) && starts_member(parser, next)) {
        const char *colon = skip_spaces(parser, skip_bare_key(parser, next));

        return starts_scalar(parser, skip_spaces(parser, next_char(parser, colon)));
    }
    if (spans_lines(end, next))
        return false;
    if (is_one_of(*end, "|\t\"':") || is_digit(*end))
        return true;
    if (*end == '.')
        return peek(parser, skip_word(parser, end + 1)) == '(';

    char operand = peek(parser, skip_spaces_in_line(parser, next + 1));

    return is_one_of(*next, "+*") && (is_digit(operand) || is_opener(operand));
}

/* Two words or more, as against a value. */
static bool
words_follow_colon(const Parser *parser, const char *colon)
{
    if (!looking_at(parser, colon, ": ") || starts_scalar(parser, colon + 2))
        return false;

    const char *end = skip_word(parser, colon + 2);

    return end > colon + 2 && peek(parser, end) == ' ' && is_word_char(char_at(parser, end + 1));
}

/* "Note: one row only." is not a field beside "Result: […]". */
static bool
starts_remark(const Parser *parser, const char *word, const char *mark)
{
    return (word == parser->start || is_newline(word[-1])) && *word < 'a' &&
           words_follow_colon(parser, mark) &&
           trim_spaces(parser, mark, line_end(parser, mark))[-1] == '.';
}

static void
note_label(Search *search, const char *word, const char *mark)
{
    if (!is_one_of(peek(search->parser, mark), ":=") || peek(search->parser, mark + 1) == '/' ||
        starts_remark(search->parser, word, mark))
        return;
    search->fields_in_line |= !search->prose_in_line && *mark == '=';
    search->labels++;
    search->label_is_lower_case = *word >= 'a';
    search->label_end = mark + 1;
}

/* As in rows[0] and row['id'], or the process number of a log line. */
static const char *
skip_subscript(const Parser *parser, const char *opener)
{
    const char *limit = opener + Min(LONGEST_ASIDE, parser->end - opener);

    for (const char *at = opener + 1; at < limit && !is_one_of(*at, "[{,\n"); at++)
        if (*at == ']')
            return at + 1;
    return opener;
}

static const char *
read_prose_word(Search *search, const char *at)
{
    const Parser *parser = search->parser;
    const char *end = skip_word(parser, at);
    bool starts_clause = !search->prose_in_line || search->last == ',' || search->last == '-' ||
                         (search->fields_in_line && peek(parser, end) == '=');

    if (peek(parser, end) == '(' && search->call == nullptr)
        search->call = at;
    if (starts_clause && is_letter(*at))
        note_label(search, at, skip_spaces_in_line(parser, end));

    bool names_format = end - at == 4 && pg_strncasecmp(at, "json", 4) == 0;

    return peek(parser, end) == '[' && !names_format ? skip_subscript(parser, end) : end;
}

/*
 * In `for user "bob": {…}` the quoted word is prose; after a comma it would be a key. Below a
 * document, `- "total": the sum of all lines` is prose too.
 */
static void
note_quote(Search *search, const char *at)
{
    const Parser *parser = search->parser;
    const char *next = skip_spaces_in_line(parser, at + 1);
    bool explains = search->documents.count > 0 && !search->quote_starts_line &&
                    words_follow_colon(parser, next);

    if (!search->in_quotation && search->member == nullptr && peek(parser, next) == ':' &&
        !explains)
        search->member = at;
    search->in_quotation = !search->in_quotation && search->prose_in_line && at[-1] == ' ' &&
                           is_word_char(search->last) && search->last > '9' &&
                           search->documents.count == 0;
}

const char *
read_prose(Search *search, const char *at)
{
    const Parser *parser = search->parser;
    const char *end = is_opener(*at)                      ? aside_end(search, at)
                      : is_word_char(char_at(parser, at)) ? read_prose_word(search, at)
                                                          : next_char(parser, at);

    if (is_closer(*at) && !(search->documents.fenced && !search->in_fence && search->prose_in_line))
        return give_up(search,
                       search->documents.count > 0 || search->member ? CAUSE_AMBIGUOUS
                                                                     : CAUSE_NOT_JSON,
                       at, STRAY_CLOSER);
    if (looking_at(parser, at, "<style"))
        return give_up(search, CAUSE_NOT_JSON, at, NO_DOCUMENT);
    if (!search->prose_in_line)
        search->quote_starts_line = is_one_of(*at, "\"'");
    if (*at == '<' && !search->prose_in_line)
        search->fields_in_line = is_letter(peek(parser, end));
    if (*at == ')')
        search->call = nullptr;
    if (is_one_of(*at, "\"'"))
        note_quote(search, at);
    search->has_prose = search->prose_in_line = true;
    search->last = char_before(parser, end);
    return end;
}
