/* Chooses among the conversions that a person approves: scales, epochs, dates, decimal marks. */
#include "compat.h"

#include "json/compare.h"
#include "mapping/fit.h"
#include "mapping/value_form.h"

/* Steps of magnitude: seconds since 1970 lie from 10^8 to 10^10. */
#define EPOCH_FIRST_STEP (MAGNITUDE_OF_ONE + 16)
constexpr int EPOCH_STEPS = 4;
constexpr int STEPS_PER_THOUSAND = 6;

/* Names that are less alike do not justify changing a number. */
constexpr double MIN_SIMILARITY_TO_CONVERT = 0.45;

typedef struct Trial {
    Overlay *overlay;
    const Place *place;
    const Slot *slot;
    const Comparison *names;
    JValue example;
} Trial;

static Fit
attempt(const Trial *trial, const char *convert)
{
    return fit_through(trial->overlay, trial->place, trial->slot, convert);
}

/* The first of two equally likely fits wins. */
static Fit
likelier(Fit first, Fit second)
{
    return second.convert && (!first.convert || second.likeness > first.likeness) ? second : first;
}

static bool
reads_alike(const Trial *trial, Fit a, Fit b)
{
    const Shape *shape = linitial(trial->slot->shapes);

    for (int i = 0; i < trial->place->sighting_count; i++) {
        JValue first;
        JValue second;

        conversion_apply(a.conversion, trial->place->sightings[i].value, shape, &first);
        conversion_apply(b.conversion, trial->place->sightings[i].value, shape, &second);
        if (!jvalue_equal(first, second))
            return false;
    }
    return true;
}

static const KeyName *
slot_name(const Trial *trial)
{
    const Slot *slot = trial->slot;

    while (slot->parent && slot->scope == slot)
        slot = slot->parent;
    return matcher_name(trial->overlay->matcher, slot->parent ? slot->key : jvalue_cstring(""));
}

static bool
wants_moment(const Trial *trial)
{
    const Shape *shape = linitial(trial->slot->shapes);
    const FieldProfile *field =
        profile_of_path(trial->overlay->matcher->knowledge.profile, trial->slot->path);

    if (shape->format)
        return strncmp(shape->format, "date", 4) == 0;
    if (field && field->statistics[STAT_FORMS] != 0)
        return (field->statistics[STAT_FORMS] & (FORM_DATE | FORM_DATE_TIME)) != 0;
    return shape->pattern && (shape->types & TYPE_STRING) &&
           (shape_accepts(shape, jvalue_cstring("2020-01-31")) ||
            shape_accepts(shape, jvalue_cstring("2020-01-31T10:20:30Z"))) &&
           !shape_accepts(shape, jvalue_cstring("2020-013-1"));
}

static Fit
read_date_with_time(const Trial *trial, const char *time)
{
    /* With dots the day comes first, wherever they are used. */
    static const char *const dates[] = {
        "YYYY-MM-DD",       "YYYY/MM/DD",    "YYYY.MM.DD",    "YYYYMMDD",       "DD.MM.YYYY",
        "DD MON YYYY",      "DD-MON-YYYY",   "DD MONTH YYYY", "MON DD, YYYY",   "MONTH DD, YYYY",
        "MON DD YYYY",      "DD/MON/YYYY",   "DDMONYYYY",     "DD. MONTH YYYY", "DY, DD MON YYYY",
        "DY, MON DD, YYYY", "DY MON DD YYYY"};

    for (size_t i = 0; i < lengthof(dates); i++) {
        Fit fit = attempt(trial, psprintf("date:%s%s", dates[i], time));

        if (fit.convert)
            return fit;
    }
    for (const char *mark = "/-."; *mark; mark++) {
        Fit day_first = attempt(trial, psprintf("date:DD%cMM%cYYYY%s", *mark, *mark, time));
        Fit month_first = attempt(trial, psprintf("date:MM%cDD%cYYYY%s", *mark, *mark, time));

        if (day_first.convert && month_first.convert)
            return (Fit){.problem = "the dates can be read with the day or the month first"};
        if (day_first.convert || month_first.convert)
            return day_first.convert ? day_first : month_first;
    }
    return (Fit){};
}

