/* Compares the words of two paths: the same, the same in meaning, different or opposed. */
#include "compat.h"

#include "mapping/name.h"

constexpr double NEAR_SYNONYM_STRENGTH = 0.75;

typedef struct Item {
    const Word *word;
    bool optional; /* may be missing on the other side without changing anything */
    bool in_leaf;
    bool ends_name;
    int partner;     /* the same word on the other side, or -1 */
    double strength; /* of its best match */
} Item;

/* The words of one label in a row. */
typedef struct Row {
    Item items[MAX_LABEL_SEGMENTS * MAX_NAME_WORDS];
    int count;
} Row;

static const Item *
last_item(const Row *row)
{
    if (row->count < 1 || row->count > (int) lengthof(row->items))
        elog(ERROR, "a label has %d words", row->count);
    return &row->items[row->count - 1];
}

static const Words *
words_of(const KeyName *name, bool by_meaning)
{
    return by_meaning ? &name->concepts : &name->words;
}

static bool
has_role(const Item *item, uint32 roles)
{
    return (item->word->term->roles & roles) != 0;
}

/* Whether a word only repeats the name of the object that it stands in. */
static bool
repeats_surroundings(const Word *word, const KeyName *around, bool by_meaning, bool names_an_id)
{
    const Words *words = around ? words_of(around, by_meaning) : nullptr;

    if (!words || (word->term->roles & ROLE_RELATIVE) || !words_contain(words, word->text))
        return false;

    int subject = words->count - 1;

    while (subject > 0 && (words->items[subject].term->roles & (ROLE_GROUPING | ROLE_MILD)))
        subject--;
    /* In customer_orders, customer_id is not the id. */
    return !names_an_id || strcmp(words->items[subject].text, word->text) == 0;
}

/* Whether a leaf only names the content of its parent: port/number, price/amount, tags/items. */
static bool
is_bare_content(const KeyName *leaf, const KeyName *parent)
{
    const char *text = leaf->words.items[0].text;

    if (leaf->words.count == 1 && (leaf->words.items[0].term->roles & ROLE_MEMBERS))
        return leaf->words.items[0].plural;
    return leaf->words.count == 1 &&
           (strcmp(text, "value") == 0 ||
            strcmp(text, name_has_role(parent, ROLE_MONEY) ? "amount" : "number") == 0);
}

static void
fill_row(Row *row, const Label *label, Surroundings surroundings, bool by_meaning)
{
    const KeyName *leaf = label->segments[label->count - 1];
    const Words *leaf_words = words_of(leaf, by_meaning);
    bool names_an_id = leaf_words->items[leaf_words->count - 1].term->roles & ROLE_HEAD;
    bool groups_moments = label->count > 1 && name_is_all(leaf, ROLE_MOMENT) &&
                          name_is_all(label->segments[label->count - 2], ROLE_MOMENT);
    uint32 grouping = name_is_all(leaf, ROLE_GENERIC) && !groups_moments ? 0 : ROLE_GROUPING;

    row->count = 0;
    for (int s = 0; s < label->count; s++) {
        const KeyName *name = label->segments[s];
        const KeyName *parent = s > 0 ? label->segments[s - 1] : nullptr;
        const Words *words = words_of(name, by_meaning);
        bool in_leaf = s == label->count - 1;
        bool idle =
            in_leaf ? parent && is_bare_content(leaf, parent)
                    : name_is_envelope(name) && (grouping || !name_has_role(name, ROLE_GROUPING));

        for (int i = 0; i < words->count; i++) {
            const Word *word = &words->items[i];
            uint32 roles = word->term->roles;
            /* The last word of billing_address/city or customer_data/name only groups. */
            bool optional =
                idle ||
                (!in_leaf && i == words->count - 1 &&
                 ((roles & grouping) || (i > 0 && (roles & ROLE_ENVELOPE) && (roles & ROLE_MILD))));

            if (words->count > 1 && parent)
                optional |= repeats_surroundings(word, parent, by_meaning, names_an_id);
            for (size_t n = 0; words->count > 1 && !parent && n < lengthof(surroundings.names); n++)
                optional |=
                    repeats_surroundings(word, surroundings.names[n], by_meaning, names_an_id);
            row->items[row->count++] =
                (Item){word, optional, in_leaf, i == words->count - 1, -1, 0};
        }
    }
}

