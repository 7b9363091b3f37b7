/* Classifies strings and numbers by their looks, and spots keys that are data. */
#include "compat.h"

#include <math.h>

#include "json/decimal.h"
#include "mapping/name.h"
#include "mapping/value_form.h"

constexpr int MAX_FORM_BYTES = 200;
constexpr int MAX_MASK_BYTES = 40;
constexpr int MAX_PREFIX_LETTERS = 6;
constexpr int MAX_KEY_BYTES = 100;
constexpr int MIN_TOKEN_BYTES = 12;

static bool
is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool
is_upper(char byte)
{
    return byte >= 'A' && byte <= 'Z';
}

static bool
is_letter(char byte)
{
    return is_upper(byte) || (byte >= 'a' && byte <= 'z') || IS_HIGHBIT_SET(byte);
}

/* In the layout, 9 is a digit and f a hexadecimal one. */
static bool
starts_like(JValue string, const char *layout)
{
    if (string.length < strlen(layout))
        return false;
    for (const char *at = string.data; *layout; at++, layout++)
        if (*layout == '9'   ? !is_digit(*at)
            : *layout == 'f' ? !isxdigit((unsigned char) *at)
                             : *at != *layout)
            return false;
    return true;
}

typedef struct Census {
    uint32 digits;
    uint32 letters;
    uint32 spaces;
    uint32 dots;
    uint32 colons;
    uint32 hex_digits;
    uint32 humps; /* capitals after a small letter */
    uint32 longest_number;
    uint32 alternations; /* between letters and digits */
    bool mailbox;        /* something, an @ and later a dot */
    bool scheme;
} Census;

static Census
take_census(JValue string)
{
    Census census = {};
    uint32 number = 0;
    bool after_at = false;

    for (uint32 i = 0; i < string.length; i++) {
        char byte = string.data[i];
        char previous = i > 0 ? string.data[i - 1] : '\0';

        number = is_digit(byte) ? number + 1 : 0;
        census.longest_number = Max(census.longest_number, number);
        census.digits += is_digit(byte);
        census.letters += is_letter(byte);
        census.spaces += byte == ' ';
        census.dots += byte == '.';
        census.colons += byte == ':';
        census.hex_digits += isxdigit((unsigned char) byte) != 0;
        census.humps += is_upper(byte) && previous >= 'a' && previous <= 'z';
        census.alternations +=
            (is_digit(byte) && is_letter(previous)) || (is_letter(byte) && is_digit(previous));
        census.mailbox |= after_at && byte == '.';
        census.scheme |= byte == '/' && previous == '/' && i > 2 && string.data[i - 2] == ':';
        after_at |= byte == '@' && i > 0;
    }
    return census;
}

Form
string_form(JValue string)
{
    if (string.length == 0)
        return FORM_EMPTY;
    if (starts_like(string, "9999-99-99") && string.length == 10)
        return FORM_DATE;
    if (starts_like(string, "9999-99-99T99:99") || starts_like(string, "9999-99-99 99:99"))
        return FORM_DATE_TIME;
    if (string.length == 36 && starts_like(string, "ffffffff-ffff-ffff-ffff-ffffffffffff"))
        return FORM_UUID;
    string.length = Min(string.length, MAX_FORM_BYTES);

    Census census = take_census(string);
    uint32 unsigned_length = string.length - (string.data[0] == '-');

    if (census.letters == 0 && census.digits > 0) {
        if (census.digits == unsigned_length)
            return FORM_DIGITS;
        if (census.dots == 1 && census.digits + 1 == unsigned_length)
            return FORM_DECIMAL;
        return string.data[0] == '+' ? FORM_PHONE : FORM_FIGURES;
    }
    if (census.spaces > 0)
        return FORM_TEXT;
    if (census.scheme)
        return FORM_URL;
    if (census.mailbox)
        return FORM_EMAIL;
    return census.digits > 0 ? FORM_CODE : FORM_WORD;
}

uint32
format_forms(const char *format)
{
    static const struct {
        const char *format;
        Form form;
    } formats[] = {{"date", FORM_DATE},
                   {"date-time", FORM_DATE_TIME},
                   {"uri", FORM_URL},
                   {"uuid", FORM_UUID},
                   {"email", FORM_EMAIL}};

    for (size_t i = 0; i < lengthof(formats); i++)
        if (strcmp(format, formats[i].format) == 0)
            return formats[i].form;
    return 0;
}

static char
mask_of(char byte)
{
    if (is_digit(byte))
        return '9';
    if (is_upper(byte))
        return 'A';
    if (is_letter(byte))
        return 'a';
    if (byte < ' ')
        return ' ';
    return byte;
}

char *
string_mask(JValue string, uint32 kept)
{
    char *mask = palloc0(MAX_MASK_BYTES + sizeof("..."));
    uint32 length = 0;
    uint32 at = 0;

    for (; at < string.length && length < MAX_MASK_BYTES; at++) {
        char byte = string.data[at];

        /* One mark for a character of several bytes. */
        if ((byte & 0xC0) == 0x80)
            continue;
        if (at >= kept || IS_HIGHBIT_SET(byte))
            byte = mask_of(byte);
        mask[length++] = byte;
    }
    if (at < string.length)
        strlcpy(mask + length, "...", sizeof("..."));
    return mask;
}

