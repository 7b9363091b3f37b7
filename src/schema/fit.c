/* Chooses the branch of a union that a value was meant for, also when it has drifted. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/dispatch.h"
#include "schema/validate.h"
#include "schema/view.h"

/* What speaks for and against a branch. A discriminator outweighs several keys. */
constexpr int FOR_A_NAMED_KEY = 2;
constexpr int FOR_A_LISTED_VALUE = 8;
constexpr int AGAINST_AN_UNLISTED_VALUE = 8;
constexpr int AGAINST_A_WRONG_CONSTANT = 24;
constexpr int AGAINST_A_WRONG_TYPE = 1;
constexpr int AGAINST_A_MISSING_KEY = 2;
constexpr int AGAINST_A_STRAY_KEY = 1;

/* Enough of a value to tell branches apart, at a cost that does not grow with it. */
constexpr int MAX_KEYS_COMPARED = 128;
constexpr int MAX_VALUES_COMPARED = 256;
constexpr int MAX_LEVELS_COMPARED = 2;

/* Independent conditions combine without bound. Past this, new combinations stay open. */
constexpr int MAX_DECISIONS_KEPT = 20000;

/* A tree with a level for each open choice of a view, and settled views at its leaves. */
typedef struct Decision {
    const struct Decision *previous;
    int branch; /* -1 leaves the choice open */
    struct Decision **next;
    View *view;
} Decision;

typedef struct FoldedField {
    uint64 folded;
    int field;
} FoldedField;

typedef struct Sample {
    JValue value;
    int count;
    struct {
        uint64 folded;
        JValue key;
        JValue value;
    } members[MAX_KEYS_COMPARED];
} Sample;

/* A hash that ignores letter case and separators. */
static uint64
fold(JValue text)
{
    uint64 hash = 0;

    for (uint32 i = 0; i < text.length; i++) {
        uint8 c = text.data[i];

        if (c != '_' && c != '-' && c != ' ' && c != '.')
            hash = (hash + (is_ascii_letter(c) ? c | 0x20 : c)) * UINT64CONST(0x9E3779B97F4A7C15);
    }
    return hash;
}

static int
compare_folded(const void *left, const void *right)
{
    uint64 a = ((const FoldedField *) left)->folded;
    uint64 b = ((const FoldedField *) right)->folded;

    return (a > b) - (a < b);
}

/* The field that the key spells in any case and with any separators, or -1. */
static int
find_folded_field(View *view, uint64 folded)
{
    int count = view->shape.field_count;

    if (view->folded_fields == nullptr) {
        FoldedField *fields = MemoryContextAlloc(view->schema->context, count * sizeof(*fields));

        for (int i = 0; i < count; i++)
            fields[i] = (FoldedField){fold(view->shape.fields[i].name), i};
        qsort(fields, count, sizeof(*fields), compare_folded);
        view->folded_fields = fields;
    }

    const FoldedField *found = bsearch(&(FoldedField){.folded = folded}, view->folded_fields, count,
                                       sizeof(FoldedField), compare_folded);

    return found != nullptr ? found->field : -1;
}

static void
take_sample(Sample *sample, JValue value)
{
    sample->value = value;
    sample->count = 0;
    if (value.type != J_OBJECT)
        return;

    JCursor cursor = jcursor_open(value);
    JValue key, member;

    for (; sample->count < MAX_KEYS_COMPARED && jcursor_next_member(&cursor, &key, &member);
         sample->count++) {
        sample->members[sample->count].folded = fold(key);
        sample->members[sample->count].key = key;
        sample->members[sample->count].value = member;
    }
}

/* Whether a string is another scalar, written with quotes. */
static bool
spells(JValue string, JValue scalar)
{
    if (scalar.type == J_TRUE || scalar.type == J_FALSE)
        return fold(string) == fold(jvalue_cstring(scalar.type == J_TRUE ? "true" : "false"));
    if (scalar.type != J_NUMBER || string.length == 0 || !is_ascii_digit(string.data[0]))
        return false;

    char *digits = decimal_to_cstring(scalar);
    bool same = jkey_compare(string, jvalue_cstring(digits)) == 0;

    pfree(digits);
    return same;
}

typedef enum Listed {
    NOT_LISTED,
    LISTED_LOOSELY,
    LISTED_EXACTLY
} Listed;

static Listed
how_listed(const Shape *shape, JValue value)
{
    int count = Min(shape->allowed_count, MAX_VALUES_COMPARED);

    for (int i = 0; i < count; i++)
        if (jvalue_equal(shape->allowed[i], value))
            return LISTED_EXACTLY;

    uint64 folded = value.type == J_STRING ? fold(value) : 0;

    for (int i = 0; i < count && folded != 0; i++)
        if (shape->allowed[i].type == J_STRING ? fold(shape->allowed[i]) == folded
                                               : spells(value, shape->allowed[i]))
            return LISTED_LOOSELY;
    return NOT_LISTED;
}

