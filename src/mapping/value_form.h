/* What a value looks like, apart from what it is. */
#pragma once

#include "schema/shape.h"

typedef enum Form {
    FORM_EMPTY = 1 << 0,
    FORM_DIGITS = 1 << 1,
    FORM_DECIMAL = 1 << 2,
    FORM_DATE = 1 << 3,      /* as in ISO 8601 */
    FORM_DATE_TIME = 1 << 4, /* likewise */
    FORM_FIGURES = 1 << 5,   /* digits and punctuation: another date, a version, an IP address */
    FORM_PHONE = 1 << 6,
    FORM_EMAIL = 1 << 7,
    FORM_UUID = 1 << 8,
    FORM_URL = 1 << 9,
    FORM_CODE = 1 << 10, /* letters and digits, with no space */
    FORM_WORD = 1 << 11,
    FORM_TEXT = 1 << 12
} Form;

/* Numbers are counted in steps of half a power of ten. */
constexpr int MAGNITUDE_STEPS = 62;
constexpr int MAGNITUDE_OF_ONE = 16;

/* Its TypeBits, with whole and other numbers as one kind. */
static inline uint32
value_kind(JValue value)
{
    return value.type == J_NUMBER ? TYPE_NUMBER : shape_type_of(value);
}

extern Form string_form(JValue string);

/* The Form of the strings of a JSON Schema format; 0 for one that has none of its own. */
extern uint32 format_forms(const char *format);

/* Each letter as A or a and each digit as 9, after the first `kept` bytes. Long text is cut. */
extern char *string_mask(JValue string, uint32 kept);

/* Equal for strings of one layout, such as all of C-999999. */
extern uint32 string_outline_hash(JValue string);

/* The length of the letters that open a code, with their separator (`SKU-`, `cus_`), or 0. */
extern uint32 string_prefix_length(JValue string);

/* The literal text with which every match of a pattern starts; it may be empty. */
extern JValue pattern_prefix(const char *pattern);

/* The step of a number, or of a string that is one, from 0; -1 for zero and for other values. */
extern int value_magnitude(JValue value);

/* Whether a number, or a string that is one, is written with decimal places. */
extern bool value_has_places(JValue value);

/* Whether text tells its reader what to do with the payload. */
extern bool reads_as_instruction(JValue string);
