/* Small JSON documents as providers exchange them: text in and out, and lenient look-ups. */
#pragma once

#include "json/build.h"

/* Valid JSON in valid UTF-8, with no repair of any kind; otherwise NULL. */
extern const Jsonb *json_parse_strictly(const char *text, size_t length);

/* A document that is written in our own source. */
extern const Jsonb *json_literal(const char *text);

extern char *json_print(JValue value);

/* A member that is a string, or NULL. */
extern char *json_string(JValue object, const char *key);

/* Whether the value is this string. */
extern bool json_is(JValue value, const char *string);

/* Whether the array has this string. False for anything but an array. */
extern bool json_lists(JValue array, JValue string);

/* A member that is a number, as a count; 0 for anything else. */
extern int64 json_count(JValue object, const char *key);

/* The number of an array's items or an object's members; 0 for anything else. */
extern uint32 json_length(JValue value);

/* An object of the given keys and nodes. A NULL node leaves its key out. */
#define json_object_of(...) json_object_from((const void *[]) {__VA_ARGS__, nullptr})
extern JNode *json_object_from(const void *const *keys_and_nodes);

extern JNode *json_array_of(JNode *only_item);
