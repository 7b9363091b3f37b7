/* Tries values in slots, as they are and through lossless conversions. */
#include "compat.h"

#include "mapping/fit.h"
#include "mapping/value_form.h"
#include "miscadmin.h"

constexpr int MAX_OVERLAP_PAIRS = 4096;

/* Sets *result to what would fill the slot, and *converted if the conversion made it. */
static bool
fills(Overlay *overlay, const Shape *shape, const Conversion *conversion, JValue value,
      JValue *result, bool *converted)
{
    Converted outcome = conversion_apply(conversion, value, shape, result);

    if (outcome == CONVERT_DONE &&
        (shape_accepts(shape, *result) ||
         (jvalue_is_container(*result) && (shape->types & shape_type_of(*result)) &&
          structure_overlap(overlay->matcher, *result, shape).share >= 0.5))) {
        *converted = true;
        return true;
    }
    *result = value;
    if (jvalue_is_container(value))
        return (shape->types & shape_type_of(value)) != 0;
    return outcome != CONVERT_REFUSED && shape_accepts(shape, value);
}

static Likeness
median_likeness(const int *counts)
{
    int total = 0;

    for (Likeness likeness = LIKENESS_FOREIGN; likeness <= LIKENESS_TYPICAL; likeness++)
        total += counts[likeness];
    for (int below = 0, likeness = LIKENESS_FOREIGN; total > 0; likeness++)
        if ((below += counts[likeness]) * 2 >= total)
            return (Likeness) likeness;
    return LIKENESS_UNKNOWN;
}

Fit
fit_through(Overlay *overlay, const Place *place, const Slot *slot, const char *convert)
{
    const char *problem;
    Fit fit = {.conversion = conversion_parse(convert, &problem), .example = place_example(place)};
    const FieldProfile *field = nullptr;
    int likenesses[LIKENESS_TYPICAL + 1] = {};
    bool converted = false;
    int filled = 0;
    int with_places = 0;
    int with_other_prefix = 0;

    if (!fit.conversion)
        return (Fit){};
    for (int i = 0; i < place->sighting_count; i++) {
        JValue value = place->sightings[i].value;
        JValue result = value;
        bool fits = false;
        ListCell *cell;

        CHECK_FOR_INTERRUPTS();
        /* A null among values says nothing against the rule; its row is judged on its own. */
        if (value.type == J_NULL && place->types != TYPE_NULL)
            continue;
        foreach (cell, slot->shapes)
            fits = fits || fills(overlay, lfirst(cell), fit.conversion, value, &result, &converted);
        if (!fits)
            return (Fit){};
        if (filled++ == 0) {
            field = profile_of_path(overlay->matcher->knowledge.profile, slot->path);
            fit.example = result;
        }
        likenesses[profile_likeness(field, result)]++;
        with_places += value_has_places(result);
        with_other_prefix += profile_has_other_prefix(field, result);
    }
    if (!converted && !conversion_is_none(fit.conversion))
        return (Fit){};
    fit.convert = convert;
    fit.likeness = median_likeness(likenesses);
    fit.lacks_places = with_places == 0 && profile_expects_places(field);
    fit.other_prefix = with_other_prefix * 2 > filled;
    return fit;
}

Fit
fit_lossless(Overlay *overlay, const Place *place, const Slot *slot)
{
    static const struct {
        const char *convert;
        uint32 from;
        uint32 to;
    } ways[] = {
        {"none", TYPE_ANY, TYPE_ANY},
        {"case", TYPE_STRING, TYPE_STRING},
        {"number", TYPE_STRING, TYPE_NUMBER},
        {"boolean", TYPE_STRING, TYPE_BOOLEAN},
        {"string", TYPE_NUMBER | TYPE_BOOLEAN, TYPE_STRING},
        {"json", TYPE_STRING, TYPE_ARRAY | TYPE_OBJECT},
        {"unwrap", TYPE_ARRAY, TYPE_ANY & ~TYPE_ARRAY},
        {"wrap", TYPE_ANY & ~TYPE_ARRAY, TYPE_ARRAY},
        {"unwrap|case", TYPE_ARRAY, TYPE_STRING},
        {"unwrap|number", TYPE_ARRAY, TYPE_NUMBER},
        {"unwrap|boolean", TYPE_ARRAY, TYPE_BOOLEAN},
        {"case|wrap", TYPE_STRING, TYPE_ARRAY},
        {"number|wrap", TYPE_STRING, TYPE_ARRAY},
    };
    uint32 types = slot_types(slot);

    for (size_t i = 0; i < lengthof(ways); i++) {
        if (!(place->types & ways[i].from) || !(types & ways[i].to))
            continue;

        Fit fit = fit_through(overlay, place, slot, ways[i].convert);

        if (fit.convert &&
            !(ways[i].to == TYPE_ARRAY && string_has_list_marks(place_example(place))))
            return fit;
    }
    return (Fit){};
}

