/* Chooses what becomes of one value: which step moves it, and through which conversion. */
#include "compat.h"

#include "json/compare.h"
#include "mapping/value_form.h"
#include "mapping/walk.h"

/* Where several steps share a `from`, the best kind of result wins. */
typedef enum Merit {
    MERIT_NO_STEP,
    MERIT_SET_ASIDE,
    MERIT_MISFIT,      /* it moves, so that the fault is reported where it belongs */
    MERIT_OTHER_STYLE, /* it fits as it is, and the conversion is about other values */
    MERIT_REFUSED,
    MERIT_FITS
} Merit;

typedef struct Choice {
    Reading reading;
    Merit merit;
    bool is_tied;
} Choice;

/* Deeper rules may yet mend a container, so only its type counts. */
static bool
fits(const Shape *shape, JValue value)
{
    if (jvalue_is_container(value))
        return (shape->types & value_kind(value)) != 0;
    return shape_accepts(shape, value);
}

static bool
may_convert(const Step *step, JValue value, const Shape *target)
{
    return step->approved || !conversion_is_doubtful(step->conversion, value, target);
}

/* Applies the steps that keep the path `place` to a value that is there, or on its way there. */
static void
convert_in_place(Walk *walk, const Place *place, const Shape *shape, Reading *reading)
{
    JValue value = reading->value;
    bool fits_already = fits(shape, value);

    for (const Step *step = place->conversions; step; step = step->next) {
        JValue result;

        if (fits_already &&
            (step->lossless || !(conversion_input_types(step->conversion) & value_kind(value))))
            continue;
        if (!may_convert(step, value, shape) ||
            conversion_apply(step->conversion, value, shape, &result) != CONVERT_DONE ||
            !fits(shape, result) || jvalue_equal(result, reading->value))
            continue;
        if (fits_already || reading->conversion)
            walk_obstruct(walk, OBSTACLE_TWO_READINGS, place->text);
        else {
            reading->conversion = step;
            reading->value = result;
        }
    }
}

/* Finds where a moved value waits and what is expected of it. False if this payload has no such
 * place. */
static bool
find_target(Walk *walk, const Visit *visit, Reading *reading)
{
    const Step *step = reading->move;
    Frame *anchor = visit->frame;

    while (!anchor->destination || anchor->destination->depth > step->to->depth ||
           step->line[anchor->destination->depth] != anchor->destination)
        anchor = anchor->parent;

    int first = anchor->destination->depth + 1;
    const Shape *shape = first > step->to->depth ? anchor->expected : anchor->shape;

    reading->draft = anchor->draft;
    reading->is_required = true;
    for (int depth = Max(first, 2); shape && depth <= step->to->depth; depth++) {
        JValue segment = step->line[depth]->segment;

        if (depth > first)
            shape = walk_settle(walk, shape, reading->draft);
        if (segment_is_wildcard(segment)) {
            /* A value stays in its item; the array moves by a step of its own. */
            if (depth > first || anchor != visit->frame ||
                !segment_is_wildcard(step->from->segment))
                return false;
            shape = visit->shape;
            reading->draft = visit_draft(visit);
        } else {
            if (depth == first && anchor->value.type != J_OBJECT)
                return false;

            int field = shape_find_field(shape, segment);

            reading->is_required = field >= 0 && shape->fields[field].required;
            shape = field >= 0 ? shape_of_field(shape, field) : shape_of_map_entry(shape, segment);
            reading->draft = jvalue_member(reading->draft, segment);
        }
    }
    reading->anchor = anchor;
    reading->target = shape;
    return shape != nullptr;
}

/* Converts the value for its target. A lone plain move is not weighed, which saves a check. */
static Merit
weigh(Walk *walk, Reading *reading, bool has_rivals)
{
    const Step *step = reading->move;
    const Shape *target = reading->target;
    JValue result;

    if (step->converts && !(step->lossless && fits(target, reading->value)) &&
        may_convert(step, reading->value, target)) {
        Converted converted = conversion_apply(step->conversion, reading->value, target, &result);

        if (converted == CONVERT_DONE && fits(target, result)) {
            reading->value = result;
            if (!step->lossless)
                return MERIT_FITS;
            has_rivals = false;
        } else if (converted != CONVERT_DOES_NOT_APPLY && !step->lossless)
            return MERIT_REFUSED;
    }
    if (step->to->conversions)
        convert_in_place(walk, step->to, target, reading);
    if (has_rivals && !fits(target, reading->value))
        return MERIT_MISFIT;
    return step->lossless || reading->conversion ? MERIT_FITS : MERIT_OTHER_STYLE;
}

static void
consider(Walk *walk, const Visit *visit, const Step *step, bool has_rivals, Choice *best)
{
    Reading reading = {.move = step, .value = visit->value};

    if (step->to && !find_target(walk, visit, &reading))
        return;

    Merit merit = step->to ? weigh(walk, &reading, has_rivals) : MERIT_SET_ASIDE;

    if (merit > best->merit)
        *best = (Choice){reading, merit, false};
    else if (merit == best->merit && (merit == MERIT_FITS || merit == MERIT_OTHER_STYLE))
        best->is_tied |=
            step->to != best->reading.move->to || !jvalue_equal(reading.value, best->reading.value);
}

/* Whether the path means a place that the schema has, so that a rule for it is another version's.
 */
