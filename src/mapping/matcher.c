/* The matcher's memory, and its entry points for loads. */
#include "compat.h"

#include "mapping/link.h"
#include "miscadmin.h"
#include "stated_limits.h"
#include "utils/memutils.h"

constexpr int MAX_MEMO_ENTRIES = 40000;
constexpr int MAX_TITLE_WORDS = 2;

static void
clear_memo(Matcher *matcher)
{
    MemoryContextReset(matcher->memo);

    MemoryContext caller = MemoryContextSwitchTo(matcher->memo);

    matcher->names = key_map_create(64);
    matcher->catalogs = key_map_create(8);
    matcher->strays = key_map_create(16);
    matcher->memo_entries = 0;
    MemoryContextSwitchTo(caller);
}

Matcher *
matcher_create(const Knowledge *knowledge)
{
    Matcher *matcher = palloc(sizeof(Matcher));

    matcher->knowledge = *knowledge;
    matcher->memo =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal matcher", ALLOCSET_START_SMALL_SIZES);
    clear_memo(matcher);
    return matcher;
}

void
matcher_trim_memo(Matcher *matcher)
{
    if (unlikely(matcher->memo_entries > MAX_MEMO_ENTRIES))
        clear_memo(matcher);
}

const KeyName *
matcher_name(Matcher *matcher, JValue key)
{
    KeyName *name = key_map_get(matcher->names, 0, key);

    if (name)
        return name;

    /* Reading leaves many times the name's size behind as waste. */
    static MemoryContext reading;

    CHECK_FOR_INTERRUPTS();
    if (!reading)
        reading = AllocSetContextCreate(TopMemoryContext, "selfheal name", ALLOCSET_DEFAULT_SIZES);

    MemoryContext caller = MemoryContextSwitchTo(reading);
    const KeyName *read = name_read(matcher->knowledge.dictionary, key);

    MemoryContextSwitchTo(matcher->memo);
    name = name_copy(read);
    MemoryContextReset(reading);
    key_map_put(matcher->names, 0,
                jvalue_string(memcpy(palloc(key.length), key.data, key.length), key.length), name);
    matcher->memo_entries += 1 + (int) (key.length / 256);
    MemoryContextSwitchTo(caller);
    return name;
}

const KeyName *
matcher_title(Matcher *matcher, const Shape *shape)
{
    const KeyName *title =
        shape->title ? matcher_name(matcher, jvalue_cstring(shape->title)) : nullptr;

    return title && title->words.count <= MAX_TITLE_WORDS ? title : nullptr;
}

Suspicion
matcher_judge_stray(Matcher *matcher, JValue payload, const Stray *stray)
{
    matcher_trim_memo(matcher);
    return stray_judge(matcher, payload, stray);
}

/* A rule under a move that is in doubt is in doubt too. */
static bool
is_certain_throughout(const Overlay *overlay, const Place *place)
{
    for (; place; place = place->parent)
        if (place->link && !link_is_certain(overlay, place->link))
            return false;
    return true;
}

List *
matcher_certain_rules(Matcher *matcher, JValue payload, const char **limit)
{
    if (matcher->knowledge.risk == RISK_HIGH)
        return NIL;
    matcher_trim_memo(matcher);

    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal overlay", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    Overlay *overlay = overlay_create(matcher, list_make1(&payload), true);
    List *rules = NIL;
    ListCell *cell;

    overlay_align(overlay);
    overlay_cross_check(overlay);
    if (overlay->overflowed)
        *limit = overlay->stray_count > MAX_STRAY_KEYS_MATCHED
                     ? STRAY_KEYS_LIMIT
                     : "distinct paths (" CppAsString2(MAX_PATHS_MATCHED) ")";
    MemoryContextSwitchTo(caller);
    foreach (cell, overlay->links) {
        const Link *link = lfirst(cell);

        if (is_certain_throughout(overlay, link->place))
            rules = lappend(rules, rule_make(pstrdup(link->place->path), pstrdup(link->slot->path),
                                             pstrdup(link->fit.convert)));
    }
    MemoryContextDelete(scratch);
    return rules;
}