static Fit
read_date(const Trial *trial)
{
    static const char *const times[] = {"",         " HH:MI:SS",     " HH:MI",      "THH:MI:SS",
                                        "THH:MI",   "THH:MI:SSTZ",   " HH:MI:SSTZ", " HH:MI:SS TZ",
                                        "THH:MITZ", " HH:MI:SS AM",  " HH:MI AM",   ", HH:MI:SS",
                                        ", HH:MI",  ", HH:MI:SS AM", "HHMISS",      "THHMISS",
                                        "THHMISSTZ"};

    for (size_t i = 0; i < lengthof(times); i++) {
        Fit fit = read_date_with_time(trial, times[i]);

        if (fit.convert || fit.problem)
            return fit;
    }
    Fit with_year_last = likelier(attempt(trial, "date:DY MON DD HH:MI:SS TZ YYYY"),
                                  attempt(trial, "date:DY MON DD HH:MI:SS YYYY"));

    if (with_year_last.convert)
        return with_year_last;
    if (trial->example.type == J_STRING && string_form(trial->example) == FORM_FIGURES)
        return (Fit){.problem =
                         "the dates have no one reading with a day, a month and a full year"};
    return (Fit){};
}

static Fit
read_moment(const Trial *trial)
{
    static const char *const epochs[] = {"epoch:s", "epoch:ms", "scale:-3|epoch:ms",
                                         "scale:-6|epoch:ms"};
    int step = value_magnitude(trial->example) - EPOCH_FIRST_STEP;

    if (step >= 0 && step % STEPS_PER_THOUSAND < EPOCH_STEPS &&
        step / STEPS_PER_THOUSAND < (int) lengthof(epochs))
        return attempt(trial, epochs[step / STEPS_PER_THOUSAND]);
    if (trial->example.type == J_STRING
            ? string_form(trial->example) & (FORM_WORD | FORM_EMAIL | FORM_UUID | FORM_URL)
            : step < -2)
        return (Fit){};
    return read_date(trial);
}

/* The one unit that the slot's description or title names. */
static const Unit *
described_unit(const Trial *trial)
{
    const Shape *shape = linitial(trial->slot->shapes);
    const char *text = shape->description ? shape->description : shape->title;
    const Unit *found = nullptr;

    if (!text)
        return nullptr;

    Words words =
        text_concepts(trial->overlay->matcher->knowledge.dictionary, jvalue_cstring(text));

    for (int i = 0; i < words.count; i++) {
        const Unit *unit = words.items[i].term->unit;

        if (!unit || strlen(unit->name) < 2 || strcmp(unit->family, "epoch") == 0)
            continue;
        if (found && found->family == unit->family && found->power != unit->power)
            return nullptr;
        found = found ? found : unit;
    }
    return found;
}

/* Most currencies have a hundred minor units; ISO 4217 lists the others. */
static int
minor_power(const Sighting *sighting)
{
    JValue currency = jvalue_get(sighting->parent, "currency");

    if (currency.type != J_STRING)
        currency = jvalue_get(sighting->payload, "currency");
    if (currency.type != J_STRING || currency.length != 3)
        return -2;

    const char *code = name_as_phrase(currency);

    if (strlen(code) == 3 &&
        strstr("bif clp djf gnf isk jpy kmf krw pyg rwf ugx vnd vuv xaf xof xpf", code))
        return 0;
    return strlen(code) == 3 && strstr("bhd iqd jod kwd lyd omr tnd", code) ? -3 : -2;
}

static int
power_of(const Trial *trial, const Unit *unit)
{
    return strcmp(unit->name, "minor") == 0 ? minor_power(trial->place->sightings) : unit->power;
}

