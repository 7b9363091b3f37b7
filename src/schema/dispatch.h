/* Rules out the branches of a union by type, keys and discriminator, without evaluating them. */
#pragma once

#include "schema/node.h"

/* What every value that a branch accepts has in common. Keys and tags are hashed to one bit. */
typedef struct Sieve {
    uint64 required_keys;
    uint64 possible_keys;
    uint64 tags;
    List *tag_nodes; /* those that list the discriminator's values; NIL if it may be anything */
} Sieve;

typedef struct Dispatch {
    int count;
    uint8 *types;     /* of each branch */
    uint32 contested; /* the TypeBits that several branches take */
    Sieve *sieves;    /* made when an object first has several branches to choose from */
    JValue discriminator;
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
extern bool sieve_lists_tag(const Sieve *sieve, JValue tag);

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
    *candidates = (Candidates){
        .dispatch = dispatch_of(schema, choice), .type = type_bit_of(value), .tag = JVALUE_ABSENT};
    if (candidates->type & candidates->dispatch->contested & TYPE_OBJECT)
        candidates_sift(candidates, schema, choice, value);
}

/* The next branch's place in the union, or -1. */
static inline int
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
                (candidates->tag_bit != 0 && sieve->tag_nodes != NIL &&
                 !sieve_lists_tag(sieve, candidates->tag)))
                continue;
        }
        candidates->next = branch + 1;
        return branch;
    }
    return -1;
}
