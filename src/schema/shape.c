/* Merges all that a schema says about one place in a payload into a Shape. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/validate.h"
#include "schema/view.h"

/* A field, with the number of parts or branches that require it. */
typedef struct Mention {
    JValue name;
    int required;
} Mention;

typedef struct Mentions {
    Mention *items;
    int count;
    int capacity;
} Mentions;

static void
mention(Mentions *mentions, JValue name, bool required)
{
    if (mentions->count == mentions->capacity) {
        mentions->capacity = Max(16, mentions->capacity * 2);

        Size size = mentions->capacity * sizeof(Mention);

        mentions->items =
            mentions->items != nullptr ? repalloc(mentions->items, size) : palloc(size);
    }
    mentions->items[mentions->count++] = (Mention){name, required};
}

static int
compare_mentions(const void *a, const void *b)
{
    CHECK_FOR_INTERRUPTS();
    return jkey_compare(((const Mention *) a)->name, ((const Mention *) b)->name);
}

/* Gives the shape its fields, each required if that many mentions require it. */
static void
set_fields(Shape *shape, Mentions *mentions, int needed)
{
    int count = 0;

    if (mentions->count == 0)
        return;
    qsort(mentions->items, mentions->count, sizeof(Mention), compare_mentions);
    for (int i = 0; i < mentions->count; i++) {
        if (count > 0 && compare_mentions(&mentions->items[count - 1], &mentions->items[i]) == 0)
            mentions->items[count - 1].required += mentions->items[i].required;
        else
            mentions->items[count++] = mentions->items[i];
    }
    shape->fields = palloc(count * sizeof(Field));
    shape->field_count = count;
    for (int i = 0; i < count; i++)
        shape->fields[i] = (Field){mentions->items[i].name, mentions->items[i].required >= needed};
    pfree(mentions->items);
}

static const char *
common_text(const char *a, const char *b)
{
    return a != nullptr && b != nullptr && strcmp(a, b) == 0 ? a : nullptr;
}

/* A null branch counts as a listed value, so that a nullable enum keeps its values. */
static void
list_values_of_branches(Shape *either, const List *branches)
{
    int capacity = 1;
    ListCell *cell;

    foreach (cell, branches) {
        const Shape *branch = lfirst(cell);

        if (branch->allowed_count == 0 && branch->types != TYPE_NULL)
            return;
        capacity += branch->allowed_count;
    }

    ValueSet values = value_set_create(capacity);

    foreach (cell, branches) {
        const Shape *branch = lfirst(cell);

        for (int i = 0; i < branch->allowed_count; i++)
            value_set_add(&values, branch->allowed[i]);
        if (branch->allowed_count == 0)
            value_set_add(&values, (JValue){"", 0, J_NULL});
    }
    either->allowed = values.values;
    either->allowed_count = values.count;
}

static void
describe_by_only_branch(Shape *either, const List *branches)
{
    int described = 0;
    ListCell *cell;

    foreach (cell, branches) {
        const Shape *branch = lfirst(cell);

        if (branch->types != TYPE_NULL) {
            either->title = described == 0 ? branch->title : nullptr;
            either->description = described == 0 ? branch->description : nullptr;
            described++;
        }
    }
}

/* What holds whichever branch applies. */
static Shape
shape_of_choice(View *view, const Choice *choice)
{
    Shape either = {.closed = true};
    Mentions mentions = {};
    List *branches = NIL;
    int objects = 0;
    ListCell *cell;

    foreach (cell, choice->branches) {
        View *behind = view_of(view->schema, lfirst(cell));
        Shape *branch = &behind->shape;

        if (branch->types == 0)
            continue;
        branches = lappend(branches, branch);
        if (branch->types & TYPE_STRING) {
            bool first = !(either.types & TYPE_STRING);

            either.pattern = first ? branch->pattern : common_text(either.pattern, branch->pattern);
            either.format = first ? branch->format : common_text(either.format, branch->format);
        }
        if (branch->types & TYPE_OBJECT) {
            objects++;
            either.closed &= branch->closed;
            for (int i = 0; i < branch->field_count; i++)
                mention(&mentions, branch->fields[i].name, branch->fields[i].required);
        }
        either.open_types |= branch->open_types | (either.types & branch->types);
        either.types |= branch->types;
        view->may_be_map |= behind->may_be_map;
        view->has_key_patterns |= behind->has_key_patterns;
        view->prefix_count = Max(view->prefix_count, behind->prefix_count);
    }
    either.closed &= objects > 0;
    set_fields(&either, &mentions, objects);
    list_values_of_branches(&either, branches);
    if (choice_is_union(choice))
        describe_by_only_branch(&either, branches);
    list_free(branches);
    return either;
}

