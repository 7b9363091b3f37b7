/* The table of formats, and those that need no file of their own. */
#include "compat.h"

#include "schema/formats.h"

static bool
is_uuid(JValue text)
{
    static const char layout[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    uint8 fits = 1;

    if (text.length != strlen(layout))
        return false;
    /* Digits and letters alternate at random, so a branch on each would be mispredicted. */
    for (size_t i = 0; i < strlen(layout); i++)
        fits &= ((layout[i] == '-') & (text.data[i] == '-')) |
                ((layout[i] != '-') & is_hex_digit(text.data[i]));
    return fits;
}

static bool
is_json_pointer(JValue text)
{
    Scanner scanner = scanner_open(text);

    if (!scanner_done(&scanner) && !scanner_skip(&scanner, '/'))
        return false;
    while (!scanner_done(&scanner))
        if (*scanner.at++ == '~' && !scanner_skip(&scanner, '0') && !scanner_skip(&scanner, '1'))
            return false;
    return true;
}

static bool
is_relative_json_pointer(JValue text)
{
    Scanner scanner = scanner_open(text);

    if (!scanner_skip(&scanner, '0') && scanner_skip_all(&scanner, is_ascii_digit) == 0)
        return false;
    return scanner_skip(&scanner, '#') ? scanner_done(&scanner)
                                       : is_json_pointer(scanner_rest(&scanner));
}

FormatCheck
format_find(JValue name)
{
    static const struct {
        const char *name;
        FormatCheck check;
    } formats[] = {{"date-time", is_date_time},
                   {"date", is_date},
                   {"time", is_time},
                   {"duration", is_duration},
                   {"email", is_email},
                   {"idn-email", is_idn_email},
                   {"hostname", is_hostname},
                   {"idn-hostname", is_idn_hostname},
                   {"ipv4", is_ipv4},
                   {"ipv6", is_ipv6},
                   {"uri", is_uri},
                   {"uri-reference", is_uri_reference},
                   {"iri", is_iri},
                   {"iri-reference", is_iri_reference},
                   {"uri-template", is_uri_template},
                   {"uuid", is_uuid},
                   {"json-pointer", is_json_pointer},
                   {"relative-json-pointer", is_relative_json_pointer},
                   {"regex", is_regex}};

    for (size_t i = 0; i < lengthof(formats); i++)
        if (jkey_compare(name, jvalue_cstring(formats[i].name)) == 0)
            return formats[i].check;
    return nullptr;
}
