/*
 * The keywords that judge a value by itself, with no subschema. Each function returns those that
 * fail. `possible` is a constant, so that a caller who knows the node gets code for it alone.
 */
#pragma once

#include "schema/validate.h"

static pg_attribute_always_inline KeywordSet
failure_if(bool failed, Keyword keyword)
{
    return failed ? KEYWORD_BIT(keyword) : 0;
}

static pg_attribute_always_inline KeywordSet
length_failures(const SchemaNode *node, JValue string)
{
    uint32 characters = 0;

    /* A character takes one to four bytes, which mostly settles it without counting. */
    if (likely(string.length <= node->max_length && (string.length + 3) / 4 >= node->min_length))
        return 0;
    for (uint32 i = 0; i < string.length; i++)
        characters += (string.data[i] & 0xC0) != 0x80;
    return failure_if(characters < node->min_length, KW_MIN_LENGTH) |
           failure_if(characters > node->max_length, KW_MAX_LENGTH);
}

static pg_attribute_always_inline KeywordSet
string_failures(Schema *schema, const SchemaNode *node, JValue string, KeywordSet possible)
{
    KeywordSet failures = possible & LENGTH_KEYWORDS ? length_failures(node, string) : 0;

    if (possible & node->keywords & KEYWORD_BIT(KW_ENUM))
        failures |= failure_if(name_table_find(&node->enumeration->strings, string) < 0, KW_ENUM);
    if (possible & node->keywords & KEYWORD_BIT(KW_CONST))
        failures |= failure_if(
            node->constant.type != J_STRING || jkey_compare(node->constant, string) != 0, KW_CONST);
    if (possible & node->keywords & KEYWORD_BIT(KW_PATTERN))
        failures |= failure_if(!run_pattern(schema, node->pattern, string), KW_PATTERN);
    if ((possible & KEYWORD_BIT(KW_FORMAT)) && node->format != nullptr)
        failures |= failure_if(!node->format(string), KW_FORMAT);
    return failures;
}

/* `past` is the result of a comparison that breaks the bound; 0 breaks an exclusive one too. */
static pg_attribute_always_inline KeywordSet
bound_failure(const SchemaNode *node, Decimal number, Keyword bound, int past, KeywordSet possible)
{
    if (!(possible & node->keywords & KEYWORD_BIT(bound)))
        return 0;

    int order = decimal_compare(number, node->number->bounds[bound - KW_MINIMUM]);

    return failure_if(order == past || (order == 0 && bound >= KW_EXCLUSIVE_MINIMUM), bound);
}

static pg_attribute_always_inline KeywordSet
number_failures(const SchemaNode *node, JValue value, KeywordSet possible)
{
    Decimal number = decimal_from(value);
    KeywordSet failures = bound_failure(node, number, KW_MINIMUM, -1, possible) |
                          bound_failure(node, number, KW_MAXIMUM, 1, possible) |
                          bound_failure(node, number, KW_EXCLUSIVE_MINIMUM, -1, possible) |
                          bound_failure(node, number, KW_EXCLUSIVE_MAXIMUM, 1, possible);

    if (!(node->types & TYPE_FRACTION))
        failures |= failure_if(!(node->types & TYPE_INTEGER) || !decimal_is_integer(number) ||
                                   (node->whole_numbers_only && number.scale > 0),
                               KW_TYPE);
    if (possible & node->keywords & KEYWORD_BIT(KW_MULTIPLE_OF))
        failures |= failure_if(!decimal_is_multiple(value, node->number->divisor), KW_MULTIPLE_OF);
    return failures;
}

static pg_attribute_always_inline KeywordSet
object_failures(const ObjectRules *rules, JValue object)
{
    return failure_if(jvalue_count(object) < rules->min_count, KW_MIN_PROPERTIES) |
           failure_if(jvalue_count(object) > rules->max_count, KW_MAX_PROPERTIES);
}

static pg_attribute_always_inline KeywordSet
array_failures(const SchemaNode *node, JValue array)
{
    uint32 count = jvalue_count(array);

    return failure_if(count < node->array->min_count, KW_MIN_ITEMS) |
           failure_if(count > node->array->max_count, KW_MAX_ITEMS) |
           failure_if(node_has(node, KW_UNIQUE_ITEMS) && count > 1 &&
                          !array_items_are_unique(array),
                      KW_UNIQUE_ITEMS);
}

/* All but those of object_failures() and array_failures(). */
static inline KeywordSet
value_failures(Schema *schema, const SchemaNode *node, JValue value)
{
    KeywordSet failures = value.type == J_NUMBER
                              ? number_failures(node, value, ALL_BITS)
                              : failure_if(!(node->types & type_bits_of(value.type)), KW_TYPE);

    if (value.type == J_STRING)
        return failures | string_failures(schema, node, value, ALL_BITS);
    if (node->enumeration != nullptr)
        failures |= failure_if(!value_set_contains(&node->enumeration->values, value), KW_ENUM);
    if (node_has(node, KW_CONST))
        failures |= failure_if(!jvalue_equal(node->constant, value), KW_CONST);
    return failures;
}
