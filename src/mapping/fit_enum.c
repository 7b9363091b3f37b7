/* Proposes a table of enum values, for words that mean what one allowed value means. */
#include "compat.h"

#include "json/build.h"
#include "json/decimal.h"
#include "mapping/fit.h"

constexpr int MAX_ENUM_WORD_BYTES = 40;
constexpr int MAX_ENUM_VALUES = 300;
constexpr int MAX_INITIAL_BYTES = 4;
constexpr int MAX_ENDING_BYTES = 2;
constexpr double MIN_ENUM_SIMILARITY = 0.6;

static const JValue truths[] = {{"", 0, J_TRUE}, {"", 0, J_FALSE}};

/* The text by which a table knows a value, or JVALUE_ABSENT. */
static JValue
text_of(JValue value)
{
    if (value.type == J_TRUE || value.type == J_FALSE)
        return jvalue_cstring(value.type == J_TRUE ? "true" : "false");
    if (value.type == J_NUMBER)
        return jvalue_cstring(decimal_to_cstring(value));
    return value.type == J_STRING && value.length > 0 && value.length <= MAX_ENUM_WORD_BYTES
               ? value
               : JVALUE_ABSENT;
}

/* FT for full_time, even though ft is a word of its own. */
static bool
are_initials(const char *letters, const Words *words)
{
    for (int i = 0; i < words->count; i++)
        if (*letters++ != words->items[i].text[0])
            return false;
    return *letters == '\0';
}

static double
closeness(Matcher *matcher, JValue text, JValue allowed)
{
    JValue allowed_text = text_of(allowed);

    if (allowed_text.type == J_ABSENT || allowed.type == J_NUMBER)
        return 0;
    if (allowed.type != J_STRING && text.length == 1 && (*text.data == '0' || *text.data == '1'))
        return (*text.data == '1') == (allowed.type == J_TRUE);

    const KeyName *name = matcher_name(matcher, text);
    const KeyName *other = matcher_name(matcher, allowed_text);
    Comparison names = names_compare(name, other);

    if (names.kinship == KIN_SAME || (names.kinship == KIN_MEANING && !names.unit[SIDE_FROM]))
        return 1;
    /* partially_paid is not paid, and one code is not another that is spelt much like it. */
    if (name_has_role(name, ROLE_CURRENCY) || name->concepts.count > other->concepts.count + 1 ||
        (names.shares_word && !names.akin))
        return 0;
    if (text.length <= MAX_INITIAL_BYTES && strlen(other->spelling) > text.length + 1 &&
        pg_strncasecmp(text.data, other->spelling, text.length) == 0)
        return Max(MIN_ENUM_SIMILARITY, names.similarity);
    if (name->concepts.count == 1 && other->concepts.count == 1 &&
        terms_related(name->concepts.items[0].term, other->concepts.items[0].term))
        return Max(MIN_ENUM_SIMILARITY, names.similarity);
    if (text.length <= MAX_INITIAL_BYTES)
        return are_initials(name->spelling, &other->words) ? MIN_ENUM_SIMILARITY : 0;
    /* A table shows its words to reviewers, and a Goldberg is more likely a person than gold. */
    for (int i = 0; i < name->words.count; i++)
        if (!name->words.items[i].known && text.length > allowed_text.length + MAX_ENDING_BYTES)
            return 0;
    return names.kinship == KIN_OPPOSED ? 0 : names.similarity;
}

static const JValue *
find_meaning(Matcher *matcher, JValue text, const JValue *allowed, int count)
{
    const JValue *best = nullptr;
    double best_closeness = 0;
    bool tied = false;

    for (int i = 0; i < count; i++) {
        double current = closeness(matcher, text, allowed[i]);

        if (current < MIN_ENUM_SIMILARITY || current < best_closeness)
            continue;
        tied = current == best_closeness;
        best = &allowed[i];
        best_closeness = current;
    }
    return tied ? nullptr : best;
}

const char *
propose_enum_table(Matcher *matcher, const Place *place, const Slot *slot)
{
    const Shape *shape = linitial(slot->shapes);
    bool is_flag = (shape->types & ~TYPE_NULL) == TYPE_BOOLEAN;
    const JValue *allowed = is_flag ? truths : shape->allowed;
    int count = is_flag ? (int) lengthof(truths) : shape->allowed_count;
    JNode *table = jnode_object();

    if (count == 0 || count > MAX_ENUM_VALUES)
        return nullptr;
    for (int i = 0; i < place->sighting_count; i++) {
        JValue value = place->sightings[i].value;

        if (value.type == J_NULL || slot_accepts(slot, value))
            continue;

        JValue text = text_of(value);
        const JValue *meaning =
            text.type == J_STRING ? find_meaning(matcher, text, allowed, count) : nullptr;

        if (!meaning)
            return nullptr;
        jnode_set(table, text, jnode_from(*meaning));
    }

    Jsonb *document = jnode_to_jsonb(table);

    return psprintf("enum:%s", JsonbToCString(nullptr, &document->root, (int) VARSIZE(document)));
}