uint32
string_outline_hash(JValue string)
{
    Form form = string_form(string);
    uint32 hash = form;
    char previous = '\0';

    /* These vary inside, so their form is all the layout that they have. */
    if (form & (FORM_EMAIL | FORM_UUID | FORM_URL | FORM_TEXT | FORM_DECIMAL))
        return hash * 2654435761U;
    for (uint32 i = 0; i < Min(string.length, MAX_FORM_BYTES); i++) {
        char mark = mask_of(string.data[i]);

        if (mark != previous || mark != 'a')
            hash = hash * 31 + (unsigned char) mark;
        previous = mark;
    }
    return hash * 2654435761U;
}

uint32
string_prefix_length(JValue string)
{
    uint32 length = 0;

    if (string_form(string) != FORM_CODE)
        return 0;
    while (length < string.length && is_letter(string.data[length]))
        length++;
    if (length == 0 || length > MAX_PREFIX_LETTERS || length == string.length)
        return 0;
    if (string.data[length] == '-' || string.data[length] == '_')
        return length + 1;

    /* Without a separator, letters that open a random code are chance. */
    JValue rest = jvalue_string(string.data + length, string.length - length);

    return take_census(rest).letters == 0 ? length : 0;
}

JValue
pattern_prefix(const char *pattern)
{
    if (!pattern || pattern[0] != '^')
        return jvalue_cstring("");

    /* An alternative outside all brackets may start otherwise. */
    for (int depth = 0, i = 0; pattern[i] != '\0'; i++) {
        depth += (pattern[i] == '(') - (pattern[i] == ')');
        if (pattern[i] == '|' && depth <= 0)
            return jvalue_cstring("");
    }

    const char *start = pattern + 1;
    const char *end = start;

    while ((is_letter(*end) && !IS_HIGHBIT_SET(*end)) ||
           (end > start && (*end == '-' || *end == '_')))
        end++;
    if (end > start && *end != '\0' && strchr("?*{", *end))
        end--;
    return jvalue_string(start, end - start);
}

int
value_magnitude(JValue value)
{
    double exponent;

    if (value.type == J_NUMBER) {
        Decimal number = decimal_from(value);

        if (number.sign == 0)
            return -1;
        exponent = 4.0 * number.weight +
                   log10(number.digits[0] +
                         (number.digit_count > 1 ? number.digits[1] / (double) DECIMAL_BASE : 0));
    } else if (value.type == J_STRING && value.length < MAX_MASK_BYTES &&
               (string_form(value) & (FORM_DIGITS | FORM_DECIMAL))) {
        char text[MAX_MASK_BYTES] = {};

        memcpy(text, value.data, value.length);

        double number = fabs(strtod(text, nullptr));

        if (number == 0)
            return -1;
        exponent = log10(number);
    } else
        return -1;
    return (int) Max(0, Min(floor(2 * exponent) + MAGNITUDE_OF_ONE, MAGNITUDE_STEPS - 1));
}

bool
value_has_places(JValue value)
{
    if (value.type == J_NUMBER)
        return decimal_from(value).scale > 0;
    return value.type == J_STRING && string_form(value) == FORM_DECIMAL;
}

/* "Maren Quandel" has no word of the dictionary; "First Name" has. */
static bool
may_be_a_persons_name(JValue key)
{
    char word[MAX_KEY_BYTES];
    uint32 length = 0;

    for (uint32 i = 0; i <= key.length; i++) {
        if (i < key.length && is_letter(key.data[i])) {
            word[length++] = (char) pg_ascii_tolower(key.data[i]);
            continue;
        }

        const Term *term =
            length > 1 ? dictionary_find(nullptr, jvalue_string(word, length)) : nullptr;

        if (term || (length > 3 && word[length - 1] == 's' &&
                     dictionary_find(nullptr, jvalue_string(word, length - 1))))
            return false;
        length = 0;
    }
    return true;
}

/* cus_NffrFeUfNV2Hib: after its last separator, too many changes of case for words. */
static bool
is_random_token(JValue key)
{
    uint32 start = key.length;

    while (start > 0 && isalnum((unsigned char) key.data[start - 1]))
        start--;

    JValue token = jvalue_string(key.data + start, key.length - start);

    if (token.length < MIN_TOKEN_BYTES)
        return false;

    Census census = take_census(token);
    uint32 changes = census.humps + census.alternations;

    /* A name in camel case has no prefix, and seldom a digit inside. */
    return start > 0 && key.data[start - 1] == '_'
               ? changes * 4 > token.length
               : census.alternations > 1 && changes * 3 > token.length;
}

bool
key_is_data(JValue key)
{
    if (key.length > MAX_KEY_BYTES)
        return true;

    Census census = take_census(key);

    if (census.mailbox || census.scheme || census.spaces > 5)
        return true;
    /* A MAC or IPv6 address. */
    if (census.colons > 1 && census.colons + census.hex_digits == key.length)
        return true;
    if (is_random_token(key))
        return true;
    if (census.digits == 0)
        return census.spaces > 0 && is_upper(key.data[0]) && may_be_a_persons_name(key);
    if (census.letters == 0)
        return is_digit(key.data[0]) || census.digits > 1;
    if (census.longest_number > 4 || census.digits > 6 || census.alternations > 4 ||
        (census.alternations > 2 && census.digits > 3))
        return true;

    /* A code, such as C-1234 or AB123. */
    uint32 prefix = string_prefix_length(key);

    return prefix > 0 && census.longest_number > 2 && is_upper(key.data[0]) &&
           (key.data[prefix - 1] == '-' || (prefix <= 2 && census.digits + prefix == key.length));
}
