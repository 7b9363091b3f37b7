/* JSON Schema: checking a schema, compiling it, and validating jsonb against it. */
#pragma once

#include "json/value.h"
#include "nodes/pg_list.h"

typedef struct Schema Schema;

/* Finds a registered document by its name or absolute $id (no fragment), or returns NULL. */
typedef const Jsonb *(*SchemaFinder)(void *arg, const char *reference);

/*
 * Raises, with the place, for a malformed schema, a dangling $ref or a bad pattern. Returns the
 * bundle: an object of every other document that the schema reaches, keyed by its reference.
 * The name, which may be NULL, is the base URI of a document that has no $id.
 */
extern Jsonb *schema_check(const Jsonb *document, const char *name, SchemaFinder find, void *arg);

/* The document's absolute $id without a fragment, or NULL. */
extern char *schema_declared_id(const Jsonb *document);

/*
 * Opens a checked schema. Parts are compiled when first reached, into the memory context that is
 * current now; deleting it frees everything. The arguments must live as long. bundle may be NULL.
 */
extern Schema *schema_open(const Jsonb *document, const char *name, const Jsonb *bundle,
                           bool assert_formats);

typedef enum Validity {
    INVALID,
    VALID,
    VALID_WITH_STRAYS, /* an object may have a key beside those that its schema names */
    PAST_LIMIT         /* could not be judged; schema_limit_reached() says why */
} Validity;

extern Validity schema_validate(Schema *schema, JValue payload);

/* The name of the limit behind the last PAST_LIMIT, such as "payload depth (256)". */
extern const char *schema_limit_reached(const Schema *schema);

typedef struct SchemaError {
    char *path; /* a JSON Pointer into the payload; for a missing key, that key's own */
    char *keyword;
    char *message;     /* quotes no value and no key of the payload */
    char *schema_path; /* where the keyword stands in the schema */
} SchemaError;

/* Every failure as a SchemaError, up to MAX_ERRORS_REPORTED and MAX_ERROR_BYTES_REPORTED. */
extern List *schema_errors(Schema *schema, JValue payload);

/* Sentences on where `next` adds a required field or narrows a type; NIL when it does not. */
extern List *schema_breaking_changes(Schema *previous, Schema *next);
