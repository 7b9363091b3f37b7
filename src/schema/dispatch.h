/* Rules out the branches of a union by type, keys and discriminator, without evaluating them. */
#pragma once

#include "schema/node.h"

/* What every value that a branch accepts has in common. Keys and tags are hashed to one bit. */
typedef struct Sieve {
    uint64 required_keys;
    uint64 possible_keys;
    uint64 tags;
    NameTable tag_strings; /* the discriminator's strings; no slots if it may be anything */
} Sieve;

typedef struct Dispatch {
    int count;
    uint8 *types; /* of each branch */

    Sieve *sieves; /* made when an object first has several branches to choose from */
    bool sifts;    /* several branches take objects, and their sieves may differ */
    JValue discriminator;
    NameEnds discriminator_ends;
} Dispatch;

/* Walks the branches that may accept a value. */
typedef struct Candidates {
    const Dispatch *dispatch;
    int next;
    uint32 type;
    bool sifting;
    uint64 keys;
    uint64 tag_bit;
    JValue tag; /* the value's discriminator, or absent */
} Candidates;

extern void dispatch_create(Schema *schema, Choice *choice);
extern void candidates_sift(Candidates *candidates, Schema *schema, Choice *choice, JValue object);

static inline const Dispatch *
dispatch_of(Schema *schema, Choice *choice)
{
    if (unlikely(choice->dispatch == NULL))
        dispatch_create(schema, choice);
    return choice->dispatch;
}

static inline void
candidates_open(Candidates *candidates, Schema *schema, Choice *choice, JValue value)
{
    candidates->dispatch = dispatch_of(schema, choice);
    candidates->next = 0;
    candidates->type = type_bit_of(value);
    candidates->sifting = false;
    candidates->tag = JVALUE_ABSENT;
    if (value.type == J_OBJECT && candidates->dispatch->sifts)
        candidates_sift(candidates, schema, choice, value);
}

/* The next branch's place in the union, or -1. */
static pg_attribute_always_inline int
candidates_next(Candidates *candidates)
{
    const Dispatch *dispatch = candidates->dispatch;

    for (int branch = candidates->next; branch < dispatch->count; branch++) {
        if (!(dispatch->types[branch] & candidates->type))
            continue;
        if (candidates->sifting) {
            const Sieve *sieve = &dispatch->sieves[branch];

            if (((sieve->required_keys & ~candidates->keys) |
                 (candidates->keys & ~sieve->possible_keys) |
                 (candidates->tag_bit & ~sieve->tags)) != 0 ||
                (candidates->tag.type == J_STRING && sieve->tag_strings.slots != NULL &&
                 name_table_find(&sieve->tag_strings, candidates->tag) < 0))
                continue;
        }
        candidates->next = branch + 1;
        return branch;
    }
    return -1;
}