static int fit_of_sample(View *view, const Sample *sample, int levels);

static pg_noinline int
fit_of_container(const Shape *shape, JValue container, int levels)
{
    Sample sample;

    check_stack_depth();
    take_sample(&sample, container);
    return fit_of_sample(view_behind(shape), &sample, levels);
}

/* Looks into a container only while there are levels left. */
static int
fit_of_value(const Shape *shape, JValue value, int levels)
{
    if (shape->allowed_count > 0 && shape->allowed_count <= MAX_VALUES_COMPARED) {
        if (how_listed(shape, value) != NOT_LISTED)
            return value.type == J_NULL ? 0 : FOR_A_LISTED_VALUE;
        return shape->allowed_count == 1 ? -AGAINST_A_WRONG_CONSTANT : -AGAINST_AN_UNLISTED_VALUE;
    }
    if (!(shape->types & type_bit_of(value)))
        return -AGAINST_A_WRONG_TYPE;
    return levels > 0 && jvalue_is_container(value) ? fit_of_container(shape, value, levels - 1)
                                                    : 0;
}

static int
fit_of_object(View *view, const Sample *sample, int levels)
{
    const Shape *shape = &view->shape;
    int missing = view->required_count;
    int fit = 0;

    for (int i = 0; i < sample->count; i++) {
        int field = find_folded_field(view, sample->members[i].folded);

        if (field >= 0) {
            int exact = shape_find_field(shape, sample->members[i].key);

            field = exact >= 0 ? exact : field;
            missing -= shape->fields[field].required;
            fit += FOR_A_NAMED_KEY +
                   fit_of_value(shape_of_field(shape, field), sample->members[i].value, levels);
        } else if (shape_of_map_entry(shape, sample->members[i].key) == nullptr)
            fit -= AGAINST_A_STRAY_KEY;
    }
    return fit - Max(missing, 0) * AGAINST_A_MISSING_KEY;
}

static int
fit_of_sample(View *view, const Sample *sample, int levels)
{
    JValue value = sample->value;

    CHECK_FOR_INTERRUPTS();
    if (value.type == J_OBJECT)
        return fit_of_object(view, sample, levels);
    if (value.type != J_ARRAY)
        return fit_of_value(&view->shape, value, 0);
    if (jvalue_count(value) == 0)
        return 0;
    return fit_of_value(shape_of_item(&view->shape, 0), jvalue_item(value, 0), levels + 1);
}

/* Keeps the branches that fit best, and returns how many they are. */
static int
keep_best(Schema *schema, const Choice *choice, int *branches, int count, const Sample *sample,
          int levels)
{
    int best = PG_INT32_MIN;
    int kept = 0;

    for (int i = 0; i < count; i++) {
        int fit =
            fit_of_sample(view_of(schema, list_nth(choice->branches, branches[i])), sample, levels);

        if (fit > best) {
            best = fit;
            kept = 0;
        }
        if (fit == best)
            branches[kept++] = branches[i];
    }
    return kept;
}

static int
find_branches_of_type(const Dispatch *dispatch, uint32 types, int *branches)
{
    int count = 0;

    for (int i = 0; i < dispatch->count; i++)
        if (dispatch->types[i] & types)
            branches[count++] = i;
    return count;
}

/* The branches that accept the value, or else the one that its discriminator leaves. */
static int
find_accepting_branches(Schema *schema, Choice *choice, JValue value, int *branches)
{
    Candidates candidates;
    int count = 0;
    int accepting = 0;

    candidates_open(&candidates, schema, choice, value);
    for (int branch; (branch = candidates_next(&candidates)) >= 0;)
        branches[count++] = branch;
    if (count == 1 && candidates.tag.type == J_STRING &&
        choice->dispatch->sieves[branches[0]].lists_tags)
        return 1;
    for (int i = 0; i < count; i++)
        if (node_accepts(schema, list_nth(choice->branches, branches[i]), value))
            branches[accepting++] = branches[i];
    return accepting;
}

static pg_noinline Meant
choose_by_fit(Schema *schema, const Choice *choice, JValue value, int *branches, int count)
{
    Sample sample;

    take_sample(&sample, value);
    for (int levels = 0; count > 1 && levels <= MAX_LEVELS_COMPARED; levels++)
        count = keep_best(schema, choice, branches, count, &sample, levels);
    return (Meant){branches[0], count == 1};
}

