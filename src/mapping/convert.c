/* The closed list of conversions: reading their names, and applying them to one value. */
#include "compat.h"

#include "json/build.h"
#include "json/parse_chars.h"
#include "mapping/convert.h"
#include "mapping/moment.h"
#include "mapping/numeral.h"

constexpr int MAX_STAGES = 4;
constexpr int MAX_SCALE = 30;

typedef struct Stage Stage;

/* Replaces *value when it returns CONVERT_DONE. The value is not null. */
typedef Converted (*Converter)(const Stage *stage, JValue *value, const Shape *target);
/* Returns the problem with a conversion's argument, or NULL. */
typedef const char *(*ArgumentReader)(const char *argument, Stage *stage);

typedef struct Kind {
    const char *name;
    Converter convert;
    uint32 input_types;
    ArgumentReader read_argument; /* the lossless kinds are those without one */
} Kind;

struct Stage {
    const Kind *kind;
    int places; /* a scale's power of ten, or how far an epoch's unit is below seconds */
    char mark;
    const DatePattern *pattern;
    JValue table;
};

struct Conversion {
    Stage stages[MAX_STAGES];
    int count;
};

static Converted
done(JValue *value, JValue result)
{
    *value = result;
    return CONVERT_DONE;
}

/* Writes a numeral as the target wants it: an integer without a fraction of zeros, or a string. */
static Converted
done_with_numeral(JValue *value, char *numeral, const Shape *target)
{
    uint32 types = target ? target->types : TYPE_ANY;

    if ((types & (TYPE_NUMBER | TYPE_STRING)) == TYPE_STRING)
        return done(value, jvalue_cstring(numeral));
    return done(value, numeral_to_number(types & TYPE_FRACTION ? numeral : numeral_trim(numeral)));
}

/* A date is never given a time of day, but a time of day is cut where the target is a date. */
static Converted
done_with_moment(JValue *value, Moment moment, const Shape *target)
{
    bool wants_date = target && target->format && strcmp(target->format, "date") == 0;
    bool wants_time = target && target->format && strcmp(target->format, "date-time") == 0;

    if (moment.has_time && !wants_date) {
        JValue date_time = jvalue_cstring(moment_to_date_time(moment));

        if (!target || wants_time || shape_accepts(target, date_time))
            return done(value, date_time);
    }
    return wants_time ? CONVERT_REFUSED : done(value, jvalue_cstring(moment_to_date(moment)));
}

/* A number or a boolean as JSON writes it, or NULL. */
static const char *
scalar_text(JValue value)
{
    if (value.type == J_TRUE || value.type == J_FALSE)
        return value.type == J_TRUE ? "true" : "false";
    return value.type == J_NUMBER ? numeral_from_value(value) : nullptr;
}

static uint8
fold_byte(JValue string, uint32 index)
{
    uint8 byte = (uint8) string.data[index];
    bool is_latin_capital = index > 0 && (uint8) string.data[index - 1] == 0xC3 && byte <= 0x9E &&
                            byte != 0x97; /* À to Þ in UTF-8, without × */

    return is_latin_capital || (byte >= 'A' && byte <= 'Z') ? byte | 0x20 : byte;
}

static bool
equal_but_for_case(JValue a, JValue b)
{
    if (a.type != J_STRING || b.type != J_STRING || a.length != b.length)
        return false;
    for (uint32 i = 0; i < a.length; i++)
        if (fold_byte(a, i) != fold_byte(b, i))
            return false;
    return true;
}

JValue
json_in_string(JValue string)
{
    uint32 start = 0;

    if (string.type != J_STRING)
        return JVALUE_ABSENT;
    while (start < string.length && strchr(" \t\r\n", string.data[start]))
        start++;
    if (start == string.length || (string.data[start] != '{' && string.data[start] != '['))
        return JVALUE_ABSENT;

    ParseResult parsed;

    parse_document(string.data, string.length, (ParseOptions){}, &parsed);
    return parsed.value && parsed.fixes == 0 ? jvalue_root(parsed.value) : JVALUE_ABSENT;
}

JValue
json_to_string(JValue container)
{
    return jvalue_cstring(JsonbToCString(
        nullptr, (JsonbContainer *) unconstify(char *, container.data), (int) container.length));
}

