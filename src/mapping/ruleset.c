/*
 * Compiles rules into a trie of their paths. All that can be settled without a payload is settled
 * here: implied moves, chains of rules, and which rules belong to this version of the schema.
 */
#include "compat.h"

#include "mapping/trie.h"
#include "miscadmin.h"
#include "stated_limits.h"

/* Chains may fork where rules share a `from`. This bounds the work for one rule. */
constexpr int MAX_CHAIN_VISITS = 64;

/* A rule as it was written, or the move of an array that it implies. */
typedef struct Declared {
    Place *from;
    Place *to;
    const Conversion *conversion;
    RuleUse *use;
} Declared;

typedef struct Compiler {
    RuleSet *set;
    bool coerce;
    List *declared;
    List *steps;
    int visits_left;
} Compiler;

typedef struct ParsedRule {
    Path from;
    Path to;
    const Conversion *conversion;
} ParsedRule;

static const char *
parse_rule(const Rule *rule, ParsedRule *parsed)
{
    const char *problem;

    if (!path_parse(rule->from, &parsed->from))
        return "\"from\" is not a JSON Pointer such as /customer/custId";
    if (rule->to && !path_parse(rule->to, &parsed->to))
        return "\"to\" is not a JSON Pointer such as /customer/customer_id";
    parsed->conversion = conversion_parse(rule->convert, &problem);
    if (!parsed->conversion)
        return problem;

    bool converts = !conversion_is_none(parsed->conversion);

    if (!rule->to && parsed->from.depth == 0)
        return "the whole payload cannot be set aside";
    if (!rule->to)
        return converts ? "a key that is set aside takes no conversion" : nullptr;
    if (path_count_wildcards(parsed->from) != path_count_wildcards(parsed->to))
        return "\"from\" and \"to\" must have the same number of * segments";
    if (!converts && strcmp(rule->from, rule->to) == 0)
        return "the rule neither moves nor converts anything";
    return nullptr;
}

/* The TypeBits that the schema allows at the end of a path; none where it has no such place. */
static uint32
types_at(const Shape *shape, const JValue *segments, int depth)
{
    if (!shape || depth == 0)
        return shape ? shape->types : 0;
    check_stack_depth();
    if (!segment_is_wildcard(segments[0]))
        return types_at(shape_of_key(shape, segments[0]), segments + 1, depth - 1);

    uint32 types = 0;

    if (shape->types & TYPE_ARRAY)
        types = types_at(shape_of_item(shape, PG_UINT32_MAX), segments + 1, depth - 1);
    if (types == 0 && shape->types & TYPE_OBJECT)
        types = types_at(shape_of_any_entry(shape), segments + 1, depth - 1);
    return types;
}

const char *
rule_problem(const Rule *rule, Schema *schema)
{
    ParsedRule parsed;
    const char *problem = parse_rule(rule, &parsed);

    if (problem || !rule->to || !schema ||
        types_at(shape_root(schema), parsed.to.segments, parsed.to.depth))
        return problem;
    return psprintf("the schema has no field at \"%s\"", rule->to);
}

static void
grow_slots(Place *place)
{
    Place **old = place->slots;
    uint32 old_count = place->slot_count;

    place->slot_count = Max(old_count * 2, 4);
    place->slots = palloc0(place->slot_count * sizeof(Place *));
    for (uint32 i = 0; i < old_count; i++)
        if (old[i])
            *place_slot(place, old[i]->segment) = old[i];
}

static Place *
ensure_child(Place *parent, JValue segment)
{
    bool is_wildcard = segment_is_wildcard(segment);
    Place *child = is_wildcard ? parent->wildcard : place_child(parent, segment);

    if (child)
        return child;
    child = palloc(sizeof(Place));
    *child = (Place){.parent = parent,
                     .segment = segment,
                     .depth = parent->depth + 1,
                     .text = parent->text ? path_append(parent->text, segment) : ""};
    if (is_wildcard) {
        parent->wildcard = child;
        return child;
    }
    if (++parent->child_count * 2 > parent->slot_count)
        grow_slots(parent);
    parent->key_lengths |= UINT64CONST(1) << segment.length % 64;
    *place_slot(parent, segment) = child;
    return child;
}