static const char *
text_of(const SchemaNode *node, Keyword keyword)
{
    return node_has(node, keyword) ? jvalue_to_cstring(node_source(node, keyword)) : nullptr;
}

/* The rule for keys that are no properties and match no pattern, or NULL. */
static SchemaNode *
rule_for_other_keys(const ObjectRules *rules)
{
    return rules->additional != nullptr ? rules->additional : rules->unevaluated;
}

/* What one node says by itself, apart from its fields. */
static Shape
shape_of_part(View *view, SchemaNode *node)
{
    Shape own = {.types = node->types,
                 .pattern = text_of(node, KW_PATTERN),
                 .format = text_of(node, KW_FORMAT),
                 .title = text_of(node, KW_TITLE),
                 .description = text_of(node, KW_DESCRIPTION)};

    if (node_has(node, KW_CONST) || node->enumeration != nullptr) {
        own.allowed = node_listed_values(node).values;
        own.allowed_count = node_listed_values(node).count;
        own.types = own.allowed_count > 0 ? own.types : 0;
    }
    if (node->object != nullptr) {
        SchemaNode *others = rule_for_other_keys(node->object);

        own.closed = others == view->schema->nothing;
        view->has_key_patterns |= node->object->patterns != NIL;
        view->may_be_map |= node->object->patterns != NIL || (others != nullptr && !own.closed);
    }
    if (node->array != nullptr)
        view->prefix_count = Max(view->prefix_count, (uint32) list_length(node->array->prefix));
    return own;
}

static void
keep_values_also_in(Shape *shape, const Shape *other)
{
    ValueSet theirs = value_set_create(other->allowed_count);
    JValue *kept = palloc(shape->allowed_count * sizeof(JValue));
    int count = 0;

    for (int i = 0; i < other->allowed_count; i++)
        value_set_add(&theirs, other->allowed[i]);
    for (int i = 0; i < shape->allowed_count; i++)
        if (value_set_contains(&theirs, shape->allowed[i]))
            kept[count++] = shape->allowed[i];
    shape->allowed = kept;
    shape->allowed_count = count;
    if (count == 0)
        shape->types = 0;
}

/* Both hold. Of two texts, the one nearer to the place is kept. */
static void
narrow(Shape *shape, Mentions *mentions, Shape other)
{
    shape->types &= other.types;
    shape->open_types |= other.open_types;
    shape->closed |= other.closed;
    shape->pattern = shape->pattern != nullptr ? shape->pattern : other.pattern;
    shape->format = shape->format != nullptr ? shape->format : other.format;
    shape->title = shape->title != nullptr ? shape->title : other.title;
    shape->description = shape->description != nullptr ? shape->description : other.description;
    if (shape->allowed_count == 0) {
        shape->allowed = other.allowed;
        shape->allowed_count = other.allowed_count;
    } else if (other.allowed_count > 0)
        keep_values_also_in(shape, &other);
    for (int i = 0; i < other.field_count; i++)
        mention(mentions, other.fields[i].name, other.fields[i].required);
}

static void
narrow_types_to_values(Shape *shape)
{
    uint32 types = 0;

    for (int i = 0; i < shape->allowed_count; i++)
        types |= type_bit_of(shape->allowed[i]);
    if (shape->allowed_count > 0)
        shape->types &= types;
}

static void
find_open_choices(View *view)
{
    ListCell *part, *cell;

    foreach (part, view->parts) {
        foreach (cell, ((SchemaNode *) lfirst(part))->choices) {
            const SchemaNode *settled = ((Choice *) lfirst(cell))->settled;

            CHECK_FOR_INTERRUPTS();
            if (settled == nullptr || !list_member_ptr(view->parts, settled))
                view->open = lappend(view->open, lfirst(cell));
        }
    }
}

