/*
 * Writes a schema from an inventory. Tomorrow's good rows must pass it too, so it claims only what
 * is unlikely to be an accident of the sample: no enums, bounds or patterns, and no closed objects.
 */
#include "compat.h"

#include "json/build.h"
#include "mapping/infer.h"
#include "mapping/name.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

constexpr int SIGHTINGS_TO_CONVINCE = 10;
constexpr int WHOLE_NUMBERS_TO_CONVINCE = 30;
constexpr int WHOLE_VARIETY_TO_CONVINCE = 3;
/* So many keys may be a map's if they look it in every way; and so many, if they do in most. */
constexpr int SEVERAL_KEYS = 6;
constexpr int MANY_KEYS = 100;
/* Each key of a map is, on average, in no more than one of so many objects. */
constexpr int SPARSENESS = 3;

#define TYPE_BIT(type) (1U << (type))

static const struct {
    JType type;
    const char *name;
} type_names[] = {{J_OBJECT, "object"}, {J_ARRAY, "array"},  {J_STRING, "string"},
                  {J_NUMBER, "number"}, {J_TRUE, "boolean"}, {J_NULL, "null"}};

static JNode *describe(const Site *site, JValue key, int64 enough);

static bool
names_a_count_or_id(JValue key)
{
    Words words = name_read(nullptr, key)->words;
    const char *last = words.count > 0 ? words.items[words.count - 1].text : "";

    return strcmp(last, "id") == 0 || strcmp(last, "count") == 0 || strcmp(last, "cent") == 0;
}

/* Three prices may all be whole by chance. */
static bool
is_integer(const Site *site, JValue key)
{
    return !site->has_fraction &&
           ((site->whole_numbers >= WHOLE_NUMBERS_TO_CONVINCE &&
             pg_popcount64(site->whole_variety) >= WHOLE_VARIETY_TO_CONVINCE) ||
            names_a_count_or_id(key));
}

static JNode *
describe_types(const Site *site, JValue key)
{
    JNode *names = jnode_array();
    JNode *name = nullptr;

    for (size_t i = 0; i < lengthof(type_names); i++)
        if (site->types & TYPE_BIT(type_names[i].type)) {
            bool is_whole = type_names[i].type == J_NUMBER && is_integer(site, key);

            name = jnode_string(is_whole ? "integer" : type_names[i].name);
            jnode_append(names, name);
        }
    return pg_popcount32(site->types) == 1 ? name : names;
}

static uint32
types_but_null(const Site *site)
{
    return site->types & ~TYPE_BIT(J_NULL);
}

/* How far a key reads as the name of a field. */
typedef enum Familiarity {
    FOREIGN,         /* no word of the dictionary, or the punctuation of a path or address */
    PARTLY_FAMILIAR, /* fabric-api */
    FAMILIAR
} Familiarity;

static Familiarity
familiarity_of(JValue key)
{
    Words words = name_read(nullptr, key)->words;
    int known = 0;
    int telling = 0;

    for (int i = 0; i < words.count; i++) {
        const Word *word = &words.items[i];

        known += word->known;
        telling += word->known && strlen(word->text) > 1 && !isdigit((unsigned char) word->text[0]);
    }
    if (telling == 0 || strpbrk(key.data, "/*") != nullptr)
        return FOREIGN;
    return known == words.count ? FAMILIAR : PARTLY_FAMILIAR;
}

/* Some of an object's fields, and what they have in common. */
typedef struct FieldGroup {
    List *fields;
    int64 values;
    uint32 types;
    int by_familiarity[FAMILIAR + 1];
    int seen_once;
} FieldGroup;

static void
join_group(FieldGroup *group, Site *field)
{
    group->fields = lappend(group->fields, field);
    group->values += field->values;
    group->types |= types_but_null(field);
    group->by_familiarity[familiarity_of(field->key)]++;
    group->seen_once += field->values == 1;
}

/* Whether nearly all of them have had values of some one type. */
static bool
share_a_type(const List *fields)
{
    for (size_t i = 0; i < lengthof(type_names); i++) {
        int count = 0;
        ListCell *cell;

        foreach (cell, fields)
            count += (types_but_null(lfirst(cell)) & TYPE_BIT(type_names[i].type)) != 0;
        if (count * 10 >= list_length(fields) * 9)
            return true;
    }
    return false;
}

