/* Backslash escapes of JSON, Python and JavaScript, and backslashes that are not escapes. */
#include "compat.h"

#include "miscadmin.h"

#include "json/parse_chars.h"
#include "json/parse_escape.h"

constexpr int REPLACEMENT_CHARACTER = 0xFFFD;
constexpr int LAST_CODE_POINT = 0x10FFFF;

typedef enum EscapeKind {
    ESCAPE_INVALID, /* the backslash is text */
    ESCAPE_UNCLEAR, /* it may be text, or languages differ on its meaning */
    ESCAPE_JSON,
    ESCAPE_QUOTE, /* \' and \` */
    ESCAPE_SCRIPT,
    ESCAPE_BYTE, /* \xe9: a character or a byte */
    ESCAPE_LINE_JOIN
} EscapeKind;

typedef struct Escape {
    EscapeKind kind;
    int length;
    pg_wchar value;
} Escape;

static inline bool
read_digits(const char *at, const char *end, int count, int radix, pg_wchar *value)
{
    if (end - at < count)
        return false;
    *value = 0;
    for (int i = 0; i < count; i++) {
        if (digit_value(at[i]) >= radix)
            return false;
        *value = *value * radix + digit_value(at[i]);
    }
    return true;
}

/* Some encoders write every character outside ASCII like this, so the digits share one test. */
static inline bool
read_code_unit(const char *at, const char *end, pg_wchar *value)
{
    const uint32 ones = 0x01010101;
    uint32 bytes;

    if (end - at < 4)
        return false;
    memcpy(&bytes, at, 4);
    bytes = pg_ntoh32(bytes);

    /* Each sum carries into a byte's top bit if the byte is at least the character named. */
    uint32 lower = bytes | ones * 0x20;
    uint32 digits = (bytes + ones * (0x80 - '0')) & ~(bytes + ones * (0x80 - ':'));
    uint32 letters = (lower + ones * (0x80 - 'a')) & ~(lower + ones * (0x80 - 'g'));
    uint32 nibbles = (bytes & ones * 0x0F) + 9 * (letters >> 7 & ones);

    nibbles |= nibbles >> 4;
    *value = (nibbles & 0xFF) | (nibbles >> 8 & 0xFF00);
    return ((digits | letters) & ~bytes & ones * 0x80) == ones * 0x80;
}

static pg_attribute_always_inline Escape
json_escape(const char *at, const char *end)
{
    pg_wchar high;
    pg_wchar low;

    switch (at + 1 < end ? at[1] : '\0') {
    case '"':
    case '\\':
    case '/':
        return (Escape){ESCAPE_JSON, 2, at[1]};
    case 'b':
        return (Escape){ESCAPE_JSON, 2, '\b'};
    case 'f':
        return (Escape){ESCAPE_JSON, 2, '\f'};
    case 'n':
        return (Escape){ESCAPE_JSON, 2, '\n'};
    case 'r':
        return (Escape){ESCAPE_JSON, 2, '\r'};
    case 't':
        return (Escape){ESCAPE_JSON, 2, '\t'};
    case 'u':
        if (!read_code_unit(at + 2, end, &high))
            break;
        if (is_utf16_surrogate_first(high) && end - at >= 12 && at[6] == '\\' && at[7] == 'u' &&
            read_code_unit(at + 8, end, &low) && is_utf16_surrogate_second(low))
            return (Escape){ESCAPE_JSON, 12, surrogate_pair_to_codepoint(high, low)};
        return (Escape){ESCAPE_JSON, 6, high};
    default:
        break;
    }
    return (Escape){ESCAPE_INVALID, 1, '\\'};
}

static Escape
hex_escape(const char *at, const char *end)
{
    pg_wchar value;

    if (at[1] == 'x' && read_digits(at + 2, end, 2, 16, &value))
        return (Escape){ESCAPE_BYTE, 4, value};
    if (at[1] == 'U' && read_digits(at + 2, end, 8, 16, &value) && value <= LAST_CODE_POINT)
        return (Escape){ESCAPE_SCRIPT, 10, value};
    return (Escape){ESCAPE_INVALID, 1, '\\'};
}

/*
 * Escapes that Python reads but never prints. People write 'CORP\admin', 'logs\2024' and the
 * group reference '\1' more often than they mean a control character there.
 */
