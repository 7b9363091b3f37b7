/*
 * The healer's insides, shared by its files: trying one set of rules on a payload (trial.c),
 * judging stray keys (stray.c), asking the matcher (discovery.c) and explaining (diagnosis.c).
 */
#pragma once

#include "mapping/apply.h"
#include "mapping/healer.h"
#include "mapping/key_map.h"
#include "mapping/survey.h"

struct Healer {
    HealerSetup setup;
    MemoryContext context;
    Matcher *matcher; /* made when first needed */

    List *rules; /* the active ones, then found ones that have proved themselves */
    RuleSet *ruleset;
    MemoryContext ruleset_context;

    KeyMap *found; /* by `from`, the rules that the matcher has given */
    int found_count;
    KeyMap *names_of_field; /* by `to`, the `from`s of unapproved rules; made when first needed */
    KeyMap *set_asides;     /* by `from`, active and new */
    KeyMap *named;          /* the paths of stray keys that symptoms may name */
    uint64 marks;           /* counts up, to tell the Spots met in one loop from the rest */
    uint32 times_spared;

    /* What only saves time, and is forgotten when it grows too large. */
    MemoryContext memo_context;
    Atlas *atlas;
    KeyMap *plans;
};

/* Where one set of rules takes a payload. */
typedef struct Trial {
    Application application;
    bool is_valid; /* of application.payload */
    Survey survey; /* of the same; empty when there was nothing to look for */
    /* For a trial that is accepted: what came out, forbidden keys set aside. Otherwise NULL. */
    const Jsonb *accepted;
    const Jsonb *surveyed; /* what a diagnosis must look at */
    const Finding *rival;  /* as in StrayCounts */
    bool is_doubted;
    Fault fault;
    const char *subject;
} Trial;

/* A payload as it arrived. */
typedef struct Arrived {
    const Jsonb *payload;
    Validity validity;
} Arrived;

/* Switches to the context for the waste of one payload, and returns the caller's. */
extern MemoryContext healer_begin(Healer *healer);
extern void healer_end(MemoryContext caller);
extern Matcher *healer_matcher(Healer *healer);
extern void healer_compile(Healer *healer);
/* Makes the atlas and the plans if need be. */
extern void healer_open_memo(Healer *healer);

extern void trial_run(Healer *healer, RuleSet *set, Arrived arrived, Trial *trial);

/* What a survey's stray keys come to. */
typedef struct StrayCounts {
    int blocking; /* forbidden, and not to be set aside */
    int doubtful; /* allowed, but may be an absent field */
    int to_set_aside;
    const Finding *rival;    /* an allowed key with a filled field's words and another value */
    const char *instruction; /* the path of an object with a key that reads as one */
} StrayCounts;

/* Marks those that are harmless: unrelated to any field, and allowed or free to be set aside. */
extern StrayCounts strays_judge(Healer *healer, JValue payload, Survey *survey);
/* Adds the rules that the survey's forbidden keys are reported under. */
extern void strays_report(Healer *healer, const Survey *survey, Application *application);
/* Where a stray is a filled field's other name and has another value, fails the trial so. */
extern void strays_name_conflict(Healer *healer, Trial *trial);
/* The stray key's spot, or PARENT/(any) for a key that is data or one name too many. */
extern Spot *stray_shown_as(Healer *healer, Spot *spot);
extern void strays_index_rules(Healer *healer);

/*
 * Looks for further rules. True when they lead to an accepted payload, which is then in *better.
 * A limit that stood in the way becomes the fault of a base that is not accepted.
 */
extern bool discover(Healer *healer, Arrived arrived, Trial *base, Trial *better);

/* Equal for surveys that give equal symptoms. */
extern uint64 symptoms_hash(Healer *healer, const Survey *survey);
