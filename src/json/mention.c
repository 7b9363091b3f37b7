/* Finds a value as whole words in text and in jsonb, however it is written. */
#include "compat.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "json/build.h"
#include "json/mention.h"
#include "stated_limits.h"

#define REDACTED "[erased]"
constexpr int MAX_ESCAPE_LAYERS = 16;
constexpr int MIN_ANCHOR_BYTES = 3;

/* A letter or digit of a script that puts spaces between its words. */
#define WORD                                                                                       \
    "(?:(?![\\p{Han}\\p{Hiragana}\\p{Katakana}\\p{Hangul}\\p{Thai}\\p{Lao}\\p{Khmer}\\p{Myanmar}]" \
    ")[\\p{L}\\p{N}\\p{M}])"

struct Needle {
    pcre2_code *words;
    pcre2_code *anchor; /* matches the raw bytes of whatever can hold a mention; may be NULL */
    pcre2_match_data *match;
    uint32 shortest; /* no mention has fewer bytes */
    Numeric number;  /* set when a JSON number can be the value */
    MemoryContextCallback cleanup;
};

static bool
is_ascii_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool
is_ascii_alnum(char byte)
{
    return is_ascii_digit(byte) || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

static bool
is_ascii_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

bool
needle_is_telling(JValue value)
{
    int digits = 0;
    int letters = 0;

    if (value.length > MAX_ERASED_VALUE_BYTES)
        return false;
    for (uint32 i = 0; i < value.length;
         i += pg_utf_mblen((const unsigned char *) value.data + i)) {
        pg_wchar character = utf8_to_unicode((const unsigned char *) value.data + i);

        if (is_ascii_digit(value.data[i]))
            digits++;
        /* Two characters are a full name in Chinese. The ranges leave out punctuation and symbols.
         */
        else if (character >= 0x3040)
            letters += 2;
        else if (is_ascii_alnum(value.data[i]) || (character >= 0xC0 && character < 0x2000))
            letters++;
    }
    return letters + digits >= (letters > 0 ? 3 : 4);
}

static void
free_needle(void *arg)
{
    Needle *needle = arg;

    pcre2_code_free(needle->words);
    pcre2_code_free(needle->anchor);
    pcre2_match_data_free(needle->match);
}

static void
raise_search_failed(int code)
{
    ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
            errmsg("could not search for the value"), errdetail("PCRE2 gave code %d.", code),
            errhint("Try a shorter value."), errhidevalues());
}

static pcre2_code *
compile(const char *pattern, uint32 options)
{
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR) pattern, PCRE2_ZERO_TERMINATED,
                                     options | PCRE2_CASELESS, &error, &offset, nullptr);

    if (code == nullptr)
        raise_search_failed(error);
    (void) pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    return code;
}

static bool
search(Needle *needle, const pcre2_code *code, JValue text, size_t from)
{
    int status = pcre2_match(code, (PCRE2_SPTR) text.data, text.length, from, PCRE2_NO_UTF_CHECK,
                             needle->match, nullptr);

    if (status < PCRE2_ERROR_NOMATCH)
        raise_search_failed(status);
    return status >= 0;
}

static char *
normalized(JValue value, const char *form)
{
    return TextDatumGetCString(DirectFunctionCall2(
        unicode_normalize_func,
        PointerGetDatum(cstring_to_text_with_len(value.data, (int) value.length)),
        CStringGetTextDatum(form)));
}

static void
append_literal(StringInfo pattern, const char *value)
{
    for (const char *at = value; *at != '\0'; at++) {
        if (is_ascii_alnum(*at) || IS_HIGHBIT_SET(*at))
            appendStringInfoChar(pattern, *at);
        else if (!is_ascii_space(*at))
            appendStringInfo(pattern, "\\x{%x}", *at);
        else if (!is_ascii_space(at[1]))
            appendStringInfoString(pattern, "[\\s+]++");
    }
}

/* ann@x.org is not in jo.ann@x.org or ann@x.org.uk, nor is 1234 in 1234.50. */
static char *
words_pattern(const char *composed, const char *decomposed, bool is_number)
{
    StringInfo pattern = makeStringInfo();
    bool is_address = strchr(composed, '@') != nullptr;

    appendStringInfoString(pattern, "(?<!" WORD "(?=" WORD "))");
    if (is_address)
        appendStringInfoString(pattern, "(?<!" WORD "[._+-])");
    if (is_number)
        appendStringInfoString(pattern, "(?<![0-9]\\.)");
    appendStringInfoString(pattern, "(?:");
    append_literal(pattern, composed);
    if (strcmp(composed, decomposed) != 0) {
        appendStringInfoChar(pattern, '|');
        append_literal(pattern, decomposed);
    }
    appendStringInfoString(pattern, ")(?!(?<=" WORD ")" WORD ")");
    if (is_address)
        appendStringInfoString(pattern, "(?![.-]" WORD ")");
    if (is_number)
        appendStringInfoString(pattern, "(?!\\.0*+[1-9])");
    return pattern->data;
}