static Meant
choose(Schema *schema, Choice *choice, JValue value, int *branches)
{
    const Dispatch *dispatch = choice->dispatch;
    uint32 type = type_bit_of(value);
    int count = find_branches_of_type(dispatch, type, branches);

    /* A value of the wrong type is still meant for the one branch that is not for null. */
    if (count == 0) {
        count = find_branches_of_type(dispatch, TYPE_ANY & ~TYPE_NULL, branches);
        return count == 1 ? (Meant){branches[0], true} : (Meant){-1, false};
    }
    if (count == 1)
        return (Meant){branches[0], true};

    int accepting = find_accepting_branches(schema, choice, value, branches);

    if (accepting == 1)
        return (Meant){branches[0], true};
    if (accepting > 1)
        return (Meant){choose_by_fit(schema, choice, value, branches, accepting).branch, true};
    return choose_by_fit(schema, choice, value, branches,
                         find_branches_of_type(dispatch, type, branches));
}

Meant
union_branch_meant(Schema *schema, Choice *choice, JValue value)
{
    int few[128];
    int count = dispatch_of(schema, choice)->count;
    int *branches = count <= (int) lengthof(few) ? few : palloc(count * sizeof(int));
    Meant meant = choose(schema, choice, value, branches);

    if (branches != few)
        pfree(branches);
    return meant;
}

/* Whether a key or a value that the condition asks about is there in another spelling. */
static pg_noinline bool
drift_hides_answer(View *condition, JValue value)
{
    const Shape *shape = &condition->shape;
    Sample sample;

    take_sample(&sample, value);
    for (int i = 0; i < sample.count; i++) {
        int field = shape_find_field(shape, sample.members[i].key);

        if (field >= 0 ? how_listed(shape_of_field(shape, field), sample.members[i].value) ==
                             LISTED_LOOSELY
                       : find_folded_field(condition, sample.members[i].folded) >= 0)
            return true;
    }
    return false;
}

/* The branch to settle on, or -1 to leave the choice open. */
static int
settle_on(Schema *schema, Choice *choice, JValue value)
{
    if (choice_is_union(choice)) {
        Meant meant = union_branch_meant(schema, choice, value);

        return meant.certain ? meant.branch : -1;
    }
    if (choice->condition != nullptr &&
        drift_hides_answer(view_of(schema, choice->condition), value))
        return -1;

    int branch = choice_decide(schema, choice, value);

    /* The key that a schema depends on may be there under another name. */
    return choice->condition == nullptr && branch != 0 ? -1 : branch;
}

static Decision *
decision_create(Schema *schema, const Decision *previous, int branch)
{
    Decision *decision = MemoryContextAlloc(schema->context, sizeof(Decision));

    *decision = (Decision){.previous = previous, .branch = branch};
    return decision;
}

/* NULL once the schema keeps as many decisions as it may. */
static Decision *
decision_after(Schema *schema, Decision *decision, const Choice *choice, int branch)
{
    if (decision->next != nullptr && decision->next[branch + 1] != nullptr)
        return decision->next[branch + 1];
    if (schema->decision_count >= MAX_DECISIONS_KEPT)
        return nullptr;
    if (decision->next == nullptr)
        decision->next = MemoryContextAllocZero(
            schema->context, (list_length(choice->branches) + 1) * sizeof(Decision *));
    decision->next[branch + 1] = decision_create(schema, decision, branch);
    schema->decision_count++;
    return decision->next[branch + 1];
}

static View *
view_after(const View *view, const Decision *last)
{
    List *nodes = list_make1(view->node);

    for (int i = list_length(view->open) - 1; i >= 0; i--, last = last->previous)
        if (last->branch >= 0)
            nodes = add_settlement(view->schema, nodes, list_nth(view->open, i), last->branch);
    return view_of(view->schema, node_for_all(view->schema, nodes));
}

/* Settles all the open choices that it can. The branches may bring new ones. */
static View *
settle_open_choices(View *view, JValue value)
{
    Schema *schema = view->schema;
    ListCell *cell;

    if (view->decisions == nullptr)
        view->decisions = decision_create(schema, nullptr, -1);

    Decision *decision = view->decisions;

    foreach (cell, view->open) {
        decision =
            decision_after(schema, decision, lfirst(cell), settle_on(schema, lfirst(cell), value));
        if (decision == nullptr)
            return view;
    }
    if (decision->view == nullptr)
        decision->view = view_after(view, decision);
    return decision->view;
}

const Shape *
shape_for(const Shape *shape, JValue value)
{
    View *view = view_behind(shape);

    if (view->open == NIL || value.type == J_ABSENT)
        return shape;
    run_begin(view->schema, value);
    for (const View *before = nullptr; view != before && view->open != NIL;) {
        before = view;
        view = settle_open_choices(view, value);
    }
    run_end(view->schema);
    return &view->shape;
}
