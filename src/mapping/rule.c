/* Rules as plain data, and their form in JSON. */
#include "compat.h"

#include "json/build.h"
#include "mapping/rule.h"
#include "miscadmin.h"

Rule *
rule_make(const char *from, const char *to, const char *convert)
{
    Rule *rule = palloc0(sizeof(Rule));

    rule->from = pstrdup(from);
    rule->to = to ? pstrdup(to) : nullptr;
    rule->convert = pstrdup(convert ? convert : "none");
    return rule;
}

bool
rule_equal(const Rule *a, const Rule *b)
{
    return strcmp(a->from, b->from) == 0 && strcmp(a->convert, b->convert) == 0 &&
           (a->to && b->to ? strcmp(a->to, b->to) == 0 : a->to == b->to);
}

static const char *
read_rule(JValue item, Rule *rule)
{
    JValue from = jvalue_get(item, "from");
    JValue to = jvalue_get(item, "to");
    JValue convert = jvalue_get(item, "convert");

    if (item.type != J_OBJECT)
        return "is not an object";
    if (from.type != J_STRING)
        return "needs a path as \"from\"";
    if (to.type != J_STRING && to.type != J_NULL)
        return "needs a path as \"to\", or null to set the key aside";
    if (convert.type != J_STRING && convert.type != J_NULL && convert.type != J_ABSENT)
        return "needs a string as \"convert\"";
    rule->from = jvalue_to_cstring(from);
    rule->to = to.type == J_STRING ? jvalue_to_cstring(to) : nullptr;
    rule->convert = convert.type == J_STRING ? jvalue_to_cstring(convert) : "none";
    return nullptr;
}

List *
rules_from_json(JValue array, const char **problem)
{
    *problem = nullptr;
    if (array.type != J_ARRAY) {
        *problem = "rules must be an array of objects with \"from\", \"to\" and \"convert\"";
        return NIL;
    }

    List *rules = NIL;
    JCursor cursor = jcursor_open(array);

    for (JValue item; jcursor_next_item(&cursor, &item);) {
        Rule *rule = palloc0(sizeof(Rule));
        const char *fault = read_rule(item, rule);

        CHECK_FOR_INTERRUPTS();
        if (fault) {
            *problem = psprintf("rule %u %s", cursor.index, fault);
            return NIL;
        }
        rules = lappend(rules, rule);
    }
    return rules;
}

Jsonb *
rules_to_jsonb(const List *rules)
{
    JNode *array = jnode_array();
    ListCell *cell;

    foreach (cell, rules) {
        const Rule *rule = lfirst(cell);
        JNode *object = jnode_object();

        jnode_put(object, "to", jnode_string(rule->to));
        jnode_put(object, "from", jnode_string(rule->from));
        jnode_put(object, "convert", jnode_string(rule->convert));
        jnode_append(array, object);
    }
    return jnode_to_jsonb(array);
}

bool
rules_contain(const List *rules, const Rule *rule)
{
    for (int i = 0; i < list_length(rules); i++)
        if (rule_equal(list_nth(rules, i), rule))
            return true;
    return false;
}