/* User names or tags look like any key one by one, and give themselves away as a crowd. */
static bool
look_like_entries(const FieldGroup *group, int64 objects)
{
    int count = list_length(group->fields);
    bool are_alike = share_a_type(group->fields);
    bool are_sparse = group->values * SPARSENESS <= objects * count;
    /* A record's keys soon repeat. Where most have not, the next rows will bring yet more. */
    bool are_endless = objects > 1 && group->seen_once * 2 > count &&
                       group->by_familiarity[FAMILIAR] * 4 < count * 3;
    int signs =
        are_alike + are_sparse + (are_endless || group->by_familiarity[FOREIGN] * 2 > count);

    return count >= MANY_KEYS ? signs >= 2 : count >= SEVERAL_KEYS && signs == 3;
}

/* An object's members: those that the schema names, and those whose keys are data. */
typedef struct Members {
    List *fields;
    List *entries;
    bool is_map; /* the entries are no sideline */
} Members;

static Members
divide_members(const Site *object)
{
    FieldGroup all = {}, usual = {}, occasional = {};
    int64 unlisted = object->unlisted ? object->unlisted->values : 0;
    Members members = {.entries = object->unlisted ? list_make1(object->unlisted) : NIL};
    ListCell *cell;

    foreach (cell, object->fields) {
        Site *field = lfirst(cell);

        CHECK_FOR_INTERRUPTS();
        join_group(&all, field);
        join_group(field->values * 2 > object->objects ? &usual : &occasional, field);
    }
    if (list_length(usual.fields) >= MANY_KEYS && look_like_entries(&all, object->objects))
        return (Members){.entries = list_concat(members.entries, all.fields), .is_map = true};

    /* Among keys that are plainly data, "bob" is data too. */
    if (unlisted * SPARSENESS >= Max(occasional.values, 1) ||
        look_like_entries(&occasional, object->objects)) {
        members.entries = list_concat(members.entries, occasional.fields);
        members.is_map = unlisted + occasional.values >= usual.values ||
                         list_length(occasional.fields) > 2 * list_length(usual.fields);
    } else {
        members.fields = occasional.fields;
    }

    uint32 entry_types =
        occasional.types | (object->unlisted ? types_but_null(object->unlisted) : 0);

    foreach (cell, usual.fields) {
        Site *field = lfirst(cell);

        if (members.is_map && (types_but_null(field) & ~entry_types) == 0 &&
            familiarity_of(field->key) == FOREIGN)
            members.entries = lappend(members.entries, field);
        else
            members.fields = lappend(members.fields, field);
    }
    return members;
}

static int
compare_keys(const ListCell *a, const ListCell *b)
{
    return strcmp(((const Site *) lfirst(a))->key.data, ((const Site *) lfirst(b))->key.data);
}

static void
describe_members(const Site *object, JNode *schema, int64 enough)
{
    Members members = divide_members(object);
    JNode *properties = jnode_object();
    JNode *required = nullptr;
    ListCell *cell;

    list_sort(members.fields, compare_keys);
    foreach (cell, members.fields) {
        const Site *field = lfirst(cell);

        jnode_set(properties, field->key, describe(field, field->key, enough));
        /* A field that never had a value would not be missed. */
        if (field->values < Max(object->objects, enough) || types_but_null(field) == 0)
            continue;
        required = required ? required : jnode_array();
        jnode_append(required, jnode_from(field->key));
    }
    if (members.fields)
        jnode_put(schema, "properties", properties);
    if (required)
        jnode_put(schema, "required", required);
    if (members.is_map)
        jnode_put(schema, "additionalProperties",
                  describe(sites_merge(members.entries), jvalue_cstring(""), enough));
}

/* What was seen fewer than `enough` times is too rare to be required, or to have a format. */
static JNode *
describe(const Site *site, JValue key, int64 enough)
{
    JNode *schema = jnode_object();

    check_stack_depth();
    /* Null alone says nothing of what the field is for. */
    if (site->is_unexplored || types_but_null(site) == 0)
        return schema;
    jnode_put(schema, "type", describe_types(site, key));
    if (site->values >= enough && site->strings * 2 >= enough)
        for (int i = 0; inventory_formats[i]; i++)
            if (!(site->broken_formats & (1U << i)))
                jnode_put(schema, "format", jnode_string(inventory_formats[i]));
    if (site->items)
        jnode_put(schema, "items", describe(site->items, key, enough));
    if (site->objects > 0)
        describe_members(site, schema, enough);
    return schema;
}

Jsonb *
infer_schema(const Inventory *inventory)
{
    JNode *schema = describe(inventory->root, jvalue_cstring(""),
                             Min(inventory->root->values, SIGHTINGS_TO_CONVINCE));

    jnode_put(schema, "$schema", jnode_string("https://json-schema.org/draft/2020-12/schema"));
    return jnode_to_jsonb(schema);
}
