/* A link is a rule in the making: a place, a slot, and the evidence for and against. */
#pragma once

#include "mapping/fit.h"

struct Link {
    Place *place;
    Slot *slot;         /* NULL sets the key aside */
    const char *origin; /* where the place would end up without the link */
    Comparison names;
    Fit fit;
    Overlap overlap;
    double score;
    bool exact;   /* the key is its slot's, but for case and separators */
    bool wrapper; /* the place is an envelope around the slot's fields */
    bool by_title;
    bool names_witness;
    Peculiarity values_witness;
    bool model_witness;
    List *vetoes; /* char * */
};

/* Compares the paths of a source and a target. False when a rule cannot lead from one to the other.
 */
extern bool link_compare(Overlay *overlay, Place *place, Slot *slot, Link *link);

/* The slot or the nearest one above it whose key says what it holds; NULL for the record itself. */
extern const Slot *slot_named(Overlay *overlay, const Slot *slot);

/* The name of the object that a slot is: its key, its array's key, or its title. May be NULL. */
extern const KeyName *slot_subject(Overlay *overlay, const Slot *slot);

/* Sets the fit, and for containers the overlap. */
extern void link_fit(Overlay *overlay, Link *link);

/* What about its values points to its slot, whether or not another slot has the same. */
extern Peculiarity link_peculiarity(Overlay *overlay, const Link *link);

/* Whether the profile has seen the link's source in payloads that were accepted as they were. */
extern bool link_is_habitual(Overlay *overlay, const Link *link);

/* Whether a person rejected or revoked the rule, however it was spelt. */
extern bool link_is_banned(Overlay *overlay, const Link *link);

/* Adds a copy of a fitting link to the overlay, and weighs its evidence. NULL if it is banned. */
extern Link *link_commit(Overlay *overlay, const Link *candidate);

/* Notes a link that is not offered, with the reason. */
extern void link_withhold(Overlay *overlay, const Link *candidate, const char *reason);

extern void link_veto(Link *link, const char *reason);

/* Same words, a lossless conversion and no veto. */
extern bool link_is_certain(const Overlay *overlay, const Link *link);

/* Where rules send a path: the deepest one wins. Sets *deepest to it; both are NULL without one. */
extern const char *rules_destination(const List *rules, const char *path, const Rule **deepest);

/* evidence.c: finds the witnesses and the vetoes that concern this link alone. */
extern void link_weigh(Overlay *overlay, Link *link);
/* Whether the names are near synonyms, and the values show that they are the same thing. */
extern bool link_is_akin(const Link *link);
extern const char *describe_opposition(const Comparison *names);

/* cross_check.c: the vetoes that depend on the other links, and on what is left over. */
extern void overlay_cross_check(Overlay *overlay);
extern bool overlay_has_instructions(const Overlay *overlay);

/* align.c: links whatever has the same words. Returns whether it found anything. */
extern bool overlay_align(Overlay *overlay);

/* envelope.c: links one object that only wraps its parent's fields. */
extern bool overlay_open_envelope(Overlay *overlay);
/* subject.c: finds a word that most of the record's keys have gained or lost, such as product_. */
extern void overlay_find_subject(Overlay *overlay);

/* envelope.c: marks the absent objects whose fields now stand in their parent. */
extern void overlay_find_dissolved(Overlay *overlay);

typedef enum Boldness {
    LINK_SAME_MEANING,
    LINK_GUESSES,
    LINK_NEEDED_GUESSES /* only for fields without which a payload is invalid */
} Boldness;

/* assign.c: one best assignment of the remaining sources to the lacking slots. */
extern void overlay_assign(Overlay *overlay, Boldness boldness);

/* opinion.c: adds the model's rules for what is still open, and later weighs its word on each link.
 */
extern void overlay_adopt_opinion(Overlay *overlay, const Opinion *opinion);
extern void overlay_weigh_opinion(Overlay *overlay, const Opinion *opinion);
