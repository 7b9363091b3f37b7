/*
 * Where one record ends and the next begins, told from brackets, commas and indentation.
 *
 * The parser cannot say, because the end of a broken document is just what it does not know. A
 * line that starts a document at the margin is either a neighbour of a line that was cut off, or
 * an item in a document that is not indented. What tells them apart is a comma after it and, in
 * the end, a closer that nothing after the cut has opened: an orphan.
 */
#include "compat.h"

#include "miscadmin.h"

#include "json/parse_chars.h"
#include "json/parse_layout.h"
#include "json/parse_string.h"
#include "json/parse_unwrap.h"
#include "json/parse_word.h"

#define RECORD_SEPARATOR '\x1E'

/* A rough reading that forgets about strings at the end of each line. */
typedef struct Scan {
    const char *at;
    int depth;
    uint64 arrays; /* a bit for each open container, the innermost lowest */
    char last;     /* the last byte outside comments; a quote if the line ends inside a string */
    char before_last;
    bool has_data; /* a quote, comma or brace was seen, which [INFO] lacks */
} Scan;

typedef struct Record {
    const char *start;
    int indent;
    Scan scan;
    int lines;
    char first_line_end;
    bool has_indented_line;
    bool last_line_indented;
    const char *inside_until; /* a closer that belongs to the record */
    bool has_flush_document;
} Record;

const char *
skip_to_record(const Parser *text, const char *at)
{
    while (at = skip_spaces(text, at), peek(text, at) == RECORD_SEPARATOR)
        at++;
    return at;
}

int
indentation(const Parser *text, const char *at)
{
    const char *blank = at;

    while (blank > text->start && (blank[-1] == ' ' || blank[-1] == '\t'))
        blank--;
    return (int) (at - blank);
}

static char
quote_at(const Parser *text, const char *at)
{
    if (IS_HIGHBIT_SET(*at))
        return char_at(text, at) >= 0x201C && char_at(text, at) <= 0x201E ? '"' : '\0';
    return *at == '"' || *at == '\'' ? *at : '\0';
}

/* A quote closes its string here only if punctuation, another string or the line's end follows. */
static const char *
skip_string(const Parser *text, const char *at)
{
    char quote = quote_at(text, at);
    bool curly = IS_HIGHBIT_SET(*at);

    for (at = next_char(text, at); at < text->end && !is_newline(*at); at = next_char(text, at)) {
        if (*at == '\\' && !is_newline(peek(text, at + 1))) {
            at++;
        } else if (curly ? quote_at(text, at) == quote : *at == quote) {
            const char *after = next_char(text, at);
            const char *next = skip_spaces_in_line(text, after);

            if (next == text->end || is_one_of(*next, ",:]})\r\n") ||
                (next > after && is_one_of(*next, "\"'{[/#")))
                return after;
        }
    }
    return at;
}

static const char *
skip_comment_in_line(const Parser *text, const char *at)
{
    if (!looking_at(text, at, "/*"))
        return line_end(text, at);
    for (at += 2; at < text->end && !is_newline(*at); at++)
        if (looking_at(text, at, "*/"))
            return at + 2;
    return at;
}

/* Reads to the end of the line, or to just after a closer that leaves nothing open. */
static void
scan_line(const Parser *text, Scan *scan, bool in_document)
{
    const char *at = scan->at;
    bool value_may_start = true;

    while (at < text->end && !is_newline(*at)) {
        char c = *at;
        bool inside = in_document || scan->depth > 0;

        CHECK_FOR_INTERRUPTS();
        if (is_space(c)) {
            value_may_start = true;
            at++;
            continue;
        }
        if (inside && (c == '/' || c == '#') && (at == scan->at || at[-1] != ':') &&
            starts_comment(text, at)) {
            at = skip_comment_in_line(text, at);
            continue;
        }
        if (inside && value_may_start && quote_at(text, at) != '\0') {
            at = skip_string(text, at);
            c = '"';
        } else {
            at = next_char(text, at);
        }
        value_may_start = is_one_of(c, "{[(,:") || (value_may_start && is_one_of(c, "ubr"));
        scan->has_data |= is_one_of(c, "\",{");
        scan->before_last = scan->last;
        scan->last = c;
        if (is_opener(c)) {
            scan->depth++;
            scan->arrays = scan->arrays << 1 | (c == '[');
        } else if (is_closer(c)) {
            scan->arrays >>= 1;
            if (--scan->depth <= 0)
                break;
        }
    }
    scan->at = at;
}

static bool
at_line_end(const Parser *text, const char *at)
{
    return at == text->end || is_newline(*at);
}

static void
scan_whole_line(const Parser *text, Scan *scan, bool in_document)
{
    while (!at_line_end(text, scan->at))
        scan_line(text, scan, in_document);
}

