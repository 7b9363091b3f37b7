/* The capability matrix: the models that may be asked, and what each can do. */
#pragma once

#include "datatype/timestamp.h"
#include "json/value.h"
#include "nodes/pg_list.h"

/* The rungs of the ladder, from the top. */
typedef enum AskMode {
    MODE_STRICT,
    MODE_TOOL,
    MODE_JSON,
    MODE_COUNT
} AskMode;

/* A row of selfheal.llm_model. */
typedef struct Model {
    const char *name;
    int64 version;
    const char *provider;
    const char *provider_model;
    const char *url;
    const char *key_file; /* may be NULL */
    bool has_mode[MODE_COUNT];
    bool schema_in_prompt;
    JValue schema_subset;
    JValue parameters;
    List *refused_parameters;
    int64 context_tokens;
    int64 max_output_tokens;
    int timeout_ms;
    TimestampTz resume_at; /* 0 unless it is failing */
    const char *problem;   /* NULL unless it is failing */
} Model;

/* "strict", "tool" or "json". */
extern const char *mode_name(AskMode mode);

/* The enabled Models, in order of preference. */
extern List *models_enabled(void);

/* A model's newest version, enabled or not, or an error. */
extern Model *model_named(const char *name);

/* Stores what a probe found as a new version, which also ends an outage. */
extern void model_save_modes(const Model *model);
