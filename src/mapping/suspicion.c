/* Judges whether a key that the schema does not name may be an absent field under a new name. */
#include "compat.h"

#include "common/hashfn.h"
#include "json/compare.h"
#include "mapping/fit.h"
#include "mapping/path.h"
#include "mapping/value_form.h"
#include "miscadmin.h"
#include "utils/memutils.h"

constexpr int MAX_LEADS = 24;
constexpr int MAX_LEAD_DEPTH = 4;
constexpr int MAX_NESTED_FIELDS = 400;
constexpr int MAX_FIELDS_COMPARED = 100; /* in wider objects, names must share their content */
constexpr int MAX_INNER_KEYS = 40;
constexpr int MAX_INNER_DEPTH = 2;
constexpr double MIN_RELATED_SIMILARITY = 0.55;

typedef enum Ground {
    GROUND_NONE,
    GROUND_HABIT,    /* the field used to arrive, and this key is new */
    GROUND_PECULIAR, /* a value may turn out to be peculiar to the field */
    GROUND_RELATED,  /* the names are related */
    GROUND_MEANING,  /* they mean the same */
    GROUND_SAME
} Ground;

/* A field that the stray may stand for, whenever the field is absent. */
typedef struct Lead {
    JValue path[MAX_LEAD_DEPTH];
    int depth;
    bool from_root; /* else from the stray's parent */
    bool for_inner; /* it concerns a key inside the stray */
    Ground ground;
    const Shape *shape;
    const FieldProfile *field;
} Lead;

/* What follows from a stray's key alone. */
typedef struct Dossier {
    bool is_instruction;
    int64 profiled; /* the profile's size when this was worked out */
    int lead_count;
    Lead leads[FLEXIBLE_ARRAY_MEMBER];
} Dossier;

/* A field that strays are compared with. */
typedef struct Entry {
    Lead lead; /* with the ground that it has whatever the stray's name */
    Label label;
    const char *path;
} Entry;

/* The fields that a stray in one object may stand for. All that object's strays share it. */
typedef struct Catalog {
    int64 profiled;
    Surroundings surroundings;
    List *entries;
    int nested_count; /* of those that are not the object's own */
} Catalog;

typedef struct Inquiry {
    Matcher *matcher;
    const Catalog *catalog;
    const char *path;
    bool is_new;
    List *labels; /* the stray's key, then the paths to the keys inside it */
    Lead leads[MAX_LEADS];
    int lead_count;
} Inquiry;

/* When there are too many, the weakest makes room. */
static void
add_lead(Inquiry *inquiry, const Lead *lead)
{
    Lead *weakest = inquiry->leads;

    if (inquiry->lead_count < MAX_LEADS) {
        inquiry->leads[inquiry->lead_count++] = *lead;
        return;
    }
    for (int i = 1; i < MAX_LEADS; i++)
        if (inquiry->leads[i].ground < weakest->ground)
            weakest = &inquiry->leads[i];
    if (weakest->ground < lead->ground)
        *weakest = *lead;
}

static void
add_labels(Inquiry *inquiry, Label label, JValue key, JValue value)
{
    label.segments[label.count++] = matcher_name(inquiry->matcher, key);
    inquiry->labels =
        lappend(inquiry->labels, memcpy(palloc(sizeof(Label)), &label, sizeof(Label)));
    if (value.type != J_OBJECT || label.count > MAX_INNER_DEPTH)
        return;

    JCursor cursor = jcursor_open(value);

    for (JValue inner, member; list_length(inquiry->labels) < MAX_INNER_KEYS &&
                               jcursor_next_member(&cursor, &inner, &member);)
        if (!key_is_data(inner))
            add_labels(inquiry, label, inner, member);
}

static bool
find_ground_in_names(const Inquiry *inquiry, const Label *from, const Label *to, bool beside,
                     Ground *ground)
{
    Comparison names = labels_compare(from, to, inquiry->catalog->surroundings);
    const KeyName *leaf = from->segments[from->count - 1];

    if (names.kinship >= KIN_MEANING) {
        *ground = names.kinship == KIN_SAME && !names.cut ? GROUND_SAME : GROUND_MEANING;
        return true;
    }
    if (names.kinship == KIN_OPPOSED || (names.extra_roles & ROLE_RELATIVE))
        return false;
    if (beside && from->count == 1
            ? names.similarity < MIN_RELATED_SIMILARITY
            : name_is_all(leaf, ROLE_GENERIC) ||
                  names_compare(leaf, to->segments[to->count - 1]).kinship < KIN_MEANING)
        return false;
    *ground = GROUND_RELATED;
    return true;
}

