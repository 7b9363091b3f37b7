/* What the parts of the matcher share. */
#pragma once

#include "mapping/key_map.h"
#include "mapping/name.h"
#include "mapping/profile.h"

struct Matcher {
    Knowledge knowledge;
    MemoryContext memo; /* holds the maps, and is emptied when they have grown too large */
    KeyMap *names;
    KeyMap *catalogs;
    KeyMap *strays;
    int memo_entries;
};

/* Makes room in the memo, which ends the life of every KeyName. Each entry point starts with this.
 */
extern void matcher_trim_memo(Matcher *matcher);

extern const KeyName *matcher_name(Matcher *matcher, JValue key);

/* The name that a short title gives to an object, or NULL. */
extern const KeyName *matcher_title(Matcher *matcher, const Shape *shape);

/* matcher_judge_stray(), for a caller that holds KeyNames. */
extern Suspicion stray_judge(Matcher *matcher, JValue payload, const Stray *stray);