static bool
may_read_as(const Word *abbreviation, const Word *word)
{
    for (int i = 0; i < abbreviation->term->reading_count; i++)
        if (strcmp(abbreviation->term->readings[i], word->text) == 0)
            return true;
    return false;
}

static bool
are_same(const Word *a, const Word *b)
{
    const Unit *unit = a->term->unit;
    const Unit *other = b->term->unit;

    return strcmp(a->text, b->text) == 0 || may_read_as(a, b) || may_read_as(b, a) ||
           (unit && other && unit->family == other->family && unit->power == other->power);
}

static void
pair_items(Row *rows, int from, int to)
{
    rows[SIDE_FROM].items[from].partner = to;
    rows[SIDE_TO].items[to].partner = from;
    rows[SIDE_FROM].items[from].strength = rows[SIDE_TO].items[to].strength = 1;
}

/* Words that must be matched go first, so that an optional one never takes their partner. */
static void
pair_same_words(Row *rows)
{
    for (int optionals = 0; optionals <= 2; optionals++)
        for (int i = 0; i < rows[SIDE_FROM].count; i++)
            for (int j = 0; j < rows[SIDE_TO].count; j++) {
                const Item *a = &rows[SIDE_FROM].items[i];
                const Item *b = &rows[SIDE_TO].items[j];

                if (a->partner < 0 && b->partner < 0 && a->optional + b->optional == optionals &&
                    are_same(a->word, b->word))
                    pair_items(rows, i, j);
            }
}

static bool
is_left_over(const Item *item)
{
    return item->partner < 0 && !item->optional;
}

static int
count_left_over(const Row *row)
{
    int count = 0;

    for (int i = 0; i < row->count; i++)
        count += is_left_over(&row->items[i]);
    return count;
}

static void
pair_typos(Row *rows, Comparison *result)
{
    for (int i = 0; i < rows[SIDE_FROM].count; i++)
        for (int j = 0; j < rows[SIDE_TO].count; j++) {
            const Item *a = &rows[SIDE_FROM].items[i];
            const Item *b = &rows[SIDE_TO].items[j];

            if (!is_left_over(a) || !is_left_over(b))
                continue;

            Shortening shortening =
                words_are_typo(a->word, b->word) ? SHORT_SURELY : word_shortening(a->word, b->word);

            if (shortening == SHORT_NOT)
                continue;
            pair_items(rows, i, j);
            result->typo = true;
            result->cut |= shortening == SHORT_PERHAPS;
        }
}

/* score/home is the home_score: where one side nests, one of a set of opposites may come last. */
static bool
is_nested_alternative(const Row *nested, const Item *item, const Row *flat)
{
    return flat->items[0].in_leaf && nested->count > 1 &&
           item == &nested->items[nested->count - 1] && !item[-1].in_leaf &&
           item->word->term->contrasts.count > 0 && item[-1].word->term->contrasts.count == 0;
}

/* Between two such words the order matters: an id's type is not a type's id. */
static bool
names_a_property(const Item *item)
{
    return has_role(item, ROLE_GENERIC | ROLE_HEAD) && !has_role(item, ROLE_MOMENT);
}

/* A weight in gram is one in grams, but a payment's day is not its days. */
static bool
plural_matters(const Word *word, const Row *row)
{
    return !word->term->unit || row->count == 1 || (word->term->roles & ROLE_CALENDAR);
}

/* Returns how many words both sides have. */
static int
inspect_pairs(const Row *rows, Comparison *result)
{
    int shared = 0;
    int previous = -1;
    int previous_property = -1;
    bool counts = false;

    for (int i = 0; i < rows[SIDE_FROM].count; i++) {
        const Item *a = &rows[SIDE_FROM].items[i];

        if (a->partner < 0)
            continue;

        const Item *b = &rows[SIDE_TO].items[a->partner];
        const Item *plural = a->word->plural ? a : b;

        shared += a->in_leaf || b->in_leaf;
        result->shares_content |= !has_role(a, ROLE_HEAD);
        result->plural |= a->word->plural != b->word->plural &&
                          plural_matters(a->word, &rows[SIDE_FROM]) && plural->ends_name &&
                          plural->in_leaf;
        result->ambiguous |= a->word->term->reading_count > 1 && b->word->term != a->word->term;
        counts |= strcmp(a->word->text, "count") == 0;
        result->shared_roles |= a->word->term->roles;
        if (names_a_property(a)) {
            result->reordered |= a->partner < previous_property;
            previous_property = a->partner;
        }
        if (has_role(a, ROLE_MOVABLE) || has_role(b, ROLE_MOVABLE) ||
            is_nested_alternative(&rows[SIDE_FROM], a, &rows[SIDE_TO]) ||
            is_nested_alternative(&rows[SIDE_TO], b, &rows[SIDE_FROM]))
            continue;
        result->reordered |= a->partner < previous;
        previous = a->partner;
    }
    result->plural &= !counts;
    return shared;
}

