/* Follows references: documents, their dialects, $id, anchors and the dynamic scope. */
#pragma once

#include "lib/stringinfo.h"
#include "schema/node.h"

typedef struct InternKey {
    const void *parts[3];
    JValue name;
} InternKey;

/* The schema's one slot for this key, NULL at first. The name must live as long as the schema. */
extern void **schema_slot(Schema *schema, InternKey key);

extern Place place_of_root(Schema *schema, const Jsonb *source, const char *name);

/* The place with the $id and the dynamic anchors of its own value taken into account. */
extern Place place_enter(Schema *schema, Place place);

/* Where the reference that this keyword holds leads. Raises if that is nowhere. */
extern Place place_follow(Schema *schema, Place from, Keyword keyword, JValue reference);

extern Dialect place_dialect(Place place);

/* A JSON Pointer to the keyword; in another document, after that one's name and a '#'. */
extern char *place_path(const Schema *schema, Place place, const char *keyword);

/* Raises that the schema is invalid at this keyword. */
[[noreturn]] extern void place_refuse(const Schema *schema, Place place, Keyword keyword,
                                      const char *problem, const char *hint);

/* Appends '/' and the key, escaped. */
extern void pointer_append_key(StringInfo pointer, JValue key);