static void
merge_shape(View *view)
{
    Shape *shape = &view->shape;
    Mentions mentions = {};
    ListCell *cell;

    shape->types = TYPE_ANY;
    foreach (cell, view->parts) {
        SchemaNode *part = lfirst(cell);

        narrow(shape, &mentions, shape_of_part(view, part));
        for (int i = 0; part->object != nullptr && i < part->object->property_count; i++)
            mention(&mentions, part->object->properties[i].name,
                    part->object->properties[i].required);
    }
    foreach (cell, view->open)
        narrow(shape, &mentions, shape_of_choice(view, lfirst(cell)));
    set_fields(shape, &mentions, 1);
    narrow_types_to_values(shape);
}

View *
view_of(Schema *schema, SchemaNode *node)
{
    if (node_ready(schema, node)->view != nullptr)
        return node->view;
    check_stack_depth();
    /* A bare reference adds nothing, not even a title, so all of them share the target's shape. */
    if (node->forward != nullptr && !node_has(node, KW_TITLE) && !node_has(node, KW_DESCRIPTION) &&
        !node_has(node, KW_FORMAT)) {
        node->view = view_of(schema, node->forward);
        return node->view;
    }

    MemoryContext caller = MemoryContextSwitchTo(schema->context);
    View *view = palloc0(sizeof(View));

    view->schema = schema;
    view->node = node;
    view->parts = node_parts(schema, node);
    find_open_choices(view);
    merge_shape(view);
    view->fields_by_name = name_table_create(view->shape.field_count);
    for (int i = 0; i < view->shape.field_count; i++) {
        name_table_add(&view->fields_by_name, view->shape.fields[i].name, i);
        view->required_count += view->shape.fields[i].required;
    }
    view->field_views = palloc0(view->shape.field_count * sizeof(View *));
    view->item_views = palloc0((view->prefix_count + 1) * sizeof(View *));
    node->view = view;
    MemoryContextSwitchTo(caller);
    return view;
}

List *
add_settlement(Schema *schema, List *nodes, Choice *choice, int branch)
{
    if (choice->settled == nullptr)
        choice->settled = node_applying(schema, NIL, NIL);
    return lappend(lappend(nodes, choice->settled), list_nth(choice->branches, branch));
}

/* One step into a container: a key, or else an index. */
typedef struct Step {
    JValue key;
    uint32 index;
    uint64 serial; /* the same while one step is passed down to branches */
    bool to_entry; /* the key is no field, and only rules for maps count */
} Step;

static List *
add_member_nodes(Schema *schema, List *nodes, const ObjectRules *rules, Step step)
{
    const Property *property = object_property(rules, step.key);
    int before = list_length(nodes);
    PatternBudget budget = {}; /* validation reports its limit */
    SchemaNode *others = step.to_entry ? rule_for_other_keys(rules) : rules->additional;
    ListCell *cell;

    if (property != nullptr && property->node != nullptr)
        nodes = lappend(nodes, property->node);
    foreach (cell, rules->patterns) {
        const PatternProperty *rule = lfirst(cell);

        if (pattern_matches(rule->pattern, step.key, &budget))
            nodes = lappend(nodes, rule->node);
    }
    /* unevaluatedProperties: false says nothing of a key that another part may take. */
    if (list_length(nodes) == before && others != nullptr &&
        !node_accepts_anything(schema, others) &&
        (others != schema->nothing || others == rules->additional))
        nodes = lappend(nodes, others);
    return nodes;
}

static SchemaNode *child_node(View *view, Step step);

static SchemaNode *
find_child_node(const View *view, Step step)
{
    Schema *schema = view->schema;
    bool is_member = step.key.type == J_STRING;
    List *all = NIL;
    ListCell *cell;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    foreach (cell, view->parts) {
        const SchemaNode *part = lfirst(cell);

        if (is_member && part->object != nullptr)
            all = add_member_nodes(schema, all, part->object, step);
        else if (!is_member && part->array != nullptr &&
                 array_item_node(part->array, step.index) != nullptr)
            all = lappend(all, array_item_node(part->array, step.index));
    }

    /* What only some branches say is all there is to go by, unless a part speaks for them all. */
    bool settled_by_parts = all != NIL;

    for (int i = 0; i < list_length(view->open); i++) {
        List *any = NIL;
        bool some_silent = false;

        foreach (cell, ((Choice *) list_nth(view->open, i))->branches) {
            View *branch = view_of(schema, lfirst(cell));

            if (!(branch->shape.types & (is_member ? TYPE_OBJECT : TYPE_ARRAY)))
                continue;

            SchemaNode *child = child_node(branch, step);

            CHECK_FOR_INTERRUPTS();
            some_silent |= child == nullptr;
            if (child != nullptr && child != schema->nothing)
                any = lappend(any, child);
        }
        if (any != NIL && !(some_silent && settled_by_parts))
            all = lappend(all, node_for_any(schema, any));
        else
            list_free(any);
    }
    if (all == NIL)
        return nullptr;
    if (list_member_ptr(all, schema->nothing)) {
        list_free(all);
        return schema->nothing;
    }
    return node_for_all(schema, all);
}