static void
examine_field(Inquiry *inquiry, const Entry *entry)
{
    const KeyName *name = entry->label.segments[entry->label.count - 1];
    bool beside = !entry->lead.from_root && entry->lead.depth == 1;
    bool thorough =
        beside && list_length(inquiry->catalog->entries) - inquiry->catalog->nested_count <=
                      MAX_FIELDS_COMPARED;
    Ground ground = inquiry->is_new ? entry->lead.ground : GROUND_NONE;
    bool for_inner = false;
    ListCell *cell;

    foreach (cell, inquiry->labels) {
        const Label *label = lfirst(cell);

        if ((thorough || names_may_agree(label->segments[label->count - 1], name)) &&
            find_ground_in_names(inquiry, label, &entry->label, beside, &ground)) {
            for_inner = foreach_current_index(cell) > 0;
            break;
        }
    }
    /* A habitual extra arrived beside the field, so it is something else. */
    if (ground == GROUND_NONE ||
        (!inquiry->is_new &&
         profile_arrived_beside(inquiry->matcher->knowledge.profile, inquiry->path, entry->path)))
        return;

    Lead lead = entry->lead;

    lead.ground = ground;
    lead.for_inner = for_inner;
    add_lead(inquiry, &lead);
}

static Ground
ground_in_values(const Profile *profile, const Entry *entry, const char *parent_path, bool required)
{
    const Lead *lead = &entry->lead;

    if (lead->from_root || lead->depth > 1 || (required && !(lead->shape->types & TYPE_NULL)))
        return GROUND_NONE;
    if (profile_usually_filled(profile, parent_path, entry->path))
        return GROUND_HABIT;
    return field_has_peculiarity(lead->shape, lead->field) ? GROUND_PECULIAR : GROUND_NONE;
}

/* Adds the fields of the object that an entry stands for. */
static void
list_fields(Matcher *matcher, Catalog *catalog, const Entry *object)
{
    const Profile *profile = matcher->knowledge.profile;
    const Shape *shape = object->lead.shape;
    bool nested = object->lead.from_root || object->lead.depth > 0;

    for (int i = 0; i < shape->field_count; i++) {
        if (nested && catalog->nested_count >= MAX_NESTED_FIELDS)
            return;

        Entry *entry = memcpy(palloc(sizeof(Entry)), object, sizeof(Entry));

        CHECK_FOR_INTERRUPTS();
        entry->path = path_append(object->path, shape->fields[i].name);
        entry->label.segments[entry->label.count++] = matcher_name(matcher, shape->fields[i].name);
        entry->lead.path[entry->lead.depth++] = shape->fields[i].name;
        entry->lead.shape = shape_of_field(shape, i);
        entry->lead.field = profile_of_path(profile, entry->path);
        entry->lead.ground =
            ground_in_values(profile, entry, object->path, shape->fields[i].required);
        catalog->entries = lappend(catalog->entries, entry);
        catalog->nested_count += nested;
    }
}

static const KeyName *
parent_name(Matcher *matcher, const Stray *stray)
{
    Path path;

    if (!path_parse(stray->parent_path, &path))
        return nullptr;
    while (path.depth > 0 && segment_is_wildcard(path.segments[path.depth - 1]))
        path.depth--;
    return path.depth > 0 ? matcher_name(matcher, path.segments[path.depth - 1])
                          : matcher_title(matcher, stray->parent_shape);
}

static bool
is_stale(const Matcher *matcher, int64 profiled)
{
    return profile_payloads(matcher->knowledge.profile) > profiled + profiled / 4;
}

static const Catalog *
find_catalog(Matcher *matcher, JValue payload, const Stray *stray)
{
    uint64 scope = (uintptr_t) stray->parent_shape;
    Catalog *catalog = key_map_get(matcher->catalogs, scope, jvalue_cstring(stray->parent_path));

    if (catalog && !is_stale(matcher, catalog->profiled))
        return catalog;

    Surroundings surroundings = {{parent_name(matcher, stray), nullptr}};
    const Shape *root = shape_for(shape_root(matcher->knowledge.schema), payload);
    MemoryContext caller = MemoryContextSwitchTo(matcher->memo);
    const char *path = pstrdup(stray->parent_path);

    catalog = palloc(sizeof(Catalog));
    *catalog = (Catalog){.profiled = profile_payloads(matcher->knowledge.profile),
                         .surroundings = surroundings};
    list_fields(matcher, catalog, &(Entry){.lead = {.shape = stray->parent_shape}, .path = path});
    /* No rule leads out of an array. */
    if (path[0] != '\0' && !strstr(path, "/*"))
        list_fields(matcher, catalog,
                    &(Entry){.lead = {.shape = root, .from_root = true}, .path = ""});
    /* The list grows on the way, so that near fields go before deep ones. */
    for (int i = 0; i < list_length(catalog->entries); i++) {
        const Entry *entry = list_nth(catalog->entries, i);

        if (entry->lead.depth < MAX_LEAD_DEPTH && strcmp(entry->path, path) != 0)
            list_fields(matcher, catalog, entry);
    }
    key_map_put(matcher->catalogs, scope, jvalue_cstring(path), catalog);
    matcher->memo_entries += 1 + list_length(catalog->entries) / 2;
    MemoryContextSwitchTo(caller);
    return catalog;
}

