/* The parser's entry point, and the names of its causes and fixes. */
#include "compat.h"

#include "json/parse_report.h"
#include "json/parse_text.h"
#include "stated_limits.h"

static_assert(MAX_PAYLOAD_BYTES == 64 * 1024 * 1024, "the detail below names this limit");

static const char *const cause_names[] = {
    [CAUSE_TRUNCATED] = "truncated",
    [CAUSE_DUPLICATE_KEY] = "duplicate_key",
    [CAUSE_NON_FINITE] = "non_finite",
    [CAUSE_AMBIGUOUS] = "ambiguous",
    [CAUSE_MULTIPLE_DOCUMENTS] = "multiple_documents",
    [CAUSE_NOT_JSON] = "not_json",
    [CAUSE_UNREPRESENTABLE] = "unrepresentable",
    [CAUSE_TOO_DEEP] = "too_deep",
    [CAUSE_TOO_LARGE] = "too_large",
};

/* In the order of the bits of Fix. */
static const char *const fix_names[] = {"bom",
                                        "whitespace",
                                        "comment",
                                        "markdown_fence",
                                        "prose",
                                        "jsonp",
                                        "quoted_document",
                                        "single_quotes",
                                        "smart_quotes",
                                        "inner_quotes",
                                        "unquoted_key",
                                        "trailing_comma",
                                        "missing_comma",
                                        "punctuation",
                                        "raw_control",
                                        "bad_escape",
                                        "python_repr",
                                        "literal_case",
                                        "type_wrapper",
                                        "number_format",
                                        "identical_duplicate",
                                        "nul_replaced",
                                        "nan_as_null"};

static_assert(FIX_NAN_AS_NULL == 1 << (lengthof(fix_names) - 1), "each fix has a name");

const char *
parse_fix_name(int bit)
{
    return bit >= 0 && bit < (int) lengthof(fix_names) ? fix_names[bit] : nullptr;
}

void
advance_position(TextPosition *position, const char *to, const char *end)
{
    for (const char *at = position->at; at < to; at++) {
        if (*at == '\n' || (*at == '\r' && (at + 1 == end || at[1] != '\n'))) {
            position->line++;
            position->column = 1;
        } else if ((*at & 0xC0) != 0x80) {
            position->column++;
        }
    }
    position->at = Max(to, position->at);
}

void
report_reading(const Reading *reading, TextPosition from, const char *end, ParseResult *result)
{
    if (reading->fault.cause == CAUSE_NONE) {
        *result = (ParseResult){.value = tree_to_jsonb(&reading->root), .fixes = reading->fixes};
        return;
    }
    advance_position(&from, reading->fault.at, end);
    *result = (ParseResult){.cause = cause_names[reading->fault.cause],
                            .detail = reading->fault.detail,
                            .line = from.line,
                            .column = from.column};
}

void
read_limited_text(Parser *parser, Reading *reading)
{
    if (parser->end - parser->start > MAX_PAYLOAD_BYTES)
        *reading = (Reading){
            .fault = {CAUSE_TOO_LARGE, "the text is past the limit of 64 MB", parser->start}};
    else
        read_text(parser, reading);
}

TextPosition
first_position(const char *text, size_t length)
{
    /* Editors do not count a byte order mark as a column. */
    return (TextPosition){length >= 3 && memcmp(text, "\uFEFF", 3) == 0 ? text + 3 : text, 1, 1};
}

void
parse_document(const char *text, size_t length, ParseOptions options, ParseResult *result)
{
    ParseTree tree;
    Parser parser = {.start = text, .end = text + length, .options = options, .tree = &tree};
    Reading reading;

    tree_init(&tree);
    read_limited_text(&parser, &reading);
    report_reading(&reading, first_position(text, length), parser.end, result);
    tree_release(&tree);
}
