/* What a model is asked, whatever its provider. */
#pragma once

#include "store/contract.h"

typedef struct Message {
    const char *role; /* system, user or assistant */
    const char *content;
} Message;

/* A shape that the answer may take: the one schema, or a tool's parameters. */
typedef struct Form {
    const char *name;
    const char *description; /* may be NULL */
    const Jsonb *document;
    const Jsonb *bundle; /* what the document refers to; may be NULL */
    Schema *schema;
} Form;

typedef struct Question {
    List *messages;
    List *forms;
    bool offers_tools; /* the answer is then {"name", "arguments"} */
    bool strict_only;
    const char *model_name; /* NULL for any */
} Question;

extern Message *message_make(const char *role, const char *content);

/* Raises for a schema that is malformed, or that refers to another document. */
extern Form *form_inline(const char *name, const char *description, const Jsonb *document);

extern Form *form_registered(const Contract *contract);

/* The forms of an envelope's "schema" or "tools". Raises for malformed ones. */
extern void question_read_inline_forms(Question *question, JValue envelope);

/* NULL for a valid value. One that is past a limit has an error too. */
extern const SchemaError *first_schema_error(Schema *schema, JValue value);