static Dossier *
compile_dossier(Matcher *matcher, JValue payload, const Stray *stray)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal stray", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    const Profile *profile = matcher->knowledge.profile;
    Inquiry inquiry = {.matcher = matcher,
                       .catalog = find_catalog(matcher, payload, stray),
                       .path = path_append(stray->parent_path, stray->key)};
    ListCell *cell;

    inquiry.is_new = !profile_of_path(profile, inquiry.path);
    add_labels(&inquiry, (Label){}, stray->key, stray->value);
    foreach (cell, inquiry.catalog->entries) {
        CHECK_FOR_INTERRUPTS();
        examine_field(&inquiry, lfirst(cell));
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);

    size_t leads_size = sizeof(Lead) * inquiry.lead_count;
    Dossier *dossier = MemoryContextAlloc(matcher->memo, offsetof(Dossier, leads) + leads_size);

    dossier->is_instruction = reads_as_instruction(stray->key);
    dossier->profiled = profile_payloads(profile);
    dossier->lead_count = inquiry.lead_count;
    memcpy(dossier->leads, inquiry.leads, leads_size);
    matcher->memo_entries += 1 + inquiry.lead_count / 4 + (int) (stray->key.length / 256);
    return dossier;
}

/* An object's keys lie in one run of bytes, before its values. */
static uint32
hash_inner_keys(JValue value, int depth)
{
    if (value.type != J_OBJECT)
        return 0;

    JCursor cursor = jcursor_open(value);
    uint32 hash = hash_bytes((const unsigned char *) cursor.base, (int) cursor.value_offset);

    for (JValue key, member;
         depth < MAX_INNER_DEPTH && jcursor_next_member(&cursor, &key, &member);)
        hash = hash_combine(hash + key.length, hash_inner_keys(member, depth + 1));
    return hash;
}

static const Dossier *
find_dossier(Matcher *matcher, JValue payload, const Stray *stray)
{
    /* All that a dossier is made from, so that no verdict depends on which row came first. */
    uint64 scope =
        (uintptr_t) stray->parent_shape + ((uint64) hash_inner_keys(stray->value, 1) << 32);

    if (stray->parent_path[0] != '\0')
        scope = hash_combine64(
            scope, (uintptr_t) shape_for(shape_root(matcher->knowledge.schema), payload));
    for (const char *at = stray->parent_path; *at; at++)
        scope = scope * 31 + (unsigned char) *at;

    Dossier *dossier = key_map_get(matcher->strays, scope, stray->key);

    if (likely(dossier && !is_stale(matcher, dossier->profiled)))
        return dossier;

    /* Keys that are data would each be remembered once and never met again. */
    static const Dossier nothing = {};
    static const Dossier instruction = {.is_instruction = true};

    if (key_is_data(stray->key))
        return reads_as_instruction(stray->key) ? &instruction : &nothing;

    JValue key = stray->key;

    key.data = memcpy(MemoryContextAlloc(matcher->memo, key.length), key.data, key.length);
    dossier = compile_dossier(matcher, payload, stray);
    key_map_put(matcher->strays, scope, key, dossier);
    return dossier;
}

/* Whether the field takes the value, or would after a change of type that loses nothing. */
static bool
could_hold(const Shape *shape, JValue value)
{
    if (jvalue_is_container(value))
        return (shape->types & shape_type_of(value)) != 0;
    if (shape_accepts(shape, value))
        return true;
    return value.type == J_STRING && (shape->types & TYPE_NUMBER) &&
           (string_form(value) & (FORM_DIGITS | FORM_DECIMAL));
}

static bool
is_lacking(JValue value)
{
    return value.type == J_ABSENT || value.type == J_NULL;
}

