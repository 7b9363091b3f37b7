/* Looks for each value of a record in the text that it was extracted from. */
#include "compat.h"

#include "gateway/grounding.h"
#include "gateway/json_text.h"
#include "json/compare.h"
#include "json/parse.h"
#include "mapping/key_map.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#define DIGITS "0123456789"
constexpr int LONGEST_NUMBER = 1000;
constexpr int MULTIPLICATION_SIGN = 0xD7;
#define MINUS_SIGN "\xE2\x88\x92"

typedef struct Source {
    const char *text;
    const char *end;
    bool is_truncated; /* a value that reaches its end may be the start of another */
    KeyMap *numbers;   /* a JValue * under its hash */
} Source;

static bool
is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/*
 * Of the character that has this byte. Beyond ASCII, the two-byte letters are those of the
 * alphabets that put spaces between words.
 */
static bool
is_word_character(const char *byte)
{
    while ((*byte & 0xC0) == 0x80)
        byte--;

    pg_wchar c = utf8_to_unicode((const unsigned char *) byte);

    return is_digit(*byte) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') ||
           (c >= 0xC0 && c < 0x800 && c != MULTIPLICATION_SIGN);
}

/* The end of the digits at this place, with any further groups after a dot or a comma. */
static const char *
end_of_number(const char *start, bool commas_divide)
{
    const char *end = start + strspn(start, DIGITS);

    while ((*end == '.' || (*end == ',' && !commas_divide)) && is_digit(end[1]))
        end += 1 + strspn(end + 1, DIGITS);

    const char *exponent = (*end | 0x20) == 'e' ? end + 1 + (end[1] == '-' || end[1] == '+') : "";

    return is_digit(*exponent) ? exponent + strspn(exponent, DIGITS) : end;
}

/*
 * The number as JSON writes it. Marks are read only where they allow one reading: 1,234.50 and
 * 1.234,50 and 12,50 do, and 1,234 does not.
 */
static const Jsonb *
read_number(const char *start, const char *end, bool negative)
{
    const char *last_dot = nullptr;
    const char *last_comma = nullptr;
    int marks = 0;

    for (const char *c = start; c < end; c++) {
        last_dot = *c == '.' ? c : last_dot;
        last_comma = *c == ',' ? c : last_comma;
        marks += *c == '.' || *c == ',';
    }

    const char *point = last_dot != nullptr && last_comma != nullptr ? Max(last_dot, last_comma)
                        : marks > 1                                  ? nullptr
                        : last_dot != nullptr                        ? last_dot
                                                                     : last_comma;
    StringInfoData number;

    if (marks == 1 && last_comma != nullptr && strspn(last_comma + 1, DIGITS) == 3)
        return nullptr;
    initStringInfo(&number);
    appendStringInfoString(&number, negative ? "-" : "");
    while (*start == '0' && is_digit(start[1]))
        start++;
    for (const char *c = start; c < end; c++) {
        if (*c != '.' && *c != ',')
            appendStringInfoChar(&number, *c);
        else if (c == point)
            appendStringInfoChar(&number, '.');
        else if (strspn(c + 1, DIGITS) != 3)
            return nullptr;
    }
    return json_parse_strictly(number.data, number.len);
}

/* As in -4 and .50. After a word, as in A-17 and No.5, the mark is no part of the number. */
static bool
follows_mark(const Source *source, const char *digits, const char *mark)
{
    size_t length = strlen(mark);
    size_t before = digits - source->text;

    return before >= length && memcmp(digits - length, mark, length) == 0 &&
           (before == length || !is_word_character(digits - length - 1));
}

static void
index_numbers(Source *source)
{
    bool in_array = false;

    for (const char *c = source->text; c < source->end;) {
        CHECK_FOR_INTERRUPTS();
        if (!is_digit(*c)) {
            in_array = *c == '[' || (in_array && strchr("]{:", *c) == nullptr);
            c++;
            continue;
        }

        const char *end = end_of_number(c, in_array);
        bool is_cut = source->is_truncated && end + strspn(end, ".eE+-") >= source->end;
        const Jsonb *number =
            end - c > LONGEST_NUMBER || is_cut || follows_mark(source, c, ".")
                ? nullptr
                : read_number(c, end,
                              follows_mark(source, c, "-") || follows_mark(source, c, MINUS_SIGN));

        if (number != nullptr)
            key_map_put(source->numbers, jvalue_hash(jvalue_root(number)), jvalue_cstring(""),
                        unconstify(Jsonb *, number));
        c = end;
    }
}

static bool
has_number(const Source *source, JValue number)
{
    const Jsonb *found = key_map_get(source->numbers, jvalue_hash(number), jvalue_cstring(""));

    return found != nullptr && jvalue_equal(jvalue_root(found), number);
}

/* Whole words only: "Ann" is not found in "Anna". */
static bool
has_words(const Source *source, const char *words)
{
    size_t length = strlen(words);

    for (const char *at = strstr(source->text, words); at != nullptr; at = strstr(at + 1, words)) {
        bool starts_inside =
            at > source->text && is_word_character(at - 1) && is_word_character(at);
        bool ends_inside = is_word_character(at + length - 1) && is_word_character(at + length);

        CHECK_FOR_INTERRUPTS();
        if (!starts_inside && !ends_inside && !(source->is_truncated && at + length >= source->end))
            return true;
    }
    return false;
}

static bool
has_value(const Source *source, JValue value)
{
    switch (value.type) {
    case J_STRING:
        /* The second form has the quotes and escapes that broken JSON would. */
        return (value.length > 0 && has_words(source, jvalue_to_cstring(value))) ||
               strstr(source->text, json_print(value)) != nullptr;
    case J_NUMBER:
        return has_number(source, value);
    case J_TRUE:
        return has_words(source, "true") || has_words(source, "True") || has_words(source, "TRUE");
    case J_FALSE:
        return has_words(source, "false") || has_words(source, "False") ||
               has_words(source, "FALSE");
    default:
        return true;
    }
}

static bool
has_every_value(const Source *source, JValue value)
{
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    if (!jvalue_is_container(value))
        return has_value(source, value);

    JValue child;

    for (JCursor cursor = jcursor_open(value); jcursor_next_item(&cursor, &child);)
        if (!has_every_value(source, child))
            return false;
    return true;
}

bool
record_is_grounded(JValue record, const char *text)
{
    Source source = {text, text + strlen(text), .numbers = key_map_create(64)};
    ParseResult parsed;

    parse_document(text, source.end - text, (ParseOptions){}, &parsed);
    source.is_truncated = parsed.cause != nullptr && strcmp(parsed.cause, "truncated") == 0;
    index_numbers(&source);
    return has_every_value(&source, record);
}