/* The longest run of ASCII letters and digits, which only an escape can hide; or NULL. */
static char *
anchor_pattern(const char *value)
{
    const char *longest = value;
    int longest_length = 0;
    int length = 0;

    for (const char *at = value; *at != '\0'; at++) {
        length = is_ascii_alnum(*at) ? length + 1 : 0;
        if (length > longest_length) {
            longest_length = length;
            longest = at + 1 - length;
        }
    }
    return longest_length >= MIN_ANCHOR_BYTES ? pnstrdup(longest, longest_length) : nullptr;
}

/* 00123 and +4917 are words, and not the numbers that they could be read as. */
static bool
is_json_number(const char *value)
{
    const char *whole = value + (*value == '-');
    const char *rest = whole + strspn(whole, "0123456789");

    if (rest == whole || (*whole == '0' && rest > whole + 1))
        return false;
    if (*rest == '.' && is_ascii_digit(rest[1]))
        rest += 1 + strspn(rest + 1, "0123456789");
    return *rest == '\0';
}

Needle *
needle_create(JValue value)
{
    Needle *needle = palloc0(sizeof(Needle));
    char *composed = normalized(value, "NFC");
    char *anchor = anchor_pattern(composed);

    needle->cleanup = (MemoryContextCallback){.func = free_needle, .arg = needle};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &needle->cleanup);
    needle->match = pcre2_match_data_create(1, nullptr);
    if (needle->match == nullptr)
        raise_search_failed(PCRE2_ERROR_NOMEMORY);
    if (is_json_number(composed))
        needle->number =
            DatumGetNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(composed),
                                                ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
    needle->words =
        compile(words_pattern(composed, normalized(value, "NFD"), needle->number != nullptr),
                PCRE2_UTF | PCRE2_UCP);
    if (anchor != nullptr)
        needle->anchor = compile(anchor, 0);
    for (const char *at = composed; *at != '\0'; at += pg_utf_mblen((const unsigned char *) at))
        needle->shortest += !is_ascii_space(*at);
    return needle;
}

/* The value of so many hex digits, or -1. */
static int
hex_at(const char *at, const char *end, int digits)
{
    int value = 0;

    if (end - at < digits)
        return -1;
    for (int i = 0; i < digits; i++) {
        if (!isxdigit((unsigned char) at[i]))
            return -1;
        value = value * 16 + (is_ascii_digit(at[i]) ? at[i] - '0' : (at[i] | 0x20) - 'a' + 10);
    }
    return value;
}

/* Reads \uXXXX, or a pair of them. Returns the bytes read, or 0. */
static int
read_unicode_escape(const char *at, const char *end, pg_wchar *character)
{
    int first = end - at >= 2 && at[0] == '\\' && at[1] == 'u' ? hex_at(at + 2, end, 4) : -1;

    if (first < 0)
        return 0;

    int second = end - at >= 8 && at[6] == '\\' && at[7] == 'u' ? hex_at(at + 8, end, 4) : -1;

    if (is_utf16_surrogate_first(first) && second >= 0 && is_utf16_surrogate_second(second)) {
        *character = surrogate_pair_to_codepoint(first, second);
        return 12;
    }
    *character = is_utf16_surrogate_first(first) || is_utf16_surrogate_second(first)
                     ? ' '
                     : (pg_wchar) first;
    return 6;
}

/* Reads one character of UTF-8 that is written as %XX bytes. Returns the bytes read, or 0. */
static int
read_percent_escape(const char *at, const char *end, pg_wchar *character)
{
    unsigned char bytes[MAX_MULTIBYTE_CHAR_LEN] = {};
    int count = 0;

    do {
        int byte = at < end && *at == '%' ? hex_at(at + 1, end, 2) : -1;

        if (byte < 0)
            return 0;
        bytes[count++] = (unsigned char) byte;
        at += 3;
    } while (count < pg_utf_mblen(bytes));
    if (!pg_utf8_islegal(bytes, count))
        return 0;
    *character = utf8_to_unicode(bytes);
    return 3 * count;
}

static int
read_escape(const char *at, const char *end, pg_wchar *character)
{
    int length = *at == '%' ? read_percent_escape(at, end, character)
                            : read_unicode_escape(at, end, character);

    if (length > 0 || *at != '\\' || end - at < 2 || strchr("\\/\"'bfnrt", at[1]) == nullptr)
        return length;
    *character = is_ascii_alnum(at[1]) ? ' ' : (pg_wchar) at[1];
    return 2;
}