static Escape
handwritten_escape(const char *at, const char *end)
{
    char next = end - at > 2 ? at[2] : '\0';
    pg_wchar value;

    if (at[1] == 'a' || at[1] == 'v')
        return (Escape){is_letter(next) ? ESCAPE_UNCLEAR : ESCAPE_SCRIPT, 2,
                        at[1] == 'a' ? '\a' : '\v'};
    if (at[1] == '0' && !is_digit(next))
        return (Escape){ESCAPE_SCRIPT, 2, 0};
    if (read_digits(at + 1, end, 3, 8, &value) && value <= 0xFF &&
        (end - at == 4 || !is_digit(at[4])))
        return (Escape){ESCAPE_BYTE, 4, value};
    if (digit_value(at[1]) < 8 || (at[1] == 'N' && next == '{'))
        return (Escape){ESCAPE_UNCLEAR, 1, '\\'};
    return hex_escape(at, end);
}

static Escape
other_escape(Parser *parser, const char *at, const char *end, Dialect dialect)
{
    if (at + 1 == end)
        return (Escape){ESCAPE_INVALID, 1, '\\'};
    if (at[1] == '\'' || (at[1] == '`' && peek(parser, end) == '`'))
        return (Escape){ESCAPE_QUOTE, 2, at[1]};
    if (is_newline(at[1]))
        return (Escape){dialect == DIALECT_JSON ? ESCAPE_UNCLEAR : ESCAPE_LINE_JOIN,
                        looking_at(parser, at + 1, "\r\n") ? 3 : 2, '\\'};
    if (looking_at(parser, at + 1, "u{"))
        return (Escape){ESCAPE_UNCLEAR, 1, '\\'};
    if (dialect != DIALECT_JSON)
        return handwritten_escape(at, end);
    if (parser->script_escape == nullptr &&
        (hex_escape(at, end).kind != ESCAPE_INVALID ||
         (at[1] == '0' && handwritten_escape(at, end).kind != ESCAPE_UNCLEAR)))
        parser->script_escape = at;
    return (Escape){ESCAPE_INVALID, 1, '\\'};
}

bool
has_invalid_escape(Parser *parser, const char *at, const char *end, Dialect dialect)
{
    bool has_hex = false;

    while (at = memchr(at, '\\', end - at), at != nullptr) {
        Escape escape = json_escape(at, parser->end);

        if (escape.kind == ESCAPE_INVALID && peek(parser, at + 1) != '\'') {
            escape = at + 1 < end ? hex_escape(at, end) : escape;
            if (escape.kind == ESCAPE_INVALID)
                return true;
            has_hex = true;
            /* Python would have printed \x64 as a letter. */
            if (dialect != DIALECT_JSON && escape.value >= ' ' && escape.value <= '~')
                parser_doubt(parser, at, UNCLEAR_PATH);
        }
        at += Min(escape.length, end - at);
    }
    if (has_hex && dialect == DIALECT_JSON && parser->script_escape == nullptr)
        parser->script_escape = end;
    return has_hex && dialect == DIALECT_JSON;
}

static pg_attribute_always_inline char *
append_character(Parser *parser, const char *at, pg_wchar c, char *out)
{
    if (likely(c > 0 && c < 0x80)) {
        *out = (char) c;
        return out + 1;
    }
    if (c == 0 && parser->options.replace_nul) {
        parser->fixes |= FIX_NUL_REPLACED;
        c = REPLACEMENT_CHARACTER;
    } else if (c == 0 || is_utf16_surrogate_first(c) || is_utf16_surrogate_second(c)) {
        parser_reject(parser, at, CAUSE_UNREPRESENTABLE,
                      c == 0 ? "jsonb cannot hold U+0000"
                             : "jsonb cannot hold half of a surrogate pair");
        return out;
    }
    if (c >= 0x10000) {
        unicode_to_utf8(c, (unsigned char *) out);
        return out + 4;
    }
    /* A call for each of these would be felt. */
    if (c >= 0x800)
        *out++ = (char) (0xE0 | c >> 12);
    *out++ = (char) (c >= 0x800 ? 0x80 | (c >> 6 & 0x3F) : 0xC0 | c >> 6);
    *out++ = (char) (0x80 | (c & 0x3F));
    return out;
}

