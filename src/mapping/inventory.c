/* Counts the types, formats and keys that payloads have at each path. */
#include "compat.h"

#include "json/decimal.h"
#include "mapping/inventory.h"
#include "mapping/matcher.h"
#include "miscadmin.h"
#include "schema/formats.h"
#include "stated_limits.h"

constexpr int VARIETY_BITS = 61;

const char *const inventory_formats[] = {"date-time", "date", "time", "uuid",
                                         "email",     "uri",  nullptr};

#define FORMAT_COUNT (lengthof(inventory_formats) - 1)

Inventory *
inventory_create(void)
{
    Inventory *inventory = palloc(sizeof(Inventory));

    *inventory =
        (Inventory){.root = palloc0(sizeof(Site)), .fields = key_map_create(MAX_INFERRED_DEPTH)};
    return inventory;
}

/* "note:urgent" is a URI too, but not by intent. */
static bool
is_address_on_a_network(JValue text)
{
    const char *colon = memchr(text.data, ':', text.length);

    return colon && text.data + text.length - colon > 2 && memcmp(colon, "://", 3) == 0 &&
           is_uri(text);
}

static void
add_string(Site *site, JValue text)
{
    static FormatCheck checks[FORMAT_COUNT];

    site->strings++;
    for (size_t i = 0; i < FORMAT_COUNT; i++) {
        if (site->broken_formats & (1U << i))
            continue;
        if (!checks[i])
            checks[i] = format_find(jvalue_cstring(inventory_formats[i]));
        if (!(checks[i] == is_uri ? is_address_on_a_network(text) : checks[i](text)))
            site->broken_formats |= 1U << i;
    }
}

static void
add_number(Site *site, Decimal number)
{
    /* 5.0 is an integer to JSON Schema, but whoever wrote it so will write 5.5 one day. */
    if (number.scale > 0) {
        site->has_fraction = true;
    } else if (number.sign != 0) {
        site->whole_numbers++;
        site->whole_variety |= UINT64CONST(1)
                               << (number.digits[number.digit_count - 1] % VARIETY_BITS);
    }
}

/* Past the limit a site is still made, but never gets children, so there are at most two more each.
 */
static Site *
new_site(Inventory *inventory)
{
    Site *site = palloc0(sizeof(Site));

    site->is_unexplored = ++inventory->site_count > MAX_INFERRED_PATHS;
    return site;
}

static Site *
site_of_member(Inventory *inventory, Site *object, JValue key)
{
    Site *field = key_map_get(inventory->fields, (uintptr_t) object, key);

    if (field)
        return field;
    if (!key_is_data(key)) {
        if (list_length(object->fields) < MAX_INFERRED_FIELDS &&
            inventory->site_count < MAX_INFERRED_PATHS) {
            field = new_site(inventory);
            field->key = jvalue_string(jvalue_to_cstring(key), key.length);
            object->fields = lappend(object->fields, field);
            key_map_put(inventory->fields, (uintptr_t) object, field->key, field);
            return field;
        }
        object->has_overflowed = true;
    }
    if (!object->unlisted)
        object->unlisted = new_site(inventory);
    return object->unlisted;
}

static void
add_value(Inventory *inventory, Site *site, JValue value, int depth)
{
    CHECK_FOR_INTERRUPTS();
    check_stack_depth();
    site->values++;
    site->types |= 1U << (value.type == J_FALSE ? J_TRUE : value.type);
    site->is_unexplored |= depth > MAX_INFERRED_DEPTH;
    if (site->is_unexplored)
        return;

    JValue key, member;

    if (value.type == J_STRING) {
        add_string(site, value);
    } else if (value.type == J_NUMBER) {
        add_number(site, decimal_from(value));
    } else if (value.type == J_OBJECT) {
        site->objects++;
        for (JCursor cursor = jcursor_open(value); jcursor_next_member(&cursor, &key, &member);)
            add_value(inventory, site_of_member(inventory, site, key), member, depth + 1);
    } else if (value.type == J_ARRAY) {
        for (JCursor cursor = jcursor_open(value); jcursor_next_item(&cursor, &member);) {
            if (!site->items)
                site->items = new_site(inventory);
            add_value(inventory, site->items, member, depth + 1);
        }
    }
}

void
inventory_add(Inventory *inventory, JValue payload)
{
    add_value(inventory, inventory->root, payload, 0);
}

/* Returns a list of lists: the sites' fields, gathered by key. */
static List *
namesakes_among(const List *sites)
{
    KeyMap *positions = key_map_create(list_length(sites));
    List *groups = NIL;
    ListCell *site_cell, *field_cell;

    foreach (site_cell, sites)
        foreach (field_cell, ((Site *) lfirst(site_cell))->fields) {
            Site *field = lfirst(field_cell);
            List *group = key_map_get(positions, 0, field->key);

            CHECK_FOR_INTERRUPTS();
            if (group) {
                group = lappend(group, field); /* a list that is not empty stays where it is */
            } else {
                group = list_make1(field);
                groups = lappend(groups, group);
            }
            key_map_put(positions, 0, field->key, group);
        }
    return groups;
}

Site *
sites_merge(const List *sites)
{
    if (list_length(sites) <= 1)
        return sites ? linitial(sites) : nullptr;
    check_stack_depth();

    Site *merged = palloc0(sizeof(Site));
    List *items = NIL;
    List *unlisted = NIL;
    List *namesakes = namesakes_among(sites);
    ListCell *cell;

    foreach (cell, sites) {
        const Site *site = lfirst(cell);

        merged->key = site->key;
        merged->types |= site->types;
        merged->broken_formats |= site->broken_formats;
        merged->is_unexplored |= site->is_unexplored;
        merged->has_fraction |= site->has_fraction;
        merged->has_overflowed |= site->has_overflowed;
        merged->values += site->values;
        merged->strings += site->strings;
        merged->objects += site->objects;
        merged->whole_numbers += site->whole_numbers;
        merged->whole_variety |= site->whole_variety;
        if (site->items)
            items = lappend(items, site->items);
        if (site->unlisted)
            unlisted = lappend(unlisted, site->unlisted);
    }
    /* What one site lists as a field, another may have had no room for: then none is listed. */
    foreach (cell, namesakes)
        if (merged->has_overflowed)
            unlisted = list_concat(unlisted, lfirst(cell));
        else
            merged->fields = lappend(merged->fields, sites_merge(lfirst(cell)));
    merged->items = sites_merge(items);
    merged->unlisted = sites_merge(unlisted);
    return merged;
}