/* Undoes one layer of escapes in place, which only shortens the text, and returns its length. */
static uint32
unescape(char *text, uint32 length)
{
    const char *end = text + length;
    char *out = text;

    for (const char *at = text; at < end;) {
        pg_wchar character;
        int read = *at == '\\' || *at == '%' ? read_escape(at, end, &character) : 0;

        if (read == 0) {
            *out++ = *at++;
            continue;
        }
        out += pg_utf_mblen(unicode_to_utf8(character, (unsigned char *) out));
        at += read;
    }
    return (uint32) (out - text);
}

static bool
is_behind_escapes(Needle *needle, JValue text)
{
    if (memchr(text.data, '\\', text.length) == nullptr &&
        memchr(text.data, '%', text.length) == nullptr)
        return false;

    char *copy = memcpy(palloc(text.length), text.data, text.length);
    bool is_found = false;

    for (int layer = 0; layer < MAX_ESCAPE_LAYERS && !is_found; layer++) {
        uint32 length = unescape(copy, text.length);

        CHECK_FOR_INTERRUPTS();
        if (length == text.length)
            break;
        text = jvalue_string(copy, length);
        is_found = search(needle, needle->words, text, 0);
    }
    pfree(copy);
    return is_found;
}

static bool
is_anywhere_in(Needle *needle, JValue value)
{
    JValue key;
    JValue member;

    if (value.type == J_STRING)
        return value.length >= needle->shortest &&
               (search(needle, needle->words, value, 0) || is_behind_escapes(needle, value));
    if (value.type == J_NUMBER && needle->number != nullptr)
        return DatumGetBool(DirectFunctionCall2(numeric_eq, PointerGetDatum(value.data),
                                                NumericGetDatum(needle->number)));
    if (!jvalue_is_container(value))
        return false;

    JCursor cursor = jcursor_open(value);

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    while (value.type == J_OBJECT ? jcursor_next_member(&cursor, &key, &member)
                                  : jcursor_next_item(&cursor, &member))
        if (is_anywhere_in(needle, member) ||
            (value.type == J_OBJECT && is_anywhere_in(needle, key)))
            return true;
    return false;
}

static bool
may_hide_ascii(JValue bytes)
{
    const char *end = bytes.data + bytes.length;
    pg_wchar character;

    for (const char *at = bytes.data; (at = memchr(at, '\\', end - at)) != nullptr; at++)
        if (read_unicode_escape(at, end, &character) > 0 && character < 0x80)
            return true;
    for (const char *at = bytes.data; (at = memchr(at, '%', end - at)) != nullptr; at++)
        if (read_percent_escape(at, end, &character) > 0 && character < 0x80 &&
            (is_ascii_alnum((char) character) || character == '%' || character == '\\'))
            return true;
    return false;
}

bool
needle_is_in(Needle *needle, JValue value)
{
    /* jsonb keeps its strings as they are, so one pass over its bytes rules most payloads out. */
    if (needle->anchor != nullptr && needle->number == nullptr && jvalue_is_container(value) &&
        !search(needle, needle->anchor, value, 0) && !may_hide_ascii(value))
        return false;
    return is_anywhere_in(needle, value);
}

static JValue
redact_string(Needle *needle, JValue text)
{
    StringInfo rest = makeStringInfo();
    const PCRE2_SIZE *span = pcre2_get_ovector_pointer(needle->match);
    size_t done = 0;

    while (search(needle, needle->words, text, done)) {
        appendBinaryStringInfo(rest, text.data + done, (int) (span[0] - done));
        appendStringInfoString(rest, REDACTED);
        done = span[1];
    }
    appendBinaryStringInfo(rest, text.data + done, (int) (text.length - done));
    text = jvalue_string(rest->data, rest->len);
    return is_behind_escapes(needle, text) ? jvalue_cstring(REDACTED) : text;
}

JValue
needle_redact(Needle *needle, JValue value)
{
    JValue key;
    JValue member;

    if (value.type == J_NUMBER || !is_anywhere_in(needle, value))
        return value;
    if (value.type == J_STRING)
        return redact_string(needle, value);

    JCursor cursor = jcursor_open(value);
    JNode *copy = value.type == J_OBJECT ? jnode_object() : jnode_array();

    check_stack_depth();
    while (value.type == J_OBJECT && jcursor_next_member(&cursor, &key, &member))
        jnode_set(copy, needle_redact(needle, key), jnode_from(needle_redact(needle, member)));
    while (jcursor_next_item(&cursor, &member))
        jnode_append(copy, jnode_from(needle_redact(needle, member)));
    return jnode_to_value(copy);
}