/* One rule has one scale, which would make 15 yen of 1500. */
static bool
mixes_minor_units(const Trial *trial, Fit fit)
{
    const Sighting *sightings = trial->place->sightings;
    bool named = false;
    bool mixed = false;

    for (Side side = SIDE_FROM; side <= SIDE_TO; side++) {
        const Unit *unit = trial->names->unit[side];

        named |= unit && strcmp(unit->family, "money") == 0 && unit->power == -2;
    }
    if (!named && !(name_has_role(slot_name(trial), ROLE_MONEY) &&
                    (strstr(fit.convert, "scale:2") || strstr(fit.convert, "scale:-2"))))
        return false;
    for (int i = 1; i < trial->place->sighting_count; i++)
        mixed |= minor_power(&sightings[i]) != minor_power(sightings);
    return mixed;
}

/* The prefix is the conversion, if any, that reads the values as numbers. */
static Fit
attempt_scale(const Trial *trial, const char *prefix, Fit unscaled, int power)
{
    return power == 0 ? unscaled : attempt(trial, psprintf("%sscale:%d", prefix, power));
}

static Fit
read_scale(const Trial *trial, const char *prefix, Fit unscaled)
{
    static const int usual_powers[] = {-2, 2, -3, 3, -6, 6};
    const Unit *from = trial->names->unit[SIDE_FROM];
    const Unit *to = trial->names->unit[SIDE_TO];
    const KeyName *name = slot_name(trial);
    bool shares_unit = !to && name->words.items[name->words.count - 1].term->unit;

    if (!to && !shares_unit)
        to = described_unit(trial);
    if (from && to && from->family != to->family && strcmp(from->family, "epoch") != 0)
        return (Fit){.problem = psprintf("no conversion turns %s into %s", from->name, to->name)};
    if (from && to && from->family == to->family)
        return attempt_scale(trial, prefix, unscaled, power_of(trial, from) - power_of(trial, to));

    Fit best = unscaled;
    const Unit *unit = from ? from : to;

    /* Where one side names no unit, the family's base unit is the first thought. */
    if (unit) {
        int power = from ? power_of(trial, from) : -power_of(trial, to);
        Fit scaled = attempt_scale(trial, prefix, unscaled, power);
        bool whole_minor_units = !from && !value_has_places(trial->example);

        best = strcmp(unit->family, "money") == 0 && !whole_minor_units
                   ? likelier(scaled, unscaled)
                   : likelier(unscaled, scaled);
    }
    /* A new decimal mark and a new scale at once are too much to guess from a magnitude. */
    if (best.convert && (best.likeness >= (unit ? LIKENESS_UNKNOWN : LIKENESS_UNUSUAL) ||
                         strncmp(prefix, "decimal", strlen("decimal")) == 0))
        return best;

    bool money = unit ? strcmp(unit->family, "money") == 0 : name_has_role(name, ROLE_MONEY);
    bool time = name_has_role(name, ROLE_DURATION | ROLE_MOMENT);
    /* Nobody writes cents with decimal places, so such an amount is merely large. */
    bool in_major_units = money && !time && value_has_places(trial->example);

    for (size_t i = 0; i < lengthof(usual_powers); i++) {
        int size = abs(usual_powers[i]);

        if ((money && !time && size == 3) || (time && !money && size == 2) ||
            (in_major_units && usual_powers[i] < 0))
            continue;

        Fit scaled = attempt_scale(trial, prefix, unscaled, usual_powers[i]);

        if (scaled.likeness >= (money || time || unit ? LIKENESS_PLAUSIBLE : LIKENESS_TYPICAL))
            best = likelier(best, scaled);
    }
    return best;
}

