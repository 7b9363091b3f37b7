/* Walks a payload beside its Shape. Paths are looked up only where something is found. */
#include "compat.h"

#include "common/hashfn.h"
#include "json/build.h"
#include "mapping/key_map.h"
#include "mapping/path.h"
#include "mapping/survey.h"
#include "miscadmin.h"
#include "stated_limits.h"

/*
 * Down to this depth a whole container is validated first, which clears most of a payload at the
 * validator's speed. Doing so at every depth would not be linear.
 */
constexpr int WHOLESALE_DEPTH = 8;
constexpr int USUAL_FINDINGS = 12;
constexpr int RECENT_LAYOUTS = 16;

struct Atlas {
    MemoryContext context;
    KeyMap *spots;
    Spot root;
    uint64 surveys;
};

/* The way from the root to the value at hand. */
typedef struct Trail {
    struct Trail *parent;
    JValue segment;
    int depth;
    Spot *spot; /* once it has been needed */
} Trail;

typedef struct Surveyor {
    Atlas *atlas;
    Survey survey;
    int capacity;
    int distinct_strays;
    uint64 faults_met; /* with repeats, and with forbidden keys */
    uint64 recent_layouts[RECENT_LAYOUTS];
} Surveyor;

static void survey_value(Surveyor *surveyor, Trail *trail, const Shape *shape, JValue value,
                         bool is_valid);

Atlas *
atlas_create(void)
{
    Atlas *atlas = palloc0(sizeof(Atlas));

    atlas->context = CurrentMemoryContext;
    atlas->spots = key_map_create(USUAL_FINDINGS);
    atlas->root.path = "";
    return atlas;
}

Spot *
atlas_child(Atlas *atlas, Spot *parent, JValue segment)
{
    bool is_wildcard = segment_is_wildcard(segment);
    uint64 scope = (uintptr_t) parent + is_wildcard;
    JValue key = is_wildcard ? jvalue_cstring("") : segment;
    Spot *spot = key_map_get(atlas->spots, scope, key);

    if (spot)
        return spot;

    MemoryContext caller = MemoryContextSwitchTo(atlas->context);

    spot = palloc0(sizeof(Spot));
    spot->parent = parent;
    spot->key = jvalue_string(jvalue_to_cstring(key), key.length);
    spot->path = path_append(parent->path, segment);
    spot->hash = hash_bytes_extended((const uint8 *) spot->path, (int) strlen(spot->path), 0);
    key_map_put(atlas->spots, scope, spot->key, spot);
    MemoryContextSwitchTo(caller);
    return spot;
}

static Spot *
trail_spot(Atlas *atlas, Trail *trail)
{
    if (!trail->spot)
        trail->spot = atlas_child(atlas, trail_spot(atlas, trail->parent), trail->segment);
    return trail->spot;
}

static void
add_finding(Surveyor *surveyor, Trail *trail, Finding finding)
{
    Survey *survey = &surveyor->survey;
    bool is_stray = finding.kind == FINDING_STRAY;

    finding.spot = trail_spot(surveyor->atlas, trail);
    surveyor->faults_met += !is_stray || finding_is_forbidden(&finding);

    bool is_new = finding.spot->found_in[finding.kind] != surveyor->atlas->surveys;

    finding.spot->found_in[finding.kind] = surveyor->atlas->surveys;
    if (!is_new && !is_stray)
        return;
    if (is_new && is_stray && ++surveyor->distinct_strays > MAX_STRAY_KEYS_MATCHED)
        survey->has_too_many_strays = true;
    if (survey->count == surveyor->capacity) {
        surveyor->capacity = Max(surveyor->capacity * 2, USUAL_FINDINGS);
        survey->findings =
            survey->findings ? repalloc_huge(survey->findings, surveyor->capacity * sizeof(Finding))
                             : palloc(surveyor->capacity * sizeof(Finding));
    }
    survey->findings[survey->count++] = finding;
    survey->fault_count += !is_stray;
}

/* Items that are filled in alike count once, so an array's length does not change the hash. */
static void
add_layout(Surveyor *surveyor, uint64 layout)
{
    uint64 *recent = &surveyor->recent_layouts[layout % RECENT_LAYOUTS];

    if (*recent != layout)
        surveyor->survey.layout += layout;
    *recent = layout;
}

static inline void
survey_child(Surveyor *surveyor, Trail *trail, JValue segment, const Shape *shape, JValue value,
             bool is_valid)
{
    Trail child = {trail, segment, trail->depth + 1, nullptr};

    survey_value(surveyor, &child, shape, value, is_valid);
}

static void
pass_absent_field(Surveyor *surveyor, Trail *trail, const Field *field)
{
    if (field->required)
        add_finding(surveyor, &(Trail){.parent = trail, .segment = field->name},
                    (Finding){.kind = FINDING_MISSING, .value = JVALUE_ABSENT});
}

