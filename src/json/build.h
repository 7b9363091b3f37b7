/*
 * Builds and edits jsonb as a tree whose untouched subtrees stay bytes and are copied as such.
 * Nodes live in the current memory context and point into the values that they were made from.
 */
#pragma once

#include "json/value.h"

typedef struct JNode JNode;

extern JNode *jnode_from(JValue value);
extern JNode *jnode_object(void);
extern JNode *jnode_array(void);
/* NULL gives a JSON null. */
extern JNode *jnode_string(const char *string);
extern JNode *jnode_integer(int64 number);
extern JNode *jnode_bool(bool truth);

/* Adds or replaces a member. */
extern void jnode_set(JNode *object, JValue key, JNode *value);
extern void jnode_put(JNode *object, const char *key, JNode *value);
extern void jnode_append(JNode *array, JNode *item);

extern Jsonb *jnode_to_jsonb(const JNode *node);
extern Jsonb *jvalue_to_jsonb(JValue value);