static Fit
read_marked_number(const Trial *trial)
{
    Fit comma = read_scale(trial, "decimal:,|", attempt(trial, "decimal:,"));
    Fit dot = read_scale(trial, "decimal:.|", attempt(trial, "decimal:."));

    if (!comma.convert || !dot.convert || reads_alike(trial, comma, dot))
        return comma.convert && !dot.convert ? comma : dot;

    /* "1,234" has two readings, and only the profile can prefer one. */
    Fit plain_comma = attempt(trial, "decimal:,");
    Fit plain_dot = attempt(trial, "decimal:.");

    if (Min(plain_comma.likeness, plain_dot.likeness) == LIKENESS_FOREIGN &&
        Max(plain_comma.likeness, plain_dot.likeness) >= LIKENESS_PLAUSIBLE)
        return likelier(plain_comma, plain_dot);
    return (Fit){.problem = "the mark in the numbers may be decimal or may group thousands"};
}

static bool
has_comma(const Place *place)
{
    for (int i = 0; i < place->sighting_count; i++) {
        JValue value = place->sightings[i].value;

        if (value.type == J_STRING && memchr(value.data, ',', value.length))
            return true;
    }
    return false;
}

static bool
holds_numbers(const Trial *trial)
{
    const Shape *shape = linitial(trial->slot->shapes);
    const FieldProfile *field =
        profile_of_path(trial->overlay->matcher->knowledge.profile, trial->slot->path);

    return (slot_types(trial->slot) & TYPE_NUMBER) ||
           (field && (field->statistics[STAT_FORMS] & FORM_DECIMAL)) ||
           (shape->pattern && name_has_role(slot_name(trial), ROLE_MONEY));
}

static Fit
read_number(const Trial *trial, Fit lossless)
{
    if (trial->example.type == J_NUMBER)
        return read_scale(trial, "", lossless);

    Form form = string_form(trial->example);

    if (form & (FORM_DATE | FORM_DATE_TIME)) {
        const Unit *unit =
            trial->names->unit[SIDE_TO] ? trial->names->unit[SIDE_TO] : described_unit(trial);
        Fit seconds = attempt(trial, "to_epoch:s");
        Fit milliseconds = attempt(trial, "to_epoch:ms");

        return unit && unit->power == -3 ? likelier(milliseconds, seconds)
                                         : likelier(seconds, milliseconds);
    }
    if (!(form & (FORM_DIGITS | FORM_DECIMAL | FORM_FIGURES | FORM_PHONE)))
        return (Fit){};

    Fit plain = has_comma(trial->place) ? (Fit){} : read_scale(trial, "number|", lossless);

    return plain.convert || plain.problem ? plain : read_marked_number(trial);
}

Fit
fit_best(Overlay *overlay, const Place *place, const Slot *slot, const Comparison *names)
{
    Trial trial = {overlay, place, slot, names, place_example(place)};
    Fit lossless = fit_lossless(overlay, place, slot);
    bool convincing = lossless.convert && lossless.likeness > LIKENESS_FOREIGN;
    bool named_alike = names->similarity >= MIN_SIMILARITY_TO_CONVERT;
    Fit reading = {};

    /* Among values in the old style, the one that needs converting says what to try. */
    for (int i = 0; !lossless.convert && i < place->sighting_count; i++)
        if (place->sightings[i].value.type != J_NULL &&
            !slot_accepts(slot, place->sightings[i].value)) {
            trial.example = place->sightings[i].value;
            break;
        }
    if (jvalue_is_container(trial.example) || trial.example.type == J_NULL)
        return lossless;

    bool readable = trial.example.type == J_STRING || trial.example.type == J_NUMBER;

    if (readable && !convincing && wants_moment(&trial))
        reading = read_moment(&trial);
    else if (readable && named_alike && holds_numbers(&trial))
        reading = read_number(&trial, lossless);
    if (reading.convert && mixes_minor_units(&trial, reading))
        return (Fit){.problem = "the payloads' currencies have different minor units"};
    if (!reading.convert && !lossless.convert && named_alike) {
        const char *table = propose_enum_table(overlay->matcher, place, slot);

        if (table)
            return attempt(&trial, table);
    }
    return reading.convert || reading.problem ? reading : lossless;
}
