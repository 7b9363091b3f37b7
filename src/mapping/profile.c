/* Learns what each path usually holds, as counts and bit sets that add up in any order. */
#include "compat.h"

#include "common/hashfn.h"
#include "json/build.h"
#include "json/decimal.h"
#include "mapping/key_map.h"
#include "mapping/path.h"
#include "mapping/profile.h"
#include "mapping/value_form.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

constexpr int MAX_PROFILE_PATHS = 4000;
constexpr int MAX_PROFILE_STRAYS =
    1000; /* so that strays never crowd out the schema's own fields */
constexpr int MAX_PROFILE_PATH_BYTES = 500;
constexpr int MAX_ITEMS_OBSERVED = 20;
constexpr int MAX_STRAY_DEPTH = 4;

constexpr int PREFIX_HASH_MAX = 4095;
/* Fewer observations make no habit, and fewer than FIRM ones leave room for chance. */
constexpr int HABIT_OBSERVATIONS = 3;
constexpr int FIRM_OBSERVATIONS = 30;
constexpr int SCALE_OBSERVATIONS = 8;

#define FREE_FORMS (FORM_CODE | FORM_WORD | FORM_TEXT)
#define NUMERIC_FORMS (FORM_DIGITS | FORM_DECIMAL)

struct Profile {
    MemoryContext context;
    KeyMap *by_path;
    KeyMap *by_parent; /* spares building a path for each value */
    List *fields;
    const FieldProfile *root; /* NULL until there is a payload */
    int stray_count;
};

typedef enum Merge {
    MERGE_SUM,
    MERGE_UNION,
    MERGE_GREATEST
} Merge;

static const struct {
    const char *name;
    Merge merge;
} statistics[STAT_COUNT] = {
    [STAT_SEEN] = {"seen", MERGE_SUM},
    [STAT_FILLED] = {"filled", MERGE_SUM},
    [STAT_STRAY] = {"stray", MERGE_SUM},
    [STAT_PLACES] = {"with_places", MERGE_SUM},
    [STAT_TYPES] = {"types", MERGE_UNION},
    [STAT_FORMS] = {"forms", MERGE_UNION},
    [STAT_MAGNITUDES] = {"magnitudes", MERGE_UNION},
    [STAT_OUTLINES] = {"outlines", MERGE_UNION},
    [STAT_PREFIX_HIGH] = {"prefix_high", MERGE_GREATEST},
    [STAT_PREFIX_LOW] = {"prefix_low", MERGE_GREATEST},
};

Profile *
profile_create(void)
{
    Profile *profile = palloc0(sizeof(Profile));

    profile->context = CurrentMemoryContext;
    profile->by_path = key_map_create(16);
    profile->by_parent = key_map_create(16);
    return profile;
}

static void
merge(FieldProfile *field, Statistic statistic, uint64 value)
{
    uint64 *total = &field->statistics[statistic];

    if (statistics[statistic].merge == MERGE_SUM)
        *total = Min(*total + value, (uint64) PG_INT64_MAX);
    else if (statistics[statistic].merge == MERGE_UNION)
        *total |= value;
    else
        *total = Max(*total, value);
}

/* NULL when the profile is full. */
static FieldProfile *
enter_path(Profile *profile, JValue path)
{
    FieldProfile *field = key_map_get(profile->by_path, 0, path);

    if (field || list_length(profile->fields) >= MAX_PROFILE_PATHS)
        return field;

    MemoryContext caller = MemoryContextSwitchTo(profile->context);

    field = palloc0(sizeof(FieldProfile));
    field->path = jvalue_to_cstring(path);
    profile->fields = lappend(profile->fields, field);
    if (path.length == 0)
        profile->root = field;
    key_map_put(profile->by_path, 0, jvalue_cstring(field->path), field);
    MemoryContextSwitchTo(caller);
    return field;
}