static bool
is_negation_of(const char *negated, const char *plain)
{
    static const char *const prefixes[] = {"un", "in", "im", "ir", "il", "non", "dis", "de"};

    for (size_t i = 0; i < lengthof(prefixes); i++)
        if (strncmp(negated, prefixes[i], strlen(prefixes[i])) == 0 &&
            strcmp(negated + strlen(prefixes[i]), plain) == 0)
            return true;
    return false;
}

/* lessee and lessor, trainee and trainer */
static bool
is_counterpart_of(const char *passive, const char *active)
{
    size_t stem = strlen(passive) - 2;

    return strlen(passive) > 4 && strlen(active) == stem + 2 && strcmp(passive + stem, "ee") == 0 &&
           strncmp(passive, active, stem) == 0 && active[stem + 1] == 'r';
}

static bool
is_ordinal(const Word *word)
{
    return isdigit((unsigned char) word->text[0]) || (strlen(word->text) == 1 && !word->term->unit);
}

static bool
are_opposed(const Word *a, const Word *b)
{
    const Unit *unit = a->term->unit;
    const Unit *other = b->term->unit;

    if (unit && other)
        return unit->family != other->family && strcmp(unit->family, "epoch") != 0 &&
               strcmp(other->family, "epoch") != 0;
    /* Only beside a length is `in` an inch. */
    if ((unit || other) && strcmp((unit ? unit : other)->family, "length") == 0 &&
        strcmp((unit ? b : a)->text, "in") == 0)
        return true;
    return terms_contrast(a->term, b->term) || (a->term->roles & b->term->roles & ROLE_CURRENCY) ||
           (is_ordinal(a) && is_ordinal(b)) || words_are_look_alikes(a, b) ||
           is_negation_of(a->text, b->text) || is_negation_of(b->text, a->text) ||
           is_counterpart_of(a->text, b->text) || is_counterpart_of(b->text, a->text);
}

static bool
find_opposition(const Row *rows, Comparison *result)
{
    for (Side side = SIDE_FROM; side <= SIDE_TO; side++)
        for (int i = 0; i < rows[side].count; i++) {
            const Item *a = &rows[side].items[i];

            if (!is_left_over(a))
                continue;
            if (has_role(a, ROLE_NEGATION)) {
                result->extra[side] = a->word->text;
                return true;
            }
            for (int j = 0; side == SIDE_FROM && j < rows[SIDE_TO].count; j++) {
                const Item *b = &rows[SIDE_TO].items[j];

                if (is_left_over(b) && are_opposed(a->word, b->word)) {
                    result->extra[SIDE_FROM] = a->word->text;
                    result->extra[SIDE_TO] = b->word->text;
                    return true;
                }
            }
        }
    return false;
}

static double
looseness(const Word *a, const Word *b)
{
    return terms_related(a->term, b->term) ? NEAR_SYNONYM_STRENGTH : words_resemblance(a, b);
}

static void
match_loosely(Row *rows, Comparison *result)
{
    for (int i = 0; i < rows[SIDE_FROM].count; i++) {
        Item *a = &rows[SIDE_FROM].items[i];
        Item *best = nullptr;

        for (int j = 0; a->partner < 0 && j < rows[SIDE_TO].count; j++) {
            Item *b = &rows[SIDE_TO].items[j];
            double strength = b->strength > 0 ? 0 : looseness(a->word, b->word);

            result->near_miss |= b->partner < 0 && words_are_one_slip_apart(a->word, b->word);
            if (strength > a->strength) {
                a->strength = strength;
                best = b;
            }
        }
        if (best)
            best->strength = a->strength;
    }
}

static bool
is_mild(const Item *item, bool shares_content)
{
    if (has_role(item, ROLE_NEUTRAL))
        return true;
    if (has_role(item, ROLE_MILD_PREFIX) && !item->ends_name)
        return shares_content;
    return has_role(item, ROLE_MILD) && item->ends_name &&
           (shares_content || !has_role(item, ROLE_HEAD));
}

