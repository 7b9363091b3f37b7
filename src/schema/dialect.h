/* What a $schema stands for: a draft, and the vocabularies in use. */
#pragma once

#include "schema/keywords.h"
#include "schema/schema.h"

#define DEFAULT_DIALECT (*dialect_of_draft(DRAFT_2020))

extern const Dialect *dialect_of_draft(Draft draft);

/* Returns NULL, or why the metaschema cannot be used. The finder may be NULL. */
extern const char *dialect_read(JValue uri, SchemaFinder find, void *arg, Dialect *dialect);