static Converted
convert_number(const Stage *, JValue *value, const Shape *target)
{
    char *numeral = value->type == J_STRING ? numeral_from_value(*value) : nullptr;

    if (!numeral)
        return CONVERT_DOES_NOT_APPLY;
    return done_with_numeral(value, numeral,
                             target && target->types & TYPE_NUMBER ? target : nullptr);
}

static Converted
convert_string(const Stage *, JValue *value, const Shape *)
{
    const char *text = scalar_text(*value);

    return text ? done(value, jvalue_cstring(text)) : CONVERT_DOES_NOT_APPLY;
}

static Converted
convert_boolean(const Stage *, JValue *value, const Shape *)
{
    bool truth = equal_but_for_case(*value, jvalue_cstring("true"));

    if (!truth && !equal_but_for_case(*value, jvalue_cstring("false")))
        return CONVERT_DOES_NOT_APPLY;
    return done(value, (JValue){"", 0, truth ? J_TRUE : J_FALSE});
}

static Converted
convert_case(const Stage *, JValue *value, const Shape *target)
{
    const JValue *match = nullptr;

    for (int i = 0; target && i < target->allowed_count; i++) {
        const JValue *allowed = &target->allowed[i];

        if (!equal_but_for_case(*allowed, *value))
            continue;
        if (jkey_compare(*allowed, *value) == 0 || (match && jkey_compare(*allowed, *match) != 0))
            return CONVERT_DOES_NOT_APPLY;
        match = allowed;
    }
    return match ? done(value, *match) : CONVERT_DOES_NOT_APPLY;
}

static Converted
convert_wrap(const Stage *, JValue *value, const Shape *)
{
    if (value->type == J_ARRAY)
        return CONVERT_DOES_NOT_APPLY;

    JNode *array = jnode_array();

    jnode_append(array, jnode_from(*value));
    return done(value, jnode_to_value(array));
}

static Converted
convert_unwrap(const Stage *, JValue *value, const Shape *)
{
    if (value->type != J_ARRAY || jvalue_count(*value) != 1)
        return CONVERT_DOES_NOT_APPLY;
    return done(value, jvalue_item(*value, 0));
}

static Converted
convert_json(const Stage *, JValue *value, const Shape *target)
{
    if (jvalue_is_container(*value) && target &&
        (target->types & (TYPE_STRING | shape_type_of(*value))) == TYPE_STRING)
        return done(value, json_to_string(*value));

    JValue inner = json_in_string(*value);

    return inner.type == J_ABSENT ? CONVERT_DOES_NOT_APPLY : done(value, inner);
}

/* What cannot be scaled is refused: passing it on unscaled would be a wrong value. */
static Converted
convert_scale(const Stage *stage, JValue *value, const Shape *target)
{
    const char *numeral = numeral_from_value(*value);

    if (!numeral)
        return CONVERT_REFUSED;
    return done_with_numeral(value, numeral_shift(numeral, stage->places), target);
}

static Converted
convert_decimal(const Stage *stage, JValue *value, const Shape *target)
{
    char *numeral = numeral_from_marked(*value, stage->mark);

    return numeral ? done_with_numeral(value, numeral, target) : CONVERT_DOES_NOT_APPLY;
}

static Converted
convert_epoch(const Stage *stage, JValue *value, const Shape *target)
{
    const char *numeral = numeral_from_value(*value);
    Moment moment;

    if (!numeral)
        return CONVERT_DOES_NOT_APPLY;
    if (!moment_from_epoch(numeral_shift(numeral, -stage->places), &moment))
        return CONVERT_REFUSED;
    return done_with_moment(value, moment, target);
}

static Converted
convert_to_epoch(const Stage *stage, JValue *value, const Shape *target)
{
    if (value->type != J_STRING)
        return CONVERT_DOES_NOT_APPLY;

    Moment moment;
    Converted read = moment_read_rfc3339(jvalue_to_cstring(*value), &moment);

    if (read != CONVERT_DONE)
        return read;
    return done_with_numeral(
        value, numeral_trim(numeral_shift(moment_to_epoch(moment), stage->places)), target);
}

static Converted
convert_date(const Stage *stage, JValue *value, const Shape *target)
{
    const char *text = value->type == J_STRING ? jvalue_to_cstring(*value) : scalar_text(*value);
    Moment moment;
    Converted read = text ? moment_read(stage->pattern, text, &moment) : CONVERT_DOES_NOT_APPLY;

    return read == CONVERT_DONE ? done_with_moment(value, moment, target) : read;
}