static FieldProfile *
enter_child(Profile *profile, const FieldProfile *parent, JValue segment, bool stray)
{
    bool wildcard = segment_is_wildcard(segment);
    uint64 scope = (uintptr_t) parent + wildcard;
    JValue key = wildcard ? jvalue_cstring("") : segment;
    FieldProfile *field = key_map_get(profile->by_parent, scope, key);

    if (field || strlen(parent->path) + key.length > MAX_PROFILE_PATH_BYTES ||
        (stray && (profile->stray_count >= MAX_PROFILE_STRAYS || key_is_data(key) ||
                   reads_as_instruction(key))))
        return field;

    char *path = path_append(parent->path, segment);

    field = enter_path(profile, jvalue_cstring(path));
    pfree(path);
    if (field) {
        key.data = memcpy(MemoryContextAlloc(profile->context, key.length), key.data, key.length);
        key_map_put(profile->by_parent, scope, key, field);
        profile->stray_count += stray;
    }
    return field;
}

/* 0 for a string without a prefix. */
static uint64
prefix_hash(JValue string)
{
    uint32 length = string_prefix_length(string);

    if (length == 0)
        return 0;
    return 1 + hash_bytes((const unsigned char *) string.data, (int) length) % PREFIX_HASH_MAX;
}

static uint64
outline_bit(JValue string)
{
    return UINT64CONST(1) << (string_outline_hash(string) >> 16) % 63;
}

static void
observe_value(FieldProfile *field, JValue value)
{
    int magnitude = value_magnitude(value);

    merge(field, STAT_SEEN, 1);
    merge(field, STAT_FILLED, value.type != J_NULL);
    merge(field, STAT_TYPES, shape_type_of(value));
    merge(field, STAT_PLACES, value_has_places(value));
    if (magnitude >= 0)
        merge(field, STAT_MAGNITUDES, UINT64CONST(1) << magnitude);
    if (value.type == J_STRING && value.length > 0) {
        uint64 prefix = prefix_hash(value);

        merge(field, STAT_FORMS, string_form(value));
        merge(field, STAT_OUTLINES, outline_bit(value));
        merge(field, STAT_PREFIX_HIGH, prefix);
        merge(field, STAT_PREFIX_LOW, PREFIX_HASH_MAX - prefix);
    }
}

/* The shape is NULL under a stray key, and stray_depth counts the levels since. */
static void
observe(Profile *profile, FieldProfile *field, const Shape *shape, JValue value, int stray_depth)
{
    JValue key;
    JValue member;

    if (!field)
        return;
    observe_value(field, value);
    merge(field, STAT_STRAY, !shape);
    if (!jvalue_is_container(value) || stray_depth >= MAX_STRAY_DEPTH)
        return;
    check_stack_depth();
    shape = shape ? shape_for(shape, value) : nullptr;

    JCursor cursor = jcursor_open(value);

    if (value.type == J_ARRAY) {
        FieldProfile *item = enter_child(profile, field, SEGMENT_WILDCARD, !shape);

        while (cursor.index < MAX_ITEMS_OBSERVED && jcursor_next_item(&cursor, &member))
            observe(profile, item, shape ? shape_of_item(shape, cursor.index - 1) : nullptr, member,
                    stray_depth + !shape);
        return;
    }
    for (int entries = 0; jcursor_next_member(&cursor, &key, &member);) {
        int index = shape ? shape_find_field(shape, key) : -1;
        const Shape *entry = shape && index < 0 ? shape_of_map_entry(shape, key) : nullptr;

        CHECK_FOR_INTERRUPTS();
        if (index >= 0)
            observe(profile, enter_child(profile, field, key, false), shape_of_field(shape, index),
                    member, 0);
        else if (entry && entries++ < MAX_ITEMS_OBSERVED)
            observe(profile, enter_child(profile, field, SEGMENT_WILDCARD, false), entry, member,
                    0);
        else if (!entry && (!shape || shape->field_count > 0))
            observe(profile, enter_child(profile, field, key, true), nullptr, member,
                    stray_depth + 1);
    }
}

void
profile_observe(Profile *profile, const Shape *root, JValue accepted)
{
    observe(profile, enter_path(profile, jvalue_cstring("")), root, accepted, 0);
}