static Place *
ensure_path(RuleSet *set, Path path)
{
    Place *place = ensure_child(set->top, ROOT_KEY);

    for (int i = 0; i < path.depth; i++)
        place = ensure_child(place, path.segments[i]);
    return place;
}

/* Where a place ends up when its ancestor moves. */
static Place *
rebase(const Place *place, const Place *ancestor, Place *moved)
{
    check_stack_depth();
    if (place == ancestor)
        return moved;
    return ensure_child(rebase(place->parent, ancestor, moved), place->segment);
}

static bool
is_below(const Place *place, const Place *ancestor)
{
    do
        place = place->parent;
    while (place && place != ancestor);
    return place != nullptr;
}

static uint32
types_at_place(const RuleSet *set, const Place *place)
{
    JValue segments[MAX_PAYLOAD_DEPTH];
    int depth = place->depth - 1;

    if (depth > MAX_PAYLOAD_DEPTH)
        return 0;
    for (int i = depth - 1; i >= 0; i--, place = place->parent)
        segments[i] = place->segment;
    return types_at(shape_root(set->schema), segments, depth);
}

static void
declare(Compiler *compiler, Declared declared)
{
    Declared *copy = palloc(sizeof(Declared));

    *copy = declared;
    compiler->declared = lappend(compiler->declared, copy);
    declared.from->declared = lappend(declared.from->declared, copy);
}

static void
declare_rule(Compiler *compiler, Rule *rule, int position, const Conversion *none)
{
    ParsedRule parsed;

    if (parse_rule(rule, &parsed))
        return;
    if (!rule->to &&
        (!rule->approved || segment_is_wildcard(parsed.from.segments[parsed.from.depth - 1])))
        return;

    RuleUse *use = palloc(sizeof(RuleUse));

    *use = (RuleUse){.rule = rule, .position = position};
    declare(compiler,
            (Declared){ensure_path(compiler->set, parsed.from),
                       rule->to ? ensure_path(compiler->set, parsed.to) : nullptr,
                       compiler->coerce || rule->approved ? parsed.conversion : none, use});
}

/* The nearest array or map that a place lies in, or NULL. */
static Place *
enclosing_collection(const Place *place)
{
    while (place->parent && !segment_is_wildcard(place->segment))
        place = place->parent;
    return place->parent;
}

static void
declare_implied_move(Compiler *compiler, const Declared *rule, const Conversion *none)
{
    Place *from = enclosing_collection(rule->from);
    Place *to = from && rule->to ? enclosing_collection(rule->to) : nullptr;
    ListCell *cell;

    if (!to || from == to)
        return;
    foreach (cell, from->declared)
        if (((Declared *) lfirst(cell))->to == to)
            return;
    declare(compiler, (Declared){from, to, none, rule->use});
}

static void
add_step(Compiler *compiler, Place *from, Step draft, uint32 target_types)
{
    draft.converts = !conversion_is_none(draft.conversion);
    draft.lossless = conversion_is_lossless(draft.conversion);
    if (from == draft.to && !draft.converts)
        return;

    Step *step = palloc(sizeof(Step));
    Step **last = from == draft.to ? &from->conversions : &from->moves;

    *step = draft;
    if (step->to) {
        step->nests = is_below(step->to, from);
        step->hoists = is_below(from, step->to);
        step->line = palloc((step->to->depth + 1) * sizeof(Place *));
        for (const Place *place = step->to; place; place = place->parent)
            step->line[place->depth] = place;
    }
    while (*last)
        last = &(*last)->next;
    *last = step;
    compiler->steps = lappend(compiler->steps, step);

    for (Place *above = from->parent; above; above = above->parent) {
        above->has_steps_below = true;
        above->opens_strings |= compiler->coerce || step->approved;
    }
    if (from == step->to && !step->lossless &&
        conversion_input_types(step->conversion) & target_types)
        compiler->set->rereads_valid = true;
}

