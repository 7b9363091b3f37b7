/* The values of `format` that are checked. */
#pragma once

#include "json/value.h"
#include "schema/ascii.h"

typedef bool (*FormatCheck)(JValue text);

/* NULL for a format that is not known, which every string satisfies. */
extern FormatCheck format_find(JValue name);

/* format_time.c */
extern bool is_date(JValue text);
extern bool is_time(JValue text);
extern bool is_date_time(JValue text);
extern bool is_duration(JValue text);

/* format_host.c */
extern bool is_ipv4(JValue text);
extern bool is_ipv6(JValue text);
extern bool is_hostname(JValue text);
extern bool is_idn_hostname(JValue text);
extern bool is_email(JValue text);
extern bool is_idn_email(JValue text);

/* format_uri.c */
extern bool is_uri(JValue text);
extern bool is_uri_reference(JValue text);
extern bool is_iri(JValue text);
extern bool is_iri_reference(JValue text);
extern bool is_uri_template(JValue text);

/* format_regex.c */
extern bool is_regex(JValue text);

/* What is left to read of a string. */
typedef struct Scanner {
    const uint8 *at;
    const uint8 *end;
} Scanner;

static inline Scanner
scanner_open(JValue text)
{
    return (Scanner) {(const uint8 *) text.data, (const uint8 *) text.data + text.length};
}

static inline bool
scanner_done(const Scanner *scanner)
{
    return scanner->at == scanner->end;
}

/* 0 at the end: jsonb holds no NUL. */
static inline int
scanner_peek(const Scanner *scanner)
{
    return scanner_done(scanner) ? 0 : *scanner->at;
}

static inline bool
scanner_skip(Scanner *scanner, char expected)
{
    if (scanner_peek(scanner) != expected)
        return false;
    scanner->at++;
    return true;
}

/* Returns how many characters of the class it passed. */
static pg_attribute_always_inline int
scanner_skip_all(Scanner *scanner, bool (*in_class)(int))
{
    const uint8 *start = scanner->at;
    const uint8 *at = start;

    while (at < scanner->end && in_class(*at))
        at++;
    scanner->at = at;
    return (int) (at - start);
}

static inline JValue
scanner_rest(const Scanner *scanner)
{
    return jvalue_string((const char *) scanner->at, scanner->end - scanner->at);
}
