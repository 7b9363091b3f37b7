/* Reads a text that holds several documents: JSON Lines, or documents that follow one another. */
#include "compat.h"

#include "miscadmin.h"

#include "json/parse_chars.h"
#include "json/parse_layout.h"
#include "json/parse_report.h"
#include "json/parse_value.h"
#include "json/parse_word.h"
#include "stated_limits.h"

struct RecordReader {
    Parser text;
    Layout layout;
    const char *at;
    TextPosition position;
    const char *line_end;
    int indent;
    bool line_is_plain;       /* every document of this line has ended where the next began */
    const char *comment_free; /* no block comment that starts before this is closed */
};

RecordReader *
parse_records(const char *text, size_t length, ParseOptions options)
{
    RecordReader *reader = palloc(sizeof(RecordReader));

    *reader = (RecordReader){
        .text = {.start = text, .end = text + length, .options = options},
        .layout = {.text = &reader->text, .searched = {text, text, text}, .joined_until = text},
        .at = text,
        .position = first_position(text, length),
        .line_end = text,
        .comment_free = text};
    return reader;
}

/* A stray comment opener must not hide the documents that follow it. Returns NULL for one. */
static const char *
block_comment_end(RecordReader *reader, const char *at)
{
    const Parser *text = &reader->text;

    if (at < reader->comment_free)
        return nullptr;
    for (at += 2; at < text->end && !(is_newline(at[-1]) && is_opener(*at)); at++)
        if (looking_at(text, at, "*/"))
            return at + 2;
    reader->comment_free = at;
    return nullptr;
}

/* Blank lines, comments and the lines of a fence are not records. */
static const char *
skip_between_records(RecordReader *reader)
{
    const Parser *text = &reader->text;
    const char *at = reader->at;

    for (;;) {
        const char *end = nullptr;

        CHECK_FOR_INTERRUPTS();
        at = skip_to_record(text, at);
        if (starts_fence(text, at)) {
            for (end = at; peek(text, end) == *at;)
                end++;
            /* What follows is a language's name, unless it is a value. */
            if (!starts_scalar(text, end))
                end = skip_word(text, end);
        } else if (looking_at(text, at, "/*")) {
            end = block_comment_end(reader, at);
        } else if (starts_comment(text, at)) {
            end = line_end(text, at);
        }
        if (end == nullptr)
            return at;
        at = end;
    }
}

static bool
larger_document_goes_on(const RecordReader *reader, const char *next_line)
{
    char first = peek(&reader->text, next_line);

    return (reader->indent > 0 && is_one_of(first, "]}),")) ||
           (is_one_of(first, "\"'") && indentation(&reader->text, next_line) > reader->indent);
}

/* The usual record is a document that ends with its line or where the next one opens. */
static const char *
read_plain_record(RecordReader *reader, Parser *parser, Reading *reading)
{
    parser->end = parser->start + Min(reader->line_end - parser->start, MAX_PAYLOAD_BYTES);

    const char *end = read_root(parser, parser->start, reading);

    if (end == nullptr || reading->fault.cause == CAUSE_AMBIGUOUS ||
        (!is_opener(*parser->start) && reading->fixes != 0))
        return nullptr;

    const char *next = skip_spaces_in_line(&reader->text, end);

    if (next >= reader->line_end)
        return larger_document_goes_on(reader, skip_spaces(&reader->text, next)) ? nullptr : end;
    if (!is_opener(*next) || !is_opener(*parser->start))
        return nullptr;
    /* The next document must not decide how this one is mended. */
    if (reading->fixes != 0) {
        parser->end = end;
        read_limited_text(parser, reading);
    }
    return end;
}

static const char *
read_measured_record(RecordReader *reader, Parser *parser, Reading *reading)
{
    const uint32 may_join_lines = FIX_RAW_CONTROL | FIX_INNER_QUOTES;
    Extent extent = measure_record(&reader->layout, parser->start, reader->indent);

    parser->end = trim_spaces(&reader->text, parser->start, extent.end);
    read_limited_text(parser, reading);
    if (extent.is_fragment && reading->fault.cause != CAUSE_TOO_LARGE &&
        reading->fault.cause != CAUSE_AMBIGUOUS && reading->fault.cause != CAUSE_NONE)
        reading->fault = (Fault){CAUSE_AMBIGUOUS, STRAY_CLOSER, parser->end - 1};
    else if (extent.has_flush_document && reading->fault.cause == CAUSE_NONE &&
             (reading->fixes & may_join_lines) && reader->layout.previous_start == *parser->start)
        reading->fault =
            (Fault){CAUSE_AMBIGUOUS, "the lines may be one document or several", parser->start};
    return parser->end;
}

bool
parse_next_record(RecordReader *reader, ParsedRecord *record)
{
    const char *start = skip_between_records(reader);

    reader->at = start;
    if (start == reader->text.end)
        return false;
    if (start >= reader->line_end) {
        reader->line_end = line_end(&reader->text, start);
        reader->line_is_plain = true;
        reader->indent = indentation(&reader->text, start);
    }

    ParseTree tree;
    Parser parser = {.start = start, .options = reader->text.options, .tree = &tree};
    Reading reading;

    tree_init(&tree);

    const char *end =
        reader->line_is_plain ? read_plain_record(reader, &parser, &reading) : nullptr;

    if (end == nullptr) {
        reader->line_is_plain = false;
        end = read_measured_record(reader, &parser, &reading);
    }
    advance_position(&reader->position, start, reader->text.end);
    *record =
        (ParsedRecord){.raw = start, .raw_length = end - start, .line = reader->position.line};
    report_reading(&reading, reader->position, reader->text.end, &record->result);
    tree_release(&tree);

    if (end > reader->line_end) {
        reader->layout.previous_start = '\0';
    } else if (record->result.value != nullptr) {
        reader->layout.previous_start = *start;
        reader->layout.previous_had_comma = end[-1] == ',';
    }
    /* Nothing on this line needs a column any more. */
    if (end == reader->line_end)
        reader->position.at = end;
    reader->at = end;
    return true;
}
