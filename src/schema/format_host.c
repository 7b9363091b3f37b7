/* Addresses, host names and mailboxes, after RFC 1123, 4291, 5321, 5890 and 6531. */
#include "compat.h"

#include <arpa/inet.h>
#include <idn2.h>

#include "schema/formats.h"

constexpr int MAX_LABEL_BYTES = 63;
constexpr int MAX_HOSTNAME_BYTES = 253;
constexpr int MAX_LOCAL_PART_BYTES = 64;

static bool
is_address(JValue text, int family)
{
    char copy[INET6_ADDRSTRLEN];
    struct in6_addr address;

    if (text.length >= sizeof(copy))
        return false;
    memcpy(copy, text.data, text.length);
    copy[text.length] = '\0';
    return inet_pton(family, copy, &address) == 1;
}

bool
is_ipv4(JValue text)
{
    return is_address(text, AF_INET);
}

bool
is_ipv6(JValue text)
{
    return is_address(text, AF_INET6);
}

static inline bool
is_label_character(int c)
{
    return is_ascii_alphanumeric(c) || c == '-';
}

static bool
is_punycode(JValue label)
{
    return label.length >= 4 && label.data[2] == '-' && pg_strncasecmp(label.data, "xn--", 4) == 0;
}

/* The length of the label's ASCII form if IDNA2008 lets it be registered; otherwise 0. */
static size_t
idn_label_length(JValue label)
{
    char *copy = jvalue_to_cstring(label);
    bool encoded = is_punycode(label);
    uint8 *ascii = nullptr;

    for (char *c = copy; *c != '\0'; c++)
        *c = (char) pg_ascii_tolower(*c);

    int status = idn2_register_u8(encoded ? nullptr : (uint8 *) copy,
                                  encoded ? (uint8 *) copy : nullptr, &ascii, 0);
    size_t length = status == IDN2_OK ? strlen((char *) ascii) : 0;

    idn2_free(ascii);
    pfree(copy);
    return length;
}

/* Besides the full stop, IDNA takes its ideographic, full-width and half-width forms. */
static int
dot_length(const Scanner *scanner)
{
    static const char *const wide_dots[] = {"\xE3\x80\x82", "\xEF\xBC\x8E", "\xEF\xBD\xA1"};

    for (size_t i = 0; i < lengthof(wide_dots) && scanner->end - scanner->at >= 3; i++)
        if (memcmp(scanner->at, wide_dots[i], 3) == 0)
            return 3;
    return scanner_peek(scanner) == '.';
}

/* Passes a label. Returns the length of its ASCII form, or 0 for a bad one. */
static inline size_t
skip_label(Scanner *scanner, bool international)
{
    JValue label = scanner_rest(scanner);

    label.length = scanner_skip_all(scanner, is_label_character);
    if (international && !scanner_done(scanner) && dot_length(scanner) == 0) {
        for (; !scanner_done(scanner) && dot_length(scanner) == 0; scanner->at++, label.length++)
            if (!is_label_character(*scanner->at) && *scanner->at < 0x80)
                return 0;
        return idn_label_length(label);
    }
    if (label.length == 0 || label.data[0] == '-' || label.data[label.length - 1] == '-')
        return 0;
    return is_punycode(label) ? idn_label_length(label) : label.length;
}

static bool
is_domain(JValue text, bool international)
{
    Scanner scanner = scanner_open(text);

    if (text.length > MAX_HOSTNAME_BYTES * 4)
        return false;
    for (size_t total = 0;; total++) {
        size_t length = skip_label(&scanner, international);

        total += length;
        if (length == 0 || length > MAX_LABEL_BYTES || total > MAX_HOSTNAME_BYTES)
            return false;
        if (scanner_done(&scanner))
            return true;
        if (international)
            scanner.at += dot_length(&scanner);
        else if (!scanner_skip(&scanner, '.'))
            return false;
    }
}

bool
is_hostname(JValue text)
{
    return is_domain(text, false);
}

bool
is_idn_hostname(JValue text)
{
    return is_domain(text, true);
}

static inline bool
is_atom_character(int c)
{
    return is_ascii_alphanumeric(c) ||
           (c != '.' && c != '@' && is_one_of(c, "_-+!#$%&'*/=?^`{|}~"));
}

static bool
is_international_atom_character(int c)
{
    return c >= 0x80 || is_atom_character(c);
}

static bool
skip_quoted_string(Scanner *scanner, bool international)
{
    while (!scanner_skip(scanner, '"')) {
        bool escaped = scanner_skip(scanner, '\\');
        int c = scanner_peek(scanner);

        if (c < ' ' || c == 0x7F || (c > 0x7F && (escaped || !international)))
            return false;
        scanner->at++;
    }
    return true;
}

static inline bool
skip_local_part(Scanner *scanner, bool international)
{
    if (scanner_skip(scanner, '"'))
        return skip_quoted_string(scanner, international);
    do {
        if (scanner_skip_all(scanner, international ? is_international_atom_character
                                                    : is_atom_character) == 0)
            return false;
    } while (scanner_skip(scanner, '.'));
    return true;
}

static pg_attribute_always_inline bool
is_mailbox(JValue text, bool international)
{
    Scanner scanner = scanner_open(text);

    if (!skip_local_part(&scanner, international) ||
        (const char *) scanner.at - text.data > MAX_LOCAL_PART_BYTES ||
        !scanner_skip(&scanner, '@'))
        return false;
    if (!scanner_skip(&scanner, '['))
        return is_domain(scanner_rest(&scanner), international);

    JValue literal = scanner_rest(&scanner);

    if (literal.length == 0 || literal.data[literal.length - 1] != ']')
        return false;
    literal.length--;
    if (literal.length > 5 && pg_strncasecmp(literal.data, "IPv6:", 5) == 0)
        return is_ipv6(jvalue_string(literal.data + 5, literal.length - 5));
    return is_ipv4(literal);
}

bool
is_email(JValue text)
{
    return is_mailbox(text, false);
}

bool
is_idn_email(JValue text)
{
    return is_mailbox(text, true);
}