void
profile_add(Profile *profile, JValue stored)
{
    JValue path;
    JValue entry;

    if (stored.type != J_OBJECT)
        return;
    for (JCursor cursor = jcursor_open(stored); jcursor_next_member(&cursor, &path, &entry);) {
        FieldProfile *field = entry.type == J_OBJECT ? enter_path(profile, path) : nullptr;

        for (Statistic statistic = 0; field && statistic < STAT_COUNT; statistic++) {
            JValue number = jvalue_get(entry, statistics[statistic].name);

            if (number.type != J_NUMBER || decimal_from(number).sign <= 0)
                continue;

            char *digits = decimal_to_cstring(number);

            merge(field, statistic, (uint64) strtoi64(digits, nullptr, 10));
            pfree(digits);
        }
    }
}

Jsonb *
profile_to_jsonb(const Profile *profile)
{
    JNode *stored = jnode_object();
    ListCell *cell;

    foreach (cell, profile->fields) {
        const FieldProfile *field = lfirst(cell);
        JNode *entry = jnode_object();

        for (Statistic statistic = 0; statistic < STAT_COUNT; statistic++)
            if (field->statistics[statistic] != 0)
                jnode_put(entry, statistics[statistic].name,
                          jnode_integer((int64) field->statistics[statistic]));
        jnode_add(stored, (JMember){.key = jvalue_cstring(field->path), .node = entry});
    }
    jnode_sort(stored);
    return jnode_to_jsonb(stored);
}

const FieldProfile *
profile_of_path(const Profile *profile, const char *path)
{
    return profile ? key_map_get(profile->by_path, 0, jvalue_cstring(path)) : nullptr;
}

int64
profile_payloads(const Profile *profile)
{
    return profile && profile->root ? (int64) profile->root->statistics[STAT_SEEN] : 0;
}

bool
profile_usually_filled(const Profile *profile, const char *parent_path, const char *path)
{
    const FieldProfile *parent = profile_of_path(profile, parent_path);
    const FieldProfile *field = profile_of_path(profile, path);

    return parent && field && field->statistics[STAT_FILLED] >= HABIT_OBSERVATIONS &&
           (double) field->statistics[STAT_FILLED] >=
               0.9 * (double) parent->statistics[STAT_FILLED];
}

bool
profile_arrived_beside(const Profile *profile, const char *key_path, const char *field_path)
{
    const FieldProfile *key = profile_of_path(profile, key_path);
    const FieldProfile *field = profile_of_path(profile, field_path);
    uint32 shared = 0;

    if (!key || !field || field->statistics[STAT_FILLED] == 0)
        return false;
    if (key->statistics[STAT_STRAY] > 0)
        return true;
    for (uint32 i = 0; key_path[i] != '\0' && key_path[i] == field_path[i]; i++)
        if (key_path[i] == '/')
            shared = i;

    /* A field of another version: the two met if there were too few objects to keep them apart. */
    const FieldProfile *parent = key_map_get(profile->by_path, 0, jvalue_string(key_path, shared));

    return parent && key->statistics[STAT_FILLED] + field->statistics[STAT_FILLED] >
                         parent->statistics[STAT_FILLED];
}

int
profile_magnitude_gap(const FieldProfile *field, JValue value)
{
    uint64 seen = field ? field->statistics[STAT_MAGNITUDES] : 0;
    int magnitude = value_magnitude(value);

    if (seen == 0 || magnitude < 0)
        return 0;
    for (int gap = 0; gap < MAGNITUDE_STEPS; gap++) {
        if (magnitude >= gap && (seen >> (magnitude - gap) & 1))
            return gap;
        if (magnitude + gap < MAGNITUDE_STEPS && (seen >> (magnitude + gap) & 1))
            return -gap;
    }
    return 0;
}

