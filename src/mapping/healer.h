/*
 * Takes one payload from "as it arrived" to a verdict: validation, the active rules, then the
 * matcher where it is certain. It knows nothing of tables; its caller records the outcome.
 */
#pragma once

#include "mapping/matcher.h"

typedef struct Healer Healer;

/* Returns the name of the first business check that a valid payload fails, or NULL. */
typedef const char *(*BusinessCheck)(void *arg, const Jsonb *payload);

typedef struct HealerSetup {
    Knowledge knowledge;
    List *rules;         /* the active Rules, of every version of the schema, oldest first */
    BusinessCheck check; /* may be NULL */
    void *check_arg;
} HealerSetup;

typedef enum Verdict {
    VERDICT_CLEAN,
    VERDICT_REPAIRED,
    VERDICT_DOUBTED, /* accepted, repaired or not, with a stray key that may be an absent field */
    VERDICT_HELD
} Verdict;

/* What stood in a payload's way, beside what a survey of it finds. */
typedef enum Fault {
    FAULT_NONE,
    FAULT_UNCONVERTIBLE,
    FAULT_CONFLICT,
    FAULT_TWO_READINGS,
    FAULT_INSTRUCTION,
    FAULT_CHECK,
    FAULT_LIMIT
} Fault;

typedef struct Outcome {
    Verdict verdict;
    const Jsonb *payload; /* the accepted payload, the very input when unchanged; NULL if held */
    /* The rules that changed something, or would have. They live as long as the healer. */
    Rule **applied;
    int applied_count;
    /* Outcomes with equal signatures have equal verdicts, applied rules and diagnoses. */
    uint64 signature;
    /* The rest is the healer's own. */
    const Jsonb *attempt;
    const Jsonb *surveyed; /* the payload whose findings are the symptoms, or NULL */
    bool surveyed_is_valid;
    Fault fault;
    const char *subject; /* the path, check or limit that the fault is about */
} Outcome;

/* Why a payload is held or doubted. Keys that are themselves data stand as `*` throughout. */
typedef struct Diagnosis {
    const char *failure_class; /* structure, schema, meaning or trust */
    const char *cause;         /* a sentence or two with the first few paths, and no value */
    List *fields;              /* char *: the schema's paths that are at fault */
    /*
     * char *, sorted, distinct and bounded, with `*` for array indexes: "missing PATH",
     * "stray PATH", "misfit PATH", "conflict PATH", "check NAME" or "limit NAME". Only what the
     * active rules left unsolved. Held payloads are grouped into drifts by these.
     */
    List *symptoms;
} Diagnosis;

/* Allocates, now and later, in the context that is current now; deleting it frees everything. */
extern Healer *healer_create(const HealerSetup *setup);

/*
 * Rules that the matcher finds are kept by the healer with mapping_id 0; the caller may store
 * them and set their mapping_id. The outcome is allocated in the current context, and nothing
 * else is left there.
 */
extern void healer_run(Healer *healer, const Jsonb *payload, Outcome *outcome);

/* For a held or doubted outcome, while its payload lives. Callers keep it by signature. */
extern Diagnosis *healer_diagnose(Healer *healer, const Outcome *outcome);

/* The payload as far as the rules took it, whatever the verdict: what the worker's matcher sees. */
extern const Jsonb *healer_attempt(const Outcome *outcome);