static Step
extend_chain(Step chain, const Declared *next)
{
    chain.via = lappend(list_copy(chain.via), unconstify(Place *, chain.to));
    chain.uses = lappend(list_copy(chain.uses), next->use);
    chain.approved &= next->use->rule->approved;
    if (next->from == chain.to)
        chain.conversion = conversion_join(chain.conversion, next->conversion);
    chain.to = rebase(chain.to, next->from, next->to);
    return chain;
}

/*
 * Adds the step if it ends in the schema. Otherwise its `to` is a path of another version, and the
 * deepest rules that speak of that path carry it on. Returns whether it led anywhere.
 */
static bool
follow_chain(Compiler *compiler, Place *from, Step chain)
{
    if (!chain.conversion || compiler->visits_left-- <= 0 || (chain.to == from && chain.via))
        return false;

    uint32 types = types_at_place(compiler->set, chain.to);
    bool arrived = types != 0;

    if (arrived)
        add_step(compiler, from, chain, types);
    if (list_length(chain.uses) == MAX_RULES_CHAINED)
        return arrived;
    for (const Place *place = chain.to; place && !arrived; place = place->parent) {
        bool is_own_field = place->declared && types_at_place(compiler->set, place);
        ListCell *cell;

        foreach (cell, place->declared) {
            const Declared *next = lfirst(cell);

            if (next->to && next->to != place && !list_member_ptr(chain.uses, next->use) &&
                (!is_own_field || is_below(next->to, place)))
                arrived |= follow_chain(compiler, from, extend_chain(chain, next));
        }
    }
    return arrived;
}

static void
compile_declared(Compiler *compiler, const Declared *declared)
{
    Step step = {.from = declared->from,
                 .to = declared->to,
                 .conversion = declared->conversion,
                 .uses = list_make1(declared->use),
                 .mapping_id = declared->use->rule->mapping_id,
                 .approved = declared->use->rule->approved};

    compiler->visits_left = MAX_CHAIN_VISITS;
    if (step.to)
        follow_chain(compiler, declared->from, step);
    else
        add_step(compiler, declared->from, step, 0);
}

static bool
leads_to(const Place *place, const Place *goal, int steps_left, int *visits_left)
{
    if (place == goal)
        return true;
    for (const Step *step = place->moves; step && steps_left > 0; step = step->next)
        if (step->to && (*visits_left)-- > 0 &&
            leads_to(step->to, goal, steps_left - 1, visits_left))
            return true;
    return false;
}

RuleSet *
ruleset_compile(const List *rules, Schema *schema, bool coerce)
{
    RuleSet *set = palloc(sizeof(RuleSet));
    Compiler compiler = {.set = set, .coerce = coerce};
    const char *problem;
    const Conversion *none = conversion_parse("none", &problem);
    ListCell *cell;

    *set = (RuleSet){.schema = schema, .top = palloc0(sizeof(Place))};
    foreach (cell, rules) {
        CHECK_FOR_INTERRUPTS();
        declare_rule(&compiler, lfirst(cell), foreach_current_index(cell), none);
    }
    /* The list grows meanwhile, so an implied move implies that of the array around it. */
    foreach (cell, compiler.declared)
        declare_implied_move(&compiler, lfirst(cell), none);
    foreach (cell, compiler.declared) {
        CHECK_FOR_INTERRUPTS();
        compile_declared(&compiler, lfirst(cell));
    }
    foreach (cell, compiler.steps) {
        Step *step = lfirst(cell);
        int visits_left = MAX_CHAIN_VISITS;

        step->is_plain = step->to && !step->converts && !step->to->conversions &&
                         step->from->moves == step && !step->next;
        step->in_cycle =
            step->to && leads_to(step->to, step->from, MAX_RULES_CHAINED, &visits_left);
    }
    return set;
}

bool
ruleset_rereads_valid(const RuleSet *set)
{
    return set->rereads_valid;
}
