/*
 * Finds a value, such as an email address or a name, as whole words in text and in jsonb: in any
 * letter case, composed or not, and behind JSON's escapes, at any depth, or a URL's.
 */
#pragma once

#include "json/value.h"

typedef struct Needle Needle;

/* Whether the value has enough letters or digits, and few enough bytes, to stand for a person. */
extern bool needle_is_telling(JValue value);

/* For a telling value. Lives as long as the current memory context. */
extern Needle *needle_create(JValue value);

/* Looks at strings, keys and numbers. Text is passed as a string. */
extern bool needle_is_in(Needle *needle, JValue value);

/* A copy with [erased] for each mention in a string or a key. */
extern JValue needle_redact(Needle *needle, JValue value);
