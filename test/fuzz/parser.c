/* The libFuzzer target: what must hold of the parser's answer to any text. */
#include "compat.h"

#include "json/parse_state.h"
#include "reference.h"

#define FIXES_OF_VALID_JSON (FIX_IDENTICAL_DUPLICATE | FIX_NUL_REPLACED)

extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

/* Parses a copy of just the right size, so that ASan sees a read past either end. */
static ParseResult
parse(const char *text, size_t length, ParseOptions options)
{
    char *copy = memcpy(malloc(length), text, length);
    ParseResult result;

    parse_document(copy, length, options, &result);
    free(copy);
    require((result.value == nullptr) == (result.cause != nullptr));
    require(result.value != nullptr ||
            (result.detail != nullptr && result.line >= 1 && result.column >= 1 &&
             (size_t) result.line + result.column <= length + 2));
    return result;
}

static bool
same_bytes(const Jsonb *a, const Jsonb *b)
{
    return a != nullptr && b != nullptr && VARSIZE(a) == VARSIZE(b) &&
           memcmp(a, b, VARSIZE(a)) == 0;
}

static bool
has_cause(ParseResult result, const char *cause)
{
    return result.cause != nullptr && strcmp(result.cause, cause) == 0;
}

/* Valid JSON needs no repair, and any other text that is accepted says what was done to it. */
static void
check_against_grammar(const char *text, size_t length, ParseResult result)
{
    char *terminated = strndup(text, length);

    if (!is_valid_json(terminated))
        require(result.value == nullptr || (result.fixes & ~FIXES_OF_VALID_JSON) != 0);
    else if (result.value != nullptr)
        require((result.fixes & ~FIXES_OF_VALID_JSON) == 0);
    else
        require(has_cause(result, "duplicate_key") || has_cause(result, "unrepresentable") ||
                has_cause(result, "too_deep"));
    free(terminated);
}

/* A value reads back as itself from its clean text, and never from less than all of that. */
static void
check_clean_text(const Jsonb *value, size_t cut)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    print_json(out, jvalue_root(value));
    fclose(out);

    ParseResult again = parse(text, length, (ParseOptions){});

    require(again.fixes == 0 && same_bytes(again.value, value));
    if (!JB_ROOT_IS_SCALAR(value))
        require(has_cause(parse(text, 1 + cut % (length - 1), (ParseOptions){}), "truncated"));
    free(again.value);
    free(text);
}

/* Records are in order and apart, each reads the same alone, and valid JSON is one record. */
static void
check_records(const char *text, size_t length, ParseOptions options, ParseResult whole)
{
    RecordReader *reader = parse_records(text, length, options);
    const char *end = text;
    bool valid = whole.value != nullptr && whole.fixes == 0;
    int count = 0;
    int line = 1;

    for (ParsedRecord record; parse_next_record(reader, &record); count++) {
        require(record.raw >= end && record.raw_length > 0 && record.line >= line);
        require(is_valid_utf8(record.raw, record.raw_length));
        require(record.result.value != nullptr || record.result.line >= record.line);
        require(!valid || same_bytes(record.result.value, whole.value));
        end = record.raw + record.raw_length;
        line = record.line;
        if (record.result.value != nullptr) {
            ParseResult alone = parse(record.raw, record.raw_length, options);

            require(same_bytes(alone.value, record.result.value));
            free(alone.value);
            free(record.result.value);
        }
    }
    require(end <= text + length && (!valid || count == 1));
    free(reader);
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
    const char *text = (const char *) data;

    /* The server never passes on anything else. */
    if (!is_valid_utf8(text, size))
        return -1;

    ParseOptions options = {.replace_nul = size % 3 == 0, .nan_as_null = size % 5 == 0};
    ParseResult result = parse(text, size, options);

    check_against_grammar(text, size, result);
    if (result.value != nullptr)
        check_clean_text(result.value, size * 31 + data[size / 2]);
    check_records(text, size, options, result);
    free(result.value);
    return 0;
}