static bool
is_own_place(const Visit *visit, const Place *place)
{
    return visit->shape && place->parent == visit->frame->destination &&
           (visit->is_field || visit->key.type == J_ABSENT || segment_is_wildcard(place->segment));
}

static bool
has_unknown_key(const Shape *shape, JValue object)
{
    JCursor cursor = jcursor_open(object);

    for (JValue key, value; jcursor_next_member(&cursor, &key, &value);)
        if (shape_find_field(shape, key) < 0)
            return true;
    return false;
}

/* A field leaves its own place only when its value plainly belongs elsewhere. */
static bool
may_leave_own_place(const Visit *visit, const Step *step)
{
    JValue value = visit->value;
    bool wrong_type = !(visit->shape->types & value_kind(value));

    if (!step->to || value.type == J_NULL)
        return false;
    if (wrong_type)
        return step->nests || step->hoists || step->in_cycle || step->approved;
    if (step->nests && value.type == J_OBJECT) {
        JValue new_key = step->line[step->from->depth + 1]->segment;

        if (segment_is_wildcard(new_key) || jvalue_member(value, new_key).type != J_ABSENT ||
            !has_unknown_key(visit->shape, value))
            return false;
    } else if (!step->in_cycle)
        return false;
    return !shape_accepts(visit->shape, value);
}

/* A key that the schema allows is never set aside. */
static bool
may_be_set_aside(const Visit *visit)
{
    const Shape *container = visit->frame->shape;

    return !container || !(container->types & TYPE_OBJECT) || (container->closed && !visit->shape);
}

static Reading
conclude(Walk *walk, const Visit *visit, const Choice *best)
{
    if (best->is_tied || best->merit == MERIT_REFUSED)
        walk_obstruct(walk, best->is_tied ? OBSTACLE_TWO_READINGS : OBSTACLE_UNCONVERTIBLE,
                      best->reading.move->to->text);
    else if (best->merit != MERIT_NO_STEP)
        return best->reading;
    return (Reading){.value = visit->value};
}

static Reading
choose_among_steps(Walk *walk, const Visit *visit, bool *may_be_displaced)
{
    const Aliases *aliases = &visit->aliases;
    const Place *home = nullptr;
    Choice best = {.merit = MERIT_NO_STEP};

    for (int i = 0; i < aliases->count; i++) {
        const Place *place = aliases->places[i];

        if (visit->shape && place->parent == visit->frame->destination &&
            (place->conversions || (place->moves && !home)))
            home = place;
        if (!place->moves || is_own_place(visit, place))
            continue;
        for (const Step *step = place->moves; step; step = step->next)
            if (step->to || may_be_set_aside(visit))
                consider(walk, visit, step, aliases->count > 1 || place->moves->next, &best);
    }
    if (best.merit != MERIT_NO_STEP || !home)
        return conclude(walk, visit, &best);

    Reading staying = {.value = visit->value};

    if (home->conversions)
        convert_in_place(walk, home, visit->shape, &staying);
    if (!home->moves || !is_own_place(visit, home))
        return staying;
    for (const Step *step = home->moves; step && !staying.conversion; step = step->next)
        if (may_leave_own_place(visit, step))
            consider(walk, visit, step, true, &best);
    if (best.merit == MERIT_FITS || best.merit == MERIT_OTHER_STYLE)
        return conclude(walk, visit, &best);
    *may_be_displaced = visit->is_field;
    return staying;
}

Reading
reading_choose(Walk *walk, const Visit *visit, bool *may_be_displaced)
{
    const Place *place = visit->aliases.places[0];
    const Step *step = place->moves;

    *may_be_displaced = false;
    /* Most members are only passed through, or simply renamed. */
    if (visit->aliases.count == 1 && !place->conversions) {
        Reading reading = {.move = step, .value = visit->value};

        if (!step || (step->is_plain && !visit->shape && find_target(walk, visit, &reading)))
            return reading;
    }
    return choose_among_steps(walk, visit, may_be_displaced);
}

static bool
lands_on(const Arrival *arrival, const Visit *visit)
{
    if (arrival->is_hoist)
        return jvalue_member(jmember_value(&arrival->member), visit->key).type != J_ABSENT;
    return arrival->step->to->parent == visit->frame->destination &&
           jkey_compare(arrival->member.key, visit->key) == 0;
}

/* Two rules that were decided apart make a shift only where there is no other way to read them. */
static bool
displaces(Walk *walk, const Visit *visit, const Arrival *arrival, const Step *step)
{
    Reading reading = {.move = step};

    if (arrival->step->mapping_id == step->mapping_id)
        return true;
    if (!arrival->step->approved || !step->approved)
        return false;
    if (!step->to)
        return arrival->is_hoist;
    return step->in_cycle || (find_target(walk, visit, &reading) && reading.is_required);
}

Reading
reading_if_displaced(Walk *walk, const Visit *visit)
{
    Choice best = {.merit = MERIT_NO_STEP};

    for (const Arrival *arrival = visit->frame->arrivals; arrival; arrival = arrival->next) {
        if (!lands_on(arrival, visit))
            continue;
        for (int i = 0; i < visit->aliases.count; i++)
            for (const Step *step = visit->aliases.places[i]->moves; step; step = step->next)
                if (displaces(walk, visit, arrival, step))
                    consider(walk, visit, step, true, &best);
    }
    return conclude(walk, visit, &best);
}