/* The old and the new key with different values are a conflict, and neither is spare. */
static bool
is_conflict(const Lead *lead, JValue field, const Stray *stray)
{
    /* A key that may stay may also hold the same in another form: a user, and a list of users. */
    return lead->ground == GROUND_SAME && !lead->for_inner && !lead->from_root &&
           !is_lacking(field) && !jvalue_equal(field, stray->value) &&
           (stray->parent_shape->closed ||
            (lead->depth == 1 && value_kind(field) == value_kind(stray->value)));
}

static JValue
field_value(const Lead *lead, JValue payload, const Stray *stray)
{
    JValue field = lead->from_root ? payload : stray->parent;

    for (int i = 0; i < lead->depth; i++)
        field = jvalue_member(field, lead->path[i]);
    return field;
}

static bool
may_fill(const Lead *lead, JValue value)
{
    if (lead->for_inner || lead->ground >= GROUND_MEANING)
        return true;
    if (lead->ground == GROUND_RELATED)
        return could_hold(lead->shape, value) || value.type == J_STRING ||
               (value.type == J_NUMBER &&
                (lead->shape->format || (lead->shape->types & TYPE_NUMBER)));
    if (lead->ground == GROUND_HABIT)
        return could_hold(lead->shape, value) &&
               profile_likeness(lead->field, value) > LIKENESS_FOREIGN;
    return value_peculiarity(lead->shape, lead->field, value) != PECULIAR_NOT;
}

static bool
fits_lacking_neighbor(const Stray *stray)
{
    const Shape *shape = stray->parent_shape;
    JCursor cursor = jcursor_open(stray->parent);
    JValue key = JVALUE_ABSENT;
    JValue value = JVALUE_ABSENT;
    bool more = jcursor_next_member(&cursor, &key, &value);

    /* Fields and members are in the same order. */
    for (int i = 0; i < shape->field_count; i++) {
        int order = 1;

        while (more && (order = jkey_compare(key, shape->fields[i].name)) < 0)
            more = jcursor_next_member(&cursor, &key, &value);
        if ((order != 0 || value.type == J_NULL) &&
            could_hold(shape_of_field(shape, i), stray->value))
            return true;
    }
    return false;
}

static bool
holds_instruction(JValue value, int depth)
{
    if (!jvalue_is_container(value))
        return reads_as_instruction(value);

    JCursor cursor = jcursor_open(value);
    JValue key = JVALUE_ABSENT;
    JValue member;

    while (depth < MAX_INNER_DEPTH && cursor.index < MAX_INNER_KEYS &&
           (value.type == J_ARRAY ? jcursor_next_item(&cursor, &member)
                                  : jcursor_next_member(&cursor, &key, &member)))
        if (reads_as_instruction(key) || holds_instruction(member, depth + 1))
            return true;
    return false;
}

Suspicion
stray_judge(Matcher *matcher, JValue payload, const Stray *stray)
{
    const Dossier *dossier = find_dossier(matcher, payload, stray);
    bool forbidden = stray->parent_shape->closed;
    bool suspect = false;
    bool conflicts = false;

    if (dossier->is_instruction)
        return STRAY_INSTRUCTION;
    /* A null loses nothing, wherever it belongs. */
    if (stray->value.type == J_NULL)
        return STRAY_UNRELATED;
    for (int i = 0; i < dossier->lead_count && !suspect; i++) {
        const Lead *lead = &dossier->leads[i];
        JValue field = field_value(lead, payload, stray);

        suspect = is_lacking(field) && may_fill(lead, stray->value);
        conflicts |= is_conflict(lead, field, stray);
    }
    suspect = suspect || (forbidden && (conflicts || fits_lacking_neighbor(stray)));
    /* Text in a key that may stay, and that nothing is made of, is nobody's instruction. */
    if ((suspect || forbidden) && holds_instruction(stray->value, 0))
        return STRAY_INSTRUCTION;
    return suspect ? STRAY_SUSPECT : conflicts ? STRAY_RIVAL : STRAY_UNRELATED;
}

char *
matcher_contested_field(Matcher *matcher, JValue payload, const Stray *stray)
{
    const Dossier *dossier = find_dossier(matcher, payload, stray);

    for (const Lead *lead = dossier->leads; lead < dossier->leads + dossier->lead_count; lead++) {
        if (!is_conflict(lead, field_value(lead, payload, stray), stray))
            continue;

        char *path = pstrdup(stray->parent_path);

        for (int i = 0; i < lead->depth; i++)
            path = path_append(path, lead->path[i]);
        return path;
    }
    return nullptr;
}
