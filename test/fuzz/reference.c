/* Plain and slow code to hold the parser against. It shares nothing with the parser. */
#include "compat.h"

#include "mb/pg_wchar.h"

#include "json/decimal.h"
#include "reference.h"

#define SPACES " \t\r\n"
#define DIGITS "0123456789"

static bool
take(const char **at, const char *token)
{
    if (strncmp(*at, token, strlen(token)) != 0)
        return false;
    *at += strlen(token);
    return true;
}

static bool
take_all(const char **at, const char *set)
{
    size_t count = strspn(*at, set);

    *at += count;
    return count > 0;
}

static bool
take_string(const char **at)
{
    if (!take(at, "\""))
        return false;
    for (; !take(at, "\""); (*at)++) {
        if (take(at, "\\u")  ? strspn(*at, DIGITS "abcdefABCDEF") < 4
            : take(at, "\\") ? strspn(*at, "\"\\/bfnrt") == 0
                             : (unsigned char) **at < ' ')
            return false;
    }
    return true;
}

static bool
take_number(const char **at)
{
    take(at, "-");
    if (!take(at, "0") && !take_all(at, DIGITS))
        return false;
    if (take(at, ".") && !take_all(at, DIGITS))
        return false;
    if (!take(at, "e") && !take(at, "E"))
        return true;
    if (!take(at, "-"))
        take(at, "+");
    return take_all(at, DIGITS);
}

static bool take_value(const char **at);

static bool
take_children(const char **at, const char *closer)
{
    take_all(at, SPACES);
    if (take(at, closer))
        return true;
    do {
        if (*closer == '}') {
            take_all(at, SPACES);
            if (!take_string(at))
                return false;
            take_all(at, SPACES);
            if (!take(at, ":"))
                return false;
        }
        if (!take_value(at))
            return false;
    } while (take(at, ","));
    return take(at, closer);
}

static bool
take_value(const char **at)
{
    take_all(at, SPACES);

    bool taken = take(at, "{")   ? take_children(at, "}")
                 : take(at, "[") ? take_children(at, "]")
                 : **at == '"'
                     ? take_string(at)
                     : take(at, "true") || take(at, "false") || take(at, "null") || take_number(at);

    take_all(at, SPACES);
    return taken;
}

bool
is_valid_json(const char *text)
{
    return take_value(&text) && *text == '\0';
}

bool
is_valid_utf8(const char *text, size_t length)
{
    return (size_t) pg_encoding_verifymbstr(PG_UTF8, text, (int) length) == length;
}

static void
print_string(FILE *out, JValue string)
{
    require(is_valid_utf8(string.data, string.length));
    fputc('"', out);
    for (uint32 i = 0; i < string.length; i++) {
        unsigned char c = string.data[i];

        if (c < ' ' || c == '"' || c == '\\')
            fprintf(out, "\\u%04x", c);
        else
            fputc(c, out);
    }
    fputc('"', out);
}

/* As an integer and an exponent, which together keep the scale. */
static void
print_number(FILE *out, JValue value)
{
    Decimal number = decimal_from(value);
    int lowest = number.weight - number.digit_count + 1;
    int last_power = number.scale > 0 ? -number.scale : Max(4 * lowest, 0);
    bool started = false;

    require(VARSIZE(value.data) == value.length);
    require(number.sign == 0 ||
            (number.digits[0] != 0 && number.digits[number.digit_count - 1] != 0));
    if (number.sign <= 0)
        fputc(number.sign < 0 ? '-' : '0', out);
    for (int group = 0; number.sign != 0 && 4 * (number.weight - group) + 3 >= last_power;
         group++) {
        int digits = group < number.digit_count ? number.digits[group] : 0;
        int power = 4 * (number.weight - group) + 3;

        require(digits >= 0 && digits < DECIMAL_BASE);
        for (int unit = 1000; unit > 0 && power >= last_power; unit /= 10, power--) {
            started |= digits / unit % 10 != 0;
            if (started)
                fputc('0' + digits / unit % 10, out);
        }
    }
    fprintf(out, "e%d", last_power);
}

static void
print_container(FILE *out, JValue container)
{
    JCursor cursor = jcursor_open(container);
    JValue previous = JVALUE_ABSENT, key, value;
    bool object = container.type == J_OBJECT;

    fputc(object ? '{' : '[', out);
    while (object ? jcursor_next_member(&cursor, &key, &value)
                  : jcursor_next_item(&cursor, &value)) {
        if (cursor.index > 1)
            fputc(',', out);
        if (object) {
            require(cursor.index == 1 || jkey_compare(previous, key) < 0);
            previous = key;
            print_string(out, key);
            fputc(':', out);
        }
        print_json(out, value);
    }
    require(cursor.base + cursor.value_offset == container.data + container.length);
    fputc(object ? '}' : ']', out);
}

void
print_json(FILE *out, JValue value)
{
    if (jvalue_is_container(value))
        print_container(out, value);
    else if (value.type == J_STRING)
        print_string(out, value);
    else if (value.type == J_NUMBER)
        print_number(out, value);
    else
        fputs(value.type == J_NULL ? "null" : value.type == J_TRUE ? "true" : "false", out);
}
