/* How each provider spells a question and an answer. */
#pragma once

#include "gateway/json_text.h"
#include "store/models.h"

typedef struct Provider Provider;

/* A schema as it is sent. */
typedef struct SentForm {
    const char *name;
    JNode *description; /* may be NULL */
    JNode *schema;
} SentForm;

typedef enum Enforcement {
    BY_SCHEMA, /* the one form is the response's format */
    BY_TOOLS,  /* one of the forms must be called */
    BY_JSON_MODE,
    BY_PROMPT
} Enforcement;

typedef struct Prompt {
    const Provider *provider;
    const Model *model;
    JNode *system; /* a string, or NULL */
    List *turns;   /* Messages of the user and the assistant */
    Enforcement enforcement;
    List *forms; /* SentForms */
    bool strict;
} Prompt;

typedef enum Ending {
    ENDED_UNKNOWN,
    ENDED_COMPLETE,
    ENDED_TRUNCATED,
    ENDED_REFUSED
} Ending;

/* A reply with status 200, before any check. */
typedef struct Utterance {
    Ending ending;
    const char *stop_word; /* the provider's own, or NULL */
    const char *text;      /* may be NULL */
    int tool_call_count;
    const char *tool_name;      /* of the last call; this and the next may be NULL */
    const char *tool_arguments; /* JSON text */
    int64 input_tokens;         /* 0 when the provider does not say */
    int64 output_tokens;
} Utterance;

/* A wire format, which several providers may share. */
typedef struct Dialect {
    const char *(*endpoint)(const Model *model);
    const char *fixed_header; /* may be NULL */
    JNode *(*write)(const Prompt *prompt);
    Utterance (*read)(JValue reply);
} Dialect;

struct Provider {
    const char *name;
    const Dialect *dialect;
    const char *key_header; /* up to the key */
    const char *base_path;  /* for a URL that has no path */
    bool is_openai;         /* knows store and max_completion_tokens */
    bool names_no_tool;     /* tool_choice must be a string */
};

extern const Dialect chat_completions_dialect;
extern const Dialect anthropic_dialect;
extern const Dialect gemini_dialect;

extern const Provider *provider_of(const Model *model);
extern const char *provider_url(const Model *model);

extern bool model_refuses(const Model *model, const char *parameter);

/* Appends the prompt's turns as {"role", "content"}. */
extern JNode *append_turns(JNode *messages, const Prompt *prompt);

/* Adds a block of text to what was said. */
extern void utterance_add_text(Utterance *utterance, const char *text);

/* Whether a word, which may be NULL, is in a list that spaces divide. */
extern bool word_is_among(const char *word, const char *list);