/* Flags and other short words stand in too many enums. */
static bool
is_telling_enum(const Shape *shape)
{
    static const char *const common[] = {"yes", "no", "true", "false", "on", "off"};

    if (shape->allowed_count == 0 || shape->allowed[0].type != J_STRING ||
        shape->allowed[0].length < 2)
        return false;
    for (size_t i = 0; i < lengthof(common); i++)
        if (shape->allowed[0].length == strlen(common[i]) &&
            pg_strncasecmp(shape->allowed[0].data, common[i], strlen(common[i])) == 0)
            return false;
    return true;
}

bool
field_has_peculiarity(const Shape *shape, const FieldProfile *field)
{
    return is_telling_enum(shape) || pattern_prefix(shape->pattern).length > 0 ||
           (field && field->statistics[STAT_PREFIX_LOW] > 0 &&
            field->statistics[STAT_PREFIX_HIGH] > 0);
}

Peculiarity
value_peculiarity(const Shape *shape, const FieldProfile *field, JValue value)
{
    if (value.type != J_STRING)
        return PECULIAR_NOT;
    if (is_telling_enum(shape))
        return shape_accepts(shape, value) ? PECULIAR_ENUM : PECULIAR_NOT;
    if (pattern_prefix(shape->pattern).length > 0 && string_form(value) != FORM_URL)
        return shape_accepts(shape, value) ? PECULIAR_PATTERN : PECULIAR_NOT;
    return profile_shares_prefix(field, value) && shape_accepts(shape, value) ? PECULIAR_PREFIX
                                                                              : PECULIAR_NOT;
}

static double
best_counterpart(Matcher *matcher, JValue key, const Shape *shape, bool *same)
{
    const KeyName *name = matcher_name(matcher, key);
    double best = 0;

    for (int i = 0; i < shape->field_count && !*same; i++) {
        Comparison names = names_compare(name, matcher_name(matcher, shape->fields[i].name));

        *same = names.kinship == KIN_SAME;
        if (names.kinship != KIN_OPPOSED)
            best = Max(best, names.kinship >= KIN_MEANING ? 1 : names.similarity);
    }
    return best;
}

Overlap
structure_overlap(Matcher *matcher, JValue value, const Shape *shape)
{
    Overlap overlap = {};

    if (value.type == J_ARRAY && (shape->types & TYPE_ARRAY)) {
        shape = shape_of_item(shape_for(shape, value), 0);
        value = jvalue_item(value, 0);
    }
    if (value.type != J_OBJECT || jvalue_count(value) == 0)
        return overlap;
    shape = shape_for(shape, value);

    bool affordable = (uint64) jvalue_count(value) * shape->field_count <= MAX_OVERLAP_PAIRS;
    JCursor cursor = jcursor_open(value);
    uint32 required = 0;

    for (int i = 0; i < shape->field_count; i++)
        required += shape->fields[i].required;
    for (JValue key, member; jcursor_next_member(&cursor, &key, &member);) {
        bool same = shape_find_field(shape, key) >= 0;

        CHECK_FOR_INTERRUPTS();
        if (same)
            overlap.share += 1;
        else if (affordable)
            overlap.share += best_counterpart(matcher, key, shape, &same);
        overlap.same += same;
    }
    overlap.share /= Max(jvalue_count(value), required);
    return overlap;
}
