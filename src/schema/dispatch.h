/* Rules out the branches of a union by type, keys and discriminator, without evaluating them. */
#pragma once

#include "schema/node.h"

/* What every object that a branch accepts has in common. Keys are hashed to one bit. */
typedef struct Sieve {
    uint64 required_keys;
    uint64 possible_keys;
    bool lists_tags;
} Sieve;

/* Branches, by their places in the union, for a value that some of them may list. */
typedef struct Shortlists {
    NameTable by_string;
    NameTable by_digits; /* for numbers; all the other values share the empty name */
    List **listing;      /* for each name, the branches that list it */
    List **narrowed;     /* for a discriminator: by name, all the branches that may allow it */
    List *open;          /* those that list no values */
} Shortlists;

typedef struct Dispatch {
    int count;
    uint8 *types; /* of each branch */
    List *of_type[J_ABSENT];
    Shortlists *by_value[J_NUMBER + 1]; /* made when a string or a number first has several branches
                                           to choose from */

    Sieve *sieves; /* likewise for an object, with the rest */
    bool sifts;    /* their sieves may rule some out */
    JValue discriminator;
    Shortlists *by_tag;
} Dispatch;

/* Walks the branches that may accept a value. */
typedef struct Candidates {
    const List *branches;
    const List *later_branches;
    int next;
    const Sieve *sieves; /* NULL when the keys were not looked at */
    uint64 keys;
    JValue tag; /* the value's discriminator, or absent */
} Candidates;

extern void dispatch_create(Schema *schema, Choice *choice);
extern void candidates_for_object(Candidates *candidates, Schema *schema, Choice *choice,
                                  JValue object);
extern void candidates_for_scalar(Candidates *candidates, Schema *schema, Choice *choice,
                                  JValue scalar);

static inline const Dispatch *
dispatch_of(Schema *schema, Choice *choice)
{
    if (unlikely(choice->dispatch == nullptr))
        dispatch_create(schema, choice);
    return choice->dispatch;
}

static inline void
candidates_open(Candidates *candidates, Schema *schema, Choice *choice, JValue value)
{
    candidates->branches = dispatch_of(schema, choice)->of_type[value.type];
    candidates->later_branches = NIL;
    candidates->next = 0;
    candidates->sieves = nullptr;
    candidates->tag = JVALUE_ABSENT;
    if (value.type == J_OBJECT && list_length(candidates->branches) > 1)
        candidates_for_object(candidates, schema, choice, value);
    else if (value.type <= J_NUMBER && list_length(candidates->branches) > 2)
        candidates_for_scalar(candidates, schema, choice, value);
}

static pg_attribute_always_inline bool
passes_sieve(const Candidates *candidates, const Sieve *sieve)
{
    return ((sieve->required_keys & ~candidates->keys) |
            (candidates->keys & ~sieve->possible_keys)) == 0;
}

/* The next branch's place in the union, or -1. */
static pg_attribute_always_inline int
candidates_next(Candidates *candidates)
{
    for (;;) {
        while (candidates->next < list_length(candidates->branches)) {
            int branch = list_nth_int(candidates->branches, candidates->next++);

            if (candidates->sieves == nullptr ||
                passes_sieve(candidates, &candidates->sieves[branch]))
                return branch;
        }
        if (candidates->later_branches == NIL)
            return -1;
        candidates->branches = candidates->later_branches;
        candidates->later_branches = NIL;
        candidates->next = 0;
    }
}