/* Reads byte escapes that together are one UTF-8 character. Returns their end, or NULL. */
static const char *
read_utf8_escapes(const char *at, const char *end, pg_wchar *character)
{
    unsigned char bytes[MAX_MULTIBYTE_CHAR_LEN];
    int count = 0;

    do {
        if (end - at < 2 || *at != '\\')
            return nullptr;

        Escape escape = handwritten_escape(at, end);

        if (escape.kind != ESCAPE_BYTE)
            return nullptr;
        bytes[count++] = escape.value;
        at += escape.length;
    } while (count < pg_utf_mblen(bytes) && count < MAX_MULTIBYTE_CHAR_LEN);
    if (!pg_utf8_islegal(bytes, count))
        return nullptr;
    *character = utf8_to_unicode(bytes);
    return at;
}

/* '\xc3\xa9' is one character from Python 2 and two from Python 3; a prefix settles it. */
static Escape
settle_byte(const char *at, const char *end, Escape escape, Dialect dialect)
{
    pg_wchar character;
    const char *after = read_utf8_escapes(at, end, &character);

    if (dialect == DIALECT_BYTES && after != nullptr)
        return (Escape){ESCAPE_BYTE, (int) (after - at), character};
    if (dialect == DIALECT_BYTES || (dialect == DIALECT_SCRIPT && after != nullptr))
        escape.kind = ESCAPE_UNCLEAR;
    return escape;
}

static void
push_literally(Parser *parser, const char *at, const char *end, Dialect dialect)
{
    if (memchr(at, '\0', end - at) != nullptr)
        parser_reject(parser, at, CAUSE_UNREPRESENTABLE, "jsonb cannot hold U+0000");
    if (dialect == DIALECT_PATH) {
        parser->fixes |= FIX_BAD_ESCAPE;
        for (const char *c = at; c + 1 < end; c++)
            if (c[0] == '\\' && c[1] == '\\')
                parser_reject(parser, c, CAUSE_AMBIGUOUS,
                              "a path has single and doubled backslashes");
    }
    tree_push(parser->tree, J_STRING, at, end - at, 0);
}

/* Copies text up to the next backslash or control character, and returns its length. */
static inline size_t
copy_plain_text(const char *at, const char *end, char *out)
{
    size_t length = skip_to_control_or(at, end, '\\') - at;

    /* Runs between escapes are short, and a move of fixed size needs no call. */
    if (length <= 16 && end - at >= 16)
        memcpy(out, at, 16);
    else
        memcpy(out, at, length);
    return length;
}

static Escape
read_unusual_escape(Parser *parser, const char *at, const char *end, Dialect dialect)
{
    Escape escape = other_escape(parser, at, end, dialect);

    if (escape.kind == ESCAPE_BYTE && escape.value >= 0x80)
        escape = settle_byte(at, end, escape, dialect);
    if (escape.kind == ESCAPE_UNCLEAR)
        parser_reject(parser, at, CAUSE_AMBIGUOUS, UNCLEAR_BACKSLASH);
    if (escape.kind == ESCAPE_INVALID || (escape.kind == ESCAPE_QUOTE && dialect == DIALECT_JSON))
        parser->fixes |= FIX_BAD_ESCAPE;
    return escape;
}

void
push_decoded_string(Parser *parser, const char *at, const char *end, Dialect dialect)
{
    if (dialect == DIALECT_RAW || dialect == DIALECT_PATH) {
        push_literally(parser, at, end, dialect);
        return;
    }

    /* Only the replacement of U+0000 is longer than what it replaces. */
    char *string = tree_alloc(parser->tree, (end - at) * (parser->options.replace_nul ? 3 : 1));
    char *out = string;
    const char *invalid = nullptr;
    bool has_valid = false;

    while (at < end) {
        CHECK_FOR_INTERRUPTS();
        if (*at != '\\') {
            size_t length = copy_plain_text(at, end, out);

            if (length == 0)
                out = append_character(parser, at, *at, out);
            out += length;
            at += Max(length, 1);
            continue;
        }

        Escape escape = json_escape(at, end);

        if (unlikely(escape.kind == ESCAPE_INVALID))
            escape = read_unusual_escape(parser, at, end, dialect);
        if (escape.kind != ESCAPE_INVALID)
            has_valid = true;
        else if (invalid == nullptr)
            invalid = at;
        if (escape.kind != ESCAPE_LINE_JOIN)
            out = append_character(parser, at, escape.value, out);
        at += escape.length;
    }
    if (invalid != nullptr && has_valid)
        parser_reject(parser, invalid, CAUSE_AMBIGUOUS,
                      "a string has both escapes and backslashes that are not escapes");
    tree_push(parser->tree, J_STRING, string, out - string, 0);
}