static bool
starts_with_punctuation(const Parser *text, const char *line)
{
    return is_one_of(peek(text, line), "]}),:");
}

static bool
value_may_follow(const Scan *scan)
{
    return scan->last == '[' || scan->last == ':' || (scan->last == ',' && (scan->arrays & 1));
}

/*
 * Looks from `at` for a closer that has no opener, for as long as the text reads as items or
 * members.  Returns the position after it, or NULL.
 */
static const char *
find_orphan(Layout *layout, const char *at, OrphanSearch search)
{
    const Parser *text = layout->text;
    Scan scan = {.at = at};

    if (at < layout->searched[search])
        return nullptr;
    while (scan.at < text->end) {
        if (search != AMONG_ITEMS && scan.depth == 0 && is_newline(scan.at[-1]) &&
            starts_wrapped_document(text, scan.at))
            break;

        const char *from = scan.at;

        scan_line(text, &scan, true);
        /* A brace that ends some other line's members says nothing of a list without commas. */
        if (scan.depth < 0 && search == AMONG_ITEMS_WITHOUT_COMMAS && scan.last == '}' &&
            scan.at > skip_spaces(text, from) + 1)
            break;
        if (scan.depth < 0)
            return scan.at;
        if (!at_line_end(text, scan.at))
            continue;

        const char *next = skip_to_record(text, scan.at);
        bool goes_on = scan.depth == 0
                           ? search == AMONG_ITEMS_WITHOUT_COMMAS || is_one_of(scan.last, ",:") ||
                                 starts_with_punctuation(text, next) || scan.last == '\0' ||
                                 starts_comment(text, next)
                           : !is_opener(peek(text, next)) || indentation(text, next) > 0 ||
                                 value_may_follow(&scan);

        if (!goes_on)
            break;
        scan.at = next;
    }
    layout->searched[search] = scan.at;
    return nullptr;
}

static bool
starts_document(const Parser *text, const Record *record, const char *line)
{
    if (is_opener(*line) || starts_fence(text, line) || starts_wrapped_document(text, line))
        return true;
    if (starts_with_punctuation(text, line) || starts_comment(text, line) ||
        starts_string(text, line))
        return false;

    /* Log lines and calls have words before their document, as this record may have. */
    const char *end = line_end(text, line);

    if (memchr(line, '{', end - line) == nullptr && memchr(line, '[', end - line) == nullptr)
        return false;
    return !starts_member(text, line) ||
           (!is_opener(*record->start) && record->lines == 1 &&
            !is_opener(record->first_line_end)) ||
           (end - line > 4 && memcmp(line, record->start, 4) == 0);
}

static bool
closes_later(Layout *layout, Record *record, const char *line, OrphanSearch search)
{
    const char *after = find_orphan(layout, line, search);

    if (after != nullptr)
        record->inside_until = after;
    return after != nullptr;
}

/* For a line at the margin that opens a container while the record is still open. */
static bool
is_item(Layout *layout, Record *record, const char *line)
{
    const Parser *text = layout->text;
    bool follows_lines = layout->previous_start == *line && *record->start == *line;
    bool may_lack_commas = !follows_lines && !record->last_line_indented;

    if (!value_may_follow(&record->scan))
        return (record->has_flush_document || (may_lack_commas && is_closer(record->scan.last))) &&
               (record->scan.arrays & 1) &&
               closes_later(layout, record, line, AMONG_ITEMS_WITHOUT_COMMAS);
    if (record->has_flush_document ||
        closes_later(layout, record, line,
                     may_lack_commas && record->first_line_end == '[' ? AMONG_ITEMS_WITHOUT_COMMAS
                                                                      : AMONG_ITEMS))
        return true;

    Scan item = {.at = line};

    scan_whole_line(text, &item, true);

    const char *next = skip_to_record(text, item.at);

    if (item.depth == 0 && item.last == ',')
        return !(follows_lines && layout->previous_had_comma);
    if (layout->previous_start == *line || record->last_line_indented || record->scan.last == ':' ||
        (is_opener(peek(text, next)) && indentation(text, next) <= record->indent &&
         !(item.depth > 0 && item.last == '[' && *record->start == '[')))
        return false;
    return record->scan.last == '[' || is_closer(record->scan.before_last);
}

static bool
is_whole_document(const Parser *text, const char *line)
{
    Scan scan = {.at = line};

    if (!is_opener(*line))
        return false;
    scan_line(text, &scan, true);
    return scan.depth == 0 && at_line_end(text, skip_spaces_in_line(text, scan.at));
}

typedef enum Belonging {
    NEW_RECORD,
    SAME_RECORD,
    SAME_IF_CLOSED /* perhaps the rest of a string with line breaks in it */
} Belonging;