static bool
ends_in_left_over(const Row *row)
{
    const Item *last = last_item(row);

    return is_left_over(last) && has_role(last, ROLE_HEAD | ROLE_MILD);
}

static void
classify_left_over(const Row *rows, Comparison *result)
{
    /* An id for a number, or an amount for a value, is a replacement and not an addition. */
    bool ending_replaced = ends_in_left_over(&rows[SIDE_FROM]) && ends_in_left_over(&rows[SIDE_TO]);

    result->akin = true;
    for (Side side = SIDE_FROM; side <= SIDE_TO; side++)
        for (int i = 0; i < rows[side].count; i++) {
            const Item *item = &rows[side].items[i];
            const Term *term = item->word->term;
            bool last = i == rows[side].count - 1;

            if (!is_left_over(item))
                continue;
            if (term->unit) {
                if (!result->unit[side] || strcmp(term->unit->family, "epoch") != 0)
                    result->unit[side] = term->unit;
            } else if (has_role(item, ROLE_CURRENCY))
                result->currency[side] = term->text;
            else if (!(last && ending_replaced) && is_mild(item, result->shares_content))
                result->mild =
                    item->ends_name && !has_role(item, ROLE_NEUTRAL) ? term : result->mild;
            else if (last && (ending_replaced || has_role(item, ROLE_HEAD)))
                result->head[side] = term->text;
            else {
                if (!result->extra[side] || has_role(item, ROLE_RELATIVE | ROLE_QUALIFIER))
                    result->extra[side] = item->word->text;
                /* With a near synonym on the other side, a word makes no other quantity. */
                result->extra_roles |=
                    term->roles & ~(uint32) (item->strength > 0 ? ROLE_OTHER_QUANTITY : 0);
                result->extra_count++;
                result->akin &= item->strength == NEAR_SYNONYM_STRENGTH;
            }
        }
    result->akin &= result->extra_count > 0;
}

static double
weight_of(const Item *item)
{
    if (item->strength == 0 && (item->optional || is_mild(item, true)))
        return 0.05;
    if (item->word->term->unit || has_role(item, ROLE_CURRENCY))
        return 0.3;
    if (item->strength == 0 && !item->in_leaf)
        return 0.4;
    return has_role(item, ROLE_HEAD) ? 0.45 : 1;
}

/* Whether a lone unknown word is the other side's initials: poc for point_of_contact. */
static bool
are_initials(const Row *initials, const Row *spelt_out)
{
    if (initials->count != 1 || spelt_out->count < 2)
        return false;

    const Word *word = initials->items[0].word;

    if (word->known || strlen(word->text) != (size_t) spelt_out->count)
        return false;
    for (int i = 0; i < spelt_out->count; i++)
        if (spelt_out->items[i].word->text[0] != word->text[i])
            return false;
    return true;
}

static double
similarity_of(const Row *rows)
{
    double matched = 0;
    double total = 0;

    if (are_initials(&rows[SIDE_FROM], &rows[SIDE_TO]) ||
        are_initials(&rows[SIDE_TO], &rows[SIDE_FROM]))
        return 0.65;
    for (Side side = SIDE_FROM; side <= SIDE_TO; side++)
        for (int i = 0; i < rows[side].count; i++) {
            double weight = weight_of(&rows[side].items[i]);

            matched += weight * rows[side].items[i].strength;
            total += weight;
        }
    return matched / total;
}

static bool
names_a_time(const Word *word)
{
    return strcmp(word->text, "date") == 0 || strcmp(word->text, "time") == 0 ||
           strcmp(word->text, "timestamp") == 0 || strcmp(word->text, "datetime") == 0;
}

/* The ending in which alone the names differ, if it may only say what form the value has. */
static const char *
find_type_word(const Row *rows, int left_over)
{
    const Item *from = last_item(&rows[SIDE_FROM]);
    const Item *to = last_item(&rows[SIDE_TO]);
    const Item *ending = is_left_over(from) ? from : to;
    const Word *other = (ending == from ? to : from)->word;

    if (!is_left_over(ending) || left_over != is_left_over(from) + is_left_over(to))
        return nullptr;
    if (names_a_time(ending->word))
        return left_over == 1 || names_a_time(other) ? "time" : nullptr;
    if (left_over > 1)
        return nullptr;
    if (strcmp(ending->word->text, "count") == 0)
        return other->plural ? "count" : nullptr;
    return has_role(ending, ROLE_FORM | ROLE_TYPE) ? ending->word->text : nullptr;
}