static Likeness
number_likeness(const FieldProfile *field, JValue value)
{
    int gap = profile_magnitude_gap(field, value);
    uint64 with_places = field->statistics[STAT_PLACES];
    uint64 filled = field->statistics[STAT_FILLED];
    int magnitude = value_magnitude(value);
    bool places = value_has_places(value);
    /* Cents for euros lose their decimal places and grow; euros for cents do the opposite. */
    bool grew = gap > 0 ? with_places > filled / 2
                        : gap == 0 && with_places == filled && magnitude >= MAGNITUDE_OF_ONE + 4;
    bool rescaled = places ? with_places == 0 && gap < 0 : grew;

    if (field->statistics[STAT_MAGNITUDES] == 0 || magnitude < 0)
        return LIKENESS_UNKNOWN;
    if (rescaled || abs(gap) > 3)
        return LIKENESS_FOREIGN;
    if (abs(gap) == 3)
        return LIKENESS_UNUSUAL;
    return gap == 0 && places == (with_places > 0) ? LIKENESS_TYPICAL : LIKENESS_PLAUSIBLE;
}

static bool
has_one_prefix(const FieldProfile *field)
{
    return field->statistics[STAT_PREFIX_HIGH] != 0 &&
           field->statistics[STAT_PREFIX_HIGH] + field->statistics[STAT_PREFIX_LOW] ==
               PREFIX_HASH_MAX;
}

bool
profile_shares_prefix(const FieldProfile *field, JValue value)
{
    return field && value.type == J_STRING &&
           field->statistics[STAT_FILLED] >= HABIT_OBSERVATIONS && has_one_prefix(field) &&
           field->statistics[STAT_PREFIX_HIGH] == prefix_hash(value);
}

bool
profile_has_other_prefix(const FieldProfile *field, JValue value)
{
    return field && value.type == J_STRING &&
           field->statistics[STAT_FILLED] >= HABIT_OBSERVATIONS && has_one_prefix(field) &&
           prefix_hash(value) != 0 && !profile_shares_prefix(field, value);
}

bool
profile_expects_places(const FieldProfile *field)
{
    return field && field->statistics[STAT_PLACES] >= SCALE_OBSERVATIONS &&
           field->statistics[STAT_PLACES] > field->statistics[STAT_SEEN] / 2;
}

static Likeness
string_likeness(const FieldProfile *field, JValue value)
{
    uint64 forms = field->statistics[STAT_FORMS];
    uint64 outlines = field->statistics[STAT_OUTLINES];
    Form form = string_form(value);
    Likeness broken_habit =
        field->statistics[STAT_FILLED] >= FIRM_OBSERVATIONS ? LIKENESS_FOREIGN : LIKENESS_UNUSUAL;

    if (forms == 0 || form == FORM_EMPTY)
        return LIKENESS_UNKNOWN;
    if (!(forms & form)) {
        /* A code is by chance all letters or all digits, and a name one word or two. */
        if ((form & FREE_FORMS) && (forms & FREE_FORMS))
            return (form | forms) & FORM_CODE ? LIKENESS_UNUSUAL : LIKENESS_UNKNOWN;
        if ((form & NUMERIC_FORMS) && (forms & NUMERIC_FORMS) &&
            number_likeness(field, value) == LIKENESS_FOREIGN)
            return LIKENESS_FOREIGN;
        if (!((form | forms) & ~(uint64) (NUMERIC_FORMS | FORM_FIGURES | FORM_CODE | FORM_PHONE)))
            return broken_habit;
        return LIKENESS_FOREIGN;
    }
    if (form == FORM_DECIMAL)
        return number_likeness(field, value);
    if (has_one_prefix(field) && !profile_shares_prefix(field, value))
        return broken_habit;
    if (outlines & outline_bit(value))
        return form & (FORM_WORD | FORM_TEXT) && pg_popcount64(outlines) > 1 ? LIKENESS_PLAUSIBLE
                                                                             : LIKENESS_TYPICAL;
    return pg_popcount64(outlines) == 1 && form != FORM_WORD ? LIKENESS_UNUSUAL
                                                             : LIKENESS_PLAUSIBLE;
}

Likeness
profile_likeness(const FieldProfile *field, JValue value)
{
    if (!field || field->statistics[STAT_FILLED] < HABIT_OBSERVATIONS)
        return LIKENESS_UNKNOWN;
    if (value.type == J_NUMBER)
        return number_likeness(field, value);
    return value.type == J_STRING ? string_likeness(field, value) : LIKENESS_UNKNOWN;
}
