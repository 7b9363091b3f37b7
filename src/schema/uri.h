/* Splitting and resolving URI references, after RFC 3986. */
#pragma once

#include "json/value.h"
#include "schema/ascii.h"

/* Each is a string without its delimiters, or absent. The path is always there. */
typedef struct UriParts {
    JValue scheme;
    JValue authority;
    JValue path;
    JValue query;
    JValue fragment;
} UriParts;

extern UriParts uri_split(JValue reference);
extern JValue uri_without_fragment(JValue reference);
/* Empty when there is none. */
extern JValue uri_fragment(JValue reference);

/* The base may be relative itself, as a schema's plain name is. Fragments are dropped. */
extern char *uri_resolve(const char *base, JValue reference);
extern char *uri_decode(JValue text);