/* The node for a child, or NULL if the schema says nothing about it. */
static SchemaNode *
child_node(View *view, Step step)
{
    if (step.serial == 0)
        step.serial = ++view->schema->step_count;
    /* Unions may share branches, and theirs again. */
    if (view->last_step != step.serial) {
        view->last_child = find_child_node(view, step);
        view->last_step = step.serial;
    }
    return view->last_child;
}

static View *
child_view(View *view, Step step)
{
    SchemaNode *node = child_node(view, step);

    return view_of(view->schema, node != nullptr ? node : view->schema->anything);
}

uint32
shape_type_of(JValue value)
{
    return type_bit_of(value);
}

const Shape *
shape_root(Schema *schema)
{
    return &view_of(schema, schema->root)->shape;
}

int
shape_find_field(const Shape *shape, JValue key)
{
    return name_table_find(&view_behind(shape)->fields_by_name, key);
}

const Shape *
shape_of_field(const Shape *shape, int field)
{
    View *view = view_behind(shape);

    if (view->field_views[field] == nullptr)
        view->field_views[field] = child_view(view, (Step){.key = shape->fields[field].name});
    return &view->field_views[field]->shape;
}

const Shape *
shape_of_map_entry(const Shape *shape, JValue key)
{
    View *view = view_behind(shape);

    if (!view->may_be_map || shape_find_field(shape, key) >= 0)
        return nullptr;
    if (view->entry_view == nullptr || view->has_key_patterns) {
        SchemaNode *node = child_node(view, (Step){.key = key, .to_entry = true});

        if (node == nullptr || node == view->schema->nothing)
            return nullptr;
        view->entry_view = view_of(view->schema, node);
    }
    return &view->entry_view->shape;
}

static List *
add_entry_nodes(List *nodes, View *view, uint64 step)
{
    ListCell *cell;
    ListCell *inner;

    if (!view->may_be_map || view->last_step == step)
        return nodes;
    view->last_step = step;
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    foreach (cell, view->parts) {
        const ObjectRules *rules = ((SchemaNode *) lfirst(cell))->object;

        if (rules == nullptr)
            continue;
        foreach (inner, rules->patterns)
            nodes = list_append_unique_ptr(nodes, ((PatternProperty *) lfirst(inner))->node);

        SchemaNode *others = rule_for_other_keys(rules);

        if (others != nullptr && others != view->schema->nothing &&
            !node_accepts_anything(view->schema, others))
            nodes = list_append_unique_ptr(nodes, others);
    }
    foreach (cell, view->open)
        foreach (inner, ((Choice *) lfirst(cell))->branches)
            nodes = add_entry_nodes(nodes, view_of(view->schema, lfirst(inner)), step);
    return nodes;
}

const Shape *
shape_of_any_entry(const Shape *shape)
{
    View *view = view_behind(shape);
    List *nodes = add_entry_nodes(NIL, view, ++view->schema->step_count);

    return nodes != NIL ? &view_of(view->schema, node_for_any(view->schema, nodes))->shape
                        : nullptr;
}

const Shape *
shape_of_item(const Shape *shape, uint32 index)
{
    View *view = view_behind(shape);

    index = Min(index, view->prefix_count);
    if (view->item_views[index] == nullptr)
        view->item_views[index] = child_view(view, (Step){.key = JVALUE_ABSENT, .index = index});
    return &view->item_views[index]->shape;
}

bool
shape_accepts(const Shape *shape, JValue value)
{
    const View *view = view_behind(shape);

    if (value.type == J_ABSENT)
        return false;
    run_begin(view->schema, value);

    bool accepted = node_accepts(view->schema, view->node, value);

    run_end(view->schema);
    return accepted && view->schema->run.patterns.limit == nullptr;
}