static void
survey_object(Surveyor *surveyor, Trail *trail, const Shape *shape, JValue object, bool is_valid)
{
    JCursor cursor = jcursor_open(object);
    uint64 layout = (uintptr_t) shape;
    int next = 0;

    for (JValue key, value; jcursor_next_member(&cursor, &key, &value);) {
        int order = 1;

        while (next < shape->field_count &&
               (order = jkey_compare(shape->fields[next].name, key)) < 0) {
            if (!is_valid)
                pass_absent_field(surveyor, trail, &shape->fields[next]);
            next++;
        }
        if (order == 0) {
            if (value.type != J_NULL)
                layout = layout * 1000003 + next + 1;
            if (!is_valid || jvalue_is_container(value))
                survey_child(surveyor, trail, key, shape_of_field(shape, next), value, is_valid);
            next++;
            continue;
        }
        CHECK_FOR_INTERRUPTS();
        if (surveyor->survey.has_too_many_strays)
            return;

        const Shape *entry = shape_of_map_entry(shape, key);

        if (entry)
            survey_child(surveyor, trail, SEGMENT_WILDCARD, entry, value, is_valid);
        else if (shape->closed || shape->field_count > 0)
            add_finding(surveyor, &(Trail){.parent = trail, .segment = key},
                        (Finding){.kind = FINDING_STRAY,
                                  .value = value,
                                  .parent_shape = shape,
                                  .parent = object,
                                  .index = cursor.index - 1});
    }
    for (; !is_valid && next < shape->field_count; next++)
        pass_absent_field(surveyor, trail, &shape->fields[next]);
    add_layout(surveyor, hash_mix(layout, 0));
}

static void
survey_array(Surveyor *surveyor, Trail *trail, const Shape *shape, JValue array, bool is_valid)
{
    JCursor cursor = jcursor_open(array);
    Trail items = {trail, SEGMENT_WILDCARD, trail->depth + 1, nullptr};

    for (JValue item; jcursor_next_item(&cursor, &item) && !surveyor->survey.has_too_many_strays;) {
        CHECK_FOR_INTERRUPTS();
        if (!is_valid || jvalue_is_container(item))
            survey_value(surveyor, &items, shape_of_item(shape, cursor.index - 1), item, is_valid);
    }
}

static void
survey_value(Surveyor *surveyor, Trail *trail, const Shape *shape, JValue value, bool is_valid)
{
    Finding misfit = {.kind = FINDING_MISFIT, .value = value};

    if (!jvalue_is_container(value) || !(shape->types & shape_type_of(value))) {
        if (!is_valid && !shape_accepts(shape, value))
            add_finding(surveyor, trail, misfit);
        return;
    }
    if (trail->depth > MAX_PAYLOAD_DEPTH)
        return;
    check_stack_depth();

    bool is_judged = !is_valid && trail->depth <= WHOLESALE_DEPTH;
    uint64 faults_before = surveyor->faults_met;

    if (is_judged && trail->depth > 0)
        is_valid = shape_accepts(shape, value);
    if (value.type == J_OBJECT)
        survey_object(surveyor, trail, shape_for(shape, value), value, is_valid);
    else
        survey_array(surveyor, trail, shape_for(shape, value), value, is_valid);
    /* With nothing wrong inside, the container itself is at fault: too few items, for one. */
    if (is_judged && !is_valid && surveyor->faults_met == faults_before)
        add_finding(surveyor, trail, misfit);
}

Survey
survey_payload(Atlas *atlas, const Shape *root, JValue payload, bool is_valid)
{
    Surveyor surveyor = {.atlas = atlas};

    atlas->surveys++;
    survey_value(&surveyor, &(Trail){.spot = &atlas->root}, root, payload, is_valid);
    return surveyor.survey;
}

ValueClass
value_class(JValue value)
{
    static const ValueClass by_type[] = {[J_NUMBER] = CLASS_NUMBER, [J_FALSE] = CLASS_BOOLEAN,
                                         [J_TRUE] = CLASS_BOOLEAN,  [J_NULL] = CLASS_NULL,
                                         [J_ARRAY] = CLASS_ARRAY,   [J_OBJECT] = CLASS_OBJECT,
                                         [J_ABSENT] = CLASS_ABSENT};

    if (value.type != J_STRING)
        return by_type[value.type];

    int first = value.length > 0 ? value.data[0] : ' ';

    if (first == '-' || (first >= '0' && first <= '9'))
        return CLASS_DIGIT_TEXT;
    if (first == '{' || first == '[')
        return CLASS_JSON_TEXT;
    return first >= 'A' && first <= 'Z' ? CLASS_CAPITAL_TEXT : CLASS_OTHER_TEXT;
}

static const Finding *
next_forbidden(const Survey *survey, int *next)
{
    while (*next < survey->count && !finding_is_forbidden(&survey->findings[*next]))
        ++*next;
    return *next < survey->count ? &survey->findings[*next] : nullptr;
}

/* Goes the survey's own way, so the findings come up one after the other. */
static JNode *
drop_forbidden(const Survey *survey, int *next, JValue container)
{
    JNode *node = jnode_from(container);
    uint32 kept = 0;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    jnode_open(node);
    for (uint32 i = 0; i < node->count; i++) {
        JMember member = node->members[i];
        const Finding *finding = next_forbidden(survey, next);
        const char *parent = finding ? finding->parent.data : nullptr;

        if (parent && parent == container.data && finding->index == i) {
            ++*next;
            continue;
        }
        if (parent && parent >= member.value.data &&
            parent < member.value.data + member.value.length)
            member.node = drop_forbidden(survey, next, member.value);
        node->members[kept++] = member;
    }
    node->count = node->sorted_count = kept;
    return node;
}

Jsonb *
survey_drop_forbidden(const Survey *survey, JValue payload)
{
    int next = 0;

    return jnode_to_jsonb(drop_forbidden(survey, &next, payload));
}