static Converted
convert_enum(const Stage *stage, JValue *value, const Shape *)
{
    const char *text = scalar_text(*value);
    JValue key = text ? jvalue_cstring(text) : *value;
    JValue found = key.type == J_STRING ? jvalue_member(stage->table, key) : JVALUE_ABSENT;

    return found.type == J_ABSENT ? CONVERT_DOES_NOT_APPLY : done(value, found);
}

static const char *
read_power(const char *argument, Stage *stage)
{
    char *end;
    long power = strtol(argument, &end, 10);

    if (*end != '\0' || power == 0 || power < -MAX_SCALE || power > MAX_SCALE)
        return "scale needs a power of ten from -30 to 30, as in scale:-2";
    stage->places = (int) power;
    return nullptr;
}

static const char *
read_unit(const char *argument, Stage *stage)
{
    stage->places = strcmp(argument, "ms") == 0 ? 3 : 0;
    return stage->places || strcmp(argument, "s") == 0 ? nullptr : "an epoch's unit is s or ms";
}

static const char *
read_mark(const char *argument, Stage *stage)
{
    stage->mark = argument[0];
    if (strcmp(argument, ".") != 0 && strcmp(argument, ",") != 0)
        return "a decimal mark is a dot or a comma, as in decimal:,";
    return nullptr;
}

static const char *
read_pattern(const char *argument, Stage *stage)
{
    const char *problem;

    stage->pattern = date_pattern_parse(argument, &problem);
    return problem;
}

static const char *
read_table(const char *argument, Stage *stage)
{
    stage->table = json_in_string(jvalue_cstring(argument));
    if (stage->table.type != J_OBJECT || jvalue_count(stage->table) == 0)
        return "enum needs a table, as in enum:{\"old\": \"new\"}";

    JCursor cursor = jcursor_open(stage->table);

    for (JValue old, new; jcursor_next_member(&cursor, &old, &new);)
        if (jvalue_is_container(new) || new.type == J_NULL)
            return "an enum's new values are strings, numbers or booleans";
    return nullptr;
}

static const Kind kinds[] = {
    {"number", convert_number, TYPE_STRING, nullptr},
    {"string", convert_string, TYPE_NUMBER | TYPE_BOOLEAN, nullptr},
    {"boolean", convert_boolean, TYPE_STRING, nullptr},
    {"case", convert_case, TYPE_STRING, nullptr},
    {"wrap", convert_wrap, TYPE_ANY & ~(TYPE_ARRAY | TYPE_NULL), nullptr},
    {"unwrap", convert_unwrap, TYPE_ARRAY, nullptr},
    {"json", convert_json, TYPE_STRING | TYPE_ARRAY | TYPE_OBJECT, nullptr},
    {"scale", convert_scale, TYPE_NUMBER | TYPE_STRING, read_power},
    {"decimal", convert_decimal, TYPE_STRING, read_mark},
    {"epoch", convert_epoch, TYPE_NUMBER | TYPE_STRING, read_unit},
    {"to_epoch", convert_to_epoch, TYPE_STRING, read_unit},
    {"date", convert_date, TYPE_NUMBER | TYPE_STRING, read_pattern},
    {"enum", convert_enum, TYPE_NUMBER | TYPE_STRING | TYPE_BOOLEAN, read_table},
};

/* Up to the next `|` that is not in a string of an enum's table. */
static size_t
stage_length(const char *text)
{
    bool in_string = false;
    size_t length = 0;

    for (; text[length] && (in_string || text[length] != '|'); length++) {
        if (in_string && text[length] == '\\' && text[length + 1])
            length++;
        else if (text[length] == '"')
            in_string = !in_string;
    }
    return length;
}

static const char *
add_stage(Conversion *conversion, char *name)
{
    if (strcmp(name, "none") == 0)
        return nullptr;
    if (conversion->count == MAX_STAGES)
        return "at most four conversions can be joined";

    Stage *stage = &conversion->stages[conversion->count++];
    char *colon = strchr(name, ':');

    if (colon)
        *colon = '\0';
    for (const Kind *kind = kinds; kind < kinds + lengthof(kinds); kind++) {
        if (strcmp(kind->name, name) != 0)
            continue;
        stage->kind = kind;
        if (kind->read_argument)
            return kind->read_argument(colon ? colon + 1 : "", stage);
        return colon ? "a lossless conversion takes no argument" : nullptr;
    }
    return "the conversion is not one of none, number, string, boolean, case, wrap, unwrap, json, "
           "scale, decimal, epoch, to_epoch, date and enum";
}