static const Term *
find_dropped_group(const Row *row)
{
    int parent = (int) (last_item(row) - row->items);

    while (parent >= 0 && row->items[parent].in_leaf)
        parent--;
    /* In billing_address/city for billing_city, the rest of the parent's name is matched. */
    if (parent < 0 || (parent > 0 && !row->items[parent - 1].ends_name))
        return nullptr;

    const Item *item = &row->items[parent];

    return item->optional && item->partner < 0 && has_role(item, ROLE_GROUPING | ROLE_ENVELOPE)
               ? item->word->term
               : nullptr;
}

static Comparison
compare_rows(const Label *from, const Label *to, Surroundings surroundings, bool by_meaning)
{
    Comparison result = {.kinship = KIN_OPPOSED};
    Row rows[2];

    fill_row(&rows[SIDE_FROM], from, surroundings, by_meaning);
    fill_row(&rows[SIDE_TO], to, surroundings, by_meaning);
    pair_same_words(rows);
    if (!by_meaning)
        pair_typos(rows, &result);

    int shared = inspect_pairs(rows, &result);
    int left = count_left_over(&rows[SIDE_FROM]) + count_left_over(&rows[SIDE_TO]);
    bool opposed = left > 0 && find_opposition(rows, &result);

    if (!by_meaning && !opposed && !result.reordered && result.shares_content && shared > 0)
        result.type_word = find_type_word(rows, left);
    if (!opposed && left > 0) {
        match_loosely(rows, &result);
        classify_left_over(rows, &result);
    }
    result.similarity = similarity_of(rows);
    result.shares_word = shared > 0;
    result.group = find_dropped_group(&rows[SIDE_FROM]);
    result.bare_content =
        from->count > 1 &&
        is_bare_content(from->segments[from->count - 1], from->segments[from->count - 2]) &&
        last_item(&rows[SIDE_FROM])->partner < 0;
    if (opposed)
        return result;
    if (shared == 0 || result.extra_count > 0)
        result.kinship = KIN_DIFFERENT;
    else
        result.kinship = left > 0 || by_meaning || result.reordered ? KIN_MEANING : KIN_SAME;
    return result;
}

static bool
are_spelt_alike(const Label *from, const Label *to)
{
    const char *a = "";
    const char *b = "";

    for (int i = 0, j = 0;; a++, b++) {
        while (*a == '\0' && i < from->count)
            a = from->segments[i++]->spelling;
        while (*b == '\0' && j < to->count)
            b = to->segments[j++]->spelling;
        if (*a != *b || *a == '\0')
            return *a == *b;
    }
}

Comparison
labels_compare(const Label *from, const Label *to, Surroundings surroundings)
{
    const char *opening = from->segments[from->count - 1]->opening;
    const char *other = to->segments[to->count - 1]->opening;

    if (names_differ_in_unit(from->segments[from->count - 1], to->segments[to->count - 1]))
        return (Comparison){.kinship = KIN_OPPOSED, .similarity = 1, .unit_case = true};
    if (are_spelt_alike(from, to))
        return (Comparison){
            .kinship = KIN_SAME, .similarity = 1, .shares_word = true, .shares_content = true};

    Comparison literal = compare_rows(from, to, surroundings, false);

    /* has_manager is not is_manager. */
    if ((literal.kinship >= KIN_MEANING || literal.type_word) && opening && other &&
        strcmp(opening, other) != 0)
        return (Comparison){.kinship = KIN_OPPOSED, .extra = {opening, other}};
    if (literal.kinship == KIN_SAME)
        return literal;

    Comparison meant = compare_rows(from, to, surroundings, true);

    meant.type_word = literal.type_word;

    if (literal.kinship == KIN_MEANING && meant.kinship < KIN_MEANING)
        return literal;
    if (literal.kinship == meant.kinship)
        meant.similarity = Max(meant.similarity, literal.similarity);
    return meant;
}

Comparison
names_compare(const KeyName *from, const KeyName *to)
{
    return labels_compare(&(Label){{from}, 1}, &(Label){{to}, 1},
                          (Surroundings){{nullptr, nullptr}});
}