static Belonging
belonging_after_close(const Parser *text, const Record *record, const char *line, bool indented)
{
    bool is_member = starts_string(text, line) && starts_member(text, line);

    /* Unless it closed at its margin, a stray closer may have ended the document too soon. */
    if (!record->scan.has_data || (record->has_indented_line && !record->last_line_indented))
        return NEW_RECORD;
    if (record->lines > 1 && (is_closer(*line) || *line == ')' || is_member))
        return SAME_RECORD;
    if (indented && (is_member || record->last_line_indented || record->scan.depth < 0))
        return SAME_RECORD;
    return NEW_RECORD;
}

static Belonging
belonging(Layout *layout, Record *record, const char *line)
{
    const Parser *text = layout->text;
    const Scan *scan = &record->scan;
    bool indented = indentation(text, line) > record->indent;
    bool expects_more = is_one_of(scan->last, "{[,:");

    if (line < record->inside_until)
        return SAME_RECORD;
    if (scan->depth <= 0)
        return belonging_after_close(text, record, line, indented);
    if (indented && (record->lines > 1 || expects_more || is_closer(scan->last) ||
                     !is_whole_document(text, line)))
        return SAME_RECORD;
    if (starts_document(text, record, line)) {
        /* ["{", <line break> "{"] */
        if (starts_string(text, line) && expects_more && is_opener(*record->start) &&
            closes_later(layout, record, line, AMONG_ITEMS))
            return SAME_RECORD;
        if (!is_opener(*line) || !is_item(layout, record, line))
            return NEW_RECORD;
        record->has_flush_document = true;
        return SAME_RECORD;
    }
    if (record->lines > 1 || starts_with_punctuation(text, line) || starts_comment(text, line) ||
        (starts_string(text, line) && starts_member(text, line)) ||
        (expects_more && starts_scalar(text, line)) ||
        (expects_more && is_one_of(trim_spaces(text, line, line_end(text, line))[-1], "{[,")))
        return SAME_RECORD;
    return SAME_IF_CLOSED;
}

/* Reads a line, but stops where one document has closed and another opens. */
static bool
scan_to_neighbour(Layout *layout, Record *record)
{
    const Parser *text = layout->text;
    Scan *scan = &record->scan;

    while (!at_line_end(text, scan->at)) {
        scan_line(text, scan, record->lines > 1 && scan->depth < 0);
        if (scan->depth != 0 || !is_closer(scan->last))
            continue;

        const char *next = skip_spaces_in_line(text, scan->at);
        const char *end = is_one_of(peek(text, next), ",;") ? next + 1 : scan->at;

        if ((scan->has_data || end > scan->at) &&
            is_opener(peek(text, skip_spaces_in_line(text, end)))) {
            scan->last = end[-1];
            scan->at = end;
            return true;
        }
    }
    return false;
}

/* Takes in the rest of the line and whatever else belongs to the broken document. */
static void
continue_after_orphan(const Parser *text, Record *record, const char *after)
{
    record->scan = (Scan){.at = after, .depth = -1, .last = after[-1], .has_data = true};
    scan_whole_line(text, &record->scan, true);
    record->lines++;
    record->last_line_indented = false;
}

Extent
measure_record(Layout *layout, const char *start, int indent)
{
    const Parser *text = layout->text;
    Record record = {
        .start = start, .indent = indent, .scan = {.at = start}, .lines = 1, .inside_until = start};
    bool split = scan_to_neighbour(layout, &record);
    const char *first_line_end = record.scan.at;
    bool tentative = false;
    bool is_fragment = false;

    record.first_line_end = record.scan.last;
    for (;;) {
        const Scan *scan = &record.scan;

        if (scan->depth <= 0 && (scan->last == ',' || (indent > 0 && !split))) {
            const char *next = skip_to_record(text, scan->at);
            const char *after = scan->last == ',' || starts_with_punctuation(text, next)
                                    ? find_orphan(layout, next, AFTER_DOCUMENT)
                                    : nullptr;

            if (after != nullptr) {
                continue_after_orphan(text, &record, after);
                is_fragment = true;
                split = false;
                continue;
            }
        }

        const char *line = split ? text->end : skip_to_record(text, scan->at);
        Belonging belongs = line < text->end ? belonging(layout, &record, line) : NEW_RECORD;

        if (belongs == NEW_RECORD || (belongs == SAME_IF_CLOSED && line < layout->joined_until))
            break;
        tentative |= belongs == SAME_IF_CLOSED;
        record.lines++;
        record.last_line_indented = indentation(text, line) > indent;
        record.has_indented_line |= record.last_line_indented;
        record.scan.at = line;
        split = scan_to_neighbour(layout, &record);
    }
    if (tentative && record.scan.depth > 0) {
        layout->joined_until = record.scan.at;
        return (Extent){.end = first_line_end};
    }
    return (Extent){record.scan.at, is_fragment, record.has_flush_document};
}