Conversion *
conversion_parse(const char *text, const char **problem)
{
    Conversion *conversion = palloc0(sizeof(Conversion));

    do {
        size_t length = stage_length(text);

        *problem = add_stage(conversion, pnstrdup(text, length));
        if (*problem)
            return nullptr;
        text += length;
    } while (*text++ == '|');
    return conversion;
}

Conversion *
conversion_join(const Conversion *first, const Conversion *second)
{
    if (first->count + second->count > MAX_STAGES)
        return nullptr;

    Conversion *joined = palloc(sizeof(Conversion));

    *joined = *first;
    for (int i = 0; i < second->count; i++)
        joined->stages[joined->count++] = second->stages[i];
    return joined;
}

bool
conversion_is_none(const Conversion *conversion)
{
    return conversion->count == 0;
}

bool
conversion_is_lossless(const Conversion *conversion)
{
    for (int i = 0; i < conversion->count; i++)
        if (conversion->stages[i].kind->read_argument)
            return false;
    return true;
}

uint32
conversion_input_types(const Conversion *conversion)
{
    return conversion->count > 0 ? conversion->stages[0].kind->input_types : 0;
}

/* Before a `wrap`, a value is on its way to being the array's item. */
static const Shape *
stage_target(const Conversion *conversion, int stage, const Shape *target)
{
    for (int later = stage + 1; target && later < conversion->count; later++)
        if (conversion->stages[later].kind->convert == convert_wrap)
            return shape_of_item(target, 0);
    return target;
}

bool
string_has_list_marks(JValue string)
{
    /* Commas, semicolons and bars as Chinese, Japanese and Arabic write them, and a bullet. */
    static const char *const wide_marks[] = {"\u3001", "\uFF0C", "\uFF1B", "\uFF5C",
                                             "\u060C", "\u061B", "\u2022"};

    if (string.type != J_STRING)
        return false;

    const char *text = jvalue_to_cstring(string);

    for (size_t i = 0; i < lengthof(wide_marks); i++)
        if (strstr(text, wide_marks[i]) != nullptr)
            return true;
    return strpbrk(text, ",;|[{\n\r\t") != nullptr;
}

static bool
may_mean_no_items(JValue string)
{
    static const char *const words[] = {"", "-", "n/a", "nan", "nil", "none", "null", "undefined"};

    for (size_t i = 0; i < lengthof(words); i++)
        if (equal_but_for_case(string, jvalue_cstring(words[i])))
            return true;
    return false;
}

/* "read write" may be two items, while "Anke Dornau" is a phrase. */
static bool
may_be_several_or_none(JValue string)
{
    bool has_small = false;
    bool has_capital = false;
    bool has_space = false;

    for (const char *at = string.data; at < string.data + string.length; at++) {
        has_small |= *at >= 'a' && *at <= 'z';
        has_capital |= *at >= 'A' && *at <= 'Z';
        has_space |= (*at & 0xC0) != 0x80 && is_space_char(utf8_to_unicode((const uint8 *) at));
    }
    return may_mean_no_items(string) || string_has_list_marks(string) ||
           (has_space && !(has_small && has_capital));
}

bool
conversion_is_doubtful(const Conversion *conversion, JValue value, const Shape *target)
{
    if (conversion->count == 0)
        return false;

    Converter last = conversion->stages[conversion->count - 1].kind->convert;

    if (last == convert_wrap && value.type == J_STRING)
        return may_be_several_or_none(value) && shape_of_item(target, 0)->allowed_count == 0;
    return last == convert_string && (value.type == J_TRUE || value.type == J_FALSE) &&
           target->allowed_count == 0 && !target->pattern;
}

Converted
conversion_apply(const Conversion *conversion, JValue value, const Shape *target, JValue *result)
{
    Converted overall = CONVERT_DOES_NOT_APPLY;

    *result = value;
    for (int i = 0; i < conversion->count && result->type != J_NULL; i++) {
        const Stage *stage = &conversion->stages[i];
        Converted converted =
            stage->kind->convert(stage, result, stage_target(conversion, i, target));

        if (converted == CONVERT_REFUSED)
            return converted;
        if (converted == CONVERT_DONE)
            overall = converted;
    }
    return overall;
}
